"""Dividing an event into regions that do not overlap, by branching on one column after another."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from skpsdd.structure.network.conditions import ALWAYS, NEVER, Condition, restrict
from skpsdd.tables.atoms import Formula
from skpsdd.tables.histogram import Histogram
from skpsdd.tables.regions import Regions
from skpsdd.tables.space import Space
from skpsdd.tables.translation import Translator, thresholds

MAX_BOXES = 4_096  # Each takes a pass through the circuits.


class _Pieces(NamedTuple):
    """The intervals of a column on which an event's atoms are constant. Then any empty cell."""

    low: np.ndarray
    high: np.ndarray
    examples: np.ndarray


def boxes(space: Space, event: Formula) -> Regions | None:
    """Regions that make up `event` with each tie taken to be fine; None if past MAX_BOXES."""
    atoms = event.atoms
    pieces = {j: _pieces(space.histograms[j], thresholds(atoms, j)) for j in event.columns}
    translator = Translator({j: own.examples for j, own in pieces.items()}, lambda *_: ALWAYS)
    found: list[dict[int, list[int]]] = []
    stack: list[tuple[Condition, dict[int, list[int]]]] = [(translator.holds(event.tree), {})]
    n_steps = 0
    while stack:
        rest, chosen = stack.pop()
        n_steps += 1
        if len(found) > MAX_BOXES or n_steps > 20 * MAX_BOXES:
            return None
        if rest == ALWAYS:
            found.append(chosen)
        elif rest != NEVER:
            place = min(rest.columns)
            branches = _branches(rest, place, space.histograms[place], pieces[place])
            stack += [(left, chosen | {place: own}) for left, own in branches]

    regions = Regions.everything(space, len(found))
    for place, own in pieces.items():
        histogram, bins = space.histograms[place], regions.bins(place)
        for row, chosen in enumerate(found):
            if place not in chosen:
                continue
            if histogram.column.categories is not None:
                bins[row] = np.isin(np.arange(bins.shape[1]), chosen[place])
                continue
            filled = [piece for piece in chosen[place] if piece < len(own.low)]
            bins[row, : histogram.n_filled] = bool(filled)
            bins[row, histogram.n_filled :] = len(filled) < len(chosen[place])
            if filled:
                low, high = own.low[filled[0]], own.high[filled[-1]]
                regions.low[row, place], regions.high[row, place] = low, high
                if low == high:
                    regions.pin(row, place, low)
        regions.keep_within_intervals(place)
    return regions


def _pieces(histogram: Histogram, cuts: np.ndarray) -> _Pieces:
    column = histogram.column
    if column.categories is not None:
        return _Pieces(histogram.low, histogram.high, histogram.examples)
    first, last = column.limits
    cuts = cuts[(cuts > first) & (cuts <= last)]
    low, high = np.r_[first, cuts], np.r_[np.nextafter(cuts, -np.inf), last]
    # A single value between the points of the grid has no probability, but may be given.
    stays = (low == high) & (not column.is_whole)
    low, high = np.where(stays, (low, high), (column.at_least(low), column.at_most(high)))
    low, high = low[low <= high], high[low <= high]
    return _Pieces(low, high, np.r_[low, np.nan] if column.may_be_empty else low)


def _branches(
    condition: Condition, place: int, histogram: Histogram, pieces: _Pieces
) -> list[tuple[Condition, list[int]]]:
    """What is left of `condition` for each set of pieces that one region can hold."""
    by_rest: dict[tuple[Condition, int], list[int]] = defaultdict(list)
    run, last = 0, None
    for piece, example in enumerate(pieces.examples):
        rest = restrict(condition, place, piece)
        # A region has one interval for an ordered column, and any set of categories.
        if histogram.column.categories is None and (rest != last or np.isnan(example)):
            run, last = run + 1, rest
        if rest != NEVER:
            by_rest[rest, run].append(piece)
    return [(rest, own) for (rest, _), own in by_rest.items()]
