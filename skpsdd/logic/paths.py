"""The BDD of all simple paths between two vertices, by Knuth's frontier method (simpath).

Edges are decided in turn. The *frontier* has the vertices with both decided and undecided edges.
A state says for each of them whether it is untouched, inside the path, or the end of a piece; and
for an end, where the other end of that piece is.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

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


def simple_paths(edges: np.ndarray, source: int, target: int, directed: bool) -> Diagram:
    """With a variable for each of the `edges` (n_edges, 2), whose vertices are numbered from 0."""
    order = min(_orders(edges, source, target), key=lambda order: _cost(edges[order]))
    left = Counter(edges.ravel().tolist())
    width = int(_widths(edges[order]).max())
    if width > _MAX_WIDTH:
        raise _too_wide(width)
    states, slots, free = np.full((1, width), _UNTOUCHED, np.int8), {}, list(range(width))
    levels, n_states = [], 0
    for edge in edges[order].tolist():
        for vertex in edge:
            if vertex not in slots:
                slots[vertex] = free.pop()
                if vertex in (source, target):
                    states[:, slots[vertex]] = _OUTER + _HEAD * (directed and vertex == source)
        taken, outcome = _with_edge(states, slots[edge[0]], slots[edge[1]], directed)
        states, outcome = np.r_[states, taken], np.r_[np.zeros(len(states), np.int64), outcome]
        left.subtract(edge)
        for vertex in dict.fromkeys(vertex for vertex in edge if not left[vertex]):
            free.append(slot := slots.pop(vertex))
            outcome[(outcome == 0) & ~np.isin(states[:, slot], (_UNTOUCHED, _INSIDE))] = _DEAD
            states[:, slot] = _UNTOUCHED
        alive = states[outcome == 0]
        _, first, outcome[outcome == 0] = np.unique(
            alive.view(f"V{width}").ravel(), return_index=True, return_inverse=True
        )
        states, n_states = alive[first], n_states + len(first)
        levels.append(outcome.reshape(2, -1).astype(np.int32))
        if n_states > _MAX_STATES or len(states) > MAX_NODES // 4:
            raise _too_wide(width)
    diagram = _reduced(levels, order.astype(np.int32))
    if diagram.root > MAX_NODES:
        raise _too_wide(width)
    return diagram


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
    is_alone = np.isin(new, (_UNTOUCHED, _INSIDE)).all(axis=1)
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


def _orders(edges: np.ndarray, source: int, target: int) -> Iterator[np.ndarray]:
    """The user's order, and sweeps from vertices that lie far from each other."""
    yield np.arange(len(edges))
    n = int(edges.max()) + 1
    graph = csr_array(
        (np.ones(2 * len(edges)), tuple(np.r_[edges, edges[:, ::-1]].T.astype(np.int32))), (n, n)
    )
    starts, nearest = [source, target], np.full(n, np.inf)
    for number in range(_N_STARTS):
        distances = shortest_path(graph, unweighted=True, indices=starts[number])
        nearest = np.minimum(nearest, distances)
        starts.append(int(np.nan_to_num(distances if number == 0 else nearest, posinf=-1).argmax()))
        ranks = np.sort(_sweep(graph, starts[number])[edges], axis=1)
        yield np.lexsort(ranks.T)
        yield np.lexsort(ranks.T[::-1])


def _sweep(graph: csr_array, start: int) -> np.ndarray:
    """A rank for each vertex. Next comes the neighbour that widens the frontier least."""
    neighbours = [
        set(graph.indices[a:b].tolist()) - {v}
        for v, (a, b) in enumerate(zip(graph.indptr[:-1], graph.indptr[1:], strict=True))
    ]
    n_open, ranks = [len(near) for near in neighbours], dict[int, int]()

    def growth(vertex: int) -> tuple:
        placed = [ranks[j] for j in neighbours[vertex] if j in ranks]
        n_closed = sum(j in ranks and n_open[j] == 1 for j in neighbours[vertex])
        return (n_open[vertex] > 0) - n_closed, min(placed, default=0), n_open[vertex], vertex

    for first in [start, *range(len(neighbours))]:
        waiting = dict.fromkeys({first} - ranks.keys())
        while waiting:
            vertex = min(islice(waiting, _N_COMPARED), key=growth)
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
    return TooLarge(
        f"The graph is too wide: in the best order found, {width:,} vertices are open at once, "
        f"and its paths pass the node limit of {MAX_NODES:,}. Leave out edges that no route takes, "
        "or divide the routes at a vertex that all of them pass."
    )
