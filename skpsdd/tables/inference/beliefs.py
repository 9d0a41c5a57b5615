"""What a posterior says of each of its rows: a draw, the chances of the bins, or their mode."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skpsdd.base.floats import TINY
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.inference.posterior import Particles, Posterior
from skpsdd.tables.inference.weighing import FEW_PARTICLES, effective_size, normalised

_ENOUGH = 16  # Effective particles for a row. Its mean is then within a quarter of a deviation.
# Draws of a row's bins among which the reweighting chooses, and the particles that share them. Its
# correction falls short by about one part in as many.
_N_DRAWS, _N_CANDIDATES = 192, 12
_N_RESAMPLED = 3  # Particles over which the other cells' chances are averaged, at one pass each.


class Filled(NamedTuple):
    values: np.ndarray
    done: np.ndarray  # Whether valid values were found for each row.
    is_rough: np.ndarray  # Whether they rest on too few draws.


class Beliefs(NamedTuple):
    chances: np.ndarray  # (n_rows, n_bits): that a cell's value is in each bin.
    means: np.ndarray  # And its mean there.
    is_rough: np.ndarray  # (n_rows,)


def _are_enough(log_weights: np.ndarray) -> np.ndarray:
    return effective_size(log_weights) >= _ENOUGH


def with_weights(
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


def one_draw(posterior: Posterior, rng: np.random.Generator) -> Filled:
    """One draw for each region: at once where it needs no particles, and else one of many."""
    result = Filled(posterior.values.copy(), *np.zeros((2, len(posterior)), np.bool_))
    rows = np.flatnonzero(~posterior.is_open)
    drawn = posterior.completed(
        Particles(rows, posterior.values[rows], np.zeros(len(rows))), _N_DRAWS, rng
    )
    result.values[rows] = drawn.values
    result.done[rows] = drawn.log_weights > -np.inf
    # The reweighting chooses among several particles, since it has a say in the tied cells too.
    n = _N_CANDIDATES if posterior.model.reweighting else 1
    rounds = posterior.rounds(np.flatnonzero(~result.done), _are_enough, rng)
    for rows, particles, weights in with_weights(rounds, result.is_rough):
        some = particles.resampled(weights, (np.arange(n) + rng.random((len(rows), 1))) / n)
        drawn = posterior.completed(some, _N_DRAWS // _N_CANDIDATES, rng)
        keys = drawn.log_weights.reshape(-1, n) + rng.gumbel(size=(len(rows), n))
        drawn = drawn.take(np.arange(len(rows)) * n + keys.argmax(axis=1))
        result.values[rows] = drawn.values
        result.done[rows] = drawn.log_weights > -np.inf
    return result


def likeliest_of_each(domain: Domain, chances: np.ndarray) -> np.ndarray:
    columns = range(len(domain.layout.sizes))
    return np.column_stack([chances[:, domain.layout.bits(j)].argmax(axis=1) for j in columns])


def beliefs(posterior: Posterior) -> Beliefs:
    domain = posterior.domain
    layout = posterior.domain.layout
    model = posterior.model
    chances = np.zeros(posterior.weights.shape)
    means = posterior.narrowed.means()
    is_rough = np.zeros(len(posterior), np.bool_)

    def count(rows: np.ndarray, values: np.ndarray, weights: np.ndarray) -> None:
        """Take the weighed cells from particles, since the circuits' bins for those are latent."""
        codes = domain.codes(values)
        owners = np.repeat(np.arange(len(rows)), weights.shape[1])
        for place in np.flatnonzero(posterior.weighed[rows].any(axis=0)).tolist():
            size = layout.sizes[place]
            is_weighed = posterior.weighed[rows, place]
            keys = owners * size + np.maximum(codes[:, place], 0)
            total, moment = (
                np.bincount(keys, weights.ravel() * x, len(rows) * size).reshape(-1, size)
                for x in (1, np.nan_to_num(values[:, place]))
            )
            cells = rows[is_weighed], layout.bits(place)
            chances[cells] = total[is_weighed]
            means[cells] = (moment / np.maximum(total, TINY))[is_weighed]

    rows = np.flatnonzero(~posterior.is_open)
    chances[rows] = posterior.chances(rows)
    count(rows, posterior.values[rows], np.ones((len(rows), 1)))
    quantiles = (np.arange(_N_RESAMPLED)[None] + 0.5) / _N_RESAMPLED
    rounds = posterior.rounds(np.flatnonzero(posterior.is_open), _are_enough, roughly=True)
    for rows, particles, weights in with_weights(rounds, is_rough):
        some = particles.resampled(weights, quantiles)
        of_each = model.chances(posterior.model_weights(some), posterior.members[some.origin])
        chances[rows] = of_each.reshape(len(rows), _N_RESAMPLED, -1).mean(axis=1)
        count(rows, particles.values, weights)
    rows = np.flatnonzero(~chances.any(axis=1))  # No particle fits them.
    chances[rows] = posterior.chances(rows)
    return Beliefs(chances, means, is_rough)


def at_mode(posterior: Posterior) -> Posterior:
    """The posterior that is also given the likeliest categories and small numbers together.

    The likeliest bin says little about a number that has many, since they hold similar shares.
    """
    domain = posterior.domain
    layout = posterior.domain.layout
    model = posterior.model
    # Bins of one kind are summed out: the filled ones of a fine number that the rules treat alike.
    kinds = [np.arange(size) for size in layout.sizes]
    for j, bins in enumerate(domain.bins):
        if j in domain.ties.inexact_columns or not bins.is_discrete:
            kinds[j] = np.where(np.isnan(bins.examples), -1, domain.support.classes[j])

    def alike(codes: np.ndarray) -> np.ndarray:
        return np.hstack([kind == kind[codes[:, [j]]] for j, kind in enumerate(kinds)])

    chances = posterior.chances()
    best = alike(likeliest_of_each(domain, chances))
    # Each cell's likeliest are the likeliest together if they have over half of the probability,
    # or if only one is in doubt. The search for the joint mode, which is slow, is for the rest.
    doubt = np.add.reduceat(chances * ~best, layout.start[:-1], axis=1)
    rows = np.flatnonzero((doubt.sum(axis=1) >= 0.5) & (np.count_nonzero(doubt, axis=1) > 1))
    if len(rows):
        weights = posterior.weights[rows]
        joint = alike(model.likeliest_bins(weights))
        is_better = model.log_mass(weights * joint) >= model.log_mass(weights * best[rows])
        best[rows[is_better]] = joint[is_better]
    chosen = posterior.given.copy()
    chosen.allowed &= best
    # Where the ties turn out to exclude that choice, the guess is made without it.
    is_excluded = ~chosen.copy().narrow()
    chosen.allowed[is_excluded] = posterior.given.allowed[is_excluded]
    return Posterior(model, chosen, reluctant=True, tilted=True)
