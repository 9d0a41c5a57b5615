"""Pseudo-trees: trees over the variables in which those of each rule lie on one path.

Any order of the variables gives one, its elimination tree. A *scope* is the variables of a rule.
"""

import heapq
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

Scopes = Sequence[Collection[int]]
# A graph has a set of neighbours for each vertex, held as the bits of an integer.
Graph = list[int]


def _links(scopes: Scopes, rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of ranks that follow each other within a scope, the lower first."""
    owners = np.repeat(np.arange(len(scopes)), [len(scope) for scope in scopes])
    ranks = rank[np.fromiter(chain.from_iterable(scopes), np.int64)]
    ranks = np.sort(owners * len(rank) + ranks) % len(rank)
    same_scope = owners[1:] == owners[:-1]
    return ranks[:-1][same_scope], ranks[1:][same_scope]


def components(scopes: Scopes, n_variables: int) -> np.ndarray:
    """For each variable, a number that it shares with those that `scopes` connect it to."""
    first, second = _links(scopes, np.arange(n_variables))
    graph = sparse.csr_array((np.ones(len(first)), (first, second)), (n_variables, n_variables))
    return connected_components(graph, directed=False)[1]


def elimination_tree(scopes: Scopes, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The forest in which a variable is above the later ones that later ones connect it to.

    Gives its variables in preorder, and the parent of each level.
    """
    n = len(order)
    upper, lower = _links(scopes, np.argsort(order))
    children: list[list[int]] = [[] for _ in range(n)]
    size, top = [1] * n, list(range(n))  # `top` leads to the root of each tree made so far.
    for link in np.unique(upper * n + lower)[::-1].tolist():
        above, below = divmod(link, n)
        while top[below] != below:
            top[below] = top[top[below]]
            below = top[below]
        if below != above:
            top[below] = above
            children[above].append(below)
            size[above] += size[below]
    ranks: list[int] = []
    parent = []
    stack = [(rank, -1) for rank in reversed(range(n)) if top[rank] == rank]
    while stack:
        rank, above = stack.pop()
        # The largest subtree comes first, so that its many states share the forks of the rest.
        stack += [(c, len(ranks)) for c in sorted(children[rank], key=lambda c: (size[c], -c))]
        ranks.append(rank)
        parent.append(above)
    return order[ranks], np.array(parent, np.int32)


def primal_graph(scopes: Scopes, n_variables: int) -> Graph:
    """The graph that joins the variables of each scope."""
    graph = [0] * n_variables
    for scope in scopes:
        clique = sum(1 << variable for variable in scope)
        for variable in scope:
            graph[variable] |= clique
    return [neighbours & ~(1 << vertex) for vertex, neighbours in enumerate(graph)]


def _members(bits: int) -> Iterator[int]:
    while bits:
        vertex = bits.bit_length() - 1
        yield vertex
        bits ^= 1 << vertex


def min_fill(
    graph: Graph, noise: Sequence[float], per_neighbour: bool, max_work: int
) -> tuple[list[int], Graph, int]:
    """Eliminate, again and again, the vertex whose neighbours lack the fewest edges (its fill).

    Gives the order with the last eliminated first, the chordal graph with those edges filled in,
    and the number of operations on sets. Past `max_work` of them the order is empty. Fills are
    kept up to date and never counted again, so a clique of m vertices costs m**2 and not m**4.
    """
    left, chordal = list(graph), list(graph)
    work = sum(neighbours.bit_count() for neighbours in graph)
    if 3 * work > max_work:
        return [], chordal, 0
    fill = [
        sum((neighbours & ~graph[other]).bit_count() - 1 for other in _members(neighbours)) // 2
        for neighbours in graph
    ]

    def cost(vertex: int) -> tuple[float, float, int]:
        scale = left[vertex].bit_count() + 1 if per_neighbour else 1
        return fill[vertex] * noise[vertex] / scale, noise[vertex], vertex

    costs = {vertex: cost(vertex) for vertex in range(len(graph))}
    heap, order = sorted(costs.values()), []
    while heap:
        entry = heapq.heappop(heap)
        vertex = entry[-1]
        if entry is not costs.get(vertex):  # Its cost has changed since.
            continue
        order.append(vertex)
        del costs[vertex]
        neighbours = changed = left[vertex]
        for a in _members(neighbours if fill[vertex] else 0):
            for b in _members(neighbours & ~left[a] & ~(1 << a)):
                common = left[a] & left[b]
                for other in _members(common):
                    fill[other] -= 1
                fill[a] += (left[a] ^ common).bit_count()
                fill[b] += (left[b] ^ common).bit_count()
                left[a] |= 1 << b
                left[b] |= 1 << a
                changed |= common
                work += 4 + common.bit_count() // 2
            if work > max_work:
                return [], chordal, work
        degree = neighbours.bit_count()
        for other in _members(neighbours):
            chordal[other] |= left[other]
            fill[other] -= left[other].bit_count() - degree
            left[other] ^= 1 << vertex
        for other in _members(changed & ~(1 << vertex)):
            if (entry := cost(other)) != costs[other]:
                costs[other] = entry
                heapq.heappush(heap, entry)
        work += 4 + 3 * changed.bit_count()
    return order[::-1], chordal, work


def by_cardinality(chordal: Graph, first: int, priority: np.ndarray) -> np.ndarray:
    """Maximum cardinality search: always go on with the vertex that has most earlier neighbours.

    Every such order of a chordal graph has the same width. Ties are many, and go by `priority`.
    """
    score = np.argsort(np.argsort(priority)) / len(chordal)
    score[first] += 1
    order, placed = [], 0
    for _ in chordal:
        vertex = int(score.argmax())
        order.append(vertex)
        placed |= 1 << vertex
        score[vertex] = -1
        score[list(_members(chordal[vertex] & ~placed))] += 1
    return np.array(order)
