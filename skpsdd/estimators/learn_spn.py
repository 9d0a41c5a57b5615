"""A sum-product network learnt by dividing the table."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from skpsdd.base.arguments import POSITIVE_OR_AUTO, unless_auto
from skpsdd.base.saving import public
from skpsdd.data.rows import Rows
from skpsdd.estimators.bit_density import CircuitDensity
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters.counts import laplace
from skpsdd.parameters.em import Fit
from skpsdd.structure.learn_spn import learn_spn


@public
class LearnSPN(CircuitDensity):
    """A sum-product network, learnt top-down (Gens and Domingos, 2013).

    Where G-tests find independent groups of columns, a slice of the table becomes their product.
    Otherwise it becomes a sum over two clusters of its rows. The circuit is not deterministic
    and has no vtree.

    Parameters
    ----------
    significance : float, default=0.05
        The level of the G-tests of a slice, shared among its pairs of columns. A lower level
        finds more independence, and gives a smaller circuit.
    min_rows : float or "auto", default="auto"
        A slice with fewer rows is a leaf. "auto" chooses on a held-out tenth of the rows.
    leaves : {"chow-liu", "factorized"}, default="chow-liu"
        The model of such a slice.
    alpha : float or "auto", default="auto"
        Pseudo-counts for each node, shared equally among its elements. "auto" chooses on the same
        held-out rows.
    binarize : "warn", float or None, default="warn"
        How values other than 0, 1 and NaN are read: as ``x > 0`` with a warning, as
        ``x > binarize``, or (None) as an error.
    random_state : int, RandomState or None, default=None
        Seeds the clustering and the choice of held-out rows.

    Attributes
    ----------
    circuits_ : list of Circuit
        The one circuit.
    weights_ : ndarray of shape (1,)
        Its weight, 1.
    alpha_ : float
        The pseudo-counts that were used.
    min_rows_ : float
        The `min_rows` that was used.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings.

    Examples
    --------
    >>> from skpsdd import LearnSPN
    >>> X = [[0, 0, 0], [1, 1, 1], [1, 1, 0]] * 100
    >>> LearnSPN(random_state=0).fit(X).marginals([[None, None, 1]]).round(1)
    array([[1., 1., 1.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CircuitDensity._parameter_constraints,
        "significance": [Interval(Real, 0, 1, closed="neither")],
        "min_rows": POSITIVE_OR_AUTO,
        "leaves": [StrOptions({"chow-liu", "factorized"})],
        "alpha": POSITIVE_OR_AUTO,
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        significance: float = 0.05,
        min_rows: float | str = "auto",
        leaves: str = "chow-liu",
        alpha: float | str = "auto",
        binarize: str | float | None = "warn",
        random_state: Any = None,
    ) -> None:
        self.significance = significance
        self.min_rows = min_rows
        self.leaves = leaves
        self.alpha = alpha
        self.binarize = binarize
        self.random_state = random_state

    def _learn(self, rows: Rows, rules: RuleSet, rng: np.random.Generator) -> Fit:
        min_rows, alpha = unless_auto(self.min_rows), unless_auto(self.alpha)
        network, self.alpha_, self.min_rows_ = learn_spn(
            rows, self.significance, self.leaves == "chow-liu", min_rows, alpha, rng
        )
        return Fit.single(network, self.alpha_ * laplace(network.graph))
