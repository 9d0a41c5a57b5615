"""Columns of categories: text, bools, categorical dtypes, and numbers that only label a row."""

import difflib
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from skpsdd.base.wording import listed
from skpsdd.data.typed.cells import DATE, LABEL, NUMBER, Cells, as_times
from skpsdd.tables.columns.base import Bins, Column, seen_bins, too_rare
from skpsdd.tables.columns.suspicions import check_spellings
from skpsdd.tables.columns.times import Dates

MAX_CATEGORIES = 5_000
_UNDECLARED = 1e-6  # Discounts "any other category" where the dtype says that there is none.


@dataclass(kw_only=True)
class Categories(Column):
    """A value is a place in `categories`, whose length stands for any other category."""

    categories: list
    withheld: list[int] = field(default_factory=list)  # Those that are too rare to be written.
    is_pooled: bool = False  # Whether training had rows of "any other".

    @classmethod
    def fit(cls, name: str, cells: Cells, distinct: np.ndarray) -> Self:
        """The column whose rows have the `distinct` values of `cells`."""
        if cells.dtype.declared is not None:
            labels = list(cells.dtype.declared)
        elif cells.kind != LABEL:
            labels = distinct.tolist()
        else:  # Sorted, so that the order of the rows does not change the model.
            labels = sorted((cells.labels[int(place)] for place in distinct), key=str)
        is_flag = bool(labels) and set(labels) <= {0, 1}
        return cls(
            name=name, dtype=cells.dtype, kind=cells.kind, categories=labels, is_flag=is_flag
        )

    def pool_rare(self, values: np.ndarray, named: set) -> None:
        """Forget the categories that few of the `values` have, unless a rule has `named` them."""
        counts = np.bincount(values[~np.isnan(values)].astype(np.int64), None, len(self.categories))
        if 0 < counts.max(initial=0) < self.min_count:
            raise too_rare(self)
        pairs = zip(self.categories, counts >= self.min_count, strict=True)
        kept = {x: common for x, common in pairs if common or self.is_flag or {x, str(x)} & named}
        self.is_pooled = len(kept) < len(self.categories)
        self.categories = list(kept)
        self.withheld = [place for place, common in enumerate(kept.values()) if not common]
        if self.dtype.declared is not None:
            self.dtype = replace(self.dtype, declared=list(kept))

    @property
    def holds(self) -> str:
        return "categories"

    @property
    def limits(self) -> tuple[float, float]:
        return 0.0, float(len(self.categories))

    @property
    def dates(self) -> Dates | None:
        """What reads the categories, if they are dates."""
        return Dates(name=self.name, dtype=self.dtype) if self.kind == DATE else None

    def read_one(self, cell: Any) -> float:
        if self.dates is None:
            return super().read_one(cell)
        return self._values(Cells(DATE, np.array([self.dates.read_one(cell)]), self.dtype))[0]

    def place(self, label: Any) -> int:
        """The value of a category that a formula names. It is an error if the column lacks it."""
        if label in self.categories:
            return self.categories.index(label)
        # Text also names a category of another type, such as an interval, by the way it is printed.
        printed = [str(category) for category in self.categories]
        for text in (label, f"{label} 00:00:00"):
            if text in printed:
                return printed.index(text)
        nearest = self.nearest_label(label)
        hint = f" Did you mean {nearest!r}?" if nearest else ""
        raise ValueError(
            f"Column {self.name!r} has no category {label!r}.{hint} It has "
            f"{listed(self.categories)}. A categorical dtype can declare one that no row holds."
        )

    def nearest_label(self, label: Any, likeness: float = 0.5) -> str | None:
        """The category of which `label` may be a misspelling."""
        by_lowercase = {x.lower(): x for x in self.categories if isinstance(x, str)}
        found = difflib.get_close_matches(str(label).lower()[:200], by_lowercase, 1, likeness)
        return by_lowercase[found[0]] if found else None

    def _takes(self, cells: Cells) -> bool:
        if cells.kind == NUMBER and self.kind == LABEL:
            return not any(isinstance(label, str) for label in self.categories)
        has_text = any(isinstance(label, str) for label in cells.labels)
        return cells.kind == self.kind and not (self.is_flag and has_text)

    def _values(self, cells: Cells) -> np.ndarray:
        places = {label: place for place, label in enumerate(self.categories)}
        filled, result = ~np.isnan(cells.values), cells.values.copy()
        present, inverse = np.unique(cells.values[filled], return_inverse=True)
        labels = [cells.labels[int(x)] for x in present] if cells.kind == LABEL else present
        if unseen := [label for label in labels if isinstance(label, str) and label not in places]:
            check_spellings(self.categories, self.name, unseen)
        result[filled] = np.array([places.get(label, len(places)) for label in labels])[inverse]
        return result

    def write(self, values: np.ndarray) -> np.ndarray:
        labels = np.full(len(self.categories) + 1, None, object)
        labels[:-1] = self.categories
        found = labels[np.where(np.isnan(values), -1, values).astype(np.int64)]
        if self.kind == LABEL:
            return found
        numbers = found.astype(np.float64)
        return numbers if self.kind == NUMBER else as_times(numbers, self.kind)

    def fit_bins(self, values: np.ndarray, repeats: np.ndarray, cuts: np.ndarray) -> Bins:
        edges = np.arange(len(self.categories)) + 0.5
        return CategoryBins(self, edges, seen_bins(self, edges, values))


@dataclass
class CategoryBins(Bins):
    """A bin for each category, and one for any other."""

    column: Categories

    @property
    def writable(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.seen)), [*self.column.withheld, self.n_filled - 1])

    @property
    def pseudo_counts(self) -> np.ndarray:
        is_declared = self.column.dtype.declared is not None and not self.column.is_pooled
        return super().pseudo_counts * np.where(is_declared & ~self.writable, _UNDECLARED, 1)

    def surprises(self, values: np.ndarray, written: np.ndarray) -> tuple[np.ndarray, str]:
        is_other = (values == self.n_filled - 1) & (not self.column.is_pooled)
        return is_other, "keeps a category that training lacks"


def check_size(categories: list, name: str) -> None:
    """Refuse more categories than the circuits can hold."""
    if len(categories) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(categories):,} categories, past the limit of "
            f"{MAX_CATEGORIES:,}. List it in identifiers if it holds ids or free text, or "
            "merge the rare ones."
        )
