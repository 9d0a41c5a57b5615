"""The type of a column, and the values that it can take."""

import datetime
import zoneinfo
from dataclasses import dataclass
from typing import Any

import numpy as np

from skpsdd.base.wording import listed
from skpsdd.data.typed.cells import (
    DATE,
    DURATION,
    LABEL,
    MICROSECONDS,
    NUMBER,
    Cells,
    as_times,
    of_objects,
)

LARGEST_WHOLE = 2**53  # Past it, a float does not hold every whole number.
LARGEST = 1e150  # Past it, a variance overflows.
_TICKS_PER_DAY = (1, 24, 24 * 60, 86_400, 86_400_000)
_HOLDS = {LABEL: "text", NUMBER: "numbers", DATE: "dates", DURATION: "durations"}


@dataclass
class Column:
    """A column's values are floats, with NaN for an empty cell.

    Those of a column with `categories` are places in that list, and its length stands for any
    other category. The rest are ordered: numbers, or days. They lie on a grid of `scale` points
    to the unit, unless that is 0.
    """

    name: str
    kind: str
    dtype: dict[str, Any]
    categories: list | None = None
    scale: float = 1.0
    may_be_empty: bool = False  # An empty cell means "does not apply", and not "unknown".
    is_flag: bool = False  # It held only 0 and 1, or False and True.
    on_wall_clock: bool = False  # Its days are counted in its own time zone.

    @property
    def holds(self) -> str:
        return "categories" if self.categories is not None else _HOLDS[self.kind]

    @property
    def is_whole(self) -> bool:
        """Whether no value between the points of the grid can be written."""
        return self.categories is not None or "int" in self.dtype.get("numbers", "")

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value that can be written."""
        if self.kind in (DATE, DURATION):
            # Nanoseconds reach less far than Python's dates.
            return (-106_750.0, 106_750.0) if "ns" in str(self.dtype) else (-719_162.0, 2_932_896.0)
        numbers = self.dtype.get("numbers", "int64")
        own: Any = np.iinfo(numbers) if "int" in numbers else np.finfo(numbers)
        largest = LARGEST_WHOLE if "int" in numbers else LARGEST
        return max(float(own.min), -largest), min(float(own.max), largest)

    @property
    def precision(self) -> float:
        """The relative error of a value as it is stored."""
        is_float = not self.is_whole and self.kind == NUMBER and not self.scale
        return float(np.finfo(self.dtype["numbers"] if is_float else np.float64).eps)

    def nearest(self, values: Any) -> Any:
        """The nearest values that the column takes."""
        if self.scale:
            return np.rint(values * self.scale) / self.scale + 0.0  # Never -0.0.
        return np.asarray(values, self.dtype["numbers"]).astype(np.float64)

    def at_least(self, values: Any) -> Any:
        """The least points of the grid that are not below `values`."""
        if not self.scale:
            return values
        points = np.rint(values * self.scale)
        return (points + (points / self.scale < values)) / self.scale

    def at_most(self, values: Any) -> Any:
        return -self.at_least(-values)

    def read(self, cells: Cells) -> np.ndarray:
        """The values of `cells`, which need not have the type that the column was made from."""
        filled = ~np.isnan(cells.values)
        if not filled.any():
            return cells.values
        if cells.kind == LABEL and self.kind != LABEL:
            codes = np.where(filled, cells.values, -1).astype(np.int64)
            labels = [int(x) if isinstance(x, bool) else x for x in cells.labels]
            cells = of_objects(codes, labels, cells.dtype, self.name)
        takes_numbers = self.kind == LABEL and not any(
            isinstance(label, str) for label in self.categories or ()
        )
        texts = [label for label in cells.labels or () if isinstance(label, str)]
        if texts and self.kind == LABEL and self.is_flag:
            raise ValueError(
                f"Column {self.name!r} held True and False in training, and now holds text, such "
                f"as {listed(texts[:3])}."
            )
        if cells.kind != self.kind and not (cells.kind == NUMBER and takes_numbers):
            example = f", such as {listed(cells.labels[:3])}" if cells.labels else ""
            raise ValueError(
                f"Column {self.name!r} held {_HOLDS[self.kind]} in training, and now holds "
                f"{_HOLDS[cells.kind]}{example}."
            )
        if self.kind == DATE and ("zone" in cells.dtype) != ("zone" in self.dtype):
            had = "had a" if "zone" in self.dtype else "had no"
            raise ValueError(f"Column {self.name!r} {had} time zone in training, unlike now.")
        if self.categories is not None:
            return self._places(cells, filled)
        check_range(cells, self.name)
        values = self._shifted(cells.values, to_wall=True) if self.on_wall_clock else cells.values
        if self.scale and self.kind == NUMBER:
            near = on_grid(values, self.scale, cells.dtype["numbers"])
            values = np.where(near, self.nearest(values), values)
        return values

    def _places(self, cells: Cells, filled: np.ndarray) -> np.ndarray:
        places = {label: place for place, label in enumerate(self.categories or ())}
        present, inverse = np.unique(cells.values[filled], return_inverse=True)
        labels = [cells.labels[int(x)] for x in present] if cells.kind == LABEL else present
        result = cells.values.copy()
        result[filled] = np.array([places.get(label, len(places)) for label in labels])[inverse]
        return result

    def write(self, values: np.ndarray) -> np.ndarray:
        """`values` as floats, times or objects, which is what `libraries` takes."""
        if self.categories is not None:
            labels = np.full(len(self.categories) + 1, None, object)
            labels[:-1] = self.categories
            found = labels[np.where(np.isnan(values), -1, values).astype(np.int64)]
            if self.kind == LABEL:
                return found
            values = found.astype(np.float64)
        if self.kind == NUMBER:
            return values + 0.0
        values = self._shifted(values, to_wall=False) if self.on_wall_clock else values
        return as_times(values, self.kind)

    def moment(self, time: datetime.datetime) -> int:
        """A time in the column's microseconds. Without a zone it is in that of the column."""
        if "zone" in self.dtype:
            zone = zone_of(self.dtype["zone"], self.name)
            time = time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)
            time = time if self.on_wall_clock else time.astimezone(datetime.UTC)
        elif time.tzinfo:
            raise ValueError(f"Column {self.name!r} has no time zone, but {time} has.")
        return int(np.datetime64(time.replace(tzinfo=None), "us").astype(np.int64))

    def _shifted(self, days: np.ndarray, to_wall: bool) -> np.ndarray:
        return shift(days, zone_of(self.dtype["zone"], self.name), to_wall)


