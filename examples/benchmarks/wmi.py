"""Time, memory and accuracy of weighted model integration, on generated data.

Run with one thread: OMP_NUM_THREADS=1 python examples/benchmarks/wmi.py
"""

import tracemalloc
import warnings

import numpy as np
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning

from skpsdd import WeightedModel, WMIClassifier

from common import timed

BROKEN = "(no_cool and t > lo) or t > 30"


def cooling(n_rows, **options):
    """Simulated with bias 2, lo 20, s 3 and p 0.3."""
    rng = np.random.default_rng(0)
    reading = rng.uniform(5, 40, n_rows)
    t = rng.normal(reading + 2, 3)
    model = WMIClassifier(
        BROKEN,
        variables={"t": "normal(x0 + bias, s)", "no_cool": "bernoulli(p)"},
        parameters={"bias": 0.0, "lo": 15.0, "s": (5.0, 0.01, 1e3), "p": (0.5, 0, 1)},
        random_state=0,
        **options,
    )
    return model, reading[:, None], ((rng.random(n_rows) < 0.3) & (t > 20)) | (t > 30)


def forty_atoms(n_rows, n_columns, noise):
    """Twenty pairs of conditions, each with its own threshold and, optionally, its own noise."""
    rng = np.random.default_rng(0)
    X, cuts = rng.normal(size=(n_rows, n_columns)), rng.uniform(0.6, 1.2, 40)
    columns = np.concatenate([rng.permutation(n_columns) for _ in range(40 // n_columns)])
    y = (rng.normal(X[:, columns], noise) > cuts).reshape(n_rows, 20, 2).all(axis=2).any(axis=1)
    names = [f"t{i}" if noise else f"x{column}" for i, column in enumerate(columns)]
    atoms = [f"{name} > c{i}" for i, name in enumerate(names)]
    formula = " or ".join(f"({a} and {b})" for a, b in zip(atoms[::2], atoms[1::2], strict=True))
    parameters = {f"c{i}": 0.5 for i in range(40)} | ({"s": 1.0} if noise else {})
    variables = {f"t{i}": f"normal(x{column}, s)" for i, column in enumerate(columns) if noise}
    return WMIClassifier(formula, variables=variables, parameters=parameters), X, y


def report_fit(label, model, X, y):
    seconds = timed(model.fit, X, y)[1]
    found = ", ".join(f"{name} {value:.2f}" for name, value in model.parameters_.items())
    result = found if len(model.parameters_) < 5 else f"training accuracy {model.score(X, y):.3f}"
    print(f"{label:42} {len(X):9,} rows {seconds:6.2f} s {model.n_iter_:4} iterations  {result}")


def report_memory(n_rows, n_draws):
    model, X, y = cooling(n_rows, exact=False, n_draws=n_draws, max_iter=1)
    tracemalloc.start()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"Peak memory, {n_rows:,} rows x {n_draws:,} draws: {peak / 2**20:.0f} MiB")


def report_gradient_bias():
    variables = {"t": "normal(mu, 5)", "no_cool": "bernoulli(0.01)"}
    exact = (0.01 * norm.pdf(0) + 0.99 * norm.pdf(2)) / 5
    for temperature in (0.2, 0.05, 0.02, 0.005):
        options = {"exact": False, "temperature": temperature, "random_state": 0}
        slope = WeightedModel(variables, {"mu": 20, "lo": 20}, **options).gradient(BROKEN)["mu"]
        print(f"Relaxed gradient at temperature {temperature}: {slope / exact - 1:+.2%}")


if __name__ == "__main__":
    cooling(100)[0].fit(*cooling(100)[1:])  # Loads the parser.
    report_fit("Cooling rule, exact", *cooling(10_000))
    report_fit("Cooling rule, exact=False", *cooling(10_000, exact=False))
    report_fit("Cooling rule, exact", *cooling(1_000_000))
    report_fit("Cooling rule, exact, sgd", *cooling(1_000_000, solver="sgd"))
    report_fit("40 noisy atoms, exact", *forty_atoms(10_000, 40, noise=0.3))
    report_fit("40 atoms on 8 columns, relaxed", *forty_atoms(10_000, 8, noise=0))
    report_gradient_bias()
    for size in [(10_000, 128), (10_000, 1024), (100_000, 128)]:
        report_memory(*size)
