"""Sets of labels as classes, for labels that are too many and too rare for one density.

A mixture of a few dozen members cannot tell which features go with each of hundreds of labels.
Every label then stays unlikely, and the likeliest set is the empty one, even if no row has it.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from skpsdd.estimators.factorized import FullyFactorized

# A fit with this many labels is tried on so many of its rows. More rows would judge it more
# surely, at the cost of predicting them.
_MANY_LABELS, _N_TRIED_ROWS = 20, 60
_MAX_EMPTY_SHARE = 0.25  # Lower would also flag fits that only miss some rare labels.
_MAX_SETS = 5000  # Each takes a density, and a pass over the rows in every prediction.


class LabelSets(NamedTuple):
    """Naive Bayes, with each distinct set of labels as a class."""

    sets: np.ndarray
    densities: list[FullyFactorized]
    shares: np.ndarray

    @classmethod
    def fit(cls, bits: Any, labels: np.ndarray, weights: np.ndarray) -> Self:
        used = np.flatnonzero(weights)
        sets, numbers = np.unique(labels[used], axis=0, return_inverse=True)
        groups = [used[numbers.ravel() == number] for number in range(len(sets))]
        densities = [
            FullyFactorized().fit(bits[group], sample_weight=weights[group]) for group in groups
        ]
        totals = np.array([weights[group].sum() for group in groups])
        return cls(sets.astype(np.int8), densities, totals / totals.sum())

    def predict(self, bits: Any) -> np.ndarray:
        scores = np.column_stack([density.score_samples(bits) for density in self.densities])
        return self.sets[(scores + np.log(self.shares)).argmax(axis=1)]


def rows_to_try(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rows on which to look for a collapse; none if it is unlikely, or no label may be right."""
    used, has_none = np.flatnonzero(weights), ~(labels == 1).any(axis=1)
    are_many = labels.shape[1] >= _MANY_LABELS and len(used) >= 2 * _N_TRIED_ROWS
    if not are_many or np.average(has_none, weights=weights) > _MAX_EMPTY_SHARE / 5:
        return used[:0]
    return used[np.linspace(0, len(used) - 1, _N_TRIED_ROWS, dtype=int)]


def has_collapsed(predicted: np.ndarray) -> bool:
    return bool(np.mean(~predicted.any(axis=1)) > _MAX_EMPTY_SHARE)


def sets_do_better(
    bits: Any, labels: np.ndarray, weights: np.ndarray, tried: np.ndarray, predicted: np.ndarray
) -> bool:
    """Whether LabelSets gets more `tried` rows right than `predicted`, without seeing them."""
    if np.isnan(labels).any() or len(np.unique(labels, axis=0)) > _MAX_SETS:
        return False
    others = weights.copy()
    others[tried] = 0
    rival = LabelSets.fit(bits, labels, others).predict(bits[tried])
    n_right = [np.sum((guess == labels[tried]).all(axis=1)) for guess in (rival, predicted)]
    return bool(n_right[0] > n_right[1])
