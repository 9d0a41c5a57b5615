"""Which rows break the rules, what their empty cells mean, and how to tell the user."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from skpsdd.base.warning import warn
from skpsdd.base.wording import abridge, counted, listed
from skpsdd.data.broken import TOGETHER, as_lines, describe_violations
from skpsdd.exceptions import DataWarning
from skpsdd.tables.domain.columns.identifiers import Identifiers
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import Regions, hopeless
from skpsdd.tables.domain.rules.atoms import UNKNOWN, Formula, named_in_empty, violations

BY_RULES_ADVICE = (
    'If an empty cell may also mean "not answered", set empty="by_rules" in TableDensity.'
)
_FEW_VALUES = 20  # A column of numbers with so few values may well hold classes.


def broken_rows(domain: Domain, rows: Observed) -> np.ndarray:
    """Whether each row breaks a rule, or has holes that cannot obey them all."""
    broken = np.asarray(violations(domain.rules, *rows).any(axis=1))
    broken[~broken] = hopeless(domain, rows.take(~broken))
    return broken


def with_blanks_open(rules: Sequence[Formula], rows: Observed) -> Observed:
    """The rows, with every empty cell that the rules speak of taken as not answered."""
    is_named = np.isin(range(rows.values.shape[1]), named_in_empty(rules))
    return Observed(rows.values, rows.holes | (np.isnan(rows.values) & is_named))


def settle_blanks(domain: Domain, rows: Observed, changing: np.ndarray | None = None) -> Observed:
    """Under ``empty="by_rules"``, make holes of the empty cells which the rules say do apply.

    Where blanks may each not apply, but not all at once, it stays open which of them does. The
    cells that are `changing` count as unknown.
    """
    if not domain.empty_by_rules:
        return rows
    places = named_in_empty(domain.rules)
    voids = rows.voids
    is_doubtful = np.asarray(voids[:, places].any(axis=1))
    is_doubtful[is_doubtful] = broken_rows(domain, rows.take(is_doubtful))
    holes = rows.holes.copy()
    part_of = connected_components(domain.support.related)[1]
    for block in domain.layout.batches(is_doubtful):
        opened = with_blanks_open(domain.rules, rows.take(block))
        holes[block] = opened.holes
        opened = opened if changing is None else opened.without(changing[block])
        regions = Regions.of_rows(domain, opened)
        regions.narrow()
        may_not_apply = {j: voids[block, j] & regions.allowed_bins(j)[:, -1] for j in places}
        for part in np.unique(part_of[places]):
            linked = [place for place in places if part_of[place] == part]
            trial = regions.copy()
            for place in linked:
                trial.allowed_bins(place)[may_not_apply[place], :-1] = False
            is_possible = trial.narrow()
            for place in linked:
                holes[block[may_not_apply[place] & is_possible], place] = False
    return Observed(rows.values, holes)


def broken_by_blanks(rules: Sequence[Formula], rows: Observed) -> np.ndarray:
    """Whether each row breaks a rule only because a blank is taken to mean "does not apply"."""
    opened = with_blanks_open(rules, rows)
    return np.asarray((violations(rules, *rows) & ~violations(rules, *opened)).any(axis=1))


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


def describe_broken(rules: Sequence[Formula], rows: Observed, broken: np.ndarray) -> str:
    """The message about the `broken` rows."""

    def together(row: int) -> str:
        """Only rules with an open cell can be at fault."""
        texts = [rule.text for rule in rules if rule.truth(*rows.take([row]))[0] == UNKNOWN]
        return TOGETHER + as_lines(texts)

    faulty = rows.take(broken)
    texts = [rule.text for rule in rules]
    message = describe_violations(broken, texts, [violations(rules, *faulty)], together)
    return f"{message}\n{BY_RULES_ADVICE}" if broken_by_blanks(rules, faulty).any() else message


def describe_lost(schema: Schema, values: np.ndarray, kept: np.ndarray, dropped: np.ndarray) -> str:
    """A line for each column of classes of which some occur in `dropped` rows alone."""
    lines = []
    for column, cells in zip(schema.columns, values.T, strict=True):
        left = np.unique(cells[kept])
        if column.is_ordered and len(left) > _FEW_VALUES:
            continue
        is_lost = dropped & ~np.isnan(cells) & ~np.isin(cells, left)
        if is_lost.any():
            lost = listed(column.write(np.unique(cells[is_lost])).tolist())
            rows = counted(is_lost.sum(), "row")
            lines.append(f"\nNo row is left that has {lost} in {column.name!r}, as {rows} did.")
    return "".join(lines)
