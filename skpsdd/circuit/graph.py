"""The flat arrays of a circuit, as kernels and queries take them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skpsdd._jit import kernel

if TYPE_CHECKING:
    from skpsdd.circuit.circuit import Circuit


@dataclass(frozen=True)
class Graph:
    """The structure of a smooth and decomposable circuit, without its weights.

    Node ``2 * column + value`` is that literal, and node ``2 * n_features`` is the unit, which
    is 1 over no columns. Every later node is a weighted sum over its elements
    ``start[node]:start[node + 1]``, each the product of a prime and a sub. So a Bernoulli is a
    sum of two literals with unit subs, and a plain product has one element. Children come
    before parents, and the root is the last node.
    """

    n_features: int
    start: np.ndarray
    prime: np.ndarray
    sub: np.ndarray

    @property
    def unit(self) -> int:
        return 2 * self.n_features

    @property
    def n_nodes(self) -> int:
        return len(self.start) - 1

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.start, self.prime, self.sub

    @cached_property
    def owner(self) -> np.ndarray:
        """The node of each element."""
        return np.repeat(np.arange(self.n_nodes, dtype=np.int32), np.diff(self.start))

    @cached_property
    def under_primes(self) -> np.ndarray:
        """The sums whose support a row's path depends on: those at or under a prime of a choice."""
        chosen = np.diff(self.start)[self.owner] > 1
        return np.flatnonzero(self.below(self.prime[chosen])[self.unit + 1 :]) + self.unit + 1

    @cached_property
    def tape(self) -> np.ndarray:
        """Each element as a row, for passes with no branch and a small working set.

        Columns 0 to 2 hold the slots of the element's node, prime and sub; a slot is used again
        once all its parents are done. Column 3 holds the node's number for its first element,
        else 0. Columns 4 to 6 say where a pass down reads the three derivatives so far: from
        their slots or, where no parent has added to one yet, from the spare slot ``unit + 1``.
        """
        slots = np.arange(self.n_nodes, dtype=np.int32)
        _assign_slots(*self.arrays, self.unit, slots, np.zeros_like(slots), np.zeros_like(slots))
        numbers = np.c_[self.owner, self.prime, self.sub]
        places = np.arange(numbers.size).reshape(numbers.shape)
        last_use = np.full(self.n_nodes, -1)
        np.maximum.at(last_use, numbers[:, 1:].ravel(), places[:, 1:].ravel())
        last_use[: self.unit + 1] = last_use[-1] = numbers.size
        opened = self.owner * (np.diff(self.owner, prepend=0) > 0)
        sources = np.where(places < last_use[numbers], slots[numbers], self.unit + 1)
        return np.c_[slots[numbers], opened, sources].astype(np.uint32)

    def below(self, nodes: np.ndarray | Sequence[int]) -> np.ndarray:
        """A flag for each node: whether it is one of `nodes` or under one."""
        marked = np.zeros(self.n_nodes, np.bool_)
        marked[nodes] = True
        _mark_below(*self.arrays, marked)
        return marked

    def node_sums(self, values: np.ndarray) -> np.ndarray:
        """For each element, the sum of `values` over the elements of its node."""
        return np.bincount(self.owner, values, self.n_nodes)[self.owner]

    def pruned(self, root: int) -> tuple["Graph", np.ndarray]:
        """The graph under the sum `root`, and a flag for each element: whether it is kept."""
        kept = self.below([root])
        kept[: self.unit + 1] = True
        number, elements = np.cumsum(kept, dtype=np.int32) - 1, kept[self.owner]
        start = np.cumsum(np.r_[0, np.diff(self.start)[kept]], dtype=np.int32)
        prime, sub = number[self.prime[elements]], number[self.sub[elements]]
        return Graph(self.n_features, start, prime, sub), elements


class Mixture(NamedTuple):
    """A weighted sum of circuits over the same columns. Every query takes one."""

    circuits: Sequence["Circuit"]
    weights: np.ndarray

    def terms(self) -> list[tuple["Circuit", float]]:
        """The circuits that have any weight, each with its log-weight."""
        pairs = zip(self.circuits, self.weights, strict=True)
        return [(circuit, float(np.log(weight))) for circuit, weight in pairs if weight > 0]


@kernel
def _assign_slots(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    unit: int,
    slots: np.ndarray,
    uses: np.ndarray,
    free: np.ndarray,
) -> None:
    for element in range(len(prime)):
        uses[prime[element]] += 1
        uses[sub[element]] += 1
    n_free, n_slots = 0, unit + 2
    for node in range(unit + 1, len(slots)):
        if n_free:
            n_free -= 1
            slots[node] = free[n_free]
        else:
            slots[node], n_slots = n_slots, n_slots + 1
        for element in range(start[node], start[node + 1]):
            for child in (prime[element], sub[element]):
                uses[child] -= 1
                if uses[child] == 0 and child > unit:
                    free[n_free], n_free = slots[child], n_free + 1


@kernel
def _mark_below(start: np.ndarray, prime: np.ndarray, sub: np.ndarray, marked: np.ndarray) -> None:
    for node in range(len(marked) - 1, -1, -1):
        if marked[node]:
            for element in range(start[node], start[node + 1]):
                marked[prime[element]] = marked[sub[element]] = True
