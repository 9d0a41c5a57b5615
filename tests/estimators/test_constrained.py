import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from skpsdd import ConstrainedClassifier

from conformance import assert_passes_checks
from oracle import all_rows, random_task

RULES = ["y1 -> y0", "y2 -> y0"]


class Echo(ClassifierMixin, BaseEstimator):
    """Its features are its probabilities."""

    def fit(self, X, y):
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X):
        return X


def given(chances, Y, constraint=None, **options):
    echo = FrozenEstimator(Echo().fit(chances, Y))
    model = ConstrainedClassifier(echo, constraint=constraint, random_state=0, **options)
    return model.fit(chances, Y)


def hierarchy(n=120):
    X = np.random.default_rng(0).normal(size=(n, 3))
    return X, ((X > 0) & (X[:, :1] > 0)).astype(np.uint8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("inner", [BernoulliNB(), DecisionTreeClassifier(random_state=0)], ids=repr)
def test_check_estimator(inner):
    assert_passes_checks(ConstrainedClassifier(inner), at_least=50)


@pytest.mark.parametrize("dependence", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_against_enumeration(seed, dependence):
    rng, rows = np.random.default_rng(seed), all_rows(6)
    formula, valid, Y = random_task(6, 80, rng)
    for label in range(6):
        formula = formula.replace(f"x{label}", f"y{label}")
    q = expit(3 * rng.normal(size=Y.shape))
    model = given(q, Y, formula, dependence=dependence)

    def product(chances):
        return np.where(rows, chances[..., None, :], 1 - chances[..., None, :]).prod(axis=-1)

    p = valid * product(q)
    if dependence:
        density = model.weights_ @ np.exp([c.score_samples(rows) for c in model.circuits_])
        assert density.sum() == pytest.approx(1) and ((density > 0) == valid).all()
        p *= density / product((Y.sum(axis=0) + 0.5) / 81)
    p /= p.sum(axis=1, keepdims=True)
    assert model.predict_proba(q) == pytest.approx(p @ rows)
    chosen = p[np.arange(80), model.predict(q).astype(int) @ 2 ** np.arange(6)[::-1]]
    best = chosen == p[:, np.isin(rows.sum(axis=1), Y.sum(axis=1))].max(axis=1)
    assert chosen.min() > 0 and (best.mean() > 0.9 if dependence else best.all())


@pytest.mark.parametrize("dependence", [False, True, "auto"])
def test_certainties_give_valid_rows_and_no_child_passes_its_parent(dependence):
    rng = np.random.default_rng(0)
    parent = np.array([rng.integers(child) for child in range(1, 30)])
    Y = (rng.random((60, 30)) < 0.8).astype(int)
    for child in range(1, 30):
        Y[:, child] &= Y[:, parent[child - 1]]
    rules = [f"y{child} -> y{own}" for child, own in enumerate(parent, 1)]
    model = given(expit(2 * Y + rng.normal(size=Y.shape)), Y, rules, dependence=dependence)
    q = rng.choice([0, 1e-300, 1e-17, 0.3, 0.7, 1 - 1e-16, 1], (500, 30))
    for answer in (model.predict(q), model.predict_proba(q)):
        assert (answer[:, 1:] <= answer[:, parent]).all() and 0 <= answer.min() < answer.max() <= 1


def test_auto_learns_that_labels_exclude_each_other():
    rng = np.random.default_rng(0)
    Y = np.eye(40, dtype=int)[rng.integers(40, size=900)]
    X = 2.5 * Y + rng.normal(size=Y.shape)
    q = expit(2.5 * X - 2.5**2 / 2 - np.log(39))  # Right for each label by itself.
    auto, alone = (given(q[:600], Y[:600], dependence=d) for d in ("auto", False))
    best = np.mean(X[600:].argmax(axis=1) == Y[600:].argmax(axis=1))
    assert auto.dependence_ and auto.score(q[600:], Y[600:]) > best - 0.04
    totals = [model.predict_proba(q[600:]).sum(axis=1) for model in (auto, alone)]
    assert totals[0].std() < totals[1].std() / 3


def test_auto_leaves_labels_alone_that_only_the_features_tie_together():
    rng = np.random.default_rng(0)
    q = expit(2 * rng.normal(size=(600, 1)) + rng.normal(size=(600, 6)))
    model = given(q, rng.random(q.shape) < q)
    assert not model.dependence_ and model.predict_proba(q) == pytest.approx(q)


def test_auto_is_not_fooled_by_a_classifier_that_learns_noise_by_heart():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(400, 4)), np.repeat(rng.random((400, 1)) < 0.2, 4, axis=1)
    model = ConstrainedClassifier(DecisionTreeClassifier(random_state=0), random_state=0)
    chances = model.fit(X[:300], Y[:300]).predict_proba(X[300:])
    assert chances.min() > 0.05 and chances.max() < 0.5


@pytest.mark.parametrize(
    ("inner", "n_fitted"),
    [
        (LogisticRegression(), 3),
        (MultiOutputClassifier(LogisticRegression()), 1),
        (OneVsRestClassifier(LogisticRegression()), 1),
    ],
    ids=repr,
)
def test_every_form_of_classifier_agrees_and_constant_labels_stay_so(inner, n_fitted):
    X, Y = hierarchy()
    alone = np.column_stack([LogisticRegression().fit(X, y).predict_proba(X)[:, 1] for y in Y.T])
    Y = np.c_[np.zeros(len(Y)), Y, np.ones(len(Y))]
    model = ConstrainedClassifier(inner, dependence=False).fit(X, Y)
    assert len(model.estimators_) == n_fitted
    assert model.predict_proba(X)[:, 1:4] == pytest.approx(alone)
    assert (model.predict(X)[:, [0, 4]] == [0, 1]).all()
    assert model.fit(X, Y[:, :2]).predict_proba(X)[:, 1] == pytest.approx(alone[:, 0])
    assert model.fit(X, Y[:, [0, 4]]).predict(X[:1]).tolist() == [[0, 1]]


def test_a_frozen_forest_is_not_fitted_again():
    X, Y = hierarchy()
    Y = np.c_[Y, np.ones(len(Y), int), np.zeros(len(Y), int)]
    forest = RandomForestClassifier(3, random_state=0).fit(X, Y)
    model = ConstrainedClassifier(FrozenEstimator(forest), dependence=False).fit(-X, Y)
    assert (model.predict(X) == forest.predict(X)).all()
    with pytest.raises(ValueError, match="gives 5 probabilities for a row, but y has 3"):
        model.set_params(dependence="auto").fit(X, Y[:, :3])


def test_hundreds_of_labels_in_bytes_keep_their_columns():
    Y = np.eye(300, dtype=np.uint8)
    X = sparse.csr_array(Y)
    inner = OneVsRestClassifier(DecisionTreeClassifier())
    predicted = ConstrainedClassifier(inner, dependence=False).fit(X, Y).predict(X)
    np.testing.assert_array_equal(predicted, Y, strict=True)


def test_texts_named_labels_and_a_nested_grid():
    texts = ["a goal in the match", "the match was slow", "a vote in the house"] * 12
    Y = pd.DataFrame([[1, 1], [1, 0], [0, 0]] * 12, columns=["sport", "foot ball"], dtype="Int8")
    inner = make_pipeline(CountVectorizer(), MultinomialNB())
    model = ConstrainedClassifier(inner, constraint="`foot ball` -> sport", random_state=0)
    search = GridSearchCV(model, {"estimator__multinomialnb__alpha": [1e9, 0.1]}, cv=2).fit(
        texts, Y
    )
    assert search.best_score_ == 1 and search.predict(["what a goal"]).tolist() == [[1, 1]]
    assert search.best_estimator_.constraint_.features == ["sport", "foot ball"]


@pytest.mark.parametrize("n_labels", [2, 3])
def test_multilabel_scorers(n_labels):
    X, Y = hierarchy()
    model = ConstrainedClassifier(constraint=RULES[0], dependence=False)
    scoring = ["roc_auc", "average_precision", "f1_micro", "accuracy"]
    scores = cross_validate(model, X, Y[:, :n_labels], cv=2, scoring=scoring, error_score="raise")
    assert all(scores[f"test_{name}"].min() > 0.6 for name in scoring)
    chances = cross_val_predict(model, X, Y[:, :n_labels], cv=2, method="predict_proba")
    assert chances.shape == (120, n_labels)


def test_the_same_model_at_any_n_jobs_from_any_container_and_after_saving():
    X, Y = hierarchy()
    model = ConstrainedClassifier(BernoulliNB(), constraint=RULES, random_state=0)
    expected = model.fit(X, Y).predict_proba(X)
    with joblib.parallel_config("threading"):
        twin = clone(model).set_params(n_jobs=2).fit(sparse.coo_array(X), sparse.csr_array(Y))
    saved = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert all(name.count(".") == 1 for name in trusted)
    for other in (twin, pickle.loads(pickle.dumps(model)), skops.io.loads(saved, trusted=trusted)):
        assert other.predict_proba(X) == pytest.approx(expected)


def test_weights_equal_repeated_rows():
    X, Y = hierarchy()
    counts = np.arange(120) % 3
    model = ConstrainedClassifier(BernoulliNB(), constraint=RULES, dependence=True, random_state=0)
    expected = model.fit(X.repeat(counts, 0), Y.repeat(counts, 0)).predict_proba(X)
    Y[0] = [0, 1, 1]  # It breaks the rules, but has no weight.
    assert model.fit(X, Y, sample_weight=counts).predict_proba(X) == pytest.approx(expected)
    assert model.set_params(dependence="auto").fit(X, Y, sample_weight=counts).score(X, Y) > 0.9


def test_a_single_target_is_left_to_the_classifier():
    X, Y = hierarchy()
    X, y = pd.DataFrame(X, columns=list("abc")), np.array(list("pqrs"))[Y.sum(axis=1)]
    model, inner = ConstrainedClassifier(BernoulliNB()).fit(X, y), BernoulliNB().fit(X, y)
    assert (model.predict_proba(X) == inner.predict_proba(X)).all()
    assert model.score(X, y) == inner.score(X, y) and list(model.feature_names_in_) == list("abc")


def test_bad_labels_are_named_and_leave_the_model():
    X, Y = hierarchy()
    model = ConstrainedClassifier(constraint=RULES, dependence=False).fit(X, Y)
    before = model.predict_proba(X)
    for row, message in [
        ([0, 0, 1], "row 7 .* breaks y2 -> y0"),
        ([1, np.nan, 0], "'y1' is missing in row 7"),
        ([2, 0, 0], "label 0 has 2 in row 7"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, np.r_[Y[:7], [row], Y[8:]])
    with pytest.raises(ValueError, match="needs several labels"):
        model.fit(X, Y[:, 0])
    assert (model.predict_proba(X) == before).all()


@pytest.mark.parametrize("dependence", [False, True])
def test_no_size_of_set_is_predicted_that_training_lacks(dependence):
    rng = np.random.default_rng(0)
    X, sizes = rng.normal(size=(300, 3)), rng.choice([2, 5], 300)
    Y = (rng.random((300, 10)).argsort(axis=1) < sizes[:, None]).astype(int)
    model = ConstrainedClassifier(dependence=dependence, random_state=0).fit(X, Y)
    predicted = model.predict(5 * X)
    assert set(predicted.sum(axis=1)) == {2, 5} or set(predicted.sum(axis=1)) == {2}
    if not dependence:
        world, chances = all_rows(10), model.predict_proba(5 * X)
        world = world[np.isin(world.sum(axis=1), (2, 5))]
        assert np.array_equal(
            predicted, world[(np.log(chances / (1 - chances)) @ world.T).argmax(axis=1)]
        )


@pytest.mark.parametrize("requested", [None, True, False])
def test_weights_are_routed(requested):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(90, 2)), rng.integers(1, 9, 90)
    Y = (X + rng.normal(size=X.shape) > 0).astype(int)
    with config_context(enable_metadata_routing=True):
        inner = (
            None
            if requested is None
            else LogisticRegression().set_fit_request(sample_weight=requested)
        )
        model = ConstrainedClassifier(inner, dependence=False).set_score_request(sample_weight=True)
        options = {
            "params": {"sample_weight": weights},
            "return_estimator": True,
            "return_indices": True,
        }
        result = cross_validate(model, X, Y, cv=2, error_score="raise", **options)
    train = result["indices"]["train"][0]
    expected = LogisticRegression().fit(
        X[train], Y[train, 0], None if requested is False else weights[train]
    )
    assert result["estimator"][0].estimators_[0].coef_ == pytest.approx(expected.coef_)


def test_classes_are_not_taken_for_labels_and_text_gets_advice():
    X, y = np.arange(30.0)[:, None], np.arange(30) % 3
    with pytest.raises(ValueError, match="predicts one class for a row"):
        ConstrainedClassifier(FrozenEstimator(LogisticRegression().fit(X, y))).fit(X, np.eye(3)[y])
    for text in (
        ["a/b", "a", "c"],
        [["a", "a/b"], ["a"], ["c"]],
        [["a", "b"], ["a", "c"], ["d", "e"]],
    ):
        with pytest.raises(ValueError, match="paths such as 'a/b'.*MultiLabelBinarizer"):
            ConstrainedClassifier(constraint="y1 -> y0").fit(X, text * 10)
