"""The floating-point passes, for uncertain evidence and circuits that are not deterministic.

Rows go through in linear space, LANES at a time. No node's value exceeds 1, so whatever
underflows on the way cannot matter to a root above TINY. The other rows are redone in log space.
"""

from typing import Any, NamedTuple

import numpy as np

from skpsdd.base.arrays import empty, vectors, zeros
from skpsdd.base.jit import inline, kernel
from skpsdd.base.lanes import LANES, load, maximum, splat, store
from skpsdd.circuit.graph import NODE, NODE_FROM, OPENS, PRIME, PRIME_FROM, SUB, SUB_FROM
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.cells import literal_weights

TINY = 1e-250


class Flows(NamedTuple):
    """The result of `propagate`. What was not asked for is empty."""

    scores: np.ndarray  # (n_rows,): log p(evidence)
    marginals: np.ndarray  # (n_rows, n_features): p(column = 1 | evidence)
    counts: np.ndarray  # (n_elements,): the expected weight of the rows through each element


def propagate(
    member: WeightedGraph,
    evidence: np.ndarray,
    *,
    marginals: bool = False,
    row_weights: np.ndarray | None = None,
) -> Flows:
    """Score `evidence`; also give the marginals if asked, or the counts if given `row_weights`."""
    graph = member.graph
    log_weight = member.log_weight
    literals = literal_weights(evidence)
    weights = np.ones(len(literals)) if row_weights is None else np.ascontiguousarray(row_weights)
    scores = np.empty(len(literals))
    posterior = np.zeros((len(literals) if marginals else 0, graph.n_features))
    by_lane = np.zeros((0 if row_weights is None else len(log_weight), LANES))
    _linear_pass(
        graph.tape, np.exp(log_weight), *by_type(literals), weights, scores, posterior, by_lane
    )
    counts = by_lane.sum(axis=1)
    if len(redo := np.flatnonzero(scores == -np.inf)):
        again = literals[redo].astype(np.float64)
        _log_pass(*graph.arrays, log_weight, again, redo, weights, scores, posterior, counts)
    return Flows(scores, posterior, counts)


