"""Filling in missing cells, and repairing rows that break the rules, from a density estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from skpsdd.base.fitting import atomic_fit, new_generator
from skpsdd.base.saving import public
from skpsdd.base.warning import warn
from skpsdd.data.columns import column_labels, feature_names
from skpsdd.data.typed.writing import in_library
from skpsdd.data.validation import check_table
from skpsdd.estimators.base import Estimator
from skpsdd.estimators.density import Cleaning
from skpsdd.estimators.wrapping import MAY_BE_FROZEN, is_frozen, new_density, takes_sparse
from skpsdd.exceptions import DataWarning
from skpsdd.tables.domain.columns.schema import find_column


@public
class CircuitImputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fill in missing cells, and repair wrong ones, so that rows obey the estimator's constraint.

    Parameters
    ----------
    estimator : density estimator of this package, default=None
        It is cloned and fitted, and carries the constraint. None stands for
        ``SamplePSDDEnsemble()`` if `X` is sparse or binary, and else for ``TableDensity()``.
        One that is already fitted comes as ``FrozenEstimator(density)``.
    strategy : {"most_probable", "mean", "sample", "marginal"}, default="most_probable"
        What a row is filled with:

        - "most_probable": its likeliest completion. A number with many values gets its
          median, given the rest of that completion.
        - "mean": each cell's likeliest category or bit, and the numbers nearest to their
          conditional means, as far as the rules allow.
        - "sample": a completion drawn from the model, for multiple imputation. `fit` then draws
          the model too, from those that the rows leave plausible.
        - "marginal": each cell's probability of being 1. It is for bits only.

        All but the last give valid rows wherever the estimator keeps its constraint exactly.
    repair : bool or dict, default=False
        Whether to make a row that breaks a rule valid, by changing the cheapest set of cells,
        and among equally cheap sets the likeliest. A dict gives the cost of changing a column,
        which is 1 otherwise. An infinite cost protects it. `fit` then learns from the valid rows.
    on_failure : {"raise", "keep"}, default="raise"
        What to do with a row that cannot be completed or repaired. "keep" leaves it as it is,
        holes and all, and warns. `fit` then learns from the valid rows.
    n_jobs : int, default=None
        The number of workers that clean batches of rows, and that fit the estimator. None leaves
        that to the estimator. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the draws and, unless it is None, the estimator. With an int, the same table gets
        the same draws each time. A RandomState instance gives new ones at each call.

    Attributes
    ----------
    estimator_ : density estimator
        The fitted clone.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings.

    Examples
    --------
    >>> from numpy import nan
    >>> from skpsdd import CircuitImputer, SamplePSDDEnsemble
    >>> density = SamplePSDDEnsemble(constraint="exactly(1, x0, x1, x2)")
    >>> imputer = CircuitImputer(density, random_state=0).fit([[1, 0, 0], [0, 1, 0], [0, 1, 0]])
    >>> imputer.transform([[0, 0, nan], [nan, nan, 0]])
    array([[0., 0., 1.],
           [0., 1., 0.]])
    >>> imputer.set_params(repair=True).transform([[1, 1, 0]])
    array([[0., 1., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MAY_BE_FROZEN,
        "strategy": [StrOptions({"most_probable", "mean", "sample", "marginal"})],
        "repair": ["boolean", dict],
        "on_failure": [StrOptions({"raise", "keep"})],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        strategy: str = "most_probable",
        repair: Any = False,
        on_failure: str = "raise",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.strategy = strategy
        self.repair = repair
        self.on_failure = on_failure
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the distribution of the rows.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Rows, which may have missing cells themselves.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        density = new_density(self, X)
        check_table(X, self, reset=True, typed=density._is_typed)
        self._check_strategy(density)
        if is_frozen(self):
            check_table(X, density, typed=density._is_typed)
        self.estimator_ = (
            density if is_frozen(self) else self._fit_density(density, X, sample_weight)
        )
        threshold = getattr(density, "binarize", None)
        if isinstance(threshold, Real) and not 0 <= float(threshold) < 1:
            warn(
                "Missing cells are filled with 0 and 1 while the others keep their values, so the "
                f"result cannot be read with binarize={density.binarize}. Binarize X first.",
                DataWarning,
            )
        return self

    def _fit_density(self, density: Any, X: Any, sample_weight: Any) -> Any:
        """Fit it, without the rows that break its rules if `transform` can deal with those."""
        repairs = self._costs(X) is not None
        on_violation = getattr(density, "on_violation", None)
        if on_violation == "raise" and (repairs or self.on_failure == "keep"):
            density.set_params(on_violation="drop")
        # A child stream, since the density is seeded alike.
        is_drawn = self.strategy == "sample"
        posterior = new_generator(self.random_state).spawn(1)[0] if is_drawn else None
        # Broken rows are what a repair is for, so they call for no warning.
        density._fit(X, sample_weight, posterior, drops_quietly=repairs)
        return density.set_params(on_violation=on_violation) if on_violation else density

    def transform(self, X: Any) -> Any:
        """Fill in the missing cells. The observed ones come back unchanged, unless repaired.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Without `repair`, a row whose observed cells break the constraint has no completion,
            and `on_failure` applies. If that is "raise" and the estimator has
            ``on_violation="drop"``, it is filled as if nothing had been observed, with a warning.

        Returns
        -------
        {DataFrame, ndarray, sparse matrix} of shape (n_samples, n_features)
            With a TableDensity, a frame keeps its dtypes and its index, and cells that do not
            apply stay empty. Bits, and arrays of numbers, come back as floats.
        """
        check_is_fitted(self, "estimator_")
        self._validate_params()
        density = self.estimator_
        self._check_strategy(density)
        table = check_table(X, self, typed=density._is_typed)
        # The other strategies draw too, in search of valid values, but always alike.
        is_drawn = self.strategy == "sample"
        seed = int(new_generator(self.random_state).integers(2**63)) if is_drawn else 0
        n_jobs = getattr(density, "n_jobs", None) if self.n_jobs is None else self.n_jobs
        how = Cleaning(self.strategy, self._costs(X), self.on_failure == "keep", seed, n_jobs)
        # set_output would make one matrix, of one dtype, out of another library's frame.
        output = _get_output_config("transform", self)["dense"]
        return in_library(density._cleaned(table, how), output)

    def _check_strategy(self, density: Any) -> None:
        if self.strategy == "marginal" and density._is_typed:
            raise ValueError(
                'strategy="marginal" is for binary columns, with an estimator of bits. For a table '
                'of categories or numbers, use "mean".'
            )

    def _costs(self, X: Any) -> np.ndarray | None:
        """The cost of changing each column, or None without `repair`."""
        if not isinstance(self.repair, dict):
            return np.ones(self.n_features_in_) if self.repair else None
        costs = np.ones(self.n_features_in_)
        names = feature_names(self)
        for key, cost in self.repair.items():
            if not isinstance(cost, Real) or not float(cost) > 0:
                raise ValueError(f"A cost must be above 0, but repair has {cost!r} for {key!r}.")
            costs[find_column(key, column_labels(X) or names, names, "repair")] = cost
        return costs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = takes_sparse(self.estimator)
        return tags
