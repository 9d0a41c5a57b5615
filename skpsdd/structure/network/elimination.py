"""An order for columns whose rules are entangled, in which few are open at a time."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

# Cases of the columns above one, from which members share an order. Below, they may each have the
# order that suits their rows.
_MANY_CASES = 20_000
_N_TRIES = 30


def entangled_order(
    related: np.ndarray, n_classes: Sequence[int], follows: np.ndarray
) -> list[int]:
    """The columns of each costly part of the rules, in the reverse of a good order to eliminate."""
    order, logs = [], np.log(n_classes)
    n_parts, labels = connected_components(related)
    for part in (np.flatnonzero(labels == label) for label in range(n_parts)):
        graph = related[np.ix_(part, part)] | np.eye(len(part), dtype=np.bool_)
        if graph.all() or logs[part].sum() < math.log(_MANY_CASES):
            continue
        rng = np.random.default_rng(0)
        cost, best = _eliminated(graph, logs[part], follows[part], rng)
        if cost > _MANY_CASES:
            tries = (_eliminated(graph, logs[part], follows[part], rng) for _ in range(_N_TRIES))
            order += part[min([(cost, best), *tries])[1][::-1]].tolist()
    return order


def _eliminated(
    graph: np.ndarray, logs: np.ndarray, follows: np.ndarray, rng: np.random.Generator
) -> tuple[float, list[int]]:
    """By least fill, with noise; and the total of the cases. Columns that `follow` go first."""
    graph, left, order, cost = graph.copy(), np.ones(len(graph), np.bool_), [], 0.0
    while left.any():
        weighted = graph * logs
        fill = ((weighted @ ~graph) * weighted).sum(axis=1) + weighted.sum(axis=1)
        ready = left & follows if (left & follows).any() else left
        column = int(np.where(ready, fill * rng.uniform(1, 1.3, len(fill)), np.inf).argmin())
        near = graph[column] & left
        cost += math.exp(min(logs[near].sum(), 600))
        graph[np.ix_(near, near)] = True
        graph[column] = graph[:, column] = left[column] = False
        order.append(column)
    return cost, order