def by_type(literals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights (n_rows, n_literals) as bytes and as floats, of which one has no rows.

    Bytes are quicker to read, and a kernel for each type would be compiled twice.
    """
    flat = literals.reshape(len(literals), 2 * literals.shape[1])
    if flat.dtype == np.uint8:
        return flat, np.empty((0, flat.shape[1]))
    return np.empty((0, flat.shape[1]), np.uint8), flat.astype(np.float64, copy=False)


@inline
def read_row(flags: np.ndarray, floats: np.ndarray, row: int, value: np.ndarray, lane: int) -> None:
    """Put a row of what `by_type` gave into one lane of the literals' values."""
    if len(flags):
        for literal in range(flags.shape[1]):
            value[literal, lane] = flags[row, literal]
    else:
        for literal in range(floats.shape[1]):
            value[literal, lane] = floats[row, literal]


@kernel
def _linear_pass(
    tape: np.ndarray,
    weight: np.ndarray,
    flags: np.ndarray,
    floats: np.ndarray,
    row_weights: np.ndarray,
    scores: np.ndarray,
    marginals: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Values up, and derivatives down if `marginals` or `counts` (n_elements, LANES) has room.

    `tape` is ``Graph.tape``. A row whose value is below TINY gets the score -inf and adds nothing.
    """
    unit = floats.shape[1]
    downward = len(marginals) > 0 or len(counts) > 0
    value, derivative, evicted = _room(tape, downward)
    for first in range(0, len(scores), LANES):
        n_lanes = min(LANES, len(scores) - first)
        for lane in range(n_lanes):
            read_row(flags, floats, first + lane, value, lane)
        _up(tape, weight, value, evicted, downward)
        _start_down(tape, value, derivative, row_weights, scores, first, n_lanes)
        if downward:
            _down(tape, weight, value, derivative, evicted, counts)
            for column in range(unit // 2):
                store(value, 2 * column, _take_marginals(value, derivative, column))
        for lane in range(n_lanes if len(marginals) else 0):
            for column in range(unit // 2):
                marginals[first + lane, column] = value[2 * column, lane]


@kernel
def odds_pass(tape: np.ndarray, odds: np.ndarray, scores: np.ndarray, as_shifts: bool) -> None:
    """The same for weights of 1, and independent bits that have these `odds` (n_rows, n_features).

    The marginals take the place of the odds. With `as_shifts`, each is first taken from the bit's
    own chance. A network's step would else spend most of its time on arrays of literals.
    """
    weight = empty(max(len(tape), len(odds)), np.float64)
    for e in range(len(weight)):
        weight[e] = 1.0
    value, derivative, evicted = _room(tape, np.bool_(True))
    no_counts = evicted[:0]
    for first in range(0, len(odds), LANES):
        block = odds[first : first + LANES]
        n_lanes = len(block)
        for column in range(np.uint64(odds.shape[1])):
            for lane in range(np.uint64(n_lanes)):
                value[column + column + np.uint64(1), lane] = block[lane, column]
        for column in range(odds.shape[1]):
            zero = splat(1.0) / (splat(1.0) + load(value, 2 * column + 1))
            # Infinite odds give NaN, for which maximum takes its other argument.
            one = splat(-1.0) * maximum(
                splat(-1.0) * zero * load(value, 2 * column + 1), splat(-1.0)
            )
            store(value, 2 * column, zero)
            store(value, 2 * column + 1, one + splat(0.0) * zero)  # Odds of NaN stay so.
        _up(tape, weight, value, evicted, np.bool_(True))
        _start_down(tape, value, derivative, weight, scores, first, n_lanes)
        _down(tape, weight, value, derivative, evicted, no_counts)
        for column in range(odds.shape[1]):
            found = _take_marginals(value, derivative, column)
            store(value, 2 * column, load(value, 2 * column + 1) - found if as_shifts else found)
        for column in range(np.uint64(odds.shape[1])):
            for lane in range(np.uint64(n_lanes)):
                block[lane, column] = value[column + column, lane]


@inline
def _room(tape: np.ndarray, downward: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vectors for the value and the derivative in each slot, and for what each node evicts.

    Going down needs every value again, so a node sets aside the one that it evicts from its slot,
    and later puts it back: only that stream leaves the cache.
    """
    n_slots = n_nodes = np.int64(0)
    for e in range(len(tape)):
        n_slots = max(n_slots, np.int64(tape[e, NODE]) + 1)
        n_nodes = max(n_nodes, np.int64(tape[e, OPENS]) + 1)
    value = vectors(n_slots)
    derivative = vectors(n_slots)
    for slot in range(n_slots):
        store(value, slot, splat(1.0))
        store(derivative, slot, splat(0.0))
    return value, derivative, vectors(n_nodes * downward)


@inline
def _up(
    tape: np.ndarray, weight: np.ndarray, value: np.ndarray, evicted: np.ndarray, downward: bool
) -> None:
    total = splat(0.0)
    for e in range(np.uint64(len(tape))):
        if downward:
            store(evicted, tape[e, OPENS], load(value, tape[e, NODE]))
        term = splat(weight[e]) * load(value, tape[e, PRIME]) * load(value, tape[e, SUB])
        total = total * splat(np.float64(tape[e, OPENS] == 0)) + term
        store(value, tape[e, NODE], total)


@inline
def _start_down(
    tape: np.ndarray,
    value: np.ndarray,
    derivative: np.ndarray,
    row_weights: np.ndarray,
    scores: np.ndarray,
    first: int,
    n_lanes: int,
) -> None:
    """Score the rows from `first` on, and set the derivative at the root."""
    store(derivative, tape[-1, NODE], splat(0.0))
    for lane in range(n_lanes):
        root = value[tape[-1, NODE], lane]
        scores[first + lane] = np.log(root) if root > TINY else -np.inf
        if root > TINY:
            derivative[tape[-1, NODE], lane] = row_weights[first + lane] / root


@inline
def _down(
    tape: np.ndarray,
    weight: np.ndarray,
    value: np.ndarray,
    derivative: np.ndarray,
    evicted: np.ndarray,
    counts: np.ndarray,
) -> None:
    for i in range(len(tape) - 1, -1, -1):
        e = np.uint64(i)
        prime = tape[e, PRIME]
        sub = tape[e, SUB]
        store(value, tape[e, NODE], load(evicted, tape[e, OPENS]))
        scaled = splat(weight[e]) * load(derivative, tape[e, NODE_FROM])
        to_prime = scaled * load(value, sub)
        to_sub = scaled * load(value, prime)
        store(derivative, prime, load(derivative, tape[e, PRIME_FROM]) + to_prime)
        store(derivative, sub, load(derivative, tape[e, SUB_FROM]) + to_sub)
        if len(counts):
            store(counts, e, load(counts, e) + to_prime * load(value, prime))


@inline
def _take_marginals(value: np.ndarray, derivative: np.ndarray, column: int) -> Any:
    """Those of a column, whose derivatives it clears. A forced value is exactly 0 or 1."""
    zero = load(derivative, 2 * column) * load(value, 2 * column)
    one = load(derivative, 2 * column + 1) * load(value, 2 * column + 1)
    store(derivative, 2 * column, splat(0.0))
    store(derivative, 2 * column + 1, splat(0.0))
    return maximum(one / (zero + one), splat(0.0))  # 0 in place of NaN.


@inline
def log_add(a: float, b: float) -> float:
    high = max(a, b)
    low = min(a, b)
    return high + np.log1p(np.exp(low - high)) if low > high - 37 else high


@kernel
def log_values(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    log_weight: np.ndarray,
    row: np.ndarray,
    maximize: bool,
    value: np.ndarray,
) -> None:
    """The log-value of every node for one `row` of literal weights, by sums or by maxima."""
    for column in range(len(row)):
        for bit in range(2):
            weight = np.float64(row[column, bit])
            value[2 * column + bit] = 0.0 if weight == 1 else np.log(weight) if weight else -np.inf
    value[2 * len(row)] = 0.0
    for node in range(2 * len(row) + 1, len(value)):
        total = -np.inf
        for e in range(np.uint32(start[node]), np.uint32(start[node + 1])):
            term = log_weight[e] + value[np.uint32(prime[e])] + value[np.uint32(sub[e])]
            total = max(total, term) if maximize else log_add(total, term)
        value[node] = total


@kernel
def _log_pass(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    log_weight: np.ndarray,
    literals: np.ndarray,
    rows: np.ndarray,
    row_weights: np.ndarray,
    scores: np.ndarray,
    marginals: np.ndarray,
    counts: np.ndarray,
) -> None:
    """`_linear_pass` for `rows` with these `literals`: log-values up, and flows down."""
    value = empty(len(start) - 1, np.float64)
    for i in range(len(rows)):
        row = rows[i]
        log_values(start, prime, sub, log_weight, literals[i], np.bool_(False), value)
        scores[row] = value[-1]
        if value[-1] == -np.inf or len(marginals) + len(counts) == 0:
            continue
        flow = zeros(len(value), np.float64)
        flow[-1] = row_weights[row]
        for node in range(len(value) - 1, -1, -1):
            for e in range(start[node], start[node + 1] if flow[node] else 0):
                term = log_weight[e] + value[prime[e]] + value[sub[e]]
                taken = flow[node] * np.exp(term - value[node])
                flow[prime[e]] += taken
                flow[sub[e]] += taken
                if len(counts):
                    counts[e] += taken
        for column in range(literals.shape[1] if len(marginals) else 0):
            one = flow[2 * column + 1]
            marginals[row, column] = one / (flow[2 * column] + one) if one > 0 else 0.0
