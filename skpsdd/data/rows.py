"""Weighted rows, packed to a bit for each cell."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skpsdd.base.arrays import empty
from skpsdd.base.jit import kernel, lowest_bit
from skpsdd.base.lanes import LANES
from skpsdd.data.cells import block_size
from skpsdd.data.distinct import Distinct

BLOCK_ROWS = 64 * LANES
_MAX_UNITS = 2**30
_MAX_PAIRED = 10_000  # A matrix of all pairs then takes 0.8 GB.
_PAIRS_AT_A_TIME = 10**9
# On rows this wide and dense, a matrix product is faster than visiting each pair of ones.
_WIDE, _DENSE = 256, 0.15


@dataclass(frozen=True)
class Rows:
    """Rows with a weight each, which counts as that many repeats.

    Bit ``j % 64`` of ``ones[i, j // 64]`` is cell (i, j). `missing` has the same layout, or no
    columns when every cell is observed. Where one observation of a row may weigh more than 1, as
    in a survey, `grains` has that weight. No split divides an observation.
    """

    n_features: int
    ones: np.ndarray
    missing: np.ndarray
    weights: np.ndarray
    grains: np.ndarray | None = None

    @classmethod
    def from_cells(cls, cells: np.ndarray, weights: np.ndarray | None = None) -> Self:
        missing = _pack(cells < 0 if cells.min(initial=0) < 0 else cells[:, :0])
        weights = np.ones(len(cells)) if weights is None else np.asarray(weights, np.float64)
        return cls(cells.shape[1], _pack(cells > 0), missing, weights)

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> Self:
        width = max(part.missing.shape[1] for part in parts)
        missing = [np.pad(p.missing, ((0, 0), (0, width - p.missing.shape[1]))) for p in parts]
        ones, weights = [part.ones for part in parts], [part.weights for part in parts]
        return cls(parts[0].n_features, *map(np.concatenate, (ones, missing, weights)))

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    @property
    def is_complete(self) -> bool:
        return not self.missing.any()

    def take(self, index: np.ndarray | slice) -> "Rows":
        arrays = [self.ones, self.missing, self.weights]
        if self.grains is not None:
            arrays.append(self.grains)
        if isinstance(index, slice):
            return Rows(self.n_features, *(array[index] for array in arrays))
        index = np.flatnonzero(index) if index.dtype == np.bool_ else index
        # Several times faster than indexing, and other threads can run meanwhile.
        return Rows(self.n_features, *(array.take(index, axis=0) for array in arrays))

    def reweighted(self, weights: np.ndarray) -> "Rows":
        """The rows that have a positive weight in `weights`."""
        return replace(self, weights=weights).take(weights > 0)

    def scaled(self, factors: np.ndarray) -> "Rows":
        return self.reweighted(self.weights * factors)

    def select(self, columns: np.ndarray) -> "Rows":
        """Complete rows with only these `columns`, in this order."""
        places = np.full(self.n_features, -1)
        places[columns] = np.arange(len(columns))
        ones = np.zeros((len(self), -(-len(columns) // 64)), np.uint64)
        _move_bits(self.ones, places, ones)
        return Rows(len(columns), ones, self.missing[:, :0], self.weights, self.grains)

    def distinct(self) -> Distinct:
        """The distinct rows, in sorted order."""
        keys = np.hstack([self.ones, self.missing])
        order = np.lexsort(keys.T)
        keys = keys[order]
        is_first = np.r_[True, (keys[1:] != keys[:-1]).any(axis=1)]
        numbers = np.empty(len(order), np.int64)
        numbers[order] = np.cumsum(is_first) - 1
        return Distinct(order[is_first], numbers)

    def merged(self, distinct: Distinct | None = None) -> "Rows":
        """Distinct rows in sorted order, so that weights and repeats give the same model."""
        rows = self if distinct else self.reweighted(self.weights)
        distinct = distinct or rows.distinct()
        return rows.take(distinct.first).reweighted(distinct.totals(rows.weights))

    def n_observations(self) -> np.ndarray:
        """How many each row stands for. It may be a fraction."""
        return self.weights if self.grains is None else self.weights / self.grains

    def units(self) -> np.ndarray:
        """Into how many equal parts, of at most about one observation, each row can be divided."""
        return np.clip(np.ceil(self.n_observations() - 1e-9), 1, _MAX_UNITS).astype(np.int64)

    def folds(self, n_folds: int, rng: np.random.Generator) -> list[tuple["Rows", "Rows"]]:
        """(training, held-out) pairs that divide each row's count at random.

        No part is empty, so there are fewer folds for few rows and none for one.
        """
        units = self.units()
        few = min(n_folds, int(units.sum()))
        if few < 2:
            return []
        parts = np.zeros((len(self), few), np.int64)
        if units.sum() < 100 * n_folds:  # Deal in turn, or a fold could stay empty.
            dealt = rng.permutation(np.repeat(np.arange(len(self)), units))
            np.add.at(parts, (dealt, np.arange(len(dealt)) % few), 1)
        else:
            parts = rng.multinomial(units, np.full(few, 1 / few))
        unit = self.weights / units
        return [(self.reweighted((units - s) * unit), self.reweighted(s * unit)) for s in parts.T]

    def few_folds(self, rng: np.random.Generator) -> list[tuple["Rows", "Rows"]]:
        """Five folds, or as few of them as hold out a thousand rows."""
        return self.folds(5, rng)[: math.ceil(min(5000 / self.total, 5))]

    def cells(self) -> np.ndarray:
        """All rows as int8, of shape (n_rows, n_features). `blocks` needs less memory."""
        cells = _unpack(self.ones, self.n_features)
        return cells - _unpack(self.missing, self.n_features) if self.missing.size else cells

    def blocks(self) -> Iterator["Rows"]:
        size = block_size(self.n_features)
        return (self.take(slice(first, first + size)) for first in range(0, len(self), size))

    @cached_property
    def columns(self) -> np.ndarray:
        """Shape (n_blocks, n_features, LANES): a bit for each of a block's BLOCK_ROWS rows."""
        columns = np.zeros((-(-len(self) // BLOCK_ROWS), self.n_features, LANES), np.uint64)
        _transpose(self.ones, columns)
        return columns

    def dot(self, matrix: np.ndarray) -> np.ndarray:
        """``cells @ matrix``, at a cost in proportion to the ones."""
        result = np.zeros((len(self), matrix.shape[1]))
        _multiply(self.ones, result, np.ascontiguousarray(matrix), False)
        return result

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """``cells.T @ weights``, for `weights` of shape (n_rows, m)."""
        result = np.zeros((self.n_features, weights.shape[1]))
        _multiply(self.ones, np.ascontiguousarray(weights), result, True)
        return result

    def pair_counts(self) -> np.ndarray:
        """The weight of the rows in which both of two columns are 1; the diagonal has one's."""
        if self.n_features > _MAX_PAIRED:
            raise ValueError(
                f"This estimator compares all pairs of columns, so it takes at most "
                f"{_MAX_PAIRED:,}, not {self.n_features:,}. SamplePSDDEnsemble takes more."
            )
        counts = np.zeros((self.n_features, self.n_features))
        size = max(_PAIRS_AT_A_TIME // self.n_features**2, 512)
        for first in range(0, len(self), size):  # Ctrl-C is heard only between two blocks.
            block = self.take(slice(first, first + size))
            if self.n_features >= _WIDE and (cells := block.cells()).mean() > _DENSE:
                scaled = cells * np.sqrt(block.weights)[:, None]
                counts += scaled.T @ scaled
            else:
                _count_pairs(block.ones, block.weights, counts)
        _mirror(counts)
        return counts


def _pack(flags: np.ndarray) -> np.ndarray:
    packed = np.zeros((len(flags), -(-flags.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1, bitorder="little")
    return packed.view("<u8")


def _unpack(words: np.ndarray, n_features: int) -> np.ndarray:
    return np.unpackbits(words.view(np.uint8), 1, n_features, "little").view(np.int8)


@kernel
def _transpose(ones: np.ndarray, columns: np.ndarray) -> None:
    for row in range(len(ones)):
        block, lane, bit = row // BLOCK_ROWS, row // 64 % LANES, np.uint64(1) << np.uint64(row % 64)
        for index in range(ones.shape[1]):
            word = ones[row, index]
            while word:
                columns[block, 64 * index + lowest_bit(word), lane] |= bit
                word &= word - np.uint64(1)


@kernel
def _move_bits(ones: np.ndarray, places: np.ndarray, moved: np.ndarray) -> None:
    for row in range(len(ones)):
        for index in range(ones.shape[1]):
            word = ones[row, index]
            while word:
                place = places[64 * index + lowest_bit(word)]
                word &= word - np.uint64(1)
                if place >= 0:
                    moved[row, place // 64] |= np.uint64(1) << np.uint64(place % 64)


@kernel
def _multiply(ones: np.ndarray, by_row: np.ndarray, by_column: np.ndarray, summing: bool) -> None:
    """For each 1 at (i, j), add ``by_column[j]`` to ``by_row[i]``, or the reverse if `summing`."""
    for row in range(len(ones)):
        for index in range(ones.shape[1]):
            word = ones[row, index]
            while word:
                column = 64 * index + lowest_bit(word)
                word &= word - np.uint64(1)
                if summing:
                    for m in range(by_row.shape[1]):
                        by_column[column, m] += by_row[row, m]
                else:
                    for m in range(by_row.shape[1]):
                        by_row[row, m] += by_column[column, m]


@kernel
def _count_pairs(ones: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    """Fills the lower triangle of `counts`."""
    seen = empty(len(counts), np.uint32)
    for row in range(len(ones)):
        n_seen = 0
        for index in range(ones.shape[1]):
            word = ones[row, index]
            while word:
                column = 64 * index + lowest_bit(word)
                word &= word - np.uint64(1)
                seen[n_seen] = column
                n_seen += 1
                for earlier in range(n_seen):
                    counts[column, seen[earlier]] += weights[row]


@kernel
def _mirror(counts: np.ndarray) -> None:
    """Copy the lower triangle to the upper."""
    for i in range(len(counts)):
        for j in range(i):
            counts[j, i] = counts[i, j]
