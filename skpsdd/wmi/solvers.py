"""Minimising an objective while its temperature falls."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from tqdm import tqdm

from skpsdd.wmi.evaluation import Undefined
from skpsdd.wmi.objective import Objective

_HOTTEST = 0.5
_COOLING = 3.0
_ROUGH_TOL = 1e-3
_N_SHORT_RUNS = 8
_SHORT_RUN = 3
_BATCHES_PER_ITERATION = 64


class Settings(NamedTuple):
    """The estimator's arguments of the same names."""

    solver: str
    temperature: float
    max_iter: int
    tol: float
    batch_size: int
    learning_rate: float
    verbose: int


class Solver:
    """Works on the free parameters, each measured in its natural step.

    Attributes
    ----------
    theta : ndarray of shape (n_parameters,)
    losses : list of float
        One for each iteration.
    problem : str
        Why the last stage did not converge; empty if it did.
    stuck : ndarray of bool
        The free parameters that had no gradient at any stage.
    """

    def __init__(self, objective: Objective, settings: Settings, rng: np.random.Generator) -> None:
        self.objective, self.settings, self.rng = objective, settings, rng
        self.theta = np.clip(objective.plan.scope.start, objective.low, objective.high)
        self.stuck = objective.low < objective.high
        self.losses: list[float] = []
        self.problem = ""
        self.limits: np.ndarray
        self._cumulative = objective.weights.cumsum()[:-1]

    def run(self) -> None:
        """Anneal, and leave the result in the attributes."""
        if not (self.objective.low < self.objective.high).any():
            return
        settings, final = self.settings, self.settings.temperature
        n_warm = math.ceil(math.log(_HOTTEST / final, _COOLING)) * self.objective.plan.is_relaxed
        temperatures = [*np.geomspace(_HOTTEST, final, max(n_warm, 0), endpoint=False), final]
        share = settings.max_iter // (len(temperatures) + 2)
        with tqdm(desc="Fitting", disable=not settings.verbose) as self._bar:
            if share and self.objective.plan.groups:
                self._approach(temperatures[0], share)
            for temperature in temperatures[:-1] if share else ():
                self._rescale(temperature)
                self._descend(share, rough=True)
            self._rescale(final)
            # Steps measured at a poor start make a poor test of convergence: measure them again.
            while budget := settings.max_iter - len(self.losses):
                n_before, steps = len(self.losses), self.steps
                self._descend(budget, rough=False)
                self._rescale(None)
                if len(self.losses) == n_before or np.all(self.steps <= 10 * steps):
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
        steps, effects, moves_cut = self.objective.scales(self.theta)
        self.free = (self.objective.low < self.objective.high) & ~(moves_cut & hold_cuts)
        self.stuck &= effects < 1e-8
        self.origin, self.steps = self.theta, steps[self.free]
        limits = np.array([self.objective.low, self.objective.high])
        self.limits = (limits - self.origin)[:, self.free] / self.steps

    def _parameters(self, x: np.ndarray) -> np.ndarray:
        theta = self.origin.copy()
        theta[self.free] += x * self.steps
        return np.clip(theta, self.objective.low, self.objective.high)

    def _loss(self, x: np.ndarray, batch: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        loss, gradient = self.objective(self._parameters(x), batch)
        gradient = gradient[self.free] * self.steps
        self.stuck[self.free] &= np.abs(gradient) < 1e-8
        return loss, gradient

    def _record(self, x: np.ndarray, loss: Any) -> None:
        self.theta = self._parameters(x)
        self.losses.append(float(loss * self.objective.unit))
        self._bar.set_postfix(loss=self.losses[-1], refresh=False)
        self._bar.update()

    def _out_of_iterations(self) -> str:
        return f"it used all max_iter={self.settings.max_iter} iterations. Raise max_iter or tol."

    def _lbfgs(self, budget: int, rough: bool) -> None:
        first: list[float] = []
        refusals: list[Undefined] = []

        def function(x: np.ndarray) -> tuple[float, np.ndarray]:
            try:
                loss, gradient = self._loss(x)
            except Undefined as error:
                if not first:
                    raise
                # The line search backs away from a high loss, but gives up at an infinite one.
                refusals[:] = [error.with_traceback(None)]
                return 2 * first[0] + 1, np.zeros_like(x)
            first[:] = first or [loss]
            return loss, gradient

        def callback(intermediate_result: Any) -> None:
            self._record(intermediate_result.x, intermediate_result.fun)

        tol = max(self.settings.tol, _ROUGH_TOL * rough)
        result = optimize.minimize(
            function,
            np.zeros(len(self.steps)),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(*self.limits),
            callback=callback,
            options={"maxiter": budget, "gtol": tol, "ftol": tol**2, "maxls": 40, "maxcor": 30},
        )
        self.problem = self._out_of_iterations() if result.status == 1 else ""
        if refusals and not self.problem:
            slope = np.clip(result.x - function(result.x)[1], *self.limits) - result.x
            if np.abs(slope).max() > max(tol, _ROUGH_TOL):
                self.problem = _at_the_edge(refusals[0])

    def _sgd(self, budget: int, rough: bool) -> None:
        """Adam (Kingma and Ba). Its rate falls whenever an iteration turns back on the last.

        It doubles while a parameter runs at full speed, which brings in a distant start. The
        result is the mean of the latest steps, which cancels much of their noise.
        """
        settings = self.settings
        x, mean, square, drift, safe = np.zeros((5, len(self.steps)))
        rate, n_steps = settings.learning_rate, 0
        latest: deque[np.ndarray] = deque(maxlen=_BATCHES_PER_ITERATION * (1 if rough else 4))
        for _ in range(budget):
            start, losses, self.problem = x, [], ""
            for batch in self._batches():
                try:
                    loss, gradient = self._loss(x, batch)
                except Undefined as error:
                    x, mean, self.problem = safe, 0 * mean, _at_the_edge(error)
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
        self.problem = self._out_of_iterations()

    def _batches(self) -> np.ndarray:
        """One iteration's minibatches, by weight. The rows are sorted, so strata cut the noise."""
        size = self.settings.batch_size
        shares = (np.arange(size) + self.rng.random((_BATCHES_PER_ITERATION, size))) / size
        return np.searchsorted(self._cumulative, shares)


def _at_the_edge(error: Undefined) -> str:
    return f"it stopped next to parameters at which the model is invalid. Bound them.\n{error}"
