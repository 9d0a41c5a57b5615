"""How a cell goes wrong: the chance of what it holds, given each value that it should hold.

Chances are relative to that of the cell's value within its bin, which all causes share.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skpsdd.data.typed.cells import NUMBER
from skpsdd.tables.columns.base import Bins
from skpsdd.tables.columns.histogram import Histogram
from skpsdd.tables.errors.typos import Typos
from skpsdd.tables.queries.slips import FACTORS, slipped_from

# The causes, each of which has a rate in each column. A value that is new may also be right.
# ALL_TYPOS is the rate of typos in the whole table.
SWAP, JUNK, TYPO, NEW, ALL_TYPOS = range(5)
SLIPS = np.arange(5, 5 + len(FACTORS))
FIRST_RATES = np.r_[0.01, 0.001, 0.005, 0.002, 0.001, np.full(len(FACTORS), 2e-4)]
_KNOWN_BY_TYPO = 0.002  # The share of typos that make one given category of another.
_TWIN_IS_RIGHT = 0.2  # The odds, for a rare category that typos of a common one would account for.


@dataclass
class Channel:
    """For the filled cells of one column. A wrong one stands for any value, or for a source."""

    codes: np.ndarray
    swapped: np.ndarray  # The chance of the cell as one of another row.
    junk: np.ndarray  # And as any value at all.
    novelty: np.ndarray  # For a category that training lacks, its chance if right; else 0.
    sources: np.ndarray  # (n_cells, n_sources)
    source_codes: np.ndarray
    chances: np.ndarray  # Of the cell and a source, given the bin of that.
    causes: np.ndarray  # (n_sources,)
    # (n_cells, n_sources): the rows of the cell's category, for each row of the source's.
    rarity: np.ndarray

    @classmethod
    def of(cls, bins: Bins, cells: np.ndarray, counts: np.ndarray, typos: Typos | None) -> Self:
        """`counts` are training's rows in each bin."""
        codes, n = bins.codes(cells), len(cells)
        shares = (counts + bins.pseudo_counts) / (counts + bins.pseudo_counts).sum()
        junk, novelty = np.zeros((2, n))
        sources, chances, causes = np.zeros((n, 0)), np.zeros((n, 0)), np.zeros(0, np.int64)
        if isinstance(bins, Histogram):
            # Its tails are heavier than those of the model.
            beyond = np.nan_to_num(np.maximum(bins.span[0] - cells, cells - bins.span[1]))
            junk = (1 + np.clip(beyond / bins.spread, 0, 1e6)) ** 2.5 / len(shares)
            junk *= ~bins.seen[codes]
            if bins.column.kind == NUMBER:
                (sources, chances), causes = _slips(bins, cells), SLIPS
        rarity = np.zeros(sources.shape)
        if typos:
            sources, chances, causes = (
                typos.sources,
                typos.chances,
                np.full(typos.sources.shape[1], TYPO),
            )
            novelty = typos.crowding * (counts[codes] < 1) * ~np.isnan(cells)
            rarity = counts[codes, None] / np.maximum(counts[bins.codes(sources)], 1)
        return cls(
            codes,
            shares[codes],
            junk,
            novelty,
            sources,
            bins.codes(sources),
            chances,
            causes,
            rarity,
        )

    def weights(self, rates: np.ndarray) -> "Weights":
        right = np.where(self.novelty > 0, 0, max(1 - rates.sum(), 0.5))
        # A category that recurs can be a typo only if the table has enough typos to make it.
        as_typo = np.minimum(rates[ALL_TYPOS] * self.chances, 1)
        is_twin = (self.rarity > 0) & (self.rarity <= as_typo)
        of_sources = (
            np.where(self.rarity > 0, _KNOWN_BY_TYPO, 1) * self.chances * rates[self.causes]
        )
        return Weights(
            right * np.where(is_twin.any(axis=1), _TWIN_IS_RIGHT, 1),
            rates[NEW] * self.novelty,
            rates[SWAP] * self.swapped + rates[JUNK] * self.junk,
            np.where(is_twin, self.rarity, of_sources),
        )


class Weights(NamedTuple):
    """The chance of each cell if it is right, right but new, wrong, or from each source."""

    right: np.ndarray
    new: np.ndarray  # This and the next are the same for any bin that the cell should be in.
    anything: np.ndarray
    of_sources: np.ndarray


def _slips(bins: Histogram, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    filled = np.nan_to_num(cells)
    sources, log_masses = slipped_from(bins, filled, *bins.column.limits)
    return sources, np.exp(np.minimum(log_masses - bins.log_mass(filled)[:, None], 60))
