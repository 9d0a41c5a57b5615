"""Compile the kernels ahead of their first use: ``python -m skpsdd.warm_up``.

They are cached on disk, so an image that runs this while it is built starts without a pause.
"""

import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import skpsdd
from skpsdd.circuit.circuit import weighted_of
from skpsdd.circuit.kernels.flows import odds_pass


def _with_holes(X: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)


def _bits() -> None:
    """Rules of each shape, each learner, and each query."""
    tree = [f"x{j} -> x{(j - 1) // 2}" for j in range(1, 15)]
    for rules in (tree, "exactly(3, x0..x14)"):
        constraint = skpsdd.Constraint.from_formula(rules, 15)
        X = constraint.sample(300, random_state=0)
        constraint.deduce(holes := _with_holes(X))
        for exact in (True, False):
            model = skpsdd.SamplePSDDEnsemble(n_estimators=2, constraint=rules, exact=exact)
            model.fit(holes).most_probable(holes)
            model.top(2)
            model.probability("x1 ^ x2 ^ x3", given="x4 | x5")
    tape = weighted_of(model.circuits_[0]).graph.tape
    for dtype in (np.float32, np.float64):  # As skpsdd.torch calls it.
        odds_pass(tape, np.ones((1, 15), dtype), np.empty(1), True)
    for learner in (skpsdd.LearnPSDD(), skpsdd.LearnSPN(), skpsdd.Strudel(2)):
        learner.fit(X).sample()


def _tables() -> None:
    """A fit with holes and ties, and a repair."""
    X = np.random.default_rng(0).integers(99, size=(300, 2)) @ [[1, 0, 1], [0, 1, 1]]
    density = skpsdd.TableDensity(constraint=["x0 + x1 == x2", "x0 >= 0"])
    imputer = skpsdd.CircuitImputer(density, repair=True).fit(_with_holes(X))
    imputer.transform(_with_holes(X[:9] - 1))
    imputer.estimator_.sample()
    imputer.estimator_.score(X)


def _quietly(job: Callable[[], None]) -> None:
    with warnings.catch_warnings(action="ignore"):
        job()


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(_quietly, [_bits, _tables]))
