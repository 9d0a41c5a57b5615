"""Keys and free text, which stay outside the model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpsdd.data.typed.cells import LABEL, NUMBER, Cells, Dtype, as_times
from skpsdd.tables.domain.columns.base import Bins, Column


@dataclass(frozen=True, kw_only=True)
class Identifiers(Column):
    """Every cell is read as 0. What is written is new: some of `room` numbers from `first` on.

    They follow the `prefix` in a column of text, and are points of the grid in one of times.
    """

    prefix: str = ""
    first: int = 0
    room: int = 2**62
    reach: int = 10**15  # How far into the room a sample's keys may start. Floats hold these.

    @property
    def holds(self) -> str:
        return "identifiers"

    @property
    def limits(self) -> tuple[float, float]:
        return 0.0, 0.0

    def read(self, cells: Cells) -> np.ndarray:
        return np.zeros(len(cells.values))

    def read_one(self, cell: Any) -> float:
        return 0.0

    def new(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        """The values of a sample. They start anywhere, so that two samples seldom share a key."""
        if n_rows > self.room:
            raise ValueError(
                f"The dtype of {self.name!r}, {self.dtype.name}, has room for {self.room:,} new "
                f"identifiers in a row, and {n_rows:,} are needed. Fit on a wider dtype."
            )
        return rng.integers(min(self.room - n_rows, self.reach) + 1) + np.arange(n_rows)

    def write(self, values: np.ndarray) -> np.ndarray:
        numbers = [self.first + int(value) for value in values]
        if self.kind == LABEL:
            return np.array([f"{self.prefix}{number}" for number in numbers], object)
        keys = np.array(numbers, np.uint64 if self.first + self.room > 2**63 else np.int64)
        return keys if self.kind == NUMBER else as_times(keys / self.scale, self.kind)

    def dtype_of(self, data: np.ndarray) -> Dtype:
        is_categorical = self.dtype.ordered is not None
        if not is_categorical:
            return self.dtype
        # The key of a group comes in each of its rows.
        return replace(self.dtype, declared=list(dict.fromkeys(data.tolist())))


@dataclass(frozen=True)
class IdentifierBins(Bins):
    """One bin, which tells nothing about a row."""

    @property
    def step(self) -> float:
        return 1.0
