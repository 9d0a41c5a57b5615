"""Following the gradient of an objective while its temperature falls."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from tqdm import tqdm

from skpsdd.wmi.core.evaluation import Undefined
from skpsdd.wmi.gradients.objective import Objective

# The first temperature, and the factor between stages. A hotter start feels thresholds from
# further away, and smaller factors lose a minimum less often; both add stages.
_HOTTEST = 0.5
_COOLING = 3.0
_ROUGH_TOL = 1e-3  # Every stage but the last only has to bring the next one near its minimum.
_N_SHORT_RUNS, _SHORT_RUN = 8, 3  # See `Solver._approach`.
_BATCHES_PER_ITERATION = 64  # Enough for an iteration's movement to stand out from its noise.


class Settings(NamedTuple):
    """The estimator's arguments of the same names."""

    solver: str
    temperature: float
    max_iter: int
    tol: float
    batch_size: int
    learning_rate: float
    verbose: int


class Progress:
    """The loss after each iteration of a fit, which a progress bar shows."""

    def __init__(self, max_iter: int, bar: tqdm) -> None:
        self.losses: list[float] = []
        self.exhausted = f"it used all max_iter={max_iter} iterations. Raise max_iter or tol."
        self._max_iter, self._bar = max_iter, bar

    @property
    def left(self) -> int:
        """How many iterations remain."""
        return self._max_iter - len(self.losses)

    def record(self, loss: float) -> None:
        """End an iteration."""
        self.losses.append(float(loss))
        self._bar.set_postfix(loss=self.losses[-1], refresh=False)
        self._bar.update()

    def amend(self, loss: float) -> None:
        """Correct the loss of the last iteration."""
        self.losses[-1] = float(loss)


