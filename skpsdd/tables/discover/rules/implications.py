"""Implications between categories, zeros, empty cells and thresholds."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skpsdd.tables.discover.rules.evidence import (
    CLAIM,
    EXCEPTIONS,
    GUESS,
    LAW,
    Candidate,
    Pairs,
    Table,
    beyond_chance,
    roundest,
)
from skpsdd.tables.discover.rules.orders import sharp_edge
from skpsdd.tables.domain.columns.base import Column

_MOST_VALUES = 25  # The commonest categories of a column, which can stand in an implication.
_LEAST_ROWS = 5  # Of a value, for it to be a condition.
_LEAST_EXPECTED = 4  # Rows that chance would give a category, for a list to exclude it.
_QUANTILES = (0.1, 0.3, 0.7, 0.9)  # Thresholds that are tried as conditions, and then made tight.
_IN_LINE = 0.95
_MOST_CANDIDATES = 600  # Of each kind.


class Literal(NamedTuple):
    """That a cell is between two values, or is empty if those are NaN; or the opposite."""

    place: int
    low: float
    high: float
    holds: bool = True

    def opposite(self) -> "Literal":
        return self._replace(holds=not self.holds)

    def truth(self, values: np.ndarray) -> np.ndarray:
        """False also where it is unknown."""
        cells = values[:, self.place]
        if np.isnan(self.low):
            return np.isnan(cells) == self.holds
        return (((self.low <= cells) & (cells <= self.high)) == self.holds) & ~np.isnan(cells)

    def text(self, table: Table) -> str:
        name = table.names[self.place]
        column = table.columns[self.place]
        if np.isnan(self.low):
            return f"empty({name})" if self.holds else f"not empty({name})"
        if column.is_flag:
            value = getattr(column, "categories", (0, 1))[int(self.low)]
            return name if bool(value) == self.holds else f"not {name}"
        text = table.literal(self.place, self.low)
        values = table.distinct(self.place)
        if self.low == self.high:
            if not self.holds and len(values) == 2:
                return f"{name} == {table.literal(self.place, values[values != self.low][0])}"
            return f"{name} {'==' if self.holds else '!='} {text}"
        if values[0] == 0 < self.low <= values[1]:
            return f"{name} {'>' if self.holds else '=='} 0"
        before = table.literal(self.place, _before(column, self.low))
        if len(before.rstrip("0")) < len(text.rstrip("0")):
            return f"{name} {'>' if self.holds else '<='} {before}"
        return f"{name} {'>=' if self.holds else '<'} {text}"


def _before(column: Column, value: float) -> float:
    """The point of the grid, or else the float, that is just below `value`."""
    if column.scale:
        return column.nearest(value - 1 / column.scale)
    return float(column.at_most(math.nextafter(value, -math.inf)))


def implications(table: Table) -> Iterator[Candidate]:
    cases = [case for place in table.places for case in _cases(table, place)]
    literals = [*cases, *(case.opposite() for case in cases)]
    truths = np.array([literal.truth(table.sample) for literal in literals]).reshape(
        len(literals), len(table.sample)
    )
    yield from _between_cases(table, literals, truths)
    yield from _bounds(table, literals, truths)


def _cases(table: Table, place: int) -> Iterator[Literal]:
    """A column's common categories, its zero, and its empty cells."""
    cells = table.sample[:, place]
    column = table.columns[place]
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if np.isnan(cells).sum() >= _LEAST_ROWS:
        yield Literal(place, np.nan, np.nan)
    common = np.argsort(-counts, kind="stable")[
        : _MOST_VALUES if len(values) > 2 else len(values) - 1
    ]
    for value in values[common[counts[common] >= _LEAST_ROWS]].tolist():
        if not column.is_ordered or value == 0 or len(values) <= 2:
            yield Literal(place, value, value)


def _between_cases(
    table: Table, literals: list[Literal], truths: np.ndarray
) -> Iterator[Candidate]:
    """From pairs of literals that are never true together."""
    n = len(literals) // 2
    (together, expected, strength) = Pairs.of(truths)
    owners = np.array([literal.place for literal in literals])
    is_rare = (together <= table.allowed(len(table.sample))) & (owners[:, None] != owners)
    never = is_rare & beyond_chance(together, strength, len(literals) ** 2 / 2)
    found = []
    for a, b in np.argwhere(np.triu(never)).tolist():
        first = literals[a]
        second = literals[b]
        weight = strength[a, b]
        if a < n and never[a + n, (b + n) % (2 * n)]:
            found.append(
                (-2 * weight, LAW, f"{first.text(table)} <-> {second.opposite().text(table)}")
            )
        found.append((-weight, CLAIM, f"{first.text(table)} -> {second.opposite().text(table)}"))
    # Several categories of one column that a literal excludes make one rule.
    unlikely = is_rare & (together <= EXCEPTIONS / 2 * expected) & (expected >= _LEAST_EXPECTED)
    for place in (j for j in table.places if not table.columns[j].is_ordered):
        of_place = [b for b in range(n) if owners[b] == place and not np.isnan(literals[b].low)]
        sums = [(x[:, of_place] * unlikely[:, of_place]).sum(axis=1) for x in (together, expected)]
        is_many = unlikely[:, of_place].sum(axis=1) > 1
        for a in np.flatnonzero(
            is_many & beyond_chance(sums[0], sums[1], 100 * len(literals) ** 2)
        ).tolist():
            excluded = [literals[b].low for b in of_place if unlikely[a, b]]
            found.append(
                (
                    -sums[1][a],
                    CLAIM,
                    f"{literals[a].text(table)} -> {_none_of(table, place, excluded)}",
                )
            )
    return (Candidate(text, trust=trust) for _, trust, text in sorted(found)[:_MOST_CANDIDATES])


