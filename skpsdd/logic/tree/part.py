"""Choosing the pseudo-tree of connected rules, by compiling them along several."""

from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from skpsdd.logic.backend import MAX_NODES
from skpsdd.logic.budget import Budget
from skpsdd.logic.diagram import Diagram
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.tree import pseudo_tree
from skpsdd.logic.tree.propagation import Clause, Propagator
from skpsdd.logic.tree.search import Trace, search

_MAX_SIZE = 2 * MAX_NODES
# Trees that all fail within the first allowance are tried again with this many times more.
_FIRST_STEPS, _GROWTH = 1_500_000, 4
# Once a tree fits, better ones are looked for until so many steps are spent for each edge of the
# best, or in all. More gives smaller members, by a few percent, and slower compiling.
_STEPS_PER_EDGE, _STEPS_TO_IMPROVE = 150, 4_000_000
_STEPS_PER_SET_OPERATION = 4
_STEPS_PER_LEVEL = 40  # What Python takes to lay out a tree.


class Part(NamedTuple):
    """Rules over `variables`, which they number from 0: `clauses`, and `others` with their scopes.

    `orders` are those that a chain would take, the best first.
    """

    variables: np.ndarray
    clauses: list[Clause]
    others: list[Node]
    other_scopes: list[list[int]]
    orders: list[np.ndarray]
    is_connected: bool


def smallest_diagram(part: Part, max_steps: int) -> tuple[Diagram | None, int]:
    """The diagram with the smallest automaton among those tried, and the steps that took."""
    trials = _Trials(part, max_steps)
    if part.is_connected:
        trials.find_any()
        trials.improve()
    else:
        trials.attempt(part.orders[0], max_steps)
    return trials.best, max_steps - trials.budget.left


class _Trials:
    """The `best` diagram so far, and the `size` that another must stay under to replace it."""

    def __init__(self, part: Part, max_steps: int) -> None:
        self.part, self.n = part, len(part.variables)
        self.budget = Budget(0, max_steps)
        self.propagator = Propagator(part.clauses, self.n)
        self.scopes = [[literal >> 1 for literal in clause] for clause in part.clauses]
        self.scopes += part.other_scopes
        self.best: Diagram | None = None
        self.size, self.steps_of_best = _MAX_SIZE, 0
        self.by_min_fill = self._min_fill_orders()

    def find_any(self) -> None:
        """Race a few trees of each kind, with more steps in each round, until one fits."""
        # The size of a BDD hangs on its order, of which min-fill knows nothing.
        chains = self.part.orders if self.part.others else self.part.orders[:1]
        orders = [*islice(self.by_min_fill, 2), *chains]
        steps = _FIRST_STEPS
        while self.best is None and self.budget.left > 0:
            for order in orders:
                self.attempt(order, steps)
            steps *= _GROWTH
            orders = [*islice(self.by_min_fill, 2), *chains[:1]]
            if len(orders) == 1 and steps > _GROWTH * self.budget.left:
                break

    def improve(self) -> None:
        before = self.budget.left
        while self.best is not None and self.budget.left > 0:
            spent = before - self.budget.left
            spare_edges = self.size - 3 * self.n  # No tree needs much less than that.
            if spent >= min(_STEPS_PER_EDGE * spare_edges, _STEPS_TO_IMPROVE):
                break
            if (order := next(self.by_min_fill, None)) is None:
                break
            self.attempt(order, self.budget.left)

    def attempt(self, order: np.ndarray, steps: int) -> None:
        """Compile along the elimination tree of `order`, and keep the result if it is the best."""
        preorder, parent = pseudo_tree.elimination_tree(self.scopes, order)
        self.budget.left -= _STEPS_PER_LEVEL * self.n + len(self.propagator.literals)
        if self.best is not None:  # A search that takes much longer seldom ends smaller.
            steps = min(steps, 2 * self.steps_of_best + _FIRST_STEPS // 10)
        before = self.budget.left
        trace = self._search(preorder, parent, steps, self.size)
        if trace and trace.diagram:
            self.best, self.size = trace.diagram, trace.size
            self.steps_of_best = before - self.budget.left

    def _search(self, order: np.ndarray, parent: np.ndarray, steps: int, size: int) -> Trace | None:
        with self.budget.attempt(order, steps) as manager:
            bdds = manager.diagram([manager.compile(rule) for rule in self.part.others])
            steps = min(steps, self.budget.left) - manager.steps
            trace = search(self.propagator, bdds, parent, steps, size)
            self.budget.left -= trace.steps
            return trace
        return None

    def _min_fill_orders(self) -> Iterator[np.ndarray]:
        """Orders of small width, for as long as finding them is affordable."""
        graph, rng = pseudo_tree.primal_graph(self.scopes, self.n), np.random.default_rng(0)
        degree = np.array([neighbours.bit_count() for neighbours in graph])
        for turn in count():
            noise = 1 + rng.random(self.n) * (0.3 if turn else 0.001)
            max_work = self.budget.left // 3 // _STEPS_PER_SET_OPERATION
            order, chordal, work = pseudo_tree.min_fill(
                graph, noise.tolist(), turn % 3 == 2, max_work
            )
            self.budget.left -= work * _STEPS_PER_SET_OPERATION
            if not order:
                return
            # Variables with many neighbours settle most, and so go first where the width allows.
            yield pseudo_tree.by_cardinality(chordal, order[0], degree + rng.random(self.n))
            yield np.array(order)
