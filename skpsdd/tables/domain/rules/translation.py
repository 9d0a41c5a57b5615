"""From formulas over values to conditions over pieces of the columns, which have two truths."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from skpsdd.logic.language.syntax import Node
from skpsdd.structure.network.conditions import (
    ALWAYS,
    NEVER,
    Condition,
    all_of,
    among,
    any_of,
    at_least,
    table,
)
from skpsdd.tables.domain.rules.atoms import (
    FALSE,
    TRUE,
    UNKNOWN,
    Among,
    Between,
    Combination,
    Same,
    Single,
)

_LONG_LIST = 8


def thresholds(atoms: Iterable, column: int) -> np.ndarray:
    """The values of an ordered column at which the truth of an atom may change."""
    ends = []
    for atom in atoms:
        if isinstance(atom, Between) and atom.column == column:
            ends.append((atom.low, atom.high))
        elif isinstance(atom, Combination) and column in atom.columns:
            ends += [(value, value) for value in atom.rows[:, atom.columns.index(column)]]
    cuts = [cut for low, high in ends for cut in (low, math.nextafter(high, math.inf))]
    return np.unique([cut for cut in cuts if math.isfinite(cut)])


def _listed_columns(node: Node) -> tuple[int, ...]:
    """The columns of ``(a, b) in [...]``, if that is what `node` is."""
    if node.op != "or" or len(node.args) < _LONG_LIST:
        return ()
    found = set()
    for entry in node.args:
        atoms = [term.value for term in entry.args]
        if entry.op != "and" or not all(map(_is_point, atoms)):
            return ()
        found.add(tuple(atom.column for atom in atoms))
    columns = found.pop()
    return () if found or len(set(columns)) < len(columns) else columns


def _is_point(atom: object) -> bool:
    if isinstance(atom, Among):
        return len(atom.categories) == 1
    return isinstance(atom, Between) and atom.low == atom.high


class Translator:
    """`examples` has a value from each piece of each column; NaN for the piece of empty cells.

    `tie` gives the condition that a tie, or any other kind of atom, has one of some truths.
    """

    def __init__(
        self,
        examples: Sequence[np.ndarray] | dict[int, np.ndarray],
        tie: Callable[[Any, list[float]], Condition],
    ) -> None:
        self.examples = examples
        self.tie = tie

    def unbroken(self, tree: Node) -> Condition:
        return self._has(tree, True, or_unknown=True)

    def holds(self, tree: Node) -> Condition:
        return self._has(tree, True, or_unknown=False)

    def _has(self, node: Node, truth: bool, or_unknown: bool) -> Condition:
        """That `node` has `truth`. Each atom stands unnegated, so a weaker atom weakens it."""
        if node.op == "constant":
            return ALWAYS if node.value == truth else NEVER
        if node.op == "variable":
            truths = [TRUE if truth else FALSE, *([UNKNOWN] if or_unknown else [])]
            return self._atom(node.value, truths)
        if node.op == "not":
            return self._has(node.args[0], not truth, or_unknown)
        if columns := _listed_columns(node):
            return table(columns, self._listed(node, or_unknown == truth), truth)
        if node.op in ("and", "or"):
            parts = (self._has(arg, truth, or_unknown) for arg in node.args)
            return all_of(parts) if (node.op == "and") == truth else any_of(parts)
        if node.op == "xor":
            return self._parities(node.args, or_unknown)[truth]
        coefficients, bound = node.value
        # As a lower bound on a sum, in which a negative weight goes to the opposite of its term.
        weights = [-c for c in coefficients] if truth else list(coefficients)
        need = (-bound if truth else bound + 1) - sum(min(weight, 0) for weight in weights)
        pairs = zip(node.args, weights, strict=True)
        return at_least(
            [(self._has(arg, w > 0, or_unknown), abs(w)) for arg, w in pairs if w], need
        )

    def _listed(self, node: Node, or_unknown: bool) -> Iterable[tuple[int, ...]]:
        """The pieces at which a list of tuples holds. A long disjunction is slow to restrict."""
        truths = [TRUE, UNKNOWN] if or_unknown else [TRUE]
        for entry in node.args:
            atoms = (term.value for term in entry.args)
            flags = (np.isin(atom.truth_of(self.examples[atom.column]), truths) for atom in atoms)
            yield from product(*(np.flatnonzero(each).tolist() for each in flags))

    def _parities(self, args: Sequence[Node], or_unknown: bool) -> list[Condition]:
        """That an even number of `args` hold, and that an odd number do."""
        if len(args) == 1:
            return [self._has(args[0], truth, or_unknown) for truth in (False, True)]
        half = len(args) // 2
        a, b = self._parities(args[:half], or_unknown), self._parities(args[half:], or_unknown)
        return [any_of(all_of([a[i], b[i ^ odd]]) for i in (0, 1)) for odd in (0, 1)]

    def _atom(self, atom: object, truths: list[float]) -> Condition:
        if isinstance(atom, Single):
            return among(atom.column, np.isin(atom.truth_of(self.examples[atom.column]), truths))
        if isinstance(atom, Combination):
            return table(atom.columns, self._combinations(atom), TRUE in truths)
        if isinstance(atom, Same):
            return self._same(atom, truths)
        return self.tie(atom, truths)

    def _combinations(self, atom: Combination) -> Iterable[tuple[int, ...]]:
        pieces = []
        for column, may_be_empty in zip(atom.columns, atom.may_be_empty, strict=True):
            examples = self.examples[column]
            by_value = {value: [piece] for piece, value in enumerate(examples.tolist())}
            pieces.append((by_value, [len(examples) - 1] if may_be_empty else range(len(examples))))
        for row in atom.rows.tolist():
            cells = zip(row, pieces, strict=True)
            yield from product(*(of.get(x, ()) if x == x else nan for x, (of, nan) in cells))

    def _same(self, atom: Same, truths: list[float]) -> Condition:
        empty = [np.isnan(self.examples[column]) for column in atom.columns]
        pairs = list(enumerate(atom.twins.tolist()))
        equal = [pair for pair in pairs if pair[1] != atom.twins[-1]]
        if UNKNOWN in truths:
            listed = table(atom.columns, pairs if TRUE in truths else equal, TRUE in truths)
            return any_of([listed, *map(among, atom.columns, empty)])
        listed = table(atom.columns, equal if TRUE in truths else pairs, TRUE in truths)
        return all_of([listed, *map(among, atom.columns, (~flags for flags in empty))])
