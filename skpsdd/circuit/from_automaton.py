"""The PSDD of a tree automaton, whose support is exactly the rows that it accepts.

A state becomes a sum that decides its level's column, and leaves the product of the states of the
level's children. So the vtree follows the automaton's forest, and a chain's is right-linear.
"""

import numpy as np

from skpsdd.base.arrays import empty
from skpsdd.base.jit import helper, kernel
from skpsdd.base.numbering import number_pairs
from skpsdd.circuit.graph import Graph
from skpsdd.circuit.vtree import Vtree
from skpsdd.logic.automaton import Automaton


def to_graph(automaton: Automaton, tree_pairs: np.ndarray | None = None) -> Graph:
    """The PSDD of `automaton`.

    Its trees are multiplied as `tree_pairs` says, by default in a balanced way. Those are pairs
    of numbers: first come the trees, and then the products so far.
    """
    n, widths = len(automaton.order), np.diff(automaton.start)
    # Narrow siblings are multiplied first, since they have few distinct products.
    siblings = np.lexsort((widths, automaton.parent))
    bounds = np.searchsorted(automaton.parent[siblings], np.arange(-1, n + 1))
    if tree_pairs is None:
        tree_pairs = np.arange(2 * bounds[1] - 2).reshape(-1, 2)
    most = 3 * len(automaton.allowed) + 2 * len(automaton.target) + n
    start = np.zeros(2 * n + 2 + most, np.int32)
    elements, joins = np.empty((most, 2), np.int32), np.empty((n - 1, 2), np.int32)
    n_nodes = _assemble(
        automaton.order, *automaton.arrays[1:], siblings, bounds, tree_pairs, start, elements, joins
    )
    prime, sub = elements[: start[n_nodes]].T.copy()
    return Graph(n, start[: n_nodes + 1].copy(), prime, sub, Vtree(joins))


@helper
def _add_node(
    start: np.ndarray, elements: np.ndarray, node: int, prime: int, sub: int, other_sub: int
) -> None:
    """Make `node` the product of `prime` and `sub`.

    With an `other_sub` that is not negative, it is a sum with a second element on the next literal.
    """
    e = start[node]
    elements[e, 0], elements[e, 1], start[node + 1] = prime, sub, e + 1
    if other_sub >= 0:
        elements[e + 1, 0], elements[e + 1, 1], start[node + 1] = prime + 1, other_sub, e + 2


@kernel
def _assemble(
    order: np.ndarray,
    first_state: np.ndarray,
    allowed: np.ndarray,
    entry: np.ndarray,
    target: np.ndarray,
    siblings: np.ndarray,
    bounds: np.ndarray,
    tree_pairs: np.ndarray,
    start: np.ndarray,
    elements: np.ndarray,
    joins: np.ndarray,
) -> int:
    """Fill in the graph's `start` and `elements` and the vtree's `joins`; return the node count.

    The children of level ``l`` are ``siblings[bounds[l + 1] : bounds[l + 2]]``. Level -1 stands
    for the product of the trees.
    """
    n, unit, none = len(order), 2 * len(order), np.int64(-1)
    nodes, vnodes = empty(len(allowed), np.int32), empty(n, np.int64)
    n_nodes, n_joins = unit + 1, 0
    for level in range(n - 1, -2, -1):
        children = siblings[bounds[level + 1] : bounds[level + 2]]
        n_edges = 2 * (first_state[level + 1] - first_state[level]) if level >= 0 else 1
        # A factor holds a node for each (state, value), or -1. The last is the whole product.
        factors = empty((max(2 * len(children) - 1, 1), n_edges), np.int32)
        factor_vnodes = empty(len(factors), np.int64)
        for i in range(len(children)):
            child, factor_vnodes[i] = children[i], vnodes[children[i]]
            for edge in range(n_edges):
                state = target[entry[child] + edge // 2, edge % 2] if level >= 0 else 0
                factors[i, edge] = nodes[first_state[child] + state] if state >= 0 else -1
        for i in range(len(children) - 1):
            a, b = (2 * i, 2 * i + 1) if level >= 0 else (tree_pairs[i, 0], tree_pairs[i, 1])
            numbers, places = number_pairs(factors[a], factors[b])
            for edge in range(n_edges):
                factors[len(children) + i, edge] = (
                    n_nodes + numbers[edge] if numbers[edge] >= 0 else -1
                )
            for edge in places:
                prime, sub = np.int64(factors[a, edge]), np.int64(factors[b, edge])
                _add_node(start, elements, n_nodes, prime, sub, none)
                n_nodes += 1
            joins[n_joins, 0], joins[n_joins, 1] = factor_vnodes[a], factor_vnodes[b]
            factor_vnodes[len(children) + i], n_joins = n + n_joins, n_joins + 1
        if level < 0:
            break

        literal, vnodes[level] = 2 * order[level], order[level]
        if len(children):
            joins[n_joins, 0], joins[n_joins, 1] = order[level], factor_vnodes[-1]
            vnodes[level], n_joins = n + n_joins, n_joins + 1
        for s in range(n_edges // 2):
            state, low, high = first_state[level] + s, unit, unit
            if len(children):
                low, high = np.int64(factors[-1, 2 * s]), np.int64(factors[-1, 2 * s + 1])
            if not (allowed[state, 0] and allowed[state, 1]):
                prime, sub = (literal, low) if allowed[state, 0] else (literal + 1, high)
            elif low == high:  # The value changes nothing below, so the prime is a Bernoulli.
                _add_node(start, elements, n_nodes, literal, unit, unit)
                prime, sub, n_nodes = n_nodes, low, n_nodes + 1
            else:
                _add_node(start, elements, n_nodes, literal, low, high)
                prime, sub, n_nodes = n_nodes, unit, n_nodes + 1
            nodes[state] = prime
            if sub != unit:
                _add_node(start, elements, n_nodes, prime, sub, none)
                nodes[state], n_nodes = n_nodes, n_nodes + 1
    if n_nodes == unit + 1:  # One literal, which cannot be a root.
        _add_node(start, elements, n_nodes, np.int64(nodes[0]), unit, none)
        n_nodes += 1
    return n_nodes
