"""Columns that another determines, as a town does its district, with no rule written."""

from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np

from skpsdd.data.census import Census
from skpsdd.data.distinct import distinct_rows
from skpsdd.tables.discover.columns import MAX_CATEGORIES
from skpsdd.tables.domain.columns.base import Column

_N_PAIRS = 4_000  # Of rows that agree in a key, on which its dependents are found.
_MOST_COPIES = 100  # Of a row. More cost time and settle nothing.
_LEAST_EVIDENCE = 20  # Pairs of those that would differ in the dependent, if that were chance.
# Trees cannot tell apart so many values of a key. For it, this share of those pairs may differ.
_WIDE, _EXCEPTIONS = 20, 0.2
# Where the dependent has as many categories, trees learn next to nothing. So more pairs may differ,
# if the others are so many times what chance would give.
_EXCEPTIONS_IF_WIDE, _TIMES_CHANCE = 0.9, 10
_PAIRS_OF_A_VALUE, _PAIRS_OF_A_KEY = 5, 200  # Where each value of the key has an equal say.
# The share of the rows whose key must recur. New rows have a known key about as often.
_RECURRING_CATEGORIES, _RECURRING_NUMBERS = 0.5, 0.8
_COPIED = 3  # Rows for each distinct one, from which whole numbers are taken for codes.
_LEAST_SHARE = 0.01  # Of the rows, that a key is taken to serve. It only ranks such keys last.
_FOR_CATEGORIES = 1.05  # The factor by which a key of numbers must gain more to be preferred.


