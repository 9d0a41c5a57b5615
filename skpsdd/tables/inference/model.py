"""A table's distribution, and the passes over its circuits.

Bins come from the circuits, and values from the bins, by `Steps` where they are tied. The few rows
that still break a tie are rejected. Scores, draws and conditions all follow from that.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skpsdd.base.noise import Noise
from skpsdd.circuit.queries.completion import most_probable, sample
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.structure.network.bins import as_literals
from skpsdd.tables.domain.domain import Domain


@dataclass(frozen=True)
class Model:
    """Nothing else asks the circuits. Evidence is `weights` (n_rows, n_bits) on the bins."""

    domain: Domain
    mixture: Mixture
    valid_share: float  # Of the draws, before rejection.
    cache: dict[Any, Any] = field(default_factory=dict)

    def log_mass(self, weights: np.ndarray) -> np.ndarray:
        """The log of the mean, over rows of bins, of the product of their weights."""
        return log_likelihood(self.mixture, as_literals(weights)) if len(weights) else np.zeros(0)

    def log_mass_of_codes(self, codes: np.ndarray) -> np.ndarray:
        """The same for weights of 1 on one bin of a column or on all, which is far quicker."""
        return log_likelihood(self.mixture, self.domain.layout.cells(codes))

    def chances(self, weights: np.ndarray) -> np.ndarray:
        """The probability of each bin, given the weights."""
        return marginals(self.mixture, as_literals(weights))

    def drawn_bins(self, weights: np.ndarray, repeats: Any, noise: Noise) -> np.ndarray:
        """`repeats` rows of codes for each row of weights, in turn."""
        return self.domain.layout.codes(sample(self.mixture, as_literals(weights), noise, repeats))

    def likeliest_bins(self, weights: np.ndarray) -> np.ndarray:
        return self.domain.layout.codes(most_probable(self.mixture, as_literals(weights)))

    @property
    def tied_rules(self) -> list[str]:
        """The texts of the rules that have ties."""
        return [rule.text for rule in self.domain.rules if rule.has_ties]
