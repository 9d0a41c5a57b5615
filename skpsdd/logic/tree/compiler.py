"""Compiling rules to an AND/OR diagram: simplify them, split them, and try trees on each part."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from skpsdd.logic.backend import MAX_NODES
from skpsdd.logic.budget import Budget
from skpsdd.logic.chain import in_order
from skpsdd.logic.diagram import FALSE, TRUE, Diagram
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.tree import pseudo_tree
from skpsdd.logic.tree.clauses import to_clauses
from skpsdd.logic.tree.part import Part, smallest_diagram
from skpsdd.logic.tree.propagation import Clause
from skpsdd.logic.tree.simplify import Contradiction, simplify

_MIN_PART = 7  # Smaller parts are compiled together, in the first order, which saves calls.


def compile_tree(
    rules: Sequence[Node],
    scopes: Sequence[set[int]],
    orders: Sequence[np.ndarray],
    budget: Budget,
    max_steps: int,
) -> Diagram | None:
    """The diagram of all `rules` and the BDD of each; None if no tree is found in `max_steps`.

    `orders` are those that a chain would take, the best first.
    """
    n = len(orders[0])
    clauses: list[Clause] = []
    others: list[tuple[Node, set[int]]] = []
    for rule, scope in zip(rules, scopes, strict=True):
        if (own := to_clauses(rule)) is None:
            others.append((rule, scope or {0}))  # A rule on constants alone can go anywhere.
        else:
            clauses += own
    try:
        forced, clauses = simplify(clauses, n)
    except Contradiction:
        return in_order(rules, orders[0], budget, budget.left, conjoin=False)
    clauses += [(literal,) for literal in forced]

    reserve = budget.left - max_steps
    pieces = []
    for part in _parts(clauses, others, orders):
        piece, steps = smallest_diagram(part, budget.left - reserve)
        budget.left -= steps
        if piece is None:
            return None
        pieces.append(piece._replace(order=part.variables[piece.order]))
    whole = _side_by_side(pieces, n)
    singles = in_order(rules, whole.order, budget, budget.left, conjoin=False)
    if singles is None or whole.root > MAX_NODES:
        return None
    return _with_roots_of(whole, singles)


def _parts(
    clauses: list[Clause], others: list[tuple[Node, set[int]]], orders: Sequence[np.ndarray]
) -> Iterator[Part]:
    """The sets of rules that share no variable. Only the last, of all small ones, is a forest."""
    n = len(orders[0])
    scopes = [[literal >> 1 for literal in clause] for clause in clauses]
    component = pseudo_tree.components([*scopes, *(scope for _, scope in others)], n)
    small = n
    component[np.bincount(component)[component] < _MIN_PART] = small
    owner, local = component.tolist(), [0] * n
    members: dict[int, list[int]] = defaultdict(list)
    for variable, number in enumerate(owner):
        local[variable] = len(members[number])
        members[number].append(variable)
    own_clauses, own_others = defaultdict(list), defaultdict(list)
    for clause in clauses:
        renumbered = tuple(2 * local[literal >> 1] + (literal & 1) for literal in clause)
        own_clauses[owner[clause[0] >> 1]].append(renumbered)
    for rule, scope in others:
        own_others[owner[min(scope)]].append((rule, [local[variable] for variable in scope]))
    ranks = [np.argsort(order) for order in orders]
    for number in sorted(members):
        variables = np.array(members[number])
        yield Part(
            variables,
            own_clauses[number],
            [_renumbered(rule, local) for rule, _ in own_others[number]],
            [scope for _, scope in own_others[number]],
            [np.argsort(rank[variables]) for rank in ranks],
            is_connected=number != small,
        )


def _renumbered(node: Node, numbers: list[int]) -> Node:
    if node.op == "variable":
        return replace(node, value=numbers[node.value])
    if node.op == "diagram":  # Only the variables that it tests need the right numbers.
        return replace(node, value=node.value._replace(order=np.array(numbers)[node.value.order]))
    return replace(node, args=tuple(_renumbered(arg, numbers) for arg in node.args))


def _side_by_side(pieces: Sequence[Diagram], n: int) -> Diagram:
    """The conjunction of diagrams that share no variable. All but the last have a single tree."""
    firsts = np.cumsum([0, *(len(piece.order) for piece in pieces)])[:-1].tolist()
    nodes = [np.array([(n, FALSE, FALSE), (n, TRUE, TRUE)])]
    n_nodes, root = 2, TRUE
    for piece, first in reversed(list(zip(pieces, firsts, strict=True))):
        number = np.r_[FALSE, TRUE, n_nodes + np.arange(len(piece.level) - 2)]
        level = piece.level + np.where(piece.level < 0, -first, first)
        nodes.append(np.c_[level, number[piece.low], number[piece.high]][2:])
        n_nodes += len(nodes[-1])
        own = number[piece.root]
        if min(own, root) <= TRUE:
            root = own * root
        else:
            nodes.append(np.array([(~first, own, root)]))
            root, n_nodes = n_nodes, n_nodes + 1
    level, low, high = np.concatenate(nodes).astype(np.int32).T.copy()
    order = np.concatenate([piece.order for piece in pieces]).astype(np.int32)
    parents = [
        np.where(piece.parents < 0, -1, piece.parents + first)
        for piece, first in zip(pieces, firsts, strict=True)
    ]
    parent = np.concatenate(parents).astype(np.int32)
    return Diagram(order, level, low, high, np.array([root], np.int32), parent).pruned()


def _with_roots_of(whole: Diagram, singles: Diagram) -> Diagram:
    """`whole`, followed by all roots but the first of `singles`, which has the same order."""
    number = np.r_[FALSE, TRUE, len(whole.level) + np.arange(len(singles.level) - 2)].astype(
        np.int32
    )
    return whole._replace(
        level=np.r_[whole.level, singles.level[2:]],
        low=np.r_[whole.low, number[singles.low[2:]]],
        high=np.r_[whole.high, number[singles.high[2:]]],
        roots=np.r_[whole.roots, number[singles.roots[1:]]],
    )
