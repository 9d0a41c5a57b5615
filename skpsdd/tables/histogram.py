"""The bins of one column, and the distribution of the values inside each.

Inside a bin, a value is one that training repeated, a *spike*, or comes from the *slab*. The slab
is flat within the range of training, and falls off like a Lomax distribution beyond it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from skpsdd.data.typed.column import Column

_BINS_PER_CUBE_ROOT = 5.0  # More bins keep finer dependences, and make every leaf larger.
_MAX_BINS = 150
_FREQUENT = 1.5  # A value with so many times a bin's share of the rows gets a bin of its own.
_TAIL = 3.0  # The Lomax shape: light enough for a variance, heavy enough to forgive an outlier.
_UNSEEN_ROWS = 0.1  # What a bin without rows counts as: the cost of a surprise against its mass.


@dataclass
class Histogram:
    """Bin ``b`` has the values from ``edges[b - 1]`` up to, but without, ``edges[b]``.

    A column that may be empty has one more bin, for that. In the methods, `codes` are bins that
    hold values, and `low` and `high` are points of the grid inside those bins.
    """

    column: Column
    edges: np.ndarray
    seen: np.ndarray  # Whether training had a row in each bin, that of empty cells included.
    span: tuple[float, float]  # The least and the greatest value of training.
    spikes: np.ndarray  # In order.
    spike_masses: np.ndarray  # The probability of each, given its bin.

    @classmethod
    def fit(cls, column: Column, values: np.ndarray, repeats: np.ndarray, cuts: np.ndarray) -> Self:
        """Bins for `values`, which occur `repeats` times, with an edge at each of `cuts`."""
        filled = ~np.isnan(values)
        distinct, inverse = np.unique(values[filled], return_inverse=True)
        counts = np.bincount(inverse, repeats[filled], len(distinct))
        span = (float(distinct[0]), float(distinct[-1])) if len(distinct) else (0.0, 0.0)
        if column.categories is not None:
            edges = np.arange(len(column.categories)) + 0.5
        else:
            edges = _distinct_edges(column, np.r_[cuts, _edges(column, distinct, counts, span)])
        codes = np.searchsorted(edges, distinct, "right")
        seen = np.bincount(codes, minlength=len(edges) + 1) > 0
        seen = np.r_[seen, ~filled.all()] if column.may_be_empty else seen
        plain = cls(column, edges, seen, span, np.zeros(0), np.zeros(0))
        masses = _spike_masses(plain, codes, counts)
        return cls(column, edges, seen, span, distinct[masses > 0], masses[masses > 0])

    @cached_property
    def low(self) -> np.ndarray:
        """The least value of each bin."""
        first = 0.0 if self.column.categories is not None else self.column.limits[0]
        return np.r_[first, self.column.at_least(self.edges)]

    @cached_property
    def high(self) -> np.ndarray:
        """The greatest value of each bin."""
        last = len(self.edges) if self.column.categories is not None else self.column.limits[1]
        return np.r_[self.column.at_most(np.nextafter(self.edges, -np.inf)), last]

    @property
    def n_filled(self) -> int:
        """The number of bins that hold values, which is also the code of an empty cell."""
        return len(self.edges) + 1

    @property
    def examples(self) -> np.ndarray:
        return np.r_[self.low, np.nan] if self.column.may_be_empty else self.low

    @property
    def centres(self) -> np.ndarray:
        """The middle of each bin of numbers that training had; NaN for the others."""
        centres, filled = (
            np.full(len(self.seen), np.nan),
            np.flatnonzero(self.seen[: self.n_filled]),
        )
        if self.column.categories is None:
            centres[filled] = self.low[filled] / 2 + self.high[filled] / 2
        return centres

    @cached_property
    def is_discrete(self) -> bool:
        """Whether each bin that training had is a single value."""
        return bool((self.low == self.high)[self.seen[: self.n_filled]].all())

    @cached_property
    def pseudo_counts(self) -> np.ndarray:
        counts, codes = np.full(len(self.seen), _UNSEEN_ROWS), np.arange(self.n_filled)
        if self.column.categories is None:
            # The bins beyond one end of the range share a single tail.
            counts[codes] *= np.where(self._side == 0, 1, np.maximum(self._width, 1e-6))
        elif "declared" in self.column.dtype:
            counts[self.n_filled - 1] *= 1e-6  # The type itself says that there is no other.
        return counts

    def codes(self, values: np.ndarray) -> np.ndarray:
        """The bin of each value; -1 for one that was not observed."""
        empty = self.n_filled if self.column.may_be_empty else -1
        return np.where(np.isnan(values), empty, np.searchsorted(self.edges, values, "right"))

    def clipped(self, codes: Any, low: Any, high: Any) -> tuple[np.ndarray, np.ndarray]:
        """The part of each bin between any `low` and `high`. Its ends cross if there is none."""
        low, high = self.column.at_least(low), self.column.at_most(high)
        return np.maximum(self.low[codes], low), np.minimum(self.high[codes], high)

    def mass(self, codes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The probability of the values from `low` to `high`, given the bin."""
        first, end = self._spikes_between(low, high)
        return self._running[end] - self._running[first] + self._slab_mass(codes, low, high)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Given the bin. It is a probability for integers, and for spikes that have no grid."""
        codes, column = self.codes(values), self.column
        if column.scale:
            points = np.clip(column.nearest(values), self.low[codes], self.high[codes])
            density = self.mass(codes, points, points) * column.scale
        else:
            beyond = self._beyond(codes, values)
            slope = np.where(self._side[codes], _TAIL / self._spread * beyond ** (-_TAIL - 1), 1)
            density = self.mass(codes, values, values)
            width = np.maximum(self._width[codes], 1e-300)
            density = np.where(density > 0, density, self._slab[codes] * slope / width)
        return np.log(np.maximum(density, 1e-300))

    def draw(
        self, codes: np.ndarray, low: np.ndarray, high: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        a, b = self._warp(codes, low - self._half_step), self._warp(codes, high + self._half_step)
        from_slab = self._unwarp(codes, a + (b - a) * rng.random(len(codes)))
        values = np.clip(self.column.nearest(np.clip(from_slab, low, high)), low, high)
        if len(self.spikes):
            first, end = self._spikes_between(low, high)
            chance = self._running[first] + self.mass(codes, low, high) * rng.random(len(codes))
            spike = np.searchsorted(self._running, chance, "right") - 1
            values[spike < end] = self.spikes[spike[spike < end]]
        return values

    def mean(self, codes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The mean of the values from `low` to `high`."""
        ends = [self._beyond(codes, x) for x in (low - self._half_step, high + self._half_step)]
        first, end = self._spikes_between(low, high)
        slab, moments = self._slab_mass(codes, low, high), self._running_moments
        with np.errstate(all="ignore"):
            moment, mass = (ends[0] ** -power - ends[1] ** -power for power in (_TAIL - 1, _TAIL))
            in_tail = self._from_beyond(codes, _TAIL / (_TAIL - 1) * moment / mass)
            of_slab = np.where(self._side[codes], in_tail, (low + high) / 2)
            mean = (slab * of_slab + moments[end] - moments[first]) / self.mass(codes, low, high)
        return np.clip(np.where(np.isfinite(mean), mean, low), low, high)

    @property
    def _half_step(self) -> float:
        return 0.5 / self.column.scale if self.column.scale else 0.0

    @property
    def _spread(self) -> float:
        """The scale of the tails."""
        return max((self.span[1] - self.span[0]) / 4, 2 * self._half_step) or abs(self.span[0]) or 1

    @cached_property
    def _side(self) -> np.ndarray:
        """For each bin: -1 below the range of training, 0 within it, 1 above."""
        return (self.low > self.span[1]).astype(np.int64) - (self.high < self.span[0])

    @cached_property
    def _width(self) -> np.ndarray:
        codes, half = np.arange(self.n_filled), self._half_step
        return self._warp(codes, self.high + half) - self._warp(codes, self.low - half)

    @cached_property
    def _slab(self) -> np.ndarray:
        return 1 - np.bincount(self.codes(self.spikes), self.spike_masses, self.n_filled)

    @cached_property
    def _running(self) -> np.ndarray:
        return np.r_[0, np.cumsum(self.spike_masses)]

    @cached_property
    def _running_moments(self) -> np.ndarray:
        return np.r_[0, np.cumsum(self.spike_masses * self.spikes)]

    def _spikes_between(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.searchsorted(self.spikes, low), np.searchsorted(self.spikes, high, "right")

    def _slab_mass(self, codes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        part = self._warp(codes, high + self._half_step) - self._warp(codes, low - self._half_step)
        width = self._width[codes]
        return self._slab[codes] * np.divide(part, width, out=np.ones(part.shape), where=width > 0)

    def _anchor(self, codes: np.ndarray) -> np.ndarray:
        side = self._side[codes]
        return np.where(side < 0, *self.span) + side * self._half_step

    def _beyond(self, codes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """One more than the distance from the range of training, in the scale of the tails."""
        return 1 + np.maximum(self._side[codes] * (values - self._anchor(codes)), 0) / self._spread

    def _from_beyond(self, codes: np.ndarray, beyond: np.ndarray) -> np.ndarray:
        return self._anchor(codes) + self._side[codes] * (beyond - 1) * self._spread

    def _warp(self, codes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The values on an axis along which each bin's slab is flat."""
        side = self._side[codes]
        return np.where(side, -side * self._beyond(codes, values) ** -_TAIL, values)

    def _unwarp(self, codes: np.ndarray, warped: np.ndarray) -> np.ndarray:
        beyond = np.maximum(np.abs(warped), 1e-300) ** (-1 / _TAIL)
        return np.where(self._side[codes], self._from_beyond(codes, beyond), warped)


def _n_bins(n_rows: float) -> int:
    return int(np.clip(_BINS_PER_CUBE_ROOT * np.cbrt(n_rows), 2, _MAX_BINS))


def _edges(
    column: Column, values: np.ndarray, counts: np.ndarray, span: tuple[float, float]
) -> np.ndarray:
    """Edges around the range, around each frequent value, and at quantiles of the others."""
    alone = np.zeros(len(values), np.bool_)
    for _ in range(2):  # Once 0 is set aside, say, other values may stand out among the rest.
        total = counts[~alone].sum()
        is_few = np.count_nonzero(~alone) <= _n_bins(total)
        alone |= (counts >= 2) & (is_few | (counts >= _FREQUENT * total / _n_bins(total)))
    rest, own = values[~alone], counts[~alone]
    between = np.zeros(0)
    if len(rest) > 1:
        rank = (np.cumsum(own) - own / 2) / own.sum()
        # Plain quantiles would leave the ends of a skewed column in a few very wide bins.
        towards_ends = np.arccos(1 - 2 * rank) / np.pi
        position = 0.425 * (rank + towards_ends) + 0.15 * (rest - rest[0]) / (rest[-1] - rest[0])
        opens = np.flatnonzero(np.diff(np.floor(position * _n_bins(own.sum()))))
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


def _spike_masses(histogram: Histogram, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The share of each distinct value in its bin that best predicts a row left out, by EM."""
    n_bins, scale = histogram.n_filled, histogram.column.scale
    low, high = histogram.low[codes], histogram.high[codes]
    totals = np.bincount(codes, counts, n_bins)
    repeated = (counts - 1) / np.maximum(totals[codes] - 1, 1) * (low < high)
    by_slab = 1 / ((high - low) * scale + 1) if scale else 1e-300
    share = np.full(n_bins, 0.5)
    for _ in range(30):
        by_spike = share[codes] * repeated
        is_spike = by_spike / (by_spike + (1 - share[codes]) * by_slab)
        share = np.bincount(codes, counts * is_spike, n_bins) / (totals + 1)
    share[share < 0.05] = 0  # Not worth keeping the values for.
    kept = counts if scale else counts * (counts > 1)
    return share[codes] * kept / np.maximum(np.bincount(codes, kept, n_bins)[codes], 1)
