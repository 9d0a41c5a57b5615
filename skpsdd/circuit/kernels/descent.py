"""The passes that complete rows: values up, and then one choice at each node on the way down."""

import numpy as np

from skpsdd.base.jit import inline, kernel
from skpsdd.base.lanes import LANES, load, maximum, splat, store
from skpsdd.circuit.kernels.flows import TINY, log_values, vectors
from skpsdd.circuit.weighted import WeightedGraph


def descend(
    member: WeightedGraph, literals: np.ndarray, rows: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    """Cells that complete ``literals[rows]``. No row may have probability 0.

    With `seeds`, an element is drawn in proportion to its term, from one stream for each result.
    With none, the largest term is taken. Equal `rows` that are neighbours share their values.
    """
    result = np.zeros((len(rows), literals.shape[1]), np.int8)
    if len(rows):
        bounds = np.r_[np.flatnonzero(np.diff(rows, prepend=-1)), len(rows)]
        weights = member.log_weight, np.exp(member.log_weight)
        _descend(*member.graph.arrays, *weights, literals, rows, bounds, seeds, result)
    return result


@kernel
def _descend(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    log_weight: np.ndarray,
    weight: np.ndarray,
    literals: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
    seeds: np.ndarray,
    result: np.ndarray,
) -> None:
    """Each run of equal `rows`, between two `bounds`, takes one lane."""
    maximize, unit, n_nodes = len(seeds) == 0, 2 * literals.shape[1], len(start) - 1
    value, stack = vectors(n_nodes), np.empty(n_nodes + 1, np.int32)
    log_value, chance = np.empty(n_nodes), np.empty(len(weight))
    # Most of a one-hot row is products of zeros, which a walk need not enter.
    is_zeros = np.zeros(n_nodes, np.bool_)
    for node in range(unit + 1):
        store(value, node, splat(1.0))
        is_zeros[node] = node % 2 == 0
    for node in range(unit + 1, n_nodes):
        e = start[node]
        is_zeros[node] = start[node + 1] == e + 1 and is_zeros[prime[e]] and is_zeros[sub[e]]
    for first in range(0, len(bounds) - 1, LANES):
        n_lanes = min(LANES, len(bounds) - 1 - first)
        for lane in range(n_lanes):
            for literal in range(unit):
                value[literal, lane] = literals[
                    rows[bounds[first + lane]], literal >> 1, literal & 1
                ]
        for node in range(unit + 1, n_nodes):
            total = splat(0.0)
            for e in range(np.uint32(start[node]), np.uint32(start[node + 1])):
                term = splat(weight[e]) * load(value, prime[e]) * load(value, sub[e])
                total = maximum(total, term) if maximize else total + term
            store(value, node, total)

        for lane in range(n_lanes):
            lane_weight = weight
            if not value[-1, lane] > TINY:  # Move the evidence into the weights, in log space.
                row, lane_weight = literals[rows[bounds[first + lane]]], chance
                log_values(start, prime, sub, log_weight, row, maximize, log_value)
                for node in range(n_nodes):
                    value[node, lane] = 1.0
                    for e in range(start[node], start[node + 1]):
                        log_term = log_weight[e] + log_value[prime[e]] + log_value[sub[e]]
                        chance[e] = np.exp(log_term - log_value[node])
            for i in range(bounds[first + lane], bounds[first + lane + 1]):
                seed = np.uint64(0 if maximize else seeds[i])
                _walk(
                    start,
                    prime,
                    sub,
                    lane_weight,
                    value,
                    is_zeros,
                    lane,
                    maximize,
                    seed,
                    stack,
                    result[i],
                )


@kernel
def _walk(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    weight: np.ndarray,
    value: np.ndarray,
    is_zeros: np.ndarray,
    lane: int,
    maximize: bool,
    state: int,
    stack: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Set the ones of a row of `cells` from the root down, given ``value[node, lane]``."""
    unit = 2 * len(cells)
    stack[0], depth = len(value) - 1, 1
    while depth:
        depth -= 1
        node = stack[depth]
        if is_zeros[node]:
            continue
        if node < unit:
            cells[node >> 1] = 1
            continue
        chosen = start[node]
        if start[node + 1] > chosen + 1:
            state += np.uint64(0x9E3779B97F4A7C15)
            rest, largest = _uniform(state) * value[node, lane], 0.0
            for e in range(start[node], start[node + 1]):
                term = weight[e] * value[prime[e], lane] * value[sub[e], lane]
                if term > largest:
                    chosen, largest, rest = e, term * maximize, rest - term
                    if rest < 0 and not maximize:
                        break
        stack[depth], stack[depth + 1] = sub[chosen], prime[chosen]
        depth += 2


@inline
def _uniform(state: int) -> float:
    """The number in [0, 1) that SplitMix64 gives in this `state`."""
    bits = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) / 2.0**53
