"""How often the 95% intervals of multiple imputation hold the truth, on made-up tables.

y is x plus standard normal noise, and is hidden in half of the rows, mostly where x is high.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats

from skpsdd import CircuitImputer

from common import print_head, print_row


def slope(rows):
    line = stats.linregress(rows.x, rows.y)
    return line.slope, line.stderr**2


def mean(rows):
    return rows.y.mean(), rows.y.sem() ** 2


def share(rows):
    is_high = rows.y > 1
    return is_high.mean(), is_high.sem() ** 2


ANALYSES = {
    "Slope of y on x": (slope, 1.0),
    "Mean of y": (mean, 0.0),
    "Share of y > 1": (share, stats.norm.sf(1 / np.sqrt(2))),
}


def pooled(results):
    """The estimate and the half-width of its interval, by Rubin's rules."""
    estimates, variances = np.transpose(results)
    m = len(estimates)
    within, between = variances.mean(), (1 + 1 / m) * estimates.var(ddof=1)
    freedom = (m - 1) * (1 + within / between) ** 2
    return estimates.mean(), stats.t.ppf(0.975, freedom) * np.sqrt(within + between)


def table_with_holes(n_rows, rng):
    x = rng.normal(size=n_rows)
    is_hidden = rng.random(n_rows) < stats.logistic.cdf(x)
    return pd.DataFrame({"x": x, "y": np.where(is_hidden, np.nan, x + rng.normal(size=n_rows))})


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tables", type=int, default=400)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--imputations", type=int, default=10)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    intervals = {name: [] for name in ANALYSES}
    for _ in range(options.tables):
        holes = table_with_holes(options.rows, rng)
        seeds = rng.integers(2**31, size=options.imputations).tolist()
        imputers = (CircuitImputer(strategy="sample", random_state=seed) for seed in seeds)
        filled = [imputer.fit_transform(holes) for imputer in imputers]
        for name, (analysis, _) in ANALYSES.items():
            intervals[name].append(pooled([analysis(rows) for rows in filled]))
    print_head("Estimate", "Truth", "Mean estimate", "Intervals that cover")
    for name, (_, truth) in ANALYSES.items():
        estimates, widths = np.transpose(intervals[name])
        covered = np.mean(abs(estimates - truth) <= widths)
        print_row(name, f"{truth:.3f}", f"{estimates.mean():.3f}", f"{covered:.0%}")


if __name__ == "__main__":
    main()
