"""What real tables hold: keys, look-up columns, rare values, and text that is something else."""

import itertools
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skpsdd import CircuitImputer, TableDensity
from skpsdd.exceptions import DataWarning

N = 300
rng = np.random.default_rng(0)
AGES, KINDS = rng.integers(18, 80, N), rng.choice(["home", "export"], N)


def fit(table, rules=None, **options):
    return TableDensity(constraint=rules, random_state=0, **options).fit(table)


@pytest.mark.parametrize(
    "keys",
    [
        pd.Series(np.arange(N), dtype="Int32"),
        pd.Series(rng.choice(2**15, N, replace=False), dtype="int16"),
        pd.Series(rng.integers(2**63, 2**64 - 1, N, np.uint64)),
        pd.Series([f"key-{n}" for n in range(N)]),
        pd.Series([f"p{n}" for n in range(N)], dtype="category"),
        pd.Series(pd.date_range("2020", periods=N, freq="h", tz="Europe/Paris")),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_identifiers_stay_outside_the_model(keys):
    table = pd.DataFrame({"key": keys, "age": AGES})
    model = fit(table, identifiers=["key"])
    drawn = pickle.loads(pickle.dumps(model)).sample(400, random_state=0).key
    assert drawn.is_unique and set(drawn).isdisjoint(keys) and drawn.dtype.name == keys.dtype.name
    assert b"p17" not in pickle.dumps(model._table) and b"key-17" not in pickle.dumps(model._table)
    assert np.array_equal(model.score_samples(table), model.score_samples(table.assign(key=None)))
    ages = pd.DataFrame({"key": None, "age": range(-500, 600)})
    assert np.exp(model.score_samples(ages)).sum() == pytest.approx(1, abs=1e-3)
    holes = table.assign(age=table.age.mask(table.index < 9))
    filled = CircuitImputer(TableDensity(identifiers=["key"])).fit_transform(holes)
    assert filled.key.equals(keys) and filled.age.notna().all()


def test_identifiers_cannot_be_asked_about_or_run_out():
    table = pd.DataFrame({"key": np.arange(100, dtype="int8"), "age": AGES[:100]})
    with pytest.raises(ValueError, match="'key', which is in identifiers"):
        fit(table, "key > 0", identifiers=["key"])
    with pytest.raises(ValueError, match="room for 28 new identifiers"):
        fit(table, identifiers=["key"]).sample(50)


@pytest.mark.parametrize("as_type", [str, int])
def test_a_key_keeps_its_partners(as_type):
    rng = np.random.default_rng(0)
    town = rng.integers(150, size=1200)
    table = pd.DataFrame({"town": 7 * town, "district": rng.integers(60, size=150)[town]})
    table = table.astype(as_type).assign(
        height=rng.normal(size=150)[town], kind=rng.integers(3, size=1200)
    )
    model, names = fit(table, min_count=1), ["town", "district", "height"]
    rows = model.sample(2000, random_state=0)
    assert len(rows.merge(table[names].drop_duplicates())) > 0.98 * len(rows)
    assert model.probability({"district": table.district[0]}, {"town": table.town[0]}) > 0.99
    assert np.isfinite(model.score_samples(table.assign(district=table.district[0]))).all()


@pytest.mark.parametrize("as_type", [str, int])
def test_a_key_and_its_partner_alone(as_type):
    town = np.random.default_rng(0).integers(200, size=1200)
    table = pd.DataFrame({"town": town, "district": town * 37 % 61}).astype(as_type)
    rows = fit(table, min_count=1).sample(1000, random_state=0)
    assert len(rows.merge(table.drop_duplicates())) > 980


def test_a_look_up_with_exceptions_is_a_distribution():
    rng = np.random.default_rng(0)
    town = rng.integers(30, size=600)
    district = np.where(rng.random(600) < 0.03, rng.integers(8, size=600), town % 8)
    table = pd.DataFrame({"town": town, "district": district, "rich": district < 3}).astype(
        "category"
    )
    every = pd.DataFrame(itertools.product(range(30), range(8), [False, True]), columns=list(table))
    model = fit(table)
    chances = np.exp(model.score_samples(every))
    assert chances.sum() == pytest.approx(1, abs=1e-4)
    rows = model.sample(20_000, random_state=0).astype(int)
    usual = chances[every.town % 8 == every.district].sum()
    assert (
        usual == pytest.approx(np.mean(rows.town % 8 == rows.district), abs=0.01) and usual > 0.93
    )


def test_a_sharp_interaction_among_many_columns():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(4000, 12)).round(1)).add_prefix("n")
    table = table.assign(plan=rng.random(4000) < 0.1, calls=rng.poisson(4.5, 4000))
    table["left"] = (table.plan & (table.calls < 3)) | (table.n0 > 1.6) | (rng.random(4000) < 0.05)
    assert fit(table).probability("left", given="plan and calls < 3") > 0.85


