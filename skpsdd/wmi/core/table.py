"""Taking the columns that a formula uses out of a table. The others may hold anything."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from skpsdd.base.warning import warn
from skpsdd.base.wording import composed, listed
from skpsdd.data.validation import check_table
from skpsdd.exceptions import FormulaWarning
from skpsdd.logic.language.names import quote
from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.core.language import EQUALITIES
from skpsdd.wmi.core.query import Query


def check_shape(X: Any, estimator: Any, *, reset: bool = False) -> Any:
    """`X` as a frame, an array or a sparse matrix, with its columns recorded or compared."""
    table = check_table(X, estimator, reset=reset, typed=not sparse.issparse(X))
    # As objects, the numerals in an array of text can be read as numbers.
    is_text = isinstance(table, np.ndarray) and table.dtype.kind == "U"
    return table.astype(object) if is_text else table


def used_columns(table: Any, query: Query) -> dict[str, np.ndarray]:
    """The columns that the query uses: as strings if it takes them for text, or as floats."""
    places = {name: place for place, name in enumerate(query.scope.columns)}

    def cells(name: str) -> np.ndarray:
        column = _safe_indexing(table, [places[name]], axis=1)
        return np.asarray(column.toarray() if sparse.issparse(column) else column, object)[:, 0]

    texts = {column.value for column, other in _equalities(query) if other.op == "text"}
    for left, right in _equalities(query):
        # Two columns that are compared with each other may hold text or numbers.
        pair = {left.value, right.value}
        are_columns = right.op == "name" and pair <= places.keys()
        if are_columns and any(isinstance(cells(name)[0], str) for name in pair):
            texts |= pair
    columns = {name: _text(name, cells(name)) for name in sorted(texts)}
    for root in query.roots:
        _refuse_arithmetic(root, texts)

    if numeric := [name for name in query.columns if name not in texts]:
        part = _safe_indexing(table, [places[name] for name in numeric], axis=1)
        columns.update(zip(numeric, _numbers(numeric, part), strict=True))
    return {name: columns[name] for name in query.columns}


def warn_of_unseen_text(columns: dict[str, np.ndarray], query: Query) -> None:
    """It is usually a misspelling, but a fold of the data may also lack a rare category."""
    for column, text in dict.fromkeys(_equalities(query)):
        if text.op == "text" and not (columns[column.value] == composed(text.value)).any():
            message = (
                f"No row has {text.value!r} in the column {quote(column.value)}, which holds "
                f"{listed(np.unique(columns[column.value]).tolist())}."
            )
            warn(message, FormulaWarning)


def _equalities(query: Query) -> Iterator[tuple[Node, ...]]:
    """The sides of each ``==`` and ``!=`` that starts with a name."""
    for root in query.roots:
        for node in root.walk():
            if node.op in EQUALITIES and node.args[0].op == "name":
                yield node.args


def _refuse_arithmetic(node: Node, texts: set[str]) -> None:
    def is_text(side: Node) -> bool:
        return side.op == "text" or (side.op == "name" and side.value in texts)

    if node.op in EQUALITIES and all(map(is_text, node.args)):
        return
    if is_text(node):
        raise node.error(
            f"The column {quote(node.value)} is compared with text elsewhere, so it cannot be a "
            "number here."
        )
    for arg in node.args:
        _refuse_arithmetic(arg, texts)


def _text(name: str, cells: np.ndarray) -> np.ndarray:
    for row, cell in enumerate(cells):
        if not isinstance(cell, str):
            raise ValueError(
                f"The formula compares the column {quote(name)} with text, but row {row} holds "
                f"{cell!r}. Write numbers without quotes, and fill or drop empty cells."
            )
    return np.array(list(map(composed, cells)), str)


def _numbers(names: list[str], table: Any) -> np.ndarray:
    """The table's columns as rows of finite floats."""
    try:
        values = check_table(table)
    except ValueError:
        by_column = zip(names, np.asarray(table, object).T, strict=True)
        texts = [name for name, cells in by_column if any(isinstance(c, str) for c in cells)]
        if not texts:
            raise
        raise ValueError(
            f"X holds text in {listed(texts)}, where the formula needs numbers. Compare such a "
            f'column with text, as in where({quote(texts[0])} == "yes", a, 0), or encode it.'
        ) from None
    values = values.toarray() if sparse.issparse(values) else values
    values = np.ascontiguousarray(values.T, np.float64)
    for name, column in zip(names, values, strict=True):
        if not (finite := np.isfinite(column)).all():
            row = finite.argmin()
            raise ValueError(
                f"X contains {'NaN' if np.isnan(column[row]) else 'infinity'} in row {row} of "
                f"the column {quote(name)}, which the formula uses. Impute it or drop the row."
            )
    return values
