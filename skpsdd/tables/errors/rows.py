"""How odd a row is: the log of the model's probability near it.

A density would call a row ordinary for a value that repeats, and would hardly tell a value just
outside the range from one far away. So each number is blurred, by a share of its column's spread.
"""

import numpy as np

from skpsdd.base.noise import CommonNoise
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.structure.network.bins import as_literals
from skpsdd.tables.columns.base import Bins
from skpsdd.tables.queries.drawing import draw_bins
from skpsdd.tables.queries.model import Model

_BLUR = 0.06  # In standard deviations. More finds rows that are far out; less, odd combinations.
_TAIL = 30.0  # The degrees of freedom of the blur.
LEAST_WEIGHT = 1e-30  # Of any bin, so that every row has a finite score.
N_COMPLETIONS = 4


def row_scores(model: Model, counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Lower is odder. A row with holes has the mean of some likely completions."""
    space, holes, n = model.space, model.space.unobserved(values), N_COMPLETIONS
    weights, scores = _weights(model, counts, values, holes)
    if (rows := ~holes.any(axis=1)).any():
        scores[rows] += log_likelihood(model.mixture, as_literals(weights[rows]))
    if (rows := holes.any(axis=1)).any():
        codes = draw_bins(space, model.mixture, weights[rows], n, CommonNoise(n))
        drawn = [_middles(space.bins[j])[codes[:, j]] for j in range(values.shape[1])]
        holes, values = (np.repeat(each[rows], n, axis=0) for each in (holes, values))
        weights, logs = _weights(
            model, counts, np.where(holes, np.transpose(drawn), values), ~np.ones_like(holes)
        )
        logs += log_likelihood(model.mixture, as_literals(weights))
        scores[rows] = logs.reshape(-1, n).mean(axis=1)
    return scores


def _middles(bins: Bins) -> np.ndarray:
    """A value for each bin. One beyond the range of training has its nearer end."""
    if not bins.column.is_ordered:
        return bins.examples
    low, high = bins.seen_range
    middles = np.clip(
        np.clip(bins.low, low, high) / 2 + np.clip(bins.high, low, high) / 2, bins.low, bins.high
    )
    return np.r_[middles, np.nan][: len(bins.seen)]


def _weights(
    model: Model, counts: np.ndarray, values: np.ndarray, holes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A weight on each bin, at most 1 in each column; and the log of the factor that this omits."""
    layout = model.space.layout
    weights, log_factors = np.ones((len(values), layout.n_bits)), np.zeros(len(values))
    for place, cells in enumerate(values.T):
        bins, bits = model.space.bins[place], layout.bits(place)
        part = (bins.codes(cells)[:, None] == np.arange(len(bins.seen))).astype(np.float64)
        if bins.column.is_ordered and (filled := ~np.isnan(cells)).any():
            middles, shares = _middles(bins)[: bins.n_filled], counts[bits][: bins.n_filled] + 1e-9
            mean = np.average(middles, weights=shares)
            spread = max(np.sqrt(np.average((middles - mean) ** 2, weights=shares)), bins.step / 10)
            low, high = (np.clip(x, *bins.seen_range) for x in (bins.low, bins.high))
            near = np.clip(cells[filled, None], low, high) / 2 + middles / 2
            distances = np.minimum(np.abs(cells[filled, None] - near) / (_BLUR * spread), 1e20)
            logs = -(_TAIL + 1) / 2 * np.log1p(distances**2 / _TAIL)
            log_factors[filled] += logs.max(axis=1)
            part[filled, : bins.n_filled] = np.exp(logs - logs.max(axis=1, keepdims=True))
        weights[:, bits] = np.where(holes[:, [place]], 1, np.maximum(part, LEAST_WEIGHT))
    return weights, log_factors
