"""The bit-parallel pass: the one path of each complete row through a deterministic circuit.

Each node has a default element, its heaviest. Only the other elements on a row's path are
visited one by one: they give its log-probability and the counts of all elements.
"""

import numpy as np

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
def _send(flow: np.ndarray, reached: np.ndarray, node: int, rows: np.ndarray) -> None:
    """Add `rows` to the flow of `node`, which holds stale bits until it is `reached`."""
    store(flow, node, rows | load(flow, node) if reached[node] else rows)
    reached[node] = True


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
    support, flow = np.empty((n_nodes, LANES), np.uint64), np.empty((n_nodes, LANES), np.uint64)
    reached, words = np.zeros(n_nodes, np.bool_), np.empty((1, LANES), np.uint64)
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
            flow[n_nodes - 1, lane] = past_last - np.uint64(1)
        reached[n_nodes - 1] = True
        lost = nothing
        for node in range(n_nodes - 1, unit, -1):
            if not reached[node]:
                continue
            reached[node] = False
            arriving = left = load(flow, node)
            begin, end = np.uint32(start[node]), np.uint32(start[node + 1])
            if begin + 1 == end:
                _send(flow, reached, np.uint32(prime[begin]), arriving)
                _send(flow, reached, np.uint32(sub[begin]), arriving)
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
                    _send(flow, reached, np.uint32(prime[e]), taken)
                _send(flow, reached, np.uint32(sub[e]), taken)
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
            if reached[literal]:
                lost = lost | load(flow, literal) & load(support, literal ^ 1)
                reached[literal] = False
        if not counting:
            store(words, 0, lost)
            _rule_out(words, by_row, first)
