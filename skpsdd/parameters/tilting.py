"""The distribution nearest to a mixture in which some columns have given means."""

import numpy as np
from scipy.special import logit

from skpsdd.circuit.queries.conditioning import normalised
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture

_TOLERANCE = 0.02  # In the log-odds of a mean.
_N_TURNS = 5  # For each column. Means that exclude each other never settle.


def tilted(mixture: Mixture, columns: np.ndarray, means: np.ndarray) -> Mixture:
    """By a weight on each of the `columns`, of which the worst is set right in turn."""
    literals = np.ones((mixture.members[0].graph.n_features, 2))
    for _ in range(_N_TURNS * len(columns)):
        found = marginals(mixture, literals[None])[0, columns]
        errors = np.nan_to_num(logit(means) - logit(found), posinf=0, neginf=0)
        worst = np.abs(errors).argmax()
        if abs(errors[worst]) < _TOLERANCE:
            break
        literals[columns[worst], 1] *= np.exp(errors[worst])
        literals[columns[worst]] /= literals[columns[worst]].max()
    return mixture if (literals == 1).all() else normalised(mixture, literals)


def column_means(mixture: Mixture) -> np.ndarray:
    return marginals(mixture, np.ones((1, mixture.members[0].graph.n_features, 2)))[0]
