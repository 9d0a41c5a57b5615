"""Orders between columns, and the sharp edge that tells a bound from a thin tail."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from skpsdd.tables.discover.rules.evidence import (
    CLAIM,
    LAW,
    Candidate,
    Table,
    beyond_chance,
    number,
    roundest,
)

_N_AT_EDGE = 100  # The values that are set against the next as many.
# Those at an edge may be spread this many times more thinly. That is 2.4 for a density that rises
# in a line from the edge, and about 6 for the tail of a normal distribution.
_THINNER = 2.5
_OUTSIDE = 10  # A value just outside an edge counts against so many just inside.
_MOST_CANDIDATES = 400


def sharp_edge(values: np.ndarray, n_allowed: int, step: float) -> tuple[float, float] | None:
    """Where a lower bound may lie, if `values` start abruptly after `n_allowed` exceptions at most.

    That is between a little below the least regular value, and that value.
    """
    values, n = np.sort(values), min(_N_AT_EDGE, len(values) // 4)
    if n < 5:
        return None
    n_allowed = min(n_allowed, len(values) // 4)
    width = max(values[n_allowed + n] - values[n_allowed], step)
    edges = np.unique(values[: n_allowed + 1])
    below, first, end = (np.searchsorted(values, edges + x * width) for x in (-1, 0, 1))
    best = np.argmax(end - first - _OUTSIDE * (first - below))
    start = first[best]
    edge, middle, last = values[[start, start + n, start + 2 * n]]
    half = max((middle - edge) / 2, step)
    outer, inner = np.searchsorted(values, [edge - half * 1.001, edge + half])
    if _OUTSIDE * (start - outer) > inner - start:
        return None
    n_at_edge = np.searchsorted(values, edge, "right") - start
    if middle - edge > _THINNER * max(last - middle, step) or (
        n_at_edge < 3 and middle - edge < n * step / 3
    ):
        return None
    room = 0 if n_at_edge >= 3 else 5 * (middle - edge) / n
    return max(edge - room, np.nextafter(values[start - 1], np.inf) if start else -np.inf), edge


def orders(table: Table) -> Iterator[Candidate]:
    """``a <= b``, and ``a + offset <= b`` where the rows crowd at that offset."""
    sample = table.sample
    places = table.quantities
    found = []
    for a, b in permutations((j for j in places if not table.columns[j].is_flag), 2):
        if table.axis(a) != table.axis(b):
            continue
        # A pair of zeros says nothing about the units, as of a garage's area and its cars.
        rows = ~np.isnan(sample[:, a] + sample[:, b]) & ((sample[:, a] != 0) | (sample[:, b] != 0))
        first, second = sample[rows, a], sample[rows, b]
        if len(first) < 2:
            continue
        gaps = second - first
        shuffled = np.roll(second, 1) - first
        n_allowed = min(table.allowed(len(sample)), len(gaps) // 4)
        edge = np.partition(gaps, n_allowed)[n_allowed]
        expected = np.sum(shuffled < edge)
        if expected >= 8:
            found.append((edge < 0, -expected, a, b))
    for *_, a, b in sorted(found)[:_MOST_CANDIDATES]:
        if any(_orders(table, sample, a, b)):
            yield from _orders(table, table.values, a, b)


def _orders(table: Table, values: np.ndarray, a: int, b: int) -> Iterator[Candidate]:
    first = values[:, a]
    second = values[:, b]
    n_tests = 2 * len(table.quantities) ** 2
    rows = ~np.isnan(first + second) & ((first != 0) | (second != 0))
    first = first[rows]
    second = second[rows]
    scales = [table.columns[j].scale for j in (a, b)]
    scale = max(scales) if all(scales) else 0
    gaps, shuffled = (
        np.rint(x * scale) / scale if scale else x
        for x in (second - first, np.roll(second, 1) - first)
    )
    n_allowed = table.allowed(len(values))
    offsets = [0.0]
    if scales[0] == scales[1] and (edge := sharp_edge(gaps, n_allowed, 1 / scale if scale else 0)):
        has_zeros = np.sum((values[:, [a, b]] == 0).all(axis=1)) > n_allowed
        offsets.insert(0, min(roundest(*edge), 0 if has_zeros else np.inf))
    for offset in offsets:
        n_broken = np.sum(gaps < offset)
        if n_broken <= n_allowed and beyond_chance(n_broken, np.sum(shuffled < offset), n_tests):
            is_strict = bool(scale) and offset == 1 / scale
            left, right = table.names[a], table.names[b]
            if offset < 0:
                right += f" + {number(-offset)}"
            elif offset > 0 and not is_strict:
                left += f" + {number(offset)}"
            trust = LAW if offset == 0 or is_strict else CLAIM
            yield Candidate(f"{left} {'<' if is_strict else '<='} {right}", trust=trust)
            if offset > 0 and n_broken == np.sum(gaps < 0):
                return  # The plain order would say less, at no gain.
