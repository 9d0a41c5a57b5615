"""GroupedTableDensity, against enumeration and groups from known distributions."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import GridSearchCV, GroupKFold

from skpsdd import GroupedTableDensity, TableDensity, check_rules
from skpsdd.exceptions import DataWarning, RuleViolationWarning

from conformance import assert_passes_checks

STEP = "year == previous(year) + 1"


def fitted(X, rules=None, order=None, **arguments):
    estimator = TableDensity(**{"n_estimators": 1} | arguments)
    model = GroupedTableDensity(estimator, by="key", order=order, constraint=rules, random_state=0)
    return model.fit(X)


def long_table(rng, sizes, **fixed):
    heads = pd.DataFrame({"key": np.arange(len(sizes)), **fixed})
    X = heads.loc[heads.index.repeat(sizes)].reset_index(drop=True)
    return X, X.groupby("key").cumcount()


def panel(n_people=150, seed=0):
    rng = np.random.default_rng(seed)
    sexes = rng.choice(["f", "m"], n_people)
    X, turn = long_table(rng, rng.integers(2, 6, n_people), sex=sexes)
    X["year"] = (turn + rng.integers(2000, 2004, n_people)[X.key]).astype("int16")
    X["pay"] = (rng.normal(50, 8, n_people)[X.key] + 2 * turn + rng.normal(0, 4, len(X))).round(1)
    X["job"] = pd.Categorical(np.where(X.pay + rng.normal(0, 5, len(X)) > 55, "desk", "floor"))
    return X


def households(n=400):
    rng = np.random.default_rng(0)
    X, turn = long_table(rng, rng.integers(1, 6, n))
    others = np.where((turn == 1) & (rng.random(len(X)) < 0.7), "spouse", "child")
    X["role"] = np.where(turn == 0, "head", others)
    X["age"] = np.where(X.role == "child", 0, 25) + rng.integers(0, 25, len(X))
    return X


def invoices(n=300, decimals=2):
    rng = np.random.default_rng(0)
    X, _ = long_table(rng, rng.integers(1, 5, n))
    X["amount"] = rng.gamma(4, 20, len(X)).round(decimals)
    X["rebate"] = (X.amount * rng.random(len(X)) / 5).round(decimals)
    X["due"] = (X.amount - X.rebate).groupby(X.key).transform("sum").round(decimals)
    return X


def assert_obeys(rows, rules, order=None):
    assert not check_rules(rows, rules, by="key", order=order).any(axis=None)


@pytest.fixture(scope="module")
def people():
    return fitted(panel(500), STEP, "year")


def test_check_estimator():
    assert_passes_checks(GroupedTableDensity(TableDensity(n_estimators=1)), 35)


@pytest.mark.filterwarnings("ignore::skpsdd.exceptions.RuleViolationWarning")
@pytest.mark.parametrize(
    "rules",
    [
        [],
        ['total(state == "a") == 1', "total(1) <= 3"],
        ['previous(state) != "b"'],
        ['total(state == "a") <= 1', "mostly(state != previous(state))", "kind -> total(1) > 1"],
        ["total(n) == 2", "0 <= n <= 1"],
        ["empty(previous(n)) -> n == 0", "total(n > previous(n)) <= 1"],
    ],
)
def test_scores_sum_to_one_and_are_those_of_samples(rules):
    rows = list(itertools.product("ab", [0, 1]))
    groups = [x for n in (1, 2, 3) for x in itertools.product(rows, repeat=n)]
    every = pd.DataFrame(
        [
            (2 * key + kind, bool(kind), turn, *row)
            for kind in (0, 1)
            for key, group in enumerate(groups)
            for turn, row in enumerate(group)
        ],
        columns=["key", "kind", "turn", "state", "n"],
    ).astype({"state": "category"})
    hard = [rule for rule in rules if "mostly" not in rule] + ["turn == previous(turn) + 1"]
    broken = check_rules(every, hard, by="key", order="turn").any(axis=1)
    keys = every.key[~broken.groupby(every.key).transform("any")].unique()
    rng = np.random.default_rng(0)
    drawn = rng.choice(keys, 2000, p=rng.dirichlet(np.ones(len(keys))))
    X = pd.DataFrame({"key": drawn, "new": range(2000)}).merge(every).drop(columns="key")
    X = X.rename(columns={"new": "key"})[every.columns]
    model = fitted(X, [*rules, hard[-1]], "turn", n_estimators="auto")
    p = np.exp(every.assign(score=model.score_samples(every)).groupby("key").score.sum())
    assert p[keys].min() > 0
    assert p[keys].sum() == pytest.approx(p.sum()) == pytest.approx(1, abs=0.02)

    def spelt(table):
        cells = table.kind.astype(str) + table.state.astype(str) + table.n.astype(str)
        return cells.groupby(table.key).sum()

    shares = spelt(model.sample(5000, 0)).value_counts(normalize=True)
    np.testing.assert_allclose(shares.reindex(spelt(every), fill_value=0), p, atol=0.015)


def test_samples_are_like_the_groups(people):
    X = panel(500)
    rows = people.sample(1500, 0)
    groups = rows.groupby("key")
    assert people.fixed_ == ["sex"]
    assert groups.ngroups == 1500
    assert not rows.key.isin(X.key).any()
    assert rows.equals(rows.sort_values(["key", "year"]))
    assert (rows.dtypes == X.dtypes).all()
    assert (groups.sex.nunique() == 1).all()
    assert (groups.year.diff().dropna() == 1).all()
    assert groups.size().mean() == pytest.approx(len(X) / 500, rel=0.05)
    assert groups.pay.diff().mean() == pytest.approx(2, abs=0.5)
    for lag in (1, 3):
        ours, real = (x.pay.corr(x.groupby("key").pay.shift(lag)) for x in (rows, X))
        assert ours == pytest.approx(real, abs=0.035 * lag)


@pytest.mark.parametrize("order", ["year", None])
def test_the_order_of_the_table_does_not_matter(order):
    X = panel(60).astype({"key": str})
    shuffled = X.sample(frac=1, random_state=0)
    model, other = (fitted(table, order=order) for table in (X, shuffled))
    pd.testing.assert_frame_equal(model.sample(20, 0), other.sample(20, 0))
    if order:
        np.testing.assert_allclose(
            model.score_samples(shuffled), model.score_samples(X)[shuffled.index]
        )


def test_given_sets_what_a_whole_group_has(people):
    rows = people.sample(40, 0, given=[{"sex": "f"}, "total(1) == 4"])
    assert (rows.sex == "f").all()
    assert len(rows) == 160
    with pytest.raises(ValueError, match="fixed columns, which are 'sex'"):
        people.sample(given="pay > 50")


def test_a_fixed_column_that_changes_scores_low(people):
    X = panel(3, seed=1)
    with pytest.warns(DataWarning, match="change in 'sex'"):
        scores = people.score_samples(X.assign(sex=["f"] + ["m"] * (len(X) - 1)))
    assert -np.inf < scores[1] < people.score_samples(X.assign(sex="m"))[1] - 5


def test_households_keep_their_counts():
    rules = ['total(role == "head") == 1', 'total(role == "spouse") <= 1', "total(1) <= 5"]
    X = households()
    rows = fitted(X, rules).sample(1500, 0)
    assert_obeys(rows, rules)
    assert (rows.role == "head").groupby(rows.key).sum().eq(1).all()
    pd.testing.assert_series_equal(
        *(x.role.value_counts(normalize=True).sort_index() for x in (rows, X)), atol=0.025
    )


@pytest.mark.parametrize("decimals", [2, 16])
def test_invoices_add_up(decimals):
    X = invoices(decimals=decimals)
    model = fitted(X, ["total(amount - rebate) == due", "rebate >= 0", "rebate <= amount"])
    rows = model.sample(500, 0)
    np.testing.assert_allclose(
        (rows.amount - rows.rebate).groupby(rows.key).transform("sum"), rows.due
    )
    assert rows.amount.mean() == pytest.approx(X.amount.mean(), rel=0.07)
    assert rows.amount.std() == pytest.approx(X.amount.std(), rel=0.25)
    assert np.isfinite(model.score(X))
    with pytest.warns(RuleViolationWarning, match="total"):
        assert model.score(X.assign(due=X.due + (X.key == 3))) == -np.inf


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_shares_add_up_to_one(dtype):
    X = invoices(100, decimals=16)
    X = X[["key"]].assign(share=(X.amount / X.groupby("key").amount.transform("sum")).astype(dtype))
    rows = fitted(X, ["total(share) == 1", "share > 0"]).sample(200, 0)
    np.testing.assert_allclose(rows.groupby("key").share.sum(), 1, rtol=1e-6)
    assert rows.share.min() > 0


def test_a_row_may_be_held_against_its_total():
    rules = ["total(amount) <= 700", "total(1) > 1 -> amount < total(amount)", "amount > 0"]
    assert_obeys(fitted(invoices(), rules).sample(300, 0), rules)


def test_stays_do_not_overlap():
    rng = np.random.default_rng(0)
    X, _ = long_table(rng, rng.integers(1, 5, 200))
    days = pd.Series(rng.integers(1, 30, len(X)) + 10).groupby(X.key).cumsum()
    days += rng.integers(900, size=200)[X.key]
    X["end"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    X["start"] = X.end - pd.to_timedelta(rng.integers(10, size=len(X)), "D")
    rows = fitted(X, ["start >= previous(end)", "start <= end"], "start").sample(500, 0)
    waits = (rows.start - rows.groupby("key").end.shift()).dt.days.dropna()
    assert waits.min() >= 0
    assert waits.mean() == pytest.approx(20.5, abs=3)


def test_categories_may_order_the_rows():
    X = panel(100)
    waves = pd.CategoricalDtype(["one", "two", "three", "four", "five"], ordered=True)
    X["year"] = pd.Categorical.from_codes(X.groupby("key").cumcount(), dtype=waves)
    rows = fitted(X, order="year").sample(200, 0)
    assert rows.year.cat.codes.groupby(rows.key).diff().min() == 1
    with pytest.raises(ValueError, match="order of the texts in 'year' is not known"):
        fitted(X.astype({"year": str}), order="year")


@pytest.mark.parametrize("term", ["amount * rebate", "2 * amount", "due", "due > 9", "2"])
def test_a_total_that_cannot_be_kept_is_refused(term):
    with pytest.raises(ValueError, match=r"cannot be kept.*total\(debit - credit\)"):
        fitted(invoices(20), f"total({term}) >= 0")


def test_check_rules_looks_across_rows():
    X = pd.DataFrame({"key": list("babab"), "t": [3, 2, 1, 1, 2], "x": [9, 5, 1, None, 2]})
    rules = [
        "x == previous(x) + 1",
        "total(x * t) < 30",
        "total(x > 1) == 1",
        "total(1) == 3",
        "empty(previous(t)) -> t == 2",
    ]
    found = check_rules(X, rules, by="key", order="t").to_numpy().T.astype(int).tolist()
    assert found == [
        [1, 0, 0, 0, 0],
        [1, 0, 1, 0, 1],
        [1, 0, 1, 0, 1],
        [0, 1, 0, 1, 0],
        [0, 0, 1, 1, 0],
    ]
    assert check_rules(X, "t < previous(t)", by="key").sum().item() == 1
    with pytest.raises(ValueError, match="check_rules with by"):
        check_rules(X, rules)
    with pytest.raises(ValueError, match="previous takes one column"):
        check_rules(X, "previous(x + 1) > 0", by="key")


def test_bad_keys_and_orders_name_their_rows(people):
    X = panel(20)
    with pytest.raises(ValueError, match=r"'key' is empty .* 4\)"):
        fitted(X.assign(key=X.key.where(X.index != 4)))
    with pytest.raises(ValueError, match=r"the same 'year' .* 0 and 1\)"):
        people.score(X.assign(year=X.year.where(X.index != 1, X.year[0])))


def test_broken_groups_are_refused_dropped_or_softened():
    X = panel(300)
    X["year"] += (X.key < 60) * X.groupby("key").cumcount().clip(upper=1).astype("int16")
    with pytest.raises(ValueError, match=r"60 of .* rows break(.|\n)*row 1 breaks year"):
        fitted(X, STEP, "year")
    with pytest.warns(RuleViolationWarning, match="other rows of their groups"):
        model = fitted(X, STEP, "year", on_violation="drop")
    with pytest.warns(RuleViolationWarning, match="left out"):
        assert model.score(X) == pytest.approx(model.score(X[X.key >= 60]))
    model = fitted(X, STEP, "year", on_violation="soften")
    assert model.exceptions_ == pytest.approx({STEP: 60 / len(X)}, abs=0.015)
    assert model.violations(model.sample(1500, 0)).mean().item() == pytest.approx(
        60 / len(X), abs=0.02
    )


def test_holes_and_cells_that_do_not_apply():
    X = panel(200)
    rng = np.random.default_rng(0)
    X["bonus"] = (X.pay / 10).round().where(X.job == "desk")
    X[["sex", "pay"]] = X[["sex", "pay"]].mask(rng.random((len(X), 2)) < 0.15)
    rules = [STEP, 'job == "floor" <-> empty(bonus)', "total(bonus > 8) <= 5", "total(pay) > 0"]
    model = fitted(X, rules, "year")
    rows = model.sample(300, 0)
    assert model.fixed_ == ["sex"]
    assert rows.drop(columns="bonus").notna().all(axis=None)
    assert_obeys(rows, rules, "year")
    assert np.isfinite(model.score_samples(X[:100])).all()


@pytest.mark.parametrize("min_count", ["auto", 5])
def test_rare_values_are_counted_by_groups(min_count):
    X = panel(100).astype({"job": str})
    X.loc[X.key < 3, "job"] = "spy"
    X.loc[(X.key >= 90) & (X.groupby("key").cumcount() == X.key % 3 // 2), "job"] = "chef"
    X["name"] = "person " + X.key.astype(str)
    model = fitted(X, order="year", min_count=min_count, identifiers=["name"])
    rows = model.sample(1000, 0)
    assert (X.job == "spy").sum() > 5
    assert set(rows.job) == {"desk", "floor", "chef", "other"}
    assert (rows.groupby("key").name.nunique() == 1).all()
    assert rows.name.nunique() == 1000
    assert (b"spy" in pickle.dumps(model)) == (min_count == "auto")


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_libraries_and_saving(convert):
    X = panel(50).astype({"job": str})
    model = pickle.loads(pickle.dumps(fitted(convert(X), STEP, "year")))
    rows = model.sample(30, 0)
    assert rows.schema == convert(X).schema
    pd.testing.assert_frame_equal(rows.to_pandas(), fitted(X, STEP, "year").sample(30, 0))


def test_a_categorical_key_gets_a_category_for_each_new_group():
    rows = fitted(invoices(60).astype({"key": "category"})).sample(20, random_state=0)
    assert rows.key.nunique() == len(rows.key.cat.categories) == 20


def test_a_search_splits_by_groups():
    X = panel(120)
    model = GroupedTableDensity(
        TableDensity(n_estimators=1), by="key", order="year", constraint=STEP
    )
    search = GridSearchCV(model, {"estimator__k": [1, 64]}, cv=GroupKFold(2)).fit(X, groups=X.key)
    assert search.best_params_ == {"estimator__k": 64}
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
