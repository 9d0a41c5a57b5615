"""The values of tied columns, given their bins: drawing them, and their probability.

The columns are fixed in turn. Narrowing gives each an interval, and its value comes from the part
of its bin inside that. If there is none, one of the nearest bins stands in. Every step has the
total 1, so the ties neither lose mass nor bend other columns. A column whose interval is a point
is *solved*: its bin is then a latent variable, which only carries dependence.

A value may leave its bin, but not its *run*: the neighbouring bins that the rules treat alike.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skpsdd.base.floats import TINY
from skpsdd.base.noise import Noise
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.rules.atoms import FALSE, TRUE, UNKNOWN
from skpsdd.tables.domain.ties.forks import Fork
from skpsdd.tables.domain.ties.linear import EMPTY, FILLED
from skpsdd.tables.domain.ties.narrowing import Box, Group
from skpsdd.tables.domain.ties.sieves import Sieve, sieves

_Interval = tuple[np.ndarray, np.ndarray]


class Turn(NamedTuple):
    """Where a column's value may lie in each row, once the columns before it are fixed."""

    column: int
    allowed: _Interval
    # The part that lets all columns keep to the range of training, and that plain floating point
    # finds valid too. It is `allowed` again if there is none.
    preferred: _Interval
    taboos: list[np.ndarray]  # Values that it must not have, or NaN.
    sieves: list[Sieve]
    n_stand_ins: int

    def sieved(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The values, moved within an interval to the nearest that have the right phases."""
        for sieve in self.sieves:
            values = sieve.moved(values, low, high)
        return values

    def past_taboos(self, values: np.ndarray, bins: Bins, direction: int = 1) -> np.ndarray:
        """The values, each moved from a taboo to the next point of the grid that is none."""
        for _ in self.taboos:
            moved = bins.column.nearest(values + direction * bins.step)
            values = np.where(self.is_taboo(values), moved, values)
        return values

    def is_taboo(self, values: np.ndarray) -> np.ndarray:
        return np.any([values == taboo for taboo in self.taboos], axis=0)


class Steps:
    """A group whose columns are fixed in `order`. `runs` has the run of each bin of each column."""

    def __init__(self, group: Group, order: Sequence[int], runs: Sequence[np.ndarray]) -> None:
        self.group = group
        self.bins = group.bins
        self.runs = runs
        self.columns = [column for column in order if column in group.columns]
        self._ends = {j: run_ends(self.bins[j], runs[j]) for j in self.columns}
        self._seen_ends = {j: run_ends(self.bins[j], runs[j], seen=True) for j in self.columns}

    def box(self, codes: np.ndarray, within: Box) -> Box:
        """The part of `within` that the runs of `codes` leave. A cell that it fixes stays."""
        box = within.copy()._replace(emptiness=np.full(within.low.shape, FILLED, np.int8))
        for column in self.columns:
            box.emptiness[codes[:, column] == self.bins[column].n_filled, column] = EMPTY
            _confine(box, column, [ends[codes[:, column]] for ends in self._ends[column]])
        return box

    def _branched(
        self, codes: np.ndarray, box: Box, choose: Callable[[Fork, np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ties' truths with a branch taken at each fork, and the chance of those branches.

        `choose` takes one for each row, given a flag on those that are possible.
        """
        truths, chances = self.group.truths(codes), np.ones(len(codes))
        for fork in self.group.forks:
            # A column of the equation that is still open after the call's can take up any value.
            after = self.columns[max(map(self.columns.index, fork.inside)) + 1 :]
            after = [j for j in after if j in self.group.ties[fork.tie].columns]
            is_needed = (box.low == box.high)[:, after].all(axis=1) & (truths[:, fork.tie] == TRUE)
            ranks = np.arange(len(fork.branches))
            cases = np.select(
                [ranks < ranks[:, None], ranks == ranks[:, None]], [FALSE, TRUE], UNKNOWN
            )
            is_possible = np.zeros((len(codes), len(cases)), np.bool_)
            for branch, case in enumerate(cases if is_needed.any() else ()):
                trial = truths.copy()
                trial[:, fork.branches] = case
                is_possible[:, branch] = is_needed & self.group.narrow(box.copy(), trial)
            rows = np.flatnonzero(is_possible.any(axis=1))
            truths[rows[:, None], fork.branches] = cases[choose(fork, is_possible)[rows]]
            chances[rows] /= is_possible[rows].sum(axis=1)
        return truths, chances

    def turns(self, codes: np.ndarray, box: Box, truths: np.ndarray) -> Iterator[Turn]:
        """Each column's turn. The caller fixes its value in `box` before asking for the next."""
        group, narrow = self.group, self.group.narrower(box, truths)
        inner = box.copy()  # The part of it that lets all columns keep to the range of training.
        is_possible = np.zeros(len(codes), np.bool_)
        last = None
        for place, column in enumerate(self.columns):
            narrow(box, last)
            allowed = preferred = self._interval(box, column)
            if last is not None:
                value = box.low[:, last]
                is_possible &= (inner.low[:, last] <= value) & (value <= inner.high[:, last])
                inner.low[:, last] = inner.high[:, last] = value
                is_possible &= narrow(inner, last)
            is_open = allowed[0] < allowed[1]
            if len(rows := np.flatnonzero(is_open & ~is_possible)):
                is_possible[rows] = self._start_inner(
                    inner, box, rows, codes[rows], truths[rows], place
                )
            if is_open.any():
                ends = self._undoubted(inner, truths, column)
                low, high = np.where(is_possible & is_open, ends, allowed)
                preferred = low, high
            taboos = list(group.taboos(box, truths, column))
            of_phases = list(sieves(group, column, self.columns[:place], box))
            yield Turn(column, allowed, preferred, taboos, of_phases, group.tuning.n_stand_ins)
            last = column

    def _start_inner(
        self,
        inner: Box,
        box: Box,
        rows: np.ndarray,
        codes: np.ndarray,
        truths: np.ndarray,
        place: int,
    ) -> np.ndarray:
        """Cut `rows` of `inner` anew, for the columns from `place` on. False if hopeless."""
        part = Box(*(each[rows] for each in box))
        for later in self.columns[place:]:
            _confine(part, later, [ends[codes[:, later]] for ends in self._seen_ends[later]])
        is_possible = self.group.narrow(part, truths)
        inner.low[rows] = part.low
        inner.high[rows] = part.high
        return is_possible

    def _undoubted(self, box: Box, truths: np.ndarray, column: int) -> _Interval:
        """A column's interval, without the ends at which plain floating point would doubt a tie."""
        before = box.low[:, column].copy(), box.high[:, column].copy()
        for tie, wanted in zip(self.group.ties, truths.T, strict=True):
            if column in tie.columns and self.group.may_be_doubted(tie):
                self.group.trim(box, tie, wanted, column, doubts=True)
        interval = self._interval(box, column)
        box.low[:, column], box.high[:, column] = before
        return interval

    def _interval(self, box: Box, column: int) -> _Interval:
        """Its ends on the grid, or a single value where no point of the grid is inside."""
        grid = self.bins[column].column
        low = box.low[:, column]
        high = box.high[:, column]
        first, last = grid.at_least(low), grid.at_most(high)
        is_open = (low < high) & (first <= last) & (box.emptiness[:, column] != EMPTY)
        return np.where(is_open, first, low), np.where(is_open, last, low)

    def finished(self, box: Box, start: Box, truths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values that `box` was fixed to, and whether they are valid and inside `start`."""
        values = np.where(box.emptiness == EMPTY, np.nan, box.low)
        is_outside = ((values < start.low) | (values > start.high))[:, self.columns].any(axis=1)
        for column in (j for j in self.columns if not self.bins[j].column.scale):
            values[:, column] = self.bins[column].column.stored(values[:, column])
        return values, ~is_outside & self.group.agree(values, truths)

    def draw(
        self, codes: np.ndarray, within: Box, leeway: float, noise: Noise
    ) -> tuple[np.ndarray, np.ndarray]:
        """Values of the `columns` for rows of bins, and whether they are valid.

        `leeway` is the chance that a value comes from all that is allowed, and not the preferred.
        """
        values, valid = self._compact._draw(*self._cut(codes, within), leeway, noise)
        return values[:, self._compact.columns], valid

    @cached_property
    def _compact(self) -> "Steps":
        """The same steps over the group's own columns, which saves wide tables much work."""
        columns = self.group.columns
        order = [columns.index(column) for column in self.columns]
        return Steps(self.group.compact(), order, [self.runs[column] for column in columns])

    def _cut(self, codes: np.ndarray, box: Box) -> tuple[np.ndarray, Box]:
        """The arguments for `_compact`."""
        columns = self.group.columns
        switches = self.group.switches
        low, high, emptiness = (np.take(array, columns, axis=1) for array in box[:3])
        own = Box(low, high, emptiness, box.off_grid)
        return codes[:, [*columns, *switches[switches >= 0]]], own

    def _draw(
        self, codes: np.ndarray, within: Box, leeway: float, noise: Noise
    ) -> tuple[np.ndarray, np.ndarray]:
        start = self.box(codes, within)
        box = start.copy()

        def choose(fork: Fork, is_possible: np.ndarray) -> np.ndarray:
            ranks = np.cumsum(is_possible, axis=1)
            return (ranks > noise.random(len(codes))[:, None] * ranks[:, -1:]).argmax(axis=1)

        truths, _ = self._branched(codes, box, choose)
        for turn in self.turns(codes, box, truths):
            bins = self.bins[turn.column]
            uniforms = noise.random(len(codes))
            code = np.minimum(codes[:, turn.column], bins.n_filled - 1)
            prefers = bins.seen[code] & (noise.random(len(codes)) >= leeway)
            interval = np.where(prefers, turn.preferred, turn.allowed)
            values = interval[0].copy()
            rows = np.flatnonzero(interval[0] < interval[1])
            low, high = interval[:, rows]
            code = _stand_ins(bins, code[rows], low, high, turn.n_stand_ins)
            values[rows] = bins.draw(code, *bins.clipped(code, low, high), uniforms[rows])
            values = turn.past_taboos(turn.sieved(values, *interval), bins)
            box.low[:, turn.column] = box.high[:, turn.column] = values
        return self.finished(box, start, truths)

    def weigh(
        self, values: np.ndarray, codes: np.ndarray, within: Box, leeway: float
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """How likely `draw` is to give valid `values`, whose own bins are `codes`.

        For each column: its place, the probability (n_rows, n_bins) of its value given each bin,
        whether it was solved, and whether it was drawn. It is neither if its run is one value.
        """
        columns = self.group.columns
        for column, *rest in self._compact._weigh(
            values[:, columns], *self._cut(codes, within), leeway
        ):
            yield columns[column], *rest

    def _weigh(
        self, values: np.ndarray, codes: np.ndarray, within: Box, leeway: float
    ) -> Iterator[tuple]:
        box = self.box(codes, within)
        was_open = box.low < box.high

        def taken(fork: Fork, is_possible: np.ndarray) -> np.ndarray:
            return np.argmax([self.group.ties[x].truth(values) for x in fork.branches], axis=0)

        truths, of_branches = self._branched(codes, box, taken)
        for turn in self.turns(codes, box, truths):
            column = turn.column
            bins = self.bins[turn.column]
            runs = self.runs[column]
            cells = np.nan_to_num(values[:, column])
            weights = (runs == runs[codes[:, [column]]]).astype(np.float64)
            if column == self.columns[0]:
                weights *= of_branches[:, None]
            is_open = turn.allowed[0] < turn.allowed[1]
            if is_open.any():
                points = np.clip(bins.column.nearest(cells), *turn.allowed)
                points = points if bins.column.scale else np.clip(cells, *turn.allowed)
                share = bins.seen[: bins.n_filled] * (1 - leeway)
                chances = share * _chances(bins, turn, points, turn.preferred)
                rest = np.where(bins.seen[: bins.n_filled], leeway, 1)
                chances += rest * _chances(bins, turn, points, turn.allowed)
                weights[is_open, : bins.n_filled] *= chances[is_open]
            yield column, weights, ~is_open & was_open[:, column], is_open
            box.low[:, column] = box.high[:, column] = cells


def run_ends(bins: Bins, runs: np.ndarray, seen: bool = False) -> _Interval:
    """The ends of each bin's run; or of the bins in it that were `seen`, if any was."""
    filled = np.minimum(np.arange(len(runs)), bins.n_filled - 1)
    chosen = np.arange(bins.n_filled)
    if seen:
        has_seen = np.bincount(runs, bins.seen) > 0
        chosen = np.flatnonzero((bins.seen | ~has_seen[runs])[: bins.n_filled])
    first = np.searchsorted(runs[chosen], runs[filled])
    last = np.searchsorted(runs[chosen], runs[filled], "right") - 1
    return bins.low[chosen[first]], bins.high[chosen[last]]


def _confine(box: Box, column: int, ends: Sequence[np.ndarray]) -> None:
    """Cut the column's intervals to `ends`, where they are open and reach that far."""
    low, high = box.low[:, column], box.high[:, column]
    first, last = np.maximum(low, ends[0]), np.minimum(high, ends[1])
    rows = (low < high) & (first <= last)
    low[rows], high[rows] = first[rows], last[rows]


def _stand_ins(
    bins: Bins, codes: np.ndarray, low: np.ndarray, high: np.ndarray, n: int
) -> np.ndarray:
    """The `n` bins that stand in for `codes` between `low` and `high`. The arguments broadcast."""
    first, last = bins.codes(low), bins.codes(high)
    seen = np.flatnonzero(bins.seen[: bins.n_filled])
    if not len(seen):
        return np.clip(codes, first, last)
    least, most = np.searchsorted(seen, first), np.searchsorted(seen, last, "right") - 1
    rank = np.searchsorted(seen, codes)
    inside = np.where(
        codes < first,
        least + (least - rank - 1) % n,
        most - (rank - most - 1) % n,
    )
    inside = seen[np.clip(np.clip(inside, least, most), 0, len(seen) - 1)]
    stays = (least > most) | ((first <= codes) & (codes <= last))
    return np.where(stays, np.clip(codes, first, last), inside)


def _chances(bins: Bins, turn: Turn, values: np.ndarray, interval: _Interval) -> np.ndarray:
    """The probability (n_rows, n_filled) of each value, given each bin and the interval."""
    low, high = interval
    stand_ins = _stand_ins(
        bins, np.arange(bins.n_filled), low[:, None], high[:, None], turn.n_stand_ins
    )
    chances = np.zeros(stand_ins.shape)
    counts = np.ones(len(values), np.bool_)
    for sieve in turn.sieves:
        rows = sieve.rows
        counts[sieve.rows] = False
        shares = _shares(bins, sieve.sources(values, low, high), (low[rows], high[rows]))
        is_inside = ((low <= values) & (values <= high))[rows, None]
        chances[rows] = np.take_along_axis(shares, stand_ins[rows], 1) * is_inside
    for _ in range(1 + len(turn.taboos)):  # The taboos just below a value pass their mass to it.
        codes = bins.codes(values)
        first, last = bins.clipped(codes, low, high)
        total = np.maximum(bins.mass(codes, first, np.maximum(first, last)), TINY)
        share = np.where(first < last, np.exp(bins.log_mass(values)) / total, 1)
        share *= counts & (low <= values) & (values <= high)
        chances += share[:, None] * (stand_ins == codes[:, None])
        if turn.taboos:
            values = bins.column.nearest(values - bins.step)
            counts &= turn.is_taboo(values)
    return chances


def _shares(bins: Bins, part: _Interval, whole: _Interval) -> np.ndarray:
    """The probability (n_rows, n_filled) of `part`, given each bin and the `whole` interval."""
    codes = np.arange(bins.n_filled)
    shares = np.zeros((len(part[0]), bins.n_filled))
    rows, codes = np.nonzero(
        (bins.codes(part[0])[:, None] <= codes) & (codes <= bins.codes(part[1])[:, None])
    )
    (a, b), (first, last) = (
        bins.clipped(codes, low[rows], high[rows]) for low, high in (part, whole)
    )
    total = np.maximum(bins.mass(codes, first, np.maximum(first, last)), TINY)
    shares[rows, codes] = np.where(
        first < last, bins.mass(codes, a, np.maximum(a, b)) / total, 1
    ) * (a <= b)
    return shares
