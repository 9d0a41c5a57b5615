"""Warnings about cleaned rows that obey every rule, and yet look wrong."""

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import counted, listed
from skpsdd.exceptions import DataWarning
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.columns.categories import Categories
from skpsdd.tables.domain.columns.histogram import Histogram
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.rules.atoms import named_in_empty
from skpsdd.tables.domain.validity import BY_RULES_ADVICE, broken_by_blanks

# How far past training's range a filled value may lie, in widths of that range. Less would also
# flag the extremes that new rows bring by chance.
_REACH = 0.5


def _surprises(bins: Bins, cells: np.ndarray, written: np.ndarray) -> tuple[np.ndarray, str]:
    if not isinstance(bins, Histogram):
        can_be_new = isinstance(bins.column, Categories) and not bins.column.is_pooled
        return (cells == bins.n_filled - 1) & can_be_new, "keeps a category that training lacks"
    return written & _is_far(bins, cells), "gets a value far outside the range of training"


def _is_far(bins: Histogram, cells: np.ndarray) -> np.ndarray:
    reach = _REACH * np.ptp(bins.span)
    return (cells < bins.span[0] - reach) | (cells > bins.span[1] + reach)


def warn_of_far_evidence(domain: Domain, values: np.ndarray) -> None:
    """Warn of the rows that a prediction would have to be extrapolated to."""
    is_far = np.zeros(values.shape, np.bool_)
    for place, bins in enumerate(domain.bins[: values.shape[1]]):
        is_far[:, place] = isinstance(bins, Histogram) and _is_far(bins, values[:, place])
    if len(rows := np.flatnonzero(is_far.any(axis=1))):
        names = listed(domain.schema.names[j] for j in np.flatnonzero(is_far.any(axis=0)))
        warn(
            f"In {counted(len(rows), 'row')}, such as row {rows[0]}, {names} lies far beyond the "
            "range of training. The model does not follow a trend there, so those predictions may "
            "be far off.",
            DataWarning,
        )


def warn_of_surprises(domain: Domain, values: np.ndarray, written: np.ndarray) -> None:
    """Warn of unseen categories, and of far values among the `written` cells."""
    found = []
    for place, bins in enumerate(domain.bins[: values.shape[1]]):
        column = bins.column
        odd, what = _surprises(bins, values[:, place], written[:, place])
        if odd.any():
            found.append(f"  row {odd.argmax()} {what}, in {column.name!r} ({odd.sum():,} in all)")
    if found:
        head = "Some rows obey the rules, but may hold a wrong cell (by position, from 0):"
        advice = "A rule that bounds a column or lists its categories lets repair=True correct it."
        warn("\n".join([head, *found[:5], advice]), DataWarning)


def warn_of_unanswered(
    domain: Domain, rows: Observed, written: np.ndarray, costs: np.ndarray
) -> None:
    """Warn where a repair rewrote an answer to suit a blank, which may only be unanswered."""
    places = [place for place in named_in_empty(domain.rules) if costs[place] < np.inf]
    stays_blank = (np.isnan(rows.values) & ~written)[:, places].any(axis=1)
    rewritten = (written & ~np.isnan(rows.values)).any(axis=1)
    if n_rows := np.sum(broken_by_blanks(domain.rules, rows) & stays_blank & rewritten):
        warn(
            f"In {counted(n_rows, 'row')}, an empty cell was taken to mean 'does not apply', and "
            f"other cells were changed to agree. {BY_RULES_ADVICE} If it never does, list its "
            "column in empty.",
            DataWarning,
        )
