"""The weighted draws of a query without data, adapted to whichever of its events are rare.

Sobol draws are precise where they are plenty, and subset simulation reaches where they are not.
Each point of the space is shared between the two by how likely the rare event is there, and
since the shares add up to one, the answer is unbiased whatever they are.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.core.distributions import to_uniforms
from skpsdd.wmi.core.evaluation import Block, Pass, Relaxation
from skpsdd.wmi.core.plan import Plan
from skpsdd.wmi.core.query import Term
from skpsdd.wmi.rare.distance import Distance
from skpsdd.wmi.rare.subsets import levels

# Sobol draws are not independent, so the standard error comes from this many independent
# replicates. More would make it steadier, and the answer less precise.
_N_REPLICATES = 8
_N_RARE_REPLICATES = 32  # Particles lose no precision by being split into more.
# An event is rare if it has a smaller share of the draws than this, or fewer than this many in a
# replicate. About there, subset simulation becomes the more precise.
RARE, FEWEST_HITS = 1 / 512, 8
# There is a particle for this many draws, but at least this many, and to bound the time of a level
# at most this many values in all.
_DRAWS_PER_PARTICLE, _FEWEST_PARTICLES, _MAX_VALUES = 8, 2048, 320_000
ENOUGH_DRAWS = 100  # With this many behind an answer, its standard error can be believed.
# A standard deviation that is over this many local spreads says nothing about a threshold.
_MISLEADING = 3.0
# With fewer draws of a replicate within the local spread, noise outweighs bias: it is widened.
_CROWDED = 2000


@dataclass
class _Stage:
    """Particles, by replicate, that take over where the chance of `terms` is above `limit`."""

    terms: list[Term]
    particles: list[np.ndarray]
    limit: float


class Draws:
    """About `n_draws` Sobol draws for `plan`, and particles for its rare events."""

    def __init__(self, plan: Plan, n_draws: int, seed: int) -> None:
        self.plan, self._seed = plan, seed
        self._n_each, self._n_replicates = -(-n_draws // _N_REPLICATES), _N_REPLICATES
        self._n_particles = n_draws // _DRAWS_PER_PARTICLE
        self._stages: list[_Stage] = []
        self._relaxation: Relaxation | None = None
        self._first = next(self._sobol())
        # The condition comes first, so that the event is only followed if it is rare within it.
        for terms in reversed(plan.query.outputs) if plan.drawn else ():
            if rare := self._rare(terms):
                if not self._stages and rare == plan.query.outputs[-1] and not plan.is_warped:
                    # The particles will carry the answer, so most Sobol draws would be wasted.
                    self._n_replicates = _N_RARE_REPLICATES
                    self._n_each = max(self._n_particles // _N_RARE_REPLICATES, 1)
                    self._first = next(self._sobol())
                limit = self._limit(rare, self._stages)
                self._stages.append(_Stage(rare, self._particles(rare), limit))

    @property
    def has_particles(self) -> bool:
        """Whether some event was rare enough for subset simulation."""
        return bool(self._stages)

    @property
    def _n_hits(self) -> int:
        """How many draws of a replicate have to meet an event that is not rare."""
        return max(int(RARE * self._first.shape[1]), FEWEST_HITS)

    def replicates(self) -> Iterator[np.ndarray]:
        """Draws as `Plan.draw` gives them. The mean of weight times value estimates a mean."""
        for index, sobol in enumerate(self._sobol()):
            yield self._mixed(sobol, index, self._stages)

    def blocks(self, draws: np.ndarray) -> Iterator[Block]:
        """Parts of `draws` that fit the cache."""
        size = 1 << max(self.plan.block_cells.bit_length() - 1, 6)
        for first in range(0, draws.shape[1], size):
            yield Block({}, None, draws[:, first : first + size])

    def relax(self, temperature: float) -> Relaxation:
        """Choose the sigmoids of a gradient, and adapt to the wider events that they make."""
        self._relaxation = Relaxation(temperature, self._spreads())
        for index, stage in enumerate(self._stages):
            stage.limit = self._limit(stage.terms, self._stages[:index])
        return self._relaxation

    def n_effective(self) -> float:
        """Kish's effective number of the draws that carry the answer; infinite if it is exact.

        Counting stops at `ENOUGH_DRAWS`.
        """
        if not self.plan.drawn:
            return np.inf
        n_carrying = 0.0
        for replicate in self.replicates():
            runs, terms = self._passes(replicate), self.plan.query.outputs[0]
            sizes = np.abs(np.hstack([run.by_draw(sum(map(run.term, terms))) for run in runs]))
            if sizes.any():
                sizes /= sizes.max()  # Their squares could underflow.
                n_carrying += sizes.sum() ** 2 / (sizes @ sizes)
            if n_carrying >= ENOUGH_DRAWS:
                break
        return n_carrying

    def _sobol(self) -> Iterator[np.ndarray]:
        n_draws = self._n_each * self._n_replicates
        return sobol_replicates(self.plan, n_draws, self._seed, self._n_replicates)

    def _passes(self, draws: np.ndarray) -> Iterator[Pass]:
        for block in self.blocks(draws):
            yield Pass(self.plan, self.plan.scope.start, block, self._relaxation)

    def _chances(self, terms: list[Term], draws: np.ndarray) -> np.ndarray:
        """By draw, the probability of the likeliest of `terms` not to be 0."""
        unweighted = np.vstack([np.ones(draws.shape[1]), draws[1:]])
        parts = [
            reduce(np.maximum, (_chance(run, term) for term in terms))
            for run in self._passes(unweighted)
        ]
        return np.concatenate(parts)

    def _rare(self, terms: list[Term]) -> list[Term]:
        """Those of `terms` that the first replicate meets too seldom."""
        draws = self._mixed(self._first, 0, self._stages)
        totals, n_hits = np.zeros((2, len(terms)))
        unweighted = np.vstack([np.ones(draws.shape[1]), draws[1:]])
        for block, run in zip(self.blocks(draws), self._passes(unweighted), strict=True):
            for index, term in enumerate(terms):
                chances = _chance(run, term)
                totals[index] += block.draws[0] @ chances
                n_hits[index] += np.count_nonzero(chances >= 0.5)
        # Integrated variables can make every draw give a small chance. That is no safer, since a
        # second way to the event may lie where no draw is.
        is_unlikely = totals / draws.shape[1] < min(self._n_hits / self._first.shape[1], 1 / 16)
        return [terms[i] for i in np.flatnonzero(is_unlikely & (n_hits < self._n_hits))]

    def _limit(self, terms: list[Term], stages: list[_Stage]) -> float:
        """The highest chance of `terms` up to which the draws after `stages` are plenty.

        They are while no one of them makes up much of their sum.
        """
        draws = self._mixed(self._first, 0, stages)
        chances = self._chances(terms, draws)
        order = np.argsort(chances)
        parts = (draws[0] * chances)[order]
        are_plenty = self._n_hits * np.maximum.accumulate(parts) <= parts.cumsum()
        return float(chances[order][are_plenty].max(initial=0))

    def _particles(self, terms: list[Term]) -> list[np.ndarray]:
        """For each replicate, the weights of its particles over their normal scores."""
        variables = self.plan.query.variables
        n_particles = max(min(self._n_particles, _MAX_VALUES // len(variables)), _FEWEST_PARTICLES)
        shape = len(variables), self._n_replicates, n_particles // self._n_replicates
        rng = np.random.default_rng([self._seed, len(self._stages) + 1])
        # The particles move in all variables. Those that the plan integrates are then dropped,
        # which replaces their draws by their exact means.
        drawn = [variables.index(name) for name in self.plan.drawn]
        parts: list[list[np.ndarray]] = [[] for _ in range(self._n_replicates)]
        for level in levels(Distance(self.plan.query, terms, rng), shape, rng):
            for index, stays in enumerate(level.stays):
                weights = np.full(stays.sum(), level.probability[index] / shape[2])
                parts[index].append(np.vstack([weights, level.scores[drawn, index][:, stays]]))
        return [np.hstack(replicate) for replicate in parts]

    def _mixed(self, sobol: np.ndarray, index: int, stages: list[_Stage]) -> np.ndarray:
        """One replicate's Sobol draws together with its particles of `stages`."""
        draws = sobol
        for stage in stages:
            scores = stage.particles[index]
            new = np.vstack([scores[0], to_uniforms(scores[1:])])
            new[0] *= 1 - self._share(stage, new)
            old_weights = draws[0] / draws.shape[1] * self._share(stage, draws)
            draws = np.hstack([draws, new[:, new[0] > 0]])
            draws[0, : len(old_weights)] = old_weights
            draws[0] *= draws.shape[1]
        return draws

    def _share(self, stage: _Stage, draws: np.ndarray) -> np.ndarray:
        """The share of each point that stays with the draws from before `stage`."""
        chances = self._chances(stage.terms, draws)
        return np.where(chances > stage.limit, stage.limit / chances, 1)

    def _spreads(self) -> dict[Node, float]:
        """For each drawn atom, the spread of its subject as seen from its threshold."""
        cuts = [(group, cut, atom) for group, cut, atom in self.plan.cuts if group.kind == "drawn"]
        weights = []
        gaps: dict[Node, list[np.ndarray]] = {atom: [] for *_, atom in cuts}
        for run in self._passes(self._mixed(self._first, 0, self._stages)) if cuts else ():
            weights.append(run.weight[0])
            for atom, (group, cut) in {atom: (group, cut) for group, cut, atom in cuts}.items():
                gap = run.value(group.subject) - run.solve(cut, atom)[0]
                gaps[atom].append(np.broadcast_to(gap, run.weight.shape)[0])
        return {atom: _spread(np.hstack(parts), np.hstack(weights)) for atom, parts in gaps.items()}


