"""Filling the open cells of rows with values that obey the rules."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skpsdd.circuit.queries.completion import most_probable
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.structure.network.bins import as_literals
from skpsdd.tables.queries.drawing import draw_bins
from skpsdd.tables.queries.model import FEW_PARTICLES, Model
from skpsdd.tables.queries.weighing import Evidence, Particles, effective_size, normalised
from skpsdd.tables.rows.regions import Regions
from skpsdd.tables.space import Space, violations
from skpsdd.tables.ties.solving import nearest, searched
from skpsdd.tables.ties.steps import run_ends

_ENOUGH = 16  # Effective particles for a row. Its mean is then within a quarter of a deviation.
_N_RESAMPLED = 3  # Particles over which the other cells' chances are averaged, at one pass each.
_N_CANDIDATES = 24  # Valid rows to choose from, where the best guesses break a rule together.
_N_SEARCHES = 8  # Cases of the rules in which a solver looks for values that no draw found.


class Filled(NamedTuple):
    values: np.ndarray
    done: np.ndarray  # Whether valid values were found for each row.
    is_rough: np.ndarray  # Whether they rest on too few draws.


class _Guess(NamedTuple):
    """A guess at each cell, which need not obey the rules, and what was believed about it."""

    values: np.ndarray
    switches: np.ndarray  # (n_rows, n_switches): the bin of each.
    chances: np.ndarray  # (n_rows, n_bits)
    variances: np.ndarray  # (n_rows, n_columns)
    is_rough: np.ndarray


def impute(
    model: Model,
    values: np.ndarray,
    changing: np.ndarray,
    strategy: str,
    rng: np.random.Generator,
) -> Filled:
    """`values` with new ones in the unobserved and `changing` cells."""
    space, is_open = model.space, model.space.unobserved(values) | changing
    result = Filled(values.copy(), ~is_open.any(axis=1), np.zeros(len(values), np.bool_))
    todo = np.flatnonzero(~result.done)
    for block in space.layout.blocks(len(todo)):
        regions = Regions.of_rows(space, values[todo[block]], changing[todo[block]])
        evidence = Evidence(model.mixture, regions, reluctant=True)
        if not len(rows := todo[block][evidence.possible]):
            continue
        if strategy == "sample":
            found, done, result.is_rough[rows] = _drawn(evidence, rng)
        else:
            guess = _means(evidence) if strategy == "mean" else _modes(evidence)
            (found, done), result.is_rough[rows] = _made_valid(evidence, guess), guess.is_rough
        if not done.all():
            found[~done], done[~done] = _searched(evidence, np.flatnonzero(~done), rng)
        result.values[rows] = np.where(is_open[rows], space.visible(found), values[rows])
        result.done[rows] = done
    return result


def _are_enough(log_weights: np.ndarray) -> np.ndarray:
    return effective_size(log_weights) >= _ENOUGH


def _with_weights(
    rounds: Iterator[tuple[np.ndarray, Particles]], is_rough: np.ndarray
) -> Iterator[tuple[np.ndarray, Particles, np.ndarray]]:
    """The rows that have a valid particle, with their weights. It fills in `is_rough` for all."""
    for rows, particles in rounds:
        log_weights = particles.log_weights.reshape(len(rows), -1)
        sizes = effective_size(log_weights)
        is_rough[rows] = sizes < FEW_PARTICLES
        if (found := sizes > 0).any():
            particles = particles.take(np.repeat(found, log_weights.shape[1]))
            yield rows[found], particles, normalised(log_weights[found])


def _resampled(particles: Particles, weights: np.ndarray, quantiles: np.ndarray) -> Particles:
    """For each row of `weights`, its particles at `quantiles` of them."""
    totals = np.cumsum(weights, axis=1)
    places = (totals[:, None] <= quantiles[..., None] * totals[:, -1:, None]).sum(axis=2)
    return particles.take((places + np.arange(len(weights))[:, None] * weights.shape[1]).ravel())


def _drawn(evidence: Evidence, rng: np.random.Generator) -> Filled:
    """One draw for each region: at once where it needs no weights, and else one of many."""
    n_rows, rules = len(evidence), evidence.space.rules
    result = Filled(evidence.values.copy(), *np.zeros((2, n_rows), np.bool_))
    if len(rows := np.flatnonzero(~evidence.is_open)):
        _, result.values[rows], log_weights = evidence.draw(rows, 1, rng)
        is_broken = violations(rules, result.values[rows]).any(axis=1)
        result.done[rows] = (log_weights > -np.inf) & ~is_broken
    rounds = evidence.rounds(np.flatnonzero(~result.done), _are_enough, rng)
    for rows, particles, weights in _with_weights(rounds, result.is_rough):
        chosen = _resampled(particles, weights, rng.random((len(rows), 1)))
        result.values[rows], result.done[rows] = evidence.completed(chosen, rng)
    return result


def _likeliest(space: Space, chances: np.ndarray) -> np.ndarray:
    columns = range(len(space.layout.sizes))
    return np.column_stack([chances[:, space.layout.bits(j)].argmax(axis=1) for j in columns])


def _beliefs(evidence: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chance (n_rows, n_bits) that a value is in each bin, its mean there, and rough rows."""
    space, layout, mixture = evidence.space, evidence.space.layout, evidence.mixture
    chances, means = marginals(mixture, as_literals(evidence.weights)), evidence.narrowed.means()
    is_rough = np.zeros(len(evidence), np.bool_)

    def count(rows: np.ndarray, values: np.ndarray, weights: np.ndarray) -> None:
        """Take the weighed cells from particles, since the circuits' bins for those are latent."""
        codes, owners = space.codes(values), np.repeat(np.arange(len(rows)), weights.shape[1])
        for place in np.flatnonzero(evidence.weighed[rows].any(axis=0)).tolist():
            size, is_weighed = layout.sizes[place], evidence.weighed[rows, place]
            keys = owners * size + np.maximum(codes[:, place], 0)
            total, moment = (
                np.bincount(keys, weights.ravel() * x, len(rows) * size).reshape(-1, size)
                for x in (1, np.nan_to_num(values[:, place]))
            )
            cells = rows[is_weighed], layout.bits(place)
            chances[cells] = total[is_weighed]
            means[cells] = (moment / np.maximum(total, 1e-300))[is_weighed]

    rows = np.flatnonzero(~evidence.is_open)
    count(rows, evidence.values[rows], np.ones((len(rows), 1)))
    quantiles = (np.arange(_N_RESAMPLED)[None] + 0.5) / _N_RESAMPLED
    rounds = evidence.rounds(np.flatnonzero(evidence.is_open), _are_enough, roughly=True)
    for rows, particles, weights in _with_weights(rounds, is_rough):
        some = _resampled(particles, weights, quantiles)
        of_each = marginals(mixture, as_literals(evidence.model_weights(some)))
        chances[rows] = of_each.reshape(len(rows), _N_RESAMPLED, -1).mean(axis=1)
        count(rows, particles.values, weights)
    return chances, means, is_rough


