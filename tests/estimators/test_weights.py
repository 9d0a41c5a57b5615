"""Weights are counts where they can be, and elsewhere only say whom a row stands for."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from skpsdd import (
    ChowLiuTree,
    CircuitClassifier,
    ConstrainedClassifier,
    LearnPSDD,
    LearnSPN,
    SamplePSDDEnsemble,
    Strudel,
    TableDensity,
    WMIRegressor,
)
from skpsdd.data.rows import Rows
from skpsdd.exceptions import WeightWarning

from oracle import all_rows

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(0)
NUMBERS = pd.DataFrame(rng.normal(size=(800, 3)), columns=list("xyz")).eval("y = y + x")
BITS = (rng.random((800, 30)) < np.where(rng.random((800, 1)) < 0.5, 0.3, 0.7)).astype(int)
CASES = [
    (TableDensity(n_estimators=2, random_state=0), NUMBERS.to_numpy()),
    (SamplePSDDEnsemble(n_estimators=4, random_state=0), BITS),
    (ChowLiuTree(), BITS),
]
each = pytest.mark.parametrize(("estimator", "X"), CASES, ids=["table", "ensemble", "tree"])
SURVEY = rng.uniform(200, 2000, 200)


def held_out(estimator, X, rows=slice(200), weights=None):
    return estimator.fit(X[rows], sample_weight=weights).score(X[400:])


@each
@pytest.mark.parametrize(
    "weights",
    [np.full(200, 50), np.full(200, 2), np.full(200, 0.15), SURVEY.round(), SURVEY / SURVEY.sum()],
    ids=["fifty", "two", "small", "whole", "shares"],
)
def test_survey_weights_give_about_the_model_of_the_rows(estimator, X, weights):
    assert held_out(estimator, X, weights=weights) > held_out(estimator, X) - 0.3


@pytest.mark.parametrize(
    "estimator", [LearnSPN(random_state=0), Strudel(2, random_state=0), LearnPSDD(random_state=0)]
)
def test_the_scale_of_survey_weights_does_not_matter(estimator):
    scores = [held_out(estimator, BITS, weights=SURVEY * unit) for unit in (2.0**-20, 1)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-9)


@each
def test_old_rows_that_are_weighed_down_leave_the_new_ones_their_worth(estimator, X):
    weights = 0.98 ** np.arange(400) / 100
    assert held_out(estimator, X, slice(400), weights) > held_out(estimator, X, slice(80)) - 0.3


@each
def test_a_table_that_was_copied_gives_the_model_of_the_table(estimator, X):
    copied = held_out(estimator, X, np.repeat(range(200), 3))
    assert copied == pytest.approx(held_out(estimator, X), abs=1e-6)


@each
def test_rows_that_a_join_repeated_are_not_learnt_by_heart(estimator, X):
    rows = np.repeat(range(200), np.random.default_rng(0).integers(2, 9, 200))
    assert held_out(estimator, X, rows) > held_out(estimator, X) - 0.4


def test_a_price_list_may_be_copies_or_not():
    rng = np.random.default_rng(0)
    item = rng.integers(60, size=900)
    orders = pd.DataFrame({"item": item.astype(str), "price": rng.gamma(3, 20, 60).round(2)[item]})
    with pytest.warns(WeightWarning, match="900 rows are taken for copies of 60.*categorical"):
        TableDensity(n_estimators=2).fit(orders)
    model = TableDensity(n_estimators=2, categorical=["price"]).fit(orders)
    assert model.score(orders) == pytest.approx(-np.log(60), abs=0.1)


def test_no_fold_divides_a_heavy_observation():
    rows = Rows(2, *(np.zeros((50, n), np.uint64) for n in (1, 0)), *np.full((2, 50), 7.5))
    for training, held in rows.folds(5, np.random.default_rng(0)):
        assert len(training) + len(held) == 50 and set(held.weights) == {7.5}


@pytest.mark.parametrize("X", [NUMBERS, BITS], ids=["table", "bits"])
def test_a_booster_gives_its_first_classifier_all_the_evidence(X):
    y = np.asarray(X)[:, :3].sum(axis=1) > 1
    classifier = CircuitClassifier(random_state=0)
    boosted = AdaBoostClassifier(classifier, n_estimators=2, random_state=0).fit(X[:200], y[:200])
    first, plain = boosted.estimators_[0], classifier.fit(np.asarray(X[:200]), y[:200])
    losses = [log_loss(y[400:], m.predict_proba(np.asarray(X[400:]))) for m in (first, plain)]
    assert losses[0] == pytest.approx(losses[1], abs=0.05)


def test_the_density_of_labels_ignores_the_scale_of_survey_weights():
    model = ConstrainedClassifier(LogisticRegression(), dependence=True, random_state=0)
    sizes = [
        model.fit(NUMBERS[:200], BITS[:200, :6], sample_weight=SURVEY * unit).weights_
        for unit in (2.0**-10, 1)
    ]
    assert sizes[0] == pytest.approx(sizes[1])


def test_standard_errors_under_survey_weights_are_those_of_a_weighted_mean():
    model = WMIRegressor("m", parameters={"m": 0})
    errors = [
        model.fit(NUMBERS[:200], NUMBERS.z[:200], sample_weight=weights).standard_errors_["m"]
        for weights in (SURVEY, SURVEY.round(), SURVEY / SURVEY.sum())
    ]
    assert errors == pytest.approx([np.sqrt(SURVEY @ SURVEY) / SURVEY.sum()] * 3, rel=0.12)


@pytest.mark.parametrize(
    "estimator", [TableDensity(n_estimators=2, random_state=0), ChowLiuTree()], ids=repr
)
def test_true_counts_equal_repeated_rows(estimator):
    rng = np.random.default_rng(1)
    one_hot = np.eye(40)[rng.integers(40, size=2000)]
    repeated = estimator.fit(one_hot).score(one_hot)
    counted = estimator.fit(np.eye(40), sample_weight=one_hot.sum(axis=0)).score(one_hot)
    assert counted == pytest.approx(repeated)
    counts = rng.integers(5, 90, 64)
    assert estimator.fit(all_rows(6), sample_weight=counts).score(all_rows(6)) > -4.5


def test_weights_with_a_mean_of_one_cost_little():
    weights, model = np.random.default_rng(1).lognormal(0, 0.5, 400), TableDensity(random_state=0)
    plain = model.fit(NUMBERS[:400]).score(NUMBERS[400:])
    model.fit(NUMBERS[:400], sample_weight=weights / weights.mean())
    assert model.score(NUMBERS[400:]) > plain - 0.2


@pytest.mark.parametrize("changed", [slice(1), slice(None)])
def test_a_fraction_in_the_weights_changes_little(changed):
    X = np.array([[3.17], [12.5], [40.01], [41.9], [77.77], [250.3]])
    weights, model = np.full(6, 100.0), TableDensity(random_state=0)
    whole = model.fit(X, sample_weight=weights).score(X)
    weights[changed] += 0.5
    assert model.fit(X, sample_weight=weights).score(X) == pytest.approx(whole, abs=0.01)
