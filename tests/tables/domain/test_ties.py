"""Narrowing and steps, against the enumeration of small grids."""

import itertools

import numpy as np
import pandas as pd
import pytest

from skpsdd import TableDensity
from skpsdd.tables.discover import planning
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import Regions
from skpsdd.tables.domain.ties.narrowing import Box

WORLD = pd.DataFrame(itertools.product(range(1, 13), repeat=3), columns=list("abc"))
BOUNDS = [f"1 <= {name} <= 12" for name in "abc"]
RULES = ["a + b == c", "a < b and b <= c", "a * b == c", "2 * a - b <= c", "a ** 2 <= b + c"]


def domain_of(rule, monkeypatch):
    monkeypatch.setattr(planning, "_MAX_COMBINATIONS", 0)  # So that the steps do the work.
    valid = WORLD.query(rule)
    model = TableDensity(1, 1, constraint=[rule, *BOUNDS], min_count=1, random_state=0)
    return model.fit(valid)._model().domain, valid.to_numpy(float)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("known", range(3))
def test_narrowing_loses_no_solution(rule, known, monkeypatch):
    domain, valid = domain_of(rule, monkeypatch)
    holes = np.tile(np.arange(3) != known, (len(valid), 1))
    regions = Regions.of_rows(domain, Observed(valid, np.zeros_like(holes)).without(holes))
    assert regions.narrow().all()
    low, high = domain.visible(regions.low), domain.visible(regions.high)
    assert ((low <= valid) & (valid <= high)).all()
    assert (high - low < 11)[holes].any()


def test_narrowing_solves_an_equation_and_refutes_one(monkeypatch):
    domain, _ = domain_of("a + b == c", monkeypatch)
    rows = domain.schema.observed(np.array([[3, np.nan, 10], [9, np.nan, 4]]))
    regions = Regions.of_rows(domain, rows)
    assert regions.narrow().tolist() == [True, False]
    assert regions.known().values[0, :3].tolist() == [3, 7, 10]


@pytest.mark.parametrize("rule", RULES)
def test_steps_draw_values_as_often_as_they_weigh_them(rule, monkeypatch):
    domain, valid = domain_of(rule, monkeypatch)
    (steps,), n = domain.ties.steps, 20_000
    every = domain.extended(domain.schema.observed(valid)).values
    # Bins that do not go together, so that stand-ins are needed.
    bins = domain.codes(np.array([[4.0, 3, 2]]))
    box = Box.everything(domain.bins, n)
    drawn, is_valid = steps.draw(bins.repeat(n, axis=0), box, 0.02, np.random.default_rng(0))
    drawn = drawn[:, np.argsort(steps.columns)][is_valid, :3]
    chances, box = np.ones(len(valid)), Box.everything(domain.bins, len(valid))
    for column, weights, *_ in steps.weigh(every, domain.codes(valid), box, 0.02):
        chances *= weights[:, bins[0, column]]
    found = (drawn[:, None] == valid).all(axis=2).sum(axis=0) / n
    assert found.sum() == pytest.approx(is_valid.mean()) and found.sum() > 0.9
    assert found == pytest.approx(chances, abs=0.012)
