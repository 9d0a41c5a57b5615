"""Which columns each of the two densities has, and the rules by which they keep a group's.

One density is of a group's first row, together with its fixed columns and its totals, of which its
size is one. The other is of a later row, given its *context*: the fixed columns, the row before,
the means so far, and what is left of each total. That must be 0 after the last row.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import columns_of
from skpsdd.tables.domain.columns.identifiers import Identifiers
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.groups import (
    AFTER,
    BEFORE,
    MEAN,
    NUMBER_TERM,
    PREVIOUS,
    TOTAL,
    TRUTH_TERM,
    TURN,
    Derived,
    Groups,
    Wide,
)
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.rules.atoms import Among, Combination, Empty, Formula, leaf, moved
from skpsdd.tables.domain.saving import formulas_from_state, formulas_to_state

SIZE = "total(1)"


@dataclass(frozen=True)
class Design:
    """All that a grouped model's answers depend on, apart from its densities.

    Places are those of the `wide` table.
    """

    wide: Wide
    rules: list[Formula]  # The user's.
    by: int | None
    order: int | None
    fixed: list[int]  # Its own columns that are, keys included.

    @cached_property
    def varying(self) -> list[int]:
        return [j for j in self._modelled if j not in self.fixed]

    @cached_property
    def _modelled(self) -> list[int]:
        columns = self.wide.schema.columns[: self.wide.n_own]
        return [j for j, column in enumerate(columns) if not isinstance(column, Identifiers)]

    @cached_property
    def rows_left(self) -> int:
        """The column that counts the rows from this one on."""
        size = self.wide.schema.names.index(SIZE)
        return self.wide.place(BEFORE, self.wide.derived[size].source)

    def summand(self, term: int) -> int | None:
        """The column that holds a term: its own, the one that it names, or none for the size."""
        kind, _, tree, _ = self.wide.derived[term]
        assert tree is not None
        if kind == TRUTH_TERM or tree.op != "column" and columns_of(tree):
            return term
        return tree.value if tree.op == "column" else None

    @cached_property
    def terms(self) -> list[int]:
        """Those of all totals but the size."""
        terms = self.wide.places(NUMBER_TERM, TRUTH_TERM)
        return [term for term in terms if self.summand(term) is not None]

    @cached_property
    def _of_totals(self) -> list[int]:
        own = [term for term in self.terms if self.summand(term) == term]
        return [*self.wide.places(BEFORE), *own, *(self.wide.place(AFTER, x) for x in self.terms)]

    @cached_property
    def first(self) -> list[int]:
        """The columns of the first density. One previous column stands for all, which are empty."""
        named = {column for rule in self.rules for column in rule.columns}
        named |= {j for x in self.wide.places(TRUTH_TERM) for j in self.term_of(x).columns}
        previous = [place for place in self.wide.places(PREVIOUS) if place in named]
        return [*self._modelled, *self._of_totals, *previous[:1]]

    @cached_property
    def later(self) -> list[int]:
        named = {j for rule in self.rules if not self.is_of_groups(rule) for j in rule.columns}
        totals = [place for place in self.wide.places(TOTAL) if place in named]
        earlier = self.wide.places(PREVIOUS, MEAN, TURN)
        return [*self._modelled, *self._of_totals, *earlier, *totals]

    @cached_property
    def is_context(self) -> np.ndarray:
        """For each of the `later` columns, whether it is known before the row is."""
        new = [*self.varying, *self.wide.places(AFTER, NUMBER_TERM, TRUTH_TERM)]
        return ~np.isin(self.later, new)

    def term_of(self, place: int) -> Formula:
        tree = self.wide.derived[place].tree
        assert tree is not None
        return Formula(tree, self.wide.schema.names[place])

    def is_of_groups(self, formula: Formula) -> bool:
        """Whether it says the same of all rows of a group."""
        return set(formula.columns) <= {*self.fixed, *self.wide.places(TOTAL)}

    def in_first(self, formula: Formula) -> Formula:
        """What it says of a first row, where all of each total is still left."""
        wide = self.wide
        places = {place: number for number, place in enumerate(self.first)}
        for total in wide.places(TOTAL):
            places[total] = places[wide.place(BEFORE, wide.derived[total].source)]
        previous = set(wide.places(PREVIOUS))

        def atom_in_first(atom: Any) -> Node:
            if previous.isdisjoint(atom.columns):
                return leaf(moved(atom, places))
            if isinstance(atom, Empty):
                return Node("constant", value=True)
            return leaf(Among(len(self.first) - 1, frozenset()))  # It is unknown.

        return formula.mapped(atom_in_first)

    def in_later(self, formula: Formula) -> Formula:
        places = {place: number for number, place in enumerate(self.later)}
        may_be_empty = self.later_schema.may_be_empty

        def atom_in_later(atom: Any) -> Node:
            atom = moved(atom, places)
            if isinstance(atom, Empty) and not may_be_empty[atom.column]:
                return Node("constant", value=False)
            if isinstance(atom, Combination):
                atom = replace(atom, may_be_empty=may_be_empty[list(atom.columns)])
            return leaf(atom)

        return formula.mapped(atom_in_later)

    @cached_property
    def later_schema(self) -> Schema:
        """In a later row, a previous cell is empty only if its column may be."""
        schema = self.wide.schema
        columns = {
            j: replace(
                schema.columns[j],
                may_be_empty=schema.columns[self.wide.derived[j].source].may_be_empty,
            )
            for j in self.wide.places(PREVIOUS)
        }
        return schema.having(columns).part(self.later)

    def observed(self, rows: Observed, groups: Groups) -> Observed:
        """The wide rows. A hole in a fixed column gets what the other rows of its group have."""
        values, holes = (np.array(each) for each in rows)
        for place in (place for place in self.fixed if holes[:, place].any()):
            is_known = ~holes[:, place]
            values[~is_known, place] = groups.first_known(values[:, place], is_known)[~is_known]
            holes[:, place] = ~groups.spread(is_known)
        return self.wide.extended(Observed(values, holes), groups)

    def to_state(self) -> dict[str, Any]:
        """Plain values."""
        derived = self.wide.derived.values()
        terms = [Formula(each.tree, "") for each in derived if each.tree]
        return formulas_to_state(self.wide.schema, [*terms, *self.rules]) | {
            "derived": [[each.kind, each.source, each.ranking] for each in derived],
            "by": self.by,
            "order": self.order,
            "fixed": self.fixed,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Design":
        schema, formulas = formulas_from_state(state)
        derived = {}
        n_own = len(schema.columns) - len(state["derived"])
        for place, (kind, source, ranking) in enumerate(state["derived"], n_own):
            tree = formulas.pop(0).tree if kind in (NUMBER_TERM, TRUTH_TERM) else None
            derived[place] = Derived(kind, source, tree, ranking)
        return cls(Wide(schema, derived), formulas, state["by"], state["order"], state["fixed"])
