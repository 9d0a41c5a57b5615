"""Filling the holes of rows with values that obey the rules.

A guess at each cell comes from the posterior, and is moved to the nearest valid row in one *case*
of the rules: a choice of categories, runs and switches. Cases are proposed, the cheapest way first,
until one has such a row.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from skpsdd.base.floats import TINY
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import Regions
from skpsdd.tables.domain.rules.atoms import FALSE, TRUE, Formula, violations
from skpsdd.tables.domain.ties.narrowing import SWITCH_TRUTHS
from skpsdd.tables.domain.ties.steps import run_ends
from skpsdd.tables.inference.beliefs import Filled, at_mode, beliefs, likeliest_of_each, one_draw
from skpsdd.tables.inference.model import Model
from skpsdd.tables.inference.posterior import Posterior
from skpsdd.tables.inference.solving import nearest, searched

_N_CANDIDATES = 12  # Valid rows to choose from, where the best guesses break a rule together.
_N_SEARCHES = 8  # Cases of the rules in which a solver looks for values that no draw found.


# Some rows at a time: their numbers, values for them, and whether those are valid.
_Proposals = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]


class _Guess(NamedTuple):
    """A guess at each cell, which need not obey the rules, and what was believed about it."""

    values: np.ndarray
    switches: np.ndarray  # (n_rows, n_switches): the bin of each.
    chances: np.ndarray  # (n_rows, n_bits)
    variances: np.ndarray  # (n_rows, n_columns)
    is_rough: np.ndarray


def impute(model: Model, rows: Observed, strategy: str, rng: np.random.Generator) -> Filled:
    """The values of the `rows`, with new ones in their holes."""
    domain = model.domain
    has_holes = rows.has_holes_in(slice(None))
    result = Filled(rows.values.copy(), ~has_holes, np.zeros_like(has_holes))
    for block in domain.layout.batches(has_holes):
        regions = Regions.of_rows(domain, rows.take(block))
        posterior = Posterior(model, regions, reluctant=True, tilted=strategy != "sample")
        if len(block := block[posterior.possible]):
            values, result.done[block], result.is_rough[block] = _preferred(
                posterior, strategy, rng
            )
            result.values[block] = np.where(
                rows.holes[block], domain.visible(values), rows.values[block]
            )
    return result


def _preferred(posterior: Posterior, strategy: str, rng: np.random.Generator) -> Filled:
    """Values that keep or break each soft rule, whichever is likelier, if there are any."""
    domain = posterior.domain
    if strategy == "sample" or not domain.ties.flags:
        return _filled(posterior, strategy, rng)
    chances = beliefs(posterior).chances
    likelier = posterior.given.copy()
    for flag in domain.ties.flags.values():
        is_kept = chances[:, domain.layout.bits(flag)][:, SWITCH_TRUTHS == TRUE] >= 0.5
        likelier.allowed_bins(flag)[:] &= is_kept == (SWITCH_TRUTHS == TRUE)
    result = Filled(posterior.values.copy(), *np.zeros((2, len(posterior)), np.bool_))
    for regions in (likelier, posterior.given):
        if len(left := np.flatnonzero(~result.done)):
            part = Posterior(posterior.model, regions.take(left), reluctant=True, tilted=True)
            if len(left := left[part.possible]):
                for whole, found in zip(result, _filled(part, strategy, rng), strict=True):
                    whole[left] = found
    return result


def _filled(posterior: Posterior, strategy: str, rng: np.random.Generator) -> Filled:
    if strategy == "sample":
        result = one_draw(posterior, rng)
        proposers = []
    else:
        medians = strategy == "most_probable"
        guess = _guess(at_mode(posterior) if medians else posterior, medians)
        result = Filled(guess.values.copy(), np.zeros(len(posterior), np.bool_), guess.is_rough)
        proposers = [partial(_as_guessed, guess), partial(_of_particles, guess)]
    for propose in [*proposers, *[partial(_by_solver, rng)] * _N_SEARCHES]:
        if len(left := np.flatnonzero(~result.done)):
            for rows, values, is_valid in propose(posterior, left):
                result.values[rows] = values
                result.done[rows] = is_valid
    return result


def _guess(posterior: Posterior, medians: bool) -> _Guess:
    """The likeliest category of each cell, and the conditional mean or median of each number."""
    domain = posterior.domain
    chances, means, is_rough = beliefs(posterior)
    values, variances = np.zeros((2, *posterior.values.shape))
    for place, bins in enumerate(domain.bins):
        filled, centres = (
            x[:, domain.layout.bits(place)][:, : bins.n_filled] for x in (chances, means)
        )
        chosen = filled.argmax(axis=1)
        if bins.column.is_ordered:
            shares = filled / np.maximum(filled.sum(axis=1, keepdims=True), TINY)
            values[:, place] = (shares * centres).sum(axis=1)
            variances[:, place] = (shares * (centres - values[:, [place]]) ** 2).sum(axis=1)
            if not (bins.is_discrete and place in domain.ties.inexact_columns):
                chosen = (np.cumsum(shares, axis=1) >= 0.5).argmax(axis=1)
        if medians or not bins.column.is_ordered:
            values[:, place] = centres[np.arange(len(filled)), chosen]
        values[filled.sum(axis=1) < 0.5, place] = np.nan
    switches = likeliest_of_each(domain, chances)[:, domain.n_columns :]
    return _Guess(values, switches, chances, variances, is_rough)


def _as_guessed(guess: _Guess, posterior: Posterior, rows: np.ndarray) -> _Proposals:
    """The case that the guesses themselves are in."""
    domain = posterior.domain
    regions = posterior.narrowed.take(rows)
    codes = domain.codes(_rounded(regions, guess.values[rows]))
    codes[:, domain.n_columns :] = guess.switches[rows]
    yield rows, *_nearest(regions, codes, guess.values[rows], guess.variances[rows])


def _of_particles(guess: _Guess, posterior: Posterior, left: np.ndarray) -> _Proposals:
    """The case of the valid draw that is nearest to the guesses."""
    domain = posterior.domain
    ruled = sorted({*domain.ruled_columns, *domain.ties.columns})

    def are_enough(log_weights: np.ndarray) -> np.ndarray:
        return np.asarray((log_weights > -np.inf).sum(axis=1) >= _N_CANDIDATES)

    for rows, (origin, draws, log_weights) in posterior.rounds(left, are_enough):
        valid = (log_weights > -np.inf) & ~violations(domain.rules, draws).any(axis=1)
        losses = np.where(valid, _losses(domain, draws, guess, origin, ruled), np.inf)
        losses = losses.reshape(len(rows), -1)
        best = losses.argmin(axis=1) + np.arange(len(rows)) * losses.shape[1]
        regions = posterior.narrowed.take(rows)
        drawn = _rounded(regions, guess.values[rows])
        drawn[:, ruled] = draws[best][:, ruled]
        is_number = domain.layout.ordered[: domain.n_columns] & ~np.isnan(
            drawn + guess.values[rows]
        )
        targets = np.where(is_number, guess.values[rows], drawn)
        moved, is_valid = _nearest(regions, domain.codes(drawn), targets, guess.variances[rows])
        yield rows, np.where(is_valid[:, None], moved, drawn), is_valid | valid[best]


def _by_solver(rng: np.random.Generator, posterior: Posterior, rows: np.ndarray) -> _Proposals:
    """A drawn case, in which a complete search looks for values that no draw found."""
    domain = posterior.domain
    regions = posterior.narrowed.take(rows)
    codes = posterior.model.drawn_bins(posterior.weights[rows], 1, rng)
    targets = np.column_stack([bins.examples[codes[:, j]] for j, bins in enumerate(domain.bins)])
    ends = np.transpose([bins.seen_range for bins in domain.bins])
    targets = np.where(domain.layout.ordered[: domain.n_columns], np.clip(targets, *ends), targets)
    for steps in posterior.steps:
        found = searched(steps, codes, regions.box(np.arange(len(rows))), np.nan_to_num(targets))
        targets = np.where(np.isnan(targets), np.nan, found)
    yield rows, *_nearest(regions, codes, targets, np.zeros(targets.shape))


def _rounded(regions: Regions, values: np.ndarray) -> np.ndarray:
    columns = regions.domain.columns
    points = np.column_stack([column.nearest(values[:, j]) for j, column in enumerate(columns)])
    return np.clip(points, regions.low, np.maximum(regions.low, regions.high))


def _losses(
    domain: Domain, draws: np.ndarray, guess: _Guess, origin: np.ndarray, places: list[int]
) -> np.ndarray:
    """The chance that each category is wrong, plus each number's squared error in variances."""
    losses = np.zeros(len(draws))
    codes = domain.codes(draws)
    for place in places:
        wrong = 1 - guess.chances[origin, domain.layout.start[place] + codes[:, place]]
        error = draws[:, place] - guess.values[origin, place]
        squared = error**2 / (error**2 + guess.variances[origin, place] + TINY)
        losses += np.where(domain.layout.ordered[place] & ~np.isnan(error), squared, wrong)
    return losses


def _nearest(
    regions: Regions, codes: np.ndarray, targets: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Values near `targets` that the rules treat as they do `codes`; and whether they are valid."""
    domain = regions.domain
    targets = targets.copy()
    for place in np.flatnonzero(domain.layout.ordered).tolist():
        ends = np.take(
            run_ends(domain.bins[place], domain.ties.runs[place]), codes[:, place], axis=1
        )
        targets[:, place] = np.clip(targets[:, place], *ends)
    values = _rounded(regions, targets)
    valid = np.ones(len(codes), np.bool_)
    for steps in domain.ties.backward_steps:
        box = regions.box(np.arange(len(codes)))
        found, is_valid = nearest(steps, codes, box, np.nan_to_num(targets), variances)
        values[:, steps.columns] = found[:, steps.columns]
        valid = valid & is_valid
    for tree, flag in domain.ties.flags.items():
        may_fail = regions.allowed_bins(flag)[:, SWITCH_TRUTHS == FALSE].any(axis=1)
        valid &= may_fail | (Formula(tree, "").truth(values) != FALSE)
    return values, valid & ~violations(domain.rules, values).any(axis=1)
