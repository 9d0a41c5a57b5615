"""The bit-parallel pass: the one path of each complete row through a deterministic circuit.

Each node has a default element, its heaviest. Only the other elements on a row's path are
visited one by one: they give its log-probability and the counts of all elements.
"""

import numpy as np

from skpsdd.base.arrays import empty, zeros
from skpsdd.base.jit import inline, kernel, lowest_bit
from skpsdd.base.lanes import LANES, load, nonzero, splat, store
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.rows import BLOCK_ROWS, Rows


def path_scores(member: WeightedGraph, rows: Rows) -> np.ndarray:
    """The log-probability of each row."""
    graph, costs = member.graph, member.path_costs
    scores, route = np.full(len(rows), costs.base), (graph.deciding, graph.by_subs, costs.default)
    _follow(*graph.arrays, *route, rows.columns, costs.cost, scores, False)
    return scores


def path_counts(member: WeightedGraph, rows: Rows) -> np.ndarray:
    """The weight of the rows through each element. Every row must be in the support."""
    graph, costs, weights = member.graph, member.path_costs, rows.weights
    counts, route = np.zeros(len(graph.prime)), (graph.deciding, graph.by_subs, costs.default)
    _follow(*graph.arrays, *route, rows.columns, counts, np.ascontiguousarray(weights), True)
    _count_defaults(*graph.arrays, costs.default, counts, np.zeros(graph.n_nodes), weights.sum())
    return counts


@kernel
def _count_defaults(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    default: np.ndarray,
    counts: np.ndarray,
    arriving: np.ndarray,
    total: float,
) -> None:
    """A default element takes what arrives at its node and leaves by no other."""
    arriving[-1] = total
    for node in range(len(arriving) - 1, -1, -1):
        rest = arriving[node]
        for e in range(start[node], start[node + 1]):
            rest -= counts[e]
        for e in range(start[node], start[node + 1]):
            if default[e] and rest > 1e-12 * arriving[node]:  # Less is rounding error.
                counts[e] = rest
            arriving[prime[e]] += counts[e]
            arriving[sub[e]] += counts[e]


@inline
def _send(
    flow: np.ndarray, slots: np.ndarray, free: np.ndarray, n_used: int, node: int, rows: np.ndarray
) -> int:
    """Add `rows` to the flow of `node`, and return how many slots are then in use.

    A node holds a slot of `flow` only from when it is reached until it is done, which keeps the
    pass in the cache. ``free[n_used:]`` lists the others, with 0 for one never used.
    """
    slot = slots[node]
    if slot:
        store(flow, slot, rows | load(flow, slot))
        return n_used
    slot = slots[node] = free[n_used] if free[n_used] else np.uint32(n_used + 1)
    store(flow, slot, rows)
    return n_used + 1


@inline
def _rule_out(words: np.ndarray, by_row: np.ndarray, first: int) -> None:
    for lane in range(LANES):
        word = words[0, lane]
        while word:
            by_row[first + 64 * lane + lowest_bit(word)] = -np.inf
            word &= word - np.uint64(1)


@kernel
def _follow(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    deciding: np.ndarray,
    by_subs: bool,
    default: np.ndarray,
    columns: np.ndarray,
    by_element: np.ndarray,
    by_row: np.ndarray,
    counting: bool,
) -> None:
    """Pass support up and flow down from the root, a block at a time.

    For each element on a row's path that is no default, adds `by_row` to `by_element` if
    `counting`, and else the reverse. `columns` is ``Rows.columns``.
    """
    n_nodes, unit = len(start) - 1, 2 * columns.shape[1]
    support, flow = empty((n_nodes, LANES), np.uint64), empty((n_nodes + 1, LANES), np.uint64)
    slots, free = zeros(n_nodes, np.uint32), zeros(n_nodes, np.uint32)
    words, n_used = empty((1, LANES), np.uint64), np.int64(0)
    nothing, everything = splat(np.uint64(0)), splat(~np.uint64(0))
    store(support, unit, everything)
    for block in range(len(columns)):
        first = block * BLOCK_ROWS
        for column in range(unit // 2):
            ones = load(columns, block * (unit // 2) + column)
            store(support, 2 * column, ones ^ everything)
            store(support, 2 * column + 1, ones)
        for node in deciding:
            true = nothing
            for e in range(np.uint32(start[node]), np.uint32(start[node + 1])):
                true = true | load(support, prime[e]) & load(support, sub[e])
            store(support, node, true)

        for lane in range(LANES):
            n_rows = min(max(len(by_row) - first - 64 * lane, 0), 64)
            past_last = np.uint64(n_rows < 64) << np.uint64(n_rows % 64)
            words[0, lane] = past_last - np.uint64(1)
        n_used = _send(flow, slots, free, n_used, np.uint32(n_nodes - 1), load(words, 0))
        lost = nothing
        for node in range(n_nodes - 1, unit, -1):
            if not slots[node]:
                continue
            arriving = left = load(flow, slots[node])
            n_used -= 1
            free[n_used], slots[node] = slots[node], 0
            begin, end = np.uint32(start[node]), np.uint32(start[node + 1])
            if begin + 1 == end:
                n_used = _send(flow, slots, free, n_used, np.uint32(prime[begin]), arriving)
                n_used = _send(flow, slots, free, n_used, np.uint32(sub[begin]), arriving)
                continue
            for e in range(begin, end):
                taken = arriving & load(support, prime[e])
                if by_subs:
                    taken = taken & load(support, sub[e])
                lanes = nonzero(taken)
                if not lanes:
                    continue
                left = left ^ taken
                if prime[e] > unit:
                    n_used = _send(flow, slots, free, n_used, np.uint32(prime[e]), taken)
                n_used = _send(flow, slots, free, n_used, np.uint32(sub[e]), taken)
                if default[e]:
                    continue
                store(words, 0, taken)
                value = by_element[e]
                while lanes:
                    lane = lowest_bit(lanes)
                    lanes &= lanes - np.uint64(1)
                    word = words[0, np.uint64(lane)]
                    while word:
                        row = np.uint64(first + 64 * lane + lowest_bit(word))
                        word &= word - np.uint64(1)
                        if counting:
                            value += by_row[row]
                        else:
                            by_row[row] += value
                if counting:
                    by_element[e] = value
            lost = lost | left
        for literal in range(unit):
            if slots[literal]:
                lost = lost | load(flow, slots[literal]) & load(support, literal ^ 1)
                n_used -= 1
                free[n_used], slots[literal] = slots[literal], 0
        if not counting:
            store(words, 0, lost)
            _rule_out(words, by_row, first)
