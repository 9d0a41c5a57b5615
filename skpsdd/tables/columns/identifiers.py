"""Keys and free text, which stay outside the model."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from skpsdd.data.typed.cells import LABEL, NUMBER, Cells, Dtype, as_times
from skpsdd.tables.columns.base import Bins, Column
from skpsdd.tables.columns.census import Census
from skpsdd.tables.columns.times import Durations

_ENOUGH_ROOM = 10**9  # New keys follow the greatest old one if the dtype has so many left.


@dataclass(kw_only=True)
class Identifiers(Column):
    """Every cell is read as 0. What is written is new: some of `room` numbers from `first` on.

    They follow the `prefix` in a column of text, and are points of the grid in one of times.
    """

    prefix: str = ""
    first: int = 0
    room: int = 2**62
    reach: int = 10**15  # How far into the room a sample's keys may start. Floats hold these.

    @classmethod
    def fit(cls, name: str, cells: Cells) -> Self:
        """The column whose new keys differ from all of `cells`."""
        distinct = np.unique(cells.values[np.isfinite(cells.values)])
        # A categorical dtype lists the keys of training, which must not be saved.
        dtype = replace(cells.dtype, declared=None)
        column = cls(name=name, dtype=dtype, kind=cells.kind)
        if cells.kind == LABEL and not all(isinstance(x, Integral) for x in cells.labels or [""]):
            column.prefix = f"{name}-"
            while any(str(label).startswith(column.prefix) for label in cells.labels):
                column.prefix = f"new-{column.prefix}"
        elif cells.kind == LABEL:
            most = 1 if isinstance(cells.labels[0], bool) else 2**53
            column.kind = NUMBER
            column.first, column.room = _free_stretch(
                np.array(sorted(cells.labels), float), 0, most
            )
        elif cells.kind == NUMBER:
            low, high = dtype.limits
            if not dtype.is_whole:  # Past this, the type skips whole numbers.
                high = min(high, 2 ** (np.finfo(dtype.numbers).nmant + 1))
            column.first, column.room = _free_stretch(distinct, max(low, 0), high)
        else:
            times = Durations.fit(name, cells, distinct)
            column.scale, ends = times.scale, np.multiply(times.limits, times.scale)
            column.first, column.room = _free_stretch(np.rint(distinct * times.scale), *ends)
        return column

    def round_up(self) -> None:
        """Start at a round number, and not just after some row's key."""
        unit = 10 ** (len(str(min(abs(self.first), self.room // 2))) - 1)
        skipped = -self.first % unit
        self.first, self.room = self.first + skipped, self.room - skipped

    @property
    def holds(self) -> str:
        return "identifiers"

    @property
    def limits(self) -> tuple[float, float]:
        return 0.0, 0.0

    def read_from(self, table: Any, place: int) -> np.ndarray:
        return np.zeros(table.shape[0])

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
        return replace(self.dtype, declared=data.tolist()) if is_categorical else self.dtype

    def fit_bins(
        self, values: np.ndarray, repeats: np.ndarray, cuts: np.ndarray, census: Census
    ) -> Bins:
        return IdentifierBins(self, np.zeros(0), np.ones(1, np.bool_))


@dataclass
class IdentifierBins(Bins):
    """One bin, which tells nothing about a row."""

    @property
    def step(self) -> float:
        return 1.0


def _free_stretch(taken: np.ndarray, low: float, high: float) -> tuple[int, int]:
    """The first of many whole numbers between `low` and `high` that are not `taken`; how many."""
    # A float stands for several integers past 2**53.
    margin = int(np.spacing(np.abs(taken).max(initial=0)))
    firsts = [int(low), *(int(x // 1) + 1 + margin for x in taken)]
    ends = [*(int(x // 1) - margin for x in taken), int(high) + 1 - 2048 * (high > 2**53)]
    rooms = [max(end - first, 0) for first, end in zip(firsts, ends, strict=True)]
    best = -1 if rooms[-1] >= _ENOUGH_ROOM else rooms.index(max(rooms))
    return firsts[best], rooms[best]
