"""What the two estimators share: their arguments, reading the table, fitting and evaluating."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_consistent_length, check_is_fitted
from tqdm import tqdm

from skpsdd.base.arguments import COUNT, NON_NEGATIVE, POSITIVE
from skpsdd.base.fitting import new_generator
from skpsdd.base.saving import Saved
from skpsdd.base.warning import warn
from skpsdd.data.columns import feature_names
from skpsdd.data.validation import check_weights
from skpsdd.data.weights import table_observations
from skpsdd.logic.language.names import quote
from skpsdd.wmi.core.evaluation import Block, evaluate
from skpsdd.wmi.core.language import Scope
from skpsdd.wmi.core.plan import Plan
from skpsdd.wmi.core.query import Query
from skpsdd.wmi.core.selection import exact_plan
from skpsdd.wmi.core.table import check_shape, used_columns, warn_of_unseen_text
from skpsdd.wmi.diagnosis.report import Diagnosis
from skpsdd.wmi.gradients.objective import Objective, distinct_rows, thinned
from skpsdd.wmi.gradients.solvers import Progress, Settings, Solver
from skpsdd.wmi.model import INTEGRATION
from skpsdd.wmi.thresholds.search import Search

_OWN_VALUES = 0.9  # The share of the rows that a measurement tells apart.
_PLANNING_ROWS = 256  # Enough to tell which variable brings the most noise.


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
        table = check_shape(X, self, reset=True)
        check_consistent_length(table, y)
        counts = check_weights(sample_weight, len(y))
        formula, variables, parameters = self._definition()
        scope = Scope(feature_names(self), variables, parameters)
        query = Query(scope, formula, boolean=is_classifier(self))
        columns = used_columns(table, query)
        warn_of_unseen_text(columns, query)
        rows, weights = distinct_rows([y, *columns.values()], counts)
        if self.formula is None:  # Far from 0, a column's slope is hard to tell from the intercept.
            means = np.array([weights @ column[rows] for column in columns.values()])
            columns = {name: columns[name] - means[i] for i, name in enumerate(columns)}

        n_draws, rng = int(self.n_draws), new_generator(self.random_state)
        some_rows = rows[thinned(len(rows), _PLANNING_ROWS)]
        best_plan = exact_plan(query, n_draws, columns, some_rows)
        plan = best_plan if self.exact else Plan(query, [])
        draws = plan.draw(n_draws, rng)
        objective = Objective(plan, draws, columns, y, rows, weights, is_classifier(self))
        theta, losses, problem = self._minimise(objective, rng)

        # However they were found, the parameters are judged with all that can be integrated.
        diagnosis = Diagnosis(objective, theta, best_plan, self.temperature, rng)
        found = diagnosis.warnings(converged=not problem)
        if problem:
            found.append(ConvergenceWarning(f"The solver did not converge: {problem}"))
        for warning in found:
            warn(str(warning), type(warning))
        n_rows = _n_observations([y, *columns.values()], counts)
        if self.formula is None:
            root = diagnosis.covariance_root(n_rows)
            theta = np.r_[theta[0] - means @ theta[1:], theta[1:]]
            root[0] -= means @ root[1:]
            errors = np.linalg.norm(root, axis=1)
        else:
            errors = diagnosis.standard_errors(n_rows)

        self.parameters_ = dict(zip(scope.parameters, theta.tolist(), strict=True))
        self.standard_errors_ = dict(zip(scope.parameters, errors.tolist(), strict=True))
        self.loss_curve_, self.n_iter_ = losses, len(losses)
        self._formula, self._variables = formula, dict(variables or {})
        self._integrated, self._draws = plan.integrated, draws
        self._cached_plan = plan

    def _minimise(
        self, objective: Objective, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[float], str]:
        """The best parameters, the loss by iteration, and why it did not converge, if so."""
        first_loss = objective.hard_loss(objective.start)  # Raises if the start is invalid.
        if not objective.free.any():
            return objective.start, [], ""
        settings = Settings(*(getattr(self, name) for name in Settings._fields))
        with tqdm(desc="Fitting", disable=not self.verbose) as bar:
            progress = Progress(self.max_iter, bar)
            if self.exact:
                search = Search(objective, settings, progress, rng, convex=self.formula is None)
                search.run()
                return search.theta, progress.losses, search.problem
            solver = Solver(objective, settings, progress, rng)
            solver.run(objective.start, self.max_iter)
        if objective.hard_loss(solver.theta) > first_loss:
            problem = solver.problem or (
                "with hard comparisons its result was worse than the start, which is kept. "
                "Lower temperature, or set exact=True."
            )
            return objective.start, progress.losses, problem
        return solver.theta, progress.losses, solver.problem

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
        table = check_shape(X, self)
        if not hasattr(self, "_cached_plan"):
            scope = Scope(feature_names(self), self._variables, self.parameters_)
            query = Query(scope, self._formula, boolean=is_classifier(self))
            self._cached_plan = Plan(query, self._integrated)
        plan = self._cached_plan
        theta = np.array([self.parameters_[name] for name in plan.scope.parameters], np.float64)
        columns, rows = used_columns(table, plan.query), np.arange(table.shape[0])
        result = np.empty((len(rows), len(outcomes)))
        for part in plan.row_blocks(self._draws, len(rows)):
            for index, outcome in enumerate(outcomes):
                block = Block(columns, rows[part], self._draws, outcome)
                (result[part, index],) = evaluate(plan, theta, block)
        return result

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _n_observations(columns: list[np.ndarray], weights: np.ndarray) -> float:
    """Kish's effective size. A designed experiment repeats rows, so those always count."""
    if (weights == 1).all():
        return float(len(weights))
    codes = np.column_stack([np.unique(cells, return_inverse=True)[1] for cells in columns])
    # A tally has a dose once for each outcome. In a survey nearly every row has its own number.
    scales = np.where(codes.max(axis=0) > _OWN_VALUES * len(codes), np.inf, 0)
    weights, repeats, _ = table_observations(codes, weights, scales)
    return float(weights.sum() ** 2 / np.sum(weights**2 / np.maximum(repeats, 1)))
