"""The rows that a table can have: its columns, their bins, and the rules over both.

A circuit has a column for each of the table's, and after those a *bit* for each tie that need not
always hold. Its three bins say that the tie is false, true or unknown.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.repeats import as_repeats
from skpsdd.data.typed.column import Column
from skpsdd.data.typed.schema import Schema
from skpsdd.structure.network.bins import Layout
from skpsdd.structure.network.conditions import (
    Condition,
    all_of,
    among,
    any_of,
    classes,
    conjuncts,
    table,
)
from skpsdd.structure.network.growing import Problem
from skpsdd.structure.network.teams import rules_alone
from skpsdd.tables.atoms import (
    FALSE,
    TRUE,
    UNKNOWN,
    Combination,
    Formula,
    Tie,
    atoms_of,
    is_tie,
    is_unanswered,
    named_in_empty,
    top_conjuncts,
)
from skpsdd.tables.histogram import Histogram
from skpsdd.tables.reading import Reader
from skpsdd.tables.ties import BIT_TRUTHS, Box, Group, groups_of
from skpsdd.tables.translation import Translator, thresholds

# A tie is compiled into the circuit, and so is exact, if its columns have one value to a bin and
# this many combinations of bins at most. More would multiply the states of the rules.
_MAX_COMBINATIONS = 20_000
_MAX_BINS = 30_000  # Codes are 16 bits wide.
_SAVED = ("edges", "seen", "span", "spikes", "spike_masses")


@dataclass
class Space:
    schema: Schema
    rules: list[Formula]
    histograms: list[Histogram]
    empty_by_rules: bool  # Whether a blank is unobserved where the rules say that it applies.

    @classmethod
    def fit(
        cls,
        schema: Schema,
        rules: list[Formula],
        values: np.ndarray,
        weights: np.ndarray,
        empty_by_rules: bool,
    ) -> Self:
        """Bins for valid rows."""
        repeats = as_repeats(weights)
        atoms = [atom for rule in rules for atom in rule.atoms]
        histograms = []
        for place, column in enumerate(schema.columns):
            cuts = thresholds(atoms, place)
            histograms.append(Histogram.fit(column, values[:, place], repeats, cuts))
            if histograms[-1].n_filled > _MAX_BINS:
                raise ValueError(
                    f"The rules divide {column.name!r} into more than {_MAX_BINS:,} parts. Round "
                    "it, or leave it out of combinations."
                )
        return cls(schema, rules, histograms, empty_by_rules)

    def to_state(self) -> dict[str, Any]:
        """Plain values and arrays. The rules are saved as text, and read again."""
        atoms = (atom for rule in self.rules for atom in rule.atoms)
        listed = {atom.columns: atom.rows for atom in atoms if isinstance(atom, Combination)}
        return {
            "library": self.schema.library,
            "labels": self.schema.labels,
            "columns": [asdict(column) for column in self.schema.columns],
            "bins": [{name: getattr(own, name) for name in _SAVED} for own in self.histograms],
            "rules": [rule.text for rule in self.rules],
            "combinations": [[list(columns), rows] for columns, rows in listed.items()],
            "empty_by_rules": self.empty_by_rules,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        columns = [Column(**own) for own in state["columns"]]
        schema = Schema(state["library"], state["labels"], columns)
        listed = {tuple(places): rows for places, rows in state["combinations"]}
        reader = Reader(schema, lambda own: Combination(own, emptiable(schema, own), listed[own]))
        histograms = [Histogram(c, **own) for c, own in zip(columns, state["bins"], strict=True)]
        rules = [reader.formula(text) for text in state["rules"]]
        return cls(schema, rules, histograms, state["empty_by_rules"])

    @property
    def n_columns(self) -> int:
        return len(self.histograms)

    @cached_property
    def ruled_columns(self) -> list[int]:
        return sorted({column for rule in self.rules for column in rule.columns})

    @cached_property
    def named_as_empty(self) -> set[int]:
        return set(named_in_empty(self.rules))

    @cached_property
    def _conjuncts(self) -> list:
        return [part for rule in self.rules for part in top_conjuncts(rule.tree)]

    @cached_property
    def firm_ties(self) -> list[Tie]:
        """Those that hold in every row where no cell of them is empty."""
        return list(dict.fromkeys(part.value for part in self._conjuncts if is_tie(part)))

    @cached_property
    def bits(self) -> dict[Tie, int]:
        """The other ties, each with its column of the circuit."""
        atoms = (atom for part in self._conjuncts if not is_tie(part) for atom in atoms_of(part))
        ties = dict.fromkeys(atom for atom in atoms if isinstance(atom, Tie))
        return {tie: self.n_columns + number for number, tie in enumerate(ties)}

    @cached_property
    def groups(self) -> list[Group]:
        return self.groups_with([])

    def groups_with(self, extra: Sequence[Tie]) -> list[Group]:
        """The groups if the `extra` ties had to hold too."""
        firm = [*self.firm_ties, *extra]
        bits = [*[-1] * len(firm), *self.bits.values()]
        return groups_of([*firm, *self.bits], bits, self.histograms)

    @cached_property
    def inexact_columns(self) -> set[int]:
        """The columns whose draws are adjusted to ties, so that the circuit alone does not tell."""
        loose = (group for group in self.groups if not all(map(self._is_compiled, group.ties)))
        return {column for group in loose for column in group.columns}

    @cached_property
    def layout(self) -> Layout:
        columns, n_bits = self.schema.columns, len(self.bits)
        return Layout(
            np.array([len(own.seen) for own in self.histograms] + [len(BIT_TRUTHS)] * n_bits),
            np.array([column.categories is None for column in columns] + [False] * n_bits),
            np.array([column.may_be_empty for column in columns] + [False] * n_bits),
        )

    @cached_property
    def seen(self) -> np.ndarray:
        """Whether training had a row in each bin."""
        of_bits = np.ones(len(BIT_TRUTHS) * len(self.bits), np.bool_)
        return np.concatenate([*(own.seen for own in self.histograms), of_bits])

    @cached_property
    def condition(self) -> Condition:
        """All that the rules say about bins."""

        def of_bit(tie: Tie, truths: list[float]) -> Condition:
            return among(self.bits[tie], np.isin(BIT_TRUTHS, truths))

        translator = Translator([own.examples for own in self.histograms], of_bit)
        parts = [translator.unbroken(part) for part in self._conjuncts if not is_tie(part)]
        for tie, bit in [*((tie, -1) for tie in self.firm_ties), *self.bits.items()]:
            empty = [np.isnan(self.histograms[column].examples) for column in tie.columns]
            some_empty = any_of(map(among, tie.columns, empty))
            if bit >= 0:
                all_filled = all_of(map(among, tie.columns, (~flags for flags in empty)))
                parts.append(any_of([all_filled, of_bit(tie, [UNKNOWN])]))
                parts.append(any_of([some_empty, of_bit(tie, [FALSE, TRUE])]))
            if self._is_compiled(tie):
                parts.append(any_of([some_empty, self._possible_bins(tie, bit)]))
        return all_of(parts)

    @cached_property
    def classes(self) -> list[np.ndarray]:
        """For each column of the circuit, a number shared by bins that the rules treat alike."""
        return [classes(self.condition, j, size) for j, size in enumerate(self.layout.sizes)]

    def _is_compiled(self, tie: Tie) -> bool:
        own = [self.histograms[column] for column in tie.columns]
        is_small = math.prod(histogram.n_filled for histogram in own) <= _MAX_COMBINATIONS
        return is_small and all(histogram.is_discrete for histogram in own)

    def _possible_bins(self, tie: Tie, bit: int) -> Condition:
        """The combinations of bins that have values at which the tie has its truth."""
        sizes = [self.histograms[column].n_filled for column in tie.columns]
        grid = np.indices(sizes).reshape(len(sizes), -1).T
        tuples = []
        for code in (0, 1) if bit >= 0 else (1,):
            low, high = np.zeros((2, len(grid), self.n_columns))
            for column, codes in zip(tie.columns, grid.T, strict=True):
                own = self.histograms[column]
                low[:, column], high[:, column] = own.low[codes], own.high[codes]
            box = Box(low, high, np.zeros(low.shape, np.int8), np.zeros(len(grid), np.bool_))
            possible = self.alone[tie].narrow(box, np.full((len(grid), 1), BIT_TRUTHS[code]))
            tuples += [[*row, code] for row in grid[possible].tolist()]
        return table([*tie.columns, bit] if bit >= 0 else tie.columns, tuples, True)

    @cached_property
    def alone(self) -> dict[Tie, Group]:
        """Each tie as a group of its own."""
        return {tie: Group([tie], [-1], self.histograms) for tie in [*self.firm_ties, *self.bits]}

    @cached_property
    def related(self) -> np.ndarray:
        """Whether each pair of the circuit's columns shares a rule."""
        scopes = [sorted(rule.columns) for rule in conjuncts(self.condition)]
        scopes += [list(tie.columns) for tie in self.firm_ties]
        scopes += [[*tie.columns, bit] for tie, bit in self.bits.items()]
        related = np.zeros((len(self.layout.sizes),) * 2, np.bool_)
        for scope in scopes:
            related[np.ix_(scope, scope)] = True
        return related

    def problem(self, counts: np.ndarray) -> Problem:
        """What the learner needs, given the weight of the rows in each bin."""
        layout = self.layout
        of_bits = np.full(len(BIT_TRUTHS) * len(self.bits), 0.1)
        prior = counts + np.concatenate([*(own.pseudo_counts for own in self.histograms), of_bits])
        prior /= np.bincount(layout.owner, prior)[layout.owner]
        centres = np.concatenate([*(own.centres for own in self.histograms), of_bits * np.nan])
        return Problem(
            layout, prior, self.seen, centres, self.condition, self.classes, self.related
        )

    @cached_property
    def support(self) -> WeightedGraph | None:
        """A circuit that allows exactly the bins which the rules do; None if they allow none."""
        return rules_alone(self.problem(np.ones(self.layout.n_bits)))

    def codes(self, values: np.ndarray) -> np.ndarray:
        """The bin of each column of the circuit, or -1 where that is not known."""
        codes = np.empty((len(values), len(self.layout.sizes)), np.int16)
        for place, histogram in enumerate(self.histograms):
            codes[:, place] = histogram.codes(values[:, place])
        codes[:, : self.n_columns][is_unanswered(values)] = -1
        for tie, bit in self.bits.items():
            truth = tie.truth(values)
            is_void = (np.isnan(values[:, tie.columns]) & (codes[:, tie.columns] >= 0)).any(axis=1)
            codes[:, bit] = np.where(is_void, 2, np.where(truth == UNKNOWN, -1, truth))
        return codes

    def unobserved(self, values: np.ndarray) -> np.ndarray:
        applies = ~emptiable(self.schema, range(self.n_columns)) | is_unanswered(values)
        return np.isnan(values) & applies


def emptiable(schema: Schema, places: Sequence[int]) -> np.ndarray:
    """Whether an empty cell means "does not apply" in each of these columns."""
    return np.array([schema.columns[place].may_be_empty for place in places], np.bool_)


def violations(rules: Sequence[Formula], values: np.ndarray) -> np.ndarray:
    """Whether the filled cells of each row make each rule false, of shape (n_rows, n_rules)."""
    broken = np.zeros((len(values), len(rules)), np.bool_)
    for number, rule in enumerate(rules):
        broken[:, number] = rule.truth(values) == FALSE
    return broken
