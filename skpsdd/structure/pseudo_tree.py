"""A member's pseudo-tree: columns that share a rule or a strong dependence lie on one path.

The columns get an order that keeps dependent ones close, at no cost to the rules' size. The tree
is the elimination tree, in that order, of the rules' own tree and the strongest dependences.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skpsdd.data.rows import Rows
from skpsdd.logic.automaton import Automaton
from skpsdd.logic.symmetry import Run
from skpsdd.logic.tree.pseudo_tree import elimination_parents
from skpsdd.structure.dependence import (
    best_parents,
    mutual_information,
    pair_information,
    spanning_tree,
)
from skpsdd.structure.reshaping import reshape

# Comparing all pairs of columns is quadratic, so a wide table is taken a stretch at a time.
_STRETCH = 1024
# The log-likelihood, in nats, that a dependence must promise. Less would follow chance, and give
# longer paths. Rules that branch fix the order of their columns, so that weakly dependent ones no
# longer meet on a Chow-Liu path by themselves: there the bar is lower.
_SIGNIFICANT, _SIGNIFICANT_IN_BRANCHES = 3.0, 1.0
_MAX_PARENTS = 32  # More would hardly change a tree that is nearly a chain by then.


def member_automaton(
    rules: Automaton,
    runs: Sequence[Run],
    rows: Rows,
    bias: float,
    max_states: int,
    rng: np.random.Generator,
) -> Automaton:
    """The `rules` on a tree of their own: a chain for a `bias` of 1, and most branching for 0.

    A column stays under up to ``1 / (1 - bias)`` others that predict it. Where that would take more
    than `max_states`, the weaker ones go.
    """
    order = rules.order.copy()
    for levels, is_ranking in runs:
        groups = order[levels].T if is_ranking and rng.random() < 0.5 else order[levels]
        if groups.size <= 2 * _STRETCH:
            sizes = np.full(len(groups), groups.shape[1])
            groups = groups[_arrange(mutual_information(rows.select(groups.ravel())), sizes, rng)]
        order[levels] = groups
    rules = replace(rules, order=order)
    n_parents = round(1 / max(1 - bias, 1 / _MAX_PARENTS))
    levels, edges = _dependences(rules, rows, n_parents, rng)
    if bias == 1 and (chain := reshape(rules, levels, np.arange(len(levels)) - 1, max_states)):
        return chain

    place = np.argsort(levels)
    children = np.flatnonzero(rules.parent >= 0)
    required = np.c_[rules.parent[children], children]
    while len(edges):
        parent = elimination_parents(len(levels), *place[np.r_[required, edges]].T)
        if tree := reshape(rules, levels, parent, max_states):
            return tree
        edges = edges[: len(edges) // 4]
    return rules


def _dependences(
    rules: Automaton, rows: Rows, n_parents: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The levels with the rules' trees rearranged, and (earlier, later) levels, strongest first."""
    # A long tree is cut so that no two of its pieces end in one stretch, or they might swap.
    every, cuts = np.arange(len(rules.order)), rules.cuts
    to_end = np.repeat(cuts[1:], np.diff(cuts)) - every
    starts = np.flatnonzero((rules.parent < 0) | (to_end % _STRETCH == 0))
    pieces, sizes = np.split(every, starts[1:]), np.diff(starts, append=len(every))
    stretch = (np.cumsum(sizes) - 1) // _STRETCH
    is_chains = ((rules.parent < 0) | (rules.parent == every - 1)).all()
    least = _SIGNIFICANT if is_chains else _SIGNIFICANT_IN_BRANCHES
    arranged, edges, strengths = [], [], []
    for part in np.split(np.arange(len(pieces)), np.flatnonzero(np.diff(stretch)) + 1):
        first = pieces[part[0]][0]
        columns = rules.order[first : first + sizes[part].sum()]
        both = rows.select(columns).pair_counts()
        information = pair_information(both, rows.total, 1.0)
        levels = np.concatenate([pieces[i] for i in part[_arrange(information, sizes[part], rng)]])
        pairs, gains = best_parents(both, rows.total, levels - first, n_parents, least)
        arranged.append(levels)
        edges.append(pairs + first)
        strengths.append(gains)
    ranks = np.argsort(-np.concatenate(strengths), kind="stable")
    return np.concatenate(arranged), np.concatenate(edges)[ranks]


def _arrange(information: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Groups of consecutive columns, depth first along their Chow-Liu tree from a random root."""
    firsts = np.cumsum(sizes) - sizes
    if len(firsts) < len(information):
        information = np.add.reduceat(np.add.reduceat(information, firsts), firsts, axis=1)
    return spanning_tree(information, int(rng.integers(len(sizes))))[1]
