"""The models of an outlier detector's folds, together with the rows that they are to judge."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from skpsdd.base.warning import warn
from skpsdd.base.wording import composed, listed
from skpsdd.data.typed.reading import read_column
from skpsdd.data.typos import Speller
from skpsdd.exceptions import DataWarning
from skpsdd.structure.network.bins import RELUCTANCE
from skpsdd.tables.cleaning.cells import CellErrors
from skpsdd.tables.cleaning.errors import FIRST_RATES, IS_DOUBTED
from skpsdd.tables.cleaning.rows import middles_of, row_scores
from skpsdd.tables.cleaning.tallies import Tally
from skpsdd.tables.domain.columns.histogram import Histogram
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.validity import broken_rows, settle_blanks
from skpsdd.tables.inference.model import Model

_MOVED, _LEAST_MOVED = 0.2, 5  # The share of a column's cells, and their number.


class Judges:
    """`BitJudges` has the same methods."""

    first_rates = FIRST_RATES
    is_doubted = IS_DOUBTED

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

    def set_aside_moved(self) -> np.ndarray:
        """Make holes of the cells that lie beyond training, in columns where many do. Flags them.

        No error is so common. The batch has moved on, as dates and counters do.
        """
        moved = np.zeros(self.values.shape, np.bool_)
        for place, cells in enumerate(self.values.T):
            is_new = ~np.isnan(cells)
            for fold, model in enumerate(self.models):
                bins = model.domain.bins[place]
                counts = self._counts(fold, place)
                if isinstance(bins, Histogram):
                    is_new &= (cells < bins.span[0]) | (cells > bins.span[1])
                else:  # Where many categories occur once, new ones are no news.
                    is_closed = counts[counts < 2].sum() < _MOVED / 4 * counts.sum()
                    is_new &= (counts[bins.codes(cells)] == 0) & is_closed
            moved[:, place] = is_new & (is_new.sum() >= max(_MOVED * len(cells), _LEAST_MOVED))
        if moved.any():
            names = listed(self.domain.schema.names[j] for j in np.flatnonzero(moved.any(axis=0)))
            warn(
                f"In {names}, many rows have values that training never had. Those cells are taken "
                "to be right, and left alone. Fit again on rows like these to have them judged.",
                DataWarning,
            )
            self.observed = self.observed.without(moved)
        return moved

    def scores_of_draws(self, n: int) -> np.ndarray:
        """Those of rows that the models would give themselves."""
        model = self.models[0]
        rng = np.random.default_rng(0)
        codes = model.drawn_bins(np.where(model.domain.seen, 1, RELUCTANCE)[None], n, rng)
        codes = codes[rng.choice(n, n // 2, p=softmax(model.log_weights(codes)))]
        rows = model.domain.schema.observed(middles_of(model.domain, codes))
        blocks = model.domain.layout.batches(np.arange(len(codes)))
        return np.concatenate(
            [row_scores(model, self.tallies[0].counts, rows.take(x), codes[x]) for x in blocks]
        )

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
