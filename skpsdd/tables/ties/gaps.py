"""Gaps between columns that lie close together, such as the start and the end of a short stay.

Bins are too wide to keep such columns close. So their difference is one more column, hidden from
the user, and an equation solves for the second of them.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from skpsdd.data.typed.cells import Dtype
from skpsdd.logic.language.syntax import Node
from skpsdd.tables.columns.base import Bins, Column
from skpsdd.tables.columns.census import Census
from skpsdd.tables.columns.histogram import Histogram
from skpsdd.tables.columns.numbers import Numbers
from skpsdd.tables.rules.atoms import TRUE, Tie
from skpsdd.tables.rules.comparisons import grain_of, tolerance_of
from skpsdd.tables.rules.expressions import columns_of, evaluate, roundings

# In nats for each row. A smaller gain is not worth it: queries on a tied column are estimates.
_LEAST_GAIN = 0.4
_LEAST_SCORE = 3.0  # Standard errors by which the gain must be above 0.
_LEAST_VALUES = 12  # A column with fewer has a bin for each, which the circuits can pair.
_N_SCREENED, _N_JUDGED = 200, 4_000  # Rows on which all pairs are screened, and a few judged.
_N_PARTNERS = 3  # For each column, that are judged.
_CLOSE = 0.4  # A pair passes the screen if most gaps are within this share of a column's spread.
_PARTS = (1, 4, 16, 64)  # Into which the first column is cut, to imitate what a tree can learn.
_PRIOR_ROWS = (1.0, 8.0)
_SPIKE_SHARES = np.array([[0.01], [0.3], [0.7], [0.95]])


class _Difference(NamedTuple):
    """The last of `columns`, which would be solved for, plus an `offset` made of the others."""

    columns: tuple[int, ...]
    offset: Node
    coefficients: tuple[float, ...] | None  # Of all the columns, if it is linear.

    @classmethod
    def linear(cls, terms: dict[int, float], second: int) -> Self:
        products = (
            Node("mul", (Node("number", value=Fraction(c)), Node("column", value=j)))
            for j, c in terms.items()
        )
        return cls((*terms, second), Node("add", tuple(products)), (*terms.values(), 1.0))

    @property
    def tree(self) -> Node:
        return Node("add", (self.offset, Node("column", value=self.columns[-1])))


class Hidden(NamedTuple):
    """A gap or a phase: the last column of `tie`. For a gap, the one before it is solved for."""

    tie: Tie
    bins: Bins


def find_gaps(
    bins: Sequence[Bins],
    ties: Sequence[Tie],
    settled: Set[int],
    values: np.ndarray,
    repeats: np.ndarray,
    census: Census,
) -> list[Hidden]:
    """The gaps that make held-out rows much likelier, given rows that occur `repeats` times.

    None solves for a column that is `settled`.
    """
    places = [j for j, each in enumerate(bins) if each.column.is_ordered]
    if len(places) < 2:
        return []
    training = values, repeats, census
    values, repeats = distinct_rows(values, repeats, places)
    judged = []
    for each in dict.fromkeys([*_close_pairs(bins, places, values), *_of_orders(ties)]):
        if each.columns[-1] not in settled and _keeps_grid(bins, each, values):
            # Where a rule makes the columns equal, it needs no help.
            inside = [t for t in ties if t.op == "==" and set(t.columns) <= set(each.columns)]
            rows = ~np.any([np.zeros(len(values)), *(t.truth(values) == TRUE for t in inside)], 0)
            judged.append((_gain(bins, each, values[rows], repeats[rows]), each))
    gaps: list[Hidden] = []
    sources: dict[int, set[int]] = {}  # For each column that is solved, all that it follows from.
    for gain, each in sorted(judged, key=lambda pair: -pair[0]):
        *firsts, second = each.columns
        before = set(firsts).union(*(sources.get(first, ()) for first in firsts))
        if gain >= _LEAST_GAIN and second not in sources and second not in before:
            sources = {j: old | before if second in old else old for j, old in sources.items()}
            sources[second] = before
            gaps.append(_gap(bins, each, len(bins) + len(gaps), ties, *training))
    return gaps


def hidden_values(tie: Tie, columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
    """The hidden column's values: on its grid, unless a term is off its own."""
    *places, hidden = tie.columns
    gaps = evaluate(tie.left, values)
    is_on_grid = np.all([columns[j].nearest(values[:, j]) == values[:, j] for j in places], axis=0)
    return np.where(is_on_grid, columns[hidden].nearest(gaps), gaps)


