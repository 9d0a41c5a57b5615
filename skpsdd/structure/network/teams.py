"""Teams of networks, which divide the rows among them by EM."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skpsdd.circuit.queries.completion import sample
from skpsdd.circuit.queries.likelihood import member_scores, posterior
from skpsdd.circuit.weighted import Mixture, WeightedGraph
from skpsdd.parameters.em import mixture_weights
from skpsdd.structure.network.bins import RELUCTANCE, Layout, as_literals
from skpsdd.structure.network.compiling import compile_network
from skpsdd.structure.network.growing import Grower, Problem, bare_network, choose_order
from skpsdd.structure.network.halving import coarse_groups

_N_TEAMS = 3  # By default. More average away more noise, at the same cost each.
_MAX_ROWS = 200_000  # A team learns from a sample of this many distinct rows, to bound its time.
_ROWS_FOR_INFORMATION = 20_000
_N_STARTING_STEPS = 15  # Of EM with independent columns, which finds the first division.
# Members are grown once on complete rows, since a second round of EM gains next to nothing on
# held-out ones. Missing cells need more, as their first guesses know only the rules.
_N_ROUNDS_WITH_HOLES = 4
_NEGLIGIBLE = 0.05  # A member skips the rows for which it is less responsible, to save time.
_DEPTH = 3  # Halvings of a column, for its mutual information and the first division.


def team_sizes(n_members: int | None, weights: np.ndarray) -> list[int]:
    """How many members each team has. More rows can be divided more finely."""
    # Repeats count only so far, as there is little to divide among a few distinct rows.
    size = max(np.cbrt(min(weights.sum(), 20 * len(weights), _MAX_ROWS)) / 3, 1)
    if n_members is None:
        return [round(size)] * _N_TEAMS
    n_teams = max(round(n_members / size), 1)
    return [len(part) for part in np.array_split(range(n_members), n_teams)]


def rules_alone(problem: Problem, k: int = 1) -> WeightedGraph | None:
    """The circuit of columns that are independent but for the rules; None if no row obeys them."""
    order = choose_order(np.zeros(problem.related.shape), problem.related, 0)
    no_rows = np.zeros((0, len(order)), np.int16)
    return compile_network(problem, bare_network(problem, order, k), no_rows, np.zeros(0))


class _Coarse(NamedTuple):
    """Rows with a few groups of bins for each column, as a sparse one-hot matrix."""

    indicators: sparse.csr_array
    start: np.ndarray  # The first group of each column.


def learn_team(
    problem: Problem,
    start: Mixture,
    codes: np.ndarray,
    weights: np.ndarray,
    n_members: int,
    k: int,
    rng: np.random.Generator,
) -> Mixture:
    """Learn from valid rows. Their missing cells are drawn, at first from `start`."""
    if len(codes) > _MAX_ROWS:
        chosen = rng.choice(len(codes), _MAX_ROWS, replace=False)
        codes, weights = codes[chosen], weights[chosen]
    team, layout = start, problem.layout
    for _ in range(_N_ROUNDS_WITH_HOLES if (codes < 0).any() else 1):
        filled = _fill(problem, team, codes, rng)
        if team is start:
            responsibilities = _first_division(layout, filled, weights, n_members, rng)
        else:
            scores = member_scores(team.members, layout.rows(filled))
            responsibilities = posterior(scores, team.weights)[1]
        responsibilities *= responsibilities >= np.minimum(
            responsibilities.max(axis=0), _NEGLIGIBLE
        )
        parts = [
            own for own in responsibilities / responsibilities.sum(axis=0) * weights if own.any()
        ]
        team = Mixture(
            [_member(problem, filled[own > 0], own[own > 0], k, rng) for own in parts],
            mixture_weights(np.sum(parts, axis=1)),
        )
    return team


def _fill(
    problem: Problem, team: Mixture, codes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    layout, filled = problem.layout, codes.copy()
    incomplete = np.flatnonzero((codes < 0).any(axis=1))
    for block in layout.blocks(len(incomplete)):
        cells = layout.cells(codes[incomplete[block]])
        evidence = np.where(cells < 0, np.where(problem.seen, 1, RELUCTANCE), cells)
        filled[incomplete[block]] = layout.codes(sample(team, as_literals(evidence), rng))
    return filled


def _member(
    problem: Problem, codes: np.ndarray, weights: np.ndarray, k: int, rng: np.random.Generator
) -> WeightedGraph:
    some = rng.permutation(len(codes))[:_ROWS_FOR_INFORMATION]
    information = _information(_coarse(problem.layout, codes[some], weights[some]), weights[some])
    # A central column comes first. Noise makes the members of different teams differ.
    noisy = information * rng.lognormal(0, 0.1, information.shape)
    centrality = noisy.sum(axis=1) ** 2 + 1e-12
    first = int(rng.choice(len(centrality), p=centrality / centrality.sum()))
    network = bare_network(problem, choose_order(noisy, problem.related, first), k)
    Grower(problem, network, codes, weights, information, k).grow()
    member = compile_network(problem, network, codes, weights)
    assert member is not None, "the rows themselves obey the rules"
    return member


def _coarse(layout: Layout, codes: np.ndarray, weights: np.ndarray) -> _Coarse:
    places, start = np.empty(codes.shape, np.int32), [0]
    for column, size in enumerate(layout.sizes):
        counts = np.bincount(codes[:, column], weights, size)
        groups = coarse_groups(counts, layout.ordered[column], layout.has_empty[column], _DEPTH)
        places[:, column] = start[-1] + groups[codes[:, column]]
        start.append(start[-1] + groups.max() + 1)
    by_row = np.ones(places.size), places.ravel(), np.arange(len(codes) + 1) * codes.shape[1]
    return _Coarse(sparse.csr_array(by_row, (len(codes), start[-1])), np.array(start[:-1]))


def _information(coarse: _Coarse, weights: np.ndarray) -> np.ndarray:
    """The mutual information of each pair of columns, less what chance alone would give."""
    dense = coarse.indicators.astype(np.float32).toarray()
    dense *= np.sqrt(weights / weights.sum())[:, None]
    joint = np.maximum(dense.T @ dense, 1e-12, dtype=np.float64)
    terms = joint * np.log(joint / np.outer(joint.diagonal(), joint.diagonal()))
    information = np.add.reduceat(np.add.reduceat(terms, coarse.start), coarse.start, axis=1)
    freedom = np.diff(coarse.start, append=len(joint)) - 1
    information -= np.outer(freedom, freedom) / (2 * weights.sum())
    np.fill_diagonal(information, 0)
    return np.maximum(information, 0)


def _first_division(
    layout: Layout, codes: np.ndarray, weights: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """The responsibilities of `n` latent classes. Their weights stay equal, so that none dies."""
    indicators = _coarse(layout, codes, weights).indicators
    responsibilities = np.eye(n)[:, rng.integers(n, size=len(codes))]
    for _ in range(_N_STARTING_STEPS if n > 1 else 0):
        counts = responsibilities * weights
        chances = (indicators.T @ counts.T + 0.3) / (counts.sum(axis=1) + 2)
        responsibilities = posterior((indicators @ np.log(chances)).T, np.ones(n))[1]
    return responsibilities
