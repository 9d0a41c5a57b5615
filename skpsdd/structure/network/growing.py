"""Growing a Bayesian network with a decision tree for each column, within a size of circuit.

All trees grow together, by the split with the best gain for the contexts that it adds, as in
Lowd and Domingos's "Learning arithmetic circuits" (2008).
"""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from skpsdd.structure.network.bins import Layout
from skpsdd.structure.network.conditions import Condition, conjuncts
from skpsdd.structure.network.contexts import (
    Contexts,
    Partition,
    cut_of,
    labels_of,
    meet,
    partition_of,
    uncut,
)
from skpsdd.structure.network.lookups import Lookup
from skpsdd.structure.network.splits import Parents, best_splits, start_leaf

# The parents that a column may choose from. More cost time, and find interactions between columns
# that tell little alone, for which only a member that is alone in its team has enough rows.
_N_CANDIDATES, _N_CANDIDATES_ALONE = 10, 30
_NATS_PER_CONTEXT = 0.03  # A split that gains less for its size is refused.
_MANY_LEAVES = 20  # A look-up with so many comes first, or no context would have room beside it.
_PATIENCE = 300  # A split that adds this many contexts waits for those with half its gain.


class Problem(NamedTuple):
    """All that members have in common, apart from the rows."""

    layout: Layout
    prior: np.ndarray  # (n_bits,): each column's distribution over all rows; none is 0.
    seen: np.ndarray  # (n_bits,): whether a training row has that bin.
    centres: np.ndarray  # (n_bits,): the middle of each seen bin of numbers, and else NaN.
    rules: Condition
    classes: Sequence[np.ndarray]  # For each column, the bins that the rules treat alike.
    related: np.ndarray  # (n_columns, n_columns): whether two columns share a rule.
    # (n_columns,): whether a column only sums up those related to it. Placed above them, it could
    # take a value that leaves them nothing but bins which no row had.
    follows: np.ndarray
    # Columns that every member takes first, in this order, since their rules are entangled.
    entangled: Sequence[int]
    outcomes: dict  # What members share of compiling: see `conditions.outcomes`.
    lookups: Mapping[int, Lookup] = {}  # By the column that they are for.
    flags: Mapping[int, Sequence[int]] = {}  # For the flag of each soft rule, the rule's columns.


