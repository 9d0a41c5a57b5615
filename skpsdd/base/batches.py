"""Going through many rows, some at a time."""

import numpy as np
from sklearn.utils import gen_batches


def slices(n_rows: int, size: int) -> list[slice]:
    return list(gen_batches(n_rows, size)) if n_rows else []


def batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """The numbers of `rows`, which may also be given as a flag on each."""
    numbers = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
    return [numbers[part] for part in slices(len(numbers), size)]
