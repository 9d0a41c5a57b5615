"""Empty stretches, close planes, and equations that can be written or solved in several ways."""

import numpy as np
import pandas as pd
import pytest

from skpsdd import CircuitImputer, TableDensity


def fit(table, rules=None):
    return TableDensity(n_estimators=3, constraint=rules, random_state=0).fit(table)


def test_samples_keep_out_of_empty_stretches():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.choice([0, 7, 50], 600) + rng.normal(0, 0.1, 600)})
    table["hours"] = np.where(rng.random(600) < 0.3, -999, rng.integers(5, 60, 600))
    model = fit(table)
    drawn = model.sample(5000, random_state=0)
    assert not drawn.x.between(1, 6).any() and not drawn.x.between(8, 49).any()
    assert not drawn.hours.between(-998, 3).any()
    assert np.isfinite(model.score_samples({"x": 20, "hours": -5})).all()


def test_a_thin_tail_is_no_empty_stretch():
    cells = np.random.default_rng(0).pareto(1.5, (2000, 1))
    (bins,) = fit(cells)._model().domain.bins
    assert bins.seen[1:-1].all()


@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize("slopes", [[2.0], [-0.3], [1.5, -2, 0.7]])
@pytest.mark.parametrize("name", ["y", "x0"])
def test_a_close_plane_is_imputed_as_by_least_squares(slopes, decimals, name):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0, 100, (500, 4))).add_prefix("x")
    table["y"] = table.iloc[:, : len(slopes)] @ slopes + rng.normal(0, 0.5, 500)
    table = table.round(decimals)
    imputer = CircuitImputer(strategy="mean", random_state=0).fit(table[:400])
    filled = imputer.transform(table[400:].assign(**{name: np.nan}))
    others = table.drop(columns=name).assign(one=1)
    line = np.linalg.lstsq(others[:400], table[name][:400], rcond=None)[0]
    best = np.std(others[400:] @ line - table[name][400:])
    assert np.std(filled[name] - table[name][400:]) < 1.25 * best


def test_a_residual_keeps_the_total_of_the_scores():
    rng = np.random.default_rng(0)
    x = rng.integers(200, size=600)
    model = fit(pd.DataFrame({"x": x, "y": np.rint(2.6 * x + rng.normal(0, 1, 600)).astype(int)}))
    assert len(model._model().domain.hidden) == 1
    grid = pd.DataFrame([(a, round(2.6 * a) + b) for a in range(200) for b in range(-8, 9)])
    assert np.exp(model.score_samples(grid.set_axis(["x", "y"], axis=1))).sum() == pytest.approx(
        1, abs=0.01
    )


@pytest.mark.parametrize("rule", ["c / b == a", "a == c / b", "c / a / b == 1"])
def test_a_ratio_is_a_product(rule):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(1, 400, 300), "b": rng.integers(1, 60, 300)})
    table["c"] = table.a * table.b
    assert fit(table, rule).score(table) == pytest.approx(
        fit(table, "c == a * b").score(table), abs=0.05
    )


@pytest.mark.parametrize("rule", ["a == c / b", "c == a * b"])
def test_a_quotient_without_a_grid_is_the_one_computed(rule):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"c": rng.integers(1, 400, 300), "b": rng.integers(1, 60, 300)})
    assert fit(table.assign(a=table.c / table.b), rule)._valid_share > 0.99


@pytest.fixture(scope="module")
def square():
    cells = np.random.default_rng(0).uniform([-10, -5], [10, 15], (3000, 2))
    return TableDensity(1, 1, random_state=0).fit(pd.DataFrame(cells, columns=["a", "b"]))


@pytest.mark.parametrize(
    ("given", "event", "expected"),
    [
        ("max(a, b) == 5", "a < b", 15 / 25),
        ("min(a, b) == 0", "a < b", 15 / 25),
        ("abs(a - b) == 5", "a < b", 20 / 30),
        ("a ** 2 == 4", "a < 0", 0.5),
        ("a * a == 4", "a < 0", 0.5),
        ("(a - b) ** 2 == 25", "a < b", 20 / 30),
    ],
)
def test_evidence_keeps_every_branch(square, given, event, expected):
    # Each branch has the share of the length of its line, inside the rectangle.
    assert square.probability(event, given) == pytest.approx(expected, abs=0.08)


def test_the_root_of_a_square_has_either_sign():
    x = np.random.default_rng(0).uniform(-5, 5, 2000)
    model = TableDensity(1, 1, constraint="y == x**2").fit(pd.DataFrame({"x": x, "y": x**2}))
    drawn = model.sample(1000, random_state=0, given={"y": 4})
    assert np.allclose(drawn.x.abs(), 2) and drawn.x.mean() == pytest.approx(0, abs=0.5)
    assert np.isfinite(model.score_samples({"y": 4.0})).all()


def test_a_sum_of_more_columns_than_an_array_has_axes():
    table = pd.DataFrame(np.random.default_rng(0).integers(100, size=(60, 70))).add_prefix("c")
    model = TableDensity(1, 1, constraint="sum(c0..c69) == t", min_count=1)
    drawn = model.fit(table.assign(t=table.sum(axis=1))).sample(20, random_state=0)
    assert (drawn[list(table)].sum(axis=1) == drawn.t).all()
