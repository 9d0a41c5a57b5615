"""Random vtrees, biased toward the right."""

import numpy as np

from skpsdd.circuit.vtree import Vtree


def prefix_vtree(n_features: int, bias: float | None, rng: np.random.Generator) -> Vtree:
    """A vtree whose leaves are 0, 1, ... from left to right.

    Each variable counts toward the right child with the chance `bias`, but neither child is
    empty. With None, every size of the left child is equally likely.
    """

    def split(part: range) -> tuple[range, range]:
        n = len(part)
        size = rng.integers(1, n) if bias is None else min(max(rng.binomial(n, 1 - bias), 1), n - 1)
        return part[:size], part[size:]

    return Vtree._grow(range(n_features), split)


def random_vtree(n_features: int, bias: float | None, rng: np.random.Generator) -> Vtree:
    """The vtree of Geh and Mauá: a `prefix_vtree` with its leaves shuffled."""
    shape = prefix_vtree(n_features, bias, rng)
    rename = np.r_[rng.permutation(n_features), n_features : 2 * n_features - 1]
    return Vtree(rename[np.c_[shape.left, shape.right][n_features:]])
