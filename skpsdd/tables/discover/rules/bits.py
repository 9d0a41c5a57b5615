"""The rules of rows of bits: counts, implications and exclusions."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from skpsdd.data.cells import MISSING
from skpsdd.logic import queries
from skpsdd.logic.backend import TooLarge
from skpsdd.logic.language.parser import parse
from skpsdd.logic.language.resolve import Resolver
from skpsdd.logic.rules import RuleSet
from skpsdd.tables.discover.rules.counts import groups
from skpsdd.tables.discover.rules.equations import as_candidate, as_group, relations
from skpsdd.tables.discover.rules.evidence import EXCEPTIONS, Pairs, Table, beyond_chance

MOST_REGRESSED = 500  # Columns, up to which counts are found whose columns are not neighbours.
_MOST_RULES = 55
_MOST_NODES, _MOST_REFUSALS = 4_000, 5  # That rules on pairs may add to the diagram of the counts.
_MOST_TERMS = 6  # Of an equation that is no count.
_MOST_PAIRS = 5_000
_FOR_IMPLICATIONS = 50  # Times likelier by chance than other rules, that one may be.


class _Clash(NamedTuple):
    """Two columns, and values that they never have together."""

    first: int
    second: int
    values: tuple[int, int]


def as_bits(table: Table) -> Table:
    """The flags of a table as 0 and 1, with all other columns empty."""
    values = np.full(table.values.shape, np.nan, order="F")
    for place, column in enumerate(table.columns):
        if column.is_flag:  # The order of False and True is the dtype's.
            first = float(getattr(column, "categories", [0])[0])
            values[:, place] = np.abs(table.values[:, place] - first)
    places = [j for j in table.places if len(np.intersect1d(values[:, j], (0, 1))) == 2]
    return Table(table.columns, values, table.tolerance, places)


def count_rules(table: Table) -> list[str]:
    """The counts alone."""
    if len(table.places) < 3:
        return []
    return _counts(table, _clashes(table)[1], relations(table, table.places))


def _counts(table: Table, exclusive: np.ndarray, found: list) -> list[str]:
    pairs = groups(table, exclusive, found)
    return [f"exactly({n}, {_names(table, columns)})" for columns, n in pairs]


def bit_rules(table: Table) -> list[str]:
    """Counts first, and then the rules on pairs that chance would break most often."""
    if len(table.places) < 2:
        return []
    clashes, exclusive = _clashes(table)
    found = relations(table, table.places) if len(table.places) <= MOST_REGRESSED else []
    chooser = _Chooser(table)
    counts = _counts(table, exclusive, found)
    if counts and not chooser.add(counts, math.inf):
        for text in counts:
            chooser.add([text], math.inf)
    most_nodes = chooser.rules.n_nodes + _MOST_NODES
    n_refusals = 0
    while n_refusals < _MOST_REFUSALS and len(chooser.texts) < max(_MOST_RULES, len(counts)):
        if not (clashes := chooser.still_possible(clashes)):
            break
        text, used = _merged(table, clashes)
        n_refusals += not chooser.add([text], most_nodes)
        clashes = [clash for clash in clashes if clash not in used]
    for relation in found:
        is_short = len(relation) <= _MOST_TERMS + 1 and not as_group(relation)
        if is_short and len(chooser.texts) < _MOST_RULES and _is_common(table, relation):
            chooser.add([as_candidate(table, relation).text], most_nodes)
    return chooser.pruned()


def _is_common(table: Table, relation: dict) -> bool:
    """Whether every column of an equation has enough of both values to bear it out."""
    cells = table.sample[:, [j for j in relation if j is not None]]
    rarest = min((cells == value).sum(axis=0).min() for value in (0, 1))
    return bool(beyond_chance(0, rarest / 2, len(table.places) ** 2))


def _clashes(table: Table) -> tuple[list[_Clash], np.ndarray]:
    """The pairs that are beyond chance, best first; and all pairs that are hardly ever both 1."""
    places = np.array(table.places)
    n = len(table.places)
    cells = table.values[: 4 * len(table.sample), places]
    together, expected, strength = Pairs.of(np.vstack([cells.T == 0, cells.T == 1]))
    is_rare = (together <= table.allowed(len(cells))) & (together <= EXCEPTIONS * expected)
    is_rare &= np.tile(~np.eye(n, dtype=np.bool_), (2, 2))
    exclusive = np.zeros((len(table.columns),) * 2, np.bool_)
    exclusive[np.ix_(places, places)] = is_rare[n:, n:]
    a, b = np.nonzero(np.triu(is_rare))
    is_pure = together[a, b] <= EXCEPTIONS / 4 * expected[a, b]
    # Two rare labels often miss each other by luck. A rare one seldom lies within another so.
    n_tests = 2 * n**2 / np.where((a < n) == (b < n), 1, _FOR_IMPLICATIONS)
    sure = np.flatnonzero(beyond_chance(together[a, b], strength[a, b], n_tests) & is_pure)
    best = sure[np.argsort(-strength[a, b][sure], kind="stable")][:_MOST_PAIRS]
    pairs = zip(a[best].tolist(), b[best].tolist(), strict=True)
    return [
        _Clash(table.places[i % n], table.places[j % n], (i // n, j // n)) for i, j in pairs
    ], exclusive


def _merged(table: Table, clashes: list[_Clash]) -> tuple[str, set[_Clash]]:
    """One rule for the first clash and those like it; and all the clashes that it covers."""
    (first, second, values) = clashes[0]
    names = table.names
    if values == (0, 0):
        return f"{names[first]} | {names[second]}", {clashes[0]}
    if values == (0, 1):
        implied = {(clash.second, clash.first) for clash in clashes if clash.values == values}
        if (first, second) in implied:
            return f"{names[first]} <-> {names[second]}", {clashes[0]}
        below = {child for child, parent in implied if parent == first}
        # A grandchild needs no rule of its own.
        below -= {a for a, b in implied if b in below and (b, a) not in implied}
        children = " | ".join(names[j] for j in sorted(below or [second]))
        return f"{children} -> {names[first]}", {
            _Clash(first, j, values) for j in below or [second]
        }
    pairs = {(clash.first, clash.second): clash for clash in clashes if clash.values == values}
    clique = [first, second]
    for column in dict.fromkeys(j for pair in pairs for j in pair):
        if all((min(column, j), max(column, j)) in pairs for j in clique):
            clique.append(column)
    used = {clash for pair, clash in pairs.items() if set(pair) <= set(clique)}
    return f"atmost(1, {_names(table, sorted(clique))})", used


def _names(table: Table, columns: Sequence[int]) -> str:
    """The arguments of a count, with a range for each run of neighbours."""

    def parts() -> Iterator[str]:
        for _, pairs in groupby(enumerate(columns), lambda pair: pair[1] - pair[0]):
            names = [table.names[column] for _, column in pairs]
            yield from [f"{names[0]}..{names[-1]}"] if len(names) > 3 else names

    return ", ".join(parts())


class _Chooser:
    """The rules so far, compiled, which tells exactly what follows from them."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.features = [column.name for column in table.columns]
        self.cells = np.nan_to_num(table.values, nan=MISSING).astype(np.int8)
        self.texts: list[str] = []
        self.rules = self._compiled([])

    def _compiled(self, texts: list[str]) -> RuleSet:
        trees = list(map(Resolver(self.features).resolve, map(parse, texts)))
        return RuleSet.compile(trees, texts, self.features)

    def _count(self, rules: RuleSet) -> int:
        return queries.count(rules.diagram, np.full(len(self.features), MISSING, np.int8))

    def add(self, texts: list[str], most_nodes: float) -> bool:
        """Take the rules, if they are new, fit, and are obeyed."""
        try:
            rules = self._compiled([*self.texts, *texts])
        except TooLarge:
            return False
        n_allowed = self.table.allowed(len(self.cells))
        if self.table.tolerance:
            is_obeyed = (
                rules.violations(self.cells)[:, len(self.texts) :].sum(axis=0).max() <= n_allowed
            )
        else:
            is_obeyed = rules.allows(self.cells).all()
        if (
            not is_obeyed
            or rules.n_nodes > most_nodes
            or self._count(rules) == self._count(self.rules)
        ):
            return False
        self.texts = [*self.texts, *texts]
        self.rules = rules
        return True

    def still_possible(self, clashes: list[_Clash]) -> list[_Clash]:
        cells = np.full((len(clashes), len(self.features)), MISSING, np.int8)
        for row, (first, second, values) in zip(cells, clashes, strict=True):
            row[[first, second]] = values
        return [
            clash for clash, fits in zip(clashes, self.rules.allows(cells), strict=True) if fits
        ]

    def pruned(self) -> list[str]:
        """The texts, without those that follow from the others."""
        texts = self.texts
        count = self._count(self.rules)
        for text in self.texts[::-1]:
            others = [other for other in texts if other != text]
            try:
                if self._count(self._compiled(others)) == count:
                    texts = others
            except TooLarge:
                continue
        return texts
