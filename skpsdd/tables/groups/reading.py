"""From a long table to its design, and to what each of the two densities learns from."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from skpsdd.base.floats import TINY
from skpsdd.data.columns import column_labels
from skpsdd.data.typed.cells import DATE, LABEL, Dtype
from skpsdd.data.typed.reading import read_column
from skpsdd.tables.discover.domain import census_of
from skpsdd.tables.discover.groups import (
    appended,
    numbers,
    places_of,
    read_groups,
    widened,
    with_previous,
    within_rows,
)
from skpsdd.tables.discover.rare import category_masks, with_stand_ins
from skpsdd.tables.discover.reading import Arguments, Reading, observations_in, read, softened_where
from skpsdd.tables.domain.columns.categories import Categories
from skpsdd.tables.domain.columns.identifiers import Identifiers
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.groups import MEAN, PREVIOUS, TRUTH_TERM, TURN, Derived, Groups, Wide
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.rules.atoms import Combination, moved, violations
from skpsdd.tables.domain.rules.reading import Reader
from skpsdd.tables.domain.rules.texts import rule_texts
from skpsdd.tables.domain.validity import describe_broken
from skpsdd.tables.groups.construction import rules_of_densities
from skpsdd.tables.groups.design import SIZE, Design

_MOST_PRIOR_ROWS = 30.0
_N_KNOTS = 20  # Between which a rank is interpolated.


class Part(NamedTuple):
    """What one density learns from. It has every row of the table, most of them with no weight."""

    reading: Reading
    weights: np.ndarray


def groups_in(table: Any, names: list[str], by: int | None, order: int | None) -> Groups:
    """Without a key, each row is a group."""
    if by is None:
        return Groups.of(*np.tile(np.arange(table.shape[0]), (2, 1)))
    return read_groups(table, names, by, order)


def read_long(
    table: Any, names: list[str], by: Any, order: Any, arguments: Arguments, report: Callable
) -> tuple[Design, list[Part]]:
    """The parts are of the first rows, and of any later ones. `report` is as for `discover`."""
    labels = column_labels(table) or names
    by, order = places_of(labels, names, by, order)
    if by is None and order is not None:
        raise ValueError("order needs by, the column that tells the groups apart.")
    groups = groups_in(table, names, by, order)
    texts = rule_texts(arguments.constraint)
    reading = _typed(table, names, by, arguments._replace(constraint=within_rows(texts)))
    rows = reading.observed()
    if order is not None and isinstance(reading.schema.columns[order], Identifiers):
        raise ValueError(f"{names[order]!r} orders the rows, and so cannot be in identifiers.")
    fixed = [j for j in range(len(names)) if _is_fixed(table, reading, rows, j, groups)]
    design = Design(widened(reading.schema, [*texts, SIZE]), [], by, order, fixed)
    if order is None and not design.wide.places(PREVIOUS):
        groups = _shuffled(groups, rows.values)
    design = replace(design, wide=_with_context(design, rows.values, groups))
    rows = design.observed(rows, groups)

    @cache
    def combination(places: tuple[int, ...]) -> Combination:
        has_all = (groups.previous >= 0) | (max(places) < len(names))
        return Combination.seen_in(places, design.wide.schema, rows.values[has_all])

    rules = list(map(Reader(design.wide.schema, combination).formula, texts))
    if arguments.softens:
        rules = softened_where(rules, violations(rules, *rows).any(axis=0))
    broken = np.asarray(violations(rules, *rows).any(axis=1))
    is_kept = ~groups.spread(broken)
    if broken.any():
        message = describe_broken(rules, rows, broken)
        if not is_kept.any():
            raise ValueError(f"{message}\nNo group is left.")
        report(message, " So are the other rows of their groups.")
    return _parts(
        replace(design, rules=rules), reading._replace(arguments=arguments), rows, groups, is_kept
    )


def _typed(table: Any, names: list[str], by: int | None, arguments: Arguments) -> Reading:
    """The table's own columns, among which the key is one of the identifiers."""
    identifiers = arguments.typing.identifiers
    keys = [*(() if identifiers is None else identifiers), *([] if by is None else [names[by]])]
    typing = arguments.typing._replace(identifiers=keys)
    return read(
        table, names, np.ones(table.shape[0]), arguments._replace(typing=typing, softens=False)
    )


def _is_fixed(table: Any, reading: Reading, rows: Observed, place: int, groups: Groups) -> bool:
    """Whether no group has two values in a column. One that does not apply counts as a value."""
    column = reading.schema.columns[place]
    cells = rows.values[:, place]
    is_known = ~rows.holes[:, place]
    if isinstance(column, Identifiers):
        own = read_column(table, place, column.name)
        cells = (own.as_labels or own).values
        is_known = ~np.isnan(cells)
    first = groups.first_known(cells, is_known)
    # A column that no group shows twice may well vary.
    has_evidence = np.bincount(groups.numbers, is_known).max() >= min(groups.sizes.max(), 2)
    return has_evidence and np.array_equal(cells[is_known], first[is_known], equal_nan=True)


