"""Growing a Bayesian network with a decision tree for each column, within a size of circuit.

All trees grow together, by the split with the best gain for the contexts that it adds, as in
Lowd and Domingos's "Learning arithmetic circuits" (2008).
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from skpsdd.structure.network.bins import Layout
from skpsdd.structure.network.conditions import Condition, conjuncts
from skpsdd.structure.network.contexts import Contexts, labels_of, meet, partition_of
from skpsdd.structure.network.halving import coarse_groups, line_of, shrink
from skpsdd.structure.network.splits import MIN_LEAF, best_split

_N_CANDIDATES = 6  # The parents that a column may choose from. More cost time and gain nothing.
_NATS_PER_CONTEXT = 0.01  # A split that gains less for its size is refused.
_PATIENCE = 300  # A split that adds this many contexts waits for those with half its gain.
_ROWS_FOR_DEPTH = (20, 120)  # With more rows than each, splits are judged on twice the groups.


class Problem(NamedTuple):
    """All that members have in common, apart from the rows."""

    layout: Layout
    prior: np.ndarray  # (n_bits,): each column's distribution over all rows; none is 0.
    seen: np.ndarray  # (n_bits,): whether a training row has that bin.
    rules: Condition
    classes: Sequence[np.ndarray]  # For each column, the bins that the rules treat alike.
    related: np.ndarray  # (n_columns, n_columns): whether two columns share a rule.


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
            stack += [(branch, own) for branch, own in sides if len(own)]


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
        changes = contexts.changes(last, {j: partition_of(problem.classes[j]) for j in others})
        if contexts.cost(changes, k) == math.inf:
            whole = {j: partition_of(np.zeros(layout.sizes[j], np.int64)) for j in others}
            changes = contexts.changes(last, whole)
        contexts.apply(changes)
    trees = [Tree(problem.prior[layout.bits(column)]) for column in range(len(order))]
    return Network(order, contexts, trees)


def choose_order(information: np.ndarray, related: np.ndarray, first: int) -> np.ndarray:
    """Next comes the column that shares rules with the most of those placed, or else information.

    That is a maximum cardinality search, which keeps the states of the rules few.
    """
    order, shared, n_related = [first], information[first].copy(), related[first].astype(np.int64)
    waiting = np.arange(len(information)) != first
    while waiting.any():
        best = waiting & (n_related == n_related[waiting].max())
        column = int(np.where(best, shared, -1).argmax())
        order.append(column)
        waiting[column] = False
        shared += information[column]
        n_related += related[column]
    return np.array(order)


class _Leaf(NamedTuple):
    """A leaf that may yet be split. `priorities` has the last estimate for each candidate."""

    column: int
    tree: Tree
    rows: np.ndarray
    target: tuple[np.ndarray, np.ndarray, int]  # The rows' groups and weights; how many groups.
    priorities: list[float]


class Grower:
    """Grows the trees of `network` in place, on complete rows."""

    def __init__(
        self,
        problem: Problem,
        network: Network,
        codes: np.ndarray,
        weights: np.ndarray,
        information: np.ndarray,
        k: int,
    ) -> None:
        self.layout, self.network, self.weights, self.k = problem.layout, network, weights, k
        self.by_column = np.ascontiguousarray(codes.T)
        self.candidates: dict[int, list[int]] = {}
        for place, column in enumerate(network.order.tolist()):
            earlier = network.order[:place]
            strongest = earlier[np.argsort(-information[column, earlier], kind="stable")]
            mates = strongest[problem.related[column, strongest]]
            chosen = [*strongest[:_N_CANDIDATES].tolist(), *mates[:_N_CANDIDATES].tolist()]
            self.candidates[column] = list(dict.fromkeys(chosen))
        # By column and parent: the cuts made so far, and whether further ones were refused.
        whole = [partition_of(np.zeros(size, np.int64)) for size in self.layout.sizes]
        self.used = {
            (column, parent): network.contexts.needs[column].get(parent, whole[parent])
            for column, parents in self.candidates.items()
            for parent in parents
        }
        self.refused: set[tuple[int, int]] = set()
        self.queue: list[tuple[float, int, _Leaf]] = []
        self.tickets = count()

    def grow(self) -> None:
        for column, tree in enumerate(self.network.trees):
            everything = np.arange(len(self.weights))
            self.network.trees[column] = self._new_leaf(column, everything, tree.probabilities)
        while self.queue:
            self._advance(heapq.heappop(self.queue)[2])

    def _new_leaf(self, column: int, rows: np.ndarray, prior: np.ndarray) -> Tree:
        codes, weights = self.by_column[column, rows], self.weights[rows]
        counts, total = np.bincount(codes, weights, len(prior)), weights.sum()
        ordered = bool(self.layout.ordered[column])
        last_apart = ordered and bool(self.layout.has_empty[column])
        tree = Tree(shrink(counts, prior, line_of(prior, ordered), last_apart))
        if self.candidates[column] and total >= 2 * MIN_LEAF and np.count_nonzero(counts) > 1:
            depth = 1 + (not ordered) + sum(int(total > n) for n in _ROWS_FOR_DEPTH)
            groups = coarse_groups(counts, line_of(counts, ordered), last_apart, depth)
            leaf = _Leaf(column, tree, rows, (groups[codes], weights, int(groups.max()) + 1), [])
            leaf.priorities.extend(self._try(leaf, p)[0] for p in self.candidates[column])
            self._enqueue(leaf)
        return tree

    def _enqueue(self, leaf: _Leaf) -> None:
        if (priority := max(leaf.priorities)) > 0:
            heapq.heappush(self.queue, (-priority, next(self.tickets), leaf))

    def _try(self, leaf: _Leaf, parent: int) -> tuple[float, bool, np.ndarray]:
        """The gain of the best split by `parent`, or 0; whether it is a new cut; its left bins."""
        pair, layout = (leaf.column, parent), self.layout
        left = np.zeros(layout.sizes[parent], np.bool_)
        gain, is_new = best_split(
            self.by_column[parent],
            leaf.rows,
            *leaf.target,
            labels_of(self.used[pair]),
            pair not in self.refused,
            layout.ordered[parent],
            layout.has_empty[parent],
            left,
        )
        # The best of several parents gains something by chance alone.
        by_chance = 1 + math.log(len(self.candidates[leaf.column])) / 2
        return gain if gain > by_chance else 0.0, is_new, left

    def _advance(self, leaf: _Leaf) -> None:
        """Make the leaf's best split, unless it proves worse than it was when last looked at."""
        best = leaf.priorities.index(max(leaf.priorities))
        parent, contexts = self.candidates[leaf.column][best], self.network.contexts
        gain, is_new, left = self._try(leaf, parent)
        cut, changes, cost = self.used[leaf.column, parent], {}, 0.0
        if gain and is_new:
            cut = meet(cut, partition_of(left))
            changes = contexts.changes(leaf.column, {parent: cut})
            cost = contexts.cost(changes, self.k)
        if gain < _NATS_PER_CONTEXT * cost:
            self.refused.add((leaf.column, parent))
            self._enqueue(leaf)
        elif (priority := gain / (1 + cost / _PATIENCE)) < leaf.priorities[best]:
            leaf.priorities[best] = priority
            self._enqueue(leaf)
        else:
            contexts.apply(changes)
            self.used[leaf.column, parent] = cut
            tree, goes_left = leaf.tree, left[self.by_column[parent, leaf.rows]]
            tree.parent, tree.left = parent, left
            tree.branches = tuple(
                self._new_leaf(leaf.column, leaf.rows[side], tree.probabilities)
                for side in (goes_left, ~goes_left)
            )
