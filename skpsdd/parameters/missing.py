"""EM for rows with missing cells, around any learner of complete rows."""

from collections.abc import Callable

import numpy as np

from skpsdd.circuit.from_automaton import to_graph
from skpsdd.circuit.queries import completion
from skpsdd.circuit.queries.likelihood import member_scores
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.rows import Rows
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters import em
from skpsdd.parameters.counts import element_counts, estimate
from skpsdd.parameters.maxent import MaxEnt

_MAX_ROUNDS = 5
_MAX_COMPLETIONS = 100_000


def learn_with_missing(
    learn: Callable[[Rows, RuleSet, np.random.Generator], em.Fit],
    rows: Rows,
    rules: RuleSet,
    rng: np.random.Generator,
) -> em.Fit:
    """Alternate two steps: `learn` from drawn completions, then exact EM on what it built.

    A round leaves about the share of the dependence that lies in pairs with a missing cell still
    to be found, which sets the number of rounds.
    """
    units = rows.units()
    repeats = np.ceil(units * min(_MAX_COMPLETIONS / units.sum(), 1)).astype(np.int64)
    weights = np.repeat(rows.weights / repeats, repeats)
    hidden = sum((block.cells() < 0).mean(axis=1) @ block.weights for block in rows.blocks())
    unseen = 1 - (1 - hidden / rows.total) ** 2
    n_rounds = next((n for n in range(1, _MAX_ROUNDS) if unseen**n < 0.02), _MAX_ROUNDS)

    drawn = _draw(_start(rows, rules), rows, repeats, rng)
    for round_ in range(1, n_rounds + 1):
        fit = learn(Rows.from_cells(drawn, weights).merged(), rules, rng)
        # One circuit can go on to its optimum at the end. A mixture would overfit on the way.
        converge = round_ == n_rounds and len(fit.members) == 1
        fit = _em(fit, rows, 100 if converge else 2)
        if round_ < n_rounds:
            new = _draw(fit.mixture, rows, repeats, rng)
            valid = rules.allows(new)  # A relaxed circuit may break the rules.
            drawn[valid] = new[valid]
    return fit


def _start(rows: Rows, rules: RuleSet) -> Mixture:
    """The max-entropy model of the observed cells, by a few steps of EM."""
    automaton = rules.automaton()
    assert automaton is not None
    model = MaxEnt(to_graph(automaton))
    uniform = means = model.uniform_means()
    for _ in range(5):
        mixture = Mixture.of(model.distribution(model.fit(means)))
        ones = sum(block.weights @ marginals(mixture, block.cells()) for block in rows.blocks())
        means = (ones + uniform) / (rows.total + 1)
    return Mixture.of(model.distribution(model.fit(means)))


def _draw(
    mixture: Mixture, rows: Rows, repeats: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Cells with `repeats` completions of each row."""
    drawn = np.repeat(rows.cells(), repeats, axis=0)
    incomplete = np.flatnonzero(rows.missing.any(axis=1))
    blocks = np.array_split(incomplete, -(-len(incomplete) // 2048))
    drawn[(drawn < 0).any(axis=1)] = np.concatenate(
        [completion.sample(mixture, rows.take(b).cells(), rng, repeats[b]) for b in blocks]
    )
    return drawn


def _em(fit: em.Fit, rows: Rows, max_steps: int) -> em.Fit:
    """Raise the posterior of the observed cells, each team by itself."""

    def step(fit: em.Fit) -> tuple[em.Fit, float]:
        members, weights, score = list(fit.members), fit.weights.copy(), 0.0
        for team in np.unique(fit.teams[weights > 0]):
            own = np.flatnonzero(fit.teams == team).tolist()
            scores = member_scores([members[m] for m in own], rows)
            division = em.expect(rows, scores, weights[own] / weights[own].sum())
            for place, m in enumerate(own):
                counts = element_counts(members[m], division.part(place)) + fit.pseudo_counts[m]
                members[m] = estimate(members[m].graph, counts)
            weights[own] = weights[own].sum() * em.mixture_weights(division.totals)
            score += division.score / rows.total
        return fit._replace(members=members, weights=weights), score

    return em.iterate(step, fit, range(max_steps), 1e-7)[0]
