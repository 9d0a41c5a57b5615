"""From the tables that users pass to blocks of cells: int8 arrays of 0, 1 and MISSING."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_array, validate_data

from skpsdd.logic.resolve import default_names, match_by_position
from skpsdd.logic.syntax import listed

MISSING = -1
_CHECKS: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}
_BLOCK_CELLS = 2**21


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


def column_names(X: Any) -> list[str]:
    """The names of a frame's columns, or none unless they are all strings."""
    names = list(getattr(X, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []


def feature_names(estimator: Any) -> list[str]:
    """What formulas call the columns that `estimator` saw in `fit`."""
    names = getattr(estimator, "feature_names_in_", None)
    return default_names(estimator.n_features_in_) if names is None else [*map(str, names)]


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


def block_size(n_columns: int) -> int:
    """How many rows are held as cells at a time."""
    return min(max(_BLOCK_CELLS // n_columns // 1024, 1), 16) * 1024


def cell_blocks(
    X: Any, features: Sequence[str], binarize: str | float | None = None
) -> Iterator[np.ndarray]:
    """The rows of a checked table, a block at a time.

    `binarize` says what a value other than 0, 1 and NaN means. A number is a threshold, "warn"
    is the threshold 0 with one warning, and None refuses it.
    """
    size = block_size(X.shape[1])
    for first in range(0, X.shape[0], size):
        block = X[first : first + size]
        block = block.toarray() if sparse.issparse(block) else block
        ones = block == 1
        n_other = block.size - np.count_nonzero(ones) - np.count_nonzero(block == 0)
        missing = block != block if n_other else None
        if missing is not None and n_other > np.count_nonzero(missing):
            _report(block, (block != 0) & ~ones & ~missing, first, features, binarize)
            binarize = 0.0 if binarize == "warn" else binarize
        if binarize not in (None, "warn"):
            ones = block > binarize
        cells = ones.view(np.int8)
        yield np.ascontiguousarray(cells if missing is None else cells - missing.view(np.int8))


def _report(
    block: np.ndarray,
    other: np.ndarray,
    first: int,
    features: Sequence[str],
    binarize: str | float | None,
) -> None:
    infinite = np.isinf(block)
    if not infinite.any() and binarize not in (None, "warn"):
        return
    other = infinite if infinite.any() else other
    columns = np.flatnonzero(other.any(axis=0)).tolist()
    places = zip(other[:, columns[:3]].argmax(axis=0), columns, strict=False)
    found = "; ".join(f"{features[j]!r} has {block[i, j]:g} in row {first + i}" for i, j in places)
    found += f"; and {len(columns) - 3} more columns" if len(columns) > 3 else ""
    if infinite.any():
        raise ValueError(f"X contains infinity: {found}. Write NaN for a cell not observed.")
    advice = "Encode such columns as 0 and 1, or set binarize to a threshold."
    if binarize is None:
        raise ValueError(f"X has non-binary values: {found}. {advice}")
    message = f"X has non-binary values, which are read as x > 0: {found}. {advice}"
    warnings.warn(message, DataConversionWarning, stacklevel=4)
