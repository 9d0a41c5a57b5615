"""Find rules in four public tables, and sample and clean them, beside CART and missForest.

The folder holds adult.csv, diamonds.csv, credit.csv and ames.csv, which may be compressed, with
the column names that the rules below use.
"""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.metrics import average_precision_score, pairwise_distances
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skpsdd import CircuitImputer, CircuitOutlierDetector, TableDensity, check_rules, find_rules

from common import print_head, print_row, timed

# The number of training rows, and the rules.
TABLES = {
    "adult": (
        20_000,
        'relationship == "Husband" -> sex == "Male"',
        'relationship == "Wife" -> sex == "Female"',
        'relationship in ["Husband", "Wife"] -> '
        'marital_status in ["Married-civ-spouse", "Married-AF-spouse"]',
        'education == "Doctorate" -> age >= 24',
        "capital_gain == 0 or capital_loss == 0",
        "combinations(education, education_num)",
    ),
    "diamonds": (10_000, "0 < z <= x", "z <= y"),
    "credit": (3_000, "amount <= price", "seniority + 14 <= age"),
    "ames": (
        2_000,
        "area == first_flr_sf + second_flr_sf + low_qual_fin_sf",
        "total_bsmt_sf == bsmtfin_sf_1 + bsmtfin_sf_2 + bsmt_unf_sf",
        "year_built <= year_remod_add <= yr_sold",
        "bedroom_abvgr <= totrms_abvgrd",
        'house_style == "1Story" -> second_flr_sf == 0',
        "fireplaces == 0 <-> empty(fireplace_qu)",
        "pool_area == 0 <-> empty(pool_qc)",
        "garage_area == 0 <-> empty(garage_type)",
    ),
}


class Task:
    """A table's valid rows, divided for training and testing."""

    def __init__(self, folder, name):
        n_train, *self.rules = TABLES[name]
        frame = pd.read_csv(min(folder.glob(f"{name}.csv*")))
        self.checker = TableDensity(1, 1, constraint=self.rules, empty="value", on_violation="drop")
        frame = frame[self.checker.fit(frame).violations(frame).sum(axis=1) == 0]
        frame = frame.sample(frac=1, random_state=0, ignore_index=True)
        self.train, self.test = frame[:n_train], frame[n_train:][:6000].reset_index(drop=True)
        self.levels = {c: frame[c].dropna().unique() for c in frame.select_dtypes(exclude="number")}
        self.is_text = frame.columns.isin(list(self.levels))

    def is_valid(self, rows):
        return ~self.checker.violations(rows).any(axis=1).to_numpy()

    def encode(self, rows):
        codes = {c: pd.Index(own).get_indexer(rows[c]) for c, own in self.levels.items()}
        X = rows.assign(**codes).to_numpy(float)
        return np.where(self.is_text & (X < 0), np.nan, X)


def sequential_cart(task, n, rng):
    """Each column is copied from a random training row in the leaf that the earlier ones reach."""
    X = np.nan_to_num(task.encode(task.train), nan=-1)
    sources = np.tile(rng.integers(len(X), size=(n, 1)), X.shape[1])
    for j in range(1, X.shape[1]):
        Tree = DecisionTreeClassifier if task.is_text[j] else DecisionTreeRegressor
        tree = Tree(min_samples_leaf=5, random_state=0).fit(X[:, :j], X[:, j])
        members = pd.Series(range(len(X))).groupby(tree.apply(X[:, :j])).indices
        reached = tree.apply(np.take_along_axis(X[:, :j], sources[:, :j], axis=0))
        for leaf, rows in pd.Series(reached).groupby(reached).indices.items():
            sources[rows, j] = rng.choice(members[leaf], len(rows))
    return pd.DataFrame({c: task.train[c].array[sources[:, j]] for j, c in enumerate(task.train)})


def neural(task, n):
    """The autoregressive network of mostlyai-engine, with its defaults."""
    from mostlyai.engine import TabularARGN

    network = TabularARGN(random_state=0)
    network.fit(task.train)
    rows = network.sample(n_samples=n)
    return rows.astype({c: object if c in task.levels else float for c in rows})


