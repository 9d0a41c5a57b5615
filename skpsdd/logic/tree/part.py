"""Choosing the pseudo-tree of connected rules, by compiling them along several."""

from collections.abc import Callable, Iterator
from itertools import count, repeat
from typing import NamedTuple

import numpy as np

from skpsdd.logic.backend import MAX_NODES
from skpsdd.logic.budget import Budget
from skpsdd.logic.diagram import Diagram
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.layers import to_automaton
from skpsdd.logic.tree import pseudo_tree
from skpsdd.logic.tree.groups import split_groups
from skpsdd.logic.tree.propagation import Clause, Propagator
from skpsdd.logic.tree.search import Trace, search
from skpsdd.logic.tree.sifting import sifted

_MAX_SIZE = 2 * MAX_NODES
# Trees that all fail within the first allowance are tried again with this many times more.
_FIRST_STEPS, _GROWTH = 1_500_000, 4
# Once a tree fits, others are tried and the best is sifted. Each of the two takes so many steps
# for each edge, up to a limit. More gives slower compiling, and members a few percent smaller.
_STEPS_PER_EDGE, _STEPS_TO_RETRY, _STEPS_TO_SIFT = 150, 1_500_000, 3_500_000
_NARROW = 8  # With fewer edges than this for each variable, sifting gains too little.
_WIDE, _FAIRLY_WIDE = 24, 7  # Scopes with more variables may be left out of min-fill.
_NOISE = 0.3  # How far later rounds stray from the least fill.
_STEPS_PER_LEVEL = 40  # What Python takes to lay out a tree.

# A kind of tree gives the orders to try in each round.
_Kind = Iterator[list[np.ndarray]]


class Part(NamedTuple):
    """Rules over `variables`, which they number from 0: `clauses`, and `others` with their scopes.

    `chain_orders` gives the orders that a chain would take, the best first.
    """

    variables: np.ndarray
    clauses: list[Clause]
    others: list[Node]
    other_scopes: list[list[int]]
    chain_orders: Callable[[], list[np.ndarray]]
    is_connected: bool


