"""Columns that no row has a value in, and that an equation computes from the others."""

from dataclasses import replace

import numpy as np

from skpsdd.data.typed.cells import LABEL, Cells
from skpsdd.data.typed.writing import LIBRARIES
from skpsdd.logic.language.parser import parse
from skpsdd.tables.columns.base import Column
from skpsdd.tables.columns.numbers import Numbers
from skpsdd.tables.columns.schema import Schema
from skpsdd.tables.columns.typing import KINDS, fitted_column
from skpsdd.tables.rules.atoms import Tie, is_tie, top_conjuncts
from skpsdd.tables.rules.expressions import is_affine_in
from skpsdd.tables.rules.reading import Reader
from skpsdd.tables.ties.narrowing import roots


def compute_blank_columns(schema: Schema, values: np.ndarray, texts: list[str]) -> None:
    """Fill such columns of `values`, and give them the grid of what they then hold."""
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
        column, is_found = _as_quantity(schema, place), np.isfinite(found)
        if is_found.any():
            dtype = column.dtype
            if dtype.is_whole and (found[is_found] % 1).any():
                dtype = replace(dtype, numbers="float64")
            cells = Cells(column.kind, np.where(is_found, found, np.nan), dtype)
            column = fitted_column(KINDS[column.kind], column.name, cells, is_found)
            schema.columns[place], values[:, place] = column, column.read(cells)
            blank.remove(place)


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
    reader, ties = Reader(replace(schema, columns=columns)), []
    for part in (part for text in texts for part in top_conjuncts(parse(text))):
        places = [reader.resolver.find(node.value) for node in part.walk() if node.op == "name"]
        is_numeric = all(j is not None and columns[j].is_ordered for j in places)
        is_text = any(node.op == "text" for node in part.args)
        if part.op == "==" and is_numeric and not is_text and not blank.isdisjoint(places):
            tree = reader.formula(part.text).tree
            ties += [tree.value] if is_tie(tree) else []
    return ties
