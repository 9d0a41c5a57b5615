"""Dependence found in the data: copies of a cofactor that remember how a row got there.

From the roots down, every edge into a cofactor starts as a copy of its own. Two copies are merged
when the rows in them have much the same future, or when there are too many.
"""

import numpy as np

from skpsdd.base.arrays import empty, zeros
from skpsdd.base.jit import helper, inline, kernel, lowest_bit
from skpsdd.base.numbering import sort_descending
from skpsdd.data.rows import Rows
from skpsdd.logic.automaton import Automaton

_WINDOW = 64  # How many coming columns make up a copy's future: one word of a packed row.
# What a difference in one coming variable must gain, in nats, before it counts: a margin over
# chance, and a price for each level that has to carry the extra copy.
_MARGIN, _PRICE_PER_LEVEL = 2.0, 0.2
_WORTH_A_COPY = 1.0  # The nats that keep two copies apart. Less gives larger members.


def remember(automaton: Automaton, rows: Rows, k: int, max_copies: int) -> Automaton:
    """An automaton of the same rules and tree, with up to `k` copies of each state."""
    n_levels, n_states = len(automaton.order), len(automaton.allowed)
    ones = np.pad(rows.select(automaton.order).ones, ((0, 0), (0, 1)))
    k, spare = min(int(k), 2**20), min(max_copies, 2**28)
    start = np.zeros_like(automaton.start)
    copied = np.zeros(n_states + min(spare, k * n_states, len(rows) * n_levels), np.int64)
    target = _copy_states(
        automaton.parent,
        automaton.start,
        automaton.entry,
        automaton.target,
        automaton.end,
        ones,
        rows.weights,
        k,
        spare,
        start,
        copied,
    )
    originals = copied[: start[-1]] + np.repeat(automaton.start[:-1], np.diff(start))
    allowed = automaton.allowed[originals]
    return Automaton(automaton.order, automaton.parent, start, allowed, target.reshape(-1, 2))


