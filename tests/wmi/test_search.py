"""Fits against a grid search, SciPy and closed forms; their standard errors and their warnings."""

import pickle
from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.exceptions import ConvergenceWarning

from skpsdd import WMIClassifier, WMIRegressor

from saved_models import FOLDER

pytestmark = pytest.mark.filterwarnings("error")

STEP, HINGE = "a + where(x0 > c, b, 0)", "a + b*x0 + d*max(x0 - c, 0)"
LINE = np.linspace(0, 10, 200)
NOISE = np.random.default_rng(0).normal(size=200)
BROKEN_LINE = 10 + 3 * LINE - 3 * np.maximum(LINE - 4, 0)
NOISY_CLASSES = LINE + NOISE > 4


def regress(formula, x, y, sample_weight=None, **parameters):
    return WMIRegressor(formula, parameters=parameters).fit(x[:, None], y, sample_weight)


def squared_error(model, x, y):
    return np.sum((model.predict(x[:, None]) - y) ** 2)


def least_squares(y, *columns):
    design = np.column_stack([np.ones(len(y)), *columns])
    return np.sum((design @ np.linalg.lstsq(design, y, rcond=None)[0] - y) ** 2)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (10, 0), (1, 100), (1e-8, 0)])
@pytest.mark.parametrize("start", [0.3, 5, 9.9])
def test_an_exact_hinge_is_found_from_any_start(scale, shift, start):
    model = regress(HINGE, LINE, scale * BROKEN_LINE + shift, a=0, b=0, d=0, c=start)
    expected = {"a": 10 * scale + shift, "b": 3 * scale, "d": -3 * scale, "c": 4}
    assert model.parameters_ == pytest.approx(expected, rel=1e-7, abs=0)


@pytest.mark.parametrize("seed", range(6))
def test_one_threshold_on_a_skewed_column_matches_a_grid_search(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 2, 120).round(seed % 3)
    y = np.log1p(x) + rng.standard_t(2, 120)
    grid, moved = np.unique(x), 1e4 * x + 1.7e9
    step = regress(STEP, moved, y, a=0, b=0, c=rng.choice(moved))
    assert squared_error(step, moved, y) == pytest.approx(
        min(least_squares(y, x > c) for c in grid)
    )
    hinge = regress(HINGE, moved, y, a=0, b=0, d=0, c=rng.choice(moved))
    best = min(least_squares(y, x, np.maximum(x - c, 0)) for c in grid)
    assert squared_error(hinge, moved, y) <= best * (1 + 1e-8)


def test_more_rows_than_the_sample_holds():
    rng = np.random.default_rng(0)
    x = np.sort(rng.lognormal(size=30_000))
    y = rng.normal(0.2 * (x > 3))
    # With y centred, a split gains the square of the sum on one side, over the sides' sizes.
    sums, n_left = (y - y.mean()).cumsum()[:-1], np.arange(1, len(x))
    last = np.argmax(sums**2 / (n_left * (len(x) - n_left)))
    model = regress(STEP, x, y, a=0, b=0, c=0.1)
    assert model.parameters_["c"] == pytest.approx((x[last] + x[last + 1]) / 2)


def test_two_knots_match_a_grid_search_and_keep_their_order():
    x = LINE[::5]
    y = np.interp(x, [0, 6, 8, 10], [0, 1, 5, 4]) + 0.3 * NOISE[::5]
    best = min(least_squares(y, x, *np.maximum(x - np.c_[[*c]], 0)) for c in combinations(x, 2))
    for c, e in [(1, 2), (2, 1)]:
        model = regress(HINGE + " + f*max(x0 - e, 0)", x, y, a=0, b=0, d=0, f=0, c=c, e=e)
        assert squared_error(model, x, y) <= best
        assert (model.parameters_["c"] < model.parameters_["e"]) == (c < e)


@pytest.mark.parametrize(
    ("formula", "place"),
    [
        ("a + b * (log(x0 + 1) > log(c))", 8),
        ("a + b * (x0 / c > 1)", 7),
        ("a + where(c**2 <= x0, b, 0)", np.sqrt(7)),
        ("(a + b * (x0 > c)) * (1 + (x0 < 0))", 7),
    ],
)
def test_a_threshold_may_be_written_in_any_way(formula, place):
    model = regress(formula, LINE, 1 + 2 * (LINE > 7), a=0, b=0, c=1)
    assert model.parameters_ == pytest.approx({"a": 1, "b": 2, "c": place}, rel=0.005)


def test_bounds_hold_in_the_search():
    model = regress(STEP, LINE, 1 + 2 * (LINE > 7), a=0, b=(0, None, 1), c=(2, 0, 6))
    assert (model.parameters_["b"], model.parameters_["c"]) == (1, pytest.approx(6, abs=0.05))
    assert np.isnan(model.standard_errors_["b"])
    assert model.standard_errors_["a"] > 0


