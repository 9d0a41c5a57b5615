"""Dividing a column into bins, and estimating the values inside each."""

from typing import Any

import numpy as np

from skpsdd.base.floats import TINY
from skpsdd.data.census import Census, Frequencies
from skpsdd.tables.domain.columns.base import Bins, Column
from skpsdd.tables.domain.columns.categories import Categories, CategoryBins
from skpsdd.tables.domain.columns.histogram import Histogram
from skpsdd.tables.domain.columns.identifiers import IdentifierBins, Identifiers

_BINS_PER_CUBE_ROOT = 5.0  # More bins keep finer dependences, and make every leaf larger.
_MAX_BINS = 150
_FREQUENT = 1.5  # A value with so many times a bin's share of the rows gets a bin of its own.
_BY_VALUE = 0.15  # How far edges follow values and not ranks. More spends bins on thin stretches.
# A stretch is empty if the rows on either side, at the spacing of the nearest few, would have put
# so many into it. Fewer also cut the thin stretches that new rows fall into.
_N_NEIGHBOURS, _N_MISSED = 8, 20
_MARGIN = 2.0  # In those spacings: how far the bins on either side reach into it.
_TAIL = 3.0  # The Lomax shape: light enough for a variance, heavy enough to forgive an outlier.
_TAIL_SPREAD = 0.25  # Its scale, in widths of the range.
_N_SPIKE_STEPS = 30  # Of EM for the share of a bin's spikes.
_LEAST_SPIKES = 0.05  # A smaller share is not worth keeping the values for.
_OFF_STRIDE = 1e-3  # More forgives values between a stride's points, and samples more such.
_N_FOR_STRIDE = 8  # Distinct values. Fewer are often a stride apart by chance.


def bins_for(column: Column, cells: np.ndarray, census: Census, cuts: Any = ()) -> Bins:
    """Bins with an edge at each of `cuts`. They tell nothing of what the `census` finds rare."""
    if isinstance(column, Identifiers):
        return IdentifierBins(column, np.zeros(0), np.ones(1, np.bool_))
    if isinstance(column, Categories):
        edges = np.arange(len(column.categories)) + 0.5
        unwritable = [] if column.is_pooled and column.stand_in is not None else [len(edges)]
        return CategoryBins(column, edges, _seen(column, edges, cells), unwritable)
    return histogram_for(column, cells, census, cuts)


def histogram_for(column: Column, cells: np.ndarray, census: Census, cuts: Any = ()) -> Histogram:
    """`bins_for` an ordered column."""
    found = census.of(column.nearest(cells))
    stride = _stride(column, found.distinct)
    span = _span(column, found, stride)
    distinct = found.distinct
    counts = found.counts
    is_common = found.is_common
    if census.min_count > 1:
        inside = (span[0] <= distinct) & (distinct <= span[1])
        distinct = distinct[inside]
        counts = counts[inside]
        is_common = is_common[inside]
        cells = np.clip(cells, *span)
    edges = _edges(column, distinct, counts, is_common, span)
    edges = _distinct_edges(column, np.r_[cuts, edges, _around_empty(distinct, counts)])
    bins = Bins(column, edges, _seen(column, edges, cells))
    masses = _spike_masses(bins, bins.codes(distinct), counts, is_common, stride)
    step = 1 / column.scale if column.scale else 0.0
    spread = max(_TAIL_SPREAD * (span[1] - span[0]), step) or abs(span[0]) or 1.0
    resolution = float(np.median(np.diff(distinct))) if len(distinct) > 1 else spread
    slab = _TAIL, spread, resolution, stride, _OFF_STRIDE
    return Histogram(
        column, edges, bins.seen, span, distinct[masses > 0], masses[masses > 0], *slab
    )


def _seen(column: Column, edges: np.ndarray, cells: np.ndarray) -> np.ndarray:
    filled = ~np.isnan(cells)
    seen = np.bincount(np.searchsorted(edges, cells[filled], "right"), None, len(edges) + 1) > 0
    return np.r_[seen, ~filled.all()] if column.may_be_empty else seen


def _stride(column: Column, distinct: np.ndarray) -> int:
    """The greatest number of points of the grid that divides every distance between values."""
    if not column.scale or len(distinct) < _N_FOR_STRIDE:
        return 1
    return max(int(np.gcd.reduce(np.diff(np.rint(distinct * column.scale)).astype(np.int64))), 1)


def _span(column: Column, found: Frequencies, stride: int) -> tuple[float, float]:
    """The range of the values, drawn in so that no end gives one away."""
    distinct = found.distinct
    is_common = found.is_common
    if not len(distinct):
        return 0.0, 0.0
    first, last = found.common_range()
    if first > last or (first == last and not is_common[first]):
        # Too few people for a range: all get one round number.
        middle = column.nearest(float(f"{np.median(distinct[found.numbers]):.1g}"))
        return (float(np.clip(middle, *column.limits)),) * 2

    def end(place: int, inwards: int) -> float:
        if is_common[place]:
            return float(distinct[place])
        half = (distinct[place + inwards] - distinct[place]) / 2
        return float(column.nearest(distinct[place] + column.nearest(half / stride) * stride))

    ends = end(first, 1), end(last, -1)
    return min(ends), max(ends)


