"""Columns that comparisons tie together, and narrowing their intervals.

Each column has an interval in each row. Every tie narrows the intervals of its columns by what the
others can do at most. A value from a narrowed interval can nearly always be completed, so that the
last column of an equation is left with its solution.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from skpsdd.logic.numbers.expressions import columns_of, evaluate
from skpsdd.logic.numbers.intervals import column_bounds
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.hidden import Phase
from skpsdd.tables.domain.rules.atoms import FALSE, TRUE, UNKNOWN, Tie
from skpsdd.tables.domain.ties.forks import Fork, branches_of
from skpsdd.tables.domain.ties.linear import FILLED, HalfSpaces

SWITCH_TRUTHS = np.array([FALSE, TRUE, UNKNOWN])  # What the bins of a tie's switch stand for.
FIRM, BRANCH = -1, -2  # In place of a switch: for a tie that always holds, and for a branch.
_SLACK = 1e4  # Times a tie's tolerance: the error of a bound that has passed through functions.
_LEAST_ERROR, _MOST_ERROR = 1e-6, 0.4  # That error on a grid, in its steps.


class Tuning(NamedTuple):
    """The numbers that shape the distribution of tied values. A model keeps those of its fit."""

    leeway: float  # The chance that a value may lie outside the range of training.
    n_stand_ins: int  # The bins at the near end of an interval that take turns for those outside.
    n_passes: int  # Of narrowing, over the ties that are not linear.
    n_sweeps: int  # And at most over the linear ones.
    n_implied: int  # The most equations that are derived from the linear ones.


class Box(NamedTuple):
    """What is known of each row. The first three have the shape (n_rows, n_columns)."""

    low: np.ndarray
    high: np.ndarray
    emptiness: np.ndarray  # FILLED, MAYBE_EMPTY or EMPTY. An interval is for a cell that is filled.
    off_grid: np.ndarray  # (n_rows,): a cell has more decimals than training, so others may too.

    @classmethod
    def everything(cls, bins: Sequence[Bins], n_rows: int) -> "Box":
        """Filled cells, of which nothing else is known."""
        low = np.tile([each.low[0] for each in bins], (n_rows, 1))
        high = np.tile([each.high[-1] for each in bins], (n_rows, 1))
        return cls(low, high, np.full(low.shape, FILLED, np.int8), np.zeros(n_rows, np.bool_))

    def copy(self) -> "Box":
        return self._replace(low=self.low.copy(), high=self.high.copy())


class Group:
    """Ties that share columns. Each comes with its switch."""

    def __init__(
        self,
        ties: Sequence[tuple[Tie, int]],
        bins: Sequence[Bins],
        phases: Sequence[Phase],
        tuning: Tuning,
        forks: Sequence[Fork] = (),
    ) -> None:
        self.forks = forks
        self.ties = [tie for tie, _ in ties]
        self.switches = np.array([switch for _, switch in ties])
        self.bins = bins
        self.tuning = tuning
        self.columns = sorted({column for tie in self.ties for column in tie.columns})
        self.phases = [x for x in phases if {x.place, *x.terms} <= set(self.columns)]
        self.half_spaces = HalfSpaces(self.ties, len(bins), tuning.n_sweeps, tuning.n_implied)
        self._scales = np.array([each.column.scale for each in bins])
        self._is_whole = np.array([each.column.is_whole for each in bins])

    def compact(self) -> "Group":
        """The group with its columns numbered from 0, and its switches after them."""
        places = {column: place for place, column in enumerate(self.columns)}
        switches = np.where(
            self.switches < 0, self.switches, len(places) + np.cumsum(self.switches >= 0) - 1
        )
        ties = [tie.renumbered(places) for tie in self.ties]
        bins = [self.bins[column] for column in self.columns]
        phases = [phase.renumbered(places) for phase in self.phases]
        forks = [x._replace(inside=[places[j] for j in x.inside]) for x in self.forks]
        pairs = list(zip(ties, switches.tolist(), strict=True))
        return Group(pairs, bins, phases, self.tuning, forks)

    def forked(self) -> "Group":
        """The group with the branches of its equations among its ties."""
        pairs = list(zip(self.ties, self.switches.tolist(), strict=True))
        forks = []
        for number, tie in enumerate(self.ties):
            for branches, inside in branches_of(tie, [each.column for each in self.bins]):
                forks.append(Fork(number, [len(pairs) + i for i in range(len(branches))], inside))
                pairs += [(branch, BRANCH) for branch in branches]
        return Group(pairs, self.bins, self.phases, self.tuning, forks) if forks else self

    @property
    def usual_truths(self) -> np.ndarray:
        """That of each tie before any switch or branch is chosen."""
        return np.where(self.switches == FIRM, TRUE, UNKNOWN)

    def truths(self, codes: np.ndarray) -> np.ndarray:
        """The truth (n_rows, n_ties) that each tie must have, given complete rows of bins."""
        switched = SWITCH_TRUTHS[np.where(self.switches < 0, 0, codes[:, self.switches.clip(0)])]
        return np.where(self.switches < 0, self.usual_truths, switched)

    def agree(self, values: np.ndarray, truths: np.ndarray) -> np.ndarray:
        """Whether no tie has the opposite of its truth."""
        fine = np.ones(len(values), np.bool_)
        for tie, wanted in zip(self.ties, truths.T, strict=True):
            fine &= np.abs(tie.truth(values) - wanted) < 1
        return fine

    def scales(self, box: Box) -> np.ndarray:
        """The grid (n_rows, n_columns) that each cell keeps to."""
        return np.where(box.off_grid[:, None] & ~self._is_whole, 0.0, self._scales)

    def narrow(self, box: Box, truths: np.ndarray) -> np.ndarray:
        """Narrow `box` in place, by the ties whose truth is known. False for a hopeless row."""
        return self.narrower(box, truths)(box, None)

    def narrower(self, box: Box, truths: np.ndarray) -> Callable[[Box, int | None], np.ndarray]:
        """`narrow` for any part of `box`. It may be told the one column that has since changed."""
        active = self.half_spaces.active(box.emptiness, truths)
        # Half-spaces have no full hold on ties that are not linear, nor on a != b.
        others = [
            (tie, wanted)
            for tie, wanted in zip(self.ties, truths.T, strict=True)
            if tie.coefficients is None or (tie.op == "==" and (wanted == FALSE).any())
        ]
        return partial(self._narrow, active, self.scales(box), others)

    def _narrow(
        self, active: np.ndarray, scales: np.ndarray, others: list, box: Box, changed: int | None
    ) -> np.ndarray:
        possible = self.half_spaces.narrow(active, scales, box, changed)
        for _ in range(self.tuning.n_passes if others else 0):
            before = box.low[:, self.columns], box.high[:, self.columns]
            for tie, wanted in others:
                if tie.coefficients is None:
                    self._solve_last(box, tie, wanted, scales)
                if tie.coefficients is None and not tie.is_banded:
                    possible &= self._narrow_curved(box, tie, wanted, scales)
                for column in _last_open(box, tie):
                    self.trim(box, tie, wanted, column, doubts=False)
            if np.array_equal(before, (box.low[:, self.columns], box.high[:, self.columns])):
                break
            possible &= self.half_spaces.narrow(active, scales, box)
        for tie, wanted in others:
            fixed = ((box.low == box.high) & (box.emptiness == FILLED))[:, tie.columns].all(axis=1)
            rows = fixed & (wanted != UNKNOWN)
            possible[rows] &= tie.truth(box.low[rows]) == wanted[rows]
        return possible

    def trim(self, box: Box, tie: Tie, wanted: np.ndarray, column: int, doubts: bool) -> None:
        """Where `column` is the last open one of `tie`, drop the ends at which that fails.

        With `doubts`, drop those that plain floating point would call wrong instead.
        """
        grid = self.bins[column].column
        if not grid.scale:
            return
        for ends, direction in ((box.low, 1), (box.high, -1)):
            rows = np.flatnonzero(is_last(box, tie, column) & (wanted != UNKNOWN) & ~box.off_grid)
            values = box.low[rows]
            values[:, column] = ends[rows, column]
            if doubts:
                rows = rows[tie.is_doubtful(values, self._stored(values, tie))]
            else:
                rows = rows[tie.truth(values) != wanted[rows]]
            ends[rows, column] = grid.nearest(ends[rows, column] + direction / grid.scale)

    def may_be_doubted(self, tie: Tie) -> bool:
        """Whether plain floating point on a table's cells can disagree with the tie."""
        types = {self.bins[column].column.dtype.numbers for column in tie.columns}
        return bool(tie.tolerance) or ("float32" in types and len(types) > 1)

    def _stored(self, values: np.ndarray, tie: Tie) -> np.ndarray:
        stored = values.copy()
        for column in tie.columns:
            stored[:, column] = self.bins[column].column.stored(values[:, column])
        return stored

    def taboos(self, box: Box, truths: np.ndarray, column: int) -> Iterator[np.ndarray]:
        """For each linear ``!=``, the one point of its grid that `column` must avoid, or NaN."""
        grid = self.bins[column].column
        for tie, wanted in zip(self.ties, truths.T, strict=True):
            if tie.op == "==" and tie.coefficients and grid.scale and column in tie.columns:
                rows = np.flatnonzero(is_last(box, tie, column) & (wanted == FALSE))
                if len(rows):
                    values = box.low[rows]
                    taboo = np.full(len(wanted), np.nan)
                    values[:, column] = grid.nearest(roots(tie, column, box.low[rows]))
                    taboo[rows] = np.where(tie.truth(values) == TRUE, values[:, column], np.nan)
                    yield taboo

    def _solve_last(self, box: Box, tie: Tie, wanted: np.ndarray, scales: np.ndarray) -> None:
        """Solve an equation for its last open column, if it is a straight line in that."""
        for column in (j for j in _last_open(box, tie) if j in tie.solvable):
            rows = np.flatnonzero(is_last(box, tie, column) & (wanted == TRUE))
            found = roots(tie, column, box.low[rows])
            rows = rows[np.isfinite(found)]
            found = found[np.isfinite(found)]
            grid = self.bins[column].column
            is_free = (scales[rows, column] == 0) & bool(grid.scale)
            found = np.where(is_free, found, grid.nearest(np.clip(found, *grid.limits)))
            # A root outside the interval fails the tie once it is moved inside.
            found = np.clip(found, box.low[rows, column], box.high[rows, column])
            box.low[rows, column] = box.high[rows, column] = found

    def _narrow_curved(
        self, box: Box, tie: Tie, wanted: np.ndarray, scales: np.ndarray
    ) -> np.ndarray:
        """Narrow by interval arithmetic. False for a hopeless row."""
        holds = wanted == TRUE
        applies = (wanted != UNKNOWN) & ~box.emptiness[:, tie.columns].any(axis=1)
        least = np.where(holds & (tie.op != "=="), -np.inf, 0)
        target = (least, np.where(holds, 0, np.inf))
        applies = applies & (holds | (tie.op != "=="))
        possible = np.ones(len(wanted), np.bool_)
        for column, (least, most) in column_bounds(tie.difference, target, box.low, box.high):
            low = box.low[:, column]
            high = box.high[:, column]
            scale = scales[:, column]
            least, most = np.fmax(low, least), np.fmin(high, most)
            with np.errstate(all="ignore"):
                error = _SLACK * tie.tolerance * np.minimum(np.abs(least), np.abs(most))
                error = np.where(
                    scale > 0, np.clip(error, _LEAST_ERROR / scale, _MOST_ERROR / scale), error
                )
                first = np.where(scale > 0, np.ceil((least - error) * scale) / scale, least)
                last = np.where(scale > 0, np.floor((most + error) * scale) / scale, most)
            rows = applies & (low < high)
            possible &= ~rows | (first <= last + np.where(scale > 0, 0, error))
            first = np.clip(first, low, high)
            low[rows], high[rows] = first[rows] + 0.0, np.clip(last, first, high)[rows] + 0.0
        return possible


