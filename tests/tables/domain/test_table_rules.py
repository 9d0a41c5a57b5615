"""Rules hold on the values that come back, and bad ones are named."""

import numpy as np
import pandas as pd
import pytest

from skpsdd import TableDensity

N = 300


def fit(frame, rules, **options):
    return TableDensity(n_estimators=2, constraint=rules, random_state=0, **options).fit(frame)


def cents(values):
    return np.rint(np.asarray(values) * 100).astype(int)


@pytest.fixture(scope="module")
def bills():
    rng = np.random.default_rng(0)
    net = rng.lognormal(4, 0.7, N).round(2)
    tax = (net * rng.choice([0, 0.07, 0.19], N)).round(2)
    status = rng.choice(["open", "closed", "lost"], N)
    opened = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(500, size=N), "D")
    closed = (opened + pd.to_timedelta(rng.integers(9, size=N), "D")).where(status == "closed")
    columns = {"status": status, "net": net, "tax": tax, "gross": (net + tax).round(2)}
    return pd.DataFrame(columns | {"opened": opened, "closed": closed})


@pytest.fixture(scope="module")
def model(bills):
    rules = ["net + tax == gross", "tax >= 0", "opened <= closed"]
    return fit(bills, [*rules, 'status != "closed" <-> empty(closed)'])


@pytest.mark.parametrize(
    "given, query",
    [
        (None, "net > 0"),
        ({"gross": 100.01}, "gross == 100.01"),
        ({"gross": 80, "net": 70.5}, "tax == 9.5"),
        ("gross > 5000", "gross > 5000"),
        ("net + tax == 61.37", "gross == 61.37"),
        ("tax > net / 10", "tax > net / 10"),
        ({"closed": "2020-06-01"}, "'2020-06-01' <= closed <= '2020-06-01'"),
        ({"opened": "2030-01-01", "status": "closed"}, "closed >= '2030-01-01'"),
        (['opened > "2020-03-01"', 'closed < "2020-03-05"'], "closed < '2020-03-05'"),
        ({"closed": None, "status": ["open", "closed"]}, "status == 'open'"),
    ],
    ids=str,
)
def test_every_row_obeys_the_rules_and_what_is_given(model, given, query):
    rows = model.sample(300, random_state=0, given=given)
    assert len(rows.query(query)) == 300
    assert (cents(rows.net) + cents(rows.tax) == cents(rows.gross)).all()
    assert (rows.gross.round(2) == rows.gross).all()
    assert (rows.tax >= 0).all() and not (rows.opened > rows.closed).any()
    assert (rows.closed.isna() == (rows.status != "closed")).all()


def test_draws_stay_within_training_and_resemble_it(model, bills):
    rows = model.sample(3000, random_state=0)
    for name in ["net", "tax", "gross", "opened"]:
        assert bills[name].min() <= rows[name].min() and rows[name].max() <= bills[name].max()
    assert (rows.tax == 0).mean() == pytest.approx((bills.tax == 0).mean(), abs=0.06)
    assert rows.closed.isna().mean() == pytest.approx(bills.closed.isna().mean(), abs=0.03)
    assert model.probability("gross > 80") == pytest.approx((rows.gross > 80).mean(), abs=0.03)
    assert abs(model.expectation("opened") - bills.opened.mean()) < pd.Timedelta(days=10)


@pytest.mark.parametrize(
    "given",
    [
        "tax < 0",
        {"net": 5, "tax": 1, "gross": 7},
        "net > gross",
        {"status": "open", "closed": "2020-06-01"},
    ],
    ids=str,
)
def test_an_impossible_given_is_refused(model, given):
    with pytest.raises(ValueError, match="impossible"):
        model.sample(5, given=given)


