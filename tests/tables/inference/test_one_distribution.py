"""Under ties, scores, samples, conditions and imputation agree with one enumeration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from skpsdd import CircuitImputer, TableDensity
from skpsdd.exceptions import EstimateWarning

N = 150
# Rules bound the free columns, so that every valid row can be listed.
BOUNDS = ["0 <= a <= 59", "0 <= b <= 59"]


def fit(frame, rules, **options):
    return TableDensity(n_estimators=2, constraint=rules, random_state=0, **options).fit(frame)


# The rules; the values that c may have; and which rows are likely.
SHAPES = {
    "sum": (["a + b == c"], lambda t: [t.a + t.b], "a >= 0"),
    "weighted sum": (["2 * a - 3 * b == c"], lambda t: [2 * t.a - 3 * t.b], "a >= b"),
    "product": (["c == a * b"], lambda t: [t.a * t.b], "a >= 0"),
    "computed": (["c == floor(a / 3) + b"], lambda t: [t.a // 3 + t.b], "a >= 0"),
    "shared": (["a + b == c", "a <= b"], lambda t: [(t.a + t.b).where(t.a <= t.b)], "a >= 0"),
    "close": (["a <= b", "c == 0"], lambda t: [(0 * t.a).where(t.a <= t.b)], "b - a < 3"),
    "close, no rule": (["c == 0"], lambda t: [0 * t.a], "0 <= b - a < 3"),
    "unequal": (["a != b", "c == 0"], lambda t: [(0 * t.a).where(t.a != t.b)], "a >= 0"),
    "tolerance": (["abs(a + b - c) <= 1"], lambda t: [t.a + t.b + d for d in (-1, 0, 1)], "a >= 0"),
    "curved order": (
        ["floor(a * b / 30) <= c", "c <= floor(a * b / 30) + 2"],
        lambda t: [t.a * t.b // 30 + d for d in range(3)],
        "a >= 0",
    ),
    "conditional": (
        ['k == "x" -> c == a + b', 'k == "y" -> c == a - b'],
        lambda t: [t.a + t.b * np.where(t.k == "x", 1, -1)],
        "a >= 0",
    ),
}


@pytest.fixture(scope="module", params=list(SHAPES))
def case(request):
    """A model, every valid row, and its probability."""
    rules, completions, likely = SHAPES[request.param]
    rng = np.random.default_rng(list(SHAPES).index(request.param))
    free = pd.DataFrame(product("xy", range(60), range(60)), columns=list("kab"))
    world = pd.concat([free.assign(c=c) for c in completions(free)], ignore_index=True).dropna()
    world = world.astype({"c": int, "k": "category"}).reset_index(drop=True)
    bump = stats.norm.pdf(world.a, np.where(world.k == "x", *rng.uniform(15, 45, 2)), 12)
    rows = rng.choice(len(world), N, p=(p := bump * world.eval(likely)) / p.sum())
    model = fit(world.iloc[rows], BOUNDS + rules)
    return model, world, np.exp(model.score_samples(world))


def test_the_scores_of_valid_rows_sum_to_one(case):
    assert case[2].min() > 0 and case[2].sum() == pytest.approx(1, abs=0.012)


def test_samples_follow_the_scores(case):
    model, world, p = case
    rows = model.sample(10_000, random_state=0)
    assert len(rows.merge(world)) == len(rows)
    for expression in ("a", "b", "c", "b - a"):
        values, drawn = world.eval(expression), rows.eval(expression)
        for cut in np.quantile(drawn, [0.1, 0.3, 0.5, 0.7, 0.9]):
            assert (drawn <= cut).mean() == pytest.approx(p[values <= cut].sum(), abs=0.03)


@pytest.mark.parametrize("column", ["a", "b", "c"])
def test_conditions_are_within_their_errors_of_enumeration(case, column):
    model, world, p = case
    value = world[column][p.argmax()]
    for given in (f"{column} == {value}", f"{column} >= {value} and b - a < 9", "a >= 0"):
        weights = p * world.eval(given)
        for event in ("a > 30", "b < a + 2", 'k == "x"'):
            found, std = model.probability(event, given, return_std=True)
            right = np.average(world.eval(event), weights=weights)
            assert abs(found - right) <= 4 * std + 1e-3 and std < 0.012
        found, std = model.expectation("a + 2 * c", given, return_std=True)
        assert abs(found - np.average(world.eval("a + 2 * c"), weights=weights)) <= 4 * std + 0.02


@pytest.mark.parametrize("hidden", [["a"], ["c"], ["a", "b"], ["b", "c"]], ids="".join)
def test_holes_are_summed_out_and_filled_from_the_same_distribution(case, hidden):
    model, world, p = case
    row = world.iloc[[p.argmax()]]
    weights = p * (world == row.iloc[0]).drop(columns=hidden).all(axis=1)
    holes = row.assign(**dict.fromkeys(hidden, np.nan))
    assert model.score_samples(holes)[0] == pytest.approx(np.log(weights.sum()), abs=0.15)
    imputer = CircuitImputer(model, random_state=0).fit(model.sample(30, random_state=0))
    imputer.estimator_, imputer.strategy = model, "sample"
    filled = imputer.transform(holes.iloc[[0] * 1000])
    assert len(filled.merge(world)) == 1000
    values = world[hidden[0]]
    mean = np.average(values, weights=weights)
    spread = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    assert abs(filled[hidden[0]].mean() - mean) <= 0.2 * spread + 0.1


def test_a_query_that_names_no_tied_column_has_no_error():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(90, size=(N, 3)), columns=list("abx")).eval("t = a + b")
    model = fit(frame, "a + b == t")
    assert model.probability("x > 40", return_std=True)[1] == 0
    assert model.probability("t > 40", return_std=True)[1] > 0


def test_a_sum_leaves_its_parts_independent():
    frame = pd.DataFrame(np.random.default_rng(0).integers(40, size=(2000, 2)), columns=["a", "b"])
    rows = fit(frame.eval("t = a + b"), "a + b == t").sample(10_000, random_state=0)
    assert rows.a.corr(rows.b) == pytest.approx(frame.a.corr(frame.b), abs=0.06)


def test_a_total_of_floats_has_the_density_that_its_parts_give():
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (400, 2)), columns=["a", "b"])
    model = fit(frame.eval("t = a * b"), ["a * b == t", "1 <= a <= 3", "1 <= b <= 3"])
    a = np.linspace(4 / 3 + 1e-9, 3, 3001)
    along = np.exp(model.score_samples(pd.DataFrame({"a": a, "b": 4 / a, "t": 4.0}))) / a
    total = np.exp(model.score_samples({"t": 4.0})[0])
    assert total == pytest.approx(integrate.trapezoid(along, a), rel=0.12)
    assert model.expectation("a", {"t": 4.0}) == pytest.approx(np.average(a, weights=along), 0.02)


@pytest.mark.parametrize("rule", ["start < end", None])
def test_short_stays_stay_short_where_some_have_no_end(rule):
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(1100, size=200), "D")
    end = (start + pd.to_timedelta(rng.integers(1, 8, 200), "D")).where(rng.random(200) < 0.8)
    rows = fit(pd.DataFrame({"start": start, "end": end}), rule, empty=["end"]).sample(2000, 0)
    assert (rows.end - rows.start).dt.days.dropna().between(1, 7).all()
    assert rows.end.isna().mean() == pytest.approx(end.isna().mean(), abs=0.04)


def test_a_tolerance_keeps_the_spread():
    m = np.random.default_rng(0).normal(180, 50, 1000).round(1)
    model = fit(pd.DataFrame({"m": m, "c": (0.17 * m).round(2)}), "abs(c - 0.17 * m) <= 0.006")
    assert model.sample(5000, random_state=0).m.std() == pytest.approx(m.std(), rel=0.05)


@pytest.mark.parametrize(
    "spellings",
    [
        ("x0 + x1 + x2 + x3 == 1", "exactly(1, x0..x3)"),
        ("abs(x4 - x5) <= 3", "-3 <= x4 - x5 <= 3", "not (x4 - x5 > 3) and x5 - x4 <= 3"),
    ],
    ids=lambda texts: texts[0],
)
def test_spelling_does_not_change_the_model(spellings):
    rng = np.random.default_rng(0)
    x4 = rng.integers(300, size=N)
    X = np.c_[np.eye(4, dtype=int)[rng.integers(4, size=N)], x4, x4 + rng.integers(-3, 4, N)]
    first, *others = (fit(X, rule).score_samples(X) for rule in spellings)
    for scores in others:
        assert scores == pytest.approx(first)


def test_a_cent_is_within_a_cent_and_a_half_rounds_either_way():
    rng = np.random.default_rng(0)
    bills = pd.DataFrame(rng.integers(100, 90_000, (200, 2)), columns=["net", "tax"])
    bills = bills.assign(gross=bills.net + bills.tax + rng.integers(-1, 2, 200)) / 100
    rule = "abs(net + tax - gross) <= 0.01"
    assert CircuitImputer(fit(bills, rule), repair=True).fit_transform(bills).equals(bills)
    m = np.arange(1, 300) / 10
    model = fit(pd.DataFrame({"m": m, "c": (0.17 * m).round(2)}), "c == round(0.17 * m, 2)")
    halves = pd.DataFrame({"m": 0.5, "c": [0.07, 0.08, 0.09, 0.1]})
    assert model.violations(halves).any(axis=1).tolist() == [True, False, False, True]


def completions():
    rng = np.random.default_rng(0)
    net = rng.gamma(3, 100, 300).round(2)
    tax = (0.2 * net).round(2)
    bills = pd.DataFrame({"net": net, "tax": tax, "gross": (net + tax).round(2)})
    rules = ["tax == round(0.2 * net, 2)", "net + tax == gross"]
    yield rules, bills, bills.assign(net=np.nan, tax=np.nan), "abs(net + tax - gross) < 1e-9"
    flags = pd.DataFrame({"j": 0, "k": rng.integers(1, 9, 50)})
    yield ["j < 1", "k != j"], flags, pd.DataFrame({"j": [np.nan], "k": 0}), "j < 0"
    sums = pd.DataFrame(rng.integers(50, size=(N, 2)), columns=["p", "q"]).eval("s = p + q")
    yield ["p + q == s"], sums, sums[:3].assign(p=2e7, q=np.nan, s=np.nan), "0 <= q <= 49"
    coins = sums.eval("s = 97 * p + 101 * q")
    rules = ["97 * p + 101 * q == s", "p >= 0", "q >= 0"]
    yield rules, coins, coins[:20].assign(p=np.nan, q=np.nan), "97 * p + 101 * q == s"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("strategy", ["most_probable", "mean", "sample"])
@pytest.mark.parametrize("rules, frame, holes, query", list(completions()), ids=lambda _: "")
def test_a_completion_is_found_where_there_is_one(rules, frame, holes, query, strategy):
    density = TableDensity(n_estimators=2, constraint=rules)
    imputer = CircuitImputer(density, strategy=strategy, repair=True, random_state=0).fit(frame)
    filled = imputer.transform(holes)
    assert filled.eval(query).all() and (filled == holes)[holes.notna()].all(axis=None)


def test_units_do_not_change_which_row_scores_lower():
    rng = np.random.default_rng(0)
    X = rng.binomial(400, [0.05, 0.3, 0.5], (600, 3)) / 397
    X[400:] *= rng.uniform(0.5, 1.5, (200, 3)) ** (rng.random((200, 3)) < 0.3)
    small, large = (fit(X[:400] * u, None).score_samples(X[400:] * u) for u in (1e-3, 1e3))
    assert small - large == pytest.approx(3 * np.log(1e6), abs=0.05)


def test_weak_weighting_warns():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 6)))
    model = fit(X.add_prefix("x"), None)
    with pytest.warns(EstimateWarning, match="may be far off"):
        model.sample(5, 0, given=[f"x{j} * x{j + 1} > 60" for j in range(5)] + ["x0 * x5 < 9"])
