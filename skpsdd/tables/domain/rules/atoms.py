"""The smallest statements about a row's values, and the truth of formulas over them.

Truth has three values, as in SQL. A comparison with an empty cell is UNKNOWN, whether the cell
does not apply or was not observed. A rule is broken only if it is FALSE, and an event holds only
if it is TRUE.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from skpsdd.data.distinct import distinct_rows, row_keys
from skpsdd.logic.language.soft import SOFT, hardened
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import (
    evaluate,
    is_affine_in,
    magnitude,
    renumbered,
    roundings,
)
from skpsdd.tables.domain.columns.schema import Schema

FALSE, UNKNOWN, TRUE = 0.0, 0.5, 1.0
_ULPS = 2.0**-52  # The relative error that even a sum of values on a grid has.
OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    ">=": operator.ge,
    ">": operator.gt,
}


@dataclass(frozen=True)
class Single:
    """An atom on one column."""

    column: int

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    def truth_of(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def truth(self, values: np.ndarray) -> np.ndarray:
        return self.truth_of(values[:, self.column])


@dataclass(frozen=True)
class Empty(Single):
    def truth_of(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), TRUE, FALSE)


@dataclass(frozen=True)
class Between(Single):
    """Both ends are included."""

    low: float
    high: float

    def truth_of(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), UNKNOWN, (self.low <= values) & (values <= self.high))


@dataclass(frozen=True)
class Among(Single):
    categories: frozenset[int]

    def truth_of(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), UNKNOWN, np.isin(values, list(self.categories)))


@dataclass(frozen=True, eq=False)
class Same:
    """Two columns of categories agree.

    `twins` has, for each category of the first, its place in the second, or there the place of
    "any other". So has its last entry, for the first's own "any other".
    """

    columns: tuple[int, ...]
    twins: np.ndarray

    def truth(self, values: np.ndarray) -> np.ndarray:
        first, second = values[:, self.columns].T
        known = ~np.isnan(first) & ~np.isnan(second)
        twin = self.twins[np.where(known, first, 0).astype(np.int64)]
        # A category that the second never had may or may not be the first's.
        known &= (twin != self.twins[-1]) | (second != twin)
        return np.where(known, twin == second, UNKNOWN)


@dataclass(frozen=True, eq=False)
class Combination:
    """The columns hold one of the `rows`.

    In a column that `may_be_empty`, an empty cell is a value like any other. In the rest it
    stands for any value, on either side.
    """

    columns: tuple[int, ...]
    may_be_empty: np.ndarray
    rows: np.ndarray

    @classmethod
    def seen_in(cls, columns: tuple[int, ...], schema: Schema, values: np.ndarray) -> Self:
        """A row with holes adds a combination only if no fuller row accounts for it."""
        may_be_empty = schema.may_be_empty[list(columns)]
        cells = np.nan_to_num(values[:, columns], nan=np.inf)
        distinct = np.unique(cells, axis=0)
        distinct[distinct == np.inf] = np.nan
        n_holes = (np.isnan(distinct) & ~may_be_empty).sum(axis=1)
        kept = distinct[:0]
        for n in np.unique(n_holes):
            some = distinct[n_holes == n]
            kept = np.r_[kept, some[~cls(columns, may_be_empty, kept)._matches(some)]]
        return cls(columns, may_be_empty, kept)

    def truth(self, values: np.ndarray) -> np.ndarray:
        cells = values[:, self.columns]
        has_holes = (np.isnan(cells) & ~self.may_be_empty).any(axis=1)
        return self._matches(cells) * np.where(has_holes, UNKNOWN, TRUE)

    def _matches(self, cells: np.ndarray) -> np.ndarray:
        found = np.zeros(len(cells), np.bool_)
        for known, rows in self._by_holes(cells):
            for listed, places in self._by_holes(self.rows):
                both = known & listed
                found[rows] |= np.isin(
                    row_keys(cells[rows][:, both]), row_keys(self.rows[places][:, both])
                )
        return found

    def _by_holes(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each set of columns that some rows are known in, and those rows."""
        known = ~np.isnan(values) | self.may_be_empty
        first, numbers = distinct_rows(known)
        for pattern, row in enumerate(first):
            yield known[row], np.flatnonzero(numbers == pattern)


