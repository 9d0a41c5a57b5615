"""The part of a circuit in which a logical event holds."""

import numpy as np
from scipy.special import softmax

from skpsdd.base.arrays import empty, zeros
from skpsdd.base.jit import inline, kernel
from skpsdd.base.numbering import scatter
from skpsdd.circuit.graph import Graph
from skpsdd.circuit.kernels.flows import log_values
from skpsdd.circuit.weighted import Mixture, WeightedGraph
from skpsdd.logic.backend import TooLarge
from skpsdd.logic.diagram import FALSE, TRUE
from skpsdd.logic.rules import RuleSet
from skpsdd.logic.workspace import FULL, project

MAX_ELEMENTS, MAX_STEPS = 2**22, 2**25
_FEW_NODES = 200  # For a smaller event, reordering costs more than it saves.
_NO_ROOM, _IMPOSSIBLE = -2, -3


def conjoin(mixture: Mixture, event: RuleSet) -> Mixture:
    """The mixture with the value p(row) where `event` holds and 0 elsewhere; not normalised.

    It has no members if the event is impossible.
    """
    event.workspace(MAX_STEPS)  # Rules that fit no BDD are refused in their own words.
    try:
        parts = [(_conjoin(member, event), log_weight) for member, log_weight in mixture.terms()]
    except TooLarge:
        raise TooLarge(
            "This event is too complex to answer exactly: its product with a circuit passes "
            f"{MAX_ELEMENTS:,} elements or {MAX_STEPS:,} BDD steps. Ask about fewer columns at "
            "a time, or estimate it from sample() with Constraint.check."
        ) from None
    possible = [(member, np.exp(log_weight)) for member, log_weight in parts if member]
    return Mixture([member for member, _ in possible], np.array([w for _, w in possible]))


def normalised(mixture: Mixture, literals: np.ndarray | None = None) -> Mixture:
    """The distribution in proportion to the mixture, times any weights on its `literals`."""
    if literals is None:
        literals = np.ones((mixture.members[0].graph.n_features, 2))
    members = []
    log_masses = []
    for member, log_weight in mixture.terms():
        member, log_mass = normalised_member(member, literals)
        members.append(member)
        log_masses.append(log_weight + log_mass)
    return Mixture(members, softmax(log_masses))


def normalised_member(member: WeightedGraph, literals: np.ndarray) -> tuple[WeightedGraph, float]:
    """The same for one member, with the log of the total that it had."""
    graph = member.graph
    value = np.empty(graph.n_nodes)
    log_values(*graph.arrays, member.log_weight, literals, False, value)
    terms = member.log_weight + value[graph.prime] + value[graph.sub]
    totals = np.where(value > -np.inf, value, 0)[graph.owner]
    return WeightedGraph(graph, terms - totals), value[-1]


def _conjoin(member: WeightedGraph, event: RuleSet) -> WeightedGraph | None:
    graph = member.graph
    # In the member's own order, setting a column takes one step and not a pass over the BDD.
    order = graph.vtree.order if graph.vtree and event.n_nodes > _FEW_NODES else None
    space = event.workspace(MAX_STEPS, order)
    if space.root <= TRUE:
        return member if space.root == TRUE else None
    capacity, root = 2 << len(graph.prime).bit_length(), _NO_ROOM
    while root == _NO_ROOM:
        ends, elements = np.empty(capacity, np.int32), np.empty((capacity, 3), np.int32)
        root = space.run(_product, *graph.arrays, space.levels, space.root, ends, elements)
        if root == _NO_ROOM and capacity >= MAX_ELEMENTS:
            raise TooLarge
        capacity = min(4 * capacity, MAX_ELEMENTS)
    if root == _IMPOSSIBLE:
        return None
    ends = ends[: root - graph.n_nodes + 1]
    prime, sub, source = elements[: ends[-1]].T
    start = np.r_[graph.start, len(graph.prime) + ends].astype(np.int32)
    prime, sub = np.r_[graph.prime, prime], np.r_[graph.sub, sub]
    # The parts of a node leave different formulas, and so exclude each other.
    whole = Graph(graph.n_features, start, prime, sub, None, graph.deterministic, by_subs=True)
    pruned, kept = whole.pruned(root)
    return WeightedGraph(pruned, np.r_[member.log_weight, member.log_weight[source]][kept])


