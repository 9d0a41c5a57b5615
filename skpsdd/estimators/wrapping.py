"""What the estimators that wrap a density estimator share."""

import math
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skpsdd.base.warning import warn
from skpsdd.base.wording import counted
from skpsdd.data.validation import check_table, share_not_binary
from skpsdd.estimators.density import Density
from skpsdd.estimators.ensemble import SamplePSDDEnsemble
from skpsdd.estimators.table_density import TableDensity
from skpsdd.exceptions import ModelChoiceWarning

WRAPPER: dict[str, Any] = {
    "estimator": [Density, None],
    "random_state": ["random_state"],
}
MAY_BE_FROZEN: dict[str, Any] = WRAPPER | {"estimator": [Density, FrozenEstimator, None]}
DROP_ADVICE = "set on_violation='drop' in the estimator"
_FEW_ODD = 0.01  # Among bits, a smaller share of other values is likelier a fault than a column.


def _is_binary(X: Any) -> bool:
    share = share_not_binary(X)
    n_cells = math.prod(check_table(X).shape) if 0 < share < 1 else 0
    if n_cells and round(share * n_cells) <= max(_FEW_ODD * n_cells, 1):
        warn(
            f"X is binary but for {counted(round(share * n_cells), 'cell')}, so it is modelled "
            "as a table of numbers, by TableDensity. Correct such cells if they are wrong, or "
            "else pass TableDensity() as the estimator.",
            ModelChoiceWarning,
        )
    return share == 0


def is_frozen(wrapper: Any) -> bool:
    return isinstance(wrapper.estimator, FrozenEstimator)


def new_density(wrapper: Any, X: Any = None, default: type | None = None) -> Any:
    """An unfitted copy of the wrapper's `estimator`, or the `default`, or one that suits `X`.

    It gets the wrapper's `random_state` and `n_jobs`, where they are set. One that is frozen comes
    as it is.
    """
    if is_frozen(wrapper):
        if not isinstance(density := wrapper.estimator.estimator, Density):
            raise TypeError(
                f"A frozen estimator must be a density, not a {type(density).__name__}."
            )
        check_is_fitted(density, "circuits_")
        return density
    if wrapper.estimator is not None:
        density = clone(wrapper.estimator)
    elif default is not None:
        density = default()
    else:
        density = SamplePSDDEnsemble() if X is None or _is_binary(X) else TableDensity()
    for name in {"random_state", "n_jobs"}.intersection(density.get_params(deep=False)):
        if (value := getattr(wrapper, name, None)) is not None:
            density.set_params(**{name: value})
    density._validate_params()
    return density


def takes_sparse(estimator: Any) -> bool:
    """Whether a wrapper of `estimator` does."""
    return not getattr(estimator, "_is_typed", False)
