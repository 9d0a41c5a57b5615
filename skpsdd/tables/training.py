"""From a table and an estimator's arguments to the rows of bins that are learnt from."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import composed, listed, shorten
from skpsdd.data.typed.reading import read_column
from skpsdd.data.weights import Observations, table_observations
from skpsdd.exceptions import DataWarning
from skpsdd.structure.network.growing import Problem
from skpsdd.structure.network.lookups import Lookup
from skpsdd.tables import masks
from skpsdd.tables.blanks import compute_blank_columns
from skpsdd.tables.columns.categories import MAX_CATEGORIES, Categories
from skpsdd.tables.columns.census import Census
from skpsdd.tables.columns.identifiers import Identifiers
from skpsdd.tables.columns.numbers import Numbers
from skpsdd.tables.columns.schema import Schema
from skpsdd.tables.columns.typing import Typing, infer_schema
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
from skpsdd.tables.rules.reading import (
    Reader,
    compared_names,
    constants_in,
    named_as_empty,
    names_in,
    rule_texts,
)
from skpsdd.tables.rules.translation import thresholds
from skpsdd.tables.space import Space, emptiable, violations
from skpsdd.tables.ties.phases import Phase

_AUTO_MIN_COUNT = 5  # The usual bar of statistical offices for a cell that may be published.
_MOSTLY_BLANK, _FEW_BLANKS = 2 / 3, 10  # A share of a column's cells, and a number that is none.


class Tally(NamedTuple):
    """What a model learnt from."""

    counts: np.ndarray  # The weight of the rows in each bin.
    guessed: np.ndarray  # For each column, the share of its cells that were completions.


class Training(NamedTuple):
    space: Space
    problem: Problem
    codes: np.ndarray
    values: np.ndarray
    seen: Observations  # With 0 for a row that was dropped.
    tally: Tally


class Reading(NamedTuple):
    schema: Schema
    rules: list[Formula]
    values: np.ndarray
    empty_by_rules: bool
    min_count: int | None  # None if the model is to know every value, and only samples hide any.
    keys: np.ndarray  # See `Census`.


def read(
    table: Any,
    names: list[str],
    weights: np.ndarray,
    constraint: Any,
    typing: Typing,
    empty: Any,
    min_count: int | None,
) -> Reading:
    """Type the columns and read the rules, as far as the rows that have any weight show them."""
    texts, used = rule_texts(constraint), weights > 0
    schema, values = infer_schema(table, names, typing, weights, list(map(names_in, texts)))
    values[~used] = np.nan
    keys = _repeating_keys(table, schema, weights)
    census = Census.public(len(values))
    if min_count is not None and min_count > 1:
        people = np.minimum(observed(schema, values, weights).people, 1)
        census = Census(min_count, people, keys)
        _forget_rare(schema, values, census, texts)
    for column in schema.columns:
        if isinstance(column, Categories) and len(column.categories) > MAX_CATEGORIES:
            raise ValueError(column.too_many())
    _mark_empty(schema, empty, named_as_empty(texts))
    compute_blank_columns(schema, values, texts)
    _check_blanks(schema, values, used, empty)
    _suit_rules(schema, values, texts)

    @cache
    def combination(places: tuple[int, ...]) -> Combination:
        _check_common(schema, places, values, census)
        return Combination.seen_in(places, emptiable(schema, places), values[used])

    rules = list(map(Reader(schema, combination).formula, texts))
    if isinstance(empty, str):  # A list says what the blanks of every column mean.
        _warn_of_mostly_blank(schema, rules, values)
    by_rules = isinstance(empty, str) and empty == "by_rules"
    return Reading(schema, rules, values, by_rules, min_count, keys)


def observed(schema: Schema, values: np.ndarray, weights: np.ndarray) -> Observations:
    """How much evidence the rows are."""
    scales = [(column.scale or np.inf) if column.is_ordered else 0 for column in schema.columns]
    return table_observations(values, weights, np.array(scales))


def prepare(reading: Reading, weights: np.ndarray, report: Callable[[str, str], None]) -> Training:
    """Deal with the rows that break the rules, and bin the rest.

    `report` gets the message about those rows, and one about what is lost with them.
    """
    schema, rules, values, empty_by_rules, min_count, row_keys = reading
    used = weights > 0
    # Under "by_rules", what each blank means is settled once there are bins to reason with.
    values = with_blanks_open(rules, values) if empty_by_rules else values.copy()
    by_rule = violations(rules, values)
    broken = by_rule.any(axis=1) & used
    if (broken == used).all():
        raise _contradiction(rules, by_rule[used], describe_broken(rules, values, broken))
    valid = used & ~broken
    seen = observed(schema, values, weights * valid)
    atoms = [atom for rule in rules for atom in rule.atoms]
    rows = seen.repeats > 0
    people = seen.people if min_count is None else np.minimum(seen.people, 1)
    census = Census(min_count or _AUTO_MIN_COUNT, people, row_keys).take(rows)
    hiding = masks.category_masks(schema.columns, atoms, values[rows], census)
    schema = replace(schema, columns=masks.with_stand_ins(schema.columns, hiding, atoms))
    tied = {j for tie in atoms if isinstance(tie, Tie) for j in tie.columns}
    keys = find_keys(values[rows], seen.repeats[rows], schema.columns, tied)
    forgetting = Census.public(rows.sum()) if min_count is None else census
    training = values[rows], seen.repeats[rows]
    space = Space.fit(schema, rules, *training, forgetting, empty_by_rules, keys)
    for place, cells in enumerate(space.extended(values[rows]).T):
        if min_count is None and not isinstance(space.columns[place], Phase):
            mask = masks.number_mask(place, space.bins[place], atoms, cells, training[1], census)
            hiding += [mask] if mask else []
    space.masks = hiding
    if space.support is None:
        raise _contradiction(rules, by_rule[used], "")
    values[used] = settle_blanks(space, values[used])
    broken[used & ~broken] = hopeless(space, values[used & ~broken])
    if broken.any():
        message = describe_broken(rules, values, broken)
        if (broken == used).all():
            raise _contradiction(rules, by_rule[used], message)
        report(message, describe_lost(space, values, used & ~broken, broken))
    seen = Observations(*(each * ~broken for each in seen))
    weights = seen.weights
    codes = _deduced_codes(space, values, weights > 0)
    counts = [
        np.bincount(cells[cells >= 0], weights[cells >= 0], size)
        for cells, size in zip(codes.T, space.layout.sizes, strict=True)
    ]
    sizes = space.layout.sizes
    lookups = {
        j: Lookup.fit(key, codes[:, [key, j]], seen.weights, seen.repeats, (sizes[key], sizes[j]))
        for j, key in keys.items()
    }
    problem = space.problem(np.concatenate(counts))._replace(lookups=lookups)
    guessed = 1 - np.array([each.sum() for each in counts]) / weights.sum()
    guessed[list(keys)] = 0  # A look-up learns from observed cells alone.
    return Training(space, problem, codes, values, seen, Tally(np.concatenate(counts), guessed))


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


def _forget_rare(schema: Schema, values: np.ndarray, census: Census, texts: list[str]) -> None:
    """Pool the rare categories that no rule names, in the schema and in the `values`."""
    names, named = list(map(composed, schema.names)), constants_in(texts)
    pairs = [[names.index(x) for x in pair] for pair in compared_names(texts) if pair <= set(names)]
    common = masks.common_categories(schema.columns, values, census, pairs)
    for place, column in enumerate(schema.columns):
        cells = values[:, place]
        filled = cells[~np.isnan(cells)]
        if isinstance(column, Identifiers):
            column.round_up()
            continue
        n_rows = (
            len(filled) if column.is_ordered else np.bincount(filled.astype(int)).max(initial=0)
        )
        if 0 < n_rows < census.min_count:
            raise ValueError(
                f"With min_count={census.min_count}, too few rows have a value of {column.name!r} "
                "for any to be sampled. Drop the column, or list it in identifiers."
            )
        if isinstance(column, Categories) and not column.is_flag:
            is_named = [not named.isdisjoint({composed(x), str(x)}) for x in column.categories]
            is_kept = common[place][:-1] | np.array(is_named, np.bool_)
            schema.columns[place] = pooled = column.pooled(is_kept)
            codes = np.array(pooled.codes_of(column.categories))
            cells[~np.isnan(cells)] = codes[filled.astype(np.int64)]


def _mark_empty(schema: Schema, empty: Any, named: set[str]) -> None:
    """Say in which columns an empty cell means "does not apply"."""
    if isinstance(empty, str):
        chosen = set(range(len(schema.columns)) if empty == "value" else ())
    else:
        chosen = {schema.place(key, "empty") for key in empty}
    for place, column in enumerate(schema.columns):
        is_chosen = place in chosen or composed(column.name) in named
        column.may_be_empty = is_chosen and not isinstance(column, Identifiers)


def _check_blanks(schema: Schema, values: np.ndarray, used: np.ndarray, empty: Any) -> None:
    """Let wholly blank columns stay empty, and point them out, as also wholly blank rows."""
    if isinstance(empty, str) and empty == "value":
        warn_of_empty_rows(schema, values, used[:, None], "Samples will have such rows too.")
    blanks = np.isnan(values[used])
    places = [j for j, column in enumerate(schema.columns) if not column.may_be_empty]
    wholly = [place for place in places if blanks[:, place].all()]
    for place in wholly:
        schema.columns[place].may_be_empty = True
    if wholly:
        names = listed(schema.names[place] for place in wholly)
        warn(f"No row has a value in {names}, which stays empty.", DataWarning)


def _warn_of_mostly_blank(schema: Schema, rules: list[Formula], values: np.ndarray) -> None:
    """Point out columns whose blanks may mean "does not apply", unless an equation fills them."""
    ties = (atom for rule in rules for atom in rule.atoms if isinstance(atom, Tie))
    computed = {place for tie in ties if tie.op == "==" for place in tie.columns}
    blanks = np.isnan(values[~np.isnan(values).all(axis=1)])
    mostly = [
        column.name
        for place, column in enumerate(schema.columns)
        if not column.may_be_empty
        and place not in computed
        and blanks[:, place].sum() > max(_MOSTLY_BLANK * len(blanks), _FEW_BLANKS)
    ]
    if mostly:
        warn(
            f"Most cells of {listed(mostly)} are empty. They are taken for values that were not "
            "observed, so every sample and imputed row gets one. If they mean 'does not apply', "
            "list the column in the empty of TableDensity; if not, pass empty=[].",
            DataWarning,
        )


def _check_common(
    schema: Schema, places: Sequence[int], values: np.ndarray, census: Census
) -> None:
    """Refuse combinations that would keep a number which `min_count` is to hide."""
    for place in (place for place in places if schema.columns[place].is_ordered):
        filled = ~np.isnan(values[:, place])
        distinct, numbers = np.unique(values[filled, place], return_inverse=True)
        if not census.take(filled).is_common(numbers, len(distinct)).all():
            raise ValueError(
                f"combinations would keep the values of {schema.names[place]!r} that fewer than "
                "min_count people have. List the column in categorical, which pools them."
            )


def _suit_rules(schema: Schema, values: np.ndarray, texts: list[str]) -> None:
    """Add the categories that rules list, and refine each grid on which one names a stray value."""
    others = [column.limits[1] for column in schema.columns]
    reader = Reader(
        schema, lambda places: Combination(places, emptiable(schema, places), values[:0, places])
    )
    atoms = [atom for text in texts for atom in reader.formula(text).atoms]
    for place, (column, cells) in enumerate(zip(schema.columns, values.T, strict=True)):
        if isinstance(column, Categories):
            cells[cells == others[place]] = column.limits[1]  # "Any other" stays the last.
        elif isinstance(column, Numbers):
            strays = cells[np.abs(column.nearest(cells) - cells) > 0]
            is_listed = any(isinstance(x, Combination) and place in x.columns for x in atoms)
            if np.isin(strays, thresholds(atoms, place)).any() or (is_listed and len(strays)):
                column.take_in(cells)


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
