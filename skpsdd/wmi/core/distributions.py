"""The distributions. Each continuous one is a standard one that is scaled and shifted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp_argnum, primitive
from autograd.numpy.numpy_vjps import unbroadcast_f
from scipy import special
from scipy.interpolate import CubicSpline

# Stands for an infinite threshold, so that zero times it is still zero.
FAR = 1e100
# The relative step of a difference quotient: it balances rounding against curvature, at 1e-10.
_SHAPE_STEP = 1e-5
# The normal scores at which a slow quantile function is tabulated. They span every float in
# (1e-16, 1 - 1e-16), and are close enough for a relative error near 1e-10.
_SCORES = np.linspace(-8.3, 8.3, 2049)
_WORTH_A_TABLE = 512


@dataclass(frozen=True)
class Family:
    """The law of ``location + scale * z``, or of its exponential if `logarithmic`.

    `place` turns the arguments into the location and the scale. The other functions describe z,
    and take the first `n_shapes` arguments too. Each tail has its own, because ``1 - cdf`` rounds
    a small probability to zero. `at_score` is the quantile by normal score, where that is quick.
    """

    place: Callable[..., tuple[Any, Any]]
    quantile: Callable
    cdf: Callable
    survival: Callable
    density: Callable
    logarithmic: bool = False
    n_shapes: int = 0
    at_score: Callable | None = None

    def draw(self, arguments: list[Any], uniforms: Any) -> Any:
        """The reparameterised value: a smooth function of the arguments at fixed `uniforms`."""
        location, scale = self.place(*arguments)
        value = location + scale * _quantile(uniforms, self, *self.shapes(arguments))
        return anp.exp(value) if self.logarithmic else value

    def draw_at_scores(self, arguments: list[Any], scores: np.ndarray) -> Any:
        """The same by normal scores. No gradient reaches a shape."""
        if self.at_score is None:
            return self.draw(arguments, to_uniforms(scores))
        location, scale = self.place(*arguments)
        value = location + scale * self.at_score(scores, *self.shapes(arguments))
        return np.exp(value) if self.logarithmic else value

    def standardise(self, arguments: list[Any], value: Any) -> Any:
        """The z at which the variable takes `value`."""
        location, scale = self.place(*arguments)
        if self.logarithmic:
            outside = value <= 0
            value = anp.log(value * ~outside + outside) - FAR * outside
        return (value - location) / scale

    def shapes(self, arguments: list[Any]) -> list[Any]:
        """The arguments that the law of z depends on."""
        return arguments[: self.n_shapes]


def to_uniforms(scores: np.ndarray) -> np.ndarray:
    """The quantile levels of normal scores, inside the open unit interval."""
    return np.clip(special.ndtr(scores, dtype=np.float64), 1e-300, 1 - 2.0**-53)


def _as_given(location: Any, scale: Any) -> tuple[Any, Any]:
    return location, scale


def _sigmoid(z: Any) -> Any:
    """Several times faster than scipy's expit, and as accurate in the lower tail."""
    return 1 / (1 + np.exp(-z))


def _logistic_density(z: Any) -> Any:
    odds = np.exp(-np.abs(z))
    return odds / (1 + odds) ** 2


def _gumbel_cdf(z: Any) -> Any:
    return np.exp(-np.exp(-z))


def _gumbel_survival(z: Any) -> Any:
    return -np.expm1(-np.exp(-z))


def _gumbel_density(z: Any) -> Any:
    return np.exp(-z - np.exp(-z))


def _gamma_density(z: Any, shape: Any) -> Any:
    return np.where(z > 0, np.exp(special.xlogy(shape - 1, z) - z - special.gammaln(shape)), 0)


def _beta_density(z: Any, a: Any, b: Any) -> Any:
    logarithm = special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z) - special.betaln(a, b)
    return np.where((z > 0) & (z < 1), np.exp(logarithm), 0)


@lru_cache(maxsize=64)
def _quantile_table(lower: np.ufunc, upper: np.ufunc, *shapes: float) -> np.ndarray | None:
    """A cubic spline's coefficients for the logarithm of the quantile, unless that underflows."""
    tail = special.ndtr(-np.abs(_SCORES))
    values = np.where(_SCORES < 0, lower(*shapes, tail), upper(*shapes, tail))
    return CubicSpline(_SCORES, np.log(values)).c if (values > 1e-300).all() else None


def _inverted(lower: np.ufunc, upper: np.ufunc, top: float, scores: Any, *shapes: Any) -> Any:
    """The quantiles, by normal score, of a law on (0, `top`), given the inverses of its two tails.

    Those search for a root, which takes twenty times as long as reading a table.
    """
    table = None
    if np.size(scores) >= _WORTH_A_TABLE and all(np.size(shape) == 1 for shape in shapes):
        table = _quantile_table(lower, upper, *(np.asarray(shape).item() for shape in shapes))
    if table is None:
        return lower(*shapes, to_uniforms(scores))
    # The knots are evenly spaced, so unlike the spline itself this need not search for a piece.
    scores = np.clip(scores, _SCORES[0], _SCORES[-2])
    pieces = ((scores - _SCORES[0]) / (_SCORES[1] - _SCORES[0])).astype(np.intp)
    offsets, logarithm = scores - _SCORES[pieces], 0.0
    for coefficients in table:
        logarithm = logarithm * offsets + coefficients[pieces]
    return np.minimum(np.exp(logarithm), top)


