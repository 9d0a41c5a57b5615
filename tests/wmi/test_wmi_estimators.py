import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import sklearn
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from skpsdd import WMIClassifier, WMIRegressor

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def cooling_rule(**options):
    return WMIClassifier(
        "(no_cool and t > lo) or t > 30",
        variables={"t": "normal(x0 + bias, s)", "no_cool": "bernoulli(p)"},
        parameters={"bias": 0.0, "lo": 15.0, "s": (5.0, 0.01, 1e3), "p": (0.5, 0, 1)},
        random_state=0,
        **options,
    )


def cooling_data(n, seed=0):
    """Read to a tenth of a degree, so that equal rows merge and the tests stay quick."""
    rng = np.random.default_rng(seed)
    reading = rng.uniform(5, 40, n).round(1)
    t = rng.normal(reading + 2, 3)
    return reading[:, None], ((rng.random(n) < 0.3) & (t > 20)) | (t > 30)


@pytest.fixture(scope="module")
def fitted_cooling_rule():
    return cooling_rule().fit(*cooling_data(200))


def step_rule(**options):
    start = {"a": 0.0, "b": 1.0, "c": 500.0, "d": 0.05}
    formula = "a + where(x0 > c and x1 < d, b, 0)"
    return WMIRegressor(formula, parameters=start, random_state=0, **options)


def step_data(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2)) * [1000, 0.1]
    c, d = rng.uniform(200, 800), rng.uniform(0.02, 0.08)
    return X, rng.normal(1 + 3 * ((X[:, 0] > c) & (X[:, 1] < d)), 0.5), c, d


def finds_the_step(model, c, d):
    return abs(model.parameters_["c"] - c) < 15 and abs(model.parameters_["d"] - d) < 0.0015


# The checks' classes are often separable, which is reported.
@pytest.mark.filterwarnings("ignore:These parameters diverge")
@parametrize_with_checks([WMIRegressor(), WMIClassifier()])
def test_scikit_learn_checks(estimator, check):
    binary = isinstance(estimator, WMIClassifier) and sklearn.__version__.startswith("1.6.")
    if binary and "sample_weight_equivalence" in check.func.__name__:
        pytest.skip("scikit-learn 1.6 gives a binary classifier's two fits different labels")
    check(estimator)


def test_no_poor_score():
    assert not get_tags(WMIRegressor()).regressor_tags.poor_score
    assert not get_tags(WMIClassifier()).classifier_tags.poor_score


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("exact", "solver"), [(True, "lbfgs"), (False, "lbfgs"), (True, "sgd")])
def test_the_classifier_recovers_its_parameters(exact, solver):
    model = cooling_rule(exact=exact, solver=solver, n_draws=64).fit(*cooling_data(10_000))
    for name, truth, room in [("bias", 2, 0.5), ("s", 3, 0.5), ("p", 0.3, 0.06), ("lo", 20, 1.2)]:
        assert model.parameters_[name] == pytest.approx(truth, abs=room)
    assert len(model.loss_curve_) == model.n_iter_
    assert model.loss_curve_[-1] < model.loss_curve_[0]