def distinct_rows(values: np.ndarray, repeats: np.ndarray, places: list[int]) -> tuple:
    """The distinct rows in a fixed order, so that neither order nor copies change the result."""
    keys = np.ascontiguousarray(np.nan_to_num(values[:, places], nan=np.inf))
    keys = keys.view(f"S{keys.shape[1] * keys.itemsize}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    order = np.random.default_rng(0).permutation(len(first))
    return values[first[order]], np.bincount(inverse, repeats)[order]


def _close_pairs(
    bins: Sequence[Bins], places: list[int], values: np.ndarray
) -> Iterator[_Difference]:
    """For each column, the few of its kind whose distance from it varies least."""
    cells = values[:_N_SCREENED, places]
    spreads = _spreads(cells)
    kinds = np.array([bins[place].column.kind for place in places])
    for number, second in enumerate(places):
        distances = np.where(kinds == kinds[number], _spreads(cells - cells[:, [number]]), np.inf)
        distances[number] = np.inf
        for partner in np.argsort(distances, kind="stable")[:_N_PARTNERS]:
            if distances[partner] < _CLOSE * spreads[number]:
                yield _Difference.linear({places[partner]: -1.0}, second)


def _spreads(cells: np.ndarray) -> np.ndarray:
    """For each column, the shortest stretch that holds most of its filled cells."""
    ordered, n_filled = np.sort(cells, axis=0), (~np.isnan(cells)).sum(axis=0)
    ends = np.minimum(np.arange(len(cells))[:, None] + 2 * n_filled // 3, len(cells))
    padded = np.r_[ordered, np.full((1, cells.shape[1]), np.nan)]
    return np.nan_to_num(np.take_along_axis(padded, ends, 0) - ordered, nan=np.inf).min(axis=0)


def _of_orders(ties: Sequence[Tie]) -> Iterator[_Difference]:
    """The distance between the sides of each order, for each column that could be solved for."""
    for tie in (tie for tie in ties if tie.op != "=="):
        terms = dict(sorted(zip(tie.columns, tie.coefficients or (), strict=False)))
        for second, unit in terms.items():
            yield _Difference.linear({j: c / unit for j, c in terms.items() if j != second}, second)
        for side, other in () if terms else ((tie.left, tie.right), (tie.right, tie.left)):
            if side.op == "column" and side.value not in columns_of(other):
                yield _Difference((*columns_of(other), side.value), Node("neg", (other,)), None)


def _keeps_grid(bins: Sequence[Bins], difference: _Difference, values: np.ndarray) -> bool:
    """Whether the gap lies on the grid of the column that is solved for."""
    *firsts, second = difference.columns
    scale, offsets = bins[second].column.scale, evaluate(difference.offset, values)
    if bins[second].column.precision > min(bins[j].column.precision for j in firsts):
        return False  # A float32 cannot hold what is computed from a float64.
    if difference.coefficients is None:
        offsets = offsets[~np.isnan(values[:, firsts]).any(axis=1)]
        if roundings(difference.offset) or not np.isfinite(offsets).all():
            return False
    else:
        scales = np.array([bins[j].column.scale or np.nan for j in firsts])
        offsets = difference.coefficients[:-1] / scales
    points = offsets * scale
    return not scale or bool((np.abs(points - np.rint(points)) <= 1e-12 * np.abs(points)).all())


def _hidden(bins: Sequence[Bins], difference: _Difference) -> Numbers:
    solved = bins[difference.columns[-1]].column
    return Numbers(
        name=f"gap of {solved.name}",
        dtype=Dtype("float64", numbers="float64"),
        scale=solved.scale,
        may_be_empty=any(bins[place].column.may_be_empty for place in difference.columns),
    )


def _gap(
    bins: Sequence[Bins],
    difference: _Difference,
    place: int,
    ties: Sequence[Tie],
    values: np.ndarray,
    repeats: np.ndarray,
    census: Census,
) -> Hidden:
    """The hidden column for `difference`, which is to have the number `place`."""
    column, named = _hidden(bins, difference), [bins[j].column for j in difference.columns]
    sides = difference.tree, "==", Node("column", value=place)
    tie = Tie((*difference.columns, place), *sides, None, 0.0, tolerance_of(named))
    if difference.coefficients:
        numbers = (*difference.coefficients, -1.0)
        tie = replace(tie, coefficients=numbers, grain=grain_of([*named, column], numbers))
    cuts = [cut for x in thresholds_on(tie, ties) for cut in (x, np.nextafter(x, np.inf))]
    gaps = column.nearest(evaluate(difference.tree, values))
    histogram = Histogram.fit(column, gaps, repeats, np.array(cuts), census)
    return Hidden(tie, replace(histogram, resolution=bins[difference.columns[-1]].step))


def thresholds_on(gap: Tie, ties: Sequence[Tie]) -> list[float]:
    """The values of a gap at which other ties change their truth, if they speak of it alone."""
    if gap.coefficients is None:  # It is the distance between the sides of an order.
        return [0.0]
    terms, found = dict(zip(gap.columns[:-1], gap.coefficients, strict=False)), []
    for tie in ties:
        if tie.coefficients and set(tie.columns) == set(terms):
            ratios = np.divide(tie.coefficients, [terms[j] for j in tie.columns])
            if np.allclose(ratios, ratios[0], rtol=1e-12):
                found.append(-tie.constant / ratios[0] + 0.0)
    return found


def _gain(
    bins: Sequence[Bins], difference: _Difference, values: np.ndarray, repeats: np.ndarray
) -> float:
    """By how much a row that is left out gains in log-likelihood; 0 if that may be chance."""
    rows = np.flatnonzero(~np.isnan(values[:, difference.columns]).any(axis=1))[:_N_JUDGED]
    values, repeats, second = values[rows], repeats[rows], difference.columns[-1]
    if len(np.unique(values[:, second])) < _LEAST_VALUES:
        return 0.0
    column = replace(_hidden(bins, difference), may_be_empty=False)
    how = repeats, np.zeros(0), Census.public(len(rows))
    anchors, step = evaluate(difference.offset, values), bins[second].step
    with_gap, without = (
        _left_out(Histogram.fit(column, cells, *how), step, cells, anchors, repeats)
        for cells in (column.nearest(anchors + values[:, second]), values[:, second])
    )
    gain = np.average(with_gap - without, weights=repeats)
    error = np.sqrt(np.average((with_gap - without - gain) ** 2, weights=repeats) / len(rows))
    return float(gain) if gain > _LEAST_SCORE * error else 0.0


def _left_out(
    bins: Histogram, step: float, values: np.ndarray, anchors: np.ndarray, repeats: np.ndarray
) -> np.ndarray:
    """The log-probability of each value, given roughly its anchor, from the other rows' counts."""

    def others(keys: np.ndarray) -> np.ndarray:
        """For each row, the number of others with its key."""
        inverse = np.unique(keys, return_inverse=True)[1]
        return np.maximum(np.bincount(inverse, repeats)[inverse] - 1, 0)

    def best(chances: Sequence[np.ndarray]) -> np.ndarray:
        logs = np.log(chances)
        return logs[(logs @ repeats).argmax()]

    codes, in_bin = bins.codes(values), others(bins.codes(values))
    ranks = np.searchsorted(np.sort(anchors), anchors) / len(anchors)
    overall = (in_bin + 0.5) / (repeats.sum() + 0.5 * bins.n_filled)
    parts = [np.floor(ranks * n) for n in _PARTS]
    of_bin = [
        (others(part * bins.n_filled + codes) + prior * overall) / (others(part) + prior)
        for part in parts
        for prior in _PRIOR_ROWS
    ]
    flat = 1 / ((bins.high - bins.low)[codes] / (step * bins.stride) + 1)
    spiky = (others(values) + flat) / (in_bin + 1)
    return best(of_bin) + best(_SPIKE_SHARES * spiky + (1 - _SPIKE_SHARES) * flat)
