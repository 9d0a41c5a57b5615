"""Telling equal rows from different ones."""

from typing import NamedTuple

import numpy as np


class Distinct(NamedTuple):
    first: np.ndarray  # For each distinct row, where it first occurs.
    numbers: np.ndarray  # For each row, which of the distinct ones it is.

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """The sum of the `weights` of each distinct row."""
        return np.bincount(self.numbers, weights, len(self.first))


def row_keys(rows: np.ndarray) -> np.ndarray:
    """Each row of a matrix as one item that can be sorted and compared. All NaN are equal."""
    if not rows.shape[1]:
        return np.zeros(len(rows), "S1")
    if rows.dtype.kind == "f":
        rows = np.where(np.isnan(rows), np.inf, rows + 0.0)  # The sum turns -0.0 into 0.0.
    return np.ascontiguousarray(rows).view(f"S{rows.shape[1] * rows.itemsize}").ravel()


def distinct_rows(rows: np.ndarray) -> Distinct:
    """The distinct rows of a matrix, in an order that does not depend on that of the rows."""
    _, first, numbers = np.unique(row_keys(rows), return_index=True, return_inverse=True)
    return Distinct(first, numbers)


def shuffled_distinct(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A place and the total weight of each distinct row, in an order that looks random.

    Neither the order of the rows nor their copies change it, so the first few are a fair sample.
    """
    distinct = distinct_rows(rows)
    order = np.random.default_rng(0).permutation(len(distinct.first))
    return distinct.first[order], distinct.totals(weights)[order]
