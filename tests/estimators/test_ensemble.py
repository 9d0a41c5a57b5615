import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from skpsdd import Constraint, FullyFactorized, SamplePSDDEnsemble

from oracle import BACK_ENDS, all_rows, assert_well_formed, joint, random_task

COMBINERS = ["joint", "uniform", "likelihood", "em", "stacking", "bmc"]


def rankings(n_rows, m, seed):
    """From two camps that prefer opposite orders."""
    rng = np.random.default_rng(seed)
    utility = rng.choice([-1, 1], (n_rows, 1)) * np.arange(m) + rng.gumbel(size=(n_rows, m))
    return np.eye(m, dtype=int)[np.argsort(utility)].reshape(n_rows, -1)


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("prior", ["maxent", "laplace"])
@pytest.mark.parametrize("exact", [True, False])
def test_every_combination_is_a_distribution_on_the_valid_rows(combiner, prior, exact):
    rng = np.random.default_rng(len(combiner) + len(prior))
    for n_rows, bias in [(1, "auto"), (2, 0.0), (5, None), (300, 0.6)]:
        formula, truth, X = random_task(6, n_rows, rng)
        options = {"constraint": formula, "prior": prior, "exact": exact, "random_state": 0}
        model = SamplePSDDEnsemble(3, 4, bias, combiner, **options).fit(X)
        assert len(model.circuits_) == len(model.weights_) == 4
        assert_well_formed(model.circuits_[-1])
        p = joint(model)
        assert p.sum() == pytest.approx(1)
        assert (p[truth] > 0).all()
        assert not exact or not p[~truth].any()


def test_rankings_sum_to_one_and_beat_the_uniform_guess():
    model = SamplePSDDEnsemble(constraint="permutation(x0..x24)", random_state=0)
    every = np.eye(5, dtype=int)[list(itertools.permutations(range(5)))].reshape(-1, 25)
    test, last = rankings(2000, 5, 1), -np.log(120)
    for n_rows in (30, 1000):
        model.fit(rankings(n_rows, 5, 0))
        assert np.exp(model.score_samples(every)).sum() == pytest.approx(1)
        assert model.constraint_.check(model.sample(1000)).all()
        assert last + 0.1 < (last := model.score(test))


def test_k_buys_dependence_without_a_constraint():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 3))
    X = np.c_[X, X[:, 0] & X[:, 1], X[:, 1] | X[:, 2], X[:, 0] & ~X[:, 2] & 1]
    one, many = (SamplePSDDEnsemble(k, 2, None, "uniform", random_state=0).fit(X) for k in (1, 16))
    assert one.score(X) == pytest.approx(FullyFactorized().fit(X).score(X), abs=0.01)
    assert many.score(X) == pytest.approx(-np.log(8), abs=0.1)


@pytest.mark.parametrize("exact", [True, False])
def test_vtree_bias_runs_from_the_most_branching_vtree_to_the_chain(exact):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 30)) < rng.beta(1, 1, (3000, 1))  # All columns share a hidden cause.

    def n_left_leaves(bias):
        model = SamplePSDDEnsemble(8, 1, bias, exact=exact, random_state=0).fit(X)
        return np.count_nonzero(model.circuits_[0].vtree.left[30:] < 30)

    def depth(bias):
        model = SamplePSDDEnsemble(8, 1, bias, exact=exact, random_state=0).fit(X)
        vtree, depths = model.circuits_[0].vtree, [0] * 30
        for left, right in zip(vtree.left[30:], vtree.right[30:], strict=True):
            depths.append(1 + max(depths[left], depths[right]))
        return depths[-1]

    assert depth(0.5) < depth(1) == n_left_leaves(1) == 29
    assert depth(0) < depth(0.5) if exact else n_left_leaves(0) < n_left_leaves(0.5)


def test_strengths_follow_the_rows_unless_given():
    rng = np.random.default_rng(0)
    model = SamplePSDDEnsemble(n_estimators=4, constraint="exactly(3, x0..x9)", random_state=0)
    uniform = rng.permuted(np.tile([1] * 3 + [0] * 7, (100, 1)), axis=1)
    assert model.fit(uniform).prior_alpha_ > 30
    assert model.fit(np.tile(uniform[:2], (50, 1))).prior_alpha_ < 3
    model.set_params(alpha=2, prior_alpha=3).fit(uniform)
    assert (model.alpha_, model.prior_alpha_) == (2, 3)