def sobol_replicates(
    plan: Plan, n_draws: int, seed: int, n_replicates: int = _N_REPLICATES
) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    for _ in range(n_replicates if plan.drawn else 1):
        yield plan.draw(-(-n_draws // n_replicates), rng)


def _chance(run: Pass, term: Term) -> np.ndarray:
    chance: Any = run.chance(term.rule) if term.rule else 1.0
    return run.by_draw(chance * (run.value(term.number) != 0))


def _spread(gaps: np.ndarray, weights: np.ndarray) -> float:
    """The standard deviation of `gaps`, or a smaller spread if their density changes faster at 0.

    It does in a tail, and in the crowded end of a skewed quantity. The local spread is twice the
    distance within which one side holds half as much weight as the lighter side has in all.
    """
    weights = weights / weights.sum()
    deviation = np.sqrt(weights @ (gaps - weights @ gaps) ** 2)
    sides = [gaps > 0, gaps < 0]
    half = min(weights[side].sum() for side in sides) / 2
    if half == 0:
        # Beyond every draw, the sigmoid must not reach back to them.
        return float(min(deviation, np.abs(gaps).min()) or deviation or 1.0)
    reaches = []
    for side in sides:
        order = np.argsort(np.abs(gaps[side]))
        place = np.searchsorted(weights[side][order].cumsum(), half)
        reaches.append(np.abs(gaps[side])[order[place]])
    local = 2 * min(reaches)
    if deviation <= _MISLEADING * local:
        return float(deviation)
    n_near = np.count_nonzero(np.abs(gaps) <= local / 2)
    return float(local * np.clip(_CROWDED / n_near, 1, _MISLEADING))
