"""Pseudo-trees: trees over the variables in which those of each rule lie on one path.

Any order of the variables gives one, its elimination tree. A *scope* is the variables of a rule.
"""

from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skpsdd.base.arrays import empty
from skpsdd.base.jit import kernel
from skpsdd.logic.diagram import ends_of_subtrees

Scopes = Sequence[Collection[int]]
# What the calls of NumPy for one vertex take, and its passes over a row of the graph.
_STEPS_PER_VERTEX, _BITS_PER_STEP = 100, 2000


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
    children: list[list[int]] = [[] for _ in range(n + 1)]  # The last list has the roots.
    size, above_rank = [1] * (n + 1), elimination_parents(n, *_links(scopes, np.argsort(order)))
    for rank, above in reversed(list(enumerate(above_rank.tolist()))):
        children[above].append(rank)
        size[above] += size[rank]
    ranks: list[int] = []
    parent = []
    stack = [(rank, -1) for rank in children[-1]]
    while stack:
        rank, above = stack.pop()
        # The largest subtree comes first, so that its many states share the forks of the rest.
        stack += [(c, len(ranks)) for c in sorted(children[rank], key=lambda c: (size[c], -c))]
        ranks.append(rank)
        parent.append(above)
    return order[ranks], np.array(parent, np.int32)


def elimination_parents(n: int, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """The parent of each of `n` ranks, or -1, so that each `upper` is above its later `lower`."""
    latest_first = np.argsort(-upper, kind="stable")
    return _link(n, upper[latest_first], lower[latest_first])


@kernel
def _link(n: int, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Liu's algorithm (1986), for links that come with the latest `upper` first."""
    parent, top = empty(n, np.int64), empty(n, np.int64)  # `top` skips toward a root.
    for rank in range(n):
        parent[rank] = top[rank] = -1
    for i in range(len(upper)):
        above, rank = upper[i], lower[i]
        while rank != above:
            following, top[rank] = top[rank], above
            if following < 0:
                parent[rank] = following = above
            rank = following
    return parent


def small_subtrees_first(preorder: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """The variables of an elimination tree, in the order that suits a chain.

    A chain must remember the states of the subtrees that wait, which are fewest this way.
    """
    return preorder[np.argsort(-ends_of_subtrees(parent), kind="stable")]


def primal_graph(scopes: Scopes, n_variables: int) -> np.ndarray:
    """The adjacency matrix that joins the variables of each scope."""
    graph = np.zeros((n_variables, n_variables), np.bool_)
    first, second = np.array([s for s in scopes if len(s) == 2], np.int64).reshape(-1, 2).T
    graph[first, second] = graph[second, first] = True
    for scope in scopes:
        if len(scope) > 2:
            variables = np.fromiter(scope, np.int64)
            graph[variables[:, None], variables] = True
    np.fill_diagonal(graph, False)
    return graph


def min_fill(
    graph: np.ndarray, noise: np.ndarray, per_neighbour: bool, max_steps: int
) -> tuple[np.ndarray | None, int]:
    """Eliminate, again and again, the vertex whose neighbours lack the fewest edges (its fill).

    Gives the order with the last eliminated first, or None past `max_steps`; and the steps. Those
    edges are added to `graph`, which ends up chordal. Fills are kept up to date and never counted
    again, so that the vertices of a clique, which have none, cost next to nothing.
    """
    n = len(graph)
    degree = np.count_nonzero(graph, axis=1)
    steps = _STEPS_PER_VERTEX * n + (20 * n + int(degree.sum())) * n // _BITS_PER_STEP
    if steps > max_steps:
        return None, 0
    bits = [int.from_bytes(row.tobytes()) for row in np.packbits(graph, axis=1)]
    steps += int(degree.sum())
    twice_present = [
        sum((packed & bits[other]).bit_count() for other in row.nonzero()[0].tolist())
        for packed, row in zip(bits, graph, strict=True)
    ]
    fill = (degree * (degree - 1) - twice_present) / 2
    left, order = np.ones(n, np.bool_), []
    for _ in range(n):
        # The small term lets the noise choose among vertices with no fill.
        cost = (fill / (degree + 1) if per_neighbour else fill) + 1e-6
        vertex = int((cost * noise).argmin())
        order.append(vertex)
        left[vertex] = False
        neighbours = (graph[vertex] & left).nonzero()[0]
        if fill[vertex]:
            steps += _fill_in(graph, neighbours, left, fill, degree)
            if steps > max_steps:
                return None, steps
        else:  # Each neighbour loses a lacking edge for each of its neighbours outside the clique.
            fill[neighbours] -= degree[neighbours] - len(neighbours)
        degree[neighbours] -= 1
        fill[vertex] = np.inf
    return np.array(order[::-1]), steps


def _fill_in(
    graph: np.ndarray, clique: np.ndarray, left: np.ndarray, fill: np.ndarray, degree: np.ndarray
) -> int:
    """Join the neighbours of an eliminated vertex to a `clique`. Gives the steps."""
    rows = graph[clique]
    near = (rows.any(axis=0) & left).nonzero()[0]
    # Sums of these small whole numbers are exact, so the result is the same with every BLAS.
    adjacent = rows[:, near].astype(np.float32)
    lacking = (~rows[:, clique]).astype(np.float32)
    np.fill_diagonal(lacking, 0)
    n_new = lacking.sum(axis=1)
    # For a vertex of the clique and one near it: how many new neighbours of the first it has.
    shared = lacking @ adjacent
    fill[near] -= (shared * adjacent).sum(axis=0, dtype=np.float64) / 2
    # A neighbour outside the clique may lack edges to the new ones, but no longer to the old one.
    is_outside = np.ones(len(graph), np.bool_)
    is_outside[clique] = False
    gained = (n_new[:, None] - shared - 1) * adjacent
    fill[clique] += gained[:, is_outside[near]].sum(axis=1, dtype=np.float64)
    degree[clique] += n_new.astype(np.int64)
    graph[clique[:, None], clique] = True
    graph[clique, clique] = False
    return 3 * _STEPS_PER_VERTEX + rows.size // 400 + adjacent.size * (len(clique) + 300) // 10_000


def by_cardinality(chordal: np.ndarray, first: int, priority: np.ndarray) -> np.ndarray:
    """Maximum cardinality search: always go on with the vertex that has most earlier neighbours.

    Every such order of a chordal graph has the same width. Equal counts go by `priority`.
    """
    score = np.argsort(np.argsort(priority, kind="stable")) / len(chordal)
    score[first] += 1
    order = []
    for _ in range(len(chordal)):
        order.append(int(score.argmax()))
        score[order[-1]] = -np.inf
        score += chordal[order[-1]]
    return np.array(order)
