"""The base of the estimators that may hold a dd function among their arguments."""

from typing import Any, Self

from sklearn.base import BaseEstimator

from skpsdd.base.saving import Saved
from skpsdd.logic.constraint import without_managers


class Estimator(Saved, BaseEstimator):
    """Shares its `constraint` argument with its clones, and saves it as plain arrays."""

    def __sklearn_clone__(self) -> Self:
        arguments = self.get_params(deep=False)
        if "constraint" not in arguments:
            return super().__sklearn_clone__()
        blank = object.__new__(type(self))
        blank.__dict__.update(self.__dict__, constraint=None)
        twin = super(Estimator, blank).__sklearn_clone__()
        twin.constraint = arguments["constraint"]
        return twin

    def _to_state(self) -> dict[str, Any]:
        state = super()._to_state()
        if "constraint" in state:
            state["constraint"] = without_managers(state["constraint"])
        return state
