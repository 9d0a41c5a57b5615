"""How likely a right number is, where the model's own density would make it seem wrong.

Its tails are thin, so that samples stay near training. And a round number that training happens to
lack gets no more than its neighbours, though its tenth may be a common value.
"""

import numpy as np

from skpsdd.base.floats import TINY
from skpsdd.tables.domain.columns.histogram import Histogram

_OUTER = 0.02  # The share of a column's values on each side of its core.
_LEAST_SPREAD = 0.05  # Of a tail, in widths of the core.
_MOST_DIGITS = 4  # That a number may have, to count as round.
_MOST_ZEROS = 15  # That a float can end in.


def core_of(bins: Histogram, counts: np.ndarray) -> tuple[float, float, float]:
    """The range of nearly all of training's values, which no far one stretches; and its width."""
    totals = np.cumsum(counts[: bins.n_filled])
    first, last = np.searchsorted(totals, np.array([_OUTER, 1 - _OUTER]) * totals[-1])
    low, high = sorted(np.clip([bins.high[first], bins.low[last]], *bins.span))
    return low, high, (high - low) or np.ptp(bins.span)


def if_right(
    bins: Histogram, cells: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The bin that speaks for each filled cell, and the log-probability of the cell given that.

    Beyond training that is the outermost bin, and one more row of it lies as far out as a Pareto
    tail of shape 1 would have it: the heaviest that amounts commonly have.
    """
    inside = np.clip(cells, *bins.span)
    codes = bins.codes(inside)
    logs = bins.log_mass(inside)
    low, high, width = core_of(bins, counts)
    # A thin tail has bins so wide that they understate the density at their inner end.
    is_out = (cells < low) | (cells > high)
    is_beyond = cells != inside
    end = np.where(cells > high, high, low)
    spread = np.maximum(
        np.abs(np.where(cells > high, *bins.span[::-1]) - end),
        max(_LEAST_SPREAD * width, bins.step),
    )
    distance = np.abs(cells - inside)
    n_rows = counts[codes] + 1
    # Where a column ends sharply, the next value lies about one gap between neighbours further.
    gap = np.minimum(bins.step / n_rows / np.maximum(np.exp(logs), TINY), spread)
    scales = np.array([spread, gap])
    of_tail = np.max(np.log(bins.step / n_rows) + np.log(scales) - 2 * np.log(scales + distance), 0)
    logs = np.where(is_beyond, of_tail, np.where(is_out, np.maximum(logs, of_tail), logs))
    if bins.column.scale:
        n_steps = np.rint((bins.high - bins.low)[codes] * bins.column.scale) + 1
        smooth = np.where(is_beyond, of_tail, -np.log(n_steps))
        logs = np.maximum(logs, np.minimum(smooth + _log_heaping(bins, cells, counts), 0))
    return codes, logs


def _log_heaping(bins: Histogram, cells: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How much likelier than a neighbour each cell is, by how often values are as round."""
    singles = np.flatnonzero(bins.low == bins.high)
    values = np.r_[bins.spikes, bins.low[singles]]
    rows = np.r_[bins.spike_masses * counts[bins.codes(bins.spikes)], counts[singles]]
    lengths = _digits(bins, bins.mean(np.arange(bins.n_filled), bins.low, bins.high))[0]
    own_lengths, own_zeros = _digits(bins, cells)
    n_digits, n_zeros = _digits(bins, values)
    factors = np.ones(len(cells))
    for most in range(1, _MOST_DIGITS + 1):
        longer = counts[: bins.n_filled] * (lengths > most)
        by_chance = longer @ 10.0 ** np.minimum(most - lengths, 0)
        n_round = rows @ ((n_digits > most) & (n_digits - n_zeros <= most))
        share = max(n_round - by_chance - 2 * np.sqrt(by_chance), 0) / (
            longer.sum() - by_chance + 1
        )
        is_round = (own_lengths > most) & (own_lengths - own_zeros <= most)
        factors = np.maximum(factors, is_round * share * 10.0 ** (own_lengths - most))
    return np.log(factors)


def roundness(bins: Histogram, cells: np.ndarray) -> np.ndarray:
    """How much likelier than by chance a value ends in no zero, in one, and so on."""
    n_zeros = _digits(bins, np.unique(cells[~np.isnan(cells)]))[1]
    by_chance = 0.9 * 0.1 ** np.arange(_MOST_ZEROS + 1)
    found = np.bincount(n_zeros, minlength=len(by_chance))
    return (found + 1) / (len(n_zeros) * by_chance + 1)


def rounder_by(
    bins: Histogram, factors: np.ndarray, cells: np.ndarray, sources: np.ndarray
) -> np.ndarray:
    """By the `factors` of `roundness`, how much likelier each cell's end is than its sources'.

    Where a few values have more decimals than the rest, every cell would seem ten times another.
    """
    own, others = (factors[_digits(bins, x)[1]] for x in (cells, sources))
    return np.maximum(own[:, None] / others, 1)


def _digits(bins: Histogram, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many digits each value has on its grid, and how many of those are zeros at its end."""
    points = np.abs(np.rint(values * bins.column.scale))[..., None]
    powers = 10.0 ** np.arange(_MOST_ZEROS + 1)
    return (points >= powers).sum(axis=-1), ((points % powers[1:] == 0) & (points > 0)).sum(axis=-1)
