"""Checking rules on a table, with no model."""

from typing import Any

import numpy as np
from scipy import sparse

from skpsdd.base.saving import public
from skpsdd.base.warning import warn
from skpsdd.data.columns import column_names, default_names
from skpsdd.data.typed.writing import library_of
from skpsdd.data.validation import check_table
from skpsdd.exceptions import FormulaWarning
from skpsdd.tables.columns.categories import Categories
from skpsdd.tables.columns.schema import Schema, plain_schema
from skpsdd.tables.columns.suspicions import check_spellings
from skpsdd.tables.rules.atoms import Combination
from skpsdd.tables.rules.reading import Reader, rule_texts
from skpsdd.tables.space import emptiable, violations


def read_plainly(X: Any) -> tuple[Schema, np.ndarray]:
    """The schema and the values of any table, in which every column may be empty."""
    table = check_table(X.toarray() if sparse.issparse(X) else X, typed=True)
    return plain_schema(table, column_names(table) or default_names(table.shape[1]))


@public
def check_rules(X: Any, rules: Any) -> Any:
    """Tell which rules each row breaks, with no fit.

    Parameters
    ----------
    X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
        A table of any types, or rows of bits. A comparison with an empty cell breaks no rule.
    rules : str or list of str
        Formulas over its columns. They may name categories that no row holds.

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
    texts, (schema, values) = rule_texts(rules), read_plainly(X)

    def combination(places: tuple[int, ...]) -> Combination:
        warn(
            "combinations allows whatever its table has, so no row of X breaks it. To check new "
            'rows, list the pairs, as in (city, country) in [("Lyon", "FR")].',
            FormulaWarning,
        )
        return Combination.seen_in(places, emptiable(schema, places), values)

    blank = set(np.flatnonzero(np.isnan(values).all(axis=0)).tolist())
    held = {
        j: list(c.categories) for j, c in enumerate(schema.columns) if isinstance(c, Categories)
    }
    formulas = list(map(Reader(schema, combination, blank).formula, texts))
    for place in sorted(held.keys() & {j for formula in formulas for j in formula.columns}):
        check_spellings(held[place], schema.names[place])
    return library_of(X).about_rows(violations(formulas, values), texts, X)
