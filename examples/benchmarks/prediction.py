"""Imputation and classification, beside scikit-learn's own tools.

    python examples/benchmarks/prediction.py --mushrooms FOLDER --digits --tables FOLDER \\
        --enron enron.npz --imclef imclef07a.npz --rare

Each option runs one comparison. Times are CPU seconds.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, average_precision_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB
from sklearn.preprocessing import StandardScaler

from skpsdd import (
    ChowLiuTree,
    CircuitClassifier,
    CircuitImputer,
    ConstrainedClassifier,
    Constraint,
    SamplePSDDEnsemble,
)

from common import debd_task, print_head, print_row, timed


def mushrooms(folder):
    """30% of the cells are hidden at random, in the training rows as in the test rows."""
    train, test, formula = debd_task(folder, "mushrooms")
    rng = np.random.default_rng(0)
    X_train, X_test = (
        np.where(rng.random(part.shape) < 0.3, np.nan, part) for part in (train, test)
    )
    rule = Constraint.from_formula(formula, X_train.shape[1])
    print_head("Imputer", "Hidden cells wrong", "Rows wholly right", "Rows valid", "Fit", "Fill")
    for name, imputer in {
        "SimpleImputer (most frequent)": SimpleImputer(strategy="most_frequent"),
        "KNNImputer (rounded)": KNNImputer(),
        "CircuitImputer": CircuitImputer(SamplePSDDEnsemble(constraint=rule), random_state=0),
    }.items():
        fitting = timed(imputer.fit, X_train)[1]
        filled, filling = timed(imputer.transform, X_test)
        wrong = filled.round() != test
        shares = wrong[np.isnan(X_test)], ~wrong.any(axis=1), rule.check(filled.round())
        times = f"{fitting:.1f} s", f"{filling:.1f} s"
        print_row(name, *(f"{share.mean():.2%}" for share in shares), *times)


def digits(_):
    """Five-fold cross-validation on scikit-learn's digits, with pixels above 7 as 1."""
    X, y = load_digits(return_X_y=True)
    X, folds = (X > 7).astype(float), StratifiedKFold(shuffle=True, random_state=0)
    hidden = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)
    print_head("Classifier", "Accuracy", "With 30% of test pixels missing", "All five folds")
    for name, model in {
        "BernoulliNB": BernoulliNB(),
        "LogisticRegression": LogisticRegression(max_iter=1000),
        "CircuitClassifier(ChowLiuTree())": CircuitClassifier(ChowLiuTree()),
        "CircuitClassifier()": CircuitClassifier(random_state=0),
    }.items():
        result, seconds = timed(
            cross_validate, model, X, y, cv=folds, return_estimator=True, return_indices=True
        )
        partial = ""
        if isinstance(model, CircuitClassifier):
            pairs = zip(result["estimator"], result["indices"]["test"], strict=True)
            partial = f"{np.mean([fit.score(hidden[rows], y[rows]) for fit, rows in pairs]):.1%}"
        print_row(name, f"{result['test_score'].mean():.1%}", partial, f"{seconds:.1f} s")


def tables(folder):
    """adult.csv.gz and credit.csv.gz, shuffled, with 30% as test rows."""
    print_head("Table", "Classifier", "Accuracy", "ROC AUC", "With 30% of test cells empty", "Fit")
    for name, target in {"adult": "income", "credit": "status"}.items():
        X = pd.read_csv(folder / f"{name}.csv.gz").sample(frac=1, random_state=0)
        y, n_train = X.pop(target), int(0.7 * len(X))
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        X_test, y_test = X[n_train:], y[n_train:]
        holed = X_test.mask(np.random.default_rng(0).random(X_test.shape) < 0.3)
        for model in (HistGradientBoostingClassifier, CircuitClassifier):
            fitted, seconds = timed(model(random_state=0).fit, X[:n_train], y[:n_train])
            auc = roc_auc_score(y_test, fitted.predict_proba(X_test)[:, 1])
            whole, partial = (f"{fitted.score(rows, y_test):.1%}" for rows in (X_test, holed))
            print_row(name, model.__name__, whole, f"{auc:.3f}", partial, f"{seconds:.1f} s")


