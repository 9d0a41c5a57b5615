"""The rows that a table can have: its columns, their bins, and the rules over both.

A circuit has a column for each of the table's, and after those a *switch* for each tie that need
not always hold. Its three bins say that the tie is false, true or unknown.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.repeats import as_repeats
from skpsdd.logic.language.syntax import Node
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
from skpsdd.tables.columns.base import Bins
from skpsdd.tables.columns.schema import Schema, is_unanswered
from skpsdd.tables.rules.atoms import (
    FALSE,
    TRUE,
    UNKNOWN,
    Formula,
    Tie,
    atoms_of,
    is_tie,
    named_in_empty,
    top_conjuncts,
)
from skpsdd.tables.rules.translation import Translator, thresholds
from skpsdd.tables.ties.narrowing import SWITCH_TRUTHS, Box, Group, groups_of

# A tie is compiled into the circuit, and so is exact, if its columns have one value to a bin and
# this many combinations of bins at most. More would multiply the states of the rules.
_MAX_COMBINATIONS = 20_000
_MAX_BINS = 30_000  # Codes are 16 bits wide.
_SWITCH_PSEUDO_COUNT = 0.1


@dataclass
class Space:
    """All that a table's answers depend on, apart from its circuits. Every field is saved."""

    schema: Schema
    rules: list[Formula]
    bins: list[Bins]
    switches: dict[Tie, int]  # The ties that need not always hold, with their circuit's columns.
    compiled: list[Tie]  # Those of which the circuits know which combinations of bins they allow.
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
        bins = []
        for place, column in enumerate(schema.columns):
            bins.append(column.fit_bins(values[:, place], repeats, thresholds(atoms, place)))
            if bins[-1].n_filled > _MAX_BINS:
                raise ValueError(
                    f"The rules divide {column.name!r} into more than {_MAX_BINS:,} parts. Round "
                    "it, or leave it out of combinations."
                )
        return cls.lay_out(schema, rules, bins, empty_by_rules)

    @classmethod
    def lay_out(
        cls, schema: Schema, rules: list[Formula], bins: list[Bins], empty_by_rules: bool
    ) -> Self:
        """Give the ties their switches, and choose those to compile."""
        parts = [part for rule in rules for part in top_conjuncts(rule.tree)]
        loose = _ties_in(part for part in parts if not is_tie(part))
        switches = {tie: len(bins) + number for number, tie in enumerate(loose)}
        compiled = [tie for tie in _ties_in(parts) if _is_small([bins[j] for j in tie.columns])]
        return cls(schema, rules, bins, switches, compiled, empty_by_rules)

    @property
    def n_columns(self) -> int:
        return len(self.bins)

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
    def groups(self) -> list[Group]:
        return self.groups_with([])

    def groups_with(self, extra: Sequence[Tie]) -> list[Group]:
        """The groups if the `extra` ties had to hold too."""
        firm = [*self.firm_ties, *extra]
        switches = [*[-1] * len(firm), *self.switches.values()]
        return groups_of([*firm, *self.switches], switches, self.bins)

    @cached_property
    def inexact_columns(self) -> set[int]:
        """The columns whose draws are adjusted to ties, so that the circuit alone does not tell."""
        loose = (group for group in self.groups if not set(group.ties) <= set(self.compiled))
        return {column for group in loose for column in group.columns}

    @cached_property
    def layout(self) -> Layout:
        columns, n_switches = self.schema.columns, len(self.switches)
        return Layout(
            np.array([len(bins.seen) for bins in self.bins] + [len(SWITCH_TRUTHS)] * n_switches),
            np.array([column.is_ordered for column in columns] + [False] * n_switches),
            np.array([column.may_be_empty for column in columns] + [False] * n_switches),
        )

    @cached_property
    def seen(self) -> np.ndarray:
        """Whether training had a row in each bin."""
        of_switches = np.ones(len(SWITCH_TRUTHS) * len(self.switches), np.bool_)
        return np.concatenate([*(bins.seen for bins in self.bins), of_switches])

    @cached_property
    def condition(self) -> Condition:
        """All that the rules say about bins."""

        def of_switch(tie: Tie, truths: list[float]) -> Condition:
            return among(self.switches[tie], np.isin(SWITCH_TRUTHS, truths))

        translator = Translator([bins.examples for bins in self.bins], of_switch)
        parts = [translator.unbroken(part) for part in self._conjuncts if not is_tie(part)]
        for tie, switch in [*((tie, -1) for tie in self.firm_ties), *self.switches.items()]:
            empty = [np.isnan(self.bins[column].examples) for column in tie.columns]
            some_empty = any_of(map(among, tie.columns, empty))
            if switch >= 0:
                all_filled = all_of(map(among, tie.columns, (~flags for flags in empty)))
                parts.append(any_of([all_filled, of_switch(tie, [UNKNOWN])]))
                parts.append(any_of([some_empty, of_switch(tie, [FALSE, TRUE])]))
            if tie in self.compiled:
                parts.append(any_of([some_empty, self._possible_bins(tie, switch)]))
        return all_of(parts)

    @cached_property
    def classes(self) -> list[np.ndarray]:
        """For each column of the circuit, a number shared by bins that the rules treat alike."""
        return [classes(self.condition, j, size) for j, size in enumerate(self.layout.sizes)]

    def _possible_bins(self, tie: Tie, switch: int) -> Condition:
        """The combinations of bins that have values at which the tie has its truth."""
        sizes = [self.bins[column].n_filled for column in tie.columns]
        grid = np.indices(sizes).reshape(len(sizes), -1).T
        tuples = []
        for code in (0, 1) if switch >= 0 else (1,):
            low, high = np.zeros((2, len(grid), self.n_columns))
            for column, codes in zip(tie.columns, grid.T, strict=True):
                bins = self.bins[column]
                low[:, column], high[:, column] = bins.low[codes], bins.high[codes]
            box = Box(low, high, np.zeros(low.shape, np.int8), np.zeros(len(grid), np.bool_))
            possible = self.alone[tie].narrow(box, np.full((len(grid), 1), SWITCH_TRUTHS[code]))
            tuples += [[*row, code] for row in grid[possible].tolist()]
        return table([*tie.columns, switch] if switch >= 0 else tie.columns, tuples, True)

    @cached_property
    def alone(self) -> dict[Tie, Group]:
        """Each tie as a group of its own."""
        return {tie: Group([tie], [-1], self.bins) for tie in [*self.firm_ties, *self.switches]}

    @cached_property
    def related(self) -> np.ndarray:
        """Whether each pair of the circuit's columns shares a rule."""
        scopes = [sorted(rule.columns) for rule in conjuncts(self.condition)]
        scopes += [list(tie.columns) for tie in self.firm_ties]
        scopes += [[*tie.columns, switch] for tie, switch in self.switches.items()]
        related = np.zeros((len(self.layout.sizes),) * 2, np.bool_)
        for scope in scopes:
            related[np.ix_(scope, scope)] = True
        return related

    def problem(self, counts: np.ndarray) -> Problem:
        """What the learner needs, given the weight of the rows in each bin."""
        layout = self.layout
        of_switches = np.full(len(SWITCH_TRUTHS) * len(self.switches), _SWITCH_PSEUDO_COUNT)
        prior = counts + np.concatenate([*(bins.pseudo_counts for bins in self.bins), of_switches])
        prior /= np.bincount(layout.owner, prior)[layout.owner]
        centres = np.concatenate([*(bins.centres for bins in self.bins), of_switches * np.nan])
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
        for place, bins in enumerate(self.bins):
            codes[:, place] = bins.codes(values[:, place])
        codes[:, : self.n_columns][is_unanswered(values)] = -1
        for tie, switch in self.switches.items():
            truth = tie.truth(values)
            is_void = (np.isnan(values[:, tie.columns]) & (codes[:, tie.columns] >= 0)).any(axis=1)
            codes[:, switch] = np.where(is_void, 2, np.where(truth == UNKNOWN, -1, truth))
        return codes

    def unobserved(self, values: np.ndarray) -> np.ndarray:
        """Whether each cell is a hole, and not one that does not apply."""
        applies = ~emptiable(self.schema, range(self.n_columns)) | is_unanswered(values)
        return np.isnan(values) & applies


def _ties_in(trees: Iterable[Node]) -> list[Tie]:
    atoms = (atom for tree in trees for atom in atoms_of(tree))
    return list(dict.fromkeys(atom for atom in atoms if isinstance(atom, Tie)))


def _is_small(tied: list[Bins]) -> bool:
    """Whether a tie on these columns can be compiled."""
    n_combinations = math.prod(bins.n_filled for bins in tied)
    return n_combinations <= _MAX_COMBINATIONS and all(bins.is_discrete for bins in tied)


def emptiable(schema: Schema, places: Sequence[int]) -> np.ndarray:
    """Whether an empty cell means "does not apply" in each of these columns."""
    return np.array([schema.columns[place].may_be_empty for place in places], np.bool_)


def violations(rules: Sequence[Formula], values: np.ndarray) -> np.ndarray:
    """Whether the filled cells of each row make each rule false, of shape (n_rows, n_rules)."""
    broken = np.zeros((len(values), len(rules)), np.bool_)
    for number, rule in enumerate(rules):
        broken[:, number] = rule.truth(values) == FALSE
    return broken
