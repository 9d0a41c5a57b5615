"""Writing the columns of pandas, polars, Arrow and NumPy tables, in their own types.

narwhals takes ``int64`` and ``Int64`` for one type, so each library describes its types itself. A
column is written from floats, from datetime64 in UTC, from timedelta64, or from objects with None
for an empty cell. No library is imported until one of its tables is met.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skpsdd.data.columns import column_labels, frame_library
from skpsdd.data.typed import arrow
from skpsdd.data.typed.cells import Dtype, as_objects, zone_name


class _NumPy:
    name = "numpy"
    objects = Dtype("object")
    floats = Dtype("float64")

    def column(self, data: np.ndarray, dtype: Dtype) -> Any:
        target = np.dtype(dtype.name)
        if target.kind == "O":
            return as_objects(data, dtype)
        if target.kind in "biuSU" and _has_empty(data):
            return data.astype(np.float64 if target.kind in "biu" else object)
        return data.astype(target.kind if target.kind in "SU" else target)

    def in_microseconds(self, dtype: Dtype) -> Dtype:
        """The type of times that is like `dtype`, but for its unit."""
        name = dtype.name.replace(f"[{dtype.time_unit}", "[us")
        return replace(dtype, name=name, days=False)

    def table(self, columns: Sequence, labels: Sequence) -> Any:
        return np.column_stack(columns)

    def select(self, table: Any, places: list[int]) -> Any:
        return table[:, places]

    def about_rows(self, matrix: np.ndarray, labels: Sequence, table: Any) -> Any:
        """A matrix about the rows of `table`, in its library."""
        return matrix

    def replace(self, table: Any, place: int, rows: np.ndarray, new: Any, dtype: Dtype) -> Any:
        if table.dtype.kind in "SU" or new.dtype.kind in "OSU":
            table = table.astype(object, copy=False)
        elif table.dtype.kind in "Mm":
            table = table.astype(np.promote_types(table.dtype, new.dtype), copy=False)
        table[rows, place] = new
        return table

    def copy(self, table: Any) -> Any:
        return table.astype(np.float64) if table.dtype.kind in "biuf" else table.copy()


class _Frames:
    table: Any

    def select(self, table: Any, places: list[int]) -> Any:
        return nw.from_native(table, eager_only=True)[:, places].to_native()

    def about_rows(self, matrix: np.ndarray, labels: Sequence, table: Any) -> Any:
        return self.indexed_like(self.table(list(matrix.T), labels), table)

    def indexed_like(self, table: Any, other: Any) -> Any:
        return table.set_axis(other.index) if hasattr(other, "index") else table

    def copy(self, table: Any) -> Any:
        return table


class _Pandas(_Frames):
    name = "pandas"
    objects = Dtype("object")
    floats = Dtype("float64")

    def native(self, table: Any, place: int) -> Any:
        return table.iloc[:, place].reset_index(drop=True)

    def describe(self, table: Any, place: int, name: str) -> tuple[Any, Dtype]:
        """A column, and how to write it again. Its `name` is for messages."""
        import pandas as pd

        series = table.iloc[:, place]
        native = series.dtype
        dtype = Dtype(str(series.dtype))
        if isinstance(native, pd.ArrowDtype):
            return arrow.describe(_in_arrow(series), name)
        if isinstance(native, pd.SparseDtype):
            series = series.sparse.to_dense()
            fill = native.fill_value
            options = {"fill": None if pd.isna(fill) else np.asarray(fill).item()}
            native = series.dtype
            dtype = Dtype(str(series.dtype), options)
        if dtype.name == "string":
            dtype = replace(dtype, name=f"string[{native.storage}]")
        elif isinstance(native, pd.CategoricalDtype):
            labels = native.categories.tolist()
            options = {"of": _pandas_name(native.categories.dtype)}
            dtype = Dtype(dtype.name, options, declared=labels, ordered=bool(native.ordered))
        elif isinstance(native, pd.DatetimeTZDtype):
            dtype = Dtype(_pandas_name(native), zone=zone_name(native.tz))
            series = series.dt.tz_convert(None)
        elif native.kind in "iuf":
            numbers = np.dtype(getattr(native, "numpy_dtype", native))
            dtype = replace(dtype, numbers=numbers.name)
        return series, dtype

    def in_microseconds(self, dtype: Dtype) -> Dtype:
        if "arrow" in dtype.options:
            return arrow.in_microseconds(dtype)
        return _NumPy().in_microseconds(dtype)

    def converted(self, table: Any) -> Any:
        """The frame of another library, in this one."""
        table = nw.from_native(table, eager_only=True).to_arrow()
        # Floats would round the large integers of a column that has holes.
        return table.to_pandas(date_as_object=False, integer_object_nulls=True)

    def column(self, data: np.ndarray, dtype: Dtype) -> Any:
        import pandas as pd

        if "arrow" in dtype.options:
            return pd.Series(pd.arrays.ArrowExtensionArray(arrow.column(data, dtype)))
        if dtype.zone and data.dtype.kind == "M":
            series = pd.Series(data).dt.tz_localize("UTC").dt.tz_convert(dtype.zone)
        elif dtype.name == "object":
            series = pd.Series(as_objects(data, dtype), dtype=object)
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
            target = np.dtype(object if target.kind == "b" else np.float64)
        series = series.astype(target)
        if "fill" in dtype.options:
            fill = np.nan if dtype.options["fill"] is None else dtype.options["fill"]
            series = series.astype(pd.SparseDtype(target, fill))
        return series

    def table(self, columns: Sequence, labels: Sequence) -> Any:
        import pandas as pd

        return pd.DataFrame(dict(enumerate(columns))).set_axis(list(labels), axis=1)

    def replace(self, table: Any, place: int, rows: np.ndarray, new: Any, dtype: Dtype) -> Any:
        import pandas as pd

        if "arrow" in dtype.options:
            cells = arrow.replaced(_in_arrow(table.iloc[:, place]), rows, _in_arrow(new), dtype)
            table.isetitem(place, pd.arrays.ArrowExtensionArray(cells))
            return table
        objects = table.iloc[:, place].astype(object).to_numpy(copy=True)
        objects[rows] = new.astype(object).to_numpy()
        if dtype.name != "object":
            objects[pd.isna(objects)] = None
        table.isetitem(place, self._cast(pd.Series(objects, table.index, dtype=object), dtype))
        return table

    def copy(self, table: Any) -> Any:
        return table.copy()


class _Polars(_Frames):
    name = "polars"
    objects = Dtype("Object")
    floats = Dtype("Float64")
    _OPTIONS = ("time_unit", "time_zone", "precision", "scale")

    def native(self, table: Any, place: int) -> Any:
        return table.to_series(place).alias("")  # polars takes a name like ^a$ for a pattern.

    def _stored(self, table: Any, place: int) -> Any:
        """The column itself, or that in which an extension such as pandas' periods is stored."""
        series = self.native(table, place)
        return series.ext.storage() if "Extension" in type(series.dtype).__name__ else series

    def describe(self, table: Any, place: int, name: str) -> tuple[Any, Dtype]:
        import polars as pl

        series = self._stored(table, place)
        native = series.dtype
        options = {key: getattr(native, key) for key in self._OPTIONS if hasattr(native, key)}
        dtype = Dtype(type(native).__name__, options)
        if native == pl.Enum:
            dtype = replace(dtype, declared=native.categories.to_list(), ordered=True)
        elif native.is_numeric():
            # NumPy has neither decimals nor 128 bits.
            numbers = dtype.name.lower().replace("128", "64").replace("decimal", "float64")
            dtype = replace(dtype, numbers=numbers)
        return series, dtype

    def in_microseconds(self, dtype: Dtype) -> Dtype:
        name = "Duration" if dtype.name == "Duration" else "Datetime"
        return Dtype(name, dtype.options | {"time_unit": "us"}, zone=dtype.zone)

    def converted(self, table: Any) -> Any:
        return nw.from_native(table, eager_only=True).to_polars()

    def column(self, data: np.ndarray, dtype: Dtype) -> Any:
        import polars as pl

        data = data if dtype.decimals is None else as_objects(data, dtype)
        series = pl.Series(data.tolist() if data.dtype == object else data, nan_to_null=True)
        if dtype.zone:
            series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(dtype.zone)
        return self._cast(series, dtype)

    def _cast(self, series: Any, dtype: Dtype) -> Any:
        import polars as pl

        if dtype.name == "Enum":
            return series.cast(pl.String).cast(pl.Enum(dtype.declared or []))
        return series.cast(getattr(pl, dtype.name)(**dtype.options))

    def table(self, columns: Sequence, labels: Sequence) -> Any:
        import polars as pl

        return pl.DataFrame(dict(zip(labels, columns, strict=True)))

    def replace(self, table: Any, place: int, rows: np.ndarray, new: Any, dtype: Dtype) -> Any:
        import polars as pl

        old = self._cast(self._stored(table, place), dtype)
        sources = np.arange(len(old))
        sources[rows] = len(old) + np.arange(len(rows))
        columns = table.get_columns()
        columns[place] = pl.concat([old, self._cast(new, dtype)]).gather(sources)
        return self.table(columns, table.columns)


