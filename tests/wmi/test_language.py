import numpy as np
import pytest

from skpsdd import WeightedModel

X = {"x": "normal(0, 1)"}


@pytest.mark.parametrize(
    ("variables", "parameters", "message"),
    [
        ({"t": "normal(meen, 1)"}, {"mean": 0}, "Unknown name meen. Did you mean mean"),
        (X, {"x": 0}, "x is defined twice: as a random variable and as a parameter"),
        ({"a": "normal(b, 1)", "b": "normal(a, 1)"}, None, "cycle: (a -> b -> a|b -> a -> b)"),
        ({"a": "bernoulli(where(a, 0, 1))"}, None, "cycle: a -> a"),
        ({"t": "normal(0, -1)"}, None, "variable t: its sd must be positive, but is -1"),
        ({"t": "logistic(0, s)"}, {"s": 0}, "scale must be positive, but is 0"),
        ({**X, "t": "lognormal(0, x)"}, None, "sd must be positive"),
        ({"t": "exponential(0)"}, None, "rate must be positive"),
        ({"t": "uniform(2, 1)"}, None, "high must be above low"),
        ({"b": "bernoulli(1.5)"}, None, "between 0 and 1, but is 1.5"),
        ({"t": "normal(0, sqrt(-1))"}, None, "no finite value"),
        ({"t": "norml(0, 1)"}, None, "Did you mean normal"),
        ({"t": "normal(0)"}, None, r"write normal\(mean, sd\)"),
        ({"t": "gamma(0, 1)"}, None, "shape must be positive"),
        ({"t": "weibull(1, -1)"}, None, "scale must be positive"),
        ({"t": "beta(1, 0)"}, None, "its b must be positive"),
        ({"a": "b + 1", "b": "2 * a"}, None, "cycle"),
        ({"a": "b + 1", "b": "normal(a, 1)"}, None, "cycle"),
        ({"a": "atleast(1, '*')"}, None, "cycle: a -> a"),
        ({**X, "z": "y + 1"}, None, "Unknown name y"),
        ({"z": "2 * normal(0, 1)"}, None, "give it a name"),
        ({"z0": "1"} | {f"z{i + 1}": f"z{i} * z{i}" for i in range(60)}, None, "limit of 50,000"),
        ({"z0": "1"} | {f"z{i + 1}": f"z{i} + 1" for i in range(999)}, None, "nested"),
        ({"t": 3}, None, "must be a string"),
        (["t"], None, "must be a dict"),
        (X, {"c": (0, 1)}, r"\(start, low, high\)"),
        (X, {"c": "1"}, "finite number"),
        (X, {"c": np.nan}, "finite number"),
        (X, {"c": (0, 1, 2)}, "outside its bounds"),
    ],
)
def test_bad_models(variables, parameters, message):
    with pytest.raises(ValueError, match=message):
        WeightedModel(variables, parameters)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y > 0", "Unknown name y"),
        ("x + 1", "a number, where a Boolean"),
        ("x and x > 0", "a number, where a Boolean"),
        ("sqr(x) > 0", "Did you mean sqrt"),
        ("log(x, 2) > 0", "log takes one argument"),
        ("max(x) > 0", "two or more"),
        ("where(x > 0, 1) > 0", "a condition and two values"),
        ("normal(0, 1) > 0", "give it a name in variables"),
        ("max('x*', 1) > 0", "pattern"),
        ("log(x) < 0", r"no finite value(.|\n)*\^{6}"),
        ("not sqrt(x) > 1", "no finite value"),
        ("x / 0 > 0", "no finite value"),
        ("x >", "Syntax error"),
        (None, "must be a string"),
        ("(" * 200 + "x > 0" + ")" * 200, "nested"),
        ("(0 < " * 40 + "x" + " < 1)" * 40, "limit of 50,000"),
        ("where(" * 40 + "x > 0" + ", true, false)" * 40, "limit of 50,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ValueError, match=message):
        WeightedModel(X, n_draws=64).probability(formula)


def test_bad_settings():
    with pytest.raises(ValueError, match="temperature"):
        WeightedModel(X, temperature=0)


def test_no_name_is_reserved():
    names = ["v0", "v1", "atom0", "a b", "not", "where"]
    model = WeightedModel(dict.fromkeys(names, "uniform(0, 1)"))
    formula = " and ".join(f"`{name}` < 0.5" for name in names)
    assert model.probability(formula) == pytest.approx(0.5**6)


def test_nesting_just_below_the_limit():
    model = WeightedModel({"x": "uniform(0, 1)"}, {"c": 0.5}, n_draws=2**10, random_state=0)
    assert model.probability("abs(" * 95 + "x" + ")" * 95 + " < c") == pytest.approx(0.5, abs=0.01)
    stairs = "".join(f"where(x < {(i + 1) / 50}, {i}, " for i in range(49)) + "49" + ")" * 49
    assert model.expectation(stairs) == pytest.approx(24.5)


def test_a_long_chain_of_variables():
    variables = {f"w{i}": f"normal(w{i - 1}, 1)" for i in range(1200, 0, -1)}
    model = WeightedModel({**variables, "w0": "normal(5, 1)"}, n_draws=2**10, random_state=0)
    assert model.expectation("w1200") == pytest.approx(5, abs=0.5)


@pytest.mark.filterwarnings("ignore:(No draw|Few draws)")
@pytest.mark.parametrize("seed", [0, 4])
def test_random_text_gives_an_answer_or_a_value_error(seed):
    rng = np.random.default_rng(seed)
    forms = [
        *(
            f"({{}} {op} {{}})"
            for op in ["+", "-", "*", "/", "**", "<", ">=", "==", "and", "or", "xor", "->"]
        ),
        *(f"{name}({{}})" for name in ["abs", "exp", "log", "sqrt", "not", "-"]),
        *("where({}, {}, {})", "min({}, {})", "atleast(1, {}, {})", "({} < {} < {})"),
    ]

    def text(depth):
        if not depth:
            return rng.choice(["x", "u", "b", "c", "0", "2", "true", "(x > c)", "(u < c)"])
        return rng.choice(forms).format(*(text(rng.integers(depth)) for _ in range(3)))

    variables = {**X, "u": "uniform(0, 1)", "b": "bernoulli(c)"}
    exact, drawn = (
        WeightedModel(variables, {"c": 0.4}, exact=flag, n_draws=2**11, random_state=0)
        for flag in (True, False)
    )
    n_answers = 0
    for formula in (f"min(max({text(3)}, -3), 3)" if i % 2 else text(3) for i in range(40)):
        try:
            (a, a_std), (b, b_std) = (
                model.expectation(formula, return_std=True) for model in (exact, drawn)
            )
            gradient = exact.gradient(formula)["c"]
        except ValueError as error:
            assert "of the formula" in str(error) or "overflows" in str(error), formula
            continue
        n_answers += 1
        assert abs(a - b) <= 8 * (a_std + b_std) + 2e-3, formula
        assert np.isfinite(gradient), formula
    assert n_answers >= 10
