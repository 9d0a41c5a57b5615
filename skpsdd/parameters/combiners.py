"""The five ways in which Geh and Mauá (2021) weigh members that are already fitted."""

import numpy as np
from scipy.special import softmax

from skpsdd.circuit.queries.likelihood import member_scores, posterior, row_scores
from skpsdd.data.rows import Rows
from skpsdd.parameters.counts import element_counts, estimate
from skpsdd.parameters.em import Fit, best_weights

COMBINERS = {"uniform", "likelihood", "em", "stacking", "bmc"}
_N_STACKING_FOLDS = 5  # As in the paper.
_N_BMC_DRAWS = 1000  # More give steadier weights, at a pass over the rows for each.


def combine(
    combiner: str, fit: Fit, rows: Rows, max_iter: int, tol: float, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """The members' weights, and the number of steps that it took."""
    n = len(fit.members)
    if combiner == "uniform":
        return np.full(n, 1 / n), 1
    if combiner == "stacking" and (folds := rows.folds(_N_STACKING_FOLDS, rng)):
        counts = np.concatenate([held.weights for _, held in folds])
        return best_weights(held_out_scores(fit, folds), counts, max_iter, tol)
    scores = member_scores(fit.members, rows)
    if combiner == "likelihood":
        return softmax(scores @ rows.weights), 1
    if combiner == "bmc":
        return _bmc(scores, rows.weights, rng), 1
    return best_weights(scores, rows.weights, max_iter, tol)


def held_out_scores(fit: Fit, folds: list[tuple[Rows, Rows]]) -> np.ndarray:
    """Each fold's scores under each member, with parameters counted on the other folds."""
    scores = []
    for member, pseudo_counts in zip(fit.members, fit.pseudo_counts, strict=True):
        counts, by_fold = [element_counts(member, held) for _, held in folds], []
        for i, (_, held) in enumerate(folds):
            others = sum(counts[:i] + counts[i + 1 :], pseudo_counts)
            by_fold.append(row_scores(estimate(member.graph, others), held))
        scores.append(np.concatenate(by_fold))
    return np.array(scores)


def _bmc(scores: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bayesian model combination: the posterior mean of weights drawn from a flat Dirichlet."""
    draws = rng.dirichlet(np.ones(len(scores)), _N_BMC_DRAWS)
    relative = posterior(scores, np.ones(len(scores)))[1]  # A row's scale changes no weight.
    blocks = (slice(first, first + 4096) for first in range(0, len(counts), 4096))
    evidence = sum(np.log(draws @ relative[:, block]) @ counts[block] for block in blocks)
    return softmax(evidence) @ draws
