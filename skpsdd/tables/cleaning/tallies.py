"""What a detector keeps of the rows that a model learnt from, in order to judge that model."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skpsdd.base.floats import ALIKE
from skpsdd.tables.cleaning.tails import roundness
from skpsdd.tables.domain.columns.histogram import Histogram
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.reweighting import indicators

_PRIOR_ROWS = 2.0  # By which the share of holes in a bin shrinks to that of all rows.
_MOST_ROWS = 10_000  # Whose pairs of cells are counted.
# A bin implies another if its rows have at most this share of the misses that other rows would.
_MOST_MISSES = 0.03


class Tally(NamedTuple):
    counts: np.ndarray  # The weight of the rows in each bin.
    guessed: np.ndarray  # For each column, the share of its cells that were completions.
    # For a column with holes: the other that best tells them, and their share in each of its bins.
    blanks: dict[int, tuple[int, np.ndarray]]
    implied: np.ndarray  # (n_pairs, 2): a bin, and one of another column that its rows have.
    roundness: dict[int, np.ndarray]  # For a column of numbers on a grid; see `tails.roundness`.

    @classmethod
    def of(
        cls,
        domain: Domain,
        values: np.ndarray,
        codes: np.ndarray,
        weights: np.ndarray,
        counts: np.ndarray,
        guessed: np.ndarray,
    ) -> Self:
        codes = domain.visible(codes)[weights > 0]
        codes = codes[:: -(-len(codes) // _MOST_ROWS)]
        holed = np.flatnonzero(guessed[: codes.shape[1]] > ALIKE).tolist()
        blanks = {j: _blanks(codes, domain.layout.sizes, j) for j in holed if codes.shape[1] > 1}
        rounded = {
            j: roundness(bins, cells[weights > 0])
            for j, (bins, cells) in enumerate(zip(domain.bins, values.T, strict=False))
            if isinstance(bins, Histogram) and bins.column.scale
        }
        return cls(counts, guessed, blanks, _implied(domain, codes), rounded)

    def witnesses(self, domain: Domain, codes: np.ndarray) -> np.ndarray:
        """For each row of `codes` and each bin, the number of the row's cells that imply it."""
        n_bits = domain.layout.n_bits
        pairs = sparse.csr_array((np.ones(len(self.implied)), self.implied.T), (n_bits, n_bits))
        return (indicators(domain.layout, codes) @ pairs).toarray()


def _implied(domain: Domain, codes: np.ndarray) -> np.ndarray:
    owner = domain.layout.owner
    flags = indicators(domain.layout, codes)
    together = (flags.T @ flags).tocoo()
    first = together.row
    second = together.col
    n_both = together.data
    n_known = (flags.T @ (codes >= 0).astype(float))[first, owner[second]]
    n_rows = flags.sum(axis=0)
    usual_misses = 1 - n_rows[second] / np.bincount(owner, n_rows)[owner[second]]
    expected = n_known * usual_misses
    is_implied = n_known - n_both + 0.5 < _MOST_MISSES * expected  # No few rows prove it.
    return np.c_[first, second][is_implied & (owner[first] != owner[second])]


def _blanks(codes: np.ndarray, sizes: np.ndarray, place: int) -> tuple[int, np.ndarray]:
    """See `Tally`. The last share is for a hole in the other column."""
    holes = codes[:, place] < 0
    found = []
    for other in np.delete(np.arange(codes.shape[1]), place).tolist():
        bins = codes[:, other] % (sizes[other] + 1)
        n_holes = np.bincount(bins, holes, sizes[other] + 1)
        n_rows = np.bincount(bins, None, sizes[other] + 1)
        shares = (n_holes + _PRIOR_ROWS * holes.mean()) / (n_rows + _PRIOR_ROWS)
        found.append((n_holes @ shares, other, shares))
    return max(found, key=lambda each: each[0])[1:]
