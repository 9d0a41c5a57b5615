"""The rows that a table can have: its columns, their bins, and the rules over both."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from skpsdd.logic.language.syntax import Node
from skpsdd.structure.network.bins import Layout
from skpsdd.tables.domain.added import Added
from skpsdd.tables.domain.columns.base import Bins, Column
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.hidden import Hidden, in_phases
from skpsdd.tables.domain.masks import Mask
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.rules.atoms import FALSE, UNKNOWN, Formula, named_in_empty
from skpsdd.tables.domain.support import Support
from skpsdd.tables.domain.ties.narrowing import SWITCH_TRUTHS, Group
from skpsdd.tables.domain.ties.plan import Plan, Ties


@dataclass(frozen=True)
class Domain:
    """All that a table's answers depend on, apart from its circuits. Every field is saved.

    The circuits have a column for each of the table's, then for each hidden one, and then for each
    switch and each flag of the `ties`.
    """

    schema: Schema
    rules: list[Formula]
    conjuncts: list[Node]  # What the rules say, in terms of the phases' columns.
    bins: list[Bins]  # For the table's columns and the hidden ones.
    hidden: list[Hidden]
    plan: Plan
    masks: list[Mask]  # What samples do not show.
    empty_by_rules: bool  # Whether a blank is a hole where the rules say that it applies.
    # As `conjuncts`, for the last `rules`, which were added after the fit.
    later: list[Node] = field(default_factory=list)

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
        return {*named_in_empty(self.rules), *(hidden.place for hidden in self.hidden)}

    @cached_property
    def ties(self) -> Ties:
        return Ties(self.conjuncts, self.bins, self.hidden, self.plan)

    @cached_property
    def support(self) -> Support:
        return Support(self.rules, self.ties, self.added.condition, self.layout, self.seen)

    @cached_property
    def added(self) -> Added:
        return Added(self.later, self.ties)

    @cached_property
    def groups(self) -> list[Group]:
        """Those of all ties, the added ones included."""
        return self.ties.groups_with(self.added.ties) if self.added.ties else self.ties.groups

    @cached_property
    def layout(self) -> Layout:
        n_switches = len(self.ties.switches) + len(self.ties.flags)
        return Layout(
            np.array([len(bins.seen) for bins in self.bins] + [len(SWITCH_TRUTHS)] * n_switches),
            np.array([column.is_ordered for column in self.columns] + [False] * n_switches),
            np.array([column.may_be_empty for column in self.columns] + [False] * n_switches),
        )

    @cached_property
    def seen(self) -> np.ndarray:
        """Whether training had a row in each bin."""
        return self.by_bit([bins.seen for bins in self.bins], True)

    def by_bit(self, of_bins: list[np.ndarray], of_switches: Any) -> np.ndarray:
        """Something for each bin of each column, and then the same for each bin of a switch."""
        n_bins = self.layout.n_bits - self.layout.start[self.n_columns]
        return np.concatenate([*of_bins, np.full(n_bins, of_switches)])

    def flag_of(self, rule: Formula) -> int:
        """The column of a soft rule's flag."""
        return self.ties.flags[in_phases(rule.hard.tree, self.ties.phases, self.columns)]

    def extended(self, rows: Observed) -> Observed:
        """The table's columns, and after them the hidden ones."""
        if rows.values.shape[1] == self.n_columns:
            return rows
        values, holes = (np.pad(each, [(0, 0), (0, len(self.hidden))]) for each in rows)
        voids = rows.voids
        for hidden in self.hidden:
            values[:, hidden.place] = cells = hidden.computed(self.columns, values)
            holes[:, hidden.place] = np.isnan(cells) & ~voids[:, hidden.terms].any(axis=1)
        return Observed(values, holes)

    def visible(self, values: np.ndarray) -> np.ndarray:
        """Without the hidden columns."""
        return values[:, : len(self.schema.columns)]

    def codes(self, values: np.ndarray, holes: np.ndarray | None = None) -> np.ndarray:
        """The bin of each column of the circuits, or -1 where that is not known."""
        if holes is None:
            holes = np.isnan(values) & ~self.layout.has_empty[: values.shape[1]]
        rows = self.extended(Observed(values, holes))
        codes = np.empty((len(values), len(self.layout.sizes)), np.int16)
        for place, bins in enumerate(self.bins):
            codes[:, place] = np.where(rows.holes[:, place], -1, bins.codes(rows.values[:, place]))
        voids = rows.voids
        for tie, switch in self.ties.switches.items():
            truth = tie.truth(rows.values)
            codes[:, switch] = np.where(truth == UNKNOWN, -1, truth)
            codes[voids[:, tie.columns].any(axis=1), switch] = list(SWITCH_TRUTHS).index(UNKNOWN)
        for tree, flag in self.ties.flags.items():
            rule = Formula(tree, "")
            # Where a hole has no say, the flag is left open too. Known only in such rows, it would
            # not be missing at random.
            codes[:, flag] = np.where(
                rows.has_holes_in(rule.columns), -1, rule.truth(*rows) > FALSE
            )
        return codes
