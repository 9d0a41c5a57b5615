"""The rivals in speed.py. Run as a script, in an environment with deeprob-kit, it fits LearnSPN."""

import sys
import time
from pathlib import Path

import numpy as np


def fold_psdd(path, leaf, decision):
    """The root of a .psdd file, built by leaf(column, p) and decision([(prime, sub, p), ...])."""
    built = {}
    for line in Path(path).read_text().splitlines():
        kind, *fields = line.split() or [""]
        if kind == "L":
            root = leaf(abs(int(fields[2])) - 1, 0.0 if fields[2][0] == "-" else 1.0)
        elif kind == "T":
            root = leaf(int(fields[2]) - 1, np.exp(float(fields[-1])))
        elif kind == "D":
            triples = np.reshape(fields[3:], (-1, 3)).tolist()
            root = decision([(built[p], built[s], np.exp(float(w))) for p, s, w in triples])
        else:
            continue
        built[fields[0]] = root
    return root


def numpy_scorer(path):
    """A score_samples that goes node by node, with array operations over all rows."""
    steps = []

    def add(step):
        steps.append(step)
        return len(steps) - 1

    def leaf(column, p):
        return add(lambda may_be, _: (1 - p) * may_be[0, column] + p * may_be[1, column])

    def decision(elements):
        return add(lambda _, values: sum(p * values[a] * values[b] for a, b, p in elements))

    def score_samples(X):
        may_be, values = np.array([X.T != 1, X.T != 0], float, order="C"), []
        for step in steps:
            values.append(step(may_be, values))
        return np.log(values[-1])

    fold_psdd(path, leaf, decision)
    return score_samples


def sparc_scorer(path):
    """The same from sparc-pc, or None where that is not installed."""
    try:
        import sparc
    except ImportError:
        return None

    def leaf(column, p):
        return sparc.CategoricalInputNode(scope_var=column, probabilities=[1 - p, p])

    def decision(elements):
        weights = np.array([p for *_, p in elements])
        products = [sparc.ProductNode(children=pair) for *pair, _ in elements]
        return sparc.SumNode(children=products, parameters=list(weights / weights.sum()))

    compiled = fold_psdd(path, leaf, decision).compile()
    return lambda X: compiled.log_likelihood(X if X.dtype.kind == "f" else X.astype(np.int32))


def deeprob_learnspn(train, test):
    from deeprob.spn.algorithms.inference import log_likelihood
    from deeprob.spn.learning.wrappers import learn_estimator
    from deeprob.spn.structure.leaf import Bernoulli

    n = train.shape[1]
    options = {"split_cols": "gvs", "learn_leaf": "binary-clt", "random_state": 0, "verbose": False}
    start = time.process_time()
    root = learn_estimator(train, [Bernoulli] * n, [[0, 1]] * n, **options)
    seconds = time.process_time() - start
    return log_likelihood(root, test).mean(), seconds


if __name__ == "__main__":
    print(*deeprob_learnspn(*(np.load(path).astype(np.float32) for path in sys.argv[1:])))
