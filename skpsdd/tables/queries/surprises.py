"""Warnings about cleaned rows that obey every rule, and yet look wrong."""

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.exceptions import DataWarning
from skpsdd.tables.space import Space


def warn_of_surprises(space: Space, values: np.ndarray, written: np.ndarray) -> None:
    """Warn of unseen categories, and of far values among the `written` cells."""
    found = []
    for place, bins in enumerate(space.bins[: values.shape[1]]):
        column, (odd, what) = bins.column, bins.surprises(values[:, place], written[:, place])
        if odd.any():
            found.append(f"  row {odd.argmax()} {what}, in {column.name!r} ({odd.sum():,} in all)")
    if found:
        head = "Some rows obey the rules, but may hold a wrong cell (by position, from 0):"
        advice = "A rule that bounds a column or lists its categories lets repair=True correct it."
        warn("\n".join([head, *found[:5], advice]), DataWarning)
