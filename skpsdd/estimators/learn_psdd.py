"""One PSDD, grown greedily from the constraint."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from skpsdd.base.saving import public
from skpsdd.data.rows import Rows
from skpsdd.estimators.bit_density import CircuitDensity
from skpsdd.estimators.density import CONSTRAINED
from skpsdd.estimators.greedy import GREEDY, limits_of
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters.em import Fit
from skpsdd.parameters.smoothing import WEAK, best_strength
from skpsdd.structure.information_vtree import starting_circuit
from skpsdd.structure.learn_psdd import splits_and_clones
from skpsdd.structure.search import hold_out, search


@public
class LearnPSDD(CircuitDensity):
    """A PSDD grown by splits and clones (Liang, Bekker and Van den Broeck, 2017).

    It starts from the compiled constraint, on a vtree learnt by mutual information wherever the
    constraint allows. Each step is the one with the most likelihood per added element, and none
    changes which rows are possible. Growth stops when a held-out tenth of the rows no longer
    gains, and the parameters then come from all rows.

    Parameters
    ----------
    constraint : str, list of str, dd function, Constraint or None, default=None
        The rule that every row obeys. The model gives probability 0 to all other rows.
    depth : int, default=12
        A step may copy nodes down to this many levels below an element.
    alpha : float or "auto", default="auto"
        Pseudo-counts for each node, which shrink it toward the distribution of most entropy that
        has the rows' column means. "auto" chooses on the held-out rows.
    max_iter : int, default=10000
        The most steps to take.
    tol : float, default=1e-4
        The least gain in mean held-out log-likelihood that counts as progress.
    max_elements : int, default=500000
        The largest size of the circuit. A constraint that needs more is refused.
    binarize : "warn", float or None, default="warn"
        How values other than 0, 1 and NaN are read: as ``x > 0`` with a warning, as
        ``x > binarize``, or (None) as an error. With a constraint, "warn" is an error too.
    on_violation : {"raise", "drop", "soften"}, default="raise"
        Whether training rows that break the constraint are an error, or dropped with a warning.
        "soften" reads each rule that they break as ``mostly(rule)``.
    random_state : int, RandomState or None, default=None
        Seeds the choice of held-out rows.
    verbose : int, default=0
        Above 0, show a progress bar.

    Attributes
    ----------
    circuits_ : list of Circuit
        The one circuit.
    weights_ : ndarray of shape (1,)
        Its weight, 1.
    constraint_ : Constraint or None
        The compiled constraint.
    exceptions_ : dict
        For the text of each soft rule, the model's share of rows that break it.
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
    >>> from skpsdd import LearnPSDD
    >>> X = [[1, 0, 0], [0, 1, 1], [0, 1, 1]] * 100
    >>> model = LearnPSDD("x0 ^ x1", random_state=0).fit(X)
    >>> model.marginals([[1, None, None]]).round(1)
    array([[1., 0., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {**GREEDY, **CONSTRAINED}

    def __init__(
        self,
        constraint: Any = None,
        *,
        depth: int = 12,
        alpha: float | str = "auto",
        max_iter: int = 10_000,
        tol: float = 1e-4,
        max_elements: int = 500_000,
        binarize: str | float | None = "warn",
        on_violation: str = "raise",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.constraint = constraint
        self.depth = depth
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.max_elements = max_elements
        self.binarize = binarize
        self.on_violation = on_violation
        self.random_state = random_state
        self.verbose = verbose

    def _learn(self, rows: Rows, rules: RuleSet, rng: np.random.Generator) -> Fit:
        automaton = rules.automaton(self.max_elements + rows.n_features)
        if automaton is None:
            raise ValueError(
                f"The constraint needs more than max_elements={self.max_elements:,} elements. "
                "Raise max_elements, drop a rule, or relax it with SamplePSDDEnsemble(exact=False)."
            )
        limits, fold = limits_of(self), hold_out(rows, rng)
        steps = partial(splits_and_clones, depth=self.depth)
        grown, self.n_iter_ = search(
            starting_circuit(automaton, rows, fold[0], rng), steps, *fold, limits
        )
        self.alpha_ = limits.alpha or best_strength([grown.held_out()], WEAK)
        return Fit.single(grown.estimate(self.alpha_), self.alpha_ * grown.prior)
