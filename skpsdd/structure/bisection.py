"""Clustering rows by dividing them in two, again and again."""

import numpy as np
from scipy.special import expit

from skpsdd.circuit.rows import Rows

_EM_STEPS = 10


def bisect(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """A flag for each row: its side under a mixture of two products of Bernoullis, fitted by EM.

    One side may be empty.
    """
    if len(rows) < 2:
        return np.zeros(len(rows), np.bool_)
    seeds = np.argsort(rng.gumbel(size=len(rows)) + np.log(rows.weights))[-2:]
    first, second = rows.take(seeds).cells().astype(np.float64)
    odds = rows.dot((first - second)[:, None])[:, 0] - (first.sum() - second.sum()) / 2
    for _ in range(_EM_STEPS):
        share = expit(odds)
        weights = np.c_[share, 1 - share] * rows.weights[:, None]
        totals, counts = weights.sum(axis=0), rows.sums(weights)
        ones, zeros = (
            np.log((c + 0.1) / (totals + 0.2)) for c in (counts, (totals - counts).clip(0))
        )
        base = zeros.sum(axis=0) + np.log(totals + 0.1)
        odds = rows.dot((ones - zeros) @ [[1.0], [-1.0]])[:, 0] + base[0] - base[1]
    return odds > 0


def cluster_labels(rows: Rows, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Bisect the heaviest cluster of several rows to get `n_clusters`, some maybe empty."""
    labels = np.zeros(len(rows), np.int64)
    for label in range(1, n_clusters):
        heaviest = np.argmax(np.bincount(labels, rows.weights) * (np.bincount(labels) > 1))
        inside = np.flatnonzero(labels == heaviest)
        labels[inside[bisect(rows.take(inside), rng)]] = label
    return labels
