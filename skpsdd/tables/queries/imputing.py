"""Filling the open cells of rows with values that obey the rules."""

from typing import NamedTuple

import numpy as np

from skpsdd.circuit.queries.completion import most_probable
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.structure.network.bins import as_literals
from skpsdd.tables.queries.drawing import ANYWHERE, box_of, draw, reach_of, solve_in
from skpsdd.tables.queries.model import Model
from skpsdd.tables.rows.regions import Regions
from skpsdd.tables.space import Space, violations

_N_CANDIDATES = 24  # Valid rows to choose from, where the best guesses break a rule together.
_N_ROUNDS = 2  # Of such candidates, before giving up.
_N_TRIES = 8  # Draws of a whole row, each with dozens of tries at its ties, before giving up.


class _Guess(NamedTuple):
    """A guess at each cell, which need not obey the rules, and what was believed about it."""

    values: np.ndarray
    switches: np.ndarray  # (n_rows, n_switches): the bin of each.
    chances: np.ndarray  # (n_rows, n_bits)
    variances: np.ndarray  # (n_rows, n_columns)


def impute(
    model: Model,
    values: np.ndarray,
    changing: np.ndarray,
    strategy: str,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """`values` with new ones in the unobserved and `changing` cells; and which rows worked."""
    is_open = model.space.unobserved(values) | changing
    filled, done = values.copy(), ~is_open.any(axis=1)
    todo = np.flatnonzero(~done)
    for block in model.space.layout.blocks(len(todo)):
        regions = Regions.of_rows(model.space, values[todo[block]], changing[todo[block]])
        possible = regions.narrow()
        rows, regions = todo[block][possible], regions.take(possible)
        if not len(rows):
            continue
        if strategy == "sample":
            found, done[rows] = _drawn(model, regions, rng)
        else:
            guess = _means(model, regions) if strategy == "mean" else _modes(model, regions)
            found, done[rows] = _made_valid(model, regions, guess, rng)
        filled[rows] = np.where(is_open[rows], found, values[rows])
    return filled, done


def _drawn(
    model: Model, regions: Regions, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    values, done = draw(model.mixture, regions, 1, rng)
    for _ in range(_N_TRIES):
        if not done.all():
            rows = np.flatnonzero(~done)
            values[rows], done[rows] = draw(model.mixture, regions.take(rows), 1, rng)
    return values, done


def _likeliest(space: Space, chances: np.ndarray) -> np.ndarray:
    columns = range(len(space.layout.sizes))
    return np.column_stack([chances[:, space.layout.bits(j)].argmax(axis=1) for j in columns])


def _means(model: Model, regions: Regions, medians: bool = False) -> _Guess:
    """The likeliest category of each cell, and the conditional mean or median of each number."""
    space = model.space
    chances = marginals(model.mixture, as_literals(regions.drawing_weights()))
    codes, means = _likeliest(space, chances), regions.means()
    values, variances = codes[:, : space.n_columns].astype(np.float64), np.zeros(regions.low.shape)
    for place, histogram in enumerate(space.bins):
        bits, n_filled = space.layout.bits(place), histogram.n_filled
        filled, centres = chances[:, bits][:, :n_filled], means[:, bits][:, :n_filled]
        is_filled = filled.sum(axis=1) >= 0.5
        values[:, place], variances[:, place] = histogram.guess(filled, centres, medians)
        values[~is_filled, place] = np.nan
    return _Guess(values, codes[:, space.n_columns :], chances, variances)


def _modes(model: Model, regions: Regions) -> _Guess:
    """The likeliest categories and small numbers together, and then the medians of the others.

    The likeliest bin says little about a number that has many, since they hold similar shares.
    """
    space, layout, weights = model.space, model.space.layout, regions.drawing_weights()
    is_fine = [not own.is_discrete for own in space.bins] + [False] * len(space.switches)
    # Bins of one kind are summed out: the filled ones of a fine number that the rules treat alike.
    kinds = [
        space.classes[j].copy() if is_fine[j] else np.arange(size)
        for j, size in enumerate(layout.sizes)
    ]
    for j in np.flatnonzero(layout.has_empty):
        kinds[j][-1] = -1

    def alike(codes: np.ndarray) -> np.ndarray:
        return np.hstack([own == own[codes[:, [j]]] for j, own in enumerate(kinds)])

    def score(own: np.ndarray) -> np.ndarray:
        return log_likelihood(model.mixture, as_literals(own))

    chances = marginals(model.mixture, as_literals(weights))
    best = alike(_likeliest(space, chances))
    # Each cell's likeliest are the likeliest together if they have over half of the probability,
    # or if only one is in doubt. The search for the joint mode, which is slow, is for the rest.
    doubt = np.add.reduceat(chances * ~best, layout.start[:-1], axis=1)
    rows = np.flatnonzero((doubt.sum(axis=1) >= 0.5) & (np.count_nonzero(doubt, axis=1) > 1))
    if len(rows):
        own = weights[rows]
        joint = alike(layout.codes(most_probable(model.mixture, as_literals(own))))
        is_better = score(own * joint) >= score(own * best[rows])
        best[rows[is_better]] = joint[is_better]
    chosen = regions.take(slice(None))
    chosen.allowed &= best
    # Where the ties turn out to exclude that choice, the guess is made without it.
    possible = chosen.narrow()
    for name in ("allowed", "low", "high"):
        getattr(chosen, name)[~possible] = getattr(regions, name)[~possible]
    return _means(model, chosen, medians=True)


def _made_valid(
    model: Model, regions: Regions, guess: _Guess, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The valid rows nearest to the guesses. Failing that, the rules' cases come from draws."""
    space = model.space
    rounded = _rounded(regions, guess.values)
    codes = np.c_[space.codes(rounded)[:, : space.n_columns], guess.switches]
    values, done = _nearest(regions, codes, guess.values, guess.variances)
    for _ in range(_N_ROUNDS):
        if not len(rows := np.flatnonzero(~done)):
            break
        own = regions.take(rows)
        draws, valid = draw(model.mixture, own, _N_CANDIDATES, rng)
        origin = np.repeat(rows, _N_CANDIDATES)
        losses = np.where(valid, _losses(space, draws, guess, origin), np.inf)
        best = losses.reshape(len(rows), -1).argmin(axis=1) + np.arange(len(rows)) * _N_CANDIDATES
        drawn = rounded[rows]
        drawn[:, space.ruled_columns] = draws[best][:, space.ruled_columns]
        is_number = space.layout.ordered[: space.n_columns] & ~np.isnan(drawn + rounded[rows])
        targets = np.where(is_number, guess.values[rows], drawn)
        moved, is_valid = _nearest(own, space.codes(drawn), targets, guess.variances[rows])
        values[rows], done[rows] = np.where(is_valid[:, None], moved, drawn), is_valid | valid[best]
    return values, done


def _rounded(regions: Regions, values: np.ndarray) -> np.ndarray:
    columns = regions.space.schema.columns
    nearest = np.column_stack([column.nearest(values[:, j]) for j, column in enumerate(columns)])
    return np.clip(nearest, regions.low, np.maximum(regions.low, regions.high))


def _losses(space: Space, draws: np.ndarray, guess: _Guess, origin: np.ndarray) -> np.ndarray:
    """The chance that each category is wrong, plus each number's squared error in variances."""
    losses, codes = np.zeros(len(draws)), space.codes(draws)
    for place in space.ruled_columns:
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
        own = np.minimum(codes[:, place], space.bins[place].n_filled - 1)
        low, high = reach_of(space, place, ANYWHERE)
        targets[:, place] = np.clip(targets[:, place], low[own], high[own])
    values, valid = _rounded(regions, targets), np.ones(len(codes), np.bool_)
    for group in space.groups:
        box = box_of(regions, np.arange(len(codes)), codes, group, ANYWHERE)
        truths = group.truths(codes)
        moved = group.project(box, truths, np.nan_to_num(targets), variances)

        def pick(
            j: int, low: np.ndarray, high: np.ndarray, moved: np.ndarray = moved
        ) -> np.ndarray:
            return np.clip(space.schema.columns[j].nearest(moved[:, j]), low, high)

        solved, fine = solve_in(box, group, truths, pick, beyond_doubt=True)
        values[:, group.columns], valid = solved[:, group.columns], valid & fine
    return values, valid & ~violations(space.rules, values).any(axis=1)
