"""Teams of members that divide the rows among them, and the max-entropy mixture that starts each.

A team is a mixture fitted by EM. The ensemble averages several, which differ in their start and
in the rows that they hold out.
"""

from typing import NamedTuple

import numpy as np

from skpsdd.data.rows import Rows
from skpsdd.parameters import em
from skpsdd.parameters.maxent import MaxEnt, maxent_weights
from skpsdd.parameters.smoothing import HeldOut, Sums, best_strength, column_sums, shrink

_MAX_TIED_STEPS = 15  # A few are enough, since EM goes on with the members' own parameters.
# Clusters that have not yet parted look useless, and full shrinkage would keep them so.
_MAX_TIED_STRENGTH = 100.0
_LIGHT = 0.25  # Rows of less weight are drawn: more saves time, and adds noise to the structure.


def team_sizes(n_members: int, n_rows: float) -> list[int]:
    """More rows can feed more clusters; what is left of the members goes to averaging."""
    size = min(max(n_rows**0.25 / 1.7, 1), 1.5 * n_members**0.5)
    n_teams = max(round(n_members / size), 1)
    if 2 < n_teams < n_members:
        n_teams -= n_teams % 2  # Teams are started in parallel, and cores come in pairs.
    return [len(team) for team in np.array_split(range(n_members), n_teams)]


class Team(NamedTuple):
    """How the members divide the `training` and the `held` rows.

    `centre` holds the smoothed column means of all training rows, and `thetas` the natural
    parameters of each member's max-entropy model.
    """

    training: em.Division
    held: em.Division
    centre: np.ndarray
    thetas: np.ndarray

    @property
    def size(self) -> int:
        return len(self.training.responsibilities)

    def sums(self) -> tuple[Sums, Sums]:
        return column_sums(*self.training[:2]), column_sums(*self.held[:2])

    def sample_of(self, member: int, rng: np.random.Generator) -> Rows:
        """A member's training rows. Light ones are drawn, and weigh more, which saves time."""
        rows = self.training.rows
        if self.size == 1:
            return rows
        weights = rows.weights * self.training.responsibilities[member]
        light = _LIGHT * min(rows.weights.mean(), 1)
        kept = light * rng.random(len(weights)) < weights
        return rows.reweighted(weights.clip(light) * kept)


def start_team(
    model: MaxEnt,
    fold: tuple[Rows, Rows],
    centre: np.ndarray,
    theta: np.ndarray,
    size: int,
    max_iter: int,
    rng: np.random.Generator,
) -> Team:
    """Cluster the rows by EM over max-entropy models, which one matrix product scores.

    Each starts from the common `theta`, drawn toward one row.
    """
    training, held = (em.Division(rows, np.ones((1, len(rows)))) for rows in fold)
    if size == 1:
        return Team(training, held, centre, theta[None])

    def step(state: tuple[Team, np.ndarray]) -> tuple[tuple[Team, np.ndarray], float]:
        thetas, weights = state[0].thetas, state[1]
        constants = np.array([[maxent_weights(model.graph, theta)[1]] for theta in thetas])
        training, held = (
            em.expect(rows, np.subtract(rows.dot(thetas.T).T, constants, order="C"), weights)
            for rows in fold
        )
        sums = column_sums(*training[:2]), column_sums(*held[:2])
        strength = min(best_strength([HeldOut.of_columns(*sums, centre)]), _MAX_TIED_STRENGTH)
        pairs = zip(shrink(sums[0], centre, strength), thetas, strict=True)
        thetas = np.array([model.fit(means, theta, 1) for means, theta in pairs])
        team = Team(training, held, centre, thetas)
        return (team, em.mixture_weights(training.totals)), held.score

    rows = training.rows
    seeds = rows.take(rng.choice(len(rows), size, p=rows.weights / rows.total)).cells()
    thetas = np.array([model.fit(0.7 * centre + 0.3 * seed, theta, 3) for seed in seeds])
    start = Team(training, held, centre, thetas), np.full(size, 1 / size)
    return em.iterate(step, start, range(min(max_iter, _MAX_TIED_STEPS)))[0][0]
