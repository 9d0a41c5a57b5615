"""Deciding how the columns of ties get their values."""

import math
from collections.abc import Sequence, Set

import numpy as np

from skpsdd.data.census import Census, Frequencies
from skpsdd.logic.language.syntax import Node
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.hidden import Gap, Hidden, Phase
from skpsdd.tables.domain.rules.atoms import Tie, ties_in
from skpsdd.tables.domain.support import MAX_RUN_COMBINATIONS, as_runs, n_combinations, runs_of
from skpsdd.tables.domain.ties.narrowing import Tuning
from skpsdd.tables.domain.ties.plan import (
    Plan,
    Ties,
    narrow_first,
    results_of,
    solved_columns,
    with_phases,
)

# A tie is compiled into the circuit, and so is exact, if its columns have one value to a bin and
# this many combinations of bins at most. More would multiply the states of the rules.
_MAX_COMBINATIONS = 20_000
# A value stands out if it has this share of the rows, and so many times that of its neighbours.
_LEAST_SHARE, _TIMES_NEIGHBOURS = 0.1, 3
_TUNING = Tuning(
    # More forgives rows whose solved values lie outside the range of training, and parts scores
    # from samples, which have none.
    leeway=0.02,
    # Fewer pile values up at an end, and more carry them further from where the circuits put them.
    n_stand_ins=3,
    n_passes=3,  # Each column that is fixed starts more.
    n_sweeps=8,  # Ties that contradict each other narrow an interval by one step at a time.
    n_implied=60,  # More solve larger systems, and slow every draw.
)


def plan_for(conjuncts: list[Node], bins: list[Bins], hidden: list[Hidden]) -> Plan:
    """Choose the ties to compile, and the order and the runs for the others."""
    ties = ties_in(conjuncts)
    columns = [each.column for each in bins]
    gaps = [each for each in hidden if isinstance(each, Gap)]
    in_hidden = {j for each in hidden for j in (*each.terms, each.place)}
    compiled = [x for x in ties if _is_small(x, bins) and in_hidden.isdisjoint(x.columns)]
    ties += [gap.equation(columns) for gap in gaps]
    order = narrow_first(ties, bins, results_of(ties, bins))
    order = with_phases(_with_gaps(order, gaps), [x for x in hidden if isinstance(x, Phase)])
    plan = Plan(compiled, order, [], _TUNING)
    return plan._replace(runs=runs_of(Ties(conjuncts, bins, hidden, plan)))


def _is_small(tie: Tie, bins: list[Bins]) -> bool:
    size = math.prod(bins[j].n_filled for j in tie.columns)
    return size <= _MAX_COMBINATIONS and all(bins[j].is_discrete for j in tie.columns)


def _with_gaps(order: Sequence[int], gaps: Sequence[Gap]) -> list[int]:
    """The order, with each gap's terms first, then the gap, and then the column that it solves."""
    before = {gap.terms[-1]: [*gap.terms[:-1], gap.place] for gap in gaps}
    result: dict[int, None] = {}
    stack = [column for column in reversed(order) if all(column != gap.place for gap in gaps)]
    while stack:
        if missing := [column for column in before.get(stack[-1], ()) if column not in result]:
            stack += reversed(missing)
        else:
            result[stack.pop()] = None
    return list(result)


def finer_runs(ties: Ties, values: np.ndarray, census: Census, kept: Set[int]) -> list[np.ndarray]:
    """The runs, with one of its own for each value that stands out in an equation, such as 0.

    A solved column would lose it, and so would a draw that is given the total. The columns that
    are `kept` have a run for each bin, so that a tie moves the others.
    """
    runs = ties.runs
    for group in ties.groups:
        equations = [tie for tie in group.ties if tie.op == "=="]
        finer = list(runs)
        for j in {column for tie in equations for column in tie.columns}:
            alone = _standing_out(ties.bins[j], census.of(values[:, j]))
            finer[j] = as_runs(ties.bins[j], runs[j], alone)
        # Runs of a solved column that the circuits cannot match to the others' are rejected.
        n_switches = int((group.switches >= 0).sum())
        if n_combinations(group.columns, n_switches, finer) > MAX_RUN_COMBINATIONS:
            for j in solved_columns(equations, ties.order):
                finer[j] = runs[j]
        runs = finer
    return [np.arange(len(each)) if j in kept else each for j, each in enumerate(runs)]


def _standing_out(bins: Bins, found: Frequencies) -> np.ndarray:
    """A flag on the bins of single values that are far commoner than those beside them."""
    counts = found.counts
    beside = np.maximum(np.r_[0, counts][:-1], np.r_[counts, 0][1:])
    is_common = counts >= np.maximum(_LEAST_SHARE * counts.sum(), _TIMES_NEIGHBOURS * beside)
    flags = np.zeros(len(bins.seen), np.bool_)
    flags[bins.codes(found.distinct[is_common])] = True
    flags[: bins.n_filled] &= bins.low == bins.high
    return flags
