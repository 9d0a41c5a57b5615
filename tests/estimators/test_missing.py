import numpy as np
import pytest

from skpsdd import ChowLiuTree, FullyFactorized, RankingEncoder, SamplePSDDEnsemble

from oracle import hide, joint, random_task


def test_independent_columns_reach_the_closed_form():
    rng = np.random.default_rng(0)
    X = hide(rng.random((200, 4)) < [0.1, 0.4, 0.6, 0.9], 0.5, rng)
    expected = (np.nansum(X, axis=0) + 0.5) / ((X == X).sum(axis=0) + 1)
    marginals = FullyFactorized().fit(X).marginals([[np.nan] * 4])[0]
    assert marginals == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("estimator", [ChowLiuTree(), SamplePSDDEnsemble(8, 4, random_state=0)])
def test_dependence_is_found_through_missing_cells(estimator):
    rng = np.random.default_rng(0)
    X = hide(np.repeat(rng.integers(2, size=(1000, 1)), 4, axis=1), 0.5, rng)
    assert estimator.fit(X).probability("x3", given="x0") > 0.95


@pytest.mark.parametrize("exact", [True, False])
def test_a_constraint_holds_through_missing_cells(exact):
    rng = np.random.default_rng(1)
    formula, truth, X = random_task(7, 1000, rng)
    model = SamplePSDDEnsemble(3, 4, constraint=formula, exact=exact, random_state=0)
    complete = model.fit(X).score(X)
    p = joint(model.fit(hide(X, 0.2, rng)))
    assert (p[truth] > 0).all()
    assert p[truth if exact else p > 0].sum() == pytest.approx(1)
    assert model.score(X) > complete - (0.1 if exact else 0.4)


def test_partial_ballots_count():
    ballots = [["a", "b", "c"], ["c", "b", "a"]] + [["b"]] * 40
    encoder = RankingEncoder().fit(ballots)
    model = SamplePSDDEnsemble(4, 4, constraint=encoder.constraint_, random_state=0)
    first = encoder.transform([["b"]])
    assert np.exp(model.fit(encoder.transform(ballots)).score(first)) > 0.85


@pytest.mark.parametrize("combiner", ["joint", "em"])
def test_an_ensemble_learnt_in_parts_is_whole_and_the_same_on_two_threads(combiner):
    rng = np.random.default_rng(0)
    X = hide(random_task(6, 600, rng)[2], 0.3, rng)
    one, two = (
        SamplePSDDEnsemble(4, 13, "auto", combiner, n_jobs=n, random_state=0).fit(X) for n in (1, 2)
    )
    assert len(one.circuits_) == len(one.weights_) == 13
    assert joint(one).sum() == pytest.approx(1)
    assert (joint(one) == joint(two)).all()
