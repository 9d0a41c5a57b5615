"""Columns that comparisons tie together: narrowing their intervals, and fixing them in turn.

Each column has an interval in each row. Every linear tie narrows the intervals of its columns by
what the others can do at most, until nothing changes. A value from a narrowed interval can
nearly always be completed, so that the last column of an equation is left with its solution.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from skpsdd.base.jit import kernel
from skpsdd.logic.language.syntax import Node
from skpsdd.tables.columns.base import Bins
from skpsdd.tables.rules.atoms import FALSE, TRUE, UNKNOWN, Tie
from skpsdd.tables.rules.expressions import columns_of, evaluate, is_affine_in

FILLED, MAYBE_EMPTY, EMPTY = 0, 1, 2
SWITCH_TRUTHS = np.array([FALSE, TRUE, UNKNOWN])  # What the bins of a tie's switch stand for.
_MAX_SWEEPS = 50  # Ties that contradict each other narrow an interval by one step at a time.
_N_PROJECTIONS = 5  # Rounds over the ties. Whatever they leave is made up by the last column.
_MAX_IMPLIED = 60  # More implied equations solve larger systems, and slow every draw.


class Box(NamedTuple):
    """What is known of each row. The first three have the shape (n_rows, n_columns)."""

    low: np.ndarray
    high: np.ndarray
    emptiness: np.ndarray  # FILLED, MAYBE_EMPTY or EMPTY. An interval is for a cell that is filled.
    off_grid: np.ndarray  # (n_rows,): a cell has more decimals than training, so others may too.


class Group:
    """Ties that share columns. `switches` has the switch of each, or -1 if it must hold."""

    def __init__(self, ties: Sequence[Tie], switches: Sequence[int], bins: Sequence[Bins]) -> None:
        self.ties, self.switches, self.bins = ties, np.array(switches), bins
        self.columns = self._order(sorted({column for tie in ties for column in tie.columns}))
        own = [bins[column].column for column in self.columns]
        self._scales = np.array([column.scale for column in own])
        self._is_whole = np.array([column.is_whole for column in own])

        # Each half-space is ``row @ [values, 1] <= 0``, while its `sources` all have its truth.
        halves, equations = [], []
        for number, tie in enumerate(ties):
            if tie.coefficients is not None:
                row = np.r_[np.zeros(len(own)), tie.constant]
                row[[self.columns.index(column) for column in tie.columns]] = tie.coefficients
                if tie.op == "==":
                    equations.append((row, frozenset([number])))
                else:
                    halves.append((row, tie.op == "<", [number], TRUE))
                    halves.append((-row, tie.op == "<=", [number], FALSE))
        for row, sources in _with_implied(equations):
            halves += [(sign * row, False, sorted(sources), TRUE) for sign in (1, -1)]
        self._rows = np.array([half[0] for half in halves]).reshape(-1, len(own) + 1)
        self._strict = np.array([half[1] for half in halves], np.bool_)
        self._sources = [(half[2], half[3]) for half in halves]
        self._tolerances = np.array([self._tolerance(half[2]) for half in halves], np.float64)

    def _tolerance(self, sources: list[int]) -> float:
        of_elimination = 1e-14 if len(sources) > 1 else 0.0
        return max(self.ties[number].tolerance for number in sources) + of_elimination

    def _order(self, columns: list[int]) -> list[int]:
        """The order in which to fix the columns. The later one is, the likelier it is solved for.

        What a non-linear equation computes from comes first. Then coarse grids precede fine ones,
        and small terms precede large ones, which take up a difference with the least harm.
        """
        inputs, results = set(), set()
        for tie in self.ties:
            if tie.coefficients is None and tie.op == "==":
                inputs |= set(tie.columns)
                results |= {side.value for side in (tie.left, tie.right) if side.op == "column"}

        linear = [
            dict(zip(tie.columns, tie.coefficients, strict=True))
            for tie in self.ties
            if tie.coefficients is not None
        ]

        def key(column: int) -> tuple:
            own = self.bins[column]
            # The edges are at quantiles, so their spread is the column's.
            factor = max(abs(terms.get(column, 0)) for terms in linear) if linear else 0
            size = (factor or 1) * np.abs(own.edges - np.median(own.edges)).mean()
            return column not in inputs - results, own.column.scale or np.inf, size

        return sorted(columns, key=key)

    def truths(self, codes: np.ndarray) -> np.ndarray:
        """The truth (n_rows, n_ties) that each tie must have, given complete rows of bins."""
        return SWITCH_TRUTHS[np.where(self.switches < 0, 1, codes[:, self.switches])]

    def agree(self, values: np.ndarray, truths: np.ndarray, beyond_doubt: bool) -> np.ndarray:
        """Whether no tie has the opposite of its truth; see `Tie.is_doubtful`."""
        fine = np.ones(len(values), np.bool_)
        for tie, wanted in zip(self.ties, truths.T, strict=True):
            fine &= np.abs(tie.truth(values) - wanted) < 1
            if beyond_doubt:
                fine &= ~tie.is_doubtful(values)
        return fine

    def narrow(self, box: Box, truths: np.ndarray) -> np.ndarray:
        """Narrow `box` in place, by the ties whose truth is known. False for a hopeless row."""
        possible = self._narrow_linear(box, truths)
        for tie, wanted in zip(self.ties, truths.T, strict=True):
            if tie.coefficients is None:
                possible &= self._narrow_curved(box, tie, wanted)
                possible &= self._narrow_linear(box, truths)
        # What narrowing has no hold on, such as a != b, is checked once its columns are fixed.
        for tie, wanted in zip(self.ties, truths.T, strict=True):
            if tie.coefficients is None or (tie.op == "==" and (wanted == FALSE).any()):
                fixed = (box.low == box.high) & (box.emptiness == FILLED)
                rows = fixed[:, tie.columns].all(axis=1) & (wanted != UNKNOWN)
                possible[rows] &= tie.truth(box.low[rows]) == wanted[rows]
        return possible

    def solve(
        self,
        box: Box,
        truths: np.ndarray,
        pick: Callable[[int, np.ndarray, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Fix the columns in turn, by ``pick(column, low, high)``. The ties may not `agree`."""
        for column in self.columns:
            self.narrow(box, truths)
            low, high = box.low[:, column], box.high[:, column]
            rows = low < high
            low[rows] = pick(column, low, np.maximum(low, high))[rows]
            high[:] = low
        return np.where(box.emptiness == EMPTY, np.nan, box.low)

    def project(
        self, box: Box, truths: np.ndarray, values: np.ndarray, variances: np.ndarray
    ) -> np.ndarray:
        """Move `values` towards the linear ties, each column in proportion to its variance."""
        self.narrow(box, truths)
        low, high = box.low[:, self.columns], box.high[:, self.columns]
        point, freedom = np.clip(values[:, self.columns], low, high), variances[:, self.columns]
        active = self._active(box, truths)
        for half, row in enumerate(self._rows):
            active[:, half] &= ~box.emptiness[:, self.columns][:, row[:-1] != 0].any(axis=1)
        for _ in range(_N_PROJECTIONS):
            for row, applies in zip(self._rows, active.T, strict=True):
                excess = np.maximum(point @ row[:-1] + row[-1], 0) * applies
                can_move = np.where(row[:-1] > 0, point > low, point < high)
                direction = freedom * can_move * row[:-1]
                length = (direction @ row[:-1])[:, None]
                direction = np.divide(direction, length, np.zeros(point.shape), where=length > 0)
                point = np.clip(point - excess[:, None] * direction, low, high)
        moved = values.copy()
        moved[:, self.columns] = point
        return moved

    def _active(self, box: Box, truths: np.ndarray) -> np.ndarray:
        """Whether each half-space holds in each row, if its cells are filled."""
        active = np.zeros((len(truths), len(self._rows)), np.bool_)
        for half, (sources, truth) in enumerate(self._sources):
            active[:, half] = (truths[:, sources] == truth).all(axis=1)
            if len(sources) > 1:  # The columns that were eliminated must be filled as well.
                columns = [column for number in sources for column in self.ties[number].columns]
                active[:, half] &= ~box.emptiness[:, columns].any(axis=1)
        return active

    def _narrow_linear(self, box: Box, truths: np.ndarray) -> np.ndarray:
        active = self._active(box, truths)
        low, high, emptiness = (np.ascontiguousarray(x[:, self.columns]) for x in box[:3])
        scales = np.where(box.off_grid[:, None] & ~self._is_whole, 0.0, self._scales)
        possible = np.ones(len(truths), np.bool_)
        halves = self._rows, self._strict, self._tolerances
        _narrow(*halves, active, scales, emptiness, low, high, possible)
        box.low[:, self.columns], box.high[:, self.columns] = low, high
        return possible

    def _narrow_curved(self, box: Box, tie: Tie, wanted: np.ndarray) -> np.ndarray:
        """Solve a non-linear equation for its last open column, if it is a straight line in it."""
        columns = list(tie.columns)
        applies = (wanted == TRUE) & ~box.emptiness[:, columns].any(axis=1)
        is_open = box.low[:, columns] < box.high[:, columns]
        difference = Node("add", (tie.left, Node("neg", (tie.right,))))
        possible = np.ones(len(wanted), np.bool_)
        for place, column in enumerate(columns):
            if tie.op != "==" or not is_affine_in(difference, column):
                continue
            alone = is_open[:, place] & (is_open.sum(axis=1) == 1)
            rows = np.flatnonzero(applies & alone)
            roots = _roots(tie, difference, column, box.low[rows])
            rows, roots = rows[np.isfinite(roots)], roots[np.isfinite(roots)]
            own = self.bins[column].column
            is_free = box.off_grid[rows] & (not own.is_whole)
            roots = np.where(is_free, roots, own.nearest(np.clip(roots, *own.limits)))
            possible[rows] &= (box.low[rows, column] <= roots) & (roots <= box.high[rows, column])
            roots = np.clip(roots, box.low[rows, column], box.high[rows, column])
            box.low[rows, column] = box.high[rows, column] = roots
        return possible


