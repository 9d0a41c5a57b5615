"""Checking rules on a table, with no model."""

from typing import Any

import numpy as np
from scipy import sparse

from skpsdd.base.saving import public
from skpsdd.base.warning import warn
from skpsdd.base.wording import composed
from skpsdd.data.columns import column_names, default_names
from skpsdd.data.typed.writing import library_of
from skpsdd.data.validation import check_table
from skpsdd.exceptions import FormulaWarning
from skpsdd.tables.discover.groups import places_of, read_groups, widened
from skpsdd.tables.discover.typing import Keys, Typing, infer_schema
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.rules.atoms import Combination, violations
from skpsdd.tables.domain.rules.reading import Reader
from skpsdd.tables.domain.rules.texts import named_as_empty, names_in, rule_texts


def read_plainly(X: Any, texts: list[str] | None = None) -> tuple[Schema, np.ndarray]:
    """The schema and the values of any table, in which every column may be empty.

    They suit the rules that have these `texts`, or by default any rules.
    """
    table = check_table(X.toarray() if sparse.issparse(X) else X, typed=True)
    names = column_names(table) or default_names(table.shape[1])
    together = [set(names)] if texts is None else list(map(names_in, texts))
    weights = np.ones(table.shape[0])
    schema, values = infer_schema(table, names, Typing(keys=Keys.KEPT), weights, together)
    return schema.emptiable_in(range(len(names))), values


@public
def check_rules(X: Any, rules: Any, *, by: Any = None, order: Any = None) -> Any:
    """Tell which rules each row breaks, with no fit.

    Parameters
    ----------
    X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
        A table of any types, or rows of bits. A comparison with an empty cell breaks no rule.
    rules : str or list of str
        Formulas over its columns. They may name categories that no row holds. The exceptions
        to a soft rule count as breaking it.
    by : column label or position, default=None
        The key of each row's group, for rules with ``previous`` or ``total``. Every row of a group
        breaks a rule about its totals. With `order` alone, the table is one group.
    order : column label or position, default=None
        What orders the rows of a group. By default they come as they stand in `X`.

    Returns
    -------
    {DataFrame, ndarray} of bool, of shape (n_samples, n_rules)
        For a frame, a frame with its index. Each rule's text names its column.

    See Also
    --------
    find_rules : Find rules to check.
    TableDensity.violations : The same, for the rules of a fitted model.

    Examples
    --------
    >>> from skpsdd import check_rules
    >>> check_rules([[1, 2, 3], [2, 1, 4]], ["x0 <= x1", "x0 + x1 == x2"])
    array([[False, False],
           [ True,  True]])
    """
    texts = rule_texts(rules)
    schema, values = read_plainly(X, texts)
    blank = set(np.flatnonzero(np.isnan(values).all(axis=0)).tolist())
    if by is not None or order is not None:
        schema, values = _across_rows(X, schema, values, texts, blank, by, order)
        blank = set(np.flatnonzero(np.isnan(values).all(axis=0)).tolist())

    def combination(places: tuple[int, ...]) -> Combination:
        warn(
            "combinations allows whatever its table has, so no row of X breaks it. To check new "
            'rows, list the pairs, as in (city, country) in [("Lyon", "FR")].',
            FormulaWarning,
        )
        return Combination.seen_in(places, schema, values)

    formulas = [rule.hard for rule in map(Reader(schema, combination, blank).formula, texts)]
    return library_of(X).about_rows(violations(formulas, values), texts, X)


def _across_rows(
    X: Any,
    schema: Schema,
    values: np.ndarray,
    texts: list[str],
    blank: set[int],
    by: Any,
    order: Any,
) -> tuple[Schema, np.ndarray]:
    """With a column for each call of previous and total."""
    table = check_table(X.toarray() if sparse.issparse(X) else X, typed=True)
    groups = read_groups(table, schema.names, *places_of(schema.labels, schema.names, by, order))
    wide = widened(schema, texts, blank)
    is_named = np.isin(list(map(composed, schema.names)), list(named_as_empty(texts)))
    rows = wide.extended(Observed(values, np.isnan(values) & ~is_named), groups)
    return wide.schema.emptiable_in(wide.derived), rows.values
