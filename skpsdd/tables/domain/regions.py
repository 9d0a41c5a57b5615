"""Evidence about rows: the bins that each column may be in, and an interval for its value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skpsdd.base.floats import ALIKE
from skpsdd.circuit.kernels.flows import propagate
from skpsdd.data.cells import MISSING
from skpsdd.structure.network.bins import RELUCTANCE
from skpsdd.structure.network.conditions import ALWAYS
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.rules.atoms import UNKNOWN, Formula, violations
from skpsdd.tables.domain.ties.linear import EMPTY
from skpsdd.tables.domain.ties.narrowing import SWITCH_TRUTHS, Box, Group

_N_ROUNDS = 2  # Of rules narrowing ties and ties narrowing rules. A third seldom finds more.
LEAST_WEIGHT = 1e-30  # Of a bin that must stay possible. Products of a few do not underflow.


@dataclass
class Regions:
    """One region for each row. A column's interval is for the case that its cell is filled."""

    domain: Domain
    allowed: np.ndarray  # (n_rows, n_bits)
    low: np.ndarray  # (n_rows, n_columns)
    high: np.ndarray
    off_grid: np.ndarray  # (n_rows,): see `Box`.

    @classmethod
    def everything(cls, domain: Domain, n: int) -> Self:
        box = Box.everything(domain.bins, n)
        for bound in domain.added.bounds:
            column = domain.columns[bound.column]
            low, high = box.low[:, bound.column], box.high[:, bound.column]
            np.maximum(low, column.at_least(bound.low), out=low)
            np.minimum(high, column.at_most(bound.high), out=high)
        allowed = np.ones((n, domain.layout.n_bits), np.bool_)
        return cls(domain, allowed, box.low, box.high, box.off_grid)

    @classmethod
    def of_rows(cls, domain: Domain, rows: Observed, to_fill: bool = True) -> Self:
        """Holes that are open `to_fill` may only get what an imputer would write."""
        values, is_open = domain.extended(rows)
        regions = cls.everything(domain, len(values))
        for place, bins in enumerate(domain.bins):
            known = np.flatnonzero(~is_open[:, place])
            cells = values[known, place]
            allowed = regions.allowed_bins(place)
            allowed[:] = bins.writable | (not to_fill)
            allowed[known] = bins.codes(cells)[:, None] == np.arange(allowed.shape[1])
            regions.pin(known[~np.isnan(cells)], place, cells[~np.isnan(cells)])
            if to_fill and bins.column.may_be_empty and not bins.seen[-1]:
                # Emptying a cell would mend any comparison, so it takes a reason.
                allowed[is_open[:, place], -1] = place in domain.named_as_empty
        return regions

    def __len__(self) -> int:
        return len(self.low)

    def take(self, rows: Any) -> "Regions":
        arrays = self.allowed, self.low, self.high, self.off_grid
        return Regions(self.domain, *(np.array(array[rows]) for array in arrays))

    def copy(self) -> "Regions":
        return self.take(slice(None))

    def box(self, rows: np.ndarray) -> Box:
        """A copy of the intervals of `rows`."""
        low = self.low[rows]
        return Box(low, self.high[rows], np.zeros(low.shape, np.int8), self.off_grid[rows])

    def is_cut(self) -> np.ndarray:
        """Whether each cell's interval leaves out any value."""
        low, high = np.array([(bins.low[0], bins.high[-1]) for bins in self.domain.bins]).T
        return np.asarray(
            ~np.isclose(self.low, low, ALIKE, 0) | ~np.isclose(self.high, high, ALIKE, 0)
        )

    def log_points(self) -> np.ndarray:
        """For each cell that is one value, `Bins.log_mass` of that; 0 for the others."""
        logs = np.zeros(self.low.shape)
        for place, bins in enumerate(self.domain.bins):
            rows = np.flatnonzero(self.low[:, place] == self.high[:, place])
            logs[rows, place] = bins.log_mass(self.low[rows, place])
        return logs

    def known(self) -> Observed:
        """The cells that are down to one value or to none, with holes for those still open."""
        is_open = self.low != self.high
        is_void = np.zeros(is_open.shape, np.bool_)
        for place in np.flatnonzero(self.domain.layout.has_empty).tolist():
            allowed = self.allowed_bins(place)
            is_open[:, place] |= allowed[:, -1]
            is_void[:, place] = ~allowed[:, :-1].any(axis=1)
        return Observed(np.where(is_open | is_void, np.nan, self.low), is_open & ~is_void)

    def allowed_bins(self, column: int) -> np.ndarray:
        """A view of `allowed` for one column of the circuit."""
        return self.allowed[:, self.domain.layout.bits(column)]

    def pin(self, rows: Any, place: int, values: np.ndarray) -> None:
        self.low[rows, place] = self.high[rows, place] = values
        column = self.domain.columns[place]
        if column.scale:
            self.off_grid[rows] |= column.nearest(values) != values

    def keep_within_intervals(self, place: int) -> None:
        """Rule out the bins of a column that its interval does not reach."""
        bins = self.domain.bins[place]
        low, high = self.low[:, [place]], self.high[:, [place]]
        codes = np.arange(bins.n_filled)
        reached = (bins.codes(low) <= codes) & (codes <= bins.codes(high)) & (low <= high)
        self.allowed_bins(place)[:, : bins.n_filled] &= reached

    def narrow(self, groups: Sequence[Group] | None = None) -> np.ndarray:
        """Take away what the rules exclude. False for a row of which nothing is left.

        That is exact for rules on single columns. Ties can leave a hopeless row undetected.
        """
        groups = self.domain.groups if groups is None else groups
        possible = np.ones(len(self), np.bool_)
        for _ in range(_N_ROUNDS if groups else 0):
            box = self._box(groups)
            for tie, switch in self.domain.ties.switches.items():
                for code in (0, 1):
                    truths = np.full((len(self), 1), SWITCH_TRUTHS[code])
                    is_possible = self.domain.ties.alone[tie].narrow(box.copy(), truths)
                    self.allowed_bins(switch)[:, code] &= is_possible
            possible &= self._keep_supported()
            box = self._box(groups)
            for group in groups:
                possible &= group.narrow(box, self._known_truths(group))
                for place in group.columns:
                    self.keep_within_intervals(place)
        possible &= self._keep_supported()
        if self.domain.added.columns:
            rules = [Formula(tree, "") for tree in self.domain.later]
            possible &= ~violations(rules, *self.known()).any(axis=1)
        return possible

    def _keep_supported(self) -> np.ndarray:
        domain = self.domain
        if domain.support.condition == ALWAYS:
            has_bin = np.logical_or.reduceat(self.allowed, domain.layout.start[:-1], axis=1)
            return np.asarray(has_bin.all(axis=1))
        assert domain.support.circuit is not None
        cells = np.where(self.allowed, np.int8(MISSING), np.int8(0))
        flows = propagate(domain.support.circuit, cells, marginals=True)
        self.allowed &= flows.marginals > 0
        return flows.scores > -np.inf

    def _box(self, groups: Sequence[Group]) -> Box:
        """The intervals themselves, once those of tied columns are drawn in to their bins."""
        emptiness = np.zeros(self.low.shape, np.int8)
        for place in (place for group in groups for place in group.columns):
            bins = self.domain.bins[place]
            filled = self.allowed_bins(place)[:, : bins.n_filled]
            first, last = filled.argmax(axis=1), -1 - filled[:, ::-1].argmax(axis=1)
            low, high = self.low[:, place], self.high[:, place]
            rows = low < high
            low[rows] = np.maximum(low, bins.low[first])[rows]
            high[rows] = np.minimum(high, bins.high[last])[rows]
            may_be_empty = bins.column.may_be_empty & self.allowed_bins(place)[:, -1]
            emptiness[:, place] = np.where(filled.any(axis=1), may_be_empty, EMPTY)
        return Box(self.low, self.high, emptiness, self.off_grid)

    def _known_truths(self, group: Group) -> np.ndarray:
        truths = np.tile(group.usual_truths, (len(self), 1))
        for number in np.flatnonzero(group.switches >= 0):
            may_fail, may_hold = self.allowed_bins(group.switches[number])[:, :2].T
            truths[:, number] = np.where(may_fail == may_hold, UNKNOWN, may_hold)
        return truths

    def weights(self) -> np.ndarray:
        """The share (n_rows, n_bits) of each bin that is inside; 1 for that of a single value."""
        weights = self.allowed.astype(np.float64)
        for place, rows, codes, low, high in self.cut_bins():
            mass = self.domain.bins[place].mass(codes, low, high)
            bits = self.domain.layout.start[place] + codes
            # A sliver keeps some weight, since it may be all that a row has.
            weights[rows, bits] = self.allowed[rows, bits] * np.clip(mass, LEAST_WEIGHT, 1)
        return weights

    def cut_bins(self) -> Any:
        """Bins at the ends of intervals: a column, some rows, their codes, and the part kept."""
        for place, bins in enumerate(self.domain.bins):
            low, high = self.low[:, place], self.high[:, place]
            rows = np.flatnonzero((low < high) & ((low > bins.low[0]) | (high < bins.high[-1])))
            for end in (low, high) if len(rows) else ():
                codes = bins.codes(end[rows])
                first, last = bins.clipped(codes, low[rows], high[rows])
                yield place, rows, codes, np.minimum(first, last), last

    def drawing_weights(self) -> np.ndarray:
        """`weights` that keep draws to what training showed, where the region has any of that."""
        domain = self.domain
        weights = self.weights()
        for place, bins in enumerate(domain.bins):
            is_open = self.allowed_bins(place).sum(axis=1) > 1
            part = weights[:, domain.layout.bits(place)]
            part *= np.where(is_open[:, None] & ~bins.seen, RELUCTANCE, 1)
            part[self.low[:, place] < self.high[:, place]] *= bins.writable
        return weights

    def log_reluctances(self) -> np.ndarray:
        """For each cell, the log of the factor that `drawing_weights` leaves out as constant."""
        start = self.domain.layout.start[:-1]
        n_bins, n_seen = (
            np.add.reduceat(x, start, 1, np.int64)
            for x in (self.allowed, self.allowed & self.domain.seen)
        )
        return ((n_bins == 1) & (n_seen == 0))[:, : self.domain.n_columns] * np.log(RELUCTANCE)

    def means(self) -> np.ndarray:
        """The mean (n_rows, n_bits) of the part of each bin that is inside; 0 for empty cells."""
        means = np.zeros(self.allowed.shape)
        domain = self.domain
        for place, bins in enumerate(domain.bins):
            first = domain.layout.start[place]
            codes = np.arange(bins.n_filled)
            is_point = self.low[:, [place]] == self.high[:, [place]]
            whole = bins.mean(codes, bins.low, bins.high)
            means[:, first : first + len(codes)] = np.where(is_point, self.low[:, [place]], whole)
        for place, rows, codes, low, high in self.cut_bins():
            bins = domain.bins[place]
            means[rows, domain.layout.start[place] + codes] = bins.mean(codes, low, high)
        return means


def are_possible(domain: Domain, rows: Observed) -> np.ndarray:
    """False where narrowing shows that no values for a row's holes obey the rules."""
    parts = domain.layout.batches(np.arange(len(rows.values)))
    found = (Regions.of_rows(domain, rows.take(part)).narrow() for part in parts)
    return np.concatenate([np.zeros(0, np.bool_), *found])


def hopeless(domain: Domain, rows: Observed) -> np.ndarray:
    """The opposite, for rows whose observed cells break no rule."""
    result = rows.has_holes_in(domain.ruled_columns)
    result[result] = ~are_possible(domain, rows.take(result))
    return result