def test_probabilities_and_the_loss_equal_the_closed_form():
    X, y = cooling_data(500)
    model = cooling_rule().fit(X, y)
    bias, lo, s, p = model.parameters_.values()
    grid = np.linspace(-20, 70, 50)
    t = stats.norm(grid + bias, s)
    expected = np.c_[p * t.cdf(lo) + (1 - p) * t.cdf(30), p * t.sf(lo) + (1 - p) * t.sf(30)]
    np.testing.assert_allclose(model.predict_proba(grid[:, None]), expected, rtol=1e-9)
    assert model.loss_curve_[-1] == pytest.approx(log_loss(y, model.predict_proba(X)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("exact", [True, False])
def test_the_step_regressor_recovers_both_thresholds(exact):
    X, y, c, d = step_data(2000, seed=1)
    assert finds_the_step(step_rule(exact=exact).fit(X, y), c, d)


@pytest.mark.parametrize(("unit", "solver"), [(1e6, "lbfgs"), (-1e-3, "lbfgs"), (-0.05, "sgd")])
def test_the_units_of_the_target_do_not_matter(unit, solver):
    X, y, c, d = step_data(600)
    model = step_rule(solver=solver, exact=False, batch_size=600).fit(X, unit * y)
    assert finds_the_step(model, c, d)
    assert model.parameters_["b"] == pytest.approx(3 * unit, rel=0.05)


@pytest.mark.parametrize("exact", [True, False])
def test_an_outlier_does_not_blur_a_threshold(exact):
    X, y, c, d = step_data(2000)
    X[0, 0] = 1e9
    assert finds_the_step(step_rule(exact=exact).fit(X, y), c, d)


def test_a_rule_with_forty_atoms_on_few_columns():
    rng = np.random.default_rng(0)
    X, cuts = rng.random((500, 6)), rng.uniform(0.75, 0.9, (20, 2))
    pairs = [(i, j) for i in range(6) for j in range(6) if i != j][:20]
    rule = " or ".join(f"(x{i} > a{k} and 1 - x{j} > b{k})" for k, (i, j) in enumerate(pairs))
    y = ((np.abs([0, 1] - X[:, pairs]) > cuts).all(axis=2)).any(axis=1)
    model = WMIClassifier(rule, parameters={f"{c}{k}": 0.7 for c in "ab" for k in range(20)})
    assert model.set_params(tol=1e-3, exact=False).fit(X, y).score(X, y) > 0.98


def test_without_a_formula_the_models_are_linear():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3)) * [1, 1e-4, 5] + [0, 0, 2000]
    y = rng.logistic(X @ [1, 1e4, 0.2] - 400)
    for ours, theirs, target in [
        (WMIRegressor(), LinearRegression(), y),
        (WMIClassifier(), LogisticRegression(C=1e12, tol=1e-10), y > 0),
    ]:
        theirs.fit(StandardScaler().fit_transform(X), target)
        slopes = list(ours.fit(X, target).parameters_.values())[1:]
        assert slopes * X.std(axis=0) == pytest.approx(theirs.coef_.ravel(), rel=1e-3)


def test_predictions_use_hard_comparisons():
    X = np.array([[2.0], [3.0], [4.0]])
    for test, expected in [(">", [0, 0, 1]), (">=", [0, 1, 1]), ("==", [0, 1, 0])]:
        model = WMIRegressor(f"x0 / 10 {test} c", parameters={"c": (0.3, 0.3, 0.3)})
        assert model.fit(X, [0, 0, 0]).predict(X).tolist() == expected


@pytest.mark.parametrize("solver", ["lbfgs", "sgd"])
def test_bounds_hold(solver):
    X = np.linspace(-1, 1, 50)[:, None]
    parameters = {"a": (0, None, 2), "b": (1, 1, 1)}
    model = WMIRegressor("a * x0 + b", parameters=parameters, solver=solver, random_state=0)
    assert model.fit(X, 5 * X[:, 0]).parameters_ == pytest.approx({"a": 2, "b": 1})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", ["s", "s / 2"])
def test_scales_and_probabilities_stay_valid_without_bounds(scale):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2000, 1))
    variables = {"t": f"normal(x0, {scale})", "works": "bernoulli(p)"}
    model = WMIClassifier("works and t > 0", variables=variables, parameters={"s": 500, "p": 0.5})
    s, p = model.fit(X, rng.normal(X[:, 0], 0.1) > 0).parameters_.values()
    assert s == pytest.approx(0.1 if scale == "s" else 0.2, rel=0.15)
    assert 0.99 < p <= 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("options", [{}, {"exact": False, "n_draws": 16}, {"solver": "sgd"}])
def test_weights_equal_repeated_rows(options):
    X, y = cooling_data(150)
    options = {**options, "max_iter": 3}
    weights = np.random.default_rng(0).integers(4, size=150)
    weighted = cooling_rule(**options).fit(X, y, sample_weight=weights)
    repeated = cooling_rule(**options).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert weighted.parameters_ == repeated.parameters_


