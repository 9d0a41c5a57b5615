"""Classification by Bayes' rule, from density estimators."""

import warnings
from functools import partial
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from skpsdd.base.fitting import atomic_fit
from skpsdd.base.floats import TINY
from skpsdd.base.saving import public
from skpsdd.base.warning import warn
from skpsdd.base.wording import listed
from skpsdd.circuit.queries.completion import most_probable
from skpsdd.circuit.queries.likelihood import log_likelihood, require_possible
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import cell_blocks
from skpsdd.data.columns import default_names, feature_names, match_by_position
from skpsdd.data.targets import (
    check_classes,
    check_labels,
    is_multilabel,
    label_classes,
    label_names,
    share_right,
)
from skpsdd.data.validation import check_table, check_weights
from skpsdd.estimators.base import Estimator
from skpsdd.estimators.bit_imputing import ignoring
from skpsdd.estimators.joint import fit_jointly, frozen_places, predicted
from skpsdd.estimators.label_sets import LabelSets, has_collapsed, rows_to_try, sets_do_better
from skpsdd.estimators.wrapping import (
    DROP_ADVICE,
    MAY_BE_FROZEN,
    is_frozen,
    new_density,
    takes_sparse,
)
from skpsdd.exceptions import ModelChoiceWarning, RuleViolationWarning
from skpsdd.logic.arguments import as_rules, rules_of
from skpsdd.logic.constraint import Constraint
from skpsdd.tables.domain.rules.texts import rule_texts
from skpsdd.tables.inference.predicting import chances_of


