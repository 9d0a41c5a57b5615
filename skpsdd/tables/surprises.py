"""Warnings about cleaned rows that obey every rule, and yet look wrong."""

import warnings

import numpy as np

from skpsdd.tables.space import Space

# How far past training's range a filled value may lie, in widths of that range. Less would also
# flag the extremes that new rows bring by chance.
_REACH = 0.5


def warn_of_surprises(space: Space, values: np.ndarray, written: np.ndarray) -> None:
    """Warn of unseen categories, and of far values among the `written` cells."""
    found = []
    for place, histogram in enumerate(space.histograms):
        column, cells, (low, high) = histogram.column, values[:, place], histogram.span
        if column.categories is not None:
            odd, what = cells == len(column.categories), "keeps a category that training lacks"
        else:
            reach = _REACH * (high - low)
            odd = written[:, place] & ((cells < low - reach) | (cells > high + reach))
            what = "gets a value far outside the range of training"
        if odd.any():
            found.append(f"  row {odd.argmax()} {what}, in {column.name!r} ({odd.sum():,} in all)")
    if found:
        head = "Some rows obey the rules, but may hold a wrong cell (by position, from 0):"
        advice = "A rule that bounds a column or lists its categories lets repair=True correct it."
        warnings.warn("\n".join([head, *found[:5], advice]), stacklevel=5)