@dataclass(frozen=True)
class Tie:
    """``left op right``, where that is more than a threshold on one column.

    `op` is <, <= or ==. A linear tie also has the `coefficients` and the `constant` of
    ``left - right``. Sides are equal if they differ by less than `tolerance` times their terms,
    and by less than half of the `grain`, which is the least that the columns' grids can tell.
    """

    columns: tuple[int, ...]
    left: Node
    op: str
    right: Node
    coefficients: tuple[float, ...] | None
    constant: float
    tolerance: float
    grain: float = math.inf
    is_banded: bool = False  # It is linear but for one rounding, so half-spaces say enough of it.

    @cached_property
    def difference(self) -> Node:
        return Node("add", (self.left, Node("neg", (self.right,))))

    @cached_property
    def halves(self) -> list[dict[Node, int]]:
        return roundings(self.left, self.right)

    @cached_property
    def solvable(self) -> set[int]:
        """The columns in which an equation is a straight line. At a half, round has two values."""
        columns = self.columns if self.op == "==" and not self.halves else ()
        return {column for column in columns if is_affine_in(self.difference, column)}

    def renumbered(self, places: dict[int, int]) -> "Tie":
        """With other places for its columns."""
        left, right = (renumbered(side, places) for side in (self.left, self.right))
        return replace(self, columns=tuple(places[j] for j in self.columns), left=left, right=right)

    def truth(self, values: np.ndarray) -> np.ndarray:
        """At an exact half, it is true if either rounding makes it so."""
        holds = self._holds(values, {})
        for halves in self.halves:
            holds |= self._holds(values, halves)
        return np.where(np.isnan(values[:, self.columns]).any(axis=1), UNKNOWN, holds)

    def _holds(self, values: np.ndarray, halves: dict[Node, int]) -> np.ndarray:
        with np.errstate(all="ignore"):
            if self.coefficients is None:
                excess = evaluate(self.difference, values, halves)
                size = magnitude(self.difference, values)
            else:
                terms = values[:, self.columns] * self.coefficients
                excess = terms.sum(axis=1) + self.constant
                size = np.abs(terms).sum(axis=1) + abs(self.constant)
            slack = np.minimum(self.tolerance * size, np.maximum(self.grain / 2, _ULPS * size))
            is_tiny = (np.abs(excess) <= slack) & np.isfinite(excess)
            return np.asarray(OPERATORS[self.op](np.where(is_tiny, 0, excess), 0))

    def is_doubtful(self, values: np.ndarray, stored: np.ndarray) -> np.ndarray:
        """Whether plain floating point on the `stored` values disagrees, as on 0.1 + 0.2 <= 0.3."""
        if self.op == "==":
            plain = self._holds(values, {})
        else:
            plain = OPERATORS[self.op](evaluate(self.left, stored), evaluate(self.right, stored))
        return np.abs(self.truth(values) - plain) == 1


@dataclass(frozen=True)
class Formula:
    """A Boolean tree whose variables have an atom for a value, and the text that it came from.

    A soft rule is true in every row. Its `hard` form tells the exceptions.
    """

    tree: Node
    text: str

    @property
    def atoms(self) -> list:
        return atoms_of(self.tree)

    @property
    def columns(self) -> list[int]:
        return sorted({column for atom in self.atoms for column in atom.columns})

    @property
    def is_soft(self) -> bool:
        return self.tree.op == SOFT

    @property
    def hard(self) -> "Formula":
        return Formula(hardened(self.tree), self.text)

    @property
    def has_ties(self) -> bool:
        return any(isinstance(atom, Tie) for atom in self.atoms)

    def truth(self, values: np.ndarray, holes: np.ndarray | None = None) -> np.ndarray:
        """The arguments are those of `Observed`. Drawn rows have no holes."""
        return _truth(self.tree, values, holes)

    def assuming(self, atom: Any) -> "Formula":
        """The formula with `atom` taken to be true."""
        return self.mapped(lambda x: Node("constant", value=True) if x is atom else leaf(x))

    def mapped(self, function: Callable[[Any], Node]) -> "Formula":
        """With the tree that `function` gives for each atom in its place."""
        trees = {atom: function(atom) for atom in self.atoms}

        def new(node: Node) -> Node:
            if node.op == "variable":
                return trees[node.value]
            return replace(node, args=tuple(map(new, node.args)))

        return Formula(new(self.tree), self.text)


