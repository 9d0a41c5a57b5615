"""From a table and an estimator's arguments to the rows of bins that are learnt from."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import listed, shorten
from skpsdd.data.repeats import warn_if_inflated
from skpsdd.exceptions import DataWarning
from skpsdd.structure.network.growing import Problem
from skpsdd.structure.network.lookups import Lookup
from skpsdd.tables.columns.identifiers import Identifiers
from skpsdd.tables.columns.numbers import Numbers
from skpsdd.tables.columns.schema import Schema, Typing, infer_schema
from skpsdd.tables.dependents import find_keys
from skpsdd.tables.rows.regions import Regions, hopeless
from skpsdd.tables.rows.validity import (
    describe_broken,
    describe_lost,
    settle_blanks,
    warn_of_empty_rows,
    with_blanks_open,
)
from skpsdd.tables.rules.atoms import Combination, Formula, Tie
from skpsdd.tables.rules.reading import Reader, constants_in, named_as_empty, rule_texts
from skpsdd.tables.rules.translation import thresholds
from skpsdd.tables.space import Space, emptiable, violations

# Points of its grid for each value of a column, above which few recur by chance.
_ROOM_TO_DIFFER = 3


class Tally(NamedTuple):
    """What a model learnt from."""

    counts: np.ndarray  # The weight of the rows in each bin.
    guessed: np.ndarray  # For each column, the share of its cells that were completions.


class Training(NamedTuple):
    space: Space
    problem: Problem
    codes: np.ndarray
    weights: np.ndarray  # 0 for a row that was dropped.
    tally: Tally


class Reading(NamedTuple):
    schema: Schema
    rules: list[Formula]
    values: np.ndarray
    empty_by_rules: bool


def read(
    table: Any, names: list[str], weights: np.ndarray, constraint: Any, typing: Typing, empty: Any
) -> Reading:
    """Type the columns and read the rules, as far as the rows that have any weight show them."""
    texts, used = rule_texts(constraint), weights > 0
    schema = infer_schema(table, names, typing, weights, constants_in(texts))
    values = schema.read(table)
    values[~used] = np.nan
    _mark_empty(schema, empty, named_as_empty(texts), np.isnan(values).all(axis=0))
    if isinstance(empty, str) and empty == "value":
        warn_of_empty_rows(schema, values, used[:, None], "Samples will have such rows too.")

    @cache
    def combination(places: tuple[int, ...]) -> Combination:
        _check_common(schema, places, values[used])
        return Combination.seen_in(places, emptiable(schema, places), values[used])

    rules = list(map(Reader(schema, combination).formula, texts))
    if _take_in_strays(schema, rules, values):
        rules = list(map(Reader(schema, combination).formula, texts))
    return Reading(schema, rules, values, isinstance(empty, str) and empty == "by_rules")


def prepare(reading: Reading, weights: np.ndarray, report: Callable[[str, str], None]) -> Training:
    """Deal with the rows that break the rules, and bin the rest.

    `report` gets the message about those rows, and one about what is lost with them.
    """
    (schema, rules, values, empty_by_rules), used = reading, weights > 0
    # Under "by_rules", what each blank means is settled once there are bins to reason with.
    values = with_blanks_open(rules, values) if empty_by_rules else values.copy()
    by_rule = violations(rules, values)
    broken = by_rule.any(axis=1) & used
    if (broken == used).all():
        raise _contradiction(rules, by_rule[used], describe_broken(rules, values, broken))
    valid = used & ~broken
    tied = {j for rule in rules for tie in rule.atoms if isinstance(tie, Tie) for j in tie.columns}
    keys = find_keys(values[valid], weights[valid], schema.columns, tied)
    space = Space.fit(schema, rules, values[valid], weights[valid], empty_by_rules, keys)
    if space.support is None:
        raise _contradiction(rules, by_rule[used], "")
    values[used] = settle_blanks(space, values[used])
    broken[used & ~broken] = hopeless(space, values[used & ~broken])
    if broken.any():
        message = describe_broken(rules, values, broken)
        if (broken == used).all():
            raise _contradiction(rules, by_rule[used], message)
        report(message, describe_lost(space, values, used & ~broken, broken))
    weights = weights * ~broken
    _check_repeats(schema, values[weights > 0], weights[weights > 0])
    codes = _deduced_codes(space, values, weights > 0)
    counts = [
        np.bincount(cells[cells >= 0], weights[cells >= 0], size)
        for cells, size in zip(codes.T, space.layout.sizes, strict=True)
    ]
    sizes = space.layout.sizes
    lookups = {
        j: Lookup.fit(key, codes[:, [key, j]], weights, (sizes[key], sizes[j]))
        for j, key in keys.items()
    }
    problem = space.problem(np.concatenate(counts))._replace(lookups=lookups)
    guessed = 1 - np.array([each.sum() for each in counts]) / weights.sum()
    guessed[list(keys)] = 0  # A look-up learns from observed cells alone.
    return Training(space, problem, codes, weights, Tally(np.concatenate(counts), guessed))


def _mark_empty(schema: Schema, empty: Any, named: set[str], is_blank: np.ndarray) -> None:
    """Say in which columns an empty cell means "does not apply"."""
    if isinstance(empty, str):
        chosen = set(range(len(schema.columns)) if empty == "value" else ())
    else:
        chosen = {schema.place(key, "empty") for key in empty}
    chosen |= {place for place, name in enumerate(schema.names) if name in named}
    if blank := [schema.names[place] for place in np.flatnonzero(is_blank) if place not in chosen]:
        warn(f"No row has a value in {listed(blank)}, which stays empty.", DataWarning)
    for place, column in enumerate(schema.columns):
        is_modelled = not isinstance(column, Identifiers)
        column.may_be_empty = is_modelled and (place in chosen or bool(is_blank[place]))


def _check_common(schema: Schema, places: Sequence[int], values: np.ndarray) -> None:
    """Refuse combinations that would keep a number which `min_count` is to hide."""
    for column, cells in ((schema.columns[j], values[:, j]) for j in places):
        counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
        if column.is_ordered and (counts < column.min_count).any():
            raise ValueError(
                f"combinations would keep the values of {column.name!r} that fewer than min_count "
                "rows have. List the column in categorical, which pools them."
            )


def _take_in_strays(schema: Schema, rules: Sequence[Formula], values: np.ndarray) -> bool:
    """Refine the grid of each column in which a rule singles out a stray value. Whether any is."""
    atoms, changed = [atom for rule in rules for atom in rule.atoms], False
    for place, (column, cells) in enumerate(zip(schema.columns, values.T, strict=True)):
        if isinstance(column, Numbers):
            strays = cells[np.abs(column.nearest(cells) - cells) > 0]
            if np.isin(strays, thresholds(atoms, place)).any():
                column.take_in(cells)
                changed = True
    return changed


def _deduced_codes(space: Space, values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The bins of the rows, with those of unobserved cells that ties leave no choice in."""
    codes, layout = space.codes(values), space.layout
    tied = space.tied_columns
    rows = np.flatnonzero(kept & (codes[:, tied] < 0).any(axis=1))
    for block in layout.blocks(len(rows)):
        regions = Regions.of_rows(space, values[rows[block]])
        regions.narrow()
        for place in [*tied, *space.switches.values()]:
            bins = regions.allowed_bins(place)
            codes[rows[block], place] = np.where(bins.sum(axis=1) == 1, bins.argmax(axis=1), -1)
    return codes


