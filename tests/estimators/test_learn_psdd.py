import numpy as np
import pytest
from dd import autoref

from skpsdd import LearnPSDD

from oracle import all_rows, assert_well_formed, joint, random_task


def assert_keeps(model, truth):
    (circuit,) = model.circuits_
    assert circuit.deterministic and circuit.vtree is not None
    assert_well_formed(circuit)
    assert ((joint(model) > 0) == truth).all()


@pytest.mark.parametrize("seed", range(30))
def test_support_is_the_constraint(seed):
    rng = np.random.default_rng(seed)
    formula, truth, X = random_task(rng.integers(2, 9), rng.choice([1, 5, 2000]), rng)
    assert_keeps(LearnPSDD(formula, random_state=seed).fit(X), truth)


@pytest.mark.parametrize("n_features", [1, 3])
@pytest.mark.parametrize("formula, values", [("true", [0, 1]), ("x0", [1]), ("~x0", [0])])
def test_trivial_constraints(formula, values, n_features):
    truth = np.isin(all_rows(n_features)[:, 0], values)
    assert_keeps(LearnPSDD(formula).fit(all_rows(n_features)[truth].repeat(5, axis=0)), truth)


def test_false_and_broken_constraints_are_refused():
    with pytest.raises(ValueError, match="satisf"):
        LearnPSDD("false").fit([[0, 1]])
    with pytest.raises(ValueError, match="row 1 breaks"):
        LearnPSDD("x0 ^ x1").fit([[0, 1], [1, 1]])
    with pytest.warns(UserWarning, match="dropped"):
        model = LearnPSDD("x0 ^ x1", on_violation="drop").fit([[0, 1], [1, 1]])
    assert_keeps(model, [False, True, True, False])


def test_a_constraint_past_max_elements_is_refused():
    with pytest.raises(ValueError, match="max_elements=100 "):
        LearnPSDD("permutation(x0..x35)", max_elements=100).fit(np.eye(6).reshape(1, -1))


def test_a_reordered_manager():
    bdd = autoref.BDD()
    bdd.declare("x0", "x1", "x2", "x3")
    rule = (bdd.var("x0") & ~bdd.var("x3")) | bdd.var("x1")
    autoref.reorder(bdd, {"x3": 0, "x1": 1, "x2": 2, "x0": 3})
    x = all_rows(4).T
    truth = (x[0] & ~x[3] | x[1]) == 1
    assert_keeps(LearnPSDD(rule).fit(all_rows(4)[truth]), truth)


@pytest.mark.parametrize("formula", [None, "exactly(3, x0..x5)", "(x0 | x1) & (x2 -> x5)"])
def test_converges_to_the_truth(formula):
    rows = all_rows(6)
    valid = LearnPSDD(formula).fit([[1, 1, 0, 0, 0, 1]])
    p = np.random.default_rng(0).exponential(size=64) * (joint(valid) > 0)
    model = LearnPSDD(formula, tol=0, random_state=0).fit(rows, sample_weight=1e7 * p)
    assert joint(model) == pytest.approx(p / p.sum(), abs=1e-3)


@pytest.mark.parametrize("formula", [None, "x0 | x15"])
def test_the_vtree_pairs_dependent_columns(formula):
    rng = np.random.default_rng(0)
    first = rng.integers(2, size=(500, 7))
    X = np.c_[np.ones(500), first, first ^ (rng.random((500, 7)) < 0.1), np.ones(500)]
    vtree = LearnPSDD(formula, max_iter=1).fit(X).circuits_[0].vtree
    pairs = {frozenset(pair) for pair in zip(vtree.left, vtree.right, strict=True)}
    assert all({column, column + 7} in pairs for column in range(1, 8))
