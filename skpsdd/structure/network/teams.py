"""Teams of networks, which divide the rows among them by EM."""

from collections.abc import Callable
from itertools import cycle
from typing import NamedTuple

import numpy as np

from skpsdd.circuit.queries.completion import sample
from skpsdd.circuit.queries.likelihood import log_likelihood, member_scores
from skpsdd.circuit.weighted import Mixture, WeightedGraph
from skpsdd.data.distinct import distinct_rows
from skpsdd.data.repeats import n_completions
from skpsdd.parameters import em
from skpsdd.parameters.tilting import column_means, tilted
from skpsdd.structure.network.bins import RELUCTANCE, Layout, as_literals
from skpsdd.structure.network.chained import Columns, completions, preferences
from skpsdd.structure.network.compiling import compile_network
from skpsdd.structure.network.conditions import ALWAYS
from skpsdd.structure.network.growing import Grower, Problem, bare_network, choose_order
from skpsdd.structure.network.information import ENOUGH_ROWS, Coarse, mutual_information

_N_TEAMS = 3  # By default. More average away more noise, at the same cost each.
_MAX_ROWS = 200_000  # A team learns from a sample of this many distinct rows, to bound its time.
_CUBE_ROOT_PER_MEMBER = 3  # Of the number of rows. Less makes members more local, and noisier.
_MAX_REPEATS = (
    20  # Of a row, in a team's size: there is little to divide among a few distinct rows.
)
_HELD_OUT, _LEAST_HELD_OUT, _MOST_HELD_OUT = 0.1, 50, 500  # A share of the rows, and numbers.
# In nats for each row, judged on so many. Classes that gain less only leave each tree fewer rows.
_LEAST_GAIN, _N_JUDGED = 0.15, 5_000
_N_WEIGHING_STEPS = 200
# The power of its odds against one team, that the member with all rows weighs. It is then one of
# several where it is as good, since its samples are less sharp, and prevails where it is better.
_DECISIVENESS = 3
_ORDER_NOISE = 0.1  # On the log of the information. More varies the members, and worsens each.
_GROUP_PRIOR, _COLUMN_PRIOR = 0.3, 2.0  # Pseudo-rows in a latent class, for a group and in all.
_LEAVING_A_FLAG = 1e-12  # A completion would rather change several cells, but not to unseen bins.
_FORCED = 0.002  # A bin that no row had may have so much more than its prior by smoothing alone.
_EXCEPTIONS_PRIOR = 0.1  # Pseudo-rows of a member that break each soft rule.
_N_STARTING_STEPS = 15  # Of EM with independent columns, which finds the first division.
_NEGLIGIBLE = 0.05  # A member skips the rows for which it is less responsible, to save time.
# Shrinkage trades noise for bias. Pooling several imputations averages the noise away and keeps the
# bias, so their fits shrink less. More emphasis would also narrow the spread of the draws.
_STRUCTURE_EMPHASIS, _COUNT_EMPHASIS = 2.0, 6.0


class BinnedRows(NamedTuple):
    """Valid rows as bins. `weights` choose the structure, and `counts` give the probabilities.

    The two differ in a draw from the posterior. Its noise would pass for dependence.
    """

    codes: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    repeats: np.ndarray  # The observations that each row stands for. No split divides one.

    def merged(self) -> "BinnedRows":
        """The distinct rows that have any weight, in a fixed order."""
        rows = BinnedRows(*(array[self.weights > 0] for array in self))
        distinct = distinct_rows(rows.codes)
        return BinnedRows(rows.codes[distinct.first], *map(distinct.totals, rows[1:]))

    def at_most(self, n_rows: int, rng: np.random.Generator) -> "BinnedRows":
        if len(self.codes) <= n_rows:
            return self
        chosen = rng.choice(len(self.codes), n_rows, replace=False)
        return BinnedRows(*(array[chosen] for array in self))

    def divided(self, rng: np.random.Generator) -> tuple["BinnedRows", "BinnedRows"]:
        """The rows to learn from, and those to hold out. Repeats of a row go their own ways."""
        n_copies = np.clip(np.rint(self.repeats), 1, 1e15).astype(np.int64)
        held = rng.binomial(n_copies, min(_HELD_OUT, _MOST_HELD_OUT / n_copies.sum())) / n_copies
        return self.scaled(1 - held), self.scaled(held)

    def emphasised(self) -> "BinnedRows":
        """The rows as they count in a fit for multiple imputation, which shrinks less."""
        weights = _STRUCTURE_EMPHASIS * self.weights
        counts = _COUNT_EMPHASIS * self.counts
        return BinnedRows(self.codes, weights, counts, _STRUCTURE_EMPHASIS * self.repeats)

    def scaled(self, factors: np.ndarray) -> "BinnedRows":
        """The rows that have a positive factor, with their weights and counts times that."""
        kept = factors > 0
        return BinnedRows(self.codes[kept], *((totals * factors)[kept] for totals in self[1:]))


