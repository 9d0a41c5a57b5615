"""The order in which tied columns are fixed, and which of their runs can go together."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from skpsdd.structure.network.conditions import ALWAYS, NEVER, Condition, all_of, among, any_of
from skpsdd.tables.columns.base import Bins
from skpsdd.tables.rules.atoms import TRUE, UNKNOWN, Tie
from skpsdd.tables.ties.linear import EMPTY, FILLED, MAYBE_EMPTY, relaxation
from skpsdd.tables.ties.narrowing import SWITCH_TRUTHS, Box, Group
from skpsdd.tables.ties.steps import run_ends

# Combinations of runs that are checked, so that the circuits exclude those without a valid row.
MAX_RUN_COMBINATIONS = 4_096
# A value stands out if it has this share of the rows, and so many times that of its neighbours.
_LEAST_SHARE, _TIMES_NEIGHBOURS = 0.1, 3


def narrow_first(ties: Sequence[Tie], bins: Sequence[Bins]) -> list[int]:
    """The tied columns in an order to fix them. The later one is, the likelier it is solved for.

    What a non-linear equation computes from comes first. Then coarse grids precede fine ones, and
    small terms precede large ones, which take up a difference with the least harm.
    """
    inputs, results = set(), set()
    factors: dict[int, float] = defaultdict(float)
    for tie in ties:
        if tie.coefficients is None and tie.op == "==":
            inputs |= set(tie.columns)
            results |= {side.value for side in (tie.left, tie.right) if side.op == "column"}
        if relaxed := relaxation(tie, len(bins)):
            sizes = np.abs(relaxed[0][list(tie.columns)])
            for column, size in zip(tie.columns, sizes / sizes.max(), strict=True):
                factors[column] = max(factors[column], size)

    def key(column: int) -> tuple:
        edges, scale, factor = bins[column].edges, bins[column].column.scale, factors[column] or 1
        # The edges are at quantiles, so their spread is the column's.
        spread = np.abs(edges - np.median(edges)).mean() if len(edges) else 0
        fineness = scale / factor or np.inf, -bins[column].column.precision
        return column not in inputs - results, fineness, factor * spread

    return sorted(sorted({column for tie in ties for column in tie.columns}), key=key)


def with_gaps(order: Sequence[int], gaps: Sequence[Tie]) -> list[int]:
    """The order, with each gap's terms first, then the gap, and then the column that it solves."""
    before = {gap.columns[-2]: [*gap.columns[:-2], gap.columns[-1]] for gap in gaps}
    result: dict[int, None] = {}
    stack = [column for column in reversed(order) if all(column != g.columns[-1] for g in gaps)]
    while stack:
        if missing := [column for column in before.get(stack[-1], ()) if column not in result]:
            stack += reversed(missing)
        else:
            result[stack.pop()] = None
    return list(result)


def solved_columns(equations: Sequence[Tie], order: Sequence[int]) -> dict[int, Tie]:
    """The column that each equation is solved for, in `order`."""
    rank = {column: place for place, column in enumerate(order)}
    solved: dict[int, Tie] = {}
    for tie in sorted(equations, key=lambda tie: max(map(rank.__getitem__, tie.columns))):
        if free := [column for column in tie.columns if column not in solved]:
            solved[max(free, key=rank.__getitem__)] = tie
    return solved


def standing_out(bins: Bins, values: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """A flag on the bins of single values that are far commoner than those beside them."""
    filled = ~np.isnan(values)
    distinct, inverse = np.unique(values[filled], return_inverse=True)
    counts = np.bincount(inverse, repeats[filled], len(distinct))
    beside = np.maximum(np.r_[0, counts][:-1], np.r_[counts, 0][1:])
    is_common = counts >= np.maximum(_LEAST_SHARE * counts.sum(), _TIMES_NEIGHBOURS * beside)
    flags = np.zeros(len(bins.seen), np.bool_)
    flags[bins.codes(distinct[is_common])] = True
    flags[: bins.n_filled] &= bins.low == bins.high
    return flags


def as_runs(bins: Bins, classes: np.ndarray, alone: np.ndarray) -> np.ndarray:
    """A number for each bin, which rises where the class changes and around those `alone`."""
    alone = alone | (np.arange(len(alone)) == bins.n_filled)
    return np.r_[0, np.cumsum((np.diff(classes) != 0) | alone[1:] | alone[:-1])]


def n_combinations(columns: Sequence[int], n_switches: int, runs: Sequence[np.ndarray]) -> int:
    return math.prod(int(runs[j][-1]) + 1 for j in columns) * len(SWITCH_TRUTHS) ** n_switches


def possible_runs(group: Group, runs: Sequence[np.ndarray]) -> Condition:
    """That the runs and switches leave values for the ties: for all at once, or else for each."""
    pairs = list(zip(group.ties, group.switches.tolist(), strict=True))
    whole = group.columns, [switch for _, switch in pairs if switch >= 0]
    each = [(list(tie.columns), [switch] if switch >= 0 else []) for tie, switch in pairs]

    def is_small(scope: tuple[list[int], list[int]]) -> bool:
        return n_combinations(scope[0], len(scope[1]), runs) <= MAX_RUN_COMBINATIONS

    scopes = [whole] if is_small(whole) else filter(is_small, each)
    return all_of(_possible(group, runs, *scope) for scope in scopes)


def _possible(
    group: Group, runs: Sequence[np.ndarray], columns: list[int], switches: list[int]
) -> Condition:
    """The combinations of the runs of `columns`, and of `switches`, that narrowing lets pass."""
    labels = [*(runs[j] for j in columns), *[np.arange(len(SWITCH_TRUTHS))] * len(switches)]
    shape = [int(each[-1]) + 1 for each in labels]
    grid = np.indices(shape).reshape(len(shape), -1)
    n_rows, bins = grid.shape[1], group.bins
    box = Box(
        np.tile([each.low[0] for each in bins], (n_rows, 1)),
        np.tile([each.high[-1] for each in bins], (n_rows, 1)),
        np.tile(np.int8(MAYBE_EMPTY) * [b.column.may_be_empty for b in bins], (n_rows, 1)).astype(
            np.int8
        ),
        np.zeros(n_rows, np.bool_),
    )
    for column, chosen in zip(columns, grid, strict=False):
        codes = np.searchsorted(runs[column], chosen)
        box.low[:, column], box.high[:, column] = np.take(
            run_ends(bins[column], runs[column]), codes, 1
        )
        box.emptiness[:, column] = np.where(codes == bins[column].n_filled, EMPTY, FILLED)
    truths = np.tile(np.where(group.switches < 0, TRUE, UNKNOWN), (n_rows, 1))
    for switch, chosen in zip(switches, grid[len(columns) :], strict=True):
        truths[:, group.switches == switch] = SWITCH_TRUTHS[chosen, None]
    return _as_condition([*columns, *switches], labels, group.narrow(box, truths).reshape(shape))


def _as_condition(columns: list[int], labels: list[np.ndarray], holds: np.ndarray) -> Condition:
    """That `holds`, which has an axis for each column, is true at the `labels` of their bins."""
    if holds.all() or not holds.any():
        return ALWAYS if holds.all() else NEVER
    rests, inverse = np.unique(holds.reshape(len(holds), -1), axis=0, return_inverse=True)
    cases = [
        _as_condition(columns[1:], labels[1:], rest.reshape(holds.shape[1:])) for rest in rests
    ]
    return any_of(
        all_of([among(columns[0], inverse.ravel()[labels[0]] == number), case])
        for number, case in enumerate(cases)
    )
