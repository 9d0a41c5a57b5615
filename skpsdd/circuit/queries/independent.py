"""Independent bits, given that they obey rules: one pass with a weight on each literal."""

from collections.abc import Iterator

import numpy as np

from skpsdd.circuit.kernels.descent import descend
from skpsdd.circuit.kernels.flows import propagate
from skpsdd.circuit.queries.conditioning import normalised_member
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.cells import MISSING

# A weight near e**-700 is lost to floats. It cannot matter to a row that has more mass than this.
_LEAST_LOG_WEIGHT, _SAFE_LOG_MASS = -700.0, -600.0


class IndependentBits:
    """`support` has the rules and weights of 1. Each row has `logits`, and `cells` that are fixed.

    Attributes
    ----------
    log_mass : ndarray of shape (n_rows,)
        The log-probability that the free bits obey the rules.
    means : ndarray of shape (n_rows, n_features)
        Those of the bits, given that they do.
    chances : ndarray of shape (n_rows, n_features)
        And without the rules.
    """

    def __init__(self, support: WeightedGraph, logits: np.ndarray, cells: np.ndarray) -> None:
        self._support = support
        is_fixed = cells != MISSING
        self.logits = np.where(is_fixed, np.where(cells == 1, np.inf, -np.inf), logits)
        sizes = np.abs(self.logits)
        is_extreme = (sizes > -_LEAST_LOG_WEIGHT) & (sizes < np.inf)
        odds = np.exp(np.where(is_extreme, _LEAST_LOG_WEIGHT, -sizes))
        # Each literal has its own formula, since 1 less the other's weight would round to 0.
        likelier = 1 / (1 + odds)
        self._literals = np.empty((*logits.shape, 2))
        self._literals[..., 0] = np.where(self.logits > 0, odds, 1) * likelier
        self._literals[..., 1] = np.where(self.logits > 0, 1, odds) * likelier
        self.chances = self._literals[..., 1]
        self.log_mass, self.means, _ = propagate(support, self._literals, marginals=True)
        is_unsafe = (self.log_mass < _SAFE_LOG_MASS) & (self.log_mass > -np.inf)
        self._extreme = np.flatnonzero(is_unsafe & is_extreme.any(axis=1))
        for row, member, log_mass in self._own_circuits():
            self.log_mass[row] = log_mass
            self.means[row] = propagate(member, self._open(row), marginals=True).marginals

    def _own_circuits(self) -> Iterator[tuple[int, WeightedGraph, float]]:
        """For each row with logits beyond floats, its distribution as a circuit, and its mass."""
        graph = self._support.graph
        for row in self._extreme.tolist():
            logits = np.where(np.isinf(self.logits[row]), 0, self.logits[row])
            logs = np.zeros(graph.n_nodes)
            logs[: graph.unit] = -np.logaddexp(0, np.c_[logits, -logits]).ravel()
            logs[: graph.unit] *= np.isfinite(self.logits[row]).repeat(2)
            member = WeightedGraph(graph, logs[graph.prime] + logs[graph.sub])
            yield row, *normalised_member(member, self._open(row)[0])

    def _open(self, row: int) -> np.ndarray:
        """A weight of 1 on each literal that is possible."""
        return (self._literals[[row]] > 0).astype(np.float64)

    def completions(self, seeds: np.ndarray | None = None) -> np.ndarray:
        """(n_rows, n, n_features): a draw for each of the `seeds` (n_rows, n), or the likeliest."""
        n_rows, n_features = self.logits.shape
        n = 1 if seeds is None else seeds.shape[1]
        seeds = np.zeros((n_rows, 0), np.int64) if seeds is None else seeds
        rows = np.arange(n_rows).repeat(n)
        found = descend(self._support, self._literals, rows, seeds.ravel())
        found = found.reshape(n_rows, n, n_features)
        for row, member, _ in self._own_circuits():
            found[row] = descend(member, self._open(row), rows[:n], seeds[row])
        return found
