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
from skpsdd.structure.network.bins import Layout
from skpsdd.structure.network.information import ENOUGH_ROWS, Coarse, mutual_information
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

_LEAST_SYNERGY = 0.02  # In nats.
_thread_pools = cache(ThreadpoolController)  # Finding them takes longer than a small fit.


class Learner(NamedTuple):
    """All but the last two are arguments of `TableDensity`, with None for "auto"."""

    k: int
    n_estimators: int | None
    n_jobs: int | None
    verbose: int
    reweight: bool
    classes: int | None  # The column that a classifier predicts.
    given: frozenset[int]  # See `Reading`.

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
        # With one context, a member's columns are meant to be independent.
        may_reweight = self.reweight and self.k > 1 and rows.weights.sum() >= LEAST_ROWS
        emphasises = bool(posterior) and not may_reweight
        parts = _strata(counted.problem.layout, rows, self.classes)
        found = [self._mixture(counted, part, emphasises, rng) for part in parts]
        shares = [
            each.weights * (part.counts.sum() / rows.counts.sum())
            for each, part in zip(found, parts, strict=True)
        ]
        mixture = Mixture([x for each in found for x in each.members], np.concatenate(shares))
        if not may_reweight:
            return mixture, None
        with _thread_pools().limit(limits=1):  # More threads would add up in another order.
            return mixture, reweighting_for(
                counted.domain, mixture, rows, bool(posterior), self.given, rng
            )

    def _mixture(
        self, counted: Counted, rows: BinnedRows, emphasises: bool, rng: np.random.Generator
    ) -> Mixture:
        completed = complete_rows(counted.problem, rows, rng)
        if emphasises:
            completed = [each.emphasised() for each in completed]
        sizes = team_sizes(self.n_estimators, counted.problem.layout, completed[0], rng)
        if self.given and self.n_estimators is None:
            # Latent classes would divide the rows by the given columns, and flatten their effects.
            sizes = [1] * len(sizes)
        with counted.domain.support.naming_rules():
            return learn_teams(counted.problem, completed, sizes, self.k, rng, self._run)

    def _run(self, teams: list[tuple]) -> list[Mixture]:
        shown = tqdm(teams, "teams", disable=not self.verbose)
        return Parallel(self.n_jobs)(delayed(learn_team)(*arguments) for arguments in shown)


def _strata(layout: Layout, rows: BinnedRows, place: int | None) -> list[BinnedRows]:
    """The rows of each class, if two columns tell it mainly together; else all rows as one.

    Networks grow by what single columns tell, and so would miss an exclusive or.
    """
    if place is None:
        return [rows]
    step = 1 + len(rows.codes) // ENOUGH_ROWS
    codes = rows.codes[::step]
    weights = rows.weights[::step]
    coarse = Coarse.of(layout, codes, weights)
    information = mutual_information(coarse, coarse, weights)
    synergy = -information
    for code in np.unique(codes[:, place]):
        own = np.flatnonzero(codes[:, place] == code)
        part = coarse._replace(indicators=coarse.indicators[own])
        synergy += mutual_information(part, part, weights[own]) * weights[own].sum() / weights.sum()
    np.fill_diagonal(synergy, 0)
    if synergy.max() <= np.delete(information[place], place).max(initial=_LEAST_SYNERGY):
        return [rows]
    return [rows.scaled(rows.codes[:, place] == code) for code in np.unique(rows.codes[:, place])]
