"""The rules of the two densities: the user's, and those that make each group keep them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from skpsdd.logic.language.names import quote
from skpsdd.logic.language.soft import softened
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import linear_in_columns
from skpsdd.tables.domain.groups import AFTER, BEFORE, NUMBER_TERM, PREVIOUS, TRUTH_TERM
from skpsdd.tables.domain.rules.atoms import (
    Among,
    Between,
    Combination,
    Empty,
    Formula,
    leaf,
    moved,
    top_conjuncts,
)
from skpsdd.tables.domain.rules.comparisons import comparison
from skpsdd.tables.domain.rules.reading import Reader
from skpsdd.tables.groups.design import SIZE, Design

_DECIMALS = 100  # A strict bound of 0 is the least float, which no formula can write.
_FORMS = (
    "The totals that a sample can keep are total(1); that of a condition on a row, as in "
    'total(role == "head"); and that of columns which vary within a group, always apply, and are '
    "added or subtracted, as in total(debit - credit). For a product, add a column that holds it."
)


def rules_of_densities(design: Design) -> tuple[list[Formula], list[Formula]]:
    """Those of the first, and of the later one. Each is in terms of that density's columns."""
    of_rows = [*_of_totals(design), Formula(_read(design, "{0} >= 1", design.rows_left), SIZE)]
    first = list(of_rows)
    later = of_rows + list(_of_order(design))
    previous = set(design.wide.places(PREVIOUS))
    for rule in design.rules:
        for part in (Formula(tree, rule.text) for tree in top_conjuncts(rule.tree)):
            is_unknown = [not isinstance(x, Empty) and previous & {*x.columns} for x in part.atoms]
            if not is_unknown or not all(is_unknown):
                first.append(part)
            if design.is_of_groups(part):
                continue
            if set(part.columns).isdisjoint(design.varying):
                first.append(part := _ahead(design, part))
            later.append(part)
    first = list(map(design.in_first, first))
    if design.first[-1] in previous:
        first.append(Formula(leaf(Empty(len(design.first) - 1)), "a first row has no previous one"))
    return first, list(map(design.in_later, later))


def _read(design: Design, template: str, *places: int) -> Node:
    """The tree of a formula in which ``{0}`` and so on stand for the columns at `places`."""
    schema = design.wide.schema
    return Reader(schema).formula(template.format(*(quote(schema.names[j]) for j in places))).tree


def _ahead(design: Design, rule: Formula) -> Formula:
    """A rule about previous cells alone, as one about each row that has another after it."""
    places = {j: j for j in rule.columns}
    places |= {j: design.wide.derived[j].source for j in design.wide.places(PREVIOUS)}
    shifted = rule.hard.mapped(lambda atom: leaf(moved(atom, places)))
    tree = Node("or", (_read(design, "{0} == 1", design.rows_left), shifted.tree))
    return Formula(softened(tree) if rule.is_soft else tree, rule.text)


def _of_order(design: Design) -> Iterator[Formula]:
    if design.order not in design.varying:
        return
    assert design.order is not None
    places = design.wide.place(PREVIOUS, design.order), design.order
    column = design.wide.schema.columns[design.order]
    if column.is_ordered:
        tree = _read(design, "{0} < {1}", *places)
    else:
        pairs = np.array(list(combinations(_ranked(column), 2)), np.float64).reshape(-1, 2)
        tree = leaf(Combination(places, np.zeros(2, np.bool_), pairs))
    yield Formula(tree, f"{column.name} rises within a group")


def _ranked(column: Any) -> list[int]:
    codes = list(range(len(column.categories)))
    return codes if column.dtype.ordered else sorted(codes, key=column.categories.__getitem__)


