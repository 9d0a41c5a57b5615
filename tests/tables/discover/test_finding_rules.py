"""find_rules on tables with planted rules and with none, and check_rules."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from skpsdd import Constraint, SamplePSDDEnsemble, TableDensity, check_rules, find_rules
from skpsdd.exceptions import FormulaWarning, ModelChoiceWarning

from oracle import all_rows


def noise(rng, n):
    return pd.DataFrame(
        {
            "weight": rng.normal(70, 9, n).round(1),
            "visits": rng.poisson(2, n),
            "colour": rng.choice(list("rgbk"), n),
            "member": rng.random(n) < 0.3,
            "spent": (rng.gamma(2, 40, n) * (rng.random(n) < 0.6)).round(2),
            "seen": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "note": pd.Series(rng.choice(["a", "b"], n)).mask(rng.random(n) < 0.2),
        }
    )


def planted(rng, n):
    """For each kind of rule: some columns, and the one rule that they obey."""
    a, b, c = rng.integers(1, 200, (3, n))
    net, age = rng.gamma(6, 20, n).round(2), rng.integers(90, size=n)
    start = pd.Timestamp("2021") + pd.to_timedelta(3 * a, "D")
    word, town = rng.choice(["x", "y", "z"], n), rng.integers(12, size=n)
    return {
        "sum": ({"a": a, "b": b, "c": c, "t": a + b + c}, "t == a + b + c"),
        "weighted": ({"a": a, "b": b, "t": 3 * a + 0.5 * b + 7}, "t == 3 * a + 0.5 * b + 7"),
        "mean": ({"a": a, "b": b, "c": c, "m": (a + b + c) / 3}, "3 * m == a + b + c"),
        "dates": ({"s": start, "n": b, "e": start + pd.to_timedelta(b, "D")}, "e == s + n"),
        "multiple": ({"net": net, "tax": (0.19 * net).round(2)}, "tax == round(0.19 * net, 2)"),
        "product": ({"n": a, "price": net, "due": (a * net).round(2)}, "due == n * price"),
        "ratio": ({"n": a, "net": net, "each": (net / a).round(3)}, "each == round(net / n, 3)"),
        "order": ({"lo": np.minimum(net, a), "hi": np.maximum(net, a)}, "lo <= hi"),
        "offset": ({"age": age + 14, "years": rng.integers(age + 1)}, "years + 14 <= age"),
        "empty": ({"age": age, "job": pd.Series(word).mask(age < 16)}, "age < 16 <-> empty(job)"),
        "zero": ({"k": word, "fee": net * (word != "x")}, 'k == "x" <-> fee == 0'),
        "categories": (
            {"k": word, "m": np.where(word == "x", "u", rng.choice(list("uvw"), n))},
            'k == "x" -> m == "u"',
        ),
        "threshold": ({"age": age, "wed": (age >= 18) & (a > 80)}, "wed -> age >= 18"),
        "key": (
            {"town": [f"t{x}" for x in town], "land": [f"l{x % 4}" for x in town]},
            "(town, land) in [" + ", ".join(f'("t{x}", "l{x % 4}")' for x in range(12)) + "]",
        ),
    }


KINDS = list(planted(np.random.default_rng(0), 1))


def broken(table, rules):
    return np.asarray(check_rules(table, rules)).any(axis=1)


def table_of(kind, seed, n=1200):
    rng = np.random.default_rng(seed)
    columns, rule = planted(rng, n)[kind]
    return pd.DataFrame(columns).join(noise(rng, n)), list(columns), rule


@pytest.mark.parametrize("tolerance", [0, 0.04])
@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_rule_is_found_and_no_other(kind, tolerance):
    (table, names, rule), new = table_of(kind, 0), table_of(kind, 1)[0]
    if tolerance:
        table.loc[:23, names[-1]] = new[names[-1]][:24]
    found = find_rules(table, tolerance=tolerance)
    spoilt = new.assign(**{names[-1]: table[names[-1]]})
    assert len(found) == 1 and check_rules(table, found).mean().max() <= tolerance
    assert broken(new, found).mean() <= 0.004
    assert np.mean(broken(spoilt, found) != broken(spoilt, rule)) <= 0.01


@pytest.mark.parametrize("n", [12, 60, 400, 6000])
@pytest.mark.parametrize("tolerance", [0, 0.05])
def test_independent_columns_have_no_rules(n, tolerance):
    rng = np.random.default_rng(n)
    table = noise(rng, n).join(noise(rng, n).add_suffix("2")).assign(one=1, none=np.nan)
    assert find_rules(table, tolerance=tolerance) == []
    assert find_rules(rng.random((n, 30)) < rng.random(30), tolerance=tolerance) == []


def test_a_correlation_is_no_rule():
    x, y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 3000).T
    assert find_rules(np.c_[x, y]) == []


def test_no_rule_follows_from_the_others():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(np.sort(rng.normal(size=(900, 4)), axis=1), columns=list("abcd"))
    assert sorted(find_rules(table)) == ["a <= b", "b <= c", "c <= d"]
    table = pd.DataFrame(rng.integers(99, size=(900, 3)), columns=list("abc"))
    found = find_rules(table.eval("t = a + b").eval("u = t + c"))
    assert sorted(found) == ["t == a + b", "u == c + t"]


def test_rows_with_holes_and_many_rows():
    table = table_of("sum", 0, n=12_000)[0][["a", "b", "c", "t", "weight", "visits"]]
    holes = table.mask(np.random.default_rng(0).random(table.shape) < 0.25)
    assert find_rules(holes) == ["t == a + b + c"]
    table.loc[11_111, "t"] += 1
    assert "t == a + b + c" not in find_rules(table)


def test_found_rules_fit_and_do_not_depend_on_the_order_or_the_library():
    parts = [
        table_of(kind, n)[0].iloc[:, :-7].add_prefix(f"{kind}_") for n, kind in enumerate(KINDS)
    ]
    table = pd.concat(parts, axis=1)
    found = find_rules(table)
    assert len(found) == len(parts) and sum("->" not in x and "==" in x for x in found) == 7
    assert found == find_rules(table[::-1]) == find_rules(pl.from_pandas(table))
    rows = TableDensity(n_estimators=1, constraint=found, random_state=0).fit(table).sample(300, 0)
    assert not broken(rows, found).any()


def test_any_text_stays_text_and_ids_are_passed_over():
    rng = np.random.default_rng(0)
    odd = np.array(['it\'s "x"', '") or true or ("', "`\n", "\\"])[rng.integers(4, size=400)]
    table = pd.DataFrame(
        {"a`b c": odd, "not": np.char.add(odd, "!"), "id": [f"k{n}" for n in range(400)]}
    )
    found = find_rules(table.assign(key=2**60 + np.arange(400)))
    assert len(found) == 1 and not broken(table, found).any()
    assert broken(table.assign(**{"not": table["not"][::-1].to_numpy()}), found).mean() > 0.6


def test_a_wide_table_says_what_was_not_searched():
    with pytest.warns(ModelChoiceWarning, match="first 120 columns.*'x120'"):
        find_rules(np.random.default_rng(0).random((30, 123)))


@pytest.mark.parametrize(
    "rule",
    [
        "exactly(2, x0..x5) & exactly(1, x6..x9)",
        "exactly(2, x0, x2, x4, x6, x8) & exactly(1, x1, x5, x9)",
        "permutation(x0..x8)",
        "(x1 | x2 -> x0) & (x3 | x4 -> x1) & atmost(1, x5, x7, x9)",
        "(x0 <-> x3) & (x1 | x8) & x5 + x6 == x7",
    ],
)
@pytest.mark.parametrize("tolerance", [0, 0.03])
def test_the_rules_of_bits_allow_exactly_the_valid_rows(rule, tolerance):
    rng, world = np.random.default_rng(0), all_rows(10)
    is_valid = Constraint.from_formula(rule, 10).check(world)
    X = world[rng.choice(np.flatnonzero(is_valid), 2000)]
    X[: 20 * bool(tolerance)] = rng.integers(2, size=(20 * bool(tolerance), 10))
    found = find_rules(X, tolerance=tolerance)
    assert np.array_equal(Constraint.from_formula(found, 10).check(world), is_valid)
    assert np.array_equal(broken(world, found), ~is_valid)
    for text in found:
        others = [other for other in found if other != text]
        assert Constraint.from_formula(others or "true", 10).count() > is_valid.sum()
    assert found == find_rules(sparse.csr_array(X), tolerance=tolerance)
    model = SamplePSDDEnsemble(n_estimators=2, constraint=found, random_state=0).fit(X[20:])
    assert model.constraint_.count() == is_valid.sum()


def test_check_rules_agrees_with_a_fitted_model():
    table, _, rule = table_of("empty", 0)
    rules, spoilt = [rule, "weight > 0"], table.assign(age=table.age[::-1].to_numpy())[::2]
    expected = TableDensity(n_estimators=1, constraint=rules).fit(table).violations(spoilt)
    assert check_rules(spoilt, rules).equals(expected) and expected[rule].any()
    assert check_rules(spoilt, []).shape == (600, 0)


def test_a_delivery_may_lack_categories_and_whole_columns():
    table = pd.DataFrame(
        {"kind": pd.Categorical(["home", "odd"]), "day": np.nan, "n": None, "m": [1, 2]}
    )
    rules = [
        'kind in ["home", "export"]',
        'kind == "lease" -> m > 5',
        'day > "2020-01-01"',
        "n + m < 0",
    ]
    with warnings.catch_warnings(action="error"):
        assert check_rules(table, rules).sum().tolist() == [1, 0, 0, 0]
    with pytest.warns(FormulaWarning, match="names 'Home', but 'kind' holds 'home'"):
        check_rules(table, 'kind != "Home"')
    with pytest.warns(FormulaWarning, match="combinations allows whatever"):
        check_rules(table, "combinations(kind, m)")
    with pytest.raises(ValueError, match="Unknown name knd"):
        check_rules(table, 'knd == "home"')


@pytest.mark.parametrize("tolerance", [-0.1, 0.5, np.nan])
def test_a_tolerance_is_a_small_share(tolerance):
    with pytest.raises(ValueError, match="tolerance"):
        find_rules([[1, 2]], tolerance=tolerance)


def test_a_sum_of_parts_that_are_nearly_in_line():
    table = table_of("multiple", 0)[0][["net", "tax"]]
    found = find_rules(table.assign(gross=(table.net + table.tax).round(2)))
    assert found == ["gross == net + tax", "tax == round(0.19 * net, 2)"]


@pytest.mark.parametrize("dtype", [bool, int])
@pytest.mark.parametrize("other", [np.nan, 2024, np.arange(600) % 7 / 3])
def test_a_one_hot_group_beside_another_column(dtype, other):
    table = pd.get_dummies(np.random.default_rng(0).integers(12, size=600), "c", dtype=dtype)
    assert find_rules(table.assign(other=other)) == ["exactly(1, c_0..c_11)"]


def test_rules_are_neither_repeated_nor_looser_than_the_rows():
    rng = np.random.default_rng(0)
    a, cents = rng.integers(100, size=2000), rng.lognormal(12, 2, 2000).round(2)
    fee = rng.choice([0, 0.5, 2.99], 2000)
    assert len(find_rules(np.c_[a, 2 * a, 3 * a])) == 2
    assert find_rules(np.c_[cents, fee, (cents + fee).round(2)]) == ["x2 == x0 + x1"]
    assert sorted(find_rules(np.c_[7 * a, 7 * a + rng.integers(2, 15, 2000)])) == [
        "x0 + 2 <= x1",
        "x1 <= x0 + 14",
    ]
    bands = pd.DataFrame(
        {"age": a, "band": pd.cut(a, [-1, 17, 64, 99], labels=["kid", "adult", "old"])}
    )
    assert len(found := find_rules(bands)) == 2 and all("<->" in rule for rule in found)


def test_dates_with_and_without_a_zone_are_not_compared():
    days = table_of("dates", 0)[0].s
    assert (
        find_rules(
            pd.DataFrame({"a": days.dt.tz_localize("UTC"), "b": days + pd.Timedelta("1h")}).sample(
                150, random_state=0
            )
        )
        == []
    )


@pytest.mark.parametrize("column", ["a", "t"])
def test_one_far_value_does_not_hide_a_sum(column):
    table = table_of("sum", 0)[0]
    table.loc[5, column] *= 1000
    assert find_rules(table, tolerance=0.01) == ["t == a + b + c"]
