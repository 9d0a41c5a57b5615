"""The column that suits some cells: its categories, its grid, or room for its new keys."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import composed
from skpsdd.data.typed.cells import DATE, LABEL, LARGEST_WHOLE, MICROSECONDS, NUMBER, Cells
from skpsdd.exceptions import DataWarning
from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.columns.categories import Categories
from skpsdd.tables.domain.columns.identifiers import Identifiers
from skpsdd.tables.domain.columns.numbers import Numbers, check_range, on_grid
from skpsdd.tables.domain.columns.times import NANOSECOND_DAYS, Dates, Durations

MAX_CATEGORIES = 5_000
_TICKS_PER_DAY = (1, 24, 24 * 60, 86_400, 86_400_000)
_MOST_POINTS = 1e15  # Of a grid. Floats tell so many apart, and add them up without error.
# More stray values, or some among fewer, are likelier a kind of value than unrounded cells.
_STRAY_SHARE, _N_FOR_STRAYS = 0.01, 20
_ENOUGH_ROOM = 10**9  # New keys follow the greatest old one if the dtype has so many left.


def column_for(name: str, cells: Cells, used: np.ndarray, as_categories: bool = False) -> Column:
    """The column of the kind that the `used` rows of `cells` have."""
    check_range(cells, name)
    distinct = np.unique(cells.values[used & ~np.isnan(cells.values)])
    if as_categories or cells.kind == LABEL:
        return _categories(name, cells, distinct)
    if cells.kind != NUMBER:
        kind = Dates if cells.kind == DATE else Durations
        return kind(name=name, dtype=cells.dtype, scale=ticks_per_day(distinct))
    scale = _coarsest_scale(distinct, cells.dtype.numbers, _n_strays(len(distinct)))
    if (decimals := cells.dtype.decimals) is not None and not scale:
        scale = _scale_of_decimals(distinct, decimals, name)
    is_flag = bool(np.isin(distinct, (0, 1)).all())
    return Numbers(name=name, dtype=cells.dtype, scale=scale, is_flag=is_flag)


def _categories(name: str, cells: Cells, distinct: np.ndarray) -> Categories:
    if cells.dtype.declared is not None:
        labels = list(cells.dtype.declared)
    elif cells.kind != LABEL:
        labels = distinct.tolist()
    else:  # Sorted, so that the order of the rows does not change the model.
        labels = sorted((cells.labels[int(place)] for place in distinct), key=str)
    spellings: dict = {}  # Of labels that differ only in Unicode form, the first.
    for label in labels:
        spellings.setdefault(composed(label), label)
    labels = list(spellings.values())
    is_flag = bool(labels) and set(labels) <= {0, 1}
    return Categories(
        name=name, dtype=cells.dtype, kind=cells.kind, categories=labels, is_flag=is_flag
    )


def too_many(column: Categories) -> str:
    """The message about more categories than the circuits can hold."""
    return (
        f"Column {column.name!r} has {len(column.categories):,} categories, past the limit of "
        f"{MAX_CATEGORIES:,}. List it in identifiers if it holds ids or free text, or "
        "merge the rare ones."
    )


def _n_strays(n_distinct: int) -> int:
    """How many of a column's distinct values may be off its grid, as unrounded cells are."""
    return max(int(_STRAY_SHARE * n_distinct), 1) if n_distinct >= _N_FOR_STRAYS else 0


def _coarsest_scale(values: np.ndarray, numbers: str, n_strays: int) -> float:
    """The coarsest grid of decimals that holds all but `n_strays` of the `values`, or 0."""
    largest = np.abs(values).max(initial=0)
    if largest < LARGEST_WHOLE and (values == np.rint(values)).all():
        return 1.0
    for scale in 10.0 ** np.arange(16):
        # With nearly all the digits that the type holds, any value would seem to be on the grid.
        most = 10.0 ** min(np.finfo(numbers).precision, 11 if scale > 1e4 else 14)
        is_off = ~on_grid(values, scale, numbers)
        if 0.5 < largest * scale < most and np.count_nonzero(is_off) <= n_strays:
            return float(scale)
    return 0.0


def _scale_of_decimals(values: np.ndarray, decimals: int, name: str) -> float:
    """The grid that a type of decimals declares, or 0 if floats cannot hold its points."""
    if np.abs(values).max(initial=0) * 10.0**decimals < _MOST_POINTS:
        return 10.0**decimals
    warn(
        f"Column {name!r} holds decimals of more than 15 digits. The model keeps 15, so a rule "
        "may be off in the others. Round the column if that matters.",
        DataWarning,
    )
    return 0.0


def with_strays(column: Column, cells: np.ndarray) -> Column:
    """The column on a grid so fine that it holds all `cells`, with no stray one."""
    distinct = np.unique(cells[~np.isnan(cells)])
    return replace(column, scale=_coarsest_scale(distinct, column.dtype.numbers, 0))


def ticks_per_day(days: np.ndarray) -> float:
    """The coarsest grid of days, hours, minutes and so on that holds all `days`."""
    # Far dates, such as the last second of 9999, are off by more than half a microsecond.
    sizes = np.abs(days)
    errors = np.where(sizes < NANOSECOND_DAYS[1], 0.4 / MICROSECONDS, 2 * np.spacing(sizes))
    fitting = (n for n in _TICKS_PER_DAY if (np.abs(np.rint(days * n) / n - days) <= errors).all())
    return float(next(fitting, MICROSECONDS))


def identifiers_for(name: str, cells: Cells) -> Identifiers:
    """The column whose new keys differ from all of `cells`."""
    # A categorical dtype lists the keys of training, which must not be saved.
    dtype = replace(cells.dtype, declared=None)
    column = Identifiers(name=name, dtype=dtype, kind=cells.kind)
    if cells.kind == LABEL and not all(isinstance(x, Integral) for x in cells.labels or [""]):
        prefix = f"{name}-"
        while any(str(label).startswith(prefix) for label in cells.labels):
            prefix = f"new-{prefix}"
        return replace(column, prefix=prefix)
    taken = np.unique(cells.values[np.isfinite(cells.values)])
    if cells.kind == LABEL:
        column = replace(column, kind=NUMBER)
        taken = np.array(sorted(cells.labels), float)
        low, high = 0.0, 1.0 if isinstance(cells.labels[0], bool) else LARGEST_WHOLE
    elif cells.kind == NUMBER:
        low, high = max(dtype.limits[0], 0), dtype.limits[1]
        if not dtype.is_whole:  # Past this, the type skips whole numbers.
            high = min(high, 2 ** (np.finfo(dtype.numbers).nmant + 1))
    else:
        times = Durations(name=name, dtype=dtype, scale=ticks_per_day(taken))
        column = replace(column, scale=times.scale)
        taken = np.rint(taken * times.scale)
        low, high = np.multiply(times.limits, times.scale)
    first, room = _free_stretch(taken, low, high)
    return replace(column, first=first, room=room)


def _free_stretch(taken: np.ndarray, low: float, high: float) -> tuple[int, int]:
    """The first of many whole numbers between `low` and `high` that are not `taken`; how many."""
    # A float stands for several integers past 2**53.
    margin = int(np.spacing(np.abs(taken).max(initial=0)))
    firsts = [int(low), *(int(x // 1) + 1 + margin for x in taken)]
    ends = [*(int(x // 1) - margin for x in taken), int(high) + 1 - 2048 * (high > 2**53)]
    rooms = [max(end - first, 0) for first, end in zip(firsts, ends, strict=True)]
    best = -1 if rooms[-1] >= _ENOUGH_ROOM else rooms.index(max(rooms))
    return firsts[best], rooms[best]
