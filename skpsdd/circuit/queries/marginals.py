"""The probability of each column, given evidence."""

import numpy as np

from skpsdd.base.jit import kernel
from skpsdd.circuit.kernels.flows import log_add, propagate
from skpsdd.circuit.queries.likelihood import require_possible
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import literal_weights


def marginals(mixture: Mixture, evidence: np.ndarray, first_row: int = 0) -> np.ndarray:
    """p(column = 1 | evidence), of shape (n_rows, n_features)."""
    literals = literal_weights(evidence)
    (member, log_weight), *others = mixture.terms()
    scores, result, _ = propagate(member, literals, marginals=True)
    scores += log_weight
    for member, log_weight in others:
        flows = propagate(member, literals, marginals=True)
        _blend(scores, result, flows.scores + log_weight, flows.marginals)
    require_possible(scores, first_row)
    return result


@kernel
def _blend(scores: np.ndarray, mean: np.ndarray, new_scores: np.ndarray, new: np.ndarray) -> None:
    """Add one member to the running `scores` and the running weighted `mean` of each row."""
    for row in range(len(scores)):
        if new_scores[row] == -np.inf:
            continue
        total = log_add(scores[row], new_scores[row])
        old_part, new_part = np.exp(scores[row] - total), np.exp(new_scores[row] - total)
        scores[row] = total
        for j in range(mean.shape[1]):
            if mean[row, j] != new[row, j]:  # What all members agree on stays exact.
                mean[row, j] = min(old_part * mean[row, j] + new_part * new[row, j], 1.0)
