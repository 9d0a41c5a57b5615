"""Closed-form parameters: counts of rows through elements, smoothed and normalised."""

import numpy as np

from skpsdd.circuit.circuit import Circuit
from skpsdd.circuit.flows import propagate
from skpsdd.circuit.paths import path_counts
from skpsdd.circuit.rows import Rows


def element_counts(circuit: Circuit, rows: Rows, weights: np.ndarray | None = None) -> np.ndarray:
    """The weight of the rows through each element; the expected weight where that is hidden.

    `weights` replaces the rows' own. Every row must have a positive probability.
    """
    weights = rows.weights if weights is None else weights
    if circuit.deterministic and rows.is_complete:
        return path_counts(circuit._graph, circuit._detours, rows, weights)
    counts = np.zeros(len(circuit._log_weight))
    for block in rows.reweighted(weights).blocks():
        cells, weights = block.cells(), block.weights
        counts += propagate(circuit._graph, circuit._log_weight, cells, row_weights=weights).counts
    return counts


def laplace(circuit: Circuit, alpha: float) -> np.ndarray:
    """`alpha` pseudo-counts for each node, shared equally among its elements."""
    graph = circuit._graph
    return alpha / np.diff(graph.start)[graph.owner]


def estimate(circuit: Circuit, counts: np.ndarray) -> Circuit:
    """The circuit whose weights are in proportion to `counts`, pseudo-counts included."""
    counts = np.maximum(counts, 1e-300)  # No prior is so small that it rules out a valid row.
    return circuit._with_weights(np.log(counts) - np.log(circuit._graph.node_sums(counts)))
