"""From rows of bins to a mixture of circuits, and a weight that corrects it."""

from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from skpsdd.circuit.weighted import Mixture
from skpsdd.data.repeats import bayesian_bootstrap
from skpsdd.data.weights import Observations
from skpsdd.structure.network.teams import (
    BinnedRows,
    complete_rows,
    learn_team,
    learn_teams,
    team_sizes,
)
from skpsdd.tables.domain.reweighting import Reweighting
from skpsdd.tables.learn.counts import Counted
from skpsdd.tables.learn.reweighting import LEAST_ROWS, reweighting_for

_thread_pools = cache(ThreadpoolController)  # Finding them takes longer than a small fit.


class Learner(NamedTuple):
    """The fields are arguments of `TableDensity`, with None for "auto"."""

    k: int
    n_estimators: int | None
    n_jobs: int | None
    verbose: int
    reweight: bool

    def learnt(
        self,
        counted: Counted,
        seen: Observations,
        rng: np.random.Generator,
        posterior: np.random.Generator | None,
    ) -> tuple[Mixture, Reweighting | None]:
        """With `posterior`, it is one of the models that the rows leave plausible."""
        rows = BinnedRows(counted.codes, seen.weights, seen.weights, seen.repeats).merged()
        if posterior:
            rows = rows._replace(counts=bayesian_bootstrap(rows.weights, posterior))
        completed = complete_rows(counted.problem, rows, rng)
        # With one context, a member's columns are meant to be independent.
        may_reweight = self.reweight and self.k > 1 and rows.weights.sum() >= LEAST_ROWS
        if posterior and not may_reweight:
            completed = [each.emphasised() for each in completed]
        sizes = team_sizes(self.n_estimators, counted.problem.layout, completed[0], rng)
        with counted.domain.support.naming_rules():
            mixture = learn_teams(counted.problem, completed, sizes, self.k, rng, self._run)
        if not may_reweight:
            return mixture, None
        with _thread_pools().limit(limits=1):  # More threads would add up in another order.
            return mixture, reweighting_for(counted.domain, mixture, rows, bool(posterior), rng)

    def _run(self, teams: list[tuple]) -> list[Mixture]:
        shown = tqdm(teams, "teams", disable=not self.verbose)
        return Parallel(self.n_jobs)(delayed(learn_team)(*arguments) for arguments in shown)
