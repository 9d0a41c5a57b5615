"""Dividing an event into regions that do not overlap, by branching on one column after another."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from skpsdd.structure.network.conditions import ALWAYS, NEVER, Condition, restrict
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.regions import Regions
from skpsdd.tables.domain.rules.atoms import Formula
from skpsdd.tables.domain.rules.translation import Translator, thresholds

MAX_BOXES = 4_096  # Each takes a pass through the circuits.


class _Pieces(NamedTuple):
    """The intervals of a column on which an event's atoms are constant. Then any empty cell."""

    low: np.ndarray
    high: np.ndarray
    examples: np.ndarray


def boxes(domain: Domain, event: Formula) -> Regions | None:
    """Regions that make up `event` with each tie taken to be fine; None if past MAX_BOXES."""
    atoms = event.atoms
    pieces = {j: _pieces(domain.bins[j], thresholds(atoms, j)) for j in event.columns}
    translator = Translator({j: pieces[j].examples for j in pieces}, lambda *_: ALWAYS)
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
            branches = _branches(rest, place, domain.bins[place], pieces[place])
            stack += [(left, chosen | {place: taken}) for left, taken in branches]

    regions = Regions.everything(domain, len(found))
    for place, of_column in pieces.items():
        histogram = domain.bins[place]
        bins = regions.allowed_bins(place)
        for row, chosen in enumerate(found):
            if place not in chosen:
                continue
            if not histogram.column.is_ordered:
                bins[row] = np.isin(np.arange(bins.shape[1]), chosen[place])
                continue
            filled = [piece for piece in chosen[place] if piece < len(of_column.low)]
            bins[row, : histogram.n_filled] = bool(filled)
            bins[row, histogram.n_filled :] = len(filled) < len(chosen[place])
            if filled:
                low = max(of_column.low[filled[0]], regions.low[row, place])
                high = min(of_column.high[filled[-1]], regions.high[row, place])
                regions.low[row, place], regions.high[row, place] = low, high
                if low == high:
                    regions.pin(row, place, low)
        regions.keep_within_intervals(place)
    return regions


def _pieces(histogram: Bins, cuts: np.ndarray) -> _Pieces:
    low, high = histogram.pieces(cuts)
    return _Pieces(low, high, np.r_[low, np.nan] if histogram.column.may_be_empty else low)


def _branches(
    condition: Condition, place: int, histogram: Bins, pieces: _Pieces
) -> list[tuple[Condition, list[int]]]:
    """What is left of `condition` for each set of pieces that one region can hold."""
    by_rest: dict[tuple[Condition, int], list[int]] = defaultdict(list)
    run = 0
    last = None
    for piece, example in enumerate(pieces.examples):
        rest = restrict(condition, place, piece)
        # A region has one interval for an ordered column, and any set of categories.
        if histogram.column.is_ordered and (rest != last or np.isnan(example)):
            run = run + 1
            last = rest
        if rest != NEVER:
            by_rest[rest, run].append(piece)
    return [(rest, taken) for (rest, _), taken in by_rest.items()]
