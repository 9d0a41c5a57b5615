"""Finding the values that too few people have: to mask them in samples, or to forget them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, count
from numbers import Real
from typing import Any

import numpy as np

from skpsdd.base.wording import composed
from skpsdd.data.census import Census
from skpsdd.data.typed.suspicions import folded
from skpsdd.tables.discover.bins import histogram_for
from skpsdd.tables.domain.columns.base import Bins, Column
from skpsdd.tables.domain.columns.categories import Categories
from skpsdd.tables.domain.columns.histogram import Histogram
from skpsdd.tables.domain.columns.identifiers import Identifiers
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.masks import Mask, named_values
from skpsdd.tables.domain.rules.atoms import Among, Combination, Same
from skpsdd.tables.domain.rules.texts import compared_names, constants_in


def _common_categories(
    schema: Schema, values: np.ndarray, census: Census, pairs: Sequence[Sequence[int]]
) -> dict[int, np.ndarray]:
    """For each column of categories, a flag on those that enough people have, and on "any other".

    In `pairs` of columns that a rule compares, a category that is common in one is so in both.
    """
    columns = schema.categorical
    common = {}
    for place, column in columns.items():
        found = census.of(values[:, place])
        common[place] = np.isin(range(len(column.categories) + 1), found.distinct[found.is_common])
    pairs = [pair for pair in pairs if common.keys() >= set(pair)]
    for pair in pairs * len(pairs):  # Enough rounds for any chain.
        for source, target in (pair, pair[::-1]):
            shown = compress(columns[source].categories, common[source])
            common[target][columns[target].codes_of(shown)] = True
    return common


def category_masks(
    schema: Schema, atoms: Sequence, values: np.ndarray, census: Census
) -> list[Mask]:
    pairs = [atom.columns for atom in atoms if isinstance(atom, Same)]
    masks = []
    for place, is_common in _common_categories(schema, values, census, pairs).items():
        column = schema.columns[place]
        cells = values[:, place]
        is_common[np.array(named_values(atoms, place, column), np.int64)] = True
        is_common[-1] = False  # Rows of "any other" have rare categories that were forgotten.
        is_rare = np.isin(cells, np.flatnonzero(~is_common))
        # Where neither value of a flag is common, its type gives both away.
        if is_rare.any() and (is_common.any() or not column.is_flag):
            rare = np.flatnonzero(~is_common)
            substitutes = np.flatnonzero(is_common)
            masks.append(Mask(place, _share(is_rare, cells, census), rare, substitutes))
    return masks


def with_stand_ins(schema: Schema, masks: Sequence[Mask], atoms: Sequence) -> Schema:
    """With a stand-in for the rare categories, wherever they have no order to keep."""
    ranked = {x.column for x in atoms if isinstance(x, Among) and len(x.categories) != 1}
    columns = schema.categorical
    changed = {}
    for mask in masks:
        column = columns[mask.place]
        has_order = column.is_flag or column.has_order or mask.place in ranked
        if not column.is_pooled and not (has_order and len(mask.substitutes)):
            secret = mask.rare[:-1].tolist()
            changed[mask.place] = replace(column, stand_in=_unused_label(column), secret=secret)
    return schema.having(changed)


def _unused_label(column: Categories) -> Any:
    """A label of the categories' own type that none of them is; None if there is no such."""
    if all(isinstance(label, str) for label in column.categories):
        taken = set(map(folded, column.categories))
        labels = ("other" if n == 0 else f"other ({n})" for n in count())
        return next(label for label in labels if label not in taken)
    if column.is_flag or not all(isinstance(label, Real) for label in column.categories):
        return None
    is_signed = "uint" not in f"{column.dtype.numbers} {column.dtype.options.get('of')}".lower()
    numbers = count(-1, -1) if is_signed else count()
    return next(number for number in numbers if number not in column.codes)


def number_mask(
    place: int, bins: Bins, atoms: Sequence, cells: np.ndarray, census: Census
) -> Mask | None:
    """None where a column has nothing to hide. Its model knows every value."""
    if not isinstance(bins, Histogram):
        return None
    found = census.of(bins.column.nearest(cells))
    distinct = found.distinct
    is_common = found.is_common | np.isin(distinct, named_values(atoms, place, bins.column))
    if is_common.all() or (bins.column.is_flag and not is_common.any()):
        return None
    rare = distinct[~is_common]
    if any(isinstance(atom, Combination) and place in atom.columns for atom in atoms):
        return Mask(place, _share(np.isin(cells, rare), cells, census), rare, distinct[is_common])
    public = histogram_for(bins.column, cells, census)
    is_beyond = (cells < public.span[0]) | (cells > public.span[1])
    copied = np.r_[bins.spikes, bins.low[bins.low == bins.high]]
    share = _share(is_beyond, cells, census)
    return Mask(place, share, np.intersect1d(rare, copied), np.zeros(0), public)


def _share(is_masked: np.ndarray, cells: np.ndarray, census: Census) -> float:
    return float(census.people @ is_masked / max(census.people @ ~np.isnan(cells), 1))


def forgetting(
    schema: Schema, values: np.ndarray, census: Census, texts: list[str]
) -> tuple[Schema, np.ndarray]:
    """The schema and the values with the rare categories pooled, unless a rule names them."""
    names = list(map(composed, schema.names))
    named = constants_in(texts)
    pairs = [[names.index(x) for x in pair] for pair in compared_names(texts) if pair <= set(names)]
    common = _common_categories(schema, values, census, pairs)
    changed: dict[int, Column] = {}
    values = values.copy(order="K")
    for place, (column, cells) in enumerate(zip(schema.columns, values.T, strict=True)):
        if isinstance(column, Identifiers):  # Its keys must not start just after some row's.
            unit = 10 ** (len(str(min(abs(column.first), column.room // 2))) - 1)
            skipped = -column.first % unit
            changed[place] = replace(
                column, first=column.first + skipped, room=column.room - skipped
            )
            continue
        filled = ~np.isnan(cells)
        counts = filled.sum() if column.is_ordered else np.bincount(cells[filled].astype(np.int64))
        if 0 < np.max(counts, initial=0) < census.min_count:
            raise ValueError(
                f"With min_count={census.min_count}, too few rows have a value of {column.name!r} "
                "for any to be sampled. Drop the column, or list it in identifiers."
            )
        if isinstance(column, Categories) and not column.is_flag:
            is_named = [not named.isdisjoint({composed(x), str(x)}) for x in column.categories]
            changed[place] = pooled = _pooled(column, common[place][:-1] | np.array(is_named, bool))
            cells[filled] = np.take(pooled.codes_of(column.categories), cells[filled].astype(int))
    return schema.having(changed), values


def _pooled(column: Categories, is_kept: np.ndarray) -> Categories:
    """The column that has forgotten its other categories, which are then all "any other"."""
    if is_kept.all():
        return column
    kept = list(compress(column.categories, is_kept))
    dtype = replace(column.dtype, declared=column.dtype.declared and kept)
    stand_in = _unused_label(column)  # It must differ from the forgotten ones too.
    return replace(column, categories=kept, dtype=dtype, is_pooled=True, stand_in=stand_in)
