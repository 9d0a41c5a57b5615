"""Checking the tables and the weights that users pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import _check_sample_weight, check_array, validate_data

from skpsdd.base.wording import listed
from skpsdd.data.columns import column_names, match_by_position

_CHECKS: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}
_MAX_WEIGHT = 1e50  # Products of a few counts must stay finite.


def check_table(X: Any, estimator: Any = None, *, reset: bool = False) -> Any:
    """`X` as a numeric array or CSR matrix, with NaN for every kind of missing value."""
    if hasattr(X, "iloc") and np.ndim(X) == 2 and any(dtype.kind == "O" for dtype in X.dtypes):
        X = X.astype(object).where(X.notna(), np.nan)
    try:
        if estimator is None:
            table = check_array(X, **_CHECKS)
        else:
            table = validate_data(estimator, X, reset=reset, **_CHECKS)
        return table.astype(np.float64) if table.dtype == object else table
    except ValueError as error:
        if "convert string" not in str(error) and "bytes/strings" not in str(error):
            raise
        names = [n for n in getattr(X, "columns", ()) if any(isinstance(v, str) for v in X[n])]
        raise ValueError(
            f"X holds text{f' in {listed(names)}' if names else ''}, where numbers are "
            f"needed: {error}\nOne-hot encode categories, and drop columns that only label a row."
        ) from None


def select_columns(X: Any, features: Sequence[str]) -> Any:
    """The checked table of `features`: by name, or by position where either side has no names."""
    if names := column_names(X):
        if not (absent := sorted(set(features) - set(names))):
            X = X[list(features)]
        elif not match_by_position(features, names):
            raise ValueError(f"X lacks these columns: {listed(absent)}.")
    X = check_table(X)
    if X.shape[1] != len(features):
        raise ValueError(f"X has {X.shape[1]} columns, but {len(features)} are expected.")
    return X


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """One finite weight for each row, none negative and not all zero."""
    rows = np.empty((n_rows, 0))
    weights = _check_sample_weight(sample_weight, rows, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("Every sample weight is zero: at least one must be positive.")
    if weights.max() > _MAX_WEIGHT:
        raise ValueError(f"A sample weight is past the limit of {_MAX_WEIGHT:g}. Scale them down.")
    return weights
