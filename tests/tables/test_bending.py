"""Soft rules and `condition` on tables, against enumeration and known distributions."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator

from skpsdd import (
    CircuitImputer,
    CircuitOutlierDetector,
    CircuitRegressor,
    TableDensity,
    check_rules,
)

pytestmark = pytest.mark.filterwarnings("ignore::skpsdd.exceptions.RuleViolationWarning")
SUM = "net + fee == gross"
RULES = [
    "a + b == t",
    "a <= b",
    'kind == "p" -> a > 0',
    'kind == "q" -> a + b != t',
    "(a == 1) + (b == 1) + (t == 1) <= 1",
    't <= 4 | kind in ["p", "r"]',
]
VALUES = [range(-9, 13), range(-9, 13), range(-12, 19), list("pqr")]
GRID = pd.DataFrame(itertools.product(*VALUES), columns=["a", "b", "t", "kind"])


def fitted(X, rules=None, **arguments):
    arguments = {"min_count": 1, "n_estimators": 3, "random_state": 0} | arguments
    return TableDensity(constraint=rules, **arguments).fit(X)


def breaks(X, rules):
    return check_rules(X, rules).any(axis=1).to_numpy()


def small_rows(rng, rules, n_rows=1500):
    grid = GRID[GRID.a.between(0, 3) & GRID.b.between(0, 3) & GRID.t.between(0, 6)]
    weights = np.prod(np.where(check_rules(grid, rules), 0.04, 1), axis=1)
    return grid.sample(n_rows, replace=True, weights=weights, random_state=rng, ignore_index=True)


def bills(rng, n_rows=1500, rate=0.2):
    """Only trade customers get a discount that the sum does not show."""
    X = pd.DataFrame({"net": rng.uniform(200, 900, n_rows), "fee": rng.uniform(5, 90, n_rows)})
    X = X.round(1).assign(trade=rng.random(n_rows) < 0.3)
    discount = X.trade * (rng.random(n_rows) < rate) * rng.uniform(10, 150, n_rows)
    return X.assign(gross=(X.net + X.fee - discount).round(1))


@pytest.fixture(scope="module")
def billing():
    X = bills(np.random.default_rng(0))
    return X, fitted(X, [f"mostly({SUM})", "fee < net"], n_estimators="auto")


@pytest.mark.parametrize("seed", range(6))
def test_soft_rules_give_one_distribution(seed):
    rng = np.random.default_rng(seed)
    rules = [RULES[seed], RULES[(seed + rng.integers(1, 3)) % 6]]
    X = small_rows(rng, rules)
    holed = X.mask(rng.random(X.shape) < 0.1 * (seed % 2)).convert_dtypes()
    model = fitted(holed, [f"mostly({rule})" for rule in rules], reweight=False)
    model = pickle.loads(pickle.dumps(model))
    p = np.exp(model.score_samples(GRID))
    assert p.min() > 0
    assert p.sum() == pytest.approx(1, abs=0.005)
    samples = model.sample(20_000, 0)
    for rule, rate in zip(rules, model.exceptions_.values(), strict=True):
        assert rate == pytest.approx(p @ breaks(GRID, rule), abs=0.003)
        assert rate == pytest.approx(breaks(X, rule).mean(), abs=0.025)
        assert rate == pytest.approx(breaks(samples, rule).mean(), abs=0.01)
    assert not breaks(model.sample(500, 0, given=rules), rules).any()
    expected = p[(GRID.a == 1) & (GRID.kind == "q")].sum()
    assert np.exp(model.score_samples({"a": 1, "kind": "q"})) == pytest.approx(expected, rel=0.05)


def test_exceptions_come_at_their_rate_and_in_their_place(billing):
    X, model = billing
    rows = model.sample(10_000, 0)
    broken = breaks(rows, SUM)
    assert model.exceptions_ == pytest.approx({f"mostly({SUM})": breaks(X, SUM).mean()}, abs=0.01)
    assert broken[rows.trade].mean() == pytest.approx(breaks(X[X.trade], SUM).mean(), abs=0.04)
    assert broken[~rows.trade].mean() < 0.01
    assert (model.violations(X).iloc[:, 0] == breaks(X, SUM)).all()
    assert not breaks(model.sample(2000, 0, given=SUM), SUM).any()
    assert model.probability(f"~({SUM})") == pytest.approx(broken.mean(), abs=0.01)


def test_an_exception_that_training_lacks_has_a_finite_score():
    X = bills(np.random.default_rng(0), 300, rate=0)
    model = fitted(X, [f"mostly({SUM})", "mostly(fee > 0)"])
    assert all(1e-4 < rate < 0.005 for rate in model.exceptions_.values())
    odd = [X.assign(gross=X.gross + 7), X.assign(fee=-X.fee, gross=X.net - X.fee)]
    assert all(-np.inf < model.score(rows.round(1)) < model.score(X) - 5 for rows in odd)


def test_an_empty_cell_is_no_exception():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"start": rng.integers(100, size=900)})
    X["end"] = (X.start + rng.integers(-5, 45, size=900)).where(rng.random(900) < 0.5)
    model = fitted(X, "start <= end", empty="value", on_violation="soften")
    rows = model.sample(10_000, 0)
    assert model.exceptions_ == pytest.approx({"start <= end": (X.start > X.end).mean()}, abs=0.01)
    assert (rows.start > rows.end).mean() == pytest.approx((X.start > X.end).mean(), abs=0.015)


def test_soften_leaves_the_other_rules_hard():
    X = bills(np.random.default_rng(0), 300)
    model = fitted(X, [SUM, "fee < net"], on_violation="soften")
    assert list(model.exceptions_) == [SUM]
    assert model.score_samples(X.assign(fee=X.net)).max() == -np.inf
    X = pd.DataFrame({"a": [5, 1, 1, 2], "b": [None, 2, 3, 2], "c": [1, 3, 4, 2]})
    assert len(fitted(X, ["a <= b", "b <= c"], on_violation="soften").exceptions_) == 2


@pytest.mark.parametrize("strategy", ["mean", "most_probable"])
def test_imputing_keeps_a_soft_rule_and_repair_leaves_its_exceptions(billing, strategy):
    X, model = billing
    imputer = CircuitImputer(FrozenEstimator(model), strategy=strategy, repair=True).fit(X)
    pd.testing.assert_frame_equal(imputer.transform(X), X)
    retail = X[~X.trade][:60]
    for holes in (["net"], ["gross"], ["net", "fee"]):
        assert not breaks(
            imputer.transform(retail.assign(**dict.fromkeys(holes, np.nan))), SUM
        ).any()


def test_exceptions_to_an_equation_are_off_as_the_real_ones_are(billing):
    X, model = billing
    rows = model.sample(10_000, random_state=0)
    real, drawn = ((x.net + x.fee - x.gross)[breaks(x, SUM)] for x in (X, rows))
    assert (drawn < 0).mean() < 0.01 and drawn.mean() == pytest.approx(real.mean(), rel=0.1)


@pytest.mark.parametrize("strategy", ["mean", "most_probable", "sample"])
def test_a_hole_is_an_exception_where_the_rule_would_give_it_an_unheard_of_value(billing, strategy):
    X, model = billing
    rows = X[X.gross < X.net - 10].assign(fee=np.nan)
    imputer = CircuitImputer(FrozenEstimator(model), strategy=strategy, random_state=0).fit(X)
    assert len(rows) > 30 and imputer.transform(rows).fee.between(5, 90).all()


def test_the_score_of_such_a_hole_sums_over_its_values(billing):
    X, model = billing
    rows, fees = X[X.gross < X.net - 10][:10].assign(fee=np.nan), np.arange(-1500, 1500) / 10
    filled = rows.loc[rows.index.repeat(len(fees))].assign(fee=np.tile(fees, len(rows)))
    totals = 0.1 * np.exp(model.score_samples(filled)).reshape(len(rows), -1).sum(axis=1)
    assert model.score_samples(rows) == pytest.approx(np.log(totals), abs=0.3)


@pytest.mark.parametrize("rule", ["fee > 89.9", "fee > 200", "fee < 50", "gross > 970"])
def test_a_condition_is_masked_as_given_is(rule):
    model = fitted(bills(np.random.default_rng(0), 500, rate=0), SUM, min_count="auto")
    given = model.sample(1000, given=rule, random_state=0)
    rows = model.condition(rule).sample(1000, random_state=0)
    column = rule.split()[0]
    assert not breaks(rows, [SUM, rule]).any()
    assert rows[column].std() == pytest.approx(given[column].std(), rel=0.3)


def test_the_detector_weighs_exceptions():
    X = bills(np.random.default_rng(0), 800, rate=0.03)
    density = TableDensity(n_estimators=3, constraint=SUM, on_violation="soften")
    detector = CircuitOutlierDetector(density, random_state=0).fit(X)
    clean = X[~breaks(X, SUM)][:100]
    off = clean.assign(gross=clean.gross + 3)
    assert 2 < np.mean(detector.score_samples(clean) - detector.score_samples(off)) < 20
    assert (detector.predict(clean) == 1).mean() > 0.95
    slipped = clean.assign(fee=clean.fee * np.where(np.arange(100) < 10, 10, 1))
    assert np.isclose(detector.correct(slipped).fee, clean.fee).sum() >= 99
    assert detector.cell_errors(off).sum(axis=1).between(0.05, 0.99).mean() > 0.8


@pytest.mark.parametrize("seed", range(6))
def test_condition_selects_rows(seed):
    rng = np.random.default_rng(seed)
    old = RULES[(seed + 2) % 6]
    model = fitted(small_rows(rng, [old]), f"mostly({old})", reweight=False)
    before = np.exp(model.score_samples(GRID))
    after = pickle.loads(pickle.dumps(model.condition([f"mostly({old})", RULES[seed]])))
    p = before * ~breaks(GRID, RULES[seed])
    p /= p.sum()
    np.testing.assert_allclose(np.exp(after.score_samples(GRID)), p, rtol=0.04)
    np.testing.assert_array_equal(np.exp(model.score_samples(GRID[::50])), before[::50])
    assert list(after.exceptions_.values()) == pytest.approx([p @ breaks(GRID, old)], abs=0.02)
    assert after.probability("b == 2") == pytest.approx(p @ (GRID.b == 2), abs=0.015)
    assert after.sample(10_000, 0).b.mean() == pytest.approx(p @ GRID.b, abs=0.06)
    expected = p[(GRID.b == 1) & (GRID.kind == "p")].sum()
    assert np.exp(after.score_samples({"b": 1, "kind": "p"})) == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(
    "rule",
    [
        "other <= 0.437",
        "gross <= 633.3",
        "trade -> other > 0.77",
        "trade -> gross > 700",
        "other * 1000 < net",
        "~trade",
        SUM,
    ],
)
def test_every_query_follows_a_condition_on_fine_numbers(rule):
    rng = np.random.default_rng(0)
    X = bills(rng, 800).assign(other=rng.random(800))
    model = fitted(X, f"mostly({SUM})")
    after = model.condition(rule)
    many = model.sample(30_000, 0)
    kept = many[~breaks(many, rule)]
    rows = after.sample(4000, 0)
    assert not breaks(rows, rule).any()
    assert (np.abs(rows.mean() - kept.mean()) <= 0.08 * X.std()).all()
    assert after.expectation("net") == pytest.approx(kept.net.mean(), abs=12)
    assert after.probability("other > 0.3") == pytest.approx((kept.other > 0.3).mean(), abs=0.03)
    gains = after.score_samples(kept[:20]) - model.score_samples(kept[:20])
    np.testing.assert_allclose(gains, np.log(len(many) / len(kept)), atol=0.06)
    assert np.exp(after.score_samples({"trade": False})) == pytest.approx(
        1 - kept.trade.mean(), rel=0.15
    )

    frozen = FrozenEstimator(after)
    holed = kept[:40].mask(rng.random((40, 5)) < 0.4)
    for strategy in ("mean", "sample"):
        filled = CircuitImputer(frozen, strategy=strategy, random_state=0).fit_transform(holed)
        assert not breaks(filled, rule).any()
    assert not breaks(CircuitImputer(frozen, repair=True).fit_transform(X[:30]), rule).any()
    features = kept[:300].drop(columns="other")
    predicted = CircuitRegressor(frozen).fit(features, kept.other[:300]).predict(features)
    assert np.mean(predicted - kept.other[:300]) == pytest.approx(0, abs=0.05)


def test_condition_says_why_it_refuses(billing):
    _, model = billing
    with pytest.raises(ValueError, match=r"(?s)probability 0.*net < fee.*fee < net"):
        model.condition("net < fee")
    with pytest.raises(ValueError, match=r"probability 0.*\s*net > 500\s*net < 499.9") as error:
        model.condition(["trade", "net > 500", "net < 499.9"])
    assert "trade" not in str(error.value)
    with pytest.raises(ValueError, match="must be learnt from rows"):
        model.condition("mostly(trade)")
    with pytest.raises(ValueError, match="no fixed decimals"):
        fitted(np.random.default_rng(0).random((50, 2))).condition("x0 == x1")
