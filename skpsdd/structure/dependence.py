"""Dependence between columns: mutual information, its Chow-Liu tree, and sets of parents."""

import numpy as np

from skpsdd.base.arrays import empty, zeros
from skpsdd.base.jit import kernel
from skpsdd.data.rows import Rows


def mutual_information(rows: Rows, alpha: float = 1.0) -> np.ndarray:
    """In nats, of shape (n_features, n_features), with `alpha` pseudo-rows and a zero diagonal."""
    return pair_information(rows.pair_counts(), rows.total, alpha)


@kernel
def pair_information(both: np.ndarray, total: float, alpha: float) -> np.ndarray:
    """`mutual_information`, from ``Rows.pair_counts`` and the weight of all rows."""
    result, mass = zeros(both.shape, np.float64), total + alpha
    p, varies = empty(len(both), np.float64), empty(len(both), np.bool_)
    for i in range(len(both)):
        p[i] = (both[i, i] + alpha / 2) / mass
        varies[i] = 0 < both[i, i] < total
        for j in range(i if varies[i] else 0):
            if not varies[j]:
                continue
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
    parent, joined, size = empty(n, np.int64), empty(n, np.int64), empty(n, np.int64)
    offset, order, place = empty(n, np.int64), empty(n, np.int64), zeros(n, np.int64)
    best, inside = empty(n, np.float64), zeros(n, np.bool_)
    for node in range(n):
        parent[node], best[node] = -1, -np.inf
        size[node] = offset[node] = 1
    joined[0] = order[0] = root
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

    for step in range(n - 1, 0, -1):
        size[parent[joined[step]]] += size[joined[step]]
    for node in range(n):
        for other in range(n):
            earlier = size[other] < size[node] or size[other] == size[node] and other < node
            if earlier and parent[other] == parent[node]:
                offset[node] += size[other]
    for node in joined[1:]:
        place[node] = place[parent[node]] + offset[node]
        order[place[node]] = node
    return parent, order


@kernel
def best_parents(
    both: np.ndarray, total: float, order: np.ndarray, n_parents: int, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (parent, column), and about how many nats each gains; none gains under `least`.

    A column takes up to `n_parents` that come before it in `order`, by forward selection in a
    linear regression. Unlike the strongest pairs, that skips a parent which only repeats another,
    and finds all the members of a one-hot group. `both` is ``Rows.pair_counts``.
    """
    n = len(order)
    pairs, gains, n_pairs = empty((n * n_parents, 2), np.int64), empty(n * n_parents, np.float64), 0
    mean, covariance, variance = empty(n, np.float64), empty(n, np.float64), empty(n, np.float64)
    # Each candidate's covariance with the orthonormal parents.
    basis = empty((n_parents, n), np.float64)
    for place in range(n):
        column = order[place]
        p = mean[place] = both[column, column] / total
        if not 1e-12 < p < 1 - 1e-12:
            continue
        # The column's entropy, in proportion to the variance that is explained.
        worth = -total * (np.log(p) / (1 - p) + np.log1p(-p) / p)
        for i in range(place):
            covariance[i] = both[column, order[i]] / total - p * mean[i]
            variance[i] = mean[i] * (1 - mean[i]) + 1 / total  # One pseudo-row keeps it positive.
        for step in range(n_parents):
            best, gain = -1, least / worth
            for i in range(place):
                if covariance[i] ** 2 > gain * variance[i]:
                    best, gain = i, covariance[i] ** 2 / variance[i]
            if best < 0:
                break
            pairs[n_pairs, 0], pairs[n_pairs, 1], gains[n_pairs] = order[best], column, gain * worth
            n_pairs += 1
            scale, loading = variance[best] ** -0.5, covariance[best] * variance[best] ** -0.5
            for i in range(place):
                basis[step, i] = both[order[best], order[i]] / total - mean[best] * mean[i]
            for earlier in range(step):
                for i in range(place):
                    basis[step, i] -= basis[earlier, best] * basis[earlier, i]
            for i in range(place):
                basis[step, i] *= scale
                covariance[i] -= loading * basis[step, i]
                variance[i] = max(variance[i] - basis[step, i] ** 2, 1e-9)
            variance[best] = np.inf
    return pairs[:n_pairs], gains[:n_pairs]
