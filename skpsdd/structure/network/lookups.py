"""Look-up tables, which stand in for the tree of a column that another determines.

A tree would need a split for each value of the key, and shrinkage would blur each of its leaves.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse


class Lookup(NamedTuple):
    """A leaf has the shares that rows with its key had, but for `miss`, which goes to the prior."""

    key: int
    leaf: np.ndarray  # For each bin of the key.
    shares: sparse.csr_array  # (n_leaves, n_bins). The row of a key that no row had is empty.
    miss: float

    @classmethod
    def fit(
        cls,
        key: int,
        pairs: np.ndarray,
        weights: np.ndarray,
        repeats: np.ndarray,
        shape: tuple[int, int],
    ) -> Self:
        """From the bins (n_rows, 2) of the key and of its dependent, or -1."""
        used = (pairs >= 0).all(axis=1) & (weights > 0)
        places = tuple(pairs[used].T.astype(np.int64))
        masses, counts = (sparse.csr_array((x[used], places), shape) for x in (weights, repeats))
        totals, sizes = counts.sum(axis=1), np.diff(counts.indptr)
        # After Good and Turing: a new pair is as likely as one that occurs once.
        is_single = (counts.data <= 1) & (np.repeat(totals, sizes) > counts.data)
        miss = min((is_single.sum() + 0.5) / (totals[totals > 1].sum() + 1), 0.5)
        # Beside a pair that recurs, it is such a miss itself.
        masses.data[is_single & np.repeat(counts.max(axis=1).toarray().ravel() > 1, sizes)] = 0
        masses.eliminate_zeros()
        masses.data /= np.repeat(masses.sum(axis=1), np.diff(masses.indptr))
        numbers: dict[bytes, int] = {}
        rows = map(slice, masses.indptr[:-1], masses.indptr[1:])
        texts = (masses.indices[row].tobytes() + masses.data[row].tobytes() for row in rows)
        leaf = np.array([numbers.setdefault(text, len(numbers)) for text in texts])
        return cls(key, leaf, masses[np.unique(leaf, return_index=True)[1]], float(miss))

    def masses(self, cell: np.ndarray, prior: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        """Each leaf's mass on each bin from its rows, and on each `cell` of bins from the prior."""
        of_prior = np.where(np.diff(self.shares.indptr) > 0, self.miss, 1)
        return self.shares * (1 - self.miss), np.outer(of_prior, np.bincount(cell, prior))
