"""EM for rows with missing cells, around any learner of complete rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from skpsdd.circuit import completion
from skpsdd.circuit.circuit import Circuit
from skpsdd.circuit.graph import Mixture
from skpsdd.circuit.likelihood import member_scores, posterior
from skpsdd.circuit.marginals import marginals
from skpsdd.circuit.maxent import MaxEnt, fit_maxent
from skpsdd.circuit.parameters import element_counts, estimate
from skpsdd.circuit.rows import Rows
from skpsdd.logic.constraint import Constraint
from skpsdd.structure.exact import compiled

_MAX_ROUNDS = 5
_MAX_COMPLETIONS = 100_000
_LEAST_SHARE = 1e-3


class Learnt(NamedTuple):
    """A mixture, with what EM needs in order to estimate its parameters again.

    `pseudo_counts` has an array for each circuit, with a value for each element. Members of one
    team share the rows among them; different teams each model all the rows.
    """

    circuits: Sequence[Circuit]
    weights: np.ndarray
    pseudo_counts: Sequence[np.ndarray]
    teams: np.ndarray

    @classmethod
    def single(cls, circuit: Circuit, pseudo_counts: np.ndarray) -> "Learnt":
        return cls([circuit], np.ones(1), [pseudo_counts], np.zeros(1, np.int64))


def learn_with_missing(
    learn: Callable[[Rows, Constraint, np.random.Generator], Learnt],
    rows: Rows,
    constraint: Constraint,
    rng: np.random.Generator,
) -> Learnt:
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

    drawn = _draw(Mixture([_start(rows, constraint)], np.ones(1)), rows, repeats, rng)
    for round_ in range(1, n_rounds + 1):
        learnt = learn(Rows.from_cells(drawn, weights).merged(), constraint, rng)
        # One circuit can go on to its optimum at the end. A mixture would overfit on the way.
        converge = round_ == n_rounds and len(learnt.circuits) == 1
        learnt = _em(learnt, rows, 100 if converge else 2)
        if round_ < n_rounds:
            new = _draw(Mixture(learnt.circuits, learnt.weights), rows, repeats, rng)
            valid = constraint._table.allows(new)  # A relaxed circuit may break the rules.
            drawn[valid] = new[valid]
    return learnt


def _start(rows: Rows, constraint: Constraint) -> Circuit:
    """The max-entropy model of the observed cells, by a few steps of EM."""
    circuit = compiled(constraint._table)
    uniform = means = MaxEnt(circuit).uniform_means()
    for _ in range(5):
        mixture = Mixture([fit_maxent(circuit, means)], np.ones(1))
        ones = sum(block.weights @ marginals(mixture, block.cells()) for block in rows.blocks())
        means = (ones + uniform) / (rows.total + 1)
    return fit_maxent(circuit, means)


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


def _em(learnt: Learnt, rows: Rows, max_steps: int) -> Learnt:
    """Raise the posterior of the observed cells, each team by itself."""
    circuits, weights = list(learnt.circuits), learnt.weights.copy()
    for team in np.unique(learnt.teams):
        members, last = np.flatnonzero(learnt.teams == team).tolist(), np.inf
        for _ in range(max_steps if weights[members].any() else 0):
            scores = member_scores([circuits[m] for m in members], rows)
            scores, shares = posterior(scores, weights[members] / weights[members].sum())
            if abs(last - (last := np.sum(scores * rows.weights))) < 1e-7 * rows.total:
                break
            for m, share in zip(members, shares, strict=True):
                own = rows.weights * share * (share > _LEAST_SHARE)
                counts = element_counts(circuits[m], rows, own) + learnt.pseudo_counts[m]
                circuits[m] = estimate(circuits[m], counts)
            sizes = shares @ rows.weights + 1
            weights[members] = weights[members].sum() * sizes / sizes.sum()
    return learnt._replace(circuits=circuits, weights=weights)
