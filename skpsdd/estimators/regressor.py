"""Predicting a number, with its quantiles, from one density over a table and that number."""

from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from skpsdd.base.fitting import atomic_fit
from skpsdd.base.saving import public
from skpsdd.data.validation import check_table, with_nan
from skpsdd.estimators.base import Estimator
from skpsdd.estimators.joint import fit_jointly, frozen_places, predicted
from skpsdd.estimators.table_density import TableDensity
from skpsdd.estimators.wrapping import is_frozen, new_density
from skpsdd.tables.domain.columns.numbers import Numbers
from skpsdd.tables.inference.predicting import summaries_of


@public
class CircuitRegressor(RegressorMixin, Estimator):
    """Predict the mean or any quantiles of a number, from a table in which any cell may be missing.

    Parameters
    ----------
    estimator : TableDensity, default=None
        It is cloned, and fitted on the features and the target together. Its rules may name the
        target: by the name of a series, and else as ``y``. One that is already fitted on all
        these columns comes as ``FrozenEstimator(density)``. None stands for a ``TableDensity``
        whose `empty` lists the columns in which training's blanks tell about the target.
    n_jobs : int, default=None
        The number of workers that fit the estimator and predict. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the estimator, unless it is None.

    Attributes
    ----------
    estimator_ : TableDensity
        The fitted clone, whose last column is the target; or the frozen density.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from skpsdd import CircuitRegressor, TableDensity
    >>> rng = np.random.default_rng(0)
    >>> price = rng.integers(100, 1000, 500)
    >>> paid = np.minimum(price, rng.integers(1500, size=500))
    >>> regressor = CircuitRegressor(TableDensity(constraint="0 <= y <= x0"), random_state=0)
    >>> regressor.fit(price[:, None], paid).predict([[300], [450]], quantiles=[0.95]).max(axis=1)
    array([300., 450.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [TableDensity, FrozenEstimator, None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self, estimator: Any = None, *, n_jobs: int | None = None, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the distribution of the features and the target.

        Parameters
        ----------
        X : {DataFrame, array-like} of shape (n_samples, n_features)
            A table of any types. Cells may be empty.
        y : array-like of shape (n_samples,)
            A number for each row.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        table = check_table(X, self, reset=True, typed=True)
        if np.asarray(y).dtype.kind in "mM":
            raise ValueError("y holds dates or durations. Convert it to a number, such as of days.")
        target = column_or_1d(with_nan(y), warn=True)
        target = check_array(target, ensure_2d=False, dtype=np.float64, input_name="y")
        check_consistent_length(table, target)
        density = new_density(self, default=TableDensity)
        if not density._is_typed:
            raise TypeError("CircuitRegressor needs a TableDensity, and not a density of bits.")
        if is_frozen(self):
            self._places = frozen_places(self, density, y)
        else:
            fit_jointly(self, density, table, y, target, sample_weight, are_classes=False)
            self._places = list(range(table.shape[1] + 1))
        column = density._model().domain.columns[self._places[-1]]
        if not isinstance(column, Numbers):
            raise ValueError(
                f"The target {column.name!r} must be numbers, but holds {column.holds}."
            )
        self.estimator_ = density
        return self

    def predict(self, X: Any, quantiles: Any = None) -> np.ndarray:
        """Predict the mean of the target, or its quantiles.

        Parameters
        ----------
        X : {DataFrame, array-like} of shape (n_samples, n_features)
            Cells that were not observed are summed out. A row that breaks a rule is an error; with
            ``on_violation="drop"`` it is predicted as if all its cells were missing.
        quantiles : float or list of float, default=None
            Levels from 0 to 1. Each quantile is a value that the rules allow, which a mean need
            not be.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_quantiles) for a list
            NaN where the rules say that the target does not apply.
        """
        check_is_fitted(self, "estimator_")
        levels = np.array([] if quantiles is None else quantiles, np.float64)
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be levels from 0 to 1, not {quantiles!r}.")
        query = partial(summaries_of, self.estimator_._model(), self._places[-1], levels.ravel())
        found = predicted(self, self.estimator_, self._places, query, X)
        if quantiles is None:
            return found[:, 0]
        return found[:, 1:] if levels.ndim else found[:, 1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
