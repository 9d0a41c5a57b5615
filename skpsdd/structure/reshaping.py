"""The same rules on a tree that branches less, so that it can carry dependence between branches."""

import numpy as np

from skpsdd.base.arrays import empty, zeros
from skpsdd.base.jit import kernel
from skpsdd.base.numbering import number_pairs
from skpsdd.logic.automaton import Automaton, subtree_ends


def reshape(
    rules: Automaton, levels: np.ndarray, parent: np.ndarray, max_states: int
) -> Automaton | None:
    """The automaton in which ``levels[i]`` hangs under ``levels[parent[i]]``, if it fits.

    Parents come first, and every level must stay under its parent in `rules`.
    """
    sizes = _subtree_sizes(parent)
    position = _preorder(parent, sizes, np.argsort(sizes, kind="stable"))
    by_position = np.argsort(position)
    levels, parent = levels[by_position], np.where(parent < 0, -1, position[parent])[by_position]
    position = np.argsort(levels)
    # Where the children in `rules` of each new level are now.
    owners = np.where(rules.parent < 0, len(levels), position[rules.parent])
    children = np.argsort(owners, kind="stable")
    bounds = np.searchsorted(owners[children], np.arange(len(levels) + 1))
    start = np.zeros(len(levels) + 1, np.int64)
    allowed, target = _unfold(
        *rules.arrays[1:],
        levels,
        parent,
        subtree_ends(parent),
        position[children],
        bounds,
        max_states,
        start,
    )
    return Automaton(rules.order[levels], parent, start, allowed, target) if start[-1] else None


@kernel
def _subtree_sizes(parent: np.ndarray) -> np.ndarray:
    size = zeros(len(parent), np.int64)
    for node in range(len(parent) - 1, -1, -1):
        size[node] += 1
        if parent[node] >= 0:
            size[parent[node]] += size[node]
    return size


@kernel
def _preorder(parent: np.ndarray, size: np.ndarray, smallest_first: np.ndarray) -> np.ndarray:
    """Each node's position. Small subtrees go first, so few nodes wait for a child at a time."""
    position = zeros(len(parent), np.int64)
    filled = zeros(len(parent) + 1, np.int64)  # The last entry, -1, is for the roots.
    for node in smallest_first:
        position[node] = filled[parent[node]]
        filled[parent[node]] += size[node]
    for node in range(len(parent)):
        if parent[node] >= 0:
            position[node] += position[parent[node]] + 1
    return position


@kernel
def _unfold(
    old_start: np.ndarray,
    old_allowed: np.ndarray,
    old_entry: np.ndarray,
    old_target: np.ndarray,
    levels: np.ndarray,
    parent: np.ndarray,
    end: np.ndarray,
    children: np.ndarray,
    bounds: np.ndarray,
    max_states: int,
    start: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The new `allowed` and `target`. Fills in `start`, whose end stays 0 past `max_states`.

    A level is *open* at an ancestor if its old parent has been read by then. A new state is a tuple
    of the old states of the open levels. ``tuples[l]`` has a row for each such level: its number,
    and then its old state in each new one.
    """
    tuples = [empty((0, 0), np.int32)] * len(levels)
    origins = [empty(0, np.int32)] * len(levels)  # Each level's own old state, in each new one.
    targets, n_rows = [empty(0, np.int32)] * len(levels), 0
    for level in range(len(levels)):
        above = parent[level]
        rows, numbers = empty((0, 2), np.int32), empty(0, np.int32)
        if above >= 0:
            carried, origin = tuples[above], origins[above]
            fresh, n_edges = children[bounds[above] : bounds[above + 1]], 2 * len(origin)
            numbers, n_open = empty(n_edges, np.int32), 0
            for edge in range(n_edges):
                numbers[edge] = (
                    old_allowed[old_start[levels[above]] + origin[edge // 2], edge % 2] - 1
                )
            by_edge = empty((len(carried) + len(fresh) + 1, n_edges), np.int32)
            opened = empty(len(by_edge), np.int32)
            numbers, places = number_pairs(numbers, numbers)
            for i in range(len(carried) + len(fresh)):
                other = carried[i, 0] if i < len(carried) else fresh[i - len(carried)]
                if not level <= other < end[level]:
                    continue
                for edge in range(n_edges):
                    if i < len(carried):
                        by_edge[n_open, edge] = carried[i, 1 + edge // 2]
                    else:
                        row = old_entry[levels[other]] + origin[edge // 2]
                        by_edge[n_open, edge] = old_target[row, edge % 2]
                numbers, places = number_pairs(numbers, by_edge[n_open])
                opened[n_open], n_open = other, n_open + 1
            rows = empty((n_open, 1 + len(places)), np.int32)
            for i in range(n_open):
                rows[i, 0] = opened[i]
                for state in range(len(places)):
                    rows[i, 1 + state] = by_edge[i, places[state]]
            if end[level] == end[above]:  # The last child: nothing needs the parent's tuples now.
                tuples[above] = rows[:0]
        origin = zeros(rows.shape[1] - 1, np.int32)
        for i in range(len(rows)):
            for state in range(len(origin) if rows[i, 0] == level else 0):
                origin[state] = rows[i, 1 + state]
        if start[level] + len(origin) > max_states:
            return old_allowed[:0], old_target[:0]
        start[level + 1], n_rows = start[level] + len(origin), n_rows + len(numbers) // 2
        tuples[level], origins[level], targets[level] = rows, origin, numbers

    allowed, target = empty((start[-1], 2), np.bool_), empty((n_rows, 2), np.int32)
    first = 0
    for level in range(len(levels)):
        origin, numbers = origins[level], targets[level]
        for edge in range(2 * len(origin)):
            old = old_start[levels[level]] + origin[edge // 2]
            allowed[start[level] + edge // 2, edge % 2] = old_allowed[old, edge % 2]
        for edge in range(len(numbers)):
            target[first + edge // 2, edge % 2] = numbers[edge]
        first += len(numbers) // 2
    return allowed, target