def detection(task, rows):
    """The cross-validated AUC of boosted trees that tell test rows from as many sampled ones."""
    X, y = np.r_[task.encode(task.test), task.encode(rows)], np.repeat([0, 1], len(rows))
    trees = HistGradientBoostingClassifier(max_iter=60, categorical_features=task.is_text)
    return cross_val_score(trees.set_params(random_state=0), X, y, cv=3, scoring="roc_auc").mean()


def memorised(task, rows):
    """The excess of rows nearest to a training row, with equally many test rows to choose from."""
    n = len(task.test)
    X = pd.DataFrame(np.vstack([task.encode(t) for t in (task.train[:n], task.test, rows[:2000])]))
    X.loc[:, ~task.is_text] = np.ceil(10 * X.loc[:, ~task.is_text].rank(pct=True))
    X = X.fillna(-1).to_numpy()
    distances = pairwise_distances(X[2 * n :], X[: 2 * n], metric="hamming")
    nearest = distances == distances.min(axis=1, keepdims=True)
    return 2 * np.mean(nearest[:, :n].sum(axis=1) / nearest.sum(axis=1)) - 1


def sampling(name, task, rng):
    n = len(task.test)
    model = TableDensity(constraint=task.rules, empty="value", random_state=0)
    methods = {
        "TableDensity": lambda: model.fit(task.train).sample(3 * n, random_state=0),
        "CART": lambda: sequential_cart(task, 3 * n, rng),
    }
    if find_spec("mostlyai"):
        methods["TabularARGN"] = lambda: neural(task, 3 * n)
    for method, run in methods.items():
        rows, seconds = timed(run)
        auc = np.mean([detection(task, rows[first : first + n]) for first in (0, n, 2 * n)])
        figures = f"{auc:.3f}", f"{memorised(task, rows):.2f}", f"{task.is_valid(rows).mean():.1%}"
        print_row(name, method, *figures, f"{seconds:.0f} s")


def miss_forest(task, holes):
    """Three rounds in which a forest predicts each column from the others."""
    X = task.encode(holes)
    is_hole, frame = np.isnan(X), pd.DataFrame(X)
    X = np.where(is_hole, np.where(task.is_text, frame.mode().iloc[0], frame.median()), X)
    for j in 3 * np.flatnonzero(is_hole.any(axis=0)).tolist():
        Forest = RandomForestClassifier if task.is_text[j] else RandomForestRegressor
        forest = Forest(30, max_features=1 / 3, min_samples_leaf=3, random_state=0)
        rest, rows = X[:, np.arange(X.shape[1]) != j], is_hole[:, j]
        X[rows, j] = forest.fit(rest[~rows], X[~rows, j]).predict(rest[rows])
    filled = pd.DataFrame(X, columns=holes.columns)
    filled = filled.assign(**{c: own[filled[c].astype(int)] for c, own in task.levels.items()})
    return filled.mask(holes.isna() & does_not_apply(task))


def does_not_apply(task):
    return np.array([any(f"empty({c})" in rule for rule in task.rules) for c in task.train])


def imputing(name, task, rng):
    truth = task.train[:3000]
    hidden = (rng.random(truth.shape) < 0.2) & truth.notna().to_numpy() & ~does_not_apply(task)
    holes, X = truth.mask(hidden), task.encode(truth)
    imputer = CircuitImputer(TableDensity(constraint=task.rules), strategy="mean", random_state=0)
    methods = {
        "CircuitImputer": imputer.fit_transform,
        "missForest": lambda t: miss_forest(task, t),
    }
    for method, run in methods.items():
        filled, seconds = timed(run, holes)
        errors = pd.DataFrame(task.encode(filled) - X).where(hidden)
        wrong = (errors.abs() > 0).to_numpy()[hidden & task.is_text].mean()
        rmse = ((errors**2).mean() ** 0.5 / np.nanstd(X, axis=0))[~task.is_text].mean()
        figures = f"{wrong:.3f}", f"{rmse:.3f}", f"{task.is_valid(filled).mean():.1%}"
        print_row(name, method, *figures, f"{seconds:.0f} s")


