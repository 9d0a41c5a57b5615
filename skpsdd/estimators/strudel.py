"""A Chow-Liu tree grown by splits."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from skpsdd.base.arguments import COUNT
from skpsdd.base.saving import public
from skpsdd.data.rows import Rows
from skpsdd.estimators.bit_density import CircuitDensity
from skpsdd.estimators.greedy import GREEDY, limits_of
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters.counts import Counted
from skpsdd.parameters.em import Fit
from skpsdd.parameters.smoothing import WEAK, best_strength
from skpsdd.structure.chow_liu import chow_liu
from skpsdd.structure.search import hold_out, search
from skpsdd.structure.strudel import shared_mixture, splits


@public
class Strudel(CircuitDensity):
    """A Chow-Liu tree grown by splits (Dang, Vergari and Van den Broeck, 2020).

    Each step splits the element that most rows pass through, on the column that has the most
    mutual information with the others there. Growth stops when a held-out tenth of the rows no
    longer gains, and the parameters then come from all rows. The circuit respects a vtree, but a
    split may leave two elements that differ only in their subs, so it is not a strict PSDD.

    Parameters
    ----------
    n_components : int, default=1
        Above 1, the model is a mixture of circuits with one structure, fitted by EM.
    depth : int, default=3
        A split copies the nodes down to this many levels below the element.
    alpha : float or "auto", default="auto"
        Pseudo-counts for each node, which shrink it toward the Chow-Liu tree. "auto" chooses on
        the held-out rows.
    max_iter : int, default=10000
        The most splits to make.
    tol : float, default=1e-4
        The least gain in mean held-out log-likelihood that counts as progress.
    max_elements : int, default=100000
        The largest size of a circuit.
    binarize : "warn", float or None, default="warn"
        How values other than 0, 1 and NaN are read: as ``x > 0`` with a warning, as
        ``x > binarize``, or (None) as an error.
    random_state : int, RandomState or None, default=None
        Seeds the choice of held-out rows and the clustering that EM starts from.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    circuits_ : list of Circuit
        The components.
    weights_ : ndarray of shape (n_components,)
        Their weights.
    alpha_ : float
        The pseudo-counts that were used.
    n_iter_ : int
        The number of steps tried, including those past the best.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings.

    Examples
    --------
    A parity is out of a tree's reach, but not of a split's:

    >>> from skpsdd import ChowLiuTree, Strudel
    >>> X = [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]] * 100
    >>> round(ChowLiuTree().fit(X).score(X), 1), round(Strudel(random_state=0).fit(X).score(X), 1)
    (-2.1, -1.4)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {**GREEDY, "n_components": COUNT}

    def __init__(
        self,
        n_components: int = 1,
        *,
        depth: int = 3,
        alpha: float | str = "auto",
        max_iter: int = 10_000,
        tol: float = 1e-4,
        max_elements: int = 100_000,
        binarize: str | float | None = "warn",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.depth = depth
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.max_elements = max_elements
        self.binarize = binarize
        self.random_state = random_state
        self.verbose = verbose

    def _learn(self, rows: Rows, rules: RuleSet, rng: np.random.Generator) -> Fit:
        limits, fold = limits_of(self), hold_out(rows, rng)
        tree = chow_liu(fold[0], None, rng)[0]
        grown, self.n_iter_ = search(tree, partial(splits, depth=self.depth), *fold, limits)
        if grown.graph.n_elements == tree.graph.n_elements:
            # No split paid, so all rows choose the tree.
            grown = Counted.of(chow_liu(rows, None, rng)[0], *fold)
        if self.n_components == 1:
            self.alpha_ = limits.alpha or best_strength([grown.held_out()], WEAK)
            return Fit.single(grown.estimate(self.alpha_), self.alpha_ * grown.prior)
        fit, self.alpha_ = shared_mixture(
            grown, fold, self.n_components, limits.alpha, self.tol, rng
        )
        return fit
