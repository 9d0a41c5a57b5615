"""The distribution of most entropy on a circuit's support that has given column means.

It is ``p(x) ∝ exp(theta · x)``, with a natural parameter for each column. A deterministic circuit
holds it exactly: each element's weight is in proportion to its weighted model count.
"""

import numpy as np
from scipy.special import logit

from skpsdd.base.jit import kernel
from skpsdd.circuit.graph import Graph
from skpsdd.circuit.weighted import WeightedGraph

_TO_PRIMES, _TO_SUBS, _UP, _MATCH = range(4)  # The steps of a sweep at a vtree node.
_STEP, _VNODE, _FIRST, _STOP = range(4)  # The columns of its plan.
_ELEMENT, _NODE, _PRIME, _SUB = range(4)  # The columns of its table.
_MAX_SWEEPS, _TOLERANCE = 100, 0.02  # A prior need not be precise, and a sweep costs a pass.
_MAX_RATIO = 100.0  # Larger changes to a column's odds would converge sooner, but may overflow.
_CERTAIN = 1e6  # Log-odds beyond those of any count of rows.
_N_MATCHINGS = 2  # Of each flag in turn. The second settles those that go together.
_BASE = 2.0**256  # A product of two numbers within this factor of 1 is still a float.


def maxent_weights(graph: Graph, theta: np.ndarray) -> tuple[np.ndarray, float]:
    """The weight of each element under `theta`, and the log of the normalising constant."""
    weight = np.empty(len(graph.prime))
    count, scale = np.empty(graph.n_nodes), np.empty(graph.n_nodes, np.int32)
    return weight, _normalise(*graph.arrays, theta, count, scale, weight)


class MaxEnt:
    """Iterative proportional fitting on one PSDD: a sweep along its vtree fits every column.

    The last `n_flags` columns are those of `RuleSet`.
    """

    def __init__(self, graph: Graph, n_flags: int = 0) -> None:
        assert graph.vtree is not None
        self.flags = np.arange(graph.n_features - n_flags, graph.n_features)
        self.graph, vtree, n = graph, graph.vtree, graph.n_features
        elements = np.argsort(graph.vnodes[graph.owner], kind="stable")
        bounds = np.searchsorted(graph.vnodes[graph.owner][elements], np.arange(2 * n)).tolist()
        steps, stack = [], [(_TO_PRIMES, 2 * n - 2)]
        while stack:
            step, vnode = stack.pop()
            steps.append((step, vnode, bounds[vnode], bounds[vnode + 1]))
            if step == _TO_PRIMES and vnode < n:
                stack += [(_UP, vnode), (_MATCH, vnode)]
            elif step == _TO_PRIMES:
                left, right = (_TO_PRIMES, vtree.left[vnode]), (_TO_PRIMES, vtree.right[vnode])
                stack += [(_UP, vnode), right, (_TO_SUBS, vnode), left]
        # What follows the last column's turn would change nothing.
        last = max(i for i, step in enumerate(steps) if step[_STEP] == _MATCH)
        table = np.c_[elements, graph.owner[elements], graph.prime[elements], graph.sub[elements]]
        self._plan = np.array(steps[: last + 1]), table.astype(np.uint32)

    def distribution(self, theta: np.ndarray) -> WeightedGraph:
        weight = maxent_weights(self.graph, theta)[0]
        return WeightedGraph(self.graph, np.log(np.maximum(weight, 1e-300)))

    def uniform_means(self, rates: np.ndarray | float = 0.5) -> np.ndarray:
        """The column means of the uniform distribution on the support, with flags at `rates`."""
        n = self.graph.n_features
        theta = self.at_rates(np.zeros(n), rates)
        flow = self._swept(np.full(n, np.nan), theta)[1]
        return flow[1 : 2 * n : 2] / (flow[0 : 2 * n : 2] + flow[1 : 2 * n : 2])

    def _swept(self, means: np.ndarray, theta: np.ndarray) -> tuple[float, np.ndarray]:
        """Match the `means` that are not NaN. Gives the largest change, and each node's flow."""
        flow, ratio = np.zeros((2, self.graph.n_nodes))
        weight = maxent_weights(self.graph, theta)[0]
        return _sweep(*self._plan, weight, means, theta, flow, ratio), flow

    def at_rates(self, theta: np.ndarray, rates: np.ndarray | float) -> np.ndarray:
        """`theta`, with the flags' entries set for their `rates`.

        Exceptions may outnumber the other rows by any factor, which sweeps would be slow to undo.
        """
        theta = theta.copy()
        rates = np.broadcast_to(rates, self.flags.shape)
        theta[self.flags] = -_CERTAIN
        for _ in range(_N_MATCHINGS):
            for flag, rate in zip(self.flags, rates, strict=True):
                log_counts = []
                for theta[flag] in (-_CERTAIN, _CERTAIN):
                    log_counts.append(maxent_weights(self.graph, theta)[1])
                log_odds = log_counts[1] - _CERTAIN - log_counts[0]
                theta[flag] = logit(rate) - log_odds if abs(log_odds) < _CERTAIN / 2 else 0
        return theta

    def fit(
        self, means: np.ndarray, start: np.ndarray | None = None, n_sweeps: int = _MAX_SWEEPS
    ) -> np.ndarray:
        """The natural parameters for `means`, by at most `n_sweeps` from `start`."""
        means = means.clip(1e-12, 1 - 1e-12)
        if start is None and len(self.flags):  # Exceptions begin as independent columns would.
            start = self.at_rates(logit(means), means[self.flags])
        theta = np.zeros(len(means)) if start is None else start.copy()
        for _ in range(n_sweeps):
            if self._swept(means, theta)[0] < _TOLERANCE:
                break
        return theta


