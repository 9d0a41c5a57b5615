"""Evidence about rows: the bins that each column may be in, and an interval for its value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skpsdd.circuit.kernels.flows import propagate
from skpsdd.data.cells import MISSING
from skpsdd.structure.network.bins import RELUCTANCE
from skpsdd.structure.network.conditions import ALWAYS
from skpsdd.tables.columns.base import UNANSWERED
from skpsdd.tables.rules.atoms import TRUE, UNKNOWN
from skpsdd.tables.space import Space
from skpsdd.tables.ties.linear import EMPTY
from skpsdd.tables.ties.narrowing import SWITCH_TRUTHS, Box, Group

_N_ROUNDS = 2  # Of rules narrowing ties and ties narrowing rules. A third seldom finds more.


@dataclass
class Regions:
    """One region for each row. A column's interval is for the case that its cell is filled."""

    space: Space
    allowed: np.ndarray  # (n_rows, n_bits)
    low: np.ndarray  # (n_rows, n_columns)
    high: np.ndarray
    off_grid: np.ndarray  # (n_rows,): see `Box`.

    @classmethod
    def everything(cls, space: Space, n: int) -> Self:
        low = np.tile([histogram.low[0] for histogram in space.bins], (n, 1))
        high = np.tile([histogram.high[-1] for histogram in space.bins], (n, 1))
        allowed = np.ones((n, space.layout.n_bits), np.bool_)
        return cls(space, allowed, low, high, np.zeros(n, np.bool_))

    @classmethod
    def of_rows(
        cls,
        space: Space,
        values: np.ndarray,
        changing: np.ndarray | None = None,
        to_fill: bool = True,
    ) -> Self:
        """The rows as they are, but open in the cells that are unobserved or `changing`.

        Cells that are open `to_fill` may only get what an imputer would write.
        """
        if changing is not None:
            values = np.where(changing, UNANSWERED, values)
        values = space.extended(values)
        regions, is_open = cls.everything(space, len(values)), space.unobserved(values)
        for place, histogram in enumerate(space.bins):
            known = np.flatnonzero(~is_open[:, place])
            cells, bins = values[known, place], regions.allowed_bins(place)
            bins[:] = histogram.writable | (not to_fill)
            bins[known] = histogram.codes(cells)[:, None] == np.arange(bins.shape[1])
            regions.pin(known[~np.isnan(cells)], place, cells[~np.isnan(cells)])
            if to_fill and histogram.column.may_be_empty and not histogram.seen[-1]:
                # Emptying a cell would mend any comparison, so it takes a reason.
                bins[is_open[:, place], -1] = place in space.named_as_empty
        return regions

    def __len__(self) -> int:
        return len(self.low)

    def take(self, rows: Any) -> "Regions":
        arrays = self.allowed, self.low, self.high, self.off_grid
        return Regions(self.space, *(np.array(array[rows]) for array in arrays))

    def box(self, rows: np.ndarray) -> Box:
        """A copy of the intervals of `rows`."""
        low = self.low[rows]
        return Box(low, self.high[rows], np.zeros(low.shape, np.int8), self.off_grid[rows])

    def is_cut(self) -> np.ndarray:
        """Whether each cell's interval leaves out any value."""
        low, high = np.array([(bins.low[0], bins.high[-1]) for bins in self.space.bins]).T
        return np.asarray(
            ~np.isclose(self.low, low, 1e-12, 0) | ~np.isclose(self.high, high, 1e-12, 0)
        )

    def log_points(self) -> np.ndarray:
        """For each cell that is one value, `Bins.log_mass` of that; 0 for the others."""
        logs = np.zeros(self.low.shape)
        for place, bins in enumerate(self.space.bins):
            rows = np.flatnonzero(self.low[:, place] == self.high[:, place])
            logs[rows, place] = bins.log_mass(self.low[rows, place])
        return logs

    def values(self) -> np.ndarray:
        """The cells that are down to one value; NaN if empty, and UNANSWERED if still open."""
        values = np.where(self.low == self.high, self.low, UNANSWERED)
        for place in np.flatnonzero(self.space.layout.has_empty).tolist():
            bins = self.allowed_bins(place)
            values[bins[:, -1], place] = UNANSWERED
            values[~bins[:, :-1].any(axis=1), place] = np.nan
        return values

    def allowed_bins(self, column: int) -> np.ndarray:
        """A view of `allowed` for one column of the circuit."""
        return self.allowed[:, self.space.layout.bits(column)]

    def pin(self, rows: Any, place: int, values: np.ndarray) -> None:
        self.low[rows, place] = self.high[rows, place] = values
        column = self.space.columns[place]
        if column.scale:
            self.off_grid[rows] |= column.nearest(values) != values

    def keep_within_intervals(self, place: int) -> None:
        """Rule out the bins of a column that its interval does not reach."""
        histogram = self.space.bins[place]
        low, high, codes = (
            self.low[:, [place]],
            self.high[:, [place]],
            np.arange(histogram.n_filled),
        )
        reached = (histogram.codes(low) <= codes) & (codes <= histogram.codes(high)) & (low <= high)
        self.allowed_bins(place)[:, : histogram.n_filled] &= reached

    def narrow(self, groups: Sequence[Group] | None = None) -> np.ndarray:
        """Take away what the rules exclude. False for a row of which nothing is left.

        That is exact for rules on single columns. Ties can leave a hopeless row undetected.
        """
        groups = self.space.groups if groups is None else groups
        possible = np.ones(len(self), np.bool_)
        for _ in range(_N_ROUNDS if groups else 0):
            box = self._box(groups)
            for tie, switch in self.space.switches.items():
                for code in (0, 1):
                    trial = box.copy()
                    truths = np.full((len(self), 1), SWITCH_TRUTHS[code])
                    self.allowed_bins(switch)[:, code] &= self.space.alone[tie].narrow(
                        trial, truths
                    )
            possible &= self._keep_supported()
            box = self._box(groups)
            for group in groups:
                possible &= group.narrow(box, self._known_truths(group))
                for place in group.columns:
                    self.keep_within_intervals(place)
        return possible & self._keep_supported()

    def _keep_supported(self) -> np.ndarray:
        space = self.space
        if space.condition == ALWAYS:
            has_bin = np.logical_or.reduceat(self.allowed, space.layout.start[:-1], axis=1)
            return np.asarray(has_bin.all(axis=1))
        assert space.support is not None
        cells = np.where(self.allowed, np.int8(MISSING), np.int8(0))
        flows = propagate(space.support, cells, marginals=True)
        self.allowed &= flows.marginals > 0
        return flows.scores > -np.inf

    def _box(self, groups: Sequence[Group]) -> Box:
        """The intervals themselves, once those of tied columns are drawn in to their bins."""
        emptiness = np.zeros(self.low.shape, np.int8)
        for place in (place for group in groups for place in group.columns):
            histogram = self.space.bins[place]
            filled = self.allowed_bins(place)[:, : histogram.n_filled]
            first, last = filled.argmax(axis=1), -1 - filled[:, ::-1].argmax(axis=1)
            low, high = self.low[:, place], self.high[:, place]
            rows = low < high
            low[rows] = np.maximum(low, histogram.low[first])[rows]
            high[rows] = np.minimum(high, histogram.high[last])[rows]
            may_be_empty = histogram.column.may_be_empty & self.allowed_bins(place)[:, -1]
            emptiness[:, place] = np.where(filled.any(axis=1), may_be_empty, EMPTY)
        return Box(self.low, self.high, emptiness, self.off_grid)

    def _known_truths(self, group: Group) -> np.ndarray:
        truths = np.full((len(self), len(group.ties)), TRUE)
        for number in np.flatnonzero(group.switches >= 0):
            may_fail, may_hold = self.allowed_bins(group.switches[number])[:, :2].T
            truths[:, number] = np.where(may_fail == may_hold, UNKNOWN, may_hold)
        return truths

    def weights(self) -> np.ndarray:
        """The share (n_rows, n_bits) of each bin that is inside; 1 for that of a single value."""
        weights = self.allowed.astype(np.float64)
        for place, rows, codes, low, high in self.cut_bins():
            mass = self.space.bins[place].mass(codes, low, high)
            bits = self.space.layout.start[place] + codes
            # A sliver keeps some weight, since it may be all that a row has.
            weights[rows, bits] = self.allowed[rows, bits] * np.clip(mass, 1e-30, 1)
        return weights

    def cut_bins(self) -> Any:
        """Bins at the ends of intervals: a column, some rows, their codes, and the part kept."""
        for place, histogram in enumerate(self.space.bins):
            low, high = self.low[:, place], self.high[:, place]
            rows = np.flatnonzero(
                (low < high) & ((low > histogram.low[0]) | (high < histogram.high[-1]))
            )
            for end in (low, high) if len(rows) else ():
                codes = histogram.codes(end[rows])
                first, last = histogram.clipped(codes, low[rows], high[rows])
                yield place, rows, codes, np.minimum(first, last), last

    def drawing_weights(self) -> np.ndarray:
        """`weights` that keep draws to what training showed, where the region has any of that."""
        space, weights = self.space, self.weights()
        for place, histogram in enumerate(space.bins):
            is_open = self.allowed_bins(place).sum(axis=1) > 1
            of_column = weights[:, space.layout.bits(place)]
            of_column *= np.where(is_open[:, None] & ~histogram.seen, RELUCTANCE, 1)
            of_column[self.low[:, place] < self.high[:, place]] *= histogram.writable
        return weights

    def log_reluctances(self) -> np.ndarray:
        """For each cell, the log of the factor that `drawing_weights` leaves out as constant."""
        start = self.space.layout.start[:-1]
        n_bins, n_seen = (
            np.add.reduceat(x, start, 1, np.int64)
            for x in (self.allowed, self.allowed & self.space.seen)
        )
        return ((n_bins == 1) & (n_seen == 0))[:, : self.space.n_columns] * np.log(RELUCTANCE)

    def means(self) -> np.ndarray:
        """The mean (n_rows, n_bits) of the part of each bin that is inside; 0 for empty cells."""
        means, space = np.zeros(self.allowed.shape), self.space
        for place, histogram in enumerate(space.bins):
            first, codes = space.layout.start[place], np.arange(histogram.n_filled)
            is_point = self.low[:, [place]] == self.high[:, [place]]
            whole = histogram.mean(codes, histogram.low, histogram.high)
            means[:, first : first + len(codes)] = np.where(is_point, self.low[:, [place]], whole)
        for place, rows, codes, low, high in self.cut_bins():
            histogram = space.bins[place]
            means[rows, space.layout.start[place] + codes] = histogram.mean(codes, low, high)
        return means


def hopeless(space: Space, values: np.ndarray) -> np.ndarray:
    """Whether a row's unobserved cells can be seen to have no values that obey the rules."""
    result = np.zeros(len(values), np.bool_)
    rows = np.flatnonzero(space.unobserved(values)[:, space.ruled_columns].any(axis=1))
    for block in space.layout.blocks(len(rows)):
        result[rows[block]] = ~Regions.of_rows(space, values[rows[block]]).narrow()
    return result
