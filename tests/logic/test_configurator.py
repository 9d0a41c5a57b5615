import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skpsdd import Constraint

from oracle import agrees, all_rows, hide, random_formula
from rule_sets import ROWS, N, branching

pytestmark = pytest.mark.filterwarnings("ignore:.*whatever the bits")
seeds = pytest.mark.parametrize("seed", range(16))
DRINKS = ["exactly(1, tea, coffee)", "milk -> coffee"], ["tea", "coffee", "milk", "sugar"]


def partial_rows(seed, n_rows=30):
    rng = np.random.default_rng(seed)
    return hide(rng.choice(ROWS, n_rows), rng.random((n_rows, 1)) ** 0.3, rng)


@seeds
def test_violations_and_check(seed):
    (constraint, truths), X = branching(seed), partial_rows(seed)
    completions = [truths[agrees(ROWS, row)] for row in X]
    assert (constraint.violations(ROWS) == ~truths).all()
    assert (constraint.violations(X) == [~rules.any(axis=0) for rules in completions]).all()
    assert constraint.check(X).tolist() == [rules.all(axis=1).any() for rules in completions]


@seeds
def test_count_given_a_row_a_dict_or_a_formula(seed):
    constraint, truths = branching(seed)
    valid = truths.all(axis=1)
    for row in partial_rows(seed, 5):
        known = {f"x{j}": int(value) for j, value in enumerate(row) if value == value}
        cube = " & ".join(["true", *(f"{name} == {value}" for name, value in known.items())])
        for given in (row, known, pd.Series(known), cube):
            if len(given) or isinstance(given, dict):
                assert constraint.count(given) == (valid & agrees(ROWS, row)).sum()
    formula, holds = random_formula(N, np.random.default_rng(seed))
    assert constraint.count(given=formula) == (valid & holds).sum()


def forced(rows):
    return np.where((rows == rows[0]).all(axis=0), rows[0], np.nan)


@seeds
def test_deduce_fills_just_what_is_forced(seed):
    constraint, truths = branching(seed)
    valid, X = ROWS[truths.all(axis=1)], partial_rows(seed)
    for row in X[constraint.check(X)]:
        np.testing.assert_array_equal(
            constraint.deduce([row])[0], forced(valid[agrees(valid, row)])
        )


@seeds
def test_deduce_on_a_chain(seed):
    rng = np.random.default_rng(seed)
    formula, truth = random_formula(6, rng)
    valid = all_rows(6)[truth]
    if len(valid):
        X = hide(valid, 0.7, rng)
        expected = [forced(valid[agrees(valid, row)]) for row in X]
        np.testing.assert_array_equal(Constraint.from_formula(formula, 6).deduce(X), expected)


@seeds
def test_samples_are_uniform(seed):
    constraint, truths = branching(seed)
    row = np.r_[1, np.full(N - 2, np.nan), 0]
    conditions = [(None, True), (row, agrees(ROWS, row)), ("x1 | x7", ROWS[:, [1, 7]].any(axis=1))]
    for given, holds in conditions:
        if not (valid := truths.all(axis=1) & holds).any():
            with pytest.raises(ValueError, match="No valid row|unsatisfiable"):
                constraint.sample(given=given)
            continue
        drawn = constraint.sample(10_000, random_state=seed, given=given)
        counts = np.bincount(drawn @ 2 ** np.arange(N)[::-1], minlength=2**N)
        assert not counts[~valid].any()
        assert valid.sum() == 1 or stats.chisquare(counts[valid]).pvalue > 1e-4


def test_sampling_is_seeded_and_works_past_the_range_of_floats():
    constraint = Constraint.from_formula("exactly(1, x0..x1499)", 1600)
    drawn = constraint.sample(300, random_state=0)
    assert (drawn == constraint.sample(300, random_state=0)).all()
    assert constraint.check(drawn).all()
    assert drawn[:, :1500].argmax(axis=1).mean() == pytest.approx(750, abs=100)


def test_rules_are_listed_as_written():
    constraint = Constraint.from_formula(["(a | b) & ~c", "a -> b"], ["a", "b", "c"])
    assert constraint.rules == ["(a | b)", "~c", "a -> b"]
    assert Constraint.from_formula([], 2).violations([[0, 1]]).shape == (1, 0)


def test_deduce_gives_a_frame_back_in_its_own_order():
    order = pd.DataFrame(
        {"milk": [1], "id": ["A"], "sugar": None, "coffee": None, "tea": None}, index=[7]
    )
    expected = pd.DataFrame(
        {"milk": 1.0, "id": "A", "sugar": np.nan, "coffee": 1.0, "tea": 0.0}, index=[7]
    )
    pd.testing.assert_frame_equal(Constraint.from_formula(*DRINKS).deduce(order), expected)


def test_deduce_on_polars():
    pl = pytest.importorskip("polars")
    order = pl.DataFrame(
        {"milk": [1, 0], "sugar": [None, 1], "coffee": [None, 0], "tea": [None, 1]}
    )
    assert Constraint.from_formula(*DRINKS).deduce(order).row(0) == (1, None, 1, 0)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda c: c.deduce([[0, 1, 1, 1], [1, None, 1, 0]]), "Row 1 .* the rules taken together"),
        (lambda c: c.sample(given={"milk": 1, "coffee": 0}), "breaks milk -> coffee"),
        (lambda c: c.sample(given="tea & milk | tea & coffee"), "(?s)no row can obey.*tea & milk"),
        (lambda c: c.count({"cofee": 1}), "Did you mean coffee"),
        (lambda c: c.count({"tea": 2}), "non-binary"),
        (lambda c: c.count([1, 0]), "2 columns"),
        (lambda c: c.count([[1, 0, 0, 0]] * 2), "one row"),
        (lambda c: c.sample(0), "n_samples"),
    ],
)
def test_errors_name_the_cause(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(Constraint.from_formula(*DRINKS))
