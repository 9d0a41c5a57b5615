"""The flat arrays of a circuit, as kernels and queries take them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skpsdd.base.jit import kernel
from skpsdd.circuit.vtree import Vtree, parents

# The columns of `Graph.tape`.
NODE, PRIME, SUB, OPENS, NODE_FROM, PRIME_FROM, SUB_FROM = range(7)


@dataclass(frozen=True, eq=False)
class Graph:
    """The structure of a smooth and decomposable circuit, without its weights.

    Node ``2 * column + value`` is that literal, and node ``2 * n_features`` is the unit, which
    is 1 over no columns. Every later node is a weighted sum over its elements
    ``start[node]:start[node + 1]``, each the product of a prime and a sub. So a Bernoulli is a
    sum of two literals with unit subs, and a plain product has one element. Children come
    before parents, and the root is the last node.

    Every product respects `vtree`, if there is one. In a `deterministic` graph a complete row
    takes one element of a sum. The primes tell which, as in a PSDD, or the subs too if `by_subs`.
    """

    n_features: int
    start: np.ndarray
    prime: np.ndarray
    sub: np.ndarray
    vtree: Vtree | None = None
    deterministic: bool = True
    by_subs: bool = False

    @property
    def unit(self) -> int:
        return 2 * self.n_features

    @property
    def n_nodes(self) -> int:
        return len(self.start) - 1

    @property
    def n_elements(self) -> int:
        """The size, in which Bernoulli leaves do not count."""
        return int(np.count_nonzero((self.prime >= self.unit) | (self.sub != self.unit)))

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.start, self.prime, self.sub

    @cached_property
    def owner(self) -> np.ndarray:
        """The node of each element."""
        return np.repeat(np.arange(self.n_nodes, dtype=np.int32), np.diff(self.start))

    @cached_property
    def vnodes(self) -> np.ndarray:
        """The vtree node of each node; -1 for the unit."""
        assert self.vtree is not None
        vnodes = np.arange(self.n_nodes) // 2
        vnodes[self.unit] = -1
        _locate(*self.arrays, self.unit, parents(self.vtree), vnodes)
        return vnodes

    @cached_property
    def deciding(self) -> np.ndarray:
        """The sums whose support a row's path depends on: those at or under a prime of a choice."""
        if self.by_subs:
            return np.arange(self.unit + 1, self.n_nodes)
        sizes = np.diff(self.start)
        chosen = np.repeat(sizes > 1, sizes)
        return np.flatnonzero(self.below(self.prime[chosen])[self.unit + 1 :]) + self.unit + 1

    @cached_property
    def tape(self) -> np.ndarray:
        """Each element as a row, for passes with no branch and a small working set.

        NODE, PRIME and SUB hold slots; a slot is used again once all its parents are done. OPENS
        holds the node's number for its first element, else 0. The columns ..._FROM say where a
        pass down reads the three derivatives so far: from their slots or, where no parent has
        added to one yet, from the spare slot ``unit + 1``.
        """
        slots = np.arange(self.n_nodes, dtype=np.int32)
        tape = np.empty((len(self.prime), 7), np.uint32)
        _record(*self.arrays, self.unit, slots, np.zeros_like(slots), np.zeros_like(slots), tape)
        return tape

    def below(self, nodes: np.ndarray | Sequence[int]) -> np.ndarray:
        """A flag for each node: whether it is one of `nodes` or under one."""
        marked = np.zeros(self.n_nodes, np.bool_)
        marked[nodes] = True
        _mark_below(*self.arrays, marked)
        return marked

    def node_sums(self, values: np.ndarray) -> np.ndarray:
        """For each element, the sum of `values` over the elements of its node."""
        sums = np.empty(len(values))
        _node_sums(self.start, values, sums)
        return sums

    def forgetting(self, n_columns: int) -> "Graph":
        """With the last columns summed out. They must follow from the others in every row."""
        n_features = self.n_features - n_columns
        unit = 2 * n_features
        prime, sub = (
            np.where(nodes < unit, nodes, np.maximum(nodes - 2 * n_columns, unit))
            for nodes in (self.prime, self.sub)
        )
        start = self.start[2 * n_columns :]
        return Graph(n_features, start, prime, sub, None, self.deterministic, by_subs=True)

    def pruned(self, root: int) -> tuple["Graph", np.ndarray]:
        """The graph under the sum `root`, and a flag for each element: whether it is kept."""
        kept = self.below([root])
        kept[: self.unit + 1] = True
        number = np.cumsum(kept, dtype=np.int32) - 1
        elements = kept[self.owner]
        start = np.cumsum(np.r_[0, np.diff(self.start)[kept]], dtype=np.int32)
        prime = number[self.prime[elements]]
        sub = number[self.sub[elements]]
        return replace(self, start=start, prime=prime, sub=sub), elements


@kernel
def _node_sums(start: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for node in range(len(start) - 1):
        begin = np.uint32(start[node])
        end = np.uint32(start[node + 1])
        total = 0.0
        for e in range(begin, end):
            total += values[e]
        for e in range(begin, end):
            sums[e] = total


@kernel
def _locate(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    unit: int,
    above: np.ndarray,
    vnodes: np.ndarray,
) -> None:
    """Fill in the vtree node of each sum, given those of the literals."""
    for node in range(unit + 1, len(vnodes)):
        vnode = vnodes[prime[start[node]]]
        vnodes[node] = vnode if sub[start[node]] == unit else above[vnode]


@kernel
def _record(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    unit: int,
    slots: np.ndarray,
    uses: np.ndarray,
    free: np.ndarray,
    tape: np.ndarray,
) -> None:
    """Fill in `tape`. `uses` counts the elements that still need a node, and `free` is a stack."""
    for element in range(len(prime)):
        uses[prime[element]] += 1
        uses[sub[element]] += 1
    n_free = 0
    n_slots = unit + 2
    for node in range(unit + 1, len(slots)):
        if n_free:
            n_free -= 1
            slots[node] = free[n_free]
        else:
            slots[node] = n_slots
            n_slots = n_slots + 1
        for e in range(start[node], start[node + 1]):
            tape[e, NODE] = slots[node]
            tape[e, NODE_FROM] = slots[node] if uses[node] or node == len(slots) - 1 else unit + 1
            tape[e, OPENS] = node if e == start[node] else 0
            for side in range(2):
                child = sub[e] if side else prime[e]
                tape[e, PRIME + side] = tape[e, PRIME_FROM + side] = slots[child]
                uses[child] -= 1
                if uses[child] == 0 and child > unit:  # Its last use is the first on the way down.
                    free[n_free] = slots[child]
                    n_free = n_free + 1
                    tape[e, PRIME_FROM + side] = unit + 1


@kernel
def _mark_below(start: np.ndarray, prime: np.ndarray, sub: np.ndarray, marked: np.ndarray) -> None:
    for node in range(len(marked) - 1, -1, -1):
        if marked[node]:
            for element in range(start[node], start[node + 1]):
                marked[prime[element]] = marked[sub[element]] = True
