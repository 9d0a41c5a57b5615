"""The search for the parameters with the lowest hard loss, which is how ``exact=True`` fits.

Linear parameters are solved for, each threshold is scanned over its crossings with the rows, and
Gauss-Newton steps polish the rest. All of that runs from several starts on a sample of the rows,
and then from the best of them on all rows. Nothing is accepted unless it lowers the hard loss.
"""

from itertools import combinations
from typing import Any

import numpy as np

from skpsdd.wmi.core.evaluation import Undefined
from skpsdd.wmi.gradients.linear import Point, Profile
from skpsdd.wmi.gradients.newton import GaussNewton
from skpsdd.wmi.gradients.objective import Objective
from skpsdd.wmi.gradients.solvers import Progress, Settings, Solver, at_the_edge
from skpsdd.wmi.thresholds.scans import Scanner, improves

# Each of these trades time for a better chance of the global minimum.
_SAMPLE_ROWS = 2048
_N_RESTARTS = 12
_N_FINALISTS = 3
_SHORT_DESCENT, _LONG_DESCENT = 3, 50
_EXPLORING_TOL = 3e-4
# Pairs of a row and a trial value in one scan: while exploring, and for the final answer.
_QUICK_SCAN, _FULL_SCAN = 2**17, 2**20
# Operations on one value after which no new scan or restart begins: a few seconds' worth. On
# many rows, the final stage may instead take this many passes over them.
_MAX_WORK, _MAX_PASSES = 2**29, 400
_FEW = 6