def test_a_line_and_a_logit_over_an_hour_of_unix_times():
    times = 1.7e9 + 360 * LINE
    line = regress("a + b*x0", times, LINE, a=0, b=0)
    assert line.predict(times[:, None]) == pytest.approx(LINE, abs=1e-6)
    logit = WMIClassifier(
        "a + b*x0 + e > 0", variables={"e": "logistic(0, 1)"}, parameters={"a": 0, "b": 0}
    ).fit(times[:, None], NOISY_CLASSES)
    centred = WMIClassifier().fit(times[:, None], NOISY_CLASSES)
    for attribute in ("parameters_", "standard_errors_"):
        expected = list(getattr(centred, attribute).values())
        assert list(getattr(logit, attribute).values()) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "function", "truth"),
    [
        ("a * x0 / (b + x0)", lambda x, a, b: a * x / (b + x), (200, 0.06)),
        ("a * exp(-x0 / b)", lambda x, a, b: a * np.exp(-x / b), (50, 0.3)),
        ("a * exp(-25 * (x0 - b)**2)", lambda x, a, b: a * np.exp(-25 * (x - b) ** 2), (30, 7)),
        ("a * sin(2 * pi * x0 / b)", lambda x, a, b: a * np.sin(2 * np.pi * x / b), (9, 2.7)),
    ],
)
def test_curves_and_their_errors_match_curve_fit(formula, function, truth):
    y = function(LINE, *truth) + NOISE
    expected, covariance = optimize.curve_fit(function, LINE, y, truth)
    model = regress(formula, LINE, y, a=1, b=1)
    assert list(model.parameters_.values()) == pytest.approx(expected, rel=1e-5)
    errors = np.sqrt(np.diag(covariance))
    assert list(model.standard_errors_.values()) == pytest.approx(errors, rel=1e-3)


def test_a_rule_with_exceptions_finds_its_threshold_on_a_skewed_column():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 3, 300)
    y = rng.random(300) < np.where(x > 0.2, 0.8, 0.15)
    model = WMIClassifier(
        "(x0 > c and a) or b",
        variables={"a": "bernoulli(p)", "b": "bernoulli(q)"},
        parameters={"c": 100, "p": 0.5, "q": 0.5},
    ).fit(x[:, None], y)

    def entropy(classes):
        return len(classes) * stats.bernoulli(classes.mean()).entropy()

    best = min(entropy(y[x > c]) + entropy(y[x <= c]) for c in np.sort(x)[:-1])
    assert model.loss_curve_[-1] == pytest.approx(best / 300)
    q, n_below = model.parameters_["q"], np.sum(x <= model.parameters_["c"])
    assert model.standard_errors_["q"] == pytest.approx(np.sqrt(q * (1 - q) / n_below), rel=1e-4)


def test_gradients_alone_never_end_worse_than_the_start():
    x = np.random.default_rng(0).lognormal(0, 2.5, 200)
    start = {"a": 1, "b": 2, "c": 0.1}
    with pytest.warns(ConvergenceWarning, match="worse than the start"):
        model = WMIRegressor(STEP, parameters=start, exact=False).fit(x[:, None], 1 + 2 * (x > 0.1))
    assert model.parameters_ == start


def test_linear_errors_match_the_textbook_with_weights_as_counts():
    counts = np.arange(200) % 3
    x, y = (LINE + 50).repeat(counts), (LINE + NOISE).repeat(counts)
    line = stats.linregress(x, y)
    for model in (WMIRegressor(), WMIRegressor("a + b*x0", parameters={"a": 0, "b": 0})):
        errors = model.fit(LINE[:, None] + 50, LINE + NOISE, counts).standard_errors_
        assert list(errors.values()) == pytest.approx([line.intercept_stderr, line.stderr])


@pytest.mark.parametrize(
    ("event", "exact", "room"),
    [("t > c", True, 1e-4), ("t > c", False, 0.05), ("t**3 > c**3", True, 0.1)],
)
def test_a_classifier_s_errors_are_the_inverse_information(event, exact, room):
    model = WMIClassifier(
        event, variables={"t": "logistic(x0, s)"}, parameters={"c": 5, "s": 1}, exact=exact
    )
    c, s = model.set_params(random_state=0).fit(LINE[:, None], NOISY_CLASSES).parameters_.values()
    p, slopes = special.expit((LINE - c) / s), np.array([np.full(200, 1 / s), (LINE - c) / s**2])
    errors = np.sqrt(np.diag(np.linalg.inv(slopes * p * (1 - p) @ slopes.T)))
    assert list(model.standard_errors_.values()) == pytest.approx(errors, rel=room)