def _as_codes(
    values: np.ndarray, repeats: np.ndarray, columns: Sequence[Column]
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and the same with their copies. A cell that was not observed is -1."""
    codes = np.empty(values.shape, np.int32)
    for place, (cells, column) in enumerate(zip(values.T, columns, strict=True)):
        codes[:, place] = np.unique(cells, return_inverse=True)[1]
        codes[np.isnan(cells) & (not column.may_be_empty), place] = -1
    distinct = distinct_rows(codes)
    first = distinct.first
    copies = np.clip(np.rint(distinct.totals(repeats)), 1, _MOST_COPIES).astype(np.int64)
    rng = np.random.default_rng(0)
    return codes[rng.permutation(first)], codes[rng.permutation(np.repeat(first, copies))]


def disagreements(codes: np.ndarray, key: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """For each column: how many pairs of rows with one `key` differ, and how many chance would.

    Each value of the key gives `most` pairs at most.
    """
    rows = np.flatnonzero(codes[:, key] >= 0)
    rows = rows[np.argsort(codes[rows, key], kind="stable")]
    values = codes[rows, key]
    ranks = np.arange(len(rows)) - np.searchsorted(values, values)
    pairs = np.flatnonzero(np.diff(values) == 0)
    pairs = np.random.default_rng(0).permutation(pairs[ranks[pairs] < most])[:_N_PAIRS]
    first, second = codes[rows[pairs]], codes[rows[pairs + 1]]
    observed = (first >= 0) & (second >= 0)
    by_chance = (first != np.roll(second, 1, axis=0)) & observed & np.roll(observed, 1, axis=0)
    return (observed & (first != second)).sum(axis=0), by_chance.sum(axis=0)


def _has_trend(codes: np.ndarray, key: int) -> np.ndarray:
    """For each column, whether neighbouring values of the key mostly agree in it."""
    rows = codes[codes[:, key] >= 0]
    rows = rows[np.unique(rows[:, key], return_index=True)[1]]
    n_far = np.sum(rows != np.roll(rows, len(rows) // 2, axis=0), axis=0)
    return np.sum(rows[1:] != rows[:-1], axis=0) < n_far / 2


def find_keys(
    values: np.ndarray,
    repeats: np.ndarray,
    columns: Sequence[Column],
    tied: Set[int],
    given: Set[int] = frozenset(),
) -> dict[int, int]:
    """For each dependent column, the key that determines it. No key is a dependent, nor `tied`.

    A number that is `given` is neither. It recurs with its group, and would only name that.
    """
    distinct, copied = _as_codes(values, repeats, columns)
    sizes = np.array([len(np.unique(cells[cells >= 0])) for cells in distinct.T])
    is_free = (sizes > 1) & (sizes <= MAX_CATEGORIES)
    is_free[[j for j in given if columns[j].is_ordered]] = False
    is_wide = (sizes >= _WIDE) & [not column.is_ordered for column in columns]
    gains = np.zeros((len(columns), len(columns)))  # Of each key for each dependent, in nats.
    for key in (j for j in np.flatnonzero(is_free).tolist() if j not in tied):
        column = columns[key]
        # In a table that was copied, any measurement would seem to determine all the rest.
        is_code = column.scale == 1 and len(copied) >= _COPIED * len(distinct)
        codes = copied if is_code or not column.is_ordered else distinct
        counts = np.bincount(codes[codes[:, key] >= 0, key])
        least = _RECURRING_NUMBERS if column.is_ordered else _RECURRING_CATEGORIES
        if (n_recurring := counts[counts > 1].sum()) < least * counts.sum():
            continue
        allowed: Any = _EXCEPTIONS * (sizes[key] >= _WIDE)
        allowed = np.where(is_wide & is_wide[key], _EXCEPTIONS_IF_WIDE, allowed)
        if column.is_ordered:  # Trees follow a trend better than a list of noisy pairs does.
            allowed = allowed * ~_has_trend(codes, key)
        follows = is_free.copy()
        agreement = np.ones(len(columns))
        # It must hold for most rows and for most values, of which 0, say, may have most rows.
        for most in (len(codes), max(_PAIRS_OF_A_VALUE, _PAIRS_OF_A_KEY // sizes[key])):
            n_different, expected = disagreements(codes, key, most)
            follows &= (expected >= _LEAST_EVIDENCE) & (n_different <= allowed * expected)
            agreement = np.minimum(agreement, 1 - n_different / np.maximum(expected, 1))
        follows &= (agreement >= 1 - _EXCEPTIONS) | (agreement * sizes >= _TIMES_CHANCE)
        # A row without a known key gains nothing, and loses what trees would have learnt.
        share = max(2 * n_recurring / len(codes) - 1, _LEAST_SHARE)
        gains[key] = follows * share * np.log(np.maximum(agreement * sizes, 1))
    return _assigned(gains, columns)


def _assigned(gains: np.ndarray, columns: Sequence[Column]) -> dict[int, int]:
    """The keys that gain most take their dependents first. Categories win a tie with numbers."""
    np.fill_diagonal(gains, 0)
    keys: dict[int, int] = {}
    bonus = np.array([1 if column.is_ordered else _FOR_CATEGORIES for column in columns])
    while gains.any():
        key = int(np.argmax(gains.sum(axis=1) * bonus))
        # A column that another key determines far better waits for that one.
        taken = np.flatnonzero((gains[key] > 0) & (gains[key] >= gains.max(axis=0) / 2)).tolist()
        keys |= dict.fromkeys(taken, key)
        gains[[key, *taken]] = 0
        if taken:
            gains[:, [key, *taken]] = 0
    return keys


def key_cuts(
    keys: dict[int, int], values: np.ndarray, column: Column, place: int, census: Census
) -> np.ndarray:
    """Edges that keep the values of a dependent apart, and those of a key that must be."""
    found = [np.zeros(0)]
    if column.is_ordered:
        others = [place] if place in keys else [j for j, key in keys.items() if key == place]
        for other in others:
            found += _around_runs(column.nearest(values[:, place]), values[:, other], census)
    return np.concatenate(found)


def _around_runs(cells: np.ndarray, others: np.ndarray, census: Census) -> Iterator[np.ndarray]:
    """The ends of each run of values of `cells` that go with one value of `others`."""
    found = census.of(cells)
    first = np.unique(found.numbers, return_index=True)[1][found.is_common]
    distinct = found.distinct[found.is_common]
    partners = np.nan_to_num(others[~np.isnan(cells)][first], nan=np.inf)
    changes = partners[1:] != partners[:-1]
    if len(distinct):
        yield distinct[np.r_[True, changes]]
        yield np.nextafter(distinct[np.r_[changes, True]], np.inf)
