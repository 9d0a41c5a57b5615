"""The atom for a comparison of numbers: a threshold on one column, or else a tie."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from skpsdd.data.typed.cells import NUMBER, zone_of
from skpsdd.data.typed.clocks import from_wall, new_year
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import as_finite, columns_of, linear_in_columns
from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.columns.numbers import Sums
from skpsdd.tables.domain.rules.atoms import OPERATORS, Between, Tie, leaf

MIRRORED = {"<": ">", "<=": ">=", "==": "==", ">=": "<=", ">": "<"}
_ROUNDING = 1e-14  # Sums may be off by this share of their terms, as after a trip through a CSV.


def comparison(left: Node, op: str, right: Node, columns: Sequence[Column]) -> Node:
    """The tree of ``left op right``, whose names are bound to `columns`."""
    if op in (">", ">="):
        left, op, right = right, MIRRORED[op], left
    difference = replace(left, op="add", value=None, args=(left, Node("neg", (right,))))
    form = linear_in_columns(difference)
    terms = [(place, c) for place, c in (form or {}).items() if place is not None and c]
    if form is None or len(terms) > 1:
        return leaf(as_tie(left, op, right, columns))
    constant = form.get(None, Fraction(0))
    if not terms:
        return Node("constant", value=OPERATORS[op](constant, 0))
    ((place, coefficient),) = terms
    bound = float(as_finite(-constant / coefficient, difference))
    return threshold(place, columns[place], op if coefficient > 0 else MIRRORED[op], bound)


def as_tie(left: Node, op: str, right: Node, columns: Sequence[Column]) -> Tie:
    """``left op right``, which has some column. `op` is <, <= or ==."""
    difference = replace(left, op="add", value=None, args=(left, Node("neg", (right,))))
    tolerance = tolerance_of([columns[place] for place in columns_of(difference)])
    form = linear_in_columns(difference) or {}
    constant = form.pop(None, Fraction(0))
    if not (terms := {place: c for place, c in form.items() if c}):
        return Tie(tuple(columns_of(difference)), left, op, right, None, 0.0, tolerance)
    is_whole = all(columns[place].is_whole for place in terms)
    is_plain = len(terms) == 2 and not constant and sorted(terms.values()) == [-1, 1]
    is_plain = is_plain and not any(isinstance(columns[place], Sums) for place in terms)
    if is_plain or (is_whole and all(n.denominator == 1 for n in [*terms.values(), constant])):
        tolerance = 0.0
    coefficients = tuple(map(float, terms.values()))
    grain = grain_of([columns[place] for place in terms], coefficients)
    return Tie(tuple(terms), left, op, right, coefficients, float(constant), tolerance, grain)


def as_interval(left: Node, op: str, right: Node, function: str) -> Node | None:
    """The threshold that it is, if it compares a number with the year or floor of one column."""
    if (right.op, right.value) == ("call", function):
        left, op, right = right, MIRRORED[op], left
    if (left.op, left.value) != ("call", function) or columns_of(right):
        return None
    inner = left.args[0]
    bound = (linear_in_columns(right) or {})[None]
    first = {"<": -math.inf, "<=": -math.inf, ">": math.floor(bound) + 1}.get(op, math.ceil(bound))
    end = {">": math.inf, ">=": math.inf, "<": math.ceil(bound)}.get(op, math.floor(bound) + 1)
    ends = [float(first), float(end)]
    if function == "year":
        ends = list(new_year(ends))
    if inner.op == "wall":
        zone = zone_of(inner.value)
        inner = inner.args[0]
        ends = [float(from_wall(day, zone)) if math.isfinite(day) else day for day in ends]
    if inner.op != "column":
        return None
    high = ends[1] if ends[1] == math.inf else math.nextafter(ends[1], -math.inf)
    return leaf(Between(inner.value, float(ends[0]), high))


def threshold(place: int, column: Column, op: str, bound: float) -> Node:
    """The atom ``column op bound``."""
    if column.kind == NUMBER and not column.scale and abs(bound) <= column.limits[1]:
        bound = float(column.nearest(bound))  # A float32 holds its own 0.3.
    low = {">": math.nextafter(bound, math.inf), ">=": bound, "==": bound}.get(op, -math.inf)
    high = {"<": math.nextafter(bound, -math.inf), "<=": bound, "==": bound}.get(op, math.inf)
    return leaf(Between(place, low, high))


def tolerance_of(columns: Sequence[Column]) -> float:
    """The share of their terms by which equal sums of these columns may differ."""
    return max(_ROUNDING, *(2 * column.precision for column in columns))


def grain_of(columns: Sequence[Column], coefficients: Sequence[float]) -> float:
    """The least that one step on a grid adds to a sum; infinite if a column has no grid."""
    if not all(column.scale for column in columns):
        return math.inf
    return min(abs(c) / column.scale for c, column in zip(coefficients, columns, strict=True))


def on_wall_clock(node: Node, column: Column) -> Node:
    """The times that the clocks of its zone show, for the `node` of a column of dates."""
    if column.dtype.zone in (None, "UTC") or getattr(column, "on_wall_clock", False):
        return node
    return replace(node, op="wall", args=(node,), value=column.dtype.zone)
