"""What the two estimators share: their arguments, reading the table, fitting and evaluating."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from skpsdd.base.arguments import COUNT, NON_NEGATIVE, POSITIVE
from skpsdd.base.fitting import new_generator
from skpsdd.base.saving import Saved
from skpsdd.base.wording import abridge
from skpsdd.data.columns import feature_names
from skpsdd.data.validation import check_table, check_weights
from skpsdd.logic.language.names import quote
from skpsdd.wmi.evaluation import Block, evaluate
from skpsdd.wmi.language import Scope
from skpsdd.wmi.model import INTEGRATION
from skpsdd.wmi.objective import Objective, distinct_rows, row_blocks, thinned
from skpsdd.wmi.plan import Plan
from skpsdd.wmi.query import Query
from skpsdd.wmi.selection import exact_plan
from skpsdd.wmi.solvers import Settings, Solver


class WMIEstimator(Saved, BaseEstimator):
    """Base of the estimators whose output is the expectation of a formula, given a row."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **INTEGRATION,
        "formula": [str, None],
        "variables": [Mapping, None],
        "parameters": [Mapping, None],
        "solver": [StrOptions({"lbfgs", "sgd"})],
        "max_iter": COUNT,
        "tol": NON_NEGATIVE,
        "batch_size": COUNT,
        "learning_rate": POSITIVE,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        formula: str | None = None,
        *,
        variables: Mapping[str, str] | None = None,
        parameters: Mapping[str, Any] | None = None,
        exact: bool = True,
        temperature: float = 0.02,
        n_draws: int = 128,
        solver: str = "lbfgs",
        max_iter: int = 1000,
        tol: float = 1e-6,
        batch_size: int = 256,
        learning_rate: float = 0.05,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.formula = formula
        self.variables = variables
        self.parameters = parameters
        self.exact = exact
        self.temperature = temperature
        self.n_draws = n_draws
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.verbose = verbose

    @np.errstate(all="ignore")
    def _fit(self, X: Any, y: np.ndarray, sample_weight: Any) -> None:
        """Learn from a checked `y` of floats, which for the classifier are 0 and 1."""
        table = check_table(X, self, reset=True)
        check_consistent_length(table, y)
        weights = check_weights(sample_weight, len(y))
        formula, variables, parameters = self._definition()
        scope = Scope(feature_names(self), variables, parameters)
        query = Query(scope, formula, boolean=is_classifier(self))
        columns = _columns(table, query)
        rows, weights = distinct_rows([y, *columns.values()], weights)
        means = np.zeros(len(columns))
        if self.formula is None:  # Far from 0, a column's slope is hard to tell from the intercept.
            means[:] = [np.average(column[rows], weights=weights) for column in columns.values()]
            columns = {
                name: columns[name] - mean for name, mean in zip(columns, means, strict=True)
            }
        some_rows, n_draws = rows[thinned(len(rows), 256)], int(self.n_draws)
        plan = exact_plan(query, n_draws, columns, some_rows) if self.exact else Plan(query, [])
        rng = new_generator(self.random_state)
        draws = plan.draw(n_draws, rng)

        objective = Objective(plan, draws, columns, y, rows, weights, is_classifier(self))
        objective.check(scope.start)
        solver = Solver(objective, Settings(*(getattr(self, n) for n in Settings._fields)), rng)
        solver.run()
        objective.check(solver.theta)
        _warn(solver, scope)
        if self.formula is None:
            solver.theta[0] -= solver.theta[1:] @ means

        self.parameters_ = dict(zip(scope.parameters, solver.theta.tolist(), strict=True))
        self.loss_curve_ = solver.losses
        self.n_iter_ = len(solver.losses)
        self._formula, self._variables = formula, dict(variables or {})
        self._integrated, self._draws = plan.integrated, draws
        self._cached_plan = plan

    def _definition(self) -> tuple[str, Mapping | None, Mapping | None]:
        """The user's model, or a linear one whose names avoid those of the columns."""
        if self.formula is not None:
            return self.formula, self.variables, self.parameters
        if self.variables or self.parameters:
            raise ValueError("variables and parameters need a formula that uses them.")
        features = feature_names(self)
        taken = set(features)

        def unused(name: str) -> str:
            while name in taken:
                name += "_"
            taken.add(name)
            return name

        intercept, noise = unused("intercept"), unused("noise")
        slopes = {unused(f"w_{name}"): name for name in features}
        formula = " + ".join([intercept, *(f"{quote(w)} * {quote(x)}" for w, x in slopes.items())])
        parameters = dict.fromkeys([intercept, *slopes], 0.0)
        if is_classifier(self):
            return f"{formula} + {noise} > 0", {noise: "logistic(0, 1)"}, parameters
        return formula, None, parameters

    @np.errstate(all="ignore")
    def _expect(self, X: Any, outcomes: tuple[float, ...]) -> np.ndarray:
        """The expectation with hard indicators, by row and by outcome of the rule."""
        check_is_fitted(self, "parameters_")
        table = check_table(X, self)
        if not hasattr(self, "_cached_plan"):
            scope = Scope(feature_names(self), self._variables, self.parameters_)
            query = Query(scope, self._formula, boolean=is_classifier(self))
            self._cached_plan = Plan(query, self._integrated)
        plan = self._cached_plan
        theta = np.array([self.parameters_[name] for name in plan.scope.parameters], np.float64)
        columns, rows = _columns(table, plan.query), np.arange(table.shape[0])
        result = np.empty((len(rows), len(outcomes)))
        for part in row_blocks(plan, self._draws, len(rows)):
            for index, outcome in enumerate(outcomes):
                block = Block(columns, rows[part], self._draws, outcome)
                (result[part, index],) = evaluate(plan, theta, block)
        return result

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _columns(table: Any, query: Query) -> dict[str, np.ndarray]:
    """The columns that the query uses, as finite floats. The others may hold NaN."""
    numbers = {name: number for number, name in enumerate(query.scope.columns)}
    used = table[:, [numbers[name] for name in query.columns]]
    used = np.ascontiguousarray((used.toarray() if sparse.issparse(used) else used).T, np.float64)
    for name, column in zip(query.columns, used, strict=True):
        if not (finite := np.isfinite(column)).all():
            row = finite.argmin()
            raise ValueError(
                f"X contains {'NaN' if np.isnan(column[row]) else 'infinity'} in row {row} of "
                f"the column {quote(name)}, which the formula uses. Impute it or drop the row."
            )
    return dict(zip(query.columns, used, strict=True))


def _warn(solver: Solver, scope: Scope) -> None:
    if solver.stuck.any():
        names = abridge(quote(scope.parameters[i]) for i in np.flatnonzero(solver.stuck))
        message = (
            f"No gradient reaches these parameters, so they stay at their starts: {names}. "
            "Check that the formula uses them, that no factor that starts at 0 cancels them, "
            "and that each threshold starts within the range of its data."
        )
        warnings.warn(message, UserWarning, stacklevel=6)
    if solver.problem:
        message = f"The solver did not converge: {solver.problem}"
        warnings.warn(message, ConvergenceWarning, stacklevel=6)
