"""Which rows break the rules, what their empty cells mean, and how to tell the user."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from skpsdd.base.warning import warn
from skpsdd.base.wording import abridge, counted, listed
from skpsdd.data.broken import TOGETHER, as_lines, describe_violations
from skpsdd.exceptions import DataWarning
from skpsdd.tables.columns.base import UNANSWERED
from skpsdd.tables.columns.identifiers import Identifiers
from skpsdd.tables.columns.schema import Schema
from skpsdd.tables.rows.regions import Regions, hopeless
from skpsdd.tables.rules.atoms import UNKNOWN, Formula, named_in_empty
from skpsdd.tables.space import Space, violations

BY_RULES_ADVICE = (
    'If an empty cell may also mean "not answered", set empty="by_rules" in TableDensity.'
)
_FEW_VALUES = 20  # A column of numbers with so few values may well hold classes.


def broken_rows(space: Space, values: np.ndarray) -> np.ndarray:
    """Whether each row breaks a rule, or has unobserved cells that cannot obey them all."""
    broken = np.asarray(violations(space.rules, values).any(axis=1))
    broken[~broken] = hopeless(space, values[~broken])
    return broken


def with_blanks_open(rules: Sequence[Formula], values: np.ndarray) -> np.ndarray:
    """`values`, with every empty cell that the rules speak of taken as not answered."""
    places, result = named_in_empty(rules), values.copy()
    result[:, places] = np.where(np.isnan(values[:, places]), UNANSWERED, values[:, places])
    return result


def settle_blanks(
    space: Space, values: np.ndarray, changing: np.ndarray | None = None
) -> np.ndarray:
    """Under ``empty="by_rules"``, mark the empty cells which the rules say do apply.

    Where blanks may each not apply, but not all at once, it stays open which of them does. The
    cells that are `changing` count as unknown.
    """
    if not space.empty_by_rules:
        return values
    places = named_in_empty(space.rules)
    result = np.where(np.isnan(values), np.nan, values)
    rows = np.flatnonzero(np.isnan(values[:, places]).any(axis=1))
    rows = rows[broken_rows(space, result[rows])]
    result[rows] = with_blanks_open(space.rules, values[rows])
    part_of = connected_components(space.related)[1]
    for block in (rows[block] for block in space.layout.blocks(len(rows))):
        regions = Regions.of_rows(
            space, result[block], None if changing is None else changing[block]
        )
        regions.narrow()
        may_not_apply = {
            place: np.isnan(values[block, place]) & regions.allowed_bins(place)[:, -1]
            for place in places
        }
        for part in np.unique(part_of[places]):
            linked = [place for place in places if part_of[place] == part]
            trial = regions.take(slice(None))
            for place in linked:
                trial.allowed_bins(place)[may_not_apply[place], :-1] = False
            is_possible = trial.narrow()
            for place in linked:
                result[block[may_not_apply[place] & is_possible], place] = np.nan
    return result


def broken_by_blanks(rules: Sequence[Formula], values: np.ndarray) -> np.ndarray:
    """Whether each row breaks a rule only because a blank is taken to mean "does not apply"."""
    opened = with_blanks_open(rules, values)
    return np.asarray((violations(rules, values) & ~violations(rules, opened)).any(axis=1))


def warn_of_empty_rows(
    schema: Schema, values: np.ndarray, chosen: np.ndarray, outcome: str
) -> None:
    """Point out the rows with `chosen` cells that have no value, as a spreadsheet leaves them."""
    places = [j for j, column in enumerate(schema.columns) if not isinstance(column, Identifiers)]
    rows = np.flatnonzero(chosen.any(axis=1) & np.isnan(values[:, places]).all(axis=1))
    if len(rows) and len(places) > 1:
        warn(
            f"X has {counted(len(rows), 'wholly empty row')} (by position, from 0: "
            f'{abridge(rows)}). {outcome} If they are no records, drop them, as dropna(how="all") '
            "does.",
            DataWarning,
        )


def describe_broken(rules: Sequence[Formula], values: np.ndarray, broken: np.ndarray) -> str:
    """The message about the `broken` rows."""
    texts, rows = [rule.text for rule in rules], values[broken]

    def together(row: int) -> str:
        """Only rules with an open cell can be at fault."""
        return TOGETHER + as_lines(
            [rule.text for rule in rules if rule.truth(values[[row]])[0] == UNKNOWN]
        )

    message = describe_violations(broken, texts, [violations(rules, rows)], together)
    return f"{message}\n{BY_RULES_ADVICE}" if broken_by_blanks(rules, rows).any() else message


def describe_lost(space: Space, values: np.ndarray, kept: np.ndarray, dropped: np.ndarray) -> str:
    """A line for each column of classes of which some occur in `dropped` rows alone."""
    lines = []
    for column, cells in zip(space.schema.columns, values.T, strict=True):
        left = np.unique(cells[kept])
        if column.is_ordered and len(left) > _FEW_VALUES:
            continue
        is_lost = dropped & ~np.isnan(cells) & ~np.isin(cells, left)
        if is_lost.any():
            lost = listed(column.write(np.unique(cells[is_lost])).tolist())
            rows = counted(is_lost.sum(), "row")
            lines.append(f"\nNo row is left that has {lost} in {column.name!r}, as {rows} did.")
    return "".join(lines)