def _shuffled(groups: Groups, values: np.ndarray) -> Groups:
    """With the rows of each group in a random order, which that of the table does not change."""
    ranking = np.lexsort([*values.T, groups.numbers])
    turns = np.empty(len(ranking))
    turns[ranking] = np.random.default_rng(0).random(len(ranking))
    return Groups.of(groups.numbers, turns)


def _with_context(design: Design, values: np.ndarray, groups: Groups) -> Wide:
    """With the columns by which a later row depends on the earlier ones."""
    wide = appended(design.wide, numbers("number of earlier rows", 1), Derived(TURN))
    named = {wide.derived[place].source for place in wide.places(PREVIOUS)}
    for place in design.varying:
        column = wide.schema.columns[place]
        is_binary = isinstance(column, Categories) and len(column.categories) == 2
        has_mean = (
            (column.is_ordered or is_binary) and column.kind != DATE and place != design.order
        )
        if has_mean:
            mean = Derived(MEAN, place, ranking=_ranking(values[:, place], groups))
            wide = appended(wide, numbers(f"mean of {column.name} so far", 0), mean)
        if place not in named and (design.order is not None or not has_mean):
            wide = with_previous(wide, place)
    return wide


def _ranking(cells: np.ndarray, groups: Groups) -> tuple[np.ndarray, np.ndarray, float]:
    """See `Derived`. A mean of ranks tells what is usual in a group, whatever its outliers.

    It is shrunk by the variance within groups over that between them, so that it says the same of
    the next row after few rows as after many.
    """
    rows = groups.ranking[~np.isnan(cells[groups.ranking])]
    numbers = groups.numbers[rows]
    cells = cells[rows]
    if not len(cells):
        return np.zeros(1), np.full(1, 0.5), _MOST_PRIOR_ROWS
    ranks = (rankdata(cells) - 0.5) / len(cells)
    sizes = np.bincount(numbers)
    means = np.bincount(numbers, ranks) / np.maximum(sizes, 1)
    within = np.sum((ranks - means[numbers]) ** 2) / max(len(ranks) - np.count_nonzero(sizes), 1)
    between = max(ranks.var() - within, within / _MOST_PRIOR_ROWS, TINY)
    parts = np.unique(np.floor(ranks * _N_KNOTS), return_inverse=True)[1]
    knots, levels = (np.bincount(parts, each) / np.bincount(parts) for each in (cells, ranks))
    return knots, levels, float(within / between)


def _parts(
    design: Design, reading: Reading, rows: Observed, groups: Groups, is_kept: np.ndarray
) -> tuple[Design, list[Part]]:
    # A category is rare by the groups that have it in any row.
    wide = design.wide
    seen = observations_in(reading.schema, reading.values, is_kept.astype(np.float64))
    atoms = [atom for rule in design.rules for atom in rule.atoms]
    atoms += [atom for term in wide.places(TRUTH_TERM) for atom in design.term_of(term).atoms]
    sources = {j: j for j in range(len(wide.schema.columns))}
    sources |= {j: wide.derived[j].source for j in wide.places(PREVIOUS)}
    atoms = [moved(atom, sources) for atom in atoms]
    own = reading.schema
    masks = category_masks(own, atoms, reading.values[seen.repeats > 0], census_of(reading, seen))
    schema = wide.schema.having(with_stand_ins(own, masks, atoms).categorical)
    design = replace(design, wide=replace(wide, schema=schema))

    first = schema.part(design.first)
    if design.first[-1] in wide.places(PREVIOUS):
        nothing = Categories(
            name="previous", dtype=Dtype("object"), kind=LABEL, categories=[], may_be_empty=True
        )
        first = first.having({len(design.first) - 1: nothing})
    is_first = groups.previous < 0
    first_rules, later_rules = rules_of_densities(design)

    def part(
        places: list[int], schema: Schema, rules: list, chosen: np.ndarray, given: Any
    ) -> Part:
        values = np.where(chosen[:, None], rows.values[:, places], np.nan)
        shown = [x for x in masks if places.index(x.place) not in given]
        shown = [replace(mask, place=places.index(mask.place)) for mask in shown]
        arguments = reading.keys, reading.arguments, frozenset(given), shown
        return Part(Reading(schema, rules, values, *arguments), chosen.astype(np.float64))

    parts = [part(design.first, first, first_rules, is_first & is_kept, [])]
    if design.varying and (is_later := ~is_first & is_kept).any():
        given = np.flatnonzero(design.is_context).tolist()
        parts.append(part(design.later, design.later_schema, later_rules, is_later, given))
    return design, parts
