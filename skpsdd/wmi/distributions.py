"""The continuous distributions, each a standard one that is scaled and shifted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from scipy import special

# Stands for an infinite threshold, so that zero times it is still zero.
FAR = 1e100
_Function = Callable[[Any], Any]


@dataclass(frozen=True)
class Family:
    """The law of ``location + scale * z``, or of its exponential if `logarithmic`.

    `place` turns the arguments into the location and the scale. The other functions describe z;
    each tail has its own, because ``1 - cdf`` rounds a small probability to zero.
    """

    place: Callable[..., tuple[Any, Any]]
    quantile: _Function
    cdf: _Function
    survival: _Function
    density: _Function
    logarithmic: bool = False

    def draw(self, arguments: list[Any], uniforms: Any) -> Any:
        """The reparameterised value: a smooth function of the arguments at fixed `uniforms`."""
        location, scale = self.place(*arguments)
        value = location + scale * self.quantile(uniforms)
        return anp.exp(value) if self.logarithmic else value

    def standardise(self, arguments: list[Any], value: Any) -> Any:
        """The z at which the variable takes `value`."""
        location, scale = self.place(*arguments)
        if self.logarithmic:
            outside = value <= 0
            value = anp.log(value * ~outside + outside) - FAR * outside
        return (value - location) / scale


def _as_given(location: Any, scale: Any) -> tuple[Any, Any]:
    return location, scale


def _sigmoid(z: Any) -> Any:
    """Several times faster than scipy's expit, and as accurate in the lower tail."""
    return 1 / (1 + np.exp(-z))


def _logistic_density(z: Any) -> Any:
    odds = np.exp(-np.abs(z))
    return odds / (1 + odds) ** 2


_NORMAL = (
    special.ndtri,
    special.ndtr,
    lambda z: special.ndtr(-z),
    lambda z: np.exp(-z * z / 2) / np.sqrt(2 * np.pi),
)
LOGISTIC = Family(_as_given, special.logit, _sigmoid, lambda z: _sigmoid(-z), _logistic_density)
FAMILIES = {
    "normal": Family(_as_given, *_NORMAL),
    "lognormal": Family(_as_given, *_NORMAL, logarithmic=True),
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
}
# The last argument is the one with a restricted range.
ARGUMENTS = {
    "normal": ("mean", "sd"),
    "lognormal": ("mean", "sd"),
    "logistic": ("location", "scale"),
    "uniform": ("low", "high"),
    "exponential": ("rate",),
    "bernoulli": ("p",),
}


def validity(distribution: str, arguments: list[Any]) -> tuple[Any, str]:
    """Where the last argument is valid, and what it must be, in words."""
    last = arguments[-1]
    if distribution == "bernoulli":
        return (last >= 0) & (last <= 1), "between 0 and 1"
    if distribution == "uniform":
        return last > arguments[0], "above low"
    return last > 0, "positive"


@primitive
def below(z: Any, family: Family) -> Any:
    """The probability under the cut `z`."""
    return family.cdf(z)


@primitive
def above(z: Any, family: Family) -> Any:
    """The probability over the cut `z`."""
    return family.survival(z)


@primitive
def between(z: np.ndarray, family: Family) -> np.ndarray:
    """The probabilities of the m + 1 intervals left by m cuts, sorted along the first axis."""
    lower, upper = family.cdf(z), family.survival(z)
    inner = np.where(upper[:-1] < 0.5, upper[:-1] - upper[1:], lower[1:] - lower[:-1])
    return np.concatenate([lower[:1], inner, upper[-1:]])


defvjp(below, lambda _, z, family: lambda g: g * family.density(z))
defvjp(above, lambda _, z, family: lambda g: -g * family.density(z))
defvjp(between, lambda _, z, family: lambda g: (g[:-1] - g[1:]) * family.density(z))
