"""Rules that were added to a fitted model, which selects its rows by them.

The model's bins and steps are not made for these rules. What they say of bins is in the circuits
and the support. The rest is evidence about every row: bounds on values, extra ties, and rules by
which particles are rejected.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skpsdd.logic.language.syntax import Node
from skpsdd.structure.network.conditions import ALWAYS, Condition, all_of, among
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.rules.atoms import (
    FALSE,
    TRUE,
    UNKNOWN,
    Between,
    Formula,
    Tie,
    atoms_of,
    is_tie,
    leaf,
)
from skpsdd.tables.domain.rules.translation import Translator
from skpsdd.tables.domain.ties.narrowing import SWITCH_TRUTHS
from skpsdd.tables.domain.ties.plan import Ties


@dataclass(frozen=True)
class _Cutting:
    """A threshold that lies inside a bin, or a run. There it may have either truth."""

    atom: Between


class Added:
    """The `conjuncts` of those rules, by how a model with these `ties` comes to obey them."""

    def __init__(self, conjuncts: Sequence[Node], ties: Ties) -> None:
        self._base = ties
        self.bounds: list[Between] = []
        self.ties: list[Tie] = []
        self.rejecting: list[Formula] = []
        translator = Translator([bins.examples for bins in ties.bins], self._of_bins)
        self.condition = all_of(translator.unbroken(self._marked(part)) for part in conjuncts)
        for part in conjuncts:
            if all(map(self._is_settled, atoms_of(part))) or (
                is_tie(part) and part.value in ties.firm
            ):
                continue
            if is_tie(part):
                self.ties.append(part.value)
            elif isinstance(part.value, Between) and not _is_point_or_empty(part.value, ties.bins):
                self.bounds.append(part.value)
            else:
                self.rejecting.append(Formula(part, ""))
        parts: list = [*self.bounds, *self.ties, *self.rejecting]
        self.columns = sorted({column for part in parts for column in part.columns})

    @property
    def is_exact(self) -> bool:
        """Whether weights on bins say all of it."""
        is_untied = self._base.inexact_columns.isdisjoint(self.columns)
        return is_untied and not self.ties and not self.rejecting

    def _is_settled(self, atom: object) -> bool:
        """Whether the circuits' bins tell its truth."""
        if isinstance(atom, Between):
            may_fail, may_hold = self._outcomes(atom)
            return not (may_fail & may_hold).any()
        return not isinstance(atom, Tie) or atom in self._base.switches

    def _outcomes(self, atom: Between) -> np.ndarray:
        """Whether it may be false, and whether true, in the rows of each bin that holds values."""
        bins = self._base.bins[atom.column]
        codes = np.arange(bins.n_filled)
        first, last = bins.clipped(codes, atom.low, atom.high)
        outcomes = np.array([(bins.low < first) | (last < bins.high), first <= last])
        if atom.column not in self._base.inexact_columns:
            return outcomes
        runs = self._base.runs[atom.column][codes]
        return np.array([np.bincount(runs, flags)[runs] > 0 for flags in outcomes])

    def _marked(self, node: Node) -> Node:
        if isinstance(node.value, Between) and not self._is_settled(node.value):
            return leaf(_Cutting(node.value))
        return replace(node, args=tuple(map(self._marked, node.args)))

    def _of_bins(self, atom: Tie | _Cutting, truths: list[float]) -> Condition:
        """The bins in which an atom may have one of the `truths`."""
        if isinstance(atom, Tie):
            switch = self._base.switches.get(atom)
            return ALWAYS if switch is None else among(switch, np.isin(SWITCH_TRUTHS, truths))
        column = atom.atom.column
        filled = self._outcomes(atom.atom)[np.isin([FALSE, TRUE], truths)].any(axis=0)
        return among(column, np.r_[filled, UNKNOWN in truths][: len(self._base.bins[column].seen)])


def _is_point_or_empty(atom: Between, bins: Sequence[Bins]) -> bool:
    """Whether it leaves one value and an empty cell, which no single region can hold."""
    column = bins[atom.column].column
    return column.may_be_empty and column.at_least(atom.low) >= column.at_most(atom.high)