def smallest_diagrams(part: Part, max_steps: int, spare_steps: int) -> tuple[list[Diagram], int]:
    """Diagrams whose conjunction is the part, or none if it fits no tree; and the steps it took.

    About `spare_steps` may go into making them smaller.
    """
    trials = _Trials(part, max_steps)
    if part.is_connected:
        trials.improve(trials.race(), min(_STEPS_TO_RETRY, spare_steps // 3))
    else:
        # Variables in many clauses go first, such as a parent before its options.
        n_rules = np.bincount(trials.propagator.literals >> 1, minlength=trials.n)
        trials.attempt(np.argsort(-n_rules, kind="stable"), max_steps)
    best, spent = trials.best, trials.budget.spent
    if best is None:
        return [], spent
    # Sifting could make the BDD of a single rule large, unless that rule is made of clauses.
    is_wide = trials.size > _NARROW * trials.n + 1000
    if is_wide and part.is_connected and not part.others and (automaton := to_automaton(best)):
        steps = min(_STEPS_PER_EDGE * trials.size, _STEPS_TO_SIFT, spare_steps * 2 // 3)
        diagrams, steps = sifted(automaton, steps)
        return diagrams, spent + steps
    return [best], spent


class _Trials:
    """The `best` diagram so far, and the `size` that another must stay under to replace it."""

    def __init__(self, part: Part, max_steps: int) -> None:
        self.part, self.n = part, len(part.variables)
        self.budget = Budget(0, max_steps)
        self.propagator = Propagator(part.clauses, self.n)
        groups, _, clauses = split_groups(part.clauses, self.n)
        self.scopes = [[literal >> 1 for literal in clause] for clause in (*groups, *clauses)]
        self.scopes += part.other_scopes
        self.best: Diagram | None = None
        self.size, self.steps_of_best = _MAX_SIZE, 0
        self.rng = np.random.default_rng(0)

    def race(self) -> _Kind:
        """Try each kind of tree, with more steps in each round, until one fits. Gives the best."""
        widest = max(map(len, self.scopes))
        limits = dict.fromkeys(min(limit, widest) for limit in (_WIDE, widest, _FAIRLY_WIDE))
        kinds = [self._min_fill_orders(limit) for limit in limits]
        # The size of a BDD hangs on its order, which min-fill ignores. Where such rules prevail,
        # the chain's order goes first, and so wins among equals.
        prevail = 2 * len(set().union(*self.part.other_scopes)) >= self.n
        kinds.insert(0 if prevail else len(kinds), self._chain_orders())
        steps, winner = _FIRST_STEPS, kinds[0]
        while self.best is None and self.budget.left > 0:
            for kind in kinds:
                for order in next(kind):
                    if self.attempt(order, steps):
                        winner = kind
            steps *= _GROWTH
        return winner

    def improve(self, kind: _Kind, max_steps: int) -> None:
        """Try more trees of one kind."""
        before = self.budget.spent
        while self.best is not None and self.budget.left > 0:
            spare_edges = self.size - 3 * self.n  # No tree needs much less than that.
            if self.budget.spent - before >= min(_STEPS_PER_EDGE * spare_edges, max_steps):
                break
            if not (orders := next(kind)):
                break
            self.attempt(orders[0], self.budget.left)

    def attempt(self, order: np.ndarray, steps: int) -> bool:
        """Compile along the elimination tree of `order`. Tells whether that is the best so far."""
        preorder, parent = pseudo_tree.elimination_tree(self.scopes, order)
        self.budget.left -= _STEPS_PER_LEVEL * self.n + len(self.propagator.literals) // 2
        if self.best is not None:  # A search that takes much longer seldom ends smaller.
            steps = min(steps, 2 * self.steps_of_best + _FIRST_STEPS // 10)
        before = self.budget.left
        trace = self._search(preorder, parent, steps)
        if trace is None or trace.diagram is None:
            return False
        self.best, self.size = trace.diagram, trace.size
        self.steps_of_best = before - self.budget.left
        return True

    def _search(self, order: np.ndarray, parent: np.ndarray, steps: int) -> Trace | None:
        before, bdds = self.budget.left, Diagram.empty(order)
        if self.part.others:
            with self.budget.attempt(order, steps) as manager:
                bdds = manager.diagram([manager.compile(rule) for rule in self.part.others])
            if not len(bdds.roots):
                return None
        steps = min(steps - (before - self.budget.left), self.budget.left)
        trace = search(self.propagator, bdds, parent, steps, self.size)
        self.budget.left -= trace.steps
        return trace

    def _chain_orders(self) -> _Kind:
        """Clauses alone seldom need these, so for them they wait for the second round."""
        yield self.part.chain_orders() if self.part.others else []
        while self.best is None:
            yield self.part.chain_orders()[:1]
        yield from repeat([])

    def _min_fill_orders(self, limit: int) -> _Kind:
        """For each round, a new order of small width for the scopes of up to `limit` variables.

        A long clause or an at-most-one group is a clique, within which min-fill sees no difference
        between orders. Yet it needs just one bit of state. So it is best left out, and its
        variables taken as they come in a walk through the tree of the other rules.
        """
        scopes = [scope for scope in self.scopes if len(scope) <= limit]
        graph = pseudo_tree.primal_graph(scopes, self.n)
        degree = np.count_nonzero(graph, axis=1)
        for turn in count():
            noise = 1 + self.rng.random(self.n) * (_NOISE if turn else 0.001)
            chordal = graph.copy()
            order, steps = pseudo_tree.min_fill(
                chordal, noise, turn % 3 == 2, self.budget.left // 6
            )
            self.budget.left -= steps
            if order is None:
                break
            # Variables with many neighbours settle most, and so go first where the width allows.
            order = pseudo_tree.by_cardinality(chordal, order[0], degree + self.rng.random(self.n))
            del chordal
            if len(scopes) < len(self.scopes):
                order = pseudo_tree.small_subtrees_first(
                    *pseudo_tree.elimination_tree(scopes, order)
                )
            yield [order]
        yield from repeat([])
