"""One column as it comes out of a table, whatever library holds that."""

import datetime
import re
import sys
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from skpsdd.base.wording import listed

LABEL, NUMBER, DATE, DURATION = "label", "number", "date", "duration"
MICROSECONDS = 86_400_000_000  # In a day, which is the unit of dates and durations.
LARGEST_WHOLE = 2**53  # Past it, a float does not hold every whole number.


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
        return self.time_unit == "ns"

    @property
    def time_unit(self) -> str:
        """NumPy's name for the shortest time that it tells apart, if it holds times."""
        if self.days or self.name.startswith(("date32", "date64")) or self.name == "Date":
            return "D"
        named = re.search(r"\[(\w+)", self.name)
        return named[1] if named else self.options.get("time_unit", "us")


class Cells(NamedTuple):
    """`values` are floats, with NaN for an empty cell.

    They are places in `labels` for that kind, and days for a duration, or since 1970 in UTC for
    a date.
    """

    kind: str
    values: np.ndarray
    dtype: Dtype
    labels: Sequence = ()
    as_labels: "Cells | None" = None  # The same cells, if they are integers too large for floats.


def of_array(array: np.ndarray, dtype: Dtype, name: str) -> Cells:
    """The cells of a NumPy column."""
    kind = array.dtype.kind
    if kind == "b":
        return of_flags(array.astype(np.float64), dtype)
    if kind in "iuf":
        dtype = replace(dtype, numbers=array.dtype.name)
        if dtype.is_whole and are_too_large([array.min(), array.max()]):
            return of_list(array.tolist(), dtype, name)
        return Cells(NUMBER, array.astype(np.float64), dtype)
    if kind in "Mm":
        ticks = array.astype(f"{kind}8[us]").astype(np.int64)
        days = np.where(np.isnat(array), np.nan, ticks / MICROSECONDS)
        return Cells(DATE if kind == "M" else DURATION, days, dtype)
    if kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
    return of_list(array.tolist(), dtype, name)


def are_too_large(integers: Sequence) -> bool:
    """Whether floats may fail to tell some of them apart."""
    return any(abs(int(x)) >= LARGEST_WHOLE for x in integers)


def unsupported(name: str, contents: str) -> TypeError:
    return TypeError(
        f"Column {name!r} holds {contents}. Each cell of the argument must be a string, a number "
        "or a date. Convert the column, or drop it."
    )


def of_list(cells: list, dtype: Dtype, name: str) -> Cells:
    """The cells of a column of Python objects."""
    try:
        distinct = dict.fromkeys(cells, -1)
    except TypeError:
        raise unsupported(name, "lists or dicts") from None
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
        dtype = replace(dtype, numbers=dtype.numbers or numbers)
        cells = Cells(NUMBER, spread(objects), dtype)
        if dtype.is_whole and are_too_large(objects):
            return cells._replace(as_labels=of_codes(codes, list(map(int, objects)), dtype))
        return cells
    if all_are(datetime.timedelta | np.timedelta64):
        return Cells(DURATION, spread(of_array(np.array(objects, "m8[us]"), dtype, name)[1]), dtype)
    if all_are(datetime.date | np.datetime64):
        if zone := _shared_zone(objects, name):
            dtype = replace(dtype, zone=zone)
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


def zone_name(zone: datetime.tzinfo) -> str:
    """The key of a time zone, or else its offset: one that is fixed may be called anything."""
    offset = zone.utcoffset(None)
    if offset is None or isinstance(zone, zoneinfo.ZoneInfo):
        return str(zone)
    return str(datetime.timezone(offset))


def zone_of(text: str) -> datetime.tzinfo:
    """The time zone with that name or offset."""
    if text.removeprefix("UTC")[:1] in ("+", "-"):
        return datetime.datetime.strptime(text.removeprefix("UTC"), "%z").tzinfo or datetime.UTC
    return datetime.UTC if text == "UTC" else zoneinfo.ZoneInfo(text)


def _shared_zone(times: list, name: str) -> str | None:
    """The zone that all `times` have. A column's hours and days are read on one clock."""
    zones = (getattr(time, "tzinfo", None) for time in times)
    names = list(dict.fromkeys(zone and zone_name(zone) for zone in zones))
    if len(names) > 1:
        raise ValueError(
            f"Column {name!r} mixes time zones: {listed(names)}. Convert it to one, such as "
            "'Europe/Paris' or 'UTC'."
        )
    return names[0]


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
        objects[:] = [x if is_empty(x) else int(x) for x in objects]
    if dtype.zone:
        zone = zone_of(dtype.zone)
        objects[:] = [x and x.replace(tzinfo=datetime.UTC).astimezone(zone) for x in objects]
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
