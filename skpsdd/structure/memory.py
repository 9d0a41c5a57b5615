"""Dependence found in the data: copies of a cofactor that remember how a row got there.

Level by level, every edge into a cofactor starts as a copy of its own. Two copies are merged
when the rows in them have much the same future, or when there are too many.
"""

import numpy as np

from skpsdd._jit import inline, kernel, lowest_bit
from skpsdd.circuit.rows import Rows
from skpsdd.logic.layers import Layers

_WINDOW = 64
# What a difference in one coming variable must gain, in nats, before it counts: a margin over
# chance, and a price for each level that has to carry the extra copy.
_MARGIN, _PRICE_PER_LEVEL = 2.0, 0.2
_WORTH_A_COPY = 1.0


def remember(layers: Layers, rows: Rows, k: int, max_edges: int) -> Layers:
    """An automaton of the same constraint, with up to `k` copies of each state."""
    n_levels, n_states = len(layers.order), len(layers.target)
    ones = np.pad(rows.select(layers.order).ones, ((0, 0), (0, 2)))
    spare = min(max_edges - int(layers.n_edges), 2**30) // 3  # A copy has 2 edges, and may split 1.
    k = min(int(k), 2**20)
    n_copies = min(spare, k * n_states, len(rows) * n_levels)
    start, target = np.zeros_like(layers.start), np.empty((n_states + n_copies, 2), np.int32)
    _copy_states(layers.start, layers.target, ones, rows.weights, k, spare, start, target.ravel())
    return Layers(layers.order, start, target[: start[-1]].copy())


@kernel
def _copy_states(
    old_start: np.ndarray,
    old_target: np.ndarray,
    ones: np.ndarray,
    weights: np.ndarray,
    k: int,
    spare: int,
    start: np.ndarray,
    targets: np.ndarray,
) -> None:
    """Fill in the new automaton's `start` and flat `targets`, with at most `spare` copies."""
    n_levels, n_states = len(start) - 1, 1
    taken, target = np.zeros(len(weights), np.int32), np.zeros(1, np.int32)
    cofactors = np.zeros(1, np.int64)
    for level in range(n_levels):
        n_edges, n_cofactors = 2 * n_states, 0
        start[level + 1] = start[level] + n_states
        totals, sums = np.zeros(n_edges), np.empty((n_edges, _WINDOW))
        _tally(ones, weights, level, target, taken, totals, sums)
        target, ends = targets[2 * start[level] :][:n_edges], np.empty(n_edges, np.int32)
        for edge in range(n_edges):
            ends[edge] = old_target[old_start[level] + cofactors[edge // 2], edge % 2]
            target[edge], n_cofactors = -1, max(n_cofactors, ends[edge] + 1)
        edges, cofactors = _by_cofactor(ends, totals, n_cofactors), np.empty(n_edges, np.int64)
        room = min(spare, 4 * spare // (n_levels - level))
        n_states = _merge(edges, ends, totals, sums, k, room, target, cofactors)
        spare -= n_states - n_cofactors


@kernel
def _by_cofactor(ends: np.ndarray, totals: np.ndarray, n_cofactors: int) -> np.ndarray:
    """The edges that lead anywhere, sorted by their cofactor and then heaviest first."""
    first = np.zeros(n_cofactors + 2, np.int64)
    for end in ends:
        first[end + 2] += end >= 0
    for end in range(n_cofactors):
        first[end + 2] += first[end + 1]
    edges = np.empty(first[-1], np.int64)
    for edge in np.argsort(-totals, kind="mergesort"):
        if ends[edge] >= 0:
            edges[first[ends[edge] + 1]] = edge
            first[ends[edge] + 1] += 1
    return edges


@kernel
def _tally(
    ones: np.ndarray,
    weights: np.ndarray,
    level: int,
    target: np.ndarray,
    taken: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Move each row on from the edge it has `taken`, to ``2 * target[edge] + value``.

    `totals` gets each edge's weight, and `sums` (n_edges, _WINDOW) that of the ones to come.
    """
    index, shift = (level + 1) // 64, np.uint64((level + 1) % 64)
    for row in range(len(taken)):
        value = ones[row, level // 64] >> np.uint64(level % 64) & np.uint64(1)
        edge = taken[row] = 2 * target[taken[row]] + np.int64(value)
        if totals[edge] == 0:
            for j in range(_WINDOW):
                sums[edge, j] = 0
        totals[edge] += weights[row]
        word = ones[row, index] >> shift
        word |= ones[row, index + 1] << np.uint64(1) << np.uint64(63) - shift
        while word:
            sums[edge, lowest_bit(word)] += weights[row]
            word &= word - np.uint64(1)


@inline
def _stabilise(sums: np.ndarray, total: float, edge: int, profiles: np.ndarray, i: int) -> None:
    """Means on a scale where the noise in each is about 1 / (4 * total)."""
    for j in range(_WINDOW):
        mean = min(sums[edge, j] / total, 1.0)
        profiles[i, j] = np.sqrt(mean) - np.sqrt(1 - mean)


@inline
def _loss(profiles: np.ndarray, i: int, j: int, a: float, b: float) -> float:
    """About the log-likelihood lost by merging copies `i` and `j`, of weights `a` and `b`."""
    scale, loss = 1.5 * a * b / (a + b), 0.0
    for ahead in range(_WINDOW):
        gain = scale * (profiles[i, ahead] - profiles[j, ahead]) ** 2
        tie_break = 1e-3 * gain
        loss += max(gain - _MARGIN - _PRICE_PER_LEVEL * ahead, tie_break)
    return loss


@kernel
def _merge(
    edges: np.ndarray,
    ends: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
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
    profiles, losses = np.empty((most, _WINDOW)), np.empty((most, most))
    leader = np.empty(most, np.int64)
    n_states = first = 0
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
                losses[i, j] = _loss(profiles, i, j, totals[group[i]], totals[group[j]])
        while left > 1:
            least, gone, kept = np.inf, 0, 0
            for i in range(size):
                for j in range(i if leader[i] == i else 0):
                    if losses[i, j] < least and leader[j] == j:
                        least, gone, kept = losses[i, j], i, j
            if least > _WORTH_A_COPY and left <= min(k, room + 1):
                break
            left -= 1
            totals[group[kept]] += totals[group[gone]]
            for ahead in range(_WINDOW):
                sums[group[kept], ahead] += sums[group[gone], ahead]
            _stabilise(sums, totals[group[kept]], group[kept], profiles, kept)
            for i in range(size):
                if leader[i] == gone:
                    leader[i] = kept
                elif leader[i] == i != kept:
                    loss = _loss(profiles, i, kept, totals[group[i]], totals[group[kept]])
                    losses[max(i, kept), min(i, kept)] = loss
        for i in range(len(group)):  # Edges past `size` are light or empty: they join the first.
            if i < size and leader[i] == i:
                target[group[i]], cofactors[n_states] = n_states, ends[group[0]]
                n_states += 1
            else:
                target[group[i]] = target[group[leader[i] if i < size else 0]]
        first, room = end, room - left + 1
    return n_states
