"""A BDD as plain arrays, free of any manager."""

from typing import NamedTuple

import numpy as np

from skpsdd.base.jit import kernel

FALSE, TRUE = 0, 1


class Diagram(NamedTuple):
    """Reduced ordered BDDs without complement edges, sharing one list of nodes.

    Node 0 is false, node 1 is true, and children come before their parents. Node ``i`` tests
    the variable ``order[level[i]]``. The two constants have the level ``len(order)``.
    """

    order: np.ndarray
    level: np.ndarray
    low: np.ndarray
    high: np.ndarray
    roots: np.ndarray

    @property
    def root(self) -> int:
        """The first root. Its nodes are the first of the diagram."""
        return int(self.roots[0])

    def support(self) -> np.ndarray:
        """The variables that any root depends on, in order."""
        return self.order[np.unique(self.level[2:])]

    def n_models(self) -> int:
        """The number of models of the first root, over all variables."""
        size = max(self.root + 1, 2)
        level, low, high = (array[:size].tolist() for array in (self.level, self.low, self.high))
        models = [0, 1]
        for node in range(2, size):
            below = (low[node], high[node])
            models.append(sum(models[child] << level[child] - level[node] - 1 for child in below))
        return models[self.root] << level[self.root]

    def allows(self, cells: np.ndarray, root: int | None = None) -> np.ndarray:
        """Whether each row of `cells` (0, 1, or -1 for unknown) has a satisfying completion."""
        root = self.root if root is None else root
        return _allows(self.order, self.level, self.low, self.high, root, cells)


@kernel
def _allows(
    order: np.ndarray,
    level: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    root: int,
    cells: np.ndarray,
) -> np.ndarray:
    """Depth-first search for true, per row of `cells` (n_rows, n_variables), each node once."""
    allowed = np.zeros(len(cells), np.bool_)
    visited_by = np.zeros(root + 1, np.int64)
    untried = np.zeros(len(order) + 1, np.int64)
    for row in range(len(cells)):
        node, depth = root, 0
        while node != TRUE:
            if node == FALSE or visited_by[node] == row + 1:
                if depth == 0:
                    break
                depth -= 1
                node = untried[depth]
                continue
            visited_by[node] = row + 1
            cell = cells[row, order[level[node]]]
            if cell < 0:
                untried[depth] = low[node]
                depth += 1
            node = high[node] if cell else low[node]
        allowed[row] = node == TRUE
    return allowed
