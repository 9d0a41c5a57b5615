"""One column as it comes out of a table, whatever library holds that."""

import datetime
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from skpsdd.base.wording import listed

LABEL, NUMBER, DATE, DURATION = "label", "number", "date", "duration"
MICROSECONDS = 86_400_000_000  # In a day, which is the unit of dates and durations.


@dataclass(frozen=True)
class Dtype:
    """How to write a column again, in plain values that can be saved."""

    name: str  # As its library calls it.
    options: dict[str, Any] = field(default_factory=dict)  # What else that library needs.
    numbers: str = ""  # The NumPy type of a number.
    zone: str | None = None
    days: bool = False  # Whether its objects are dates without a time.
    declared: list | None = None  # The categories that the type lists.
    ordered: bool | None = None  # Of those. None unless the type is categorical.

    @property
    def is_whole(self) -> bool:
        return "int" in self.numbers

    @property
    def decimals(self) -> int | None:
        """The digits after the point, if it holds decimals."""
        return self.options.get("scale")

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest number that it holds."""
        if precision := self.options.get("precision"):
            largest = (10**precision - 1) / 10 ** self.options["scale"]
            return -largest, largest
        of_type: Any = (np.iinfo if self.is_whole else np.finfo)(self.numbers)
        return float(of_type.min), float(of_type.max)

    @property
    def in_nanoseconds(self) -> bool:
        return "[ns" in self.name or self.options.get("time_unit") == "ns"


class Cells(NamedTuple):
    """`values` are floats, with NaN for an empty cell.

    They are places in `labels` for that kind, and days for a duration, or since 1970 in UTC for
    a date.
    """

    kind: str
    values: np.ndarray
    dtype: Dtype
    labels: Sequence = ()


def of_array(array: np.ndarray, dtype: Dtype, name: str) -> Cells:
    """The cells of a NumPy column."""
    kind = array.dtype.kind
    if kind == "b":
        return of_flags(array.astype(np.float64), dtype)
    if kind in "iuf":
        return Cells(NUMBER, array.astype(np.float64), replace(dtype, numbers=array.dtype.name))
    if kind in "Mm":
        ticks = array.astype(f"{kind}8[us]").astype(np.int64)
        days = np.where(np.isnat(array), np.nan, ticks / MICROSECONDS)
        return Cells(DATE if kind == "M" else DURATION, days, dtype)
    if kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
    return of_list(array.tolist(), dtype, name)


def of_list(cells: list, dtype: Dtype, name: str) -> Cells:
    """The cells of a column of Python objects."""
    try:
        distinct = dict.fromkeys(cells, -1)
    except TypeError:
        raise TypeError(
            f"Column {name!r} holds lists or dicts. Each cell of the argument must be a string, a "
            "number or a date."
        ) from None
    objects = [x for x in distinct if not is_empty(x)] if dtype.declared is None else dtype.declared
    places = distinct | {x: place for place, x in enumerate(objects)}
    codes = np.fromiter(map(places.__getitem__, cells), np.int64, len(cells))
    if dtype.declared is None:
        return of_objects(codes, objects, dtype, name)
    return of_codes(codes, objects, dtype)


def of_flags(values: np.ndarray, dtype: Dtype) -> Cells:
    return Cells(LABEL, values, replace(dtype, declared=[False, True]), [False, True])


def of_codes(codes: np.ndarray, labels: Sequence, dtype: Dtype) -> Cells:
    """The cells ``labels[codes]``, with -1 for an empty one."""
    return Cells(LABEL, np.where(codes < 0, np.nan, codes), dtype, labels)


def of_objects(codes: np.ndarray, objects: list, dtype: Dtype, name: str) -> Cells:
    """The cells ``objects[codes]``, with -1 for an empty one. Their Python types give the kind."""
    objects = [x.item() if isinstance(x, np.str_ | np.bool_) else x for x in objects]

    def spread(values: Any) -> np.ndarray:
        return np.r_[np.asarray(values, np.float64), np.nan][codes]

    def all_are(kinds: Any) -> bool:
        return bool(objects) and all(isinstance(x, kinds) for x in objects)

    if all_are(bool):
        return of_flags(spread(objects), dtype)
    if all_are(Real | Decimal):
        numbers = "int64" if all_are(Integral) else "float64"
        if any(isinstance(x, Integral) and abs(int(x)) > sys.float_info.max for x in objects):
            raise ValueError(f"Column {name!r} has an integer that is too large for a float.")
        if all_are(Decimal) and all(x.is_finite() for x in objects):
            decimals = max(0, *(-x.as_tuple().exponent for x in objects))
            dtype = replace(dtype, options={"scale": decimals} | dtype.options)
        return Cells(NUMBER, spread(objects), replace(dtype, numbers=numbers))
    if all_are(datetime.timedelta | np.timedelta64):
        return Cells(DURATION, spread(of_array(np.array(objects, "m8[us]"), dtype, name)[1]), dtype)
    if all_are(datetime.date | np.datetime64):
        if zone := getattr(objects[0], "tzinfo", None):
            dtype = replace(dtype, zone=str(zone))
            objects = [x.astimezone(datetime.UTC).replace(tzinfo=None) for x in objects]
        dtype = replace(dtype, days=all(type(x) is datetime.date for x in objects))
        return Cells(DATE, spread(of_array(np.array(objects, "M8[us]"), dtype, name)[1]), dtype)
    texts = [x for x in objects if isinstance(x, str)]
    if 0 < len(texts) < len(objects):
        other = next(x for x in objects if not isinstance(x, str))
        raise ValueError(
            f"Column {name!r} mixes text, such as {listed(texts[:3])}, with other values, such as "
            f"{other!r}. Make a cell that is missing empty, or make the whole column text."
        )
    return of_codes(codes, objects, dtype)


def is_empty(value: Any) -> bool:
    """Whether `value` is None, or any library's NaN, NaT or NA."""
    if value is None:
        return True
    same = value == value  # For NA, this is NA again.
    return not isinstance(same, bool | np.bool_) or not same


def as_objects(data: np.ndarray, dtype: Dtype) -> np.ndarray:
    """The Python objects of a column whose type does not say what it holds."""
    objects = data.astype("M8[D]" if dtype.days else data.dtype).astype(object)
    if dtype.decimals is not None:
        # The shortest text of a float has the digits that were meant, and no binary noise.
        texts = (format(Decimal(str(x)), f".{dtype.decimals}f") for x in objects)
        objects[:] = [None if text == "NaN" else Decimal(text) for text in texts]
    elif dtype.numbers == "int64":
        objects[:] = [int(x) if x == x else x for x in objects]
    if dtype.zone:
        objects[:] = [x and x.replace(tzinfo=datetime.UTC) for x in objects]
    return objects


def as_times(days: np.ndarray, kind: str, scale: float = MICROSECONDS) -> np.ndarray:
    """Days as datetime64 or timedelta64. Those on a grid of `scale` steps to the day are exact."""
    filled, step = np.nan_to_num(days), int(MICROSECONDS // scale)
    points = np.rint(filled * scale)
    on_grid = np.abs(points / scale - filled) <= np.spacing(np.abs(filled))
    ticks = np.rint(filled * MICROSECONDS).astype(np.int64)
    ticks = np.where(on_grid, points.astype(np.int64) * step, ticks)
    ticks[np.isnan(days)] = np.iinfo(np.int64).min
    return ticks.view("M8[us]" if kind == DATE else "m8[us]")
