"""What the empty cells of each column mean."""

from dataclasses import replace
from typing import Any

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import composed, listed
from skpsdd.data.typed.cells import LABEL, Cells
from skpsdd.data.typed.writing import LIBRARIES
from skpsdd.exceptions import DataWarning
from skpsdd.logic.language.parser import parse
from skpsdd.logic.numbers.expressions import is_affine_in
from skpsdd.tables.discover.columns import column_for
from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.columns.numbers import Numbers
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.rules.atoms import Formula, Tie, is_tie, ties_in, top_conjuncts
from skpsdd.tables.domain.rules.reading import Reader
from skpsdd.tables.domain.rules.texts import named_as_empty
from skpsdd.tables.domain.ties.narrowing import roots
from skpsdd.tables.domain.validity import warn_of_empty_rows

_MOSTLY_BLANK, _FEW_BLANKS = 2 / 3, 10  # A share of a column's cells, and a number that is none.


def with_blanks(
    schema: Schema, values: np.ndarray, used: np.ndarray, texts: list[str], empty: Any
) -> Schema:
    """Say where an empty cell does not apply, by the argument `empty` and by the rules.

    A wholly blank column stays empty, unless an equation gives it. It is then put into `values`.
    """
    named = named_as_empty(texts)
    chosen = {j for j, name in enumerate(schema.names) if composed(name) in named}
    if not isinstance(empty, str):
        chosen |= {schema.place(key, "empty") for key in empty}
    elif empty == "value":
        chosen = set(range(len(schema.columns)))
        warn_of_empty_rows(schema, values, used[:, None], "Samples will have such rows too.")
    schema = _computed(schema.emptiable_in(chosen), values, texts)
    wholly = np.flatnonzero(np.isnan(values[used]).all(axis=0) & ~schema.may_be_empty).tolist()
    if wholly:
        names = listed(schema.names[place] for place in wholly)
        warn(f"No row has a value in {names}, which stays empty.", DataWarning)
    return schema.emptiable_in(wholly)


def warn_of_mostly_blank(schema: Schema, rules: list[Formula], values: np.ndarray) -> None:
    """Point out columns whose blanks may mean "does not apply", unless an equation fills them."""
    ties = ties_in(rule.tree for rule in rules)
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


def _computed(schema: Schema, values: np.ndarray, texts: list[str]) -> Schema:
    """Fill the blank columns that equations give, which get the grid of what they then hold."""
    blank = {
        place
        for place, column in enumerate(schema.columns)
        if np.isnan(values[:, place]).all() and not column.may_be_empty
    }
    equations = _equations(schema, texts, blank) if blank else []
    while ready := [tie for tie in equations if len(blank.intersection(tie.columns)) == 1]:
        equations.remove(tie := ready[0])
        (place,) = blank.intersection(tie.columns)
        if not is_affine_in(tie.difference, place):
            continue
        found = roots(tie, place, values.copy())
        column = _as_quantity(schema, place)
        is_found = np.isfinite(found)
        if is_found.any():
            dtype = column.dtype
            if dtype.is_whole and (found[is_found] % 1).any():
                dtype = replace(dtype, numbers="float64")
            cells = Cells(column.kind, np.where(is_found, found, np.nan), dtype)
            schema = schema.having({place: column_for(column.name, cells, is_found)})
            values[:, place] = schema.columns[place].read(cells)
            blank.remove(place)
    return schema


def _as_quantity(schema: Schema, place: int) -> Column:
    """A blank column of objects has no type, and is taken for numbers."""
    column = schema.columns[place]
    if column.kind == LABEL and column.dtype.name.lower() in ("object", "null"):
        floats = LIBRARIES[schema.library].floats
        return Numbers(name=column.name, dtype=replace(floats, numbers="float64"))
    return column


def _equations(schema: Schema, texts: list[str], blank: set[int]) -> list[Tie]:
    """The equations that always hold, and have a `blank` column among their numbers."""
    columns = [
        replace(_as_quantity(schema, j), is_flag=False) if j in blank else column
        for j, column in enumerate(schema.columns)
    ]
    reader = Reader(replace(schema, columns=columns))
    ties = []
    for part in (part for text in texts for part in top_conjuncts(parse(text))):
        places = [reader.resolver.find(node.value) for node in part.walk() if node.op == "name"]
        is_numeric = all(j is not None and columns[j].is_ordered for j in places)
        is_text = any(node.op == "text" for node in part.args)
        if part.op == "==" and is_numeric and not is_text and not blank.isdisjoint(places):
            tree = reader.formula(part.text).tree
            ties += [tree.value] if is_tie(tree) else []
    return ties
