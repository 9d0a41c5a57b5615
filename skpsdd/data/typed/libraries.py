"""Reading and writing the columns of pandas, polars and NumPy tables, with their own types.

A column is written from floats, from datetime64 in UTC, from timedelta64, or from objects with
None for an empty cell. Neither pandas nor polars is imported until one of its tables is met.
"""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np

from skpsdd.data.columns import frame_library
from skpsdd.data.typed.cells import (
    NUMBER,
    Cells,
    nested,
    of_array,
    of_codes,
    of_flags,
    of_objects,
)

_Dtype = dict[str, Any]


class _NumPy:
    name = "numpy"

    def read(self, table: Any, place: int, name: str) -> Cells:
        return of_array(table[:, place], {"name": table.dtype.str}, name)

    def column(self, data: np.ndarray, dtype: _Dtype) -> Any:
        target = np.dtype(dtype["name"])
        if target.kind == "O":
            return _as_objects(data, dtype)
        if target.kind in "biuSU" and _has_empty(data):
            return data.astype(np.float64 if target.kind in "biu" else object)
        return data.astype(target.kind if target.kind in "SU" else target)

    def table(self, columns: Sequence, labels: Sequence, index: Any = None) -> Any:
        return np.column_stack(columns)

    def replace(self, table: Any, place: int, rows: np.ndarray, new: Any, dtype: _Dtype) -> Any:
        if table.dtype.kind in "SU" or new.dtype.kind in "OSU":
            table = table.astype(object, copy=False)
        table[rows, place] = new
        return table

    def copy(self, table: Any) -> Any:
        return table.astype(np.float64) if table.dtype.kind in "biuf" else table.copy()


class _Pandas:
    name = "pandas"

    def read(self, table: Any, place: int, name: str) -> Cells:
        import pandas as pd

        series = table.iloc[:, place]
        own, dtype = series.dtype, {"name": str(series.dtype)}
        if isinstance(own, pd.CategoricalDtype):
            labels = own.categories.tolist()
            extra = {"declared": labels, "ordered": own.ordered, "of": str(own.categories.dtype)}
            return of_codes(series.cat.codes.to_numpy(), labels, dtype | extra)
        if own.kind in "biuf":
            values = series.to_numpy(np.float64, na_value=np.nan)
            if own.kind == "b":
                return of_flags(values, dtype)
            numbers = np.dtype(getattr(own, "numpy_dtype", getattr(own, "subtype", own))).name
            return Cells(NUMBER, values, dtype | {"numbers": numbers})
        if isinstance(own, pd.DatetimeTZDtype):
            in_utc = series.dt.tz_convert(None).to_numpy()
            return of_array(in_utc, dtype | {"zone": str(own.tz)}, name)
        if isinstance(own, np.dtype) and own.kind != "O":
            return of_array(series.to_numpy(), dtype, name)
        try:
            codes, objects = pd.factorize(series)
        except TypeError:
            raise nested(name) from None
        return of_objects(codes, objects.tolist(), dtype, name)

    def column(self, data: np.ndarray, dtype: _Dtype) -> Any:
        import pandas as pd

        if "zone" in dtype and data.dtype.kind == "M":
            series = pd.Series(data).dt.tz_localize("UTC").dt.tz_convert(dtype["zone"])
        elif dtype["name"] == "object":
            series = pd.Series(_as_objects(data, dtype), dtype=object)
        else:
            series = pd.Series(data, dtype=data.dtype)
        return self._cast(series, dtype)

    def _cast(self, series: Any, dtype: _Dtype) -> Any:
        import pandas as pd

        if dtype["name"] == "category":
            categories = pd.Index(dtype["declared"], dtype=dtype["of"])
            return series.astype(pd.CategoricalDtype(categories, dtype["ordered"]))
        target = pd.api.types.pandas_dtype(dtype["name"])
        if isinstance(target, np.dtype) and target.kind in "biu" and series.isna().any():
            return series.astype(object if target.kind == "b" else np.float64)
        return series.astype(target)

    def table(self, columns: Sequence, labels: Sequence, index: Any = None) -> Any:
        import pandas as pd

        return pd.DataFrame(dict(enumerate(columns)), index).set_axis(list(labels), axis=1)

    def replace(self, table: Any, place: int, rows: np.ndarray, new: Any, dtype: _Dtype) -> Any:
        import pandas as pd

        objects = table.iloc[:, place].to_numpy(object, copy=True)
        objects[rows] = new.to_numpy(object)
        if dtype["name"] != "object":
            objects[pd.isna(objects)] = None
        table.isetitem(place, self._cast(pd.Series(objects, table.index, dtype=object), dtype))
        return table

    def copy(self, table: Any) -> Any:
        return table.copy()


