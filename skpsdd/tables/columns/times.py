"""Columns of dates and of durations. Both are counted in days."""

import datetime
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from skpsdd.data.typed.cells import DATE, DURATION, MICROSECONDS, Cells, as_times
from skpsdd.tables.columns.numbers import Quantity

_TICKS_PER_DAY = (1, 24, 24 * 60, 86_400, 86_400_000)
_PYTHON_DAYS, _NANOSECOND_DAYS = (-719_162.0, 2_932_896.0), (-106_750.0, 106_750.0)


@dataclass(kw_only=True)
class Durations(Quantity):
    """Lengths of time, in whole days, hours, minutes or seconds if training was."""

    kind: str = DURATION

    @classmethod
    def fit(cls, name: str, cells: Cells, distinct: np.ndarray) -> Self:
        """The column whose rows have the `distinct` values of `cells`."""
        ticks = np.rint(distinct * MICROSECONDS)
        fitting = (n for n in _TICKS_PER_DAY if not (ticks % (MICROSECONDS // n)).any())
        return cls(name=name, dtype=cells.dtype, scale=float(next(fitting, MICROSECONDS)))

    @property
    def limits(self) -> tuple[float, float]:
        return _NANOSECOND_DAYS if self.dtype.in_nanoseconds else _PYTHON_DAYS

    def _values(self, cells: Cells) -> np.ndarray:
        return cells.values

    def write(self, values: np.ndarray) -> np.ndarray:
        return as_times(values, self.kind)


@dataclass(kw_only=True)
class Dates(Durations):
    """Days since 1970: in UTC, or `on_wall_clock` in the column's own time zone."""

    kind: str = DATE
    on_wall_clock: bool = False

    @property
    def zone(self) -> datetime.tzinfo:
        return _zone_of(self.dtype.zone or "UTC", self.name)

    def read_one(self, cell: Any) -> float:
        is_date = isinstance(cell, str | datetime.date | np.datetime64)
        return float(self.days(str(cell))) if is_date else super().read_one(cell)

    def days(self, text: str) -> Fraction:
        """The value of a date in ISO form. Without a zone it is in that of the column."""
        try:
            time = datetime.datetime.fromisoformat(text)
        except ValueError:
            raise ValueError(
                f"{self.name!r} holds dates, and {text!r} is none. Write 2020-01-31 or "
                "2020-01-31 14:30."
            ) from None
        if self.dtype.zone:
            time = time.astimezone(self.zone) if time.tzinfo else time.replace(tzinfo=self.zone)
            time = time if self.on_wall_clock else time.astimezone(datetime.UTC)
        elif time.tzinfo:
            raise ValueError(f"Column {self.name!r} has no time zone, but {time} has.")
        ticks = np.datetime64(time.replace(tzinfo=None), "us").astype(np.int64)
        return Fraction(int(ticks), MICROSECONDS)

    def _values(self, cells: Cells) -> np.ndarray:
        return _shift(cells.values, self.zone, to_wall=True) if self.on_wall_clock else cells.values

    def write(self, values: np.ndarray) -> np.ndarray:
        in_utc = _shift(values, self.zone, to_wall=False) if self.on_wall_clock else values
        return as_times(in_utc, DATE)


def count_local_days(zoned: Sequence[tuple[Dates, np.ndarray]]) -> None:
    """Where all times are midnights of one zone, count whole days there, so that draws are too."""
    zones = {column.zone for column, _ in zoned}
    if len(zones) != 1:
        return
    (zone,) = zones
    # The first few values settle it for most columns, at no cost.
    for some in (slice(10), slice(None)):
        if any((_shift(values[some], zone, to_wall=True) % 1).any() for _, values in zoned):
            return
    for column, _ in zoned:
        column.on_wall_clock, column.scale = True, 1.0


def _zone_of(text: str, name: str) -> datetime.tzinfo:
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


def _shift(days: np.ndarray, zone: datetime.tzinfo, to_wall: bool) -> np.ndarray:
    """From days in UTC to days on the clocks of `zone`, or back."""
    distinct, inverse = np.unique(days, return_inverse=True)
    offsets = np.zeros(len(distinct))
    for place, time in enumerate(as_times(distinct, DATE).tolist()):
        if time is not None:
            aware = time.replace(tzinfo=datetime.UTC if to_wall else zone).astimezone(zone)
            offsets[place] = aware.utcoffset() // datetime.timedelta(microseconds=1)
    ticks = np.rint(distinct * MICROSECONDS) + (offsets if to_wall else -offsets)
    return ticks[inverse] / MICROSECONDS
