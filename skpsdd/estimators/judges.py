"""The models of an outlier detector's folds, together with the rows that they are to judge.

There is one class for tables and one for bits, with the same methods.
"""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from skpsdd.base.wording import composed
from skpsdd.data.cells import MISSING, cell_blocks
from skpsdd.data.columns import column_labels, default_names
from skpsdd.data.typed.cells import LABEL
from skpsdd.data.typed.reading import read_column
from skpsdd.data.validation import check_table
from skpsdd.estimators.table_density import TableDensity, fit_folds, model_of
from skpsdd.tables.checking import read_plainly
from skpsdd.tables.columns.categories import Categories
from skpsdd.tables.columns.typing import Keys
from skpsdd.tables.errors.bits import Bits, bit_scores
from skpsdd.tables.errors.cells import Cells
from skpsdd.tables.errors.channel import FIRST_RATES
from skpsdd.tables.errors.rows import row_scores
from skpsdd.tables.errors.typos import Speller
from skpsdd.tables.rows.validity import broken_rows, settle_blanks
from skpsdd.tables.training import Tally


class TableJudges:
    first_rates = FIRST_RATES

    def __init__(self, densities: list, tallies: list[tuple], table: Any) -> None:
        self.models, self.tallies = list(map(model_of, densities)), [Tally(*x) for x in tallies]
        self.counts = [tally.counts for tally in self.tallies]
        self.space = space = self.models[0].space
        self.n_bits = space.layout.n_bits
        self.values = settle_blanks(space, space.schema.read(table))
        self.texts = {}
        for place, column in enumerate(space.schema.columns):
            if isinstance(column, Categories) and any(
                isinstance(x, str) for x in column.categories
            ):
                cells = read_column(table, place, column.name)
                labels = np.array(
                    [*map(composed, map(str, cells.labels if cells.kind == LABEL else ())), ""],
                    object,
                )
                self.texts[place] = labels[np.nan_to_num(cells.values, nan=-1).astype(np.int64)]

    @staticmethod
    def fit(density: TableDensity, X: Any, fold_weights: Callable, is_default: bool) -> tuple:
        """A fitted clone for each fold, and what it learnt from."""
        return fit_folds(density, X, fold_weights, Keys.PASSED_OVER if is_default else Keys.REFUSED)

    def scores(self, fold: int, rows: np.ndarray) -> np.ndarray:
        return row_scores(self.models[fold], self.counts[fold], self.values[rows])

    def block(self, fold: int, rows: np.ndarray) -> Cells:
        model, counts, values = self.models[fold], self.counts[fold], self.values[rows]
        (spellers, letters), typos = self._spellers[fold], {}
        for j, speller in spellers.items():
            own = counts[model.space.layout.bits(j)][model.space.bins[j].codes(values[:, j])]
            typos[j] = speller.typos(self.texts[j][rows], own, letters)
        return Cells(model, self.tallies[fold], values, typos)

    @cached_property
    def _spellers(self) -> list[tuple[dict[int, Speller], Counter]]:
        """For each fold: that of each text column, and the letters that typos bring in."""
        found = []
        for model, counts in zip(self.models, self.counts, strict=True):
            columns: Any = model.space.columns
            spellers = {
                j: Speller(columns[j].categories, counts[model.space.layout.bits(j)])
                for j in self.texts
            }
            found.append(
                (
                    spellers,
                    sum((each.stray_letters() for each in spellers.values()), Counter[str]()),
                )
            )
        return found

    def broken(self, values: np.ndarray) -> np.ndarray:
        return broken_rows(self.space, values)

    def written(self, X: Any, table: Any, values: np.ndarray, changed: np.ndarray) -> Any:
        return self.space.schema.overwrite(table, values, changed)


class BitJudges:
    first_rates = np.array([0.005, 0.001])

    def __init__(self, densities: list, tallies: None, table: Any) -> None:
        self.densities, self.n_bits = densities, table.shape[1]
        self.values = np.concatenate(list(densities[0]._blocks(table)))

    @staticmethod
    def fit(density: Any, X: Any, fold_weights: Callable, is_default: bool) -> tuple:
        table = check_table(X)
        binarize = 0.0 if density.binarize in (None, "warn") else density.binarize
        cells = np.concatenate(list(cell_blocks(table, default_names(table.shape[1]), binarize)))
        return [
            clone(density)._fit(X, each, drops_quietly=True) for each in fold_weights(cells)
        ], None

    def scores(self, fold: int, rows: np.ndarray) -> np.ndarray:
        return bit_scores(self.densities[fold]._mixture(), self.values[rows])

    def block(self, fold: int, rows: np.ndarray) -> Bits:
        return Bits(self.densities[fold]._mixture(), self.values[rows])

    def broken(self, values: np.ndarray) -> np.ndarray:
        if not len(values):
            return np.zeros(0, np.bool_)
        return self.densities[0]._broken(np.where(values == MISSING, np.nan, values))

    def written(self, X: Any, table: Any, values: np.ndarray, changed: np.ndarray) -> Any:
        if column_labels(X):
            return read_plainly(X)[0].overwrite(X, values, changed)
        result = table.tolil() if hasattr(table, "tolil") else table.copy()
        result[changed.nonzero()] = values[changed]
        return result.asformat(table.format) if hasattr(table, "tolil") else result
