"""The probability of each column, given the observed cells of a row."""

import numpy as np

from skpsdd._jit import kernel
from skpsdd.circuit.flows import log_add, propagate
from skpsdd.circuit.graph import Mixture
from skpsdd.circuit.likelihood import require_possible


def marginals(mixture: Mixture, cells: np.ndarray, first_row: int = 0) -> np.ndarray:
    """p(column = 1 | observed cells), in the shape of `cells`."""
    scores, result = np.full(len(cells), -np.inf), np.zeros(cells.shape)
    for circuit, log_weight in mixture.terms():
        flows = propagate(circuit._graph, circuit._log_weight, cells, marginals=True)
        _blend(scores, result, flows.scores + log_weight, flows.marginals, cells)
    require_possible(scores, first_row)
    return result


@kernel
def _blend(
    scores: np.ndarray,
    mean: np.ndarray,
    new_scores: np.ndarray,
    new: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Add one member to the running `scores` and the running weighted `mean` of each row."""
    for row in range(len(scores)):
        if new_scores[row] == -np.inf:
            continue
        total = log_add(scores[row], new_scores[row])
        old_share, new_share = np.exp(scores[row] - total), np.exp(new_scores[row] - total)
        scores[row] = total
        for j in range(mean.shape[1]):
            blended = min(old_share * mean[row, j] + new_share * new[row, j], 1.0)
            mean[row, j] = blended if cells[row, j] < 0 else cells[row, j]
