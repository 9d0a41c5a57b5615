"""The bins of one column, and the distribution of the values inside each.

Inside a bin, a value is one that training repeated, a *spike*, or comes from the *slab*. The slab
is flat within the range of training, and falls off like a Lomax distribution beyond it. Where all
values of training are a `stride` apart, such as multiples of 5, nearly all of it lies on those.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from skpsdd.tables.columns.base import Bins, Column, seen_bins
from skpsdd.tables.columns.census import Census

_BINS_PER_CUBE_ROOT = 5.0  # More bins keep finer dependences, and make every leaf larger.
_MAX_BINS = 150
_FREQUENT = 1.5  # A value with so many times a bin's share of the rows gets a bin of its own.
_BY_VALUE = 0.15  # How far edges follow values and not ranks. More spends bins on thin stretches.
_TAIL = 3.0  # The Lomax shape: light enough for a variance, heavy enough to forgive an outlier.
_TAIL_SPREAD = 0.25  # Its scale, in widths of the range.
_LEAST_TAIL = 1e-6  # The share of a tail that even its farthest bin counts as.
_N_SPIKE_STEPS = 30  # Of EM for the share of a bin's spikes.
_LEAST_SPIKES = 0.05  # A smaller share is not worth keeping the values for.
# How far past training's range a filled value may lie, in widths of that range. Less would also
# flag the extremes that new rows bring by chance.
_REACH = 0.5
_OFF_STRIDE = 1e-3  # The share of the slab that is left to the points between a stride's.
_N_FOR_STRIDE = 8  # Distinct values. Fewer are often a stride apart by chance.
_TINY = 1e-300


@dataclass
class Histogram(Bins):
    """The bins of a column of numbers, dates or durations."""

    span: tuple[float, float]  # The least and the greatest value of training.
    spikes: np.ndarray  # In order.
    spike_masses: np.ndarray  # The probability of each, given its bin.
    tail: float  # The shape of the tails.
    spread: float  # Their scale.
    resolution: float  # The usual distance between neighbouring values of training.
    stride: int  # In points of the grid.

    @classmethod
    def fit(
        cls,
        column: Column,
        values: np.ndarray,
        repeats: np.ndarray,
        cuts: np.ndarray,
        census: Census,
    ) -> Self:
        """See `Column.fit_bins`."""
        filled = ~np.isnan(values)
        distinct, numbers = np.unique(column.nearest(values[filled]), return_inverse=True)
        counts = np.bincount(numbers, repeats[filled])
        census = census.take(filled)
        is_common = census.is_common(numbers, len(distinct))
        stride = _stride(column, distinct)
        span = _span(column, distinct, numbers, census, stride)
        if census.min_count > 1:
            inside = (span[0] <= distinct) & (distinct <= span[1])
            distinct, counts, is_common = distinct[inside], counts[inside], is_common[inside]
            values = np.clip(values, *span)
        edges = _edges(column, distinct, counts, is_common, span)
        edges = _distinct_edges(column, np.r_[cuts, edges])
        bins = Bins(column, edges, seen_bins(column, edges, values))
        masses = _spike_masses(bins, bins.codes(distinct), counts, is_common, stride)
        step = 1 / column.scale if column.scale else 0.0
        spread = max(_TAIL_SPREAD * (span[1] - span[0]), step) or abs(span[0]) or 1.0
        spikes = distinct[masses > 0], masses[masses > 0]
        resolution = resolution_of(distinct, spread)
        return cls(column, edges, bins.seen, span, *spikes, _TAIL, spread, resolution, stride)

    @property
    def step(self) -> float:
        return super().step if self.column.scale else self.resolution

    @property
    def centres(self) -> np.ndarray:
        centres, filled = super().centres, np.flatnonzero(self.seen[: self.n_filled])
        centres[filled] = self.low[filled] / 2 + self.high[filled] / 2
        return centres

    @property
    def pseudo_counts(self) -> np.ndarray:
        counts = super().pseudo_counts
        # The bins beyond one end of the range share a single tail.
        counts[: self.n_filled] *= np.where(self._side, np.maximum(self._width, _LEAST_TAIL), 1)
        return counts

    def pieces(self, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        column, (first, last) = self.column, self.column.limits
        cuts = cuts[(cuts > first) & (cuts <= last)]
        low, high = np.r_[first, cuts], np.r_[np.nextafter(cuts, -np.inf), last]
        # A single value between the points of the grid has no probability, but may be given.
        stays = (low == high) & (not column.is_whole)
        low, high = np.where(stays, (low, high), (column.at_least(low), column.at_most(high)))
        return low[low <= high], high[low <= high]

    def mass(self, codes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        first, end = self._spikes_between(low, high)
        return self._running[end] - self._running[first] + self._slab_mass(codes, low, high)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Given the bin. A spike that has no grid is as wide as the `resolution`."""
        codes, column = self.codes(values), self.column
        if column.scale:
            points = np.clip(column.nearest(values), self.low[codes], self.high[codes])
            density = self.mass(codes, points, points) * column.scale
        else:
            beyond = self._beyond(codes, values)
            slope = np.where(
                self._side[codes], self.tail / self.spread * beyond ** (-self.tail - 1), 1
            )
            width = np.where(self._width[codes] > 0, self._width[codes], np.inf)
            density = self.mass(codes, values, values) / self.step
            density += self._slab[codes] * slope / width
        return np.log(np.maximum(density, _TINY))

    def draw(
        self, codes: np.ndarray, low: np.ndarray, high: np.ndarray, uniforms: np.ndarray
    ) -> np.ndarray:
        # The uniform number passes the spikes, and then each part of the slab.
        first, end = self._spikes_between(low, high)
        of_spikes = self._running[end] - self._running[first]
        even, *strided = self._slab_parts(codes, low, high)
        rest = uniforms * sum(strided, of_spikes + even) - of_spikes

        def between(a: np.ndarray, b: np.ndarray, passed: np.ndarray, mass: np.ndarray) -> Any:
            share = np.divide(passed, mass, out=np.zeros(len(mass)), where=mass > 0)
            return np.clip(self._unwarp(codes, a + (b - a) * np.clip(share, 0, 1)), low, high)

        a, b = self._warp(codes, low - self._half_step), self._warp(codes, high + self._half_step)
        values = np.clip(self.column.nearest(between(a, b, rest, even)), low, high)
        for mass in strided:
            drawn = between(*self._strided_ends(codes, low, high), rest - even, mass)
            ends = self._on_stride(low, np.ceil), self._on_stride(high, np.floor)
            drawn = np.clip(self._on_stride(drawn, np.rint), *ends)
            values = np.where((rest > even) & (mass > 0), drawn, values)
        rows = np.flatnonzero(rest < 0)
        spike = np.searchsorted(self._running, (self._running[end] + rest)[rows], "right") - 1
        values[rows] = self.spikes[np.clip(spike, first[rows], end[rows] - 1)]
        return values

    def mean(self, codes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        first, end = self._spikes_between(low, high)
        moment = self._running_moments[end] - self._running_moments[first]
        stretches = [
            (low - self._half_step, high + self._half_step),
            (self._on_stride(low, np.ceil, -0.5), self._on_stride(high, np.floor, 0.5))
            if self.stride > 1
            else (low, high),
        ]
        with np.errstate(all="ignore"):
            for mass, ends in zip(self._slab_parts(codes, low, high), stretches, strict=False):
                moment = moment + np.where(mass > 0, mass * self._slab_mean(codes, *ends), 0)
            mean = moment / self.mass(codes, low, high)
        return np.clip(np.where(np.isfinite(mean), mean, low), low, high)

    def _slab_mean(self, codes: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        ends = [self._beyond(codes, x) for x in (start, stop)]
        moment, mass = (ends[0] ** -p - ends[1] ** -p for p in (self.tail - 1, self.tail))
        in_tail = self._from_beyond(codes, self.tail / (self.tail - 1) * moment / mass)
        return np.where(self._side[codes], in_tail, (start + stop) / 2)

    def guess(
        self, chances: np.ndarray, means: np.ndarray, medians: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        chances = chances / np.maximum(chances.sum(axis=1, keepdims=True), _TINY)
        mean = (chances * means).sum(axis=1)
        variance = (chances * (means - mean[:, None]) ** 2).sum(axis=1)
        middle = (np.cumsum(chances, axis=1) >= 0.5).argmax(axis=1)
        return (means[np.arange(len(means)), middle] if medians else mean), variance

    def surprises(self, values: np.ndarray, written: np.ndarray) -> tuple[np.ndarray, str]:
        reach = _REACH * (self.span[1] - self.span[0])
        is_far = (values < self.span[0] - reach) | (values > self.span[1] + reach)
        return written & is_far, "gets a value far outside the range of training"

    @property
    def _half_step(self) -> float:
        return 0.5 / self.column.scale if self.column.scale else 0.0

    @cached_property
    def _side(self) -> np.ndarray:
        """For each bin: -1 below the range of training, 0 within it, 1 above."""
        return (self.low > self.span[1]).astype(np.int64) - (self.high < self.span[0])

    @cached_property
    def _width(self) -> np.ndarray:
        """Of each bin, on the axis of `_warp`."""
        codes, half = np.arange(self.n_filled), self._half_step
        return self._warp(codes, self.high + half) - self._warp(codes, self.low - half)

    @cached_property
    def _slab(self) -> np.ndarray:
        """The share of each bin that its spikes leave."""
        return 1 - np.bincount(self.codes(self.spikes), self.spike_masses, self.n_filled)

    @cached_property
    def _running(self) -> np.ndarray:
        """The total mass of the spikes before each."""
        return np.r_[0, np.cumsum(self.spike_masses)]

    @cached_property
    def _running_moments(self) -> np.ndarray:
        return np.r_[0, np.cumsum(self.spike_masses * self.spikes)]

    def _spikes_between(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first spike of each interval, and the one after its last."""
        return np.searchsorted(self.spikes, low), np.searchsorted(self.spikes, high, "right")

    def _slab_mass(self, codes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The slab's part of `mass`."""
        return sum(self._slab_parts(codes, low, high), np.zeros(np.shape(codes)))

    def _slab_parts(self, codes: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
        """The slab's mass on all points of the grid alike, and any more on those of the stride."""
        part = self._warp(codes, high + self._half_step) - self._warp(codes, low - self._half_step)
        width = self._width[codes]
        even = self._slab[codes] * np.divide(part, width, out=np.ones(part.shape), where=width > 0)
        if self.stride == 1:
            return [even]
        a, b = self._strided_ends(codes, low, high)
        first, last = self._strided_ends(codes, self.low[codes], self.high[codes])
        share = np.where(last > first, 1 - _OFF_STRIDE, 0)
        part = np.divide(b - a, last - first, out=np.zeros(part.shape), where=last > first)
        return [even * (1 - share), self._slab[codes] * share * part]

    def _on_stride(self, values: np.ndarray, rounding: np.ufunc, shift: float = 0) -> np.ndarray:
        """The points of the stride that `rounding` takes values of the grid to, plus `shift`."""
        scale = self.column.scale
        origin = np.rint(self.span[0] * scale)
        n_strides = rounding((np.rint(values * scale) - origin) / self.stride) + shift
        return (origin + n_strides * self.stride) / scale

    def _strided_ends(
        self, codes: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ends of what the stride's points from `low` to `high` stand for, when warped."""
        ends = self._on_stride(low, np.ceil, -0.5), self._on_stride(high, np.floor, 0.5)
        return self._warp(codes, ends[0]), self._warp(codes, ends[1])

    def _anchor(self, codes: np.ndarray) -> np.ndarray:
        """Where the tail of each bin starts."""
        side = self._side[codes]
        return np.where(side < 0, *self.span) + side * self._half_step

    def _beyond(self, codes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """One more than the distance from the range of training, in the scale of the tails."""
        return 1 + np.maximum(self._side[codes] * (values - self._anchor(codes)), 0) / self.spread

    def _from_beyond(self, codes: np.ndarray, beyond: np.ndarray) -> np.ndarray:
        """The inverse of `_beyond`."""
        return self._anchor(codes) + self._side[codes] * (beyond - 1) * self.spread

    def _warp(self, codes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The values on an axis along which each bin's slab is flat."""
        side = self._side[codes]
        return np.where(side, -side * self._beyond(codes, values) ** -self.tail, values)

    def _unwarp(self, codes: np.ndarray, warped: np.ndarray) -> np.ndarray:
        """The inverse of `_warp`."""
        beyond = np.maximum(np.abs(warped), _TINY) ** (-1 / self.tail)
        return np.where(self._side[codes], self._from_beyond(codes, beyond), warped)


def resolution_of(distinct: np.ndarray, spread: float) -> float:
    """The median distance between neighbours of the sorted values; `spread` if there are none."""
    return float(np.median(np.diff(distinct))) if len(distinct) > 1 else spread


def _stride(column: Column, distinct: np.ndarray) -> int:
    """The greatest number of points of the grid that divides every distance between values."""
    if not column.scale or len(distinct) < _N_FOR_STRIDE:
        return 1
    return max(int(np.gcd.reduce(np.diff(np.rint(distinct * column.scale)).astype(np.int64))), 1)


def _span(
    column: Column, distinct: np.ndarray, numbers: np.ndarray, census: Census, stride: int
) -> tuple[float, float]:
    """The range of the values ``distinct[numbers]``, drawn in so that no end gives one away."""
    size = len(distinct)
    if not size:
        return 0.0, 0.0
    first = census.n_extreme(numbers, size)
    last = size - 1 - census.n_extreme(size - 1 - numbers, size)
    is_common = census.is_common(numbers, size)
    if first > last or (first == last and not is_common[first]):
        # Too few people for a range: all get one round number.
        middle = column.nearest(float(f"{np.median(distinct[numbers]):.1g}"))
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
    rest, rest_counts = values[~alone], counts[~alone]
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


def _distinct_edges(column: Column, edges: np.ndarray) -> np.ndarray:
    """The `edges` in order, with a value that the column takes in each bin. Earlier ones win."""
    edges = edges[(edges > column.limits[0]) & (edges <= column.limits[1])]
    return edges[np.unique(column.at_least(edges), return_index=True)[1]]


def _spike_masses(
    bins: Bins, codes: np.ndarray, counts: np.ndarray, is_common: np.ndarray, stride: int
) -> np.ndarray:
    """The share of each distinct value in its bin that best predicts a row left out, by EM."""
    n_bins, scale = bins.n_filled, bins.column.scale
    low, high = bins.low[codes], bins.high[codes]
    totals = np.bincount(codes, counts, n_bins)
    repeated = (counts - 1) / np.maximum(totals[codes] - 1, 1) * (low < high) * is_common
    by_slab = np.minimum(stride / ((high - low) * scale + 1), 1) if scale else _TINY
    share = np.full(n_bins, 0.5)
    for _ in range(_N_SPIKE_STEPS):
        by_spike = share[codes] * repeated
        is_spike = by_spike / (by_spike + (1 - share[codes]) * by_slab)
        share = np.bincount(codes, counts * is_spike, n_bins) / (totals + 1)
    share[share < _LEAST_SPIKES] = 0
    kept = is_common * (counts if scale else counts * (counts > 1))
    return share[codes] * kept / np.maximum(np.bincount(codes, kept, n_bins)[codes], 1)
