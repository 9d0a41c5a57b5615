"""Binned columns, and how they are written as the bits of a circuit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skpsdd.base.batches import batches, slices
from skpsdd.data.cells import MISSING, block_size
from skpsdd.data.rows import Rows

# The weight that keeps draws out of bins which no training row had, unless nothing else will do.
RELUCTANCE = 1e-15
_DRAWN_BYTES = 2**26


@dataclass(frozen=True)
class Layout:
    """Each column is in one of its bins, and a circuit has a bit for each bin of each column.

    Rows are held as `codes`, of shape (n_rows, n_columns): the number of each cell's bin within
    its column, or MISSING.
    """

    sizes: np.ndarray
    ordered: np.ndarray  # Whether neighbouring bins hold neighbouring values.
    has_empty: np.ndarray  # Whether the last bin means "does not apply", and so is in no order.

    @classmethod
    def of_bits(cls, n_columns: int) -> Self:
        """Columns that are 0 or 1."""
        return cls(np.full(n_columns, 2), *np.zeros((2, n_columns), np.bool_))

    def take(self, columns: np.ndarray) -> "Layout":
        return Layout(self.sizes[columns], self.ordered[columns], self.has_empty[columns])

    @cached_property
    def start(self) -> np.ndarray:
        return np.r_[0, np.cumsum(self.sizes)]

    @cached_property
    def owner(self) -> np.ndarray:
        """The column of each bit."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def n_bits(self) -> int:
        return int(self.start[-1])

    def bits(self, column: int) -> slice:
        return slice(self.start[column], self.start[column + 1])

    def batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """`rows`, by number or by flag, in parts that are small enough to be held as bits."""
        return batches(rows, block_size(self.n_bits))

    @property
    def n_drawn_at_once(self) -> int:
        """How many draws are held as bits at a time. Each batch of them has the cost of a pass."""
        return max(_DRAWN_BYTES // self.n_bits, 1)

    def cells(self, codes: np.ndarray) -> np.ndarray:
        """Codes as the cells of a circuit."""
        cells = np.repeat(np.where(codes < 0, MISSING, 0).astype(np.int8), self.sizes, axis=1)
        rows, columns = np.nonzero(codes >= 0)
        cells[rows, self.start[columns] + codes[rows, columns]] = 1
        return cells

    def rows(self, codes: np.ndarray) -> Rows:
        """Codes as packed rows."""
        blocks = slices(len(codes), block_size(self.n_bits))
        return Rows.concatenate([Rows.from_cells(self.cells(codes[block])) for block in blocks])

    def codes(self, cells: np.ndarray) -> np.ndarray:
        """The inverse of `cells`, for complete rows."""
        places = np.flatnonzero(cells.view(np.bool_)) % self.n_bits
        return (places.reshape(-1, len(self.sizes)) - self.start[:-1]).astype(np.int16)


def as_literals(weights: np.ndarray) -> np.ndarray:
    """A weight on each bin, (n_rows, n_bits), as evidence. Being outside a bin costs nothing."""
    literals = np.ones((*weights.shape, 2))
    literals[:, :, 1] = weights
    return literals
