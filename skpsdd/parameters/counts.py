"""Closed-form parameters: counts of rows through elements, smoothed and normalised."""

from typing import NamedTuple, Self

import numpy as np

from skpsdd.circuit.graph import Graph
from skpsdd.circuit.kernels.flows import propagate
from skpsdd.circuit.kernels.paths import path_counts
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.rows import Rows
from skpsdd.parameters.smoothing import HeldOut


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
    return 1 / np.diff(graph.start)[graph.owner]


def estimate(graph: Graph, counts: np.ndarray) -> WeightedGraph:
    """Weights in proportion to `counts`, pseudo-counts included."""
    counts = np.maximum(counts, 1e-300)  # No prior is so small that it rules out a valid row.
    return WeightedGraph(graph, np.log(counts / graph.node_sums(counts)))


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
