"""What a classifier is asked to predict: a class for each row, or several binary labels."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from skpsdd.data.columns import column_names
from skpsdd.data.validation import share_not_binary, with_nan

ABOUT_TEXT_LABELS = (
    "Pass a frame with a column of 0 and 1 for each label. For paths such as 'a/b', list each "
    "row's paths and all their prefixes, and encode those lists with MultiLabelBinarizer. Then "
    "write the rule `a/b` -> a for each path and its parent."
)


def is_multilabel(y: Any) -> bool:
    cells = y if hasattr(y, "shape") else np.asarray(y, object)
    if len(cells.shape) == 1 and any(
        isinstance(x, list | set | tuple) for x in np.asarray(cells)[:1]
    ):
        raise ValueError(f"y has a list of labels for each row. {ABOUT_TEXT_LABELS}")
    shape = cells.shape
    return len(shape) == 2 and shape[1] > 1


def check_labels(y: Any) -> np.ndarray:
    """A matrix of 0 and 1, with NaN for a label that was not observed."""
    labels = with_nan(y.toarray() if sparse.issparse(y) else y)
    if share_not_binary(labels) == 1 and any(
        isinstance(x, str) for x in np.asarray(labels, object).flat
    ):
        raise ValueError(f"y has several columns, and holds text. {ABOUT_TEXT_LABELS}")
    labels = check_array(labels, ensure_all_finite=False, input_name="y")
    labels = labels.astype(np.float64) if labels.dtype == object else labels
    if len(odd := np.argwhere((labels != 0) & (labels != 1) & ~np.isnan(labels))):
        row, label = odd[0]
        raise ValueError(
            f"With several columns, y must hold 0 and 1, but label {label} has "
            f"{labels[row, label]} in row {row}."
        )
    return labels


def check_classes(y: Any) -> np.ndarray:
    """A vector of classes, none of them missing."""
    cells = with_nan(np.asanyarray(y, object)).ravel()
    if len(empty := np.flatnonzero((cells != cells) | np.equal(cells, np.array(None)))):
        raise ValueError(
            f"Input y contains NaN or another empty value in row {empty[0]}. Every row needs a "
            "class: drop those that have none."
        )
    classes = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(classes)
    return classes


def label_names(y: Any, n_labels: int) -> list[str]:
    """What formulas call the labels."""
    return column_names(y) or [f"y{label}" for label in range(n_labels)]


def label_classes(n_labels: int) -> np.ndarray:
    """The ``classes_`` of a classifier of several labels: as a rule, their numbers.

    scikit-learn's scorers take ``[0, 1]`` for one binary target, and then read only one column of
    probabilities. So two labels get the form that its forests use: the values of each.
    """
    return np.array([[0, 1], [0, 1]]) if n_labels == 2 else np.arange(n_labels)


def share_right(y: Any, predicted: np.ndarray, weights: np.ndarray) -> float:
    """The weighted share of the rows in which every observed label is as `predicted`."""
    labels = check_labels(y)
    if labels.shape != predicted.shape:
        raise ValueError(f"y has the shape {labels.shape}, but {predicted.shape} is expected.")
    right = (labels == predicted) | np.isnan(labels)
    return float(np.average(right.all(axis=1), weights=weights))
