"""EM for rows with missing cells, around any learner of complete rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from skpsdd.circuit.circuit import Circuit


class Learnt(NamedTuple):
    """A mixture, with what EM needs in order to estimate its parameters again.

    `pseudo_counts` has an array for each circuit, with a value for each element. Members of one
    team share the rows among them; different teams each model all the rows.
    """

    circuits: Sequence[Circuit]
    weights: np.ndarray
    pseudo_counts: Sequence[np.ndarray]
    teams: np.ndarray

    @classmethod
    def single(cls, circuit: Circuit, pseudo_counts: np.ndarray) -> "Learnt":
        return cls([circuit], np.ones(1), [pseudo_counts], np.zeros(1, np.int64))


def learn_with_missing(learn: Callable) -> Callable:
    raise NotImplementedError
