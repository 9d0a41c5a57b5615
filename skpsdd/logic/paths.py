"""The BDD of all simple paths of a graph, by Knuth's frontier method (simpath).

Edges are decided in turn. The *frontier* has the vertices with both decided and undecided edges.
A state says for each of them whether it is untouched, inside the path, or the end of a piece; and
for an end, where the other end of that piece is. Where the path may start or stop is a *mark*: one
more variable, which is decided just before its vertex's first edge.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from skpsdd.logic.backend import MAX_NODES, TooLarge
from skpsdd.logic.diagram import FALSE, TRUE, Diagram

# What a slot of a state holds, if not the slot of its other end. That of an OUTER end is the source
# or the target. An end of a directed piece also has the bit _HEAD where the piece arrives.
_UNTOUCHED, _INSIDE, _OUTER, _HEAD = 61, 62, 63, 64
_MAX_WIDTH, _MAX_STATES = 60, 4 * MAX_NODES
_DEAD, _DONE = -1, -2  # In place of a state of the next level.
_N_COMPARED = 16  # The vertices that have waited longest, of which a sweep takes the best.
_N_STARTS = 6  # Vertices from which an order is tried.


# The last slot of a state counts the marks that are set, and flags those of one kind of end.
_N_MARKS, SOURCE, TARGET = 3, 4, 8


class Mark(NamedTuple):
    vertex: int
    kind: int  # SOURCE, TARGET, or 0 for a vertex that may be either.


def simple_paths(
    edges: np.ndarray, fixed: list[Mark], marks: list[Mark | None], directed: bool
) -> Diagram:
    """With a variable for each of the `edges` (n_edges, 2), and then for each of the `marks`.

    Vertices are numbered from 0. The `fixed` ends have no variable. A mark of None is never set.
    """
    orders = _orders(edges, [end.vertex for end in fixed])
    order = min(orders, key=lambda order: _cost(edges[order]))
    frontier = _Frontier(int(_widths(edges[order]).max()), directed)
    left = Counter(edges.ravel().tolist())
    of_vertex = defaultdict(list)
    variables = []
    for variable, mark in enumerate(marks, len(edges)):
        if mark:
            of_vertex[mark.vertex].append((variable, mark))
        else:
            variables.append(variable)
            frontier.forbid()
    for number, edge in zip(order.tolist(), edges[order].tolist(), strict=True):
        for vertex in (vertex for vertex in edge if vertex not in frontier.slots):
            frontier.enter(vertex, [end for end in fixed if end.vertex == vertex])
            for variable, mark in of_vertex[vertex]:
                variables.append(variable)
                frontier.mark(mark, 2 - len(fixed))
        left.subtract(edge)
        variables.append(number)
        frontier.edge(edge, leaving={vertex for vertex in edge if not left[vertex]})
    diagram = _reduced(frontier.levels, np.array(variables, np.int32))
    if diagram.root > MAX_NODES:
        raise _too_wide(frontier.width)
    return diagram


class _Frontier:
    """The distinct states so far. Each decision adds to `levels` where they go by 0 and by 1."""

    def __init__(self, width: int, directed: bool) -> None:
        if width > _MAX_WIDTH:
            raise _too_wide(width)
        self.width = width
        self.directed = directed
        self.states = np.array([[_UNTOUCHED] * width + [0]], np.int8)
        self.slots: dict[int, int] = {}
        self.free = list(range(width))
        self.levels: list[np.ndarray] = []
        self.n_states = 0

    def enter(self, vertex: int, ends: list[Mark]) -> None:
        self.slots[vertex] = self.free.pop()
        for end in ends:
            self.states[:, self.slots[vertex]] = self._outer(end)

    def _outer(self, end: Mark) -> int:
        return _OUTER + _HEAD * (self.directed and end.kind == SOURCE)

    def forbid(self) -> None:
        self._decide(self.states, np.full(len(self.states), _DEAD))

    def mark(self, mark: Mark, most: int) -> None:
        slot = self.slots[mark.vertex]
        taken = self.states.copy()
        is_dead = (taken[:, slot] != _UNTOUCHED) | (taken[:, -1] & _N_MARKS == most)
        is_dead |= taken[:, -1] & mark.kind > 0
        taken[:, slot] = self._outer(mark)
        taken[:, -1] += 1 + mark.kind
        self._decide(taken, np.where(is_dead, _DEAD, 0))

    def edge(self, ends: list[int], leaving: set[int]) -> None:
        slots = self.slots[ends[0]], self.slots[ends[1]]
        taken, outcome = _with_edge(self.states, *slots, self.directed)
        self._decide(taken, outcome, [self.slots.pop(vertex) for vertex in sorted(leaving)])

    def _decide(self, taken: np.ndarray, outcome: np.ndarray, freed: Sequence[int] = ()) -> None:
        """`taken` has the states after a 1, and `outcome` 0, _DEAD or _DONE for each."""
        states = np.concatenate([self.states, taken])
        outcome = np.concatenate([np.zeros(len(taken), np.int64), outcome])
        for slot in freed:
            outcome[(outcome == 0) & _is_end(states[:, slot])] = _DEAD
            states[:, slot] = _UNTOUCHED
        self.free += freed
        alive = states[outcome == 0]
        _, first, outcome[outcome == 0] = np.unique(
            alive.view(f"V{self.width + 1}").ravel(), return_index=True, return_inverse=True
        )
        self.states = alive[first]
        self.n_states += len(first)
        self.levels.append(outcome.reshape(2, -1).astype(np.int32))
        if self.n_states > _MAX_STATES or len(first) > MAX_NODES // 4:
            raise _too_wide(self.width)


def _is_end(slots: np.ndarray) -> np.ndarray:
    return np.asarray((slots != _UNTOUCHED) & (slots != _INSIDE))


def _with_edge(states: np.ndarray, a: int, b: int, directed: bool) -> tuple[np.ndarray, np.ndarray]:
    """The states with an edge from slot `a` to slot `b`; and 0, _DEAD or _DONE for each."""
    new, rows = states.copy(), np.arange(len(states))
    (first, is_head), (second, is_second_head) = (
        np.divmod(states[:, j], _HEAD)[::-1] for j in (a, b)
    )
    is_dead = (first == _INSIDE) | (second == _INSIDE) | (first == b) | (a == b)
    if directed:
        is_dead |= ((first != _UNTOUCHED) & (is_head == 0)) | (is_second_head == 1)
    # The two ends of the piece that the edge makes.
    tail, head = np.where(first == _UNTOUCHED, a, first), np.where(second == _UNTOUCHED, b, second)
    new[:, [a, b]] = _INSIDE
    for end, value in ((tail, head), (head, tail + _HEAD * directed)):
        is_slot = ~is_dead & (end < _UNTOUCHED)
        new[rows[is_slot], end[is_slot]] = value[is_slot]
    is_whole = ~is_dead & (tail == _OUTER) & (head == _OUTER)
    is_alone = ~_is_end(new[:, :-1]).any(axis=1)
    return new, np.where(is_whole & is_alone, _DONE, np.where(is_dead | is_whole, _DEAD, 0))


def _reduced(levels: list[np.ndarray], order: np.ndarray) -> Diagram:
    """From the last level up, with one node for all states that have the same future."""
    parts = [(np.full(2, len(order)), np.array([FALSE, TRUE]), np.array([FALSE, TRUE]))]
    n_nodes, done = 2, TRUE  # Once the path is whole, no further edge may be taken.
    nodes = np.zeros(int(levels[-1].max(initial=0)) + 1, np.int64)
    for level in reversed(range(len(levels))):
        low, high = np.r_[nodes, done, FALSE][levels[level]]
        low, high = np.r_[low, done], np.r_[high, FALSE]
        pairs, inverse = np.unique((low << 32 | high)[low != high], return_inverse=True)
        nodes = low.copy()
        nodes[low != high] = n_nodes + inverse
        nodes, done, n_nodes = nodes[:-1], int(nodes[-1]), n_nodes + len(pairs)
        parts.append((np.full(len(pairs), level), pairs >> 32, pairs & 0xFFFF_FFFF))
    level_of, low, high = (
        np.concatenate(each).astype(np.int32) for each in zip(*parts, strict=True)
    )
    return Diagram(order, level_of, low, high, np.repeat(nodes[:1], 2).astype(np.int32)).pruned()


def _orders(edges: np.ndarray, ends: list[int]) -> Iterator[np.ndarray]:
    """The user's order, and sweeps from vertices that lie far from each other."""
    yield np.arange(len(edges))
    n = int(edges.max()) + 1
    graph = csr_array(
        (np.ones(2 * len(edges)), tuple(np.r_[edges, edges[:, ::-1]].T.astype(np.int32))), (n, n)
    )
    neighbours = [
        set(graph.indices[a:b].tolist()) - {v} for v, (a, b) in enumerate(pairwise(graph.indptr))
    ]
    starts = [*ends] or [0]
    nearest = np.full(n, np.inf)
    for number in range(_N_STARTS):
        distances = shortest_path(graph, unweighted=True, indices=starts[number])
        nearest = np.minimum(nearest, distances)
        starts.append(int(np.nan_to_num(distances if number == 0 else nearest, posinf=-1).argmax()))
        if (ranks := _sweep(neighbours, starts[number])) is not None:
            ranks = np.sort(ranks[edges], axis=1)
            yield np.lexsort(ranks.T)
            yield np.lexsort(ranks.T[::-1])


