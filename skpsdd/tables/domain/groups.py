"""Rows that belong together, and the columns that tell a row about the others of its group."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import evaluate
from skpsdd.tables.domain.columns.numbers import Sums, on_grid
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.rules.atoms import TRUE, UNKNOWN, Formula

# The kinds of derived column. Of a column: its cell in the row before, and its mean rank in the
# earlier rows. A term is a number or a truth that is totalled. Of a term: the group's total, and
# what is left of it before this row, and after. The turn counts the earlier rows.
PREVIOUS, MEAN, NUMBER_TERM, TRUTH_TERM = "previous", "mean", "number", "truth"
TOTAL, BEFORE, AFTER, TURN = "total", "before", "after", "turn"


@dataclass(frozen=True)
class Groups:
    """`numbers` has each row's group, from 0. `ranking` lists the rows by group and in turn."""

    numbers: np.ndarray
    ranking: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, order: np.ndarray) -> Self:
        return cls(np.unique(keys, return_inverse=True)[1], np.lexsort([order, keys]))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.numbers)

    @cached_property
    def firsts(self) -> np.ndarray:
        return self.ranking[np.cumsum(self.sizes) - self.sizes]

    @cached_property
    def previous(self) -> np.ndarray:
        """The row before each, or -1."""
        previous = np.empty(len(self.numbers), np.int64)
        previous[self.ranking] = np.roll(self.ranking, 1)
        previous[self.firsts] = -1
        return previous

    @cached_property
    def later_turns(self) -> list[np.ndarray]:
        """The second rows of all groups, then the third, and so on."""
        turns = np.arange(len(self.ranking)) - np.repeat(
            np.cumsum(self.sizes) - self.sizes, self.sizes
        )
        rows = self.ranking[np.argsort(turns, kind="stable")]
        return np.split(rows, np.cumsum(np.bincount(turns))[:-1])[1:]

    def spread(self, flags: np.ndarray) -> np.ndarray:
        """Whether any row of each row's group is flagged."""
        return np.bincount(self.numbers, flags)[self.numbers] > 0

    def first_known(self, cells: np.ndarray, is_known: np.ndarray) -> np.ndarray:
        """For each row, the first of its group's `cells` that is known; else NaN."""
        rows = self.ranking[is_known[self.ranking]]
        groups, first = np.unique(self.numbers[rows], return_index=True)
        found = np.full(len(self.sizes), np.nan)
        found[groups] = cells[rows[first]]
        return found[self.numbers]


class Derived(NamedTuple):
    kind: str
    source: int = -1  # The column that it is of.
    tree: Node | None = None  # What a term computes.
    # Of a mean: some values (n,) and their ranks from 0 to 1; and the rows that its start is worth.
    ranking: tuple[np.ndarray, np.ndarray, float] | None = None


@dataclass(frozen=True)
class Wide:
    """A long table's columns, and after them the `derived` ones. Each comes after its sources."""

    schema: Schema
    derived: dict[int, Derived]  # By their places.

    @property
    def n_own(self) -> int:
        return len(self.schema.columns) - len(self.derived)

    def places(self, *kinds: str) -> list[int]:
        return [place for place, each in self.derived.items() if each.kind in kinds]

    def place(self, kind: str, source: int) -> int:
        return next(j for j, each in self.derived.items() if each[:2] == (kind, source))

    def extended(self, rows: Observed, groups: Groups) -> Observed:
        """The table's rows, with the derived columns. A total over a hole is a hole."""
        padding = [(0, 0), (0, len(self.derived))]
        wide = Observed(
            np.pad(rows.values, padding, constant_values=np.nan), np.pad(rows.holes, padding)
        )
        values, holes = wide
        values[:, self.places(TURN)] = 0
        for turn in groups.later_turns:
            values[turn], holes[turn] = self._after(
                wide.take(groups.previous[turn]), wide.take(turn)
            )
        terms = self.places(NUMBER_TERM, TRUTH_TERM)
        for place in terms:
            values[:, place] = self._term(self.derived[place], wide)
        for place in self.places(TOTAL):
            term = self.derived[place].source
            before, after = self._left(term, values[:, term], groups)
            values[:, [self.place(BEFORE, term), self.place(AFTER, term)]] = np.c_[before, after]
            values[:, place] = before[groups.firsts][groups.numbers]
        sums = [*terms, *self.places(TOTAL, BEFORE, AFTER)]
        holes[:, sums] = np.isnan(values[:, sums])
        return wide

    def following(self, rows: Observed, kept: Iterable[int]) -> Observed:
        """What is known of the row after each of these: the `kept` columns, and its context."""
        new = Observed(np.full(rows.values.shape, np.nan), np.ones(rows.values.shape, np.bool_))
        sources = {j: j for j in [*kept, *self.places(TOTAL)]}
        sources |= {j: self.place(AFTER, self.derived[j].source) for j in self.places(BEFORE)}
        for cells, old in zip(new, rows, strict=True):
            cells[:, list(sources)] = old[:, list(sources.values())]
        return self._after(rows, new)

    def _after(self, earlier: Observed, rows: Observed) -> Observed:
        """The `rows`, with the columns filled in that tell of the `earlier` one of each."""
        values, holes = rows
        for place in self.places(TURN):
            values[:, place] = n_earlier = earlier.values[:, place] + 1
            holes[:, place] = False
        for place in self.places(PREVIOUS):
            for cells, old in zip(rows, earlier, strict=True):
                cells[:, place] = old[:, self.derived[place].source]
        for place in self.places(MEAN):  # An empty cell counts as the mean so far.
            _, source, _, ranking = self.derived[place]
            assert ranking is not None
            knots, ranks, n_prior = ranking
            mean = np.where(n_earlier == 1, 0.5, earlier.values[:, place])
            cells = earlier.values[:, source]
            change = np.where(np.isnan(cells), 0, np.interp(cells, knots, ranks) - mean)
            values[:, place] = mean + change / (n_earlier + n_prior)
            holes[:, place] = False
        return rows

    def _term(self, term: Derived, rows: Observed) -> np.ndarray:
        assert term.tree is not None
        if term.kind == NUMBER_TERM:
            return evaluate(term.tree, rows.values)
        formula = Formula(term.tree, "")
        truth = formula.truth(*rows)
        return np.where(
            (truth == UNKNOWN) & rows.has_holes_in(formula.columns), np.nan, truth == TRUE
        )

    def _left(self, term: int, cells: np.ndarray, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
        """The sum of a term's `cells` over the rows from each on, and over those after it."""
        column = self.schema.columns[self.place(BEFORE, term)]

        def tidied(sums: np.ndarray) -> np.ndarray:
            is_near = column.scale and on_grid(sums, column.scale, "float64")
            return np.where(is_near, column.nearest(sums), sums)

        after = np.zeros(len(cells))
        for turn in reversed(groups.later_turns):
            after[groups.previous[turn]] = tidied(after[turn] + cells[turn])
        before = tidied(after + cells)
        if isinstance(column, Sums):
            sizes = np.bincount(groups.numbers, np.abs(cells))
            before[groups.firsts] = column.tidied(before[groups.firsts], sizes)
        return before, after
