"""Mutual information between binned columns, judged on a few groups of bins for each."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skpsdd.structure.network.bins import Layout
from skpsdd.structure.network.halving import coarse_groups

ENOUGH_ROWS = 20_000  # More take longer, and rank the pairs of columns no better.
_DEPTH = 3  # Halvings of a column, so that it has eight groups at most.


class Coarse(NamedTuple):
    """Rows as a sparse one-hot matrix of groups of bins. A missing cell is in no group."""

    indicators: sparse.csr_array
    start: np.ndarray  # The first group of each column.

    @classmethod
    def of(cls, layout: Layout, codes: np.ndarray, weights: np.ndarray) -> Self:
        places, start, is_observed = np.empty(codes.shape, np.int32), [0], codes >= 0
        for column, size in enumerate(layout.sizes):
            counts = np.bincount(codes[:, column] + 1, weights, size + 1)[1:]
            groups = coarse_groups(counts, layout.ordered[column], layout.has_empty[column], _DEPTH)
            places[:, column] = start[-1] + groups[codes[:, column]]
            start.append(start[-1] + groups.max() + 1)
        places, ends = places[is_observed], np.r_[0, np.cumsum(is_observed.sum(axis=1))]
        matrix = sparse.csr_array((np.ones(len(places)), places, ends), (len(codes), start[-1]))
        return cls(matrix, np.array(start[:-1]))

    @property
    def sizes(self) -> np.ndarray:
        """The number of groups of each column."""
        return np.diff(self.start, append=self.indicators.shape[1])


def mutual_information(first: Coarse, second: Coarse, weights: np.ndarray) -> np.ndarray:
    """Between each column of `first` and each of `second`, less what chance alone would give.

    A pair is judged on the rows that have both cells, and counts in proportion to those.
    """

    def scaled(coarse: Coarse) -> np.ndarray:
        dense = coarse.indicators.astype(np.float32).toarray()
        dense *= np.sqrt(weights / weights.sum())[:, None]
        return dense

    def entropy(masses: np.ndarray, *summed_axes: int) -> np.ndarray:
        terms = -masses * np.log(masses)
        for axis in summed_axes:
            terms = np.add.reduceat(terms, (first, second)[axis].start, axis)
        return terms

    left = scaled(first)
    right = left if second is first else scaled(second)  # NumPy then computes one triangle.
    joint = np.maximum(left.T @ right, 1e-12, dtype=np.float64)
    of_first = np.add.reduceat(joint, second.start, axis=1)
    of_second = np.add.reduceat(joint, first.start, axis=0)
    total = np.add.reduceat(of_first, first.start, axis=0)
    information = entropy(of_first, 0) + entropy(of_second, 1) - entropy(joint, 0, 1)
    by_chance = np.outer(first.sizes - 1, second.sizes - 1) / (2 * weights.sum())
    return np.maximum(information - entropy(total) - by_chance, 0)
