"""Soft rules and `condition` on bits, against enumeration and known distributions."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from skpsdd import (
    ChowLiuTree,
    CircuitClassifier,
    CircuitImputer,
    CircuitOutlierDetector,
    ConstrainedClassifier,
    Constraint,
    LearnPSDD,
    LearnSPN,
    SamplePSDDEnsemble,
    check_rules,
)
from skpsdd.exceptions import RuleViolationWarning

N = 8
ROWS = np.array(list(itertools.product([0, 1], repeat=N)))
ONE_HOT = "exactly(1, x0..x7)"


def random_rule(rng):
    a, b, c, d = (f"x{j}" for j in rng.permutation(N)[:4])
    forms = [f"{a} -> {b}", f"({a} ^ {b}) | {c}", f"atmost(2, {a}, {b}, {c}, {d})"]
    return rng.choice([*forms, f"({a} & {b}) <-> ({c} & ~{d})", f"{a} + 2 * {b} >= {c} + {d}"])


def holds(rule, rows=ROWS):
    return Constraint.from_formula(str(rule), N).check(rows)


def with_holes(X, rng, share=0.15):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def probabilities(model):
    p = np.zeros(len(ROWS))
    valid = model.constraint_.check(ROWS) if model.constraint_ else np.ones(len(ROWS), bool)
    p[valid] = np.exp(model.score_samples(ROWS[valid]))
    return p


def assert_queries_follow(model, p, rng):
    assert p.sum() == pytest.approx(1)
    partial = with_holes(ROWS[rng.choice(len(ROWS), 12, p=p / p.sum())], rng, 0.5)
    joint = p * ((partial[:, None] == ROWS) | np.isnan(partial[:, None])).all(axis=2)
    np.testing.assert_allclose(np.exp(model.score_samples(partial)), joint.sum(axis=1))
    np.testing.assert_allclose(model.marginals(partial), joint @ ROWS / joint.sum(1)[:, None])
    event = random_rule(rng)
    assert model.probability(str(event)) == pytest.approx(p @ holds(event))
    np.testing.assert_allclose(model.sample(4000, 0).mean(axis=0), p @ ROWS, atol=0.035)
    if model.circuits_[0].deterministic:
        best = model.top(3) @ (1 << np.arange(N)[::-1])
        np.testing.assert_allclose(p[best], np.sort(p)[:-4:-1])


def one_hot_rows(rng, n_rows, rate):
    X = np.eye(N, dtype=int)[rng.integers(N, size=n_rows)]
    X[rng.random(n_rows) < rate] = 0
    return X


@pytest.mark.parametrize("seed", range(8))
def test_soft_rules_give_one_distribution(seed):
    rng = np.random.default_rng(seed)
    hard, *soft = map(str, dict.fromkeys(random_rule(rng) for _ in range(3)))
    truth = holds(hard) * np.prod([np.where(holds(rule), 1, 0.1) for rule in soft], axis=0)
    X = ROWS[rng.choice(len(ROWS), 1500, p=truth / truth.sum())]
    texts = [f"mostly({rule})" for rule in soft]
    kind = LearnPSDD(max_iter=3) if seed % 4 > 1 else SamplePSDDEnsemble(n_estimators=4)
    model = kind.set_params(constraint=[texts[0], hard, *texts[1:]], random_state=0)
    model.fit(with_holes(X, rng) if seed % 2 else X)
    p = probabilities(pickle.loads(pickle.dumps(model)))
    assert (p[holds(hard)] > 0).all()
    assert_queries_follow(model, p, rng)
    for rule, text in zip(soft, texts, strict=True):
        assert model.exceptions_[text] == pytest.approx(p @ ~holds(rule))
        assert model.exceptions_[text] == pytest.approx(1 - holds(rule, X).mean(), abs=0.015)
        assert holds(rule, model.sample(300, 0, given=rule)).all()
    assert (model.violations(ROWS)[:, 0] == ~holds(soft[0])).all()
    assert (model.violations(ROWS)[:, 1] == ~holds(hard)).all()


@pytest.mark.parametrize("arguments", [{}, {"prior": "laplace"}, {"combiner": "em"}])
def test_few_rows_without_exceptions_leave_a_small_rate(arguments):
    X = np.eye(60, dtype=int)[np.random.default_rng(0).integers(60, size=49)]
    model = SamplePSDDEnsemble(4, 4, constraint="mostly(exactly(1, x0..x59))", **arguments).fit(X)
    assert list(model.exceptions_.values()) == pytest.approx([0.5 / 50], rel=0.05)
    assert np.isfinite(model.score_samples([[1] * 60, [0] * 60])).all()


def test_holes_in_nearly_every_row_do_not_hide_the_rate():
    rng = np.random.default_rng(0)
    X = with_holes(one_hot_rows(rng, 4000, 0.2), rng, 0.3)
    model = SamplePSDDEnsemble(n_estimators=4, constraint=f"mostly({ONE_HOT})", random_state=0)
    assert list(model.fit(X).exceptions_.values()) == pytest.approx([0.2], abs=0.03)


def test_exceptions_come_where_they_were():
    rng = np.random.default_rng(0)
    place = rng.random(3000) < 0.2
    X = np.c_[np.where(place[:, None], *(one_hot_rows(rng, 3000, x) for x in (0.3, 0))), place]
    model = SamplePSDDEnsemble(n_estimators=8, constraint=f"mostly({ONE_HOT})", random_state=0)
    model.fit(X)
    assert model.probability(f"~{ONE_HOT}", given="x8") == pytest.approx(0.3, abs=0.06)
    assert model.probability(f"~{ONE_HOT}", given="~x8") < 0.015


def test_relaxed_members_only_report_a_soft_rule():
    X = one_hot_rows(np.random.default_rng(0), 200, 0.1)
    model = SamplePSDDEnsemble(2, 3, constraint=f"mostly({ONE_HOT})", exact=False).fit(X)
    assert list(model.exceptions_.values()) == pytest.approx(
        [probabilities(model) @ ~holds(ONE_HOT)]
    )


def test_soften_takes_the_rules_that_rows_break():
    X = one_hot_rows(np.random.default_rng(0), 300, 0.1)
    model = SamplePSDDEnsemble(n_estimators=4, random_state=0)
    written = clone(model).set_params(constraint=["~(x0 & x1)", f"mostly({ONE_HOT})"]).fit(X)
    model.set_params(constraint=["~(x0 & x1)", ONE_HOT], on_violation="soften").fit(X)
    assert list(model.exceptions_) == [ONE_HOT]
    np.testing.assert_allclose(probabilities(model), probabilities(written))
    assert model.probability("x0 & x1") == 0
    assert model.fit(X, sample_weight=X.sum(axis=1)).exceptions_ == {}


def test_soften_takes_rules_that_clash_only_together():
    rules = ["x0 -> x1", "x1 -> x2", "x3"]
    X = [[1, None, 0, 1], [1, 1, 1, 1], [0, 0, 0, 1]]
    model = SamplePSDDEnsemble(n_estimators=2, constraint=rules, on_violation="soften").fit(X)
    assert list(model.exceptions_) == rules[:2]


@pytest.mark.parametrize("softens", [False, True])
def test_one_exception_does_not_spoil_a_search(softens):
    X = one_hot_rows(np.random.default_rng(0), 60, 0)
    X[0] = 0
    arguments = {"constraint": ONE_HOT, "on_violation": "soften"}
    model = SamplePSDDEnsemble(
        2, 2, **arguments if softens else {"constraint": f"mostly({ONE_HOT})"}
    )
    search = GridSearchCV(model, {"k": [1, 2]}, cv=2)
    if softens:
        with pytest.warns(RuleViolationWarning, match="left out of the score"):
            search.fit(X)
    else:
        search.fit(X)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


@pytest.mark.parametrize("strategy", ["mean", "most_probable"])
def test_imputing_keeps_a_soft_rule_and_repair_leaves_its_exceptions(strategy):
    X = one_hot_rows(np.random.default_rng(0), 1000, 0.25)  # No row is as likely as all zeros.
    density = SamplePSDDEnsemble(n_estimators=4, constraint=[ONE_HOT, "~(x0 & x1)"])
    density.set_params(on_violation="soften")
    imputer = CircuitImputer(density, strategy=strategy, repair=True, random_state=0).fit(X)
    rows = [[None] * N, [0] * N, [0, 0, 1, 1, 0, 0, 0, 0], [1, 1] + [0] * 6, [None] + [0] * 7]
    assert imputer.transform(rows).sum(axis=1).tolist() == [1, 0, 2, 1, 0]


def test_the_detector_weighs_an_exception():
    X = one_hot_rows(np.random.default_rng(0), 600, 0)
    X[0, :2] = 1
    density = SamplePSDDEnsemble(n_estimators=4, constraint=ONE_HOT, on_violation="soften")
    detector = CircuitOutlierDetector(density, random_state=0).fit(X)
    scores = detector.score_samples(X)
    assert -30 < scores[0] < scores[1:].min() - 2


def test_classifiers_take_soft_rules():
    rng = np.random.default_rng(0)
    X = one_hot_rows(rng, 400, 0.1)
    density = SamplePSDDEnsemble(n_estimators=2, constraint=ONE_HOT, on_violation="soften")
    by_class = CircuitClassifier(density, random_state=0).fit(X, X.sum(axis=1))
    assert by_class.predict([[0] * N, [1] + [0] * 7]).tolist() == [0, 1]
    noise = rng.normal(size=(400, 1))
    for dependence in (False, True):
        labels = ConstrainedClassifier(constraint="mostly(exactly(1, y0..y7))", random_state=0)
        circuits = labels.set_params(dependence=dependence).fit(noise, X).circuits_
        rates = [circuit.probability("~exactly(1, y0..y7)") for circuit in circuits]
        assert labels.weights_ @ rates == pytest.approx(1 - X.sum(axis=1).mean(), abs=0.01)


def test_a_compiled_constraint_keeps_its_soft_rules_by_name():
    rules = Constraint.from_formula(["mostly(a -> b)", "b -> c"], list("abc"))
    rules = pickle.loads(pickle.dumps(rules))
    X = pd.DataFrame([[1, 1, 1]] * 8 + [[0, 0, 1]], columns=list("cba"))
    assert rules.check(X).all()
    assert rules.violations(X).sum(axis=0).tolist() == [1, 0]
    assert check_rules(X, rules.rules).sum().tolist() == [1, 0]
    model = SamplePSDDEnsemble(n_estimators=2, constraint=rules).fit(X)
    assert model.exceptions_ == pytest.approx({"mostly(a -> b)": 0.15}, rel=0.03)
    for query in (rules.count, rules.sample, lambda: rules.deduce(X), lambda: rules.explain("a")):
        with pytest.raises(ValueError, match=r"(?s)soft rule.*mostly\(a -> b\)"):
            query()


@pytest.mark.parametrize("formula", ["x0 -> mostly(x1)", "mostly(x0) & x1", "mostly(mostly(x0))"])
def test_mostly_stands_only_around_a_whole_rule(formula):
    with pytest.raises(ValueError, match="only around a whole rule"):
        Constraint.from_formula(formula, 2)
    with pytest.raises(ValueError, match="only around a whole rule"):
        check_rules([[0, 1]], formula)
    with pytest.raises(ValueError, match="write the rule itself"):
        ChowLiuTree().fit(ROWS).sample(given="mostly(x0)")


@pytest.mark.parametrize("seed", range(8))
def test_condition_is_exact(seed):
    rng = np.random.default_rng(seed)
    old, soft, *new = (str(random_rule(rng)) for _ in range(4))
    rules = [old, f"mostly({soft})"]
    model = [
        SamplePSDDEnsemble(n_estimators=3, constraint=rules, random_state=0),
        LearnPSDD(constraint=rules, max_iter=3, random_state=0),
        ChowLiuTree(),
        LearnSPN(random_state=0),
    ][seed % 4]
    valid = ROWS[holds(old)]
    before = probabilities(model.fit(with_holes(valid[rng.integers(len(valid), size=200)], rng)))
    whole = [*getattr(model, "constraint", []), *new]
    after = model.condition(whole) if seed < 4 else model.condition(new[0]).condition(new[1])
    after = pickle.loads(pickle.dumps(after))
    p = before * holds(new[0]) * holds(new[1])
    np.testing.assert_allclose(probabilities(after), p := p / p.sum())
    assert_queries_follow(after, p, rng)
    np.testing.assert_array_equal(probabilities(model), before)
    assert list(after.exceptions_.values()) == pytest.approx([p @ ~holds(soft)] * (seed % 4 < 2))
    repaired = CircuitImputer(FrozenEstimator(after), repair=True).fit_transform(ROWS[::9])
    assert holds(new[0], repaired).all()


def test_a_conditioned_density_refits_with_all_its_rules():
    X = one_hot_rows(np.random.default_rng(0), 100, 0)
    model = SamplePSDDEnsemble(n_estimators=2, constraint=ONE_HOT).fit(X).condition("~x0")
    assert clone(model).fit(X[X[:, 0] == 0]).constraint_.count() == N - 1


def test_a_rulebook_costs_only_its_new_rules():
    rng = np.random.default_rng(0)
    tree = [f"x{j} -> x{rng.integers(j)}" for j in range(1, 1500)]
    rules = Constraint.from_formula(tree, 1500)
    model = SamplePSDDEnsemble(1, 1, constraint=rules).fit(rules.sample(20, 0))
    after = model.condition([*tree, "~x700"])
    assert after.circuits_[0].n_elements <= 1.1 * model.circuits_[0].n_elements
    assert after.constraint_.rules == [*tree, "~x700"]
    assert model.probability([rules, "~x700"]) == pytest.approx(model.probability("~x700"))


def test_condition_says_why_it_refuses():
    model = SamplePSDDEnsemble(n_estimators=2, constraint=["x0 -> x1", "x2"]).fit([[1, 1, 1]])
    with pytest.raises(ValueError, match=r"(?s)probability 0.*x0 -> x1") as error:
        model.condition(["x0", "~x1"])
    assert "x2" not in str(error.value)
    with pytest.raises(ValueError, match="must be learnt from rows"):
        model.condition("mostly(x0)")
