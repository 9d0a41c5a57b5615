"""Compiling Boolean trees to one BDD, bottom-up, in the best of a few variable orders."""

from collections.abc import Sequence

import numpy as np

from skpsdd.logic.backend import MAX_NODES
from skpsdd.logic.budget import Budget
from skpsdd.logic.diagram import FALSE, Diagram
from skpsdd.logic.language.syntax import Node

# Estimates of size can be far off, so all orders get a short trial before any gets a long one.
TRIAL_STEPS = 4_000_000
# An order must be so many times cheaper to replace the one with the best estimate. That one is
# often the user's own, and learning is best where neighbouring columns stay together.
_HEAD_START = 4
_NARROW = 64  # With no more nodes than this for each level, nothing better is looked for.
_LONG_TRIALS = 3


def compile_chain(
    rules: Sequence[Node], orders: Sequence[np.ndarray], budget: Budget
) -> Diagram | None:
    """The BDDs of the conjunction of `rules` and of each one; None if no order fits the budget."""
    if len(orders) == 1:
        return in_order(rules, orders[0], budget, budget.left)
    before = budget.left
    best = in_order(rules, orders[0], budget, TRIAL_STEPS)
    if best and best.root <= _NARROW * len(best.order):
        return best
    steps = (before - budget.left) // _HEAD_START
    for order in orders[1:]:
        other = in_order(rules, order, budget, steps)
        if other and (best is None or 2 * other.root < best.root):
            best = other
    longer = orders[:_LONG_TRIALS]
    for order in longer:
        share = budget.left if order is longer[-1] else budget.left * 2 // 3
        best = best or in_order(rules, order, budget, share)
    return best


def in_order(
    rules: Sequence[Node], order: np.ndarray, budget: Budget, steps: int, conjoin: bool = True
) -> Diagram | None:
    """`compile_chain` in one order, within `steps`. Unless `conjoin`, the first root is false."""
    with budget.attempt(order, steps) as manager:
        functions = []
        for number, rule in enumerate(rules):
            before = manager.steps
            try:
                functions.append(manager.compile(rule))
            finally:
                budget.costs[number] += manager.steps - before
        if conjoin:
            diagram = manager.conjoin(functions, budget.costs)
        else:
            diagram = manager.diagram([FALSE, *functions])
        if len(diagram.level) <= MAX_NODES:
            return diagram
    return None
