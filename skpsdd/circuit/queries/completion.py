"""Completing rows: at random by ancestral sampling, or with their most probable values."""

import numpy as np

from skpsdd.base.noise import Noise
from skpsdd.circuit.kernels.descent import descend
from skpsdd.circuit.queries.likelihood import (
    log_likelihood,
    member_scores,
    posterior,
    require_possible,
)
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import literal_weights

_N_DRAWN_CANDIDATES = 16  # More find the best completion more often, at one pass each.
_SCORED_TOGETHER = 256
_NEGLIGIBLE = 1e-4  # Members that together are responsible for less offer no candidate.


def sample(
    mixture: Mixture,
    evidence: np.ndarray,
    rng: Noise,
    repeats: np.ndarray | int = 1,
    first_row: int = 0,
    responsibilities: np.ndarray | None = None,
) -> np.ndarray:
    """Cells with `repeats` completions of each row in turn, drawn given its evidence.

    The members' `responsibilities` (n_members, n_rows) take a pass, unless they are given.
    """
    rows = np.repeat(np.arange(len(evidence)), repeats)
    if responsibilities is None:
        responsibilities = _posterior(mixture, evidence, first_row)[1]
    quantiles, seeds = rng.random(len(rows)), rng.integers(2**63, size=len(rows))
    return _draw(mixture, literal_weights(evidence), responsibilities, rows, quantiles, seeds)


def most_probable(mixture: Mixture, evidence: np.ndarray, first_row: int = 0) -> np.ndarray:
    """The cells with the largest probability times weight: exact for one deterministic circuit.

    Anything else is NP-hard. There the candidates are each member's max-product completion and
    some draws, and the one that the whole mixture scores highest wins. The draws use the same
    seeds for every row, so that a row's result does not depend on the others.
    """
    scores, responsibilities = _posterior(mixture, evidence, first_row)
    literals = literal_weights(evidence)
    possible_zero, possible_one = literals[:, :, 0] > 0, literals[:, :, 1] > 0
    best, best_scores = possible_one.astype(np.int8), np.full(len(literals), -np.inf)
    is_open = np.asarray((possible_zero & possible_one).any(axis=1))

    waiting: list[tuple[np.ndarray, np.ndarray]] = []

    def offer(rows: np.ndarray, candidates: np.ndarray, is_last: bool = False) -> None:
        """Scoring has a fixed cost for each member, so a few candidates wait for more."""
        waiting.append((rows, candidates))
        if not is_last and sum(len(rows) for rows, _ in waiting) < _SCORED_TOGETHER:
            return
        rows, candidates = map(np.concatenate, zip(*waiting, strict=True))
        waiting.clear()
        new_scores = log_likelihood(mixture, candidates)
        if evidence.ndim == 3:
            chosen = np.where(candidates, literals[rows, :, 1], literals[rows, :, 0])
            new_scores += np.log(chosen, dtype=np.float64).sum(axis=1)
        order = np.argsort(-new_scores, kind="stable")
        first = order[np.unique(rows[order], return_index=True)[1]]
        better = first[new_scores[first] > best_scores[rows[first]]]
        best[rows[better]], best_scores[rows[better]] = candidates[better], new_scores[better]
        # A completion with half of the evidence's probability cannot be beaten.
        is_open[best_scores > scores - np.log(2)] = False

    n_members, n = len(mixture.members), _N_DRAWN_CANDIDATES
    for member, responsibility in zip(mixture.members, responsibilities, strict=True):
        rows = np.flatnonzero(is_open & (responsibility >= _NEGLIGIBLE / n_members))
        offer(rows, descend(member, literals, rows, rows[:0]))
    if n_members > 1 or not mixture.members[0].graph.deterministic:
        for draws in np.array_split(np.arange(n), 1 if len(best) * n < _SCORED_TOGETHER else n):
            rows, seeds = (
                np.repeat(np.flatnonzero(is_open), len(draws)),
                np.tile(draws, is_open.sum()),
            )
            offer(rows, _draw(mixture, literals, responsibilities, rows, (seeds + 0.5) / n, seeds))
    offer(np.zeros(0, np.int64), best[:0], is_last=True)
    return best


def _posterior(
    mixture: Mixture, evidence: np.ndarray, first_row: int
) -> tuple[np.ndarray, np.ndarray]:
    scores, responsibilities = posterior(member_scores(mixture.members, evidence), mixture.weights)
    require_possible(scores, first_row)
    return scores, responsibilities


def _draw(
    mixture: Mixture,
    literals: np.ndarray,
    responsibilities: np.ndarray,
    rows: np.ndarray,
    quantiles: np.ndarray,
    seeds: np.ndarray,
) -> np.ndarray:
    """For each of `rows`, a draw from the member at that quantile of the responsibilities."""
    result = np.empty((len(rows), literals.shape[1]), np.int8)
    bounds = np.cumsum(responsibilities, axis=0)
    bounds /= bounds[-1]
    waiting = np.ones(len(rows), np.bool_)
    for member, bound in zip(mixture.members, bounds, strict=True):
        mine = waiting & (quantiles < bound[rows])
        result[mine] = descend(member, literals, rows[mine], seeds[mine])
        waiting &= ~mine
    return result