def _means(evidence: Evidence, medians: bool = False) -> _Guess:
    """The likeliest category of each cell, and the conditional mean or median of each number."""
    space, (chances, means, is_rough) = evidence.space, _beliefs(evidence)
    codes, (values, variances) = _likeliest(space, chances), np.zeros((2, *evidence.values.shape))
    for place, bins in enumerate(space.bins):
        bits, n_filled = space.layout.bits(place), bins.n_filled
        filled, centres = chances[:, bits][:, :n_filled], means[:, bits][:, :n_filled]
        values[:, place], variances[:, place] = bins.guess(filled, centres, medians)
        if medians and bins.is_discrete and place in space.inexact_columns:
            values[:, place] = centres[np.arange(len(filled)), filled.argmax(axis=1)]
        values[filled.sum(axis=1) < 0.5, place] = np.nan
    return _Guess(values, codes[:, space.n_columns :], chances, variances, is_rough)


def _modes(evidence: Evidence) -> _Guess:
    """The likeliest categories and small numbers together, and then the medians of the others.

    The likeliest bin says little about a number that has many, since they hold similar shares.
    """
    space, layout, mixture = evidence.space, evidence.space.layout, evidence.mixture
    # Bins of one kind are summed out: the filled ones of a fine number that the rules treat alike.
    kinds = [np.arange(size) for size in layout.sizes]
    for j, bins in enumerate(space.bins):
        if j in space.inexact_columns or not bins.is_discrete:
            kinds[j] = np.where(np.isnan(bins.examples), -1, space.classes[j])

    def alike(codes: np.ndarray) -> np.ndarray:
        return np.hstack([kind == kind[codes[:, [j]]] for j, kind in enumerate(kinds)])

    def score(weights: np.ndarray) -> np.ndarray:
        return log_likelihood(mixture, as_literals(weights))

    chances = marginals(mixture, as_literals(evidence.weights))
    best = alike(_likeliest(space, chances))
    # Each cell's likeliest are the likeliest together if they have over half of the probability,
    # or if only one is in doubt. The search for the joint mode, which is slow, is for the rest.
    doubt = np.add.reduceat(chances * ~best, layout.start[:-1], axis=1)
    rows = np.flatnonzero((doubt.sum(axis=1) >= 0.5) & (np.count_nonzero(doubt, axis=1) > 1))
    if len(rows):
        weights = evidence.weights[rows]
        joint = alike(layout.codes(most_probable(mixture, as_literals(weights))))
        is_better = score(weights * joint) >= score(weights * best[rows])
        best[rows[is_better]] = joint[is_better]
    chosen = evidence.given.take(slice(None))
    chosen.allowed &= best
    # Where the ties turn out to exclude that choice, the guess is made without it.
    is_excluded = ~chosen.take(slice(None)).narrow()
    chosen.allowed[is_excluded] = evidence.given.allowed[is_excluded]
    return _means(Evidence(mixture, chosen, reluctant=True), medians=True)


