"""Tables as they come: every entry point reads them alike, and names the same causes."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skpsdd import (
    CircuitImputer,
    CircuitOutlierDetector,
    Constraint,
    SamplePSDDEnsemble,
    TableDensity,
    WMIRegressor,
    check_rules,
    find_rules,
)
from skpsdd.exceptions import DataWarning

N = 120
ZURICH, ZURICH_APART = "Z\u00fcrich", "Zu\u0308rich"
rng = np.random.default_rng(0)
BILLS = pd.DataFrame({"net": rng.uniform(200, 2500, N), "fee": rng.uniform(5, 90, N)}).round(2)
BILLS["gross"] = (BILLS.net + BILLS.fee).round(2)
DAYS = pd.Series(pd.Timestamp("2024") + pd.to_timedelta(rng.integers(300, size=N), "D"))


def fit(table, rules=None, **options):
    return TableDensity(n_estimators=1, constraint=rules, random_state=0, **options).fit(table)


every_entry = pytest.mark.parametrize(
    "job",
    [fit, find_rules, CircuitOutlierDetector().fit, lambda X: check_rules(X, "true")],
    ids=["fit", "find_rules", "detector", "check_rules"],
)


def messages(job, X):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            job(X)
        except ValueError as error:
            warnings.warn(str(error), stacklevel=1)
    return " ".join(str(warning.message) for warning in caught)


@every_entry
@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (BILLS.net.map("{:.2f}".format), "seems to hold numbers"),
        (BILLS.net.map("${:,.2f}".format), "seems to hold numbers"),
        (["#DIV/0!", *BILLS.net[1:].astype(str)], "but '#DIV/0!' are numbers"),
        (DAYS.astype(str), "seems to hold dates"),
    ],
    ids=["plain", "dollars", "marker", "dates"],
)
def test_text_that_holds_something_else_is_named(job, cells, cause):
    text = messages(job, BILLS.assign(net=cells))
    assert "'net' is text" in text and cause in text and "looks like ids" not in text


@every_entry
def test_a_title_and_totals_are_named_and_a_clean_table_is_not(job):
    titled = pd.read_csv(io.StringIO("Bills of 2024,,\n" + BILLS.to_csv(index=False)))
    assert "title stands above the header" in messages(job, titled)
    totalled = pd.concat([BILLS, BILLS.sum().round(2).to_frame().T], ignore_index=True)
    assert f"Row {N} (by position, from 0) looks like a row of totals" in messages(job, totalled)
    assert messages(job, BILLS.assign(day=DAYS, zip=DAYS.dt.month.map("0{}".format))) == ""


@pytest.mark.filterwarnings("ignore:The columns of X have no names")
def test_only_a_category_beside_a_column_is_to_be_put_in_quotes():
    titled = pd.read_csv(io.StringIO("Bills of 2024,,\n" + BILLS.to_csv(index=False)))
    with pytest.raises(ValueError, match="is no column, but a cell of .*skiprows"):
        check_rules(titled, "net + fee == gross")
    with pytest.raises(ValueError, match='Put it in quotes: "home"'):
        check_rules(pd.DataFrame({"kind": ["home", "export"]}), "kind == home")


def test_the_detector_names_a_column_with_too_many_categories():
    table = pd.DataFrame(
        {"code": [f"c{n // 2}" for n in range(10_002)], "x": np.arange(10_002) % 7}
    )
    with pytest.warns(DataWarning, match="'code' has 5,001 categories.*passed over"):
        detector = CircuitOutlierDetector().fit(table)
    assert detector.estimators_[0].identifiers == ["code"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [object, "category"])
def test_unicode_forms_are_one_category(dtype):
    towns = pd.Series([ZURICH_APART, "Lyon", ZURICH, "Lyon"] * 20, dtype=dtype)
    table = pd.DataFrame({ZURICH_APART: towns != "Lyon", "town": towns, "home": towns.shift(2)})
    rules = [f'town == "{ZURICH}" <-> `{ZURICH}`', f'home != "{ZURICH_APART}" or home == town']
    assert not check_rules(table, rules).any(axis=None)
    model = fit(table, rules)
    assert model.sample(200).town.nunique() == 2
    for town in (ZURICH, ZURICH_APART):
        assert model.probability({"town": town}) == pytest.approx(0.5, abs=0.02)
    assert model.score_samples(table)[4] == model.score_samples(table)[6]
    for job in (CircuitImputer().fit_transform, CircuitOutlierDetector().fit(table).correct):
        assert job(table).town.equals(towns)


def test_unicode_forms_are_one_text_in_an_integration():
    table = pd.DataFrame({"town": [ZURICH_APART, "Lyon", ZURICH] * 9})
    model = WMIRegressor(f'where(town == "{ZURICH_APART}", a, 0)', parameters={"a": 1})
    assert model.fit(table, [3, 0, 3] * 9).predict(table[:3]) == pytest.approx([3, 0, 3])


def test_a_mostly_blank_column_is_named_unless_empty_says_what_it_means():
    table = BILLS.assign(died_of=["cancer"] * 20 + [None] * 100)
    assert "Most cells of 'died_of' are empty" in messages(fit, table)
    for empty in ([], ["died_of"], "value"):
        assert messages(lambda X, empty=empty: fit(X, empty=empty), table) == ""


@pytest.mark.parametrize("library", [pd, pl])
def test_yes_and_no_that_arrive_as_bools_are_named(library):
    words, bools = (library.DataFrame({"paid": x * 9}) for x in (["yes", "no"], [True, False]))
    with pytest.raises(ValueError, match="'paid' held text in training, and now holds True and F"):
        fit(words).score_samples(bools)
    with pytest.raises(ValueError, match="'paid' held True and False .* now holds text"):
        fit(bools).score_samples(words)


def test_a_pair_of_numbers_in_given_is_refused_with_the_formula_for_a_range():
    model = fit(BILLS.assign(day=DAYS, kind=["a", "b", "c"] * 40))
    for given in ({"net": (1000, 2000)}, {"day": ("2024-02-01", "2024-03-01")}):
        with pytest.raises(ValueError, match="may be a range or two values") as caught:
            model.sample(given=given)
        formula = str(caught.value).split("formula ")[1].split(" for a range")[0][1:-1]
        assert 0.03 < model.probability(formula) < 0.6
    rows = model.sample(99, given={"net": [1000, 2000], "kind": ("a", "b")}, random_state=0)
    assert set(rows.net) == {1000, 2000} and set(rows.kind) == {"a", "b"}


def test_a_series_in_given_is_a_row_or_a_column():
    table = BILLS.assign(key=range(N))
    model = fit(table, "net + fee == gross", identifiers=["key"])
    assert model.sample(3, given=table.iloc[7].drop("gross")).gross.tolist() == [BILLS.gross[7]] * 3
    assert model.sample(given=table.fee[5:9]).fee.equals(table.fee[5:9])
    frame = pl.DataFrame(BILLS.to_dict("list"))
    assert fit(frame).sample(given=frame["fee"])["fee"].equals(frame["fee"])
    assert set(model.sample(99, given={"fee": table.fee[:2]}).fee) == set(table.fee[:2])


@pytest.mark.parametrize("kind", [TableDensity, SamplePSDDEnsemble])
def test_a_list_in_given_may_mix_formulas_and_dicts(kind):
    bits = pd.DataFrame(np.random.default_rng(0).integers(2, size=(N, 4)), columns=list("abcd"))
    model = kind(n_estimators=1, random_state=0).fit(bits)
    expected = model.probability("a and d == 0", given="(a | b) & c == 1")
    assert model.probability(["a", {"d": 0}], ["a | b", {"c": 1}]) == pytest.approx(expected)
    assert model.sample(50, given=["a | b", {"c": 1}]).eval("(a + b > 0) & (c == 1)").all()
    assert Constraint.from_formula("a -> b", list("abc")).count(["a | b", {"c": 1}]) == 2


def test_the_sum_of_a_column_is_refused():
    for rule in ("net / sum(net) < 0.1", "sum(net * fee) > 0"):
        with pytest.raises(ValueError, match="cannot total a column"):
            check_rules(BILLS, rule)


def test_a_duration_is_elapsed_time_and_a_number_counts_local_days():
    came = DAYS.dt.tz_localize("Europe/Paris")
    table = pd.DataFrame(
        {"a": came, "b": (DAYS + pd.Timedelta(days=40)).dt.tz_localize(came.dt.tz)}
    )
    table["stay"] = table.b - table.a
    assert table.stay.nunique() == 3
    for rule in ("b - a == stay", "b - a == 40"):
        assert not check_rules(table, rule).any(axis=None)
    rows = fit(table, "b - a == stay").sample(300, random_state=0)
    assert (rows.b - rows.a == rows.stay).all() and (rows.a.dt.hour == 0).mean() > 0.9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("blank", [np.nan, None])
def test_a_blank_column_that_equations_compute_is_filled(blank):
    table = BILLS.assign(gross=blank, half=blank, day=DAYS, due=pd.NaT)
    rules = ["half * 2 == gross", "net + fee == gross", "due == day + 30"]
    filled = CircuitImputer(TableDensity(n_estimators=1, constraint=rules)).fit_transform(table)
    assert np.allclose(filled.half.astype(float), BILLS.gross / 2)
    assert (filled.due - DAYS == pd.Timedelta(days=30)).all()


@pytest.mark.parametrize("rule", ["c <= d", "d <= c", "c == d"])
@pytest.mark.parametrize("names", ["cd", "dc"])
def test_float32_samples_obey_the_rules_as_they_are_stored(rule, names):
    cells = (np.random.default_rng(0).random(300) * 100 + 100).astype("f4")
    table = pd.DataFrame(dict(zip(names, (cells, cells.astype(float)), strict=True)))
    assert fit(table, rule).sample(500, random_state=0).astype(float).eval(rule).all()


def test_rounded_float32_samples_obey_the_rules_as_they_are_stored():
    low, high = np.sort(np.random.default_rng(0).integers(1, 2000, (400, 2)), axis=1).T / 10
    table = pd.DataFrame({"c": low.astype("f4"), "d": high + 0.1})
    rows = fit(table.round(1), "c <= d").sample(20_000, random_state=0)
    assert (rows.c.astype(float) <= rows.d).all()
