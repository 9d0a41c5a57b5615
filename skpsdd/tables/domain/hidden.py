"""Columns that the user never sees, and that a function computes from the row.

The circuits model them like any other, and so learn what bins are too coarse to hold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skpsdd.base.floats import ALIKE
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import evaluate, renumbered
from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.rules.atoms import Tie, is_tie
from skpsdd.tables.domain.rules.comparisons import as_interval, comparison, grain_of, tolerance_of


@dataclass(frozen=True)
class Hidden:
    """The column at `place` has the value of an `expression` of the columns `terms`."""

    place: int
    terms: tuple[int, ...]
    expression: Node

    def computed(self, columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
        """Its cells: on its grid, unless a term is off its own."""
        cells = evaluate(self.expression, values)
        on_grids = [columns[j].nearest(values[:, j]) == values[:, j] for j in self.terms]
        return np.where(np.all(on_grids, axis=0), columns[self.place].nearest(cells), cells)

    def equation(self, columns: Sequence[Column]) -> Tie:
        """What a drawn row must obey, for the column to be what it stands for."""
        places = (*self.terms, self.place)
        tolerance = tolerance_of([columns[j] for j in places])
        itself = Node("column", value=self.place)
        return Tie(places, self.expression, "==", itself, None, 0.0, tolerance)


@dataclass(frozen=True)
class Gap(Hidden):
    """The distance of its last term from the others, such as the length of a stay.

    A draw takes the gap from its bin, and solves for that last term.
    """

    coefficients: tuple[float, ...] | None  # Of the terms, if it is linear.

    def equation(self, columns: Sequence[Column]) -> Tie:
        tie = super().equation(columns)
        if self.coefficients is None:
            return tie
        coefficients = (*self.coefficients, -1.0)
        grain = grain_of([columns[j] for j in tie.columns], coefficients)
        return replace(tie, coefficients=coefficients, grain=grain)

    def thresholds(self, ties: Sequence[Tie]) -> list[float]:
        """Its values at which `ties` change their truth, if they speak of it alone."""
        if self.coefficients is None:  # It is the distance between the sides of an order.
            return [0.0]
        own = dict(zip(self.terms, self.coefficients, strict=True))
        found = []
        for tie in ties:
            if tie.coefficients and set(tie.columns) == set(own):
                ratios = np.divide(tie.coefficients, [own[j] for j in tie.columns])
                if np.allclose(ratios, ratios[0], rtol=ALIKE):
                    found.append(-tie.constant / ratios[0] + 0.0)
        return found


@dataclass(frozen=True)
class Residual(Gap):
    """The distance of its last term from a line or a plane through the others."""

    def equation(self, columns: Sequence[Column]) -> Tie:
        return replace(super().equation(columns), is_banded=True)

    def thresholds(self, ties: Sequence[Tie]) -> list[float]:
        return []


@dataclass(frozen=True)
class Phase(Hidden):
    """The weekday, month, day or time of a date, or the remainder of a number.

    A draw fixes it first, and moves its one term to the nearest value that has it; see `Sieve`.
    """

    leads: bool  # Whether it is fixed before all other columns, and not just before its term.

    def renumbered(self, places: dict[int, int]) -> "Phase":
        expression = renumbered(self.expression, places)
        return Phase(places[self.place], (places[self.terms[0]],), expression, self.leads)


def in_phases(tree: Node, phases: Sequence[Phase], columns: Sequence[Column]) -> Node:
    """A rule with each phase's column in place of its expression."""
    hidden = {phase.expression: Node("column", value=phase.place) for phase in phases}
    for call in [call for call in hidden if call.value == "time"]:
        hidden[Node("call", call.args[:1], "hour")] = Node("call", (hidden[call],), "floor")

    def number(node: Node) -> Node:
        return hidden.get(node) or replace(node, args=tuple(map(number, node.args)))

    def truth(node: Node) -> Node:
        if not is_tie(node):
            return replace(node, args=tuple(map(truth, node.args)))
        tie = node.value
        sides = number(tie.left), tie.op, number(tie.right)
        if (sides[0], sides[2]) == (tie.left, tie.right):
            return node
        return as_interval(*sides, "floor") or comparison(*sides, columns)

    return truth(tree) if phases else tree
