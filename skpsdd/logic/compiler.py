"""Compiling Boolean trees to a diagram: along a chain, or along a pseudo-tree where they branch."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from skpsdd.logic.backend import MAX_NODES, TooLarge
from skpsdd.logic.budget import WAYS_OUT, Budget
from skpsdd.logic.chain import TRIAL_STEPS, compile_chain, in_order
from skpsdd.logic.diagram import Diagram
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.ordering import candidate_orders
from skpsdd.logic.tree.compiler import compile_tree
from skpsdd.logic.tree.pseudo_tree import components

MAX_VARIABLES = 15_000  # Choosing a tree takes time and memory that grow with its square.
_MAX_PERMUTATION = 15
_MIN_TREE = 7  # A chain over fewer columns than this is too small for a tree to improve on.
_COUNTS = {"linear", "permutation"}
_MOSTLY = 0.9  # The share of columns under counts from which a chain is preferred.
_SHARE_OF_TREES = 0.75  # The rest of the budget is for a chain, should no tree fit.


def compile_rules(
    rules: Sequence[Node],
    n_variables: int,
    order: np.ndarray | None = None,
    *,
    texts: Sequence[str] = (),
    branch: bool = False,
    first_order: np.ndarray | None = None,
) -> Diagram:
    """The diagram whose roots are the conjunction of the resolved `rules` and then each of them.

    It is a BDD unless it may `branch`. Without an `order`, the most promising ones are tried,
    `first_order` before all others. A refusal names rules by their `texts`.
    """
    scopes, ops = [], []
    for rule in rules:
        scope, used = _contents(rule)
        scopes.append(scope)
        ops.append(used)
    if (n_used := len(set().union(*scopes))) > MAX_VARIABLES:
        raise TooLarge(
            f"The formula names {n_used:,} columns, which is past the limit of "
            f"{MAX_VARIABLES:,}. {WAYS_OUT}"
        )
    budget = Budget(len(rules))

    @cache  # Trees seldom need them, and they are slow to find for thousands of rules.
    def orders() -> list[np.ndarray]:
        if order is not None:
            return [order]
        found = candidate_orders(rules, n_variables)
        return found if first_order is None else [first_order, *found]

    diagram = None
    if branch and order is None and _may_branch(scopes, n_variables):
        # Learners exploit the symmetry of teams and rankings, but find it only in a chain.
        counts = [scope for scope, used in zip(scopes, ops, strict=True) if used & _COUNTS]
        if len(set().union(*counts)) >= _MOSTLY * n_used:
            is_ranking = any("permutation" in used for used in ops)
            steps = budget.left // 2 if is_ranking else TRIAL_STEPS
            diagram = in_order(rules, orders()[0], budget, steps)
        steps = int(budget.left * _SHARE_OF_TREES)
        if diagram:  # A tree that is much smaller is not much slower to find.
            steps = min(budget.spent + TRIAL_STEPS // 8, TRIAL_STEPS)
        tree = compile_tree(rules, scopes, n_variables, orders, budget, steps)
        if tree and (diagram is None or 2 * tree.root < diagram.root):
            diagram = tree
    diagram = diagram or compile_chain(rules, orders(), budget)
    if diagram is None:
        raise budget.refusal(texts)
    return diagram


def variables_of(rule: Node) -> set[int]:
    return _contents(rule)[0]


def _contents(rule: Node) -> tuple[set[int], set[str]]:
    """The variables and operators of a rule. A permutation that cannot fit is refused here."""
    variables, ops = set(), set()
    for node in rule.walk():
        ops.add(node.op)
        if node.op == "variable":
            variables.add(node.value)
        elif node.op == "diagram":
            variables.update(node.value.support().tolist())
        elif node.op == "permutation" and (m := math.isqrt(len(set(node.args)))) > _MAX_PERMUTATION:
            raise TooLarge(
                f"A {m}x{m} permutation needs a BDD past the node limit of {MAX_NODES:,} in any "
                f"order; {_MAX_PERMUTATION}x{_MAX_PERMUTATION} is the largest that fits. "
                "Rank fewer items, or model only the first few places."
            )
    return variables, ops


def _may_branch(scopes: Sequence[set[int]], n_variables: int) -> bool:
    """Whether some connected columns, and not just a few, are not all named by a single rule."""
    component = components(scopes, n_variables).tolist()
    sizes = Counter(component)
    whole = {component[min(s)] for s in scopes if s and len(s) == sizes[component[min(s)]]}
    return any(size >= _MIN_TREE and number not in whole for number, size in sizes.items())