def test_violations_are_named_by_rule_and_keep_the_index(model, bills):
    rows = bills[10:13].assign(gross=lambda t: t.gross + [0, 0.01, np.nan])
    found = model.violations(rows)
    assert list(found) == model.constraint and found.index.equals(rows.index)
    assert np.argwhere(found).tolist() == [[1, 0]]
    with pytest.warns(UserWarning, match=r"row 1 breaks net \+ tax == gross"):
        assert np.isfinite(model.score_samples(rows)).tolist() == [True, False, True]


def test_rows_that_break_rules_are_refused_or_dropped(bills):
    dirty = bills.copy()
    dirty.loc[7, "gross"] += 1
    dirty.loc[9, ["net", "tax"]] = dirty.gross[9] + 1, np.nan
    rules = ["net + tax == gross", "tax >= 0"]
    with pytest.raises(ValueError, match="row 7 breaks net.*\n.*row 9 breaks the rules taken"):
        fit(dirty, rules)
    with pytest.warns(UserWarning, match="2 of 300 rows"):
        assert np.isfinite(fit(dirty, rules, on_violation="drop").score(dirty))


def tables():
    rng = np.random.default_rng(1)
    a, b, c, d = rng.integers(1, 500, (4, N))
    x, y = rng.lognormal(size=(2, N))
    chain = dict(zip("abc", np.cumsum(rng.integers(1, 4, (3, N)), axis=0) + a, strict=True))
    tenths = {name: column / 10 for name, column in zip("ab", (a % 9, b % 9), strict=True)}
    kind, price = rng.choice(["sum", "gap"], N), x.round(2)
    yield ["b < c", "a < b"], chain, "(a < b) & (b < c)"
    yield ["a < b < c"], {k: v / 100 for k, v in chain.items()}, "(a < b) & (b < c)"
    yield ["a + b <= c"], tenths | {"c": (a % 9 + b % 9 + c % 30) / 10}, "a + b <= c"
    yield ["x + y == z"], {"x": x, "y": y, "z": x + y}, "abs(x + y - z) < 1e-12"
    yield ["x * y <= z"], {"x": x, "y": y, "z": x * y + c / 100}, "x * y <= z"
    yield ["x / y == z"], {"x": x, "y": y, "z": x / y}, "abs(x / y - z) < 1e-11"
    yield ["a != b"], {"a": a, "b": a + 1 + b % 2}, "a != b"
    yield ["5 * t == n"], {"n": 5 * a, "t": a}, "5 * t == n"
    yield ["abs(a - b) <= 3"], {"a": a, "b": a + b % 4}, "abs(a - b) <= 3"
    yield (
        ["total == price * n", "due == total + fee"],
        {
            "due": price * (a % 5) + b,
            "total": price * (a % 5),
            "fee": b,
            "price": price,
            "n": a % 5,
        },
        "(abs(total - price * n) < 1e-9) & (abs(due - total - fee) < 1e-9)",
    )
    yield (
        ['kind == "sum" -> c == a + b', 'kind == "gap" -> c < a - b'],
        {"kind": kind, "a": a, "b": b, "c": np.where(kind == "sum", a + b, a - b - c)},
        "((kind == 'sum') & (c == a + b)) | ((kind == 'gap') & (c < a - b))",
    )
    yield (
        ["r == a + b", "s == c + d", "t == a + c", "u == b + d"],
        {"r": a + b, "s": c + d, "t": a + c, "u": b + d, "a": a, "b": b, "c": c, "d": d},
        "(r == a + b) & (s == c + d) & (t == a + c) & (u == b + d)",
    )
    single = {"x": x.astype("float32"), "y": y.astype("float32")}
    single["z"] = single["x"] + single["y"]
    yield ["x + y == z", "x < z"], single, "(abs(x + y - z) < 1e-5) & (x < z)"
    towns = {"home": np.array(list("pqr"))[a % 3], "work": np.array(list("qrs"))[a % 3]}
    yield ["home != work"], towns, "home != work"