@kernel
def _normalise(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    theta: np.ndarray,
    count: np.ndarray,
    scale: np.ndarray,
    weight: np.ndarray,
) -> float:
    """Pass weighted model counts up, and divide each node's among its elements.

    A count is ``count * _BASE**scale``: as safe as a logarithm, and several times faster.
    """
    unit = 2 * len(theta)
    for node in range(unit + 1):
        log_count = theta[node // 2] if node % 2 else 0.0
        scale[node] = np.rint(log_count / np.log(_BASE))
        count[node] = np.exp(log_count - scale[node] * np.log(_BASE))
    for node in range(unit + 1, len(count)):
        begin, end = np.uint32(start[node]), np.uint32(start[node + 1])
        top, total = -(2**30), 0.0
        for e in range(begin, end):
            top = max(top, scale[np.uint32(prime[e])] + scale[np.uint32(sub[e])])
        for e in range(begin, end):
            p, s = np.uint32(prime[e]), np.uint32(sub[e])
            term = count[p] * count[s]
            for _ in range(min(top - scale[p] - scale[s], 8)):
                term /= _BASE
            weight[e], total = term, total + term
        for e in range(begin, end):
            weight[e] /= total
        while total > _BASE:
            total, top = total / _BASE, top + 1
        while total < 1 / _BASE:
            total, top = total * _BASE, top - 1
        count[node], scale[node] = total, top
    return np.log(count[-1]) + scale[-1] * np.log(_BASE)


@kernel
def _sweep(
    steps: np.ndarray,
    table: np.ndarray,
    weight: np.ndarray,
    means: np.ndarray,
    theta: np.ndarray,
    flow: np.ndarray,
    ratio: np.ndarray,
) -> float:
    """Match each column's mean in turn, and return the largest change in `theta`.

    `table` holds the elements, grouped by vtree node. `flow` is the probability of
    reaching a node under the changes so far, and `ratio` how much those below it scale its mass.
    """
    flow[-1] = ratio[2 * len(theta)] = 1.0
    largest = 0.0
    for s in range(len(steps)):
        step, column = steps[s, _STEP], steps[s, _VNODE]
        if step == _MATCH:
            zero, one, change = flow[2 * column], flow[2 * column + 1], 1.0
            # Where a value has no flow, the constraint fixes the column.
            if min(zero, one) > 1e-200 and means[column] > 0:
                change = means[column] * zero / ((1 - means[column]) * one)
                change = min(max(change, 1 / _MAX_RATIO), _MAX_RATIO)
            ratio[2 * column] = 1 / (zero + change * one)
            ratio[2 * column + 1] = change * ratio[2 * column]
            theta[column] += np.log(change)
            largest = max(largest, abs(np.log(change)))
            continue
        for i in range(np.uint32(steps[s, _FIRST]), np.uint32(steps[s, _STOP])):
            node, prime, sub = table[i, _NODE], table[i, _PRIME], table[i, _SUB]
            chance = weight[table[i, _ELEMENT]]
            if step == _TO_PRIMES:
                flow[prime] += flow[node] * chance
            elif step == _TO_SUBS:
                flow[sub] += flow[node] * chance * ratio[prime]
            else:
                ratio[node] = min(ratio[node] + chance * ratio[prime] * ratio[sub], 1e150)
    return largest
