"""What is right is left alone, and the chances of errors come true."""

import warnings

import numpy as np
import pandas as pd
import pytest

from skpsdd import CircuitImputer, CircuitOutlierDetector, SamplePSDDEnsemble, TableDensity
from skpsdd.exceptions import DataWarning, RuleViolationWarning


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(table, rules=None, **options):
    density = rules and TableDensity(constraint=rules)
    return CircuitOutlierDetector(density, random_state=0, **options).fit(table)


CLEAN = {
    "heavy tail": lambda rng: (1000 * (1 + rng.pareto(1.5, 1000))).round(),
    "round pay": lambda rng: rng.lognormal(10, 0.9, 1000).round(-3) + (rng.random(1000) < 0.2) * 37,
    "a few have more decimals": lambda rng: np.r_[
        rng.lognormal(0.5, 0.9, 970).round(4), rng.lognormal(0.5, 0.9, 30).round(5)
    ],
    "one lies near 0": lambda rng: np.r_[492, rng.integers(3000, 10**6, 999)],
    "cards": lambda rng: rng.integers(4 * 10**15, 6 * 10**15, 1000),
    "large orders": lambda rng: rng.choice(
        [1, 2, 3, 10, 20], 1000, p=[0.6, 0.25, 0.13, 0.01, 0.01]
    ),
    "mostly blank": lambda rng: rng.permutation(["cancer"] * 30 + [None] * 970),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_a_clean_column_is_not_corrected(kind, rng):
    table = pd.DataFrame({"x": CLEAN[kind](rng), "age": rng.integers(20, 70, 1000)})
    assert fitted(table).correct(table).equals(table)


def test_a_category_that_a_rule_names_is_no_typo(rng):
    lands = ["Iran", "Austria", "Iraq", "Australia"]
    table = pd.DataFrame({"land": [*rng.choice(lands[:2], 598), *lands[2:]], "n": range(600)})
    table["n"] %= 7
    assert fitted(table, f"land in {lands}").correct(table).equals(table)


def test_typos_are_corrected_among_many_categories(rng):
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 8)) for _ in range(80)]
    clean = pd.DataFrame({"word": rng.choice(words, 1200), "n": rng.integers(5, size=1200)})
    dirty = clean.copy()
    dirty.loc[:19, "word"] = [
        word[:3] + rng.choice(list("abcdefgh")) + word[3:] for word in clean.word[:20]
    ]
    assert (fitted(dirty).correct(dirty) != clean).sum().sum() <= 2


@pytest.mark.parametrize("n_wrong", [1, 3, 6])
def test_errors_do_not_vouch_for_each_other(n_wrong, rng):
    role = rng.choice(["husband", "wife", "child"], 1100)
    is_male = np.where(role == "child", rng.random(1100) < 0.5, role == "husband")
    clean = pd.DataFrame({"role": role, "male": is_male, "title": np.where(is_male, "Mr", "Ms")})
    clean["age"] = rng.integers(20, 70, 1100)
    dirty = clean.copy()
    dirty.loc[np.flatnonzero(role != "child")[:n_wrong], "male"] ^= True
    assert fitted(dirty).correct(dirty).equals(clean)


def test_a_batch_that_has_moved_on_is_left_alone_with_one_warning(rng):
    days = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(213, size=1000), "D")
    table = pd.DataFrame({"date": days, "month": days.month, "n": rng.integers(1, 9, 1000)})
    model, july = fitted(table[table.month < 7]), table[table.month == 7]
    with pytest.warns(DataWarning, match="date.*month") as caught:
        assert model.correct(july).equals(july)
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        model.correct(table[table.month < 7])


def test_a_repair_doubts_a_rule_that_most_rows_break(rng):
    table = pd.DataFrame(rng.integers(50, size=(200, 2)), columns=["a", "b"]).eval("t = a + b")
    imputer = CircuitImputer(TableDensity(constraint="t == a + b"), repair=True).fit(table)
    with pytest.warns(RuleViolationWarning, match="Most rows break"):
        imputer.transform(table[:40].eval("t = t + 1"))


def test_so_does_a_repair_of_bits():
    imputer = CircuitImputer(SamplePSDDEnsemble(n_estimators=2, constraint="x0 -> x1"), repair=True)
    imputer.fit([[0, 0], [0, 1], [1, 1]] * 10)
    with pytest.warns(RuleViolationWarning, match="(?s)Most rows break.*x0 -> x1"):
        imputer.transform([[1, 0]] * 30 + [[0, 0]] * 10)


def test_a_minority_is_not_odd(rng):
    claims = np.where(rng.random(1000) < 0.8, 0, rng.gamma(4, 200, 1000)).round(2)
    kinds = rng.choice(["x", "y"], 1000, p=[0.92, 0.08])
    for cells in (claims, kinds):
        table = pd.DataFrame({"x": cells, "age": rng.integers(18, 80, 1000)})
        assert np.mean(fitted(table).predict(table) < 0) <= 0.03


def test_contamination_is_met_as_nearly_as_ties_allow():
    table = pd.DataFrame({"kind": ["a"] * 700 + ["b"] * 210 + ["c"] * 90, "site": "x"})
    assert np.sum(fitted(table, contamination=0.085).predict(table) < 0) in (89, 90)
