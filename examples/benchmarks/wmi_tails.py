"""Rare events, and gradients on skewed quantities, against closed forms.

Run with one thread: OMP_NUM_THREADS=1 python examples/benchmarks/wmi_tails.py
"""

import argparse
import math
from itertools import islice

import numpy as np
from scipy import stats
from scipy.stats import chi2, norm

from skpsdd import WeightedModel

from common import print_head, print_row, timed

P = 1e-7
NORMAL = "normal(0, 1)"


def alike(n, law, prefix="x"):
    return {f"{prefix}{i}": law for i in range(n)}


def joined(n, term="x{}", by=" + "):
    return by.join(term.format(i) for i in range(n))


def rare_events():
    """The label, the variables, the event and its probability."""
    z = norm.isf(P)
    yield "Sum of 10 normals", alike(10, NORMAL), f"{joined(10)} > 5.2 * sqrt(10)", norm.sf(5.2)
    yield "3 squared normals", alike(3, NORMAL), f"{joined(3, 'x{}**2')} > 33", chi2.sf(33, 3)
    twenty, squares = alike(20, NORMAL), joined(20, "x{}**2")
    yield "Sum of 20 normals, both tails", twenty, f"abs({joined(20)}) > {z * 20**0.5}", 2 * P
    yield "20 squared normals", twenty, f"{squares} > {chi2.isf(P, 20)}", P
    yield "A small ball in 20 normals", twenty, f"{squares} < {chi2.ppf(P, 20)}", P
    event = f"max({joined(20, by=', ')}) > {stats.lognorm(1).isf(P / 20)}"
    yield "Largest of 20 lognormals", alike(20, "lognormal(0, 1)"), event, P
    event = f"{joined(20)} > {stats.gamma(50).isf(P)}"
    yield "Sum of 20 gammas", alike(20, "gamma(2.5, 1)"), event, P
    yield (
        "Sum of 10 uniforms",
        alike(10, "uniform(0, 1)"),
        f"{joined(10)} < 1",
        1 / math.factorial(10),
    )
    event = f"{joined(8, by=' * ')} > {np.exp(z * 8**0.5)}"
    yield "Product of 8 lognormals", alike(8, "lognormal(0, 1)"), event, P
    event = f"atleast(6, {joined(20, 'x{}**2 > 6.5', ', ')})"
    yield "6 of 20 limits passed", twenty, event, stats.binom.sf(5, 20, chi2.sf(6.5, 1))
    variables = alike(10, NORMAL) | {"u": "lognormal(0, 2)", "v": NORMAL}
    event = f"{joined(10, 'x{}**2')} > {chi2.isf(P, 10)} or u**2 > {np.exp(4 * z)} or v > {z}"
    yield "Three unlike ways to fail", variables, event, 3 * P
    variables = alike(10, NORMAL) | {"fault": "bernoulli(0.0001)"}
    event = f"(fault and {joined(10)} > {norm.isf(1e-3) * 10**0.5}) or {joined(10)} > {z * 10**0.5}"
    yield "A rare fault, or a rare load", variables, event, 2 * P


def gradients():
    """The label, the variables, the event, the value of c and the derivative by it."""
    for c in (np.exp(-8), np.exp(-4), 1.0, np.exp(4)):
        slope = stats.lognorm(2).pdf(c)
        yield "Squared lognormal", {"x": "lognormal(0, 1)"}, "x**2 < c", c, slope
    yield "Cubed lognormal", {"x": "lognormal(0, 2)"}, "x**3 < c", 1.0, stats.lognorm(6).pdf(1)
    for c in (1e-4, 0.3):
        yield "Squared normal", {"x": NORMAL}, "x**2 < c", c, chi2.pdf(c, 1)
    yield "Inverse of a uniform", {"x": "uniform(0, 1)"}, "1 / x < c", 1.5, 1 / 1.5**2
    yield "Squared exponential", {"x": "exponential(1)"}, "x**2 < c", 0.01, np.exp(-0.1) / 0.2
    for n, c in ((2, 0.01), (5, 0.001)):
        event, slope = f"{joined(n, 'x{}**2', ' * ')} < c", stats.lognorm(2 * n**0.5).pdf(c)
        yield f"Product of {n} squared lognormals", alike(n, "lognormal(0, 1)"), event, c, slope
    for n, c in ((3, 0.1), (3, 0.01), (8, 1.5)):
        event = f"{joined(n, 'x{}**2')} < c"
        yield f"{n} squared normals", alike(n, NORMAL), event, c, chi2.pdf(c, n)


def report_rare_events(n_seeds, n_events):
    print_head("Event", "Probability", "Median error", "Within 3 errors", "Time")
    for label, variables, event, truth in islice(rare_events(), n_events):
        models = (WeightedModel(variables, random_state=seed) for seed in range(n_seeds))
        answers, times = zip(
            *(timed(m.probability, event, return_std=True) for m in models), strict=True
        )
        values, errors = np.transpose(answers)
        misses = np.abs(values - truth)
        within = f"{np.sum(misses <= 3 * errors)} of {n_seeds}"
        error = f"{np.median(misses) / truth:.1%}"
        print_row(label, f"{truth:.1e}", error, within, f"{np.median(times):.1f} s")


def report_gradients(n_seeds):
    print_head("Quantity", "c", "Median error", "Largest error", "Time")
    for label, variables, event, c, truth in gradients():
        models = (WeightedModel(variables, {"c": c}, random_state=seed) for seed in range(n_seeds))
        answers, times = zip(*(timed(model.gradient, event) for model in models), strict=True)
        errors = [abs(answer["c"] / truth - 1) for answer in answers]
        median, largest = f"{np.median(errors):.2%}", f"{max(errors):.2%}"
        print_row(label, f"{c:.2g}", median, largest, f"{np.median(times):.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--only", choices=["rare", "gradients"])
    parser.add_argument("--events", type=int, help="run only the first so many rare events")
    options = parser.parse_args()
    if options.only != "gradients":
        report_rare_events(options.seeds, options.events)
    if options.only != "rare":
        report_gradients(options.seeds)