def zone_of(text: str, name: str) -> datetime.tzinfo:
    """The time zone with that name or offset."""
    try:
        if text.removeprefix("UTC")[:1] in ("+", "-"):
            offset = datetime.datetime.strptime(text.removeprefix("UTC"), "%z")
            return offset.tzinfo or datetime.UTC
        return datetime.UTC if text == "UTC" else zoneinfo.ZoneInfo(text)
    except (ValueError, LookupError):
        raise ValueError(
            f"Column {name!r} has the time zone {text}. Convert it to one that has a name, such "
            "as 'Europe/Paris', or an offset."
        ) from None


def shift(days: np.ndarray, zone: datetime.tzinfo, to_wall: bool) -> np.ndarray:
    """From days in UTC to days on the clocks of `zone`, or back."""
    distinct, inverse = np.unique(days, return_inverse=True)
    offsets = np.zeros(len(distinct))
    for place, time in enumerate(as_times(distinct, DATE).tolist()):
        if time is not None:
            aware = time.replace(tzinfo=datetime.UTC if to_wall else zone).astimezone(zone)
            offsets[place] = aware.utcoffset() // datetime.timedelta(microseconds=1)
    ticks = np.rint(distinct * MICROSECONDS) + (offsets if to_wall else -offsets)
    return ticks[inverse] / MICROSECONDS


def check_range(cells: Cells, name: str) -> None:
    is_whole = "int" in cells.dtype.get("numbers", "")
    past = np.flatnonzero(np.abs(cells.values) >= (LARGEST_WHOLE if is_whole else LARGEST))
    if not len(past):
        return
    found = f"column {name!r} has {cells.values[past[0]]:g} in row {past[0]}"
    if np.isinf(cells.values[past[0]]):
        raise ValueError(f"X contains infinity: {found}. Make such a cell empty.")
    limit, advice = ("2**53", "Drop a column of ids") if is_whole else (LARGEST, "Scale it down")
    raise ValueError(f"A value is past the limit of {limit}: {found}. {advice}.")


def on_grid(values: np.ndarray, scale: float, numbers: str) -> np.ndarray:
    """Whether each value is a point of the grid, but for the error of storing or adding up."""
    points = values * scale
    error = 1e-15 if "int" in numbers else max(float(np.finfo(numbers).eps), 1e-15)
    return np.abs(points - np.rint(points)) <= 1e-7 + error * np.abs(points)


def coarsest_scale(values: np.ndarray, kind: str, numbers: str) -> float:
    """The coarsest grid that holds all `values`: so many decimals, or days, hours and so on."""
    if kind != NUMBER:
        ticks = np.rint(values * MICROSECONDS)
        fitting = (n for n in _TICKS_PER_DAY if not (ticks % (MICROSECONDS // n)).any())
        return float(next(fitting, MICROSECONDS))
    largest = np.abs(values).max(initial=0)
    if largest < LARGEST_WHOLE and (values == np.rint(values)).all():
        return 1.0
    # With nearly all the digits that the type holds, any value would seem to be on the grid.
    most = 10.0 ** min(np.finfo(numbers).precision, 11)
    for scale in 10.0 ** np.arange(16):
        if 0.5 < largest * scale < most and on_grid(values, scale, numbers).all():
            return float(scale)
    return 0.0
