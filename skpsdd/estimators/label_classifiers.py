"""Any scikit-learn classifier as a source of a probability for each of several labels."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import _num_samples


def fit_classifiers(
    estimator: Any, X: Any, labels: np.ndarray, n_jobs: int | None, params: dict[str, Any]
) -> tuple[list, list[list[int]]]:
    """The fitted classifiers, and the labels that each predicts.

    A label that never or always occurs gets none, since many classifiers refuse a single class.
    """
    if isinstance(estimator, FrozenEstimator):
        first_row = _safe_indexing(indexable(X)[0], [0])
        if hasattr(estimator, "predict") and np.ndim(estimator.predict(first_row)) == 1:
            raise ValueError(
                "The frozen estimator predicts one class for a row, but y has several labels. "
                "Freeze one that was fitted on a matrix of the same labels."
            )
        return [estimator], [list(range(labels.shape[1]))]
    labels = labels.astype(np.int64)  # LabelBinarizer mixes up over 256 columns of a narrow type.
    varying = np.flatnonzero(np.ptp(labels, axis=0)).tolist()
    tags = get_tags(estimator)
    if varying and (
        tags.target_tags.multi_output or (tags.classifier_tags and tags.classifier_tags.multi_label)
    ):
        columns = varying * 2 if len(varying) == 1 else varying  # One column would be a class.
        return [_fit(estimator, X, labels[:, columns], params)], [columns]
    fits = (delayed(_fit)(estimator, X, labels[:, label], params) for label in varying)
    return Parallel(n_jobs)(fits), [[label] for label in varying]


def _fit(estimator: Any, X: Any, y: np.ndarray, params: dict[str, Any]) -> Any:
    fitted = clone(estimator)
    fitted.fit(X, y, **params)
    return fitted


def probabilities(
    classifiers: list, columns: list[list[int]], X: Any, default: np.ndarray
) -> np.ndarray:
    """The probability of each label in each row; `default` where no classifier predicts it."""
    result = np.tile(default, (_num_samples(X), 1))
    for classifier, labels in zip(classifiers, columns, strict=True):
        chances = _of_ones(classifier, classifier.predict_proba(X), len(labels))
        if chances.shape[1] != len(labels):
            raise ValueError(
                f"The estimator gives {chances.shape[1]} probabilities for a row, but y has "
                f"{len(labels)} labels. A FrozenEstimator must have been fitted on the same labels."
            )
        result[:, labels] = chances
    if len(odd := np.argwhere(np.isnan(result))):
        raise ValueError(f"The estimator gives NaN for label {odd[0, 1]} in row {odd[0, 0]}.")
    return result.clip(0, 1)


def _of_ones(classifier: Any, output: Any, n_labels: int) -> np.ndarray:
    """A column for each label, from any of the forms in which predict_proba answers."""
    if isinstance(output, list):  # A matrix for each label, with a column for each value it saw.
        pairs = zip(output, classifier.classes_, strict=True)
        return np.column_stack([part @ (np.asarray(values) == 1) for part, values in pairs])
    output = np.asarray(output)
    return output[:, 1:] if n_labels == 1 else output