class _Polars:
    name = "polars"
    _OPTIONS = ("time_unit", "time_zone", "precision", "scale")

    def read(self, table: Any, place: int, name: str) -> Cells:
        import polars as pl

        series = table.to_series(place)
        own = series.dtype
        options = {key: getattr(own, key) for key in self._OPTIONS if hasattr(own, key)}
        dtype: _Dtype = {"name": type(own).__name__, "options": options}
        if own.is_nested():
            raise nested(name)
        if own == pl.Boolean:
            return of_flags(series.cast(pl.Float64).to_numpy(), dtype)
        if own.is_numeric():
            numbers = "float64" if own.is_decimal() else series.clear().to_numpy().dtype.name
            return Cells(NUMBER, series.cast(pl.Float64).to_numpy(), dtype | {"numbers": numbers})
        if own in (pl.Date, pl.Datetime, pl.Duration):
            zone = {"zone": options["time_zone"]} if options.get("time_zone") else {}
            return of_array(series.to_numpy(), dtype | zone, name)
        if own not in (pl.String, pl.Categorical, pl.Enum):
            return of_array(np.array(series.to_list(), object), dtype, name)
        if own == pl.Enum:
            labels = own.categories.to_list()
            dtype |= {"declared": labels, "ordered": True}
        else:
            labels = series.cast(pl.String).drop_nulls().unique(maintain_order=True).to_list()
        codes = series.cast(pl.String).cast(pl.Enum(labels)).to_physical().cast(pl.Int64)
        return of_codes(codes.fill_null(-1).to_numpy(), labels, dtype)

    def column(self, data: np.ndarray, dtype: _Dtype) -> Any:
        import polars as pl

        series = pl.Series(data.tolist() if data.dtype == object else data, nan_to_null=True)
        if "zone" in dtype:
            series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(dtype["zone"])
        return self._cast(series, dtype)

    def _cast(self, series: Any, dtype: _Dtype) -> Any:
        import polars as pl

        if dtype["name"] == "Enum":
            return series.cast(pl.String).cast(pl.Enum(dtype["declared"]))
        return series.cast(getattr(pl, dtype["name"])(**dtype["options"]))

    def table(self, columns: Sequence, labels: Sequence, index: Any = None) -> Any:
        import polars as pl

        return pl.DataFrame(dict(zip(labels, columns, strict=True)))

    def replace(self, table: Any, place: int, rows: np.ndarray, new: Any, dtype: _Dtype) -> Any:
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
    """What reads and writes `table`. Anything but a pandas or polars frame counts as an array."""
    return LIBRARIES[(hasattr(table, "columns") and frame_library(table)) or "numpy"]


def _has_empty(data: np.ndarray) -> bool:
    return any(x is None for x in data) if data.dtype == object else bool(np.isnan(data).any())


def _as_objects(data: np.ndarray, dtype: _Dtype) -> np.ndarray:
    """The Python objects of a column whose type does not say what it holds."""
    objects = data.astype("M8[D]" if dtype.get("days") else data.dtype).astype(object)
    if dtype.get("numbers") == "int64":
        objects[:] = [int(x) if x == x else x for x in objects]
    if "zone" in dtype:
        objects[:] = [x and x.replace(tzinfo=datetime.UTC) for x in objects]
    return objects