def team_sizes(
    n_members: int | None, layout: Layout, rows: BinnedRows, rng: np.random.Generator
) -> list[int]:
    """How many members each team has. More rows can be divided more finely.

    The last team has one member. It sees all rows, and so finds what is true of a few of them.
    """
    n_rows = min(rows.weights.sum(), _MAX_REPEATS * len(rows.weights), _MAX_ROWS)
    size = max(np.cbrt(n_rows) / _CUBE_ROOT_PER_MEMBER, 1)
    if n_members is None:
        pays = size > 1.5 and _gain_of_dividing(layout, rows, round(size), rng) >= _LEAST_GAIN
        return [*[round(size) if pays else 1] * _N_TEAMS, 1]
    n_teams = max(round((n_members - 1) / size), 1)
    return [*(len(part) for part in np.array_split(range(n_members - 1), n_teams) if len(part)), 1]


def _gain_of_dividing(layout: Layout, rows: BinnedRows, n: int, rng: np.random.Generator) -> float:
    """What `n` latent classes gain over one, in nats for each row, less what chance would."""
    rows = rows.at_most(_N_JUDGED, rng)
    many, one = (_latent_classes(layout, rows, size, rng).score for size in (n, 1))
    n_groups = Coarse.of(layout, rows.codes, rows.weights).sizes - 1
    return float((many - one - (n - 1) * n_groups.sum() / 2) / rows.weights.sum() - np.log(n))


def learn_teams(
    problem: Problem,
    completed: list[BinnedRows],
    sizes: list[int],
    k: int,
    rng: np.random.Generator,
    run: Callable[[list[tuple]], list[Mixture]],
) -> Mixture:
    """The mixture of all teams. `run` calls `learn_team` with each tuple of arguments.

    The first team and the last, which is one member, are weighed on rows that neither has seen.
    The others take after the first.
    """
    parts = [rows for rows, _ in zip(cycle(completed), sizes)]
    shares = np.ones(len(sizes))
    held_out = None
    if sizes[0] > 1 and parts[0].weights.sum() >= _LEAST_HELD_OUT / _HELD_OUT:
        parts[0], held_out = parts[0].divided(rng)
        parts[-1] = parts[0]
    seeds = rng.spawn(len(sizes))
    teams = run(
        [(problem, *each, k, seed) for *each, seed in zip(parts, sizes, seeds, strict=True)]
    )
    if held_out:
        cells = problem.layout.cells(held_out.codes)
        scores = np.array([log_likelihood(team, cells) for team in (teams[0], teams[-1])])
        found = em.best_weights(scores, held_out.weights, _N_WEIGHING_STEPS, 1e-4)[0]
        divided, whole = em.mixture_weights(found * held_out.weights.sum())
        shares[-1] = (whole / divided) ** _DECISIVENESS
    weights = np.concatenate(
        [share * team.weights for share, team in zip(shares, teams, strict=True)]
    )
    return Mixture([member for team in teams for member in team.members], weights / weights.sum())


def rules_alone(problem: Problem, k: int = 1) -> WeightedGraph | None:
    """The circuit of columns that are independent but for the rules; None if no row obeys them."""
    problem = problem._replace(lookups={})
    order = choose_order(np.zeros(problem.related.shape), problem, 0)
    no_rows = np.zeros((0, len(order)), np.int16)
    return compile_network(problem, bare_network(problem, order, k), no_rows, np.zeros(0))


def complete_rows(problem: Problem, rows: BinnedRows, rng: np.random.Generator) -> list[BinnedRows]:
    """What the teams learn from, in turn: `rows`, or a few valid completions of them."""
    if rows.codes.min() >= 0:
        return [rows]
    rows = rows.at_most(_MAX_ROWS, rng)
    repeats = n_completions(rows.repeats)
    codes = np.repeat(rows.codes, repeats, axis=0)
    weights, counts, parts = (np.repeat(totals / repeats, repeats) for totals in rows[1:])
    seen_bins = np.where(problem.seen, 1, RELUCTANCE)
    columns = Columns(problem.layout, problem.prior * seen_bins, problem.centres, problem.related)
    drawn = completions(columns, codes, weights, counts, _N_TEAMS, rng)
    if problem.rules != ALWAYS:
        drawn = _made_valid(problem, seen_bins, codes, drawn, rng)
    return [BinnedRows(completion, weights, counts, parts).merged() for completion in drawn]


