"""The arguments that the baselines have in common."""

from numbers import Integral, Real
from typing import Any

from sklearn.utils._param_validation import Interval, StrOptions

from skpsdd.density.base import POSITIVE, CircuitDensity
from skpsdd.structure.search import Limits

POSITIVE_OR_AUTO = [POSITIVE, StrOptions({"auto"})]
COUNT = [Interval(Integral, 1, None, closed="left")]
GREEDY: dict[str, Any] = {
    **CircuitDensity._parameter_constraints,
    "depth": COUNT,
    "alpha": POSITIVE_OR_AUTO,
    "max_iter": COUNT,
    "tol": [Interval(Real, 0, None, closed="left")],
    "max_elements": COUNT,
    "random_state": ["random_state"],
    "verbose": ["verbose"],
}


def unless_auto(value: float | str) -> float | None:
    return None if isinstance(value, str) else float(value)


def limits_of(model: Any) -> Limits:
    """The arguments of Strudel or LearnPSDD that steer the search."""
    return Limits(
        unless_auto(model.alpha), model.max_iter, model.tol, model.max_elements, model.verbose
    )
