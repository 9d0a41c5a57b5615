import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import skops.io
from dd import autoref
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import BernoulliNB
from sklearn.utils import estimator_checks

from skpsdd import (
    ChowLiuTree,
    CircuitClassifier,
    Constraint,
    FullyFactorized,
    SamplePSDDEnsemble,
    TableDensity,
)
from skpsdd.estimators import wrapping

from oracle import agrees, all_rows, hide, joint, random_task


def small(constraint=None, **options):
    return SamplePSDDEnsemble(n_estimators=3, constraint=constraint, random_state=0, **options)


@pytest.fixture
def tagged():
    """Features of which a or b is set, and labels with child -> parent."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(all_rows(3)[2:], 200), columns=["a", "b", "c"])
    return X, pd.DataFrame({"parent": X.a == 1, "my child": (X.a & X.c) == 1})


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(
    [CircuitClassifier(small()), CircuitClassifier(TableDensity(8, 1))]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_check_of_names():
    classifier = CircuitClassifier(FullyFactorized())
    estimator_checks.check_dataframe_column_names_consistency("CircuitClassifier", classifier)


def test_with_independent_columns_it_is_naive_bayes():
    rng = np.random.default_rng(0)
    X, y, weights = rng.random((80, 5)), rng.choice(["a", "b", "c"], 80), rng.integers(4, size=80)
    ours = CircuitClassifier(FullyFactorized(alpha=2, binarize=0.4)).fit(X, y, weights)
    theirs = BernoulliNB(binarize=0.4).fit(X, y, weights)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X))
    assert (ours.predict(X) == theirs.predict(X)).all()
    X[:, 0] = np.nan
    without = clone(theirs).fit(X[:, 1:], y, weights)
    assert ours.predict_log_proba(X) == pytest.approx(without.predict_log_proba(X[:, 1:]))


@pytest.mark.parametrize("seed", range(6))
def test_labels_against_enumeration(seed):
    rng, rows = np.random.default_rng(seed), all_rows(7)
    formula, truth, data = random_task(7, 300, rng)
    for label in range(3):
        formula = formula.replace(f"x{4 + label}", f"y{label}")
    X = hide(data[:, :4], 0.3, rng)
    model = CircuitClassifier(small(), constraint=formula).fit(X, data[:, 4:])
    p = joint(model.estimators_[0])
    assert ((p > 0) == truth).all()
    for row, chances, labels in zip(X, model.predict_proba(X), model.predict(X), strict=True):
        given = (p * agrees(rows[:, :4], row)).reshape(-1, 8).sum(axis=0)
        given /= given.sum()
        assert chances == pytest.approx(given @ all_rows(3))
        (chosen,) = given[agrees(all_rows(3), labels)]
        assert chosen > 0 and (given.max() < 0.501 or chosen == given.max())


def test_both_constraints_hold_however_they_are_given(tagged):
    X, Y = tagged
    manager = autoref.BDD()
    manager.declare("my child", "parent")
    function = ~manager.var("my child") | manager.var("parent")
    a, b, _, parent, child = all_rows(5).T == 1
    for own, rule in [
        ("a | b", "`my child` -> parent"),
        (['atleast(1, "*")', "c -> a | b"], ["`my child` -> parent"]),
        (Constraint.from_formula("x0 | x1", 3), function),
    ]:
        model = clone(CircuitClassifier(small(own), constraint=rule)).fit(X, Y)
        assert ((joint(model.estimators_[0]) > 0) == (a | b) & (parent | ~child)).all()
        np.testing.assert_array_equal(model.predict(X), Y.to_numpy(), strict=True)
        assert pickle.loads(pickle.dumps(model)).score(X, Y) == 1


def test_a_threshold_leaves_labels_alone_and_sparse_input_changes_nothing(tagged):
    X, Y = (frame.to_numpy(int) for frame in tagged)
    X = hide(X, 0.1, np.random.default_rng(0))
    for y in (Y, Y.sum(axis=1)):
        expected = CircuitClassifier(small()).fit(X, y).predict_proba(X)
        scaled = sparse.csr_array(9 * X)
        model = CircuitClassifier(small(binarize=5))
        model.fit(scaled, sparse.csr_array(y) if y.ndim == 2 else y)
        assert model.predict_proba(scaled) == pytest.approx(expected)


def test_other_values_warn_once_and_a_constraint_refuses_them(tagged):
    X, Y = tagged
    with pytest.warns(DataConversionWarning, match="'a' has 2") as caught:
        CircuitClassifier(small()).fit(2 * X, Y.sum(axis=1))
    assert len(caught) == 1
    with pytest.raises(ValueError, match="non-binary"):
        CircuitClassifier(small(), constraint="`my child` -> parent").fit(2 * X, Y)


def test_dropped_and_weightless_rows_do_not_count():
    X, y = [[1, 0], [0, 0], [0, 1], [1, 1]], ["a", "a", "b", "c"]
    model = CircuitClassifier(small("x0 | x1", on_violation="drop"))
    with pytest.warns(UserWarning, match="row 1 breaks"):
        model.fit(X, y, sample_weight=[1, 5, 3, 0])
    assert model.classes_.tolist() == ["a", "b"] and model.class_prior_.tolist() == [0.25, 0.75]


@pytest.mark.parametrize("multilabel", [False, True])
def test_errors_name_the_row_and_keep_the_model(tagged, multilabel):
    X, Y = tagged
    y = Y if multilabel else Y.parent
    model = CircuitClassifier(small(), constraint="a | b").fit(X, y)
    before, broken = model.predict_proba(X), X.copy()
    broken.iloc[17] = 0
    with pytest.raises(ValueError, match=r"row 17 breaks a \| b"):
        model.fit(broken, y)
    with pytest.raises(ValueError, match=r"(?s)row 17 breaks a \| b.*probability 0"):
        model.predict(broken)
    assert (model.predict_proba(X) == before).all()


@pytest.mark.parametrize("multilabel", [False, True])
def test_with_drop_a_row_that_breaks_the_constraint_gets_the_prior(tagged, multilabel):
    X, Y = tagged
    model = CircuitClassifier(small("a | b", on_violation="drop"))
    model.fit(X, Y if multilabel else Y.parent)
    rows = pd.DataFrame([[1, 0, 1], [0, 0, 1], [np.nan] * 3], columns=X.columns)
    with pytest.warns(UserWarning, match="(?s)row 1 breaks.*Nothing is inferred"):
        valid, broken, blank = model.predict_proba(rows)
    assert broken == pytest.approx(blank)
    assert valid == pytest.approx(model.predict_proba(rows[:1])[0])


def test_the_densities_know_the_names_of_features_and_labels(tagged):
    (density,) = CircuitClassifier(small(), constraint="parent -> a").fit(*tagged).estimators_
    assert density.probability("a", given="parent") == pytest.approx(1)
    assert density.constraint_.features == ["a", "b", "c", "parent", "my child"]


def test_bad_arguments(tagged):
    X, Y = tagged
    with pytest.raises(ValueError, match="ChowLiuTree cannot keep a constraint"):
        CircuitClassifier(ChowLiuTree(), constraint="parent | b").fit(X, Y)
    with pytest.raises(ValueError, match="Did you mean parent"):
        CircuitClassifier(constraint="parnt | b").fit(X, Y)
    with pytest.raises(ValueError, match="must hold 0 and 1, but label 0 has -1"):
        CircuitClassifier().fit(X, 2 * Y - 1)
    with pytest.raises(ValueError, match="'estimator' parameter"):
        CircuitClassifier(BernoulliNB()).fit(X, Y)


@pytest.mark.parametrize("multilabel", [False, True])
def test_cross_validation_and_saving(tagged, multilabel):
    X, Y = tagged
    y = Y if multilabel else Y.sum(axis=1).map({0: "none", 1: "one", 2: "both"})
    model = CircuitClassifier(small("a | b"))
    assert cross_val_score(model, X, y, cv=2, scoring="f1_macro").min() == 1
    saved = skops.io.dumps(model.fit(X, y))
    trusted = skops.io.get_untrusted_types(data=saved)
    assert all(name.count(".") == 1 for name in trusted)
    assert (skops.io.loads(saved, trusted=trusted).predict_proba(X) == model.predict_proba(X)).all()


def test_the_default_learns_what_naive_bayes_cannot():
    X = np.tile(all_rows(2), (50, 1))
    assert (
        CircuitClassifier(random_state=0).fit(X, X.sum(axis=1) % 2).score(X[:4], [0, 1, 1, 0]) == 1
    )


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision"])
def test_two_labels_are_not_taken_for_a_binary_target(tagged, scoring):
    model = CircuitClassifier(small())
    assert cross_val_score(model, *tagged, cv=2, scoring=scoring, error_score="raise").min() == 1


def test_a_class_without_a_valid_row_is_dropped():
    X, y = [[1, 0], [0, 0], [0, 1], [0, 0]], ["a", "b", "c", "c"]
    model = CircuitClassifier(small("x0 | x1", on_violation="drop"))
    with pytest.warns(UserWarning) as caught:
        assert model.fit(X, y).classes_.tolist() == ["a", "c"]
    rows, classes = (str(warning.message) for warning in caught)
    assert "2 of 4 rows break" in rows and "classes 'b'" in classes
    with pytest.raises(ValueError, match="(?s)2 of 2 rows.*No row is left"):
        model.fit([[0, 0], [0, 0]], ["a", "b"])


def test_nullable_and_missing_labels(tagged):
    X, Y = tagged
    model = CircuitClassifier(small())
    assert model.fit(X, Y.astype("boolean")).score(X, Y.astype("Int64")) == 1
    holed = Y.astype("boolean").mask(np.arange(400).reshape(200, 2) % 7 == 0)
    expected = model.fit(X, holed.astype(float)).predict_proba(X)
    for y in (holed, holed.to_numpy(), holed.to_numpy().tolist()):
        assert (model.fit(X, y).predict_proba(X) == expected).all()
        assert model.score(X, y) == 1 and (model.predict(X) == Y).all(axis=None)


@pytest.mark.parametrize("empty", [pd.NA, None, np.nan])
def test_a_missing_class_is_refused_with_its_row(empty):
    for y in (
        ["a", empty],
        [1, empty],
        pd.Series([1, empty], dtype="Int64"),
        np.ma.masked_equal([1, 2], 2),
    ):
        with pytest.raises(ValueError, match="empty value in row 1"):
            CircuitClassifier(small()).fit([[0], [1]], y)


def test_rare_labels_that_one_density_never_predicts_become_classes(monkeypatch):
    rng = np.random.default_rng(0)
    species = rng.integers(30, size=200)
    X, Y = all_rows(5)[species].repeat(2, axis=1), np.eye(31, dtype=np.uint8)[species]
    with pytest.warns(UserWarning, match="No label at all.*ConstrainedClassifier"):
        assert CircuitClassifier(FullyFactorized()).fit(X, Y).label_sets_ is None
    # A smaller default collapses on fewer labels, and so sooner.
    monkeypatch.setattr(wrapping, "SamplePSDDEnsemble", partial(SamplePSDDEnsemble, 1, 1))
    with pytest.warns(UserWarning, match="No label at all"):
        CircuitClassifier(constraint="y30 -> x0").fit(X, Y)
    model = CircuitClassifier(constraint="y30 -> y0").fit(X, Y)
    bayes = BernoulliNB(alpha=FullyFactorized().alpha / 2).fit(X, species)
    np.testing.assert_array_equal(
        model.predict(X), np.eye(31, dtype=np.uint8)[bayes.predict(X)], strict=True
    )
    assert model.predict_proba(X)[:, bayes.classes_] == pytest.approx(bayes.predict_proba(X))
    assert model.set_params(constraint=None).fit(X, Y[:, :3]).label_sets_ is None


@pytest.mark.filterwarnings("error")
def test_no_label_is_no_collapse_where_most_rows_have_none():
    Y = np.random.default_rng(0).random((200, 30)) < 0.02
    assert not CircuitClassifier(FullyFactorized()).fit(np.ones((200, 1)), Y).predict([[1]]).any()


@pytest.fixture
def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"job": rng.choice(["fixed", "none"], 300), "amount": rng.integers(1, 100, 300)}
    )
    return X, np.where((X.job == "none") & (X.amount > 50), "bad", "good")


def test_a_table_gets_bayes_rule_in_one_density(loans):
    X, y = loans
    model = CircuitClassifier(random_state=0).fit(X, y)
    assert model.score(X, y) > 0.9 and model.feature_names_in_.tolist() == ["job", "amount"]
    rows = pd.DataFrame({"job": ["none", "none", "new", None], "amount": [80, None, 3, None]})
    (density,) = model.estimators_
    joint = np.exp([density.score_samples(rows.assign(y=number)) for number in (0, 1)]).T
    chances = pickle.loads(pickle.dumps(model)).predict_proba(rows)
    assert chances == pytest.approx(joint / joint.sum(axis=1, keepdims=True), abs=0.01)
    assert chances[1, 0] == pytest.approx(np.mean(y[X.job == "none"] == "bad"), abs=0.05)
    assert chances[3] == pytest.approx(model.class_prior_, abs=0.01)


def test_the_default_keeps_bits_for_sparse_input_and_for_labels(tagged):
    X, Y = (frame.to_numpy(int)[:20] for frame in tagged)
    for table, y in [(sparse.csr_array(2 * X), Y[:, 0]), (2 * X, Y)]:
        with pytest.warns(DataConversionWarning):
            model = CircuitClassifier(random_state=0).fit(table, y)
        assert isinstance(model.estimators_[0], SamplePSDDEnsemble)
    with pytest.raises(ValueError, match="use ConstrainedClassifier"):
        CircuitClassifier(TableDensity()).fit(X, Y)


def test_rules_over_a_table(loans):
    X, y = loans
    density = TableDensity(8, 1, constraint="amount > 0", random_state=0)
    model = CircuitClassifier(density, constraint=["amount < 100"]).fit(X, y)
    for amount, rule in [(0, "amount > 0"), (100, "amount < 100")]:
        with pytest.raises(ValueError, match=f"(?s)row 0.*{rule}.*probability 0"):
            model.predict(X.assign(amount=amount))
    X.loc[0, "amount"], y[0] = 0, "odd"
    with pytest.warns(UserWarning) as caught:
        model.set_params(estimator__on_violation="drop").fit(X, y)
    assert "classes 'odd'" in str(caught[-1].message) and list(model.classes_) == ["bad", "good"]
    with pytest.warns(UserWarning, match="Nothing is inferred"):
        assert model.predict_proba(X[:2])[0] == pytest.approx(model.class_prior_, abs=0.01)