def hierarchy(name, data, C):
    """`data` has X_train, Y_train, X_test, Y_test and each label's parent, -1 at a root."""
    Y_train, Y_test, parent = data["Y_train"].astype(int), data["Y_test"], data["parent"]
    scaler, children = StandardScaler().fit(data["X_train"]), np.flatnonzero(parent >= 0)
    scaled = [scaler.transform(data[part]) for part in ("X_train", "X_test")]
    bits = [part > 0 for part in scaled]
    inner = LogisticRegression(C=C)
    options = {"constraint": [f"y{i} -> y{parent[i]}" for i in children], "random_state": 0}
    titles = "Rows wholly right", "Labels right", "Average precision", "Rows valid", "No label"
    print_head(name, *titles, "Fit")
    for title, model, (X_train, X_test) in [
        ("LogisticRegression for each label", OneVsRestClassifier(inner), scaled),
        ("ConstrainedClassifier", ConstrainedClassifier(inner, **options), scaled),
        (
            "with dependence=False",
            ConstrainedClassifier(inner, dependence=False, **options),
            scaled,
        ),
        ("CircuitClassifier", CircuitClassifier(**options), bits),
    ]:
        seconds = timed(model.fit, X_train, Y_train)[1]
        chances = model.predict_proba(X_test)
        # Its own predict takes another threshold when the first label is constant.
        is_baseline = isinstance(model, OneVsRestClassifier)
        predicted = chances > 0.5 if is_baseline else model.predict(X_test)
        print_row(
            title,
            f"{accuracy_score(Y_test, predicted):.1%}",
            f"{(predicted == Y_test).mean():.2%}",
            f"{average_precision_score(Y_test, chances, average='micro'):.3f}",
            f"{(predicted[:, children] <= predicted[:, parent[children]]).all(axis=1).mean():.1%}",
            f"{np.mean(~predicted.any(axis=1)):.1%}",
            f"{seconds:.0f} s",
        )


def enron(path):
    hierarchy("Enron", np.load(path), C=0.003)


def imclef(path):
    hierarchy("ImCLEF07A", np.load(path), C=1)


def rare(_):
    """Made-up specimens with 371 measurements, each of one of 318 species in 80 genera."""
    rng, n_genera, n_species, n_rows = np.random.default_rng(0), 80, 318, 2600
    sizes = 1 / np.arange(1, n_genera + 1)
    more = rng.choice(n_genera, n_species - n_genera, p=sizes / sizes.sum())
    parent = np.r_[[-1] * n_genera, np.sort(np.r_[np.arange(n_genera), more])]
    traits = rng.normal(size=(len(parent), 20))
    traits[n_genera:] = traits[parent[n_genera:]] + 0.6 * traits[n_genera:]
    abundance = rng.gamma(1.2, size=n_species)
    species = n_genera + rng.choice(n_species, n_rows, p=abundance / abundance.sum())
    X = (traits[species] + 0.7 * rng.normal(size=(n_rows, 20))) @ rng.normal(size=(20, 371))
    X += 3 * rng.normal(size=X.shape)
    Y = np.zeros((n_rows, len(parent)), int)
    Y[np.arange(n_rows), species] = Y[np.arange(n_rows), parent[species]] = 1
    data = {"X_train": X[:2000], "Y_train": Y[:2000], "X_test": X[2000:], "Y_test": Y[2000:]}
    hierarchy("Rare labels", data | {"parent": parent}, C=0.1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--mushrooms", type=Path, help="the folder of mushrooms.train.data")
    parser.add_argument("--digits", action="store_true")
    parser.add_argument("--tables", type=Path, help="the folder of adult.csv.gz and credit.csv.gz")
    parser.add_argument("--enron", type=Path, help="enron.npz; see `hierarchy` for its arrays")
    parser.add_argument("--imclef", type=Path, help="imclef07a.npz, with the same arrays")
    parser.add_argument("--rare", action="store_true", help=rare.__doc__)
    arguments = vars(parser.parse_args())
    if not any(arguments.values()):
        parser.error("choose at least one comparison")
    for comparison in (mushrooms, digits, tables, enron, imclef, rare):
        if argument := arguments[comparison.__name__]:
            comparison(argument)


if __name__ == "__main__":
    main()
