"""Shrinking the counts of a circuit's elements toward a prior, by a strength found in them."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from skpsdd.circuit.circuit import Circuit
from skpsdd.circuit.parameters import estimate

_STRENGTHS = 2.0 ** np.arange(-6, 13)


class Shrunk(NamedTuple):
    circuit: Circuit
    pseudo_counts: np.ndarray
    alpha: float


def shrunk(prior: Circuit, counts: np.ndarray, alpha: float | None) -> Shrunk:
    """Estimate weights with `alpha` pseudo-counts for each node, shared as `prior`'s weights are.

    None stands for the `likeliest_strength`.
    """
    weights, owner = np.exp(prior._log_weight), prior._graph.owner
    if alpha is None:
        choice = weights < 1
        alpha = likeliest_strength(counts[choice], weights[choice], owner[choice])
    return Shrunk(estimate(prior, counts + alpha * weights), alpha * weights, alpha)


def likeliest_strength(counts: np.ndarray, prior: np.ndarray, owner: np.ndarray) -> float:
    """The pseudo-counts under which `counts` are likeliest (empirical Bayes).

    The outcomes of each `owner` are taken to have probabilities drawn from a Dirichlet whose
    mean is `prior`. No rows are held out, so the result is steady on few rows.
    """
    totals, seen = np.bincount(owner, counts), counts > 1e-9
    totals, prior, counts = totals[totals > 1e-9], np.maximum(prior[seen], 1e-200), counts[seen]
    evidence = [
        (gammaln(counts + alpha * prior) - gammaln(alpha * prior)).sum()
        - (gammaln(totals + alpha) - gammaln(alpha)).sum()
        # Where the counts say little, as those of one row do, this weak preference decides.
        - np.log(alpha / 2) ** 2 / 8
        for alpha in _STRENGTHS
    ]
    return float(_STRENGTHS[np.argmax(evidence)])
