import itertools
import json
import pickle

import numpy as np
import pytest
from scipy import stats

from skpsdd import WeightedModel

from oracle import SHARED, all_rows, needs_shared, random_formula

BROKEN = "(no_cool and t > lo) or t > hi"
COOLING = {"t": "normal(mu, sg)", "no_cool": "bernoulli(p)"}
VALUES = {"mu": 20.0, "sg": 5.0, "p": 0.01, "lo": 20.0, "hi": 30.0}
LAWS = {
    "normal(1, 2)": stats.norm(1, 2),
    "lognormal(0.3, 0.7)": stats.lognorm(0.7, scale=np.exp(0.3)),
    "logistic(1, 0.5)": stats.logistic(1, 0.5),
    "uniform(-1, 3)": stats.uniform(-1, 4),
    "exponential(0.5)": stats.expon(scale=2),
}
MORE_LAWS = {
    "gumbel({}, {})": ((1, 0.8), stats.gumbel_r),
    "weibull({}, {})": ((1.7, 2), lambda shape, scale: stats.weibull_min(shape, scale=scale)),
    "gamma({}, {})": ((0.7, 2), lambda shape, scale: stats.gamma(shape, scale=scale)),
    "beta({}, {})": ((2, 0.8), stats.beta),
}
STANDARD = {"x": "normal(0, 1)", "y": "normal(0, 1)"}
Phi, phi = stats.norm.cdf, stats.norm.pdf


def exactly(value):
    return pytest.approx(value, rel=1e-10, abs=1e-300)


@needs_shared
@pytest.mark.parametrize("seed", range(3))
def test_reference_problems(seed):
    for case in json.loads((SHARED / "data" / "wmi_reference.json").read_text()):
        model = WeightedModel(case["variables"], case.get("parameters"), random_state=seed)
        value, std = getattr(model, case["query"])(
            case["formula"], given=case.get("given"), return_std=True
        )
        closed = case["name"].startswith(("example1", "impossible"))
        assert value == pytest.approx(case["value"], rel=1e-10 if closed else 0.005, abs=0)
        assert std == 0 or not closed
        if "gradient" in case:
            assert model.gradient(case["formula"]) == exactly(case["gradient"])


def test_example_1_and_its_gradient():
    model = WeightedModel(COOLING, VALUES)
    broken = 0.01 * (Phi(2) - 0.5) + Phi(-2)
    assert model.probability(BROKEN, return_std=True) == (exactly(broken), 0)
    assert model.probability("no_cool", given=BROKEN) == exactly(0.005 / broken)
    lo, hi = -0.01 * phi(0) / 5, -0.99 * phi(2) / 5
    expected = {"mu": -lo - hi, "sg": -2 * hi, "p": Phi(2) - 0.5, "lo": lo, "hi": hi}
    assert model.gradient(BROKEN) == exactly(expected)


@pytest.mark.parametrize("text", LAWS)
@pytest.mark.parametrize("exact", [True, False])
def test_each_distribution(text, exact):
    law, model = LAWS[text], WeightedModel({"v": text}, exact=exact, n_draws=2**15, random_state=0)
    for low, high in [(-2, 0.5), (0.5, 2), (2, 50)]:
        expected = pytest.approx(law.cdf(high) - law.cdf(low), abs=1e-12 if exact else 1e-3)
        assert model.probability(f"{low} < v <= {high}") == expected
    assert model.expectation("v") == pytest.approx(law.mean(), rel=1e-3)


