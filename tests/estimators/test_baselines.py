"""What all four baselines must get right, checked by enumeration."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

from skpsdd import ChowLiuTree, FullyFactorized, LearnPSDD, LearnSPN, Strudel

from oracle import agrees, all_rows, assert_well_formed, hide, joint

BASELINES = [
    ChowLiuTree(),
    LearnSPN(random_state=0),
    LearnSPN(leaves="factorized", min_rows=20, alpha=0.5, random_state=0),
    Strudel(random_state=0),
    Strudel(3, random_state=0),
    LearnPSDD(random_state=0),
]
AWKWARD = {
    "one row": [[1, 0, 1]],
    "one row repeated": [[1, 0, 1]] * 50,
    "two rows": [[1, 0, 1], [0, 0, 0]],
    "one column": [[0], [1], [1]] * 10,
    "one cell": [[1]],
    "a constant column": np.c_[all_rows(2), np.ones(4, int)].repeat([30, 1, 2, 40], axis=0),
    "no mutual information": all_rows(3),
    "identical columns": np.repeat([[0] * 5, [1] * 5], 40, axis=0),
}


@pytest.fixture(params=BASELINES, ids=repr)
def model(request):
    return clone(request.param)


def skewed_rows(n_features, n_rows, seed):
    rng = np.random.default_rng(seed)
    return rng.choice(all_rows(n_features), n_rows, p=rng.dirichlet(np.full(2**n_features, 0.1)))


def assert_sound(model):
    for circuit in model.circuits_:
        assert_well_formed(circuit)
    p = joint(model)
    assert p.sum() == pytest.approx(1) and p.min() > 0
    assert model.score_samples(all_rows(model.n_features_in_)) == pytest.approx(np.log(p))


@pytest.mark.parametrize("seed", range(4))
def test_is_a_distribution_that_beats_independence(model, seed):
    X = skewed_rows(5 + seed, 3000, seed)
    assert_sound(model.fit(X[:1500]))
    assert model.score(X[1500:]) > FullyFactorized().fit(X[:1500]).score(X[1500:]) + 0.05


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_tables_rule_out_no_row(model, case):
    X = AWKWARD[case]
    assert_sound(model.fit(X))
    assert model.score(X) >= -np.shape(X)[1] * np.log(2) - 1e-9


def test_identical_columns_cost_one_bit(model):
    X = AWKWARD["identical columns"]
    assert model.fit(X).score(X) == pytest.approx(-np.log(2), abs=0.1)


def test_missing_cells_are_summed_out_and_completed(model):
    model.fit(skewed_rows(6, 1000, 0))
    p, partial = joint(model), hide(skewed_rows(6, 20, 1), 0.5, np.random.default_rng(0))
    fitting = np.array([p * agrees(all_rows(6), row) for row in partial])
    assert model.score_samples(partial) == pytest.approx(np.log(fitting.sum(axis=1)))
    if not isinstance(model, LearnSPN) and len(model.circuits_) == 1:
        best = model.score_samples(model.most_probable(partial))
        assert best == pytest.approx(np.log(fitting.max(axis=1)))


def test_samples_follow_the_model(model):
    model.fit(skewed_rows(5, 1000, 2))
    drawn = model.sample(50_000, random_state=0).astype(int) @ 2 ** np.arange(5)[::-1]
    assert np.bincount(drawn, minlength=32) / 50_000 == pytest.approx(joint(model), abs=0.01)


def test_weights_act_as_repeats(model):
    X, repeats = all_rows(5), np.random.default_rng(0).geometric(0.05, 32) - 1
    weighted = clone(model).fit(X, sample_weight=repeats)
    assert joint(weighted) == pytest.approx(joint(model.fit(X.repeat(repeats, axis=0)[::-1])))


@pytest.mark.parametrize("scale", [1e-12, 0.37, 1e12])
def test_weights_of_any_scale(model, scale):
    weights = scale * np.random.default_rng(0).exponential(size=32) ** 3
    assert_sound(model.fit(all_rows(5), sample_weight=weights))


def test_fits_rows_with_missing_cells(model):
    rng = np.random.default_rng(3)
    X = (np.cumsum(rng.random((2000, 5)) < 0.15, axis=1) + rng.integers(2, size=(2000, 1))) % 2
    assert_sound(model.fit(hide(X, 0.2, np.random.default_rng(0))))
    assert model.score(X) > clone(model).fit(X).score(X) - 0.1


def test_a_deep_model_is_learnt_and_pickled(model):
    X = np.cumsum(np.random.default_rng(0).random((60, 1200)) < 0.05, axis=1) % 2
    if "max_iter" in model.get_params():
        model.set_params(max_iter=5)
    scores = model.fit(X).score_samples(X)
    assert np.isfinite(scores).all()
    assert (pickle.loads(pickle.dumps(model)).score_samples(X) == scores).all()


@pytest.mark.parametrize("estimator", [Strudel, LearnPSDD])
def test_limits_stop_the_growth(estimator):
    X = skewed_rows(8, 5000, 0)
    free, capped = (estimator(max_elements=n, random_state=0).fit(X) for n in (10_000, 100))
    assert 50 < capped.circuits_[0].n_elements <= 100 < free.circuits_[0].n_elements
    brief = estimator(max_iter=3, random_state=0).fit(X)
    assert brief.n_iter_ == 3 and brief.score(X) < capped.score(X) < free.score(X)
    with pytest.raises(ValueError, match="max_elements=2"):
        estimator(max_elements=2).fit(X)


@pytest.mark.parametrize("estimator", [Strudel, LearnPSDD])
def test_noise_is_not_learnt(estimator):
    X = np.random.default_rng(0).integers(2, size=(4000, 12))
    assert estimator(random_state=0).fit(X[:500]).score(X[500:]) > -12 * np.log(2) - 0.15


@pytest.mark.parametrize("estimator", [Strudel, LearnPSDD])
def test_verbose_shows_progress(estimator, capsys):
    X = skewed_rows(4, 100, 0)
    estimator().fit(X)
    assert not capsys.readouterr().err
    estimator(verbose=1).fit(X)
    assert "held_out=" in capsys.readouterr().err
