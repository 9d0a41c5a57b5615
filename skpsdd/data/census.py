"""Counting the rows and the people that have a value, to tell whether it may be shown."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Census:
    """Whom the rows stand for. A value is *rare* if fewer than `min_count` people have it."""

    repeats: np.ndarray  # (n_rows,): how often each row was seen.
    people: np.ndarray  # (n_rows,): how many each row stands for, if no key says fewer.
    keys: np.ndarray  # (n_rows, n_keys): rows with the same number in a column are one person's.
    min_count: int

    @classmethod
    def public(cls, repeats: np.ndarray) -> "Census":
        """That under which no value is rare."""
        return cls(repeats, np.ones(len(repeats)), np.zeros((len(repeats), 0), np.int64), 1)

    def take(self, rows: np.ndarray) -> "Census":
        return Census(self.repeats[rows], self.people[rows], self.keys[rows], self.min_count)

    def of(self, cells: np.ndarray) -> "Frequencies":
        """How the filled cells of a column are spread over their values."""
        filled = ~np.isnan(cells)
        distinct, numbers = np.unique(cells[filled], return_inverse=True)
        return Frequencies(distinct, numbers, self.take(filled))


@dataclass(frozen=True)
class Frequencies:
    distinct: np.ndarray  # In order.
    numbers: np.ndarray  # Which of them each row of the `census` has.
    census: Census

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.numbers, self.census.repeats)

    @cached_property
    def is_common(self) -> np.ndarray:
        """Whether each value is not rare."""
        size = len(self.distinct)
        counts = np.bincount(self.numbers, self.census.people)
        for keys in self.census.keys.T:
            pairs = np.unique(keys * size + self.numbers)
            counts = np.minimum(counts, np.bincount(pairs % size))
        return counts >= self.census.min_count

    def common_range(self) -> tuple[int, int]:
        """The first and the last value, but for those at each end with too few people in all."""
        last = len(self.distinct) - 1
        return self._n_extreme(self.numbers), last - self._n_extreme(last - self.numbers)

    def _n_extreme(self, numbers: np.ndarray) -> int:
        counts = np.cumsum(np.bincount(numbers, self.census.people))
        for keys in self.census.keys.T:
            order = np.argsort(numbers, kind="stable")
            firsts = order[np.unique(keys[order], return_index=True)[1]]
            counts = np.minimum(counts, np.cumsum(np.bincount(numbers[firsts], None, len(counts))))
        return int(np.searchsorted(counts, self.census.min_count))
