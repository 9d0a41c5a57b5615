"""The rows that a table can have: its columns, their bins, and the rules over both.

A circuit has a column for each of the table's, then one for each hidden gap and phase, and then a
*switch* for each tie that need not always hold. Its three bins say that the tie is false, true or
unknown.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.broken import as_lines
from skpsdd.logic.language.syntax import Node
from skpsdd.structure.network.bins import Layout
from skpsdd.structure.network.compiling import TooManyStates
from skpsdd.structure.network.conditions import (
    Condition,
    all_of,
    among,
    any_of,
    classes,
    conjuncts,
    table,
)
from skpsdd.structure.network.elimination import entangled_order
from skpsdd.structure.network.growing import Problem
from skpsdd.structure.network.teams import rules_alone
from skpsdd.tables import dependents
from skpsdd.tables.columns.base import UNANSWERED, Bins, Column, is_unanswered
from skpsdd.tables.columns.census import Census
from skpsdd.tables.columns.schema import Schema
from skpsdd.tables.masks import Mask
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
from skpsdd.tables.ties.gaps import find_gaps, hidden_values, thresholds_on
from skpsdd.tables.ties.narrowing import SWITCH_TRUTHS, Box, Group, groups_of
from skpsdd.tables.ties.phases import Phase, find_phases, is_phase, substituted, with_phases
from skpsdd.tables.ties.planning import (
    MAX_RUN_COMBINATIONS,
    as_runs,
    n_combinations,
    narrow_first,
    possible_runs,
    solved_columns,
    standing_out,
    with_gaps,
)
from skpsdd.tables.ties.steps import Steps

# A tie is compiled into the circuit, and so is exact, if its columns have one value to a bin and
# this many combinations of bins at most. More would multiply the states of the rules.
_MAX_COMBINATIONS = 20_000
_MAX_BINS = 30_000  # Codes are 16 bits wide.
_SWITCH_PSEUDO_COUNT = 0.1
# More forgives rows whose solved values lie outside the range of training, and parts scores from
# samples, which have none.
_LEEWAY = 0.02


@dataclass
class Space:
    """All that a table's answers depend on, apart from its circuits. Every field is saved."""

    schema: Schema
    rules: list[Formula]
    conjuncts: list[Node]  # What the rules say, in terms of the phases' columns.
    bins: list[Bins]
    switches: dict[Tie, int]  # The ties that need not always hold, with their circuit's columns.
    compiled: list[Tie]  # Those of which the circuits know which combinations of bins they allow.
    empty_by_rules: bool  # Whether a blank is unobserved where the rules say that it applies.
    hidden: list[Tie]  # The equation of each gap and phase; see `Hidden`.
    order: list[int]  # In which the tied columns are fixed.
    runs: list[np.ndarray]  # For each column, the run of each bin; see `Steps`.
    leeway: float  # See `Steps.draw`.
    masks: list[Mask]  # What samples do not show.

    @classmethod
    def fit(
        cls,
        schema: Schema,
        rules: list[Formula],
        values: np.ndarray,
        repeats: np.ndarray,
        census: Census,
        empty_by_rules: bool,
        keys: dict[int, int],
    ) -> Self:
        """Bins for valid rows, in which the columns in `keys` are determined by others."""
        atoms = [atom for rule in rules for atom in rule.atoms]
        bins = []
        for place, column in enumerate(schema.columns):
            of_keys = dependents.cuts(keys, values, column, place, census)
            cuts = np.r_[thresholds(atoms, place), of_keys]
            bins.append(column.fit_bins(values[:, place], repeats, cuts, census))
            if bins[-1].n_filled > _MAX_BINS:
                raise ValueError(
                    f"The rules divide {column.name!r} into more than {_MAX_BINS:,} parts. Round "
                    "it, or leave it out of combinations."
                )
        parts = [part for rule in rules for part in top_conjuncts(rule.tree)]
        firm = _ties_in(filter(is_tie, parts))
        settled = {
            *keys,
            *keys.values(),
            *(j for tie in firm if tie.op == "==" for j in tie.columns),
        }
        gaps = find_gaps(bins, _ties_in(parts), settled, values, repeats, census)
        bins += [gap.bins for gap in gaps]
        hidden = [gap.tie for gap in gaps]
        with_hidden = np.c_[values, np.zeros((len(values), len(gaps)))]
        for tie in hidden:
            with_hidden[:, tie.columns[-1]] = hidden_values(
                tie, [b.column for b in bins], with_hidden
            )
        linear = [tie for tie in [*firm, *hidden] if tie.op == "==" and tie.coefficients]
        phases, parts = find_phases(bins, parts, linear, with_hidden, repeats, census)
        bins += [phase.bins for phase in phases]
        hidden += [phase.tie for phase in phases]
        space = cls.lay_out(schema, rules, parts, bins, empty_by_rules, hidden)
        space._keep_common_values(space.extended(values), repeats)
        for place in keys:  # A tie must move the other columns, and not one that is looked up.
            space.runs[place] = np.arange(len(space.runs[place]))
        return space

    @classmethod
    def lay_out(
        cls,
        schema: Schema,
        rules: list[Formula],
        parts: list[Node],
        bins: list[Bins],
        empty_by_rules: bool,
        hidden: list[Tie],
    ) -> Self:
        """Give the ties their switches, choose those to compile, and plan the steps of the rest."""
        phases = [tie for tie in hidden if is_phase(tie, bins)]
        gaps = [tie for tie in hidden if tie not in phases]
        loose, ties = _ties_in(part for part in parts if not is_tie(part)), _ties_in(parts)
        switches = {tie: len(bins) + number for number, tie in enumerate(loose)}
        in_hidden = {column for tie in hidden for column in tie.columns}
        compiled = [
            tie
            for tie in ties
            if _is_small([bins[j] for j in tie.columns]) and in_hidden.isdisjoint(tie.columns)
        ]
        order = with_phases(with_gaps(narrow_first([*ties, *gaps], bins), gaps), phases, bins)
        space = cls(
            schema,
            rules,
            parts,
            bins,
            switches,
            compiled,
            empty_by_rules,
            hidden,
            order,
            [],
            _LEEWAY,
            [],
        )
        for place, each in enumerate(bins):
            is_compiled = any(place in tie.columns for tie in compiled)
            alike = classes(space._of_rules, place, len(each.seen))
            if isinstance(each.column, Phase):  # One that is solved must not land on a weekend.
                alike = 2 * alike + each.seen
            for gap in (gap for gap in gaps if gap.columns[-1] == place):
                alike = sum(
                    (np.sign(each.examples - cut) for cut in thresholds_on(gap, ties)), alike
                )
            space.runs.append(as_runs(each, alike, np.full(len(alike), is_compiled)))
        return space

    def _keep_common_values(self, values: np.ndarray, repeats: np.ndarray) -> None:
        """Give a run of its own to each value that stands out in an equation, such as 0.

        A solved column would lose it, and so would a draw that is given the total.
        """
        for group in self.groups:
            equations = [tie for tie in group.ties if tie.op == "=="]
            runs = list(self.runs)
            for j in {column for tie in equations for column in tie.columns}:
                alone = standing_out(self.bins[j], values[:, j], repeats)
                runs[j] = as_runs(self.bins[j], runs[j], alone)
            # Runs of a solved column that the circuits cannot match to the others' are rejected.
            n_switches = int((group.switches >= 0).sum())
            if n_combinations(group.columns, n_switches, runs) > MAX_RUN_COMBINATIONS:
                for j in solved_columns(equations, self.order):
                    runs[j] = self.runs[j]
            self.runs = runs

    @property
    def n_columns(self) -> int:
        """The number of columns that have values, the hidden ones included."""
        return len(self.bins)

    @cached_property
    def columns(self) -> list[Column]:
        return [bins.column for bins in self.bins]

    @cached_property
    def ruled_columns(self) -> list[int]:
        return sorted({column for rule in self.rules for column in rule.columns})

    @cached_property
    def named_as_empty(self) -> set[int]:
        return {*named_in_empty(self.rules), *(tie.columns[-1] for tie in self.hidden)}

    @cached_property
    def phases(self) -> list[Tie]:
        return [tie for tie in self.hidden if is_phase(tie, self.bins)]

    def with_phases(self, formula: Formula) -> Formula:
        """The formula, with the column of each phase in place of its expression."""
        places = {tie.left: tie.columns[1] for tie in self.phases}
        return Formula(substituted(formula.tree, places, self.columns), formula.text)

    @cached_property
    def firm_ties(self) -> list[Tie]:
        """Those that hold in every row where no cell of them is empty."""
        return list(dict.fromkeys(part.value for part in self.conjuncts if is_tie(part)))

    @cached_property
    def groups(self) -> list[Group]:
        return self.groups_with([])

    def groups_with(self, extra: Sequence[Tie]) -> list[Group]:
        """The groups if the `extra` ties had to hold too."""
        firm = [*self.firm_ties, *self.hidden, *extra]
        switches = [*[-1] * len(firm), *self.switches.values()]
        return groups_of([*firm, *self.switches], switches, self.bins)

    def is_exact(self, group: Group) -> bool:
        """Whether the circuits know all that the group's ties say."""
        return set(group.ties) <= set(self.compiled)

    @cached_property
    def inexact_columns(self) -> set[int]:
        """The columns whose values may leave their bins, so that the circuits do not tell."""
        return {j for group in self.groups if not self.is_exact(group) for j in group.columns}

    @cached_property
    def tied_columns(self) -> list[int]:
        return sorted(self.order)

    @cached_property
    def steps(self) -> list[Steps]:
        """How the model gives values to each group."""
        return [Steps(group, self.order, self.runs) for group in self.groups]

    @cached_property
    def backward_steps(self) -> list[Steps]:
        return self.steps_with([])

    def steps_with(self, extra: Sequence[Tie]) -> list[Steps]:
        """Steps that meet evidence on any column, and `extra` ties: the widest are fixed last."""
        groups = self.groups_with(extra) if extra else self.groups
        orders = (
            narrow_first([t for t in g.ties if t not in self.phases], self.bins) for g in groups
        )
        return [
            Steps(group, with_phases(order, self.phases, self.bins), self.runs)
            for group, order in zip(groups, orders, strict=True)
        ]

    @cached_property
    def solved(self) -> dict[int, Tie]:
        """The columns that a rule computes from others, each after those that it needs."""
        return solved_columns([tie for tie in self.firm_ties if tie.op == "=="], self.order)

    @cached_property
    def layout(self) -> Layout:
        columns, n_switches = self.columns, len(self.switches)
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
        loose = (group for group in self.groups if not self.is_exact(group))
        return all_of([self._of_rules, *(possible_runs(group, self.runs) for group in loose)])

    @cached_property
    def _of_rules(self) -> Condition:
        """What they say without narrowing the ties that are not compiled."""

        def of_switch(tie: Tie, truths: list[float]) -> Condition:
            return among(self.switches[tie], np.isin(SWITCH_TRUTHS, truths))

        translator = Translator([bins.examples for bins in self.bins], of_switch)
        parts = [translator.unbroken(part) for part in self.conjuncts if not is_tie(part)]
        for tie, switch in [*((tie, -1) for tie in self.firm_ties), *self.switches.items()]:
            empty = [np.isnan(self.bins[column].examples) for column in tie.columns]
            some_empty = any_of(map(among, tie.columns, empty))
            if switch >= 0:
                all_filled = all_of(map(among, tie.columns, (~flags for flags in empty)))
                parts.append(any_of([all_filled, of_switch(tie, [UNKNOWN])]))
                parts.append(any_of([some_empty, of_switch(tie, [FALSE, TRUE])]))
            if tie in self.compiled:
                parts.append(any_of([some_empty, self._possible_bins(tie, switch)]))
        for tie in self.hidden:
            *terms, hidden = ((j, np.isnan(self.bins[j].examples)) for j in tie.columns)
            all_filled = all_of(among(j, ~empty) for j, empty in [*terms, hidden])
            some_empty = any_of(among(*term) for term in terms)
            parts.append(any_of([all_filled, all_of([some_empty, among(*hidden)])]))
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
        scopes += [list(tie.columns) for tie in [*self.firm_ties, *self.hidden]]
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
        is_switch = np.arange(len(layout.sizes)) >= self.n_columns
        entangled = entangled_order(self.related, [x.max() + 1 for x in self.classes], is_switch)
        rules = self.condition, self.classes, self.related, is_switch, entangled
        return Problem(layout, prior, self.seen, centres, *rules, outcomes={})

    @cached_property
    def support(self) -> WeightedGraph | None:
        """A circuit that allows exactly the bins which the rules do; None if they allow none."""
        with self.naming_rules():
            return rules_alone(self.problem(np.ones(self.layout.n_bits)))

    @contextmanager
    def naming_rules(self) -> Iterator[None]:
        """A context in which a refusal to compile tells the costliest rules."""
        try:
            yield
        except TooManyStates as error:
            raise ValueError(f"{error} These cost most{self._costliest(error.columns)}") from None

    def _costliest(self, columns: frozenset[int]) -> str:
        """The rules on these columns whose own columns have the most cases and partners."""
        loads = self.related.sum(axis=1) * np.log([x.max() + 2 for x in self.classes])
        rules = [rule for rule in self.rules if columns.intersection(rule.columns)] or self.rules
        return as_lines([r.text for r in sorted(rules, key=lambda r: -loads[r.columns].sum())[:5]])

    def extended(self, values: np.ndarray) -> np.ndarray:
        """The values of the table's columns, and after them those of the hidden ones."""
        if values.shape[1] == self.n_columns:
            return values
        values = np.c_[values, np.zeros((len(values), len(self.hidden)))]
        is_void = np.isnan(values) & ~self.unobserved(values)
        for tie in self.hidden:
            cells = hidden_values(tie, self.columns, values)
            blank = np.where(is_void[:, tie.columns].any(axis=1), np.nan, UNANSWERED)
            values[:, tie.columns[-1]] = np.where(np.isnan(cells), blank, cells)
        return values

    def visible(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `extended`."""
        return values[:, : len(self.schema.columns)]

    def codes(self, values: np.ndarray) -> np.ndarray:
        """The bin of each column of the circuit, or -1 where that is not known."""
        values = self.extended(values)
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
        applies = ~self.layout.has_empty[: values.shape[1]] | is_unanswered(values)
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
