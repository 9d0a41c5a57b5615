"""How much evidence weighted or repeated rows are.

A learner takes a weight of 50 for 50 observations, and so learns that row by heart. That is right
for a count. It is wrong for a survey's weight, a booster's share, or copies that a join made.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from skpsdd.base.warning import warn
from skpsdd.data.distinct import Distinct, distinct_rows
from skpsdd.exceptions import WeightWarning

_FEW_ROWS = 30  # So few distinct rows may well all be repeated by chance.
_FEW_WITH_FRACTIONS = 10  # So few are a tally even if its counts were discounted.
# Rows that were drawn one by one, and fill less than this share of the plausible rows, include many
# that occur once: more than the second share.
_SPARSE, _FEW_SINGLES = 0.25, 0.1
_LEAST_MEAN_COUNT = 1.25  # Fractions with a lower mean are no discounted counts.
# Of rows that chance would have repeated less often than any was: so many are a sign of copies.
_SURELY_MISSED, _HARDLY_MISSED = 5.0, 2.0
_ROOM_TO_DIFFER = 3  # Points of its grid for each value of a column, above which few recur.
_FEW_EFFECTIVE = 5  # Rows.


class Observations(NamedTuple):
    """Each has a number for each row."""

    weights: np.ndarray  # In the given proportions. Their sum is the number of observations.
    repeats: np.ndarray  # How often its exact values were seen: 0 for a copy of an earlier row.
    people: np.ndarray  # How many it surely stands for, where that is a matter of privacy.


class Variety(NamedTuple):
    """How many rows there could be."""

    log_n_plausible: float
    is_measured: bool = False  # Whether some number is too fine to recur by chance.


def observations(
    weights: np.ndarray, distinct: Distinct, variety: Callable[[], Variety]
) -> Observations:
    """What rows with positive `weights` amount to. Weights are counts wherever they can be."""
    totals = distinct.totals(weights)
    has_fractions = _has_fractions(weights)
    has_singles = np.mean(totals < 2) >= _FEW_SINGLES
    if not has_fractions and (has_singles or len(totals) < _FEW_ROWS):
        return _as_counts(weights, distinct)
    if (weights == 1).all():
        return _of_repeated_rows(distinct, totals.astype(np.int64), variety())
    is_tally = len(totals) == len(weights) and weights.mean() > _LEAST_MEAN_COUNT
    if has_fractions and not is_tally:
        return _rescaled(weights)
    log_n_plausible, is_measured = variety()
    is_crowded = not is_measured and not _is_sparse(len(totals), log_n_plausible)
    if is_crowded or len(totals) < _FEW_WITH_FRACTIONS:
        return _as_counts(weights, distinct)
    return _rescaled(weights)


def table_observations(
    values: np.ndarray, weights: np.ndarray, scales: np.ndarray | None = None
) -> Observations:
    """`observations` of the rows of a matrix of floats, whose weights may be 0.

    `scales` has the points to the unit of each column of numbers: infinite where there is no grid,
    and 0 for categories. By default all columns hold categories.
    """
    used = weights > 0
    values, weights = values[used], weights[used]
    distinct = distinct_rows(values)

    def variety() -> Variety:
        totals = distinct.totals(weights)
        log_n_plausible, is_measured = 0.0, False
        for place, cells in enumerate(values[distinct.first].T):
            points, numbers = np.unique(cells, return_inverse=True)
            log_n_plausible += entr(np.bincount(numbers, totals) / totals.sum()).sum()
            points = points[~np.isnan(points)]
            if scales is not None and len(points) > max(len(cells) / 2, 1):
                is_measured |= np.ptp(points) * scales[place] > _ROOM_TO_DIFFER * len(points)
        return Variety(log_n_plausible, is_measured)

    result = np.zeros((len(Observations._fields), len(used)))
    result[:, used] = observations(weights, distinct, variety)
    return Observations(*result)


def _has_fractions(weights: np.ndarray) -> bool:
    """Whether most rows, or most of the weight, is in weights that are not whole."""
    is_fraction = np.abs(weights - np.rint(weights)) > 1e-9 * np.minimum(weights, 1)
    return bool(max(is_fraction.mean(), np.average(is_fraction, weights=weights)) > 0.5)


def _is_sparse(n_distinct: int, log_n_plausible: float) -> bool:
    return math.log(n_distinct / _SPARSE) <= log_n_plausible


def _as_counts(weights: np.ndarray, distinct: Distinct) -> Observations:
    repeats = np.maximum(np.floor(weights + 1e-9), 1)
    # Equal rows that each weigh much are no tally. They may be a survey's, with one person each.
    is_tally = len(distinct.first) == len(weights) or np.mean(weights < 2) >= _FEW_SINGLES
    are_people = is_tally and not _has_fractions(weights)
    return Observations(weights, repeats, repeats if are_people else np.ones(len(weights)))


def _of_repeated_rows(distinct: Distinct, totals: np.ndarray, variety: Variety) -> Observations:
    """The observations in rows without weights, of which hardly any occurs once."""
    weights, repeats = np.ones(len(distinct.numbers)), np.zeros(len(distinct.numbers))
    is_sparse = _is_sparse(len(totals), variety.log_n_plausible)
    if (is_sparse or variety.is_measured) and (factor := np.gcd.reduce(totals)) > 1:
        repeats[distinct.first] = totals // factor
        return Observations(weights / factor, repeats, repeats)
    # Drawing one by one gives a mixture of Poisson counts, in which r! times the number of rows
    # that occur r times is log-convex in r. That bounds the number below the least count.
    least = totals.min()
    n_missed = (
        least / (least + 1) * np.sum(totals == least) ** 2 / (np.sum(totals == least + 1) + 1)
    )
    is_abrupt = least > 1 and n_missed >= _SURELY_MISSED
    if np.count_nonzero([is_sparse, variety.is_measured, is_abrupt]) < 2:
        return _as_counts(weights, distinct)
    if least == 1 or n_missed < _HARDLY_MISSED:
        warn(
            f"The {len(weights):,} rows are taken for copies of {len(totals):,}, as a join makes "
            "them, since they agree in numbers that seldom recur by chance. If each row is a fresh "
            "observation, as an order from a price list is, list such numbers in categorical.",
            WeightWarning,
        )
    repeats[distinct.first] = 1
    return Observations(weights * _n_effective(totals) / len(weights), repeats, repeats)


def _rescaled(weights: np.ndarray) -> Observations:
    """Each row as one observation, whose weight only says whom it stands for."""
    repeats = np.ones(len(weights))
    size = _n_effective(weights)
    if size < _FEW_EFFECTIVE and len(weights) >= _FEW_ROWS:
        warn(
            f"A few rows have nearly all of sample_weight, so the {len(weights):,} rows are worth "
            f"only {size:.0f}. Cap the largest weights if that is not intended.",
            WeightWarning,
        )
    return Observations(weights / weights.sum() * size, repeats, repeats)


def _n_effective(weights: np.ndarray) -> float:
    """How many rows of equal weight are worth as much to a learner: the weights' perplexity.

    The number of rows would let the heavy ones be learnt by heart. Kish's size, which is right for
    a mean, lets a single heavy row erase the evidence of all others.
    """
    return float(np.exp(entr(weights / weights.sum()).sum()))
