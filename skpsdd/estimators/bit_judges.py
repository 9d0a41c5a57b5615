"""Odd rows and wrong cells among bits, each of which may have been flipped."""

from typing import Any

import numpy as np

from skpsdd.base.noise import CommonNoise
from skpsdd.circuit.queries.completion import sample
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import MISSING, literal_weights
from skpsdd.data.columns import column_labels
from skpsdd.tables.cleaning.cells import Verdict
from skpsdd.tables.cleaning.rows import N_COMPLETIONS
from skpsdd.tables.discover.checking import read_plainly
from skpsdd.tables.domain.regions import LEAST_WEIGHT


def bit_scores(mixture: Mixture, cells: np.ndarray) -> np.ndarray:
    """As `row_scores`."""
    literals = np.maximum(literal_weights(cells), LEAST_WEIGHT)
    scores = log_likelihood(mixture, literals)
    rows = (cells == MISSING).any(axis=1)
    if rows.any():
        n = N_COMPLETIONS
        drawn = sample(mixture, literals[rows], CommonNoise(n), n)
        scores[rows] = log_likelihood(mixture, drawn).reshape(-1, n).mean(axis=1)
    return scores


class BitErrors:
    """As `CellErrors`. The two causes are a 1 that became 0, and a 0 that became 1."""

    def __init__(self, mixture: Mixture, cells: np.ndarray) -> None:
        self.mixture = mixture
        self.cells = cells
        self.contexts = np.zeros((0, 0, 2))

    def _weights(self, rates: np.ndarray) -> np.ndarray:
        """The chance of each cell, if it should be 0 and if it should be 1."""
        lost, gained = rates.T
        of_zero = np.c_[1 - gained, lost]
        of_one = np.c_[gained, 1 - lost]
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
        ones = self._ones(rates)
        is_filled = self.cells != MISSING
        found = [
            (ones * (self.cells == 0)).sum(axis=0),
            ((1 - ones) * (self.cells == 1)).sum(axis=0),
        ]
        possible = [(ones * is_filled).sum(axis=0), ((1 - ones) * is_filled).sum(axis=0)]
        return np.transpose(found), np.transpose(possible)

    def verdict(self, rates: np.ndarray) -> Verdict:
        ones = self._ones(rates)
        is_hole = self.cells == MISSING
        best = np.where(is_hole, ones > 0.5, self.cells == 0)
        sure = np.where(best, ones, 1 - ones)
        return Verdict(sure * ~is_hole, best.astype(np.float64), sure)


class BitJudges:
    """As `Judges`."""

    first_rates = np.array([0.005, 0.001])
    is_doubted = np.zeros(2, np.bool_)

    def __init__(self, densities: list, table: Any) -> None:
        self.densities = densities
        self.n_bits = table.shape[1]
        self.values = np.concatenate(list(densities[0]._blocks(table)))

    def set_aside_moved(self) -> np.ndarray:
        return np.zeros(self.values.shape, np.bool_)

    def scores_of_draws(self, n: int) -> np.ndarray:
        mixture, nothing = self.densities[0]._mixture(), np.full((1, self.n_bits), MISSING, np.int8)
        return bit_scores(mixture, sample(mixture, nothing, np.random.default_rng(0), n))

    def scores(self, fold: int, rows: np.ndarray) -> np.ndarray:
        return bit_scores(self.densities[fold]._mixture(), self.values[rows])

    def block(self, fold: int, rows: np.ndarray) -> BitErrors:
        return BitErrors(self.densities[fold]._mixture(), self.values[rows])

    def broken(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        if not len(values):
            return np.zeros(0, np.bool_)
        return self.densities[0]._broken(np.where(values == MISSING, np.nan, values))

    def written(self, X: Any, table: Any, values: np.ndarray, changed: np.ndarray) -> Any:
        if column_labels(X):
            return read_plainly(X)[0].overwrite(X, values, changed)
        result = table.tolil() if hasattr(table, "tolil") else table.copy()
        result[changed.nonzero()] = values[changed]
        return result.asformat(table.format) if hasattr(table, "tolil") else result