def _last_open(box: Box, tie: Tie) -> list[int]:
    """The columns that in some row are the only open one of the tie."""
    is_open = box.low[:, tie.columns] < box.high[:, tie.columns]
    return list(compress(tie.columns, is_open[is_open.sum(axis=1) == 1].any(axis=0).tolist()))


def is_last(box: Box, tie: Tie, *last: int) -> np.ndarray:
    """Whether the tie's cells are filled, and the `last` columns alone are open among them."""
    columns = list(tie.columns)
    is_open = box.low[:, columns] < box.high[:, columns]
    are_alone = (is_open == np.isin(columns, last)).all(axis=1)
    return np.asarray(are_alone & ~box.emptiness[:, columns].any(axis=1))


def roots(tie: Tie, column: int, values: np.ndarray) -> np.ndarray:
    """Where the sides are equal along `column`, in which their difference is a straight line."""
    for side, other in ((tie.left, tie.right), (tie.right, tie.left)):
        if (side.op, side.value) == ("column", column) and column not in columns_of(other):
            return evaluate(other, values)
    values[:, column] = 0
    at_zero = evaluate(tie.difference, values).copy()
    values[:, column] = 1
    with np.errstate(all="ignore"):
        for _ in range(2):  # The second secant is long enough to keep all the digits.
            rough = values[:, column] * at_zero / (at_zero - evaluate(tie.difference, values))
            values[:, column] = np.where(rough == 0, 1, rough)
    return rough
