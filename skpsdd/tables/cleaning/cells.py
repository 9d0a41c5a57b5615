"""The chance that each cell of a table is wrong, and its best value, by one pass over a model.

A cell's `Channel` is a weight on each bin. Dividing the marginals by those weights leaves what the
other cells say about it, which is called its *context* here.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from skpsdd.base.floats import TINY
from skpsdd.data.typed.cells import NUMBER
from skpsdd.data.typos import Typos
from skpsdd.tables.cleaning.errors import (
    ALL_TYPOS,
    FIRST_RATES,
    JUNK,
    MOST_NATS,
    NEW,
    SLIPS,
    SWAP,
    TYPO,
    Channel,
    slipped_from,
)
from skpsdd.tables.cleaning.tallies import Tally
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.masks import named_values
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import LEAST_WEIGHT, Regions
from skpsdd.tables.domain.rules.atoms import TRUE, Formula, Tie, is_tie, top_conjuncts, violations
from skpsdd.tables.domain.ties.narrowing import SWITCH_TRUTHS
from skpsdd.tables.domain.ties.plan import solved_columns
from skpsdd.tables.inference.model import Model

# What is left of a cell's chance of being wrong if an equation bears it out. The error would have
# to have come before the equation was computed.
_BORNE_OUT = 0.1
_LEAST_CHANCE = 1e-100  # Of a cell as it is, so that the odds against it are finite.
# A model has learnt from wrong cells too, so part of its chance of a doubtful cell is theirs. With
# this share left, planted errors are as common as is said. Within EM, the rates would run away.
_LEFT = 0.45
# If so many cells of a row imply another value, nearly all of that chance comes from errors.
_N_WITNESSES, _LEFT_IF_DENIED = 2, 0.02
_LEAST_DOUBT = 0.1  # A value that nearly all filled cells have tells nothing about a blank one.
_SOME_FILLED = 0.5  # The share of the rows like it that must have a value, for a hole to be lost.
_FEW_ROWS = 8  # Observed cells of a column, from which a model begins to be sure of it.
_DOUBT_OF_GUESSES = 2  # How much more it doubts a column that had nothing but holes.


class Verdict(NamedTuple):
    """Each has the shape (n_rows, n_columns)."""

    wrong: np.ndarray  # The chance of that; 0 for a hole.
    best: np.ndarray  # The likeliest value other than the cell's own.
    sure: np.ndarray  # The chance of that.


class CellErrors:
    """A block of rows, with the `typos` of its text columns."""

    def __init__(
        self, model: Model, tally: Tally, observed: Observed, typos: Mapping[int, Typos]
    ) -> None:
        self.model = model
        self.domain = model.domain
        self.observed = observed
        self.values = values = observed.values
        self.rows = [np.flatnonzero(~holes) for holes in observed.holes.T]
        atoms = [atom for rule in self.domain.rules for atom in rule.atoms]
        self.channels = [
            Channel.of(
                self.domain.bins[j],
                values[rows, j],
                tally.counts[self.domain.layout.bits(j)],
                Typos(*(part[rows] for part in typos[j])) if j in typos else None,
                named_values(atoms, j, self.domain.columns[j]),
                tally.roundness.get(j),
            )
            for j, rows in enumerate(self.rows)
        ]
        self.tally = tally
        self.contexts = np.zeros((0, 0))
        self.is_denied = self._denied()

    def _denied(self) -> np.ndarray:
        """Whether several other cells imply another value for each cell, and none its own."""
        codes = np.full(self.values.shape, -1)
        for place, (rows, channel) in enumerate(zip(self.rows, self.channels, strict=True)):
            codes[rows, place] = channel.codes
        start = self.domain.layout.start[: len(self.channels) + 1]
        votes = self.tally.witnesses(self.domain, codes)[:, : start[-1]]
        own = np.take_along_axis(votes, start[:-1] + np.maximum(codes, 0), axis=1)
        return (np.maximum.reduceat(votes, start[:-1], axis=1) >= _N_WITNESSES) & (own == 0)

    def look(self, rates: np.ndarray) -> None:
        """Find the contexts, if cells go wrong at these `rates` (n_columns, n_causes)."""
        layout = self.domain.layout
        weights = np.ones((len(self.values), layout.n_bits))
        for j, (rows, channel) in enumerate(zip(self.rows, self.channels, strict=True)):
            right, new, anything, of_sources = channel.weights(rates[j])
            part = np.repeat((new + anything)[:, None], layout.sizes[j], axis=1)
            each = np.arange(len(rows))
            part[each, channel.codes] += right
            np.add.at(part, (each[:, None], channel.source_codes), of_sources)
            part /= part.max(axis=1, keepdims=True)
            weights[rows, layout.bits(j)] = np.maximum(part, LEAST_WEIGHT)
        chances = self.model.chances(weights)
        self.contexts = chances / weights * self.model.tilts(chances)
        self.contexts /= np.add.reduceat(self.contexts, layout.start[:-1], axis=1)[:, layout.owner]

    def _parts(self, place: int, rates: np.ndarray, left: float = 1.0) -> tuple[np.ndarray, ...]:
        """The chances that filled cells are right, stand for anything, or for each source."""
        channel = self.channels[place]
        context = self._context(place)[self.rows[place]]
        right, new, anything, of_sources = channel.weights(rates[place])
        right = left * right * context[np.arange(len(context)), channel.codes] + new
        of_sources = of_sources * np.take_along_axis(context, channel.source_codes, axis=1)
        right *= np.where(self.is_denied[self.rows[place], place], _LEFT_IF_DENIED, 1)
        total = right + anything + of_sources.sum(axis=1)
        return right / total, anything / total, of_sources / total[:, None]

    def _context(self, place: int) -> np.ndarray:
        return self.contexts[:, self.domain.layout.bits(place)]

    def causes(self, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expected number of cells (n_columns, n_causes), and the number that could be."""
        found, possible = np.zeros((2, *rates.shape))
        for place, channel in enumerate(self.channels):
            right, anything, of_sources = self._parts(place, rates)
            swapped = rates[place, SWAP] * channel.swapped / channel.weights(rates[place]).anything
            # A typo that recurs would vouch for its own rate.
            firsts = (of_sources * (channel.rarity == 0)).sum(axis=0)
            found[place] = np.bincount(channel.causes, firsts, len(FIRST_RATES))
            found[place, [SWAP, JUNK]] = anything @ swapped, anything @ (1 - swapped)
            found[place, NEW] = right[channel.novelty > 0].sum()
            last = JUNK if self.domain.columns[place].is_ordered else NEW
            if self.domain.layout.sizes[place] > 1:
                possible[place, [SWAP, last, *channel.causes]] = len(right)
        found[:, ALL_TYPOS] = found[:, TYPO].sum()
        possible[:, ALL_TYPOS] = possible[:, TYPO].sum()
        return found * (possible > 0), possible

    def verdict(self, rates: np.ndarray) -> Verdict:
        verdict = Verdict(*np.zeros((3, *self.values.shape)))
        for place in range(self.values.shape[1]):
            if self.domain.layout.sizes[place] > 1:  # Else it holds identifiers.
                self._judge(verdict, place, rates)
        # A few rows cannot make one sure of anything.
        n_observed = np.bincount(self.domain.layout.owner, self.tally.counts)[
            : self.values.shape[1]
        ]
        verdict.sure[:] *= -np.expm1(-n_observed / _FEW_ROWS)
        self._bear_out(verdict)
        self._blame(verdict, rates)
        self._deduce(verdict)
        return verdict

    def _judge(self, verdict: Verdict, place: int, rates: np.ndarray) -> None:
        bins = self.domain.bins[place]
        channel = self.channels[place]
        rows = self.rows[place]
        right, anything, of_sources = self._parts(place, rates, _LEFT)
        chances = self._context(place).copy()
        each = np.arange(len(rows))
        chances[rows] *= anything[:, None]
        # A value from another row may be the right one.
        cells = self.values[rows, place]
        within = np.where(np.isnan(cells), 1, np.exp(bins.log_mass(np.nan_to_num(cells))))
        same = chances[rows, channel.codes] * within
        verdict.wrong[rows, place] = np.clip(1 - right - same, 0, 1)
        np.add.at(chances, (rows[:, None], channel.source_codes), of_sources)
        chances[rows, channel.codes] = 0
        chances *= _has_one_value(bins)
        verdict.best[:, place] = bins.examples[chances.argmax(axis=1)]
        verdict.sure[:, place] = chances.max(axis=1)
        # The model has learnt from its own guesses at the holes too, and so is too sure of them.
        is_hole = ~np.isin(np.arange(len(chances)), rows)
        doubt = (1 - verdict.sure[is_hole, place]) * (
            1 + _DOUBT_OF_GUESSES * self.tally.guessed[place]
        )
        verdict.sure[is_hole, place] = self._lost(
            place, is_hole, doubt, chances[is_hole].argmax(axis=1)
        )
        if of_sources.size:
            best = of_sources.argmax(axis=1)
            is_better = of_sources[each, best] > verdict.sure[rows, place]
            verdict.best[rows[is_better], place] = channel.sources[each, best][is_better]
            verdict.sure[rows[is_better], place] = of_sources[each, best][is_better]

    def _lost(
        self, place: int, rows: np.ndarray, doubt: np.ndarray, best: np.ndarray
    ) -> np.ndarray:
        """The chance that holes have lost their `best` bin, and are not rightly blank.

        Only the rest of the row can show that, and only where rows like it have a value.
        """
        counts = self.tally.counts[self.domain.layout.bits(place)]
        usual_doubt = 1 - counts[best] / (counts.sum() + 1)
        chances = np.maximum(1 - doubt / np.maximum(usual_doubt, _LEAST_DOUBT), 0) * (
            usual_doubt > _LEAST_DOUBT
        )
        if blanks := self.tally.blanks.get(place):
            other, shares = blanks
            codes = self.domain.bins[other].codes(self.values[rows, other])
            chances *= np.minimum((1 - shares[codes]) / _SOME_FILLED, 1)
        return chances

    def _bear_out(self, verdict: Verdict) -> None:
        is_borne_out = np.zeros(self.values.shape, np.bool_)
        soft = [tie for rule in self.domain.rules if rule.is_soft for tie in _equations(rule)]
        for tie in [*self.domain.ties.solved.values(), *soft]:
            if max(tie.columns) < self.values.shape[1] and tie not in self.domain.ties.compiled:
                is_borne_out[:, tie.columns] |= (tie.truth(self.values) == TRUE)[:, None]
        verdict.wrong[is_borne_out] *= _BORNE_OUT
        verdict.sure[is_borne_out] *= _BORNE_OUT

    def _blame(self, verdict: Verdict, rates: np.ndarray) -> None:
        """Divide the blame for each broken tie among its cells, since the pass sees only bins."""
        scopes = np.array(
            [np.isin(range(self.values.shape[1]), rule.columns) for rule in self.domain.rules]
        )
        is_broken = violations([rule.hard for rule in self.domain.rules], *self.observed)
        for rule, flags in zip(self.domain.rules, is_broken.T, strict=True):
            rows = np.flatnonzero(flags)
            if not len(rows) or not rule.has_ties:
                continue
            # The row's other faults must not stand in the way.
            apart = ~scopes[:, rule.columns].any(axis=1)
            elsewhere = is_broken[rows][:, apart] @ scopes[apart]
            mended = [self._mended(rule, rows, j, elsewhere, rates) for j in rule.columns]
            odds, best, share = np.stack(mended, axis=2)
            # Where no one cell mends the row, two are wrong, and the pass has the only hints.
            cells = rows[:, None], rule.columns
            is_single = odds.any(axis=1, keepdims=True)
            odds = np.where(is_single, odds, verdict.wrong[cells] + TINY)
            blame = odds / odds.sum(axis=1, keepdims=True)
            if rule.is_soft:
                total = odds.sum(axis=1, keepdims=True) * is_single
                blame *= total / (total + self._odds_of_exception(rule, rows)[:, None])
            verdict.wrong[cells] = np.where(
                is_single, blame, np.maximum(blame, verdict.wrong[cells])
            )
            verdict.best[cells] = np.where(is_single, best, verdict.best[cells])
            verdict.sure[cells] = np.where(is_single, blame * share, verdict.sure[cells])

    def _odds_of_exception(self, rule: Formula, rows: np.ndarray) -> np.ndarray:
        """That `rows` rightly break a soft rule, on the scale of the odds of `_mended`."""
        rate = self.tally.counts[self.domain.layout.bits(self.domain.flag_of(rule))]
        odds = np.full(len(rows), _LEFT * (rate[0] + 0.5) / (rate[1] + 0.5))
        for place in self._solved(rule).keys() - self.domain.ties.solved.keys():
            odds *= np.exp(
                self.domain.bins[place].log_mass(np.nan_to_num(self.values[rows, place]))
            )
        return odds

    def _solved(self, rule: Formula) -> dict[int, Tie]:
        """The columns that equations compute, where this rule holds."""
        ties = self.domain.ties
        own = [x for x in _equations(rule) if rule.is_soft and x in ties.switches]
        return solved_columns(own, ties.order) | ties.solved

    def _mended(
        self, rule: Formula, rows: np.ndarray, place: int, elsewhere: np.ndarray, rates: np.ndarray
    ) -> np.ndarray:
        """If this cell alone is wrong in `rows`: the odds, its best value, and that one's share."""
        bins = self.domain.bins[place]
        channel = self.channels[place]
        result = np.zeros((3, len(rows)))
        is_filled = np.isin(rows, self.rows[place])
        rows = rows[is_filled]
        changing = elsewhere[is_filled].copy()
        changing[:, place] = True
        regions = Regions.of_rows(self.domain, self.observed.take(rows).without(changing))
        if rule.is_soft:
            regions.allowed_bins(self.domain.flag_of(rule))[:] = SWITCH_TRUTHS == TRUE
        is_possible = regions.narrow()
        is_solved = place in self._solved(rule)
        at = np.searchsorted(self.rows[place], rows)
        right, new, anything, of_sources = (x[at] for x in channel.weights(rates[place]))
        context = self._context(place)[rows]
        low = regions.low[:, place]
        high = regions.high[:, place]
        inside = context * regions.weights()[:, self.domain.layout.bits(place)]
        cells = np.nan_to_num(self.values[rows, place])
        each = np.arange(len(rows))
        is_point = low == high
        sources = channel.sources[at]
        # A column that an equation computes has no chance of its own for a value inside a bin.
        own = np.exp(bins.log_mass(cells if is_solved else np.where(is_point, low, cells)))
        chances = inside * (anything * np.where(is_point, own, 1))[:, None]
        if bins.column.kind == NUMBER and bins.column.is_ordered:
            sources, log_masses = slipped_from(bins, cells, low, high)
            logs = np.minimum(log_masses - bins.log_mass(cells)[:, None], MOST_NATS)
            logs = np.where(np.c_[is_point] & is_solved & (logs > -np.inf), 0, logs)
            of_sources = np.exp(logs) * rates[place, SLIPS]
        of_sources = of_sources * np.take_along_axis(
            context * (inside > 0), bins.codes(sources), axis=1
        )
        total = chances.sum(axis=1) + of_sources.sum(axis=1) + TINY
        values = np.c_[np.tile(bins.examples, (len(rows), 1)), sources]
        shares = np.c_[chances * _has_one_value(bins), of_sources] / total[:, None]
        best = shares.argmax(axis=1)
        as_it_is = right * context[each, channel.codes[at]] + new + _LEAST_CHANCE
        result[:, is_filled] = (
            is_possible * total / as_it_is,
            np.where(is_point, low, values[each, best]),
            np.where(is_point, 1, shares[each, best]),
        )
        return result

    def _deduce(self, verdict: Verdict) -> None:
        """Fill the holes that ties leave one value for, as surely as the other cells are right."""
        tied = [j for j in self.domain.ties.columns if j < self.values.shape[1]]
        holes = self.observed.holes
        if len(rows := np.flatnonzero(holes[:, tied].any(axis=1))):
            regions = Regions.of_rows(self.domain, self.observed.take(rows))
            is_possible = regions.narrow()
            found = self.domain.visible(regions.known().values)
            trust = np.prod(1 - verdict.wrong[rows][:, tied], axis=1)
            at, places = np.nonzero(holes[rows] & ~np.isnan(found) & is_possible[:, None])
            verdict.best[rows[at], places] = found[at, places]
            verdict.sure[rows[at], places] = trust[at]


def _equations(rule: Formula) -> list[Tie]:
    parts = filter(is_tie, top_conjuncts(rule.hard.tree))
    return [part.value for part in parts if part.value.op == "=="]


def _has_one_value(bins: Bins) -> np.ndarray:
    """Whether each bin names a value that can be written. That of empty cells does."""
    return np.r_[bins.low == bins.high, True][: len(bins.seen)] & bins.writable
