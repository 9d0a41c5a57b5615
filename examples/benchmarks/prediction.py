"""Partial ballots, imputation and classification, beside scikit-learn's own tools.

    python examples/benchmarks/prediction.py --ballots 00001-00000002.soi \\
        --mushrooms FOLDER --digits --enron enron.npz

Each option runs one comparison. Times are CPU seconds.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, average_precision_score, f1_score
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB

from skpsdd import ChowLiuTree, CircuitClassifier, CircuitImputer, Constraint, SamplePSDDEnsemble
from skpsdd.datasets import load_preflib

from common import debd_task, print_head, print_row, timed


def ballots(path):
    """Does keeping the partial ballots pay? 30% of the voters are held out."""
    vote = load_preflib(path)
    train, test = np.split(vote.data, [int(0.7 * len(vote.data))])
    model = SamplePSDDEnsemble(constraint=vote.constraint, random_state=0)

    def complete(X):
        return X[~np.isnan(X).any(axis=1)]

    print_head("Fitted on", "Rows", "All test ballots", "Complete test ballots", "Fit")
    m = len(vote.encoder.items_)
    n_open = np.sqrt(np.isnan(test).sum(axis=1))  # Without ties, the open bits form a square.
    uniform = np.mean([math.lgamma(n + 1) for n in n_open]) - math.lgamma(m + 1)
    print_row("Nothing (uniform)", "0", f"{uniform:.3f}", f"{-math.lgamma(m + 1):.3f}", "")
    for name, X in [
        ("Complete training ballots", complete(train)),
        ("All training ballots", train),
    ]:
        seconds = timed(model.fit, X)[1]
        scores = [f"{model.score(rows):.3f}" for rows in (test, complete(test))]
        print_row(name, f"{len(X):,}", *scores, f"{seconds:.0f} s")
    seconds = timed(model.fit, vote.data)[1]
    print_row("Every ballot", f"{len(vote.data):,}", "", "", f"{seconds:.0f} s")
    firsts = model.marginals(np.full((1, m * m), np.nan))[0, ::m]
    gap = np.abs(firsts - vote.data[:, ::m].mean(axis=0)).max()
    print(f"\nThe last model's shares of first preferences are within {gap:.4f} of the count.")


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


def enron(path):
    """The file holds X_train, Y_train, X_test, Y_test and each label's parent, -1 at a root."""
    data = np.load(path)
    X_train, Y_train, X_test, Y_test = (
        data[name] for name in ("X_train", "Y_train", "X_test", "Y_test")
    )
    rules = [f"y{child} -> y{parent}" for child, parent in enumerate(data["parent"]) if parent >= 0]
    hierarchy = Constraint.from_formula(rules, [f"y{label}" for label in range(Y_train.shape[1])])
    titles = "Labels right", "Rows wholly right", "Micro F1", "Average precision", "Violations"
    print_head("Classifier", *titles, "Fit")
    for name, model in {
        "LogisticRegression for each label": OneVsRestClassifier(LogisticRegression(max_iter=1000)),
        "CircuitClassifier": CircuitClassifier(constraint=rules, random_state=0),
    }.items():
        seconds = timed(model.fit, X_train, Y_train)[1]
        predicted, chances = model.predict(X_test), model.predict_proba(X_test)
        print_row(
            name,
            f"{(predicted == Y_test).mean():.1%}",
            f"{accuracy_score(Y_test, predicted):.1%}",
            f"{f1_score(Y_test, predicted, average='micro'):.3f}",
            f"{average_precision_score(Y_test, chances, average='micro'):.3f}",
            f"{(~hierarchy.check(predicted)).sum()} of {len(predicted)} rows",
            f"{seconds:.0f} s",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--ballots", type=Path, help="a PrefLib .soi file")
    parser.add_argument("--mushrooms", type=Path, help="the folder of mushrooms.train.data")
    parser.add_argument("--digits", action="store_true")
    parser.add_argument("--enron", type=Path, help=enron.__doc__)
    arguments = vars(parser.parse_args())
    if not any(arguments.values()):
        parser.error("choose at least one comparison")
    for comparison in (ballots, mushrooms, digits, enron):
        if argument := arguments[comparison.__name__]:
            comparison(argument)


if __name__ == "__main__":
    main()
