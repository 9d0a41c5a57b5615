"""Teams of members that divide the rows among them, and the tied mixture that starts each.

A team is a mixture fitted by EM. The ensemble averages several, which differ in their start and
in the rows that they hold out.
"""

from dataclasses import dataclass

import numpy as np

from skpsdd.circuit.likelihood import posterior
from skpsdd.circuit.maxent import MaxEnt, tilted
from skpsdd.circuit.rows import Rows
from skpsdd.circuit.shrinkage import Evidence, best_strength

Sums = tuple[np.ndarray, np.ndarray]

_MAX_TIED_STEPS = 15
_MAX_PULL = 100.0
_LIGHT, _LEAST_SHARE = 0.25, 1e-3


def team_sizes(n_members: int, n_rows: float) -> list[int]:
    """More rows can feed more clusters; what is left of the members goes to averaging."""
    size = min(max(n_rows**0.25 / 1.7, 1), 1.5 * n_members**0.5)
    n_teams = max(round(n_members / size), 1)
    if 2 < n_teams < n_members:
        n_teams -= n_teams % 2  # Teams are started in parallel, and cores come in pairs.
    return [len(team) for team in np.array_split(range(n_members), n_teams)]


def column_sums(rows: Rows, shares: np.ndarray | None = None) -> Sums:
    """The weight of the ones (n_members, n_features) and of all rows (n_members, 1)."""
    weights = rows.weights[None] if shares is None else shares * rows.weights
    return rows.sums(weights.T).T, weights.sum(axis=1, keepdims=True)


def shrink(sums: Sums, prior: np.ndarray, strength: float) -> np.ndarray:
    """Column means, with `strength` pseudo-rows that have the means `prior`."""
    return (sums[0] + strength * prior) / (sums[1] + strength)


@dataclass
class Team:
    """`shares` and `held_shares` (n_members, n_rows) divide each row among the members.

    `centre` holds the smoothed column means of all training rows, and `tilts` each member's
    max-entropy model.
    """

    train: Rows
    held: Rows
    centre: np.ndarray
    tilts: np.ndarray
    shares: np.ndarray
    held_shares: np.ndarray

    def sums(self) -> tuple[Sums, Sums]:
        return column_sums(self.train, self.shares), column_sums(self.held, self.held_shares)

    def sample_of(self, member: int, rng: np.random.Generator) -> Rows:
        """A member's training rows. Light ones are drawn, and weigh more, which saves time."""
        if len(self.shares) == 1:
            return self.train
        weights = self.train.weights * self.shares[member]
        light = _LIGHT * min(self.train.weights.mean(), 1)
        kept = light * rng.random(len(weights)) < weights
        return self.train.reweighted(weights.clip(light) * kept)

    def rows_of(self, member: int, held: bool) -> Rows:
        """A member's share of the training or held-out rows, without the negligible."""
        rows, shares = (self.held, self.held_shares) if held else (self.train, self.shares)
        if len(shares) == 1:
            return rows
        return rows.reweighted(rows.weights * shares[member] * (shares[member] > _LEAST_SHARE))


def member_weights(sums: Sums) -> np.ndarray:
    return (sums[1][:, 0] + 1) / (sums[1] + 1).sum()


def start_team(
    model: MaxEnt,
    fold: tuple[Rows, Rows],
    centre: np.ndarray,
    tilt: np.ndarray,
    size: int,
    max_iter: int,
    rng: np.random.Generator,
) -> Team:
    """Cluster the rows by EM over max-entropy models, which one matrix product scores.

    Each starts from the common `tilt`, drawn toward one row. A few steps are enough, since EM
    goes on with the members' own parameters.
    """
    train, held = fold
    team = Team(train, held, centre, tilt[None], np.ones((1, len(train))), np.ones((1, len(held))))
    if size == 1:
        return team
    seeds = train.take(rng.choice(len(train), size, p=train.weights / train.total)).cells()
    team.tilts = np.array([model.fit(0.7 * centre + 0.3 * seed, tilt, 3) for seed in seeds])
    weights = np.full(size, 1 / size)
    for _ in range(min(max_iter, _MAX_TIED_STEPS)):
        constants = np.array([[tilted(model.graph, tilt)[1]] for tilt in team.tilts])
        team.shares, team.held_shares = (
            posterior(np.subtract(rows.dot(team.tilts.T).T, constants, order="C"), weights)[1]
            for rows in fold
        )
        sums, held_sums = team.sums()
        # Clusters that have not yet parted look useless, and full shrinkage would keep them so.
        pull = min(best_strength([Evidence.of_columns((sums, held_sums), centre)]), _MAX_PULL)
        means, weights = shrink(sums, centre, pull), member_weights(sums)
        team.tilts = np.array([model.fit(m, t, 1) for m, t in zip(means, team.tilts, strict=True)])
    return team
