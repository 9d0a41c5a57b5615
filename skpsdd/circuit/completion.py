"""Completing rows: at random by ancestral sampling, or with their most probable values."""

from typing import TYPE_CHECKING

import numpy as np

from skpsdd._jit import kernel
from skpsdd.circuit.flows import log_values
from skpsdd.circuit.graph import Mixture
from skpsdd.circuit.likelihood import log_likelihood, member_scores, posterior, require_possible
from skpsdd.circuit.rows import Rows

if TYPE_CHECKING:
    from skpsdd.circuit.circuit import Circuit

_N_DRAWN_CANDIDATES = 16
_NEGLIGIBLE_SHARE = 1e-4


def sample(
    mixture: Mixture,
    cells: np.ndarray,
    rng: np.random.Generator,
    repeats: np.ndarray | int = 1,
    first_row: int = 0,
) -> np.ndarray:
    """`repeats` completions of each row in turn, drawn given its observed cells."""
    rows = np.repeat(np.arange(len(cells)), repeats)
    shares = _shares(mixture, cells, first_row)[1]
    return _draw(
        mixture, cells, shares, rows, rng.random(len(rows)), rng.integers(2**63, size=len(rows))
    )


def most_probable(mixture: Mixture, cells: np.ndarray, first_row: int = 0) -> np.ndarray:
    """The best completion of each row: exact for one deterministic circuit.

    Anything else is NP-hard. There the candidates are each member's max-product completion and
    some draws, and the one that the whole mixture scores highest wins. The draws use the same
    seeds for every row, so that a row's result does not depend on the others.
    """
    scores, shares = _shares(mixture, cells, first_row)
    best, best_scores = cells.copy(), np.full(len(cells), -np.inf)
    is_open = cells.min(axis=1) < 0

    def offer(rows: np.ndarray, candidates: np.ndarray) -> None:
        new_scores = log_likelihood(mixture, candidates)
        better = new_scores > best_scores[rows]
        best[rows[better]], best_scores[rows[better]] = candidates[better], new_scores[better]
        # A completion with half of the evidence's probability cannot be beaten.
        is_open[best_scores > scores - np.log(2)] = False

    for member in range(len(shares)):
        rows = np.flatnonzero(is_open & (shares[member] >= _NEGLIGIBLE_SHARE / len(shares)))
        offer(rows, _complete(mixture.circuits[member], cells, rows, rows[:0]))
    if len(shares) > 1 or not mixture.circuits[0].deterministic:
        for draw in range(_N_DRAWN_CANDIDATES):
            rows = np.flatnonzero(is_open)
            quantile = np.full(len(rows), (draw + 0.5) / _N_DRAWN_CANDIDATES)
            offer(rows, _draw(mixture, cells, shares, rows, quantile, np.full(len(rows), draw)))
    return best


def _shares(mixture: Mixture, cells: np.ndarray, first_row: int) -> tuple[np.ndarray, np.ndarray]:
    scores, shares = posterior(
        member_scores(mixture.circuits, Rows.from_cells(cells)), mixture.weights
    )
    require_possible(scores, first_row)
    return scores, shares


def _draw(
    mixture: Mixture,
    cells: np.ndarray,
    shares: np.ndarray,
    rows: np.ndarray,
    quantiles: np.ndarray,
    seeds: np.ndarray,
) -> np.ndarray:
    """For each of `rows`, a draw from the member at that quantile of the row's `shares`."""
    result = np.empty((len(rows), cells.shape[1]), np.int8)
    bounds = np.cumsum(shares, axis=0)
    bounds /= bounds[-1]
    waiting = np.ones(len(rows), np.bool_)
    for circuit, bound in zip(mixture.circuits, bounds, strict=True):
        mine = waiting & (quantiles < bound[rows])
        result[mine] = _complete(circuit, cells, rows[mine], seeds[mine])
        waiting &= ~mine
    return result


def _complete(
    circuit: "Circuit", cells: np.ndarray, rows: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    result = np.empty((len(rows), cells.shape[1]), np.int8)
    _descend(*circuit._graph.arrays, circuit._log_weight, cells, rows, seeds, result)
    return result


@kernel
def _descend(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    log_weight: np.ndarray,
    cells: np.ndarray,
    rows: np.ndarray,
    seeds: np.ndarray,
    result: np.ndarray,
) -> None:
    """Complete ``cells[rows[i]]`` into ``result[i]`` by choosing one element at each node.

    With `seeds`, an element is drawn in proportion to its term, from one SplitMix64 stream for
    each result. Without, the largest term is taken. No row may have probability 0.
    """
    maximize, unit = len(seeds) == 0, 2 * cells.shape[1]
    value, stack = np.empty(len(start) - 1), np.empty(len(start), np.int32)
    for i in range(len(rows)):
        if i == 0 or rows[i] != rows[i - 1]:
            log_values(start, prime, sub, log_weight, cells[rows[i]], maximize, value)
        state = np.uint64(0 if maximize else seeds[i])
        stack[0], depth = len(value) - 1, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if node < unit:
                result[i, node >> 1] = node & 1
            if node <= unit:
                continue
            chosen = start[node]
            if start[node + 1] > chosen + 1:
                state += np.uint64(0x9E3779B97F4A7C15)
                bits = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
                bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
                rest = ((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) / 2.0**53
                for e in range(start[node], start[node + 1]):
                    term = log_weight[e] + value[prime[e]] + value[sub[e]]
                    if term == -np.inf:
                        continue
                    chosen = e
                    rest -= term == value[node] if maximize else np.exp(term - value[node])
                    if rest < 0:
                        break
            stack[depth], stack[depth + 1] = sub[chosen], prime[chosen]
            depth += 2
