"""What the estimators that wrap a density estimator share."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import MISSING
from skpsdd.data.typed.schema import is_binary
from skpsdd.estimators.density import CircuitDensity
from skpsdd.estimators.ensemble import SamplePSDDEnsemble
from skpsdd.estimators.table_density import TableDensity

WRAPPER: dict[str, Any] = {
    "estimator": [CircuitDensity, TableDensity, None],
    "random_state": ["random_state"],
}


def is_for_tables(estimator: Any, X: Any) -> bool:
    """Whether `X` goes to a TableDensity: as `estimator`, or by default if it is not binary."""
    return not is_binary(X) if estimator is None else isinstance(estimator, TableDensity)


def new_density(estimator: Any, random_state: Any, for_tables: bool = False) -> Any:
    """An unfitted copy of `estimator`, or the default, seeded by `random_state` if that is set."""
    default = TableDensity if for_tables else SamplePSDDEnsemble
    density = default() if estimator is None else clone(estimator)
    if random_state is not None and "random_state" in density.get_params(deep=False):
        density.set_params(random_state=random_state)
    return density


def ignored_rows(density: CircuitDensity, table: Any) -> np.ndarray:
    """The rows that `density` rules out: an error, unless it has ``on_violation="drop"``."""
    if not (density._drops() and density._keeps_constraint()):
        return np.zeros(density._check_evidence(table).shape[0], np.bool_)
    if (broken := density._broken(table)).any():
        message = density._describe_violations(table, broken)
        warnings.warn(f"{message}\nNothing is inferred from their cells.", stacklevel=3)
    return broken


def ignoring(
    ignored: np.ndarray, query: Callable, mixture: Mixture, cells: np.ndarray, first_row: int
) -> np.ndarray:
    """`query` on a block, in whose `ignored` rows nothing counts as observed."""
    here = ignored[first_row : first_row + len(cells), None]
    return query(mixture, np.where(here, np.int8(MISSING), cells), first_row)
