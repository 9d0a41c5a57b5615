"""The simplest baseline: independent columns."""

from typing import Any, ClassVar

import numpy as np

from skpsdd.base.arguments import POSITIVE
from skpsdd.base.saving import public
from skpsdd.data.rows import Rows
from skpsdd.estimators.bit_density import CircuitDensity
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters.counts import element_counts, estimate, laplace
from skpsdd.parameters.em import Fit
from skpsdd.structure.factorized import factorized


@public
class FullyFactorized(CircuitDensity):
    """A product of independent Bernoulli distributions.

    Parameters
    ----------
    alpha : float, default=1.0
        Pseudo-counts for each column, half for 0 and half for 1.
    binarize : "warn", float or None, default="warn"
        How values other than 0, 1 and NaN are read: as ``x > 0`` with a warning, as
        ``x > binarize``, or (None) as an error.

    Attributes
    ----------
    circuits_ : list of Circuit
        The one circuit.
    weights_ : ndarray of shape (1,)
        Its weight, 1.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings.

    Examples
    --------
    >>> from skpsdd import FullyFactorized
    >>> model = FullyFactorized().fit([[0, 1], [1, 1], [1, 1]])
    >>> model.marginals([[None, None]])
    array([[0.625, 0.875]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CircuitDensity._parameter_constraints,
        "alpha": POSITIVE,
    }

    def __init__(self, *, alpha: float = 1.0, binarize: str | float | None = "warn") -> None:
        self.alpha = alpha
        self.binarize = binarize

    def _learn(self, rows: Rows, rules: RuleSet, rng: np.random.Generator) -> Fit:
        product = factorized(rows.n_features)
        prior = self.alpha * laplace(product.graph)
        return Fit.single(estimate(product.graph, element_counts(product, rows) + prior), prior)
