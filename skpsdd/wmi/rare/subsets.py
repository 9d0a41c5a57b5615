"""Subset simulation (Au and Beck): reaching a rare event through a chain of likely ones.

Particles are points of standard normal scores. Each level keeps those nearest to the event, copies
them, and moves the copies by Markov steps that stay as near. The particles that a level leaves
behind stand for their part of the space, so all levels together are a weighted sample of it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

# A smaller share kept makes fewer levels but more copies of each particle, and more moves make
# the copies less alike. The variance for a given time is flat around these values.
_KEPT, _N_MOVES = 0.25, 4
_ACCEPTANCE = 0.4
_MAX_LEVELS = 25  # They reach a probability of 1e-15, and bound the time spent on an impossibility.
_ARRIVED = np.finfo(np.float64).tiny  # Only a distance of 0 is below this.


class Level(NamedTuple):
    """The particles of several independent replicates, all nearer than the level before.

    Attributes
    ----------
    scores : ndarray of shape (n_variables, n_replicates, n_particles)
    distances, stays : ndarray of shape (n_replicates, n_particles)
        How far each is from the event, and whether the next level leaves it behind.
    probability : ndarray of shape (n_replicates,)
        Each replicate's estimate of the probability of being this near.
    """

    scores: np.ndarray
    distances: np.ndarray
    stays: np.ndarray
    probability: np.ndarray


def levels(
    distance: Callable[[np.ndarray], np.ndarray],
    shape: tuple[int, int, int],
    rng: np.random.Generator,
) -> Iterator[Level]:
    """The levels on the way to a `distance` of 0, or as far as they get. `shape` is of scores."""

    def measure(scores: np.ndarray) -> np.ndarray:
        return distance(scores.reshape(len(scores), -1)).reshape(shape[1:])

    scores = rng.standard_normal(shape)
    distances, probability = measure(scores), np.ones(shape[1])
    step, bound = 0.6, np.inf
    for depth in range(_MAX_LEVELS + 1):
        has_arrived = bound == _ARRIVED
        # The bound is strict, so that a level can leave a plateau.
        bound = max(np.quantile(distances[probability > 0], _KEPT, method="lower"), _ARRIVED)
        nearer = (distances < bound) & (probability > 0)[:, None]
        if has_arrived or not nearer.any() or depth == _MAX_LEVELS:
            yield Level(scores, distances, np.ones_like(nearer), probability)
            return
        yield Level(scores, distances, ~nearer, probability)

        probability = probability * nearer.mean(axis=1)
        replicates = np.arange(shape[1])[:, None]
        parents = np.array([_parents(row, rng) for row in nearer])
        scores, distances = scores[:, replicates, parents], distances[replicates, parents]
        for _ in range(_N_MOVES):
            proposals = _propose(scores, step, rng)
            proposed = measure(proposals)
            accepted = proposed < bound
            np.copyto(scores, proposals, where=accepted)
            np.copyto(distances, proposed, where=accepted)
            step = min(step * np.exp(2 * (accepted.mean() - _ACCEPTANCE)), 1.0)


def _parents(nearer: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A parent for each particle, with all that are `nearer` used about equally often."""
    if not nearer.any():  # The replicate has died out, and its probability is 0 from here on.
        return np.arange(len(nearer))
    return np.resize(rng.permutation(np.flatnonzero(nearer)), len(nearer))


def _propose(scores: np.ndarray, step: float, rng: np.random.Generator) -> np.ndarray:
    """A Crank-Nicolson step: it keeps the normal law, and so works in any number of dimensions."""
    return np.sqrt(1 - step**2) * scores + step * rng.standard_normal(scores.shape)