def _made_valid(
    problem: Problem,
    seen_bins: np.ndarray,
    codes: np.ndarray,
    drawn: list[np.ndarray],
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """The completions `drawn` of `codes`, changed as far as the rules demand."""
    layout = problem.layout
    circuit = rules_alone(problem)
    assert circuit is not None, "the rows themselves obey the rules"
    support = Mixture.of(circuit)
    incomplete = np.flatnonzero((codes < 0).any(axis=1))
    result = [completion.copy() for completion in drawn]
    for first, completion in enumerate(result):
        scores = member_scores([circuit], layout.rows(completion[incomplete]))[0]
        broken = incomplete[scores == -np.inf]
        for rows in layout.batches(broken):
            in_turn = [other[rows] for other in drawn[first:] + drawn[:first]]
            evidence = preferences(layout, codes[rows], in_turn) * seen_bins
            for flag in problem.flags:  # Else a clash with its columns would make an exception.
                bits = layout.bits(flag)
                is_drawn = np.arange(layout.sizes[flag]) == completion[rows, flag][:, None]
                evidence[:, bits] *= np.where(is_drawn, 1, _LEAVING_A_FLAG)
            completion[rows] = layout.codes(sample(support, as_literals(evidence), rng))
    return result


def learn_team(
    problem: Problem, rows: BinnedRows, n_members: int, k: int, rng: np.random.Generator
) -> Mixture:
    """Divide complete rows among members, and grow each on its part.

    That is one step of EM. A second gains next to nothing on held-out rows.
    """
    problem = problem if k > 1 else problem._replace(lookups={})
    rows = rows.at_most(_MAX_ROWS, rng)
    responsibilities = _latent_classes(problem.layout, rows, n_members, rng).responsibilities
    responsibilities *= responsibilities >= np.minimum(responsibilities.max(axis=0), _NEGLIGIBLE)
    division = em.Division(
        rows, responsibilities[responsibilities.any(axis=1)] / responsibilities.sum(axis=0)
    )
    parts = [division.part(member) for member in range(len(division.responsibilities))]
    totals = np.array([part.counts.sum() for part in parts])
    members = [_member(problem, part, k, n_members == 1, rng) for part in parts]
    return Mixture(members, em.mixture_weights(totals))


def _member(
    problem: Problem, rows: BinnedRows, k: int, is_alone: bool, rng: np.random.Generator
) -> WeightedGraph:
    some = rng.permutation(len(rows.codes))[:ENOUGH_ROWS]
    coarse = Coarse.of(problem.layout, rows.codes[some], rows.weights[some])
    information = mutual_information(coarse, coarse, rows.weights[some])
    np.fill_diagonal(information, 0)
    # A central column comes first. Noise makes the members of different teams differ.
    noisy = information * rng.lognormal(0, _ORDER_NOISE, information.shape)
    centrality = (noisy.sum(axis=1) ** 2 + 1e-12) * ~problem.follows
    first = int(rng.choice(len(centrality), p=centrality / centrality.sum()))
    network = bare_network(problem, choose_order(noisy, problem, first), k)
    Grower(problem, network, *rows[:3], information, k, is_alone).grow()
    member = compile_network(problem, network, rows.codes, rows.counts)
    assert member is not None, "the rows themselves obey the rules"
    return member if problem.rules == ALWAYS else _unbent(problem, rows, member)


def _unbent(problem: Problem, rows: BinnedRows, member: WeightedGraph) -> WeightedGraph:
    """The member, without the probability that its rules force where the rows have none.

    A tree does not look ahead, and so may leave a later column nothing but a bin that no row had,
    or a soft rule nothing but an exception.
    """
    means = column_means(Mixture.of(member))
    wanted = problem.prior.copy()
    is_bent = ~problem.seen & (means > _FORCED + wanted)
    for flag in problem.flags:
        exception = problem.layout.start[flag]
        n_exceptions = rows.counts @ (rows.codes[:, flag] == 0) + _EXCEPTIONS_PRIOR
        wanted[exception] = n_exceptions / (rows.counts.sum() + 1)
        is_bent[exception] = True
    return tilted(Mixture.of(member), np.flatnonzero(is_bent), wanted[is_bent]).members[0]


def _latent_classes(
    layout: Layout, rows: BinnedRows, n: int, rng: np.random.Generator
) -> em.Division:
    """EM for `n` classes of independent columns. Their weights stay equal, so that none dies."""
    indicators = Coarse.of(layout, rows.codes, rows.weights).indicators

    def step(last: em.Division) -> tuple[em.Division, float]:
        counts = indicators.T @ (last.responsibilities * rows.weights).T
        chances = (counts + _GROUP_PRIOR) / (last.totals + _COLUMN_PRIOR)
        division = em.expect(rows, (indicators @ np.log(chances)).T, np.ones(n))
        return division, division.score

    start = em.Division(rows, np.eye(n)[:, rng.integers(n, size=len(rows.codes))])
    return em.iterate(step, start, range(_N_STARTING_STEPS if n > 1 else 1))[0]