def floats_in(state):
    if isinstance(state, dict | list | tuple):
        parts = state.values() if isinstance(state, dict) else state
        return {x for part in parts for x in floats_in(part)}
    return set(np.ravel(state).tolist()) if isinstance(state, float | np.ndarray) else set()


@pytest.mark.parametrize("dtype", [object, "category"])
def test_rare_values_are_neither_sampled_nor_saved(dtype):
    rng = np.random.default_rng(0)
    names = [*KINDS[:280], *(f"Rare{n // 2}" for n in range(20))]
    table = pd.DataFrame(
        {"who": pd.Series(names, dtype=dtype), "age": np.repeat(rng.uniform(20, 80, 100), 3)}
    )
    table["pay"] = np.r_[np.zeros(100), rng.gamma(2, 1e4, 200).round(2)]
    model = fit(table, 'who == "Rare0" -> age > 0', min_count=5)
    rows, rare = model.sample(3000, random_state=0), {*table.age, *table.pay[100:]}
    assert set(rows.who) == {"home", "export", "Rare0", "other"} and b"Rare1" not in pickle.dumps(
        model
    )
    assert rare.isdisjoint({*rows.age, *rows.pay, *floats_in(model._table)})
    assert np.mean(rows.pay == 0) == pytest.approx(1 / 3, abs=0.05) and rows.pay.min() == 0
    assert np.isfinite(model.score_samples(table)).all()


def test_min_count_refuses_what_it_cannot_hide():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kind": KINDS, "x": rng.random(N)})
    with pytest.raises(ValueError, match="combinations would keep the values of 'x'"):
        fit(table, "combinations(kind, x)", min_count=2)
    with pytest.raises(ValueError, match="too few rows have a value of 'kind'"):
        fit(table, min_count=200)


