"""Graphs with weights, and mixtures of them: what learners make and queries read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skpsdd.base.jit import kernel
from skpsdd.circuit.graph import Graph


class PathCosts(NamedTuple):
    """A row's log-probability is `base` plus the `cost` of each element on its path.

    Each node has a `default` element, its heaviest, whose cost is 0.
    """

    default: np.ndarray
    cost: np.ndarray
    base: float


@dataclass(frozen=True, eq=False)
class WeightedGraph:
    """A graph with the log-weight of each element. Those of a node sum to at most 1."""

    graph: Graph
    log_weight: np.ndarray

    @classmethod
    def uniform(cls, graph: Graph) -> Self:
        """Equal weights within each node."""
        return cls(graph, -np.log(graph.node_sums(np.ones(len(graph.prime)))))

    @cached_property
    def path_costs(self) -> PathCosts:
        default, cost = np.zeros(len(self.log_weight), np.bool_), np.zeros(len(self.log_weight))
        by_default = np.zeros(self.graph.n_nodes)
        base = _find_costs(*self.graph.arrays, self.log_weight, default, cost, by_default)
        return PathCosts(default, cost, base)


class Mixture(NamedTuple):
    """A weighted sum of members over the same columns. Every query takes one."""

    members: Sequence[WeightedGraph]
    weights: np.ndarray

    @classmethod
    def of(cls, member: WeightedGraph) -> Self:
        return cls([member], np.ones(1))

    def terms(self) -> list[tuple[WeightedGraph, float]]:
        """The members that have any weight, each with its log-weight."""
        pairs = zip(self.members, self.weights, strict=True)
        return [(member, float(np.log(weight))) for member, weight in pairs if weight > 0]


@kernel
def _find_costs(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    log_weight: np.ndarray,
    default: np.ndarray,
    cost: np.ndarray,
    by_default: np.ndarray,
) -> float:
    """``by_default[node]`` becomes the log-probability of taking only defaults from there."""
    for node in range(len(by_default)):
        best = start[node]
        if best == start[node + 1]:
            continue
        for e in range(start[node], start[node + 1]):
            cost[e] = log_weight[e] + by_default[prime[e]] + by_default[sub[e]]
            if log_weight[e] > log_weight[best]:
                best = e
        default[best], by_default[node] = True, cost[best]
        for e in range(start[node], start[node + 1]):
            cost[e] -= by_default[node]
    return by_default[-1]
