import numpy as np
import pytest

from skpsdd.wmi.core.evaluation import Block, Relaxation, evaluate
from skpsdd.wmi.core.language import Scope
from skpsdd.wmi.core.plan import Plan
from skpsdd.wmi.core.query import Query
from skpsdd.wmi.core.selection import exact_plan
from skpsdd.wmi.gradients.objective import Objective

VARIABLES = {
    "t": "normal(x + a, s)",
    "g": "lognormal(a * x, s)",
    "k": "logistic(t, s)",
    "u": "uniform(a - 3, c + 3)",
    "e": "exponential(s)",
    "b": "bernoulli(p)",
}
PARAMETERS = {"a": 0.3, "c": 0.7, "s": 1.2, "p": 0.4}


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("formula", "classify"),
    [
        ("(b and t > a) or 2 * t > c + 2", True),
        ("(z * t > a and g < c) or (t < c and g > z) or (e > a xor u < c)", True),
        ("k > c and t**2 < 4 + a", True),
        ("where(b, a, c) * t + e > 1", True),
        ("atleast(2, x > a, x < c + 1, z > c, b)", True),
        ("a + where(x > c and z < a, s, p * z)", False),
        ("where(z > 0, c * log(z) + sqrt(s * z), abs(a * x)) + max(t, c) / s", False),
        ("exp(a * (g > c)) + s ** x + min(u, a, e)", False),
    ],
)
def test_gradients_match_finite_differences(formula, classify, exact):
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=30), "z": rng.normal(size=30).round()}
    rows, y = np.arange(30), rng.integers(2, size=30) * 1.0
    query = Query(Scope(list(columns), VARIABLES, PARAMETERS), formula, boolean=classify)
    plan = exact_plan(query, 32, columns, rows) if exact else Plan(query, [])
    weights = rng.dirichlet(np.ones(30))
    objective = Objective(plan, plan.draw(32, rng), columns, y, rows, weights, classify)
    theta = query.scope.start
    with np.errstate(all="ignore"):
        objective.relax(0.2, theta)
        steps = 1e-6 * np.eye(4)
        slopes = [(objective(theta + h)[0] - objective(theta - h)[0]) / 2e-6 for h in steps]
        gradient = objective(theta)[1]
    assert np.count_nonzero(gradient) >= 3
    assert gradient == pytest.approx(slopes, rel=1e-5, abs=1e-8)


@pytest.mark.parametrize(
    "formula",
    ["t > 21 and not t > 20", "t > 20 and 2 * t < 38", "t + r**2 > 21 and 60 > 3 * (r**2 + t)"],
)
def test_relaxed_atoms_on_one_expression_stay_dependent(formula):
    scope = Scope([], {"t": "normal(mu, 5)", "r": "normal(0, 1)"}, {"mu": 20})
    plan = Plan(Query(scope, formula), [])
    block = Block({}, None, plan.draw(256, np.random.default_rng(0)))
    assert evaluate(plan, scope.start, block, Relaxation(0.2, {}))[0] == 0
