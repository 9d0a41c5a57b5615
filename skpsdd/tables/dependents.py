"""Columns that another determines, as a town does its district, with no rule written."""

from collections.abc import Iterator, Sequence, Set

import numpy as np

from skpsdd.tables.columns.base import Column
from skpsdd.tables.columns.categories import MAX_CATEGORIES

_N_PAIRS = 4_000  # Of rows that agree in a key, on which its dependents are found.
_MOST_COPIES = 100  # Of a row. More cost time and settle nothing.
_LEAST_EVIDENCE = 20  # Pairs of those that would differ in the dependent, if that were chance.
# Trees cannot tell apart so many values of a key. For it, this share of those pairs may differ.
_WIDE, _EXCEPTIONS = 20, 0.2
_EXCEPTIONS_OF_NUMBERS = 0.1  # Fewer, since trees follow a trend in numbers well.
_PAIRS_OF_A_VALUE, _PAIRS_OF_A_KEY = 5, 200  # Where each value of the key has an equal say.
# The share of the rows whose key must recur. New rows have a known key about as often.
_RECURRING_CATEGORIES, _RECURRING_NUMBERS = 0.5, 0.8


def _as_codes(
    values: np.ndarray, repeats: np.ndarray, columns: Sequence[Column]
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and the same with their copies. A cell that was not observed is -1."""
    codes = np.empty(values.shape, np.int32)
    for place, (cells, column) in enumerate(zip(values.T, columns, strict=True)):
        codes[:, place] = np.unique(cells, return_inverse=True)[1]
        codes[np.isnan(cells) & (not column.may_be_empty), place] = -1
    keys = codes.view(f"S{len(columns) * codes.itemsize}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    copies = np.clip(np.rint(np.bincount(inverse, repeats)), 1, _MOST_COPIES).astype(np.int64)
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


def find_keys(
    values: np.ndarray, repeats: np.ndarray, columns: Sequence[Column], tied: Set[int]
) -> dict[int, int]:
    """For each dependent column, the key that determines it. No key is a dependent, nor `tied`."""
    distinct, copied = _as_codes(values, repeats, columns)
    sizes = np.array([len(np.unique(cells[cells >= 0])) for cells in distinct.T])
    is_free = (sizes > 1) & (sizes <= MAX_CATEGORIES)
    keys: dict[int, int] = {}
    # Of two that determine each other, the categories are the key.
    for key in sorted(
        np.flatnonzero(is_free).tolist(), key=lambda j: (-sizes[j], columns[j].is_ordered)
    ):
        least = _RECURRING_NUMBERS if columns[key].is_ordered else _RECURRING_CATEGORIES
        # In a table that was copied, any measurement would seem to determine all the rest.
        is_label = not columns[key].is_ordered or (
            columns[key].scale == 1 and len(copied) >= 3 * len(distinct)
        )
        codes = copied if is_label else distinct
        counts = np.bincount(codes[codes[:, key] >= 0, key])
        if key in keys or key in tied or np.sum(counts == 1) > (1 - least) * counts.sum():
            continue
        allowed = _EXCEPTIONS_OF_NUMBERS if columns[key].is_ordered else _EXCEPTIONS
        allowed *= sizes[key] >= _WIDE
        follows = is_free.copy()
        # It must hold for most rows and for most values, of which 0, say, may have most rows.
        for most in (len(codes), max(_PAIRS_OF_A_VALUE, _PAIRS_OF_A_KEY // sizes[key])):
            n_different, expected = disagreements(codes, key, most)
            follows &= (expected >= _LEAST_EVIDENCE) & (n_different <= allowed * expected)
        follows[[key, *keys, *keys.values()]] = False
        keys |= dict.fromkeys(np.flatnonzero(follows).tolist(), key)
    return keys


def cuts(keys: dict[int, int], values: np.ndarray, column: Column, place: int) -> np.ndarray:
    """Edges that keep the values of a dependent apart, and those of a key that must be."""
    found = [np.zeros(0)]
    if column.is_ordered:
        others = [place] if place in keys else [j for j, key in keys.items() if key == place]
        for other in others:
            found += _around_runs(column.nearest(values[:, place]), values[:, other], column)
    return np.concatenate(found)


def _around_runs(cells: np.ndarray, others: np.ndarray, column: Column) -> Iterator[np.ndarray]:
    """The ends of each run of values of `cells` that go with one value of `others`."""
    filled = ~np.isnan(cells)
    distinct, first, counts = np.unique(cells[filled], return_index=True, return_counts=True)
    common = counts >= column.min_count
    distinct, partners = distinct[common], np.nan_to_num(others[filled][first[common]], nan=np.inf)
    changes = partners[1:] != partners[:-1]
    if len(distinct):
        yield distinct[np.r_[True, changes]]
        yield np.nextafter(distinct[np.r_[changes, True]], np.inf)
