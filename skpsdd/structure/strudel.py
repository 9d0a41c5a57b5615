"""Strudel (Dang, Vergari and Van den Broeck, 2020): splits by edge flow and mutual information."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from skpsdd.circuit.circuit import Circuit
from skpsdd.circuit.likelihood import posterior
from skpsdd.circuit.rows import Rows
from skpsdd.circuit.shrinkage import preference
from skpsdd.structure.bisection import cluster_labels
from skpsdd.structure.dependence import mutual_information
from skpsdd.structure.growing import GrowingCircuit, trace
from skpsdd.structure.smoothing import USUAL_ALPHA, Counted, Shrunk, best_alpha, shrunk

_MAX_EM_STEPS, _EM_PATIENCE = 100, 3


def splits(growing: GrowingCircuit, depth: int) -> Iterator[None]:
    """Split the element of most flow (eFlow) on its column of most mutual information (vMI).

    Nodes down to `depth` levels below the element are copied for each value of the column.
    """
    order, (first, size) = growing.vtree.order, growing.vtree._spans()
    is_open = np.zeros(0, np.bool_)
    while True:
        is_open = np.r_[is_open, np.array(growing.sub[len(is_open) :]) != growing.unit]
        element = int(np.argmax(np.where(is_open, growing.flow, -1.0)))
        if not is_open[element] or growing.flow[element] <= 0:
            return
        is_open[element] = False
        vnode, rows = growing.vnode_of(element), growing.rows_through(element)
        scope = order[first[vnode] : first[vnode] + size[vnode]]
        cells = growing.cells[rows][:, scope]
        varies = cells.any(axis=0) & ~cells.all(axis=0)
        if varies.sum() > 1:
            flow = Rows.from_cells(cells[:, varies], growing.weights[rows])
            column = scope[varies][mutual_information(flow, 0.0).sum(axis=1).argmax()]
            growing.split(element, int(column), growing.under(vnode, depth))
            yield


def shared_mixture(
    counted: Counted,
    training: Rows,
    held_out: Rows,
    n_components: int,
    alpha: float | None,
    tol: float,
    rng: np.random.Generator,
) -> tuple[list[Shrunk], np.ndarray]:
    """Components with the structure of `counted`, and their weights, by EM from a clustering.

    All components share the rows' flows, so each half of a step is one sparse product. EM stops
    when `held_out` no longer gains, and a last step takes in those rows too.
    """
    prior = counted.circuit
    flows, held_flows = (_flows(prior, rows) for rows in (training, held_out))

    def maximise(
        counts: np.ndarray, totals: np.ndarray, strength: float
    ) -> tuple[list, np.ndarray]:
        components = [shrunk(prior, row, strength) for row in counts]
        return components, (totals + 1) / (totals + 1).sum()

    def expect(flows: csr_array, components: list[Shrunk], weights: np.ndarray) -> tuple:
        log_weights = np.stack([part.circuit._log_weight for part in components], axis=1)
        return posterior((flows @ log_weights).T, weights)

    shares = np.eye(n_components)[:, cluster_labels(training, n_components, rng)]
    strength = alpha or best_alpha([counted])
    best_score, failures = -np.inf, 0
    for _ in range(_MAX_EM_STEPS):
        shares *= training.weights
        counts, totals = shares @ flows, shares.sum(axis=1)
        trials = []
        for factor in (1, 0.5, 2) if alpha is None else (1,):
            mixture = maximise(counts, totals, strength * factor)
            scores, held_shares = expect(held_flows, *mixture)
            score = scores @ held_out.weights + preference(strength * factor, USUAL_ALPHA)
            trials.append((score, strength * factor, mixture, held_shares))
        score, strength, mixture, held_shares = max(trials, key=lambda trial: trial[0])
        failures += 1
        if score > best_score + tol * held_out.total:
            held_shares *= held_out.weights
            best = counts + held_shares @ held_flows, totals + held_shares.sum(axis=1), strength
            best_score, failures = score, 0
        if failures == _EM_PATIENCE:
            break
        shares = expect(flows, *mixture)[1]
    return maximise(*best)


def _flows(circuit: Circuit, rows: Rows) -> csr_array:
    """Shape (n_rows, n_elements): 1 where a row takes an element."""
    graph = circuit._graph
    elements = trace(circuit, rows).T - graph.unit
    taken = elements >= 0
    bounds = np.r_[0, np.cumsum(taken.sum(axis=1))]
    shape = (len(rows), len(graph.prime))
    return csr_array((np.ones(bounds[-1]), elements[taken], bounds), shape=shape)
