"""Drawing rows: bins from the circuit, then values inside them that agree with the ties.

Where the bins of tied columns have no such values, the column that an equation is solved for
leaves its bin. Redrawing would favour the bins in which an equation is easily met, such as those
of 0. Failing that, the bins of the tied columns alone are drawn again, given the rest of the row.
So the ties never bend the distribution of the other columns.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skpsdd.circuit.queries.completion import sample
from skpsdd.circuit.weighted import Mixture
from skpsdd.structure.network.bins import as_literals
from skpsdd.tables.rows.regions import Regions
from skpsdd.tables.space import Space, violations
from skpsdd.tables.ties.narrowing import EMPTY, FILLED, Box, Group

# How far a value may go to agree with a tie: in its bin; within the range of training, unless
# it is a frequent value; anywhere.
IN_BIN, IN_RANGE, ANYWHERE = range(3)
# The tries with new bins: how many sets of them are drawn, and how far their values may go.
_REDRAWS = ((4, IN_BIN), (16, IN_RANGE), (16, ANYWHERE))


def draw(
    mixture: Mixture,
    regions: Regions,
    repeats: Any,
    rng: np.random.Generator,
    groups: Sequence[Group] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """`repeats` rows of values from each narrowed region in turn, and whether each is valid."""
    space, weights = regions.space, regions.drawing_weights()
    origin = np.repeat(np.arange(len(regions)), repeats)
    codes = space.layout.codes(sample(mixture, as_literals(weights), rng, repeats))
    values = np.empty((len(origin), space.n_columns))
    for place in range(space.n_columns):
        low, high = regions.low[origin, place], regions.high[origin, place]
        values[:, place] = _inside(space, place, codes[:, place], low, high, rng)
    valid = np.ones(len(origin), np.bool_)
    for group in space.groups if groups is None else groups:
        valid &= _settle(mixture, regions, weights, origin, group, codes, values, rng)
    return values, valid & ~violations(space.rules, values).any(axis=1)


def _inside(
    space: Space,
    place: int,
    codes: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """A value from each bin between `low` and `high`, or the end nearest to the bin."""
    histogram = space.bins[place]
    is_empty = codes == histogram.n_filled
    codes = np.where(is_empty, 0, codes)
    first, last = histogram.clipped(codes, low, high)
    values = np.clip(histogram.low[codes], low, high)
    values[first == last] = first[first == last]
    if len(rows := np.flatnonzero(first < last)):
        values[rows] = histogram.draw(codes[rows], first[rows], last[rows], rng)
    return np.where(is_empty, np.nan, values)


def _settle(
    mixture: Mixture,
    regions: Regions,
    weights: np.ndarray,
    origin: np.ndarray,
    group: Group,
    codes: np.ndarray,
    values: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Change the group's `codes` and `values` until its ties agree. False where they never did."""
    space, layout = regions.space, regions.space.layout
    is_free = np.isin(layout.owner, [*group.columns, *group.switches])
    waiting = np.arange(len(codes))
    has_equation = any(tie.op == "==" for tie in group.ties)
    first_tries = [(1, IN_BIN), (1, IN_RANGE)] if has_equation else [(1, IN_BIN)]
    for n, reach in (*first_tries, *_REDRAWS):
        if n == 1:
            tried = codes[waiting]
        else:
            evidence = np.where(is_free, weights[origin[waiting]], layout.cells(codes[waiting]))
            tried = layout.codes(sample(mixture, as_literals(evidence), rng, n))
        box = box_of(regions, np.repeat(origin[waiting], n), tried, group, reach)
        truths = group.truths(tried)

        def pick(place: int, low: np.ndarray, high: np.ndarray, tried: Any = tried) -> np.ndarray:
            return np.nan_to_num(_inside(space, place, tried[:, place], low, high, rng))

        solved, fine = solve_in(box, group, truths, pick, beyond_doubt=reach != ANYWHERE)
        fine = fine.reshape(-1, n)
        found = fine.any(axis=1)
        chosen, rows = (np.arange(len(fine)) * n + fine.argmax(axis=1))[found], waiting[found]
        codes[rows] = tried[chosen]
        for place in group.columns:
            values[rows, place] = solved[chosen, place]
            codes[rows, place] = space.bins[place].codes(solved[chosen, place])
        if not len(waiting := waiting[~found]):
            break
    return ~np.isin(np.arange(len(codes)), waiting)


def solve_in(
    box: Box, group: Group, truths: np.ndarray, pick: Any, beyond_doubt: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Values for the group's columns, and whether they agree with its ties and stay in `box`."""
    low, high = box.low[:, group.columns], box.high[:, group.columns]
    solved = group.solve(box, truths, pick)
    own = solved[:, group.columns]
    inside = ~((own < low) | (own > high)).any(axis=1)
    return solved, inside & group.agree(solved, truths, beyond_doubt)


def box_of(
    regions: Regions, origin: np.ndarray, codes: np.ndarray, group: Group, reach: int
) -> Box:
    """Where the group's values may go, for rows of `codes` from the regions at `origin`."""
    low, high = regions.low[origin], regions.high[origin]
    emptiness = np.full(low.shape, FILLED, np.int8)
    for place in group.columns:
        n_filled = regions.space.bins[place].n_filled
        emptiness[codes[:, place] == n_filled, place] = EMPTY
        own = np.minimum(codes[:, place], n_filled - 1)
        first, last = (ends[own] for ends in reach_of(regions.space, place, reach))
        rows = low[:, place] < high[:, place]
        low[rows, place] = np.maximum(low[:, place], first)[rows]
        high[rows, place] = np.minimum(high[:, place], last)[rows]
    return Box(low, high, emptiness, regions.off_grid[origin])


def reach_of(space: Space, place: int, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value that each bin may give way to, unnoticed by the rules."""
    histogram = space.bins[place]
    if reach == IN_BIN:
        return histogram.low, histogram.high
    runs = np.r_[0, np.cumsum(np.diff(space.classes[place][: histogram.n_filled]) != 0)]
    low = histogram.low[np.searchsorted(runs, runs)]
    high = histogram.high[np.searchsorted(runs, runs, "right") - 1]
    if reach == IN_RANGE:
        low = np.maximum(low, np.minimum(histogram.low, histogram.seen_range[0]))
        high = np.minimum(high, np.maximum(histogram.high, histogram.seen_range[1]))
        is_frequent = histogram.low == histogram.high
        low, high = np.where(is_frequent, histogram.low, (low, high))
    return low, high
