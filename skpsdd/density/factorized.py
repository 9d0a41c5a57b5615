"""The simplest baseline: independent columns."""

from typing import Any, ClassVar

import numpy as np

from skpsdd._arguments import POSITIVE
from skpsdd._saving import public
from skpsdd.circuit.parameters import element_counts, estimate, laplace
from skpsdd.circuit.rows import Rows
from skpsdd.density.base import CircuitDensity
from skpsdd.density.missing import Learnt
from skpsdd.logic.constraint import Constraint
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

    def _learn(self, rows: Rows, constraint: Constraint, rng: np.random.Generator) -> Learnt:
        circuit = factorized(rows.n_features)
        prior = laplace(circuit, self.alpha)
        return Learnt.single(estimate(circuit, element_counts(circuit, rows) + prior), prior)
