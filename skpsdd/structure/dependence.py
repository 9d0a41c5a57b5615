"""Pairwise dependence between columns: mutual information and its Chow-Liu tree."""

import numpy as np

from skpsdd.base.jit import kernel
from skpsdd.data.rows import Rows


def mutual_information(rows: Rows, alpha: float = 1.0) -> np.ndarray:
    """In nats, of shape (n_features, n_features), with `alpha` pseudo-rows and a zero diagonal."""
    return _information(rows.pair_counts(), rows.total, alpha)


@kernel
def _information(both: np.ndarray, total: float, alpha: float) -> np.ndarray:
    result, mass = np.zeros(both.shape), total + alpha
    p = np.empty(len(both))
    for i in range(len(both)):
        p[i] = (both[i, i] + alpha / 2) / mass
        for j in range(i):
            p11, value = (both[i, j] + alpha / 4) / mass, 0.0
            for joint, product in (
                (p11, p[i] * p[j]),
                (p[i] - p11, p[i] * (1 - p[j])),
                (p[j] - p11, (1 - p[i]) * p[j]),
                (1 - p[i] - p[j] + p11, (1 - p[i]) * (1 - p[j])),
            ):
                if joint > 0 and product > 0:
                    value += joint * np.log(joint / product)
            result[i, j] = result[j, i] = max(value, 0.0)
    return result


@kernel
def spanning_tree(strength: np.ndarray, root: int) -> tuple[np.ndarray, np.ndarray]:
    """The maximum spanning tree of a symmetric matrix, by Prim's algorithm.

    Returns each node's parent (-1 for `root`), and the nodes in depth-first order with the
    smallest subtree first, which leaves few nodes waiting for their children at any time.
    """
    n = len(strength)
    parent, best = np.full(n, -1), np.full(n, -np.inf)
    joined, inside = np.full(n, root), np.zeros(n, np.bool_)
    for step in range(n - 1):
        node, following = joined[step], -1
        inside[node] = True
        for other in range(n):
            if not inside[other]:
                if strength[node, other] > best[other]:
                    best[other], parent[other] = strength[node, other], node
                if following < 0 or best[other] > best[following]:
                    following = other
        joined[step + 1] = following

    size, offset = np.full(n, 1), np.full(n, 1)
    for step in range(n - 1, 0, -1):
        size[parent[joined[step]]] += size[joined[step]]
    for node in range(n):
        for other in range(n):
            earlier = size[other] < size[node] or size[other] == size[node] and other < node
            if earlier and parent[other] == parent[node]:
                offset[node] += size[other]
    order, place = np.full(n, root), np.full(n, 0)
    for node in joined[1:]:
        place[node] = place[parent[node]] + offset[node]
        order[place[node]] = node
    return parent, order