def test_a_frame_is_completed_row_by_row():
    table = pd.DataFrame({"key": [f"k{n}" for n in range(N)], "kind": KINDS, "age": AGES})
    table["tax"] = np.where(KINDS == "home", AGES // 10, 0)
    model = fit(table, 'kind == "export" <-> tax == 0', identifiers=["key"])
    given = pd.DataFrame(
        {"age": [30, None] * 500, "kind": ["home", "export"] * 500}, index=range(5, 1005)
    )
    rows = model.sample(given=given, random_state=0)
    assert list(rows) == list(table) and rows.kind.equals(given.kind) and rows.key.is_unique
    assert (rows.age[::2] == 30).all() and rows.age[1::2].nunique() > 40
    assert ((rows.tax == 0) == (rows.kind == "export")).all()
    expected = model.probability("tax == 3", given={"age": 30, "kind": "home"})
    assert np.mean(rows.tax[::2] == 3) == pytest.approx(expected, abs=0.07)
    assert rows.equals(model.sample(given=given, random_state=0))
    assert model.sample(given=table[["key"]]).key.equals(table.key)
    with pytest.raises(ValueError, match="rows of given have no valid completion"):
        model.sample(given=pd.DataFrame({"kind": ["export"], "tax": [3]}))
    with pytest.raises(ValueError, match="Leave out n_samples"):
        model.sample(3, given=given)
    frame = pl.DataFrame({"kind": KINDS, "age": AGES})
    assert fit(frame).sample(given=frame.select("age"))["age"].equals(frame["age"])


@pytest.mark.parametrize(
    "given", ["n != 0", "n not in [0, 3]", "n < 0 or n == 2", "n != 0 and m != 0"]
)
def test_a_condition_stays_in_range(given):
    model = fit(pd.DataFrame({"n": AGES[:40] % 4, "m": AGES[40:80] % 4}))
    assert model.sample(5000, random_state=0, given=given).isin(range(4)).all(axis=None)


@pytest.mark.parametrize(
    "cells, message",
    [
        (["export", "export ", "home"], "'export' and 'export '.*str.strip"),
        (["Export", "export", "home"], "differ only in case"),
        (["1017.97", "3.50", "12"], "seems to hold numbers, such as '1017.97'.*to_numeric"),
        (
            ["2020-01-31", "2020-02-01", "2021-05-05 10:00"],
            "dates, such as '2020-01-31'.*to_datetime",
        ),
        (["31/01/2020", "1/2/2020", "Jan 5, 2020"], "seems to hold dates"),
        (["4,0", "3,5", "12"], "numbers, such as '3,5', '4,0'"),
        (["$40.00", "$1,200.50", "$3.10"], "seems to hold numbers.*currency"),
    ],
)
def test_text_that_is_something_else_gets_a_warning(cells, message):
    with pytest.warns(DataWarning, match=message):
        fit(pd.DataFrame({"text": cells * 10}))


def test_a_new_spelling_gets_a_warning_after_the_fit():
    with pytest.warns(DataWarning, match="'export' and 'export '"):
        fit(pd.DataFrame({"kind": KINDS})).violations(pd.DataFrame({"kind": ["export "]}))


def test_a_row_number_gets_a_warning_and_a_measurement_none():
    rng = np.random.default_rng(0)
    with pytest.warns(DataWarning, match="'Unnamed: 0' looks like a row number.*identifiers"):
        fit(pd.DataFrame({"Unnamed: 0": rng.permutation(1000)[:20], "age": AGES[:20]}))
    with pytest.warns(DataWarning, match="'nr' looks like a row number"):
        fit(pd.DataFrame({"nr": rng.permutation(N)[:200]}))
    with warnings.catch_warnings(action="error"):
        fit(pd.DataFrame({"pay": rng.choice(10**6, N, replace=False), "kind": KINDS}))


def test_wholly_empty_rows_get_a_warning():
    table = pd.DataFrame({"kind": KINDS, "age": AGES}).reindex(range(N + 2))
    with pytest.warns(DataWarning, match="2 wholly empty rows.*300, 301.*made up.*dropna"):
        CircuitImputer().fit_transform(table)
    with pytest.warns(DataWarning, match="2 wholly empty rows.*Samples will"):
        fit(table, empty="value")


def test_lists_of_tuples_sums_and_quotes():
    odd = "5' 10\""
    pairs = [(f"c{n}", odd if n % 3 else "FR") for n in range(9)]
    table = pd.DataFrame([pairs[n % 9] for n in AGES], columns=["city", "land"])
    table = table.assign(a=AGES % 3, b=AGES % 4, c=AGES % 2).eval("t = a + b + c")
    listed = ", ".join(f"""("{city}", "{land.replace('"', '""')}")""" for city, land in pairs)
    model = fit(table, [f"(city, land) in [{listed}]", "sum(a..c) == t"])
    rows = model.sample(500, random_state=0)
    assert set(zip(rows.city, rows.land, strict=True)) == set(pairs)
    assert (rows.a + rows.b + rows.c == rows.t).all()
    assert model.probability("""land == '5'' 10"'""") == pytest.approx(
        np.mean(table.land == odd), abs=0.03
    )
    assert model.probability(f"(city, land) not in [{listed}]") == 0
    wrong = table[:2].assign(city="c0", land=[odd, None])
    assert model.violations(wrong).iloc[:, 0].tolist() == [True, False]


@pytest.mark.filterwarnings("ignore:Column 'day' is text")
@pytest.mark.parametrize(
    "rule, message",
    [
        ("lenght(age) > 3", "Unknown function lenght"),
        ('day >= "2020-01-01"', "Parse them"),
        ("weekday(day) < 5", "takes a column of dates.*Parse them"),
        ("day - age > 0", "Parse them"),
        ("Sepal.Length > 0", "backticks around a name that holds a dot"),
        ("x.1 > 0", "backticks"),
        ('(age, day) in [(1, "a", 2)]', "as many values"),
    ],
)
def test_messages_name_the_cure(rule, message):
    table = pd.DataFrame(
        {"age": AGES, "day": ["2020-01-01", "2020-02-01"] * 150, "Sepal.Length": 1}
    )
    with pytest.raises(ValueError, match=message):
        fit(table, rule)


@pytest.mark.parametrize("rule", ["price * n == due", "due >= price"])
def test_a_rule_does_not_move_a_column_that_is_looked_up(rule):
    rng = np.random.default_rng(0)
    item, prices = rng.integers(100, size=1500), rng.gamma(3, 20, 100).round(2)
    table = pd.DataFrame(
        {"item": item.astype(str), "price": prices[item], "n": rng.integers(1, 9, 1500)}
    )
    model = fit(table.assign(due=(table.price * table.n).round(2)), rule)
    rows = model.sample(1000, random_state=0)
    assert np.mean(rows.price == prices[rows["item"].astype(int)]) > 0.98
    assert rows.n.mean() == pytest.approx(4.5, abs=0.3)


def test_new_keys_do_not_give_away_the_greatest_old_one():
    table = pd.DataFrame({"key": 31_415_926 - np.arange(N), "age": AGES})
    model = fit(table, identifiers=["key"], min_count=5)
    assert model.sample(100).key.min() >= 40_000_000
    assert pickle.dumps(31_415_927)[2:-1] not in pickle.dumps(model._table)
