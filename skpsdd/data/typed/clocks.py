"""Time zones and the calendar, for days since 1970."""

import datetime
from collections.abc import Callable
from typing import Any

import numpy as np

from skpsdd.data.typed.cells import MICROSECONDS

PYTHON_DAYS = (-719_162.0, 2_932_896.0)  # The years 1 to 9999.
CALENDAR_DAYS = 146_097  # After 400 years, months, days and weekdays repeat.
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def offsets(days: np.ndarray, zone: datetime.tzinfo) -> np.ndarray:
    """How many microseconds the clocks of `zone` are ahead, at times in UTC."""

    def looked_up(times: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(times, return_inverse=True)
        local = ((_EPOCH + datetime.timedelta(day)).astimezone(zone) for day in distinct.tolist())
        seconds = [(time.utcoffset() or datetime.timedelta()).total_seconds() for time in local]
        return np.array(seconds)[inverse] * 1e6

    times = np.clip(np.nan_to_num(np.ravel(days)), PYTHON_DAYS[0] + 2, PYTHON_DAYS[1] - 2)
    # Looking up is slow. Few days change the offset, and none changes it twice.
    result = looked_up(np.floor(times))
    changes = result != looked_up(np.floor(times) + 1)
    result[changes] = looked_up(times[changes])
    return result.reshape(np.shape(days))


def shifted(days: np.ndarray, microseconds: np.ndarray) -> np.ndarray:
    return (np.rint(days * MICROSECONDS) + microseconds) / MICROSECONDS


def to_wall(days: np.ndarray, zone: datetime.tzinfo) -> np.ndarray:
    """From UTC to the clocks of `zone`."""
    return shifted(days, offsets(days, zone))


def from_wall(days: Any, zone: datetime.tzinfo) -> np.ndarray:
    """The inverse of `to_wall`. A time that clocks repeat or skip takes the earlier offset."""
    before, after = (shifted(days, -offsets(days + side, zone)) for side in (-1, 1))
    is_after = (to_wall(before, zone) != days) & (to_wall(after, zone) == days)
    return np.where(is_after, after, before)


def _counted(days: Any, unit: str) -> np.ndarray:
    """The start of the day, month or year, as a datetime64 of that `unit`."""
    whole = np.floor(np.clip(np.nan_to_num(days), -1e12, 1e12)).astype(np.int64)
    return whole.astype("M8[D]").astype(f"M8[{unit}]")


def _of_filled(function: Callable) -> Callable:
    return lambda days: np.where(np.isnan(days), np.nan, function(days))


def time_of_day(days: Any, scale: Any = 24) -> Any:
    """The hours since midnight, cut to whole steps of which a day has `scale`."""
    points = days * scale
    return np.floor(points + np.minimum(2.3e-16 * np.abs(points), 0.5)) % scale / (scale / 24)


CALENDAR: dict[str, Callable] = {
    "year": _of_filled(lambda days: _counted(days, "Y").astype(np.int64) + 1970),
    "month": _of_filled(lambda days: _counted(days, "M").astype(np.int64) % 12 + 1),
    "day": _of_filled(
        lambda days: (_counted(days, "D") - _counted(days, "M")).astype(np.int64) + 1
    ),
    "days_left": _of_filled(
        lambda days: (_counted(days, "M") + 1 - _counted(days, "D")).astype(np.int64) - 1
    ),
    "weekday": lambda days: (np.floor(days) + 3) % 7,
    "hour": time_of_day,
}
# The least and the greatest value of those that repeat, and about how many days they take to.
CYCLES = {
    "month": (1, 12, 365),
    "day": (1, 31, 30),
    "days_left": (0, 30, 30),
    "weekday": (0, 6, 7),
    "hour": (0, 23, 1),
    "time": (0, 24, 1),
}


def new_year(years: Any) -> np.ndarray:
    """The first day of each year."""
    whole = np.clip(np.nan_to_num(years), -1e9, 1e9).astype(np.int64) - 1970
    return np.where(np.isfinite(years), whole.astype("M8[Y]").astype("M8[D]").astype(float), years)
