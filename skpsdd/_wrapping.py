"""What the estimators that wrap a density estimator share."""

from typing import Any

from sklearn.base import clone

from skpsdd.density.base import CircuitDensity
from skpsdd.density.ensemble import SamplePSDDEnsemble

WRAPPER: dict[str, Any] = {"estimator": [CircuitDensity, None], "random_state": ["random_state"]}


def new_density(estimator: CircuitDensity | None, random_state: Any) -> Any:
    """An unfitted copy of `estimator`, or the default, seeded by `random_state` if that is set."""
    density = SamplePSDDEnsemble() if estimator is None else clone(estimator)
    if random_state is not None and "random_state" in density.get_params(deep=False):
        density.set_params(random_state=random_state)
    return density