def test_grid_search_over_temperature_in_a_pipeline():
    X, y, _, _ = step_data(600)
    rule = step_rule(exact=False).set_params(parameters={"a": 0, "b": 1, "c": 0, "d": 0})
    grid = {"wmiregressor__temperature": [1.0, 0.02]}
    search = GridSearchCV(make_pipeline(StandardScaler(), rule), grid, cv=2).fit(X, y)
    assert search.best_params_ == {"wmiregressor__temperature": 0.02}
    assert search.best_score_ > 0.8

    rule = WMIClassifier("x0 > c", parameters={"c": 0.5})
    grid = {"wmiclassifier__temperature": [0.1, 0.02]}
    search = GridSearchCV(make_pipeline(StandardScaler(), rule), grid, cv=2)
    assert search.fit(X, X[:, 0] > 300).best_score_ > 0.98


@pytest.mark.filterwarnings("ignore:These parameters diverge")
def test_every_kind_of_table_gives_the_same_model():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    X, y = cooling_data(300)
    flag = np.arange(300) % 3 > 0
    data = {"temp (°C)": X[:, 0], "or": flag, "unused": np.where(flag, 1, np.nan)}

    def fit(table, temp, flag):
        variables = {"t": f"normal({temp}, s)"}
        model = WMIClassifier(f"t > c or ({flag} and t > d)", variables=variables)
        model.set_params(parameters={"c": 25, "d": 20, "s": 5})
        return model.fit(table, np.where(y, "yes", "no")).predict_proba(table)

    array = np.column_stack(list(data.values()))
    expected, frame = fit(array, "x0", "x1"), pd.DataFrame(data)
    for table in (array.tolist(), sparse.csr_array(array)):
        np.testing.assert_array_equal(fit(table, "x0", "x1"), expected)
    frames = [frame, frame.convert_dtypes(), frame.astype(object)]
    # Older scikit-learn does not see the names of polars 2 for any estimator.
    if hasattr(StandardScaler().fit(pl.DataFrame(data)), "feature_names_in_"):
        frames.append(pl.DataFrame(data))
    for table in frames:
        np.testing.assert_array_equal(fit(table, "`temp (°C)`", "`or`"), expected)


def test_default_names_avoid_the_columns():
    pd = pytest.importorskip("pandas")
    X = np.random.default_rng(0).normal(size=(50, 4))
    frame = pd.DataFrame(X, columns=["intercept", "a b", "w_a b", "noise"])
    model = WMIRegressor().fit(frame, X @ [1, 2, 3, 4] + 5)
    assert list(model.parameters_.values()) == pytest.approx([5, 1, 2, 3, 4], abs=1e-4)


def test_saved_models_are_plain_and_predict_the_same():
    skops = pytest.importorskip("skops.io")
    X, y = cooling_data(200)
    model = cooling_rule(exact=False, n_draws=16).set_params(random_state=None).fit(X, y)
    expected = model.predict_proba(X)
    model.set_params(formula="false", exact=True)
    assert b"skpsdd.wmi" not in pickle.dumps(model)
    for twin in (
        pickle.loads(pickle.dumps(model)),
        skops.loads(skops.dumps(model), trusted=["skpsdd.WMIClassifier"]),
    ):
        np.testing.assert_array_equal(twin.predict_proba(X), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"formula": "t > low"}, "Unknown name low. Did you mean lo"),
        ({"formula": "pressure > 0"}, "The columns are x0.*pass a DataFrame"),
        ({"formula": "t - lo"}, "Boolean"),
        ({"formula": "x0 and t > lo"}, "column x0 stands for a Boolean.* in row"),
        ({"formula": "log(x0 - 20) > lo"}, r"no finite value in row \d+"),
        ({"formula": None}, "need a formula"),
        ({"parameters": {"x0": 1}}, "x0 is defined twice: as a column and as a parameter"),
        ({"variables": {"t": "normal(0, x0 - 20)", "no_cool": "bernoulli(p)"}}, "sd must .* row"),
        ({"solver": "newton"}, "solver"),
    ],
)
def test_a_refused_fit_keeps_the_earlier_model(fitted_cooling_rule, changes, message):
    X, y = cooling_data(200)
    model = copy.deepcopy(fitted_cooling_rule)
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**changes).fit(X, 2 * y)
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    assert model.classes_.tolist() == [False, True]


