"""The members' parameters: counts shrunk toward a prior, by EM within each team."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skpsdd.circuit.circuit import Circuit
from skpsdd.circuit.likelihood import posterior, row_scores
from skpsdd.circuit.maxent import MaxEnt, tilted
from skpsdd.circuit.parameters import element_counts, estimate, laplace
from skpsdd.circuit.shrinkage import Evidence, best_strength
from skpsdd.density.missing import Learnt
from skpsdd.density.teams import Team, member_weights, shrink

_N_SWEEPS = 25


class Member(NamedTuple):
    """One `place` in a team. `model` fits its max-entropy prior; None means Laplace's."""

    team: int
    place: int
    circuit: Circuit
    model: MaxEnt | None
    tilt: np.ndarray

    def with_prior(self, means: np.ndarray) -> tuple["Member", np.ndarray]:
        """The member with its tilt fitted to `means`, and the prior weight of each element."""
        if self.model is None:
            return self, laplace(self.circuit, 1.0)
        tilt = self.model.fit(means, self.tilt, _N_SWEEPS)
        return self._replace(tilt=tilt), tilted(self.circuit._graph, tilt)[0]


@dataclass(frozen=True)
class _Step:
    """One M step. `counts` and `sums` take in the held-out rows, which the members have not."""

    members: list[Member]
    counts: list[np.ndarray]
    sums: list[tuple[np.ndarray, np.ndarray]]
    weights: list[np.ndarray]
    alpha: float
    pull: float


class JointEM:
    """EM over all teams in step, so that their held-out rows choose the strengths together.

    `each(function, items)` is a map, which may run on threads.
    """

    def __init__(
        self,
        teams: Sequence[Team],
        alpha: float | None,
        each: Callable[[Callable, Iterable], list],
    ) -> None:
        self.teams, self.fixed_alpha, self.each = [replace(team) for team in teams], alpha, each

    def fit(
        self, members: list[Member], centre: np.ndarray, steps: Iterable, tol: float
    ) -> tuple[Learnt, float, int]:
        """The mixture, its alpha and the number of steps. `centre` is that of all rows.

        EM stops once a step gains less than `tol` for a held-out row. The best step is then done
        again with all rows.
        """
        best: _Step | None = None
        best_score, n_steps = -np.inf, 0
        for _ in steps:
            if best is not None:
                self._expect(members, best.weights, held=False)
            step, n_steps = self._maximise(members), n_steps + 1
            members = step.members
            is_alone = len(members) == len(self.teams)
            score = 0.0 if is_alone else self._expect(members, step.weights, held=True)
            gain = score - best_score
            if best is None or gain > 0:
                best, best_score = step, score
            if is_alone or not gain > tol:
                break
        assert best is not None
        return self._refit(best, centre), best.alpha, n_steps

    def _expect(self, members: list[Member], weights: list[np.ndarray], held: bool) -> float:
        """Divide the training or held-out rows anew, and return their mean score."""
        rows = [team.held if held else team.train for team in self.teams]

        def divide(index: int) -> float:
            own = [row_scores(m.circuit, rows[index]) for m in members if m.team == index]
            scores, shares = posterior(np.array(own), weights[index])
            setattr(self.teams[index], "held_shares" if held else "shares", shares)
            return np.sum(scores * rows[index].weights)

        total = sum(part.total for part in rows)
        return sum(self.each(divide, range(len(rows)))) / total if total else 0.0

    def _maximise(self, members: list[Member]) -> _Step:
        sums = self.each(Team.sums, self.teams)
        pairs = list(zip(self.teams, sums, strict=True))
        clustered = [(team, both) for team, both in pairs if len(team.shares) > 1]
        pull = best_strength(Evidence.of_columns(both, team.centre) for team, both in clustered)
        means = [self._means(both[0], team.centre, pull) for team, both in pairs]

        def count(member: Member) -> tuple:
            member, prior = member.with_prior(means[member.team][member.place])
            parts = (self.teams[member.team].rows_of(member.place, side) for side in (False, True))
            counts, held = (element_counts(member.circuit, rows) for rows in parts)
            evidence = Evidence(counts, member.circuit._graph.node_sums(counts), prior, held)
            return member, counts, prior, counts + held, evidence.informative()

        counted = self.each(count, members)
        alpha = self.fixed_alpha or best_strength(parts[-1] for parts in counted)

        def update(parts: tuple) -> Member:
            member, counts, prior = parts[:3]
            return member._replace(circuit=estimate(member.circuit, counts + alpha * prior))

        all_sums = [(train[0] + held[0], train[1] + held[1]) for train, held in sums]
        weights = [member_weights(train) for train, _ in sums]
        all_counts = [parts[3] for parts in counted]
        return _Step(self.each(update, counted), all_counts, all_sums, weights, alpha, pull)

    @staticmethod
    def _means(sums: tuple[np.ndarray, np.ndarray], centre: np.ndarray, pull: float) -> np.ndarray:
        return centre[None] if len(sums[1]) == 1 else shrink(sums, centre, pull)

    def _refit(self, step: _Step, centre: np.ndarray) -> Learnt:
        means = [self._means(sums, centre, step.pull) for sums in step.sums]

        def refit(index: int) -> tuple[Circuit, np.ndarray]:
            member = step.members[index]
            pseudo_counts = step.alpha * member.with_prior(means[member.team][member.place])[1]
            return estimate(member.circuit, step.counts[index] + pseudo_counts), pseudo_counts

        circuits, pseudo_counts = zip(*self.each(refit, range(len(step.members))), strict=True)
        weights = np.concatenate([member_weights(sums) for sums in step.sums]) / len(step.sums)
        return Learnt(circuits, weights, pseudo_counts, np.array([m.team for m in step.members]))
