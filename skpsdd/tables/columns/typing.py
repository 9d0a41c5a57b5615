"""From a table to its schema. Every entry point reads tables here, and so names the same causes."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import listed
from skpsdd.data.columns import column_labels
from skpsdd.data.typed.cells import DATE, DURATION, LABEL, LARGEST_WHOLE, NUMBER, Cells
from skpsdd.data.typed.reading import read_column
from skpsdd.data.typed.writing import library_of
from skpsdd.exceptions import DataWarning
from skpsdd.tables.columns import suspicions
from skpsdd.tables.columns.base import Column
from skpsdd.tables.columns.categories import MAX_CATEGORIES, Categories
from skpsdd.tables.columns.identifiers import Identifiers
from skpsdd.tables.columns.numbers import Numbers, check_range
from skpsdd.tables.columns.schema import Schema, find_column
from skpsdd.tables.columns.times import Dates, Durations, count_local_days

KINDS: dict[str, Any] = {LABEL: Categories, NUMBER: Numbers, DATE: Dates, DURATION: Durations}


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
            columns.append(Identifiers.fit(name, cells))
        elif place in chosen:
            columns.append(fitted_column(Categories, name, cells.as_labels or cells, weights > 0))
        else:
            columns.append(_judged(name, cells, weights, typing.keys, title))
    durations = {column.name for column in columns if column.kind == DURATION}
    zoned = [
        (column, cells.values[weights > 0])
        for column, cells in zip(columns, every, strict=True)
        if isinstance(column, Dates) and column.dtype.zone
    ]
    # A duration is elapsed time, so a rule that sets dates against one cannot count local days.
    dates = {column.name for column, _ in zoned}
    if not any(rule & durations and rule & dates for rule in named_together):
        count_local_days(zoned)
    values = np.empty(table.shape, order="F")
    for place, (column, cells) in enumerate(zip(columns, every, strict=True)):
        values[:, place] = column.read(cells)
    numbers = [place for place, column in enumerate(columns) if isinstance(column, Numbers)]
    suspicions.check_totals(
        np.where(weights[:, None] > 0, values[:, numbers], np.nan), [names[j] for j in numbers]
    )
    return Schema(library_of(table).name, labels, columns), values


def _places(given: Any, labels: list, names: list[str], argument: str) -> set[int]:
    return {find_column(key, labels, names, argument) for key in (() if given is None else given)}


def fitted_column(kind: Any, name: str, cells: Cells, used: np.ndarray) -> Column:
    """A column of the class `kind` for the `used` rows."""
    check_range(cells, name)
    return kind.fit(name, cells, np.unique(cells.values[used & ~np.isnan(cells.values)]))


def _judged(name: str, cells: Cells, weights: np.ndarray, keys: Keys, title: str) -> Column:
    """The column that a dtype stands for, with a word on anything else that it seems to be."""
    used = (weights > 0) & ~np.isnan(cells.values)
    distinct = np.unique(cells.values[used])
    is_huge = cells.dtype.is_whole and np.abs(distinct).max(initial=0) >= LARGEST_WHOLE
    if is_huge and keys != Keys.REFUSED:
        return Identifiers.fit(name, cells)
    column = fitted_column(KINDS[cells.kind], name, cells, used)
    is_key = False
    if isinstance(column, Categories):
        codes = column.read(cells)[used].astype(np.int64)
        is_key = _is_key(column, np.bincount(codes, np.maximum(weights[used], 1)), keys, title)
    elif keys == Keys.PASSED_OVER and cells.dtype.is_whole:
        is_key = suspicions.looks_like_row_numbers(distinct, used.sum(), name)
    elif keys == Keys.REFUSED and cells.kind == NUMBER and column.scale == 1:
        suspicions.check_row_numbers(distinct, used.sum(), name)
    return Identifiers.fit(name, cells) if is_key else column


def _is_key(column: Categories, counts: np.ndarray, keys: Keys, title: str) -> bool:
    """Whether to pass over a column whose categories have these `counts` of rows."""
    name, labels = column.name, [column.categories[code] for code in np.flatnonzero(counts)]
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
        warn(f"{column.too_many()} It is passed over.", DataWarning)
    return are_ids or len(column.categories) > MAX_CATEGORIES
