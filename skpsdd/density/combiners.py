"""The five ways in which Geh and Mauá (2021) weigh members that are already fitted."""

import numpy as np
from scipy.special import softmax

from skpsdd.circuit.likelihood import posterior, row_scores
from skpsdd.circuit.parameters import element_counts, estimate
from skpsdd.circuit.rows import Rows
from skpsdd.density.missing import Learnt

COMBINERS = {"uniform", "likelihood", "em", "stacking", "bmc"}
_N_STACKING_FOLDS = 5
_N_BMC_DRAWS = 1000


def combine(
    combiner: str, learnt: Learnt, rows: Rows, max_iter: int, tol: float, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """The members' weights, and the number of steps that it took."""
    n = len(learnt.circuits)
    if combiner == "uniform":
        return np.full(n, 1 / n), 1
    if combiner == "stacking" and (folds := rows.folds(_N_STACKING_FOLDS, rng)):
        counts = np.concatenate([held.weights for _, held in folds])
        return _em(_held_out_scores(learnt, folds), counts, max_iter, tol)
    scores = np.array([row_scores(circuit, rows) for circuit in learnt.circuits])
    if combiner == "likelihood":
        return softmax(scores @ rows.weights), 1
    if combiner == "bmc":
        return _bmc(scores, rows.weights, rng), 1
    return _em(scores, rows.weights, max_iter, tol)


def _held_out_scores(learnt: Learnt, folds: list[tuple[Rows, Rows]]) -> np.ndarray:
    """Each fold's scores under each member, with parameters counted on the other folds."""
    scores = []
    for circuit, pseudo_counts in zip(learnt.circuits, learnt.pseudo_counts, strict=True):
        counts = [element_counts(circuit, held) for _, held in folds]
        others = (sum(counts[:i] + counts[i + 1 :], pseudo_counts) for i in range(len(folds)))
        pairs = zip(others, folds, strict=True)
        scores.append(np.concatenate([row_scores(estimate(circuit, c), f[1]) for c, f in pairs]))
    return np.array(scores)


def _relative(scores: np.ndarray) -> np.ndarray:
    """Probabilities, each row's scaled to sum to 1 over the members, which changes no weight."""
    return posterior(scores, np.ones(len(scores)))[1]


def _em(
    scores: np.ndarray, counts: np.ndarray, max_iter: int, tol: float
) -> tuple[np.ndarray, int]:
    """The weights of greatest likelihood. EM crawls here, so `tol` bounds all that is left."""
    relative, counts = _relative(scores), counts / counts.sum()
    weights, n_steps = np.full(len(scores), 1 / len(scores)), 0
    while n_steps < max_iter:
        growth, n_steps = relative @ (counts / (weights @ relative)), n_steps + 1
        weights = weights * growth / (weights @ growth)
        if np.log(growth.max()) < tol:  # By concavity, no weights gain more for a row than this.
            break
    return weights, n_steps


def _bmc(scores: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bayesian model combination: the posterior mean of weights drawn from a flat Dirichlet."""
    draws, relative = rng.dirichlet(np.ones(len(scores)), _N_BMC_DRAWS), _relative(scores)
    blocks = (slice(first, first + 4096) for first in range(0, len(counts), 4096))
    evidence = sum(np.log(draws @ relative[:, block]) @ counts[block] for block in blocks)
    return softmax(evidence) @ draws