def _sweep(neighbours: list[set[int]], start: int) -> np.ndarray | None:
    """A rank for each vertex, unless the frontier gets too wide.

    Next comes the neighbour that widens it least.
    """
    n_open = [len(near) for near in neighbours]
    ranks: dict[int, int] = {}
    width = 0

    def growth(vertex: int) -> tuple:
        placed = [ranks[j] for j in neighbours[vertex] if j in ranks]
        n_closed = sum(j in ranks and n_open[j] == 1 for j in neighbours[vertex])
        return (n_open[vertex] > 0) - n_closed, min(placed, default=0), n_open[vertex], vertex

    for first in [start, *range(len(neighbours))]:
        waiting = {} if first in ranks else {first: None}
        while waiting:
            vertex = min(islice(waiting, _N_COMPARED), key=growth)
            width += growth(vertex)[0]
            if min(width, len(waiting)) > _MAX_WIDTH + 1:
                return None
            ranks[vertex] = len(ranks)
            del waiting[vertex]
            for other in sorted(neighbours[vertex]):
                n_open[other] -= 1
                if other not in ranks:
                    waiting[other] = None
    return np.array([ranks[vertex] for vertex in range(len(neighbours))])


def _widths(edges: np.ndarray) -> np.ndarray:
    """The size of the frontier at each edge."""
    ends = edges.ravel()
    first, last = (np.unique(each, return_index=True)[1] for each in (ends, ends[::-1]))
    enter, leave = (
        np.bincount(x // 2, minlength=len(edges)) for x in (first, len(ends) - 1 - last)
    )
    return np.cumsum(enter) - np.cumsum(leave) + leave


def _cost(edges: np.ndarray) -> float:
    return float(np.logaddexp.reduce(_widths(edges).astype(np.float64)))


def _too_wide(width: int) -> TooLarge:
    n_open = width if width <= _MAX_WIDTH else f"over {_MAX_WIDTH}"
    return TooLarge(
        f"The graph is too wide: in the best order found, {n_open} vertices are open at once, "
        f"and its paths pass the node limit of {MAX_NODES:,}. Leave out edges that no route takes, "
        "or divide the routes at a vertex that all of them pass."
    )
