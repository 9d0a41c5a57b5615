"""How odd a row is: the log of the model's probability near it.

A density would call a row ordinary for a value that repeats, and would hardly tell a value just
outside the range from one far away. So each number is blurred, by a share of its column's spread.
"""

import numpy as np
from scipy.special import softmax

from skpsdd.base.noise import CommonNoise
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import LEAST_WEIGHT
from skpsdd.tables.inference.model import Model

_BLUR = 0.06  # In standard deviations. More finds rows that are far out; less, odd combinations.
_LEAST_SPREAD = 0.1  # In steps, for a column that is constant.
_TAIL = 30.0  # The degrees of freedom of the blur.
_NO_ROWS = 1e-9  # In a bin that has none, so that an empty column has a spread too.
_FARTHEST = 1e20  # In blurs, so that a square stays finite.
N_COMPLETIONS = 4


def row_scores(
    model: Model, counts: np.ndarray, observed: Observed, drawn_from: np.ndarray | None = None
) -> np.ndarray:
    """Lower is odder. A row with holes has the mean of some likely completions.

    Where values only stand for the bins that they were `drawn_from`, those tell the exceptions.
    """
    domain = model.domain
    n = N_COMPLETIONS
    values, holes = observed
    codes = domain.codes(values, holes) if drawn_from is None else drawn_from
    weights, scores = _weights(model, counts, values, holes, codes)
    if (rows := ~holes.any(axis=1)).any():
        # The reweighting hardly changes within a blur, so the row's own bins speak for it.
        codes = domain.codes(values[rows]).clip(0)
        scores[rows] += model.log_mass(weights[rows]) + model.log_weights(codes)
    if (rows := holes.any(axis=1)).any():
        codes = model.drawn_bins(weights[rows], n, CommonNoise(n))
        drawn = middles_of(domain, codes)
        holes, values = (np.repeat(each[rows], n, axis=0) for each in (holes, values))
        completed = np.where(holes, drawn, values)
        weights, logs = _weights(model, counts, completed, np.zeros_like(holes), codes)
        reweights = model.log_weights(codes).reshape(-1, n)
        logs = (logs + model.log_mass(weights)).reshape(-1, n) + reweights
        scores[rows] = np.sum(logs * softmax(reweights, axis=1), axis=1)
    return scores


def middles_of(domain: Domain, codes: np.ndarray) -> np.ndarray:
    """Values of the table's columns for rows of bins."""
    places = range(len(domain.schema.columns))
    return np.column_stack([_middles(domain.bins[j])[codes[:, j]] for j in places])


def _middles(bins: Bins) -> np.ndarray:
    """A value for each bin. One beyond the range of training has its nearer end."""
    if not bins.column.is_ordered:
        return bins.examples
    low, high = bins.seen_range
    middles = np.clip(bins.low, low, high) / 2 + np.clip(bins.high, low, high) / 2
    middles = np.clip(middles, bins.low, bins.high)
    return np.r_[middles, np.nan][: len(bins.seen)]


def _weights(
    model: Model, counts: np.ndarray, values: np.ndarray, holes: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A weight on each bin, at most 1 in each column; and the log of the factor that this omits."""
    layout = model.domain.layout
    weights = np.ones((len(values), layout.n_bits))
    log_factors = np.zeros(len(values))
    for place, cells in enumerate(values.T):
        bins = model.domain.bins[place]
        bits = layout.bits(place)
        part = (bins.codes(cells)[:, None] == np.arange(len(bins.seen))).astype(np.float64)
        if bins.column.is_ordered and (filled := ~np.isnan(cells)).any():
            middles = _middles(bins)[: bins.n_filled]
            shares = counts[bits][: bins.n_filled] + _NO_ROWS
            mean = np.average(middles, weights=shares)
            spread = max(
                np.sqrt(np.average((middles - mean) ** 2, weights=shares)),
                _LEAST_SPREAD * bins.step,
            )
            low, high = (np.clip(x, *bins.seen_range) for x in (bins.low, bins.high))
            near = np.clip(cells[filled, None], low, high) / 2 + middles / 2
            distances = np.minimum(np.abs(cells[filled, None] - near) / (_BLUR * spread), _FARTHEST)
            logs = -(_TAIL + 1) / 2 * np.log1p(distances**2 / _TAIL)
            log_factors[filled] += logs.max(axis=1)
            part[filled, : bins.n_filled] = np.exp(logs - logs.max(axis=1, keepdims=True))
        weights[:, bits] = np.where(holes[:, [place]], 1, np.maximum(part, LEAST_WEIGHT))
    for flag in model.domain.ties.flags.values():  # An exception counts, however near the rule.
        is_other = (codes[:, [flag]] != range(layout.sizes[flag])) & (codes[:, [flag]] >= 0)
        weights[:, layout.bits(flag)] = np.where(is_other, LEAST_WEIGHT, 1)
    return weights, log_factors