class _Arrow(_Frames):
    name = "pyarrow"
    objects = Dtype("string")
    floats = Dtype("double")
    in_microseconds = staticmethod(arrow.in_microseconds)

    def native(self, table: Any, place: int) -> Any:
        return self.select(table, [place]).column(0)

    def select(self, table: Any, places: list[int]) -> Any:
        return self.copy(table.select(places))

    def describe(self, table: Any, place: int, name: str) -> tuple[Any, Dtype]:
        cells, dtype = arrow.describe(self.native(table, place), name)
        if not table.schema.field(place).nullable:
            dtype = replace(dtype, options=dtype.options | {"nullable": False})
        return cells, dtype

    def column(self, data: np.ndarray, dtype: Dtype) -> Any:
        """A table of one column, since it takes a field to say ``not null``."""
        import pyarrow as pa

        cells = arrow.column(data, dtype)
        nullable = dtype.options.get("nullable", True) or cells.null_count > 0
        return pa.table([cells], schema=pa.schema([pa.field("", cells.type, nullable)]))

    def table(self, columns: Sequence, labels: Sequence) -> Any:
        import pyarrow as pa

        parts = [x if isinstance(x, pa.Table) else pa.table({"": x}) for x in columns]
        fields = [x.field(0).with_name(label) for x, label in zip(parts, labels, strict=True)]
        return pa.table([x.column(0) for x in parts], schema=pa.schema(fields))

    def replace(self, table: Any, place: int, rows: np.ndarray, new: Any, dtype: Dtype) -> Any:
        cells = arrow.replaced(table.column(place), rows, new.column(0), dtype)
        field = table.field(place).with_type(cells.type)
        field = field.with_nullable(field.nullable or cells.null_count > 0)
        return table.set_column(place, field, cells)

    def copy(self, table: Any) -> Any:
        """A table, also for a record batch."""
        import pyarrow as pa

        return pa.table(table.columns, schema=table.schema)


LIBRARIES: dict[str, Any] = {
    library.name: library for library in (_NumPy(), _Pandas(), _Polars(), _Arrow())
}


def library_of(table: Any) -> Any:
    """What writes `table`. Anything but a frame of these libraries counts as an array."""
    return LIBRARIES[(column_labels(table) and frame_library(table)) or "numpy"]


def in_library(table: Any, name: str) -> Any:
    """A frame in pandas or polars, if that is the `name`. An array stays one."""
    if name not in LIBRARIES or library_of(table).name in ("numpy", name):
        return table
    return LIBRARIES[name].converted(table)


def _pandas_name(native: Any) -> str:
    """A name from which pandas makes the same type again."""
    zone = getattr(native, "tz", None)
    return str(native) if zone is None else f"datetime64[{native.unit}, {zone_name(zone)}]"


def _in_arrow(series: Any) -> Any:
    import pyarrow as pa

    return pa.table({"": series}).column(0)


def _has_empty(data: np.ndarray) -> bool:
    return any(x is None for x in data) if data.dtype == object else bool(np.isnan(data).any())
