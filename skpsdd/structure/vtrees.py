"""Random vtrees, biased toward the right."""

import numpy as np

from skpsdd.circuit.vtree import Vtree, grow


def random_vtree(n_features: int, bias: float | None, rng: np.random.Generator) -> Vtree:
    """The vtree of Geh and Mauá, over shuffled columns.

    Each column counts toward the right child with the chance `bias`, but neither child is
    empty. With None, every size of the left child is equally likely.
    """

    def split(part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n = len(part)
        size = rng.integers(1, n) if bias is None else min(max(rng.binomial(n, 1 - bias), 1), n - 1)
        return part[:size], part[size:]

    return grow(rng.permutation(n_features), split)
