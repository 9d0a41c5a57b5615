"""Conditioning on tied columns, by importance sampling.

Given its values, a group is one more weight on each bin; see `Steps.weigh`. Where evidence leaves
values open, a *particle* draws them inside the evidence. Its weight is the model's probability of
those values over that of drawing them, and each of the two takes one pass through the circuits.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from skpsdd.base.noise import CommonNoise, Noise
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import block_size
from skpsdd.structure.network.bins import RELUCTANCE, as_literals
from skpsdd.tables.columns.base import is_unanswered
from skpsdd.tables.queries.drawing import draw_bins, draw_values
from skpsdd.tables.rows.regions import Regions
from skpsdd.tables.rules.atoms import Tie
from skpsdd.tables.space import Space, violations
from skpsdd.tables.ties.jacobian import log_jacobian
from skpsdd.tables.ties.narrowing import Box
from skpsdd.tables.ties.steps import Steps

# Particles for one row, in each round until they are enough. The work is the same for every row,
# so that its result does not depend on the others.
_ROUNDS = (32, 128, 512, 2048)
# A tied cell's bin need not be its value's. About this share of the particles take another.
_OTHER_BINS = 0.1
# Evidence can make the model's tails matter, so particles leave the range of training more readily.
_DRAWING_LEEWAY = 0.3
# Rough weighing looks at so many particles, and skips the rest if they are worth this share.
_N_FIRST, _EVEN = 5, 0.9


class Particles(NamedTuple):
    """Rows drawn inside regions. Only the cells that were weighed follow the weights."""

    origin: np.ndarray
    values: np.ndarray
    log_weights: np.ndarray  # Their mean is the region's probability; -inf for an invalid row.

    def take(self, rows: np.ndarray) -> "Particles":
        return Particles(*(array[rows] for array in self))


class Evidence:
    """Regions to condition on, with `extra` ties that hold in all of them.

    A `reluctant` model keeps to what training showed, wherever the evidence lets it. With
    `sums_out`, a group of which nothing is known is left out of the weights: its total is 1.
    The regions that are seen to be impossible are dropped, and `possible` flags the others.
    """

    def __init__(
        self,
        mixture: Mixture,
        regions: Regions,
        extra: Sequence[Tie] = (),
        reluctant: bool = False,
        sums_out: bool = False,
    ) -> None:
        self.space = space = regions.space
        self.mixture, self.extra, self.reluctant = mixture, extra, reluctant
        self.leeway = RELUCTANCE if reluctant else space.leeway
        self._drawing_leeway = RELUCTANCE if reluctant else _DRAWING_LEEWAY
        self.steps = space.steps_with(extra) if extra else space.backward_steps
        self.loose = [each for each in self.steps if not space.is_exact(each.group)]
        self.narrowed = regions.take(slice(None))
        self.possible = self.narrowed.narrow([each.group for each in self.steps])
        self.narrowed, self.regions = self.narrowed.take(self.possible), regions.take(self.possible)
        self.given = regions.take(self.possible)
        self.regions.allowed = self.narrowed.allowed
        # A hidden column is never observed, but follows from cells that are. Only a formula can
        # speak of a phase by itself.
        is_point = self.regions.low == self.regions.high
        for tie in space.hidden:
            hidden, rows = tie.columns[-1], is_point[:, tie.columns[0]] | (tie not in space.phases)
            self.regions.low[rows, hidden] = space.bins[hidden].low[0]
            self.regions.high[rows, hidden] = space.bins[hidden].high[-1]
        self.values = self.narrowed.values()

        self.weighed = np.zeros(self.values.shape, np.bool_)
        self.is_open = np.zeros(len(self.values), np.bool_)  # Whether it takes particles.
        is_known, is_cut = ~is_unanswered(self.values), self.regions.is_cut()
        for each in self.steps:
            known, is_loose = is_known[:, each.columns].all(axis=1), each in self.loose
            weighs = known | (is_loose & (is_cut[:, each.columns].any(axis=1) | (not sums_out)))
            self.weighed[:, each.columns] = np.c_[weighs]
            self.is_open |= weighs & ~known
        self.is_direct = not extra and not any(is_cut[:, each.columns].any() for each in self.loose)

        self._plain = self.regions.drawing_weights() if reluctant else self.regions.weights()
        # Weights on the bins: the model's own where all is known, and else a guess to draw from.
        # The model moves values to meet its own ties, but only selects by the extra ones.
        self.weights = self._guess(self.narrowed if extra else self.given)
        log_factors = np.zeros(len(self))
        self._write_model(self.weights, log_factors, np.arange(len(self)), self.values, None)
        self._log_totals = self._log_likelihood(self.weights)
        self.log_masses = self._log_totals + log_factors  # A rough guess where a row is open.

    def __len__(self) -> int:
        return len(self.values)

    def _log_likelihood(self, weights: np.ndarray) -> np.ndarray:
        return log_likelihood(self.mixture, as_literals(weights)) if len(weights) else np.zeros(0)

    def _guess(self, regions: Regions) -> np.ndarray:
        """Weights that favour the bins inside the regions, and admit all that share their runs."""
        space, weights, inside = self.space, self._plain.copy(), regions.weights()
        for column in (column for each in self.loose for column in each.columns):
            bits, bins, runs = space.layout.bits(column), space.bins[column], space.runs[column]
            starts = np.searchsorted(runs, np.arange(runs[-1] + 1))
            in_run = np.logical_or.reduceat(self.regions.allowed[:, bits], starts, axis=1)[:, runs]
            shares = inside[:, bits] * in_run
            shares /= np.maximum(shares.max(axis=1, keepdims=True), 1e-300)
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
        drawn: np.ndarray | None,
    ) -> None:
        """Put in the model's weights for the groups that are weighed and have all their `values`.

        `drawn` flags the cells that a particle did not solve for.
        """
        space, observed = self.space, self.regions.low[origin] == self.regions.high[origin]
        for backward in self.steps:
            columns = backward.columns
            is_known = ~is_unanswered(values[:, columns]).any(axis=1)
            if not len(rows := np.flatnonzero(self.weighed[origin, columns[0]] & is_known)):
                continue
            cells, part = values[rows], weights[rows]
            forward = [each for each in space.steps if each.columns[0] in columns]
            log_factor, solved, free = write_weights(
                space, part, cells, forward, columns, self.leeway
            )
            if self.reluctant:
                for column in columns:
                    part[:, space.layout.bits(column)] *= np.where(
                        space.bins[column].seen, 1, RELUCTANCE
                    )
            weights[rows] = part
            instead = free & ~observed[rows] & (True if drawn is None else ~drawn[rows])
            instead = _continuous(space, cells, instead)
            if len(some := np.flatnonzero(instead.any(axis=1))):
                rules = [tie for each in forward for tie in each.group.ties]
                rules = [tie for tie in rules if tie not in space.phases]
                given = [tie for tie in self.extra if tie.columns[0] in columns]
                flags = solved[some], observed[rows[some]], instead[some]
                log_factor[some] += log_jacobian(space.bins, rules, given, cells[some], flags)
            log_factors[rows] += log_factor

    def model_weights(self, particles: Particles) -> np.ndarray:
        """The weights on the bins that the particles' weighed cells and their regions give."""
        weights, origin = self._plain[particles.origin], particles.origin
        nothing = np.ones(particles.values.shape, np.bool_)
        self._write_model(weights, np.zeros(len(origin)), origin, particles.values, nothing)
        return weights

    def draw(
        self, rows: np.ndarray, repeats: np.ndarray | int, noise: Noise, roughly: bool = False
    ) -> Particles:
        """`repeats` particles for each of `rows` in turn.

        Weighing costs far more than drawing. So it may be done `roughly`, for equal `repeats`:
        where the first few weigh nearly the same, the others are taken to do so too.
        """
        origin = np.repeat(rows, repeats)
        codes = draw_bins(self.space, self.mixture, self.weights[rows], repeats, noise)
        leeway = self._drawing_leeway
        values, valid = draw_values(self.narrowed, origin, codes, self.steps, leeway, noise)
        log_weights = np.where(valid, self.log_masses[origin], -np.inf)
        todo = valid & self.is_open[origin]
        if roughly:
            shape = len(rows), -1
            first = todo & (np.cumsum(todo.reshape(shape), axis=1) <= _N_FIRST).ravel()
            log_weights[first] = self._weigh_distinct(origin[first], values[first])
            of_first = np.where(first, log_weights, -np.inf).reshape(shape)
            is_even = np.repeat(effective_size(of_first) > _EVEN * _N_FIRST, repeats)
            means = np.repeat(logsumexp(of_first, axis=1) - np.log(_N_FIRST), repeats)
            log_weights[todo & is_even] = means[todo & is_even]
            todo &= ~first & ~is_even
        log_weights[todo] = self._weigh_distinct(origin[todo], values[todo])
        return Particles(origin, values, log_weights)

    def _weigh_distinct(self, origin: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`_weigh`, once for the particles of a region that agree in the weighed cells."""
        if not len(origin):
            return np.zeros(0)
        cells = np.where(self.weighed[origin], np.nan_to_num(values, nan=np.inf), 0)
        keys = np.ascontiguousarray(np.c_[origin, cells]).view(f"S{8 * (cells.shape[1] + 1)}")
        _, first, inverse = np.unique(keys.ravel(), return_index=True, return_inverse=True)
        return self._weigh(origin[first], values[first])[inverse]

    def draw_directly(self, repeats: np.ndarray, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
        """If it `is_direct`: rows from each region that need no weights, and which are valid."""
        space, rows = self.space, np.flatnonzero(repeats)
        codes = draw_bins(space, self.mixture, self.weights[rows], repeats[rows], noise)
        origin = np.repeat(rows, repeats[rows])
        values, valid = draw_values(self.regions, origin, codes, space.steps, self.leeway, noise)
        return values, valid & ~violations(space.rules, values).any(axis=1)

    def _weigh(self, origin: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The log-weights of valid particles."""
        space, of_draw = self.space, self.weights[origin]
        log_weights, drawn = self._log_totals[origin], np.zeros(values.shape, np.bool_)
        for each in self.loose:
            rows = np.flatnonzero(self.weighed[origin, each.columns[0]])
            part, box = np.ones((len(rows), of_draw.shape[1])), self.narrowed.box(origin[rows])
            log_factor, _, free = write_weights(
                space, part, values[rows], [each], each.columns, self._drawing_leeway, box
            )
            of_draw[rows] *= part
            log_weights[rows] -= log_factor
            drawn[rows] |= free
        of_model = self._plain[origin]
        self._write_model(of_model, log_weights, origin, values, drawn)
        with np.errstate(invalid="ignore"):
            log_weights += self._log_likelihood(of_model) - self._log_likelihood(of_draw)
        return np.where(np.isfinite(log_weights), log_weights, -np.inf)

    def completed(self, particles: Particles, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
        """The values of valid particles, with all other cells drawn anew; and which are valid."""
        space, origin = self.space, particles.origin
        if not len(origin):
            return particles.values, np.zeros(0, np.bool_)
        codes = draw_bins(space, self.mixture, self.model_weights(particles), 1, noise)
        steps = [each for each in self.steps if not self.weighed[origin, each.columns[0]].all()]
        values, valid = draw_values(self.narrowed, origin, codes, steps, self.leeway, noise)
        values = np.where(self.weighed[origin], particles.values, values)
        return values, valid & ~violations(space.rules, values).any(axis=1)

    def rounds(
        self,
        rows: np.ndarray,
        are_enough: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator | None = None,
        roughly: bool = False,
    ) -> Iterator[tuple[np.ndarray, Particles]]:
        """Some of `rows` at a time, with equally many particles each, until all have had theirs.

        `are_enough` judges log-weights (n_rows, n_particles). Without `rng`, noise is common.
        """
        for n in _ROUNDS:
            size, left = max(block_size(self.space.layout.n_bits) // n, 1), [rows[:0]]
            for block in (rows[first : first + size] for first in range(0, len(rows), size)):
                particles = self.draw(block, n, rng or CommonNoise(n), roughly and n == _ROUNDS[0])
                done = are_enough(particles.log_weights.reshape(-1, n)) | (n == _ROUNDS[-1])
                left.append(block[~done])
                if done.any():
                    yield block[done], particles.take(np.repeat(done, n))
            rows = np.concatenate(left)


def write_weights(
    space: Space,
    weights: np.ndarray,
    values: np.ndarray,
    steps: Sequence[Steps],
    columns: Sequence[int],
    leeway: float,
    within: Box | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Set the `weights` of `columns` to the probability of their `values`, given each bin.

    The greatest of a column is 1. Returns the log of the factor that this leaves out, a flag on
    the cells that `steps` solve for, and one on those that they draw.
    """
    layout, codes, log_factor = space.layout, space.codes(values), np.zeros(len(values))
    solved, free = np.zeros((2, *values.shape), np.bool_)
    tied = {column for each in steps for column in each.columns}
    switches = [switch for each in steps for switch in each.group.switches if switch >= 0]
    for column in [*(column for column in columns if column not in tied), *switches]:
        weights[:, layout.bits(column)] = codes[:, [column]] == np.arange(layout.sizes[column])
        if column < space.n_columns:
            free[:, column] = ~np.isnan(values[:, column])
            log_factor[free[:, column]] += space.bins[column].log_mass(
                values[free[:, column], column]
            )
    for each in steps:
        box = within or _unbounded(space, values, each.columns)
        for column, chances, solved[:, column], free[:, column] in each.weigh(
            values, codes, box, leeway
        ):
            largest = np.maximum(chances.max(axis=1), 1e-300)
            weights[:, layout.bits(column)] = chances / largest[:, None]
            log_factor += np.log(largest)
    return log_factor, solved, free


def _unbounded(space: Space, values: np.ndarray, columns: Sequence[int]) -> Box:
    """A box that says nothing, but for whether a value in `columns` is off its grid."""
    off_grid = np.zeros(len(values), np.bool_)
    for column in (j for j in columns if space.columns[j].scale):
        off_grid |= np.abs(space.columns[column].nearest(values[:, column]) - values[:, column]) > 0
    low = np.tile([bins.low[0] for bins in space.bins], (len(values), 1))
    high = np.tile([bins.high[-1] for bins in space.bins], (len(values), 1))
    return Box(low, high, np.zeros(low.shape, np.int8), off_grid)


def _continuous(space: Space, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Those of the flagged `cells` that have a density and no probability."""
    result = np.zeros(cells.shape, np.bool_)
    for place in np.flatnonzero(cells.any(axis=0)):
        bins, points = space.bins[place], values[cells[:, place], place]
        if not bins.column.scale:
            result[cells[:, place], place] = bins.mass(bins.codes(points), points, points) == 0
    return result


def normalised(log_weights: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 along the last axis, or are all 0."""
    weights = np.exp(log_weights - np.maximum(log_weights.max(axis=-1, keepdims=True), -1e300))
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1)


def effective_size(log_weights: np.ndarray) -> np.ndarray:
    """How many draws without weights are worth as much, along the last axis (Kish)."""
    squares = (normalised(log_weights) ** 2).sum(axis=-1)
    return np.divide(1, squares, out=np.zeros(squares.shape), where=squares > 0)
