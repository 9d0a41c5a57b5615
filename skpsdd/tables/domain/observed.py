"""Rows as they were observed."""

from typing import Any, NamedTuple

import numpy as np


class Observed(NamedTuple):
    """Both have the shape (n_rows, n_columns). An empty cell that is no hole does not apply."""

    values: np.ndarray  # NaN in every empty cell.
    holes: np.ndarray  # A flag on the cells that were not observed.

    def take(self, rows: Any) -> "Observed":
        return Observed(self.values[rows], self.holes[rows])

    def without(self, cells: np.ndarray) -> "Observed":
        """The rows with holes in the flagged `cells` too."""
        return Observed(np.where(cells, np.nan, self.values), self.holes | cells)

    def has_holes_in(self, places: Any) -> np.ndarray:
        return np.asarray(self.holes[:, places].any(axis=1))

    @property
    def voids(self) -> np.ndarray:
        """A flag on the cells that do not apply."""
        return np.isnan(self.values) & ~self.holes
