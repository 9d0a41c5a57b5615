import re
import warnings

import numpy as np
import pytest

from skpsdd import Constraint
from skpsdd.exceptions import FormulaWarning

from oracle import all_rows, random_formula

pytestmark = pytest.mark.filterwarnings("ignore:.*whatever the bits")
A, B, C = all_rows(3).T.astype(bool)


def truth(formula, features=("a", "b", "c")):
    return Constraint.from_formula(formula, list(features)).check(all_rows(len(features)))


@pytest.mark.parametrize("seed", range(60))
def test_random_formulas_agree_with_their_truth_tables(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 9))
    formula, expected = random_formula(n, rng, depth=4)
    constraint = Constraint.from_formula(formula, n)
    assert (constraint.check(all_rows(n)) == expected).all()
    assert constraint.count() == expected.sum()


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a | b & c", A | (B & C)),
        ("a or b xor c", A | (B ^ C)),
        ("a ^ b and c", A ^ (B & C)),
        ("not a & !b", ~A & ~B),
        ("a -> b => c", ~A | ~B | C),
        ("a | b -> c", ~(A | B) | C),
        ("a -> b <=> c", (~A | B) == C),
        ("¬a ∧ b ∨ c → a ↔ b", (~((~A & B) | C) | A) == B),
        ("true & ~false & a", A),
        ("2*a + 3*b + c <= 4", 2 * A + 3 * B + C <= 4),
        ("0.1*a + 0.2*b == 0.3", A & B),
        ("not a + b < 1", A | B),
        ("a - b != 0", A ^ B),
        ("exactly(2, a..c)", 1 * A + B + C == 2),
        ("atleast(1, a & b)", A & B),
        ("atmost(1, '*')", 1 * A + B + C <= 1),
        (["a | b", "~a | c"], (A | B) & (~A | C)),
    ],
)
def test_operators_and_their_precedence(formula, expected):
    assert (truth(formula) == expected).all()


def test_odd_names_are_text():
    names = ["a-b", "and", "crème `x` __import__('os')"]
    formula = "`a-b` & ~`and` | `crème ``x`` __import__('os')`"
    assert (truth(formula, names) == (A & ~B | C)).all()


def test_permutation_has_one_model_for_each_order():
    constraint = Constraint.from_formula("permutation(x0..x8)", 9)
    grids = all_rows(9).reshape(-1, 3, 3)
    expected = (grids.sum(1) == 1).all(1) & (grids.sum(2) == 1).all(1)
    assert (constraint.check(all_rows(9)) == expected).all()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("tea & cofee", r"(?s)Unknown name cofee.*coffee.*\^"),
        ("tea & & milk", r"(?s)tea & & milk.*\^"),
        ("(tea | milk", r"\^"),
        ("exactly(1, 'sugar_*')", "matches no column"),
        ("exactly(1, tea_*)", "Put quotes around a pattern"),
        ("tea == 'green'", "a category is a column of its own"),
        ("exactly(1, milk..tea)", "backwards"),
        ("exactly(tea, milk)", "whole number"),
        ("exatcly(1, tea)", "exactly"),
        ("permutation(tea, milk)", "square"),
        ("tea * milk <= 1", "linear"),
        ("tea + milk", "number"),
        ("tea / 0 < 1", "zero"),
        ("(" * 5000 + "tea" + ")" * 5000, "(?i)nest"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_name_the_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        Constraint.from_formula(formula, ["tea", "coffee", "milk"])


@pytest.mark.parametrize("seed", range(10))
def test_damaged_formulas_compile_or_raise_a_value_error(seed):
    rng = np.random.default_rng(seed)
    signs, outcomes = list("()&|~^<>=-*/.,`'\"x01 e\n\0é"), set()
    for _ in range(60):
        text = list(random_formula(4, rng)[0])
        for place in rng.integers(len(text), size=rng.integers(3)):
            text[place] = "".join(rng.choice(signs, rng.integers(3)))
        try:
            outcomes.add(0 <= Constraint.from_formula("".join(text), 4).count() <= 16)
        except ValueError as error:
            outcomes.add(bool(str(error)) and "refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("c | (a <- b)", "no arrow <-.*b -> a"),
        ("a<-b & c", "no arrow <-"),
        ("a <-- b", "no arrow <-"),
        ("a <- (b | c)", "no arrow <-"),
        ("a <- ~b", "b -> a"),
        ("a ← b", "b -> a"),
        ("a && b", "Write & once"),
        ("a || b", r"Write \| once"),
    ],
)
def test_operators_of_other_languages_are_named(formula, message):
    with pytest.raises(ValueError, match=message):
        truth(formula)


def test_a_negative_number_may_follow_less_than_at_once():
    assert (truth("-a - b <-1") == (A & B)).all()


@pytest.mark.parametrize("op", ["<", "<=", ">", ">=", "==", "!="])
@pytest.mark.parametrize("weights", [(1, 0, 0), (3, 5, 0), (2, -4, 6), (0, 0, 0), (0.5, 1, -1)])
def test_just_the_comparisons_that_bits_cannot_change_warn(weights, op):
    compare = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
    compare |= {"==": np.equal, "!=": np.not_equal}
    for bound in (-5, -4, 0, 0.5, 1, 4, 8, 18):
        formula = "{} * a + {} * b + {} * c".format(*weights) + f" {op} {bound}"
        expected = compare[op](all_rows(3) @ weights, bound)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert (truth(formula) == expected).all()
        said = [
            str(w.message).partition(" whatever")[0] for w in caught if w.category is FormulaWarning
        ]
        assert said == [f"{formula} is {str(expected[0]).lower()}"] * (len(set(expected)) == 1)


@pytest.mark.parametrize("pattern", ["*", "a*", "*a", "?", "*_?", "a_*b", "*a*", "[a]*", "*a\nb*"])
def test_patterns_match_as_in_a_shell(pattern):
    names = ["a", "b", "", "a_1", "a_ab", "ba", "[a]x", "a\nb", "aa_b"]
    expression = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
    expected = [name for name in names if re.fullmatch(expression, name, re.DOTALL)]
    forced = Constraint.from_formula(f"atmost(0, '{pattern}')", names).deduce([[None] * 9])[0]
    assert [name for name, cell in zip(names, forced, strict=True) if cell == 0] == expected
