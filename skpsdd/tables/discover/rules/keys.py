"""Columns that determine others, as lists of pairs."""

from collections.abc import Iterator

import numpy as np

from skpsdd.tables.discover.dependents import disagreements
from skpsdd.tables.discover.rules.evidence import EXCEPTIONS, Candidate, Table, beyond_chance

_MOST_PAIRS, _MOST_PAIRS_OF_NUMBERS = 1_000, 200
_MOST_STATES = 90_000  # Keys times partners. More are slow to fit, and then refused.
_FEW_NEW = 0.002  # Where more rows have a key of their own, the rule lets new keys pass.
_LEAST_RECURRING = 0.8  # The share of the rows whose key must occur again.
_MOST_CANDIDATES = 300


def pair_lists(table: Table) -> Iterator[Candidate]:
    sample = table.sample[:, table.places]
    places = table.places
    codes = np.column_stack([np.unique(cells, return_inverse=True)[1] for cells in sample.T])
    codes[np.isnan(sample)] = -1
    found = []
    for key, cells in enumerate(codes.T):
        counts = np.bincount(cells[cells >= 0], minlength=1)
        most = _MOST_PAIRS_OF_NUMBERS if table.columns[places[key]].is_ordered else _MOST_PAIRS
        if (
            not 2 < len(counts) <= most
            or np.sum(counts[counts > 1]) < _LEAST_RECURRING * counts.sum()
        ):
            continue
        n_different, expected = disagreements(codes, key, len(codes))
        # An exception spoils two pairs of neighbours.
        is_rare = n_different <= 2 * table.allowed(len(codes))
        holds = is_rare & beyond_chance(n_different, expected, len(places) ** 2)
        n_different, expected = disagreements(codes, key, 5)
        holds &= n_different <= EXCEPTIONS * expected
        found += [(len(counts), places[key], places[j]) for j in np.flatnonzero(holds) if j != key]
    for _, key, dependent in sorted(found)[:_MOST_CANDIDATES]:
        if text := _listed(table, key, dependent):
            yield Candidate(text, is_list=True)


def _listed(table: Table, key: int, dependent: int) -> str | None:
    """Each key with its commonest partner."""
    cells = table.values[:, [key, dependent]]
    keys, n_rows = np.unique(cells[~np.isnan(cells[:, 0]), 0], return_counts=True)
    both = cells[~np.isnan(cells).any(axis=1)]
    pairs, counts = np.unique(both[:, 0] + 1j * both[:, 1], return_counts=True)
    order = np.lexsort([-counts, pairs.real])
    best = order[np.unique(pairs.real[order], return_index=True)[1]]
    pairs = pairs[best]
    counts = counts[best]
    n_spare = table.allowed(len(cells)) - (len(both) - counts.sum())
    recurs = counts > 1
    n_unlisted = n_rows.sum() - n_rows[np.isin(keys, pairs.real[recurs])].sum()
    is_closed = n_unlisted <= n_spare  # The keys that do not recur are exceptions too.
    if not is_closed and n_unlisted <= _FEW_NEW * len(cells) and len(pairs) == len(keys):
        is_closed = True
        recurs = counts > 0
    pairs = pairs[recurs if is_closed or table.tolerance else counts > 0]
    n_partners = len(np.unique(pairs.imag))
    if n_spare < 0 or n_partners < 2 or len(pairs) * n_partners > _MOST_STATES:
        return None
    n_runs = np.count_nonzero(np.diff(pairs.imag)) + 1
    if table.columns[key].is_ordered and n_runs == n_partners < len(pairs) / 2:
        return None  # Bands of a number read better as thresholds.
    firsts = [table.literal(key, x) for x in pairs.real]
    seconds = (table.literal(dependent, x) for x in pairs.imag)
    listed = ", ".join(f"({a}, {b})" for a, b in zip(firsts, seconds, strict=True))
    text = f"({table.names[key]}, {table.names[dependent]}) in [{listed}]"
    return text if is_closed else f"{table.names[key]} in [{', '.join(firsts)}] -> {text}"
