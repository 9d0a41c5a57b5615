"""Groups of bits that have a fixed number of ones."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from skpsdd.tables.discover.rules.equations import Relation, as_group
from skpsdd.tables.discover.rules.evidence import Table, beyond_chance

_N_SCREENED = 200  # Rows, on which all runs of neighbouring columns are tried.
_MAX_STEPS = 300  # Of the search for one-hot groups, from each column.

Group = tuple[tuple[int, ...], int]  # Columns, and their number of ones.


def groups(table: Table, exclusive: np.ndarray, relations: list[Relation]) -> list[Group]:
    """Those that the rows obey, of which none is a sum of multiples of the others."""
    found: list[Group] = []
    basis = np.zeros((0, len(table.columns)))
    is_constant = ~np.isin(range(len(table.columns)), table.places)
    n_columns = len(table.places)
    sources = [_runs(table), _one_hot(table, exclusive), filter(None, map(as_group, relations))]
    for number, source in enumerate(sources):
        for columns, count in source:
            vector = np.isin(range(len(table.columns)), columns) & ~is_constant
            rest = vector - basis.T @ (basis @ vector)
            size = vector.sum()
            log_n_sets = gammaln(n_columns + 1) - gammaln(size + 1) - gammaln(n_columns - size + 1)
            log_n_tests = 2 * math.log(n_columns) + log_n_sets * (number > 0)
            if rest @ rest > 1e-9 and _is_sure(table, columns, count, log_n_tests):
                basis = np.r_[basis, [rest / np.linalg.norm(rest)]]
                found.append((columns, count))
    return found


def _is_sure(table: Table, columns: tuple[int, ...], count: int, log_n_tests: float) -> bool:
    cells = table.values[:, columns]
    n_broken = _misses(cells, count).sum()
    if n_broken > table.allowed(len(cells)):
        return False
    rng = np.random.default_rng(0)
    shuffled = np.column_stack([rng.permutation(each) for each in cells[: len(table.sample)].T])
    share = min(_misses(shuffled, count).mean(), 0.99)
    is_no_accident = -math.log1p(-share) * (len(cells) - n_broken) > log_n_tests + 7
    return bool(is_no_accident and beyond_chance(n_broken, share * len(cells), 1))


def _misses(cells: np.ndarray, count: int) -> np.ndarray:
    """Whether each row has another number of ones, however its holes are filled."""
    least = np.nansum(cells, axis=1)
    n_holes = np.isnan(cells).sum(axis=1)
    return np.asarray((least > count) | (least + n_holes < count))


def _runs(table: Table) -> Iterator[Group]:
    """The shortest run from each column on. Columns of zeros at its ends belong to it."""
    cells = table.sample[:_N_SCREENED, : max(table.places) + 1]
    sums, holes = (
        np.cumsum(np.c_[np.zeros(len(cells)), x], axis=1) for x in (cells == 1, np.isnan(cells))
    )
    is_zero = (table.values == 0).all(axis=0)
    taken = 0
    is_blank = np.isnan(table.values).all(axis=0)
    for first in table.places:
        least = sums[:, first + 2 :] - sums[:, [first]]
        n_holes = holes[:, first + 2 :] - holes[:, [first]]
        counts = np.quantile(least, 0.8 if n_holes.any() else 0.5, axis=0, method="lower")
        n_broken = np.sum((least > counts) | (least + n_holes < counts), axis=0)
        fits = (n_broken <= table.allowed(len(cells))) & (counts > 0)
        fits &= np.cumsum(is_blank[first : cells.shape[1]])[1:] == 0
        if first < taken or not fits.any():
            continue
        count = int(counts[fits.argmax()])
        ends = first + 2 + np.flatnonzero(fits & (counts == count))
        totals = np.nancumsum(table.sample[:, first : ends[-1]], axis=1)[:, ends - first - 1]
        start = first
        end = int(ends[(totals == count).sum(axis=0).argmax()])
        # Rare columns at the start may have no 1 among the rows that were screened.
        if not _is_sure(table, tuple(range(start, end)), count, 0):
            continue
        while start > taken and is_zero[start - 1]:
            start -= 1
        while end < len(is_zero) and is_zero[end]:
            end += 1
        taken = end
        yield tuple(range(start, end)), count


def _one_hot(table: Table, exclusive: np.ndarray) -> Iterator[Group]:
    """Sets of columns that exclude each other and leave no row without a 1: exact covers."""

    def packed(matrix: np.ndarray) -> list[int]:
        rows = np.packbits(matrix, axis=1, bitorder="little")
        return [int.from_bytes(row.tobytes(), "little") for row in rows]

    possible = table.sample != 0
    rows_of = packed(possible.T)
    columns_of = packed(possible)
    mates = packed(exclusive)
    for first in table.places:
        uncovered = ((1 << len(possible)) - 1) & ~rows_of[first]
        stack: list[tuple] = [
            ((first,), mates[first] >> first << first, uncovered, table.allowed(len(possible)))
        ]
        for _ in range(_MAX_STEPS):
            if not stack:
                break
            chosen, free, uncovered, n_spare = stack.pop()
            options = 0
            while uncovered and n_spare >= 0 and not options:
                row = (uncovered & -uncovered).bit_length() - 1
                if not (options := columns_of[row] & free):
                    uncovered = uncovered & uncovered - 1
                    n_spare = n_spare - 1
            if not uncovered and n_spare >= 0 and len(chosen) > 1:
                yield tuple(sorted(chosen)), 1
            while options:
                column = options.bit_length() - 1
                options ^= 1 << column
                stack.append(
                    ((*chosen, column), free & mates[column], uncovered & ~rows_of[column], n_spare)
                )
