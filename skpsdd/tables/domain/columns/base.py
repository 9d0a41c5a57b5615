"""What every kind of column has, before and after it is divided into bins."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from skpsdd.base.wording import listed
from skpsdd.data.typed.cells import DATE, DURATION, LABEL, NUMBER, Cells, Dtype, of_list, of_objects

_HOLDS = {LABEL: "text", NUMBER: "numbers", DATE: "dates", DURATION: "durations"}
_FLAGS = "True and False"
_UNSEEN_ROWS = 0.1  # What a bin without rows counts as: the cost of a surprise against its mass.


@dataclass(frozen=True, kw_only=True)
class Column:
    """A column's values are floats, with NaN for an empty cell.

    They lie on a grid of `scale` points to the unit, unless that is 0.
    """

    name: str
    dtype: Dtype
    kind: str  # Of the cells that it reads.
    scale: float = 1.0
    may_be_empty: bool = False  # An empty cell means "does not apply", and not "unknown".
    is_flag: bool = False  # It held only 0 and 1, or False and True.
    is_ordered: ClassVar[bool] = False  # Whether its values can be compared and added.

    @property
    def holds(self) -> str:
        """Its contents, for a message."""
        return _HOLDS[self.kind]

    @property
    def is_whole(self) -> bool:
        """Whether no value between the points of the grid can be written."""
        return True

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value that can be written."""
        raise NotImplementedError

    @property
    def precision(self) -> float:
        """The relative error of a value as it is stored."""
        return float(np.finfo(np.float64).eps)

    def nearest(self, values: Any) -> Any:
        """The nearest values that the column takes."""
        if self.scale:
            return np.rint(values * self.scale) / self.scale + 0.0  # Never -0.0.
        return self.stored(values)

    def stored(self, values: Any) -> Any:
        """The values as a table holds them, which in float32 is with fewer digits."""
        if self.dtype.numbers not in ("float16", "float32"):
            return np.asarray(values, np.float64)
        with np.errstate(over="ignore"):
            return np.asarray(values, self.dtype.numbers).astype(np.float64)

    def at_least(self, values: Any) -> Any:
        """The least points of the grid that are not below `values`."""
        if not self.scale:
            near = self.stored(values)
            if (near >= values).all():
                return near
            above = np.nextafter(near.astype(self.dtype.numbers or "float64"), np.inf)
            return np.where(near < values, above, near)
        points = np.rint(values * self.scale)
        return (points + (points / self.scale < values)) / self.scale

    def at_most(self, values: Any) -> Any:
        """The greatest points of the grid that are not above `values`."""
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
        if not self._takes(cells):
            raise self._changed_kind(cells)
        if (cells.dtype.zone is None) != (self.dtype.zone is None):
            had = "had a" if self.dtype.zone else "had no"
            raise ValueError(f"Column {self.name!r} {had} time zone in training, unlike now.")
        return self._values(cells)

    def read_one(self, cell: Any) -> float:
        """The value of a Python object."""
        return float(self.read(of_list([cell], Dtype("object"), self.name))[0])

    def _takes(self, cells: Cells) -> bool:
        return cells.kind == self.kind

    def _changed_kind(self, cells: Cells) -> ValueError:
        held = _FLAGS if self.kind == LABEL and self.is_flag else _HOLDS[self.kind]
        example = f", such as {listed(cells.labels[:3])}" if cells.labels else ""
        holds = _FLAGS if cells.labels == [False, True] else _HOLDS[cells.kind] + example
        return ValueError(
            f"Column {self.name!r} held {held} in training, and now holds {holds}. Convert it "
            "to what training had."
        )

    def _values(self, cells: Cells) -> np.ndarray:
        raise NotImplementedError

    def write(self, values: np.ndarray) -> np.ndarray:
        """`values` as floats, times or objects, which is what the libraries are written from."""
        raise NotImplementedError

    def dtype_of(self, data: np.ndarray) -> Dtype:
        """The type of a column that holds what `write` gave."""
        return self.dtype

    def is_masked(self, cells: Cells) -> np.ndarray:
        """Whether each cell holds what a sample has in place of a rare value."""
        return np.zeros(len(cells.values), np.bool_)


