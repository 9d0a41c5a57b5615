"""The names of columns, and how two lists of them are matched."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from narwhals.dependencies import (
    get_pyarrow,
    is_pandas_dataframe,
    is_pandas_series,
    is_polars_dataframe,
    is_polars_lazyframe,
    is_polars_series,
)
from sklearn.utils.validation import validate_data

from skpsdd.base.warning import warn
from skpsdd.base.wording import abridge
from skpsdd.exceptions import DataWarning


def default_names(n_features: int) -> list[str]:
    """The names of the columns of an array."""
    return [f"x{i}" for i in range(n_features)]


def match_by_position(names: Sequence[str], other: Sequence[str]) -> bool:
    """Whether to pair two lists of columns in order, because one has only default names."""
    if len(names) != len(other) or set(names) == set(other):
        return False
    if default_names(len(names)) not in (list(names), list(other)):
        return False
    places = {name: place for place, name in enumerate(other)}
    for place, name in enumerate(names):
        if places.get(name, place) != place:
            raise ValueError(
                f"The columns cannot be matched: {name} is column {place} on one side and column "
                f"{places[name]} on the other. Use the same names, or an array to go by position."
            )
    return True


def column_labels(X: Any) -> list:
    """What a frame calls its columns; nothing for an array."""
    if is_polars_lazyframe(X):
        raise TypeError("X is a LazyFrame, whose rows are not there yet. Pass X.collect().")
    return list(getattr(X, "column_names" if frame_library(X) == "pyarrow" else "columns", ()))


def column_names(X: Any) -> list[str]:
    """The names of a frame's columns, or none unless they are all strings."""
    names = column_labels(X)
    return names if all(isinstance(name, str) for name in names) else []


def feature_names(estimator: Any) -> list[str]:
    """What formulas call the columns that `estimator` saw in `fit`."""
    names = getattr(estimator, "feature_names_in_", None)
    return default_names(estimator.n_features_in_) if names is None else [*map(str, names)]


def frame_library(X: Any) -> str | None:
    """Whether a frame or series is of "pandas", "polars" or "pyarrow"."""
    if is_pandas_dataframe(X) or is_pandas_series(X):
        return "pandas"
    if is_polars_dataframe(X) or is_polars_series(X) or is_polars_lazyframe(X):
        return "polars"
    pyarrow = get_pyarrow()  # narwhals does not know record batches.
    return "pyarrow" if pyarrow and isinstance(X, pyarrow.Table | pyarrow.RecordBatch) else None


def check_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record the names of the columns of `X` on `estimator`, or compare them with the record.

    This adds two cases to scikit-learn's check: labels that are not strings, which it ignores,
    and tables of Arrow and polars 2, whose names its older releases do not find.
    """
    labels = [str(label) for label in column_labels(X)]
    names = column_names(X)
    fitted_names = getattr(estimator, "feature_names_in_", None)
    if frame_library(X) not in ("polars", "pyarrow") or not names:
        # The dummy target stands in for a y that the estimator checks itself.
        validate_data(estimator, X, (), reset=reset, skip_check_array=True, ensure_2d=False)
    elif reset:
        estimator.feature_names_in_ = np.array(names, object)
    elif fitted_names is None:
        name = type(estimator).__name__
        warn(f"X has feature names, but {name} was fitted without them", DataWarning)
    elif names != list(fitted_names):
        raise ValueError(_difference(list(fitted_names), names))

    if reset:
        vars(estimator).pop("_column_labels", None)
        if labels and not names:
            estimator._column_labels = labels
    elif labels and not names and labels != getattr(estimator, "_column_labels", labels):
        message = _difference(estimator._column_labels, labels)
        if sorted(labels) == sorted(estimator._column_labels):
            raise ValueError(message)
        warn(f"{message} The columns are read by position.", DataWarning)


def _difference(fitted: list[str], given: list[str]) -> str:
    head = "The feature names should match those that were passed during fit."
    if unseen := sorted(set(given) - set(fitted)):
        return f"{head} These are new: {abridge(unseen)}."
    if absent := sorted(set(fitted) - set(given)):
        return f"{head} These are missing: {abridge(absent)}."
    return f"{head} They must be in the same order: {abridge(fitted)}."
