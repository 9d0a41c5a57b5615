"""Tables with many rules, and rows with many errors."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

from skpsdd import CircuitImputer, TableDensity, check_rules
from skpsdd.structure.network import compiling, elimination


def entangled(seed):
    """Random implications over six columns, and all the rows that obey them."""
    rng = np.random.default_rng(seed)
    pairs = [rng.choice(6, 2, replace=False) for _ in range(11)]
    rules = [f"v{a} == {rng.integers(4)} -> v{b} >= {rng.integers(1, 3)}" for a, b in pairs]
    rules += [f"0 <= v{j} <= 3" for j in range(6)]
    world = pd.DataFrame(itertools.product(range(4), repeat=6)).add_prefix("v")
    return rules, world[~check_rules(world, rules).any(axis=1)]


@pytest.mark.parametrize("seed", range(5))
def test_members_that_share_an_order_keep_exactly_the_valid_rows(seed, monkeypatch):
    monkeypatch.setattr(elimination, "_MANY_CASES", 10)
    rules, valid = entangled(seed)
    model = TableDensity(constraint=rules, random_state=0).fit(
        valid.sample(600, replace=True, random_state=0)
    )
    assert model._model().domain.support.problem.entangled
    scores = model.score_samples(valid)
    assert np.isfinite(scores).all() and np.exp(scores).sum() == pytest.approx(1)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).score_samples(valid), scores)


def test_a_refusal_names_rules(monkeypatch):
    monkeypatch.setattr(compiling, "MAX_STATES", 20)
    rules, valid = entangled(0)
    with pytest.raises(ValueError, match=r"These cost most:\s+v\d == \d -> "):
        TableDensity(constraint=rules).fit(valid)


def test_two_wide_columns_that_differ():
    rng = np.random.default_rng(0)
    home = rng.integers(500, size=2500)
    table = pd.DataFrame({"a": home, "b": (home + rng.integers(1, 500, 2500)) % 500}).astype(str)
    rows = TableDensity(n_estimators=1, constraint="a != b").fit(table).sample(5000)
    assert (rows.a != rows.b).all()


@pytest.mark.parametrize("n_wrong", [6, 10])
def test_a_table_with_its_margins_and_many_errors(n_wrong):
    rng = np.random.default_rng(0)
    cells = rng.integers(100, size=(200, 5, 4))
    for axis in (2, 1):
        cells = np.concatenate([cells, cells.sum(axis, keepdims=True)], axis)
    names = np.array([[f"c{i}{j}" for j in range(5)] for i in range(6)])
    rules = [f"{' + '.join(line[:-1])} == {line[-1]}" for line in [*names, *names.T]]
    table = pd.DataFrame(cells.reshape(200, -1), columns=names.ravel())
    dirty = table[:1].copy()
    dirty.iloc[0, rng.choice(30, n_wrong, replace=False)] += rng.integers(1, 60, n_wrong)
    imputer = CircuitImputer(TableDensity(n_estimators=1, constraint=rules), repair=True).fit(table)
    mended = imputer.transform(dirty)
    assert (
        not check_rules(mended, rules).any(axis=None)
        and (mended != dirty).sum(axis=None) <= n_wrong
    )