@dataclass(frozen=True)
class Bins:
    """Bin ``b`` has the values from ``edges[b - 1]`` up to, but without, ``edges[b]``.

    A column that may be empty has one more bin, for that. In the methods, `codes` are bins that
    hold values, and `low` and `high` are points of the grid inside those bins. Each bin is a
    single value, unless a subclass says how the values inside it are distributed.
    """

    column: Column
    edges: np.ndarray
    seen: np.ndarray  # Whether training had a row in each bin, that of empty cells included.

    @cached_property
    def low(self) -> np.ndarray:
        """The least value of each bin."""
        return np.r_[self.column.limits[0], self.column.at_least(self.edges)]

    @cached_property
    def high(self) -> np.ndarray:
        """The greatest value of each bin."""
        return np.r_[self.column.at_most(np.nextafter(self.edges, -np.inf)), self.column.limits[1]]

    @property
    def n_filled(self) -> int:
        """The number of bins that hold values, which is also the code of an empty cell."""
        return len(self.edges) + 1

    @property
    def seen_range(self) -> tuple[float, float]:
        """The least and the greatest value of the bins that training had."""
        seen = np.flatnonzero(self.seen[: self.n_filled])
        return (self.low[seen[0]], self.high[seen[-1]]) if len(seen) else (0.0, 0.0)

    @property
    def examples(self) -> np.ndarray:
        """A value from each bin; NaN for that of empty cells."""
        return np.r_[self.low, np.nan] if self.column.may_be_empty else self.low

    @property
    def centres(self) -> np.ndarray:
        """The middle of each bin of numbers that training had; NaN for the others."""
        return np.full(len(self.seen), np.nan)

    @property
    def writable(self) -> np.ndarray:
        """Whether each bin has a value that can be written into a table."""
        return np.ones(len(self.seen), np.bool_)

    @property
    def pseudo_counts(self) -> np.ndarray:
        """The rows that each bin is taken to have besides those of training."""
        return np.full(len(self.seen), _UNSEEN_ROWS)

    @property
    def step(self) -> float:
        """The width of one value: what turns its probability into a density."""
        return 1 / self.column.scale

    @cached_property
    def is_discrete(self) -> bool:
        """Whether each bin that training had is a single value."""
        return bool((self.low == self.high)[self.seen[: self.n_filled]].all())

    def codes(self, values: np.ndarray) -> np.ndarray:
        """The bin of each value; -1 for one that was not observed."""
        empty = self.n_filled if self.column.may_be_empty else -1
        return np.where(np.isnan(values), empty, np.searchsorted(self.edges, values, "right"))

    def clipped(self, codes: Any, low: Any, high: Any) -> tuple[np.ndarray, np.ndarray]:
        """The part of each bin between any `low` and `high`. Its ends cross if there is none."""
        low, high = self.column.at_least(low), self.column.at_most(high)
        return np.maximum(self.low[codes], low), np.minimum(self.high[codes], high)

    def pieces(self, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the intervals on which atoms with these thresholds are constant."""
        return self.low, self.high

    def mass(self, codes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The probability of the values from `low` to `high`, given the bin."""
        return np.ones(len(codes))

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Of each value, given its bin."""
        return np.zeros(len(values))

    def log_mass(self, values: np.ndarray) -> np.ndarray:
        """The log-probability, given its bin, of one `step` around each value."""
        return self.log_density(values) + np.log(self.step)

    def draw(
        self, codes: np.ndarray, low: np.ndarray, high: np.ndarray, uniforms: np.ndarray
    ) -> np.ndarray:
        """A value from `low` to `high` in each bin, for a uniform number each."""
        return low

    def mean(self, codes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The mean of the values from `low` to `high`."""
        return low
