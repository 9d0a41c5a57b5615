"""Writing the columns of pandas, polars and NumPy tables, in their own types.

narwhals takes ``int64`` and ``Int64`` for one type, so each library describes its types itself. A
column is written from floats, from datetime64 in UTC, from timedelta64, or from objects with None
for an empty cell. Neither pandas nor polars is imported until one of its tables is met.
"""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skpsdd.data.columns import frame_library
from skpsdd.data.typed.cells import Dtype


class _NumPy:
    name, objects, floats = "numpy", Dtype("object"), Dtype("float64")

    def column(self, data: np.ndarray, dtype: Dtype) -> Any:
        target = np.dtype(dtype.name)
        if target.kind == "O":
            return _as_objects(data, dtype)
        if target.kind in "biuSU" and _has_empty(data):
            return data.astype(np.float64 if target.kind in "biu" else object)
        return data.astype(target.kind if target.kind in "SU" else target)

    def table(self, columns: Sequence, labels: Sequence, index: Any = None) -> Any:
        return np.column_stack(columns)

    def flags(self, flags: np.ndarray, labels: Sequence[str], table: Any) -> Any:
        """A matrix of bools about the rows of `table`, in its library."""
        return flags

    def replace(self, table: Any, place: int, rows: np.ndarray, new: Any, dtype: Dtype) -> Any:
        if table.dtype.kind in "SU" or new.dtype.kind in "OSU":
            table = table.astype(object, copy=False)
        table[rows, place] = new
        return table

    def copy(self, table: Any) -> Any:
        return table.astype(np.float64) if table.dtype.kind in "biuf" else table.copy()


class _Frames:
    table: Any

    def flags(self, flags: np.ndarray, labels: Sequence[str], table: Any) -> Any:
        return self.table(list(flags.T), labels, getattr(table, "index", None))


class _Pandas(_Frames):
    name, objects, floats = "pandas", Dtype("object"), Dtype("float64")

    def describe(self, table: Any, place: int) -> tuple[Any, Dtype]:
        """A column, and how to write it again."""
        import pandas as pd

        series = table.iloc[:, place]
        native, dtype = series.dtype, Dtype(str(series.dtype))
        if isinstance(native, pd.CategoricalDtype):
            labels, options = native.categories.tolist(), {"of": str(native.categories.dtype)}
            dtype = Dtype(dtype.name, options, declared=labels, ordered=bool(native.ordered))
        elif native.kind in "iuf":
            numbers = np.dtype(getattr(native, "numpy_dtype", getattr(native, "subtype", native)))
            dtype = replace(dtype, numbers=numbers.name)
        return series, dtype

    def column(self, data: np.ndarray, dtype: Dtype) -> Any:
        import pandas as pd

        if dtype.zone and data.dtype.kind == "M":
            series = pd.Series(data).dt.tz_localize("UTC").dt.tz_convert(dtype.zone)
        elif dtype.name == "object":
            series = pd.Series(_as_objects(data, dtype), dtype=object)
        else:
            series = pd.Series(data, dtype=data.dtype)
        return self._cast(series, dtype)

    def _cast(self, series: Any, dtype: Dtype) -> Any:
        import pandas as pd

        if dtype.name == "category":
            categories = pd.Index(dtype.declared, dtype=dtype.options["of"])
            return series.astype(pd.CategoricalDtype(categories, dtype.ordered))
        target = pd.api.types.pandas_dtype(dtype.name)
        if isinstance(target, np.dtype) and target.kind in "biu" and series.isna().any():
            return series.astype(object if target.kind == "b" else np.float64)
        return series.astype(target)

    def table(self, columns: Sequence, labels: Sequence, index: Any = None) -> Any:
        import pandas as pd

        return pd.DataFrame(dict(enumerate(columns)), index).set_axis(list(labels), axis=1)

    def replace(self, table: Any, place: int, rows: np.ndarray, new: Any, dtype: Dtype) -> Any:
        import pandas as pd

        objects = table.iloc[:, place].to_numpy(object, copy=True)
        objects[rows] = new.to_numpy(object)
        if dtype.name != "object":
            objects[pd.isna(objects)] = None
        table.isetitem(place, self._cast(pd.Series(objects, table.index, dtype=object), dtype))
        return table

    def copy(self, table: Any) -> Any:
        return table.copy()


class _Polars(_Frames):
    name, objects, floats = "polars", Dtype("Object"), Dtype("Float64")
    _OPTIONS = ("time_unit", "time_zone", "precision", "scale")

    def describe(self, table: Any, place: int) -> tuple[Any, Dtype]:
        import polars as pl

        series = table.to_series(place)
        native = series.dtype
        options = {key: getattr(native, key) for key in self._OPTIONS if hasattr(native, key)}
        dtype = Dtype(type(native).__name__, options)
        if native == pl.Enum:
            dtype = replace(dtype, declared=native.categories.to_list(), ordered=True)
        elif native.is_numeric():
            numbers = "float64" if native.is_decimal() else series.clear().to_numpy().dtype.name
            dtype = replace(dtype, numbers=numbers)
        return series, dtype

    def column(self, data: np.ndarray, dtype: Dtype) -> Any:
        import polars as pl

        series = pl.Series(data.tolist() if data.dtype == object else data, nan_to_null=True)
        if dtype.zone:
            series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(dtype.zone)
        return self._cast(series, dtype)

    def _cast(self, series: Any, dtype: Dtype) -> Any:
        import polars as pl

        if dtype.name == "Enum":
            return series.cast(pl.String).cast(pl.Enum(dtype.declared or []))
        return series.cast(getattr(pl, dtype.name)(**dtype.options))

    def table(self, columns: Sequence, labels: Sequence, index: Any = None) -> Any:
        import polars as pl

        return pl.DataFrame(dict(zip(labels, columns, strict=True)))

    def replace(self, table: Any, place: int, rows: np.ndarray, new: Any, dtype: Dtype) -> Any:
        import polars as pl

        old = self._cast(table.to_series(place), dtype)
        sources = np.arange(len(old))
        sources[rows] = len(old) + np.arange(len(rows))
        both = pl.concat([old, self._cast(new, dtype).alias(old.name)])
        return table.with_columns(both.gather(sources))

    def copy(self, table: Any) -> Any:
        return table


LIBRARIES: dict[str, Any] = {library.name: library for library in (_NumPy(), _Pandas(), _Polars())}


def library_of(table: Any) -> Any:
    """What writes `table`. Anything but a pandas or polars frame counts as an array."""
    return LIBRARIES[(hasattr(table, "columns") and frame_library(table)) or "numpy"]


def _has_empty(data: np.ndarray) -> bool:
    return any(x is None for x in data) if data.dtype == object else bool(np.isnan(data).any())


def _as_objects(data: np.ndarray, dtype: Dtype) -> np.ndarray:
    """The Python objects of a column whose type does not say what it holds."""
    objects = data.astype("M8[D]" if dtype.days else data.dtype).astype(object)
    if dtype.numbers == "int64":
        objects[:] = [int(x) if x == x else x for x in objects]
    if dtype.zone:
        objects[:] = [x and x.replace(tzinfo=datetime.UTC) for x in objects]
    return objects
