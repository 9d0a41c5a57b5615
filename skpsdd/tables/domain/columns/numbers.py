"""Columns of numbers, and the grid that their values lie on."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from skpsdd.data.typed.cells import LARGEST_WHOLE, NUMBER, Cells
from skpsdd.tables.domain.columns.base import Column

LARGEST = 1e150  # Past it, a variance overflows.
# In steps of a grid: the error that sums of a few cells have, and a residue that is surely none.
_SUM_ERROR = 1e-7
_NO_RESIDUE = 1e-12
_RESIDUE_BITS = 12


@dataclass(frozen=True, kw_only=True)
class Quantity(Column):
    """A column whose values are ordered, and whose bins are intervals."""

    is_ordered: ClassVar[bool] = True

    @property
    def is_whole(self) -> bool:
        return self.dtype.is_whole


@dataclass(frozen=True, kw_only=True)
class Numbers(Quantity):
    """Integers, floats and decimals."""

    kind: str = NUMBER

    @property
    def limits(self) -> tuple[float, float]:
        (low, high) = self.dtype.limits
        largest = LARGEST_WHOLE if self.is_whole else LARGEST
        return max(low, -largest), min(high, largest)

    @property
    def precision(self) -> float:
        return super().precision if self.scale else float(np.finfo(self.dtype.numbers).eps)

    def _values(self, cells: Cells) -> np.ndarray:
        check_range(cells, self.name)
        if not self.scale:
            return cells.values
        near = on_grid(cells.values, self.scale, cells.dtype.numbers)
        return np.where(near, self.nearest(cells.values), cells.values)

    def write(self, values: np.ndarray) -> np.ndarray:
        return values + 0.0


@dataclass(frozen=True, kw_only=True)
class Cycle(Numbers):
    """The values of a phase, which start again after the `greatest`."""

    least: float
    greatest: float

    @property
    def limits(self) -> tuple[float, float]:
        return self.least, self.greatest


@dataclass(frozen=True, kw_only=True)
class Sums(Numbers):
    """Sums of numbers that have no grid. Their last digits depend on the order of adding."""

    digits: int  # Those that do not.

    @property
    def precision(self) -> float:
        return 10.0 ** (1 - self.digits)

    def tidied(self, sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """With those digits alone. `sizes` are the sums without signs, which tell what is 0."""
        is_zero = np.abs(sums) <= sizes * self.precision / 10
        scales = 10 ** (self.digits - np.floor(np.log10(np.where(is_zero, 1, np.abs(sums)))))
        return np.where(is_zero, 0, np.rint(sums * scales) / scales)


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


def on_grid(values: np.ndarray, scale: float, numbers: str) -> np.ndarray:
    """Whether each value is a point of the grid, but for the error of storing or adding up."""
    points = values * scale
    error = 1e-15 if "int" in numbers else max(float(np.finfo(numbers).eps), 1e-15)
    is_near = np.abs(points - np.rint(points)) <= _SUM_ERROR + error * np.abs(points)
    # What a subtraction leaves in place of 0 has few bits. A value that is merely small has all.
    is_residue = (np.frexp(values)[0] * 2**_RESIDUE_BITS % 1 == 0) | (np.abs(points) < _NO_RESIDUE)
    return is_near & ((np.abs(points) > 0.5) | is_residue)
