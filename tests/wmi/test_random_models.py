"""Random formulas, against the same arithmetic in NumPy on a grid of quantiles."""

import operator

import numpy as np
import pytest
from scipy.stats import norm

from skpsdd import WeightedModel

VARIABLES = {"t": "normal(c, 1)", "u": "uniform(1, 3)", "b": "bernoulli(0.5)"}
_QUANTILES = (np.arange(500) + 0.5) / 500
T, U, B = np.meshgrid(norm.ppf(_QUANTILES, 0.7), 1 + 2 * _QUANTILES, [0.0, 1.0], sparse=True)
POSITIVE = [("u", U), ("c", 0.7), ("3", 3.0)]
BINARY = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def number(rng, depth):
    if depth == 0:
        return [*POSITIVE, ("t", T), ("t", T), ("b", B)][rng.integers(6)]
    (x, a), (y, b) = number(rng, depth - 1), number(rng, rng.integers(depth))
    match rng.choice(["+", "-", "*", "/", "abs", "max", "where"]):
        case "/":
            y, b = POSITIVE[rng.integers(3)]
            return f"({x} / {y})", a / b
        case "abs":
            return f"abs({x})", np.abs(a)
        case "max":
            return f"max({x}, -{y})", np.maximum(a, -b)
        case "where":
            test, holds = event(rng, depth - 1)
            return f"where({test}, {x}, {y})", np.where(holds, a, b)
        case sign:
            return f"({x} {sign} {y})", BINARY[sign](a, b)


def event(rng, depth):
    (x, a), (y, b) = number(rng, depth), number(rng, rng.integers(depth + 1))
    if depth and rng.random() < 0.5:
        (x, a), (y, b) = event(rng, depth - 1), event(rng, depth)
        return (f"({x} and not {y})", a & ~b) if rng.integers(2) else (f"({x} or {y})", a | b)
    return f"({x} > {y} + 0.123)", np.greater(a, b + 0.123)


@pytest.mark.filterwarnings("ignore:(No draw|Few draws)")
@pytest.mark.parametrize("seed", range(8))
def test_answers_agree_with_a_grid(seed):
    rng = np.random.default_rng(seed)
    model = WeightedModel(VARIABLES, {"c": 0.7}, n_draws=2**14, random_state=0)
    (formula, holds), (expression, values) = event(rng, 2), number(rng, 3)
    assert model.probability(formula) == pytest.approx(np.mean(holds), abs=0.005)
    assert model.expectation(expression) == pytest.approx(np.mean(values), rel=0.02, abs=0.02)
    assert np.isfinite(model.gradient(formula)["c"])


def test_a_number_over_a_parameter():
    model = WeightedModel({"t": "normal(0, 1)"}, {"c": 2})
    assert model.probability("t > 1 / c") == pytest.approx(norm.sf(0.5))
    assert model.gradient("t > 1 / c")["c"] == pytest.approx(norm.pdf(0.5) / 4)
