"""Checking the tables and the weights that users pass."""

import sys
from collections import Counter
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import _check_sample_weight, check_array

from skpsdd.base.wording import listed
from skpsdd.data.columns import (
    check_columns,
    column_labels,
    column_names,
    frame_library,
    match_by_position,
)
from skpsdd.data.typed.writing import LIBRARIES, library_of

_MAX_WEIGHT = 1e50  # Products of a few counts must stay finite.
_ZEROS = ("0", "0.0", "False")  # As text, since pandas' NA cannot be compared.
_NUMBER_OR_EMPTY = (Number, np.bool_, type(None))
_USE_TABLES = "TableDensity models categories, numbers and dates as they are."


def check_table(X: Any, estimator: Any = None, *, reset: bool = False, typed: bool = False) -> Any:
    """`X` as a numeric array or CSR matrix, with NaN for every kind of missing value.

    If `typed`, it is a frame or an array that keeps the types of its cells instead. With an
    `estimator`, its columns are recorded (`reset`) or compared with those of the fit.
    """
    labels = column_labels(X)
    if typed:
        X = _as_typed(X, labels)
    if estimator is not None:
        check_columns(estimator, X, reset=reset)
    table = X if typed else _as_numbers(with_nan(X), estimator)
    if estimator is not None and reset:
        estimator.n_features_in_ = table.shape[1]
    elif estimator is not None and table.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {table.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return table


def share_not_binary(X: Any) -> float:
    """The share of the cells that are not 0, 1 or empty: 0 if `X` is sparse, 1 if not numeric."""
    if sparse.issparse(X):
        return 0.0
    try:
        table = check_table(X)
    except (ValueError, TypeError, OverflowError):
        return 1.0
    return float(np.mean((table != 0) & (table != 1) & (table == table)))


def _as_typed(X: Any, labels: list) -> Any:
    if not (frame_library(X) and hasattr(X, "columns")):
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "SU":
            X = np.array(X, object)  # NumPy would turn the numbers beside text into text.
        return check_array(with_nan(X), dtype=None, ensure_all_finite=False)
    if frame_library(X) == "pyarrow":
        X = LIBRARIES["pyarrow"].copy(X)  # A table, since an old record batch has no shape.
    if 0 in X.shape:
        raise ValueError(f"X has the shape {X.shape}, but needs at least one row and one column.")
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise ValueError(f"Column names must differ, but these repeat: {listed(repeated)}.")
    return X


def with_nan(X: Any) -> Any:
    """A table or a vector with NaN for masked cells, and for pandas' NA and NaT among objects."""
    if frame_library(X) == "pandas" and X.ndim == 2:
        # scikit-learn makes a matrix of sparse columns, whose gaps must then stand for 0.
        if any(str(getattr(dtype, "fill_value", 0)) not in _ZEROS for dtype in X.dtypes):
            X = X.astype({n: t.subtype for n, t in X.dtypes.items() if hasattr(t, "fill_value")})
        has_objects = any(dtype.kind == "O" for dtype in X.dtypes)
        return X.astype(object).where(X.notna(), np.nan) if has_objects else X
    if isinstance(X, list | tuple):
        X = np.ma.asarray(X) if any(map(np.ma.isMaskedArray, X)) else np.asarray(X)
    if np.ma.isMaskedArray(X):
        if not np.ma.is_masked(X):
            return with_nan(np.asarray(X))
        X = np.ma.filled(X.astype(np.float64 if X.dtype.kind in "biuf" else object), np.nan)
    if isinstance(X, np.ndarray) and X.dtype == object and "pandas" in sys.modules:
        return np.where(sys.modules["pandas"].isna(X), np.nan, X)
    return X


def _as_numbers(X: Any, estimator: Any) -> Any:
    _refuse_dates(X)
    try:
        table = check_array(
            X, accept_sparse="csr", ensure_all_finite=False, estimator=estimator, input_name="X"
        )
        return table.astype(np.float64) if table.dtype == object else table
    except (TypeError, ValueError) as error:
        names = _columns_with(X, lambda value: isinstance(value, str))
        if names or _has_text(X):
            raise ValueError(
                f"X holds text{f' in {listed(names)}' if names else ''}, where numbers are "
                f"needed: {error}\nOne-hot encode categories, and drop columns that only label a "
                f"row. {_USE_TABLES}"
            ) from None
        if names := _columns_with(X, lambda value: not isinstance(value, _NUMBER_OR_EMPTY)):
            raise ValueError(
                f"X holds values that are not numbers in {listed(names)}: {error}\nEncode or "
                f"drop such columns. {_USE_TABLES}"
            ) from None
        raise


def _refuse_dates(X: Any) -> None:
    """Dates and durations would otherwise be read as counts of some small unit of time."""
    names = []
    if frame_library(X) == "polars" and hasattr(X, "schema"):
        names = [name for name, dtype in X.schema.items() if dtype.is_temporal()]
    elif frame_library(X) == "pyarrow" and hasattr(X, "schema"):
        names = [f.name for f in X.schema if sys.modules["pyarrow"].types.is_temporal(f.type)]
    elif frame_library(X) == "pandas" and X.ndim == 2:
        names = [name for name, dtype in X.dtypes.items() if dtype.kind in "mM"]
    if names or (isinstance(X, np.ndarray) and X.dtype.kind in "mM"):
        where = f" in {listed(names)}" if names else ""
        raise ValueError(
            f"X holds dates or durations{where}, where numbers are needed. Encode or "
            f"drop such columns. {_USE_TABLES}"
        )


def _has_text(X: Any) -> bool:
    is_array = isinstance(X, np.ndarray) and X.dtype.kind in "OSU"
    return is_array and any(isinstance(value, str | bytes) for value in X.flat)


def _columns_with(X: Any, is_odd: Any) -> list:
    """The columns of a frame in which some value `is_odd`."""
    if not hasattr(X, "columns"):
        return []
    columns = zip(column_labels(X), np.asarray(X, object).T, strict=True)
    return [name for name, values in columns if any(map(is_odd, values))]


def select_columns(X: Any, features: Sequence[str]) -> Any:
    """The checked table of `features`: by name, or by position where either side has no names."""
    if names := column_names(X):
        if not (absent := sorted(set(features) - set(names))):
            X = library_of(X).select(X, [names.index(name) for name in features])
        elif not match_by_position(features, names):
            raise ValueError(f"X lacks these columns: {listed(absent)}.")
    X = check_table(X)
    if X.shape[1] != len(features):
        raise ValueError(f"X has {X.shape[1]} columns, but {len(features)} are expected.")
    return X


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """One finite weight for each row, none negative and not all zero."""
    rows = np.empty((n_rows, 0))
    weights = _check_sample_weight(
        with_nan(sample_weight), rows, dtype=np.float64, ensure_non_negative=True
    )
    if not weights.any():
        raise ValueError("Every sample weight is zero: at least one must be positive.")
    if weights.max() > _MAX_WEIGHT:
        raise ValueError(f"A sample weight is past the limit of {_MAX_WEIGHT:g}. Scale them down.")
    return weights
