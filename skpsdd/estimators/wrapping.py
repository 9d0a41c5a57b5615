"""What the estimators that wrap a density estimator share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from skpsdd.base.warning import warn
from skpsdd.base.wording import counted
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import MISSING
from skpsdd.data.validation import check_table, share_not_binary
from skpsdd.estimators.density import Density
from skpsdd.estimators.ensemble import SamplePSDDEnsemble
from skpsdd.estimators.table_density import TableDensity
from skpsdd.exceptions import ModelChoiceWarning

WRAPPER: dict[str, Any] = {
    "estimator": [Density, None],
    "random_state": ["random_state"],
}
DROP_ADVICE = "set on_violation='drop' in the estimator"
_FEW_ODD = 0.01  # Among bits, a smaller share of other values is likelier a fault than a column.


def is_for_tables(estimator: Any, X: Any) -> bool:
    """Whether `X` goes to a TableDensity: as `estimator`, or by default if it is not binary."""
    if estimator is not None:
        return isinstance(estimator, TableDensity)
    share = share_not_binary(X)
    n_cells = math.prod(check_table(X).shape) if 0 < share < 1 else 0
    if n_cells and round(share * n_cells) <= max(_FEW_ODD * n_cells, 1):
        warn(
            f"X is binary but for {counted(round(share * n_cells), 'cell')}, so it is modelled "
            "as a table of numbers, by TableDensity. Correct such cells if they are wrong, or "
            "else pass TableDensity() as the estimator.",
            ModelChoiceWarning,
        )
    return share > 0


def new_density(estimator: Any, random_state: Any, for_tables: bool = False) -> Any:
    """An unfitted copy of `estimator`, or the default, seeded by `random_state` if that is set."""
    default = TableDensity if for_tables else SamplePSDDEnsemble
    density = default() if estimator is None else clone(estimator)
    if random_state is not None and "random_state" in density.get_params(deep=False):
        density.set_params(random_state=random_state)
    return density


def ignoring(
    ignored: np.ndarray, query: Callable, mixture: Mixture, cells: np.ndarray, first_row: int
) -> np.ndarray:
    """`query` on a block, in whose `ignored` rows nothing counts as observed."""
    here = ignored[first_row : first_row + len(cells), None]
    return query(mixture, np.where(here, np.int8(MISSING), cells), first_row)
