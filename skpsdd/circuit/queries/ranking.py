"""The most probable rows, best first.

A member's rows come from its max-product values. Each is the best one but for some *sidetracks*:
other elements, at places of its walk from the root. A row's successors add one after its last.
"""

import heapq
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from skpsdd.base.arrays import empty
from skpsdd.base.jit import kernel
from skpsdd.circuit.kernels.flows import log_values
from skpsdd.circuit.queries.completion import most_probable
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.weighted import Mixture, WeightedGraph
from skpsdd.data.cells import literal_weights

# A mixture's members offer rows until none that is left can rank, or they have offered this many
# for each row wanted, and this many besides. More are right more often, at a score each.
_OFFERS_PER_ROW, _MORE_OFFERS = 4, 600


def top(mixture: Mixture, cells: np.ndarray, n: int) -> np.ndarray:
    """Up to `n` distinct completions of one row of `cells`, which must have one."""
    literals = literal_weights(cells)[0].astype(np.float64)
    sources = [(_in_turn(member, literals), log_weight) for member, log_weight in mixture.terms()]
    bounds = np.full(
        len(sources), np.inf
    )  # On what each member gives a row that it has not offered.
    scores = {most_probable(mixture, cells)[0].tobytes(): np.nan}
    is_single = len(sources) == 1 and mixture.members[0].graph.deterministic
    n_left, size = _OFFERS_PER_ROW * n + _MORE_OFFERS + len(sources), n if is_single else 1
    while True:
        for number in np.flatnonzero(bounds >= bounds.max() - np.log(len(sources))).tolist():
            source, log_weight = sources[number]
            offers = list(islice(source, size))
            bounds[number] = offers[-1][0] + log_weight if len(offers) == size else -np.inf
            scores = {row.tobytes(): np.nan for _, row in offers} | scores
            n_left -= size
        if new := [key for key, score in scores.items() if np.isnan(score)]:
            scores.update(zip(new, log_likelihood(mixture, _as_rows(new)), strict=True))
        best = heapq.nlargest(n, scores, key=scores.__getitem__)
        is_full, bound = len(best) == n, np.logaddexp.reduce(bounds)
        if bound == -np.inf or (is_full and (n_left <= 0 or scores[best[-1]] >= bound - 1e-12)):
            return _as_rows(best)
        size = min(2 * size, max(n, n_left // len(sources), 1))


def _as_rows(keys: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(keys), np.int8).reshape(len(keys), -1).copy()


def _in_turn(member: WeightedGraph, literals: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Each walk through the member with its log-value, from the best down."""
    graph, tickets = member.graph, count(1)
    value = np.empty(len(graph.start) - 1)
    log_values(*graph.arrays, member.log_weight, literals, True, value)
    arrays = (*graph.arrays, member.log_weight, value)
    # A queue holds each row's best successor, which stands for its next best too.
    queue: list[tuple] = [(-value[-1], 0, np.zeros((0, 2), np.int64), None)] * bool(
        value[-1] > -np.inf
    )
    options, row = np.empty((len(graph.prime), 2), np.int64), np.empty(graph.n_features, np.int8)
    losses = np.empty(len(graph.prime))

    def push(cost: float, taken: np.ndarray, further: np.ndarray, regrets: np.ndarray) -> None:
        if len(regrets):
            siblings = cost, taken, further[1:], regrets[1:]
            entry = cost + regrets[0], next(tickets), np.r_[taken, further[:1]], siblings
            heapq.heappush(queue, entry)

    while queue:
        cost, _, taken, siblings = heapq.heappop(queue)
        n_options = _walk(*arrays, taken, row, options, losses)
        order = np.argsort(losses[:n_options], kind="stable")
        yield -cost, row.copy()
        push(cost, taken, options[order], losses[order])
        if siblings:
            push(*siblings)


@kernel
def _walk(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    log_weight: np.ndarray,
    value: np.ndarray,
    taken: np.ndarray,
    cells: np.ndarray,
    options: np.ndarray,
    losses: np.ndarray,
) -> int:
    """Fill `cells` by the best elements, but for those `taken` (n, 2): a place and an element each.

    The sidetracks after the last of those go to `options`, and what each loses to `losses`. Returns
    their number. A node is met once at most, since the circuit is decomposable.
    """
    unit, stack = 2 * len(cells), empty(len(value) + 1, np.int64)
    stack[0], depth, place, n_taken, n_options = len(value) - 1, 1, 0, 0, 0
    while depth:
        depth -= 1
        node = stack[depth]
        if node < unit:
            cells[node >> 1] = node & 1
        if node <= unit:
            continue
        chosen, best = start[node], -np.inf
        for e in range(start[node], start[node + 1]):
            if log_weight[e] + value[prime[e]] + value[sub[e]] > best:
                chosen, best = e, log_weight[e] + value[prime[e]] + value[sub[e]]
        if n_taken == len(taken):
            for e in range(start[node], start[node + 1]):
                term = log_weight[e] + value[prime[e]] + value[sub[e]]
                if e != chosen and term > -np.inf:
                    options[n_options, 0], options[n_options, 1] = place, e
                    losses[n_options], n_options = best - term, n_options + 1
        elif taken[n_taken, 0] == place:
            chosen, n_taken = taken[n_taken, 1], n_taken + 1
        stack[depth], stack[depth + 1] = sub[chosen], prime[chosen]
        depth, place = depth + 2, place + 1
    return n_options
