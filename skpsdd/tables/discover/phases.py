"""Phases: the weekday, month, day or time of a date, and the remainder of a number.

Bins are intervals, and cannot tell Mondays from Sundays. So a phase is one more column, hidden from
the user; see `Phase`.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, xlogy

from skpsdd.data.census import Census
from skpsdd.data.distinct import shuffled_distinct
from skpsdd.data.typed.cells import DATE, Dtype
from skpsdd.data.typed.clocks import CYCLES
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import evaluate
from skpsdd.tables.discover.bins import bins_for
from skpsdd.tables.discover.columns import ticks_per_day
from skpsdd.tables.domain.columns.base import Bins, Column
from skpsdd.tables.domain.columns.numbers import Cycle
from skpsdd.tables.domain.hidden import Hidden, Phase, in_phases
from skpsdd.tables.domain.rules.atoms import Tie, atoms_of, ties_in
from skpsdd.tables.domain.rules.comparisons import on_wall_clock
from skpsdd.tables.domain.rules.translation import thresholds
from skpsdd.tables.domain.ties.sieves import moves_with

_N_JUDGED, _N_REDRAWS = 5_000, 4  # Rows, and draws from the bins of each that they are set against.
# A phase is learnt if the draws differ from the rows by so many nats for each, and if chance would
# do that less often than this. Lower bars turn more queries on dates into estimates.
_LEAST_GAIN, _BY_CHANCE = 0.005, 1e-4
_N_GROUPS = 4  # Of another column's bins, in which the phase's dependence on it is judged.
_WIDE = 1.5  # Periods that the middle half of a term spans, if a move by half a period is harmless.
_N_KINDS = 32  # More than any part of a date has values. A remainder is judged in so many parts.
_MOST_CUTS = 60  # A remainder with more values gets bins as any number does.


def find_phases(
    bins: Sequence[Bins],
    conjuncts: list[Node],
    equations: Sequence[Tie],
    values: np.ndarray,
    census: Census,
) -> tuple[dict[Hidden, Bins], list[Node]]:
    """The phases that the rules name or the rows show; and the rules in terms of those.

    `bins` and `values` include the gaps, and `equations` are the linear ones that always hold.
    """
    ties = ties_in(conjuncts)
    named = [node for tie in ties for node in tie.difference.walk() if node.op == "call"]
    judge = _Judge(bins, values, census.repeats)
    columns = [each.column for each in bins]
    phases = []
    for place in (j for j, each in enumerate(bins) if each.column.scale and not each.is_discrete):
        for call in _calls(columns[place], place, named, judge, values[:, place]):
            leads = judge.should_lead(call, place, equations)
            phases.append(Phase(len(columns), (place,), call, leads))
            columns.append(_cycle(call, columns[place]))
    conjuncts = [in_phases(tree, phases, columns) for tree in conjuncts]
    atoms = [atom for tree in conjuncts for atom in atoms_of(tree)]
    found: dict[Hidden, Bins] = {}
    for phase in phases:
        column = columns[phase.place]
        cuts = np.r_[thresholds(atoms, phase.place), _even_cuts(phase, column)]
        found[phase] = bins_for(column, evaluate(phase.expression, values), census, cuts)
    return found, conjuncts


def _even_cuts(phase: Phase, column: Column) -> np.ndarray:
    """Edges between all values of a phase, or between all hours; none if those are many."""
    least, greatest = column.limits
    step = 1 if phase.expression.value == "time" else 1 / column.scale
    n_cuts = round((greatest - least) / step)
    points = least + step * np.arange(1, n_cuts + 1 if n_cuts <= _MOST_CUTS else 0)
    return column.nearest(points) - 0.5 / column.scale


def _calls(
    column: Column, place: int, named: list[Node], judge: "_Judge", cells: np.ndarray
) -> list[Node]:
    """The expressions of a column's phases. `named` are all calls in the rules."""
    itself = Node("column", value=place)
    if column.kind != DATE:
        calls = (c for c in named if c.value == "%" and c.args[0] == itself)
        moduli = (call for call in calls if call.args[1].op == "number")
        # One for a column, whose modulus is a few whole steps.
        steps = {call: call.args[1].value * int(column.scale) for call in moduli}
        return [call for call, n in steps.items() if n > 1 and n % 1 == 0][:1]
    wall = on_wall_clock(itself, column)
    of = {name: Node("call", (wall,), name) for name in CYCLES}
    chosen = [of[name] for name in ("weekday", "day", "month") if of[name] in named]
    # Not both: a weekday and a day of the month meet so seldom that dates would move by months.
    gain, name = max(
        (judge.gain(of[name], place), name) for name in ("weekday", "day", "days_left")
    )
    if gain and of["weekday"] not in chosen and of["day"] not in chosen:
        chosen.append(of[name])
        if name != "weekday" and of["month"] not in chosen and judge.gain(of["month"], place):
            chosen.append(of["month"])  # As for quarters.
    if column.scale == 1:
        return chosen if wall == itself else []
    if not (chosen or of["hour"] in named or judge.gain(of["hour"], place)):
        return []
    # A zone may be half an hour off the column's grid.
    times = evaluate(wall, np.tile(cells[~np.isnan(cells), None], place + 1))
    scale = max(ticks_per_day(times), column.scale)
    return [*chosen, Node("call", (wall, Node("number", value=Fraction(scale))), "time")]


