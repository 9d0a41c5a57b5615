"""Fitting the weight on rows by maximum likelihood, against draws from the circuits.

There is one if the rows and the draws differ by more than chance. Rows that are held out from it
choose its ridge, and how much it may reject.
"""

import math
from collections.abc import Set
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import chdtrc, expit, logit

from skpsdd.base.batches import batches
from skpsdd.base.floats import TINY
from skpsdd.circuit.queries.completion import sample
from skpsdd.circuit.weighted import Mixture
from skpsdd.structure.network.bins import Layout
from skpsdd.structure.network.teams import BinnedRows
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.reweighting import Reweighting, indicators
from skpsdd.tables.learn.features import Features, features_of

LEAST_ROWS = 40  # Fewer cannot show that a weight helps.
_MOST_ROWS, _MOST_INCOMPLETE = 20_000, 4_000  # Distinct ones, to bound the time.
_DRAWS_PER_ROW, _LEAST_DRAWS, _MOST_DRAWS = 20, 12_000, 100_000
_MOST_TRIAL_DRAWS = 40_000  # To choose by: half to fit against, and half to judge.
_N_FOR_MEAN = 60_000  # Draws. The mean weight, and so every score, is then right to about 0.5%.
_N_COMPLETED = 40_000  # Completions of all rows with holes. With few for each, effects stay flat.
_LEAST_COMPLETIONS, _MOST_COMPLETIONS = 10, 32
_N_FOLDS, _ENOUGH_HELD_OUT = 4, 500
_RIDGES = (2000.0, 500.0, 100.0, 20.0, 4.0)  # On a product of two features.
_OWN_RIDGE = 5.0  # On a term of one column.
_OF_CATEGORIES = 15.0  # The factor on the ridge of two categories, which trees pair well enough.
# The ridge with the best likelihood still flattens effects. So the weakest is taken that loses no
# more than these nats for each row.
_FOR_EFFECTS = 0.2
_MOST_MEMORISED = 0.6  # The nats that a row may gain by having been fitted to.
_HARMLESS = 0.005  # A ridge that is no more than this for each row flattens nothing.
# The shares of the draws that a sample may keep; and the nats that the lesser must gain, since it
# makes every sample three times as slow.
_MEANS, _FOR_TIME = (1 / 4, 1 / 12), 0.1
_N_FOR_SHARES = 500  # Rows, on which to see how much of the features the holes hide.
_BY_CHANCE = 0.01  # How often a weight is fitted though the circuits are right.
_FLOOR = 0.01  # The least weight, as a share of the mean. It bounds what an odd row can lose.
_N_LEVELLINGS = 6  # Steps that give exceptions the mean weight of the other rows.
_N_TRIAL_STEPS, _N_STEPS = 10, 30  # Of L-BFGS.
# Stopping early keeps a few rows from being learnt by heart. So many for each parameter cannot be.
_ROWS_TO_CONVERGE, _N_STEPS_TO_CONVERGE = 10, 80


class _Points(NamedTuple):
    """Complete rows of bins, by their `Features`."""

    z: np.ndarray
    groups: sparse.csr_array

    def log_odds(self, theta: np.ndarray) -> np.ndarray:
        pairs, singles, own = _unpacked(theta.astype(np.float32), self.z.shape[1])
        return np.einsum("ij,ij->i", self.z @ pairs + singles, self.z) + self.groups @ own

    def gradient(self, factors: np.ndarray) -> np.ndarray:
        """Of the sum of `factors` times `log_odds`."""
        factors = factors.astype(np.float32)
        scaled = self.z * factors[:, None]
        return np.r_[(scaled.T @ self.z).ravel(), scaled.sum(axis=0), factors @ self.groups]