@kernel
def _copy_states(
    parent: np.ndarray,
    old_start: np.ndarray,
    old_entry: np.ndarray,
    old_target: np.ndarray,
    end: np.ndarray,
    ones: np.ndarray,
    weights: np.ndarray,
    k: int,
    spare: int,
    start: np.ndarray,
    cofactors: np.ndarray,
) -> np.ndarray:
    """The new flat `target`, with at most `spare` copies. Fills in `start` and `cofactors`."""
    n_levels = len(parent)
    # Each row's edge out of a level is kept in a slot, which the level's last child takes over.
    slot, depth = zeros(n_levels, np.int64), zeros(n_levels + _WINDOW, np.int64)
    n_slots = 1
    for level in range(n_levels):
        above = parent[level]
        if above >= 0:
            slot[level], depth[level] = slot[above] + (end[level] < end[above]), depth[above] + 1
            n_slots = max(n_slots, slot[level] + 1)
    taken, prices = empty((n_slots, len(weights)), np.int32), empty(_WINDOW, np.float64)
    targets, n_targets = [empty(0, np.int32)], 0
    for level in range(n_levels):
        above, edge_of_row = parent[level], taken[slot[level]]
        if above < 0:
            start[level + 1] = start[level] + 1
            for row in range(len(edge_of_row)):
                edge_of_row[row] = _cell(ones, row, level)
            continue
        n_edges, width = 2 * (start[above + 1] - start[above]), min(end[level] - level, _WINDOW)
        totals = zeros(n_edges, np.float64)
        sums = empty((n_edges, width), np.float64)
        before = taken[slot[above]]
        _tally(ones, weights, level, before, totals, sums)
        target, ends = empty(n_edges, np.int32), empty(n_edges, np.int32)
        for edge in range(n_edges):
            row = old_entry[level] + cofactors[start[above] + edge // 2]
            target[edge], ends[edge] = -1, old_target[row, edge % 2]
        for ahead in range(width):
            prices[ahead] = _MARGIN + _PRICE_PER_LEVEL * (depth[level + ahead] - depth[level])
        n_cofactors = old_start[level + 1] - old_start[level]
        edges = _by_cofactor(ends, totals, n_cofactors)
        room = min(spare, 4 * spare // (n_levels - level))
        n_states = _merge(
            edges, ends, totals, sums, prices[:width], k, room, target, cofactors[start[level] :]
        )
        start[level + 1], spare = start[level] + n_states, spare - n_states + n_cofactors
        for row in range(len(edge_of_row)):
            edge_of_row[row] = 2 * target[before[row]] + _cell(ones, row, level)
        targets.append(target)
        n_targets += n_edges
    flat, n_targets = empty(n_targets, np.int32), 0
    for target in targets:
        for state in target:
            flat[n_targets], n_targets = state, n_targets + 1
    return flat


@inline
def _cell(ones: np.ndarray, row: int, level: int) -> int:
    return np.int64(ones[row, level // 64] >> np.uint64(level % 64) & np.uint64(1))


@helper
def _by_cofactor(ends: np.ndarray, totals: np.ndarray, n_cofactors: int) -> np.ndarray:
    """The edges that lead anywhere, sorted by their cofactor and then heaviest first."""
    first = zeros(n_cofactors + 2, np.int64)
    for end in ends:
        first[end + 2] += end >= 0
    for end in range(n_cofactors):
        first[end + 2] += first[end + 1]
    edges = empty(first[-1], np.int64)
    for edge in range(len(ends)):
        if ends[edge] >= 0:
            edges[first[ends[edge] + 1]] = edge
            first[ends[edge] + 1] += 1
    for end in range(n_cofactors):
        sort_descending(edges[first[end] :], first[end + 1] - first[end], totals)
    return edges


@helper
def _tally(
    ones: np.ndarray,
    weights: np.ndarray,
    level: int,
    taken: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each row to the edge into `level` that it has `taken`.

    `totals` gets each edge's weight, and `sums` (n_edges, width) that of the ones from `level` on.
    """
    index, shift = level // 64, np.uint64(level % 64)
    window = ~np.uint64(0) >> np.uint64(64 - sums.shape[1])
    for row in range(len(taken)):
        edge = taken[row]
        if totals[edge] == 0:
            for j in range(sums.shape[1]):
                sums[edge, j] = 0
        totals[edge] += weights[row]
        word = ones[row, index] >> shift
        word = (word | ones[row, index + 1] << np.uint64(1) << np.uint64(63) - shift) & window
        while word:
            sums[edge, lowest_bit(word)] += weights[row]
            word &= word - np.uint64(1)


@inline
def _stabilise(sums: np.ndarray, total: float, edge: int, profiles: np.ndarray, i: int) -> None:
    """Means on a scale where the noise in each is about 1 / (4 * total)."""
    for j in range(sums.shape[1]):
        mean = min(sums[edge, j] / total, 1.0)
        profiles[i, j] = np.sqrt(mean) - np.sqrt(1 - mean)


@inline
def _loss(profiles: np.ndarray, prices: np.ndarray, i: int, j: int, a: float, b: float) -> float:
    """About the log-likelihood lost by merging copies `i` and `j`, of weights `a` and `b`."""
    scale, loss = 1.5 * a * b / (a + b), 0.0
    for ahead in range(len(prices)):
        gain = scale * (profiles[i, ahead] - profiles[j, ahead]) ** 2
        tie_break = 1e-3 * gain
        loss += max(gain - prices[ahead], tie_break)
    return loss


@helper
def _merge(
    edges: np.ndarray,
    ends: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
    prices: np.ndarray,
    k: int,
    room: int,
    target: np.ndarray,
    cofactors: np.ndarray,
) -> int:
    """Cluster the `edges`, sorted by their cofactor in `ends` and then heaviest first.

    Fills each edge's `target` and each new state's cofactor, and returns the number of states,
    which exceeds that of the cofactors by at most `room`.
    """
    most = min(4 * k, len(edges))
    profiles, losses = empty((most, len(prices)), np.float64), empty((most, most), np.float64)
    leader = empty(most, np.int64)
    n_states = first = np.int64(0)
    while first < len(edges):
        end, size = first + 1, 1
        while end < len(edges) and ends[edges[end]] == ends[edges[first]]:
            size += size < most and totals[edges[end]] > 0
            end += 1
        group, leader[0], left = edges[first:end], 0, size
        for i in range(size if size > 1 else 0):
            leader[i] = i
            _stabilise(sums, totals[group[i]], group[i], profiles, i)
            for j in range(i):
                losses[i, j] = _loss(profiles, prices, i, j, totals[group[i]], totals[group[j]])
        while left > 1:
            least, gone, kept = np.inf, size, size
            for i in range(size):
                for j in range(i if leader[i] == i else 0):
                    if losses[i, j] < least and leader[j] == j:
                        least, gone, kept = losses[i, j], i, j
            if least > _WORTH_A_COPY and left <= min(k, room + 1):
                break
            left -= 1
            totals[group[kept]] += totals[group[gone]]
            for ahead in range(len(prices)):
                sums[group[kept], ahead] += sums[group[gone], ahead]
            _stabilise(sums, totals[group[kept]], group[kept], profiles, kept)
            for i in range(size):
                if leader[i] == gone:
                    leader[i] = kept
                elif leader[i] == i != kept:
                    loss = _loss(profiles, prices, i, kept, totals[group[i]], totals[group[kept]])
                    losses[max(i, kept), min(i, kept)] = loss
        for i in range(len(group)):  # Edges past `size` are light or empty: they join the first.
            if i < size and leader[i] == i:
                target[group[i]], cofactors[n_states] = n_states, ends[group[0]]
                n_states += 1
            else:
                target[group[i]] = target[group[leader[i] if i < size else 0]]
        first, room = end, room - left + 1
    return n_states
