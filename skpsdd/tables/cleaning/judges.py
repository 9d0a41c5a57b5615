"""The models of an outlier detector's folds, together with the rows that they are to judge."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from skpsdd.base.wording import composed
from skpsdd.data.typed.reading import read_column
from skpsdd.data.typos import Speller
from skpsdd.tables.cleaning.cells import CellErrors
from skpsdd.tables.cleaning.errors import FIRST_RATES
from skpsdd.tables.cleaning.rows import row_scores
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.validity import broken_rows, settle_blanks
from skpsdd.tables.inference.model import Model
from skpsdd.tables.learn.counts import Tally


class Judges:
    """`BitJudges` has the same methods."""

    first_rates = FIRST_RATES

    def __init__(self, models: list[Model], tallies: list[Tally], table: Any) -> None:
        self.models = models
        self.tallies = tallies
        self.domain = domain = models[0].domain
        self.n_bits = domain.layout.n_bits
        self.observed = settle_blanks(domain, domain.schema.read(table))
        self.values = self.observed.values
        self.texts = {
            place: _texts(table, place, column.name)
            for place, column in domain.schema.categorical.items()
            if any(isinstance(label, str) for label in column.categories)
        }

    def scores(self, fold: int, rows: np.ndarray) -> np.ndarray:
        return row_scores(self.models[fold], self.tallies[fold].counts, self.observed.take(rows))

    def block(self, fold: int, rows: np.ndarray) -> CellErrors:
        model = self.models[fold]
        observed = self.observed.take(rows)
        spellers, letters = self._spellers[fold]
        typos = {}
        for j, speller in spellers.items():
            own = self._counts(fold, j)[model.domain.bins[j].codes(observed.values[:, j])]
            typos[j] = speller.typos(self.texts[j][rows], own, letters)
        return CellErrors(model, self.tallies[fold], observed, typos)

    def _counts(self, fold: int, place: int) -> np.ndarray:
        return self.tallies[fold].counts[self.models[fold].domain.layout.bits(place)]

    @cached_property
    def _spellers(self) -> list[tuple[dict[int, Speller], Counter]]:
        """For each fold: that of each text column, and the letters that typos bring in."""
        columns = self.domain.schema.categorical
        found = []
        for fold in range(len(self.models)):
            spellers = {
                j: Speller(columns[j].categories, self._counts(fold, j)) for j in self.texts
            }
            letters = sum((each.stray_letters() for each in spellers.values()), Counter[str]())
            found.append((spellers, letters))
        return found

    def broken(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Whether `rows` break a rule if they have these `values`."""
        holes = self.observed.holes[rows] & np.isnan(values)
        return broken_rows(self.domain, Observed(values, holes))

    def written(self, X: Any, table: Any, values: np.ndarray, changed: np.ndarray) -> Any:
        return self.domain.schema.overwrite(table, values, changed)


def _texts(table: Any, place: int, name: str) -> np.ndarray:
    """The text of each cell of a column, also of one that training lacks."""
    cells = read_column(table, place, name)
    labels = [composed(str(label)) for label in cells.labels]
    return np.array([*labels, ""], object)[np.nan_to_num(cells.values, nan=-1).astype(np.int64)]
