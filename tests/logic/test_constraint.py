import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from dd import autoref
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skpsdd import Constraint, SamplePSDDEnsemble
from skpsdd.logic import budget
from skpsdd.logic import manager as own_manager

from oracle import BACK_ENDS, agrees, all_rows, hide, random_formula

pytestmark = pytest.mark.filterwarnings("ignore:.*whatever the bits")


def test_two_teams_get_an_order_in_which_they_are_small():
    rules = ["exactly(5, x0..x112)", "exactly(5, x113..x225)"]
    constraint = Constraint.from_formula(rules + [f"~(x{i} & x{i + 113})" for i in range(113)], 226)
    assert constraint.n_nodes < 12_000
    assert constraint.count() == math.comb(113, 5) * math.comb(108, 5)


def test_count_is_exact_past_the_range_of_floats():
    assert Constraint.from_formula("atleast(1, x0..x1499)", 1500).count() == 2**1500 - 1


def test_ten_thousand_clauses():
    clauses = [f"(~x{i % 2000} | x{i % 2000 + 1 + i // 2000})" for i in range(10_000)]
    # The chain x0 -> ... -> x1999 turns on at one of 2,000 places, or leaves the last 5 free.
    constraint = Constraint.from_formula(" & ".join(clauses), 2005)
    assert constraint.count() == 2000 + 2**5


@pytest.mark.parametrize("seed", range(5))
def test_collecting_garbage_changes_nothing(seed, monkeypatch):
    monkeypatch.setattr(own_manager, "_MAX_GARBAGE", 0)
    rng = np.random.default_rng(seed)
    formulas, truths = zip(*(random_formula(6, rng) for _ in range(4)), strict=True)
    constraint = Constraint.from_formula([f"{formula} | x0" for formula in formulas], 6)
    expected = np.transpose(truths) | all_rows(6)[:, :1].astype(bool)
    assert (constraint.violations(all_rows(6)) == ~expected).all()
    assert (constraint.check(all_rows(6)) == expected.all(axis=1)).all()


def test_a_large_permutation_is_refused():
    with pytest.raises(ValueError, match="30x30 permutation.*node limit"):
        Constraint.from_formula("permutation(x0..x899)", 900)


@pytest.mark.filterwarnings("error")
def test_past_the_count_of_work_the_costliest_rules_are_named(monkeypatch):
    monkeypatch.setattr(budget, "MAX_STEPS", 300_000)
    rng = np.random.default_rng(0)
    heavy = " + ".join(f"{w} * x{i}" for i, w in enumerate(rng.integers(2**40, size=60)))
    rules = [f"x{i} -> x{i + 1}" for i in range(60, 80)] + [f"{heavy} <= {2**44}"]
    with pytest.raises(ValueError, match=r"too large.*300,000 steps.*cost most:\n  \d+ \* x0.*$"):
        Constraint.from_formula(rules, 81)
    triples = rng.integers(200, size=(300, 3))
    with pytest.raises(ValueError, match="too large.*node limit"):
        Constraint.from_formula([f"x{a} | ~x{b} | x{c}" for a, b, c in triples], 200)


@pytest.mark.parametrize("seed", range(10))
def test_a_row_with_missing_cells_passes_if_a_completion_does(seed):
    rng = np.random.default_rng(seed)
    formula, truth = random_formula(6, rng)
    X = hide(all_rows(6), 0.4, rng)
    expected = [truth[agrees(all_rows(6), row)].any() for row in X]
    assert Constraint.from_formula(formula, 6).check(X).tolist() == expected


def test_columns_of_a_frame_are_matched_by_name():
    constraint = Constraint.from_formula("a & ~b", ["a", "b"])
    assert constraint.check(pd.DataFrame({"b": [0, 1], "a": [1, 0]})).tolist() == [True, False]
    assert constraint.check(pd.DataFrame([[1, 0], [0, 1]])).tolist() == [True, False]
    with pytest.raises(ValueError, match="lacks these columns: 'a'"):
        constraint.check(pd.DataFrame({"b": [0], "A": [1]}))


def test_default_names_go_by_position_unless_that_would_move_a_name():
    constraint, frame = Constraint.from_formula("x1", 2), pd.DataFrame({"x1": [0], "x2": [1]})
    assert constraint.check(frame.set_axis(["a", "b"], axis=1)).all()
    for use in (constraint.check, SamplePSDDEnsemble(constraint=constraint).fit):
        with pytest.raises(ValueError, match="x1 is column 1 on one side and column 0"):
            use(frame)


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_bdd_is_copied_and_its_manager_left_alone(back_end):
    manager = back_end.BDD()
    manager.declare("x0", "x1", "x2")
    a, b, c = map(manager.var, ["x0", "x1", "x2"])
    function = ~(a & ~b) & ~(b & c)
    back_end.reorder(manager, {"x2": 0, "x0": 1, "x1": 2})
    before = dict(manager.var_levels), manager.configure()
    A, B, C, _ = all_rows(4).T.astype(bool)
    for same in (function, clone(function, safe=False)):
        assert (Constraint.from_bdd(same, 4).check(all_rows(4)) == ~(A & ~B) & ~(B & C)).all()
    assert Constraint.from_bdd(manager.false, 4).count() == 0
    assert Constraint.from_bdd(manager.true, 4).count() == 16
    assert (dict(manager.var_levels), manager.configure()) == before
    with pytest.raises(ValueError, match="Unknown name x2"):
        Constraint.from_bdd(function, 2)


def test_what_works_in_dd_is_left_alone():
    manager = autoref.BDD()
    manager.declare("a", "b")
    f, g = manager.var("a"), manager.var("b")
    both = f & g
    same = copy.copy(f)
    manager.incref(f)  # dd's own copy takes no reference, but gives one back.
    assert same & g == both
    manager, f, g, same, both = pickle.loads(pickle.dumps((manager, f, g, same, both)))
    assert f & g == both and f.bdd is manager


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_a_bdd_works_in_a_grid_and_in_its_pickle(back_end):
    manager = back_end.BDD()
    manager.declare("x1", "x0")
    rules = [manager.true, ~manager.var("x0") | manager.var("x1")]
    model = SamplePSDDEnsemble(n_estimators=1, random_state=0)
    search = GridSearchCV(model, {"constraint": rules}, cv=2).fit([[0, 0], [1, 1], [0, 1]] * 4)
    loaded = pickle.loads(pickle.dumps(search))
    assert loaded.best_estimator_.constraint_.count() == 3
    assert Constraint.from_bdd(loaded.best_params_["constraint"], 2).count() == 3


@pytest.mark.parametrize("features", [0, [], "ab", ["a", "a"]])
def test_bad_features(features):
    with pytest.raises(ValueError, match="features must|must differ"):
        Constraint.from_formula("true", features)