def test_laplace_is_the_smoothed_closed_form():
    X = [[1, 0], [1, 0], [1, 0], [0, 1]]
    options = {"constraint": "x0 ^ x1", "exact": False, "prior": "laplace", "alpha": 2}
    model = SamplePSDDEnsemble(2, 3, 1, "uniform", **options).fit(X)
    assert model.probability("x0") == pytest.approx(4 / 6)


def test_the_combiners_weigh_as_defined():
    formula, _, X = random_task(8, 60, np.random.default_rng(2))
    options = {"constraint": formula, "exact": False, "prior": "laplace", "random_state": 0}
    models = {c: SamplePSDDEnsemble(2, 5, None, c, **options).fit(X) for c in COMBINERS[1:]}
    scores = np.array([circuit.score_samples(X) for circuit in models["em"].circuits_])
    likelihood = np.exp(scores.sum(axis=1))
    assert models["uniform"].weights_ == pytest.approx([0.2] * 5)
    assert models["likelihood"].weights_ == pytest.approx(likelihood / likelihood.sum())
    draws = np.random.default_rng(0).dirichlet(np.ones(5), 50_000)
    evidence = np.log(draws @ np.exp(scores)).sum(axis=1)
    assert models["em"].score(X) > evidence.max() / len(X) - 0.002
    expected = np.average(draws, axis=0, weights=np.exp(evidence - evidence.max()))
    assert models["bmc"].weights_ == pytest.approx(expected, abs=0.05)
    assert models["stacking"].weights_ != pytest.approx(models["em"].weights_, abs=1e-3)


@pytest.mark.parametrize("exact", [True, False])
def test_the_model_does_not_depend_on_n_jobs(exact):
    X = rankings(20_000, 4, 0)
    options = {"constraint": "permutation(x0..x15)", "exact": exact, "random_state": 0}
    one, two = (SamplePSDDEnsemble(4, 8, 0.7, n_jobs=n, **options).fit(X) for n in (1, 2))
    assert (one.score_samples(X) == two.score_samples(X)).all()


@pytest.mark.parametrize("back_end", [None, *BACK_ENDS])
def test_grid_search_in_a_pipeline(back_end):
    constraint = "x0 -> x1"
    if back_end:
        manager = back_end.BDD()
        manager.declare("x0", "x1")
        constraint = ~manager.var("x0") | manager.var("x1")
    X = np.sort(np.random.default_rng(0).integers(2, size=(90, 4)))
    model = SamplePSDDEnsemble(2, 2, 1, "em", constraint=constraint, random_state=0)
    grid = {"samplepsddensemble__k": [1, 4], "samplepsddensemble__vtree_bias": [0.2, 0.9]}
    if back_end:
        grid["samplepsddensemble__constraint"] = [constraint]
    pipeline = make_pipeline(FunctionTransformer(), model)
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X)
    assert search.best_params_["samplepsddensemble__k"] == 4
    best = pickle.loads(pickle.dumps(search)).best_estimator_[-1]
    assert best.probability("x0 & ~x1") == 0
    assert clone(best).fit(X).score(X) == best.score(X)


def test_a_pattern_follows_an_encoder():
    frame = pd.DataFrame({"color": ["red", "blue", "red", "green"], "size": list("SLLS")})
    model = SamplePSDDEnsemble(n_estimators=2, constraint='exactly(1, "color_*")')
    pipeline = make_pipeline(OneHotEncoder(sparse_output=False), model)
    with pytest.raises(ValueError, match="set_output"):
        pipeline.fit(frame)
    pipeline.set_output(transform="pandas").fit(frame)
    assert (model.sample(50).filter(like="color_").sum(axis=1) == 1).all()


def test_rows_that_break_the_constraint():
    X = np.array([[1, 0, 1], [0, 1, 1], [1, 1, 1], [1, 0, 0]])
    model = SamplePSDDEnsemble(2, 2, constraint=["x0 ^ x1", "x2"], random_state=0)
    with pytest.raises(ValueError, match=r"(?s)2 of 4.*row 2 breaks x0 \^ x1.*row 3 breaks x2"):
        model.fit(X)
    expected = model.fit(X[:2]).score(X[:2])
    with pytest.warns(UserWarning, match="spoils"):
        assert model.score_samples(X)[2:].tolist() == [-np.inf] * 2
    with pytest.warns(UserWarning, match="dropped"):
        model.set_params(on_violation="drop").fit(X)
    with pytest.warns(UserWarning, match="left out"):
        assert model.score(X) == expected
    with pytest.raises(ValueError, match="No row is left"):
        model.fit(X[2:])