_GAMMA_AT_SCORE = partial(_inverted, special.gammaincinv, special.gammainccinv, np.inf)
_BETA_AT_SCORE = partial(_inverted, special.betaincinv, special.betainccinv, 1.0)
_NORMAL = (
    special.ndtri,
    special.ndtr,
    lambda z: special.ndtr(-z),
    lambda z: np.exp(-z * z / 2) / np.sqrt(2 * np.pi),
)
LOGISTIC = Family(_as_given, special.logit, _sigmoid, lambda z: _sigmoid(-z), _logistic_density)
FAMILIES = {
    "normal": Family(_as_given, *_NORMAL, at_score=np.asarray),
    "lognormal": Family(_as_given, *_NORMAL, logarithmic=True, at_score=np.asarray),
    "logistic": LOGISTIC,
    "uniform": Family(
        lambda low, high: (low, high - low),
        lambda u: u,
        lambda z: np.clip(z, 0, 1),
        lambda z: np.clip(1 - z, 0, 1),
        lambda z: (z >= 0) & (z <= 1),
    ),
    "exponential": Family(
        lambda rate: (0.0, 1 / rate),
        lambda u: -np.log1p(-u),
        lambda z: -np.expm1(-np.maximum(z, 0)),
        lambda z: np.exp(-np.maximum(z, 0)),
        lambda z: np.exp(-np.abs(z)) * (z >= 0),
    ),
    "gumbel": Family(
        _as_given, lambda u: -np.log(-np.log(u)), _gumbel_cdf, _gumbel_survival, _gumbel_density
    ),
    # The logarithm of a Weibull variable is a mirrored Gumbel variable.
    "weibull": Family(
        lambda shape, scale: (anp.log(scale), 1 / shape),
        lambda u: np.log(-np.log1p(-u)),
        lambda z: _gumbel_survival(-z),
        lambda z: _gumbel_cdf(-z),
        lambda z: _gumbel_density(-z),
        logarithmic=True,
    ),
    "gamma": Family(
        lambda shape, scale: (0.0, scale),
        lambda u, shape: _GAMMA_AT_SCORE(special.ndtri(u), shape),
        lambda z, shape: special.gammainc(shape, np.maximum(z, 0)),
        lambda z, shape: special.gammaincc(shape, np.maximum(z, 0)),
        _gamma_density,
        n_shapes=1,
        at_score=_GAMMA_AT_SCORE,
    ),
    "beta": Family(
        lambda a, b: (0.0, 1.0),
        lambda u, a, b: _BETA_AT_SCORE(special.ndtri(u), a, b),
        lambda z, a, b: special.betainc(a, b, np.clip(z, 0, 1)),
        lambda z, a, b: special.betaincc(a, b, np.clip(z, 0, 1)),
        _beta_density,
        n_shapes=2,
        at_score=_BETA_AT_SCORE,
    ),
}
ARGUMENTS = {
    "normal": ("mean", "sd"),
    "lognormal": ("mean", "sd"),
    "logistic": ("location", "scale"),
    "uniform": ("low", "high"),
    "exponential": ("rate",),
    "gumbel": ("location", "scale"),
    "weibull": ("shape", "scale"),
    "gamma": ("shape", "scale"),
    "beta": ("a", "b"),
    "bernoulli": ("p",),
}
POSITIVE_ARGUMENTS = ("sd", "scale", "rate", "shape", "a", "b")


def validity(argument: str, arguments: dict[str, Any]) -> tuple[Any, str]:
    """Where one of a distribution's `arguments` is valid, and what it must be, in words."""
    value = arguments[argument]
    if argument in POSITIVE_ARGUMENTS:
        return value > 0, "positive"
    if argument == "p":
        return (value >= 0) & (value <= 1), "between 0 and 1"
    if argument == "high":
        return value > arguments["low"], "above low"
    return True, "a number"


@primitive
def _quantile(uniforms: Any, family: Family, *shapes: Any) -> Any:
    return family.quantile(uniforms, *shapes)


@primitive
def below(z: Any, family: Family, *shapes: Any) -> Any:
    """The probability under the cut `z`."""
    return family.cdf(z, *shapes)


@primitive
def above(z: Any, family: Family, *shapes: Any) -> Any:
    """The probability over the cut `z`."""
    return family.survival(z, *shapes)


@primitive
def between(z: np.ndarray, family: Family, *shapes: Any) -> np.ndarray:
    """The probabilities of the m + 1 intervals left by m cuts, sorted along the first axis."""
    lower, upper = family.cdf(z, *shapes), family.survival(z, *shapes)
    inner = np.where(upper[:-1] < 0.5, upper[:-1] - upper[1:], lower[1:] - lower[:-1])
    return np.concatenate([lower[:1], inner, upper[-1:]])


def _define_gradient(function: Callable, by_cut: Callable | None) -> None:
    """Teach autograd one of the primitives above.

    `by_cut` turns weights on its values into weights on the density at each cut. Derivatives by
    a shape have no closed form, and are central differences.
    """

    def pull_back(index: int, _: Any, args: tuple, options: dict) -> Callable:
        if index == 0 and by_cut is not None:
            z, family, *shapes = args
            return unbroadcast_f(z, lambda g: by_cut(g) * family.density(z, *shapes))
        step = _SHAPE_STEP * args[index]
        higher = function(*args[:index], args[index] + step, *args[index + 1 :])
        lower = function(*args[:index], args[index] - step, *args[index + 1 :])
        return unbroadcast_f(args[index], lambda g: g * (higher - lower) / (2 * step))

    defvjp_argnum(function, pull_back)


_define_gradient(_quantile, None)
_define_gradient(below, lambda g: g)
_define_gradient(above, lambda g: -g)
_define_gradient(between, lambda g: g[:-1] - g[1:])
