"""Moving a value to the nearest one that has the phases which were fixed before it."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from skpsdd.data.typed import clocks
from skpsdd.data.typed.cells import MICROSECONDS, zone_of
from skpsdd.tables.domain.columns.base import Bins, Column
from skpsdd.tables.domain.hidden import Phase
from skpsdd.tables.domain.rules.atoms import Tie
from skpsdd.tables.domain.ties.linear import FILLED
from skpsdd.tables.domain.ties.narrowing import FIRM, Box, Group, is_last

_RADIX = 32  # More than any part of a date has values.
_NEAR = np.arange(-2, 3)  # Enough for a neighbour on each side, even where the clocks skip one.


class Sieve(NamedTuple):
    """In `rows`, the column with the `phases` is `sign` times the value, plus a shift."""

    rows: np.ndarray
    column: Column
    phases: Sequence[Phase]
    fixed: np.ndarray  # (len(rows), n_columns): the values so far.
    sign: float
    shifts: np.ndarray  # In steps.

    def moved(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The nearest values between `low` and `high` that pass. Without any, a value stays."""
        points, passing = self._around(values, low, high)
        # Of two that are equally near, the lower wins.
        distances = np.nan_to_num(np.abs(passing - points[:, None] + 0.25), nan=np.inf)
        best = passing[np.arange(len(points)), distances.argmin(axis=1)]
        result = values.copy()
        result[self.rows] = np.where(np.isnan(best), points, best) / self.column.scale
        return result

    def sources(
        self, values: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For `rows`, the ends of the interval that is `moved` to each of the `values`."""
        points, passing = self._around(values, low, high)
        before = np.where(passing < points[:, None], passing, -np.inf).max(axis=1)
        after = np.where(passing > points[:, None], passing, np.inf).min(axis=1)
        first, last = np.floor((before + points) / 2) + 1, np.floor((after + points) / 2)
        scale = self.column.scale
        rows = self.rows
        return np.maximum(first / scale, low[rows]), np.minimum(last / scale, high[rows])

    def _around(
        self, values: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values in steps, and for each some that pass, its neighbours among them, or NaN."""
        points, low, high = (np.rint(x[self.rows] * self.column.scale) for x in (values, low, high))
        passing = self._passing(self.sign * points + self.shifts)
        passing = self.sign * (passing - self.shifts[:, None])
        is_inside = (low[:, None] <= passing) & (passing <= high[:, None])
        return points, np.where(is_inside, passing, np.nan)

    def _passing(self, points: np.ndarray) -> np.ndarray:
        """Points near `points` of the column that has the phases."""
        scale = self.column.scale
        call = self.phases[0].expression
        wanted = {phase.expression.value: self.fixed[:, phase.place] for phase in self.phases}
        if call.value == "%":
            period = np.rint(float(call.args[1].value) * scale)
            rest = np.rint(wanted["%"] * scale)
            return ((points // period)[:, None] + _NEAR) * period + rest[:, None]
        hours = wanted.pop("time", np.zeros(len(points)))[:, None]
        days = points / scale
        if call.args[0].op != "wall":
            return _days_near(np.floor(days), wanted) * scale + np.rint(hours * (scale / 24))
        zone = zone_of(call.args[0].value)
        days = _days_near(np.floor(clocks.to_wall(days, zone)), wanted)
        wall = clocks.shifted(days, np.rint(hours * (MICROSECONDS / 24)))
        found = []
        for side in (-1, 1):  # The clocks may show a time twice, or never.
            offsets = clocks.offsets(wall + side, zone)
            times = clocks.shifted(wall, -offsets)
            is_real = (clocks.offsets(times, zone) == offsets) & (
                self.column.nearest(times) == times
            )
            found.append(np.where(is_real, np.rint(times * scale), np.nan))
        return np.hstack(found)


@cache
def _days_by_key(names: tuple[str, ...]) -> tuple[np.ndarray, int]:
    """The days of one period, each plus the period times the key of its phases; and the period."""
    period = clocks.CALENDAR_DAYS if set(names) - {"weekday"} else 7
    days = np.arange(float(period))
    keys = 0
    for name in names:
        keys = keys * _RADIX + clocks.CALENDAR[name](days)
    return np.sort(keys * period + days), period


def _days_near(days: np.ndarray, wanted: dict[str, np.ndarray]) -> np.ndarray:
    """For each of `days`, some before and after it that have the `wanted` phases; or NaN."""
    (table, period) = _days_by_key(tuple(wanted))
    keys = np.zeros(len(days))
    for phases in wanted.values():
        keys = keys * _RADIX + phases
    start = keys[:, None] * period
    first, end = np.searchsorted(table, start), np.searchsorted(table, start + period)
    n_periods, day = np.divmod(days[:, None], period)
    ranks = np.searchsorted(table, start + day) - first + _NEAR
    more, rank = np.divmod(ranks, np.maximum(end - first, 1))
    found = (n_periods + more) * period + table[np.minimum(first + rank, len(table) - 1)] - start
    return np.where(end > first, found, np.nan)


def sieves(group: Group, column: int, fixed: Sequence[int], box: Box) -> Iterator[Sieve]:
    """Those for the turn of `column`, after the `fixed` ones. No two share a row.

    They are for its own phases, or for those of a column that an equation then solves for.
    """
    bins = group.bins
    is_open = box.low[:, column] < box.high[:, column]
    is_open &= box.emptiness[:, column] == FILLED
    ready = [phase for phase in group.phases if phase.place in fixed]
    for owner in sorted({phase.terms[0] for phase in ready}, key=lambda j: (j != column, j)):
        phases = [phase for phase in ready if phase.terms[0] == owner]
        for rows, sign, shifts in _links(group, column, owner, box):
            if len(rows := np.flatnonzero(rows & is_open)):
                is_open[rows] = False
                yield Sieve(rows, bins[owner].column, phases, box.low[rows], sign, shifts[rows])


def _links(
    group: Group, column: int, owner: int, box: Box
) -> Iterator[tuple[np.ndarray, float, np.ndarray]]:
    """A flag on the rows in which `column` determines `owner`, and the sign and shifts of that."""
    bins = group.bins
    if owner == column:
        yield np.ones(len(box.low), np.bool_), 1.0, np.zeros(len(box.low))
        return
    for tie, switch in zip(group.ties, group.switches, strict=True):
        is_firm = tie.op == "==" and switch == FIRM and {column, owner} <= set(tie.columns)
        if is_firm and tie.coefficients and (sign := moves_with(tie, column, owner, bins)):
            terms = dict(zip(tie.columns, tie.coefficients, strict=True))
            rest = [c * box.low[:, j] for j, c in terms.items() if j not in (column, owner)]
            shifts = -sum(rest, np.full(len(box.low), tie.constant)) / terms[owner]
            yield is_last(box, tie, column, owner), sign, np.rint(shifts * bins[owner].column.scale)


def moves_with(tie: Tie, term: int, place: int, bins: Sequence[Bins]) -> float:
    """1 or -1 if a step of `term` moves the column at `place` by a step of its own; else 0."""
    coefficients = dict(zip(tie.columns, tie.coefficients or (), strict=True))
    ratio = -coefficients[term] / coefficients[place]
    is_alike = bins[term].column.scale == bins[place].column.scale
    return ratio if abs(ratio) == 1 and is_alike else 0.0
