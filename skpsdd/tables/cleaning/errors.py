"""How a cell goes wrong: the chance of what it holds, given each value that it should hold.

Chances are relative to that of the cell's value within its bin, which all causes share.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from skpsdd.base.floats import TINY
from skpsdd.data.typed.cells import NUMBER
from skpsdd.data.typos import Typos
from skpsdd.tables.cleaning.tails import core_of, if_right, rounder_by
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.columns.histogram import Histogram

# From the right value to the wrong one, where a decimal point slipped or thousands were meant.
FACTORS = 10.0 ** np.array([1, -1, 2, -2, 3, -3, 6, -6])
# The causes, each of which has a rate in each column. A value that is new may also be right.
# ALL_TYPOS is the rate of typos in the whole table.
SWAP, JUNK, TYPO, NEW, ALL_TYPOS = range(5)
SLIPS = np.arange(5, 5 + len(FACTORS))
FIRST_RATES = np.r_[0.01, 0.001, 0.005, 0.002, 0.001, np.full(len(FACTORS), 2e-4)]
IS_DOUBTED = np.isin(range(len(FIRST_RATES)), [JUNK, TYPO, *SLIPS])  # Most tables have none.
_REACH = 5.0  # In widths of the core: how far outside it a corrected value may lie.
# Junk lies beyond the core, and is as likely in each power of ten of its distance. So many in all.
_JUNK_DECADES = 6
_OF_A_STEP, _OF_A_VALUE = 1e-6, 1e-14  # The rounding errors of a number that has slipped.
_LEAST_RIGHT = 0.5  # The chance of a cell before it is seen, whatever the rates.
MOST_NATS = 60  # Of one cause against another, so that odds stay finite.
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
    def of(
        cls,
        bins: Bins,
        cells: np.ndarray,
        counts: np.ndarray,
        typos: Typos | None,
        named: list[float],
        roundness: np.ndarray | None,
    ) -> Self:
        """`counts` are training's rows in each bin. What a rule has `named` is spelt right."""
        codes = bins.codes(cells)
        n = len(cells)
        shares = (counts + bins.pseudo_counts) / (counts + bins.pseudo_counts).sum()
        junk, novelty = np.zeros((2, n))
        sources = np.zeros((n, 0))
        chances = np.zeros((n, 0))
        causes = np.zeros(0, np.int64)
        if isinstance(bins, Histogram):
            low, high, width = core_of(bins, counts)
            is_filled = ~np.isnan(cells)
            own = np.zeros(n)
            codes[is_filled], own[is_filled] = if_right(bins, cells[is_filled], counts)
            beyond = np.nan_to_num(np.maximum(low - cells, cells - high))
            density = 1 / (np.log(10) * _JUNK_DECADES * (np.abs(beyond) + max(width, bins.step)))
            junk = (beyond > 0) * np.exp(np.minimum(np.log(density * bins.step) - own, MOST_NATS))
            if bins.column.kind == NUMBER:
                ends = (
                    bins.column.at_least(low - _REACH * width),
                    bins.column.at_most(high + _REACH * width),
                )
                sources, logs = slipped_from(
                    bins, np.nan_to_num(cells), *np.clip(ends, *bins.column.limits)
                )
                chances = np.exp(np.minimum(logs - own[:, None], MOST_NATS))
                if roundness is not None:
                    chances /= rounder_by(bins, roundness, np.nan_to_num(cells), sources)
                causes = SLIPS
        rarity = np.zeros(sources.shape)
        if typos:
            sources = typos.sources
            is_named = np.isin(cells, named)
            chances = typos.chances * ~is_named[:, None]
            causes = np.full(sources.shape[1], TYPO)
            novelty = np.maximum(typos.crowding, is_named) * (counts[codes] < 1) * ~np.isnan(cells)
            rarity = counts[codes, None] / np.maximum(counts[bins.codes(sources)], 1)
        of_sources = sources, bins.codes(sources), chances, causes, rarity
        return cls(codes, shares[codes], junk, novelty, *of_sources)

    def weights(self, rates: np.ndarray) -> "Weights":
        right = np.where(self.novelty > 0, 0, max(1 - rates.sum(), _LEAST_RIGHT))
        # A category that recurs can be a typo only if the table has enough typos to make it.
        as_typo = np.minimum(rates[ALL_TYPOS] * self.chances, 1)
        is_twin = (self.rarity > 0) & (self.rarity <= as_typo)
        of_sources = np.where(self.rarity > 0, _KNOWN_BY_TYPO, 1) * self.chances
        of_sources *= rates[self.causes]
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


def slipped_from(
    bins: Bins, cells: np.ndarray, low: Any, high: Any
) -> tuple[np.ndarray, np.ndarray]:
    """For each cell and factor, the value between `low` and `high` that it may have slipped from.

    The second result is the log of the mass, given its bin, of all that would become the cell.
    """
    column = bins.column
    cells = cells[:, None]
    low, high = (np.reshape(end, (-1, 1)) for end in (low, high))
    exact = cells / FACTORS
    if column.scale:
        # A value that shrank has lost its last digits, unless the cell shows them.
        is_rounded = (column.nearest(cells) == cells) & (FACTORS < 1)
        reach = np.where(
            is_rounded, 0.5 / FACTORS, _OF_A_STEP
        ) / column.scale + _OF_A_VALUE * np.abs(exact)
        first = np.maximum(column.at_least(exact - reach), low)
        last = np.minimum(column.at_most(exact + reach), high)
        n_steps = np.rint((last - first) * column.scale) + 1
    else:
        reach = 10 * column.precision * np.abs(exact)
        first, last = np.maximum(exact - reach, low), np.minimum(exact + reach, high)
        n_steps = 1 / FACTORS
    is_possible = (first <= last) & (cells != 0)
    sources = np.where(is_possible, np.clip(exact, first, last), cells)
    sources = column.nearest(sources) if column.scale else sources
    log_masses = bins.log_mass(sources.ravel()).reshape(sources.shape)
    if column.scale:  # The round value in the middle may be a spike, which speaks only for itself.
        codes = bins.codes(sources)
        ends = bins.clipped(codes, np.minimum(first, sources), np.maximum(last, sources))
        is_wide = n_steps > 1
        log_masses[is_wide] = np.log(
            bins.mass(codes[is_wide], ends[0][is_wide], ends[1][is_wide]) + TINY
        )
    else:
        log_masses += np.log(n_steps)
    return sources, np.where(is_possible, log_masses, -np.inf)
