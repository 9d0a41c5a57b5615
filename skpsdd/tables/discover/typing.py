"""From a table to its schema. Every entry point reads tables here, and so names the same causes."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import listed
from skpsdd.data.columns import column_labels
from skpsdd.data.typed import suspicions
from skpsdd.data.typed.cells import DURATION, LARGEST_WHOLE, NUMBER, Cells
from skpsdd.data.typed.clocks import to_wall
from skpsdd.data.typed.reading import read_column
from skpsdd.data.typed.writing import library_of
from skpsdd.exceptions import DataWarning
from skpsdd.tables.discover.columns import MAX_CATEGORIES, column_for, identifiers_for, too_many
from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.columns.categories import Categories
from skpsdd.tables.domain.columns.numbers import Numbers
from skpsdd.tables.domain.columns.schema import Schema, find_column
from skpsdd.tables.domain.columns.times import Dates


class Keys(Enum):
    """What becomes of a column that looks like keys or free text, and was not declared so."""

    REFUSED = auto()  # By a density, whose samples would need it.
    PASSED_OVER = auto()  # By the detector.
    KEPT = auto()  # By a check, whose rules may name it.


class Typing(NamedTuple):
    """What the user says about the columns, beyond their dtypes."""

    categorical: Any = None
    identifiers: Any = None
    keys: Keys = Keys.REFUSED


def infer_schema(
    table: Any,
    names: list[str],
    typing: Typing,
    weights: np.ndarray,
    named_together: Sequence[set[str]] = (),
) -> tuple[Schema, np.ndarray]:
    """The schema of a checked table, as far as the rows with any weight show it; and its values.

    `named_together` has the names in each rule.
    """
    labels = column_labels(table) or names
    chosen = _places(typing.categorical, labels, names, "categorical")
    keys = _places(typing.identifiers, labels, names, "identifiers")
    if both := [labels[place] for place in sorted(chosen & keys)]:
        raise ValueError(f"{listed(both)} cannot be in both categorical and identifiers.")
    if title := suspicions.title_row(labels):
        warn(title, DataWarning)
    columns: list[Column] = []
    every = [read_column(table, place, name) for place, name in enumerate(names)]
    for place, (name, cells) in enumerate(zip(names, every, strict=True)):
        if place in keys:
            columns.append(identifiers_for(name, cells))
        elif place in chosen:
            columns.append(column_for(name, cells.as_labels or cells, weights > 0, True))
        else:
            columns.append(_judged(name, cells, weights, typing.keys, title))
    schema = Schema(library_of(table).name, labels, columns)
    schema = _in_local_days(schema, [cells.values[weights > 0] for cells in every], named_together)
    values = np.empty(table.shape, order="F")
    for place, (column, cells) in enumerate(zip(schema.columns, every, strict=True)):
        values[:, place] = column.read(cells)
    numbers = [place for place, column in enumerate(columns) if isinstance(column, Numbers)]
    suspicions.check_totals(
        np.where(weights[:, None] > 0, values[:, numbers], np.nan), [names[j] for j in numbers]
    )
    return schema, values


def _in_local_days(schema: Schema, cells: list, named_together: Sequence[set[str]]) -> Schema:
    """Where all times are midnights of one zone, count whole days there, so that draws are too."""
    zoned = {j: x for j, x in enumerate(schema.columns) if isinstance(x, Dates) and x.dtype.zone}
    dates = {column.name for column in zoned.values()}
    durations = {column.name for column in schema.columns if column.kind == DURATION}
    # A duration is elapsed time, so a rule that sets dates against one cannot count local days.
    if any(rule & durations and rule & dates for rule in named_together):
        return schema
    if len({column.zone for column in zoned.values()}) != 1:
        return schema
    if any((to_wall(cells[j][~np.isnan(cells[j])], x.zone) % 1).any() for j, x in zoned.items()):
        return schema
    return schema.having({j: replace(x, on_wall_clock=True, scale=1.0) for j, x in zoned.items()})


def _places(given: Any, labels: list, names: list[str], argument: str) -> set[int]:
    return {find_column(key, labels, names, argument) for key in (() if given is None else given)}


def _judged(name: str, cells: Cells, weights: np.ndarray, keys: Keys, title: str) -> Column:
    """The column that a dtype stands for, with a word on anything else that it seems to be."""
    used = (weights > 0) & ~np.isnan(cells.values)
    distinct = np.unique(cells.values[used])
    is_huge = cells.dtype.is_whole and np.abs(distinct).max(initial=0) >= LARGEST_WHOLE
    if is_huge and keys != Keys.REFUSED:
        return identifiers_for(name, cells)
    column = column_for(name, cells, used)
    is_key = False
    if isinstance(column, Categories):
        codes = column.read(cells)[used].astype(np.int64)
        is_key = _is_key(column, np.bincount(codes, np.maximum(weights[used], 1)), keys, title)
    elif keys == Keys.PASSED_OVER and cells.dtype.is_whole:
        is_key = suspicions.looks_like_row_numbers(distinct, used.sum(), name)
    elif keys == Keys.REFUSED and cells.kind == NUMBER and column.scale == 1:
        suspicions.check_row_numbers(distinct, used.sum(), name)
    return identifiers_for(name, cells) if is_key else column


def _is_key(column: Categories, counts: np.ndarray, keys: Keys, title: str) -> bool:
    """Whether to pass over a column whose categories have these `counts` of rows."""
    name = column.name
    labels = [column.categories[code] for code in np.flatnonzero(counts)]
    is_declared = column.dtype.declared is not None
    are_ids = suspicions.looks_like_ids(counts[counts > 0])
    misread = "" if is_declared and not are_ids else suspicions.misread_text(labels, name)
    if are_ids and keys == Keys.REFUSED and not is_declared:
        cause = misread or suspicions.describe_ids(labels, name)
        raise ValueError(title or f"{cause} {suspicions.AS_CATEGORIES}")
    if misread and not title:
        outcome = "It is passed over." if are_ids and keys == Keys.PASSED_OVER else ""
        warn(f"{misread} {outcome or suspicions.AS_CATEGORIES}", DataWarning)
    if not are_ids:
        suspicions.check_spellings(labels, name)
    if keys != Keys.PASSED_OVER:
        return False
    if not are_ids and len(column.categories) > MAX_CATEGORIES:
        warn(f"{too_many(column)} It is passed over.", DataWarning)
    return are_ids or len(column.categories) > MAX_CATEGORIES
