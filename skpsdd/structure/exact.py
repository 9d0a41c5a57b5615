"""PSDDs whose support is exactly the constraint: the formula stays, and the vtree bends.

The vtree's leaves follow the levels of an automaton. A node of the PSDD over a span of levels
stands for the paths between two states, and its elements for the states that they pass at the
vtree's cut.
"""

from typing import NamedTuple

import numpy as np

from skpsdd._jit import kernel
from skpsdd.circuit.circuit import Circuit
from skpsdd.circuit.graph import Graph
from skpsdd.circuit.vtree import Vtree
from skpsdd.logic.layers import Layers
from skpsdd.logic.table import Table
from skpsdd.structure.vtrees import prefix_vtree


class _Span(NamedTuple):
    """From its state ``s``, ``node[i]`` leads to the state ``end[i]``, for i in ``first[s:s+2]``.

    `extra` is what the span has cost, in elements, beyond its `length` single levels.
    """

    first: np.ndarray
    end: np.ndarray
    node: np.ndarray
    vtree_node: int
    length: int
    extra: int


def compiled(table: Table) -> Circuit:
    """The constraint as a PSDD on a right-linear vtree in the BDD's order, with equal weights."""
    layers = Layers.from_table(table)
    assert layers is not None
    return right_linear(layers)


def right_linear(layers: Layers) -> Circuit:
    """The smallest PSDD of an automaton, with an element for each edge."""
    assembly = _Assembly(layers)
    return assembly.finish(assembly.levels)


def sample_exact(
    layers: Layers, k: int, vtree_bias: float | None, max_elements: int, rng: np.random.Generator
) -> Circuit:
    """The PSDD of an automaton on a random vtree.

    A left subtree is broken up, which shortens that prefix, where it would lead a partition past
    `k` elements or take more than its share of `max_elements`.
    """
    n, assembly = len(layers.order), _Assembly(layers)
    spare_per_level = (max_elements - layers.n_edges) / n
    wish = prefix_vtree(n, vtree_bias, rng)
    pieces = [[span] for span in assembly.levels]
    for left, right in zip(wish.left[n:].tolist(), wish.right[n:].tolist(), strict=True):
        spans = pieces[left] + pieces[right]
        joined = assembly.join(spans[0], spans[1], k, spare_per_level) if len(spans) == 2 else None
        pieces[left] = pieces[right] = []
        pieces.append(spans if joined is None else [joined])
    return assembly.finish(pieces[-1])


class _Assembly:
    """The nodes of a circuit and of its vtree, as they are made from the leaves up."""

    def __init__(self, layers: Layers) -> None:
        n, target = len(layers.order), layers.target
        literals = 2 * np.repeat(layers.order, np.diff(layers.start))[:, None] + np.arange(2)
        free = target[:, 0] == target[:, 1]
        primes = literals[free].ravel().astype(np.int32)
        self.parts = [(np.full(len(primes) // 2, 2, np.int32), primes, np.full_like(primes, 2 * n))]
        self.n_features, self.n_nodes = n, 2 * n + 1 + len(primes) // 2
        self.children: list[tuple[int, int]] = []

        literals[free, 0] = np.arange(2 * n + 1, self.n_nodes)
        is_edge = target >= 0
        is_edge[free, 1] = False
        first = np.r_[0, np.cumsum(is_edge.sum(axis=1))].astype(np.int32)
        end, node = target[is_edge], literals[is_edge].astype(np.int32)
        bounds = zip(layers.start.tolist(), layers.start[1:].tolist(), strict=False)
        self.levels = [
            _Span(first[a : b + 1], end, node, variable, 1, 0)
            for variable, (a, b) in zip(layers.order.tolist(), bounds, strict=True)
        ]

    def join(
        self, left: _Span, right: _Span, k: float = np.inf, spare_per_level: float = np.inf
    ) -> _Span | None:
        """The span over both, unless a state would reach more than `k` others, or it is too big."""
        first, end, *part = _join(*left[:3], *right[:3])
        sizes = [int(span.first[-1] - span.first[0]) for span in (left, right)]
        extra = left.extra + right.extra + len(part[1]) + len(end) - sum(sizes)
        length = left.length + right.length
        too_wide = len(end) >= len(first) and np.diff(first).max() > k
        if too_wide or extra > spare_per_level * length:
            return None
        node = np.arange(self.n_nodes, self.n_nodes + len(end), dtype=np.int32)
        self.n_nodes += len(end)
        self.parts.append(tuple(part))
        self.children.append((left.vtree_node, right.vtree_node))
        return _Span(first, end, node, self.n_features + len(self.children) - 1, length, extra)

    def finish(self, spans: list[_Span]) -> Circuit:
        """Chain the `spans`, which cover all levels, along the right spine of the vtree."""
        whole: _Span | None = spans[-1]
        for span in reversed(spans[:-1]):
            assert whole is not None
            whole = self.join(span, whole)
        unit = 2 * self.n_features
        if self.n_nodes == unit + 1:  # One literal, which cannot be a root.
            self.parts.append((np.array([1]), spans[0].node, np.array([unit])))
        sizes, prime, sub = (
            np.concatenate(a, dtype=np.int32) for a in zip(*self.parts, strict=True)
        )
        start = np.cumsum(np.r_[np.zeros(unit + 2, np.int32), sizes], dtype=np.int32)
        return Circuit(Graph(self.n_features, start, prime, sub), vtree=Vtree(self.children))


@kernel
def _join(
    left_first: np.ndarray,
    left_end: np.ndarray,
    left_node: np.ndarray,
    right_first: np.ndarray,
    right_end: np.ndarray,
    right_node: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`first` and `end` of the joined span, then its nodes' sizes, and their primes and subs."""
    total = 0
    for i in range(left_first[0], left_first[-1]):
        total += right_first[left_end[i] + 1] - right_first[left_end[i]]
    first = np.empty(len(left_first), np.int32)
    end, sizes = np.empty(total, np.int32), np.empty(total, np.int32)
    prime, sub = np.empty(total, np.int32), np.empty(total, np.int32)
    n_ends = 0
    for j in range(right_first[0], right_first[-1]):
        n_ends = max(n_ends, right_end[j] + 1)
    slot = np.empty(n_ends, np.int32)  # For each end: first its number of elements, then a cursor.
    for j in range(n_ends):
        slot[j] = 0
    n_nodes = n_elements = first[0] = 0
    for state in range(len(first) - 1):
        for placing in range(2):
            for i in range(left_first[state], left_first[state + 1]):
                for j in range(right_first[left_end[i]], right_first[left_end[i] + 1]):
                    if placing:
                        prime[slot[right_end[j]]] = left_node[i]
                        sub[slot[right_end[j]]] = right_node[j]
                    elif slot[right_end[j]] == 0:
                        end[n_nodes] = right_end[j]
                        n_nodes += 1
                    slot[right_end[j]] += 1
            for node in range(first[state], n_nodes):
                if placing:
                    slot[end[node]] = 0
                else:
                    sizes[node], slot[end[node]] = slot[end[node]], n_elements
                    n_elements += sizes[node]
        first[state + 1] = n_nodes
    return first, end[:n_nodes], sizes[:n_nodes], prime, sub
