"""Gaps between columns that lie close together, such as the start and the end of a short stay.

Bins are too wide to keep such columns close. So their difference is one more column, hidden from
the user; see `Gap`. So is a column's distance from a close line or plane through others.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from fractions import Fraction

import numpy as np

from skpsdd.base.floats import ALIKE
from skpsdd.data.census import Census
from skpsdd.data.distinct import shuffled_distinct
from skpsdd.data.typed.cells import Dtype
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import columns_of, evaluate, roundings
from skpsdd.tables.discover.bins import histogram_for
from skpsdd.tables.discover.planes import close_planes
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.columns.histogram import Histogram
from skpsdd.tables.domain.columns.numbers import Numbers
from skpsdd.tables.domain.hidden import Gap, Hidden, Residual
from skpsdd.tables.domain.rules.atoms import TRUE, Tie

# In nats for each row. A smaller gain is not worth it: queries on a tied column are estimates.
_LEAST_GAIN = 0.4
_FOR_PLAIN = (
    0.2  # What a residual must gain over a plain gap, whose values mean more and cost less.
)
_LEAST_SCORE = 3.0  # Standard errors by which the gain must be above 0.
_LEAST_VALUES = 12  # A column with fewer has a bin for each, which the circuits can pair.
_N_SCREENED, _N_JUDGED = 200, 4_000  # Rows on which all pairs are screened, and a few judged.
_N_PARTNERS = 3  # For each column, that are judged.
_CLOSE = 0.4  # A pair passes the screen if most gaps are within this share of a column's spread.
_PARTS = (1, 4, 16, 64)  # Into which the first column is cut, to imitate what a tree can learn.
# The rows by which a part shrinks to all, and the share of a bin's spikes. The best of each counts.
_PRIOR_ROWS = (1.0, 8.0)
_SPIKE_SHARES = np.array([[0.01], [0.3], [0.7], [0.95]])
_JEFFREYS = 0.5  # The prior count of a bin.


def _multiples(terms: dict[int, float]) -> tuple[Node, ...]:
    return tuple(
        Node("mul", (Node("number", value=Fraction(c)), Node("column", value=j)))
        for j, c in terms.items()
    )


def _difference(terms: dict[int, float], second: int) -> Gap:
    """The column `second` plus multiples of others. It has no place yet."""
    tree = Node("add", (Node("add", _multiples(terms)), Node("column", value=second)))
    return Gap(-1, (*terms, second), tree, (*terms.values(), 1.0))


def _offset(gap: Gap) -> Node:
    """What a gap adds to the column that it solves for."""
    return gap.expression.args[0]


def find_gaps(
    bins: Sequence[Bins], ties: Sequence[Tie], settled: Set[int], rows: np.ndarray, census: Census
) -> dict[Hidden, Bins]:
    """The gaps that make held-out rows much likelier. None solves for a `settled` column."""
    places = [j for j, each in enumerate(bins) if each.column.is_ordered]
    if len(places) < 2:
        return {}
    first, repeats = shuffled_distinct(rows[:, places], census.repeats)
    values = rows[first]
    judged = []
    unsettled = [j for j in places if j not in settled and not bins[j].is_discrete]
    tied = {j for tie in ties for j in tie.columns}
    # A plane through columns that rules tie makes cycles, in which few particles fit a hole.
    planes = _residuals(bins, places, unsettled, values)
    residuals = (x for x in planes if len(x.terms) == 2 or len(tied.intersection(x.terms)) < 2)
    for each in dict.fromkeys([*_close_pairs(bins, places, values), *_of_ties(ties), *residuals]):
        if each.terms[-1] not in settled and _keeps_grid(bins, each, values):
            # Where a rule makes the columns equal, it needs no help.
            inside = [t for t in ties if t.op == "==" and set(t.columns) <= set(each.terms)]
            free = ~np.any([np.zeros(len(values)), *(t.truth(values) == TRUE for t in inside)], 0)
            judged.append((_gain(bins, each, values[free], repeats[free]), each))
    gaps: dict[Hidden, Bins] = {}
    sources: dict[int, set[int]] = {}  # For each column that is solved, all that it follows from.
    for gain, each in sorted(
        judged, key=lambda pair: _FOR_PLAIN * isinstance(pair[1], Residual) - pair[0]
    ):
        *firsts, second = each.terms
        before = set(firsts).union(*(sources.get(first, ()) for first in firsts))
        if gain >= _LEAST_GAIN and second not in sources and second not in before:
            sources = {j: old | before if second in old else old for j, old in sources.items()}
            sources[second] = before
            gaps[replace(each, place=len(bins) + len(gaps))] = _bins(bins, each, ties, rows, census)
    return gaps


def _bins(
    bins: Sequence[Bins], gap: Gap, ties: Sequence[Tie], values: np.ndarray, census: Census
) -> Bins:
    column = _hidden(bins, gap)
    cuts = [cut for x in gap.thresholds(ties) for cut in (x, np.nextafter(x, np.inf))]
    histogram = histogram_for(
        column, column.nearest(evaluate(gap.expression, values)), census, cuts
    )
    return replace(histogram, resolution=bins[gap.terms[-1]].step)


def _close_pairs(bins: Sequence[Bins], places: list[int], values: np.ndarray) -> Iterator[Gap]:
    """For each column, the few of its kind whose distance from it varies least."""
    cells = values[:_N_SCREENED, places]
    spreads = _spreads(cells)
    kinds = np.array([bins[place].column.kind for place in places])
    for number, second in enumerate(places):
        distances = np.where(kinds == kinds[number], _spreads(cells - cells[:, [number]]), np.inf)
        distances[number] = np.inf
        for partner in np.argsort(distances, kind="stable")[:_N_PARTNERS]:
            if distances[partner] < _CLOSE * spreads[number]:
                yield _difference({places[partner]: -1.0}, second)


def _residuals(
    bins: Sequence[Bins], places: list[int], targets: list[int], values: np.ndarray
) -> Iterator[Gap]:
    for target, slopes in close_planes(values[:_N_JUDGED, places], map(places.index, targets)):
        second, scale = places[target], bins[places[target]].column.scale
        terms = {places[j]: slope for j, slope in slopes.items()}
        if scale:  # The plane is rounded to the grid. Unlike round, floor has one value at a half.
            sums = _multiples({j: slope * scale for j, slope in terms.items()})
            points = Node(
                "call", (Node("add", (*sums, Node("number", value=Fraction(1, 2)))),), "floor"
            )
            plane = Node("mul", (points, Node("inv", (Node("number", value=Fraction(scale)),))))
            tree = Node("add", (Node("neg", (plane,)), Node("column", value=second)))
            yield Residual(-1, (*terms, second), tree, None)
        else:
            yield Residual(**vars(_difference({j: -slope for j, slope in terms.items()}, second)))


def _spreads(cells: np.ndarray) -> np.ndarray:
    """For each column, the shortest stretch that holds most of its filled cells."""
    ordered = np.sort(cells, axis=0)
    n_filled = (~np.isnan(cells)).sum(axis=0)
    ends = np.minimum(np.arange(len(cells))[:, None] + 2 * n_filled // 3, len(cells))
    padded = np.r_[ordered, np.full((1, cells.shape[1]), np.nan)]
    return np.nan_to_num(np.take_along_axis(padded, ends, 0) - ordered, nan=np.inf).min(axis=0)


def _of_ties(ties: Sequence[Tie]) -> Iterator[Gap]:
    """The distance between the sides of each tie, for each column that could be solved for.

    That of an equation tells how far off the rows are in which it does not hold.
    """
    for tie in (tie for tie in ties if tie.op != "==" or tie.coefficients):
        terms = dict(sorted(zip(tie.columns, tie.coefficients or (), strict=False)))
        for second, unit in terms.items():
            yield _difference({j: c / unit for j, c in terms.items() if j != second}, second)
        for side, other in () if terms else ((tie.left, tie.right), (tie.right, tie.left)):
            if side.op == "column" and side.value not in columns_of(other):
                tree = Node("add", (Node("neg", (other,)), Node("column", value=side.value)))
                yield Gap(-1, (*columns_of(other), side.value), tree, None)


def _keeps_grid(bins: Sequence[Bins], gap: Gap, values: np.ndarray) -> bool:
    """Whether the gap lies on the grid of the column that is solved for."""
    *firsts, second = gap.terms
    scale = bins[second].column.scale
    offsets = evaluate(_offset(gap), values)
    if bins[second].column.precision > min(bins[j].column.precision for j in firsts):
        return False  # A float32 cannot hold what is computed from a float64.
    if gap.coefficients is None:
        offsets = offsets[~np.isnan(values[:, firsts]).any(axis=1)]
        if roundings(_offset(gap)) or not np.isfinite(offsets).all():
            return False
    else:
        scales = np.array([bins[j].column.scale or np.nan for j in firsts])
        offsets = gap.coefficients[:-1] / scales
    points = offsets * scale
    return not scale or bool((np.abs(points - np.rint(points)) <= ALIKE * np.abs(points)).all())


def _hidden(bins: Sequence[Bins], gap: Gap) -> Numbers:
    solved = bins[gap.terms[-1]].column
    return Numbers(
        name=f"gap of {solved.name}",
        dtype=Dtype("float64", numbers="float64"),
        scale=solved.scale,
        may_be_empty=any(bins[place].column.may_be_empty for place in gap.terms),
    )


def _gain(bins: Sequence[Bins], gap: Gap, values: np.ndarray, repeats: np.ndarray) -> float:
    """By how much a row that is left out gains in log-likelihood; 0 if that may be chance."""
    rows = np.flatnonzero(~np.isnan(values[:, gap.terms]).any(axis=1))[:_N_JUDGED]
    values = values[rows]
    repeats = repeats[rows]
    second = gap.terms[-1]
    if len(np.unique(values[:, second])) < _LEAST_VALUES:
        return 0.0
    column = replace(_hidden(bins, gap), may_be_empty=False)
    census = Census.public(repeats)
    anchors = evaluate(_offset(gap), values)
    step = bins[second].step
    cells = column.nearest(anchors + values[:, second])
    with_gap = _left_out(histogram_for(column, cells, census), step, cells, anchors, repeats)
    plain = histogram_for(column, values[:, second], census)
    # A tree can follow one term of a plane, but not their sum.
    others = values[:, gap.terms[:-1]].T if isinstance(gap, Residual) else [anchors]
    scores = [_left_out(plain, step, values[:, second], each, repeats) for each in others]
    without = max(scores, key=lambda logs: logs @ repeats)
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

    codes = bins.codes(values)
    in_bin = others(bins.codes(values))
    ranks = np.searchsorted(np.sort(anchors), anchors) / len(anchors)
    overall = (in_bin + _JEFFREYS) / (repeats.sum() + _JEFFREYS * bins.n_filled)
    parts = [np.floor(ranks * n) for n in _PARTS]
    of_bin = [
        (others(part * bins.n_filled + codes) + prior * overall) / (others(part) + prior)
        for part in parts
        for prior in _PRIOR_ROWS
    ]
    n_steps = (bins.high - bins.low)[codes] / (step * bins.stride)
    flat = 1 / (n_steps + (bool(bins.column.scale) | (n_steps == 0)))  # With no grid, a density.
    spiky = (others(values) + flat) / (in_bin + 1)
    return best(of_bin) + best(_SPIKE_SHARES * spiky + (1 - _SPIKE_SHARES) * flat)