class Search:
    """Minimises `objective`; with `convex`, one descent is known to be enough.

    Attributes
    ----------
    theta : ndarray of shape (n_parameters,)
    problem : str
        Why the search did not converge; empty if it did.
    """

    def __init__(
        self,
        objective: Objective,
        settings: Settings,
        progress: Progress,
        rng: np.random.Generator,
        convex: bool,
    ) -> None:
        self.objective, self.settings, self.progress = objective, settings, progress
        self.rng, self.convex = rng, convex
        self.theta, self.problem = objective.start, ""
        self._lowest = np.inf
        self._everything = Scanner(Profile(objective))
        # Draws multiply the cost of a row, so there are fewer rows then.
        sample = objective.sample(_SAMPLE_ROWS // min(objective.draws.shape[1], 8))
        self._sample = self._everything if sample is objective else Scanner(Profile(sample))

    def run(self) -> None:
        """Search, and leave the result in the attributes."""
        profile = self._everything.profile
        points = [profile.at(self.theta)]
        self._record(points[0])
        if not (self.objective.free & ~profile.linear).any():
            self.theta = points[0].theta
            return
        thetas = [points[0].theta]
        if not self._is_separable():
            thetas += self._descend_gradient(points[0].theta)
        if not self.convex:
            thetas += self._explore(thetas)
        best = points[0]
        for point in map(Point, *profile.over(np.array(thetas))):
            best = point if improves(point, best) else best
        best = self._finish(best)
        self.theta = self._like_the_start(best).theta
        self.progress.amend(best.loss * self.objective.unit)

    def _is_separable(self) -> bool:
        """Whether scans alone cover everything: at most two sharp thresholds that do not mix."""
        profile, thresholds = self._everything.profile, self._everything.thresholds
        others = np.flatnonzero(self.objective.free & ~profile.linear).tolist()
        return (
            len(others) <= 2
            and all(map(thresholds.is_sharp, others))
            and all(len(switch.parameters) == 1 for switch in thresholds.switches)
        )

    def _descend_gradient(self, theta: np.ndarray) -> list[np.ndarray]:
        """The result of the annealed solver, which moves any number of thresholds at once."""
        # Without sigmoids, Gauss-Newton steps finish the job, and a rough answer is enough.
        rough = not self.objective.plan.is_relaxed
        on_sample = rough and self.settings.solver == "lbfgs"
        objective = self._sample.profile.objective if on_sample else self.objective
        budget = min(self.progress.left, (self.settings.max_iter + 1) // 2)
        solver = Solver(objective, self.settings, self.progress, self.rng)
        try:
            solver.run(theta, budget, rough)
        except Undefined:  # A relaxed model can be invalid where the hard one is not.
            return []
        return [solver.theta]

    def _explore(self, thetas: list[np.ndarray]) -> list[np.ndarray]:
        """Local minima on the sample: from `thetas`, and then from the best of other starts."""
        scanner = self._sample
        scanner.allow(_MAX_WORK, 0)
        cells = _QUICK_SCAN
        origins = self._valid(scanner, thetas)
        found = [self._refine(scanner, p, cells) for p in self._best(scanner, origins)]
        if origins:
            starts = self._restarts(origins[0])
            starts += self._grids(min(found, key=_loss))
            for point in self._best(scanner, starts):
                if all(_differ(point, other) for other in found):
                    found.append(self._refine(scanner, point, cells))
        return [point.theta for point in found]

    def _valid(self, scanner: Scanner, thetas: Any) -> list[Point]:
        points = map(Point, *scanner.profile.over(np.array(thetas)))
        return [point for point in points if np.isfinite(point.loss)]

    def _best(self, scanner: Scanner, points: list[Point]) -> list[Point]:
        """The best few `points`, polished, and with only one of those that then agree."""
        chosen: list[Point] = []
        for point in sorted(points, key=_loss)[:_N_FINALISTS]:
            point = self._polish(scanner, point)
            if all(_differ(point, other) for other in chosen):
                chosen.append(point)
        return sorted(chosen, key=_loss)

    def _restarts(self, start: Point) -> list[Point]:
        """Short descents with the thresholds spread over their crossings.

        A scan holds the other nonlinear parameters, so it misses a place that needs them changed.
        """
        scanner = self._sample
        grids = scanner.grids(start.theta, _N_RESTARTS)
        if not grids or self._is_separable() or not self._may_go_on(scanner):
            return []
        # A noise scale in the wrong units would leave every descent without a gradient.
        centre = start.theta.copy()
        centre[list(grids)] = [grid[len(grid) // 2] for grid in grids.values()]
        origin = (self._valid(scanner, [centre]) or [start])[0]
        for index in scanner.nonlinear:
            if index not in grids and not scanner.is_spent:
                origin = scanner.scan(origin, index, _QUICK_SCAN)
        # Half of the restarts keep the user's own values for those other parameters.
        thetas = np.array([start.theta, origin.theta] * (_N_RESTARTS // 2))
        shuffler = np.random.default_rng(0)
        for index, grid in grids.items():
            thetas[:, index] = shuffler.permutation(np.resize(grid, len(thetas)))
        points = []
        for point in sorted(self._valid(scanner, thetas), key=_loss):
            points.append(self._polish(scanner, point, _SHORT_DESCENT))
        self._record(min([origin, *points], key=_loss))
        return points

    def _grids(self, point: Point) -> list[Point]:
        """The local minima on a grid over each pair of sharp thresholds.

        Two thresholds often pay only together, as the two ends of an interval do.
        """
        scanner, points = self._sample, []
        sharp = [index for index in scanner.nonlinear if scanner.thresholds.is_sharp(index)]
        n_pairs = len(sharp) * (len(sharp) - 1) // 2
        for pair in combinations(sharp, 2):
            if not self._may_go_on(scanner):
                break
            points += scanner.scan_pair(point, pair, 2 * _FULL_SCAN // n_pairs)
            self._record(min([point, *points], key=_loss))
        return points

    def _refine(self, scanner: Scanner, point: Point, cells: int, sharp: bool = False) -> Point:
        """Scan each parameter in turn, or only the `sharp` thresholds, until none improves."""
        indices = [i for i in scanner.nonlinear if not sharp or scanner.thresholds.is_sharp(i)]
        n_settled, turn = 0, 0
        while n_settled < len(indices) and self._may_go_on(scanner):
            before = point
            point = scanner.scan(point, indices[turn % len(indices)], cells)
            if improves(point, before):
                point = self._polish(scanner, point)
            n_settled = 1 if _differ(point, before) else n_settled + 1
            turn += 1
            self._record(point)
        return point

    def _finish(self, point: Point) -> Point:
        """Converge on all rows."""
        scanner = self._everything
        # Those passes are enough to place a few thresholds, and would be wasted on many.
        scanner.allow(_MAX_WORK, _MAX_PASSES if len(scanner.nonlinear) <= _FEW else 0)
        if not self.convex:
            point = self._refine(scanner, point, _FULL_SCAN, sharp=True)
        descent = self._descent(scanner, point, self.settings.tol)
        while descent.moving.any() and self._has_iterations() and descent.step():
            self._record(descent.point)
        if descent.refusal and not self.problem:
            self.problem = at_the_edge(descent.refusal)
        return descent.point

    def _descent(self, scanner: Scanner, point: Point, tol: float) -> GaussNewton:
        moving = self.objective.free & ~scanner.thresholds.jumps(point.theta)
        return GaussNewton(scanner.profile, point, moving, tol)

    def _polish(self, scanner: Scanner, point: Point, n_steps: int = _LONG_DESCENT) -> Point:
        descent = self._descent(scanner, point, max(self.settings.tol, _EXPLORING_TOL))
        for _ in range(n_steps):
            if scanner.is_spent or not descent.step():
                break
        return descent.point

    def _like_the_start(self, point: Point) -> Point:
        """Of equivalent fits, the one with the start's order of knots and the start's signs."""
        scanner, start = self._everything, self.objective.start
        by_columns: dict[frozenset[str], list[int]] = {}
        for index, switches in scanner.thresholds.by_parameter.items():
            names = self.objective.plan.scope.ancestors(*(switch.gap for switch in switches))
            columns = frozenset(names & self.objective.columns.keys())
            by_columns.setdefault(columns, []).append(index)
        for indices in by_columns.values():
            theta = point.theta.copy()
            theta[sorted(indices, key=start.__getitem__)] = np.sort(theta[indices])
            point = self._unless_worse(point, theta)
        for index in scanner.nonlinear:
            if point.theta[index] * start[index] < 0:
                theta = point.theta.copy()
                theta[index] *= -1
                point = self._unless_worse(point, theta)
        return point

    def _unless_worse(self, point: Point, theta: np.ndarray) -> Point:
        is_allowed = np.all((self.objective.low <= theta) & (theta <= self.objective.high))
        if is_allowed and (theta != point.theta).any():
            for other in self._valid(self._everything, [theta]):
                return point if improves(point, other) else other
        return point

    def _has_iterations(self) -> bool:
        if not self.progress.left:
            self.problem = self.progress.exhausted
        return self.progress.left > 0

    def _may_go_on(self, scanner: Scanner) -> bool:
        return not scanner.is_spent and self._has_iterations()

    def _record(self, point: Point) -> None:
        self._lowest = min(self._lowest, point.loss)
        self.progress.record(self._lowest * self.objective.unit)


def _loss(point: Point) -> float:
    return point.loss


def _differ(first: Point, second: Point) -> bool:
    """Whether two points are far enough apart in their loss to be different minima."""
    return abs(first.loss - second.loss) > 1e-5 * max(first.loss, second.loss) + 1e-18