def _roots(tie: Tie, difference: Node, column: int, values: np.ndarray) -> np.ndarray:
    """Where `difference` is 0 along `column`."""
    for side, other in ((tie.left, tie.right), (tie.right, tie.left)):
        if (side.op, side.value) == ("column", column) and column not in columns_of(other):
            return evaluate(other, values)
    values[:, column] = 0
    at_zero = evaluate(difference, values).copy()
    values[:, column] = 1
    with np.errstate(all="ignore"):
        for _ in range(2):  # The second secant is long enough to keep all the digits.
            rough = values[:, column] * at_zero / (at_zero - evaluate(difference, values))
            values[:, column] = np.where(rough == 0, 1, rough)
    return rough


def groups_of(ties: Sequence[Tie], switches: Sequence[int], bins: Sequence[Bins]) -> list[Group]:
    """The ties, divided so that no two groups share a column."""
    if not ties:
        return []
    touches = np.array([np.isin(range(len(bins)), tie.columns) for tie in ties])
    n_groups, labels = connected_components(touches @ touches.T, directed=False)
    parts = (np.flatnonzero(labels == label).tolist() for label in range(n_groups))
    return [Group([ties[i] for i in part], [switches[i] for i in part], bins) for part in parts]


def _with_implied(equations: list[tuple[np.ndarray, frozenset]]) -> list[tuple]:
    """The equations, and those that follow by eliminating a column between two.

    Narrowing looks at one equation at a time. That is enough unless they form a cycle, as the
    row and column totals of a table do.
    """
    touches = np.array([row[:-1] != 0 for row, _ in equations])
    if len(equations) < 2:
        return equations
    n_parts = connected_components(touches @ touches.T, directed=False)[0]
    if touches.sum() <= len(touches) + touches.any(axis=0).sum() - n_parts:
        return equations
    found = {(frozenset(np.flatnonzero(row[:-1])), own): row for row, own in equations}
    for _ in equations:
        for ((first, a), row), ((second, b), other) in combinations(list(found.items()), 2):
            for column in sorted(first & second) if a.isdisjoint(b) else ():
                new = row - other * (row[column] / other[column])
                new[np.abs(new) <= 1e-12 * np.abs(row)] = 0
                if new[:-1].any() and len(found) < len(equations) + _MAX_IMPLIED:
                    found.setdefault((frozenset(np.flatnonzero(new[:-1])), a | b), new)
    return [(row, sources) for (_, sources), row in found.items()]


