"""Drawing a column's missing cells from the rows that a regression tree puts beside them."""

import math
from typing import NamedTuple

import numpy as np

from skpsdd.base.arrays import zeros
from skpsdd.base.jit import inline, kernel
from skpsdd.base.numbering import sort_descending

_MIN_LEAF = 5.0  # The weight of donors in a leaf, as in mice. More would flatten a dependence.
_MAX_JUDGES = 600  # The donors on which a split is chosen. More take longer, and choose alike.
# A node keeps this many donors for each hole, or the least number. More would serve rare holes a
# little better, and make the time grow with the donors times the holes.
_DONORS_PER_HOLE, _LEAST_DONORS = 24, 48
# What a predictor gains by chance, in units of chi-squared: for each of its categories, and for
# each nat in the choice of a cut. Without them, the columns with the most bins would be chosen.
_PER_CATEGORY, _PER_NAT_OF_CHOICE = 0.8, 1.0


class Predictors(NamedTuple):
    """The columns that a tree may split on."""

    codes: np.ndarray  # (n_rows, n_predictors). Only a row with a hole may have MISSING here.
    sizes: np.ndarray
    ordered: np.ndarray
    head_starts: np.ndarray  # Added to their gains where predictors are compared.


@kernel
def choose_donors(
    predictors: Predictors,
    scores: np.ndarray,
    least_gain: float,
    weights: np.ndarray,
    counts: np.ndarray,
    donors: np.ndarray,
    holes: np.ndarray,
    quantiles: np.ndarray,
) -> np.ndarray:
    """The row that each row takes its cell from: one of `donors` for `holes`, and else itself.

    The tree reduces the variance of the donors' `scores` (n_rows, n_scores), and is grown only
    where holes go, while splits have a chi-squared above `least_gain`. A hole that lacks the best
    predictor goes down a branch of its own, by the best that it has. In a leaf it takes the donor
    at its `quantiles` of their `counts`.

    `donors` and `holes` are reordered, and the donors must be of similar weight.
    """
    codes, chosen = predictors.codes, np.arange(len(weights))
    # Pending nodes have holes of their own, so there are never more nodes than holes.
    stack, n_pending = zeros((len(holes), 4), np.int64), 1
    stack[0, 1], stack[0, 3] = len(donors), len(holes)
    n_bins = 0
    for size in predictors.sizes:
        n_bins = max(n_bins, size)
    room = _Room(
        zeros((codes.shape[1], n_bins, scores.shape[1] + 1), np.float64),
        zeros((3, scores.shape[1] + 1), np.float64),
        zeros(n_bins, np.int64),
        zeros(n_bins, np.float64),
    )
    goes_left, running = zeros(n_bins + 1, np.bool_), zeros(len(donors), np.float64)
    is_known = np.arange(n_bins + 1) < n_bins  # By bin; the last place stands for MISSING.
    while n_pending:
        n_pending -= 1
        first, end = stack[n_pending, 0], stack[n_pending, 1]
        first_hole, end_hole = stack[n_pending, 2], stack[n_pending, 3]
        n_kept = max(_DONORS_PER_HOLE * (end_hole - first_hole), _LEAST_DONORS)
        end = first + _thin(donors[first:end], n_kept, quantiles[holes[first_hole]])
        near, waiting = donors[first:end], holes[first_hole:end_hole]
        best = _best_split(predictors, scores, least_gain, weights, near, waiting, room, goes_left)
        if best < 0:
            _draw(near, counts, waiting, quantiles, running, chosen)
            continue
        middle = first + _partition(near, codes, best, goes_left)
        n_known = _partition(waiting, codes, best, is_known)
        middle_hole = first_hole + _partition(waiting[:n_known], codes, best, goes_left)
        # The holes without that predictor come last, since their branch reorders all the donors.
        for node in (
            (first, end, first_hole + n_known, end_hole),
            (first, middle, first_hole, middle_hole),
            (middle, end, middle_hole, first_hole + n_known),
        ):
            if node[2] < node[3]:
                for place in range(4):
                    stack[n_pending, place] = node[place]
                n_pending += 1
    return chosen


class _Room(NamedTuple):
    """Arrays that all nodes reuse. A *sum* is a weight followed by the weighted scores."""

    by_bin: np.ndarray  # A sum for each bin of each predictor; zero between uses.
    sums: np.ndarray  # The means of the node, a running sum, and each score's spread over bins.
    line: np.ndarray  # The bins that have donors, in the order in which they are cut.
    keys: np.ndarray


