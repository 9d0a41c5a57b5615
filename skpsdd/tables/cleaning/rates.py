"""How often each cause makes the cells of each column wrong, by EM."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_N_PASSES, _N_STEPS = 2, 6  # Over the circuits; and of EM after each, with the contexts held.
# A column's rates shrink to those of the whole table as if from so many cells, and those to the
# first guess. Without that, a model's own faults pass for errors, and the rates run away.
_OF_TABLE, _OF_GUESS = 500, 500
_MOST = 0.2


def fit_rates(
    blocks: Sequence[Any], first: np.ndarray, is_doubted: np.ndarray, n_columns: int
) -> np.ndarray:
    """The rates (n_columns, n_causes), from blocks like `CellErrors` and a `first` guess.

    One cell is no evidence that a doubted cause occurs: it would vouch for its own rate.
    """
    rates = np.tile(first, (n_columns, 1))
    for _ in range(_N_PASSES):
        for block in blocks:
            block.look(rates)
        for _ in range(_N_STEPS):
            found, possible = np.sum([block.causes(rates) for block in blocks], axis=0)
            in_table = np.maximum(found.sum(axis=0) - is_doubted, 0)
            pooled = (in_table + _OF_GUESS * first) / (possible.sum(axis=0) + _OF_GUESS)
            in_columns = np.maximum(found - is_doubted, 0)
            rates = np.minimum((in_columns + _OF_TABLE * pooled) / (possible + _OF_TABLE), _MOST)
    return rates
