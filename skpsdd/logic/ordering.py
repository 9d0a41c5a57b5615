"""Choosing the variable order, which decides whether a BDD is small or out of reach."""

import heapq
import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skpsdd.logic.language.syntax import Node

# Variables that one operator connects, and the bits of state it needs while partly read.
_Groups = dict[tuple[int, ...], float]


def candidate_orders(rules: Sequence[Node], n_variables: int) -> list[np.ndarray]:
    """Distinct orders of all variables, the one with the smallest estimated BDD first.

    Rules that share no variable are never interleaved, and free variables come last.
    """
    groups: _Groups = {}
    as_written = list(dict.fromkeys(v for rule in rules for v in _collect(rule, groups, top=True)))
    natural = np.arange(n_variables)
    if not groups:
        return [natural]
    members = np.concatenate(list(groups))
    starts = np.cumsum([0, *map(len, groups)])
    incidence = sparse.csr_array(
        (np.ones(len(members)), members, starts), (len(groups), n_variables)
    )
    graph = sparse.block_array([[None, incidence.T], [incidence, None]])
    component = connected_components(graph)[1][:n_variables]
    component[np.bincount(members, minlength=n_variables) == 0] = component.max() + 1

    written = np.array(as_written + sorted(set(range(n_variables)).difference(as_written)))
    greedy = _smallest_group_first(list(groups), n_variables)
    found = [natural, written, greedy, _force(incidence, natural), _force(incidence, greedy)]
    orders = [order[np.argsort(component[order], kind="stable")] for order in found]
    bits = np.array(list(groups.values()))
    costs = [_log_size(order, incidence, bits) for order in orders]
    costs[0] -= 1  # The estimate is rough: keep the user's order unless another halves it.
    ranked = [orders[i] for i in np.argsort(costs, kind="stable")]
    if (weights := _weights(rules, n_variables)).max() > 1:
        # The estimate gives a sum a state for each total. Yet with digits of the same weight side
        # by side it needs only a carry, so this order is worth a trial whatever the estimate.
        ranked.append(np.lexsort((-weights, component)))
    return list({order.tobytes(): order for order in ranked}.values())


def _weights(rules: Sequence[Node], n_variables: int) -> np.ndarray:
    """For each variable, the number of bits in its largest coefficient."""
    weights = [0] * n_variables
    for node in (node for rule in rules for node in rule.walk() if node.op == "linear"):
        for term, coefficient in zip(node.args, node.value[0], strict=True):
            if term.op == "variable":
                weights[term.value] = max(weights[term.value], abs(coefficient).bit_length())
    return np.array(weights)


def _collect(node: Node, groups: _Groups, top: bool = False) -> list[int]:
    """The variables under `node`, as written; adds the groups under it to `groups`."""
    if node.op == "variable":
        return [node.value]
    if node.op == "diagram":
        variables = node.value.support().tolist()
        _add(groups, variables, math.log2(np.bincount(node.value.level).max()))
        return variables
    top = top and node.op == "and"
    parts = [_collect(arg, groups, top) for arg in node.args]
    variables = list(dict.fromkeys(v for part in parts for v in part))
    if node.op == "permutation":
        for line in matrix_lines(parts):
            _add(groups, [v for cell in line for v in cell], 1)
    elif node.op == "linear":
        coefficients, bound = node.value
        slack = bound - sum(c for c in coefficients if c < 0)
        states = min(slack, sum(map(abs, coefficients)) - slack)
        _add(groups, variables, math.log2(max(states + 1, 2)))
    elif not top:
        _add(groups, variables, 1)
    return variables


def matrix_lines(cells: list) -> list[list]:
    """The rows and then the columns of a square matrix given row by row."""
    m = math.isqrt(len(cells))
    return [cells[i * m : (i + 1) * m] for i in range(m)] + [cells[j::m] for j in range(m)]


def _add(groups: _Groups, variables: list[int], bits: float) -> None:
    key = tuple(sorted(set(variables)))
    if len(key) > 1:
        groups[key] = max(groups.get(key, 0), bits)


def _smallest_group_first(groups: list[tuple[int, ...]], n_variables: int) -> np.ndarray:
    """Always go on with the open group that is nearest to closing, the latest among equals."""
    groups_of: list[list[int]] = [[] for _ in range(n_variables)]
    for index, group in enumerate(groups):
        for variable in group:
            groups_of[variable].append(index)
    unread = [list(reversed(group)) for group in groups]
    left = [len(group) for group in groups]
    placed: dict[int, None] = {}
    heap: list[tuple[int, int, int]] = []
    everything = list(reversed(range(n_variables)))
    while len(placed) < n_variables:
        while heap and heap[0][0] != left[heap[0][2]]:
            heapq.heappop(heap)
        waiting = unread[heap[0][2]] if heap else everything
        while waiting[-1] in placed:
            waiting.pop()
        variable = waiting[-1]
        # Entering each small group at its start keeps a repeated pattern the same every time.
        smallest = min(groups_of[variable], key=left.__getitem__, default=None)
        if smallest is not None and left[smallest] == len(groups[smallest]):
            variable = groups[smallest][0]
        placed[variable] = None
        for index in groups_of[variable]:
            left[index] -= 1
            if left[index]:
                heapq.heappush(heap, (left[index], -len(placed), index))
    return np.array(list(placed))


def _force(incidence: sparse.csr_array, order: np.ndarray) -> np.ndarray:
    """FORCE (Aloul, Markov and Sakallah): move each variable to the centre of its groups."""
    sizes = incidence.sum(axis=1)
    total_weight = incidence.T @ (1 / sizes) + 1e-9  # Small groups weigh most.
    for _ in range(50):
        centres = incidence @ np.argsort(order) / sizes
        order = np.argsort(incidence.T @ (centres / sizes) / total_weight, kind="stable")
    return order


def _log_size(order: np.ndarray, incidence: sparse.csr_array, bits: np.ndarray) -> float:
    """log2 of an estimate of the BDD's size.

    A level needs no more bits than its open groups do, nor than the variables they have read.
    """
    levels = np.argsort(order)[incidence.indices]
    first = np.minimum.reduceat(levels, incidence.indptr[:-1])
    last = np.maximum.reduceat(levels, incidence.indptr[:-1])
    needed_until = np.arange(len(order))
    np.maximum.at(needed_until, levels, np.repeat(last, np.diff(incidence.indptr)))
    open_bits = np.bincount(first, bits, len(order)) - np.bincount(last, bits, len(order))
    open_variables = 1 - np.bincount(needed_until, minlength=len(order))
    return float(np.logaddexp2.reduce(np.minimum(open_bits.cumsum(), open_variables.cumsum())))
