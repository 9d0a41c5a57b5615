"""Weights as numbers of repeats, and the repeats that are not fresh evidence."""

import math
from collections.abc import Callable

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.exceptions import WeightWarning

_MAX_COMPLETIONS = 100_000  # More would make a heavy row's completions less noisy, and be slower.
_FEW_ROWS = 30  # So few distinct rows may well all be repeated by chance.
# Rows that were drawn one by one, and fill less than this share of the possible rows, include many
# that occur once: more than the second share.
_SPARSE, _FEW_SINGLES = 0.25, 0.1
_INFLATED = 1.25  # Fractions with a higher mean overstate the evidence enough to do harm.


def as_repeats(weights: np.ndarray) -> np.ndarray:
    """How many times each row's exact values were seen, given its positive weight.

    Whole weights are those numbers. Weights around 1 only say whom a row stands for, and every row
    was seen once. In between, no small change of a weight changes much.
    """
    excess = np.maximum(weights - 1, 0)
    if not excess.any():
        return np.ones(len(weights))
    # This is 1 where no weight is below 1. The power keeps it near 0 up to a mean of _INFLATED.
    as_counts = (max((weights - 1).sum(), 0) / excess.sum()) ** 4
    return np.floor(1 + as_counts * excess + 1e-9)


def warn_if_inflated(
    weights: np.ndarray,
    totals: np.ndarray,
    log_n_possible: Callable[[], float],
    is_measured: Callable[[], bool] = bool,
) -> None:
    """Warn where weights or copies make a few rows pass for many.

    `totals` has the sum of the positive `weights` for each distinct row. `is_measured` tells
    whether the rows have numbers too fine to recur by chance.
    """
    if len(totals) < _FEW_ROWS:
        return
    if np.mean(weights % 1 > 0) > 0.5:
        is_suspect = weights.mean() > _INFLATED
    elif np.mean(totals < 2) >= _FEW_SINGLES:
        return
    else:
        has_factor = totals.max() < 2**53 and np.gcd.reduce(totals.astype(np.int64)) > 1
        is_suspect = (weights != 1).any() or has_factor or is_measured()
    if not is_suspect or math.log(len(totals) / _SPARSE) > log_n_possible():
        return
    cure = (
        "If sample_weight holds survey weights, divide them by their mean."
        if (weights != 1).any()
        else "If they are copies, drop them, or give the distinct rows weights with a mean of 1."
    )
    warn(
        f"The {len(totals):,} distinct rows count as {totals.sum():,.0f}. Each repeat, and each "
        "unit of weight, is taken for a fresh observation, so the model will learn these rows by "
        f"heart and think new ones unlikely. {cure}",
        WeightWarning,
    )


def n_completions(weights: np.ndarray) -> np.ndarray:
    """How often to complete each row: once for each repeat, as far as that is affordable."""
    units = np.maximum(np.ceil(weights - 1e-9), 1)
    return np.ceil(units * min(_MAX_COMPLETIONS / units.sum(), 1)).astype(np.int64)


def bayesian_bootstrap(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random weights, under which an estimate is a draw from its posterior (Rubin, 1981)."""
    return rng.gamma(weights) + 1e-9 * weights  # A light row's draw may round to 0.


def row_hashes(values: np.ndarray) -> np.ndarray:
    """A number for each row that looks random, and is the same on every machine and release."""
    hashes, odd = np.zeros(len(values), np.uint64), np.uint64(0x9E37_79B9_7F4A_7C15)
    for cells in values.T:
        hashes = (hashes + odd) ^ (np.nan_to_num(cells.astype(np.float64), nan=np.inf) + 0.0).view(
            np.uint64
        )
        for _ in range(2):
            hashes = (hashes ^ hashes >> np.uint64(32)) * odd
    return (hashes >> np.uint64(1)).astype(np.int64)
