"""The members' parameters: counts shrunk toward a prior, by EM within each team."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skpsdd.circuit.queries.likelihood import member_scores
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.parameters import em
from skpsdd.parameters.counts import Counted, element_counts, estimate
from skpsdd.parameters.maxent import MaxEnt, maxent_weights
from skpsdd.parameters.smoothing import STRONG, HeldOut, Sums, best_strength, shrink
from skpsdd.parameters.teams import Team

# The sweeps for a member's prior in one step; the next goes on from there. Rules with many
# elements get fewer, since their priors would otherwise take most of a fit.
_FEW_SWEEPS, _MANY_SWEEPS, _SWEPT_ELEMENTS = 5, 25, 500_000


class Member(NamedTuple):
    """One `place` in a team. Its `prior` is fixed weights, or a model to fit from `theta`."""

    team: int
    place: int
    weighted: WeightedGraph
    prior: MaxEnt | np.ndarray
    theta: np.ndarray

    def with_prior(self, means: np.ndarray) -> tuple["Member", np.ndarray]:
        """The member with its prior fitted to `means`, and the prior weight of each element."""
        if isinstance(self.prior, np.ndarray):
            return self, self.prior
        n_sweeps = np.clip(
            _SWEPT_ELEMENTS // len(self.prior.graph.prime), _FEW_SWEEPS, _MANY_SWEEPS
        )
        theta = self.prior.fit(means, self.theta, n_sweeps)
        return self._replace(theta=theta), maxent_weights(self.weighted.graph, theta)[0]


class _Step(NamedTuple):
    """After an M step. `counts` and `sums` take in the held-out rows, which `members` have not."""

    teams: Sequence[Team]
    members: Sequence[Member]
    counts: Sequence[np.ndarray] = ()
    sums: Sequence[Sums] = ()
    alpha: float = 0.0
    strength: float = 0.0  # With which a member's column means are drawn to its team's.


class JointEM(NamedTuple):
    """EM over all teams in step, so that their held-out rows choose the strengths together.

    An `alpha` of None is chosen near `usual`. `each(function, items)` is a map, maybe on threads.
    """

    alpha: float | None
    usual: float = STRONG
    each: Callable[[Callable, Iterable], Iterable] = map

    def fit(
        self,
        teams: Sequence[Team],
        members: Sequence[Member],
        centre: np.ndarray,
        steps: Iterable,
        tol: float,
    ) -> tuple[em.Fit, float, int]:
        """The mixture, its alpha and the number of steps. `centre` is that of all rows.

        EM stops once a step gains less than `tol` for a held-out row. The best step is then done
        again with all rows.
        """
        if len(members) == len(teams):  # Nothing is hidden.
            best, n_steps = self._maximise(teams, members), 1
        else:
            best, n_steps = em.iterate(self._step, _Step(teams, members), steps, tol)
        return self._refit(best, centre), best.alpha, n_steps

    def _step(self, last: _Step) -> tuple[_Step, float]:
        """The next step, and its mean held-out score."""
        teams = self._expect(last, "training") if last.counts else last.teams
        step = self._maximise(teams, last.members)
        teams = self._expect(step, "held")
        total = sum(team.held.rows.total for team in teams)
        return step._replace(teams=teams), sum(team.held.score for team in teams) / (total or 1)

    def _expect(self, step: _Step, side: str) -> list[Team]:
        """The teams with their "training" or "held" rows divided anew."""

        def divide(index: int) -> Team:
            team = step.teams[index]
            rows, members = getattr(team, side).rows, [m for m in step.members if m.team == index]
            scores = member_scores([member.weighted for member in members], rows)
            division = em.expect(rows, scores, em.mixture_weights(team.training.totals))
            return (
                team._replace(training=division)
                if side == "training"
                else team._replace(held=division)
            )

        return list(self.each(divide, range(len(step.teams))))

    def _maximise(self, teams: Sequence[Team], members: Sequence[Member]) -> _Step:
        sums = list(self.each(Team.sums, teams))
        pairs = list(zip(teams, sums, strict=True))
        strength = best_strength(
            HeldOut.of_columns(seen, held, team.centre)
            for team, (seen, held) in pairs
            if team.size > 1
        )
        means = [_means(both[0], team.centre, strength) for team, both in pairs]

        def count(member: Member) -> tuple[Member, Counted, HeldOut]:
            member, prior = member.with_prior(means[member.team][member.place])
            sides = teams[member.team].training, teams[member.team].held
            counts = (element_counts(member.weighted, side.part(member.place)) for side in sides)
            counted = Counted(member.weighted.graph, prior, *counts)
            return member, counted, counted.held_out()

        results: list[Any] = list(self.each(count, members))
        alpha = self.alpha or best_strength((held_out for *_, held_out in results), self.usual)

        def update(index: int) -> tuple[Member, np.ndarray]:
            member, counted, _ = results[index]
            results[index] = None  # Large members' arrays are the bulk of a fit's memory.
            weighted = estimate(counted.graph, counted.training + alpha * counted.prior)
            return member._replace(weighted=weighted), counted.training + counted.held

        members, all_counts = zip(*self.each(update, range(len(members))), strict=True)
        all_sums = [(training[0] + held[0], training[1] + held[1]) for training, held in sums]
        return _Step(teams, members, all_counts, all_sums, alpha, strength)

    def _refit(self, step: _Step, centre: np.ndarray) -> em.Fit:
        means = [_means(sums, centre, step.strength) for sums in step.sums]

        def refit(index: int) -> tuple[WeightedGraph, np.ndarray]:
            member = step.members[index]
            pseudo_counts = step.alpha * member.with_prior(means[member.team][member.place])[1]
            counts = step.counts[index] + pseudo_counts
            return estimate(member.weighted.graph, counts), pseudo_counts

        members, pseudo_counts = zip(*self.each(refit, range(len(step.members))), strict=True)
        weights = np.concatenate([em.mixture_weights(totals[:, 0]) for _, totals in step.sums])
        teams = np.array([member.team for member in step.members])
        return em.Fit(members, weights / len(step.sums), pseudo_counts, teams)


def _means(sums: Sums, centre: np.ndarray, strength: float) -> np.ndarray:
    return centre[None] if len(sums[1]) == 1 else shrink(sums, centre, strength)
