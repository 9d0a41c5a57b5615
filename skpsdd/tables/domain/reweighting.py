"""A weight on each row of bins, which restores the joint effects that the circuits flatten.

A member is a tree, shrunk towards independence, so many causes of one effect do not fit in it. If q
is the circuits' distribution over bins, that of the model is ``q * weight / mean``. The weight lies
between `floor` and 1, so a sample keeps a draw with that chance, and no valid row is lost.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit

from skpsdd.structure.network.bins import Layout

_N_SWEEPS = 4  # Of mean field. Later ones move a mean by a hundredth of a deviation.


@dataclass(frozen=True)
class Reweighting:
    """The log-odds of the weight are the sum of a row's `linear`, plus ``curvatures @ z**2``.

    There z is the sum of the `loadings` of the row's bins.
    """

    linear: np.ndarray  # (n_bits,)
    loadings: np.ndarray  # (n_bits, n_axes)
    curvatures: np.ndarray  # (n_axes,)
    floor: float
    mean: float  # Of the weight, under the circuits.

    def log_weights(self, layout: Layout, codes: np.ndarray) -> np.ndarray:
        """Of complete rows of codes, relative to the `mean`."""
        bins = indicators(layout, codes)
        z = bins @ self.loadings
        return np.log(self._weights(bins @ self.linear + (z * z) @ self.curvatures))

    def _weights(self, log_odds: np.ndarray) -> np.ndarray:
        return (self.floor + (1 - self.floor) * expit(log_odds, dtype=np.float64)) / self.mean

    def matters(self, layout: Layout) -> np.ndarray:
        """Whether the weight depends on each column."""
        return np.bincount(layout.owner, self.loadings.any(axis=1) | (self.linear != 0)) > 0

    def tilts(self, layout: Layout, chances: np.ndarray) -> np.ndarray:
        """A factor of at most 1 on each bin, which stands for the weight in rows of `chances`.

        It is the weight with the other columns at their means: exact where one column is open, and
        else a mean-field approximation.
        """
        loadings = self.loadings.astype(np.float64)
        curved = loadings * self.curvatures
        alone = self.linear + (curved * loadings).sum(axis=1)
        columns = [layout.bits(j) for j in np.flatnonzero(self.matters(layout)).tolist()]
        z = np.zeros((len(chances), len(self.curvatures)))
        log_odds = chances @ alone
        for bits in columns:
            log_odds += 2 * np.einsum("ij,ij->i", z, chances[:, bits] @ curved[bits])
            z += chances[:, bits] @ loadings[bits]
        tilts = np.ones(chances.shape)
        tilted = chances.copy()
        for sweep in range(_N_SWEEPS):
            for bits in columns:
                # A column that is known has no say, but the detector asks what it could have been.
                rows = np.flatnonzero((chances[:, bits].max(axis=1) < 1) | (sweep == _N_SWEEPS - 1))
                old = tilted[rows, bits]
                others = z[rows] - old @ loadings[bits]
                by_bin = alone[bits] + 2 * others @ curved[bits].T
                by_bin += (log_odds[rows] - (old * by_bin).sum(axis=1))[:, None]
                weights = self._weights(by_bin)
                tilts[rows, bits] = weights / weights.max(axis=1, keepdims=True)
                new = chances[rows, bits] * weights
                tilted[rows, bits] = new = new / new.sum(axis=1, keepdims=True)
                z[rows] = others + new @ loadings[bits]
                log_odds[rows] = (new * by_bin).sum(axis=1)
        return tilts


def indicators(layout: Layout, codes: np.ndarray) -> sparse.csr_array:
    """Codes of the first columns as a matrix (n_rows, n_bits) of 0 and 1. A hole has no 1."""
    is_filled = codes >= 0
    bits = (codes + layout.start[: codes.shape[1]].astype(np.int32))[is_filled]
    starts = np.r_[0, np.cumsum(is_filled.sum(axis=1))].astype(np.int32)
    ones = np.ones(len(bits), np.float32)
    return sparse.csr_array((ones, bits, starts), (len(codes), layout.n_bits))
