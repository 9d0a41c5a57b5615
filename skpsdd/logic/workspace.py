"""A small BDD manager in compiled code, with the few operations that circuits need."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from skpsdd.base.arrays import empty
from skpsdd.base.jit import inline, kernel
from skpsdd.base.numbering import scatter
from skpsdd.logic.backend import TooLarge
from skpsdd.logic.diagram import FALSE, TRUE, Diagram

FULL = -1
_MAX_CAPACITY = 2**23


class Workspace:
    """Formulas as node numbers, equal exactly when the formulas are. Nothing is ever freed.

    Its work is counted in steps, so that running out is the same on every machine.
    """

    def __init__(self, diagram: Diagram, max_steps: int) -> None:
        self.root, self.order, self.max_steps = diagram.root, diagram.order, max_steps
        self.levels = np.argsort(diagram.order)
        size = max(diagram.root + 1, 2)
        self.nodes = np.c_[diagram.level, diagram.low, diagram.high][:size].astype(np.int32)
        self.counters = np.array([size, 0, 0])  # Nodes, steps, and the step at which to stop.
        self._forgetting: dict[Any, tuple] = {}
        self._cubes: dict[tuple, int] = {(): TRUE}  # They recur, and a kernel call costs more.
        self._grow(max(2 << size.bit_length(), 4096))

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.nodes, self.unique, self.cache, self.counters

    def _grow(self, capacity: int) -> None:
        nodes, size = np.empty((capacity, 3), np.int32), self.counters[0]
        nodes[:size] = self.nodes[:size]
        self.nodes, self.unique = nodes, np.zeros(2 * capacity, np.int32)
        self.cache, self._seen = np.zeros((capacity, 4), np.int32), np.zeros(capacity, np.int64)
        _index(self.nodes, self.unique, size)

    def run(self, operation: Callable, *args: Any) -> int:
        """Call a kernel on `arrays`, with more room each time that it returns FULL."""
        while True:
            self.counters[2] = min(self.counters[1] + 8 * len(self.nodes), self.max_steps)
            if (result := operation(*self.arrays, *args)) != FULL:
                return result
            if self.counters[1] >= self.max_steps or len(self.nodes) >= _MAX_CAPACITY:
                raise TooLarge
            self._grow(min(4 * len(self.nodes), _MAX_CAPACITY))

    def restrict(self, formula: int, variable: int, value: int) -> int:
        """`formula` with `variable` set to `value`."""
        level = self.levels[variable]
        return self.run(project, self.levels[:0], 2 * level + value, level, formula, FALSE)

    def forget(self, formula: int, variables: frozenset[int], other: int = FALSE) -> int:
        """What ``formula | other`` says of the rest when `variables` may take any values."""
        if variables not in self._forgetting:
            flags, levels = np.zeros(len(self.order), np.int64), self.levels[list(variables)]
            flags[levels] = 1
            key = 2 * len(flags) + len(self._forgetting)
            self._forgetting[variables] = flags, key, levels.max(initial=-1)
        return self.run(project, *self._forgetting[variables], formula, other)

    def disjoin(self, first: int, second: int) -> int:
        return self.forget(first, frozenset(), second)

    def cube(self, literals: Iterable[tuple[int, int]]) -> int:
        """The conjunction of (variable, value) pairs."""
        if (key := tuple(literals)) not in self._cubes:
            codes = sorted(2 * self.levels[variable] + value for variable, value in key)
            self._cubes[key] = self.run(_cube, np.array(codes))
        return self._cubes[key]

    def support(self, formula: int) -> list[int]:
        """The variables that `formula` depends on."""
        tested = np.zeros(len(self.order) + 1, np.bool_)
        self.counters[1] += _mark_levels(self.nodes, self._seen, formula, self.counters[1], tested)
        return self.order[tested[:-1]].tolist()


@inline
def _slot(nodes: np.ndarray, unique: np.ndarray, level: int, low: int, high: int) -> int:
    """Where `unique` holds that node, or has room for it."""
    slot = scatter(level, low, high, len(unique))
    while unique[slot]:
        node = unique[slot]
        if nodes[node, 0] == level and nodes[node, 1] == low and nodes[node, 2] == high:
            break
        slot = slot + 1 & len(unique) - 1
    return slot


@kernel
def _index(nodes: np.ndarray, unique: np.ndarray, size: int) -> None:
    for node in range(2, size):
        level, low, high = np.int64(nodes[node, 0]), np.int64(nodes[node, 1]), nodes[node, 2]
        unique[_slot(nodes, unique, level, low, np.int64(high))] = node


@inline
def make_node(
    nodes: np.ndarray, unique: np.ndarray, counters: np.ndarray, level: int, low: int, high: int
) -> int:
    if low == high:
        return low
    slot = _slot(nodes, unique, level, low, high)
    if not unique[slot]:
        if counters[0] == len(nodes):
            return FULL
        node = unique[slot] = counters[0]
        nodes[node, 0], nodes[node, 1], nodes[node, 2] = level, low, high
        counters[0] += 1
    return np.int64(unique[slot])


@kernel
def _cube(
    nodes: np.ndarray,
    unique: np.ndarray,
    cache: np.ndarray,
    counters: np.ndarray,
    codes: np.ndarray,
) -> int:
    cube = np.int64(TRUE)
    for i in range(len(codes) - 1, -1, -1):
        value = codes[i] & 1
        if cube != FULL:
            cube = make_node(
                nodes, unique, counters, codes[i] >> 1, cube * (1 - value), cube * value
            )
    return cube


@kernel
def _mark_levels(
    nodes: np.ndarray, seen: np.ndarray, root: int, stamp: int, tested: np.ndarray
) -> int:
    """Flag the levels under `root`, and return the number of steps. `seen` keeps each stamp."""
    stack, depth, steps = empty(len(tested) + 2, np.int64), 1, 0
    stack[0] = root
    while depth:
        depth, steps = depth - 1, steps + 1
        node = stack[depth]
        if node > TRUE and seen[node] != stamp + 1:
            seen[node], tested[nodes[node, 0]] = stamp + 1, True
            stack[depth], stack[depth + 1] = nodes[node, 1], nodes[node, 2]
            depth += 2
    return steps


@kernel
def project(
    nodes: np.ndarray,
    unique: np.ndarray,
    cache: np.ndarray,
    counters: np.ndarray,
    forgotten: np.ndarray,
    key: int,
    last: int,
    first: int,
    second: int,
) -> int:
    """``first | second``, with the `forgotten` levels quantified away; or FULL.

    With no such flags, the level ``key // 2`` is set to ``key % 2`` instead. Levels past `last`
    stay as they are. `key` names the operation in the `cache`.
    """
    # A frame holds two operands, their top level, how far it has come, and its low result.
    frames = empty((nodes[FALSE, 0] + 2, 5), np.int64)
    depth = result = 0
    frames[0, 0], frames[0, 1], frames[0, 3] = first, second, 0
    while depth >= 0:
        a, b, level, stage = frames[depth, 0], frames[depth, 1], frames[depth, 2], frames[depth, 3]
        if stage == 0:
            a, b = max(a, b), (FALSE if a == b else min(a, b))
            if a <= TRUE or b == TRUE or b == FALSE and nodes[a, 0] > last:
                result, depth = (TRUE if b == TRUE else a), depth - 1
                continue
            slot = scatter(a, b, key, len(cache))
            if cache[slot, 0] == a and cache[slot, 1] == b and cache[slot, 2] == key:
                result, depth = np.int64(cache[slot, 3]), depth - 1
                continue
            counters[1] += 1
            if counters[1] >= counters[2]:
                return FULL
            level = np.int64(min(nodes[a, 0], nodes[b, 0]))
            frames[depth, 0], frames[depth, 1], frames[depth, 2] = a, b, level
        is_set = len(forgotten) == 0 and level == key >> 1
        is_forgotten = len(forgotten) > 0 and forgotten[level] == 1
        if stage == 1 and is_forgotten and result == TRUE:
            stage = 3
        if stage < 2:
            side = 1 + (key & 1 if is_set else stage)
            frames[depth, 3], frames[depth, 4] = 3 if is_set else stage + 1, result
            frames[depth + 1, 0] = nodes[a, side] if nodes[a, 0] == level else a
            frames[depth + 1, 1] = nodes[b, side] if nodes[b, 0] == level else b
        elif stage == 2 and is_forgotten:
            frames[depth, 3], frames[depth + 1, 0], frames[depth + 1, 1] = (
                3,
                frames[depth, 4],
                result,
            )
        else:
            if stage == 2:
                result = make_node(nodes, unique, counters, level, frames[depth, 4], result)
                if result == FULL:
                    return FULL
            slot = scatter(a, b, key, len(cache))
            cache[slot, 0], cache[slot, 1], cache[slot, 2], cache[slot, 3] = a, b, key, result
            depth -= 1
            continue
        depth += 1
        frames[depth, 3] = 0
    return result
