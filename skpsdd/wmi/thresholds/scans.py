"""Trying many values of one parameter, or of two, with the linear ones solved for at each."""

import math

import numpy as np
from scipy import ndimage

from skpsdd.wmi.gradients.linear import Point, Profile
from skpsdd.wmi.thresholds.switches import Thresholds

# Trial values in one scan. More find narrower minima, and cost a pass over the rows each.
_FEWEST_TRIALS, _MOST_TRIALS, _SMOOTH_TRIALS = 48, 2048, 24
_N_ZOOMS = 3  # How many local minima of a coarse scan are looked at closely.
# Multiples of a parameter that is no threshold: every order of magnitude, in case its start is in
# the wrong units, and finer steps nearby, for the narrow minima of a frequency.
_ORDERS = 10.0 ** np.arange(-10, 11)
_FACTORS = np.concatenate([_ORDERS, -_ORDERS, np.geomspace(1 / 4, 4, 24)])


def improves(point: Point, other: Point) -> bool:
    """Whether `point` has a lower loss than `other`, by more than rounding."""
    return bool(point.loss < other.loss * (1 - 1e-10) - 1e-20)


class Scanner:
    """Scans of one profile, and a count of the work that it has done.

    Attributes
    ----------
    nonlinear : list of int
        The parameters that can be scanned.
    """

    def __init__(self, profile: Profile) -> None:
        self.profile, self.objective = profile, profile.objective
        self.thresholds = Thresholds(self.objective)
        self.nonlinear: list[int] = np.flatnonzero(self.objective.free & ~profile.linear).tolist()
        self._cells = len(self.objective.rows) * self.objective.draws.shape[1]
        self._limit = math.inf

    def allow(self, n_operations: int, n_passes: int) -> None:
        """Grant this much more work: operations on one value, or passes if that is more."""
        plan = self.objective.plan
        # On few rows a pass costs what its calls do, which is about 500 values each.
        per_pass = (self._cells + 500) * plan.size * 2 ** len(plan.enumerated)
        self._limit = self.profile.n_evaluations + max(n_operations / per_pass, n_passes)

    @property
    def is_spent(self) -> bool:
        return self.profile.n_evaluations >= self._limit

    def grids(self, theta: np.ndarray, size: int) -> dict[int, np.ndarray]:
        """Up to `size` quantiles of the crossings of each threshold, away from their ends."""
        grids = {}
        for index in self.nonlinear:
            if len(values := self._between_crossings(index, theta)):
                shares = (np.arange(size) + 0.5) / size
                grids[index] = np.unique(values[(shares * len(values)).astype(int)])
        return grids

    def scan(self, point: Point, index: int, cells: int) -> Point:
        """The best value of one parameter, from about `cells` pairs of a row and a trial."""
        crossings = self.thresholds.crossings(index, point.theta)
        if not len(crossings):
            return self._choose(point, index, self._multiples(index, point.theta))
        values = self._within_bounds(index, (crossings[1:] + crossings[:-1]) / 2)
        if not self.thresholds.is_sharp(index):
            values = np.concatenate([crossings[:1], values, crossings[-1:]])
            return self._choose(point, index, values[_spread_out(values, _SMOOTH_TRIALS)])

        n_trials = int(np.clip(cells // self._cells, _FEWEST_TRIALS, _MOST_TRIALS))
        jumps = self.thresholds.jumps(point.theta)[index]
        if not jumps:
            # A kink's best place may be on a row, or anywhere between two.
            parts = int(np.clip(n_trials // len(crossings), 2, 16))
            places = np.arange((len(crossings) - 1) * parts + 1) / parts
            values = np.interp(places, np.arange(len(crossings)), crossings)
            values = self._within_bounds(index, values)
        if len(values):
            best, is_flat = self._zoom(point, index, values, n_trials)
            # Anywhere in a gap between rows is as good for a step, and its middle is safest.
            is_no_better = jumps and not is_flat and not improves(point, best)
            point = best if is_no_better or improves(best, point) else point
        # It may be best to have every row on one side, which `fit` then reports.
        reach = np.ptp(crossings) or 1.0
        ends = [crossings[0] - reach, crossings[-1] + reach]
        return self._choose(point, index, np.clip(ends, *self._bounds(index)))

    def scan_pair(self, point: Point, pair: tuple[int, int], cells: int) -> list[Point]:
        """The lowest local minima on a grid over two thresholds."""
        side = int(np.clip(math.isqrt(cells // self._cells), 8, 100))
        axes = [self._between_crossings(index, point.theta) for index in pair]
        if not all(map(len, axes)):
            return []
        axes = [values[_spread_out(values, side)] for values in axes]
        grid = np.meshgrid(*axes, indexing="ij")
        thetas = np.tile(point.theta, (grid[0].size, 1))
        thetas[:, pair] = np.stack(grid, axis=-1).reshape(-1, 2)
        thetas, losses = self.profile.over(thetas)
        minima = _local_minima(losses.reshape(grid[0].shape))
        # Knots that can trade places give each minimum twice.
        _, first = np.unique(losses[minima].astype(np.float32), return_index=True)
        return [Point(thetas[i], losses[i]) for i in minima[first[: 2 * _N_ZOOMS]]]

    def _zoom(self, point: Point, index: int, values: np.ndarray, size: int) -> tuple[Point, bool]:
        """The best of the sorted `values`, and whether all gave one loss.

        If there are more than `size`, some are tried, and then more around the best of those.
        """
        present = min(np.searchsorted(values, point.theta[index]), len(values) - 1)
        tried: dict[int, Point] = {}
        wanted = {*_spread_out(values, size).tolist(), int(present)}
        while new := sorted(wanted - tried.keys()):
            tried.update(zip(new, self._try(point, index, values[new]), strict=True))
            places = sorted(tried)
            losses = np.array([tried[place].loss for place in places])
            for i in _local_minima(losses)[:_N_ZOOMS]:
                first, last = places[max(i - 1, 0)], places[min(i + 1, len(places) - 1)]
                wanted.update(np.linspace(first, last, max(size // 16, 7)).astype(int).tolist())
        best, worst = (tried[places[i]] for i in (losses.argmin(), losses.argmax()))
        return best, not improves(best, worst)

    def _try(self, point: Point, index: int, values: np.ndarray) -> list[Point]:
        thetas = np.tile(point.theta, (len(values), 1))
        thetas[:, index] = values
        return list(map(Point, *self.profile.over(thetas)))

    def _choose(self, point: Point, index: int, values: np.ndarray) -> Point:
        """The best of `point` and its variants with `values`; the earlier one among equals."""
        values = self._within_bounds(index, values)
        for other in self._try(point, index, values) if len(values) else ():
            point = other if improves(other, point) else point
        return point

    def _multiples(self, index: int, theta: np.ndarray) -> np.ndarray:
        low, high = self._bounds(index)
        values = (self.objective.start[index] or theta[index]) * _FACTORS
        if np.isfinite(high - low):
            values = np.concatenate([values, np.linspace(low, high, 9)])
        values = np.unique(values)
        # Where the sign makes no difference, the one that it has comes first and so stays.
        return values[::-1] if theta[index] > 0 else values

    def _between_crossings(self, index: int, theta: np.ndarray) -> np.ndarray:
        crossings = self.thresholds.crossings(index, theta)
        return self._within_bounds(index, (crossings[1:] + crossings[:-1]) / 2)

    def _bounds(self, index: int) -> tuple[float, float]:
        return self.objective.low[index], self.objective.high[index]

    def _within_bounds(self, index: int, values: np.ndarray) -> np.ndarray:
        low, high = self._bounds(index)
        return values[(low <= values) & (values <= high)]


def _spread_out(values: np.ndarray, size: int) -> np.ndarray:
    """The places of at most `size` sorted values.

    Most are quantiles. Those would skip the sparse tail of a skewed column, and a few outlying
    rows at either end, so some are evenly spaced in value and some are the outermost.
    """
    if len(values) <= size:
        return np.arange(len(values))
    quantiles = np.linspace(0, len(values) - 1, size * 5 // 8).astype(int)
    even = np.searchsorted(values, np.linspace(values[0], values[-1], size // 4, endpoint=False))
    outermost = np.arange(size // 16)
    return np.unique(np.concatenate([quantiles, even, outermost, len(values) - 1 - outermost]))


def _local_minima(losses: np.ndarray) -> np.ndarray:
    """The flat indices of the finite entries that no neighbour is below, lowest first."""
    lowest_near = ndimage.minimum_filter(losses, size=3, mode="nearest")
    places = np.flatnonzero((losses == lowest_near) & np.isfinite(losses))
    return places[np.argsort(losses.ravel()[places], kind="stable")]
