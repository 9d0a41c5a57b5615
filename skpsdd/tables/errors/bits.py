"""Odd rows and wrong cells among bits, each of which may have been flipped."""

import numpy as np

from skpsdd.base.noise import CommonNoise
from skpsdd.circuit.queries.completion import sample
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import MISSING, literal_weights
from skpsdd.tables.errors.cells import Verdict
from skpsdd.tables.errors.rows import LEAST_WEIGHT, N_COMPLETIONS


def bit_scores(mixture: Mixture, cells: np.ndarray) -> np.ndarray:
    """As `row_scores`."""
    literals = np.maximum(literal_weights(cells), LEAST_WEIGHT)
    scores, rows = log_likelihood(mixture, literals), (cells == MISSING).any(axis=1)
    if rows.any():
        n = N_COMPLETIONS
        drawn = sample(mixture, literals[rows], CommonNoise(n), n)
        scores[rows] = log_likelihood(mixture, drawn).reshape(-1, n).mean(axis=1)
    return scores


class Bits:
    """As `Cells`. The two causes are a 1 that became 0, and a 0 that became 1."""

    def __init__(self, mixture: Mixture, cells: np.ndarray) -> None:
        self.mixture, self.cells = mixture, cells
        self.contexts = np.zeros((0, 0, 2))

    def _weights(self, rates: np.ndarray) -> np.ndarray:
        """The chance of each cell, if it should be 0 and if it should be 1."""
        lost, gained = rates.T
        of_zero, of_one = np.c_[1 - gained, lost], np.c_[gained, 1 - lost]
        weights = np.where(self.cells[..., None] == 1, of_one, of_zero)
        return np.where(self.cells[..., None] == MISSING, 1, weights)

    def look(self, rates: np.ndarray) -> None:
        weights = self._weights(rates)
        ones = marginals(self.mixture, weights)
        self.contexts = np.stack([1 - ones, ones], axis=2) / weights

    def _ones(self, rates: np.ndarray) -> np.ndarray:
        joint = self.contexts * self._weights(rates)
        return joint[..., 1] / joint.sum(axis=2)

    def causes(self, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ones, is_filled = self._ones(rates), self.cells != MISSING
        found = [
            (ones * (self.cells == 0)).sum(axis=0),
            ((1 - ones) * (self.cells == 1)).sum(axis=0),
        ]
        possible = [(ones * is_filled).sum(axis=0), ((1 - ones) * is_filled).sum(axis=0)]
        return np.transpose(found), np.transpose(possible)

    def verdict(self, rates: np.ndarray) -> Verdict:
        ones, is_hole = self._ones(rates), self.cells == MISSING
        best = np.where(is_hole, ones > 0.5, self.cells == 0)
        sure = np.where(best, ones, 1 - ones)
        return Verdict(sure * ~is_hole, best.astype(np.float64), sure)
