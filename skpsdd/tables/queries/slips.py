"""Numbers whose decimal point has slipped, or that were given in thousands or millions."""

from typing import Any

import numpy as np

from skpsdd.tables.columns.base import Bins

FACTORS = 10.0 ** np.array([1, -1, 2, -2, 3, -3, 6, -6])  # From the right value to the wrong one.


def slipped_from(
    bins: Bins, cells: np.ndarray, low: Any, high: Any
) -> tuple[np.ndarray, np.ndarray]:
    """For each cell and factor, the value between `low` and `high` that it may have slipped from.

    The second result is the log of the mass, given its bin, of all that would become the cell.
    """
    column, cells = bins.column, cells[:, None]
    low, high = (np.reshape(end, (-1, 1)) for end in (low, high))
    exact = cells / FACTORS
    if column.scale:
        # A value that shrank has lost its last digits, unless the cell shows them.
        is_rounded = (column.nearest(cells) == cells) & (FACTORS < 1)
        reach = np.where(is_rounded, 0.5 / FACTORS, 1e-6) / column.scale + 1e-14 * np.abs(exact)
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
            bins.mass(codes[is_wide], ends[0][is_wide], ends[1][is_wide]) + 1e-300
        )
    else:
        log_masses += np.log(n_steps)
    return sources, np.where(is_possible, log_masses, -np.inf)
