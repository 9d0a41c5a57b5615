"""Which values a sample must not show, and what it may show in their place."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.columns.histogram import Histogram
from skpsdd.tables.domain.rules.atoms import Among, Between


@dataclass(frozen=True)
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
