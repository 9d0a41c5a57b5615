"""The public methods of all density estimators, whether of bits or of tables."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from skpsdd.base.fitting import atomic_fit
from skpsdd.base.warning import warn
from skpsdd.circuit.circuit import Circuit, weighted_of
from skpsdd.circuit.interface import Distribution
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.broken import as_lines
from skpsdd.data.typed.writing import library_of
from skpsdd.data.validation import check_weights
from skpsdd.estimators.base import Estimator
from skpsdd.exceptions import RuleViolationWarning

REPAIR_ADVICE = "set repair=True or on_failure='keep'"
KEPT = "They could not be cleaned, and are left as they are."
CONSTRAINED: dict[str, Any] = {
    "constraint": "no_validation",
    "on_violation": [StrOptions({"raise", "drop", "soften"})],
}


class Cleaning(NamedTuple):
    """How an imputer wants a table cleaned."""

    strategy: str
    costs: np.ndarray | None  # Of changing each column, if rows are to be repaired.
    keeps_failures: bool
    seed: int  # For draws, together with the cells.
    n_jobs: int | None


class Density(Distribution, DensityMixin, Estimator):
    """A mixture of circuits. The hooks take `rows` in whatever form `_check_rows` gives them."""

    circuits_: list[Circuit]
    weights_: np.ndarray
    exceptions_: dict[str, float]
    _is_typed: ClassVar[bool]  # Whether its tables keep their types; see `check_table`.

    def _fit(
        self,
        X: Any,
        sample_weight: Any,
        posterior: np.random.Generator | None = None,
        drops_quietly: bool = False,
    ) -> Self:
        """With `posterior`, draw one of the models that the rows leave plausible."""
        raise NotImplementedError

    def _check_rows(self, X: Any) -> Any:
        raise NotImplementedError

    def _scores(self, rows: Any, /) -> np.ndarray:
        raise NotImplementedError

    def _broken(self, rows: Any) -> np.ndarray:
        """Whether the observed cells of each row break the constraint."""
        raise NotImplementedError

    def _violations(self, rows: Any) -> tuple[np.ndarray, list[str]]:
        """Whether each row breaks each rule, and the rules' texts."""
        raise NotImplementedError

    def _describe_violations(self, rows: Any, broken: np.ndarray) -> str:
        raise NotImplementedError

    def _condition(self, rules: Any) -> None:
        """Set new fitted attributes, and change none of the old ones in place."""
        raise NotImplementedError

    def _cleaned(self, table: Any, how: Cleaning) -> Any:
        """A checked table with its holes filled, and its rows repaired if `how` says so."""
        raise NotImplementedError

    def _fit_folds(self, X: Any, weigh: Callable, passes_over: bool) -> tuple[list[Self], Any]:
        """A fitted clone for each list of weights that `weigh` gives the cells; and its tally.

        Rows that break a rule are dropped quietly, and so are ids if it `passes_over` them.
        """
        raise NotImplementedError

    @staticmethod
    def _judges(folds: list, tallies: Any, table: Any) -> Any:
        """What judges the rows and cells of a checked table, given the results of `_fit_folds`."""
        raise NotImplementedError

    def _keeps_constraint(self) -> bool:
        """Whether every row that breaks a rule has probability 0."""
        return True

    @atomic_fit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the distribution of the rows.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Binary rows, or for TableDensity a dense table of any types. Cells may be empty.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts. Weights that cannot be counts, such as a survey's,
            only give proportions.

        Returns
        -------
        self
        """
        return self._fit(X, sample_weight)

    def score_samples(self, X: Any) -> np.ndarray:
        """Compute the log-probability of the observed cells of each row.

        In a table's floats and dates it is a density, over those that no rule computes.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features), or dict
            Cells that were not observed are summed out. A dict is one row.

        Returns
        -------
        ndarray of shape (n_samples,)
            In nats. A row that breaks a rule gets a warning, and ``-inf`` unless the circuits
            relax that rule.
        """
        rows = self._check_rows(X)
        scores = self._scores(rows)
        all_valid = self._keeps_constraint() and scores.min() > -np.inf
        if not all_valid and (broken := self._broken(rows)).any():
            warn(
                f"{self._describe_violations(rows, broken)}\nEach scores -inf where the circuits "
                "keep its rule, which spoils a mean or a grid search. Write mostly(rule) if it "
                "has exceptions, or set on_violation='drop' for score to leave such rows out.",
                RuleViolationWarning,
            )
        return scores

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Compute the mean of `score_samples`.

        Unless `on_violation` is "raise", rows that break a hard rule are left out.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Cells that were not observed are summed out.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        float
        """
        if self._drops() or self._softens():
            rows = self._check_rows(X)
            scores = self._scores(rows)
            broken = self._broken(rows)
            if broken.all():
                raise ValueError("Every row breaks the constraint, so none is left to score.")
            self._warn_of(rows, broken, "They are left out of the score.")
        else:
            scores = self.score_samples(X)
            broken = np.array(False)
        weights = check_weights(check_weights(sample_weight, len(scores)) * ~broken, len(scores))
        return float(np.average(scores[weights > 0], weights=weights[weights > 0]))

    def violations(self, X: Any) -> Any:
        """Tell which rules each row breaks.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features), or dict
            A rule is not broken while cells that were not observed leave it open.

        Returns
        -------
        {DataFrame, ndarray} of bool, of shape (n_samples, n_rules)
            For a frame, a frame with its index. Each rule's text names its column.
        """
        return library_of(X).about_rows(*self._violations(self._check_rows(X)), X)

    def condition(self, rules: Any) -> Self:
        """Make a new density, given that more rules hold. This one stays as it is.

        Rows that break them get probability 0, and the others keep their proportions.

        Parameters
        ----------
        rules : whatever `constraint` takes
            They may repeat the rules of the fit, so an updated rulebook can be passed whole. A rule
            that it no longer has still holds, and a new soft one takes a new fit.

        Returns
        -------
        density
            A fitted one of the same class. Its `constraint`, if it has one, includes `rules`.
        """
        check_is_fitted(self, "circuits_")
        new = object.__new__(type(self))
        new.__dict__.update(self.__dict__)
        if rules is not None:
            new._condition(rules)
            if hasattr(self, "constraint"):
                new.set_params(constraint=[x for x in (self.constraint, rules) if x is not None])
        return new

    @staticmethod
    def _refuse_soft(texts: list[str]) -> None:
        """Refuse the new soft rules of `condition`."""
        if texts:
            raise ValueError(
                "The rate of a new soft rule must be learnt from rows. Fit again with it in the "
                f"constraint, or condition on the rule itself{as_lines(texts)}"
            )

    def _softens(self) -> bool:
        return getattr(self, "on_violation", "raise") == "soften"

    def _drops(self) -> bool:
        return getattr(self, "on_violation", "raise") == "drop"

    def _drop_or_refuse(self, quietly: bool, message: str, lost: str = "") -> None:
        """Deal with the training rows that `message` is about, as `on_violation` says."""
        if not self._drops():
            name = type(self).__name__
            advice = f"Correct them, or set on_violation='drop' or 'soften' in {name}."
            raise ValueError(f"{message}\n{advice}")
        if not quietly:
            warn(f"{message}\nThey are dropped.{lost}", RuleViolationWarning)

    def _ignored(self, rows: Any, advice: str) -> np.ndarray:
        """The rows that nothing can be conditioned on: an error, unless such rows are dropped."""
        if not self._keeps_constraint():
            return np.zeros(rows.shape[0], np.bool_)
        broken = self._broken(rows)
        if broken.any() and not self._drops():
            raise self._impossible(rows, broken, advice)
        self._warn_of(rows, broken, "Nothing is inferred from their cells.")
        return broken

    def _impossible(self, rows: Any, broken: np.ndarray, advice: str) -> ValueError:
        return ValueError(
            f"{self._describe_violations(rows, broken)}\nSuch a row has probability 0, so nothing "
            f"can be conditioned on it. Correct its cells, empty them, or {advice}."
        )

    def _warn_of(self, rows: Any, broken: np.ndarray, outcome: str) -> None:
        if broken.any():
            warn(f"{self._describe_violations(rows, broken)}\n{outcome}", RuleViolationWarning)

    def _mixture(self) -> Mixture:
        check_is_fitted(self, "circuits_")
        return Mixture([weighted_of(circuit) for circuit in self.circuits_], self.weights_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
