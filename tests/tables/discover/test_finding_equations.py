"""Equations among correlated, dirty, holed or rounded columns."""

import numpy as np
import pandas as pd
import pytest

from skpsdd import find_rules


def loans(n_others, n_rows=600):
    rng = np.random.default_rng(0)
    balance, repaid = rng.lognormal([[9], [7]], 0.7, (2, n_rows)).round(2)
    amount = (balance + repaid).round(2)
    others = {f"x{j}": (amount * rng.normal(1, 0.03, n_rows)).round(2) for j in range(n_others)}
    return pd.DataFrame({"amount": amount, "balance": balance, "repaid": repaid} | others)


@pytest.mark.parametrize("n_others", [0, 4, 50])
@pytest.mark.parametrize("share", [0.002, 0.3])
def test_a_sum_among_correlated_amounts_with_errors(n_others, share):
    table = loans(n_others)
    table.loc[: int(600 * share), "amount"] *= 1.5
    assert "amount == balance + repaid" in find_rules(table, tolerance=share + 0.02)


def test_two_balances_of_a_small_survey_with_holes_and_errors():
    rng = np.random.default_rng(0)
    sales, other, costs, staff = rng.lognormal(7, 1.5, (4, 60)).round()
    table = pd.DataFrame({"sales": sales, "other": other, "costs": costs, "staff": staff})
    table = table.eval("income = sales + other").eval("profit = income - costs")
    table = table.mask(rng.random(table.shape) < 0.05, 1000 * table)
    rules = find_rules(table.mask(rng.random(table.shape) < 0.1), tolerance=0.3)
    assert {"income == sales + other", "income == costs + profit"} <= set(rules)


@pytest.mark.parametrize(
    "text",
    [
        "round((a + b + c) / 3, 1)",
        "round(a / h**2, 1)",
        "round(1.8 * d + 32)",
        "round(5 * a / 9 + 255.37, 1)",
    ],
)
def test_rounded_formulas_come_back_as_they_were_written(text):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(20, 100, (400, 3)), columns=list("abc"))
    table = table.assign(h=rng.integers(150, 200, 400) / 100, d=rng.integers(-99, 400, 400) / 10)
    inner, _, decimals = text[len("round(") : -1].partition(", ")
    table["y"] = table.eval(inner).round(int(decimals or 0))
    assert f"y == {text}" in find_rules(table)


def test_a_column_that_is_mostly_equal_to_another_is_not_rounded_from_it():
    rng = np.random.default_rng(0)
    opened = rng.integers(60, size=2000)
    table = pd.DataFrame({"opened": opened, "good": opened - (rng.random(2000) < 0.008)})
    assert not any("round" in rule for rule in find_rules(table, tolerance=0.01))
