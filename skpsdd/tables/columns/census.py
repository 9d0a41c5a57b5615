"""Counting the people who have a value, to tell whether it may be shown."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Census:
    """Whom the rows stand for. A value is *rare* if fewer than `min_count` people have it.

    In the methods, `numbers` says which of `size` values each row has.
    """

    min_count: int
    people: np.ndarray  # (n_rows,): how many each row stands for, if no key says fewer.
    keys: np.ndarray  # (n_rows, n_keys): rows with the same number in a column are one person's.

    @classmethod
    def public(cls, n_rows: int) -> "Census":
        """That under which no value is rare."""
        return cls(1, np.ones(n_rows), np.zeros((n_rows, 0), np.int64))

    def take(self, rows: np.ndarray) -> "Census":
        return replace(self, people=self.people[rows], keys=self.keys[rows])

    def is_common(self, numbers: np.ndarray, size: int) -> np.ndarray:
        """Whether each value is not rare."""
        counts = np.bincount(numbers, self.people, size)
        for keys in self.keys.T:
            pairs = np.unique(keys * size + numbers)
            counts = np.minimum(counts, np.bincount(pairs % size, minlength=size))
        return counts >= self.min_count

    def n_extreme(self, numbers: np.ndarray, size: int) -> int:
        """How many of the first values have too few people between them."""
        counts = np.cumsum(np.bincount(numbers, self.people, size))
        order = np.argsort(numbers, kind="stable") if self.keys.size else numbers[:0]
        for keys in self.keys.T:
            firsts = order[np.unique(keys[order], return_index=True)[1]]
            counts = np.minimum(counts, np.cumsum(np.bincount(numbers[firsts], minlength=size)))
        return int(np.searchsorted(counts, self.min_count))
