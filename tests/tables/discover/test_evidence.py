"""What counts as evidence for a rule, and how its numbers are written."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from skpsdd.tables.discover.checking import read_plainly
from skpsdd.tables.discover.rules.equations import relations
from skpsdd.tables.discover.rules.evidence import Pairs, Table, beyond_chance, roundest


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(-3, 4, 0), (17, 230, 200), (0.121, 0.149, 0.14), (-99.5, -95, -95), (2.5, 2.5, 2.5)],
)
def test_the_roundest_number_of_an_interval(low, high, expected):
    assert roundest(low, high) == expected


def test_chance_seldom_passes_for_a_rule():
    rng = np.random.default_rng(0)
    for expected in (3, 10, 30, 100):
        assert beyond_chance(rng.poisson(expected, 100_000), expected, 1).mean() < 1e-3
    assert beyond_chance([0, 2, 20], 30, 100).tolist() == [True, True, False]


def test_sets_of_rows_that_never_meet_are_as_rare_as_the_hypergeometric_says():
    rows = np.arange(50)
    flags = np.array([rows < 8, rows >= 30])
    pairs = Pairs.of(np.r_[flags, ~flags])
    assert pairs.together[0, 1] == 0 and pairs.expected[0, 1] == pytest.approx(8 * 20 / 50)
    assert pairs.strength[0, 1] == pytest.approx(-stats.hypergeom.logpmf(0, 50, 8, 20))


@pytest.mark.parametrize("seed", range(5))
def test_a_planted_equation_comes_back_with_its_coefficients(seed):
    rng = np.random.default_rng(seed)
    X, (p, q, constant) = rng.integers(1000, size=(200, 4)), rng.integers(2, 9, 3).tolist()
    schema, values = read_plainly(np.c_[X, p * X[:, 0] + q * X[:, 2] + constant])
    (found,) = relations(Table(schema.columns, values, 0.0, list(range(5))), range(5))
    assert found == {0: p, 2: q, 4: Fraction(-1), None: constant}