def leaf(atom: Any) -> Node:
    return Node("variable", value=atom)


def moved(atom: Any, places: dict[int, int]) -> Any:
    """The atom with other places for its columns."""
    if isinstance(atom, Tie):
        return atom.renumbered(places)
    if isinstance(atom, Single):
        return replace(atom, column=places[atom.column])
    return replace(atom, columns=tuple(places[column] for column in atom.columns))


def atoms_of(tree: Node) -> list:
    return list(dict.fromkeys(node.value for node in tree.walk() if node.op == "variable"))


def named_in_empty(rules: Iterable[Formula]) -> list[int]:
    """The columns that stand in ``empty(...)``."""
    atoms = (atom for rule in rules for atom in rule.atoms)
    return sorted({atom.column for atom in atoms if isinstance(atom, Empty)})


def top_conjuncts(tree: Node) -> list[Node]:
    return (
        [part for arg in tree.args for part in top_conjuncts(arg)] if tree.op == "and" else [tree]
    )


def is_tie(tree: Node) -> bool:
    return tree.op == "variable" and isinstance(tree.value, Tie)


def ties_in(trees: Iterable[Node]) -> list[Tie]:
    atoms = (atom for tree in trees for atom in atoms_of(tree))
    return list(dict.fromkeys(atom for atom in atoms if isinstance(atom, Tie)))


def violations(
    rules: Sequence[Formula], values: np.ndarray, holes: np.ndarray | None = None
) -> np.ndarray:
    """Whether each row makes each rule false, of shape (n_rows, n_rules)."""
    broken = np.zeros((len(values), len(rules)), np.bool_)
    for number, rule in enumerate(rules):
        broken[:, number] = rule.truth(values, holes) == FALSE
    return broken


def _of_atom(atom: Any, values: np.ndarray, holes: np.ndarray | None) -> np.ndarray:
    """Two kinds of atom take an empty cell for a value, and so must be told of holes."""
    if holes is None or not isinstance(atom, Empty | Combination):
        return atom.truth(values)
    is_open = holes[:, atom.columns] & (isinstance(atom, Empty) or atom.may_be_empty)
    return np.where(is_open.any(axis=1), UNKNOWN, atom.truth(values))


def _truth(node: Node, values: np.ndarray, holes: np.ndarray | None) -> np.ndarray:
    if node.op == "variable":
        return _of_atom(node.value, values, holes)
    if node.op == "constant":
        return np.full(len(values), float(node.value))
    if node.op == SOFT:
        return np.full(len(values), TRUE)
    args = (_truth(arg, values, holes) for arg in node.args)
    if node.op == "not":
        return 1 - next(args)
    if node.op == "and":
        return reduce(np.minimum, args, np.ones(len(values)))
    if node.op == "or":
        return reduce(np.maximum, args, np.zeros(len(values)))
    if node.op == "xor":
        return reduce(lambda a, b: np.where((a == UNKNOWN) | (b == UNKNOWN), UNKNOWN, a != b), args)
    coefficients, bound = node.value
    least = most = np.zeros(len(values))
    for coefficient, truth in zip(map(float, coefficients), args, strict=True):
        ends = coefficient * (truth == TRUE), coefficient * (truth != FALSE)
        least, most = least + np.minimum(*ends), most + np.maximum(*ends)
    return np.where(most <= bound, TRUE, np.where(least > bound, FALSE, UNKNOWN))
