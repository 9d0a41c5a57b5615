"""Where a constraint leaves the order of its variables free."""

import math
from typing import NamedTuple

import numpy as np

from skpsdd.base.arrays import empty
from skpsdd.base.jit import kernel
from skpsdd.logic.automaton import Automaton

_MAX_PERIOD = 15  # The largest ranking that compiles.
_MAX_STEPS = 20_000  # More would find symmetry in looser rules, and take longer to give up.


class Run(NamedTuple):
    """Consecutive groups of variables that can trade places without changing the constraint.

    `levels` has a row for each group: one candidate of a team, or one line of a ranking.
    In a ranking, the rows of `levels` can also trade places with its columns.
    """

    levels: np.ndarray
    is_ranking: bool


def interchangeable(automaton: Automaton) -> list[Run]:
    """The runs within those trees of `automaton` that are chains, found from the top down."""
    runs, cuts = [], automaton.cuts.tolist()
    for first, end in zip(cuts, cuts[1:], strict=False):
        if end - first < 2 or (automaton.parent[first + 1 : end] != range(first, end - 1)).any():
            continue
        start, target = _chain(automaton, first, end)
        level, size = 0, end - first
        while level + 1 < size:
            for period in range(1, min(_MAX_PERIOD, (size - level) // 2) + 1):
                last = level + period
                while last + period <= size and _swaps(start, target, last - period, period):
                    last += period
                if last > level + period:
                    levels = np.arange(first + level, first + last).reshape(-1, period)
                    whole = levels.size == size == period**2
                    runs.append(Run(levels, whole and _is_ranking(start, target)))
                    level = last - 1
                    break
            level += 1
    return runs


def _chain(automaton: Automaton, first: int, end: int) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of each level's states, and where each value leads from a state, or -1."""
    start, entry = automaton.start[first : end + 1], automaton.entry
    last = automaton.allowed[start[-2] : start[-1]].astype(np.int32) - 1
    return start - start[0], np.r_[automaton.target[entry[first] : entry[end]], last]


def _is_ranking(start: np.ndarray, targets: np.ndarray) -> bool:
    """With interchangeable rows, the identity brings every permutation; the count bars the rest."""
    m, state = math.isqrt(len(start) - 1), 0
    paths: np.ndarray = np.ones(1)
    for level, value in enumerate(np.eye(m, dtype=int).ravel()):
        target = targets[start[level] : start[level + 1]]
        if (state := target[state, value]) < 0:
            return False
        paths = np.bincount(target.ravel() + 1, np.repeat(paths, 2))[1:]
    return bool(paths[0] == math.factorial(m))


@kernel
def _swaps(start: np.ndarray, target: np.ndarray, level: int, period: int) -> bool:
    """Whether every path of two periods from `level` ends alike with its halves swapped.

    Gives up, with False, where one state has too many such paths.
    """
    length = 2 * period
    states, values = empty(length + 1, np.int64), empty(length + 1, np.int64)
    for source in range(start[level + 1] - start[level]):
        depth, steps, states[0], values[0] = 0, 0, source, -1
        while depth >= 0:
            values[depth] += 1
            steps += 1
            if steps > _MAX_STEPS:
                return False
            if depth == length:
                state = source
                for i in range(length):
                    if state >= 0:
                        state = target[start[level + i] + state, values[(i + period) % length]]
                if state != states[length]:
                    return False
            if depth == length or values[depth] > 1:
                depth -= 1
                continue
            states[depth + 1] = target[start[level + depth] + states[depth], values[depth]]
            if states[depth + 1] >= 0:
                depth += 1
                values[depth] = -1
    return True