def _cycle(call: Node, column: Column) -> Cycle:
    if call.value == "%":
        scale = column.scale
        least, greatest = 0, float(call.args[1].value) - 1 / scale
    elif call.value == "time":
        scale = float(call.args[1].value) / 24
        least, greatest = 0, 24 - 1 / scale
    else:
        scale = 1.0
        least, greatest, _ = CYCLES[call.value]
    return Cycle(
        name=f"{call.value} of {column.name}",
        dtype=Dtype("float64", numbers="float64"),
        scale=scale,
        may_be_empty=column.may_be_empty,
        least=float(least),
        greatest=round(greatest * scale) / scale,
    )


class _Judge:
    """Compares the phases of the rows with those of values drawn again from their bins."""

    def __init__(self, bins: Sequence[Bins], values: np.ndarray, repeats: np.ndarray) -> None:
        self.bins = bins
        self._rows = (values, repeats)

    @cached_property
    def values(self) -> np.ndarray:
        """Some of the rows, with their copies."""
        first, repeats = shuffled_distinct(*self._rows)
        rows = self._rows[0][first]
        copies = np.clip(np.rint(repeats), 1, max(_N_JUDGED // len(rows), 1)).astype(np.int64)
        return np.repeat(rows[:_N_JUDGED], copies[:_N_JUDGED], axis=0)

    def gain(self, call: Node, place: int) -> float:
        """In nats for each row, alone or given one other column; 0 if that may be chance."""
        rows = self.values[~np.isnan(self.values[:, place])]
        return self._gain(call, rows, self._redrawn(rows, place), list(self._groups(rows, place)))

    def should_lead(self, call: Node, place: int, equations: Sequence[Tie]) -> bool:
        """Whether the column may be solved from a term that blurs the phase, and can be moved."""
        period = float(call.args[1].value) if call.value == "%" else CYCLES[call.value][2]
        verdicts = []
        for tie in (tie for tie in equations if place in tie.columns):
            rows = self.values[~np.isnan(self.values[:, tie.columns]).any(axis=1)]
            if not len(rows):
                continue
            spreads = np.subtract(*np.quantile(rows, [0.75, 0.25], axis=0))
            term = min((j for j in tie.columns if j != place), key=spreads.__getitem__)
            sign = moves_with(tie, term, place, self.bins)
            if not sign or spreads[term] < _WIDE * period:
                return False
            drawn = self._redrawn(rows, term)
            drawn[:, place] += sign * (drawn[:, term] - np.repeat(rows[:, term], _N_REDRAWS))
            drawn[:, place] = self.bins[place].column.nearest(drawn[:, place])
            verdicts.append(self._gain(call, rows, drawn, [np.zeros(len(rows), np.int64)]) > 0)
        return any(verdicts)

    def _redrawn(self, rows: np.ndarray, place: int) -> np.ndarray:
        drawn = np.repeat(rows, _N_REDRAWS, axis=0)
        bins = self.bins[place]
        codes = bins.codes(drawn[:, place])
        uniforms = np.random.default_rng(0).random(len(drawn))
        drawn[:, place] = bins.draw(codes, bins.low[codes], bins.high[codes], uniforms)
        return drawn

    def _groups(self, rows: np.ndarray, place: int) -> Iterator[np.ndarray]:
        """Ways to divide the rows: not at all, and by each column that is not a time."""
        yield np.zeros(len(rows), np.int64)
        for j, bins in enumerate(self.bins):
            if j != place and bins.column.kind != DATE and len(rows):
                codes = bins.codes(rows[:, j]) + 1
                below = np.cumsum(np.bincount(codes)) - np.bincount(codes) / 2
                is_few = len(np.unique(codes)) <= 2 * _N_GROUPS
                yield codes if is_few else (below[codes] / len(rows) * _N_GROUPS).astype(np.int64)

    def _gain(self, call: Node, rows: np.ndarray, drawn: np.ndarray, ways: list) -> float:
        """By a G-test of two samples, in the way to divide the rows that tells them apart best."""
        phases = np.r_[evaluate(call, rows), evaluate(call, drawn)]
        phases = (
            phases / float(call.args[1].value) * (_N_KINDS - 1) if call.value == "%" else phases
        )
        shares = np.array([[1], [_N_REDRAWS]]) / (1 + _N_REDRAWS)
        best = 0.0
        if not len(rows):
            return best
        phases = phases.astype(np.int64)
        # Where nearly all rows have one phase, asking only for that one is the keener test.
        is_usual = phases == np.bincount(phases[len(rows) :]).argmax()
        for groups, kinds in [(ways[0], is_usual), *((groups, phases) for groups in ways)]:
            keys = np.r_[groups, np.repeat(groups, _N_REDRAWS)] * _N_KINDS + kinds
            cells, inverse = np.unique(keys, return_inverse=True)
            counts = [np.bincount(x, None, len(cells)) for x in np.split(inverse, [len(rows)])]
            nats = xlogy(counts, counts / (shares * np.sum(counts, axis=0))).sum()
            freedom = len(cells) - len(np.unique(groups))
            if chdtrc(max(freedom, 1), 2 * nats) * len(ways) < _BY_CHANCE:
                best = max(best, (nats - freedom / 2) / len(rows))
        return best if best >= _LEAST_GAIN else 0.0
