"""Samples show no value that fewer than five people have, and are otherwise the model's."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skpsdd import CircuitImputer, TableDensity, check_rules
from skpsdd.exceptions import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore:A sample shows no value")
N = 600
both = pytest.mark.parametrize("min_count", ["auto", 5])


def fit(table, rules=None, weights=None, **options):
    model = TableDensity(n_estimators=3, constraint=rules, random_state=0, **options)
    return model.fit(table, sample_weight=weights)


def rare(cells):
    return set(cells.value_counts().loc[lambda counts: (counts > 0) & (counts < 5)].index)


def villages():
    rng = np.random.default_rng(0)
    rural = rng.random(N) < 0.3
    towns = np.where(
        rural, [f"v{n}" for n in rng.integers(100, size=N)], rng.choice(list("ABC"), N)
    )
    return pd.DataFrame({"rural": rural, "town": towns})


def payslips():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"net": np.r_[5e6, rng.lognormal(10, 0.5, N - 1)].round(2)})
    table["tax"] = (0.2 * table.net).round(2)
    return table.assign(gross=(table.net + table.tax).round(2), age=rng.integers(20, 70, N))


@both
@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("rule", [None, "combinations(rural, town)"])
def test_a_rare_category_is_masked_and_its_row_is_kept(min_count, dtype, rule):
    table = villages().astype({"town": dtype})
    model = pickle.loads(pickle.dumps(fit(table, rule, min_count=min_count)))
    rows, secret = model.sample(20_000, random_state=0), rare(table.town)
    assert secret.isdisjoint(rows.town.astype("category").cat.categories)
    assert np.mean(rows.town == "other") == pytest.approx(table.town.isin(secret).mean(), abs=0.02)
    assert rows.rural.mean() == pytest.approx(model.probability("rural"), abs=0.015)
    assert not model.violations(rows).any(axis=None)
    assert np.isfinite(model.score_samples(rows)).all()


def test_the_model_and_the_other_cells_are_those_without_masks():
    table = villages().join(payslips().net)
    masked, whole = fit(table), fit(table, min_count=1)
    assert np.array_equal(masked.score_samples(table), whole.score_samples(table))
    rows, plain = (model.sample(2000, random_state=0) for model in (masked, whole))
    assert rows.rural.equals(plain.rural) and np.mean(rows.net == plain.net) > 0.97
    assert rows.town.equals(plain.town.mask(plain.town.isin(rare(table.town)), "other"))


def test_an_imputer_writes_rare_values_and_leaves_a_stand_in():
    table = villages().assign(code=lambda table: "c" + table.town)
    town = table.town.value_counts().loc[lambda counts: counts == 4].index[0]
    holes = pd.DataFrame({"rural": True, "town": [None, "other"], "code": [f"c{town}", "cA"]})
    with warnings.catch_warnings(action="error"):
        filled = CircuitImputer(random_state=0).fit(table).transform(holes)
    assert filled.town.tolist() == [town, "other"]


@pytest.mark.parametrize(
    ("cells", "options", "stand_in"),
    [
        (pd.Series(["Other"] * 50 + ["x"]), {}, "other (1)"),
        (pd.Series([-1] * 50 + [7]), {"categorical": [0]}, -2),
        (pd.Series([0] * 50 + [7], dtype="uint8"), {"categorical": [0]}, 1),
        (pd.Series([3] * 50 + [7], dtype="category"), {}, -1),
        (pl.Series(["a"] * 50 + ["x"], dtype=pl.Enum(["a", "x"])), {}, "other"),
    ],
)
def test_the_stand_in_has_the_type_of_its_column_and_is_new(cells, options, stand_in):
    rows = fit(cells.rename("c").to_frame(), **options).sample(2000, random_state=0)
    assert set(rows["c"]) == {cells[0], stand_in}


def test_a_rare_rank_becomes_the_nearest_that_the_rules_allow():
    sizes = pd.Categorical(["S"] * 40 + ["M"] * 2 + ["L"] * 40 + ["XL"], [*"SML", "XL"], True)
    table = pd.DataFrame({"size": sizes, "big": sizes >= "M", "odd": np.arange(83) == 7})
    rows = fit(table, 'size >= "M" <-> big').sample(3000, random_state=0)
    assert set(rows["size"]) == {"S", "L"} and rows.dtypes.equals(table.dtypes)
    assert (rows.big == (rows["size"] >= "M")).all() and not rows.odd.any()


@both
def test_categories_that_a_rule_compares_stay_equal_or_different(min_count):
    table, rng = villages().rename(columns={"town": "home"}), np.random.default_rng(1)
    table["work"] = table.home.mask(rng.random(N) < 0.5, rng.permutation(table.home))
    table["stays"], rule = table.home == table.work, "stays <-> home == work"
    model = fit(table, rule, min_count=min_count)
    rows = model.sample(3000, random_state=0)
    assert (rare(table.home) & rare(table.work)).isdisjoint({*rows.home, *rows.work})
    assert not model.violations(rows).any(axis=None)
    assert rows.stays.mean() == pytest.approx(model.probability("stays"), abs=0.03)
    assert not check_rules(rows, rule).any(axis=None)


@pytest.mark.parametrize(
    "rules",
    [None, "net + tax == gross", ["net + tax == gross", "tax == round(0.2 * net, 2)"], "tax < net"],
)
@pytest.mark.parametrize("given", [None, "age > 30", "net > 25000", "tax < gross"])
def test_a_lone_extreme_is_drawn_in(rules, given):
    table = payslips()
    model = fit(table, rules)
    rows = model.sample(5000, random_state=0, given=given)
    for name in ("net", "tax", "gross"):
        ordered = np.sort(table[name])
        assert ordered[4] <= rows[name].min() and rows[name].max() <= ordered[-5]
    assert not model.violations(rows).any(axis=None) and rows.equals(rows.round(2))
    assert not check_rules(rows, given or "true").any(axis=None)


def test_what_a_rule_names_or_given_asks_for_is_no_secret():
    table = villages().join(payslips().net)
    named, asked = sorted(rare(table.town))[:2]
    model = fit(table, [f'town == "{named}" -> rural', "net > 1e6 -> net > 0"])
    rows = model.sample(20_000, random_state=0)
    assert rare(table.town) & set(rows.town) == {named} and rows.net.max() == 1_000_000.01
    for given in ({"town": asked, "net": 5e6}, pd.DataFrame({"town": [asked], "net": 5e6})):
        assert model.sample(given=given).iloc[0].tolist()[1:] == [asked, 5e6]
    assert model.sample(50, random_state=0, given="net > 3e6").net.nunique() == 50


def test_the_rest_of_a_given_frame_is_masked():
    table = villages().join(payslips())
    model = fit(table, "net + tax == gross")
    rows = model.sample(given=table[["rural", "age"]].loc[table.index.repeat(5)], random_state=0)
    assert rare(table.town).isdisjoint(rows.town) and rows.gross.max() <= np.sort(table.gross)[-5]
    assert not model.violations(rows).any(axis=None)


def test_rare_dates_keep_their_calendar_and_their_gap():
    rng = np.random.default_rng(0)
    came = pd.Series([pd.Timestamp("1990-01-01"), *rng.choice(pd.bdate_range("2020", "2023"), N)])
    table = pd.DataFrame({"came": came, "left": came + pd.to_timedelta(came.index % 3 + 1, "D")})
    rows = fit(table, "came < left").sample(5000, random_state=0)
    assert rows.came.min() > pd.Timestamp("2020") and (rows.came.dt.day_of_week < 5).all()
    assert (rows.left - rows.came).dt.days.between(1, 3).mean() > 0.99


def test_a_number_that_combinations_lists_becomes_a_common_one():
    table = pd.DataFrame({"kind": ["a", "b"] * 50, "fee": [1.5, 7.25] * 49 + [9.99, 7.25]})
    rows = fit(table, "combinations(kind, fee)").sample(2000, random_state=0)
    assert set(zip(rows.kind, rows.fee, strict=True)) == {("a", 1.5), ("b", 7.25)}
    with pytest.raises(ValueError, match="no other to one of 'fee'.*categorical.*min_count=1"):
        fit(table.assign(fee=np.arange(100) / 7), "combinations(kind, fee)").sample()


@both
def test_people_are_counted_and_not_rows(min_count):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(40), "weight": np.r_[400, rng.uniform(50, 90, 39)]})
    people = people.assign(name=people.id.map("n{}".format), ward=people.id % 4)
    table = people.loc[people.index.repeat(12)].assign(visit=range(480), pulse=rng.random(480))
    model = fit(table, identifiers=["visit", "id"], min_count=min_count)
    rows = model.sample(2000, random_state=0)
    assert set(rows.name) == {"other"} and set(rows.ward) == {0, 1, 2, 3}
    assert not rows.weight.isin(table.weight).any() and rows.weight.max() < 90


def test_a_count_is_many_people_and_a_survey_weight_one():
    tally = pd.DataFrame({"town": ["Lyon", "Bern", "Graz"]})
    rows = fit(tally, weights=[50, 30, 2]).sample(2000, random_state=0)
    assert rows.equals(fit(tally.loc[np.repeat(range(3), [50, 30, 2])]).sample(2000, 0))
    assert set(rows.town) == {"Lyon", "Bern", "other"}
    table = villages()
    for weights in (np.full(N, 300), np.linspace(200, 2000, N)):
        rows = fit(table, weights=weights).sample(2000, random_state=0)
        assert rare(table.town).isdisjoint(rows.town)


@pytest.mark.parametrize("n_rows", [1, 3, 8, 20])
def test_a_tiny_table_is_masked_with_a_warning(n_rows):
    table = payslips().join(villages())[:n_rows]
    model = fit(table.assign(net=table.net + 0.37, gross=table.gross + 0.37), "net + tax == gross")
    with pytest.warns(DataWarning, match="masks .*% of 'net'.*min_count=1"):
        rows = model.sample(200, random_state=0)
    assert not rows.net.isin(table.net + 0.37).any() and not model.violations(rows).any(axis=None)
    with warnings.catch_warnings(action="error"):
        fit(table, min_count=1).sample()
        fit(payslips()).sample()


@pytest.mark.parametrize("keys", [np.arange(N, dtype="int32"), [f"k{n}" for n in range(N)]])
def test_samples_with_different_seeds_share_no_key(keys):
    model = fit(villages().assign(key=keys), identifiers=["key"])
    drawn = pd.concat([model.sample(500, random_state=seed).key for seed in (0, 1, 2, None)])
    assert drawn.is_unique and not drawn.isin(keys).any()
    assert model.sample(9, random_state=0).equals(model.sample(9, random_state=0))


def test_pooled_rows_do_not_take_a_category_that_a_rule_adds():
    table = pd.DataFrame({"hue": ["red"] * 50 + ["blue"] * 40 + list("uvwxyz"), "n": 1})
    with pytest.warns(UserWarning, match="never holds"):
        model = fit(table, 'hue in ["reds", "red"] -> n == 1', min_count=5)
    assert set(model.sample(1000, random_state=0).hue) == {"red", "blue", "other"}
