"""What the rules say about bins, which is all that the circuits know of them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import product

import numpy as np

from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.broken import as_lines
from skpsdd.logic.language.soft import SOFT
from skpsdd.logic.language.syntax import Node
from skpsdd.structure.network.bins import Layout
from skpsdd.structure.network.compiling import TooManyStates
from skpsdd.structure.network.conditions import (
    ALWAYS,
    NEVER,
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
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.columns.numbers import Cycle
from skpsdd.tables.domain.hidden import Gap
from skpsdd.tables.domain.rules.atoms import FALSE, TRUE, UNKNOWN, Formula, Tie, is_tie
from skpsdd.tables.domain.rules.translation import Translator
from skpsdd.tables.domain.ties.forks import branches_of
from skpsdd.tables.domain.ties.linear import EMPTY, FILLED, MAYBE_EMPTY
from skpsdd.tables.domain.ties.narrowing import FIRM, SWITCH_TRUTHS, Box, Group
from skpsdd.tables.domain.ties.plan import Ties
from skpsdd.tables.domain.ties.steps import run_ends

# Combinations of runs that are checked, so that the circuits exclude those without a valid row.
MAX_RUN_COMBINATIONS = 4_096


class Support:
    """The rows of bins that the `rules` allow, in the `layout` of the circuits."""

    def __init__(
        self, rules: list[Formula], ties: Ties, added: Condition, layout: Layout, seen: np.ndarray
    ) -> None:
        self.rules = rules
        loose = (group for group in ties.groups if not ties.is_exact(group))
        of_runs = (_possible_runs(group, ties.runs) for group in loose)
        self.condition = all_of([_of_rules(ties), *of_runs, added])
        # For each column of the circuits, a number shared by the bins that the rules treat alike.
        self.classes = [classes(self.condition, j, size) for j, size in enumerate(layout.sizes)]
        self.related = _related(self.condition, ties, len(layout.sizes))
        self._layout = layout
        self._seen = seen
        self._flags = {flag: Formula(tree, "").columns for tree, flag in ties.flags.items()}
        # Switches follow from other columns, and so does the result of a function with branches. If
        # it came first, each of its bins would learn their shares from a few rows of its own.
        self._follows = np.arange(len(layout.sizes)) >= len(ties.bins)
        columns = [bins.column for bins in ties.bins]
        for place, tie in ties.solved.items():
            self._follows[place] = any(
                place not in inside for _, inside in branches_of(tie, columns)
            )

    @cached_property
    def problem(self) -> Problem:
        """What a learner needs, as far as it does not come from rows."""
        layout = self._layout
        follows = self._follows
        order = entangled_order(self.related, [x.max() + 1 for x in self.classes], follows)
        even = 1 / layout.sizes[layout.owner]
        centres = np.full(layout.n_bits, np.nan)
        rules = self.condition, self.classes, self.related, follows, order
        return Problem(layout, even, self._seen, centres, *rules, outcomes={}, flags=self._flags)

    @cached_property
    def circuit(self) -> WeightedGraph | None:
        """One that allows exactly these rows; None if there are none."""
        with self.naming_rules():
            return rules_alone(self.problem._replace(outcomes={}))

    @contextmanager
    def naming_rules(self) -> Iterator[None]:
        """A context in which a refusal to compile tells the costliest rules."""
        try:
            yield
        except TooManyStates as error:
            # Those on the columns at fault, whose own columns have the most cases and partners.
            loads = self.related.sum(axis=1) * np.log([x.max() + 2 for x in self.classes])
            rules = [x for x in self.rules if error.columns.intersection(x.columns)] or self.rules
            rules = sorted(rules, key=lambda rule: -loads[rule.columns].sum())
            texts = as_lines([rule.text for rule in rules[:5]])
            raise ValueError(f"{error} These cost most{texts}") from None


def _related(condition: Condition, ties: Ties, n_columns: int) -> np.ndarray:
    """Whether each pair of the circuits' columns shares a rule."""
    scopes = [sorted(rule.columns) for rule in conjuncts(condition)]
    scopes += [list(tie.columns) for tie in [*ties.firm, *ties.equations.values()]]
    scopes += [[*tie.columns, switch] for tie, switch in ties.switches.items()]
    scopes += [[*Formula(tree, "").columns, flag] for tree, flag in ties.flags.items()]
    related = np.zeros((n_columns, n_columns), np.bool_)
    for scope in scopes:
        related[np.ix_(scope, scope)] = True
    return related


def _of_rules(ties: Ties) -> Condition:
    """What the rules say without narrowing the ties that are not compiled."""
    examples = [bins.examples for bins in ties.bins]

    def of_switch(tie: Tie, truths: list[float]) -> Condition:
        return among(ties.switches[tie], np.isin(SWITCH_TRUTHS, truths))

    def some_empty(columns: Sequence[int]) -> Condition:
        return any_of(among(j, np.isnan(examples[j])) for j in columns)

    def all_filled(columns: Sequence[int]) -> Condition:
        return all_of(among(j, ~np.isnan(examples[j])) for j in columns)

    translator = Translator(examples, of_switch)
    hard = (part for part in ties.conjuncts if not is_tie(part) and part.op != SOFT)
    parts = list(map(translator.unbroken, hard))
    for tree, flag in ties.flags.items():
        holds, fails = (among(flag, np.isin(SWITCH_TRUTHS, x)) for x in (TRUE, FALSE))
        kept = all_of([holds, translator.unbroken(tree)])
        parts.append(any_of([kept, all_of([fails, translator.holds(Node("not", (tree,)))])]))
    for tie, switch in [*((tie, FIRM) for tie in ties.firm), *ties.switches.items()]:
        if switch >= 0:
            parts.append(any_of([all_filled(tie.columns), of_switch(tie, [UNKNOWN])]))
            parts.append(any_of([some_empty(tie.columns), of_switch(tie, [FALSE, TRUE])]))
        if tie in ties.compiled:
            parts.append(any_of([some_empty(tie.columns), _possible_bins(ties, tie, switch)]))
    for hidden in ties.hidden:
        is_void = all_of([some_empty(hidden.terms), some_empty([hidden.place])])
        parts.append(any_of([all_filled([*hidden.terms, hidden.place]), is_void]))
    return all_of(parts)


