"""Filling in missing cells from a density estimator."""

import warnings
import zlib
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from skpsdd.base.fitting import atomic_fit, new_generator
from skpsdd.base.saving import public
from skpsdd.circuit.queries import completion
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.validation import check_table
from skpsdd.estimators.base import Estimator
from skpsdd.estimators.wrapping import WRAPPER, ignored_rows, ignoring, new_density


@public
class CircuitImputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fill in the NaN cells of binary rows, in a way that obeys the estimator's constraint.

    Parameters
    ----------
    estimator : density estimator of this package, default=None
        It is cloned and fitted, and carries the constraint. None stands for
        ``SamplePSDDEnsemble()``.
    strategy : {"most_probable", "sample", "marginal"}, default="most_probable"
        Fill a row with its most probable completion, with a completion drawn from the model,
        or with each cell's probability of being 1. The first two give valid rows wherever
        the estimator keeps its constraint exactly.
    random_state : int, RandomState instance or None, default=None
        Seeds the draws and, unless it is None, the estimator. With an int, the same table gets
        the same draws each time.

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
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **WRAPPER,
        "strategy": [StrOptions({"most_probable", "sample", "marginal"})],
    }

    def __init__(
        self, estimator: Any = None, *, strategy: str = "most_probable", random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.strategy = strategy
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the distribution of the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Binary rows, which may have NaN themselves.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        check_table(X, self, reset=True)
        density = new_density(self.estimator, self.random_state)
        self.estimator_ = density.fit(X, sample_weight=sample_weight)
        if density.binarize not in (None, "warn") and not 0 <= density.binarize < 1:
            warnings.warn(
                "Missing cells are filled with 0 and 1 while the others keep their values, so the "
                f"result cannot be read with binarize={density.binarize}. Binarize X first.",
                stacklevel=3,
            )
        return self

    def transform(self, X: Any) -> Any:
        """Fill in the missing cells. The observed ones come back unchanged.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Binary rows with NaN. A row whose observed cells break the constraint has no
            completion, and is an error. If the estimator has ``on_violation="drop"``, it is
            filled as if nothing had been observed, with a warning.

        Returns
        -------
        {ndarray, sparse matrix} of float, of shape (n_samples, n_features)
        """
        check_is_fitted(self, "estimator_")
        self._validate_params()
        table = check_table(X, self)
        query: Any = marginals if self.strategy == "marginal" else completion.most_probable
        if self.strategy == "sample":
            query = partial(_sample, int(new_generator(self.random_state).integers(2**63)))
        query = partial(ignoring, ignored_rows(self.estimator_, table), query)
        filled = table.astype(np.float64, copy=True)
        if sparse.issparse(filled):
            filled.sum_duplicates()
        cells = filled.data if sparse.issparse(filled) else filled
        cells[np.isnan(cells)] = self.estimator_._by_block(partial(_missing_only, query), table)
        return filled

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _sample(seed: int, mixture: Mixture, cells: np.ndarray, first_row: int) -> np.ndarray:
    """Each block has its own stream, which depends on its cells and not on n_jobs."""
    rng = np.random.default_rng([seed, first_row, zlib.crc32(cells.data)])
    return completion.sample(mixture, cells, rng, first_row=first_row)


def _missing_only(query: Any, mixture: Mixture, cells: np.ndarray, first_row: int) -> np.ndarray:
    """The answers for the missing cells of a block, row by row."""
    return query(mixture, cells, first_row)[cells < 0]
