"""Completing rows by chained trees, as mice's "cart" does (Doove et al., 2014).

Each column in turn gets a tree, grown on the rows in which that column was observed, and a hole
takes the bin of a row in its leaf: its *donor*. No tree learns its own column from earlier draws,
so cells that are missing at random leave no bias.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from skpsdd.data.cells import MISSING
from skpsdd.structure.network.bins import Layout
from skpsdd.structure.network.donors import Predictors, choose_donors
from skpsdd.structure.network.information import ENOUGH_ROWS, Coarse, mutual_information

# A column's tree chooses among those that say the most about it, about whether it is missing, and
# about it among the columns of its rules. More cost time in proportion.
_N_INFORMATIVE, _N_CAUSES, _N_MATES = 10, 3, 4
# Leaving out a cause of the holes biases the draws, where leaving out another predictor only
# blurs them. So the clearest cause wins among splits that differ by up to this chi-squared. One
# that tells this many nats about the holes gets half of that.
_HEAD_START, _CLEAR_NATS = 3.0, 10.0
_N_SCORES = 3  # The numbers that stand for a category. More tell more categories apart at once.

# Where a few donors serve many holes, a line through all donors halves the noise. It is for numbers
# that are spread over many bins, since it would smear a frequent value, and it must explain a fair
# share of their variance. The tree then splits only where the line is seen to be wrong.
_LARGEST_BIN, _LEAST_EXPLAINED = 0.15, 0.25
_LEAST_GAIN_ON_LINE = 2.0  # As a chi-squared.
_DONORS_PER_TERM = 20  # With fewer, the line would fit their noise.

# In a wide table, predictors are chosen on as many rows as this many multiplications allow.
_MAX_PRODUCTS, _MIN_ROWS = 5e10, 500
_PAIRS_AT_A_TIME = 2**18  # Of columns. Bounds the memory of that choice.
_PREFERENCE = 1e3  # Of one completion over the next. Less would mix them more than rules demand.


class Columns(NamedTuple):
    """What is known of the columns, apart from the rows."""

    layout: Layout
    prior: np.ndarray  # (n_bits,): what fills a column that no row has.
    centres: np.ndarray  # (n_bits,): the middle of each bin that holds numbers, and else NaN.
    related: np.ndarray  # (n_columns, n_columns): whether two columns share a rule.

    @classmethod
    def of_bits(cls, n: int) -> Self:
        layout, unrelated = Layout.of_bits(n), np.broadcast_to(False, (n, n))
        return cls(layout, np.ones(layout.n_bits), np.full(layout.n_bits, np.nan), unrelated)


class _Target(NamedTuple):
    """A column with holes, and those that its tree may split on, the most informative first."""

    column: int
    predictors: np.ndarray
    head_starts: np.ndarray


def completions(
    columns: Columns,
    codes: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    n: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """`n` copies of `codes` with every hole drawn. They may break rules: see `preferences`.

    `weights` shape the trees, and `counts` say how much each donor counts in a draw.
    """
    chain = _Chain(columns, codes, weights, counts, rng)
    targets = list(_targets(columns, codes, weights, chain.order, rng))
    # The first sweep is left out where its donors' own holes were drawn blindly.
    n_discarded, result = int(len(targets) > 1), []
    for _ in range(n_discarded + n):
        for target in targets:
            chain.redraw(target)
        result.append(chain.filled.copy())
    return result[n_discarded:]


def preferences(layout: Layout, codes: np.ndarray, drawn: Sequence[np.ndarray]) -> np.ndarray:
    """A weight (n_rows, n_bits) on the bins that each cell may have, the most on the first drawn.

    A draw from the valid rows, under these weights, keeps as much of the first completion as the
    rules allow, and takes the rest from the others where it can.
    """
    weights = (layout.cells(codes) != 0) * _PREFERENCE ** -len(drawn)
    for place, completion in reversed(list(enumerate(drawn))):
        np.put_along_axis(weights, layout.start[:-1] + completion, _PREFERENCE**-place, axis=1)
    return weights


class _Chain:
    """Rows whose holes are `filled`: at first from the prior, and then a column at a time."""

    def __init__(
        self,
        columns: Columns,
        codes: np.ndarray,
        weights: np.ndarray,
        counts: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.layout, self.centres = columns.layout, columns.centres
        self.weights, self.counts, self.rng = weights, counts, rng
        self.hidden, self.filled = codes < 0, codes.copy()
        n_holes = self.hidden.sum(axis=0)
        # A hole is drawn given the holes before it, so the best known columns come first.
        by_holes = np.argsort(n_holes, kind="stable")
        self.order, self.rank = by_holes[n_holes[by_holes] > 0], np.argsort(by_holes)
        for column in self.order:
            prior = columns.prior[self.layout.bits(column)]
            blind = rng.choice(len(prior), n_holes[column], p=prior / prior.sum())
            self.filled[self.hidden[:, column], column] = blind

    def redraw(self, target: _Target) -> None:
        layout, column = self.layout, target.column
        bins, is_hole = self.filled[:, column], self.hidden[:, column]
        if is_hole.all():
            return
        centres = self.centres[layout.bits(column)]
        totals = np.bincount(bins[~is_hole], self.weights[~is_hole], len(centres))
        used = np.flatnonzero(totals)
        is_spread = totals.max() <= _LARGEST_BIN * totals.sum()
        trend = self._trend(target) if is_spread and not np.isnan(centres[used]).any() else None
        if trend is None:
            scores = _scores(totals, layout.ordered[column], layout.has_empty[column], self.rng)
            # The tree is grown in full: stopping sooner flattens a dependence, which is a bias.
            bins[:] = bins[self._donors(target, scores[bins], -np.inf)]
            return
        # A hole takes its donor's distance from the line. The second score finds changes of spread.
        residuals = np.where(is_hole, 0, centres[bins] - trend)
        scaled = _within_one(residuals - residuals[~is_hole].mean())
        donors = self._donors(target, np.c_[scaled, abs(scaled)], _LEAST_GAIN_ON_LINE)
        values = trend + residuals[donors]
        edges = centres[used[:-1]] / 2 + centres[used[1:]] / 2
        bins[is_hole] = used[np.searchsorted(edges, values[is_hole])]

    def _donors(self, target: _Target, scores: np.ndarray, least_gain: float) -> np.ndarray:
        """For each row, the one that it takes the target's cell from."""
        is_hole, layout = self.hidden[:, target.column], self.layout.take(target.predictors)
        holes, donors = np.flatnonzero(is_hole), self.rng.permutation(np.flatnonzero(~is_hole))
        known = self.filled.take(target.predictors, axis=1)
        # What the last sweep drew for a row is not used for it again. Columns that are alike and
        # missing together would otherwise hand their first, blind draws back and forth.
        is_later = self.rank[target.predictors] > self.rank[target.column]
        is_stale = self.hidden[np.ix_(holes, target.predictors)] & is_later
        known[holes] = np.where(is_stale, MISSING, known[holes])
        predictors = Predictors(known, layout.sizes, layout.ordered, target.head_starts)
        quantiles = self.rng.random(len(known))
        return choose_donors(
            predictors, scores, least_gain, self.weights, self.counts, donors, holes, quantiles
        )

    def _trend(self, target: _Target) -> np.ndarray | None:
        """For each row, the least-squares fit by the numbers before the target, if it is useful."""
        layout, (column, predictors, _) = self.layout, target
        is_donor = ~self.hidden[:, column]
        usable = predictors[
            layout.ordered[predictors] & (self.rank[predictors] < self.rank[column])
        ]
        both = np.r_[usable[: int(self.weights[is_donor].sum() / _DONORS_PER_TERM)], column]
        numbers = self.centres[layout.start[both] + self.filled[:, both]]
        shares = self.counts * is_donor / self.counts[is_donor].sum()
        masses = np.maximum(shares @ ~np.isnan(numbers), 1e-300)
        # An empty cell counts as the mean.
        deviations = np.nan_to_num(numbers - shares @ np.nan_to_num(numbers) / masses)
        scaled = _within_one(deviations)
        weighted = np.sqrt(shares[is_donor, None]) * scaled[is_donor]
        # The cut-off keeps columns that are nearly the same from getting huge, opposite slopes.
        slopes = np.linalg.lstsq(weighted[:, :-1], weighted[:, -1], rcond=1e-3)[0]
        fitted = scaled[:, :-1] @ slopes
        if shares @ fitted**2 <= _LEAST_EXPLAINED * (shares @ scaled[:, -1] ** 2):
            return None
        return fitted * np.abs(deviations[:, -1]).max()


