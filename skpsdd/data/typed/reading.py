"""Reading one column of a checked table."""

from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skpsdd.data.typed.cells import (
    NUMBER,
    Cells,
    Dtype,
    are_too_large,
    of_array,
    of_flags,
    of_list,
    unsupported,
)
from skpsdd.data.typed.writing import library_of


def read_column(table: Any, place: int, name: str) -> Cells:
    """The cells of the column at `place`. Its `name` is for messages."""
    if isinstance(table, np.ndarray):
        return of_array(table[:, place], Dtype(table.dtype.str), name)
    native, dtype = library_of(table).describe(table, place, name)
    cells = _of_series(nw.from_native(native, series_only=True), dtype, name)
    for kind, contents in ((bytes, "binary data"), (complex, "complex numbers")):
        if any(isinstance(label, kind) for label in cells.labels):
            raise unsupported(name, contents)
    return cells


def _of_series(series: nw.Series, dtype: Dtype, name: str) -> Cells:
    if dtype.ordered is not None:
        return of_list(series.to_list(), dtype, name)
    if dtype.is_whole and series.count() and are_too_large([series.min(), series.max()]):
        return of_list(series.to_list(), dtype, name)
    if dtype.numbers:
        return Cells(NUMBER, series.cast(nw.Float64).to_numpy(), dtype)
    if series.dtype == nw.Boolean:
        return of_flags(series.cast(nw.Float64).to_numpy(), dtype)
    if isinstance(series.dtype, nw.Datetime) and (zone := series.dtype.time_zone):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        dtype = replace(dtype, zone=zone)
    if series.dtype.is_temporal() and series.dtype != nw.Time:
        return of_array(series.to_numpy(), dtype, name)
    return of_list(series.to_list(), dtype, name)