@pytest.mark.parametrize("text", MORE_LAWS)
@pytest.mark.parametrize("exact", [True, False])
def test_distributions_and_their_gradients_match_scipy(text, exact):
    values, law = MORE_LAWS[text]
    parameters = dict(zip("pq", values, strict=True))
    model = WeightedModel(
        {"v": text.format("p", "q")}, parameters, exact=exact, n_draws=2**15, random_state=0
    )
    for query, truth, room in [
        ("v > 0.5", lambda law: law.sf(0.5), 1e-7 if exact else 0.01),
        (
            "-1 < v < 0.3 or 0.7 < v < 3",
            lambda law: law.cdf([0.3, 3, -1, 0.7]) @ [1, 1, -1, -1],
            1e-7 if exact else 0.02,
        ),
        ("v", lambda law: law.mean(), 1e-4),
    ]:
        assert model.expectation(query) == pytest.approx(truth(law(*values)), rel=room)
        steps = 1e-5 * np.eye(2)
        slopes = [(truth(law(*values + h)) - truth(law(*values - h))) / 2e-5 for h in steps]
        assert list(model.gradient(query).values()) == pytest.approx(slopes, rel=room)
    if exact:
        low, high = law(*values).ppf(1e-12), law(*values).isf(1e-9)
        assert model.probability(f"v < {low}") == pytest.approx(1e-12, rel=1e-6, abs=0)
        assert model.probability(f"v > {high}") == pytest.approx(1e-9, rel=1e-4, abs=0)


def test_variables_defined_by_an_expression_stay_exact():
    variables = {
        "is_hot": "kelvin > 303.15",
        "kelvin": "t + 273.15",
        "is_off": "not on",
        "faults": "is_hot + is_off",
        "t": "normal(2 * half, 5)",
        "half": "mu / 2",
        "on": "bernoulli(0.9)",
    }
    model = WeightedModel(variables, {"mu": 20})
    for both in ("is_hot and is_off", "faults == 2", "atleast(2, 'is_*')"):
        assert model.probability(both, return_std=True) == (exactly(0.1 * Phi(-2)), 0)
    assert model.gradient("is_hot") == exactly({"mu": phi(2) / 5})


def test_pi_gives_way_to_a_name():
    assert WeightedModel({}).expectation("pi") == np.pi
    assert WeightedModel({"b": "bernoulli(pi)"}, {"pi": 0.2}).probability("b") == exactly(0.2)


def test_both_tails_keep_their_precision():
    model = WeightedModel(STANDARD)
    for formula in ["x > 9", "not x < 9", "x < -9", "-2 * x >= 18"]:
        assert model.probability(formula) == exactly(Phi(-9))
    for formula in ["9 < x < 10", "-10 < x < -9"]:
        assert model.probability(formula) == exactly(Phi(-9) - Phi(-10))


@pytest.mark.parametrize("seed", range(12))
def test_random_rules_agree_with_enumerating_intervals(seed):
    """Eight atoms fall on three real variables and two Booleans, in any order and direction."""
    rng = np.random.default_rng(seed)
    formula, truth = random_formula(8, rng, depth=4)
    texts = dict(zip("abc", map(str, rng.choice(list(LAWS), 3)), strict=True))
    names = rng.choice(list("aabbcfg"), 8)
    cuts, slopes = rng.integers(-1, 5, 8) / 2, rng.choice([-2, 1, 4], 8)
    for i, name in enumerate(names):
        atom = name if name in "fg" else f"({slopes[i]} * {name} + 1 > {slopes[i] * cuts[i] + 1})"
        formula = formula.replace(f"x{i}", atom)

    edges = np.r_[-np.inf, np.arange(-1, 5) / 2, np.inf]
    inside = np.arange(-1, 6) / 2 - 0.25
    cases = [zip(inside, np.diff(LAWS[text].cdf(edges)), strict=True) for text in texts.values()]
    expected = 0
    for world in itertools.product(*cases, [(0, 0.7), (1, 0.3)], [(0, 0.2), (1, 0.8)]):
        value = dict(zip("abcfg", (v for v, _ in world), strict=True))
        bits = [
            value[name] if name in "fg" else slope * (value[name] - cut) > 0
            for name, slope, cut in zip(names, slopes, cuts, strict=True)
        ]
        expected += truth[np.dot(bits, 2 ** np.arange(8)[::-1])] * np.prod([p for _, p in world])

    variables = {**texts, "f": "bernoulli(0.3)", "g": "bernoulli(0.8)"}
    assert WeightedModel(variables).probability(formula) == pytest.approx(expected, abs=1e-12)
    drawn = WeightedModel(variables, exact=False, n_draws=2**14, random_state=0)
    assert drawn.probability(formula) == pytest.approx(expected, abs=5e-3)


