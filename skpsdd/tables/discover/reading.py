"""From a table and an estimator's arguments to typed columns, rules, and values."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from skpsdd.data.census import Census
from skpsdd.data.typed.reading import read_column
from skpsdd.data.weights import Observations, table_observations
from skpsdd.logic.language.soft import softened
from skpsdd.tables.discover.blanks import warn_of_mostly_blank, with_blanks
from skpsdd.tables.discover.columns import MAX_CATEGORIES, too_many, with_strays
from skpsdd.tables.discover.rare import forgetting
from skpsdd.tables.discover.typing import Typing, infer_schema
from skpsdd.tables.domain.columns.categories import Categories
from skpsdd.tables.domain.columns.identifiers import Identifiers
from skpsdd.tables.domain.columns.numbers import Numbers
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.masks import Mask
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.rules.atoms import Combination, Formula, violations
from skpsdd.tables.domain.rules.reading import Reader
from skpsdd.tables.domain.rules.texts import names_in, rule_texts
from skpsdd.tables.domain.rules.translation import thresholds
from skpsdd.tables.domain.validity import with_blanks_open


class Arguments(NamedTuple):
    """What the user says about a table."""

    constraint: Any
    typing: Typing
    empty: Any
    min_count: int | None  # None if the model is to know every value, and only samples hide any.
    softens: bool = False  # Whether a rule that rows break is taken for a soft one.

    @property
    def empty_by_rules(self) -> bool:
        return isinstance(self.empty, str) and self.empty == "by_rules"


class Reading(NamedTuple):
    schema: Schema
    rules: list[Formula]
    values: np.ndarray
    keys: np.ndarray  # See `Census`.
    arguments: Arguments
    given: frozenset[int] = frozenset()  # Columns that every draw is given; see `Transition`.
    masks: list[Mask] | None = None  # Of the categories, if the schema has its stand-ins already.

    def observed(self) -> Observed:
        """The rows as rules judge them, before there are bins to settle what blanks mean."""
        rows = self.schema.observed(self.values)
        return with_blanks_open(self.rules, rows) if self.arguments.empty_by_rules else rows

    def softened(self, chosen: Any) -> "Reading":
        return self._replace(rules=softened_where(self.rules, chosen))


def softened_where(rules: list[Formula], chosen: Any) -> list[Formula]:
    """With the flagged ones made soft."""
    pairs = zip(rules, chosen, strict=True)
    return [Formula(softened(rule.tree), rule.text) if flag else rule for rule, flag in pairs]


def read(table: Any, names: list[str], weights: np.ndarray, arguments: Arguments) -> Reading:
    """Type the columns and read the rules, as far as the rows that have any weight show them."""
    texts = rule_texts(arguments.constraint)
    used = weights > 0
    together = list(map(names_in, texts))
    schema, values = infer_schema(table, names, arguments.typing, weights, together)
    values[~used] = np.nan
    keys = _repeating_keys(table, schema, weights)
    census = Census.public(weights)
    if (min_count := arguments.min_count or 1) > 1:
        people = np.minimum(observations_in(schema, values, weights).people, 1)
        census = Census(weights, people, keys, min_count)
        schema, values = forgetting(schema, values, census, texts)
    for column in schema.categorical.values():
        if len(column.categories) > MAX_CATEGORIES:
            raise ValueError(too_many(column))
    schema = with_blanks(schema, values, used, texts, arguments.empty)
    schema = _suiting_rules(schema, values, texts)

    @cache
    def combination(places: tuple[int, ...]) -> Combination:
        for j in (j for j in places if schema.columns[j].is_ordered):
            if not census.of(values[:, j]).is_common.all():
                raise ValueError(
                    f"combinations would keep the values of {schema.names[j]!r} that fewer than "
                    "min_count people have. List the column in categorical, which pools them."
                )
        return Combination.seen_in(places, schema, values[used])

    rules = list(map(Reader(schema, combination).formula, texts))
    if isinstance(arguments.empty, str):  # A list says what the blanks of every column mean.
        warn_of_mostly_blank(schema, rules, values)
    reading = Reading(schema, rules, values, keys, arguments)
    if arguments.softens:
        return reading.softened(violations(rules, *reading.observed().take(used)).any(axis=0))
    return reading


def observations_in(schema: Schema, values: np.ndarray, weights: np.ndarray) -> Observations:
    """How much evidence the rows are."""
    scales = [(column.scale or np.inf) if column.is_ordered else 0 for column in schema.columns]
    return table_observations(values, weights, np.array(scales))


def _repeating_keys(table: Any, schema: Schema, weights: np.ndarray) -> np.ndarray:
    """A number for each row, in each column of identifiers that several rows or repeats share."""
    found = []
    for place, column in enumerate(schema.columns):
        if isinstance(column, Identifiers):
            cells = read_column(table, place, column.name).values
            numbers = np.unique(cells, return_inverse=True, equal_nan=False)[1]
            if np.bincount(numbers, weights).max() > 1:
                found.append(numbers)
    return np.array(found, np.int64).reshape(-1, len(weights)).T


def _suiting_rules(schema: Schema, values: np.ndarray, texts: list[str]) -> Schema:
    """With the categories that rules list, and a finer grid wherever one names a stray value."""
    reader = Reader(schema, lambda places: Combination.seen_in(places, schema, values[:0]))
    atoms = [atom for text in texts for atom in reader.formula(text).atoms]
    listed = {j for atom in atoms if isinstance(atom, Combination) for j in atom.columns}
    finer = {}
    for place, (column, cells) in enumerate(zip(schema.columns, values.T, strict=True)):
        if isinstance(column, Categories):  # "Any other" stays the last.
            cells[cells == column.limits[1]] = reader.schema.columns[place].limits[1]
        elif isinstance(column, Numbers):
            strays = cells[np.abs(column.nearest(cells) - cells) > 0]
            if (np.isin(strays, thresholds(atoms, place)) | (place in listed)).any():
                finer[place] = with_strays(column, cells)
    return reader.schema.having(finer)