def _none_of(table: Table, place: int, excluded: list[float]) -> str:
    """The shorter of the two lists."""
    rest = [x for x in range(int(table.columns[place].limits[1])) if x not in excluded]
    op, values = ("in", rest) if len(rest) <= len(excluded) else ("not in", sorted(excluded))
    texts = [table.literal(place, value) for value in values]
    return f"{table.names[place]} " + (
        f"== {texts[0]}" if len(texts) == 1 else f"{op} [{', '.join(texts)}]"
    )


def _bounds(table: Table, literals: list[Literal], truths: np.ndarray) -> Iterator[Candidate]:
    """Literals under which a column keeps to one side of a threshold."""
    sample = table.sample
    found = []
    places = [j for j in table.quantities if not table.columns[j].is_flag]
    guesses = [
        Literal(j, np.nanquantile(sample[:, j], q, method="higher"), np.inf, q > 0.5)
        for j in places
        if not np.isnan(sample[:, j]).all()
        for q in _QUANTILES
    ]
    literals = [*literals, *guesses]
    truths = np.vstack([truths, *(guess.truth(sample) for guess in guesses)]).T
    for place in places:
        order = np.argsort(sample[:, place], kind="stable")[: np.sum(~np.isnan(sample[:, place]))]
        for sign in (1, -1) if len(order) else ():
            cells = sign * sample[order[::sign], place]
            seen = np.cumsum(truths[order[::sign]], 0, np.int16)
            n_allowed = np.minimum(table.allowed(len(sample)), seen[-1] // 20)
            n_below = np.searchsorted(
                cells, cells[np.minimum((seen <= n_allowed).sum(axis=0), len(cells) - 1)]
            )
            expected = n_below * (seen[-1] / len(cells))
            n_broken = np.where(n_below > 0, seen[n_below - 1, np.arange(len(literals))], 0)
            for a in np.flatnonzero(
                beyond_chance(n_broken, expected, 2 * len(literals) * len(places))
            ):
                if literals[a].place != place:
                    is_guess = literals[a].high == np.inf
                    found.append((is_guess, -expected[a], a, place, sign))
    for is_guess in (False, True):
        best = sorted(each for each in found if each[0] == is_guess)[:_MOST_CANDIDATES]
        yield from filter(None, (_bound(table, literals[a], j, sign) for *_, a, j, sign in best))


def _bound(table: Table, condition: Literal, place: int, sign: int) -> Candidate | None:
    """That the column is at least (`sign` 1) or at most a threshold, if that is an edge."""
    is_guess = condition.high == np.inf
    if not is_guess and (cut := _separating(table, condition, place, sign)):
        return (
            Candidate(f"{cut.text(table)} <-> {condition.text(table)}") if condition.holds else None
        )
    if is_guess and _go_together(table.sample[:, [condition.place, place]]):
        return None
    if (bound := _edge(table, condition, place, sign)) is None:
        return None
    if not is_guess:
        return Candidate(f"{condition.text(table)} -> {bound.text(table)}", trust=CLAIM)
    tight = _edge(table, bound.opposite(), condition.place, -1 if condition.holds else 1)
    return tight and Candidate(
        f"{tight.opposite().text(table)} -> {bound.text(table)}", trust=GUESS
    )


def _go_together(pairs: np.ndarray) -> bool:
    """Whether two columns rank the rows nearly alike, so that any threshold implies another."""
    ranks = np.argsort(np.argsort(pairs[~np.isnan(pairs).any(axis=1)][:500], axis=0), axis=0)
    return bool(abs(np.asarray(np.corrcoef(ranks.T))[0, 1]) > _IN_LINE)


def _edge(table: Table, condition: Literal, place: int, sign: int) -> Literal | None:
    scale = table.columns[place].scale
    step = 1 / scale if scale else 0
    low = 0.0
    high = 0.0
    for values in table.in_turn:
        cells = sign * values[condition.truth(values), place]
        cells = cells[~np.isnan(cells)]
        n_allowed = min(table.allowed(len(values)), len(cells) // 10)
        if not (edge := sharp_edge(cells, n_allowed, step)):
            return None
        low, high = edge
    return _threshold(table, place, sign, min(low, np.nextafter(high - step, np.inf)), high)


def _separating(table: Table, condition: Literal, place: int, sign: int) -> Literal | None:
    """The threshold that holds exactly where the condition does, if there is one."""
    for values in table.in_turn:
        inside, outside = (
            np.sort(sign * values[each.truth(values) & ~np.isnan(values[:, place]), place])
            for each in (condition, condition.opposite())
        )
        cuts = np.unique(inside[: table.allowed(len(values)) + 1])
        errors = np.searchsorted(inside, cuts) + len(outside) - np.searchsorted(outside, cuts)
        if errors.min() > min(table.allowed(len(values)), min(len(inside), len(outside)) // 5):
            return None
    cut = cuts[errors.argmin()]
    if not (outside < cut).any():
        return None
    return _threshold(table, place, sign, np.nextafter(outside[outside < cut][-1], np.inf), cut)


def _threshold(table: Table, place: int, sign: int, low: float, high: float) -> Literal:
    """That `sign` times the cell is at least a round number from `low` to `high`."""
    column = table.columns[place]
    if sign < 0:  # As "below", which is the opposite of "at least".
        low, high = np.nextafter(-high, np.inf), np.nextafter(-low, np.inf)
    if column.scale:
        low = column.at_least(low)
        high = max(column.at_most(high) if sign < 0 else high, low)
    return Literal(place, float(column.at_least(roundest(low, high))), np.inf, sign > 0)