def test_cost_follows_the_bdd_and_not_its_models():
    model = WeightedModel({f"v{i}": "normal(0, 1)" for i in range(40)})
    atoms = ", ".join(f"v{i} > 0.5" for i in range(40))
    assert model.probability(f"atleast(15, {atoms})") == exactly(stats.binom.sf(14, 40, Phi(-0.5)))


def test_many_atoms_on_one_variable_need_not_be_adjacent():
    model = WeightedModel({"t": "uniform(0, 30)", **{f"b{i}": "bernoulli(0.1)" for i in range(30)}})
    formula = " or ".join(f"(t > {i} and b{i})" for i in range(30))
    assert model.probability(formula) == exactly(np.mean(1 - 0.9 ** np.arange(1, 31)))


def test_many_groups_are_made_adjacent():
    model = WeightedModel({f"v{i}": "uniform(0, 1)" for i in range(20)})
    high, low = (" and ".join(f"v{i} {test}" for i in range(20)) for test in ("> 0.1", "< 0.8"))
    assert model.probability(f"({high}) or ({low})") == exactly(0.9**20 + 0.8**20 - 0.7**20)


def test_entangled_variables_are_drawn_when_that_is_cheaper():
    rng = np.random.default_rng(0)
    pairs = [(*rng.choice(5, 2, replace=False), *rng.uniform(0.7, 1, 2)) for _ in range(18)]
    formula = " or ".join(f"(v{i} > {a} and 1 - v{j} > {b})" for i, j, a, b in pairs)
    variables = {f"v{i}": "uniform(0, 1)" for i in range(5)}
    (exact, zero), (drawn, std) = (
        WeightedModel(variables, n_draws=n, random_state=0).probability(formula, return_std=True)
        for n in (2**18, 64)
    )
    v = rng.random((5, 400_000))
    share = np.any([(v[i] > a) & (1 - v[j] > b) for i, j, a, b in pairs], axis=0).mean()
    assert (exact, zero) == (pytest.approx(share, abs=3e-3), 0)
    assert 0 < abs(drawn - exact) < 4 * std


def test_counting_booleans_is_exact():
    model = WeightedModel({f"b{i}": "bernoulli(0.3)" for i in range(30)})
    total = " + ".join(model.variables)
    assert model.probability(f"{total} == 9") == exactly(stats.binom.pmf(9, 30, 0.3))
    assert model.probability("atmost(9, 'b*')") == exactly(stats.binom.cdf(9, 30, 0.3))
    assert model.expectation(f"2 * ({total})") == exactly(18)


def test_a_mixture_is_exact():
    variables = {"t": "normal(where(hot, 30, 20), 5)", "hot": "bernoulli(p)"}
    model = WeightedModel(variables, {"p": 0.2})
    warm = 0.2 * Phi(1) + 0.8 * Phi(-1)
    assert model.probability("hot", given="t > 25") == exactly(0.2 * Phi(1) / warm)
    assert model.gradient("t > 25") == exactly({"p": Phi(1) - Phi(-1)})