@inline
def _best_split(
    predictors: Predictors,
    scores: np.ndarray,
    least_gain: float,
    weights: np.ndarray,
    donors: np.ndarray,
    holes: np.ndarray,
    room: _Room,
    goes_left: np.ndarray,
) -> int:
    """The best predictor that some of `holes` have, with its cut in `goes_left`; -1 for a leaf."""
    codes, means, line = predictors.codes, room.sums[0], room.line
    step, n_scores = 1 + len(donors) // _MAX_JUDGES, scores.shape[1]
    total = variance = 0.0
    for i in range(0, len(donors), step):
        total += weights[donors[i]]
    if total < 2 * _MIN_LEAF:
        return -1
    for s in range(n_scores):
        mean = square = 0.0
        for i in range(0, len(donors), step):
            weighted = weights[donors[i]] / total * scores[donors[i], s]
            mean, square = mean + weighted, square + weighted * scores[donors[i], s]
        means[s], variance = mean, variance + square - mean**2
    if variance < 1e-10:
        return -1

    for i in range(0, len(donors), step):
        row = donors[i]
        for s in range(n_scores + 1):
            term = weights[row] * (scores[row, s - 1] - means[s - 1] if s else 1.0)
            for predictor in range(codes.shape[1]):
                room.by_bin[predictor, codes[row, predictor], s] += term

    best, most = -1, -math.inf
    for predictor in range(codes.shape[1]):
        by_bin, n_used = room.by_bin[predictor], 0
        for b in range(predictors.sizes[predictor]):
            line[n_used] = b
            n_used += by_bin[b, 0] > 0
        ordered = predictors.ordered[predictor]
        if not ordered and n_used > 2:
            _sort_by_mean(by_bin, room, n_used)
        explained, last, n_left = _best_cut(by_bin, room, n_used, total)
        if last >= 0 and _some_have(holes, codes, predictor):
            charge = _PER_NAT_OF_CHOICE * math.log(n_used - 1) if ordered else 0.0
            gain = explained / variance - charge - _PER_CATEGORY * (n_used - 2) * (not ordered)
            if gain > least_gain and gain + predictors.head_starts[predictor] > most:
                best, most = predictor, gain + predictors.head_starts[predictor]
                # A bin without donors goes with its nearer neighbour, or with the larger side.
                middle = (line[last] + line[last + 1] + 1) // 2
                for b in range(predictors.sizes[predictor]):
                    goes_left[b] = b < middle if ordered else n_left > total / 2
                for place in range(0 if ordered else n_used):
                    goes_left[line[place]] = place <= last
        for place in range(n_used):
            for s in range(n_scores + 1):
                by_bin[line[place], s] = 0.0
    return best


@inline
def _some_have(holes: np.ndarray, codes: np.ndarray, predictor: int) -> bool:
    n_lacking = 0
    while n_lacking < len(holes) and codes[holes[n_lacking], predictor] < 0:
        n_lacking += 1
    return n_lacking < len(holes)


@inline
def _sort_by_mean(by_bin: np.ndarray, room: _Room, n_used: int) -> None:
    """Order categories by their mean of the score in which they differ the most."""
    spread, line, widest = room.sums[2], room.line, 1
    for s in range(1, len(spread)):
        spread[s] = 0.0
        for place in range(n_used):
            spread[s] += by_bin[line[place], s] ** 2 / by_bin[line[place], 0]
        widest = s if spread[s] > spread[widest] else widest
    for place in range(n_used):
        room.keys[line[place]] = by_bin[line[place], widest] / by_bin[line[place], 0]
    sort_descending(line, n_used, room.keys)


@inline
def _best_cut(
    by_bin: np.ndarray, room: _Room, n_used: int, total: float
) -> tuple[float, int, float]:
    """The sum of squares that it explains, its last place on the left or -1, and that weight."""
    below, most, last, n_left = room.sums[1], 0.0, -1, 0.0
    for s in range(len(below)):
        below[s] = 0.0
    for place in range(n_used - 1):
        below[0] += by_bin[room.line[place], 0]
        squares = 0.0
        for s in range(1, len(below)):
            below[s] += by_bin[room.line[place], s]
            squares += below[s] ** 2
        if min(below[0], total - below[0]) >= _MIN_LEAF:
            explained = squares * total / (below[0] * (total - below[0]))
            if explained > most:
                most, last, n_left = explained, place, below[0]
    return most, last, n_left


@inline
def _thin(rows: np.ndarray, n: int, offset: float) -> int:
    """Move up to `n` evenly spaced rows to the front, and count them."""
    for i in range(n if n < len(rows) else 0):
        j = min(int((i + offset) * len(rows) / n), len(rows) - 1)
        rows[i], rows[j] = rows[j], rows[i]
    return min(n, len(rows))


@inline
def _partition(rows: np.ndarray, codes: np.ndarray, predictor: int, flags: np.ndarray) -> int:
    """Move the rows whose bin is flagged to the front, and count them."""
    n_flagged = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[i], rows[n_flagged] = rows[n_flagged], row
        n_flagged += flags[codes[row, predictor]]
    return n_flagged


@inline
def _draw(
    donors: np.ndarray,
    counts: np.ndarray,
    holes: np.ndarray,
    quantiles: np.ndarray,
    running: np.ndarray,
    chosen: np.ndarray,
) -> None:
    total = 0.0
    for i in range(len(donors)):
        total += counts[donors[i]]
        running[i] = total
    for row in holes:
        low, high = 0, len(donors) - 1
        while low < high:
            middle = (low + high) // 2
            if running[middle] <= quantiles[row] * total:
                low = middle + 1
            else:
                high = middle
        chosen[row] = donors[low]
