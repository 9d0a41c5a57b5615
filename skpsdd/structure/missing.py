"""EM for rows with missing cells, around any learner of complete rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from skpsdd.circuit.from_automaton import to_graph
from skpsdd.circuit.queries import completion
from skpsdd.circuit.queries.likelihood import member_scores
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.repeats import n_completions
from skpsdd.data.rows import Rows
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters import em
from skpsdd.parameters.counts import element_counts, estimate
from skpsdd.parameters.flags import learnt_rates, seen_rates
from skpsdd.parameters.maxent import MaxEnt
from skpsdd.structure.network.chained import Columns, completions, preferences

# More rounds find more of the dependence that missing cells hide, each at the cost of a draft.
_MAX_ROUNDS, _STILL_HIDDEN = 7, 0.02
# Exact steps of EM take the noise of the draws out of a mixture. Each visits every element for
# every row, so members with many elements for each column get fewer.
_N_STEPS, _LARGE = 3, 50
_MAX_STEPS = 100
Learner = Callable[[Rows, RuleSet, np.random.Generator], em.Fit]


def learn_with_missing(
    draft: Learner,
    parts: Sequence[Learner],
    rows: Rows,
    counted: Rows,
    rules: RuleSet,
    rng: np.random.Generator,
) -> em.Fit:
    """Rounds that each learn from the last one's completions, improve by exact EM, and draw anew.

    The first rounds learn a `draft`, and the last ones the `parts` of the result. So each part
    sees other completions, as in multiple imputation. A round leaves hidden about the fraction of
    the dependence that lies in pairs with a missing cell, which sets their number.

    The weights of `rows` choose the structure, and those of `counted`, which are the same rows,
    the parameters. They differ in a draw from the posterior.
    """
    repeats = n_completions(rows.n_observations())
    weights = np.repeat(rows.weights / repeats, repeats)
    grains = None if rows.grains is None else np.repeat(rows.grains, repeats)
    hidden = sum((block.cells() < 0).mean(axis=1) @ block.weights for block in rows.blocks())
    unseen = 1 - (1 - hidden / rows.total) ** 2
    most = _MAX_ROUNDS if len(parts) > 1 else _MAX_ROUNDS - 2  # Such drafts are full models.
    n_drafts = next((n for n in range(most) if unseen ** (n + 1) < _STILL_HIDDEN), most - 1)

    learners = [draft] * n_drafts + list(parts)
    fits = []
    drawn = _first_completions(rows, counted, repeats, rules, rng)
    for round_, learn in enumerate(learners, 1):
        completed = replace(Rows.from_cells(drawn, weights), grains=grains)
        fit = learn(completed.merged(), rules, rng)
        is_large = fit.members[0].graph.n_elements > _LARGE * rows.n_features
        n_steps = 1 if is_large else _N_STEPS
        if round_ == len(learners) and len(parts) == len(fit.members) == 1:
            n_steps = _MAX_STEPS  # One circuit can go on to its optimum. A mixture would overfit.
        elif is_large and len(parts) > 1 and round_ > n_drafts and counted is rows:
            n_steps = 0  # Averaging the parts takes the noise out instead.
        fit = refit(fit, counted, n_steps)
        if round_ > n_drafts:
            fits.append(fit)
        if round_ < len(learners):
            new = _draw(fit.mixture, rows, repeats, rng)
            valid = rules.allows(new)  # A relaxed circuit may break the rules.
            drawn[valid] = new[valid]
    return _averaged(fits)


def _averaged(fits: Sequence[em.Fit]) -> em.Fit:
    """One mixture in which the teams of all `fits` weigh the same."""
    n_teams = np.array([fit.teams.max() + 1 for fit in fits])
    weights = [fit.weights * n / n_teams.sum() for fit, n in zip(fits, n_teams, strict=True)]
    teams = [fit.teams + n_teams[:i].sum() for i, fit in enumerate(fits)]
    members = [member for fit in fits for member in fit.members]
    pseudo_counts = [counts for fit in fits for counts in fit.pseudo_counts]
    return em.Fit(members, np.concatenate(weights), pseudo_counts, np.concatenate(teams))


def _first_completions(
    rows: Rows, counted: Rows, repeats: np.ndarray, rules: RuleSet, rng: np.random.Generator
) -> np.ndarray:
    """Valid cells with `repeats` completions of each row, by chained trees.

    EM forgets its start slowly where a column is mostly hidden, so that start must have no bias.
    """
    columns = Columns.of_bits(rows.n_features)
    cells = np.repeat(rows.cells(), repeats, axis=0)
    weights, counts = (
        np.repeat(totals / repeats, repeats) for totals in (rows.weights, counted.weights)
    )
    valid = cache(lambda: _max_entropy(rows, rules))
    if rules.n_flags:  # A flag is seen mostly where it is 1, which would mislead the trees.
        cells[:, -rules.n_flags :] = _draw(valid(), rows, repeats, rng)[:, -rules.n_flags :]
    drawn = completions(columns, cells.astype(np.int16), weights, counts, 1, rng)[0]
    drawn = drawn.astype(np.int8)
    layout = columns.layout
    if len(broken := np.flatnonzero(~rules.allows(drawn))):
        for block in layout.batches(broken):
            literals = preferences(layout, cells[block], [drawn[block]]).reshape(len(block), -1, 2)
            drawn[block] = completion.sample(valid(), literals, rng)
    return drawn


def _max_entropy(rows: Rows, rules: RuleSet) -> Mixture:
    """The max-entropy model of the observed cells, by a few steps of EM."""
    automaton = rules.automaton()
    assert automaton is not None
    model = MaxEnt(to_graph(automaton), rules.n_flags)
    uniform = means = model.uniform_means(seen_rates(rows, rules.n_flags))
    for _ in range(5):
        mixture = Mixture.of(model.distribution(model.fit(means)))
        ones = sum(block.weights @ marginals(mixture, block.cells()) for block in rows.blocks())
        means = (ones + uniform) / (rows.total + 1)
        means[model.flags] = learnt_rates(mixture, rows, rules.n_flags)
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


def refit(fit: em.Fit, rows: Rows, max_steps: int) -> em.Fit:
    """Raise the posterior of the observed cells, each team by itself."""

    def step(fit: em.Fit) -> tuple[em.Fit, float]:
        members = list(fit.members)
        weights = fit.weights.copy()
        score = 0.0
        for team in np.unique(fit.teams[weights > 0]):
            in_team = np.flatnonzero(fit.teams == team).tolist()
            scores = member_scores([members[m] for m in in_team], rows)
            division = em.expect(rows, scores, weights[in_team] / weights[in_team].sum())
            for place, m in enumerate(in_team):
                has_prior = fit.pseudo_counts[m] > 0
                log_prior = fit.pseudo_counts[m][has_prior] @ members[m].log_weight[has_prior]
                score += log_prior / rows.total
                counts = element_counts(members[m], division.part(place)) + fit.pseudo_counts[m]
                members[m] = estimate(members[m].graph, counts)
            weights[in_team] = weights[in_team].sum() * em.mixture_weights(division.totals)
            score += division.score / rows.total
        return fit._replace(members=members, weights=weights), score

    return em.iterate(step, fit, range(max_steps), 1e-7)[0]