@dataclass
class Tree:
    """The distribution of a column, or a choice between two subtrees by the bin of `parent`."""

    probabilities: np.ndarray
    parent: int = -1
    left: np.ndarray | None = None  # A flag for each bin of the parent.
    branches: tuple["Tree", ...] = ()

    def leaves(
        self, codes: dict[int, np.ndarray], n: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The probabilities of each leaf that some of `n` rows of `codes` reach, and those rows."""
        stack = [(self, np.arange(n))]
        while stack:
            tree, rows = stack.pop()
            if tree.left is None:
                yield tree.probabilities, rows
                continue
            goes_left = tree.left[codes[tree.parent][rows]]
            sides = zip(tree.branches, (rows[goes_left], rows[~goes_left]), strict=True)
            stack += [(branch, reached) for branch, reached in sides if len(reached)]


class Network(NamedTuple):
    order: np.ndarray
    contexts: Contexts
    trees: list[Tree]


def bare_network(problem: Problem, order: np.ndarray, k: int) -> Network:
    """Columns that depend on each other through the rules alone."""
    layout, contexts = problem.layout, Contexts(order)
    for scope in sorted(sorted(rule.columns) for rule in conjuncts(problem.rules) if rule.columns):
        *others, last = sorted(scope, key=contexts.rank.__getitem__)
        # The columns of a rule must lie on one path. Where it is affordable they also get each
        # other's classes, so that the trees can split on those for nothing.
        classes = {j: partition_of(problem.classes[j]) for j in others}
        changes, cost = contexts.changes(last, classes, k)
        if cost == math.inf:
            whole = {j: uncut(layout.sizes[j]) for j in others}
            changes = contexts.changes(last, whole, math.inf)[0]
        contexts.apply(changes)
    for column, lookup in problem.lookups.items():
        contexts.apply(
            contexts.changes(column, {lookup.key: partition_of(lookup.leaf)}, math.inf)[0]
        )
    trees = [Tree(problem.prior[layout.bits(column)]) for column in range(len(order))]
    return Network(order, contexts, trees)


def choose_order(information: np.ndarray, problem: Problem, first: int) -> np.ndarray:
    """Next comes the column that shares rules with the most of those placed, or else information.

    That is a maximum cardinality search, which keeps the states of the rules few.
    """
    related, follows = problem.related, problem.follows
    order, shared, n_related = [], np.zeros(len(related)), np.zeros(len(related), np.int64)
    waiting = np.ones(len(related), np.bool_)

    def place(column: int, is_fixed: bool = False) -> None:
        if column in problem.lookups:
            place(problem.lookups[column].key)
        # A flag that came last would only tell what the trees happened to draw, and many that came
        # first would multiply the states. So it is the second of its rule's columns.
        for flag, columns in problem.flags.items():
            is_second = len(columns) == 1 or not waiting[list(columns)].all()
            if column in columns and waiting[column] and is_second and not is_fixed:
                place(flag)
        if waiting[column]:
            order.append(column)
            waiting[column] = False
            shared[:] += information[column]
            n_related[:] += related[column]

    for column in problem.entangled:
        place(column, is_fixed=True)
    for column, lookup in problem.lookups.items():
        if lookup.leaf.max() >= _MANY_LEAVES:
            place(column)
    place(first)
    while waiting.any():
        ready = waiting.copy()
        ready[follows] &= ~(related[follows] & waiting & ~follows).any(axis=1)
        best = ready & (n_related == n_related[ready].max())
        place(int(np.where(best, shared, -1).argmax()))
    return np.array(order)


class _Leaf(NamedTuple):
    """A leaf that may yet be split. `priorities` has the last estimate for each candidate."""

    column: int
    tree: Tree
    rows: np.ndarray
    groups: np.ndarray  # Of the column's bins, on which splits are judged.
    priorities: list[float]


class Grower:
    """Grows the trees of `network` in place: splits by `weights`, and leaves from `counts`."""

    def __init__(
        self,
        problem: Problem,
        network: Network,
        codes: np.ndarray,
        weights: np.ndarray,
        counts: np.ndarray,
        information: np.ndarray,
        k: int,
        is_alone: bool,
    ) -> None:
        self.layout, self.network, self.weights, self.k = problem.layout, network, weights, k
        self.codes, self.counts = np.ascontiguousarray(codes.T), counts
        self.parents: dict[int, Parents] = {}
        self.cuts: dict[int, list[Partition]] = {}  # The blocks of `parents`, as partitions.
        n = _N_CANDIDATES_ALONE if is_alone else _N_CANDIDATES
        for place, column in enumerate(network.order.tolist()):
            earlier = network.order[: 0 if column in problem.lookups else place]
            strongest = earlier[np.argsort(-information[column, earlier], kind="stable")]
            mates = strongest[problem.related[column, strongest]]
            self._allow(column, np.union1d(strongest[:n], mates[:n]))
        self.queue: list[tuple[float, int, _Leaf]] = []
        self.tickets = count()

    def _allow(self, column: int, parents: np.ndarray) -> None:
        """Let `column` split on `parents`, at first by what the rules already tell it of them."""
        layout, needs = self.layout, self.network.contexts.needs[column]
        sizes = layout.sizes[parents]
        blocks = np.zeros((len(parents), sizes.max(initial=0)), np.int64)
        self.cuts[column] = [needs.get(j, uncut(layout.sizes[j])) for j in parents.tolist()]
        for place, cut in enumerate(self.cuts[column]):
            blocks[place, : sizes[place]] = labels_of(cut)
        kinds = layout.ordered[parents], layout.has_empty[parents]
        self.parents[column] = Parents(parents, sizes, *kinds, np.ones(len(parents), bool), blocks)

    def grow(self) -> None:
        for column, tree in enumerate(self.network.trees):
            everything = np.arange(len(self.weights))
            self.network.trees[column] = self._new_leaf(column, everything, tree.probabilities)
        while self.queue:
            self._advance(heapq.heappop(self.queue)[2])

    def _new_leaf(self, column: int, rows: np.ndarray, prior: np.ndarray) -> Tree:
        kind = bool(self.layout.ordered[column]), bool(self.layout.has_empty[column])
        probabilities, groups, may_split = start_leaf(
            self.codes, self.weights, self.counts, rows, column, *kind, prior
        )
        parents = self.parents[column]
        gains = np.zeros(len(parents.columns))
        if may_split:
            best_splits(self.codes, self.weights, rows, column, groups, parents, 0, gains)
        tree = Tree(probabilities)
        self._enqueue(_Leaf(column, tree, rows, groups, gains.tolist()))
        return tree

    def _enqueue(self, leaf: _Leaf) -> None:
        if (priority := max(leaf.priorities, default=0)) > 0:
            heapq.heappush(self.queue, (-priority, next(self.tickets), leaf))

    def _advance(self, leaf: _Leaf) -> None:
        """Make the leaf's best split, unless it proves worse than it was when last looked at."""
        column, parents, contexts = leaf.column, self.parents[leaf.column], self.network.contexts
        best = leaf.priorities.index(max(leaf.priorities))
        parent = int(parents.columns[best])
        gains = np.zeros(1)
        left, is_new = best_splits(
            self.codes, self.weights, leaf.rows, column, leaf.groups, parents, best, gains
        )
        gain = gains.item()
        cut = meet(self.cuts[column][best], cut_of(left)) if is_new else self.cuts[column][best]
        changes, cost = contexts.changes(column, {parent: cut}, self.k) if is_new else ({}, 0)
        if gain < _NATS_PER_CONTEXT * cost:
            parents.may_refine[best] = False
            self._enqueue(leaf)
        elif (priority := gain / (1 + cost / _PATIENCE)) < leaf.priorities[best]:
            leaf.priorities[best] = priority
            self._enqueue(leaf)
        else:
            contexts.apply(changes)
            if is_new:
                self.cuts[column][best], parents.blocks[best, : len(left)] = cut, labels_of(cut)
            tree, goes_left = leaf.tree, left[self.codes[parent, leaf.rows]]
            tree.parent, tree.left = parent, left
            tree.branches = tuple(
                self._new_leaf(column, leaf.rows[side], tree.probabilities)
                for side in (goes_left, ~goes_left)
            )