def test_a_missing_cell_is_named():
    X, y = cooling_data(20)
    X[7] = np.nan
    with pytest.raises(ValueError, match="NaN in row 7 of the column x0"):
        cooling_rule().fit(X, y)


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("a * x0", "b, c"),
        ("a * b * x0 + c", "a, b"),
        ("a + b * x0 + (x0 > c + 1e6)", "c"),
        ("x0", "a, b, c"),
    ],
)
def test_a_parameter_without_a_gradient_is_named(formula, names):
    X = np.linspace(0, 1, 30)[:, None]
    with pytest.warns(UserWarning, match=f"starts: {names}\\.") as caught:
        WMIRegressor(formula, parameters=dict.fromkeys("abc", 0)).fit(X, 2 * X[:, 0] + 1)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_a_parameter_that_gains_a_gradient_later_is_not_named():
    X, y, c, d = step_data(2000)
    model = step_rule().set_params(parameters={"a": 0, "b": 0, "c": 500, "d": 0.05})
    assert finds_the_step(model.fit(X, y), c, d)


@pytest.mark.parametrize(("solver", "exact"), [("lbfgs", True), ("lbfgs", False), ("sgd", False)])
@pytest.mark.parametrize("max_iter", [1, 5])
def test_too_few_iterations_warn(solver, exact, max_iter):
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}"):
        model = step_rule(solver=solver, exact=exact, max_iter=max_iter).fit(*step_data(300)[:2])
    assert model.n_iter_ == max_iter


@pytest.mark.parametrize("solver", ["lbfgs", "sgd"])
def test_stopping_at_an_invalid_model_warns(solver):
    X = np.linspace(1, 2, 30)[:, None]
    model = WMIRegressor(
        "t", variables={"t": "uniform(0, a * x0)"}, parameters={"a": 1}, n_draws=8, solver=solver
    )
    with pytest.warns(ConvergenceWarning, match="invalid(.|\n)*above low"):
        model.set_params(random_state=0).fit(X, -X[:, 0])
    assert 0 < model.parameters_["a"] < 0.1


def test_the_progress_bar(capsys):
    X, y = cooling_data(100)
    cooling_rule().fit(X, y)
    assert not capsys.readouterr().err
    cooling_rule(verbose=1).fit(X, y)
    assert "loss=" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_memory_does_not_grow_with_rows_times_draws():
    model = cooling_rule(exact=False, n_draws=512, max_iter=1)
    peaks = []
    for n in (200, 500):
        X, y = cooling_data(n)
        X = X + np.linspace(0, 0.01, n)[:, None]
        tracemalloc.start()
        clone(model).fit(X, y).predict(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 8 * 300 * 512 / 2


def test_the_linear_model_is_not_misled_by_a_large_offset():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3600, (200, 2)) + [1.7e9, 0]
    y = rng.normal((X[:, 0] - 1.7e9) / 360 - X[:, 1] / 900)
    expected = LinearRegression().fit(X, y).predict(X)
    assert WMIRegressor().fit(X, y).predict(X) == pytest.approx(expected, abs=1e-3)


def test_a_rule_that_allows_no_exceptions_warns_and_one_that_does_is_unbiased():
    rng = np.random.default_rng(0)
    X = rng.uniform(18, 75, (2000, 1))
    y = rng.random(2000) < np.where(X[:, 0] < 30, 0.65, 0.3)
    with pytest.warns(UserWarning, match="probability 0 to the class of .*the class True"):
        WMIClassifier("x0 < cut", parameters={"cut": 40}).fit(X, y)
    lenient = WMIClassifier(
        "(x0 < cut and a) or b",
        variables={"a": "bernoulli(p)", "b": "bernoulli(q)"},
        parameters={"cut": 40, "p": 0.9, "q": 0.1},
    )
    assert lenient.fit(X, y).parameters_["cut"] == pytest.approx(30, abs=1)
