"""An order for columns whose rules are entangled, in which few are open at a time."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from skpsdd.logic.tree.pseudo_tree import min_fill

# Cases of the columns above one, from which members share an order. Below, they may each have the
# order that suits their rows.
_MANY_CASES = 20_000
_N_TRIES = 31
_NOISE = 1.3  # The greatest factor on a column's fill.
_MOST_NATS = 600  # More cases overflow.


class Elimination(NamedTuple):
    order: np.ndarray  # The column that is eliminated last comes first.
    n_cases: np.ndarray  # Of each of those together with the columns above it that it needs.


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
        tries = (eliminated(graph, logs[part], follows[part], rng) for _ in range(_N_TRIES))
        first = next(tries)
        if first.n_cases.sum() > _MANY_CASES:
            order += part[min([first, *tries], key=lambda each: each.n_cases.sum()).order].tolist()
    return order


def eliminated(
    graph: np.ndarray, logs: np.ndarray, follows: np.ndarray, rng: np.random.Generator
) -> Elimination:
    """By least fill, with noise. `logs` are of the columns' sizes; those that `follow` go first."""
    graph = graph.copy()
    for column in np.flatnonzero(follows):
        graph[np.ix_(graph[column], graph[column])] = True
    np.fill_diagonal(graph, False)
    rest = np.flatnonzero(~follows)
    chordal = graph[np.ix_(rest, rest)]
    order, _ = min_fill(chordal, rng.uniform(1, _NOISE, len(rest)), False, sys.maxsize)
    graph[np.ix_(rest, rest)] = chordal
    order = np.r_[rest[order], np.flatnonzero(follows)]
    above = np.tril(graph[np.ix_(order, order)]) @ logs[order]
    return Elimination(order, np.exp(np.minimum(above + logs[order], _MOST_NATS)))
