"""The distribution of most entropy on a circuit's support that has given column means.

It is ``p(x) ∝ exp(tilt · x)``, and a deterministic circuit holds it exactly: each element's
weight is in proportion to its weighted model count.
"""

import numpy as np

from skpsdd._jit import kernel
from skpsdd.circuit.circuit import Circuit
from skpsdd.circuit.flows import propagate
from skpsdd.circuit.graph import Graph

_TO_PRIMES, _TO_SUBS, _UP, _TILT = range(4)
_MAX_SWEEPS, _TOLERANCE = 100, 5e-3
_MAX_RATIO = 100.0


def tilted(graph: Graph, tilt: np.ndarray) -> tuple[np.ndarray, float]:
    """The weight of each element under `tilt`, and the log of the normalising constant."""
    weight = np.empty(len(graph.prime))
    return weight, _normalise(*graph.arrays, tilt, np.zeros(graph.n_nodes), weight)


def fit_maxent(circuit: Circuit, means: np.ndarray) -> Circuit:
    """`circuit`, which must have a vtree, with the weights of most entropy for these `means`."""
    weight = tilted(circuit._graph, MaxEnt(circuit).fit(means))[0]
    return circuit._with_weights(np.log(np.maximum(weight, 1e-300)))


class MaxEnt:
    """Iterative proportional fitting on one PSDD: a sweep along its vtree fits every column."""

    def __init__(self, circuit: Circuit) -> None:
        assert circuit.vtree is not None
        self.graph = graph = circuit._graph
        vtree, n = circuit.vtree, graph.n_features
        places = np.arange(graph.n_nodes) // 2
        _locate(*graph.arrays, graph.unit, vtree._parents(), places)
        elements = np.argsort(places[graph.owner], kind="stable")
        bounds = np.searchsorted(places[graph.owner][elements], np.arange(2 * n)).tolist()
        steps, stack = [], [(_TO_PRIMES, 2 * n - 2)]
        while stack:
            step, place = stack.pop()
            steps.append((step, place, bounds[place], bounds[place + 1]))
            if step == _TO_PRIMES and place < n:
                stack += [(_UP, place), (_TILT, place)]
            elif step == _TO_PRIMES:
                left, right = (_TO_PRIMES, vtree.left[place]), (_TO_PRIMES, vtree.right[place])
                stack += [(_UP, place), right, (_TO_SUBS, place), left]
        # What follows the last column's turn would change nothing.
        last = max(i for i, step in enumerate(steps) if step[0] == _TILT)
        table = np.c_[elements, graph.owner[elements], graph.prime[elements], graph.sub[elements]]
        self._plan = np.array(steps[: last + 1]), table.astype(np.uint32)

    def uniform_means(self) -> np.ndarray:
        """The column means of the uniform distribution on the support."""
        n = self.graph.n_features
        log_weight = np.log(np.maximum(tilted(self.graph, np.zeros(n))[0], 1e-300))
        unknown = np.full((1, n), -1, np.int8)
        return propagate(self.graph, log_weight, unknown, marginals=True).marginals[0].clip(0, 1)

    def fit(
        self, means: np.ndarray, start: np.ndarray | None = None, n_sweeps: int = _MAX_SWEEPS
    ) -> np.ndarray:
        """The tilt for `means`, by at most `n_sweeps` from the tilt `start`."""
        tilt = np.zeros(len(means)) if start is None else start.copy()
        means = means.clip(1e-12, 1 - 1e-12)
        for _ in range(n_sweeps):
            flow, ratio = np.zeros(self.graph.n_nodes), np.zeros(self.graph.n_nodes)
            weight = tilted(self.graph, tilt)[0]
            if _sweep(*self._plan, weight, means, tilt, flow, ratio) < _TOLERANCE:
                break
        return tilt


@kernel
def _locate(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    unit: int,
    parents: np.ndarray,
    places: np.ndarray,
) -> None:
    """Fill in the vtree node of each sum, given those of the literals."""
    for node in range(unit + 1, len(places)):
        place = places[prime[start[node]]]
        places[node] = place if sub[start[node]] == unit else parents[place]


@kernel
def _normalise(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    tilt: np.ndarray,
    log_count: np.ndarray,
    weight: np.ndarray,
) -> float:
    """Pass log weighted model counts up, from zeros, and divide each node's among its elements."""
    for column in range(len(tilt)):
        log_count[2 * column + 1] = tilt[column]
    for node in range(2 * len(tilt) + 1, len(log_count)):
        begin, end = np.uint32(start[node]), np.uint32(start[node + 1])
        top, total = -np.inf, 0.0
        for e in range(begin, end):
            weight[e] = log_count[np.uint32(prime[e])] + log_count[np.uint32(sub[e])]
            top = max(top, weight[e])
        for e in range(begin, end):
            weight[e] = 1.0 if weight[e] == top else np.exp(weight[e] - top)
            total += weight[e]
        log_count[node] = top
        if total > 1:
            log_count[node] += np.log(total)
            for e in range(begin, end):
                weight[e] /= total
    return log_count[-1]


@kernel
def _sweep(
    steps: np.ndarray,
    table: np.ndarray,
    weight: np.ndarray,
    means: np.ndarray,
    tilt: np.ndarray,
    flow: np.ndarray,
    ratio: np.ndarray,
) -> float:
    """Match each column's mean in turn, and return the largest change of a tilt.

    `table` holds (element, node, prime, sub), grouped by vtree node. `flow` is the probability of
    reaching a node under the changes so far, and `ratio` how much those below it scale its mass.
    """
    flow[-1] = ratio[2 * len(tilt)] = 1.0
    largest = 0.0
    for s in range(len(steps)):
        step, column = steps[s, 0], steps[s, 1]
        if step == _TILT:
            zero, one, change = flow[2 * column], flow[2 * column + 1], 1.0
            if min(zero, one) > 1e-200:  # Otherwise the constraint fixes the column.
                change = means[column] * zero / ((1 - means[column]) * one)
                change = min(max(change, 1 / _MAX_RATIO), _MAX_RATIO)
            ratio[2 * column] = 1 / (zero + change * one)
            ratio[2 * column + 1] = change * ratio[2 * column]
            tilt[column] += np.log(change)
            largest = max(largest, abs(np.log(change)))
            continue
        for i in range(np.uint32(steps[s, 2]), np.uint32(steps[s, 3])):
            theta, node, prime, sub = weight[table[i, 0]], table[i, 1], table[i, 2], table[i, 3]
            if step == _TO_PRIMES:
                flow[prime] += flow[node] * theta
            elif step == _TO_SUBS:
                flow[sub] += flow[node] * theta * ratio[prime]
            else:
                ratio[node] = min(ratio[node] + theta * ratio[prime] * ratio[sub], 1e150)
    return largest
