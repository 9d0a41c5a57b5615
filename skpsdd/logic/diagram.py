"""An AND/OR decision diagram as plain arrays, free of any manager. A BDD is one with no branch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skpsdd.base.jit import kernel

FALSE, TRUE = 0, 1


class Diagram(NamedTuple):
    """Ordered decision diagrams without complement edges, sharing one list of nodes.

    Node 0 is false, node 1 is true, and children come before their parents. No other node is
    constant. A node with ``level[i] >= 0`` is a *decision* on the variable ``order[level[i]]``.
    The two constants have the level ``len(order)``. A variable that a path skips is free on it.

    With no `parent` that is all, and each root is a reduced BDD. Otherwise the levels form a
    pseudo-forest in preorder, where ``parent[l]`` is an earlier level or -1, and under the first
    root a decision leads only into its own subtree. There a node with ``level[i] < 0`` is a
    *fork*: the conjunction of `low`, which lies in the subtree of the level ``~level[i]``, and
    `high`, which lies in those of that level's later siblings. The other roots are still BDDs.
    """

    order: np.ndarray
    level: np.ndarray
    low: np.ndarray
    high: np.ndarray
    roots: np.ndarray
    parent: np.ndarray | None = None

    @classmethod
    def empty(cls, order: np.ndarray) -> "Diagram":
        """Just the two constants, and no root."""
        constants = np.array([FALSE, TRUE], np.int32)
        return cls(order, np.full(2, len(order), np.int32), constants, constants, constants[:0])

    @property
    def root(self) -> int:
        """The first root. Its nodes are the first of the diagram."""
        return int(self.roots[0])

    @property
    def parents(self) -> np.ndarray:
        """`parent`, also for a chain."""
        return np.arange(len(self.order)) - 1 if self.parent is None else self.parent

    def support(self) -> np.ndarray:
        """The variables that any root depends on, in order."""
        levels = np.unique(self.level[2:])
        return self.order[levels[levels >= 0]]

    def nodes_under(self, root: int) -> list[int]:
        """The nodes of one root but for the constants, children first. Costs no more than that."""
        found, stack = {FALSE, TRUE}, [root]
        while stack:
            if (node := stack.pop()) not in found:
                found.add(node)
                stack += self.low.item(node), self.high.item(node)
        return sorted(found)[2:]

    def levels_under(self, root: int) -> list[int]:
        """The levels that the BDD at `root` tests, in order."""
        return sorted({self.level.item(node) for node in self.nodes_under(root)})

    def bdd(self, root: int) -> "Diagram":
        """The BDD at `root` alone."""
        kept = np.array([FALSE, TRUE, *self.nodes_under(root)])
        low, high, roots = (
            np.searchsorted(kept, nodes).astype(np.int32)
            for nodes in (self.low[kept], self.high[kept], [root])
        )
        return Diagram(self.order, self.level[kept], low, high, roots)

    def pruned(self) -> "Diagram":
        """Without the nodes that no root needs, and with those of the first root first."""
        need = np.zeros(len(self.level), np.int8)
        need[self.roots] = 1
        need[[FALSE, TRUE, self.root]] = 2
        _pass_down(self.low, self.high, need)
        kept = np.r_[np.flatnonzero(need == 2), np.flatnonzero(need == 1)]
        number = np.zeros(len(need), np.int32)
        number[kept] = np.arange(len(kept))
        low, high = number[self.low[kept]], number[self.high[kept]]
        return self._replace(level=self.level[kept], low=low, high=high, roots=number[self.roots])

    def allows(self, cells: np.ndarray, root: int | None = None) -> np.ndarray:
        """Whether each row of `cells` (0, 1, or -1 for unknown) has a satisfying completion."""
        return self.each_allows(cells, [self.root if root is None else root])[:, 0]

    def each_allows(self, cells: np.ndarray, roots: Sequence[int] | np.ndarray) -> np.ndarray:
        """`allows` for each of `roots`, of shape (n_rows, n_roots)."""
        roots = np.array(roots, np.int64)
        allowed = np.empty((len(cells), len(roots)), np.bool_)
        answers = np.zeros(roots.max(initial=TRUE) + 1, np.int64)
        path = np.empty(2 * len(self.order), np.int64)
        _allows(self.order, self.level, self.low, self.high, roots, cells, answers, path, allowed)
        return allowed


def ends_of_subtrees(parent: np.ndarray) -> np.ndarray:
    """In a forest in preorder, the subtree of level ``l`` is ``l:end[l]``.

    No kernel, since compiling one would take longer than most rules do.
    """
    sizes = [1] * (len(parent) + 1)  # The last place is for the parent -1.
    for level, above in reversed(list(enumerate(parent.tolist()))):
        sizes[above] += sizes[level]
    return np.arange(len(parent)) + sizes[:-1]


@kernel
def _pass_down(low: np.ndarray, high: np.ndarray, need: np.ndarray) -> None:
    """Raise the `need` of each node to that of its parents."""
    for node in range(len(need) - 1, TRUE, -1):
        if need[node] > need[low[node]]:
            need[low[node]] = need[node]
        if need[node] > need[high[node]]:
            need[high[node]] = need[node]


@kernel
def _allows(
    order: np.ndarray,
    level: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    roots: np.ndarray,
    cells: np.ndarray,
    answers: np.ndarray,
    path: np.ndarray,
    allowed: np.ndarray,
) -> None:
    """Depth-first search, per row of `cells` (n_rows, n_variables), each node once.

    A fork, and a decision on an unknown cell, try `high` and then perhaps `low`. They wait on the
    `path`, as ``~node`` when nothing is left to try. ``answers[node]`` is twice the number of the
    row, from 1, plus the answer for it.
    """
    for row in range(len(cells)):
        stamp = 2 * (row + 1)
        for i in range(len(roots)):
            node, depth = roots[i], 0
            while True:
                while node > TRUE and (depth == 0 or answers[node] < stamp):
                    cell = -1 if level[node] < 0 else cells[row, order[level[node]]]
                    if cell < 0 or depth > 0:  # Above the first choice no node is met twice.
                        path[depth] = node if cell < 0 else ~node
                        depth += 1
                    node = high[node] if cell else low[node]
                answer = node if node <= TRUE else answers[node] - stamp
                # False settles a fork, and true a decision.
                while depth > 0:
                    node = path[depth - 1]
                    if node >= 0 and answer == (level[node] < 0):
                        break
                    answers[node if node >= 0 else ~node] = stamp + answer
                    depth -= 1
                if depth == 0:
                    break
                path[depth - 1] = ~node
                node = low[node]
            allowed[row, i] = answer
