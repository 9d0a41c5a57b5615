"""From the text of a formula to atoms on a table's columns, with errors that point at the text."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import composed, listed, shorten
from skpsdd.data.typed.cells import DATE, LABEL, is_empty
from skpsdd.data.typed.clocks import CALENDAR
from skpsdd.data.typed.suspicions import SKIP_TITLE, misread_text
from skpsdd.exceptions import FormulaWarning
from skpsdd.logic.language.arithmetic import ARITHMETIC, LOGICAL_FUNCTIONS, check_call
from skpsdd.logic.language.names import quote, unknown_name
from skpsdd.logic.language.parser import parse
from skpsdd.logic.language.resolve import COMPARISONS, Resolver
from skpsdd.logic.language.soft import inside_mostly, softened
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import FUNCTIONS, linear_in_columns
from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.columns.categories import Categories
from skpsdd.tables.domain.columns.identifiers import Identifiers
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.columns.times import Dates
from skpsdd.tables.domain.rules.atoms import OPERATORS, Among, Empty, Formula, Same, leaf
from skpsdd.tables.domain.rules.canonical import canonical, without_abs
from skpsdd.tables.domain.rules.comparisons import (
    MIRRORED,
    as_interval,
    comparison,
    on_wall_clock,
    threshold,
)
from skpsdd.tables.domain.rules.texts import ACROSS_ROWS, name_of_call

# How alike a category that a table lacks is to one that it has, to be pointed out.
_MISSPELT = 0.82
_OUTSIDE = ", which is in identifiers, and so outside the model."
_KNOWN_FUNCTIONS = (
    "empty",
    "combinations",
    *LOGICAL_FUNCTIONS,
    "sum",
    *sorted(set(FUNCTIONS) - {"time", "days_left"}),
)


class Reader:
    """Reads formulas about the columns of `schema`.

    `combination` gives the atom for ``combinations(...)`` of some columns. Only a reader of rules
    has it, and only that one may add a category to its `schema`. One that checks a table with no
    model knows its `blank` columns, whose types say nothing, and adds any category that is named.
    """

    def __init__(
        self, schema: Schema, combination: Callable | None = None, blank: set[int] | None = None
    ) -> None:
        self.blank = blank
        self.named: set[str] = set()  # In the formula that is being read.
        self.schema = schema
        self.combination = combination
        self.resolver = Resolver(schema.names, self._atom, self._may_be_truth)
        self.categories = schema.categorical

    def formula(self, given: Any) -> Formula:
        """A formula, a list of formulas that all hold, or a dict from columns to values."""
        if hasattr(given, "items") and np.ndim(given) == 1:  # A row, whose keys say nothing.
            given = {key: cell for key, cell in given.items() if not self._is_key(key)}
        if isinstance(given, Mapping):
            parts = (self._cell(key, value) for key, value in given.items())
            return Formula(Node("and", tuple(parts)), shorten(repr(dict(given)), 200))
        if isinstance(given, list | tuple):
            return joined([self.formula(part) for part in given])
        syntax = parse(given)
        is_rule = self.combination is not None
        soft = inside_mostly(syntax) if is_rule else None
        tree = canonical(self.resolved(self._checked(soft or syntax)), self.schema, is_rule)
        return Formula(softened(tree) if soft else tree, given)

    def resolved(self, syntax: Node) -> Node:
        """The Boolean tree of a syntax tree."""
        return _without_permutations(self.resolver.resolve(syntax))

    def expression(self, text: str) -> Node | None:
        """The bound tree of a number, or None if `text` is true or false."""
        node = self._checked(parse(text))
        return None if self._is_truth(node) else self._bind(node, None)

    def _checked(self, tree: Node) -> Node:
        """The syntax tree, once its functions are known to exist."""
        self.named = {node.value for node in tree.walk() if node.op == "name"}
        tree = self._across_rows(tree)
        for call in (node for node in tree.walk() if node.op == "call"):
            check_call(call, _KNOWN_FUNCTIONS)
        return self._without_sums(tree)

    def _across_rows(self, node: Node) -> Node:
        """The tree with a name for each call that a table of groups has a column for."""
        if node.op != "call" or node.value not in ACROSS_ROWS:
            return replace(node, args=tuple(map(self._across_rows, node.args)))
        if self.resolver.find(name := name_of_call(node)) is None:
            raise node.error(
                f"{node.value} speaks of the other rows of a group. Use it in the constraint of "
                "GroupedTableDensity, or in check_rules with by. In given, a total must be "
                "total(1), or one that a rule has."
            )
        return replace(node, op="name", args=(), value=name)

    def _without_sums(self, node: Node) -> Node:
        args = tuple(map(self._without_sums, node.args))
        if (node.op, node.value) == ("call", "sum"):
            if len(args) == 1 and args[0].op not in ("range", "text"):
                raise node.error(
                    "sum adds the cells of one row, as in sum(q1..q4), and cannot total a column. "
                    "Write that total as a number, or use total in GroupedTableDensity."
                )
            return replace(node, op="add", value=None, args=tuple(self.resolver.expanded(args)))
        return replace(node, args=args)

    def _is_key(self, key: Any) -> bool:
        return isinstance(self.schema.columns[self.schema.place(key, "given")], Identifiers)

    def _cell(self, key: Any, value: Any) -> Node:
        """That a column has a value, or one of a list."""
        place = self.schema.place(key, "given")
        column = self.schema.columns[place]
        if isinstance(column, Identifiers):
            raise ValueError(f"given names {key!r}{_OUTSIDE}")
        if isinstance(value, tuple) and len(value) == 2 and column.is_ordered:
            ends = (repr(str(end)) if column.kind == DATE else end for end in value)
            formula = f" <= {quote(column.name)} <= ".join(map(str, ends))
            raise ValueError(
                f"given has the pair {value!r} for {key!r}, which may be a range or two values. "
                f"Write the formula {formula!r} for a range, or a list for two values."
            )
        if isinstance(value, set | frozenset | range | list | tuple) or np.ndim(value) == 1:
            return Node("or", tuple(self._cell(key, choice) for choice in value))
        if is_empty(value):
            return leaf(Empty(place)) if column.may_be_empty else Node("constant", value=True)
        if isinstance(value, str) and column.kind not in (LABEL, DATE):
            raise ValueError(
                f"given has the text {value!r} for {key!r}, a column of {column.holds}."
            )
        if not isinstance(column, Categories):
            return threshold(place, column, "==", column.read_one(value))
        is_known = column.kind != LABEL and (code := column.read_one(value)) < column.limits[1]
        return leaf(Among(place, frozenset([int(code) if is_known else column.place(value)])))

    def place(self, node: Node) -> int:
        """The column that a name stands for."""
        if node.op != "name":
            raise node.error("The name of a column is needed here.")
        if (place := self.resolver.find(node.value)) is None:
            raise node.error(self._unknown(node.value))
        if isinstance(self.schema.columns[place], Identifiers):
            raise node.error(f"This names {node.value!r}{_OUTSIDE}")
        return place

    def _unknown(self, name: str) -> str:
        """The message for a name that is no column."""
        holders = [x for x in self.categories.values() if composed(name) in x.codes]
        if not holders:
            return unknown_name(name, self.schema.names)
        # Under a title, the header is a row of cells, and none of its names is a column.
        if any(self.resolver.find(other) is not None for other in self.named):
            return f'{quote(name)} is a category. Put it in quotes: "{name}".'
        return f"{quote(name)} is no column, but a cell of {holders[0].name!r}. {SKIP_TITLE}"

    def _has_categories(self, node: Node) -> bool:
        return node.op == "name" and self.place(node) in self.categories

    def _is_flag(self, node: Node) -> bool:
        if node.op != "name":
            return False
        place = self.place(node)
        return self.schema.columns[place].is_flag or place in (self.blank or ())

    def _is_truth(self, node: Node) -> bool:
        """Whether `node` can only be read as true or false."""
        if node.op == "call":
            return node.value not in FUNCTIONS
        if node.op == "name":
            return self._is_flag(node) and self._has_categories(node)
        return node.op in ("not", "and", "or", "xor", *COMPARISONS)

    def _may_be_truth(self, node: Node) -> bool:
        return self._is_truth(node) or self._is_flag(node)

    def _atom(self, node: Node) -> Node:
        """The Boolean tree of a term that stands where true or false is needed."""
        if node.op == "!=":
            return Node("not", (self._atom(replace(node, op="==")),))
        if node.op in COMPARISONS:
            return self._canonical_comparison(node)
        if self._is_flag(node):
            return self._atom(replace(node, op="!=", args=(node, Node("number", value=Fraction()))))
        if node.op == "call" and node.value not in FUNCTIONS:
            return self._call(node)
        raise node.error("True or false is needed here. Compare this with a value.")

    def _call(self, node: Node) -> Node:
        """The atom of ``empty`` or ``combinations``."""
        places = tuple(dict.fromkeys(map(self.place, node.args)))
        if node.value == "combinations":
            if self.combination is None:
                raise node.error("combinations can stand only in the constraint.")
            if not places:
                raise node.error("combinations takes columns: combinations(city, country).")
            return leaf(self.combination(places))
        if len(node.args) != 1:
            raise node.error("empty takes one column: empty(closed).")
        if not self.schema.columns[places[0]].may_be_empty:
            raise node.error(
                f"An empty cell of {node.args[0].text} was not observed, so the model has a value "
                "for it. If it means 'does not apply', list the column in the argument empty."
            )
        return leaf(Empty(places[0]))

    def _canonical_comparison(self, node: Node) -> Node:
        if parts := without_abs(node):
            return replace(parts, args=tuple(map(self._atom, parts.args)))
        return self._comparison(node)

    def _comparison(self, node: Node) -> Node:
        """A comparison of categories, of truths, or of numbers."""
        left, right = node.args
        named = (self.place(part) for part in node.walk() if part.op == "name")
        if self.blank and (blank := self.blank.intersection(named)):
            return leaf(Among(min(blank), frozenset()))  # It is unknown in every row.
        if node.op == "==" and self._has_categories(left) and self._has_categories(right):
            return self._same(self.place(left), self.place(right))
        for name, op, other in ((left, node.op, right), (right, MIRRORED[node.op], left)):
            if self._has_categories(name) and not any(n.op == "name" for n in other.walk()):
                return self._categories(node, self.place(name), op, other)
        terms = [term for side in node.args for term in _terms(side)]
        if any(map(self._is_truth, terms)):
            if all(map(self._may_be_truth, terms)):
                return self._count(node, terms)
            raise node.error(
                "This mixes numbers with true and false. Write a rule for each case, as in "
                "member -> fee == 10."
            )
        return self._numbers(node)

    def _same(self, first: int, second: int) -> Node:
        """That two columns of categories agree."""
        labels = self.categories[first].categories
        other = self.categories[second]
        if first == second:
            return leaf(Among(first, frozenset(range(len(labels) + 1))))
        twins = [*other.codes_of(labels), len(other.categories)]
        return leaf(Same((first, second), np.array(twins)))

    def _categories(self, node: Node, place: int, op: str, other: Node) -> Node:
        """The categories of a column that stand in the relation `op` to a constant."""
        column = self.categories[place]
        labels = column.categories
        if other.op == "text" and column.kind != DATE:
            value = other.value
        else:
            form = linear_in_columns(self._bind(other, column.dates)) or {}
            value = float(form[None])
        is_text = [isinstance(label, str) for label in labels]
        if other.op != "text" and any(is_text):
            raise node.error(
                f"{quote(column.name)} holds text, such as {listed(labels[:3])}, which cannot be "
                f"compared with a number.{_advice(column) or ' Put a category in quotes.'}"
            )
        if op == "==":
            chosen = [self._named_category(node, other, place, value)]
        elif column.is_pooled:
            raise node.error(
                f"min_count pools the rare categories of {quote(column.name)}, which then have no "
                "order. Use in, with a list."
            )
        elif not isinstance(value, str) and all(isinstance(x, int | float) for x in labels):
            chosen = [code for code, label in enumerate(labels) if OPERATORS[op](label, value)]
        elif column.dtype.ordered:
            pivot = self._named_category(node, other, place, value)
            chosen = [code for code in range(len(labels)) if OPERATORS[op](code, pivot)]
        else:
            advice = _advice(column) or " Use == or in."
            raise node.error(f"The categories of {quote(column.name)} have no order.{advice}")
        return leaf(Among(place, frozenset(chosen)))

    def _named_category(self, node: Node, other: Node, place: int, value: Any) -> int:
        """The code of a category. A rule may add one that its list names."""
        column = self.categories[place]
        try:
            return column.place(value)
        except ValueError as error:
            # A list may name a rare category that these rows lack. It is no misspelling if the
            # category nearest to it stands in the same list.
            nearest = column.nearest_label(value)
            is_listed = any(f"{mark}{nearest}{mark}" in node.text for mark in "\"'")
            may_add = is_listed and self.combination and column.dtype.declared is None
            if not may_add and (self.blank is None or (column.is_flag and isinstance(value, str))):
                raise (other if other.source else node).error(str(error)) from None
        if self.blank is None:
            warn(f"A rule names {value!r}, which {column.name!r} never holds.", FormulaWarning)
        elif not is_listed and (nearest := column.nearest_label(value, _MISSPELT)):
            warn(f"A rule names {value!r}, but {column.name!r} holds {nearest!r}.", FormulaWarning)
        self.categories[place] = replace(column, categories=[*column.categories, value])
        self.schema = self.schema.having(self.categories)
        return len(column.categories)

    def _count(self, node: Node, terms: list[Node]) -> Node:
        """A linear comparison of truths, which is read as it is over bits."""
        names = {term: str(place) for place, term in enumerate(dict.fromkeys(terms))}
        trees = [self.resolver.resolve(term) for term in names]

        def hide(part: Node) -> Node:
            if part in names:
                return replace(part, op="name", args=(), value=names[part])
            return replace(part, args=tuple(map(hide, part.args)))

        def show(part: Node) -> Node:
            if part.op == "variable":
                return trees[part.value]
            return replace(part, args=tuple(map(show, part.args)))

        over_bits = replace(node, args=tuple(map(hide, node.args)))
        return show(Resolver(list(names.values())).resolve(over_bits))

    def _bind(self, node: Node, dates: Dates | None) -> Node:
        """Arithmetic with places for names, and with text read as a date of the column `dates`."""
        if node.op == "name":
            if self._has_categories(node):
                advice = _advice(self.categories[self.place(node)])
                raise node.error(f"{node.text} holds categories, where a number is needed.{advice}")
            return replace(node, op="column", value=self.place(node))
        if node.op == "constant":
            return replace(node, op="number", value=Fraction(node.value))
        if node.op == "text":
            if dates is None:
                raise node.error("This is text, where a number is needed. A duration is in days.")
            try:
                return replace(node, op="number", value=dates.days(node.value))
            except ValueError as error:
                raise node.error(str(error)) from None
        if node.op == "call" and node.value in CALENDAR:
            column = self.schema.columns[self.place(node.args[0])]
            if not isinstance(column, Dates):
                raise node.error(
                    f"{node.value} takes a column of dates, and {quote(column.name)} holds "
                    f"{column.holds}.{_advice(column)}"
                )
            return replace(node, args=(on_wall_clock(self._bind(node.args[0], None), column),))
        if node.op not in ("number", *ARITHMETIC) and node.value not in FUNCTIONS:
            raise node.error("A number is needed here.")
        return replace(node, args=tuple(self._bind(arg, dates) for arg in node.args))

    def _numbers(self, node: Node) -> Node:
        """A threshold on one column, or else a tie."""
        named = [self.schema.columns[self.place(n)] for n in node.walk() if n.op == "name"]
        dates = [column for column in named if isinstance(column, Dates)]
        has_text = any(part.op == "text" for part in node.walk())
        if has_text and named and not dates and all(c.is_ordered for c in named):
            raise node.error(
                f"{quote(named[0].name)} holds {named[0].holds}, which cannot be compared with "
                "text."
            )
        if len({column.dtype.zone is None for column in dates}) > 1:
            raise node.error("Only some of these dates have a time zone. Give one to all or none.")
        left, right = (self._bind(side, dates[0] if dates else None) for side in node.args)
        form = linear_in_columns(
            replace(node, op="add", args=(left, replace(right, op="neg", args=(right,))))
        )
        if form is not None and dates and not has_text and sum(self._of_dates(form)):
            raise node.error('A date must be compared with a date, such as "2020-01-31".')
        sides = left, node.op, right
        return as_interval(*sides, "year") or comparison(*sides, self.schema.columns)

    def _of_dates(self, form: dict) -> list[Fraction]:
        """The coefficients of the columns of dates."""
        columns = self.schema.columns
        return [c for place, c in form.items() if place is not None and columns[place].kind == DATE]


def _advice(column: Column) -> str:
    """What to do about a column of text that a formula takes for numbers or dates."""
    misread = isinstance(column, Categories) and misread_text(column.categories, column.name)
    return f" {misread}" if misread else ""


def joined(parts: list[Formula]) -> Formula:
    """The formula that holds where all `parts` do."""
    return Formula(Node("and", tuple(p.tree for p in parts)), " & ".join(p.text for p in parts))


def _terms(node: Node) -> list[Node]:
    """What a piece of arithmetic is made of, apart from numbers."""
    if node.op in ARITHMETIC:
        return [term for arg in node.args for term in _terms(arg)]
    return [] if node.op in ("number", "constant") else [node]


def _without_permutations(node: Node) -> Node:
    """The tree with each permutation as counts: exactly one in each row and each column."""
    args = tuple(map(_without_permutations, node.args))
    if node.op != "permutation":
        return replace(node, args=args)
    n = math.isqrt(len(args))
    lines = [line for i in range(n) for line in (args[i * n : i * n + n], args[i::n])]
    bounds = (Node("linear", line, ((sign,) * n, sign)) for line in lines for sign in (1, -1))
    return Node("and", tuple(bounds))
