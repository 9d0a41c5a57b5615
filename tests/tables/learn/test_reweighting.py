"""The weight on rows: what it restores, and that all answers are of one distribution with it."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from skpsdd import CircuitImputer, TableDensity

CAUSES = [f"x{j}" for j in range(6)]


def causes(n, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 6)).round(2), columns=CAUSES)
    return table.assign(y=(0.5 * table.sum(axis=1) + rng.normal(size=n)).round(2))


def slopes(table):
    return np.linalg.lstsq(table[CAUSES].assign(one=1), table.y, rcond=None)[0][:6]


@pytest.fixture(scope="module")
def fitted():
    return TableDensity(random_state=0).fit(causes(2000))


@pytest.fixture(scope="module")
def small():
    """A model of a domain that can be listed, with a rule; and that list, with its chances."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(3, size=(2500, 6)), columns=CAUSES)
    table["y"] = (rng.random(2500) < expit(table.sum(axis=1) - 6)).astype(int)
    rules = [*(f"0 <= {name} <= 2" for name in CAUSES), "0 <= y <= 1", "x0 == 0 -> x1 > 0"]
    model = TableDensity(constraint=rules, random_state=0).fit(table.query("x0 > 0 or x1 > 0"))
    world = pd.DataFrame(itertools.product(*[range(3)] * 6, range(2)), columns=table.columns)
    world = world.query("x0 > 0 or x1 > 0")
    assert model._reweighting
    return model, world.assign(p=np.exp(model.score_samples(world)))


def test_samples_keep_the_effects_that_the_circuit_flattens(fitted):
    real = slopes(causes(2000))
    plain = clone(fitted).set_params(reweight=False).fit(causes(2000))
    assert np.mean(slopes(plain.sample(20_000, random_state=0)) / real) < 0.8
    assert slopes(fitted.sample(20_000, random_state=0)) == pytest.approx(real, abs=0.04)
    assert fitted.score(causes(2000, 1)) > plain.score(causes(2000, 1)) + 0.1
    assert plain.probability("y > 0", return_std=True)[1] == 0


def test_where_there_is_nothing_to_correct_queries_stay_exact():
    model = TableDensity(random_state=0).fit(causes(1000)[CAUSES])
    assert model.probability("x0 > 0", given="x1 > 0", return_std=True)[1] == 0


def test_scores_sum_to_one_and_sum_out_holes(small):
    model, world = small
    assert world.p.sum() == pytest.approx(1, abs=0.015)
    margins = world.groupby(CAUSES[:3] + ["y"]).p.sum().reset_index()
    found = model.score_samples(margins.reindex(columns=world.columns[:-1]))
    assert found == pytest.approx(np.log(margins.p), abs=0.15)
    assert np.mean(found - np.log(margins.p)) == pytest.approx(0, abs=0.04)


@pytest.mark.parametrize(
    ("event", "given"),
    [
        ("y == 1", "x0 == 2 and x1 == 2"),
        ("x2 + x3 > x4", "y == 0"),
        ("y == 1", "x0 + x1 + x2 == 5"),
        ("y == 0 and x0 == 2 and x1 == 2 and x2 == 2 and x3 == 2 and x4 == 2", "x5 >= 0"),
    ],
)
def test_queries_and_samples_agree_with_the_scores(small, event, given):
    model, world = small
    part = world.query(given)
    expected = part.query(event).p.sum() / part.p.sum()
    found, error = model.probability(event, given, return_std=True)
    assert 0 < error < 0.1 * expected and abs(found - expected) < 4 * error
    drawn = model.sample(8000, random_state=0, given=given)
    assert drawn.eval(event).mean() == pytest.approx(expected, abs=0.02)
    assert not model.violations(drawn).any(axis=None)


def test_holes_are_filled_from_the_same_distribution(small):
    model, world = small
    part = world.query("x0 == 2 and x1 == 2 and x2 == 2")
    given = pd.DataFrame({"x0": 2, "x1": 2, "x2": [2] * 4000})
    drawn = model.sample(given=given, random_state=0)
    for expression in ("y", "y * x3"):
        expected = np.average(part.eval(expression), weights=part.p)
        assert drawn.eval(expression).mean() == pytest.approx(expected, abs=0.04)


def test_imputed_means_follow_all_the_causes():
    table, new = causes(2000), causes(300, 1)
    imputer = CircuitImputer(strategy="mean", random_state=0).fit(table)
    for hidden in (["y"], ["y", "x0", "x1"]):
        filled = imputer.transform(new.assign(**dict.fromkeys(hidden, np.nan)))
        truth = 0.5 * new[[name for name in CAUSES if name not in hidden]].sum(axis=1)
        assert np.polyfit(truth, filled.y, 1)[0] == pytest.approx(1, abs=0.08)
        assert np.std(filled.y - truth) < 0.25


def test_effects_are_learnt_from_rows_with_holes():
    table = causes(2500)
    holes = table.assign(y=table.y.mask(np.random.default_rng(1).random(2500) < expit(table.x0)))
    drawn = TableDensity(random_state=0).fit(holes).sample(20_000, random_state=0)
    assert np.mean(slopes(drawn) / slopes(holes.dropna())) == pytest.approx(1, abs=0.07)


def test_a_sum_holds_under_the_weight_and_can_be_given():
    table = causes(1500).eval("t = x0 + x1").round(2)
    model = TableDensity(constraint="t == x0 + x1", random_state=0).fit(table)
    drawn = model.sample(20_000, random_state=0)
    assert model._reweighting and not model.violations(drawn).any(axis=None)
    expected = drawn.query("1.3 <= t <= 1.7").y.mean()
    assert model.expectation("y", given={"t": 1.5}) == pytest.approx(expected, abs=0.15)


def test_the_weight_is_saved_and_does_not_depend_on_threads(fitted):
    rows = causes(50, 1).mask(np.eye(50, 7, dtype=bool))
    with threadpool_limits(1):
        again = clone(fitted).fit(causes(2000))
    for twin in (again, pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(twin.score_samples(rows), fitted.score_samples(rows))