def _check_repeats(schema: Schema, values: np.ndarray, weights: np.ndarray) -> None:
    keys = np.ascontiguousarray(np.nan_to_num(values, nan=np.inf))
    keys = keys.view(f"S{keys.shape[1] * keys.itemsize}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)

    def log_n_possible() -> float:
        return sum(math.log(len(np.unique(cells))) for cells in values[first].T)

    def is_measured() -> bool:
        """Whether some number tells most rows apart, and has far more values to choose from."""
        for column, cells in zip(schema.columns, values[first].T, strict=True):
            distinct = np.unique(cells[~np.isnan(cells)])
            if column.is_ordered and len(distinct) > len(first) / 2:
                n_points = np.ptp(distinct) * column.scale if column.scale else math.inf
                if n_points > _ROOM_TO_DIFFER * len(distinct):
                    return True
        return False

    warn_if_inflated(weights, np.bincount(inverse, weights), log_n_possible, is_measured)


def _contradiction(rules: Sequence[Formula], by_rule: np.ndarray, details: str) -> ValueError:
    """Name rules that leave no row between them, and of which none can be spared."""
    needed = np.ones(len(rules), np.bool_)
    for number in range(len(rules)):
        needed[number] = False
        needed[number] = not by_rule[:, needed].any(axis=1).all()
    head = (
        "No row is left that obeys all of these rules. They contradict each other, and so are "
        "unsatisfiable, or they contradict the table:"
    )
    texts = [shorten(rules[number].text, 200) for number in np.flatnonzero(needed).tolist()]
    return ValueError("\n".join(["\n  ".join([head, *texts]), details]).rstrip())
