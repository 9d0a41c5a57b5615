"""A table's columns, whose kinds are taken from its dtypes."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from skpsdd.base.wording import listed
from skpsdd.data.columns import column_labels
from skpsdd.data.typed.cells import DATE, DURATION, LABEL, NUMBER, Cells, Dtype, is_empty
from skpsdd.data.typed.reading import read_column
from skpsdd.data.typed.writing import LIBRARIES, library_of
from skpsdd.tables.columns.base import Column
from skpsdd.tables.columns.categories import MAX_CATEGORIES, Categories, check_size
from skpsdd.tables.columns.identifiers import Identifiers
from skpsdd.tables.columns.numbers import LARGEST_WHOLE, Numbers, check_range
from skpsdd.tables.columns.suspicions import (
    check_row_numbers,
    check_spellings,
    check_text,
    looks_like_ids,
    looks_like_row_numbers,
)
from skpsdd.tables.columns.times import Dates, Durations, count_local_days

# In a column whose empty cells do not apply, this NaN marks one that was not observed instead. Its
# bits tell it from other NaNs and survive copying, while all code that asks for NaN finds it too.
_UNANSWERED_BITS = np.uint64(0x7FF8_0000_0BAD_CE11)
UNANSWERED = _UNANSWERED_BITS.view(np.float64)
_KINDS: dict[str, Any] = {LABEL: Categories, NUMBER: Numbers, DATE: Dates, DURATION: Durations}


def is_unanswered(values: np.ndarray) -> np.ndarray:
    return np.asarray(values, np.float64).view(np.uint64) == _UNANSWERED_BITS


@dataclass
class Schema:
    """How a table of `library` becomes a matrix of values, and back."""

    library: str
    labels: list  # The columns as the table calls them, which need not be strings.
    columns: list[Column]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def place(self, key: Any, argument: str) -> int:
        """The column that `key` stands for, in an `argument` of the user's."""
        return find_column(key, self.labels, self.names, argument)

    def read(self, table: Any) -> np.ndarray:
        """The values (n_rows, n_columns) of a checked table."""
        values = np.empty(table.shape, order="F")
        for place, column in enumerate(self.columns):
            values[:, place] = column.read_from(table, place)
        return values

    def read_row(self, row: Mapping) -> np.ndarray:
        """The values (1, n_columns) of a dict. A column that it leaves out was not observed."""
        values = np.full((1, len(self.columns)), UNANSWERED)
        for key, cell in row.items():
            place = self.place(key, "The row")
            values[0, place] = np.nan if is_empty(cell) else self.columns[place].read_one(cell)
        return values

    def write(self, values: np.ndarray) -> Any:
        """A table like that of training."""
        columns = [self.write_column(place, cells) for place, cells in enumerate(values.T)]
        return LIBRARIES[self.library].table(columns, self.labels)

    def write_column(self, place: int, values: np.ndarray) -> Any:
        data = self.columns[place].write(values)
        return LIBRARIES[self.library].column(data, self.columns[place].dtype_of(data))

    def overwrite(self, table: Any, values: np.ndarray, changed: np.ndarray) -> Any:
        """A copy of `table` with `values` in the cells that are `changed`. No other is touched."""
        library = library_of(table)
        result = library.copy(table)
        for place in np.flatnonzero(changed.any(axis=0)).tolist():
            column, rows = self.columns[place], np.flatnonzero(changed[:, place])
            data = column.write(values[rows, place])
            dtype = self._dtype_for(read_column(table, place, column.name), column, data, table)
            result = library.replace(result, place, rows, library.column(data, dtype), dtype)
        return result

    def _dtype_for(self, cells: Cells, column: Column, data: np.ndarray, table: Any) -> Dtype:
        """The type that `cells` have in `table`, widened if it cannot hold `data`."""
        library, dtype = library_of(table), cells.dtype
        is_alike = cells.kind == column.kind and bool(dtype.zone) == bool(column.dtype.zone)
        holds_nothing = dtype.name.lower() == "null" or dtype.declared == []
        if (holds_nothing or not is_alike) and np.isnan(cells.values).all():
            # An empty column has whatever type its reader guessed.
            return column.dtype if library.name == self.library else library.objects
        if dtype.ordered is not None:
            new = [label for label in data.tolist() if not is_empty(label)]
            return replace(dtype, declared=list(dict.fromkeys([*cells.labels, *new])))
        if not dtype.numbers or data.dtype.kind != "f":
            return dtype
        numbers, (low, high) = data[~np.isnan(data)], dtype.limits
        if dtype.is_whole and (numbers % 1).any():
            return library.floats
        is_finer = dtype.decimals is not None and column.scale > 10**dtype.decimals
        if ((low <= numbers) & (numbers <= high)).all() and not is_finer:
            return dtype
        return column.dtype if library.name == self.library else library.floats


