"""From rows of bins to a mixture of circuits."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.parallel import Parallel, delayed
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
from skpsdd.tables.learn.counts import Counted


class Learner(NamedTuple):
    """The fields are arguments of `TableDensity`, with None for "auto"."""

    k: int
    n_estimators: int | None
    n_jobs: int | None
    verbose: int

    def mixture(
        self,
        counted: Counted,
        seen: Observations,
        rng: np.random.Generator,
        posterior: np.random.Generator | None,
    ) -> Mixture:
        """With `posterior`, it is one of the models that the rows leave plausible."""
        rows = BinnedRows(counted.codes, seen.weights, seen.weights, seen.repeats).merged()
        if posterior:
            rows = rows._replace(counts=bayesian_bootstrap(rows.weights, posterior))
        completed = complete_rows(counted.problem, rows, rng)
        if posterior:
            completed = [each.emphasised() for each in completed]
        sizes = team_sizes(self.n_estimators, counted.problem.layout, completed[0], rng)
        with counted.domain.support.naming_rules():
            return learn_teams(counted.problem, completed, sizes, self.k, rng, self._run)

    def _run(self, teams: list[tuple]) -> list[Mixture]:
        shown = tqdm(teams, "teams", disable=not self.verbose)
        return Parallel(self.n_jobs)(delayed(learn_team)(*arguments) for arguments in shown)
