"""Imputing or repairing a table in batches, which are the same on any number of workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from skpsdd.base.batches import batches
from skpsdd.base.warning import warn
from skpsdd.base.wording import counted
from skpsdd.exceptions import EstimateWarning
from skpsdd.logic.localization import RowFailure
from skpsdd.tables.cleaning.imputing import impute
from skpsdd.tables.cleaning.repairing import Repair
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.inference.model import Model

# Rows in a batch. Fewer share the work more evenly, and each batch has a fixed cost.
_N_INCOMPLETE, _N_BROKEN = 4096, 256


@dataclass
class Cleaner:
    """Fills holes by `strategy`, and repairs rows if it has the `costs` of changing cells."""

    model: Model
    strategy: str
    costs: np.ndarray | None
    keeps_failures: bool
    seed: Sequence[int]

    def clean(
        self, observed: Observed, broken: np.ndarray, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cleaned values, a flag on the cells to write, and one on the rows that failed.

        Without costs, a `broken` row fails if failures are kept, and is otherwise filled as if
        nothing had been observed.
        """
        filled = observed.values.copy()
        written = np.zeros_like(observed.holes)
        failed = broken & (self.keeps_failures and self.costs is None)
        incomplete = observed.holes.any(axis=1)
        to_mend = broken & ~failed & (incomplete | (self.costs is not None))
        parts = [*batches(incomplete & ~broken, _N_INCOMPLETE), *batches(to_mend, _N_BROKEN)]
        # A worker gets all its batches at once, since the model is costly to send.
        n_workers = min(effective_n_jobs(n_jobs), len(parts))
        shares = [parts[first::n_workers] for first in range(n_workers)]
        results = Parallel(max(n_workers, 1), max_nbytes=None)(
            delayed(self._clean_each)([(rows, observed.take(rows), broken[rows]) for rows in share])
            for share in shares
        )
        is_rough = np.zeros_like(broken)
        for share, outcomes in zip(shares, results, strict=True):
            for rows, outcome in zip(share, outcomes, strict=True):
                filled[rows], written[rows], failed[rows], is_rough[rows] = outcome
        if (is_rough := is_rough & ~failed).any():
            warn(
                f"The values for {counted(is_rough.sum(), 'row')}, such as row "
                f"{is_rough.argmax()}, are valid, but may not be likely: few draws fit the other "
                "cells and the rules.",
                EstimateWarning,
            )
        return filled, written & ~failed[:, None], failed

    def _clean_each(self, parts: list[tuple]) -> list[tuple]:
        return [self._clean_batch(*batch) for batch in parts]

    def _clean_batch(
        self, rows: np.ndarray, observed: Observed, broken: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The results of `clean`, and a flag on the rows that are rough."""
        rng = np.random.default_rng([*self.seed, rows[0]])
        fill = partial(impute, self.model, strategy=self.strategy, rng=rng)
        if self.costs is not None:
            repair = Repair(self.model, observed, self.costs, fill)
            try:
                filled, done, is_rough = repair.run(self.keeps_failures)
            except RowFailure as failure:
                raise RowFailure(int(rows[failure.row]), failure.reason) from None
            return filled, observed.holes | repair.changing, ~done, is_rough
        # A broken row is filled in every cell that can be, of which only its holes are kept.
        filled, done, is_rough = fill(observed.without(broken[:, None]))
        if not done.all() and not self.keeps_failures:
            raise ValueError(
                f"No values were found for the missing cells of row {rows[done.argmin()]} that "
                "obey the rules. Correct its other cells, or set repair=True or on_failure='keep'."
            )
        return filled, observed.holes, ~done, is_rough