def find_column(key: Any, labels: Sequence, names: Sequence[str], argument: str) -> int:
    """The place of a column that is given by its label, its name in formulas or its position."""
    for known in (labels, names):
        if key in known:
            return known.index(key)
    if isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    raise ValueError(f"{argument} names {key!r}, which is not a column: they are {listed(labels)}.")


class Typing(NamedTuple):
    """What the user says about the columns, beyond their dtypes."""

    categorical: Any = None
    identifiers: Any = None
    min_count: int = 1


def infer_schema(
    table: Any, names: list[str], typing: Typing, weights: np.ndarray, named: Set = frozenset()
) -> Schema:
    """The schema of a checked table, as far as the rows that have any weight show it.

    `named` are the categories that rules speak of, which are kept however rare.
    """
    labels = column_labels(table) or names
    chosen, keys = (
        {find_column(key, labels, names, argument) for key in (() if given is None else given)}
        for argument, given in (
            ("categorical", typing.categorical),
            ("identifiers", typing.identifiers),
        )
    )
    if both := [labels[place] for place in sorted(chosen & keys)]:
        raise ValueError(f"{listed(both)} cannot be in both categorical and identifiers.")
    columns: list[Column] = []
    zoned = []
    for place, name in enumerate(names):
        cells = read_column(table, place, name)
        if place in keys:
            distinct = np.unique(cells.values[np.isfinite(cells.values)])
            columns.append(identifiers := Identifiers.fit(name, cells, distinct))
            if typing.min_count > 1:
                identifiers.round_up()
            continue
        column, distinct = _fitted(name, cells, weights, place in chosen)
        column.min_count = typing.min_count
        if isinstance(column, Categories):
            if typing.min_count > 1:
                column.pool_rare(column.read(cells)[weights > 0], set(named))
            check_size(column.categories, name)
        elif cells.dtype.zone:
            zoned.append((column, distinct))
        columns.append(column)
    count_local_days(zoned)
    return Schema(library_of(table).name, labels, columns)


def apparent_identifiers(table: Any) -> list:
    """The columns of a checked table that look like keys, row numbers or free text."""
    found = []
    for place, label in enumerate(column_labels(table) or range(table.shape[1])):
        cells = read_column(table, place, str(label))
        distinct, counts = np.unique(cells.values[~np.isnan(cells.values)], return_counts=True)
        if cells.kind == LABEL:
            is_key = looks_like_ids(counts) or len(cells.labels) > MAX_CATEGORIES
        else:
            is_key = cells.dtype.is_whole and (
                looks_like_row_numbers(distinct, counts.sum(), str(label))
                or np.abs(distinct).max(initial=0) >= LARGEST_WHOLE
            )
        found += [label] * bool(is_key)
    return found


def plain_schema(table: Any, names: list[str]) -> tuple[Schema, np.ndarray]:
    """A schema that takes any table as it is, and the values. Every column may be empty."""
    columns: list[Column] = []
    zoned, values = [], np.zeros(table.shape, order="F")
    for place, name in enumerate(names):
        cells = read_column(table, place, name)
        distinct = np.unique(cells.values[~np.isnan(cells.values)])
        is_key = cells.dtype.is_whole and np.abs(distinct).max(initial=0) >= LARGEST_WHOLE
        if not is_key:
            check_range(cells, name)
        columns.append((Identifiers if is_key else _KINDS[cells.kind]).fit(name, cells, distinct))
        columns[-1].may_be_empty = not is_key
        if isinstance(columns[-1], Dates) and cells.dtype.zone:
            zoned.append((columns[-1], distinct))
        elif not is_key:
            values[:, place] = columns[-1].read(cells)
    count_local_days(zoned)
    for column, _ in zoned:
        values[:, names.index(column.name)] = column.read_from(table, names.index(column.name))
    return Schema(library_of(table).name, column_labels(table) or names, columns), values


def _fitted(
    name: str, cells: Cells, weights: np.ndarray, is_chosen: bool
) -> tuple[Any, np.ndarray]:
    """A column, which holds categories if it `is_chosen` to; and its distinct values."""
    check_range(cells, name)
    used = (weights > 0) & ~np.isnan(cells.values)
    distinct, inverse = np.unique(cells.values[used], return_inverse=True)
    counts = np.bincount(inverse, np.maximum(weights[used], 1))
    column = _KINDS[LABEL if is_chosen else cells.kind].fit(name, cells, distinct)
    if cells.kind == LABEL and not is_chosen:
        if cells.dtype.declared is None:
            check_text(column.categories, counts, name)
        check_spellings([cells.labels[int(code)] for code in distinct], name)
    elif cells.kind == NUMBER and column.scale == 1 and not is_chosen:
        check_row_numbers(distinct, int(used.sum()), name)
    return column, distinct
