"""Independent bits, given that they obey rules: one pass with a weight on each literal."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from skpsdd.circuit.kernels.descent import descend
from skpsdd.circuit.kernels.flows import odds_pass, propagate
from skpsdd.circuit.queries.conditioning import normalised_member
from skpsdd.circuit.weighted import WeightedGraph


class IndependentBits:
    """`support` has the rules, and weights of 1. `odds`, the exp of the `logits`, are used up.

    Attributes
    ----------
    log_mass : ndarray of shape (n_rows,)
        The log-probability that the bits obey the rules.
    means : ndarray of shape (n_rows, n_features)
        Those of the bits, given that they do. With `as_shifts`, how far they lie below the bits'
        own chances.
    tiny : ndarray
        The rows whose mass is 0, or too small for floats.
    """

    def __init__(
        self, support: WeightedGraph, logits: np.ndarray, odds: np.ndarray, as_shifts: bool
    ) -> None:
        self._support = support
        self.logits = logits
        self.log_mass = np.empty(len(logits))
        self.means = odds
        odds_pass(support.graph.tape, odds, self.log_mass, as_shifts)
        self.tiny = np.flatnonzero(self.log_mass == -np.inf)
        for row, member, log_mass in self._own_circuits():
            self.log_mass[row] = log_mass
            means = propagate(member, self._possible(row), marginals=True).marginals[0]
            self.means[row] = expit(logits[row]) - means if as_shifts else means

    def _own_circuits(self) -> Iterator[tuple[int, WeightedGraph, float]]:
        """For each row whose mass is lost to floats: its distribution, and its log-mass."""
        graph = self._support.graph
        for row in self.tiny.tolist():
            logs = np.zeros(graph.n_nodes)
            logits = self.logits[row].astype(np.float64)
            logs[: graph.unit] = -np.logaddexp(0, np.c_[logits, -logits]).ravel()
            member = WeightedGraph(graph, logs[graph.prime] + logs[graph.sub])
            yield row, *normalised_member(member, self._possible(row)[0])

    def _possible(self, row: int) -> np.ndarray:
        """A weight of 1 on each literal that the row's logits allow."""
        logits = self.logits[row]
        return np.c_[logits < np.inf, logits > -np.inf][None].astype(np.float64)

    def completions(self, seeds: np.ndarray | None = None) -> np.ndarray:
        """(n_rows, n, n_features): a draw for each of the `seeds` (n_rows, n), or the likeliest."""
        n_rows, n_features = self.logits.shape
        n = 1 if seeds is None else seeds.shape[1]
        seeds = np.zeros((n_rows, 0), np.int64) if seeds is None else seeds
        literals = expit(np.stack([-self.logits, self.logits], axis=2))
        literals[self.tiny] = 1
        rows = np.arange(n_rows).repeat(n)
        found = descend(self._support, literals, rows, seeds.ravel()).reshape(n_rows, n, n_features)
        for row, member, _ in self._own_circuits():
            found[row] = descend(member, self._possible(row), rows[:n], seeds[row])
        return found
