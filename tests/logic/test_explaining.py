"""Constraint.explain, against enumeration."""

import numpy as np
import pandas as pd
import pytest

from skpsdd import CircuitImputer, Constraint, SamplePSDDEnsemble, TableDensity

N = 9


def random_rules(rng):
    def some(n):
        return [f"{'~' * rng.integers(2)}x{j}" for j in rng.choice(N, n, replace=False)]

    clauses = [" | ".join(some(rng.integers(2, 4))) for _ in range(rng.integers(6, 22))]
    return [*clauses, f"exactly(2, {', '.join(some(4))})", " ^ ".join(some(3))]


@pytest.mark.parametrize("seed", range(40))
def test_choices_and_rules_clash_and_none_can_be_spared(seed):
    rng = np.random.default_rng(seed)
    constraint = Constraint.from_formula(random_rules(rng), N)

    def is_possible(choices, rules):
        return Constraint.from_formula(rules or "true", N).count(choices) > 0

    for _ in range(4):
        given = {f"x{j}": int(rng.integers(2)) for j in rng.choice(N, 4, replace=False)}
        if (conflict := constraint.explain(given)) is None:
            assert constraint.count(given)
            continue
        choices, rules = conflict
        assert choices.items() <= given.items() and not is_possible(choices, rules)
        assert all(constraint.count(choices | {name: None}) for name in choices)
        assert all(
            is_possible(choices, [other for other in rules if other != rule]) for rule in rules
        )


def test_rules_read_as_a_chain():
    links = [f"x{j} -> x{j + 1}" for j in range(300)]
    constraint = Constraint.from_formula(np.random.default_rng(0).permutation(links).tolist(), 301)
    assert constraint.explain("x20 & ~x290") == ({"x20": 1, "x290": 0}, links[20:290])
    assert constraint.explain({"x20": 0, "x290": 1}) is None


def test_counts_that_no_search_refutes():
    rules = ["atmost(12, x0..x29)", "x40 -> x41", "atleast(25, x0..x39)", "x41 | x42"]
    conflict = Constraint.from_formula(rules, 43).explain({"x42": 1})
    assert conflict.choices == {} and sorted(conflict.rules) == sorted(rules[::2])


def test_errors_name_the_rules_and_a_dict_is_a_row():
    constraint = Constraint.from_formula(["a -> b", "d | a", "b -> c"], list("abcd"))
    model = SamplePSDDEnsemble(n_estimators=2, constraint=constraint)
    model.fit(pd.DataFrame(constraint.sample(30), columns=list("abcd")))
    calls = constraint.deduce, model.marginals, model.most_probable, lambda x: model.top(2, x)
    for call in calls:
        with pytest.raises(ValueError, match=r"with a = 1, c = 0:\s+a -> b\s+b -> c"):
            call({"a": 1, "c": 0, "d": 1})
    assert constraint.deduce({"d": 0}).tolist() == [[1, 1, 1, 0]]
    assert constraint.check({"a": 1, "c": 0}).tolist() == [False]
    assert constraint.violations({"a": 1, "b": 0}).tolist() == [[True, False, False]]


def test_a_table_names_the_rules_about_the_holes():
    table = pd.DataFrame(np.random.default_rng(0).integers(50, size=(60, 2)), columns=["a", "b"])
    density = TableDensity(n_estimators=1, constraint=["a + b == t", "a >= 0", "b >= 0"])
    imputer = CircuitImputer(density).fit(table.eval("t = a + b"))
    with pytest.raises(ValueError, match=r"together:\s+a \+ b == t\s+b >= 0"):
        imputer.transform(pd.DataFrame({"a": [80], "b": np.nan, "t": 50}))
