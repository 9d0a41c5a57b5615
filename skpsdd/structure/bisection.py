"""Clustering rows by dividing them in two, again and again."""

import numpy as np

from skpsdd.data.rows import Rows
from skpsdd.parameters import em
from skpsdd.parameters.smoothing import column_sums, shrink

_EM_STEPS = 10  # A rough division will do, since each side is divided again.


def bisect(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """A flag for each row: its side under a mixture of two products of Bernoullis, fitted by EM.

    One side may be empty.
    """
    if len(rows) < 2:
        return np.zeros(len(rows), np.bool_)
    seeds = np.argsort(rng.gumbel(size=len(rows)) + np.log(rows.weights))[-2:]

    def divide(means: np.ndarray, weights: np.ndarray) -> em.Division:
        zeros = np.log1p(-means)
        scores = rows.dot((np.log(means) - zeros).T).T + zeros.sum(axis=1, keepdims=True)
        return em.expect(rows, np.ascontiguousarray(scores), weights)

    def step(last: em.Division) -> tuple[em.Division, float]:
        sums = column_sums(rows, last.responsibilities)
        means = shrink(sums, np.array(0.5), 0.2).clip(1e-12, 1 - 1e-12)
        division = divide(means, em.mixture_weights(sums[1][:, 0]))
        return division, division.score

    start = divide(0.38 + 0.24 * rows.take(seeds).cells(), np.ones(2))  # Each leans to its seed.
    return em.iterate(step, start, range(_EM_STEPS))[0].responsibilities[0] > 0.5


def cluster_labels(rows: Rows, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Bisect the heaviest cluster of several rows to get `n_clusters`, some maybe empty."""
    labels = np.zeros(len(rows), np.int64)
    for label in range(1, n_clusters):
        heaviest = np.argmax(np.bincount(labels, rows.weights) * (np.bincount(labels) > 1))
        inside = np.flatnonzero(labels == heaviest)
        labels[inside[bisect(rows.take(inside), rng)]] = label
    return labels
