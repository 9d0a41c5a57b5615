"""Columns of categories: text, bools, categorical dtypes, and numbers that only label a row."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skpsdd.base.wording import composed, listed, most_alike
from skpsdd.data.typed.cells import DATE, LABEL, NUMBER, Cells, Dtype, as_times
from skpsdd.data.typed.suspicions import check_spellings
from skpsdd.tables.domain.columns.base import Bins, Column
from skpsdd.tables.domain.columns.times import Dates

_UNDECLARED = 1e-6  # Discounts "any other category" where the dtype says that there is none.


@dataclass(frozen=True, kw_only=True)
class Categories(Column):
    """A value is a place in `categories`, whose length stands for any other category."""

    categories: list
    is_pooled: bool = False  # Whether training had rows of "any other".
    stand_in: Any = None  # What a sample has in place of a rare category.
    secret: list[int] = field(default_factory=list)  # Those that a sample's dtype must not list.

    @property
    def codes(self) -> dict:
        """The value of each category, under its own spelling and under the `composed` one."""
        own = {label: code for code, label in enumerate(self.categories)}
        return {composed(label): code for label, code in own.items()} | own

    def codes_of(self, labels: Iterable) -> list[int]:
        """The value of each label, in whichever Unicode form."""
        codes = self.codes
        other = len(self.categories)
        return [codes.get(label, codes.get(composed(label), other)) for label in labels]

    @property
    def has_order(self) -> bool:
        """Whether the dtype was made to rank them. Each Enum of polars is ordered."""
        return bool(self.dtype.ordered) and self.dtype.name != "Enum"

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
        if (code := self.codes_of([label])[0]) < len(self.categories):
            return code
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
        return most_alike(str(label), (x for x in self.categories if isinstance(x, str)), likeness)

    def _takes(self, cells: Cells) -> bool:
        if cells.kind == NUMBER and self.kind == LABEL:
            return not any(isinstance(label, str) for label in self.categories)
        if cells.kind == LABEL == self.kind and self.categories and cells.labels:
            # Such as "yes" and "no", which one reader takes for bools and another does not.
            return _has_text(cells.labels) == _has_text(self.categories)
        return cells.kind == self.kind

    def _values(self, cells: Cells) -> np.ndarray:
        cells = cells.as_labels or cells
        filled = ~np.isnan(cells.values)
        result = cells.values.copy()
        present, inverse = np.unique(cells.values[filled], return_inverse=True)
        labels = [cells.labels[int(x)] for x in present] if cells.kind == LABEL else present
        codes = np.array(self.codes_of(labels), np.float64)
        unseen = [labels[at] for at in np.flatnonzero(codes == len(self.categories))]
        if _has_text(unseen):
            check_spellings(self.categories, self.name, unseen)
        if self.stand_in in unseen and not self.is_pooled:
            codes[list(labels).index(self.stand_in)] = np.nan
        result[filled] = codes[inverse]
        return result

    def is_masked(self, cells: Cells) -> np.ndarray:
        return np.isnan(self.read(cells)) & ~np.isnan(cells.values)

    def write(self, values: np.ndarray) -> np.ndarray:
        labels = np.full(len(self.categories) + 2, None, object)
        labels[:-2] = self.categories
        labels[-2] = self.stand_in
        found = labels[np.where(np.isnan(values), -1, values).astype(np.int64)]
        if self.kind == LABEL:
            return found
        numbers = found.astype(np.float64)
        return numbers if self.kind == NUMBER else as_times(numbers, self.kind)

    def dtype_of(self, data: np.ndarray) -> Dtype:
        if self.dtype.ordered is None or self.stand_in is None:
            return self.dtype
        hidden = {self.categories[code] for code in self.secret} - set(data.tolist())
        shown = [label for label in self.categories if label not in hidden]
        return replace(self.dtype, declared=[*shown, self.stand_in])


@dataclass(frozen=True)
class CategoryBins(Bins):
    """A bin for each category, and one for any other."""

    column: Categories
    unwritable: list[int]

    @property
    def writable(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.seen)), self.unwritable)

    @property
    def pseudo_counts(self) -> np.ndarray:
        is_declared = self.column.dtype.declared is not None and not self.column.is_pooled
        return super().pseudo_counts * np.where(is_declared & ~self.writable, _UNDECLARED, 1)


def _has_text(labels: Iterable) -> bool:
    return any(isinstance(label, str) for label in labels)
