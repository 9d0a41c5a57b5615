"""Valid values for tied columns that lie near a target."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint

from skpsdd.base.programs import cheapest_solution
from skpsdd.tables.domain.ties.linear import FILLED
from skpsdd.tables.domain.ties.narrowing import Box, Group
from skpsdd.tables.domain.ties.steps import Steps

_N_PROJECTIONS = 5  # Rounds over the ties. Whatever they leave is made up by the last column.
_MAX_NODES = 20_000  # Of the solver's search, for one row.
_FAR = 1e12  # Steps from the target, past which the solver takes a bound for none.
_ROUNDING = 1e-6  # In steps: the error of a bound, which must not cut off its last point.
_MARGIN = 1e-4  # In steps, by which it keeps clear of a strict bound.


def nearest(
    steps: Steps,
    codes: np.ndarray,
    within: Box,
    targets: np.ndarray,
    variances: np.ndarray,
    keeps_range: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Values in the runs of `codes`, and whether they are valid. Uncertain cells move most.

    With `keeps_range`, they stay within the range of training if they can.
    """
    start = steps.box(codes, within)
    box = start.copy()
    moved = _projected(steps.group, box, steps.group.truths(codes), targets, variances)
    for turn in steps.turns(codes, box, steps.group.truths(codes)):
        bins = steps.bins[turn.column]
        interval = turn.preferred if keeps_range else turn.allowed
        values = np.clip(bins.column.nearest(moved[:, turn.column]), *interval)
        values = turn.past_taboos(turn.sieved(values, *interval), bins)
        box.low[:, turn.column] = box.high[:, turn.column] = values
    return steps.finished(box, start, steps.group.truths(codes))


def _projected(
    group: Group, box: Box, truths: np.ndarray, values: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """`values`, moved towards the half-spaces, each column in proportion to its variance."""
    group.narrow(box, truths)
    columns = group.columns
    low, high = box.low[:, columns], box.high[:, columns]
    point = np.clip(values[:, columns], low, high)
    freedom = variances[:, columns]
    rows = group.half_spaces.rows[:, [*columns, -1]]
    active = _applying(group, box, truths)
    for _ in range(_N_PROJECTIONS if freedom.any() else 0):
        for row, applies in zip(rows, active.T, strict=True):
            excess = np.maximum(point @ row[:-1] + row[-1], 0) * applies
            can_move = np.where(row[:-1] > 0, point > low, point < high)
            direction = freedom * can_move * row[:-1]
            length = (direction @ row[:-1])[:, None]
            direction = np.divide(direction, length, np.zeros(point.shape), where=length > 0)
            point = np.clip(point - excess[:, None] * direction, low, high)
    moved = values.copy()
    moved[:, columns] = point
    return moved


def _applying(group: Group, box: Box, truths: np.ndarray) -> np.ndarray:
    """Whether each half-space holds in each row, and has no cell that may be empty."""
    has_blank = (box.emptiness != FILLED) @ (group.half_spaces.rows[:, :-1] != 0).T
    return np.asarray(group.half_spaces.active(box.emptiness, truths) & ~has_blank)


def searched(steps: Steps, codes: np.ndarray, within: Box, targets: np.ndarray) -> np.ndarray:
    """`targets`, moved the least that the half-spaces demand, by integer programming.

    Narrowing sees one tie at a time, so it can miss the few solutions of ``97*a + 101*b == t``.
    This search is complete, and slow. A row that has no solution stays as it is.
    """
    group = steps.group
    box = steps.box(codes, within)
    columns = steps.group.columns
    truths = group.truths(codes)
    halves = group.half_spaces
    group.narrow(box, truths)
    active = _applying(group, box, truths)
    on_grid = group.scales(box)[:, columns] > 0
    units = np.array([steps.bins[j].step for j in columns])
    found = targets.copy()
    # The unknowns are the steps up and the steps down from the target.
    matrix = halves.rows[:, columns] * units
    sizes = np.abs(matrix).max(axis=1)
    matrix = np.c_[matrix, -matrix] / sizes[:, None]
    costs = np.tile(units / [np.ptp(steps.bins[j].seen_range) or 1 for j in columns], 2)
    for row in range(len(codes)):
        low, high = box.low[row, columns], box.high[row, columns]
        start = [steps.bins[j].column.nearest(targets[row, j]) for j in columns]
        start = np.clip(start, low, np.maximum(low, high))
        room = np.maximum(np.r_[high - start, start - low] / np.tile(units, 2), 0)
        slack = -(halves.rows[:, columns] @ start + halves.rows[:, -1]) / sizes
        slack -= _MARGIN * halves.is_strict
        moves = cheapest_solution(
            costs,
            [LinearConstraint(matrix[active[row]], ub=slack[active[row]])],
            integrality=np.tile(on_grid[row], 2),
            bounds=Bounds(0, np.where(room < _FAR, room + _ROUNDING * (room > 0), np.inf)),
            node_limit=_MAX_NODES,
        )
        if moves is not None:
            found[row, columns] = start + np.subtract(*moves.reshape(2, -1)) * units
    return found
