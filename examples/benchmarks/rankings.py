"""Ballots, complete and partial, beside Plackett-Luce. 30% of the voters are held out.

    python examples/benchmarks/rankings.py 00001-00000002.soi

Times are CPU seconds.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from skpsdd import SamplePSDDEnsemble
from skpsdd.datasets import load_preflib

from common import print_head, print_row, timed


class PlackettLuce:
    """Each place goes to one of the items left, in proportion to its worth."""

    def __init__(self, n_items):
        self.log_worth = np.zeros(n_items)

    def choices(self, X):
        """For each known place of each ballot: who took it, and who was still there to take it."""
        m = len(self.log_worth)
        taken = X.reshape(-1, m, m).transpose(0, 2, 1) == 1
        left, known = taken.cumsum(axis=1) - taken == 0, taken.any(axis=2)
        return taken[known], left[known]

    @staticmethod
    def loss(log_worth, taken, left):
        worth = left * np.exp(log_worth)
        totals = worth.sum(axis=1, keepdims=True)
        value = np.log(totals).sum() - taken.sum(axis=0) @ log_worth
        return value, (worth / totals - taken).sum(axis=0)

    def fit(self, X):
        self.log_worth = minimize(self.loss, self.log_worth, self.choices(X), "L-BFGS-B", True).x
        return self

    def score(self, X):
        return -self.loss(self.log_worth, *self.choices(X))[0] / len(X)


def complete(X):
    return X[~np.isnan(X).any(axis=1)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("ballots", type=Path, help="a PrefLib .soi file")
    vote = load_preflib(parser.parse_args().ballots)
    train, test = np.split(vote.data, [int(0.7 * len(vote.data))])
    m, tests = len(vote.encoder.items_), (test, complete(test))
    model = SamplePSDDEnsemble(constraint=vote.constraint, random_state=0)
    model.fit(train[:100])  # So that compiling the kernels is not timed.

    print_head("Model", "Fitted on", "All test ballots", "Complete test ballots", "Fit")
    print_row("Uniform", "", *(f"{PlackettLuce(m).score(rows):.3f}" for rows in tests), "")
    assert math.isclose(PlackettLuce(m).score(tests[1]), -math.lgamma(m + 1))
    for kind, X in [("complete ballots", complete(train)), ("ballots", train)]:
        for candidate in (PlackettLuce(m), model):
            seconds = timed(candidate.fit, X)[1]
            scores = (f"{candidate.score(rows):.3f}" for rows in tests)
            print_row(type(candidate).__name__, f"{len(X):,} {kind}", *scores, f"{seconds:.1f} s")


if __name__ == "__main__":
    main()
