"""From checked tables to evidence.

Evidence is a weight in [0, 1] on each literal of each row, of shape (n_rows, n_features, 2). The
usual case has a shorter form, cells: an int8 array of 0, 1 and MISSING.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from skpsdd.base.warning import warn

MISSING = -1
_BLOCK_CELLS = 2**21  # Larger blocks save calls, and smaller ones memory.


def block_size(n_columns: int) -> int:
    """How many rows are held as cells at a time."""
    return min(max(_BLOCK_CELLS // n_columns // 1024, 1), 16) * 1024


def literal_weights(evidence: np.ndarray) -> np.ndarray:
    """Evidence in its long form. A missing cell weighs 1 on both literals."""
    if evidence.ndim == 3:
        return np.ascontiguousarray(evidence)
    pairs = (evidence != 0).astype("<u2") << 8 | (evidence != 1)  # Faster than stacking bytes.
    return np.ascontiguousarray(pairs).view(np.uint8).reshape(*evidence.shape, 2)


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
    advice = (
        "Encode such columns as 0 and 1, set binarize to a threshold, or use TableDensity, which "
        "models numbers and categories as they are."
    )
    if binarize is None:
        raise ValueError(f"X has non-binary values: {found}. {advice}")
    message = f"X has non-binary values, which are read as x > 0: {found}. {advice}"
    warn(message, DataConversionWarning)
