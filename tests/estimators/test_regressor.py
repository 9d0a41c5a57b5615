import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from skpsdd import (
    CircuitClassifier,
    CircuitImputer,
    CircuitRegressor,
    SamplePSDDEnsemble,
    TableDensity,
)
from skpsdd.exceptions import DataWarning

from conformance import assert_passes_checks
from oracle import all_rows


def flats(n, seed=0):
    """The rent has the deviation 1, around a mean that five numbers and a category add to."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 5)).round(2)).add_prefix("x")
    mean = 0.5 * X.sum(axis=1)
    X["town"] = rng.choice(["Bern", "Graz"], n)
    mean += X.town == "Bern"
    return X, (mean + rng.normal(size=n)).round(2).rename("rent"), mean


@pytest.fixture(scope="module")
def fitted():
    return CircuitRegressor(random_state=0).fit(*flats(2000)[:2])


def test_check_estimator():
    assert_passes_checks(CircuitRegressor(TableDensity(n_estimators=1), random_state=0), 50)


def test_the_mean_and_the_quantiles_are_those_of_the_known_distribution(fitted):
    X, _, mean = flats(400, 1)
    assert np.std(fitted.predict(X) - mean) < 0.25
    found = fitted.predict(X, quantiles=[0.05, 0.5, 0.95])
    levels = stats.norm.cdf(found, mean.to_numpy()[:, None]).mean(axis=0)
    assert levels == pytest.approx([0.05, 0.5, 0.95], abs=0.025)
    assert np.array_equal(fitted.predict(X, quantiles=0.5), found[:, 1])
    with pytest.raises(ValueError, match="levels from 0 to 1"):
        fitted.predict(X, quantiles=[5, 95])


def test_holes_widen_the_interval(fitted):
    X, y, _ = flats(600, 1)
    low, high = fitted.predict(X.assign(x0=np.nan, x1=np.nan, x2=np.nan), [0.05, 0.95]).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.05)


def test_evidence_far_beyond_training_is_named(fitted):
    with pytest.warns(DataWarning, match="1 row, such as row 2, 'x3' lies far beyond"):
        fitted.predict(flats(3)[0].assign(x3=[0, 1, 40]))


def test_a_rule_may_name_the_target():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.integers(100, 1000, 600), "fee": rng.integers(50, size=600)})
    loan = (X.price * rng.random(600)).round().rename("loan")
    model = CircuitRegressor(TableDensity(constraint="0 <= loan <= price"), random_state=0)
    found = model.fit(X, loan).predict(X[:100], [0, 0.5, 1])
    assert (found >= 0).all() and (X.price[:100].to_numpy() >= found.T).all()
    assert np.mean(found[:, 1] / X.price[:100]) == pytest.approx(0.5, abs=0.06)
    model.set_params(estimator__constraint="y == x0 + x1").fit(X.to_numpy(), X.sum(axis=1))
    assert model.predict([[500, 7]]).tolist() == [507]


def test_blanks_that_tell_about_the_target_are_used():
    X, y, _ = flats(600)
    withheld = X.assign(x0=X.x0.mask(y > 2), x1=X.x1.mask(X.index % 5 == 0))
    model = CircuitRegressor(random_state=0).fit(withheld, y)
    assert model.estimator_.empty == [0] and model.predict(withheld[y > 2]).mean() > 2


@pytest.mark.parametrize("library", [pl.from_pandas, pa.Table.from_pandas])
def test_every_library_and_any_n_jobs_give_the_same(library):
    X, y, _ = flats(200)
    expected = CircuitRegressor(random_state=0).fit(X, y).predict(X)
    model = CircuitRegressor(random_state=0).fit(library(X), y.to_numpy()).set_params(n_jobs=2)
    assert model.predict(library(X)) == pytest.approx(expected)


def test_a_grid_search_prefers_dependence():
    search = GridSearchCV(
        CircuitRegressor(TableDensity(), random_state=0), {"estimator__k": [1, 64]}, cv=2
    )
    assert search.fit(*flats(400)[:2]).best_params_ == {"estimator__k": 64}


def test_one_saved_density_imputes_and_predicts_any_column(fitted):
    density = pickle.loads(pickle.dumps(fitted.estimator_))
    before, frozen = pickle.dumps(density), FrozenEstimator(density)
    X, y, _ = flats(300, 1)
    shuffled = X[X.columns[::-1]]
    regressor = CircuitRegressor(frozen).fit(shuffled, y)
    assert np.array_equal(regressor.predict(shuffled), fitted.predict(X))
    filled = CircuitImputer(frozen, strategy="mean").fit_transform(X.assign(rent=np.nan))
    assert filled.rent.to_numpy() == pytest.approx(fitted.predict(X), abs=0.02)
    others = X.drop(columns="town").assign(rent=y)
    classifier = CircuitClassifier(frozen).fit(others, X.town)
    assert (
        classifier.classes_.tolist() == ["Bern", "Graz"] and classifier.score(others, X.town) > 0.6
    )
    assert pickle.dumps(density) == before
    with pytest.raises(ValueError, match="must be numbers, but holds categories"):
        CircuitRegressor(frozen).fit(others, y.rename("town"))
    with pytest.raises(ValueError, match="X must have all but the target"):
        CircuitRegressor(frozen).fit(X[["x0"]], y.to_numpy())
    with pytest.raises(ValueError, match="classes that the frozen density lacks"):
        CircuitClassifier(frozen).fit(others, X.town.replace("Graz", "Lyon"))


def test_a_frozen_density_of_bits():
    rows = all_rows(2)[[0, 1, 2, 3] * 20] @ [[1, 0, 1, 0], [0, 1, 0, 1]]
    frozen = FrozenEstimator(SamplePSDDEnsemble(n_estimators=2, random_state=0).fit(rows))
    classifier = CircuitClassifier(frozen).fit(rows[:, :2], rows[:, 2:])
    assert classifier.predict([[1, 0]]).tolist() == [[1, 0]]
    assert CircuitImputer(frozen).fit_transform([[0, 1, np.nan, np.nan]]).tolist() == [[0, 1, 0, 1]]
    with pytest.raises(TypeError, match="needs a TableDensity"):
        CircuitRegressor(frozen).fit(rows[:, :3], rows[:, 3])