def _unpacked(theta: np.ndarray, d: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return theta[: d * d].reshape(d, d), theta[d * d : d * d + d], theta[d * d + d :]


class _Fit(NamedTuple):
    theta: np.ndarray
    offset: float  # Of the log-odds. It gives the draws the mean weight that is wanted.
    mean: float

    def weights(self, points: _Points) -> np.ndarray:
        return expit(points.log_odds(self.theta) + self.offset, dtype=float) + _FLOOR * self.mean


class _Likelihood:
    """Of some rows, each of which is one of the `points` that have it for their `owner`."""

    def __init__(self, features: Features, points: _Points, owners: np.ndarray) -> None:
        self.features = features
        self.points = points
        self.owners = owners
        self.sizes = np.bincount(owners)

    def gains(self, fit: _Fit, draws: _Points) -> np.ndarray:
        """What each row gains, in nats."""
        of_rows = np.bincount(self.owners, fit.weights(self.points)) / self.sizes
        return np.log(of_rows / fit.weights(draws).mean())

    def shows_misfit(self, weights: np.ndarray, draws: _Points) -> bool:
        """Whether the mean of some product of features, or of all together, is not that of draws.

        The gain on held-out rows cannot tell, since the circuits have learnt their noise.
        """
        shares = (weights / self.sizes)[self.owners] / weights.sum()
        means, squares = _moments(self.points.z, shares)
        expected, of_draws = _moments(draws.z, np.full(len(draws.z), 1 / len(draws.z)))
        variances = np.maximum(squares - means**2, of_draws - expected**2) + TINY
        variances *= self._observed_shares(weights)
        scores = (means - expected) ** 2 / (variances * (1 / weights.sum() + 1 / len(draws.z)))
        chances = chdtrc(1, scores.max()) * len(scores), chdtrc(len(scores), scores.sum())
        return min(chances) < _BY_CHANCE / 2

    def _observed_shares(self, weights: np.ndarray) -> Any:
        """For each product, the share of its variance that is between rows and not completions."""
        if len(self.owners) == len(self.sizes):
            return 1.0
        z = self.points.z
        ends = np.cumsum(self.sizes)
        quantiles = (np.arange(_N_FOR_SHARES) + 0.5) / _N_FOR_SHARES
        rows = np.searchsorted(np.cumsum(weights) / weights.sum(), quantiles)
        parts = (z[ends[row] - self.sizes[row] : ends[row]][:_MOST_COMPLETIONS] for row in rows)
        moments = np.array([_moments(part, np.full(len(part), 1 / len(part))) for part in parts])
        means, squares = moments.mean(axis=0)
        return (moments[:, 0].var(axis=0) + TINY) / (squares - means**2 + TINY)

    def maximised(
        self, weights: np.ndarray, draws: _Points, ridge: float, start: _Fit, n_steps: int
    ) -> _Fit:
        """For rows with these `weights`, with the mean weight held at that of the `start`."""
        d = self.points.z.shape[1]
        pairs = np.full((d, d), ridge)
        pairs[self.features.n_numbers :, self.features.n_numbers :] *= _OF_CATEGORIES
        ridges = np.r_[pairs.ravel(), np.full(len(start.theta) - d * d, _OWN_RIDGE)]
        # In these units the loss is about as curved in every direction.
        of_groups = (weights / self.sizes)[self.owners] @ self.points.groups
        units = 1 / np.sqrt(ridges + np.r_[np.full(d * d + d, weights.sum()), of_groups])
        offset = start.offset

        def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal offset
            theta = scaled * units
            of_draws = draws.log_odds(theta)
            offset = _offset(of_draws, start.mean, offset)
            kept = expit(self.points.log_odds(theta) + offset, dtype=float)
            totals = np.bincount(self.owners, kept + _FLOOR * start.mean)
            slopes = kept * (1 - kept) * (weights / totals)[self.owners]
            # The offset follows theta, by the implicit function theorem.
            against = expit(of_draws + offset) * expit(-of_draws - offset) + TINY
            against *= slopes.sum() / against.sum()
            gradient = draws.gradient(against) - self.points.gradient(slopes) + ridges * theta
            return ridges @ theta**2 / 2 - weights @ np.log(totals / self.sizes), gradient * units

        options = {"maxiter": n_steps, "ftol": 1e-5}
        found = minimize(loss, start.theta / units, jac=True, method="L-BFGS-B", options=options)
        theta = found.x * units
        return _Fit(theta, _offset(draws.log_odds(theta), start.mean, offset), start.mean)


def _moments(z: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The mean of each product of two features, and that of its square."""
    shares = shares[:, None].astype(np.float32)
    pairs = np.triu_indices(z.shape[1])
    return np.array([((x * shares).T @ x)[pairs] for x in (z, z * z)], np.float64)


def _offset(log_odds: np.ndarray, mean: float, offset: float) -> float:
    """That with which the chances have this `mean`, by Newton's method from a near one."""
    for _ in range(100):
        kept = expit(log_odds + np.float32(offset))
        step = (kept.mean() - mean) / max(float(np.mean(kept * (1 - kept))), TINY)
        offset -= float(np.clip(step, -1, 1))
        if abs(step) < 1e-4:
            break
    return offset


def reweighting_for(
    domain: Domain,
    mixture: Mixture,
    rows: BinnedRows,
    is_pooled: bool,
    given: Set[int],
    rng: np.random.Generator,
) -> Reweighting | None:
    """None where the circuits leave nothing to correct.

    A model that `is_pooled` with others, in multiple imputation, needs no evidence of that: pooling
    averages its noise away, and would keep any bias.

    Where columns are always `given`, the draws take those from the rows. The weight would else be
    spent on how they go together, which no answer depends on. Nor does such a model need evidence,
    since a group's rows compound an effect that is only a little flat.
    """
    layout = domain.layout
    n_draws = int(np.clip(_DRAWS_PER_ROW * rows.weights.sum(), _LEAST_DRAWS, _MOST_DRAWS))
    anything = np.full((1, len(layout.sizes)), -1)

    contexts = np.where(np.isin(range(len(layout.sizes)), list(given)), rows.codes, -1)
    chances = rows.weights / rows.weights.sum()

    def draws(n: int) -> np.ndarray:
        if not given:
            return _completions(layout, mixture, anything, n, rng)
        return rng.permutation(
            _completions(layout, mixture, contexts, rng.multinomial(n, chances), rng)
        )

    drawn = draws(n_draws // 4)
    known = (rows.codes >= 0) * rows.weights[:, None]
    counts = np.bincount(
        (rows.codes + layout.start[:-1]).clip(0).ravel(), known.ravel(), layout.n_bits
    )
    features = features_of(domain, counts, indicators(layout, drawn))
    is_featured = np.bincount(layout.owner, features.groups >= 0) > 0
    if is_featured.sum() < 2 or not features.loadings.shape[1]:
        return None
    bits = np.flatnonzero(features.groups >= 0)
    shape = layout.n_bits, features.groups.max() + 1
    groups = sparse.csr_array(
        (np.ones(len(bits), np.float32), (bits, features.groups[bits])), shape
    )

    def points(codes: np.ndarray) -> _Points:
        bins = indicators(layout, codes)
        return _Points(bins @ features.loadings, bins @ groups)

    rows, codes, owners = _completed(layout, mixture, rows, is_featured, rng)
    likelihood = _Likelihood(features, points(codes), owners)
    if not is_pooled and not given and not likelihood.shows_misfit(rows.weights, points(drawn)):
        return None
    drawn = np.r_[drawn, draws(n_draws - len(drawn))]
    trial, judged = (points(part) for part in np.array_split(drawn[:_MOST_TRIAL_DRAWS], 2))
    if not (chosen := _chosen(likelihood, rows, trial, judged, rng)):
        return None
    n_pairs = math.comb(features.loadings.shape[1] + 1, 2)
    has_enough = rows.weights.sum() >= _ROWS_TO_CONVERGE * n_pairs
    n_steps = _N_STEPS_TO_CONVERGE if has_enough else _N_STEPS
    fit = likelihood.maximised(rows.counts, points(drawn), *chosen, n_steps)

    pairs, singles, own = _unpacked(fit.theta, features.loadings.shape[1])
    curvatures, axes = np.linalg.eigh((pairs + pairs.T) / 2)
    linear = features.loadings @ singles + groups @ own
    linear[layout.bits(int(is_featured.argmax()))] += fit.offset
    loadings = (features.loadings @ axes).astype(np.float32)
    found = Reweighting(linear, loadings, curvatures, _FLOOR * fit.mean, 1.0)
    # The draws that it was fitted against have too low a mean.
    fresh = _completions(layout, mixture, anything, _N_FOR_MEAN, rng)
    weights = np.exp(found.log_weights(layout, fresh))
    # The circuits have the rates of exceptions right, and a fit that stops early would move them.
    for flag in domain.ties.flags.values():
        is_exception = fresh[:, flag] == 0
        for _ in range(_N_LEVELLINGS if 0 < is_exception.mean() < 1 else 0):
            ratio = weights[~is_exception].mean() / weights[is_exception].mean()
            found.linear[layout.start[flag]] += np.log(ratio)
            weights[is_exception] = np.exp(found.log_weights(layout, fresh[is_exception]))
    return replace(found, mean=float(weights.mean()))


def _completions(
    layout: Layout, mixture: Mixture, codes: np.ndarray, n: Any, rng: np.random.Generator
) -> np.ndarray:
    """`n` draws for each row of `codes`, in turn."""
    parts = [codes[:0]]
    for block in batches(np.repeat(np.arange(len(codes)), n), layout.n_drawn_at_once):
        rows, repeats = np.unique(block, return_counts=True)
        parts.append(layout.codes(sample(mixture, layout.cells(codes[rows]), rng, repeats)))
    return np.concatenate(parts, dtype=np.int16)


def _completed(
    layout: Layout,
    mixture: Mixture,
    rows: BinnedRows,
    is_featured: np.ndarray,
    rng: np.random.Generator,
) -> tuple[BinnedRows, np.ndarray, np.ndarray]:
    """Some of the rows; their codes, with completions for those with holes; and whose those are.

    The completions come from the circuits, so the likelihood is that of the observed cells alone.
    """
    has_holes = np.asarray((rows.codes[:, is_featured] < 0).any(axis=1))
    share = min(_MOST_ROWS / len(has_holes), _MOST_INCOMPLETE / max(has_holes.sum(), 1))
    is_kept = rng.random(len(has_holes)) < share
    rows = rows.scaled(is_kept)
    has_holes = has_holes[is_kept]
    repeats = np.maximum(rows.repeats[has_holes], 1)
    n = np.ceil(repeats * min(_N_COMPLETED / max(repeats.sum(), 1), _MOST_COMPLETIONS))
    sizes = np.ones(len(has_holes), np.int64)
    sizes[has_holes] = np.maximum(n, _LEAST_COMPLETIONS)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    codes = rows.codes[owners].clip(0)
    codes[has_holes[owners]] = _completions(
        layout, mixture, rows.codes[has_holes], sizes[has_holes], rng
    )
    return rows, codes, owners


def _chosen(
    likelihood: _Likelihood,
    rows: BinnedRows,
    trial: _Points,
    judged: _Points,
    rng: np.random.Generator,
) -> tuple[float, _Fit] | None:
    """The ridge, and a fit to start from. Fits see `trial` draws, and are `judged` on others."""
    n_copies = np.clip(np.rint(rows.repeats), 1, 1e15).astype(np.int64)
    folds = rng.multinomial(n_copies, [1 / _N_FOLDS] * _N_FOLDS).T * (rows.weights / n_copies)
    folds = folds[: math.ceil(_ENOUGH_HELD_OUT * _N_FOLDS / rows.weights.sum())]
    total = max(folds.sum(), 1)

    def tried(ridge: float, starts: list[_Fit]) -> tuple[float, float, list[_Fit]]:
        """The mean gain of the rows that are held out and of the others; and each fold's fit."""
        fits = [
            likelihood.maximised(rows.weights - held, trial, ridge, start, _N_TRIAL_STEPS)
            for held, start in zip(folds, starts, strict=True)
        ]
        gains = [likelihood.gains(fit, judged) for fit in fits]
        own = np.average(gains, weights=rows.weights - folds)
        return np.sum(folds * gains) / total, own, fits

    d = trial.z.shape[1]
    fits = [_Fit(np.zeros(d * d + d + trial.groups.shape[1]), logit(_MEANS[0]), _MEANS[0])] * len(
        folds
    )
    best = 0.0
    gain = 0.0
    ridge = None
    for weaker in _RIDGES:
        found, own, others = tried(weaker, fits)
        still_flattens = ridge is None or ridge > _HARMLESS * rows.weights.sum()
        if found < best - _FOR_EFFECTS * still_flattens or own > found + _MOST_MEMORISED:
            break
        ridge = weaker
        gain = found
        fits = others
        best = max(best, gain)
    if ridge is None:
        return None
    if gain > 2 * _FOR_TIME:
        found, _, others = tried(ridge, [fit._replace(mean=_MEANS[1]) for fit in fits])
        fits = others if found > gain + _FOR_TIME else fits
    return ridge, fits[0]
