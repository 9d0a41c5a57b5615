"""Columns of numbers, and the grid that their values lie on."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from skpsdd.data.typed.cells import NUMBER, Cells
from skpsdd.tables.columns.base import Bins, Column
from skpsdd.tables.columns.histogram import Histogram

LARGEST_WHOLE = 2**53  # Past it, a float does not hold every whole number.
LARGEST = 1e150  # Past it, a variance overflows.


@dataclass(kw_only=True)
class Quantity(Column):
    """A column whose values are ordered, and whose bins are intervals."""

    is_ordered: ClassVar[bool] = True

    @property
    def is_whole(self) -> bool:
        return self.dtype.is_whole

    def fit_bins(self, values: np.ndarray, repeats: np.ndarray, cuts: np.ndarray) -> Bins:
        return Histogram.fit(self, values, repeats, cuts)


@dataclass(kw_only=True)
class Numbers(Quantity):
    """Integers, floats and decimals."""

    kind: str = NUMBER

    @classmethod
    def fit(cls, name: str, cells: Cells, distinct: np.ndarray) -> Self:
        """The column whose rows have the `distinct` values of `cells`."""
        scale = _coarsest_scale(distinct, cells.dtype.numbers)
        is_flag = bool(np.isin(distinct, (0, 1)).all())
        return cls(name=name, dtype=cells.dtype, scale=scale, is_flag=is_flag)

    @property
    def limits(self) -> tuple[float, float]:
        of_type: Any = (np.iinfo if self.is_whole else np.finfo)(self.dtype.numbers)
        largest = LARGEST_WHOLE if self.is_whole else LARGEST
        return max(float(of_type.min), -largest), min(float(of_type.max), largest)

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
    limit, advice = ("2**53", "Drop a column of ids") if is_whole else (LARGEST, "Scale it down")
    raise ValueError(f"A value is past the limit of {limit}: {found}. {advice}.")


def _on_grid(values: np.ndarray, scale: float, numbers: str) -> np.ndarray:
    """Whether each value is a point of the grid, but for the error of storing or adding up."""
    points = values * scale
    error = 1e-15 if "int" in numbers else max(float(np.finfo(numbers).eps), 1e-15)
    return np.abs(points - np.rint(points)) <= 1e-7 + error * np.abs(points)


def _coarsest_scale(values: np.ndarray, numbers: str) -> float:
    """The coarsest grid of decimals that holds all `values`, or 0."""
    largest = np.abs(values).max(initial=0)
    if largest < LARGEST_WHOLE and (values == np.rint(values)).all():
        return 1.0
    # With nearly all the digits that the type holds, any value would seem to be on the grid.
    most = 10.0 ** min(np.finfo(numbers).precision, 11)
    for scale in 10.0 ** np.arange(16):
        if 0.5 < largest * scale < most and _on_grid(values, scale, numbers).all():
            return float(scale)
    return 0.0
