"""find_rules on tables of odd numbers: it does not raise, and the rows obey what it finds."""

import numpy as np
import pandas as pd
import pytest

from skpsdd import check_rules, find_rules


def pick(rng, options):
    return options[rng.integers(len(options))]


def fresh_column(rng, n):
    size = pick(rng, [1, 1, 1, 100, 1e-320, 1e-300, 1e-160, 1e-40, 1e-9, 1e9, 1e15, 1e30, 1e140])
    options = [
        np.zeros(n),
        np.full(n, size),
        rng.random(n) * size,
        rng.normal(size=n) * size,
        rng.integers(5, size=n) * size,
        rng.integers(2, size=n),
        rng.integers(-50, 50, n),
        rng.integers(100, size=n) + pick(rng, [10**9, 10**15, 2**53 - 200, 2**60]),
        rng.integers(2**52, size=n),
        rng.gamma(2, 50, n).round(2),
        10 ** rng.uniform(-300, 140, n),
        1 + rng.integers(4, size=n) * 2.0**-52,
    ]
    return pick(rng, options)


def derived_column(rng, a, b):
    factor = pick(rng, [0.19, -3, 1 / 3, 1e-200, 1e-12, 1e12, 1e100])
    with np.errstate(all="ignore"):
        options = [
            a,
            a + b,
            a - b,
            a * b,
            a / b,
            a + factor,
            a * factor,
            (a * factor).round(2),
            np.maximum(a, b),
            np.where(a > np.median(a), b, 0),
            a - rng.random(len(a)) * factor * (rng.random(len(a)) < 0.3),
        ]
    return pick(rng, options)


def spoilt(rng, cells):
    """With zeros, a far value, holes or few digits; within the limits of a table."""
    if rng.random() < 0.25:
        cells = np.where(rng.random(len(cells)) < pick(rng, [0.01, 0.3, 0.9]), cells, 0)
    if rng.random() < 0.1:
        cells = np.r_[pick(rng, [1e-310, -1e-30, 1e20, -1e149]), cells[1:]]
    if rng.random() < 0.2:
        cells = np.where(rng.random(len(cells)) < pick(rng, [0.05, 0.5, 0.97, 1]), np.nan, cells)
    if rng.random() < 0.25:
        with np.errstate(over="ignore"):
            cells = cells.astype(pick(rng, ["f4", "f4", "f2"]))
    if cells.dtype.kind != "f":
        return cells
    return np.where(np.abs(cells.astype(float)) < 1e150, cells, np.nan)


def odd_table(rng):
    n = pick(rng, [1, 2, 5, 12, 30, 100, 100, 400, 400, 1000])
    columns = [spoilt(rng, fresh_column(rng, n))]
    for _ in range(rng.integers(1, 6)):
        a, b = (pick(rng, columns).astype(float) for _ in "ab")
        cells = fresh_column(rng, n) if rng.random() < 0.4 else derived_column(rng, a, b)
        columns.append(spoilt(rng, cells))
    return pd.DataFrame({f"c{j}": cells for j, cells in enumerate(columns)})


def assert_obeys_its_rules(seed):
    rng = np.random.default_rng(seed)
    table = odd_table(rng)
    tolerance = pick(rng, [0, 0, 0.02, 0.3])
    if rules := find_rules(table, tolerance=tolerance):
        assert check_rules(table.dropna(how="all"), rules).mean().max() <= tolerance


@pytest.mark.parametrize("seed", [*range(150), 397])
def test_odd_tables_obey_their_rules(seed):
    assert_obeys_its_rules(seed)


@pytest.mark.parametrize(("cap", "dtype"), [(0, "f8"), (0, "f4"), (2, "f8"), (2, "f4")])
def test_a_cap_on_numbers_without_a_grid_is_written_as_it_is(cap, dtype):
    rng = np.random.default_rng(0)
    is_capped = rng.random(1000) < 0.5
    x = rng.normal(cap, size=1000)
    x = np.where(is_capped, np.minimum(x, cap), x).astype(dtype)
    assert f"capped -> x <= {cap}" in find_rules(pd.DataFrame({"capped": is_capped, "x": x}))


def test_a_column_that_is_zero_in_all_rows_that_fit_an_equation():
    x = np.r_[np.zeros(191), 1, 1, 2, 2, 3, 3, 3, 4, 4] * 1e11
    table = pd.DataFrame({"x": x, "y": (x - 3).astype("f4")})
    rules = find_rules(table, tolerance=0.3)
    assert rules and check_rules(table, rules).mean().max() <= 0.3
