"""The bins of one column, and the distribution of the values inside each.

Inside a bin, a value is one that training repeated, a *spike*, or comes from the *slab*. The slab
is flat within the range of training, and falls off like a Lomax distribution beyond it. Where all
values of training are a `stride` apart, such as multiples of 5, nearly all of it lies on those.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skpsdd.base.floats import TINY
from skpsdd.tables.domain.columns.base import Bins

_LEAST_TAIL = 1e-6  # The share of a tail that even its farthest bin counts as.


@dataclass(frozen=True)
class Histogram(Bins):
    """The bins of a column of numbers, dates or durations."""

    span: tuple[float, float]  # The least and the greatest value of training.
    spikes: np.ndarray  # In order.
    spike_masses: np.ndarray  # The probability of each, given its bin.
    tail: float  # The shape of the tails.
    spread: float  # Their scale.
    resolution: float  # The usual distance between neighbouring values of training.
    stride: int  # In points of the grid.
    off_stride: float  # The share of the slab that is left to the points between a stride's.

    @property
    def step(self) -> float:
        return super().step if self.column.scale else self.resolution

    @property
    def centres(self) -> np.ndarray:
        centres = super().centres
        filled = np.flatnonzero(self.seen[: self.n_filled])
        centres[filled] = self.low[filled] / 2 + self.high[filled] / 2
        return centres

    @property
    def pseudo_counts(self) -> np.ndarray:
        counts = super().pseudo_counts
        # The bins beyond one end of the range share a single tail.
        counts[: self.n_filled] *= np.where(self._side, np.maximum(self._width, _LEAST_TAIL), 1)
        return counts

    def pieces(self, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        column = self.column
        (first, last) = self.column.limits
        cuts = cuts[(cuts > first) & (cuts <= last)]
        low, high = np.r_[first, cuts], np.r_[np.nextafter(cuts, -np.inf), last]
        # A single value between the points of the grid has no probability, but may be given.
        stays = (low == high) & (not column.is_whole)
        low, high = np.where(stays, (low, high), (column.at_least(low), column.at_most(high)))
        return low[low <= high], high[low <= high]

    def mass(self, codes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        first, end = self._spikes_between(low, high)
        of_slab = sum(self._slab_parts(codes, low, high), np.zeros(np.shape(codes)))
        return self._running[end] - self._running[first] + of_slab

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Given the bin. A spike that has no grid is as wide as the `resolution`."""
        codes = self.codes(values)
        column = self.column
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
        return np.log(np.maximum(density, TINY))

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
        codes = np.arange(self.n_filled)
        half = self._half_step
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

    def _slab_parts(self, codes: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[np.ndarray]:
        """The slab's mass on all points of the grid alike, and any more on those of the stride."""
        part = self._warp(codes, high + self._half_step) - self._warp(codes, low - self._half_step)
        # Near 2**53 half a step is lost beside a value, but not beside a difference.
        part = np.where(self._side[codes], part, high - low + 2 * self._half_step)
        width = self._width[codes]
        even = self._slab[codes] * np.divide(part, width, out=np.ones(part.shape), where=width > 0)
        if self.stride == 1:
            return [even]
        a, b = self._strided_ends(codes, low, high)
        first, last = self._strided_ends(codes, self.low[codes], self.high[codes])
        share = np.where(last > first, 1 - self.off_stride, 0)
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
        beyond = np.maximum(np.abs(warped), TINY) ** (-1 / self.tail)
        return np.where(self._side[codes], self._from_beyond(codes, beyond), warped)