@pytest.mark.parametrize("formula", [HINGE, "a + b*x0 + where(x0 > c, d * (x0 - c), 0)"])
def test_intervals_with_a_knot_reach_the_ends_of_the_likelihood_region(formula):
    y = BROKEN_LINE + np.random.default_rng(2).normal(0, 5, 200)
    model = regress(formula, LINE, y, a=0, b=0, d=0, c=9)
    fit = np.array([model.parameters_[name] for name in "abdc"])
    variance = np.sum((model.predict(LINE[:, None]) - y) ** 2) / 196
    reach = np.zeros(4)
    for c in np.linspace(0.1, 9.9, 500):
        design = np.c_[np.ones(200), LINE, np.maximum(LINE - c, 0)]
        solution, (squares,), *_ = np.linalg.lstsq(design, y, rcond=None)
        if (slack := 1.96**2 - (squares / variance - 196)) > 0:
            radii = np.sqrt(slack * variance * np.diag(np.linalg.inv(design.T @ design)))
            reach = np.maximum(reach, np.abs(np.r_[solution, c] - fit) + np.r_[radii, 0])
    errors = np.array([model.standard_errors_[name] for name in "abdc"])
    assert 1.96 * errors[3] == pytest.approx(reach[3], rel=0.03)
    # The estimator measures the radii only at the fit, where this does so at every knot.
    assert 1.96 * errors == pytest.approx(reach, rel=0.2)
    jacobian = np.c_[np.ones(200), LINE, np.maximum(LINE - fit[3], 0), fit[2] * (fit[3] < LINE)]
    fisher = np.sqrt(variance * np.diag(np.linalg.inv(jacobian.T @ jacobian)))
    assert np.all(errors > 1.02 * fisher)


def test_a_well_determined_knot_of_a_classifier_keeps_its_fisher_errors():
    chances = special.expit(np.maximum(LINE - 4, 0) - 2)
    model = WMIClassifier(
        "a + b * max(x0 - c, 0) + e > 0",
        variables={"e": "logistic(0, 1)"},
        parameters={"a": -2, "b": 1, "c": 4},
    ).fit(np.tile(LINE, 2)[:, None], np.repeat([1, 0], 200), 50 * np.r_[chances, 1 - chances])
    slopes = np.array([np.ones(200), np.maximum(LINE - 4, 0), LINE > 4])
    errors = np.sqrt(np.diag(np.linalg.inv(50 * slopes * chances * (1 - chances) @ slopes.T)))
    assert list(model.standard_errors_.values()) == pytest.approx(errors, rel=0.05)


@pytest.mark.parametrize(
    ("formula", "parameters", "missing"),
    [
        (STEP, {"a": 0, "b": 0, "c": 5}, "c"),
        ("a + b*x0 + where(x0 > c, d * (x0 - c) + 1, 0)", {"a": 0, "b": 0, "d": 0, "c": 5}, "c"),
        ("a + b*x0", {"a": (15, 15, 15), "b": 0}, "a"),
        ("a + b*x0 + c", {"a": 0, "b": 0, "c": 0}, "ac"),
        ("a * b * x0 + c", {"a": 1, "b": 1, "c": 0}, "ab"),
    ],
)
def test_errors_that_do_not_apply_are_nan(formula, parameters, missing):
    errors = regress(formula, LINE, BROKEN_LINE + NOISE, **parameters).standard_errors_
    assert "".join(name for name, error in errors.items() if np.isnan(error)) == missing


def test_weights_that_are_shares_give_the_errors_of_the_plain_rows():
    model = WMIClassifier().fit(LINE[:, None], NOISY_CLASSES, np.full(200, 1 / 200))
    plain = WMIClassifier().fit(LINE[:, None], NOISY_CLASSES)
    assert model.standard_errors_ == pytest.approx(plain.standard_errors_, rel=1e-3)


@pytest.mark.parametrize("name", ["wmi_classifier", "wmi_regressor"])
def test_models_of_the_first_format_have_no_errors(name):
    model = pickle.loads((FOLDER / "format_1" / f"{name}.pickle").read_bytes())
    assert list(model.standard_errors_) == ["c", "s"]
    assert np.isnan(list(model.standard_errors_.values())).all()


def noisy(event, scale="s", **options):
    parameters = {"c": 5, "s": 1} if scale == "s" else {"c": 5}
    variables = {"t": f"normal(x0, {scale})"}
    return WMIClassifier(
        event, variables=variables, parameters=parameters, random_state=0, **options
    )


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (WMIRegressor("where(x0 < c, 1, 0)", parameters={"c": 5}), LINE > 4, "every row.*x0 < c"),
        (noisy("t < c"), NOISY_CLASSES, "diverge.*: c, s"),
        (noisy("t < c", exact=False), NOISY_CLASSES, "diverge.*: c, s"),
        (noisy("t < c", scale=2), NOISY_CLASSES, "worse than the mean"),
        (noisy("t > c"), LINE > 4, "diverge.*: s"),
        (WMIClassifier(), LINE > 4, "diverge.*: intercept, w_x0"),
        (WMIRegressor("a * x0 / (b + x0)", parameters={"a": 1, "b": 1}), LINE, "diverge.*: b"),
    ],
)
def test_a_fit_that_means_nothing_warns(model, y, message):
    with pytest.warns(UserWarning, match=message) as caught:
        model.fit(LINE[:, None], y)
    assert [warning.filename for warning in caught] == [__file__]
    if "diverge" in message:
        assert np.isnan(list(model.standard_errors_.values())).all()
