"""Random numbers that are the same for every row, so that no row's estimate depends on others."""

from typing import Any

import numpy as np
from scipy.stats import qmc


class CommonNoise:
    """A stand-in for a generator, which repeats its numbers after every `n`.

    Uniform numbers are stratified: each of `n` equal parts of the unit interval has one.
    """

    def __init__(self, n: int) -> None:
        self._n = n
        self._rng = np.random.default_rng(n)
        self._hypercube = qmc.LatinHypercube(1, seed=n)

    def random(self, size: int) -> np.ndarray:
        return np.resize(self._hypercube.random(self._n), size)

    def integers(self, high: int, size: Any) -> np.ndarray:
        return np.resize(self._rng.integers(high, size=self._n), size)


Noise = np.random.Generator | CommonNoise
