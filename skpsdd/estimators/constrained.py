"""ConstrainedClassifier: the labels of any classifier, made to obey rules."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logit
from sklearn import get_config
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags, indexable
from sklearn.utils._param_validation import HasMethods, StrOptions
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import (
    _check_method_params,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from skpsdd.base.fitting import atomic_fit, new_generator
from skpsdd.base.saving import public
from skpsdd.circuit.circuit import Circuit, weighted_of
from skpsdd.circuit.from_automaton import to_graph
from skpsdd.circuit.queries.completion import most_probable
from skpsdd.circuit.queries.conditioning import conjoin
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import block_size
from skpsdd.data.columns import default_names
from skpsdd.data.targets import (
    ABOUT_TEXT_LABELS,
    check_labels,
    is_multilabel,
    label_classes,
    label_names,
    share_right,
)
from skpsdd.data.validation import check_weights
from skpsdd.data.weights import table_observations
from skpsdd.estimators.base import Estimator
from skpsdd.estimators.label_classifiers import fit_classifiers, probabilities
from skpsdd.estimators.label_density import (
    dependent,
    frequencies,
    independent,
    size_rule,
    without_rounding_errors,
)
from skpsdd.logic.arguments import as_rules, compile_event, stated
from skpsdd.logic.constraint import Constraint
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters.calibration import Calibration, Fold, as_evidence, refine, temper
from skpsdd.parameters.maxent import MaxEnt

_N_FOLDS = 3  # More would resemble the final classifier better, at one more fit each.
_MAX_HELD_CELLS = 1_000_000  # Rows times labels. More would calibrate better, and take longer.
_MIN_ROWS = 30  # With fewer, a choice on held-out rows would be mostly chance.
# Limits on a classifier's log-odds, which are infinite at 0 and 1. With the rules alone they only
# have to be finite; against a density, a classifier that is too sure must be able to lose.
_LIMIT_ALONE, _LIMIT_WITH_DENSITY, _LEAST_LIMIT = 500.0, 20.0, 4.0


@public
class ConstrainedClassifier(ClassifierMixin, MetaEstimatorMixin, Estimator):
    """Make the labels of any classifier obey rules, such as a hierarchy.

    With ``q`` the classifier's probability for a label, ``m`` that label's frequency and ``p`` a
    density over the labels that keeps the rules, a set of labels ``y`` has a probability in
    proportion to ``p(y) * prod(q(y_i | x) / m(y_i))``. With a single target, this estimator is
    just the classifier.

    Parameters
    ----------
    estimator : classifier or pipeline with `predict_proba`, default=None
        None stands for ``LogisticRegression(max_iter=1000)``. One that handles several labels is
        fitted once, and any other once for each label. Labels that never or always occur are
        kept from it. A :class:`~sklearn.frozen.FrozenEstimator` brings one that was fitted on the
        same labels; for ``dependence="auto"``, on other rows.
    constraint : str, list of str, dd function, Constraint or None, default=None
        The rule that every row of labels obeys. It names them by the columns of `y`, or as
        ``y0``, ``y1``, ... for an array.
    dependence : bool or "auto", default="auto"
        Whether to learn which labels go together. False puts the rules alone in place of
        ``p / prod(m)``, which changes probabilities that were calibrated.
        "auto" decides on held-out rows, for which it fits the classifier up to
        three more times. If it takes the density, it also learns from those rows how far to
        trust the classifier on each label.
    n_jobs : int or None, default=None
        The number of joblib workers that fit the labels. It does not change the result.
    random_state : int, RandomState instance or None, default=None
        Seeds the density and the choice of held-out rows, but not the classifier.

    Attributes
    ----------
    estimators_ : list of classifiers
        One for all labels, or one for each label that varies.
    classes_ : ndarray
        The numbers of the labels, or the classes of a single target. For exactly two labels
        it is ``[[0, 1], [0, 1]]``, by which scorers tell them from a binary target.
    dependence_ : bool
        Whether a density was learnt.
    circuits_ : list of Circuit
        The members of the density over the labels; one without `dependence_`, and none for a
        single target.
    weights_ : ndarray of shape (n_circuits,)
        Their weights.
    constraint_ : Constraint or None
        The compiled constraint.
    n_features_in_ : int
        The classifier's, if it has one.
    feature_names_in_ : ndarray of str
        The classifier's, if it has them.

    Examples
    --------
    >>> from skpsdd import ConstrainedClassifier
    >>> X = [[-2.0], [0.0], [2.0]] * 20
    >>> Y = [[0, 0], [1, 0], [1, 1]] * 20
    >>> model = ConstrainedClassifier(constraint="y1 -> y0", random_state=0).fit(X, Y)
    >>> model.predict([[0.2], [3.0]])
    array([[1, 0],
           [1, 1]])
    """

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"sample_weight": True}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "predict_proba"]), None],
        "constraint": "no_validation",
        "dependence": ["boolean", StrOptions({"auto"})],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        constraint: Any = None,
        dependence: bool | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.constraint = constraint
        self.dependence = dependence
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any, *, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the classifier, and the density over the labels.

        Parameters
        ----------
        X : whatever the classifier takes
            It is passed on as it is: an array, a sparse matrix, a frame or a list of texts.
        y : {array-like, sparse matrix} of shape (n_samples, n_labels) or (n_samples,)
            0 and 1 for each label, obeying the constraint; or a class for each row.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts, for the density and for the classifier.
        **params : dict
            Passed to the classifier's `fit`. With metadata routing, it gets what it has requested.

        Returns
        -------
        self
        """
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        params |= {} if sample_weight is None else {"sample_weight": sample_weight}
        if get_config()["enable_metadata_routing"]:
            params = dict(process_routing(self, "fit", **params).estimator.fit)
        if is_multilabel(y):
            self._fit_labels(X, y, sample_weight, params)
        else:
            self._fit_classes(X, y, params)
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if self.estimators_ and hasattr(self.estimators_[0], name):
                setattr(self, name, getattr(self.estimators_[0], name))
        return self

    def _fit_classes(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        if self.constraint is not None:
            raise ValueError(
                f"A constraint needs several labels, but y is a single target. {ABOUT_TEXT_LABELS}"
            )
        self.estimators_ = [clone(self._classifier()).fit(X, column_or_1d(y, warn=True), **params)]
        self.classes_ = self.estimators_[0].classes_
        self.constraint_: Constraint | None = None
        self.dependence_ = False
        self.circuits_ = list[Circuit]()
        self.weights_ = np.zeros(0)
        self._labels: dict[str, Any] = {}

    def _fit_labels(self, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]) -> None:
        target = check_labels(y)
        check_consistent_length(X, target)
        weights = check_weights(sample_weight, len(target))
        rules = as_rules(self.constraint, label_names(y, target.shape[1]))
        labels = _valid_labels(target, rules, weights)
        weights = table_observations(labels, weights).weights
        flagged = stated(self.constraint, rules.features).flagged() if rules.soft else rules
        automaton = flagged.automaton()
        assert automaton is not None
        model = MaxEnt(to_graph(automaton), flagged.n_flags)
        rng = new_generator(self.random_state)
        shares = frequencies(labels, weights)
        used = weights > 0

        self.estimators_, columns = fit_classifiers(
            self._classifier(), X, labels, self.n_jobs, params
        )
        choice = None
        if self.dependence == "auto" and used.sum() >= _MIN_ROWS:
            choice = self._choose(X, labels, weights, params, rules, model, rng)
        elif self.dependence != "auto" and self.dependence:
            choice = Calibration.shared(len(shares)), _LIMIT_WITH_DENSITY
        calibration, limit = choice or (Calibration.shared(len(shares)), _LIMIT_ALONE)
        if choice:
            density = dependent(rules, labels[used], weights[used], _seed(rng))
        else:
            density = independent(rules, model, labels, weights)

        self.dependence_ = choice is not None
        self.classes_ = label_classes(len(shares))
        self.constraint_ = None if self.constraint is None else Constraint(rules)
        self.circuits_ = [Circuit(member, list(rules.features)) for member in density.members]
        self.weights_ = density.weights
        self._labels = {
            "dtype": target.dtype.name,
            "columns": columns,
            "frequencies": shares,
            "limit": limit,
            "sizes": np.unique(labels[used].sum(axis=1)),
            "calibration": calibration._asdict(),
        }

    def _choose(
        self,
        X: Any,
        labels: np.ndarray,
        weights: np.ndarray,
        params: dict[str, Any],
        rules: RuleSet,
        model: MaxEnt,
        rng: np.random.Generator,
    ) -> tuple[Calibration, float] | None:
        """The calibration and the limit on log-odds for a density; None if the rules do better."""
        (X,) = indexable(X)
        estimator = self._classifier()
        rows = rng.permutation(np.flatnonzero(weights))
        n_wanted = max(_MAX_HELD_CELLS // labels.shape[1], _MIN_ROWS)
        splits = []
        log_odds = []
        for held in np.array_split(rows, _N_FOLDS):
            if not len(held := np.sort(held[:n_wanted])):
                break
            seen = np.setdiff1d(rows, held)
            n_wanted = n_wanted - len(held)
            X_seen = _safe_split(estimator, X, None, seen)[0]
            X_held = _safe_split(estimator, X, None, held, seen)[0]
            own_params = _check_method_params(X, params, seen)
            fitted = fit_classifiers(estimator, X_seen, labels[seen], self.n_jobs, own_params)
            shares = frequencies(labels[seen], weights[seen])
            splits.append((seen, held, shares))
            log_odds.append(logit(probabilities(*fitted, X_held, shares)))

        # The 0 of a forest means a little less than one vote, and not "impossible".
        surest = np.nan_to_num(np.abs(np.vstack(log_odds)), posinf=0).max()
        limit = float(np.clip(surest + 1, _LEAST_LIMIT, _LIMIT_WITH_DENSITY))
        alone = []
        together = []
        for (seen, held, shares), held_log_odds in zip(splits, log_odds, strict=True):
            held_out = _suggested(held_log_odds, shares, limit), labels[held], weights[held]
            alone.append(Fold(independent(rules, model, labels[seen], weights[seen]), *held_out))
            density = dependent(rules, labels[seen], weights[seen], _seed(rng))
            together.append(Fold(density, *held_out))
        shared, score = temper(together)
        return (refine(together, shared), limit) if score > temper(alone)[1] else None

    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute the exact probability of each label being 1, or of each class.

        A label that implies another, as a child does its parent, is never the likelier.

        Parameters
        ----------
        X : whatever the classifier takes
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_labels) or (n_samples, n_classes)
        """
        check_is_fitted(self, "estimators_")
        if not self._labels:
            return self.estimators_[0].predict_proba(X)
        graph = weighted_of(self.circuits_[0]).graph
        return without_rounding_errors(self._ask(marginals, X), graph)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable valid set of labels, or the class.

        The set has as many labels as some training row had. Without `dependence_` it is the
        optimum among those. With it, that is NP-hard to find, and the result is the best of
        several candidates.

        Parameters
        ----------
        X : whatever the classifier takes
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_labels) or (n_samples,)
        """
        check_is_fitted(self, "estimators_")
        if not self._labels:
            return self.estimators_[0].predict(X)
        return self._ask(self._of_known_size(), X).astype(self._labels["dtype"])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the share of the rows whose labels are all right.

        Parameters
        ----------
        X : whatever the classifier takes
            The rows.
        y : array-like of shape (n_samples, n_labels) or (n_samples,)
            Their true labels or classes.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        float
        """
        if not is_multilabel(y):
            return super().score(X, y, sample_weight)
        predicted = self.predict(X)
        return share_right(y, predicted, check_weights(sample_weight, len(predicted)))

    def _of_known_size(self) -> Callable:
        """A query for the likeliest sets of the sizes that training had."""
        sizes = self._labels["sizes"]
        n_labels = len(self._labels["frequencies"])
        narrowed: dict[tuple, Mixture] = {}

        def query(density: Mixture, evidence: np.ndarray, first_row: int) -> np.ndarray:
            best = most_probable(density, evidence, first_row)
            # A circuit grows with the sizes that it must count to, so only those that come up go.
            rules: set[str] = set()
            while sizes is not None and (rows := ~np.isin(best.sum(axis=1), sizes)).any():
                rules |= {
                    size_rule(size, sizes, n_labels) for size in np.unique(best[rows].sum(axis=1))
                }
                if (key := tuple(sorted(rules))) not in narrowed:
                    narrowed[key] = conjoin(
                        density, compile_event(list(key), default_names(n_labels))
                    )
                best[rows] = most_probable(narrowed[key], evidence[rows])
            return best

        return query

    def _ask(self, query: Callable, X: Any) -> np.ndarray:
        """`query` on the density, with the classifier's answers for `X` as evidence."""
        state = self._labels
        shares = self._labels["frequencies"]
        chances = probabilities(self.estimators_, state["columns"], X, shares)
        density = Mixture([*map(weighted_of, self.circuits_)], self.weights_)
        calibration = Calibration(**state["calibration"])
        size = block_size(len(shares))
        answers = []
        for first in range(0, len(chances), size):
            suggested = _suggested(logit(chances[first : first + size]), shares, state["limit"])
            answers.append(query(density, as_evidence(calibration.apply(suggested)), first))
        return np.concatenate(answers)

    def _classifier(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        default = LogisticRegression(max_iter=1000)
        is_routing = get_config()["enable_metadata_routing"]
        return default.set_fit_request(sample_weight=True) if is_routing else default

    def get_metadata_routing(self) -> MetadataRouter:
        """Tell scikit-learn that metadata of `fit` may go on to the classifier.

        Returns
        -------
        MetadataRouter
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=self._classifier(), method_mapping=mapping)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = get_tags(self._classifier())
        tags.input_tags = inner.input_tags
        tags.classifier_tags.multi_label = True
        if inner.classifier_tags:
            tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
        return tags


def _suggested(log_odds: np.ndarray, shares: np.ndarray, limit: float) -> np.ndarray:
    """What a classifier's `log_odds` add to those of the labels' frequencies."""
    return log_odds.clip(-limit, limit) - logit(shares)


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _valid_labels(target: np.ndarray, rules: RuleSet, weights: np.ndarray) -> np.ndarray:
    """The labels as cells, if all are observed and every row that counts obeys the rules."""
    if len(empty := np.argwhere(np.isnan(target))):
        raise ValueError(
            f"Label {rules.features[empty[0, 1]]!r} is missing in row {empty[0, 0]}, but the "
            "classifier needs every label. Drop such rows, or fill them with CircuitImputer."
        )
    labels = np.ascontiguousarray(target, np.int8)
    if len(broken := np.flatnonzero(~rules.allows(labels) & (weights > 0))):
        raise ValueError(
            f"The labels of {len(broken):,} of {len(labels):,} rows break the constraint: row "
            f"{broken[0]} (by position, from 0) breaks {rules.broken_rule(labels[broken[0]])}. "
            "Correct or drop them; in a hierarchy, give each row the ancestors of its labels."
        )
    return labels
