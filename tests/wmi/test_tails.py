"""Rare events, and gradients where the density changes fast, against closed forms."""

import numpy as np
import pytest
from scipy import stats
from scipy.stats import chi2, lognorm, norm

from skpsdd import WeightedModel

pytestmark = pytest.mark.filterwarnings("error")

NORMALS = {f"x{i}": "normal(0, 1)" for i in range(6)}
VARIABLES = NORMALS | {
    "total": f"({' + '.join(NORMALS)}) / sqrt(6)",
    "squares": "x0**2 + x1**2 + x2**2",
    "heavy": "lognormal(0, 3)",
    "fault": "bernoulli(0.00001)",
}


def model(n_draws=2**16, seed=0):
    return WeightedModel(VARIABLES, {"c": 5.0}, n_draws=n_draws, random_state=seed)


def assert_close(answer, truth, room=0.15):
    value, error = answer
    assert abs(value - truth) <= 4 * error < 4 * room * abs(truth)


@pytest.mark.parametrize(
    ("event", "truth"),
    [
        ("total > 5.2", norm.sf(5.2)),
        ("abs(total) > 5.2", 2 * norm.sf(5.2)),
        ("squares > 33", chi2.sf(33, 3)),
        ("squares < 0.0001", chi2.cdf(1e-4, 3)),
        ("abs(x0 - 1) < 1e-8", 2e-8 * norm.pdf(1)),
        ("squares > 33 or x5 > 5", chi2.sf(33, 3) + norm.sf(5)),
        ("squares > 33 or heavy**2 > exp(30)", chi2.sf(33, 3) + norm.sf(5)),
        ("squares > 33 or (fault and abs(x5) > 2)", chi2.sf(33, 3) + 2e-5 * norm.sf(2)),
    ],
)
def test_rare_events(event, truth):
    assert_close(model().probability(event, return_std=True), truth)


def test_an_event_that_is_all_but_certain():
    value, error = model().probability("squares < 33", return_std=True)
    assert_close((1 - value, error), chi2.sf(33, 3))


def test_rare_conditions():
    answer = model().probability("total > 6", given="total > 4.5", return_std=True)
    assert_close(answer, norm.sf(6) / norm.sf(4.5))
    answer = model().expectation("total", given="total > 5", return_std=True)
    assert_close(answer, norm.pdf(5) / norm.sf(5), room=0.005)


def test_rare_losses():
    excess = norm.pdf(5) - 5 * norm.sf(5)
    assert_close(model().expectation("max(total - c, 0)", return_std=True), excess)
    answer = model().expectation("x0**2 + where(squares > 33, 1e7, 0)", return_std=True)
    assert_close(answer, 1 + 1e7 * chi2.sf(33, 3))


def test_the_gradient_of_a_rare_event():
    gradient, errors = model().gradient("squares > 7 * c", return_std=True)
    assert_close((gradient["c"], errors["c"]), -7 * chi2.pdf(35, 3))


def test_the_error_of_a_rare_event_is_calibrated():
    answers = [
        model(2**13, seed).probability("squares > 25", return_std=True) for seed in range(12)
    ]
    values, errors = np.transpose(answers)
    assert 0.6 < np.sqrt(np.mean((values - chi2.sf(25, 3)) ** 2)) / errors.mean() < 1.5


@pytest.mark.parametrize(
    ("expression", "message"),
    [("squares < -1", "No draw"), ("squares > -1", "No draw"), ("exp(6 * total)", "Few draws")],
)
def test_an_answer_that_few_draws_carry_warns(expression, message):
    with pytest.warns(UserWarning, match=message) as caught:
        model(2**12).expectation(expression)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("c", np.exp([-7, -4, 0, 5]))
def test_gradients_on_a_skewed_quantity(c, exact):
    skewed = WeightedModel({"x": "lognormal(0, 1)"}, {"c": c}, exact=exact, random_state=0)
    assert skewed.gradient("x**2 < c")["c"] == pytest.approx(lognorm(2).pdf(c), rel=0.02)


def test_a_noisy_gradient_gets_more_draws():
    # So few draws alone would leave an error of about 3%.
    ball = WeightedModel(NORMALS, {"c": 0.2}, n_draws=2**16, random_state=0)
    gradient, errors = ball.gradient("x0**2 + x1**2 + x2**2 < c", return_std=True)
    assert gradient["c"] == pytest.approx(chi2.pdf(0.2, 3), rel=0.03)
    assert errors["c"] < 0.012 * gradient["c"]


def test_each_threshold_of_one_quantity_has_its_own_width():
    skewed = WeightedModel({"x": "lognormal(0, 1)"}, {"a": 0.01, "b": 50}, random_state=0)
    expected = {"a": -lognorm(2).pdf(0.01), "b": lognorm(2).pdf(50)}
    assert skewed.gradient("a < x**2 < b") == pytest.approx(expected, rel=0.02)


def test_a_beta_keeps_its_upper_tail_near_0():
    model = WeightedModel({"p": "beta(0.05, 2)"})
    assert model.probability("p > 1e-20") == pytest.approx(stats.beta(0.05, 2).sf(1e-20))
