"""The circuit in which all columns are independent."""

from skpsdd.circuit.builder import Builder
from skpsdd.circuit.vtree import grow
from skpsdd.circuit.weighted import WeightedGraph


def factorized(n_features: int) -> WeightedGraph:
    """A product of Bernoullis along a balanced vtree."""
    vtree = grow(range(n_features), lambda part: (part[: len(part) // 2], part[len(part) // 2 :]))
    builder = Builder(n_features)
    nodes = [builder.bernoulli(column) for column in range(n_features)]
    for left, right in zip(vtree.left[n_features:], vtree.right[n_features:], strict=True):
        nodes.append(builder.node([(nodes[left], nodes[right])]))
    return builder.build(nodes[-1], vtree)