@kernel
def _narrow(
    halves: np.ndarray,
    strict: np.ndarray,
    tolerances: np.ndarray,
    active: np.ndarray,
    scales: np.ndarray,
    emptiness: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    possible: np.ndarray,
) -> None:
    """Narrow `low` and `high` (n_rows, n_columns) by the `active` (n_rows, n_halves) half-spaces.

    A half-space says nothing once a cell of it is empty. So it narrows a column only if all its
    others are filled, and a crossed interval is hopeless only if the column is filled too.
    """
    n_columns = low.shape[1]
    for row in range(len(low)):
        for _ in range(_MAX_SWEEPS):
            changed = False
            for half in range(len(halves)):
                for j in range(n_columns if active[row, half] else 0):
                    c = halves[half, j]
                    if c == 0 or emptiness[row, j] == EMPTY:
                        continue
                    rest, size, applies = halves[half, -1], abs(halves[half, -1]), True
                    for other in range(n_columns):
                        a = halves[half, other]
                        if a != 0 and other != j:
                            term = a * (low[row, other] if a > 0 else high[row, other])
                            rest, size = rest + term, size + abs(term)
                            applies &= emptiness[row, other] == FILLED
                    if not applies:
                        continue
                    # With a negative coefficient, the mirror image of the interval is narrowed.
                    least, most = low[row, j], high[row, j]
                    if c < 0:
                        least, most = -most, -least
                    slack = tolerances[half] * (size + abs(rest)) / abs(c)
                    scale = scales[row, j] if least < most else 0.0
                    bound = _greatest(-rest / abs(c), slack, strict[half], scale, least)
                    if bound < least and emptiness[row, j] == FILLED:
                        possible[row] = False
                    elif bound < most:
                        changed = True
                        if c > 0:
                            high[row, j] = bound
                        else:
                            low[row, j] = 0.0 - bound
            if not changed or not possible[row]:
                break


@kernel
def _greatest(bound: float, slack: float, strict: bool, scale: float, least: float) -> float:
    """The greatest value of the grid up to `bound`, which may be off by `slack`."""
    if strict:
        bound = np.nextafter(bound - slack, -np.inf)
    elif scale > 0:
        bound += slack
    elif bound < least <= bound + slack:
        bound = least
    if scale == 0:
        return bound
    point = np.rint(bound * scale)
    return (point - (point / scale > bound)) / scale
