"""The best tree-shaped model."""

from typing import Any, ClassVar

import numpy as np

from skpsdd.base.arguments import POSITIVE_OR_AUTO, unless_auto
from skpsdd.base.saving import public
from skpsdd.data.rows import Rows
from skpsdd.estimators.bit_density import CircuitDensity
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters.counts import laplace
from skpsdd.parameters.em import Fit
from skpsdd.structure.chow_liu import chow_liu


@public
class ChowLiuTree(CircuitDensity):
    """A Bayesian network in which each column has one parent (Chow and Liu, 1968).

    The tree has the most mutual information along its edges, and is held as a PSDD.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        Pseudo-counts for each column and value of its parent, half for 0 and half for 1. "auto"
        chooses by cross-validation on fixed folds of the training rows.
    binarize : "warn", float or None, default="warn"
        How values other than 0, 1 and NaN are read: as ``x > 0`` with a warning, as
        ``x > binarize``, or (None) as an error.

    Attributes
    ----------
    circuits_ : list of Circuit
        The one circuit.
    weights_ : ndarray of shape (1,)
        Its weight, 1.
    alpha_ : float
        The pseudo-counts that were used.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings.

    Examples
    --------
    >>> from skpsdd import ChowLiuTree
    >>> model = ChowLiuTree(alpha=2).fit([[0, 0], [1, 1]] * 8)
    >>> model.marginals([[1, None]])
    array([[1. , 0.9]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CircuitDensity._parameter_constraints,
        "alpha": POSITIVE_OR_AUTO,
    }

    def __init__(
        self, *, alpha: float | str = "auto", binarize: str | float | None = "warn"
    ) -> None:
        self.alpha = alpha
        self.binarize = binarize

    def _learn(self, rows: Rows, rules: RuleSet, rng: np.random.Generator) -> Fit:
        tree, self.alpha_ = chow_liu(rows, unless_auto(self.alpha), rng)
        return Fit.single(tree, self.alpha_ * laplace(tree.graph))
