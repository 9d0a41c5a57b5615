"""Columns of numbers, and the grid that their values lie on."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.data.typed.cells import LARGEST_WHOLE, NUMBER, Cells
from skpsdd.exceptions import DataWarning
from skpsdd.tables.columns.base import Bins, Column
from skpsdd.tables.columns.census import Census
from skpsdd.tables.columns.histogram import Histogram

LARGEST = 1e150  # Past it, a variance overflows.
_MOST_POINTS = 1e15  # Of a grid. Floats tell so many apart, and add them up without error.
_RESIDUE_BITS = 12
# More stray values, or some among fewer, are likelier a kind of value than unrounded cells.
_STRAY_SHARE, _N_FOR_STRAYS = 0.01, 20


@dataclass(kw_only=True)
class Quantity(Column):
    """A column whose values are ordered, and whose bins are intervals."""

    is_ordered: ClassVar[bool] = True

    @property
    def is_whole(self) -> bool:
        return self.dtype.is_whole

    def fit_bins(
        self, values: np.ndarray, repeats: np.ndarray, cuts: np.ndarray, census: Census
    ) -> Bins:
        return Histogram.fit(self, values, repeats, cuts, census)


@dataclass(kw_only=True)
class Numbers(Quantity):
    """Integers, floats and decimals."""

    kind: str = NUMBER

    @classmethod
    def fit(cls, name: str, cells: Cells, distinct: np.ndarray) -> Self:
        """The column whose rows have the `distinct` values of `cells`."""
        scale = _coarsest_scale(distinct, cells.dtype.numbers, _n_strays(len(distinct)))
        if (decimals := cells.dtype.decimals) is not None and not scale:
            scale = _scale_of_decimals(distinct, decimals, name)
        is_flag = bool(np.isin(distinct, (0, 1)).all())
        return cls(name=name, dtype=cells.dtype, scale=scale, is_flag=is_flag)

    def take_in(self, values: np.ndarray) -> None:
        """Make the grid so fine that it holds all `values`, with no stray one."""
        self.scale = _coarsest_scale(np.unique(values[~np.isnan(values)]), self.dtype.numbers, 0)

    @property
    def limits(self) -> tuple[float, float]:
        (low, high), largest = self.dtype.limits, LARGEST_WHOLE if self.is_whole else LARGEST
        return max(low, -largest), min(high, largest)

    @property
    def precision(self) -> float:
        return super().precision if self.scale else float(np.finfo(self.dtype.numbers).eps)

    def _values(self, cells: Cells) -> np.ndarray:
        check_range(cells, self.name)
        if not self.scale:
            return cells.values
        near = _on_grid(cells.values, self.scale, cells.dtype.numbers)
        return np.where(near, self.nearest(cells.values), cells.values)

    def write(self, values: np.ndarray) -> np.ndarray:
        return values + 0.0


def check_range(cells: Cells, name: str) -> None:
    """Refuse infinity, and numbers that floats cannot hold or square."""
    is_whole = cells.dtype.is_whole
    past = np.flatnonzero(np.abs(cells.values) >= (LARGEST_WHOLE if is_whole else LARGEST))
    if not len(past):
        return
    found = f"column {name!r} has {cells.values[past[0]]:g} in row {past[0]}"
    if np.isinf(cells.values[past[0]]):
        raise ValueError(f"X contains infinity: {found}. Make such a cell empty.")
    limit, advice = (
        ("2**53", "List keys in identifiers") if is_whole else (LARGEST, "Scale it down")
    )
    raise ValueError(f"A value is past the limit of {limit}: {found}. {advice}.")


def _on_grid(values: np.ndarray, scale: float, numbers: str) -> np.ndarray:
    """Whether each value is a point of the grid, but for the error of storing or adding up."""
    points = values * scale
    error = 1e-15 if "int" in numbers else max(float(np.finfo(numbers).eps), 1e-15)
    is_near = np.abs(points - np.rint(points)) <= 1e-7 + error * np.abs(points)
    # What a subtraction leaves in place of 0 has few bits. A value that is merely small has all.
    is_residue = (np.frexp(values)[0] * 2**_RESIDUE_BITS % 1 == 0) | (np.abs(points) < 1e-12)
    return is_near & ((np.abs(points) > 0.5) | is_residue)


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
        is_off = ~_on_grid(values, scale, numbers)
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