def with_a_wrong_cell(task, rng):
    """The test rows with one cell that a rule names from another row; and a flag on that cell."""
    truth, words = task.test, " ".join(task.rules).translate(str.maketrans("(),", "   ")).split()
    swapped = rng.choice(truth.columns[truth.columns.isin(words)], (len(truth), 1))
    is_swapped = swapped == truth.columns.to_numpy()
    return truth.mask(
        is_swapped, truth.sample(frac=1, random_state=0, ignore_index=True)
    ), is_swapped


def repairing(name, task, rng):
    """Rows that stay valid are left out."""
    dirty, is_swapped = with_a_wrong_cell(task, rng)
    broken = ~task.is_valid(dirty)
    density = TableDensity(constraint=task.rules, empty="value")
    imputer = CircuitImputer(density, repair=True, random_state=0).fit(task.train)
    mended, seconds = timed(imputer.transform, dirty[broken])
    changed = differ(task, mended, dirty[broken])
    shares = task.is_valid(mended), changed.sum(axis=1) == 1, (changed == is_swapped[broken]).all(1)
    print_row(name, f"{broken.sum():,}", *(f"{x.mean():.1%}" for x in shares), f"{seconds:.1f} s")


def spoilt(rows, share, rng):
    """A share of the cells comes from another row, or in 30% of numbers is ten times too large."""
    dirty = rows.copy()
    for name, cells in rows.items():
        others = cells.sample(frac=1, random_state=rng, ignore_index=True)
        if cells.dtype.kind in "if":
            others = others.mask(rng.random(len(rows)) < 0.3, 10 * cells)
        dirty[name] = cells.mask(
            (rng.random(len(rows)) < share) & (cells.notna() & others.notna()), others
        )
    return dirty


def finding(name, task, rng):
    wrong = with_a_wrong_cell(task, rng)[0]
    wrong = wrong[~task.is_valid(wrong)]
    for rows, tolerance in ((task.train, 0), (spoilt(task.train, 0.005, rng), 0.03)):
        rules, seconds = timed(find_rules, rows, tolerance=tolerance)
        shares = (check_rules(each, rules).any(axis=1).mean() for each in (wrong, task.test))
        print_row(
            name, str(tolerance), str(len(rules)), *(f"{x:.1%}" for x in shares), f"{seconds:.1f} s"
        )


def detecting(name, task, rng):
    """The detector has no rules, and is fitted on the rows that it judges."""
    clean = task.train[:3000]
    dirty, detector = spoilt(clean, 0.02, rng), CircuitOutlierDetector(random_state=0)
    is_wrong = differ(task, dirty, clean)
    errors = detector.fit(dirty).cell_errors(dirty).to_numpy()
    precision = average_precision_score(is_wrong.ravel(), errors.ravel())
    shares = [
        is_wrong[(low < errors) & (errors <= high)].mean()
        for low, high in ((0.1, 0.3), (0.3, 0.7), (0.7, 1))
    ]
    changed = differ(task, detector.fit(clean).correct(clean), clean)[clean.notna().to_numpy()]
    print_row(
        name,
        f"{precision:.2f}",
        *(f"{x:.0%}" for x in shares),
        f"{changed.mean():.2%}",
    )


def differ(task, first, second):
    return ~np.isclose(task.encode(first), task.encode(second), 0, 0, equal_nan=True)


JOBS = {
    "cells": (
        detecting,
        "Average precision",
        "Wrong at 0.1 to 0.3",
        "At 0.3 to 0.7",
        "Above 0.7",
        "Clean cells changed",
    ),
    "rules": (finding, "Tolerance", "Rules", "Caught", "Refused", "Search"),
    "sample": (sampling, "Method", "Detection", "Memorised", "Valid", "Fit and sample"),
    "impute": (imputing, "Method", "Categories wrong", "RMSE", "Valid", "Fit and fill"),
    "repair": (repairing, "Rows", "Valid", "One cell changed", "The right cell", "Repair"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    tasks = {name: Task(options.folder, name) for name in options.tables}
    for job, *titles in map(JOBS.get, options.jobs):
        print_head("Table", *titles)
        for name, task in tasks.items():
            job(name, task, np.random.default_rng(0))
