"""Finding odd rows and wrong cells, and correcting those."""

from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import check_scalar
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from skpsdd.base.batches import batches
from skpsdd.base.fitting import atomic_fit, n_threads
from skpsdd.base.saving import public
from skpsdd.data.cells import block_size
from skpsdd.data.columns import column_labels
from skpsdd.data.repeats import row_hashes
from skpsdd.data.typed.writing import library_of
from skpsdd.data.validation import check_table
from skpsdd.estimators.base import Estimator
from skpsdd.estimators.wrapping import WRAPPER, new_density, takes_sparse
from skpsdd.tables.cleaning.cells import Verdict
from skpsdd.tables.cleaning.rates import fit_rates
from skpsdd.tables.domain.regions import LEAST_WEIGHT

_N_FOLDS = 3  # More give each model more of the rows, at the cost of a fit each.
_N_FOR_RATES, _N_FOR_OFFSET = 2_000, 5_000  # Rows.
# "auto" puts the offset so many interquartile ranges below the first quartile. It is at least so
# many nats below all but this share of the training rows, or of the model's own.
_FENCE, _MARGIN, _RARE = 2.5, 0.5, 0.02


@public
class CircuitOutlierDetector(OutlierMixin, Estimator):
    """Find odd rows, tell which of their cells are wrong, and correct those.

    It can be fitted on the dirty table itself. Rows are divided into three folds by their values,
    and each is judged by a model that did not learn from it.

    Parameters
    ----------
    estimator : density estimator of this package, default=None
        It is cloned and fitted for each fold, and carries any rules. A row that breaks one is an
        outlier, and is not learnt from. None stands for ``SamplePSDDEnsemble()`` if `X` is sparse
        or binary, and else for a ``TableDensity`` that passes over ids and free text.
    contamination : "auto" or float, default="auto"
        The share of the training rows that are outliers, up to 0.5. Rows that score alike stay
        together, and all that break a rule are outliers, so the share is the nearest that allows.
        With "auto", they are those that score far below the middle half, and are not of a kind
        that 2% of the rows are, both in training and among the model's own draws.
    n_jobs : int, default=None
        The number of workers that fit each model and judge rows. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the estimator, unless it is None.

    Attributes
    ----------
    estimators_ : list of density estimators
        The model that judges each fold.
    offset_ : float
        The score below which a row is an outlier.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings.

    Examples
    --------
    >>> import pandas as pd
    >>> from skpsdd import CircuitOutlierDetector
    >>> X = pd.DataFrame([["Lyon", "France"], ["Bern", "Switzerland"], ["Graz", "Austria"]] * 60)
    >>> X.loc[0, 1] = "Frnace"
    >>> detector = CircuitOutlierDetector(random_state=0).fit(X)
    >>> detector.predict(X[:3]).tolist()
    [-1, 1, 1]
    >>> detector.correct(X).loc[0].tolist()
    ['Lyon', 'France']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **WRAPPER,
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        contamination: str | float = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.contamination = contamination
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the distribution of the rows, and how often their cells are wrong.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Rows, which may have holes and errors.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        density = new_density(self, X)
        table = check_table(X, self, reset=True, typed=density._is_typed)
        if getattr(density, "on_violation", None) == "raise":
            density.set_params(on_violation="drop")
        self.estimators_, self._tallies = density._fit_folds(
            X, _fold_weights, self.estimator is None
        )
        judges = self._judges(table)
        order = np.argsort(row_hashes(judges.values), kind="stable")
        blocks = [
            judges.block(fold, rows) for fold, rows in _blocks(judges, _spread(order, _N_FOR_RATES))
        ]
        self._rates = fit_rates(blocks, judges.first_rates, judges.is_doubted, self.n_features_in_)
        if isinstance(self.contamination, str):
            scores = self._scores(judges, _spread(order, _N_FOR_OFFSET))
            is_valid = scores > -self._penalty()
            low, high = np.quantile(scores[is_valid] if is_valid.any() else scores, [0.25, 0.75])
            # A minority scores far below the majority, among the model's own rows as in training.
            draws = judges.scores_of_draws(_N_FOR_OFFSET)
            usual = max(np.quantile(draws, _RARE), np.quantile(scores, _RARE))
            offset = min(low - _FENCE * (high - low), usual - _MARGIN)
        else:
            offset = _offset_for(self._scores(judges, order), self.contamination)
        self.offset_ = float(max(offset, -self._penalty()))
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Score each row: the lower, the odder.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            A row with holes gets the mean score of its likely completions.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log of the probability near the row. It is finite, and a row that breaks a rule
            scores below all that do not.
        """
        judges = self._judges(self._check(X))
        return self._scores(judges, np.arange(len(judges.values)))

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each row so that an outlier is below 0.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            `score_samples` less `offset_`.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Tell the outliers.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            -1 for an outlier, and 1 for any other row.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def cell_errors(self, X: Any) -> Any:
        """Compute the probability that each cell is wrong.

        A wrong cell may hold another row's value, a number that is off by a power of ten, a
        misspelt category, or a number that makes no sense.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        {DataFrame, ndarray} of shape (n_samples, n_features)
            For a frame, one with its columns and index. Holes and identifiers have 0.
        """
        wrong = self._verdict(self._judges(self._check(X))).wrong
        return library_of(X).about_rows(wrong, column_labels(X), X)

    def correct(self, X: Any, threshold: float = 0.5) -> Any:
        """Replace each cell or hole whose best other value is likely enough.

        Parameters
        ----------
        X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
            Rows.
        threshold : float, default=0.5
            The probability that a new value must have, above 0 and up to 1.

        Returns
        -------
        {DataFrame, ndarray} of shape (n_samples, n_features)
            A copy of `X`, with its dtypes and index. A row that obeyed the rules still does.
        """
        check_scalar(threshold, "threshold", Real, min_val=0, max_val=1, include_boundaries="right")
        table = self._check(X)
        judges = self._judges(table)
        _, best, sure = self._verdict(judges)
        changed = sure >= threshold
        rows = np.flatnonzero(changed.any(axis=1))
        rows = rows[~judges.broken(rows, judges.values[rows])]
        # The changes of a row are each likely, but need not fit together. The least sure go first.
        while len(rows := rows[judges.broken(rows, np.where(changed, best, judges.values)[rows])]):
            changed[rows, np.where(changed[rows], sure[rows], 2).argmin(axis=1)] = False
        return judges.written(X, table, best, changed)

    def _check(self, X: Any) -> Any:
        check_is_fitted(self, "estimators_")
        return check_table(X, self, typed=self.estimators_[0]._is_typed)

    def _judges(self, table: Any) -> Any:
        return self.estimators_[0]._judges(self.estimators_, self._tallies, table)

    def _penalty(self) -> float:
        """The most that a row can lose by its cells. One that breaks a rule loses that again."""
        return -2 * np.log(LEAST_WEIGHT) * self.n_features_in_

    def _scores(self, judges: Any, rows: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(judges.values))
        for block, found in self._each(judges, rows, judges.scores):
            scores[block] = np.maximum(found, 1 - self._penalty())
        return scores[rows] - (1 + self._penalty()) * judges.broken(rows, judges.values[rows])

    def _verdict(self, judges: Any) -> Verdict:
        def judge(fold: int, rows: np.ndarray) -> Verdict:
            block = judges.block(fold, rows)
            block.look(self._rates)
            return block.verdict(self._rates)

        moved = judges.set_aside_moved()
        result = np.zeros((3, *judges.values.shape))
        for rows, verdict in self._each(judges, np.arange(len(judges.values)), judge):
            result[:, rows] = verdict
        return Verdict(*np.where(moved, 0, result))

    def _each(self, judges: Any, rows: np.ndarray, function: Callable) -> Iterator[tuple]:
        blocks = list(_blocks(judges, rows))
        run = Parallel(n_threads(self.n_jobs), backend="threading", return_as="generator")
        return zip(
            (rows for _, rows in blocks),
            run(delayed(function)(*each) for each in blocks),
            strict=True,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = takes_sparse(self.estimator)
        return tags


def _offset_for(scores: np.ndarray, share: float) -> float:
    """That below which the number of `scores` is as near to the `share` as ties allow."""
    distinct, counts = np.unique(scores, return_counts=True)
    n_below = np.cumsum(counts) - counts
    place = int(np.abs(n_below - share * len(scores)).argmin())
    return float(distinct[place] + distinct[max(place - 1, 0)]) / 2


def _fold_weights(values: np.ndarray) -> list[np.ndarray]:
    """For each fold, a weight on each row for its model. Copies of a row vouch for each other."""
    hashes = row_hashes(values)
    is_first = np.zeros(len(values), np.bool_)
    is_first[np.unique(hashes, return_index=True)[1]] = True
    weights = [1.0 - (is_first & (hashes % _N_FOLDS == fold)) for fold in range(_N_FOLDS)]
    return [each if each.any() else each + 1 for each in weights]


def _spread(order: np.ndarray, n: int) -> np.ndarray:
    return order[:: -(-len(order) // n)]


def _blocks(judges: Any, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Some of `rows` at a time, all of one fold."""
    folds = row_hashes(judges.values[rows]) % _N_FOLDS
    size = block_size(judges.n_bits) // 4
    for fold in range(_N_FOLDS):
        yield from ((fold, part) for part in batches(rows[folds == fold], size))
