"""Columns of dates and of durations. Both are counted in days."""

import datetime
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from skpsdd.data.typed.cells import DATE, DURATION, MICROSECONDS, Cells, as_times, zone_of
from skpsdd.data.typed.clocks import PYTHON_DAYS, from_wall, to_wall
from skpsdd.tables.domain.columns.numbers import Quantity

NANOSECOND_DAYS = (-106_750.0, 106_750.0)


@dataclass(frozen=True, kw_only=True)
class Durations(Quantity):
    """Lengths of time, in whole days, hours, minutes or seconds if training was."""

    kind: str = DURATION

    @property
    def limits(self) -> tuple[float, float]:
        if self.dtype.in_nanoseconds:
            return NANOSECOND_DAYS
        first, last = PYTHON_DAYS
        # Floats hold the last day to the second.
        return first, float(self.at_most(last + 86_399.5 / 86_400))

    def _values(self, cells: Cells) -> np.ndarray:
        return cells.values

    def write(self, values: np.ndarray) -> np.ndarray:
        return as_times(values, self.kind, self.scale)


@dataclass(frozen=True, kw_only=True)
class Dates(Durations):
    """Days since 1970: in UTC, or `on_wall_clock` in the column's own time zone."""

    kind: str = DATE
    on_wall_clock: bool = False

    @property
    def zone(self) -> datetime.tzinfo:
        try:
            return zone_of(self.dtype.zone or "UTC")
        except (ValueError, LookupError):
            raise ValueError(
                f"Column {self.name!r} has the time zone {self.dtype.zone}. Convert it to one "
                "that has a name, such as 'Europe/Paris', or an offset."
            ) from None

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
        return to_wall(cells.values, self.zone) if self.on_wall_clock else cells.values

    def write(self, values: np.ndarray) -> np.ndarray:
        in_utc = from_wall(values, self.zone) if self.on_wall_clock else values
        return as_times(in_utc, DATE, MICROSECONDS if self.on_wall_clock else self.scale)