@inline
def _find(memo: np.ndarray, node: int, formula: int) -> int:
    """The row of `memo` that holds this pair, or is empty and may."""
    slot = scatter(node, formula, np.int64(0), len(memo))
    while memo[slot, 1] != FALSE and (memo[slot, 0] != node or memo[slot, 1] != formula):
        slot = slot + 1 & len(memo) - 1
    return slot


@kernel
def _product(
    nodes: np.ndarray,
    unique: np.ndarray,
    cache: np.ndarray,
    counters: np.ndarray,
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    levels: np.ndarray,
    event: int,
    ends: np.ndarray,
    elements: np.ndarray,
) -> int:
    """Divide each node, given a formula, by the formula that is left once its columns are set.

    `memo` maps (node, formula) to a range of `parts`, each a (formula left, new node). New nodes
    follow the circuit's own; `ends` bounds their `elements` (prime, sub, source element). Returns
    the new root. A pair waits on the stack until those that it needs are done.
    """
    room, n_old, unit = len(ends), len(start) - 1, 2 * len(levels)
    memo, parts = zeros((2 * room, 4), np.int32), empty((room, 2), np.int32)
    stack, found = empty((room, 2), np.int64), empty((room, 4), np.int32)
    cursor = zeros(len(nodes), np.int32)
    depth, n_pairs, n_parts, n_new, n_elements = 1, 0, 0, 0, 0
    stack[0, 0], stack[0, 1] = n_old - 1, event
    while depth:
        node, formula = stack[depth - 1, 0], stack[depth - 1, 1]
        slot, waiting, n_found, first_part = _find(memo, node, formula), depth, 0, n_parts
        if memo[slot, 1] != FALSE:
            depth -= 1
            continue
        if max(n_pairs, n_parts) == room:
            return _NO_ROOM
        if node <= unit or formula == TRUE:
            if node < unit:
                level = levels[node >> 1]
                key, none = 2 * level + (node & 1), np.int64(FALSE)
                formula = project(
                    nodes, unique, cache, counters, levels[:0], key, level, formula, none
                )
            if formula == FULL:
                return FULL
            parts[n_parts, 0], parts[n_parts, 1] = formula, node
            n_parts += formula != FALSE
        else:
            for e in range(start[node], start[node + 1]):
                left = _find(memo, np.int64(prime[e]), formula)
                if memo[left, 1] == FALSE:
                    if depth == room:
                        return _NO_ROOM
                    stack[depth, 0], stack[depth, 1], depth = prime[e], formula, depth + 1
                for i in range(memo[left, 2], memo[left, 3]):
                    right = _find(memo, np.int64(sub[e]), np.int64(parts[i, 0]))
                    size = memo[right, 3] - memo[right, 2]
                    if max(depth, n_elements + n_found + size, n_parts + n_found + size) >= room:
                        return _NO_ROOM
                    if memo[right, 1] == FALSE:
                        stack[depth, 0], stack[depth, 1], depth = sub[e], parts[i, 0], depth + 1
                    for j in range(memo[right, 2], memo[right, 3]):
                        found[n_found, 0], found[n_found, 1] = parts[i, 1], parts[j, 1]
                        found[n_found, 2], found[n_found, 3], n_found = e, parts[j, 0], n_found + 1
            if depth > waiting:
                continue
        for i in range(n_found):  # A counting sort by the formula left: one new node for each.
            if cursor[found[i, 3]] == 0:
                parts[n_parts, 0], n_parts = found[i, 3], n_parts + 1
            cursor[found[i, 3]] += 1
        for i in range(first_part, n_parts if n_found else 0):
            cursor[parts[i, 0]], n_elements = n_elements, n_elements + cursor[parts[i, 0]]
            ends[n_new], parts[i, 1], n_new = n_elements, n_old + n_new, n_new + 1
        for i in range(n_found):
            for field in range(3):
                elements[cursor[found[i, 3]], field] = found[i, field]
            cursor[found[i, 3]] += 1
        for i in range(n_found):
            cursor[found[i, 3]] = 0
        memo[slot, 0], memo[slot, 1] = node, stack[depth - 1, 1]
        memo[slot, 2], memo[slot, 3], n_pairs = first_part, n_parts, n_pairs + 1
    return n_old + n_new - 1 if n_parts > memo[_find(memo, n_old - 1, event), 2] else _IMPOSSIBLE
