"""Closed-form parameters: counts of rows through elements, smoothed and normalised."""

from typing import NamedTuple, Self

import numpy as np

from skpsdd.base.jit import kernel
from skpsdd.circuit.graph import Graph
from skpsdd.circuit.kernels.flows import propagate
from skpsdd.circuit.kernels.paths import path_counts
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.rows import Rows
from skpsdd.parameters.smoothing import HeldOut

_LEAST_COUNT = 1e-300  # No prior is so small that it rules out a valid row.


def element_counts(member: WeightedGraph, rows: Rows) -> np.ndarray:
    """The weight of the rows through each element; the expected weight where that is hidden.

    Every row must have a positive probability.
    """
    if member.graph.deterministic and rows.is_complete:
        return path_counts(member, rows)
    counts = np.zeros(len(member.log_weight))
    for block in rows.blocks():
        counts += propagate(member, block.cells(), row_weights=block.weights).counts
    return counts


def laplace(graph: Graph) -> np.ndarray:
    """The prior that gives a node's elements equal weights."""
    return 1 / graph.node_sums(np.ones(len(graph.prime)))


def estimate(graph: Graph, counts: np.ndarray) -> WeightedGraph:
    """Weights in proportion to `counts`, pseudo-counts included."""
    log_weight = np.zeros(len(counts))
    _log_fractions(graph.start, counts, log_weight)
    return WeightedGraph(graph, log_weight)


@kernel
def _log_fractions(start: np.ndarray, counts: np.ndarray, log_weight: np.ndarray) -> None:
    for node in range(len(start) - 1):
        begin, end, total = np.uint32(start[node]), np.uint32(start[node + 1]), 0.0
        if end > begin + 1:
            for e in range(begin, end):
                total += max(counts[e], _LEAST_COUNT)
            for e in range(begin, end):
                log_weight[e] = np.log(max(max(counts[e], _LEAST_COUNT) / total, 5e-324))


class Counted(NamedTuple):
    """Each element's weight under a `prior`, and its counts of `training` and `held` rows."""

    graph: Graph
    prior: np.ndarray
    training: np.ndarray
    held: np.ndarray

    @classmethod
    def of(cls, prior: WeightedGraph, training: Rows, held: Rows) -> Self:
        counts = element_counts(prior, training), element_counts(prior, held)
        return cls(prior.graph, np.exp(prior.log_weight), *counts)

    def held_out(self) -> HeldOut:
        """What `best_strength` chooses alpha on."""
        return HeldOut.of(self.training, self.graph.node_sums(self.training), self.prior, self.held)

    def estimate(self, alpha: float) -> WeightedGraph:
        """From both kinds of rows, and `alpha` pseudo-counts for each node."""
        return estimate(self.graph, self.training + self.held + alpha * self.prior)
