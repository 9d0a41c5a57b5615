"""A model given evidence. Scores, samples, queries and cleaning all ask this.

Given its values, a group of ties is one more weight on each bin; see `Steps.weigh`. Where evidence
leaves tied values open, a *particle* draws them inside the evidence. Its weight is the model's
probability of those values over that of drawing them, and each takes a pass through the circuits.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from skpsdd.base.batches import batches
from skpsdd.base.floats import TINY
from skpsdd.base.noise import CommonNoise, Noise
from skpsdd.data.cells import block_size
from skpsdd.data.distinct import distinct_rows
from skpsdd.structure.network.bins import RELUCTANCE
from skpsdd.tables.domain.hidden import Phase
from skpsdd.tables.domain.regions import Regions
from skpsdd.tables.domain.rules.atoms import Tie, ties_in, violations
from skpsdd.tables.inference.drawing import draw_values
from skpsdd.tables.inference.jacobian import log_jacobian
from skpsdd.tables.inference.model import Model
from skpsdd.tables.inference.weighing import continuous, effective_size, write_weights

# Particles for one row, in each round until they are enough. The work is the same for every row,
# so that its result does not depend on the others.
_ROUNDS = (32, 128, 512, 2048)
# A tied cell's bin need not be its value's. About this share of the particles take another.
_OTHER_BINS = 0.1
# Evidence can make the model's tails matter, so particles leave the range of training more readily.
_DRAWING_LEEWAY = 0.3
# Rough weighing looks at so many particles, and skips the rest if they are worth this share.
_N_FIRST, _EVEN = 5, 0.9
_EXCEPTIONS = 0.25  # The odds of exceptions to soft ties among particles.
_RAREST = 1e-6  # The least chance that is raised all the way to those odds.


class Particles(NamedTuple):
    """Rows drawn inside regions. Only the cells that were weighed follow the weights."""

    origin: np.ndarray
    values: np.ndarray
    log_weights: np.ndarray  # Their mean is the region's probability; -inf for an invalid row.

    def take(self, rows: np.ndarray) -> "Particles":
        return Particles(*(array[rows] for array in self))

    def resampled(self, weights: np.ndarray, quantiles: np.ndarray) -> "Particles":
        """For each row of `weights`, which has equally many of them, those at `quantiles` of it."""
        totals = np.cumsum(weights, axis=1)
        places = (totals[:, None] <= quantiles[..., None] * totals[:, -1:, None]).sum(axis=2)
        chosen = self.take((places + np.arange(len(weights))[:, None] * weights.shape[1]).ravel())
        return chosen._replace(log_weights=np.zeros(len(chosen.origin)))

    def thinned(self, log_bar: float, rng: np.random.Generator) -> "Particles":
        """Fewer, of the same expected weight, and none lighter than the bar."""
        if log_bar == -np.inf:
            return self.take(self.log_weights > log_bar)
        kept = self.take(self.log_weights > log_bar + np.log1p(-rng.random(len(self.origin))))
        return kept._replace(log_weights=np.maximum(kept.log_weights, log_bar))


class Posterior:
    """Regions to condition on, with `extra` ties that hold in all of them.

    A `reluctant` model keeps to what training showed, wherever the evidence lets it. With
    `sums_out`, a group of which nothing is known is left out of the weights: its total is 1.
    The regions that are seen to be impossible are dropped, and `possible` flags the others.

    Its weights are those of the circuits alone, until particles are `completed`. In one that is
    `tilted`, a factor on each bin stands for the model's reweighting instead, which needs no draws.
    """

    def __init__(
        self,
        model: Model,
        regions: Regions,
        extra: Sequence[Tie] = (),
        reluctant: bool = False,
        sums_out: bool = False,
        tilted: bool = False,
    ) -> None:
        self.model = model
        self.domain = model.domain
        self.extra = extra = [*model.domain.added.ties, *extra]
        self.reluctant = reluctant
        ties = model.domain.ties
        self.leeway = RELUCTANCE if reluctant else ties.tuning.leeway
        self._drawing_leeway = RELUCTANCE if reluctant else _DRAWING_LEEWAY
        self.steps = ties.steps_with(extra) if extra else ties.backward_steps
        self.loose = [each for each in self.steps if not ties.is_exact(each.group)]
        narrowed = regions.copy()
        self.possible = narrowed.narrow([each.group for each in self.steps])
        self.given = regions.take(self.possible)
        self.narrowed = narrowed.take(self.possible)
        self.regions = self._as_observed()
        self.values, holes = self.narrowed.known()

        # A flag on the tied cells whose values are weighed, and on the rows that take particles.
        self.weighed = np.zeros(holes.shape, np.bool_)
        is_cut = self.regions.is_cut()
        for each in self.steps:
            is_known = ~holes[:, each.columns].any(axis=1)
            matters = is_cut[:, each.columns].any(axis=1) | (not sums_out)
            self.weighed[:, each.columns] = np.c_[is_known | (matters & (each in self.loose))]
        self.is_direct = not extra and not any(is_cut[:, each.columns].any() for each in self.loose)
        # An added rule may reject a particle by the values of any columns, which then keep them.
        rejecting = {j for rule in self.domain.added.rejecting for j in rule.columns}
        self._kept = sorted(rejecting.difference(*(each.columns for each in self.loose)))
        self.weighed[:, self._kept] |= holes[:, self._kept]
        for each in (each for each in self.loose if rejecting.intersection(each.columns)):
            self.weighed[:, each.columns] = True
        self.is_open = (self.weighed & holes).any(axis=1)

        self._plain = self.regions.drawing_weights() if reluctant else self.regions.weights()
        # Weights on the bins: the model's own where all is known, and else a guess to draw from.
        # The model moves values to meet its own ties, but only selects by the extra ones.
        self.weights = self._guess(self.narrowed if extra else self.given)
        log_factors = np.zeros(len(self))
        origin = np.arange(len(self))
        self._tilts = None
        self._write_model(
            self.weights, log_factors, origin, self.values, ~holes, np.zeros_like(holes)
        )
        self._log_totals, self.members = model.members_for(self.weights)
        if tilted and model.reweighting:
            self._tilts = model.tilts(self.chances())
            self.weights *= self._tilts
            self._log_totals = model.log_mass(self.weights, self.members)
        self._has_exceptions = self._favour_exceptions(is_cut, holes)
        self.log_masses = self._log_totals + log_factors  # A rough guess where a row is open.

    def __len__(self) -> int:
        return len(self.values)

    def _favour_exceptions(self, is_cut: np.ndarray, holes: np.ndarray) -> np.ndarray:
        """Give exceptions a share of the particles, and flag the regions in which they needed it.

        Bins do not show it when evidence leaves a soft tie only an unlikely value. Particles do,
        but at the rate of exceptions there might be none to weigh against the others.
        """
        layout = self.domain.layout
        bits = []
        matters = []
        for tree, flag in self.domain.ties.flags.items():
            tied = [j for tie in ties_in([tree]) for j in tie.columns]
            is_open = (self.weighed & holes)[:, tied].any(axis=1)
            bits.append(layout.start[flag])
            matters.append(is_open & is_cut[:, tied].any(axis=1))
        if self.is_direct or not np.any(matters):
            return np.zeros(len(self), np.bool_)
        share = _EXCEPTIONS * np.transpose(matters) / np.sum(matters, axis=0).clip(1)[:, None]
        chances = self.chances()[:, bits]
        factors = np.where(chances > 0, share / np.maximum(chances, _RAREST), 1).clip(1)
        self.weights[:, bits] *= factors
        self._log_totals = self.model.log_mass(self.weights, self.members)
        return np.asarray((factors > 1).any(axis=1))

    def _as_observed(self) -> Regions:
        """The narrowed bins, with the intervals as they were given.

        A hidden column is never observed, but follows from cells that are. Only a formula can speak
        of a phase by itself.
        """
        regions = replace(self.given.copy(), allowed=self.narrowed.allowed)
        is_point = regions.low == regions.high
        for hidden in self.domain.hidden:
            rows = is_point[:, hidden.terms[0]] | (not isinstance(hidden, Phase))
            regions.low[rows, hidden.place] = self.domain.bins[hidden.place].low[0]
            regions.high[rows, hidden.place] = self.domain.bins[hidden.place].high[-1]
        return regions

    def chances(self, rows: Any = slice(None)) -> np.ndarray:
        """Those of the bins under its `weights`."""
        return self.model.chances(self.weights[rows], self.members[rows])

    def _guess(self, regions: Regions) -> np.ndarray:
        """Weights that favour the bins inside the regions, and admit all that share their runs."""
        domain = self.domain
        weights = self._plain.copy()
        inside = regions.weights()
        for column in (column for each in self.loose for column in each.columns):
            bits = domain.layout.bits(column)
            bins = domain.bins[column]
            runs = domain.ties.runs[column]
            starts = np.searchsorted(runs, np.arange(runs[-1] + 1))
            in_run = np.logical_or.reduceat(self.regions.allowed[:, bits], starts, axis=1)[:, runs]
            shares = inside[:, bits] * in_run
            shares /= np.maximum(shares.max(axis=1, keepdims=True), TINY)
            floor = _OTHER_BINS * np.maximum(shares @ bins.seen, 1) / max(bins.seen.sum(), 1)
            weights[:, bits] = np.maximum(shares, floor[:, None]) * in_run
            if self.reluctant:
                # Where the evidence has no bin that training had, its own must not be shunned.
                is_forced = ~(self.regions.allowed[:, bits] & bins.seen).any(axis=1, keepdims=True)
                weights[:, bits] *= np.where(bins.seen | (is_forced & (shares > 0)), 1, RELUCTANCE)
        return weights

    def _write_model(
        self,
        weights: np.ndarray,
        log_factors: np.ndarray,
        origin: np.ndarray,
        values: np.ndarray,
        is_known: np.ndarray | bool,
        is_drawn: np.ndarray,
    ) -> None:
        """Put in the model's weights for the groups that are weighed, where all `values` are known.

        `is_drawn` flags the cells that a particle did not solve for.
        """
        domain = self.domain
        is_ready = self.weighed[origin] & is_known
        is_observed = self.regions.low[origin] == self.regions.high[origin]
        for columns in (backward.columns for backward in self.steps):
            if not len(rows := np.flatnonzero(is_ready[:, columns].all(axis=1))):
                continue
            cells = values[rows]
            part = weights[rows]
            forward = [each for each in domain.ties.steps if each.columns[0] in columns]
            log_factor, solved, free = write_weights(
                domain, part, cells, forward, columns, self.leeway
            )
            for column in columns if self.reluctant else ():
                part[:, domain.layout.bits(column)] *= np.where(
                    domain.bins[column].seen, 1, RELUCTANCE
                )
            weights[rows] = part
            instead = continuous(domain, cells, free & ~is_observed[rows] & ~is_drawn[rows])
            if len(some := np.flatnonzero(instead.any(axis=1))):
                rules = [tie for each in forward for tie in each.group.ties]
                rules = [tie for tie in rules if tie not in domain.ties.of_phases]
                given = [tie for tie in self.extra if tie.columns[0] in columns]
                flags = solved[some], is_observed[rows[some]], instead[some]
                log_factor[some] += log_jacobian(domain.bins, rules, given, cells[some], flags)
            log_factors[rows] += log_factor
        if self._tilts is not None:
            weights *= self._tilts[origin]

    def model_weights(self, particles: Particles) -> np.ndarray:
        """The weights on the bins that the particles' weighed cells and their regions give."""
        weights = self._plain[particles.origin]
        origin = particles.origin
        nothing = np.ones(particles.values.shape, np.bool_)
        self._write_model(weights, np.zeros(len(origin)), origin, particles.values, True, nothing)
        return self._keeping(weights, particles.values)

    def _keeping(self, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The weights, on no bins of the kept columns but those of their `values`."""
        for column in self._kept:
            part = weights[:, self.domain.layout.bits(column)]
            part *= self.domain.bins[column].codes(values[:, [column]]) == range(part.shape[1])
        return weights

    def draw(
        self, rows: np.ndarray, repeats: np.ndarray | int, noise: Noise, roughly: bool = False
    ) -> Particles:
        """`repeats` particles for each of `rows` in turn.

        Weighing costs far more than drawing. So it may be done `roughly`, for equal `repeats`:
        where the first few weigh nearly the same, the others are taken to do so too.
        """
        origin = np.repeat(rows, repeats)
        codes = self.model.drawn_bins(self.weights[rows], repeats, noise)
        leeway = self._drawing_leeway
        values, valid = draw_values(self.narrowed, origin, codes, self.steps, leeway, noise)
        valid &= ~violations(self.domain.added.rejecting, values).any(axis=1)
        log_weights = np.where(valid, self.log_masses[origin], -np.inf)
        todo = valid & self.is_open[origin]
        if roughly:
            shape = len(rows), -1
            first = todo & (np.cumsum(todo.reshape(shape), axis=1) <= _N_FIRST).ravel()
            log_weights[first] = self._weigh_distinct(origin[first], values[first])
            of_first = np.where(first, log_weights, -np.inf).reshape(shape)
            is_even = effective_size(of_first) > _EVEN * _N_FIRST
            is_even = np.repeat(is_even & ~self._has_exceptions[rows], repeats)
            means = np.repeat(logsumexp(of_first, axis=1) - np.log(_N_FIRST), repeats)
            log_weights[todo & is_even] = means[todo & is_even]
            todo &= ~first & ~is_even
        log_weights[todo] = self._weigh_distinct(origin[todo], values[todo])
        return Particles(origin, values, log_weights)

    def _weigh_distinct(self, origin: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`_weigh`, once for the particles of a region that agree in the weighed cells."""
        if not len(origin):
            return np.zeros(0)
        first, numbers = distinct_rows(np.c_[origin, np.where(self.weighed[origin], values, 0)])
        return self._weigh(origin[first], values[first])[numbers]

    def draw_directly(
        self, repeats: np.ndarray, log_bar: float, rng: np.random.Generator
    ) -> tuple[Particles, np.ndarray]:
        """If it `is_direct`: weighted rows from each region, and which are valid.

        A row that weighs less than the bar is dropped, or else raised to it, before it gets values.
        """
        domain, rows = self.domain, np.flatnonzero(repeats)
        codes = self.model.drawn_bins(self.weights[rows], repeats[rows], rng)
        drawn = Particles(np.repeat(rows, repeats[rows]), codes, self.model.log_weights(codes))
        if self.model.reweighting:
            drawn = drawn.thinned(log_bar, rng)
        steps = domain.ties.steps
        values, valid = draw_values(
            self.regions, drawn.origin, drawn.values, steps, self.leeway, rng
        )
        return drawn._replace(values=values), valid & ~violations(domain.rules, values).any(axis=1)

    def _weigh(self, origin: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The log-weights of valid particles."""
        domain = self.domain
        of_draw = self.weights[origin]
        log_weights = self._log_totals[origin]
        drawn = np.zeros(values.shape, np.bool_)
        for each in self.loose:
            rows = np.flatnonzero(self.weighed[origin, each.columns[0]])
            part = np.ones((len(rows), of_draw.shape[1]))
            box = self.narrowed.box(origin[rows])
            log_factor, _, free = write_weights(
                domain, part, values[rows], [each], each.columns, self._drawing_leeway, box
            )
            of_draw[rows] *= part
            log_weights[rows] -= log_factor
            drawn[rows] |= free
        of_model = self._plain[origin]
        self._write_model(of_model, log_weights, origin, values, True, drawn)
        of_model, of_draw = (self._keeping(weights, values) for weights in (of_model, of_draw))
        with np.errstate(invalid="ignore"):
            log_weights += self.model.log_mass(of_model, self.members[origin])
            log_weights -= self.model.log_mass(of_draw, self.members[origin])
        return np.where(np.isfinite(log_weights), log_weights, -np.inf)

    def completed(self, particles: Particles, n: int, noise: Noise) -> Particles:
        """Valid particles with all other cells drawn anew, one of `n` by the reweighting.

        Their weights are then the model's own, and -inf for a row that is no longer valid.
        """
        domain, origin = self.domain, particles.origin
        if not len(origin):
            return particles
        codes, log_means, _ = self.model.reweighted(self.model_weights(particles), n, noise)
        steps = [each for each in self.steps if not self.weighed[origin][:, each.columns].all()]
        values, valid = draw_values(self.narrowed, origin, codes, steps, self.leeway, noise)
        values = np.where(self.weighed[origin], particles.values, values)
        valid &= ~violations(domain.rules, values).any(axis=1)
        return Particles(
            origin, values, np.where(valid, particles.log_weights + log_means, -np.inf)
        )

    def rounds(
        self,
        rows: np.ndarray,
        are_enough: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator | None = None,
        roughly: bool = False,
        least: int = 0,
    ) -> Iterator[tuple[np.ndarray, Particles]]:
        """Some of `rows` at a time, with equally many particles each, until all have had theirs.

        `are_enough` judges log-weights (n_rows, n_particles). Without `rng`, noise is common.
        """
        sizes = [n for n in _ROUNDS if n >= least]
        for n in sizes:
            size = max(block_size(self.domain.layout.n_bits) // n, 1)
            left = [rows[:0]]
            for block in batches(rows, size):
                particles = self.draw(block, n, rng or CommonNoise(n), roughly and n == sizes[0])
                done = are_enough(particles.log_weights.reshape(-1, n)) | (n == _ROUNDS[-1])
                left.append(block[~done])
                if done.any():
                    yield block[done], particles.take(np.repeat(done, n))
            rows = np.concatenate(left)