def _made_valid(evidence: Evidence, guess: _Guess) -> tuple[np.ndarray, np.ndarray]:
    """The valid rows nearest to the guesses. Failing that, the rules' cases come from draws."""
    space, regions = evidence.space, evidence.narrowed
    rounded = _rounded(regions, guess.values)
    codes = np.c_[space.codes(rounded)[:, : space.n_columns], guess.switches]
    values, done = _nearest(regions, codes, guess.values, guess.variances)
    ruled = sorted({*space.ruled_columns, *space.tied_columns})

    def are_enough(log_weights: np.ndarray) -> np.ndarray:
        return np.asarray((log_weights > -np.inf).sum(axis=1) >= _N_CANDIDATES / 2)

    for rows, (origin, draws, log_weights) in evidence.rounds(np.flatnonzero(~done), are_enough):
        valid = (log_weights > -np.inf) & ~violations(space.rules, draws).any(axis=1)
        losses = np.where(valid, _losses(space, draws, guess, origin, ruled), np.inf)
        losses = losses.reshape(len(rows), -1)
        best = losses.argmin(axis=1) + np.arange(len(rows)) * losses.shape[1]
        drawn = rounded[rows]
        drawn[:, ruled] = draws[best][:, ruled]
        is_number = space.layout.ordered[: space.n_columns] & ~np.isnan(drawn + rounded[rows])
        targets = np.where(is_number, guess.values[rows], drawn)
        moved, is_valid = _nearest(
            regions.take(rows), space.codes(drawn), targets, guess.variances[rows]
        )
        values[rows], done[rows] = np.where(is_valid[:, None], moved, drawn), is_valid | valid[best]
    return values, done


def _searched(
    evidence: Evidence, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Values for `rows` by a complete search, in a few drawn cases of the rules."""
    space, values, done = evidence.space, evidence.values[rows], np.zeros(len(rows), np.bool_)
    for _ in range(_N_SEARCHES):
        if not len(left := np.flatnonzero(~done)):
            break
        regions = evidence.narrowed.take(rows[left])
        codes = draw_bins(space, evidence.mixture, evidence.weights[rows[left]], 1, rng)
        targets = np.column_stack([bins.examples[codes[:, j]] for j, bins in enumerate(space.bins)])
        targets = np.clip(targets, *np.transpose([bins.seen_range for bins in space.bins]))
        is_ordered = space.layout.ordered[: space.n_columns]
        targets = np.where(is_ordered | np.isnan(targets), targets, codes[:, : space.n_columns])
        for steps in evidence.steps:
            found = searched(
                steps, codes, regions.box(np.arange(len(left))), np.nan_to_num(targets)
            )
            targets = np.where(np.isnan(targets), np.nan, found)
        values[left], done[left] = _nearest(regions, codes, targets, np.zeros(targets.shape))
    return values, done


def _rounded(regions: Regions, values: np.ndarray) -> np.ndarray:
    columns = regions.space.columns
    points = np.column_stack([column.nearest(values[:, j]) for j, column in enumerate(columns)])
    return np.clip(points, regions.low, np.maximum(regions.low, regions.high))


def _losses(
    space: Space, draws: np.ndarray, guess: _Guess, origin: np.ndarray, places: list[int]
) -> np.ndarray:
    """The chance that each category is wrong, plus each number's squared error in variances."""
    losses, codes = np.zeros(len(draws)), space.codes(draws)
    for place in places:
        wrong = 1 - guess.chances[origin, space.layout.start[place] + codes[:, place]]
        error = draws[:, place] - guess.values[origin, place]
        squared = error**2 / (error**2 + guess.variances[origin, place] + 1e-300)
        losses += np.where(space.layout.ordered[place] & ~np.isnan(error), squared, wrong)
    return losses


def _nearest(
    regions: Regions, codes: np.ndarray, targets: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Values near `targets` that the rules treat as they do `codes`; and whether they are valid."""
    space, targets = regions.space, targets.copy()
    for place in np.flatnonzero(space.layout.ordered).tolist():
        ends = np.take(run_ends(space.bins[place], space.runs[place]), codes[:, place], axis=1)
        targets[:, place] = np.clip(targets[:, place], *ends)
    values, valid = _rounded(regions, targets), np.ones(len(codes), np.bool_)
    for steps in space.backward_steps:
        box = regions.box(np.arange(len(codes)))
        found, is_valid = nearest(steps, codes, box, np.nan_to_num(targets), variances)
        values[:, steps.columns], valid = found[:, steps.columns], valid & is_valid
    return values, valid & ~violations(space.rules, values).any(axis=1)