class Solver:
    """Works on the free parameters, each measured in its natural step.

    Attributes
    ----------
    theta : ndarray of shape (n_parameters,)
    problem : str
        Why the last stage did not converge; empty if it did.
    """

    def __init__(
        self, objective: Objective, settings: Settings, progress: Progress, rng: np.random.Generator
    ) -> None:
        self.objective, self.settings, self.progress, self.rng = objective, settings, progress, rng
        self.theta, self.problem = objective.start, ""
        self.limits: np.ndarray
        self._cumulative = objective.weights.cumsum()[:-1]

    def run(self, start: np.ndarray, n_iterations: int, rough: bool = False) -> None:
        """Anneal from `start`, and leave the result in the attributes."""
        self.theta, final = start, self.settings.temperature
        reserved = self.progress.left - n_iterations
        warm: list[float] = []
        if self.objective.plan.is_relaxed and final < _HOTTEST:
            n_warm = math.ceil(math.log(_HOTTEST / final, _COOLING))
            warm = np.geomspace(_HOTTEST, final, n_warm, endpoint=False).tolist()
        # The approach takes two shares, each warm stage one, and the last stage what is left.
        if share := n_iterations // (len(warm) + 3):
            if self.objective.plan.groups:
                self._approach(warm[0] if warm else final, share)
            for temperature in warm:
                self._rescale(temperature)
                self._descend(share, rough=True)
        self._rescale(final)
        # Steps measured at a poor start make a poor test of convergence: measure them again.
        while budget := self.progress.left - reserved:
            steps = self.steps
            self._descend(budget, rough)
            self._rescale(None)
            if self.progress.left - reserved == budget or np.all(self.steps <= 10 * steps):
                break

    def _approach(self, temperature: float, budget: int) -> None:
        """Leave the start with care: a cut thrown out of its data has no gradient to return by."""
        if not self.objective.classify:
            # While a step has the wrong height, the loss falls by pushing it out of the data.
            self._rescale(temperature, hold_cuts=True)
            if self.free.any():
                self._descend(budget, rough=True)
        if self.settings.solver == "sgd":
            return
        for _ in range(min(_N_SHORT_RUNS, budget // _SHORT_RUN)):
            self._rescale(temperature)
            self.limits = np.clip(self.limits, -1, 1) / 2  # Half a step, or halfway to a bound.
            self._descend(_SHORT_RUN, rough=True)
            x = (self.theta - self.origin)[self.free] / self.steps
            if not np.isclose(x, self.limits).any():
                break

    def _descend(self, budget: int, rough: bool) -> None:
        (self._lbfgs if self.settings.solver == "lbfgs" else self._sgd)(budget, rough)

    def _rescale(self, temperature: float | None, hold_cuts: bool = False) -> None:
        if temperature is not None:
            self.objective.relax(temperature, self.theta)
        steps, moves_cut = self.objective.scales(self.theta)
        self.free = self.objective.free & ~(moves_cut & hold_cuts)
        self.origin, self.steps = self.theta, steps[self.free]
        limits = np.array([self.objective.low, self.objective.high])
        self.limits = (limits - self.origin)[:, self.free] / self.steps

    def _parameters(self, x: np.ndarray) -> np.ndarray:
        theta = self.origin.copy()
        theta[self.free] += x * self.steps
        return np.clip(theta, self.objective.low, self.objective.high)

    def _loss(self, x: np.ndarray, batch: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        loss, gradient = self.objective(self._parameters(x), batch)
        return loss, gradient[self.free] * self.steps

    def _record(self, x: np.ndarray, loss: Any) -> None:
        self.theta = self._parameters(x)
        self.progress.record(loss * self.objective.unit)

    def _lbfgs(self, budget: int, rough: bool) -> None:
        first_loss: float | None = None
        refusal: Undefined | None = None

        def function(x: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal first_loss, refusal
            try:
                loss, gradient = self._loss(x)
            except Undefined as error:
                if first_loss is None:
                    raise
                # The line search backs away from a high loss, but gives up at an infinite one.
                refusal = error.with_traceback(None)
                return 2 * first_loss + 1, np.zeros_like(x)
            if first_loss is None:
                first_loss = loss
            return loss, gradient

        def callback(intermediate_result: Any) -> None:
            self._record(intermediate_result.x, intermediate_result.fun)

        tol = max(self.settings.tol, _ROUGH_TOL) if rough else self.settings.tol
        result = optimize.minimize(
            function,
            np.zeros(len(self.steps)),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(*self.limits),
            callback=callback,
            options={"maxiter": budget, "gtol": tol, "ftol": tol**2, "maxls": 40, "maxcor": 30},
        )
        self.problem = self.progress.exhausted if result.status == 1 else ""
        if refusal and not self.problem:
            # L-BFGS also stops when it cannot step; a projected gradient tells that from a minimum.
            slope = np.clip(result.x - function(result.x)[1], *self.limits) - result.x
            if np.abs(slope).max() > max(tol, _ROUGH_TOL):
                self.problem = at_the_edge(refusal)

    def _sgd(self, budget: int, rough: bool) -> None:
        """Adam (Kingma and Ba). Its rate falls whenever an iteration turns back on the last.

        It doubles while a parameter runs at full speed, which brings in a distant start. The
        result is the mean of the latest steps, which cancels much of their noise.
        """
        settings = self.settings
        # `drift` is the last iteration's move, and `safe` the last point with a valid model.
        x, mean, square, drift, safe = np.zeros((5, len(self.steps)))
        rate, n_steps = settings.learning_rate, 0
        latest: deque[np.ndarray] = deque(maxlen=_BATCHES_PER_ITERATION * (1 if rough else 4))
        for _ in range(budget):
            start, losses, self.problem = x, [], ""
            for batch in self._batches():
                try:
                    loss, gradient = self._loss(x, batch)
                except Undefined as error:
                    x, mean, self.problem = safe, 0 * mean, at_the_edge(error)
                    continue
                losses.append(loss)
                latest.append(x)
                safe, n_steps = x, n_steps + 1
                mean = 0.9 * mean + 0.1 * gradient
                square = 0.99 * square + 0.01 * gradient**2
                size = np.sqrt(square / (1 - 0.99**n_steps)) + 1e-8
                x = np.clip(x - rate * mean / (1 - 0.9**n_steps) / size, *self.limits)
            if not losses:
                return
            moved = np.abs(x - start).max()
            self._record(np.mean(latest, axis=0) if moved > settings.tol else safe, np.mean(losses))
            if moved > 0.8 * rate * _BATCHES_PER_ITERATION:
                rate *= 2
            elif (x - start) @ drift < 0:
                rate /= 2 if rough else 1.5
            drift = x - start
            if moved <= settings.tol or rate <= settings.learning_rate / (4 if rough else 32):
                return
        self.problem = self.progress.exhausted

    def _batches(self) -> np.ndarray:
        """One iteration's minibatches, by weight. The rows are sorted, so strata cut the noise."""
        size = self.settings.batch_size
        shares = (np.arange(size) + self.rng.random((_BATCHES_PER_ITERATION, size))) / size
        return np.searchsorted(self._cumulative, shares)


def at_the_edge(error: Undefined) -> str:
    """Words for a fit that ended because its steps led to an invalid model."""
    return f"it stopped next to parameters at which the model is invalid. Bound them.\n{error}"