def _within_one(numbers: np.ndarray) -> np.ndarray:
    """Each column over its largest magnitude, so that no square overflows or vanishes."""
    return numbers / np.maximum(np.abs(numbers).max(axis=0), 1e-300)


def _targets(
    columns: Columns,
    codes: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[_Target]:
    """The columns of `order`, each with its predictors."""
    layout, n_pairs = columns.layout, len(order) * codes.shape[1]
    # A pair of bits takes eight multiplications a row: four for its values, and four for its holes.
    n_rows = int(np.clip(_MAX_PRODUCTS / (8 * n_pairs), _MIN_ROWS, ENOUGH_ROWS))
    some = rng.permutation(len(codes))[:n_rows]
    codes, weights = codes[some], weights[some]
    everything = Coarse.of(layout, codes, weights)
    for block in np.array_split(order, -(-n_pairs // _PAIRS_AT_A_TIME)):
        values = Coarse.of(layout.take(block), codes[:, block], weights)
        is_missing = (codes[:, block] < 0).astype(np.int16)
        holes = Coarse.of(Layout.of_bits(len(block)), is_missing, weights)
        on_values = mutual_information(values, everything, weights)
        on_holes = mutual_information(holes, everything, weights) * weights.sum()
        for column, on_value, on_hole in zip(block.tolist(), on_values, on_holes, strict=True):
            informative, causes = _ranked(on_value, column), _ranked(on_hole, column)
            mates = informative[columns.related[column, informative]]
            chosen = np.r_[informative[:_N_INFORMATIVE], causes[:_N_CAUSES], mates[:_N_MATES]]
            predictors = informative[np.isin(informative, chosen)]
            nats = on_hole[predictors]
            head_starts = _HEAD_START * nats / (nats.max(initial=0) + _CLEAR_NATS)
            yield _Target(column, predictors, head_starts)


def _ranked(information: np.ndarray, column: int) -> np.ndarray:
    """The other columns, from the most informative down."""
    order = np.argsort(-information, kind="stable")
    return order[order != column]


def _scores(
    totals: np.ndarray, ordered: bool, has_empty: bool, rng: np.random.Generator
) -> np.ndarray:
    """Numbers (n_bins, n_scores) that stand for each bin, whose variance a tree is to reduce."""
    n_bins = len(totals)
    if not ordered:
        if np.count_nonzero(totals) <= 2:
            return np.eye(n_bins, 1, -int(totals.argmax()))
        # A random projection of the indicators keeps the distances between categories, on average.
        return np.ascontiguousarray(np.linalg.qr(rng.normal(size=(n_bins, _N_SCORES)))[0])
    # Bins are narrow at the ends of a column, so their numbers lie between ranks and values.
    places = np.arange(n_bins) / n_bins
    if not has_empty:
        return places[:, None]
    is_empty = np.arange(n_bins) == n_bins - 1
    return np.c_[np.where(is_empty, 0.5, places), is_empty]
