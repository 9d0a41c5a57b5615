"""The arguments that Strudel and LearnPSDD have in common."""

from typing import Any

from skpsdd.base.arguments import COUNT, NON_NEGATIVE, POSITIVE_OR_AUTO, unless_auto
from skpsdd.estimators.bit_density import CircuitDensity
from skpsdd.structure.search import Limits

GREEDY: dict[str, Any] = {
    **CircuitDensity._parameter_constraints,
    "depth": COUNT,
    "alpha": POSITIVE_OR_AUTO,
    "max_iter": COUNT,
    "tol": NON_NEGATIVE,
    "max_elements": COUNT,
    "random_state": ["random_state"],
    "verbose": ["verbose"],
}


def limits_of(model: Any) -> Limits:
    """The arguments of Strudel or LearnPSDD that steer the search."""
    return Limits(
        unless_auto(model.alpha), model.max_iter, model.tol, model.max_elements, model.verbose
    )
