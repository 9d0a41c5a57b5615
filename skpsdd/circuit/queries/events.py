"""The probability of a logical event."""

import numpy as np

from skpsdd.circuit.queries.conditioning import MAX_STEPS, conjoin
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import MISSING
from skpsdd.logic.diagram import FALSE, TRUE
from skpsdd.logic.rules import RuleSet

_MAX_CASES = 256  # Scoring that many rows costs about as much as one product with the event.


def log_mass(mixture: Mixture, event: RuleSet, row: np.ndarray) -> float:
    """log p(`event` and the observed cells of `row`), which has the shape (1, n_features)."""
    cases = _cases(event, row[0])
    if cases is None:
        mixture, cases = conjoin(mixture, event), row
    if not len(cases) or not mixture.members:
        return -np.inf
    return float(np.logaddexp.reduce(log_likelihood(mixture, cases)))


def _cases(event: RuleSet, row: np.ndarray) -> np.ndarray | None:
    """Disjoint rows of cells, one for each path on which `row` can meet `event`; None if many."""
    space = event.workspace(MAX_STEPS)
    found, stack, n_paths = [], [(space.root, row.copy())], 1
    while stack:
        node, cells = stack.pop()
        while node not in (FALSE, TRUE):
            level, low, high = space.nodes[node].tolist()
            column = space.order[level]
            if cells[column] == MISSING:
                if FALSE not in (low, high):
                    if (n_paths := n_paths + 1) > _MAX_CASES:
                        return None
                    stack.append((node, cells.copy()))
                    stack[-1][1][column] = 0
                cells[column] = high != FALSE
            node = high if cells[column] else low
        if node == TRUE:
            found.append(cells)
    return np.array(found, np.int8)