@pytest.mark.parametrize("rules, columns, query", list(tables()), ids=[str(t[0]) for t in tables()])
def test_ties_hold_on_the_values_that_come_back(rules, columns, query):
    frame = pd.DataFrame(columns)
    model = fit(frame[:250], rules)
    rows = model.sample(1000, random_state=0)
    assert rows.eval(query, engine="python").all() and rows.dtypes.equals(frame.dtypes)
    assert np.isfinite(model.score_samples(frame[250:])).all()
    for name in frame.select_dtypes("number"):
        assert abs(rows[name].mean() - frame[name][:250].mean()) < 0.2 * frame[name].std()


def test_two_sets_of_combinations_that_share_a_column():
    rng = np.random.default_rng(0)
    city = rng.integers(30, size=N)
    frame = pd.DataFrame({"city": city * 7, "land": (city % 4).astype(str)})
    frame["shop"] = np.where(city % 5, ((city + rng.integers(2, size=N)) % 9).astype(str), None)
    frame["shop"] = "s" + frame.shop
    rules = ["combinations(land, city)", "combinations(city, shop)"]
    model = fit(frame, rules, empty=["shop"], min_count=1)
    rows = model.sample(2000, random_state=0)
    assert len(rows.merge(frame.drop_duplicates())) == 2000
    assert model.violations(frame[:1].assign(city=1)).to_numpy().all()


def test_a_combination_seen_only_with_a_hole_is_no_violation():
    frame = pd.DataFrame({"a": ["x", "x", "y", "z"] * 5, "b": [1, np.nan, 2, np.nan] * 5})
    rows = fit(frame, "combinations(a, b)").sample(300, random_state=0)
    assert set(rows.b[rows.a == "x"]) == {1} and (rows.a == "z").any()


def test_a_condition_that_no_draw_meets_is_an_error():
    x, y = np.random.default_rng(0).random((2, 50))
    model = fit(pd.DataFrame({"x": x, "y": y, "z": x**2 + y**2}), "x**2 + y**2 == z")
    assert np.allclose(model.sample(20, random_state=0, given={"z": 0.5}).eval("x*x + y*y"), 0.5)
    with pytest.raises(ValueError, match=r"(?s)too rare.*1 - x"):
        model.sample(1, random_state=0, given="x * (1 - x) + y * (1 - y) > 0.501")


@pytest.mark.parametrize(
    "rules, message",
    [
        ('status == "clsoed"', "no category 'clsoed'. Did you mean 'closed'"),
        ('status in ["open", "clsoed"]', "Did you mean 'closed'"),
        ("status == open", 'Put it in quotes: "open"'),
        ("status > 3", "status holds text"),
        ('net == "high"', "net holds numbers, which cannot be compared with text"),
        ("net > status", "status holds categories"),
        ('status < "open"', "no order"),
        ("opened > 5", "must be compared with a date"),
        ('opened > "soon"', "'soon' is none"),
        ("nett > 0", "Did you mean net"),
        ("net", "True or false is needed"),
        ("emty(net)", "Did you mean empty"),
        (["tax >= 0", "net > 5", "net < 3"], "contradict(?s:.*):\n  net > 5\n  net < 3\n"),
        (["net <= gross", "gross < net"], "contradict"),
        (7, "must be a formula"),
    ],
    ids=str,
)
def test_a_bad_rule_is_named(bills, rules, message):
    with pytest.raises(ValueError, match=message):
        fit(bills[bills.net > 5].assign(net=lambda t: t.net.mask(t.index == 0, 1)), rules)


def test_a_list_may_name_a_category_that_the_rows_lack(bills):
    with pytest.warns(UserWarning, match="'reopened', which 'status' never holds"):
        model = fit(bills, 'status in ["open", "reopened", "closed", "lost"]')
    assert not model.violations(bills[:1].assign(status="reopened")).any(axis=None)
    assert "reopened" not in set(model.sample(500, random_state=0).status)
