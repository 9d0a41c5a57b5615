"""Shrinking a compiled tree by sifting (Rudell, 1993), with rotations in place of swaps.

Min-fill sees only which variables share a rule. Here the states themselves decide, so a subtree
moves away from a variable that makes no difference to it, whatever the clauses mention.
"""

import heapq
from collections import ChainMap
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from skpsdd.logic.automaton import Automaton
from skpsdd.logic.diagram import FALSE, TRUE, Diagram

# A variable moves on until so many rotations have gained nothing, or the tree has grown by this
# share of the variable's own size. Going further finds more in the end, but less in a second.
_PATIENCE, _MAX_GROWTH = 6, 0.5
_STEPS_PER_ROTATION, _CELLS_PER_STEP = 1000, 3


class _Level(NamedTuple):
    """A variable's place, with ``allowed[state, value]`` and ``target[state, value, child]``."""

    parent: int
    children: tuple[int, ...]
    allowed: np.ndarray
    target: np.ndarray
    size: int


def sifted(automaton: Automaton, max_steps: int) -> tuple[list[Diagram], int]:
    """A diagram for each tree of a smaller automaton for the same rows, and the steps it took."""
    sifter = _Sifter(automaton)
    # The largest levels go first. One that has had its turn waits until it stands out again.
    waiting = [(-level.size, variable, 1) for variable, level in sifter.tree.items()]
    heapq.heapify(waiting)
    while sifter.steps < max_steps:
        _, variable, discount = heapq.heappop(waiting)
        sifter.sift(variable)
        heapq.heappush(
            waiting, (-sifter.tree[variable].size // (4 * discount), variable, 4 * discount)
        )
    roots = [variable for variable, level in sifter.tree.items() if level.parent < 0]
    return [_to_diagram(sifter.tree, root) for root in roots], sifter.steps


class _Sifter:
    """The `tree` has a level for each variable, which a rotation replaces but never changes."""

    def __init__(self, automaton: Automaton) -> None:
        n = len(automaton.order)
        self.steps = 0
        self.weights = np.random.default_rng(0).integers(-(2**63), 2**63, 2 * n + 2)
        variables = [*automaton.order.tolist(), -1]
        children: list[list[int]] = [[] for _ in range(n + 1)]
        for level, above in enumerate(automaton.parent.tolist()):
            children[above].append(level)
        targets = np.split(automaton.target, automaton.entry[1:-1])
        self.tree: dict[int, _Level] = {}
        for level, allowed in enumerate(np.split(automaton.allowed, automaton.start[1:-1])):
            target = np.empty((len(allowed), 2, len(children[level])), np.int32)
            for i, child in enumerate(children[level]):
                target[:, :, i] = targets[child]
            below = tuple(variables[child] for child in children[level])
            above = variables[automaton.parent[level]]
            self.tree[variables[level]] = self._level(above, below, allowed, target)

    def _level(
        self, parent: int, children: tuple[int, ...], allowed: np.ndarray, target: np.ndarray
    ) -> _Level:
        """Its size is its edges, and the distinct products of its children, narrow ones first."""
        size = int(np.count_nonzero(allowed))
        if len(children) > 1:
            states = target[allowed] + 1
            terms = (
                states[:, np.argsort(states.max(axis=0), kind="stable")]
                * self.weights[: len(children)]
            )
            hashes = np.sort(np.cumsum(terms, axis=1)[:, 1:], axis=None)
            size += 1 + int(np.count_nonzero(hashes[1:] != hashes[:-1]))
        return _Level(parent, children, allowed, target, size)

    def sift(self, variable: int) -> None:
        """Move `variable` to the best place above it, or else below it along wide children."""
        self.steps += _STEPS_PER_ROTATION // 10
        for upward in (True, False):
            changed: dict[int, _Level] = {}
            trial, best = ChainMap(changed, self.tree), {}
            growth = least = n_idle = 0
            while (
                n_idle < _PATIENCE and growth - least <= _MAX_GROWTH * self.tree[variable].size + 10
            ):
                level = trial[variable]
                if upward:
                    upper, lower = level.parent, variable
                else:
                    widths = {child: len(trial[child].allowed) for child in level.children}
                    upper, lower = variable, max(widths, key=widths.__getitem__, default=-1)
                if min(upper, lower) < 0 or not (rotated := self._rotated(trial, upper, lower)):
                    break
                growth += sum(rotated[moved].size - trial[moved].size for moved in (upper, lower))
                changed.update(rotated)
                n_idle += 1
                if growth < least:
                    best, least, n_idle = dict(changed), growth, 0
            if best:
                self.tree.update(best)
                return

    def _rotated(self, tree: Mapping[int, _Level], x: int, y: int) -> dict[int, _Level]:
        """The levels that change when the child `y` moves above its parent `x`.

        The states above and below the two stay as they are. Of the subtrees under either, those
        whose state depends on `x` hang under it, and the others under `y`.
        """
        upper, lower = tree[x], tree[y]
        i, n_states = upper.children.index(y), len(upper.allowed)
        subtrees = np.array(upper.children[:i] + upper.children[i + 1 :] + lower.children, int)
        # These two have a row for each (state, value of y), and a column for each value of x.
        middle = upper.target[:, :, i]
        allowed = (
            (upper.allowed[:, :, None] & lower.allowed[middle]).transpose(0, 2, 1).reshape(-1, 2)
        )
        beside = np.delete(upper.target, i, axis=2).repeat(2, axis=0)
        under = (
            lower.target[middle].transpose(0, 2, 1, 3).reshape(2 * n_states, 2, len(lower.children))
        )
        target = np.concatenate([beside, under], axis=2)
        target[~allowed] = -1
        self.steps += _STEPS_PER_ROTATION + (target.size + 4 * allowed.size) // _CELLS_PER_STEP

        both = target[allowed[:, 0] & allowed[:, 1]]
        needs_x = (both[:, 0] != both[:, 1]).any(axis=0)
        live = allowed[:, 0] | allowed[:, 1]
        x_allowed, x_target = allowed[live], target[:, :, needs_x][live]
        rows = np.concatenate([x_allowed, x_target.reshape(len(x_allowed), -1)], axis=1)
        _, first, x_state = np.unique(rows @ self.weights[: rows.shape[1]], True, True)
        if (rows[first][x_state] != rows).any():  # Two rows with one hash, which is very rare.
            return {}
        y_target = np.full((2 * n_states, 1 + np.count_nonzero(~needs_x)), -1, np.int32)
        y_target[live, 0] = x_state
        y_target[:, 1:] = np.maximum(target[:, 0, ~needs_x], target[:, 1, ~needs_x])

        with_x, with_y = subtrees[needs_x].tolist(), subtrees[~needs_x].tolist()
        changed = {child: tree[child]._replace(parent=x) for child in with_x}
        changed |= {child: tree[child]._replace(parent=y) for child in with_y}
        changed[x] = self._level(y, tuple(with_x), x_allowed[first], x_target[first])
        y_arrays = live.reshape(n_states, 2), y_target.reshape(n_states, 2, -1)
        changed[y] = self._level(upper.parent, (x, *with_y), *y_arrays)
        if upper.parent >= 0:
            above = tree[upper.parent]
            children = tuple(y if child == x else child for child in above.children)
            changed[upper.parent] = above._replace(children=children)
        self.steps += 4 * len(changed)
        return changed


def _to_diagram(tree: Mapping[int, _Level], root: int) -> Diagram:
    """The diagram of one tree. Wide children come first, and so share the forks of the rest."""
    order: list[int] = []
    stack = [root]
    while stack:
        order.append(stack.pop())
        stack += sorted(tree[order[-1]].children, key=lambda child: len(tree[child].allowed))
    levels = {variable: level for level, variable in enumerate(order)}
    blocks = [np.array([(len(order), FALSE, FALSE), (len(order), TRUE, TRUE)])]
    n_nodes = 2

    def add(level: int, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        nonlocal n_nodes
        blocks.append(np.stack([np.full(len(low), level), low, high], axis=1))
        n_nodes += len(low)
        return np.arange(n_nodes - len(low), n_nodes)

    node_of_state: dict[int, np.ndarray] = {}
    for variable in reversed(order):
        _, children, allowed, target, _ = tree[variable]
        below = allowed.astype(np.int64)  # For each (state, value), true or false so far.
        for i, child in sorted(enumerate(children), key=lambda pair: -levels[pair[1]]):
            of_child = node_of_state.pop(child)[target[:, :, i]]
            needs_fork = (of_child > TRUE) & (below > TRUE)
            pairs, pair_of = np.unique(
                of_child[needs_fork] << 32 | below[needs_fork], return_inverse=True
            )
            below = np.where(below == TRUE, of_child, below)
            below[needs_fork] = add(~levels[child], pairs >> 32, pairs & 0xFFFFFFFF)[pair_of]
        nodes, decides = below[:, 0].copy(), below[:, 0] != below[:, 1]
        nodes[decides] = add(levels[variable], below[decides, 0], below[decides, 1])
        node_of_state[variable] = nodes
    level, low, high = np.concatenate(blocks).astype(np.int32).T.copy()
    parent = np.array([levels.get(tree[variable].parent, -1) for variable in order], np.int32)
    return Diagram(np.array(order), level, low, high, node_of_state[root].astype(np.int32), parent)
