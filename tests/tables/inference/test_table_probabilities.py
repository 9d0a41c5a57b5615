"""Scores, probabilities, expectations and draws, against enumeration and closed forms."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import GridSearchCV

from skpsdd import TableDensity

pytestmark = pytest.mark.filterwarnings("ignore:.* rows break the constraint")

BOUNDS = ["0 <= a <= 11", "0 <= b <= 3"]
# Each as the package reads it, and as pandas does. An event holds only where no cell is empty.
EVENTS = {
    "a > 4": "a > 4",
    "a == 7 or flag": "a == 7 or flag",
    'color != "red" and 2 * a < 9': "color != 'red' and color == color and a < 4.5",
    "empty(color) xor b in [0, 2]": "(color != color) != (b in [0, 2])",
    "exactly(2, flag, a > 2, b == 1)": "flag * 1 + (a > 2) * 1 + (b == 1) * 1 == 2",
    "flag + (a >= 10) >= 1 -> b != 3": "not (flag or a >= 10) or b != 3",
    'not (color == "blue" or a < 3)': "color == color and color != 'blue' and a >= 3",
}
RULES = {
    'color == "red" -> a >= 3': "color != 'red' or a >= 3",
    "b == 0 <-> empty(color)": "(b == 0) == (color != color)",
    "atmost(1, flag, a > 8, b == 3)": "flag * 1 + (a > 8) * 1 + (b == 3) * 1 <= 1",
    'color != "green" xor flag': "color != color or (color != 'green') != flag",
}


def holds(frame, query):
    return frame.eval(query, engine="python").to_numpy(bool)


@pytest.fixture(scope="module")
def world():
    """Every row. One unseen color stands for all of them."""
    rows = product(range(12), range(4), ["red", "green", "blue", "unseen", None], [False, True])
    return pd.DataFrame(rows, columns=["a", "b", "color", "flag"])


@pytest.fixture(scope="module", params=[(), (0, 1), (2, 3), (0, 1, 2, 3)], ids=str)
def fitted(request, world):
    rules = [list(RULES)[number] for number in request.param]
    valid = np.all([holds(world, RULES[rule]) for rule in rules] + [world.a >= 0], axis=0)
    seen = world[valid & (world.color != "unseen") & (world.a < 11)]
    frame = seen.sample(60, replace=True, weights=1 + seen.a * seen.b, random_state=0)
    model = TableDensity(
        n_estimators=2, min_count=1, constraint=BOUNDS + rules, empty=["color"], random_state=0
    )
    return model.fit(frame), np.exp(model.score_samples(world)), valid


def test_the_valid_rows_share_all_the_mass(fitted, world):
    model, p, valid = fitted
    assert np.array_equal(p > 0, valid)
    assert np.array_equal(model.violations(world).any(axis=1), ~valid)
    assert p.sum() == pytest.approx(1, abs=1e-8)


def test_events_and_means_match_enumeration(fitted, world):
    model, p, _ = fitted
    for (event, query), (given, known) in zip(
        EVENTS.items(), reversed(EVENTS.items()), strict=True
    ):
        inside, weights = holds(world, query), p * holds(world, known)
        assert model.probability(event) == pytest.approx(p[inside].sum(), abs=1e-8)
        assert model.probability(event, given) == pytest.approx(np.average(inside, weights=weights))
        mean = np.average(2 * world.a - world.b + 1, weights=weights)
        assert model.expectation("2 * a - b + 1", given) == pytest.approx(mean)


def test_unobserved_cells_are_summed_out(fitted, world):
    model, p, _ = fitted
    rest = world[world.a == 0].assign(a=np.nan)
    assert np.exp(model.score_samples(rest)) == pytest.approx(p.reshape(12, -1).sum(axis=0))


def test_draws_follow_the_scores_within_what_training_showed(fitted, world):
    model, p, _ = fitted
    rows = model.sample(20_000, random_state=0, given="b > 0 or a > 6")
    keys = world.fillna("").set_index(list(world)).index
    counts = rows.fillna("").value_counts().reindex(keys, fill_value=0).to_numpy()
    p = p * holds(world, "b > 0 or a > 6") * world.a.isin(rows.a) * (world.color != "unseen")
    assert counts[p == 0].sum() == 0 and rows.a.max() == 10
    expected = (20_000 * p / p.sum()).to_numpy()
    large = expected > 5
    statistic = ((counts - expected)[large] ** 2 / expected[large]).sum()
    assert stats.chi2.sf(statistic, large.sum()) > 1e-4


@pytest.mark.parametrize("rule", ["a <= b", "a + b == c", "c > 2 -> a != b", "a * b <= c + 1"])
def test_ties_between_small_integers_are_exact(rule):
    world = pd.DataFrame(product(range(4), range(4), range(7)), columns=list("abc"))
    valid = holds(world, "c <= 2 or a != b" if "->" in rule else rule)
    frame = world[valid].sample(400, replace=True, random_state=0)
    rules = [rule, "0 <= a <= 3", "0 <= b <= 3", "0 <= c <= 6"]
    model = TableDensity(n_estimators=2, min_count=1, constraint=rules, random_state=0).fit(frame)
    p = np.exp(model.score_samples(world))
    assert np.array_equal(p > 0, valid) and p.sum() == pytest.approx(1)
    assert model.probability("a >= 2 or c == 3") == pytest.approx(
        p[holds(world, "a>=2|c==3")].sum()
    )
    assert model.probability("a < b") == pytest.approx(p[world.a < world.b].sum(), abs=0.012)
    assert model.expectation("a * b") == pytest.approx(p @ (world.a * world.b), abs=0.08)
    assert model.probability(rule) == 1


@pytest.mark.parametrize("decimals", [None, 1])
def test_the_density_of_floats_integrates_to_one(decimals):
    x = np.random.default_rng(0).lognormal(1, 0.5, (500, 1))
    model = TableDensity(n_estimators=1).fit(x if decimals is None else x.round(decimals))
    grid = np.arange(-100, 150, 0.001) + 0.0005
    density = np.exp(model.score_samples(grid[:, None])) * 0.001
    assert density.sum() == pytest.approx(1, abs=1e-3)
    assert model.probability("x0 > 3.25") == pytest.approx(density[grid > 3.25].sum(), abs=1e-3)
    assert model.expectation("x0") == pytest.approx(density @ grid, abs=5e-3)
    tail = density * (grid > 15.05)
    assert model.expectation("x0", "x0 > 15.05") == pytest.approx(
        tail @ grid / tail.sum(), rel=0.02
    )


def test_a_correlated_normal_is_learnt():
    normal = stats.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], seed=0)
    train, test = normal.rvs(5000), normal.rvs(5000)
    model = TableDensity(n_estimators=6, random_state=0).fit(train)
    assert model.score(test) == pytest.approx(normal.logpdf(test).mean(), abs=0.06)
    orthant = 0.25 + np.arcsin(0.8) / (2 * np.pi)
    assert model.probability("x0 > 0 and x1 > 0") == pytest.approx(orthant, abs=0.02)
    assert model.probability("x0 + x1 > 1") == pytest.approx(
        stats.norm.sf(1, 0, 3.6**0.5), abs=0.02
    )
    assert model.expectation("x1", given={"x0": 1.0}) == pytest.approx(0.8, abs=0.12)
    assert model.probability("x0 == 1") == 0


def test_ordered_uniforms_match_their_closed_forms():
    X = np.sort(np.random.default_rng(0).random((4000, 2)), axis=1)
    model = TableDensity(n_estimators=4, constraint="x0 < x1", random_state=0).fit(X)
    assert model.expectation("x0") == pytest.approx(1 / 3, abs=0.015)
    assert model.probability("x1 < 0.5") == pytest.approx(1 / 4, abs=0.025)
    assert model.expectation("x0", given={"x1": 0.3}) == pytest.approx(0.15, abs=0.03)
    assert model.probability("x0 > 0.5 and x1 < 0.5") == 0


def test_a_frequent_value_keeps_its_share():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=(2000, 1)) * (rng.random((2000, 1)) < 0.3)
    model = TableDensity(n_estimators=1).fit(x)
    assert model.probability("x0 == 0") == pytest.approx((x == 0).mean(), abs=0.002)
    assert (model.sample(5000, random_state=0) == 0).mean() == pytest.approx(0.7, abs=0.03)


def test_one_hot_flags_keep_their_frequencies():
    """The rule's states stand in for parents that the trees do not have."""
    chances = np.arange(1, 21) / 210
    X = np.random.default_rng(0).multinomial(1, chances, 2000).astype(bool)
    model = TableDensity(k=1, n_estimators=1, constraint="exactly(1, x0..x19)").fit(X)
    found = [model.probability(f"x{j}") for j in range(20)]
    assert found == pytest.approx(X.mean(axis=0), abs=0.004)


def test_an_event_of_too_many_cases_is_estimated_with_a_warning():
    X = np.random.default_rng(0).random((3000, 16)) < 0.5
    model = TableDensity(k=1, n_estimators=1).fit(X)
    with pytest.warns(UserWarning, match="estimated from draws"):
        found = model.probability("atleast(8, x0..x15)")
    assert found == pytest.approx(stats.binom.sf(7, 16, 0.5), abs=0.03)


def test_a_grid_search_prefers_dependence_without_a_scorer():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    frame = pd.DataFrame(
        {"x": x, "y": x**2 + 0.2 * rng.normal(size=300), "rare": ["a"] + ["b"] * 299}
    )
    search = GridSearchCV(TableDensity(n_estimators=1, random_state=0), {"k": [1, 64]}, cv=3)
    assert np.isfinite(search.fit(frame).cv_results_["mean_test_score"]).all()
    assert search.best_params_ == {"k": 64}
