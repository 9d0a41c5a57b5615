"""Weights are counts, and a fit says so where they overstate the evidence."""

import numpy as np
import pandas as pd
import pytest

from skpsdd import ChowLiuTree, CircuitImputer, TableDensity

from oracle import all_rows

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(0)
NUMBERS = pd.DataFrame(rng.normal(size=(800, 3)), columns=list("xyz")).eval("y = y + x")
BITS = rng.integers(2, size=(200, 30))
CASES = [(TableDensity(n_estimators=2), NUMBERS[:200].to_numpy()), (ChowLiuTree(), BITS)]
each = pytest.mark.parametrize(("estimator", "X"), CASES, ids=["table", "bits"])


@each
@pytest.mark.parametrize(
    "weights",
    [np.full(200, 50), np.full(200, 2), rng.integers(20, 900, 200), rng.uniform(0.5, 4, 200)],
    ids=["fifty", "two", "whole", "fractions"],
)
def test_survey_weights_are_named_with_their_cure(estimator, X, weights):
    with pytest.warns(UserWarning, match="200 distinct rows count as.*divide them by their mean"):
        CircuitImputer(estimator).fit(X, sample_weight=weights)
    estimator.fit(X, sample_weight=weights / weights.mean())


@each
def test_copied_rows_are_named(estimator, X):
    with pytest.warns(UserWarning, match="200 distinct rows count as 600.*copies, drop them"):
        estimator.fit(np.repeat(X, 3, axis=0))


def test_measurements_that_a_join_repeated_are_named():
    with pytest.warns(UserWarning, match="copies, drop them"):
        TableDensity(n_estimators=2).fit(
            NUMBERS.loc[np.repeat(range(100), rng.integers(2, 9, 100))]
        )


@pytest.mark.parametrize("estimator", [TableDensity(n_estimators=2), ChowLiuTree()], ids=repr)
def test_rows_that_recur_by_chance_are_not(estimator):
    rng = np.random.default_rng(1)
    one_hot = np.eye(40)[rng.integers(40, size=2000)]
    assert np.isfinite(estimator.fit(one_hot).score(one_hot))
    counts = rng.integers(5, 90, 64)
    assert estimator.fit(all_rows(6), sample_weight=counts).score(all_rows(6)) > -4.5


def test_weights_with_a_mean_of_one_cost_little():
    weights, model = np.random.default_rng(1).lognormal(0, 0.5, 400), TableDensity(random_state=0)
    plain = model.fit(NUMBERS[:400]).score(NUMBERS[400:])
    model.fit(NUMBERS[:400], sample_weight=weights / weights.mean())
    assert model.score(NUMBERS[400:]) > plain - 0.2


@pytest.mark.parametrize("changed", [slice(1), slice(None)])
def test_a_fraction_in_the_weights_changes_little(changed):
    X = np.array([[3.17], [12.5], [40.01], [41.9], [77.77], [250.3]])
    weights, model = np.full(6, 100.0), TableDensity(random_state=0)
    whole = model.fit(X, sample_weight=weights).score(X)
    weights[changed] += 0.5
    assert model.fit(X, sample_weight=weights).score(X) == pytest.approx(whole, abs=0.01)