def _possible_bins(ties: Ties, tie: Tie, switch: int) -> Condition:
    """The combinations of bins that have values at which the tie has its truth."""
    grid = np.array(list(product(*(range(ties.bins[j].n_filled) for j in tie.columns))))
    tuples = []
    for code in (0, 1) if switch >= 0 else (1,):
        box = Box.everything(ties.bins, len(grid))
        for column, codes in zip(tie.columns, grid.T, strict=True):
            box.low[:, column] = ties.bins[column].low[codes]
            box.high[:, column] = ties.bins[column].high[codes]
        possible = ties.alone[tie].narrow(box, np.full((len(grid), 1), SWITCH_TRUTHS[code]))
        tuples += [[*row, code] for row in grid[possible].tolist()]
    return table([*tie.columns, switch] if switch >= 0 else tie.columns, tuples, True)


def runs_of(ties: Ties) -> list[np.ndarray]:
    """For each column, the longest runs of bins that the rules treat alike."""
    condition = _of_rules(ties)
    runs = []
    for place, bins in enumerate(ties.bins):
        alike = classes(condition, place, len(bins.seen))
        if isinstance(bins.column, Cycle):  # A date that is solved must not land on a weekend.
            alike = 2 * alike + bins.seen
        for gap in (x for x in ties.hidden if isinstance(x, Gap) and x.place == place):
            cuts = gap.thresholds([*ties.firm, *ties.switches])
            alike = sum((np.sign(bins.examples - cut) for cut in cuts), alike)
        is_compiled = any(place in tie.columns for tie in ties.compiled)
        runs.append(as_runs(bins, alike, np.full(len(alike), is_compiled)))
    return runs


def as_runs(bins: Bins, classes: np.ndarray, alone: np.ndarray) -> np.ndarray:
    """A number for each bin, which rises where the class changes and around those `alone`."""
    alone = alone | (np.arange(len(alone)) == bins.n_filled)
    return np.r_[0, np.cumsum((np.diff(classes) != 0) | alone[1:] | alone[:-1])]


def n_combinations(columns: Sequence[int], n_switches: int, runs: Sequence[np.ndarray]) -> int:
    return math.prod(int(runs[j][-1]) + 1 for j in columns) * len(SWITCH_TRUTHS) ** n_switches


def _possible_runs(group: Group, runs: Sequence[np.ndarray]) -> Condition:
    """That the runs and switches leave values for the ties: for all at once, or else for each."""
    pairs = list(zip(group.ties, group.switches.tolist(), strict=True))
    whole = group.columns, [switch for _, switch in pairs if switch >= 0]
    each = [(list(tie.columns), [switch] if switch >= 0 else []) for tie, switch in pairs]

    def is_small(scope: tuple[list[int], list[int]]) -> bool:
        return n_combinations(scope[0], len(scope[1]), runs) <= MAX_RUN_COMBINATIONS

    scopes = [whole] if is_small(whole) else filter(is_small, each)
    return all_of(_possible(group, runs, *scope) for scope in scopes)


def _possible(
    group: Group, runs: Sequence[np.ndarray], columns: list[int], switches: list[int]
) -> Condition:
    """The combinations of the runs of `columns`, and of `switches`, that narrowing lets pass."""
    columns = [j for j in columns if runs[j][-1]]  # NumPy has too few axes for all of a long sum.
    labels = [*(runs[j] for j in columns), *[np.arange(len(SWITCH_TRUTHS))] * len(switches)]
    shape = [int(each[-1]) + 1 for each in labels]
    grid = np.indices(shape).reshape(len(shape), math.prod(shape))
    n_rows = grid.shape[1]
    bins = group.bins
    box = Box.everything(bins, n_rows)
    box.emptiness[:, [each.column.may_be_empty for each in bins]] = MAYBE_EMPTY
    for column, chosen in zip(columns, grid, strict=False):
        codes = np.searchsorted(runs[column], chosen)
        ends = run_ends(bins[column], runs[column])
        box.low[:, column], box.high[:, column] = np.take(ends, codes, axis=1)
        box.emptiness[:, column] = np.where(codes == bins[column].n_filled, EMPTY, FILLED)
    truths = np.tile(group.usual_truths, (n_rows, 1))
    for switch, chosen in zip(switches, grid[len(columns) :], strict=True):
        truths[:, group.switches == switch] = SWITCH_TRUTHS[chosen, None]
    return _as_condition([*columns, *switches], labels, group.narrow(box, truths).reshape(shape))


def _as_condition(columns: list[int], labels: list[np.ndarray], holds: np.ndarray) -> Condition:
    """That `holds`, which has an axis for each column, is true at the `labels` of their bins."""
    if holds.all() or not holds.any():
        return ALWAYS if holds.all() else NEVER
    rests, inverse = np.unique(holds.reshape(len(holds), -1), axis=0, return_inverse=True)
    cases = [
        _as_condition(columns[1:], labels[1:], rest.reshape(holds.shape[1:])) for rest in rests
    ]
    return any_of(
        all_of([among(columns[0], inverse.ravel()[labels[0]] == number), case])
        for number, case in enumerate(cases)
    )