def _n_bins(n_rows: float) -> int:
    return int(np.clip(_BINS_PER_CUBE_ROOT * np.cbrt(n_rows), 2, _MAX_BINS))


def _edges(
    column: Column,
    values: np.ndarray,
    counts: np.ndarray,
    is_common: np.ndarray,
    span: tuple[float, float],
) -> np.ndarray:
    """Edges around the range, around each frequent value, and at quantiles of the others."""
    alone = np.zeros(len(values), np.bool_)
    for _ in range(2):  # Once 0 is set aside, say, other values may stand out among the rest.
        total = counts[~alone].sum()
        is_few = np.count_nonzero(~alone) <= _n_bins(total)
        is_frequent = is_few | (counts >= _FREQUENT * total / _n_bins(total))
        alone |= (counts >= 2) & is_common & is_frequent
    rest = values[~alone]
    rest_counts = counts[~alone]
    between = np.zeros(0)
    if len(rest) > 1:
        rank = (np.cumsum(rest_counts) - rest_counts / 2) / rest_counts.sum()
        # Plain quantiles would leave the ends of a skewed column in a few very wide bins.
        towards_ends = np.arccos(1 - 2 * rank) / np.pi
        by_value = (rest - rest[0]) / (rest[-1] - rest[0])
        position = (1 - _BY_VALUE) / 2 * (rank + towards_ends) + _BY_VALUE * by_value
        opens = np.flatnonzero(np.diff(np.floor(position * _n_bins(rest_counts.sum()))))
        between = (rest[opens] + rest[opens + 1]) / 2
    firsts, lasts = np.r_[span[0], values[alone]], np.r_[span[1], values[alone]]
    if not column.scale:
        return np.r_[firsts, np.nextafter(lasts, np.inf), between]
    half = 0.5 / column.scale
    return np.r_[firsts - half, lasts + half, column.at_least(between) - half]


def _around_empty(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Edges that give each empty stretch a bin of its own, which samples then keep out of."""
    if len(values) < 3:
        return np.zeros(0)
    totals, lengths = np.cumsum(counts), np.diff(values)
    first = np.searchsorted(totals, totals[:-1] - _N_NEIGHBOURS, "right")
    last = np.searchsorted(totals, totals[:-1] + _N_NEIGHBOURS).clip(max=len(values) - 1)
    below = (values[:-1] - values[first]) / _N_NEIGHBOURS
    above = (values[last] - values[1:]) / _N_NEIGHBOURS
    n_missed = lengths / np.maximum(np.maximum(below, above), np.median(lengths))
    n_missed *= np.minimum(totals[:-1], totals[-1] - totals[:-1]) >= _N_NEIGHBOURS
    longest = np.argsort(-n_missed, kind="stable")[: _n_bins(totals[-1])]
    at = longest[n_missed[longest] >= _N_MISSED]
    starts = np.nextafter(values[at] + _MARGIN * below[at], np.inf)
    return np.r_[starts, values[at + 1] - _MARGIN * above[at]]


def _distinct_edges(column: Column, edges: np.ndarray) -> np.ndarray:
    """The `edges` in order, with a value that the column takes in each bin. Earlier ones win."""
    edges = edges[(edges > column.limits[0]) & (edges <= column.limits[1])]
    return edges[np.unique(column.at_least(edges), return_index=True)[1]]


def _spike_masses(
    bins: Bins, codes: np.ndarray, counts: np.ndarray, is_common: np.ndarray, stride: int
) -> np.ndarray:
    """The share of each distinct value in its bin that best predicts a row left out, by EM."""
    n_bins = bins.n_filled
    scale = bins.column.scale
    low, high = bins.low[codes], bins.high[codes]
    totals = np.bincount(codes, counts, n_bins)
    repeated = (counts - 1) / np.maximum(totals[codes] - 1, 1) * (low < high) * is_common
    by_slab = np.minimum(stride / ((high - low) * scale + 1), 1) if scale else TINY
    share = np.full(n_bins, 0.5)
    for _ in range(_N_SPIKE_STEPS):
        by_spike = share[codes] * repeated
        is_spike = by_spike / (by_spike + (1 - share[codes]) * by_slab)
        share = np.bincount(codes, counts * is_spike, n_bins) / (totals + 1)
    share[share < _LEAST_SPIKES] = 0
    kept = is_common * (counts if scale else counts * (counts > 1))
    return share[codes] * kept / np.maximum(np.bincount(codes, kept, n_bins)[codes], 1)
