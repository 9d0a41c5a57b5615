"""The distribution of one column in rows that lack it.

A tilted posterior would be too sure of it where other cells are missing too, so that takes draws.
"""

from collections.abc import Callable

import numpy as np

from skpsdd.base.batches import slices
from skpsdd.base.floats import ALIKE
from skpsdd.base.noise import CommonNoise
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import Regions
from skpsdd.tables.inference.beliefs import beliefs, with_weights
from skpsdd.tables.inference.model import Model
from skpsdd.tables.inference.posterior import Posterior
from skpsdd.tables.inference.weighing import effective_size

_N_DRAWS = 768  # Of a row's other holes. A probability is then right to about 0.02.
_N_RESAMPLED = 8  # The particles that share those, where the holes are tied.
_PRIOR_DRAWS = 0.5  # Of the mean weight, which a bin is taken to have besides its own.
_N_POINTS = 16  # That stand for the values of a bin.
_N_PARTICLES, _ENOUGH = 512, 100  # At least, for a tied number; and the effective ones.


def _posterior(model: Model, rows: Observed) -> Posterior:
    posterior = Posterior(model, Regions.of_rows(model.domain, rows), reluctant=True)
    assert posterior.possible.all(), "rows that break the rules were opened"
    return posterior


def chances_of(model: Model, place: int, rows: Observed) -> tuple[np.ndarray, np.ndarray]:
    """Those of the column's bins in valid rows, and a flag on the rows in which they are rough."""
    posterior, layout = _posterior(model, rows), model.domain.layout
    found = beliefs(posterior)
    chances = found.chances[:, layout.bits(place)]
    if model.reweighting is None:
        return chances, found.is_rough
    factors = model.tilts(found.chances)[:, layout.bits(place)]
    others = model.reweighting.matters(layout) & (np.arange(len(layout.sizes)) != place)
    has_others = model.domain.codes(*rows)[:, others].min(axis=1, initial=0) < 0
    if len(some := np.flatnonzero(has_others & ~posterior.is_open)):
        factors[some] = _mean_weights(model, place, posterior.weights[some], 1)
    rounds = posterior.rounds(
        np.flatnonzero(posterior.is_open), _are_enough(_N_RESAMPLED), roughly=True
    )
    for some, particles, weights in with_weights(rounds, found.is_rough):
        particles = particles.resampled(
            weights, (np.arange(_N_RESAMPLED)[None] + 0.5) / _N_RESAMPLED
        )
        factors[some] = _mean_weights(
            model, place, posterior.model_weights(particles), _N_RESAMPLED
        )
    chances = chances * factors
    return chances / chances.sum(axis=1, keepdims=True), found.is_rough


def _mean_weights(model: Model, place: int, weights: np.ndarray, n_parts: int) -> np.ndarray:
    """The mean weight of the draws in each bin of a column. A row has `n_parts` of `weights`."""
    layout, parts = model.domain.layout, []
    size = layout.sizes[place]
    for part in slices(len(weights), n_parts * max(layout.n_drawn_at_once // _N_DRAWS, 1)):
        codes = model.drawn_bins(weights[part], _N_DRAWS // n_parts, CommonNoise(_N_DRAWS))
        each, n_rows = np.exp(model.log_weights(codes)), len(codes) // _N_DRAWS
        keys = np.arange(n_rows).repeat(_N_DRAWS) * size + codes[:, place]
        totals, counts = (
            np.bincount(keys, x, n_rows * size).reshape(-1, size) for x in (each, None)
        )
        means = totals.sum(axis=1, keepdims=True) / _N_DRAWS
        parts.append((totals + _PRIOR_DRAWS * means) / (counts + _PRIOR_DRAWS))
    return np.concatenate(parts)


def _are_enough(n_effective: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda log_weights: effective_size(log_weights) >= n_effective


def summaries_of(
    model: Model, place: int, levels: np.ndarray, rows: Observed
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a number and then its quantiles at `levels`, in valid rows; and rough rows."""
    domain, bins = model.domain, model.domain.bins[place]
    if place not in [*domain.ties.inexact_columns, *domain.added.columns]:
        chances, is_rough = chances_of(model, place, rows)
        codes = np.arange(bins.n_filled).repeat(_N_POINTS)
        uniforms = np.tile(np.arange(_N_POINTS) + 0.5, bins.n_filled) / _N_POINTS
        points = bins.draw(codes, bins.low[codes], bins.high[codes], uniforms)
        points = np.broadcast_to(points, (len(chances), len(points)))
        return _summaries(points, chances[:, codes], levels), is_rough

    posterior = _posterior(model, rows)
    result = np.tile(posterior.values[:, [place]], 1 + len(levels))  # Where ties leave one value.
    is_rough = np.zeros(len(result), np.bool_)
    is_open = np.flatnonzero(np.isnan(result[:, 0]))
    rounds = posterior.rounds(is_open, _are_enough(_ENOUGH), roughly=True, least=_N_PARTICLES)
    for some, particles, weights in with_weights(rounds, is_rough):
        of_rows = model.log_weights(domain.codes(particles.values).clip(0)).reshape(weights.shape)
        points = particles.values[:, place].reshape(weights.shape)
        result[some] = _summaries(points, weights * np.exp(of_rows), levels)
    return result, is_rough


def _summaries(points: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Of the weighted points of each row. NaN where the rules leave its cell empty."""
    order = np.argsort(points, axis=1)
    points, weights = (np.take_along_axis(each, order, axis=1) for each in (points, weights))
    weights = np.where(np.isnan(points), 0, weights)
    totals = np.cumsum(weights, axis=1)
    total = np.where(totals[:, -1:] > 0, totals[:, -1:], np.nan)
    mean = (weights * np.nan_to_num(points)).sum(axis=1, keepdims=True) / total
    # A level of 0 or 1 must not reach the bins that training lacks, which have next to no weight.
    levels = levels.clip(ALIKE**0.5, 1 - ALIKE**0.5)
    places = np.array([(totals >= level * total).argmax(axis=1) for level in levels], np.int64)
    quantiles = np.take_along_axis(points, places.reshape(-1, len(points)).T, axis=1)
    return np.c_[mean, np.where(np.isnan(total), np.nan, quantiles)]
