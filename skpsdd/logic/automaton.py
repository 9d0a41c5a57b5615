"""Rules as a tree automaton, the form in which exact learners read them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skpsdd.base.arrays import zeros
from skpsdd.base.jit import kernel


@dataclass(frozen=True, eq=False)
class Automaton:
    """Level ``l`` reads the column ``order[l]``, and has the states ``start[l]:start[l + 1]``.

    The levels form a forest, in preorder: ``parent[l]`` is an earlier level, or -1 for a root,
    which has one state. ``allowed[state, value]`` tells which values a state accepts. Given its
    state and value, the subtrees under a level are independent, and each gets a state of its own:
    ``target[entry[l] + s, value]`` is that of ``l`` when its parent is in its state ``s``. Both
    count from their level's first state, and the target is -1 where the value is not allowed.

    Every state is reached by some valid row. A chain is the case ``parent[l] == l - 1``.
    """

    order: np.ndarray  # int64, as are `parent` and `start`.
    parent: np.ndarray
    start: np.ndarray
    allowed: np.ndarray
    target: np.ndarray  # int32

    @cached_property
    def entry(self) -> np.ndarray:
        """The rows of `target` that lead into level ``l`` are ``entry[l]:entry[l + 1]``."""
        return np.r_[0, np.cumsum(np.diff(self.start)[self.parent] * (self.parent >= 0))]

    @cached_property
    def end(self) -> np.ndarray:
        """The subtree of level ``l`` is ``l:end[l]``."""
        return subtree_ends(self.parent)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.parent, self.start, self.allowed, self.entry, self.target

    @property
    def cuts(self) -> np.ndarray:
        """The bounds of the trees, which constrain each other in no way."""
        return np.r_[np.flatnonzero(self.parent < 0), len(self.order)]


@kernel
def subtree_ends(parent: np.ndarray) -> np.ndarray:
    """`Automaton.end` for any forest in preorder."""
    end = zeros(len(parent), np.int64)
    for level in range(len(parent) - 1, -1, -1):
        end[level] = max(end[level], level + 1)
        if parent[level] >= 0:
            end[parent[level]] = max(end[parent[level]], end[level])
    return end
