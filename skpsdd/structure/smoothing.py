"""The parameters of a baseline's circuit: its counts, shrunk toward the weights that it has."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skpsdd.circuit.circuit import Circuit
from skpsdd.circuit.parameters import element_counts, estimate
from skpsdd.circuit.rows import Rows
from skpsdd.circuit.shrinkage import Evidence, preference

USUAL_ALPHA = 2.0
_STRENGTHS = 2.0 ** np.arange(-6, 13)


class Shrunk(NamedTuple):
    circuit: Circuit
    pseudo_counts: np.ndarray
    alpha: float


class Counted(NamedTuple):
    """A circuit whose weights are a prior, with the weight of the rows through each element."""

    circuit: Circuit
    training: np.ndarray
    held_out: np.ndarray

    @classmethod
    def of(cls, circuit: Circuit, training: Rows, held_out: Rows) -> "Counted":
        return cls(circuit, element_counts(circuit, training), element_counts(circuit, held_out))

    def scores(self, strengths: np.ndarray = _STRENGTHS) -> np.ndarray:
        """The log-likelihood of the held-out rows when the training counts are so shrunk."""
        totals, prior = self.circuit._graph.node_sums(self.training), self.circuit._log_weight
        evidence = Evidence(self.training, totals, np.exp(prior), self.held_out).informative()
        return np.array([evidence.score(strength) for strength in strengths])

    def fitted(self, alpha: float | None) -> Shrunk:
        """The circuit estimated from both kinds of rows."""
        return shrunk(self.circuit, self.training + self.held_out, alpha or best_alpha([self]))


def shrunk(prior: Circuit, counts: np.ndarray, alpha: float) -> Shrunk:
    """Estimate with `alpha` pseudo-counts for each node, shared as the weights of `prior` are."""
    pseudo_counts = alpha * np.exp(prior._log_weight)
    return Shrunk(estimate(prior, counts + pseudo_counts), pseudo_counts, alpha)


def best_alpha(folds: Iterable[Counted]) -> float:
    """The pseudo-counts that predict the held-out rows best."""
    scores = sum((fold.scores() for fold in folds), preference(_STRENGTHS, USUAL_ALPHA))
    return float(_STRENGTHS[np.argmax(scores)])


def few_folds(rows: Rows, rng: np.random.Generator) -> list[tuple[Rows, Rows]]:
    """Five folds, or as few of them as hold out a thousand rows."""
    return rows.folds(5, rng)[: math.ceil(min(5000 / rows.total, 5))]
