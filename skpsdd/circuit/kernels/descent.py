"""The passes that complete rows: values up, and then one choice at each node on the way down."""

import numpy as np

from skpsdd.base.arrays import empty, vectors, zeros
from skpsdd.base.jit import helper, inline, kernel
from skpsdd.base.lanes import LANES, load, maximum, splat, store
from skpsdd.circuit.kernels.flows import TINY, by_type, log_values, read_row
from skpsdd.circuit.weighted import WeightedGraph


def descend(
    member: WeightedGraph, literals: np.ndarray, rows: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    """Cells that complete ``literals[rows]``. No row may have probability 0.

    With `seeds`, an element is drawn in proportion to its term, from one stream for each result.
    With none, the largest term is taken. Equal `rows` that are neighbours share their values.
    """
    result = np.zeros((len(rows), literals.shape[1]), np.int8)
    if not len(rows):
        return result
    graph = member.graph
    bounds = np.r_[np.flatnonzero(np.diff(rows, prepend=-1)), len(rows)]
    is_tiny = np.zeros(len(bounds) - 1, np.bool_)
    weight = np.exp(member.log_weight)
    _descend(*graph.arrays, weight, *by_type(literals), rows, bounds, seeds, result, is_tiny)
    for run in np.flatnonzero(is_tiny):  # Move the evidence into the weights, in log space.
        row = literals[rows[bounds[run]]].astype(np.float64)
        value = np.empty(graph.n_nodes)
        log_values(*graph.arrays, member.log_weight, row, not len(seeds), value)
        terms = member.log_weight + value[graph.prime] + value[graph.sub]
        weight = np.exp(terms - np.where(value > -np.inf, value, 0)[graph.owner])
        anything = by_type(np.ones((1, *row.shape)))
        own = np.zeros_like(rows), bounds[run : run + 2]
        _descend(*graph.arrays, weight, *anything, *own, seeds, result, is_tiny[:1].copy())
    return result


@kernel
def _descend(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    weight: np.ndarray,
    flags: np.ndarray,
    floats: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
    seeds: np.ndarray,
    result: np.ndarray,
    is_tiny: np.ndarray,
) -> None:
    """Each run of equal `rows`, between two `bounds`, takes one lane, unless it `is_tiny`."""
    maximize = len(seeds) == 0
    unit = floats.shape[1]
    n_nodes = len(start) - 1
    value = vectors(n_nodes)
    stack = empty(n_nodes + 1, np.int32)
    # Most of a one-hot row is products of zeros, which a walk need not enter.
    is_zeros = zeros(n_nodes, np.bool_)
    for node in range(unit + 1):
        store(value, node, splat(1.0))
        is_zeros[node] = node % 2 == 0
    for node in range(unit + 1, n_nodes):
        e = start[node]
        is_zeros[node] = start[node + 1] == e + 1 and is_zeros[prime[e]] and is_zeros[sub[e]]
    for first in range(0, len(bounds) - 1, LANES):
        n_lanes = min(LANES, len(bounds) - 1 - first)
        for lane in range(n_lanes):
            read_row(flags, floats, rows[bounds[first + lane]], value, lane)
        for node in range(unit + 1, n_nodes):
            total = splat(0.0)
            for e in range(np.uint32(start[node]), np.uint32(start[node + 1])):
                term = splat(weight[e]) * load(value, prime[e]) * load(value, sub[e])
                total = maximum(total, term) if maximize else total + term
            store(value, node, total)

        for lane in range(n_lanes):
            run = first + lane
            is_tiny[run] = not value[-1, lane] > TINY
            for i in range(bounds[run], bounds[run] if is_tiny[run] else bounds[run + 1]):
                seed = np.uint64(0 if maximize else seeds[i])
                _walk(
                    start,
                    prime,
                    sub,
                    weight,
                    value,
                    is_zeros,
                    lane,
                    maximize,
                    seed,
                    stack,
                    result[i],
                )


@helper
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
    stack[0] = len(value) - 1
    depth = 1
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
            rest = _uniform(state) * value[node, lane]
            largest = 0.0
            for e in range(start[node], start[node + 1]):
                term = weight[e] * value[prime[e], lane] * value[sub[e], lane]
                if term > largest:
                    chosen = e
                    largest = term * maximize
                    rest = rest - term
                    if rest < 0 and not maximize:
                        break
        stack[depth] = sub[chosen]
        stack[depth + 1] = prime[chosen]
        depth += 2


@inline
def _uniform(state: int) -> float:
    """The number in [0, 1) that SplitMix64 gives in this `state`."""
    bits = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) / 2.0**53
