"""Columns in which an empty cell may not apply, or may not have been answered."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skpsdd import CircuitClassifier, CircuitImputer, TableDensity

pytestmark = pytest.mark.filterwarnings("error")
RULES = ['smokes == "no" <-> empty(daily)', "age < 18 -> empty(job)", "age >= 0"]


def density(rules=RULES, empty="by_rules"):
    return TableDensity(n_estimators=3, constraint=rules, empty=empty, random_state=0)


@pytest.fixture(scope="module")
def survey():
    rng, n = np.random.default_rng(0), 2000
    age, smokes = rng.integers(10, 70, n), rng.choice(["no", "yes"], n, p=[0.6, 0.4])
    daily = np.where(smokes == "yes", age // 10 + rng.integers(3, size=n), np.nan)
    job = np.where((age >= 18) & (rng.random(n) < 0.8), rng.choice(["a", "b"], n), None)
    truth = pd.DataFrame({"age": age, "smokes": smokes, "daily": daily, "job": job})
    return truth, truth.assign(daily=truth.daily.mask(rng.random(n) < age / 80))


def test_unanswered_cells_bias_nothing(survey):
    truth, X = survey
    model = density().fit(X)
    assert model.probability('smokes == "yes"') == pytest.approx(0.4, abs=0.03)
    assert model.probability("empty(daily)", given='smokes == "yes"') == 0
    assert model.expectation("daily") == pytest.approx(truth.daily.mean(), abs=0.1)
    assert model.probability("empty(job)", given="age >= 18") == pytest.approx(0.2, abs=0.03)
    assert not model.violations(X).any(axis=None)


def test_an_unanswered_cell_is_summed_out(survey):
    model = pickle.loads(pickle.dumps(density().fit(survey[1])))
    row = pd.DataFrame({"age": [40], "smokes": "yes", "daily": np.nan, "job": "a"})
    expected = model.probability({"age": 40, "smokes": "yes", "job": "a"})
    assert np.exp(model.score(row)) == pytest.approx(expected)


@pytest.mark.parametrize("repair", [False, True])
@pytest.mark.parametrize("strategy", ["most_probable", "mean", "sample"])
def test_only_the_cells_that_apply_are_filled(survey, strategy, repair):
    X = survey[1]
    filled = CircuitImputer(density(), strategy=strategy, repair=repair).fit_transform(X)
    assert filled.drop(columns="daily").equals(X.drop(columns="daily"))
    assert filled.daily.isna().equals(X.smokes == "no")


def test_a_repair_elsewhere_leaves_the_meaning_of_blanks(survey):
    rows = pd.DataFrame({"age": -40, "smokes": ["yes", "no"], "daily": np.nan, "job": None})
    mended = CircuitImputer(density(), repair=True).fit(survey[1]).transform(rows)
    assert (mended.age >= 0).all() and mended.smokes.equals(rows.smokes)
    assert mended.daily.isna().tolist() == [False, True] and mended.job.isna().all()


def test_blanks_that_cannot_all_be_empty_stay_open():
    X = pl.DataFrame({"home": [1, None, 2, None] * 20, "work": [None, 3, 4, None] * 20})
    imputer = CircuitImputer(density("not (empty(home) and empty(work))"), strategy="sample")
    with pytest.warns(UserWarning, match="wholly empty rows"):
        filled = imputer.set_params(random_state=0).fit_transform(X).to_numpy().reshape(20, 4, 2)
    assert np.isnan(filled[:, 0, 1]).all() and np.isnan(filled[:, 1, 0]).all()
    assert {tuple(row) for row in np.isnan(filled[:, 3])} == {(0, 0), (0, 1), (1, 0)}


def test_a_classifier_takes_such_a_table(survey):
    X, y = survey[1], survey[0].age > 40
    assert CircuitClassifier(density()).fit(X, y).score(X, y) > 0.95


def test_errors_and_repairs_name_the_value(survey):
    truth, X = survey
    with pytest.raises(ValueError, match='(?s)breaks smokes.*empty="by_rules"'):
        density(empty="unknown").fit(X)
    with pytest.warns(UserWarning, match='other cells were changed.*empty="by_rules"'):
        CircuitImputer(density(empty="unknown"), repair=True).fit_transform(X)
    with pytest.raises(ValueError, match="breaks smokes") as error:
        density(empty="unknown").fit(truth.fillna({"daily": 1}))
    assert "by_rules" not in str(error.value)
