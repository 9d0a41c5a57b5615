"""Integer programs find the cheapest solution whatever the costs are, and print nothing."""

import ctypes
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds, LinearConstraint

from skpsdd import CircuitImputer, TableDensity, check_rules
from skpsdd.base.programs import cheapest_solution

NAMES = np.array([[f"c{i}{j}" for j in range(5)] for i in range(6)])
RULES = [f"{' + '.join(line[:-1])} == {line[-1]}" for line in [*NAMES, *NAMES.T]]


@pytest.fixture(scope="module")
def margins():
    """An imputer for a table with its margins, and rows with six errors, one of them in c00."""
    rng = np.random.default_rng(0)
    cells = rng.integers(100, size=(200, 5, 4))
    for axis in (2, 1):
        cells = np.concatenate([cells, cells.sum(axis, keepdims=True)], axis)
    table = pd.DataFrame(cells.reshape(200, -1), columns=NAMES.ravel())
    dirty = table[:8].copy()
    for row in range(len(dirty)):
        dirty.iloc[row, [0, *rng.choice(range(1, 30), 5, replace=False)]] += rng.integers(1, 60, 6)
    return CircuitImputer(TableDensity(n_estimators=1, constraint=RULES)).fit(table), dirty


@pytest.mark.parametrize(
    "costs",
    [
        dict.fromkeys(NAMES[0], 1e6),
        dict.fromkeys(NAMES[0], 1e30),
        dict.fromkeys(NAMES[1:].ravel(), 1e-9),
        dict.fromkeys(NAMES.ravel(), 1e-9),
    ],
)
def test_odd_costs_change_no_more_cells_than_were_wrong(margins, costs):
    imputer, dirty = margins
    dirty = dirty[1:4]
    mended = imputer.set_params(repair=costs).transform(dirty)
    assert not check_rules(mended, RULES).any(axis=None)
    assert (mended != dirty).sum(axis=1).max() <= 6


@pytest.mark.skipif(sys.platform == "win32", reason="It flushes the buffers of the C library.")
@pytest.mark.filterwarnings("error:Unrecognized options")
def test_a_repair_prints_nothing(margins, capfd):
    imputer, dirty = margins
    imputer.set_params(repair=True).transform(dirty)
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("seed", range(10))
def test_costs_of_any_size_give_the_cover_that_brute_force_finds(seed):
    rng = np.random.default_rng(seed)
    costs = rng.integers(1, 10, 10) * 10 ** rng.choice([0, 9, 18, 27], 10).astype(object)
    sets = rng.permuted(np.tile(np.arange(10) < 3, (9, 1)), axis=1).astype(int)
    covers = np.array([x for x in product((0, 1), repeat=10) if (sets @ x).all()])
    found = cheapest_solution(
        costs.astype(float) * 1e-15, [LinearConstraint(sets, lb=1)], np.ones(10), Bounds(0, 1)
    )
    assert found.astype(int) @ costs == min(covers @ costs)
