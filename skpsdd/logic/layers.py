"""A constraint as a layered automaton, which reads one variable at each level."""

from typing import NamedTuple, Self

import numpy as np

from skpsdd.logic.table import FALSE, Table


class Layers(NamedTuple):
    """Level ``l`` reads the variable ``order[l]`` and has the states ``start[l]:start[l + 1]``.

    ``target[state, value]`` counts from the first state of the next level, and is -1 where that
    value breaks the constraint. The first level has one state, and the last leads to one. Every
    state lies on a path between the two.
    """

    order: np.ndarray
    start: np.ndarray
    target: np.ndarray

    @classmethod
    def from_table(cls, table: Table, max_edges: float = np.inf) -> Self | None:
        """The automaton whose states are the distinct cofactors; None if past `max_edges`."""
        nodes, targets, n_edges = np.array([table.root]), [], 0
        for level in range(len(table.order)):
            children = np.stack([table.low[nodes], table.high[nodes]], axis=1)
            children = np.where((table.level[nodes] == level)[:, None], children, nodes[:, None])
            nodes = np.unique(children[children != FALSE])
            targets.append(np.where(children == FALSE, -1, np.searchsorted(nodes, children)))
            if (n_edges := n_edges + _n_edges(targets[-1])) > max_edges:
                return None
        start = np.cumsum([0, *map(len, targets)])
        return cls(table.order.astype(np.int64), start, np.concatenate(targets).astype(np.int32))

    @classmethod
    def free(cls, n_variables: int) -> Self:
        """The automaton that accepts every row."""
        target = np.zeros((n_variables, 2), np.int32)
        return cls(np.arange(n_variables), np.arange(n_variables + 1), target)

    @property
    def n_edges(self) -> int:
        """The number of pairs of states that a value joins."""
        return _n_edges(self.target)

    @property
    def cuts(self) -> np.ndarray:
        """The bounds of the blocks of levels that constrain each other in no way."""
        return np.r_[np.flatnonzero(np.diff(self.start) == 1), len(self.order)]

    def take(self, levels: np.ndarray) -> "Layers":
        """The automaton of `levels`, which must be whole blocks."""
        widths = np.diff(self.start)[levels]
        start = np.r_[0, np.cumsum(widths)]
        states = np.repeat(self.start[levels] - start[:-1], widths) + np.arange(start[-1])
        return Layers(self.order[levels], start, self.target[states])


def _n_edges(target: np.ndarray) -> int:
    return int(np.count_nonzero(target >= 0) - np.count_nonzero(target[:, 0] == target[:, 1]))
