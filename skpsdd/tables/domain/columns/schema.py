"""A table's columns, whose kinds are taken from its dtypes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from skpsdd.base.wording import composed, listed
from skpsdd.data.typed.cells import Cells, Dtype, is_empty
from skpsdd.data.typed.reading import read_column
from skpsdd.data.typed.widening import widened
from skpsdd.data.typed.writing import LIBRARIES, library_of
from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.columns.categories import Categories
from skpsdd.tables.domain.columns.identifiers import Identifiers
from skpsdd.tables.domain.observed import Observed


@dataclass(frozen=True)
class Schema:
    """How a table of `library` becomes a matrix of values, and back."""

    library: str
    labels: list  # The columns as the table calls them, which need not be strings.
    columns: list[Column]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def may_be_empty(self) -> np.ndarray:
        return np.array([column.may_be_empty for column in self.columns], np.bool_)

    @property
    def categorical(self) -> dict[int, Categories]:
        """The columns of categories, by their places."""
        return {j: x for j, x in enumerate(self.columns) if isinstance(x, Categories)}

    def having(self, columns: Mapping[int, Column]) -> "Schema":
        """The schema with other `columns` at some places."""
        return replace(self, columns=[columns.get(j, old) for j, old in enumerate(self.columns)])

    def emptiable_in(self, places: Iterable[int]) -> "Schema":
        """The schema in which cells may not apply at these `places` too, unless they are keys."""
        chosen = (j for j in places if not isinstance(self.columns[j], Identifiers))
        return self.having({j: replace(self.columns[j], may_be_empty=True) for j in chosen})

    def place(self, key: Any, argument: str) -> int:
        """The column that `key` stands for, in an `argument` of the user's."""
        return find_column(key, self.labels, self.names, argument)

    def read(self, table: Any) -> Observed:
        """The rows of a checked table."""
        values = np.zeros(table.shape, order="F")
        holes = np.zeros(table.shape, np.bool_, order="F")
        for place, column in enumerate(self.columns):
            if not isinstance(column, Identifiers):
                cells = read_column(table, place, column.name)
                values[:, place] = column.read(cells)
                is_void = column.may_be_empty & np.isnan(cells.values)
                holes[:, place] = np.isnan(values[:, place]) & ~is_void
        return Observed(values, holes)

    def part(self, places: Sequence[int]) -> "Schema":
        return Schema(
            self.library, [self.labels[j] for j in places], [self.columns[j] for j in places]
        )

    def read_part(self, table: Any, places: Sequence[int]) -> Observed:
        """The rows of a checked table that has only the columns at `places`."""
        shape = table.shape[0], len(self.columns)
        rows = Observed(np.full(shape, np.nan), np.ones(shape, np.bool_))
        rows.values[:, places], rows.holes[:, places] = self.part(places).read(table)
        return rows

    def observed(self, values: np.ndarray) -> Observed:
        """Rows whose empty cells are holes, but in the columns that may be empty."""
        return Observed(values, np.isnan(values) & ~self.may_be_empty)

    def read_row(self, row: Mapping) -> Observed:
        """The one row of a dict. A column that it leaves out was not observed."""
        values = np.full((1, len(self.columns)), np.nan)
        is_void = np.zeros(len(self.columns), np.bool_)
        for key, cell in row.items():
            place = self.place(key, "The row")
            is_void[place] = is_empty(cell) and self.may_be_empty[place]
            values[0, place] = np.nan if is_empty(cell) else self.columns[place].read_one(cell)
        return Observed(values, np.isnan(values) & ~is_void)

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
            column = self.columns[place]
            rows = np.flatnonzero(changed[:, place])
            cells = read_column(table, place, column.name)
            rows = rows[~column.is_masked(cells)[rows]]
            data = column.write(values[rows, place])
            dtype = self._dtype_for(cells, column, data, table)
            result = library.replace(result, place, rows, library.column(data, dtype), dtype)
        return result

    def _dtype_for(self, cells: Cells, column: Column, data: np.ndarray, table: Any) -> Dtype:
        """The type that `cells` have in `table`, widened if it cannot hold `data`."""
        library = library_of(table)
        dtype = cells.dtype
        is_alike = cells.kind == column.kind and bool(dtype.zone) == bool(column.dtype.zone)
        holds_nothing = dtype.name.lower() == "null" or dtype.declared == []
        if (holds_nothing or not is_alike) and np.isnan(cells.values).all():
            # An empty column has whatever type its reader guessed.
            return column.dtype if library.name == self.library else library.objects
        usual = column.dtype if library.name == self.library else library.floats
        return widened(cells, data, column.scale, usual, library)


def find_column(key: Any, labels: Sequence, names: Sequence[str], argument: str) -> int:
    """The place of a column that is given by its label, its name in formulas or its position."""
    for known in (labels, names):
        if key in known:
            return known.index(key)
    if composed(key) in (spellings := list(map(composed, names))):
        return spellings.index(composed(key))
    if isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    raise ValueError(f"{argument} names {key!r}, which is not a column: they are {listed(labels)}.")
