"""Weighing a classifier's evidence on labels against a density over them.

With z the log-odds that a row's features add to each label, ``p(y | x) ∝ p(y) exp(z · y)``. A
classifier suggests z, but counts the same features again for every related label. A calibration
is a linear map from its suggestion to z, fitted by conditional likelihood, which is concave.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from skpsdd.circuit.kernels.flows import propagate
from skpsdd.circuit.queries.likelihood import log_likelihood, posterior
from skpsdd.circuit.weighted import Mixture

# Standard deviations of Gaussian priors on how far a label departs from what all labels share.
# Wider ones follow a large held-out set better, and overfit a small one.
_SCALE_SPREAD, _OFFSET_SPREAD, _CROSS_SPREAD = 0.15, 0.5, 0.2
_MAX_CROSSED_LABELS = 1000  # Cross terms take memory in the square of the number of labels.
_SHARED_STEPS, _OWN_STEPS = 8, 30  # Each costs a pass over the held-out rows; more gain little.


class Calibration(NamedTuple):
    """``z = scale * suggested + suggested @ cross + offset``. An empty `cross` stands for 0."""

    scale: np.ndarray
    offset: np.ndarray
    cross: np.ndarray

    @classmethod
    def shared(cls, n_labels: int, scale: float = 1.0, offset: float = 0.0) -> Self:
        return cls(np.full(n_labels, scale), np.full(n_labels, offset), np.zeros((0, 0)))

    def apply(self, suggested: np.ndarray) -> np.ndarray:
        log_odds = self.scale * suggested + self.offset
        return log_odds + suggested @ self.cross if self.cross.size else log_odds


class Fold(NamedTuple):
    """Rows that neither the `density` nor the classifier has seen."""

    density: Mixture
    suggested: np.ndarray  # (n_rows, n_labels)
    labels: np.ndarray  # int8
    weights: np.ndarray


def as_evidence(log_odds: np.ndarray) -> np.ndarray:
    """Weights on the literals whose ratio is ``exp(log_odds)``, the larger of each pair being 1."""
    log_odds = log_odds.clip(-700, 700)  # No weight may underflow to 0, which would be a rule.
    return np.exp(np.minimum(np.stack([-log_odds, log_odds], axis=2), 0))


def temper(folds: Sequence[Fold]) -> tuple[Calibration, float]:
    """One scale and one offset for all labels, and the held-out log-likelihood that they reach."""
    n_labels = folds[0].labels.shape[1]

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = _loss(folds, Calibration.shared(n_labels, 1 + point[0], point[1]))
        return loss, np.array([slope.scale.sum(), slope.offset.sum()])

    point, loss = _minimize(objective, np.array([-0.5, 0]), folds, _SHARED_STEPS)
    prior = sum(fold.weights @ log_likelihood(fold.density, fold.labels) for fold in folds)
    return Calibration.shared(n_labels, 1 + point[0], point[1]), prior - loss


def refine(folds: Sequence[Fold], shared: Calibration) -> Calibration:
    """A scale and an offset for each label, and a term for each pair, shrunk toward `shared`."""
    n = len(shared.scale)
    n_crossed = n if n <= _MAX_CROSSED_LABELS else 0
    cross_spread = _CROSS_SPREAD / np.sqrt(n)  # So that their sum has the same spread for any n.
    # Cross terms act on departures from the mean, and so do not move the offsets.
    mean = np.vstack([fold.suggested for fold in folds]).mean(axis=0)[:n_crossed]

    def calibration(point: np.ndarray) -> Calibration:
        cross = cross_spread * point[2 * n :].reshape(n_crossed, n_crossed)
        offset = shared.offset + _OFFSET_SPREAD * point[n : 2 * n]
        offset[:n_crossed] -= mean @ cross
        return Calibration(shared.scale + _SCALE_SPREAD * point[:n], offset, cross)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = _loss(folds, calibration(point))
        cross = cross_spread * (slope.cross - np.outer(mean, slope.offset[:n_crossed]))
        return loss, np.r_[
            _SCALE_SPREAD * slope.scale, _OFFSET_SPREAD * slope.offset, cross.ravel()
        ]

    return calibration(_minimize(objective, np.zeros(2 * n + n_crossed**2), folds, _OWN_STEPS)[0])


def _minimize(
    objective: Callable, start: np.ndarray, folds: Sequence[Fold], n_steps: int
) -> tuple[np.ndarray, float]:
    """The least of `objective` plus a standard Gaussian prior: its place, and its value."""
    total = sum(fold.weights.sum() for fold in folds)

    def for_each_row(point: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = objective(point)
        return (loss + point @ point / 2) / total, (gradient + point) / total

    options = {"maxiter": n_steps, "ftol": 1e-4}
    result = minimize(for_each_row, start, jac=True, method="L-BFGS-B", options=options)
    return result.x, result.fun * total


def _loss(folds: Sequence[Fold], calibration: Calibration) -> tuple[float, Calibration]:
    """The sum of ``log p(y) - log p(y | x)`` over the rows, and its gradient."""
    loss, (scale, offset, cross) = 0.0, map(np.zeros_like, calibration)
    for density, suggested, labels, weights in folds:
        log_odds = calibration.apply(suggested)
        evidence = as_evidence(log_odds)
        passes = [propagate(member, evidence, marginals=True) for member in density.members]
        scores, responsibilities = posterior(np.array([p.scores for p in passes]), density.weights)
        loss += weights @ (scores + (np.maximum(log_odds, 0) - log_odds * labels).sum(axis=1))
        means = sum(r[:, None] * p.marginals for r, p in zip(responsibilities, passes, strict=True))
        errors = weights[:, None] * (means - labels)
        scale += (errors * suggested).sum(axis=0)
        offset += errors.sum(axis=0)
        if cross.size:
            cross += suggested.T @ errors
    return loss, Calibration(scale, offset, cross)
