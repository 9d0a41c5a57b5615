"""A table's distribution, and the passes over its circuits.

Bins come from the circuits, and are kept by the chance that any `Reweighting` gives them. Values
come from the bins, by `Steps` where they are tied, and the few rows that still break a tie are
rejected. Scores, draws and conditions all follow from that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from skpsdd.base.batches import slices
from skpsdd.base.floats import TINY
from skpsdd.base.noise import Noise
from skpsdd.circuit.kernels.flows import Flows, propagate
from skpsdd.circuit.queries.completion import most_probable, sample
from skpsdd.circuit.queries.likelihood import log_likelihood, posterior
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.structure.network.bins import as_literals
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.reweighting import Reweighting

_NEGLIGIBLE = 1e-3  # The responsibility below which a member has no say about a row's particles.


class Reweighted(NamedTuple):
    """What some draws for each row of evidence tell of the weight on rows."""

    codes: np.ndarray  # One of them, chosen by its weight.
    log_means: np.ndarray  # Of their weights, which is what the evidence gains by them.
    errors: np.ndarray  # The standard error of that.


@dataclass(frozen=True)
class Model:
    """Nothing else asks the circuits. Evidence is `weights` (n_rows, n_bits) on the bins.

    The passes are exact, and leave out the `reweighting`. That comes in by the last three methods.
    """

    domain: Domain
    mixture: Mixture
    reweighting: Reweighting | None
    valid_share: float  # Of the draws, before rejection by the ties.
    cache: dict[Any, Any] = field(default_factory=dict)

    def log_mass(self, weights: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """The log of the mean, over rows of bins, of the product of their weights."""
        return self.members_for(weights, among)[0]

    def members_for(
        self, weights: np.ndarray, among: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`log_mass`, and a flag (n_rows, n_members) on the members that have any share in it.

        Evidence that differs little from this need only be put to those, by `among`.
        """
        scores = np.full((len(self.mixture.members), len(weights)), -np.inf)
        for number, rows, flows in self._passes(weights, among, False):
            scores[number, rows] = flows.scores
        total, responsibilities = posterior(scores, self.mixture.weights)
        return total, responsibilities.T >= _NEGLIGIBLE

    def _passes(
        self, weights: np.ndarray, among: np.ndarray | None, marginals: bool
    ) -> Iterator[tuple[int, Any, Flows]]:
        literals = as_literals(weights)
        for number, member in enumerate(self.mixture.members):
            rows = slice(None) if among is None else among[:, number]
            if len(own := literals[rows]):
                yield number, rows, propagate(member, own, marginals=marginals)

    def log_mass_of_codes(self, codes: np.ndarray) -> np.ndarray:
        """The same for weights of 1 on one bin of a column or on all, which is far quicker."""
        return log_likelihood(self.mixture, self.domain.layout.cells(codes))

    def chances(self, weights: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """The probability of each bin, given the weights."""
        if among is None:
            return marginals(self.mixture, as_literals(weights))
        scores, chances = np.full(len(weights), -np.inf), np.zeros(weights.shape)
        for number, rows, flows in self._passes(weights, among, True):
            own = flows.scores + np.log(self.mixture.weights[number])
            scores[rows] = total = np.logaddexp(scores[rows], own)
            share = np.exp(own - np.maximum(total, -1 / TINY))[:, None]
            chances[rows] += share * (flows.marginals - chances[rows])
        return chances

    def drawn_bins(self, weights: np.ndarray, repeats: Any, noise: Noise) -> np.ndarray:
        """`repeats` rows of codes for each row of weights, in turn."""
        return self.domain.layout.codes(sample(self.mixture, as_literals(weights), noise, repeats))

    def likeliest_bins(self, weights: np.ndarray) -> np.ndarray:
        return self.domain.layout.codes(most_probable(self.mixture, as_literals(weights)))

    def log_weights(self, codes: np.ndarray) -> np.ndarray:
        """The weight of each complete row of bins, whose mean over the circuits' draws is 1."""
        if self.reweighting is None:
            return np.zeros(len(codes))
        return self.reweighting.log_weights(self.domain.layout, codes)

    def reweighted(self, weights: np.ndarray, n: int, noise: Noise) -> Reweighted:
        """From `n` draws for each row. Without a reweighting one is enough."""
        if self.reweighting is None:
            return Reweighted(self.drawn_bins(weights, 1, noise), *np.zeros((2, len(weights))))
        result = Reweighted(
            np.empty((len(weights), len(self.domain.layout.sizes)), np.int16),
            *np.empty((2, len(weights))),
        )
        for rows in slices(len(weights), max(self.domain.layout.n_drawn_at_once // n, 1)):
            codes = self.drawn_bins(weights[rows], n, noise)
            each = np.exp(self.log_weights(codes)).reshape(-1, n)
            totals = np.cumsum(each, axis=1)
            chosen = (totals < noise.random(len(codes))[::n, None] * totals[:, -1:]).sum(axis=1)
            result.codes[rows] = codes[np.arange(len(each)) * n + chosen]
            result.log_means[rows] = np.log(each.mean(axis=1))
            result.errors[rows] = each.std(axis=1) / each.mean(axis=1) / np.sqrt(n)
        return result

    def tilts(self, chances: np.ndarray) -> np.ndarray:
        """Weights on bins that stand for the reweighting, in rows that have these `chances`."""
        if self.reweighting is None:
            return np.ones(chances.shape)
        return self.reweighting.tilts(self.domain.layout, chances)

    @property
    def tied_rules(self) -> list[str]:
        """The texts of the rules that may reject a draw."""
        added = set(self.domain.added.columns)
        return [x.text for x in self.domain.rules if x.has_ties or added.intersection(x.columns)]