@public
class CircuitClassifier(ClassifierMixin, Estimator):
    """A generative classifier for bits or tables, in which any cell may be missing.

    With one class for each row, it fits one density over a table and its class, or on bits a
    density for each class. With several binary labels, it fits one density over binary features
    and the labels together, and its predictions obey a constraint on the labels, unless the
    estimator relaxes it. For several labels from other features, use
    :class:`ConstrainedClassifier`.

    Parameters
    ----------
    estimator : density estimator of this package, default=None
        It is cloned and fitted. None stands for ``TableDensity()`` if `X` is dense and not
        binary and `y` has one class for each row, and else for ``SamplePSDDEnsemble()``. Its own
        `constraint` and `binarize` apply to the features. A row whose features break a constraint
        is an error; with ``on_violation="drop"`` it is predicted as if they were all missing.
        The default's `empty` lists the columns in which training's blanks tell about the class.
        A fitted density over the features and `y` comes as ``FrozenEstimator(density)``.
    constraint : str, list of str, dd function, Constraint or None, default=None
        A rule that holds besides the estimator's. It may name the features and, with several
        labels, the labels: by the columns of `y`, or as ``y0``, ``y1``, ... for an array.
    random_state : int, RandomState instance or None, default=None
        Seeds the estimator, unless it is None.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that have any weight, or the numbers of the labels. For exactly two labels
        it is ``[[0, 1], [0, 1]]``, by which scorers tell them from a binary target.
    estimators_ : list of density estimators
        One for each class or each of `label_sets_`, or a single one whose columns are the features
        and then the labels. On a table that is the class, by its place in the sorted classes.
    class_prior_ : ndarray of shape (n_classes,), (n_sets,) or None
        The share of each class or each of `label_sets_`; None with a single density for labels.
    label_sets_ : ndarray of shape (n_sets, n_labels) or None
        With very many rare labels one density tends to predict none. The default `estimator` then
        gives way to naive Bayes over these sets, the ones seen in `fit`, if that does better on
        held-out rows and no rule names a feature. Either way `fit` warns.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, when `X` had names that are all strings.

    Examples
    --------
    >>> from skpsdd import CircuitClassifier
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]] * 50
    >>> CircuitClassifier(random_state=0).fit(X, ["same", "odd", "odd", "same"] * 50).predict(X[:2])
    array(['same', 'odd'], dtype='<U4')
    >>> Y = [[0, 0], [1, 0], [1, 0], [1, 1]] * 50
    >>> CircuitClassifier(constraint="y1 -> y0", random_state=0).fit(X, Y).predict([[1, 1]])
    array([[1, 1]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **MAY_BE_FROZEN,
        "constraint": "no_validation",
    }

    def __init__(
        self, estimator: Any = None, *, constraint: Any = None, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.constraint = constraint
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the distribution of features and labels.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Binary features, or a table for TableDensity. NaN marks a cell that was not observed.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            A class for each row, or 0 and 1 for each of several labels, with NaN for a label that
            was not observed.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
        """
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        target = check_labels(y) if is_multilabel(y) else check_classes(y)
        density = new_density(self, X if target.ndim == 1 else None)
        if target.ndim == 2 and density._is_typed:
            raise ValueError(
                "With TableDensity, y must have one class for each row. For several labels, use "
                "ConstrainedClassifier."
            )
        table = check_table(X, self, reset=True, typed=density._is_typed)
        check_consistent_length(table, target)
        weights = check_weights(sample_weight, len(target))
        labels = label_names(y, target.shape[1]) if target.ndim == 2 else []
        self.label_sets_: np.ndarray | None = None
        self._places: Any = None  # With one density over a table: see `predicted`.
        self._codes: Any = None  # And the bin of each class.
        self._binarize = getattr(density, "binarize", None)
        if is_frozen(self) and self.constraint is not None:
            raise ValueError(
                "A frozen density keeps the rules of its fit, and takes no constraint."
            )
        if density._is_typed:
            self._fit_table(density, table, y, target, weights)
        elif is_frozen(self):
            self._take_frozen_bits(density, labels, target)
        else:
            self._fit_bits(density, table, labels, target, weights)
        return self

    def _fit_table(
        self, density: Any, table: Any, y: Any, target: np.ndarray, weights: np.ndarray
    ) -> None:
        classes, numbers = np.unique(target, return_inverse=True)
        kept = weights
        if is_frozen(self):
            self._places = frozen_places(self, density, y)
            cells = classes.tolist()
        else:
            density.set_params(constraint=rule_texts([density.constraint, self.constraint]) or None)
            kept = weights * fit_jointly(
                self, density, table, y, numbers, weights, are_classes=True
            )
            self._places = list(range(table.shape[1] + 1))
            cells = list(range(len(classes)))
        self.estimators_: list[Any] = [density]
        totals = np.bincount(numbers, kept)
        self._keep_classes(classes, totals, np.bincount(numbers, weights) > 0)
        bins = density._model().domain.bins[self._places[-1]]
        self._codes = bins.codes(
            np.array([bins.column.read_one(x) for x in compress(cells, totals)])
        )
        if is_frozen(self) and not bins.writable[self._codes].all():
            raise ValueError(
                f"y has classes that the frozen density lacks in {bins.column.name!r}."
            )

    def _keep_classes(self, classes: np.ndarray, totals: np.ndarray, had_weight: Any) -> None:
        """Those that have any of the `totals` of the valid rows' weights."""
        self.classes_ = classes[totals > 0]
        self.class_prior_: np.ndarray | None = totals[totals > 0] / totals.sum()
        self._label_dtype: str | None = None
        if len(lost := classes[had_weight & (totals == 0)]):
            message = f"No valid row is left of the classes {listed(lost.tolist())}."
            warn(f"{message} They will never be predicted.", RuleViolationWarning)

    def _take_frozen_bits(self, density: Any, labels: list[str], target: np.ndarray) -> None:
        names = feature_names(self) + labels
        if not labels or not (
            names == feature_names(density) or match_by_position(names, feature_names(density))
        ):
            raise ValueError(
                "A frozen density of bits must have the columns of X and then those of y, which "
                "has several labels. For one class, freeze a TableDensity."
            )
        self._binarize = density._binarize()
        self._keep_labels(density, target)

    def _fit_bits(
        self, density: Any, table: Any, labels: list[str], target: np.ndarray, weights: np.ndarray
    ) -> None:
        # The features are binarized here, so that a threshold does not touch the labels.
        if (constraint := self._conjoined(density, labels)) is not None:
            density.set_params(constraint=constraint)
            self._binarize = None if density.binarize == "warn" else density.binarize
        density.set_params(binarize=None)
        if labels:
            cells = target.astype(np.float32 if np.isnan(target).any() else np.int8)
            self._keep_labels(density.fit(self._bits(table, cells), sample_weight=weights), target)
        else:
            classes = np.unique(target[weights > 0])
            parts = [weights * (target == label) for label in classes]
            self.estimators_, totals = density._fit_parts(self._bits(table), parts)
            self._keep_classes(classes, totals, True)
        for fitted in self.estimators_:
            fitted._name_columns(feature_names(self) + labels)
        if labels:
            self._mend_collapse(table, target, weights)

    def _keep_labels(self, density: Any, target: np.ndarray) -> None:
        self.estimators_ = [density]
        self.classes_ = label_classes(target.shape[1])
        self.class_prior_ = None
        self._label_dtype = target.dtype.name

    def _mend_collapse(self, table: Any, target: np.ndarray, weights: np.ndarray) -> None:
        """Warn of a density that predicts no label for many rows, and maybe replace it."""
        if not len(tried := rows_to_try(target, weights)):
            return
        with warnings.catch_warnings(action="ignore"):  # The fit has reported any odd input.
            found = self._ask_about_labels(_best_labels, table[tried])
            if not has_collapsed(found):
                return
            bits = self._bits(table)
            if self._may_use_sets() and sets_do_better(bits, target, weights, tried, found):
                fitted = LabelSets.fit(bits, target, weights)
                self.label_sets_, self.estimators_, self.class_prior_ = fitted
                for density in self.estimators_:
                    density._name_columns(feature_names(self))
        is_replaced = self.class_prior_ is not None
        outcome = "Naive Bayes over label_sets_ takes its place. " if is_replaced else ""
        warn(
            f"No label at all is predicted for {np.sum(~found.any(axis=1))} of {len(tried)} "
            "training rows: one density cannot learn which features go with each of so many rare "
            f"labels. {outcome}Use ConstrainedClassifier, which has a classifier for each.",
            ModelChoiceWarning,
        )

    def _may_use_sets(self) -> bool:
        """Whether the density is ours to choose, and every set seen is valid with any features."""
        if self.estimator is not None or self.constraint is None:
            return self.estimator is None
        rules = rules_of(self.estimators_[0].constraint_)
        named = np.concatenate([each.diagram.support() for each in (rules, *rules.soft.values())])
        return bool((named >= self.n_features_in_).all())

    def _conjoined(self, density: Any, labels: list[str]) -> Constraint | None:
        """Both constraints, by position over the features and then the `labels`."""
        features = feature_names(self)
        inner = getattr(density, "constraint", None)
        if self.constraint is not None and not hasattr(density, "constraint"):
            raise ValueError(
                f"{type(density).__name__} cannot keep a constraint. Use SamplePSDDEnsemble or "
                "LearnPSDD as the estimator."
            )
        parts = [] if inner is None else [Constraint(as_rules(inner, features))]
        parts += [] if self.constraint is None else [self.constraint]
        if not parts:
            return None
        both = as_rules(parts if len(parts) > 1 else parts[0], features + labels)
        return Constraint(both.renamed(default_names(len(both.features))))

    def _bits(self, table: Any, labels: np.ndarray | None = None) -> Any:
        """The binarized features and then any `labels`, sparse if `table` is."""
        stack: Any = sparse if sparse.issparse(table) else np
        store = sparse.csr_array if sparse.issparse(table) else np.asarray
        bits = stack.vstack(
            [
                store(np.where(cells < 0, np.float32("nan"), cells) if cells.min() < 0 else cells)
                for cells in cell_blocks(table, feature_names(self), self._binarize)
            ]
        )
        return bits if labels is None else check_table(stack.hstack([bits, store(labels)]))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute the probability of each class, or of each label being 1.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features. NaN marks a cell that was not observed, and is summed out.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self, "estimators_")
        if self.class_prior_ is None:
            return self._ask_about_labels(_label_marginals, check_table(X, self))
        chances = np.exp(self._log_posterior(X))
        return chances if self._label_dtype is None else (chances @ self.label_sets_).clip(0, 1)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Compute the logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features. NaN marks a cell that was not observed, and is summed out.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self, "estimators_")
        if self._label_dtype is None:
            return self._log_posterior(X)
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _log_posterior(self, X: Any) -> np.ndarray:
        """Bayes' rule over `estimators_`."""
        assert self.class_prior_ is not None
        first = self.estimators_[0]
        if self._places is not None:
            query = partial(chances_of, first._model(), self._places[-1])
            joint = np.log(predicted(self, first, self._places, query, X)[:, self._codes] + TINY)
            return joint - logsumexp(joint, axis=1, keepdims=True)
        table = check_table(X, self, typed=first._is_typed)
        rows = first._check_rows(table if first._is_typed else self._bits(table))
        joint = np.column_stack([density._scores(rows) for density in self.estimators_])
        joint[first._ignored(rows, DROP_ADVICE)] = 0
        joint += np.log(self.class_prior_)
        require_possible(joint.max(axis=1), 0)
        return joint - logsumexp(joint, axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class, or set of labels.

        The best set of labels is NP-hard to find in general. The result is the best of several
        candidates; it always has a positive probability, and is exact whenever one set has a
        probability above one half.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features. NaN marks a cell that was not observed, and is summed out.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
        """
        check_is_fitted(self, "estimators_")
        if self.class_prior_ is None:
            table = check_table(X, self)
            return self._ask_about_labels(_best_labels, table).astype(self._label_dtype)
        best = self._log_posterior(X).argmax(axis=1)
        if self._label_dtype is None:
            return self.classes_[best]
        return np.asarray(self.label_sets_)[best].astype(self._label_dtype)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the share of the rows whose class, or every observed label, is right.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The features, as in `predict`.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The true classes or labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        float
        """
        if not is_multilabel(y):
            return super().score(X, y, sample_weight)
        found = self.predict(X)
        return share_right(y, found, check_weights(sample_weight, len(found)))

    def _ask_about_labels(self, query: Any, table: Any) -> np.ndarray:
        bits = self._bits(table, np.full((table.shape[0], len(self.classes_)), np.nan, np.float32))
        (density,) = self.estimators_
        query = partial(query, len(self.classes_))
        return density._by_block(
            partial(ignoring, density._ignored(bits, DROP_ADVICE), query), bits
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        takes_bits = takes_sparse(self.estimator)
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = tags.classifier_tags.multi_label = takes_bits
        # As for BernoulliNB, the checks' real-valued features lose too much as bits.
        tags.classifier_tags.poor_score = takes_bits and self.estimator is not None
        return tags


def _label_marginals(n: int, mixture: Mixture, cells: np.ndarray, first_row: int) -> np.ndarray:
    return marginals(mixture, cells, first_row)[:, -n:].copy()


def _best_labels(n: int, mixture: Mixture, cells: np.ndarray, first_row: int) -> np.ndarray:
    """The likelier of two candidates for the last `n` columns, with missing features summed out.

    A set of labels with a probability above one half is that of the rounded marginals.
    """
    completed = cells.copy()
    rounded = cells.copy()
    completed[:, -n:] = most_probable(mixture, cells, first_row)[:, -n:]
    rounded[:, -n:] = _label_marginals(n, mixture, cells, first_row) > 0.5
    better = log_likelihood(mixture, rounded) > log_likelihood(mixture, completed)
    return np.where(better[:, None], rounded[:, -n:], completed[:, -n:])