def _of_totals(design: Design) -> Iterator[Formula]:
    """Each row takes its term from what is left, and leaves no more than later rows can take."""
    wide = design.wide
    for term in set(wide.places(NUMBER_TERM)) - set(design.terms):
        if design.term_of(term).text != f"term of {SIZE}":
            raise _refusal(design.term_of(term))
    rivals: dict[int, dict] = defaultdict(dict)  # Counts of different categories of one column.
    for term in design.terms:
        formula = design.term_of(term)
        summand = design.summand(term)
        assert summand is not None
        places = wide.place(BEFORE, term), wide.place(AFTER, term), summand, design.rows_left
        is_count = wide.derived[term].kind == TRUTH_TERM
        trees = [_of_count(design, term) if is_count else _of_number(design, term)]
        low, high = (0, 1) if is_count else _bounds(design, summand)
        templates = ["{0} == {1} + {2}", "{3} == 1 -> {1} == 0"]
        templates += [f"{{1}} >= {low!r} * ({{3}} - 1)"] * math.isfinite(low)
        templates += [f"{{1}} <= {high!r} * ({{3}} - 1)"] * math.isfinite(high)
        trees += [_read(design, template, *places) for template in templates]
        yield Formula(Node("and", tuple(trees)), formula.text.removeprefix("term of "))
        if isinstance(atom := formula.tree.value, Among) and len(atom.categories) == 1:
            rivals[atom.column][atom.categories] = places[1]
    for afters in (list(each.values()) for each in rivals.values() if len(each) > 1):
        template = " + ".join(f"{{{number}}}" for number in range(1, len(afters) + 1)) + " < {0}"
        yield Formula(_read(design, template, design.rows_left, *afters), "a row has one category")


def _of_count(design: Design, term: int) -> Node:
    """That the term is 1 where its condition is true, and else 0."""
    formula = design.term_of(term)
    if set(formula.columns).isdisjoint(design.varying):
        raise _refusal(formula)
    schema = design.wide.schema

    def known(node: Node, truth: bool) -> Node:
        """That `node` has this `truth`, in a form that empty cells do not leave unknown."""
        if node.op == "not":
            return known(node.args[0], not truth)
        if node.op in ("and", "or"):
            op = "and" if (node.op == "and") == truth else "or"
            return Node(op, tuple(known(arg, truth) for arg in node.args))
        atoms = (atom for atom in Formula(node, "").atoms if not isinstance(atom, Empty))
        columns = sorted({j for atom in atoms for j in atom.columns if schema.may_be_empty[j]})
        filled = (Node("not", (leaf(Empty(j)),)) for j in columns)
        return Node("and", (node if truth else Node("not", (node,)), *filled))

    is_zero = _read(design, "{0} == 0", term)
    return Node(
        "and",
        (_read(design, "0 <= {0} <= 1", term), Node("xor", (is_zero, known(formula.tree, True)))),
    )


def _of_number(design: Design, term: int) -> Node:
    formula = design.term_of(term)
    form = linear_in_columns(formula.tree) or {}
    places = [place for place, factor in form.items() if place is not None and factor]
    columns = design.wide.schema.columns
    is_plain = all(abs(form[j]) == 1 and not columns[j].may_be_empty for j in places)
    if not is_plain or form.get(None) or set(places).isdisjoint(design.varying):
        raise _refusal(formula)
    if design.summand(term) != term:
        return Node("constant", value=True)
    return comparison(Node("column", value=term), "==", formula.tree, columns)


def _bounds(design: Design, place: int) -> tuple[float, float]:
    """Those that the hard rules set on a column."""
    atoms = (part.value for rule in design.rules for part in top_conjuncts(rule.tree))
    own = [atom for atom in atoms if isinstance(atom, Between) and atom.column == place]
    column = design.wide.schema.columns[place]
    low = max((atom.low for atom in own), default=-math.inf)
    high = min((atom.high for atom in own), default=math.inf)
    if column.scale:
        return float(column.at_least(low)), float(column.at_most(high))
    return round(low, _DECIMALS), round(high, _DECIMALS)


def _refusal(term: Formula) -> ValueError:
    return ValueError(f"{term.text.removeprefix('term of ')} cannot be kept. {_FORMS}")
