"""Estimators that learn the parameters of a formula."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from skpsdd.base.fitting import atomic_fit
from skpsdd.base.saving import public
from skpsdd.base.warning import warn
from skpsdd.data.columns import frame_library
from skpsdd.data.validation import check_weights, with_nan
from skpsdd.exceptions import FormulaWarning
from skpsdd.wmi.base import WMIEstimator

_SHARED_SECTIONS = """variables : dict of str to str, default=None
        The distribution of each random variable: ``normal(mean, sd)``, ``lognormal(mean, sd)``,
        ``logistic(location, scale)``, ``uniform(low, high)``, ``exponential(rate)``,
        ``gumbel(location, scale)``, ``weibull(shape, scale)``, ``gamma(shape, scale)``,
        ``beta(a, b)`` or ``bernoulli(p)``. Arguments may use columns, parameters and other
        variables. A variable may also be defined by an expression, such as ``"weight / height"``.
    parameters : dict, default=None
        For each unknown, its ``start`` or ``(start, low, high)``. A bound may be None, and
        equal bounds fix the value.
    exact : bool, default=True
        Whether to integrate through a CDF where that applies, solve for linear parameters, and
        search for the thresholds with the lowest hard loss. If False, every real variable is
        drawn, its comparisons are relaxed to sigmoids, and `solver` finds a nearby minimum.
    temperature : float, default=0.02
        The final width of the sigmoids, in standard deviations of what is compared. Fitting
        anneals down to it from 0.5. Predictions use hard comparisons.
    n_draws : int, default=128
        The number of scrambled Sobol draws, shared by all rows and rounded up to a power of two.
    solver : {"lbfgs", "sgd"}, default="lbfgs"
        How gradients are followed: by L-BFGS, or for large data by minibatches with Adam's
        steps. With ``exact=True`` that is one part of the search, which some formulas can skip.
    max_iter : int, default=1000
        The most iterations, over all stages. One is a step, a scan of a threshold, or for "sgd"
        64 minibatches.
    tol : float, default=1e-6
        Steps stop when the rescaled gradient is this small. "sgd" stops when an iteration moves
        this little, or when its rate has fallen to 1/32 of `learning_rate`.
    batch_size : int, default=256
        The rows in a minibatch of "sgd".
    learning_rate : float, default=0.05
        The first step of "sgd", on parameters rescaled to have equal effects.
    random_state : int, RandomState instance or None, default=None
        Seeds the draws and the minibatches.
    verbose : int, default=0
        If positive, show a progress bar.

    Attributes
    ----------
    parameters_ : dict of str to float
        The learnt value of each parameter.
    standard_errors_ : dict of str to float
        The standard error of each parameter, from the Fisher information. Weights that cannot
        be counts only give proportions. Where the formula has a knot, the errors are widened to
        the profile of the loss over it. An error is NaN for the place of a hard step, for a
        parameter that is fixed, at a bound or not determined by the data, and for all if one
        diverges.
    loss_curve_ : list of float
        The mean training loss after each iteration: at that iteration's temperature for a
        gradient step, and otherwise the lowest hard loss so far.
    n_iter_ : int
        The number of iterations.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings."""


def _documented(estimator: Any) -> Any:
    """Fill in the shared sections. Python 3.13 strips a docstring's indentation, and -OO all."""
    head, marker, tail = (estimator.__doc__ or "").partition("{shared}")
    indent = head.rpartition("\n")[2]
    estimator.__doc__ = marker and head + _SHARED_SECTIONS.replace("\n    ", "\n" + indent) + tail
    return estimator


def _check_y(y: Any, estimator: WMIEstimator, dtype: Any) -> np.ndarray:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    if frame_library(y) == "pandas" and np.any(y.isna()):  # Its NA cannot even be compared.
        raise ValueError("Input y contains NaN. Drop the rows without a target.")
    y = check_array(with_nan(y), ensure_2d=False, dtype=dtype, input_name="y")
    return column_or_1d(y, warn=True)


@public
@_documented
class WMIRegressor(RegressorMixin, WMIEstimator):
    """Predict the expectation of a formula, and learn its parameters by squared error.

    Parameters
    ----------
    formula : str, default=None
        An expression over columns, random variables and parameters, in which a Boolean counts
        as 0 or 1. None is a linear model.
    {shared}

    See Also
    --------
    WMIClassifier : The same for the probability of a rule.
    WeightedModel : Queries on a model without data.

    Examples
    --------
    >>> import numpy as np
    >>> from skpsdd import WMIRegressor
    >>> X = np.linspace(0, 10, 200)[:, None]
    >>> y = 1 + 3 * (X[:, 0] > 7)
    >>> step = WMIRegressor("a + where(x0 > c, b, 0)", parameters=dict(a=0, b=1, c=5)).fit(X, y)
    >>> {name: round(value, 1) for name, value in step.parameters_.items()}
    {'a': 1.0, 'b': 3.0, 'c': 7.0}
    """

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the parameters.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The columns. Those that the formula uses must be finite numbers, or text.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        self._fit(X, _check_y(y, self, np.float64), sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Compute the expectation of the formula for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The columns.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._expect(X, (1.0,))[:, 0]


@public
@_documented
class WMIClassifier(ClassifierMixin, WMIEstimator):
    """Predict the probability that a rule holds, and learn its parameters by cross-entropy.

    Parameters
    ----------
    formula : str, default=None
        A Boolean formula over columns, random variables and parameters, which holds for the
        class ``classes_[1]``. None is logistic regression without a penalty.
    {shared}
    classes_ : ndarray of shape (2,)
        The labels, sorted.

    See Also
    --------
    WMIRegressor : The same for the expectation of a number.
    WeightedModel : Queries on a model without data.

    Examples
    --------
    >>> import numpy as np
    >>> from skpsdd import WMIClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(10, 40, (5000, 1))
    >>> y = X[:, 0] + rng.normal(0, 2, 5000) > 30
    >>> rule = WMIClassifier(
    ...     "t > limit", variables={"t": "normal(x0, s)"}, parameters={"limit": 20, "s": 5}
    ... ).fit(X, y)
    >>> {name: round(value) for name, value in rule.parameters_.items()}
    {'limit': 30, 's': 2}
    """

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the parameters.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The columns. Those that the formula uses must be finite numbers, or text.
        y : array-like of shape (n_samples,)
            Labels of two classes. The rule describes the one that sorts last.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        y = _check_y(y, self, None)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            raise ValueError("y has only one class, and a rule needs examples of two.")
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(self.classes_)} "
                "classes. Wrap the estimator in OneVsRestClassifier."
            )
        self._fit(X, codes.astype(np.float64), sample_weight)
        ruled_out = self._expect(X, (0.0, 1.0))[np.arange(len(y)), codes] == 0
        if (share := np.average(ruled_out, weights=check_weights(sample_weight, len(y)))) > 0.05:
            message = (
                f"The rule gives probability 0 to the class of {share:.0%} of the rows, which "
                "biases its thresholds. Check that it describes the class "
                f"{self.classes_.tolist()[1]!r}, and allow for exceptions, as in "
                "'(rule and a) or b' with Bernoulli variables a and b."
            )
            warn(message, FormulaWarning)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute the probabilities that the rule fails and that it holds.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The columns.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            In the order of `classes_`.
        """
        tails = self._expect(X, (0.0, 1.0))
        return tails / tails.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the more probable class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The columns.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
