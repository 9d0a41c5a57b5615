"""The type that a column needs in order to take new cells as they are."""

from dataclasses import replace
from typing import Any

import numpy as np

from skpsdd.data.typed.cells import Cells, Dtype, is_empty


def widened(cells: Cells, data: np.ndarray, scale: float, usual: Dtype, library: Any) -> Dtype:
    """The type of `cells`, or else a wider one of their `library` that holds `data` too.

    Numbers in `data` lie on a grid of `scale` points to the unit, unless that is 0. Of wider
    types, the `usual` one is the first choice.
    """
    dtype = cells.dtype
    if dtype.ordered is not None:
        new = [label for label in data.tolist() if not is_empty(label)]
        return replace(dtype, declared=list(dict.fromkeys([*cells.labels, *new])))
    if data.dtype.kind in "Mm":
        times = data[~np.isnat(data)]
        cut = times.astype(f"{data.dtype.kind}8[{dtype.time_unit}]")
        return dtype if (cut == times).all() else library.in_microseconds(dtype)
    if dtype.declared == [False, True] and data.dtype.kind == "f":
        return dtype if np.isin(data[~np.isnan(data)], (0, 1)).all() else library.floats
    if not dtype.numbers:
        return dtype
    numbers = data.astype(np.float64)
    if _holds(dtype, numbers, scale):
        return dtype
    if usual.numbers and _holds(usual, np.r_[cells.values, numbers], scale):
        return usual
    return library.floats


def _holds(dtype: Dtype, numbers: np.ndarray, scale: float) -> bool:
    numbers = numbers[~np.isnan(numbers)]
    low, high = dtype.limits
    if not ((low <= numbers) & (numbers <= high)).all():
        return False
    if dtype.is_whole:
        return not (numbers % 1).any()
    if dtype.decimals is not None:
        return all(round(x, dtype.decimals) == x for x in numbers.tolist())
    # A float of few digits may round a number, but not to another point of its grid.
    stored = numbers.astype(dtype.numbers).astype(np.float64)
    return bool((np.rint(stored * scale) == np.rint(numbers * scale)).all())
