"""The change of variables where evidence has an equation solved for another column than usual.

The model has a density for the parts of ``a * b == t``. Given t, a draw solves for b, and the
density of t is that of b times ``|db/dt|``. Columns on a grid have probabilities, and need none.
"""

from collections.abc import Sequence

import numpy as np

from skpsdd.base.floats import TINY
from skpsdd.logic.numbers.expressions import evaluate, roundings
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.rules.atoms import TRUE, Tie

_NUDGE = 1e-6  # Relative, for a derivative by differences.


def log_jacobian(
    bins: Sequence[Bins],
    rules: Sequence[Tie],
    given: Sequence[Tie],
    values: np.ndarray,
    flags: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> np.ndarray:
    """The log of the factor for each row, with every column measured in its own step.

    `flags` are on the cells that the model solves for by its `rules`; on those that were observed;
    and on the continuous ones that the draw solved for instead, by those or the `given` ties.
    """
    columns = sorted({column for tie in [*rules, *given] for column in tie.columns})
    solved, observed, instead = (each[:, columns] for each in flags)
    of_rules, of_given = (_gradients(bins, ties, values, columns) for ties in (rules, given))
    of_rules /= np.maximum(np.abs(of_rules).max(axis=2, keepdims=True, initial=0), TINY)
    identity = np.eye(len(columns))
    # How each column moves with those that were solved instead, by the implicit function theorem.
    moves = identity * instead[:, None]
    moves = moves - np.linalg.pinv(of_rules * solved[:, None]) @ (of_rules @ moves)
    fixed = np.concatenate([moves * (solved & observed)[:, :, None], of_given @ moves], axis=1)
    sign, log_volume = np.linalg.slogdet(
        fixed.swapaxes(1, 2) @ fixed + identity * ~instead[:, None]
    )
    return np.where(sign > 0, -log_volume / 2, 0)


def _gradients(
    bins: Sequence[Bins], ties: Sequence[Tie], values: np.ndarray, columns: list[int]
) -> np.ndarray:
    """Of shape (n_rows, n_equations, n_columns); 0 where an equation does not hold."""
    equations = [tie for tie in ties if tie.op == "==" and not roundings(tie.difference)]
    gradients = np.zeros((len(values), len(equations), len(columns)))
    for number, tie in enumerate(equations):
        for term, column in enumerate(tie.columns):
            if tie.coefficients:
                slope = np.full(len(values), tie.coefficients[term])
            else:
                nudge = np.zeros(values.shape)
                nudge[:, column] = _NUDGE * (np.abs(values[:, column]) + bins[column].step)
                above, below = (evaluate(tie.difference, values + x) for x in (nudge, -nudge))
                slope = (above - below) / (2 * nudge[:, column])
            slope = np.where((tie.truth(values) == TRUE) & np.isfinite(slope), slope, 0)
            gradients[:, number, columns.index(column)] = slope * bins[column].step
    return gradients
