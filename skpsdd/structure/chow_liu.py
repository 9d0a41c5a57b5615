"""Chow-Liu trees as PSDDs (Chow and Liu, 1968; compiled as by Dang et al., 2020)."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from skpsdd.circuit.builder import Builder
from skpsdd.circuit.vtree import Vtree
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.rows import Rows
from skpsdd.parameters.counts import Counted, element_counts, estimate, laplace
from skpsdd.parameters.smoothing import WEAK, best_strength
from skpsdd.structure.dependence import mutual_information, spanning_tree

_T = TypeVar("_T")


def chow_liu(
    rows: Rows, alpha: float | None, rng: np.random.Generator
) -> tuple[WeightedGraph, float]:
    """The tree of most mutual information, and its `alpha`: for None, by cross-validation."""
    if alpha is None:
        # Each fold learns its own tree: on the rows that chose them, chance edges look real.
        folds = (Counted.of(_structure(fold[0]), *fold) for fold in rows.few_folds(rng))
        alpha = best_strength((fold.held_out() for fold in folds), WEAK)
    tree = _structure(rows)
    return estimate(tree.graph, element_counts(tree, rows) + alpha * laplace(tree.graph)), alpha


def _structure(rows: Rows) -> WeightedGraph:
    builder, tree = Builder(rows.n_features), _centred_tree(mutual_information(rows))
    root, joins = add_tree(builder, range(rows.n_features), *tree)
    return builder.build(root, Vtree(joins))


def _centred_tree(strength: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`spanning_tree`, rooted in the middle of its longest path so that it is shallow."""
    end = _longest_branch(*spanning_tree(strength, 0))[0]
    longest = _longest_branch(*spanning_tree(strength, end))
    return spanning_tree(strength, longest[len(longest) // 2])


def _longest_branch(parent: np.ndarray, order: np.ndarray) -> list[int]:
    """The nodes from the deepest one up to the root."""
    depth = np.zeros(len(parent), np.int64)
    for node in order[1:]:
        depth[node] = depth[parent[node]] + 1
    branch = [int(depth.argmax())]
    while parent[branch[-1]] >= 0:
        branch.append(int(parent[branch[-1]]))
    return branch


def add_tree(
    builder: Builder,
    columns: Sequence[int],
    parent: np.ndarray,
    order: np.ndarray,
    log_weights: np.ndarray | None = None,
) -> tuple[int, list[tuple[int, int]]]:
    """Add a tree over `columns`, given by places in that list and with parents first in `order`.

    A column gets a sum for each value of its parent, which decides the column and leaves the
    product of its children. `log_weights` is indexed by place, the parent's value (0 for the root)
    and the column's. Returns the root, and the inner nodes of the vtree that it respects.
    """
    tables = [(None, None)] * len(columns) if log_weights is None else log_weights.tolist()
    joins: list[tuple[int, int]] = []

    def join(left: int, right: int) -> int:
        joins.append((left, right))
        return len(columns) + len(joins) - 1

    def multiply(a: list[int], b: list[int]) -> list[int]:
        return [*(builder.node([(a[v], b[v])], [0.0]) for v in (0, 1)), join(a[2], b[2])]

    # A branch is [its node when the parent is 0, its node when the parent is 1, its vtree node].
    branches: list[list[list[int]]] = [[] for _ in columns]
    for place, above in zip(order[::-1].tolist(), parent[order[::-1]].tolist(), strict=True):
        rest, vnode = [builder.unit, builder.unit], place
        if branches[place]:
            rest = pairwise(multiply, branches[place])
            vnode = join(place, rest[2])
        elements = [(builder.literal(columns[place], value), rest[value]) for value in (0, 1)]
        node = builder.node(elements, tables[place][0])
        if above >= 0:
            branches[above].append([node, builder.node(elements, tables[place][1]), vnode])
    return node, joins


def pairwise(combine: Callable[[_T, _T], _T], items: list[_T]) -> _T:
    """Combine `items` along a balanced binary tree."""
    while len(items) > 1:
        items = [*map(combine, items[::2], items[1::2]), *items[len(items) // 2 * 2 :]]
    return items[0]
