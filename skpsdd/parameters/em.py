"""Expectation-maximisation for a mixture. Callers bring the M step of their components."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from skpsdd.circuit.queries.likelihood import posterior
from skpsdd.circuit.weighted import Mixture, WeightedGraph

# A component skips the rows for which it is less responsible, which saves most of an M step.
_NEGLIGIBLE = 1e-3
_State = TypeVar("_State")


class Fit(NamedTuple):
    """A learner's mixture, with what EM needs in order to estimate its parameters again.

    `pseudo_counts` has an array for each member, with a value for each element. Members of one
    team divide the rows among them; different teams each model all the rows.
    """

    members: Sequence[WeightedGraph]
    weights: np.ndarray
    pseudo_counts: Sequence[np.ndarray]
    teams: np.ndarray

    @classmethod
    def single(cls, member: WeightedGraph, pseudo_counts: np.ndarray) -> Self:
        return cls([member], np.ones(1), [pseudo_counts], np.zeros(1, np.int64))

    @property
    def mixture(self) -> Mixture:
        return Mixture(self.members, self.weights)


class Division(NamedTuple):
    """The result of an E step: `rows`, divided among the components."""

    rows: Any  # Rows, or anything else with `weights` and `scaled`.
    responsibilities: np.ndarray  # (n_components, n_rows)
    score: float = 0.0  # The log-likelihood of all rows.

    @property
    def totals(self) -> np.ndarray:
        return self.responsibilities @ self.rows.weights

    def part(self, component: int) -> Any:
        """The rows as that component sees them."""
        if len(self.responsibilities) == 1:
            return self.rows
        responsibilities = self.responsibilities[component]
        return self.rows.scaled(responsibilities * (responsibilities > _NEGLIGIBLE))


def expect(rows: Any, scores: np.ndarray, weights: np.ndarray) -> Division:
    """The E step, from each component's log-probability of each row."""
    total, responsibilities = posterior(scores, weights)
    return Division(rows, responsibilities, float(np.sum(total * rows.weights)))


def mixture_weights(totals: np.ndarray) -> np.ndarray:
    """The M step for the weights. One pseudo-row each keeps an empty component alive."""
    return (totals + 1) / (totals + 1).sum()


def iterate(
    step: Callable[[_State], tuple[_State, float]],
    state: _State,
    steps: Iterable,
    tol: float | None = None,
) -> tuple[_State, int]:
    """Apply `step`, which gives the next state and its score, once for each of `steps`.

    With a `tol`, stop at the first step that gains no more than that, and keep the better of the
    last two states. Also returns the number of steps.
    """
    last, n_steps = -np.inf, 0
    for _ in steps:
        following, score = step(state)
        n_steps += 1
        if tol is not None and n_steps > 1 and not score > last + tol:
            return (following if score > last else state), n_steps
        state, last = following, score
    return state, n_steps


def best_weights(
    scores: np.ndarray, counts: np.ndarray, max_iter: int, tol: float
) -> tuple[np.ndarray, int]:
    """EM for the weights of fixed components, on rows that occur `counts` times.

    The likelihoods leave log space once, and a step is then two matrix products. EM crawls here,
    so `tol` bounds all that is left to gain, not the last step.
    """
    weights, n_steps = np.full(len(scores), 1 / len(scores)), 0
    relative, counts = posterior(scores, weights)[1], counts / counts.sum()
    while n_steps < max_iter:
        growth, n_steps = relative @ (counts / (weights @ relative)), n_steps + 1
        weights = weights * growth / (weights @ growth)
        if np.log(growth.max()) < tol:  # By concavity, no weights gain more for a row than this.
            break
    return weights, n_steps
