"""How far to shrink counts toward a prior, judged by held-out counts."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

_BOUNDS = np.log([0.01, 1e5])
_USUAL = 10.0


class Evidence(NamedTuple):
    """Outcomes that were `seen` so many times of `total` in training, and `held` times outside."""

    seen: np.ndarray
    total: np.ndarray
    prior: np.ndarray
    held: np.ndarray

    @classmethod
    def of_columns(cls, sums: Sequence[tuple], prior: np.ndarray) -> "Evidence":
        """Both values of each column, from the (ones, total) of training and held-out rows."""
        seen, held = (np.stack([ones, total - ones]).clip(0) for ones, total in sums)
        priors = np.broadcast_to(np.stack([prior, 1 - prior])[:, None], seen.shape)
        return cls(seen, np.broadcast_to(sums[0][1], seen.shape), priors, held).informative()

    def informative(self) -> "Evidence":
        kept = (self.held > 1e-6) & (self.prior > 0) & (self.prior < 1)
        return Evidence(*(array[kept] for array in self))

    def score(self, strength: float) -> float:
        """The held-out log-likelihood of ``(seen + strength * prior) / (total + strength)``."""
        estimates = (self.seen + strength * self.prior) / (self.total + strength)
        return np.sum(self.held * np.log(estimates + 1e-300))


def preference(strength: Any, usual: float) -> Any:
    """A log-prior that decides where few rows are held out. It fears too little smoothing most."""
    return -(np.log(strength / usual) ** 2) / np.where(strength < usual, 1, 8)


def best_strength(parts: Iterable[Evidence]) -> float:
    """The pseudo-counts that predict best."""
    arrays = [np.concatenate(column) for column in zip(*parts, strict=True)]
    if not arrays or not len(arrays[0]):
        return _USUAL
    evidence = Evidence(*arrays)

    def loss(log_strength: float) -> float:
        strength = np.exp(log_strength)
        return -(evidence.score(strength) + preference(strength, _USUAL))

    return float(np.exp(minimize_scalar(loss, bounds=_BOUNDS, options={"xatol": 0.1}).x))