def test_more_booleans_as_numbers_than_are_enumerated():
    variables = {"x": "normal(0, 1)", **{f"b{i}": "bernoulli(p)" for i in range(9)}}
    model = WeightedModel(variables, {"p": 0.3}, random_state=0)
    formula, k = " + ".join(variables) + " > 4", all_rows(9).sum(axis=1)
    terms = 0.3**k * 0.7 ** (9 - k) * Phi(k - 4)
    assert model.probability(formula) == pytest.approx(terms.sum(), rel=2e-3)
    assert model.gradient(formula)["p"] == pytest.approx(
        terms @ (k / 0.3 - (9 - k) / 0.7), rel=0.02
    )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x > 0 and x + y > 0", 0.375),
        ("x**2 + y**2 < 1", 1 - np.exp(-0.5)),
        ("x * y > 0", 0.5),
        ("0 * x >= 0", 1),
        ("0 * x > 0", 0),
        ("x == 0", 0),
        ("x + 1.5 * y > 8", Phi(-8 / np.sqrt(3.25))),
        ("x + 0.01 * y > 7", Phi(-7 / np.sqrt(1.0001))),
        ("0.01 * x + y > 7", Phi(-7 / np.sqrt(1.0001))),
        ("cos(x)", np.exp(-0.5)),
        ("sin(x + pi / 6)", np.exp(-0.5) / 2),
        ("abs(x)", np.sqrt(2 / np.pi)),
        ("max(x, y) - min(x, y)", 2 / np.sqrt(np.pi)),
        ("exp(x / 2)", np.exp(1 / 8)),
        ("2 ** x", np.exp(np.log(2) ** 2 / 2)),
        ("sqrt(x**2 + y**2)", np.sqrt(np.pi / 2)),
        ("where(x > 2, x - 2, 0)", phi(2) - 2 * Phi(-2)),
        ("where(x > 0, log(x), 0)", -(np.euler_gamma + np.log(2)) / 4),
        ("x > 0 and log(x) < 0", Phi(1) - 0.5),
        ("-(1 + (x > 0)) * (2 + (x > 0)) * (y < 0)", -2),
        ("exp(where(x > 0, 1, 0))", (1 + np.e) / 2),
        ("where(x > 0, y > 1, y < 0) or false", (Phi(-1) + 0.5) / 2),
    ],
)
@pytest.mark.filterwarnings("ignore:No draw changes")
def test_closed_forms(expression, expected):
    model = WeightedModel(STANDARD, n_draws=2**16, random_state=0)
    assert model.expectation(expression) == pytest.approx(expected, rel=3e-3, abs=0)


def test_conditional_expectation_and_its_gradient():
    model = WeightedModel(STANDARD, {"c": 1.0}, random_state=0)
    hazard = phi(1) / Phi(-1)
    assert model.expectation("x", given="x > c") == pytest.approx(hazard, rel=1e-3)
    assert model.gradient("x", given="x > c")["c"] == pytest.approx(hazard * (hazard - 1), rel=0.01)


def test_relaxed_gradients_approach_the_exact_ones():
    exact = WeightedModel(COOLING, VALUES).gradient(BROKEN)
    errors = []
    for temperature in (0.2, 0.05, 0.01):
        model = WeightedModel(COOLING, VALUES, exact=False, temperature=temperature, random_state=0)
        errors.append(max(abs(g / exact[name] - 1) for name, g in model.gradient(BROKEN).items()))
    assert errors[0] > 0.1 > 0.02 > errors[1] > 0.002 > errors[2]


def test_the_standard_error_is_calibrated():
    answers = [
        WeightedModel(STANDARD, n_draws=1024, random_state=seed).probability(
            "x**2 + y**2 < 1", given="x**3 > 0", return_std=True
        )
        for seed in range(40)
    ]
    values, stds = np.transpose(answers)
    error = np.sqrt(np.mean((values - 1 + np.exp(-0.5)) ** 2))
    assert 0.7 < error / stds.mean() < 1.4


def test_a_model_repeats_its_answers_also_after_saving():
    model = WeightedModel(STANDARD, n_draws=256)
    answer = model.expectation("abs(x * y)")
    assert model.expectation("abs(x * y)") == answer
    assert pickle.loads(pickle.dumps(model)).expectation("abs(x * y)") == answer


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("given", ["x > 3 and not 2 * x > 4", "false", "x**2 < 0"])
def test_an_impossible_condition(given, exact):
    model = WeightedModel(STANDARD, {"c": 0}, exact=exact, n_draws=256)
    for query in (model.probability, model.expectation, model.gradient):
        with pytest.raises(ValueError, match="probability 0.*impossible"):
            query("y > c", given=given)
