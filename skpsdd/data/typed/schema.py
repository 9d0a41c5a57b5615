"""The types of a table's columns, taken from its dtypes."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from skpsdd.base.wording import listed
from skpsdd.data.columns import check_columns
from skpsdd.data.typed.cells import DATE, LABEL, NUMBER, Cells
from skpsdd.data.typed.column import Column, check_range, coarsest_scale, shift, zone_of
from skpsdd.data.typed.libraries import LIBRARIES, library_of
from skpsdd.data.validation import check_table

MAX_CATEGORIES = 5_000
_FEW_CATEGORIES = 25  # So few are never taken for ids, even if each occurs once.
_NUMERAL = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)\s*")


def is_binary(X: Any) -> bool:
    """Whether `X` is for the estimators of bits: sparse, or with only 0, 1 and empty cells."""
    if sparse.issparse(X):
        return True
    try:
        table = check_table(X)
    except (ValueError, TypeError):
        return False
    return table.dtype.kind in "biuf" and bool(
        ((table == 0) | (table == 1) | (table != table)).all()
    )


def as_typed(X: Any) -> Any:
    """`X` as a frame, or as an array that keeps the types of its cells."""
    table = X
    if library_of(X).name == "numpy":
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "SU":
            table = np.array(X, object)  # NumPy would turn the numbers beside text into text.
        table = check_array(table, dtype=None, ensure_all_finite=False)
    elif 0 in X.shape:
        raise ValueError(f"X has the shape {X.shape}, while at least one row and column is needed.")
    elif repeated := [label for label, count in Counter(X.columns).items() if count > 1]:
        raise ValueError(f"Column names must differ, but these repeat: {listed(repeated)}.")
    return table


def check_typed(X: Any, estimator: Any, *, reset: bool = False) -> Any:
    """`as_typed`, with the columns of `estimator`, which `reset` records."""
    table = as_typed(X)
    check_columns(estimator, table, reset=reset)
    if reset:
        estimator.n_features_in_ = table.shape[1]
    elif table.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {table.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return table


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
        return find_column(key, self.labels, self.names, argument)

    def read(self, table: Any) -> np.ndarray:
        """The values (n_rows, n_columns) of a checked table."""
        library, values = library_of(table), np.empty(table.shape, order="F")
        for place, column in enumerate(self.columns):
            values[:, place] = column.read(library.read(table, place, column.name))
        return values

    def write(self, values: np.ndarray) -> Any:
        """A table like that of training."""
        library = LIBRARIES[self.library]
        pairs = zip(self.columns, values.T, strict=True)
        return library.table([library.column(c.write(v), c.dtype) for c, v in pairs], self.labels)

    def overwrite(self, table: Any, values: np.ndarray, changed: np.ndarray) -> Any:
        """A copy of `table` with `values` in the cells that are `changed`. No other is touched."""
        library = library_of(table)
        result = library.copy(table)
        for place in np.flatnonzero(changed.any(axis=0)).tolist():
            column, rows = self.columns[place], np.flatnonzero(changed[:, place])
            data = column.write(values[rows, place])
            dtype = self._dtype_for(library.read(table, place, column.name), column, data, table)
            result = library.replace(result, place, rows, library.column(data, dtype), dtype)
        return result

    def _dtype_for(self, own: Cells, column: Column, data: np.ndarray, table: Any) -> dict:
        """The type that a column has in `table`, widened if it cannot hold `data`."""
        library = library_of(table).name
        is_alike = own.kind == column.kind and ("zone" in own.dtype) == ("zone" in column.dtype)
        holds_nothing = own.dtype["name"] == "Null" or own.dtype.get("declared") == []
        if (holds_nothing or not is_alike) and np.isnan(own.values).all():
            # An empty column has whatever type its reader guessed.
            if library == self.library:
                return column.dtype
            return {"name": "Object" if library == "polars" else "object", "options": {}}
        if "ordered" in own.dtype:
            new = [label for label in data.tolist() if label is not None and label == label]
            return own.dtype | {"declared": list(dict.fromkeys([*own.labels, *new]))}
        has_fractions = data.dtype.kind == "f" and (data % 1 > 0).any()
        if own.kind == NUMBER and "int" in own.dtype["numbers"] and has_fractions:
            return {"name": "Float64" if library == "polars" else "float64", "options": {}}
        return own.dtype


def find_column(key: Any, labels: Sequence, names: Sequence[str], argument: str) -> int:
    """The place of a column that is given by its label, its name in formulas or its position."""
    for known in (labels, names):
        if key in known:
            return known.index(key)
    if isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    raise ValueError(f"{argument} names {key!r}, which is not a column: they are {listed(labels)}.")


def infer_schema(table: Any, names: list[str], categorical: Any, weights: np.ndarray) -> Schema:
    """The schema of a checked table, as far as the rows that have any weight show it."""
    library = library_of(table)
    labels = list(getattr(table, "columns", names))
    keys = [] if categorical is None else categorical
    chosen = {find_column(key, labels, names, "categorical") for key in keys}
    columns, zoned = [], []
    for place, name in enumerate(names):
        cells = library.read(table, place, name)
        check_range(cells, name)
        used = (weights > 0) & ~np.isnan(cells.values)
        values, inverse = np.unique(cells.values[used], return_inverse=True)
        column = Column(name, cells.kind, cells.dtype)
        if cells.kind == LABEL or place in chosen:
            column.categories = _categories(cells, values)
            if place not in chosen and "declared" not in cells.dtype:
                counts = np.bincount(inverse, np.maximum(weights[used], 1))
                _check_text(column.categories, counts, name)
            _check_size(column.categories, name)
            column.is_flag = bool(column.categories) and set(column.categories) <= {0, 1}
        else:
            column.scale = coarsest_scale(values, cells.kind, cells.dtype.get("numbers", ""))
            column.is_flag = cells.kind == NUMBER and bool(np.isin(values, (0, 1)).all())
            if cells.kind == DATE and "zone" in cells.dtype:
                zoned.append((column, values))
        columns.append(column)
    _count_local_days(zoned)
    return Schema(library.name, labels, columns)


def _categories(cells: Cells, values: np.ndarray) -> list:
    if "declared" in cells.dtype:
        return list(cells.dtype["declared"])
    if cells.kind != LABEL:
        return values.tolist()
    # Sorted, so that the order of the rows does not change the model.
    return sorted((cells.labels[int(place)] for place in values), key=str)


def _check_text(categories: list, counts: np.ndarray, name: str) -> None:
    """Refuse ids and free text, and point out numbers that were read as text."""
    words = [label for label in categories if not _NUMERAL.fullmatch(str(label))]
    hint = ""
    if 0 < len(words) <= 3 and len(categories) >= 10 + len(words):
        hint = (
            f"Column {name!r} is text, though all its values but {listed(words)} are numbers. If "
            "that marks a missing cell, make it empty and the column numeric."
        )
    if len(categories) > _FEW_CATEGORIES and np.count_nonzero(counts == 1) > counts.sum() / 2:
        problem = hint or (
            f"Column {name!r} looks like ids or free text: it has {len(categories):,} different "
            f"values, such as {listed(categories[:2])}, and most rows have one of their own. Drop "
            "it, or convert it if it holds dates or numbers."
        )
        raise ValueError(f"{problem} To keep it as categories, list it in categorical.")
    if hint:
        warnings.warn(f"{hint} If they are categories, list it in categorical.", stacklevel=2)


def _check_size(categories: list, name: str) -> None:
    if len(categories) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(categories):,} categories, past the limit of "
            f"{MAX_CATEGORIES:,}. Drop it if it holds ids or free text, or merge the rare ones."
        )


def _count_local_days(zoned: list[tuple[Column, np.ndarray]]) -> None:
    """Where all times are midnights of one zone, count whole days there, so that draws are too."""
    zones = {zone_of(column.dtype["zone"], column.name) for column, _ in zoned}
    if len(zones) != 1:
        return
    (zone,) = zones
    # The first few values settle it for most columns, at no cost.
    for some in (slice(10), slice(None)):
        if any((shift(values[some], zone, to_wall=True) % 1).any() for _, values in zoned):
            return
    for column, _ in zoned:
        column.on_wall_clock, column.scale = True, 1.0
