"""From a long table to its groups, and from rules across rows to the columns that they need."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from skpsdd.base.wording import abridge
from skpsdd.data.typed.cells import DATE, LABEL, Dtype
from skpsdd.data.typed.reading import read_column
from skpsdd.logic.language.parser import parse
from skpsdd.logic.language.resolve import COMPARISONS
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import columns_of, linear_in_columns
from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.columns.numbers import Numbers, Sums
from skpsdd.tables.domain.columns.schema import Schema, find_column
from skpsdd.tables.domain.groups import (
    AFTER,
    BEFORE,
    NUMBER_TERM,
    PREVIOUS,
    TOTAL,
    TRUTH_TERM,
    Derived,
    Groups,
    Wide,
)
from skpsdd.tables.domain.rules.reading import Reader
from skpsdd.tables.domain.rules.texts import ACROSS_ROWS, name_of_call

_DIGITS, _DIGITS_OF_FLOAT32 = 13, 6  # To which a total of numbers with no grid is right.


def places_of(labels: list, names: list[str], by: Any, order: Any) -> list[int | None]:
    """Those of the arguments `by` and `order`."""
    places = []
    for argument, key in (("by", by), ("order", order)):
        if isinstance(key, list):
            raise ValueError(f"{argument} takes one column. Combine {key} into one.")
        places.append(None if key is None else find_column(key, labels, names, argument))
    if by is not None and places[0] == places[1]:
        raise ValueError("by and order must be different columns.")
    return places


def read_groups(table: Any, names: list[str], by: int | None, order: int | None) -> Groups:
    """Those of a checked table. Without `by` it is one; without `order` rows are as they stand."""
    n_rows = table.shape[0]
    keys = np.zeros(n_rows) if by is None else _ranks(table, by, names[by], False)
    turns = np.arange(n_rows) if order is None else _ranks(table, order, names[order], True)
    groups = Groups.of(keys, turns)
    again = np.flatnonzero((groups.previous >= 0) & (turns == turns[groups.previous]))
    if order is not None and len(again):
        pairs = abridge(f"{groups.previous[row]} and {row}" for row in again)
        raise ValueError(
            f"Rows of one group have the same {names[order]!r} (by position, from 0: {pairs}). "
            "Drop or merge them, or order by a column that tells them apart."
        )
    return groups


def _ranks(table: Any, place: int, name: str, orders: bool) -> np.ndarray:
    """A number for each cell, in the cells' own order."""
    cells = read_column(table, place, name)
    cells = cells.as_labels or cells
    labels = list(cells.labels) if cells.kind == LABEL else []
    blank = [code for code, x in enumerate(labels) if isinstance(x, str) and not x.strip()]
    if len(empty := np.flatnonzero(np.isnan(cells.values) | np.isin(cells.values, blank))):
        raise ValueError(
            f"{name!r} is empty in some rows (by position, from 0: {abridge(empty)}), so they "
            "have no place in a group. Fill it in, or drop them."
        )
    if not labels:
        return cells.values
    has_text = any(isinstance(label, str) for label in labels)
    if orders and has_text and not cells.dtype.ordered:
        raise ValueError(
            f"The order of the texts in {name!r} is not known. Convert it to numbers, to dates, "
            "or to an ordered categorical dtype."
        )
    if cells.dtype.ordered and cells.dtype.declared:
        ranked = cells.dtype.declared
    else:
        ranked = sorted(labels, key=str) if has_text else sorted(labels)
    ranks = {label: rank for rank, label in enumerate(ranked)}
    return np.array([ranks[label] for label in labels])[cells.values.astype(np.int64)]


def calls_in(texts: list[str]) -> Iterator[Node]:
    """Those of previous, and then those of total."""
    nodes = [node for text in texts for node in parse(text).walk() if node.op == "call"]
    return (node for name in ACROSS_ROWS for node in nodes if node.value == name)


def within_rows(texts: list[str]) -> list[str]:
    """Formulas about a single row, which say of its columns' types what these rules do."""

    def written(node: Node, inner: list[str]) -> str:
        text, end = "", node.start
        for call in (x for x in node.walk() if x.op == "call" and x.value in ACROSS_ROWS):
            if call.start >= end:
                name_of_call(call)
                argument = written(call.args[0], inner)
                inner += [argument] * (call.value == "total" and _may_be_truth(call.args[0]))
                text += node.source[end : call.start] + (
                    argument if call.value == "previous" else "0"
                )
                end = call.end
        return text + node.source[end : node.end]

    inner: list[str] = []
    return [written(parse(text), inner) for text in texts] + inner


def _may_be_truth(node: Node) -> bool:
    is_empty = (node.op, node.value) == ("call", "empty")
    return is_empty or node.op in ("not", "and", "or", "xor", *COMPARISONS)


def widened(schema: Schema, texts: list[str], blank: set[int] | None = None) -> Wide:
    """With the columns that the rules name. `blank` is as for a `Reader`."""
    wide = Wide(schema, {})
    for call in calls_in(texts):
        reader = Reader(wide.schema, blank=blank)
        name = name_of_call(call)
        if name in schema.names:
            raise call.error("A column has this very name. Rename it.")
        if name in wide.schema.names:
            continue
        if call.value == "previous":
            wide = with_previous(wide, reader.place(call.args[0]))
        else:
            wide = _with_total(wide, reader, call)
    return wide


def with_previous(wide: Wide, place: int) -> Wide:
    column = wide.schema.columns[place]
    column = replace(column, name=f"previous({column.name})", may_be_empty=True)
    return appended(wide, column, Derived(PREVIOUS, place))


def _with_total(wide: Wide, reader: Reader, call: Node) -> Wide:
    text = call.args[0].text
    if any((node.op, node.value) == ("call", "total") for node in call.args[0].walk()):
        raise call.error("One total cannot stand inside another.")
    tree = reader.expression(text)
    term = (
        Derived(NUMBER_TERM, tree=tree)
        if tree
        else Derived(TRUTH_TERM, tree=reader.formula(text).tree)
    )
    columns = [wide.schema.columns[place] for place in (columns_of(tree) if tree else ())]
    form = linear_in_columns(tree) if tree else {}
    if sum(
        c for j, c in (form or {}).items() if j is not None and wide.schema.columns[j].kind == DATE
    ):
        raise call.error("Dates have no total. Total the days between two of them.")
    is_whole = form is not None and all(c.denominator == 1 for c in form.values())
    scales = [column.scale for column in columns]
    scale = max(scales, default=1.0) if is_whole and all(scales) else 0.0
    place = len(wide.schema.columns)
    wide = appended(wide, numbers(f"term of {name_of_call(call)}", scale), term)
    for kind in (BEFORE, AFTER, TOTAL):
        name = name_of_call(call) if kind == TOTAL else f"{name_of_call(call)} left {kind} the row"
        column = numbers(name, scale)
        if not scale:
            is_coarse = any(each.precision > column.precision for each in columns)
            column = Sums(**vars(column), digits=_DIGITS_OF_FLOAT32 if is_coarse else _DIGITS)
        wide = appended(wide, column, Derived(kind, place))
    return wide


def numbers(name: str, scale: float) -> Numbers:
    kind = "int64" if scale == 1 else "float64"
    return Numbers(name=name, dtype=Dtype(kind, numbers=kind), scale=scale)


def appended(wide: Wide, column: Column, derived: Derived) -> Wide:
    schema = wide.schema
    longer = Schema(schema.library, [*schema.labels, column.name], [*schema.columns, column])
    return Wide(longer, wide.derived | {len(schema.columns): derived})
