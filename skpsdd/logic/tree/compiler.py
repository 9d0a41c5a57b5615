"""Compiling rules to an AND/OR diagram: simplify them, split them, and try trees on each part."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from skpsdd.logic.backend import MAX_NODES
from skpsdd.logic.budget import Budget
from skpsdd.logic.chain import in_order
from skpsdd.logic.diagram import FALSE, TRUE, Diagram
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.tree import pseudo_tree
from skpsdd.logic.tree.clauses import to_clauses
from skpsdd.logic.tree.part import Part, smallest_diagrams
from skpsdd.logic.tree.propagation import Clause
from skpsdd.logic.tree.simplify import Contradiction, simplify

_MIN_PART = 7  # Smaller parts are compiled together, in one attempt, which saves calls.


def compile_tree(
    rules: Sequence[Node],
    scopes: Sequence[set[int]],
    n: int,
    chain_orders: Callable[[], list[np.ndarray]],
    budget: Budget,
    max_steps: int,
) -> Diagram | None:
    """The diagram of all `rules` and the BDD of each; None if no tree is found in `max_steps`.

    `chain_orders` gives the orders of the `n` variables that a chain would take, the best first.
    """
    clauses: list[Clause] = []
    others: list[tuple[Node, set[int]]] = []
    as_clauses = [to_clauses(rule) for rule in rules]
    for rule, scope, of_rule in zip(rules, scopes, as_clauses, strict=True):
        if of_rule is None:
            others.append((rule, scope or {0}))  # A rule on constants alone can go anywhere.
        else:
            clauses += of_rule
    try:
        forced, clauses = simplify(clauses, n)
    except Contradiction:
        return in_order(rules, chain_orders()[0], budget, budget.left, conjoin=False)
    clauses += [(literal,) for literal in forced]

    reserve = budget.left - max_steps
    pieces = []
    parts = list(_parts(clauses, others, n, chain_orders))
    n_connected = sum(len(part.variables) for part in parts if part.is_connected)
    for part in parts:
        # Polishing the first parts must not use up what the last ones need.
        spare = max_steps // 4 * len(part.variables) // max(n_connected, 1)
        diagrams, steps = smallest_diagrams(part, budget.left - reserve, spare)
        budget.left -= steps
        if not diagrams:
            # What makes a part hard is the pairs of variables that its rules connect.
            inside = set(part.variables.tolist())
            n_pairs = np.array([len(scope & inside) ** 2 for scope in scopes])
            budget.costs += steps * n_pairs / max(n_pairs.sum(), 1)
            return None
        pieces += [piece._replace(order=part.variables[piece.order]) for piece in diagrams]
    whole = _side_by_side(pieces, n)
    return _with_each_rule(whole, rules, as_clauses, budget) if whole.root <= MAX_NODES else None


def _parts(
    clauses: list[Clause],
    others: list[tuple[Node, set[int]]],
    n: int,
    chain_orders: Callable[[], list[np.ndarray]],
) -> Iterator[Part]:
    """The sets of rules that share no variable. Only the last, of all small ones, is a forest."""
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
    ranks = cache(lambda: [np.argsort(order) for order in chain_orders()])

    def orders_of(variables: np.ndarray) -> list[np.ndarray]:
        return [np.argsort(rank[variables]) for rank in ranks()]

    for number in sorted(members):
        variables = np.array(members[number])
        yield Part(
            variables,
            own_clauses[number],
            [_renumbered(rule, local) for rule, _ in own_others[number]],
            [scope for _, scope in own_others[number]],
            partial(orders_of, variables),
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
        piece_root = number[piece.root]
        if min(piece_root, root) <= TRUE:
            root = piece_root * root
        else:
            nodes.append(np.array([(~first, piece_root, root)]))
            root, n_nodes = n_nodes, n_nodes + 1
    level, low, high = np.concatenate(nodes).astype(np.int32).T.copy()
    order = np.concatenate([piece.order for piece in pieces]).astype(np.int32)
    parents = [
        np.where(piece.parents < 0, -1, piece.parents + first)
        for piece, first in zip(pieces, firsts, strict=True)
    ]
    parent = np.concatenate(parents).astype(np.int32)
    return Diagram(order, level, low, high, np.array([root], np.int32), parent).pruned()


def _with_each_rule(
    whole: Diagram, rules: Sequence[Node], as_clauses: list[list[Clause] | None], budget: Budget
) -> Diagram | None:
    """`whole` with one more root for each rule: its BDD in the same order."""
    roots, nodes = np.zeros(len(rules), np.int32), []
    n_nodes, levels, harder = len(whole.level), np.argsort(whole.order).tolist(), []
    for number, of_rule in enumerate(as_clauses):
        if (
            of_rule is None
            or len(of_rule) != 1
            or len({literal >> 1 for literal in of_rule[0]}) < len(of_rule[0])
        ):
            harder.append(number)
            continue
        node = FALSE  # The BDD of a clause is a path, and needs no manager.
        for literal in sorted(of_rule[0], key=lambda literal: -levels[literal >> 1]):
            nodes.append((levels[literal >> 1], *((node, TRUE) if literal & 1 else (TRUE, node))))
            node, n_nodes = n_nodes, n_nodes + 1
        roots[number] = node
    blocks = [np.c_[whole.level, whole.low, whole.high], np.reshape(nodes, (-1, 3))]
    if harder:
        own_budget = Budget(len(harder), budget.left)
        rest = in_order(
            [rules[i] for i in harder], whole.order, own_budget, budget.left, conjoin=False
        )
        budget.left = own_budget.left
        if rest is None:
            return None
        new = np.r_[FALSE, TRUE, n_nodes + np.arange(len(rest.level) - 2)]
        blocks.append(np.c_[rest.level, new[rest.low], new[rest.high]][2:])
        roots[harder] = new[rest.roots[1:]]
    level, low, high = np.concatenate(blocks).astype(np.int32).T.copy()
    return whole._replace(level=level, low=low, high=high, roots=np.r_[whole.roots, roots])
