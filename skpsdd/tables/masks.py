"""Which values a sample must not show, and what it may show in their place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skpsdd.tables.columns.base import Bins, Column
from skpsdd.tables.columns.categories import Categories
from skpsdd.tables.columns.census import Census
from skpsdd.tables.columns.histogram import Histogram
from skpsdd.tables.rules.atoms import Among, Between, Combination, Same


@dataclass
class Mask:
    """For one column. Of `bins` and `substitutes`, it has what suits the column."""

    place: int
    share: float  # Of the training rows, in which the cell would lose its meaning.
    rare: np.ndarray  # The rare values that the model draws by more than chance.
    substitutes: np.ndarray  # The common ones, in a column that only takes listed values.
    bins: Histogram | None = None  # Those of a model that knows no rare value.

    def hides(self, values: np.ndarray) -> np.ndarray:
        """Whether each value is rare, or lies further out than enough people do."""
        is_hidden = np.isin(values, self.rare)
        if self.bins:
            is_hidden |= (values < self.bins.span[0]) | (values > self.bins.span[1])
        return is_hidden


def named_values(atoms: Sequence, place: int, column: Column) -> list[float]:
    """The values of a column that the atoms single out, and that so are no secret."""
    named: list[float] = []
    for atom in (atom for atom in atoms if atom.columns == (place,)):
        if column.is_flag:
            return [0.0, 1.0]
        if isinstance(atom, Among) and len(atom.categories) == 1:
            named += atom.categories
        elif isinstance(atom, Between) and atom.low == atom.high:
            named.append(atom.low)
    return named


def common_categories(
    columns: Sequence[Column], values: np.ndarray, census: Census, pairs: Sequence[Sequence[int]]
) -> dict[int, np.ndarray]:
    """For each column of categories, a flag on those that enough people have, and on "any other".

    In `pairs` of columns that a rule compares, a category that is common in one is so in both.
    """
    common = {}
    for place, column in enumerate(columns):
        if isinstance(column, Categories):
            filled = ~np.isnan(values[:, place])
            codes = values[filled, place].astype(np.int64)
            common[place] = census.take(filled).is_common(codes, len(column.categories) + 1)
    pairs = [pair for pair in pairs if common.keys() >= set(pair)]
    for pair in pairs * len(pairs):  # Enough rounds for any chain.
        for source, target in (pair, pair[::-1]):
            labels, other = (_categories(columns[place]) for place in (source, target))
            shown = {labels.categories[code] for code in np.flatnonzero(common[source][:-1])}
            common[target][other.codes_of(shown)] = True
    return common


def _categories(column: Column) -> Categories:
    assert isinstance(column, Categories)
    return column


def category_masks(
    columns: Sequence[Column], atoms: Sequence, values: np.ndarray, census: Census
) -> list[Mask]:
    pairs = [atom.columns for atom in atoms if isinstance(atom, Same)]
    masks = []
    for place, is_common in common_categories(columns, values, census, pairs).items():
        column, cells = _categories(columns[place]), values[:, place]
        is_common[np.array(named_values(atoms, place, column), np.int64)] = True
        is_common[-1] = False  # Rows of "any other" have rare categories that were forgotten.
        is_rare = np.isin(cells, np.flatnonzero(~is_common))
        # Where neither value of a flag is common, its type gives both away.
        if is_rare.any() and (is_common.any() or not column.is_flag):
            rare, substitutes = np.flatnonzero(~is_common), np.flatnonzero(is_common)
            masks.append(Mask(place, _share(is_rare, cells, census), rare, substitutes))
    return masks


def with_stand_ins(
    columns: Sequence[Column], masks: Sequence[Mask], atoms: Sequence
) -> list[Column]:
    """The columns, with a stand-in for the rare categories wherever they have no order to keep."""
    ranked = {
        atom.column for atom in atoms if isinstance(atom, Among) and len(atom.categories) != 1
    }
    result = list(columns)
    for mask in masks:
        column = _categories(columns[mask.place])
        has_order = column.is_flag or column.has_order or mask.place in ranked
        if not column.is_pooled and not (has_order and len(mask.substitutes)):
            secret = mask.rare[:-1].tolist()
            result[mask.place] = replace(column, stand_in=column.unused_label(), secret=secret)
    return result


def number_mask(
    place: int, bins: Bins, atoms: Sequence, cells: np.ndarray, repeats: np.ndarray, census: Census
) -> Mask | None:
    """None where a column has nothing to hide. Its model knows every value."""
    filled = ~np.isnan(cells)
    if not isinstance(bins, Histogram) or not filled.any():
        return None
    distinct, numbers = np.unique(bins.column.nearest(cells[filled]), return_inverse=True)
    is_common = census.take(filled).is_common(numbers, len(distinct))
    is_common |= np.isin(distinct, named_values(atoms, place, bins.column))
    if is_common.all() or (bins.column.is_flag and not is_common.any()):
        return None
    rare = distinct[~is_common]
    if any(isinstance(atom, Combination) and place in atom.columns for atom in atoms):
        return Mask(place, _share(np.isin(cells, rare), cells, census), rare, distinct[is_common])
    public = Histogram.fit(bins.column, cells, repeats, np.zeros(0), census)
    is_beyond = (cells < public.span[0]) | (cells > public.span[1])
    copied = np.r_[bins.spikes, bins.low[bins.low == bins.high]]
    share = _share(is_beyond, cells, census)
    return Mask(place, share, np.intersect1d(rare, copied), np.zeros(0), public)


def _share(is_masked: np.ndarray, cells: np.ndarray, census: Census) -> float:
    return float(census.people @ is_masked / max(census.people @ ~np.isnan(cells), 1))