def test_a_relaxed_circuit_scores_a_violation_as_it_is():
    model = SamplePSDDEnsemble(1, 2, constraint="x0 ^ x1", exact=False).fit([[0, 1], [1, 0]])
    with pytest.warns(UserWarning, match="break the constraint"):
        assert np.exp(model.score_samples(all_rows(2))) == pytest.approx([0.25] * 4)


def test_an_unsatisfiable_constraint():
    with pytest.raises(ValueError, match="unsatisfiable"):
        SamplePSDDEnsemble(constraint="x0 & ~x0").fit([[0]])
    rules = ["x3 | x4", "x0 -> x1", "x2 ^ x4", "x0", "x3 -> x0", "~x1", "x2 | x3"]
    with pytest.raises(ValueError, match="these rules.\n  x0 -> x1\n  x0\n  ~x1$"):
        SamplePSDDEnsemble(constraint=rules).fit([[0] * 5])


@pytest.mark.parametrize("exact", [True, False])
def test_a_budget_without_end(exact):
    options = {"constraint": "x0 | x1", "exact": exact, "random_state": 0}
    models = [SamplePSDDEnsemble(4, 2, max_elements=n, **options) for n in (10**6, 2**63 - 1)]
    assert len({model.fit(all_rows(4)[4:]).score(all_rows(4)[4:]) for model in models}) == 1


def test_max_elements():
    X, constraint = rankings(50, 5, 0), Constraint.from_formula("permutation(x0..x24)", 25)
    model = SamplePSDDEnsemble(8, 3, 0.9, constraint=constraint, max_elements=100, random_state=0)
    for table in (X, np.where(np.eye(50, 25), np.nan, X)):
        with pytest.raises(ValueError, match="max_elements=100.*exact=False"):
            model.fit(table)
    with pytest.warns(UserWarning, match="spent the budget") as caught:
        model.set_params(exact=False).fit(X)
    assert len(caught) == 1
    assert max(circuit.n_elements for circuit in model.circuits_) <= 100


def test_progress_shows_only_under_verbose(capsys):
    SamplePSDDEnsemble(n_estimators=3).fit(np.eye(3))
    assert capsys.readouterr() == ("", "")
    SamplePSDDEnsemble(n_estimators=3, verbose=1).fit(np.eye(3))
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize("in_a_kernel", [False, True])
def test_an_interrupted_fit_leaves_the_earlier_model(monkeypatch, in_a_kernel):
    model = SamplePSDDEnsemble(n_estimators=2, random_state=0).fit(all_rows(3)[:5])
    expected = model.score_samples(all_rows(3)), model.prior_alpha_

    def interrupt(*_):
        if in_a_kernel:
            raise SystemError("returned a result with an exception set") from KeyboardInterrupt()
        raise KeyboardInterrupt

    monkeypatch.setattr("skpsdd.parameters.joint.JointEM.fit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(all_rows(4))
    assert (model.score_samples(all_rows(3)) == expected[0]).all()
    assert model.prior_alpha_ == expected[1]


def test_a_column_that_few_rows_never_set_stays_plausible():
    X = np.tile([[1, 0, 0], [0, 1, 0]], (10, 1))
    model = SamplePSDDEnsemble(constraint="exactly(1, x0..x2)", random_state=0).fit(X)
    assert model.probability("x2") > 0.01


def test_auto_takes_more_members_for_more_rows_and_fewer_for_huge_rules(monkeypatch):
    X = np.random.default_rng(0).integers(2, size=(4096, 14))
    sizes = [len(SamplePSDDEnsemble(k=1, max_iter=1).fit(rows).circuits_) for rows in (X[:99], X)]
    assert sizes == [48, 64]
    monkeypatch.setattr("skpsdd.estimators.ensemble._MOST_NODES", 100)
    model = SamplePSDDEnsemble(constraint="atmost(13, x0..x13)", on_violation="drop").fit(X[:99])
    assert len(model.circuits_) == 100 // (model.constraint_.n_nodes + 1) == 6
