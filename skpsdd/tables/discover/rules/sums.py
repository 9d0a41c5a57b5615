"""Columns that add up to others, found by matching their sums row by row.

A regression needs rows that are right and complete in all its columns. This needs only a few that
are so in the equation's own, however dirty, full of holes or correlated the rest may be.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from skpsdd.base.floats import ALIKE
from skpsdd.tables.discover.rules.evidence import Table

_N_ROWS, _LEAST_VOTES = 60, 4  # Rows in which sums are matched; and those in which they must.
_MOST_SUMS = 12_000  # For each row. Fewer columns allow more terms on a side.
_MOST_TERMS = 6
_MOST_EQUAL = 4  # More sums with one value in a row are a small number's, and say nothing.
_MOST_TRIED = 300
_LEAST_ROWS = 12  # Distinct ones, in which an equation must hold.


def sums(table: Table, places: Sequence[int]) -> Iterator[dict[int, int]]:
    """Equations among `places` as the sign of each column. None follows from the earlier ones."""
    sides = _sides(places)
    if len(sides) < 2:
        return
    matrix = np.zeros((len(sides), len(table.columns)))
    for row, side in zip(matrix, sides, strict=True):
        row[list(side)] = 1
    votes: Counter[tuple[int, int]] = Counter()
    # Rows with few zeros and holes have the most to say.
    is_telling = np.abs(table.sample[:, places]) > 0
    for row in table.sample[np.argsort(-is_telling.sum(axis=1), kind="stable")[:_N_ROWS]]:
        votes.update(_matches(matrix @ np.nan_to_num(row), matrix @ ~(np.abs(row) > 0) == 0))
    pairs = [pair for pair, n in votes.items() if n >= _LEAST_VOTES]
    pairs = [(a, b) for a, b in pairs if set(sides[a]).isdisjoint(sides[b])]
    pairs.sort(key=lambda pair: (len(sides[pair[0]]) + len(sides[pair[1]]), -votes[pair], pair))
    found = np.zeros((0, len(table.columns)))
    for a, b in pairs[:_MOST_TRIED]:
        signs = matrix[a] - matrix[b]
        if np.linalg.matrix_rank(more := np.r_[found, [signs]]) > len(found) and _holds(
            table, signs
        ):
            found = more
            yield {j: int(signs[j]) for j in np.flatnonzero(signs).tolist()}


def _sides(places: Sequence[int]) -> list[tuple[int, ...]]:
    sides: list[tuple[int, ...]] = []
    for n in range(1, _MOST_TERMS + 1):
        if len(sides) + math.comb(len(places), n) > _MOST_SUMS:
            break
        sides += combinations(places, n)
    return sides


def _matches(totals: np.ndarray, is_known: np.ndarray) -> Iterator[tuple[int, int]]:
    """The pairs of sums that are equal."""
    order = np.flatnonzero(is_known)
    order = order[np.argsort(totals[order], kind="stable")]
    is_new = ~np.isclose(totals[order[1:]], totals[order[:-1]], ALIKE, 0)
    starts = np.flatnonzero(np.r_[True, is_new, True])
    sizes = np.diff(starts)
    for first, size in np.c_[starts[:-1], sizes][(sizes > 1) & (sizes <= _MOST_EQUAL)].tolist():
        yield from combinations(sorted(order[first : first + size].tolist()), 2)


def _holds(table: Table, signs: np.ndarray) -> bool:
    """Whether few enough rows break it, and far more obey it."""
    terms = table.sample[:, signs != 0] * signs[signs != 0]
    terms = terms[~np.isnan(terms).any(axis=1)]
    is_right = np.abs(terms.sum(axis=1)) <= ALIKE * np.abs(terms).sum(axis=1)
    n_telling = len(np.unique(terms[is_right], axis=0))
    n_wrong = np.sum(~is_right)
    return bool(
        n_wrong <= min(table.allowed(len(table.sample)), n_telling) and n_telling >= _LEAST_ROWS
    )
