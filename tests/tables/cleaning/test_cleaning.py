"""Imputing and repairing, on tables and on bits."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from skpsdd import CircuitImputer, FullyFactorized, SamplePSDDEnsemble, TableDensity
from skpsdd.logic import localization

from conformance import assert_passes_checks
from oracle import all_rows, hide, joint, random_task

STRATEGIES = ["most_probable", "mean", "sample"]
RULES = [
    "net + tax == gross",
    "tax >= 0",
    'kind == "export" -> tax == 0',
    "paid <-> not empty(closed)",
    "opened <= closed",
]


def imputer(rules=None, **options):
    return CircuitImputer(TableDensity(n_estimators=2, constraint=rules), random_state=0, **options)


@pytest.fixture(scope="module")
def bills():
    rng, n = np.random.default_rng(0), 400
    kind, items = rng.choice(["home", "export"], n), rng.integers(1, 9, n)
    net = (items * rng.normal(20, 1, n)).round(2)
    tax, paid = (0.2 * net * (kind == "home")).round(2), rng.random(n) < 0.7
    opened = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(rng.integers(300, size=n), "D")
    closed = (opened + pd.to_timedelta(rng.integers(9, size=n), "D")).where(paid)
    columns = {
        "kind": pd.Categorical(kind, ["home", "export"]),
        "items": pd.array(items, "Int64"),
        "net": net,
        "tax": tax,
        "gross": (net + tax).round(2),
        "paid": pd.array(paid, "boolean"),
        "opened": opened,
        "closed": closed,
    }
    return pd.DataFrame(columns, index=np.arange(n)[::-1] * 3)


@pytest.fixture(scope="module")
def holes(bills):
    hidden = np.random.default_rng(1).random(bills.shape) < 0.2
    return bills.mask(hidden & (bills.columns != "closed"))


@pytest.fixture(scope="module")
def fitted(holes):
    return imputer(RULES).fit(holes)


def is_valid(t):
    return (
        ((t.net + t.tax - t.gross).abs() < 1e-9)
        & (t.tax >= 0)
        & ((t.kind != "export") | (t.tax == 0))
        & (t.paid == t.closed.notna())
        & ~(t.opened > t.closed)
    )


def differ(a, b):
    return ~((a == b).fillna(False) | (a.isna() & b.isna())).astype(bool)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_table_comes_back_filled_and_valid(fitted, bills, holes, strategy):
    filled = fitted.set_params(strategy=strategy, repair=False).transform(holes)
    assert filled.dtypes.equals(holes.dtypes) and filled.index.equals(holes.index)
    assert filled.where(holes.notna()).equals(holes) and filled.isna().equals(bills.isna())
    assert is_valid(filled).all()
    amounts = ["net", "tax", "gross"]
    determined = holes[amounts].isna().sum(axis=1) == 1
    assert filled[amounts][determined].equals(bills[amounts][determined])
    error = (filled["items"] - bills["items"])[holes["items"].isna()].abs().mean()
    assert error < (1.2 if strategy == "sample" else 0.7)  # The median would be off by 2.


def test_means_are_the_expectations_and_draws_vary(fitted, bills):
    rows = bills[:1].assign(opened=pd.NaT, closed=pd.NaT, paid=False)
    model = fitted.estimator_
    filled = fitted.set_params(strategy="mean", repair=False).transform(rows)
    assert filled.dtypes["opened"] == bills.dtypes["opened"]
    given = rows.iloc[0].drop("opened").to_dict()
    gap = filled.opened.iloc[0].tz_localize(None) - model.expectation("opened", given)
    assert abs(gap) < bills.opened.std() * 2 / 32**0.5  # A tied cell's mean is of 32 draws.
    draws = fitted.set_params(strategy="sample").transform(rows.iloc[[0] * 50])
    assert draws.opened.nunique() > 20


def test_a_determined_cell_may_be_finer_or_larger_than_training(fitted, bills):
    rows = bills[bills.kind == "home"][:2].assign(net=[10.125, 9e6], tax=[2, 1e6], gross=np.nan)
    assert fitted.set_params(repair=False).transform(rows).gross.tolist() == [12.125, 1e7]


def test_the_likeliest_categories_match_enumeration():
    rng = np.random.default_rng(0)
    world = pd.DataFrame(product("abc", "xyz", "pq"), columns=["u", "v", "w"]).query("u+v != 'ax'")
    frame = world.sample(300, replace=True, weights=rng.exponential(size=16), random_state=0)
    model = imputer('u == "a" -> v != "x"').fit(frame)
    rows = world.assign(u=None, v=None)[:2].astype(world.dtypes)
    best = (
        world.assign(p=model.estimator_.score_samples(world)).sort_values("p").groupby("w").last()
    )
    assert model.transform(rows).set_index("w").sort_index().equals(best[["u", "v"]])


def test_polars_and_arrays(bills):
    frame = pl.DataFrame({"kind": bills.kind.tolist(), "n": bills["items"].tolist()})
    frame = frame.with_columns(pl.col("kind").cast(pl.Categorical), twice=2.0 * pl.col("n"))
    holes = frame.with_columns(
        pl.when(pl.int_range(pl.len()) % 5 != j).then(pl.col(name))
        for j, name in enumerate(frame.columns)
    )
    filled = imputer("twice == 2 * n").fit_transform(holes)
    assert filled.schema == frame.schema and filled["kind"].null_count() == 0
    assert filled.drop("kind").equals(frame.drop("kind"))
    blank = imputer().fit(frame).transform(frame[:1].with_columns(kind=None))
    assert blank.schema == frame.schema and blank["kind"].null_count() == 0
    array = holes.drop("kind").to_numpy()
    assert (imputer("x1 == 2 * x0").fit_transform(array) == frame.drop("kind").to_numpy()).all()
    assert imputer().fit_transform([["a", 1], ["a", None], [None, 1]]).tolist() == [["a", 1]] * 3


def test_the_default_follows_the_table():
    mass = np.r_[np.random.default_rng(0).normal(4200, 300, 40).round(), np.nan][:, None]
    assert 3800 < CircuitImputer(random_state=0).fit_transform(mass)[-1, 0] < 4600
    for bits in ([[0, 1], [1, np.nan]], sparse.csr_array([[0, 1], [1, 1]])):
        assert isinstance(CircuitImputer().fit(bits).estimator_, SamplePSDDEnsemble)
    with pytest.raises(ValueError, match='"marginal" is for binary columns'):
        CircuitImputer(strategy="marginal").fit(mass)


def test_without_repair_a_broken_row_is_an_error_or_is_ignored(fitted, bills):
    rows = bills[:2].assign(gross=lambda t: t.gross + [0, 1], items=pd.NA)
    fitted.set_params(repair=False)
    with pytest.raises(ValueError, match="(?s)row 1 breaks net.*repair=True"):
        fitted.transform(rows)
    fitted.estimator_.on_violation = "drop"
    with pytest.warns(UserWarning, match="Nothing is inferred"):
        filled = fitted.transform(rows)
    fitted.estimator_.on_violation = "raise"
    assert filled.drop(columns="items").equals(rows.drop(columns="items"))
    assert filled["items"].notna().all()


@pytest.mark.filterwarnings("error")
def test_a_dirty_table_is_repaired_in_the_cells_that_were_wrong(bills):
    dirty = bills.copy()
    dirty.iloc[0:10, 2] *= 10
    dirty.iloc[10:20, 4] += 500
    dirty.iloc[15:25, 5] = ~dirty.paid.iloc[15:25]
    dirty.iloc[::7, 1] = pd.NA
    mended = imputer(RULES, repair={"closed": np.inf}).fit_transform(dirty)
    assert is_valid(mended).all() and mended.dtypes.equals(bills.dtypes)
    assert mended.drop(columns="items").equals(bills.drop(columns="items"))
    assert mended["items"].notna().all()


def test_costs_decide_and_protect(fitted, bills):
    rows = bills[bills.kind == "home"][:5].assign(gross=lambda t: t.gross + 100)
    for costs, changed in [(True, "gross"), ({"gross": 2, "tax": 3}, "net"), ({"tax": 0.5}, "tax")]:
        mended = fitted.set_params(repair=costs).transform(rows)
        assert rows.columns[differ(rows, mended).any()].tolist() == [changed]
    with pytest.raises(ValueError, match="Row 0 cannot be repaired"):
        fitted.set_params(repair=dict.fromkeys(["net", "tax", "gross"], np.inf)).transform(rows)
    for costs, message in [({"nett": 1}, "names 'nett'"), ({"net": 0}, "above 0")]:
        with pytest.raises(ValueError, match=message):
            fitted.set_params(repair=costs).transform(rows)


def test_repairs_of_a_table_are_as_cheap_as_brute_force_finds():
    rng = np.random.default_rng(0)
    world = np.array(list(product(range(4), range(4), range(7), range(3), range(4))), float)
    a, b, c, d, e = world.T
    valid = world[(a + b == c) & ((d != 2) | (a < e)) & ((d == 0) == (b == 0)) & (e != b)]
    rules = ["x0 + x1 == x2", "x3 == 2 -> x0 < x4", "x3 == 0 <-> x1 == 0", "x4 != x1"]
    rules += [f"0 <= x{j} <= {int(most)}" for j, most in enumerate(world.max(axis=0))]
    costs = np.array([1, 1.5, 1, 2.5, 0.5])
    dirty = hide(rng.permutation(world)[:150], 0.1, rng)
    model = imputer(rules, repair=dict(enumerate(costs))).fit(np.tile(valid, (3, 1)))
    for row, mended in zip(dirty, model.transform(dirty), strict=True):
        own = costs * ~np.isnan(row)
        assert (valid == mended).all(axis=1).any()
        assert (mended != row) @ own == ((valid != row) @ own).min()


@pytest.mark.parametrize("seed", range(5))
def test_repairs_of_bits_are_the_cheapest_and_then_the_likeliest(seed):
    rng, rows = np.random.default_rng(seed), all_rows(7)
    formula, truth, X = random_task(7, 200, rng)
    costs = rng.integers(1, 3, 7)
    density = SamplePSDDEnsemble(n_estimators=2, constraint=formula)
    model = CircuitImputer(density, repair=dict(enumerate(costs)), random_state=0).fit(
        np.r_[X, rows]
    )
    p = joint(model.estimator_)
    mended = model.transform(rows)
    assert (model.transform(sparse.csr_array(rows)).toarray() == mended).all()
    for row, found in zip(rows, mended, strict=True):
        spent = np.where(truth, (rows != row) @ costs, np.inf)
        best = p * (spent == spent.min())
        assert best[(rows == found).all(axis=1)] == pytest.approx([best.max()])
    dirty = hide(rows, 0.3, rng)
    for row, found in zip(dirty, model.set_params(strategy="mean").transform(dirty), strict=True):
        own = costs * ~np.isnan(row)
        assert truth[(rows == found).all(axis=1)].all()
        assert (found != row) @ own == ((rows[truth] != row) @ own).min()


def test_many_independent_faults_stay_cheap_and_the_limit_names_the_row(monkeypatch):
    rules = [f"exactly(1, x{6 * i}..x{6 * i + 5})" for i in range(12)]
    X = np.tile(np.eye(6)[[0, 1, 2, 3, 4, 4, 4, 4, 5]], 12)
    density = SamplePSDDEnsemble(n_estimators=1, constraint=rules)
    model = CircuitImputer(density, repair=True, random_state=0).fit(X)
    dirty = np.r_[X[:1], np.zeros((1, 72)), np.tile([0, 1, 1, 0, 1, 0], (1, 12))]
    assert (model.transform(dirty)[1:].reshape(-1, 6).sum(axis=1) == 1).all()
    assert (model.transform(dirty) != dirty).sum(axis=1).tolist() == [0, 12, 24]
    monkeypatch.setattr(localization, "MAX_CONFLICTS", 15)
    with pytest.raises(ValueError, match="Row 2 has too many wrong cells"):
        model.transform(dirty)


def test_repair_changes_nothing_without_rules():
    X = [[0, 1], [1, np.nan], [1, 1]]
    assert CircuitImputer(FullyFactorized(), repair=True).fit_transform(X)[1].tolist() == [1, 1]


def test_check_estimator():
    assert_passes_checks(CircuitImputer(TableDensity(n_estimators=1), repair=True), at_least=40)


def test_a_valid_row_that_looks_wrong_gets_a_warning():
    table = pd.DataFrame({"kind": ["a", "b"] * 30, "net": range(60), "tax": [1, 2, 3] * 20})
    table = table.assign(gross=table.net + table.tax, paid=[True, False] * 30)
    cleaner = imputer(["net + tax == gross"], repair=True).fit(table)
    with pytest.warns(UserWarning, match="row 1 gets a value far outside .* in 'tax'"):
        assert cleaner.transform(table[4:6].assign(net=[4, 50], tax=np.nan)).tax.tolist() == [
            2,
            -42,
        ]
    with pytest.warns(UserWarning, match="row 0 keeps a category that training lacks, in 'kind'"):
        cleaner.transform(table[:2].assign(kind=["A", "b"]))
    with pytest.raises(ValueError, match="'paid' held True and False in training"):
        cleaner.transform(table.assign(paid="False"))
    model = cleaner.estimator_
    assert model.probability({"tax": range(1, 3)}) == model.probability("tax in [1, 2]")
    assert model.probability(table.iloc[0][["kind"]]) == model.probability('kind == "a"')
