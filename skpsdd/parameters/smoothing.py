"""The prior strength: how far to shrink counts toward a prior, judged by held-out counts."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize_scalar

from skpsdd.data.rows import Rows

# Where few rows are held out, the choice stays near one of these. The ensemble's max-entropy prior
# already fits the columns, and so deserves more trust than a baseline's.
STRONG, WEAK = 10.0, 2.0
_BOUNDS = np.log([0.01, 1e5])

# The weight of the ones (n_clusters, n_features), and of all rows (n_clusters, 1).
Sums = tuple[np.ndarray, np.ndarray]


def column_sums(rows: Rows, responsibilities: np.ndarray | None = None) -> Sums:
    weights = rows.weights[None] if responsibilities is None else responsibilities * rows.weights
    return rows.sums(weights.T).T, weights.sum(axis=1, keepdims=True)


def shrink(sums: Sums, prior: np.ndarray, strength: float) -> np.ndarray:
    """Column means, with `strength` pseudo-rows that have the means `prior`."""
    return (sums[0] + strength * prior) / (sums[1] + strength)


class HeldOut(NamedTuple):
    """Outcomes that were `seen` so many times of `total` in training, and `held` times outside."""

    seen: np.ndarray
    total: np.ndarray
    prior: np.ndarray
    held: np.ndarray

    @classmethod
    def of(cls, seen: np.ndarray, total: np.ndarray, prior: np.ndarray, held: np.ndarray) -> Self:
        """Only the outcomes whose score the strength can change."""
        kept = (held > 1e-6) & (prior > 0) & (prior < 1)
        return cls(seen[kept], total[kept], prior[kept], held[kept])

    @classmethod
    def of_columns(cls, training: Sums, held_out: Sums, prior: np.ndarray) -> Self:
        """Both values of each column."""
        seen, held = (np.stack([ones, n - ones]).clip(0) for ones, n in (training, held_out))
        priors = np.broadcast_to(np.stack([prior, 1 - prior])[:, None], seen.shape)
        return cls.of(seen, np.broadcast_to(training[1], seen.shape), priors, held)

    def score(self, strength: float) -> float:
        """The held-out log-likelihood of ``(seen + strength * prior) / (total + strength)``."""
        estimates = (self.seen + strength * self.prior) / (self.total + strength)
        return np.sum(self.held * np.log(estimates + 1e-300))


def best_strength(parts: Iterable[HeldOut], usual: float = STRONG) -> float:
    """The pseudo-counts that predict best, under a weak preference for the `usual`."""
    arrays = [np.concatenate(column) for column in zip(*parts, strict=True)]
    if not arrays or not len(arrays[0]):
        return usual
    outcomes = HeldOut(*arrays)

    def loss(log_strength: float) -> float:
        distance = log_strength - np.log(usual)
        penalty = distance**2 / (1 if distance < 0 else 8)  # Too little smoothing does most harm.
        return penalty - outcomes.score(np.exp(log_strength))

    return float(np.exp(minimize_scalar(loss, bounds=_BOUNDS, options={"xatol": 0.1}).x))
