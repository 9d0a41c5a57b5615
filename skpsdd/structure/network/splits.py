"""The best way to divide a leaf's rows in two by the bins of a parent column."""

import math
from typing import NamedTuple

import numpy as np

from skpsdd.base.arrays import zeros
from skpsdd.base.jit import helper, kernel
from skpsdd.base.numbering import sort_descending
from skpsdd.structure.network.halving import coarse_groups, shrink

# A split's gain in nats is charged for the parameters that it adds and for the cuts that were
# tried. Lower charges give larger trees, which take longer and are no better on held-out rows.
_PER_PARAMETER, _PER_NAT_OF_CHOICE = 0.6, 0.7
_MIN_LEAF = 4.0
_ROWS_FOR_DEPTH = (20.0, 120.0)  # With more rows than each, splits are judged on twice the groups.


class Parents(NamedTuple):
    """The columns that a tree may split on, and how far it has cut each."""

    columns: np.ndarray
    sizes: np.ndarray
    ordered: np.ndarray
    has_empty: np.ndarray
    may_refine: np.ndarray  # Whether new cuts are still allowed.
    # (n_parents, most bins): the sets of bins that the tree has not told apart, numbered in the
    # order of their first bins.
    blocks: np.ndarray


@kernel
def start_leaf(
    codes: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    rows: np.ndarray,
    column: int,
    ordered: bool,
    has_empty: bool,
    prior: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """A leaf's probabilities, the groups of its bins, and whether it has rows enough to split.

    `codes` has the shape (n_columns, n_rows), and `rows` are those that reach the leaf. The
    probabilities come from the rows' `counts`, and all else from their `weights`.
    """
    weighed = zeros(len(prior), np.float64)
    counted = zeros(len(prior), np.float64)
    total = 0.0
    for row in rows:
        weighed[codes[column, row]] += weights[row]
        counted[codes[column, row]] += counts[row]
        total += weights[row]
    depth = 1 + (not ordered) + (total > _ROWS_FOR_DEPTH[0]) + (total > _ROWS_FOR_DEPTH[1])
    groups = coarse_groups(weighed, ordered, has_empty, depth)
    return shrink(counted, prior, ordered, has_empty), groups, total >= 2 * _MIN_LEAF


@kernel
def best_splits(
    codes: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    column: int,
    groups: np.ndarray,
    parents: Parents,
    first: int,
    gains: np.ndarray,
) -> tuple[np.ndarray, bool]:
    """Fill in the `gains` of the parents from `first` on. Gives the rest about the last of them."""
    left = zeros(0, np.bool_)
    is_new = False
    for i in range(len(gains)):
        left = zeros(parents.sizes[first + i], np.bool_)
        gains[i], is_new = _best_split(
            codes, weights, rows, column, groups, parents, first + i, left
        )
    return left, is_new


@helper
def _best_split(
    codes: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    column: int,
    groups: np.ndarray,
    parents: Parents,
    place: int,
    left: np.ndarray,
) -> tuple[float, bool]:
    """The gain of the best split by one of `parents`, or 0; and whether it needs a new cut.

    It is judged on the `groups` of the column's bins, and its bins are flagged in `left`.
    """
    parent = parents.columns[place]
    blocks = parents.blocks[place]
    n_bins = len(left)
    n_blocks = n_groups = 0
    for b in range(n_bins):
        n_blocks = max(n_blocks, blocks[b] + 1)
    for group in groups:
        n_groups = max(n_groups, group + 1)
    may_refine = parents.may_refine[place] and n_blocks < n_bins
    if n_groups == 1 or (n_blocks == 1 and not may_refine):
        return 0.0, False
    fine = zeros((n_bins, n_groups), np.float64)
    coarse = zeros((n_blocks, n_groups), np.float64)
    for row in rows:
        fine[codes[parent, row], groups[codes[column, row]]] += weights[row]
    for b in range(n_bins):
        for group in range(n_groups):
            coarse[blocks[b], group] += fine[b, group]
    ordered = parents.ordered[place]
    has_empty = parents.has_empty[place]
    sides = zeros(n_blocks, np.bool_)
    gain = _best_cut(coarse, ordered, has_empty, sides)
    finer = _best_cut(fine, ordered, has_empty, left) if may_refine else gain
    for b in range(0 if finer > gain else n_bins):
        left[b] = sides[blocks[b]]
    by_chance = 1 + math.log(len(parents.columns)) / 2  # What the best of several parents gains.
    return (max(gain, finer), finer > gain) if max(gain, finer) > by_chance else (0.0, False)


@helper
def _best_cut(table: np.ndarray, ordered: bool, has_empty: bool, left: np.ndarray) -> float:
    """Choose by chi-squared, which needs no logarithms, among the cuts of a line of bins."""
    n_bins, n_groups = table.shape
    size = zeros(n_bins, np.float64)
    total = zeros(n_groups, np.float64)
    line = zeros(n_bins, np.int64)
    n_used = 0
    n = 0.0
    for b in range(n_bins):
        for group in range(n_groups):
            size[b] += table[b, group]
            total[group] += table[b, group]
        if size[b] > 0:
            line[n_used] = b
            n_used = n_used + 1
            n = n + size[b]
    if not ordered and n_used > 2:
        _sort_by_profile(table, size, total, n, line[:n_used])

    best = -1.0
    last = -1
    empty_left = False
    n_left = 0.0
    for with_empty in range(2 if ordered and has_empty and size[-1] > 0 else 1):
        below = zeros(n_groups, np.float64)
        n_below = with_empty * size[-1]
        for place in range(n_used - 1 - with_empty):
            n_below = n_below + size[line[place]]
            deviation = 0.0
            for group in range(n_groups):
                below[group] += table[line[place], group]
                seen = below[group] + with_empty * table[-1, group]
                excess = seen - total[group] * n_below / n
                deviation += excess * excess / (total[group] + 1)
            if min(n_below, n - n_below) >= _MIN_LEAF:
                deviation /= n_below * (n - n_below)
                if deviation > best:
                    best = deviation
                    last = place
                    empty_left = with_empty == 1
                    n_left = n_below
    if last < 0:
        return -1.0

    # A bin without rows goes with its nearer neighbour, or with the larger side.
    middle = (line[last] + line[last + 1] + 1) // 2
    for b in range(n_bins):
        left[b] = b < middle if ordered else size[b] == 0 and n_left > n / 2
    for place in range(last + 1):
        left[line[place]] = True
    if empty_left:
        left[-1] = True
    choice = math.log(n_used - 1) if ordered else (n_used - 2) * math.log(2)
    charge = _PER_PARAMETER * (n_groups - 1) + _PER_NAT_OF_CHOICE * choice
    return _log_likelihood_ratio(table, left, total, n_left, n) - charge


@helper
def _log_likelihood_ratio(
    table: np.ndarray, left: np.ndarray, total: np.ndarray, n_left: float, n: float
) -> float:
    gain = 0.0
    for group in range(len(total)):
        on_left = 0.0
        for b in range(len(left)):
            on_left += table[b, group] * left[b]
        for count, side in ((on_left, n_left), (total[group] - on_left, n - n_left)):
            if count > 1e-9 * total[group]:
                gain += count * math.log(count * n / (side * total[group]))
    return gain


@helper
def _sort_by_profile(
    table: np.ndarray, size: np.ndarray, total: np.ndarray, n: float, line: np.ndarray
) -> None:
    """Order categories along the first axis of a correspondence analysis, by power iteration."""
    residual = zeros((len(line), len(total)), np.float64)
    score = zeros(len(line), np.float64)
    strongest = 0
    most = -1.0
    for i in range(len(line)):
        length = 0.0
        for group in range(len(total)):
            excess = table[line[i], group] - total[group] * size[line[i]] / n
            residual[i, group] = excess / math.sqrt((total[group] + 1) * size[line[i]])
            length += residual[i, group] * residual[i, group]
        if length > most:
            strongest = i
            most = length
    score[strongest] = 1.0
    for _ in range(4):
        axis = zeros(len(total), np.float64)
        for i in range(len(line)):
            for group in range(len(total)):
                axis[group] += score[i] * residual[i, group]
        for i in range(len(line)):
            score[i] = 0.0
            for group in range(len(total)):
                score[i] += residual[i, group] * axis[group] / (most + 1e-300)
    keys = zeros(len(size), np.float64)
    for i in range(len(line)):
        keys[line[i]] = score[i] / math.sqrt(size[line[i]])
    sort_descending(line, len(line), keys)
