"""Fits and imputations on rows from a known distribution, where other cells cause the holes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skpsdd import (
    ChowLiuTree,
    CircuitClassifier,
    CircuitImputer,
    FullyFactorized,
    LearnPSDD,
    LearnSPN,
    SamplePSDDEnsemble,
    Strudel,
    TableDensity,
)

N = 5000


def answers(n_others=0, seed=0):
    """b follows a and c follows b. Both are mostly hidden where a is 1, and no row is complete."""
    rng = np.random.default_rng(seed)
    a = rng.random(N) < 0.5
    b = rng.random(N) < np.where(a, 0.9, 0.1)
    c = b & (rng.random(N) < 0.95)
    X = np.c_[a, b, c, rng.random((N, n_others)) < 0.3].astype(float)
    X[rng.random(N) < np.where(a, 0.85, 0.1), 1:3] = np.nan
    if n_others:
        X[np.arange(N), 3 + rng.integers(n_others, size=N)] = np.nan
    return X, np.nanmean(X[a, 1])


def hidden_where_high(values, cause, rng, steepness=2):
    return np.where(rng.random(len(cause)) < stats.logistic.cdf(steepness * cause), np.nan, values)


def drawn(X, seed=0, **options):
    imputer = CircuitImputer(TableDensity(**options), strategy="sample", random_state=seed)
    return imputer.fit_transform(X)


@pytest.mark.parametrize("n_others", [0, 20])
@pytest.mark.parametrize("rule", [None, "x2 <= x1"])
def test_a_table_of_answers(n_others, rule):
    X, expected = answers(n_others)
    model = TableDensity(constraint=rule, random_state=0).fit(X)
    assert model.probability("x1 == 1", given="x0 == 1") == pytest.approx(expected, abs=0.03)
    assert model.probability("x2 == 1", given="x1 == 1") == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize(
    "estimator",
    [
        SamplePSDDEnsemble(n_estimators=12, random_state=0),
        SamplePSDDEnsemble(n_estimators=12, constraint="x2 -> x1", random_state=0),
        ChowLiuTree(),
        LearnSPN(random_state=0),
        LearnPSDD(random_state=0),
        Strudel(random_state=0),
    ],
    ids=repr,
)
def test_answers_as_bits(estimator):
    X, expected = answers(n_others=40)
    assert estimator.fit(X).probability("x1", given="x0") == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(
    "curve", [lambda x: x, np.abs, lambda x: 2.0 * (x > 0.5)], ids=["line", "valley", "step"]
)
def test_numbers_that_are_hidden_together(curve):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, N)
    y = curve(x) + rng.normal(0, 0.5, N)
    holes = hidden_where_high(y, x, rng, 1)
    filled = drawn(pd.DataFrame({"x": x, "y": holes, "twin": holes + rng.normal(0, 0.05, N)}))
    for name in ("y", "twin"):
        assert filled[name].mean() == pytest.approx(y.mean(), abs=0.05)
        assert filled[name][x > 1].mean() == pytest.approx(y[x > 1].mean(), abs=0.15)
    assert filled.y.corr(filled.twin) > 0.9


def test_a_frequent_value_and_many_categories_keep_their_shares():
    rng = np.random.default_rng(0)
    region = rng.integers(12, size=N)
    gain = np.where(rng.random(N) < 0.9 - 0.6 * (region % 2), 0, rng.gamma(2, 50, N).round())
    shop = np.where(rng.random(N) < 0.8, region, rng.integers(12, size=N))
    truth = pd.DataFrame({"region": region.astype(str), "gain": gain, "shop": shop.astype(str)})
    holes = truth.copy()
    for name in ("gain", "shop"):
        holes[name] = holes[name].mask(rng.random(N) < np.where(region % 2, 0.8, 0.1))
    filled = drawn(holes)
    assert (filled.gain == 0).mean() == pytest.approx((gain == 0).mean(), abs=0.03)
    assert (filled.shop == filled.region).mean() == pytest.approx((shop == region).mean(), abs=0.04)


@pytest.mark.parametrize("missing", [(0.8, 0.1), (0, 0)])
def test_a_classifier_on_a_table(missing):
    rng = np.random.default_rng(0)
    y, a = rng.random((2, N)) < 0.5
    b = rng.random(N) < np.where(a == y, 0.9, 0.1)
    X = pd.DataFrame({"a": a, "b": np.where(rng.random(N) < np.where(a, *missing), np.nan, b)})
    model = CircuitClassifier(TableDensity(), random_state=0).fit(X, y)
    cases = pd.DataFrame({"a": [True, True, False, False], "b": [1.0, 0, 1, 0]})
    assert model.predict_proba(cases)[:, 1] == pytest.approx([0.9, 0.1, 0.1, 0.9], abs=0.05)


@pytest.mark.parametrize("estimator", [TableDensity(), FullyFactorized()], ids=repr)
@pytest.mark.parametrize("n_holes", [0, 900])
def test_fits_for_multiple_imputation_spread_as_the_posterior_does(estimator, n_holes):
    X = np.r_[np.ones(30), np.zeros(70), np.full(n_holes, np.nan)][:, None]
    imputers = (CircuitImputer(estimator, strategy="sample", random_state=s) for s in range(60))
    shares = [np.exp(imputer.fit(X).estimator_.score([[1.0]])) for imputer in imputers]
    assert np.mean(shares) == pytest.approx(0.3, abs=0.02)
    assert np.std(shares) == pytest.approx(stats.beta(30, 70).std(), rel=0.25)


@pytest.mark.parametrize("estimator", [TableDensity(), FullyFactorized()], ids=repr)
@pytest.mark.parametrize("size", [1, 5])
def test_equal_rows_get_independent_draws_in_separate_calls(estimator, size):
    X, rows = np.tile([[0.0, 0], [0, 1], [1, 0], [1, 1]], (250, 1)), [[1, np.nan]] * size

    def calls():
        state = np.random.RandomState(0)
        imputer = CircuitImputer(estimator, strategy="sample", random_state=state).fit(X)
        return np.array([imputer.transform(rows)[0, 1] for _ in range(100)])

    draws = calls()
    assert 0.3 < draws.mean() < 0.7
    assert 0.3 < np.mean(draws[1:] == draws[:-1]) < 0.7
    assert (calls() == draws).all()


def test_the_same_table_gets_the_same_draws():
    X = answers(n_others=5)[0][:100]
    for estimator in (TableDensity(), FullyFactorized()):
        imputer = CircuitImputer(estimator, strategy="sample", random_state=0)
        assert (imputer.fit_transform(X) == imputer.transform(X)).all()
