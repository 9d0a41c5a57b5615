"""Assembling a circuit node by node, from the leaves up."""

from collections.abc import Sequence

import numpy as np

from skpsdd.circuit.graph import Graph
from skpsdd.circuit.vtree import Vtree
from skpsdd.circuit.weighted import WeightedGraph


class Builder:
    """Collects nodes, each of which may use those added before it. See `Graph` for the layout."""

    def __init__(self, n_features: int) -> None:
        self.n_features, self.unit = n_features, 2 * n_features
        self._start = [0] * (self.unit + 2)
        self._elements: list[tuple[int, int]] = []
        self._log_weights: list[float] = []

    @staticmethod
    def literal(column: int, value: int) -> int:
        return 2 * column + value

    def node(
        self, elements: Sequence[tuple[int, int]], log_weights: Sequence[float] | None = None
    ) -> int:
        """A sum over (prime, sub) pairs, by default with equal weights."""
        self._elements += elements
        uniform = [-np.log(len(elements))] * len(elements) if log_weights is None else log_weights
        self._log_weights.extend(uniform)
        self._start.append(len(self._elements))
        return len(self._start) - 2

    def bernoulli(self, column: int, log_weights: Sequence[float] | None = None) -> int:
        """A leaf with the log-probabilities of 0 and of 1."""
        return self.node([(self.literal(column, v), self.unit) for v in (0, 1)], log_weights)

    def build(
        self, root: int, vtree: Vtree | None = None, deterministic: bool = True
    ) -> WeightedGraph:
        """The circuit under `root`; other nodes are dropped."""
        if root < self.unit:
            root = self.node([(root, self.unit)])
        prime, sub = np.array(self._elements, np.int32).T.copy()
        start = np.array(self._start, np.int32)
        graph, kept = Graph(self.n_features, start, prime, sub, vtree, deterministic).pruned(root)
        return WeightedGraph(graph, np.array(self._log_weights)[kept])
