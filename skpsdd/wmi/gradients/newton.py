"""Damped Gauss-Newton steps on the hard loss (Levenberg and Marquardt).

Unlike gradient steps, they are not slowed by parameters whose effects are nearly alike, such as
an intercept and the slope of a column far from 0. For a classifier they are Fisher scoring.
"""

import numpy as np

from skpsdd.wmi.core.evaluation import Undefined
from skpsdd.wmi.gradients.linear import RANK_TOLERANCE, Point, Profile

# Damping is added to squared singular values near one. At the largest, a step is lost in rounding.
_FIRST_DAMPING, _MIN_DAMPING, _MAX_DAMPING = 1e-3, 1e-30, 1e8
# A parameter is damped as if changing it by its own size had at least this effect on the errors.
# Otherwise one that has all but no effect would take a boundless step.
_LEAST_EFFECT = 1e-3
# At a kink the promised gain never vanishes, so this many negligible steps also end the descent.
_PATIENCE = 3


class GaussNewton:
    """A descent from `point` that changes the `moving` parameters, and solves for linear ones.

    Attributes
    ----------
    point : Point
    refusal : Undefined or None
        Why the latest step was cut short, if it led to an invalid model.
    """

    def __init__(self, profile: Profile, point: Point, moving: np.ndarray, tol: float) -> None:
        self.profile, self.point, self.tol = profile, point, tol
        self.moving = moving & ~profile.linear
        self.refusal: Undefined | None = None
        self._damping, self._n_negligible = _FIRST_DAMPING, 0
        self._scales = np.zeros(len(moving))

    def run(self, n_steps: int) -> Point:
        """The point after at most `n_steps`."""
        for _ in range(n_steps):
            if not self.step():
                break
        return self.point

    def step(self) -> bool:
        """Lower the loss, or return False if it has converged."""
        if not self.moving.any() or self._n_negligible >= _PATIENCE:
            return False
        objective, (theta, loss) = self.profile.objective, self.point
        try:
            active, jacobian, residuals = self._linearise()
        except Undefined as error:
            self.refusal = error.with_traceback(None)
            return False
        if not active.any():
            return False
        scales = self._scales[active]
        left, singular, right = np.linalg.svd(jacobian / scales, full_matrices=False)
        along = np.where(singular > RANK_TOLERANCE * singular[0], left.T @ residuals, 0)
        # A squared error can come close to 0, where digits still count; a likelihood's do not.
        negligible = self.tol**2 * (1 if objective.classify else loss + self.tol**2)
        self.refusal = None
        if along @ along <= negligible:
            return False

        # Too damped a step gains less than rounding, and would pass for the end of the descent.
        least_gain = min(100 * negligible, along @ along / 2)
        while _promised(along, singular, self._damping) < least_gain:
            self._damping /= 10
        while self._damping <= _MAX_DAMPING:
            trial = theta.copy()
            trial[active] -= right.T @ (along * singular / (singular**2 + self._damping)) / scales
            try:
                point = self.profile.at(np.clip(trial, objective.low, objective.high))
            except Undefined as error:
                self.refusal = error.with_traceback(None)
            else:
                if point.loss < loss:
                    self.point, self._damping = point, max(self._damping / 10, _MIN_DAMPING)
                    self._n_negligible += loss - point.loss <= negligible
                    return True
            # Damping far below every squared singular value would only repeat the same step.
            self._damping = max(
                10 * self._damping, 1e-2 * singular[along != 0].min() ** 2, _MIN_DAMPING
            )
        return False

    def _linearise(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parameters that can move, their Jacobian and the residuals."""
        objective, theta = self.profile.objective, self.point.theta
        self.profile.n_evaluations += 4  # A backward pass costs about this many forward ones.
        jacobian, residuals = objective.linearise(theta)
        gradient = residuals @ jacobian
        at_low, at_high = theta <= objective.low, theta >= objective.high
        blocked = (at_low & (gradient > 0)) | (at_high & (gradient < 0))

        # The linear parameters follow each step, and take up whatever part of it they can.
        lengths = np.linalg.norm(jacobian, axis=0)
        following = self.profile.linear & ~at_low & ~at_high & (lengths > 0)
        if following.any():
            columns = jacobian[:, following] / lengths[following]
            basis, singular, _ = np.linalg.svd(columns, full_matrices=False)
            basis = basis[:, singular > RANK_TOLERANCE]
            jacobian = jacobian - basis @ (basis.T @ jacobian)
        effects = np.linalg.norm(jacobian, axis=0)
        active = self.moving & ~blocked & (effects > 100 * RANK_TOLERANCE * lengths)

        sizes = np.maximum(np.abs(theta), np.abs(objective.plan.scope.start))
        least = np.where(sizes > 0, _LEAST_EFFECT / sizes, 0)
        self._scales = np.maximum(effects, least)
        return active, jacobian[:, active], residuals


def _promised(along: np.ndarray, singular: np.ndarray, damping: float) -> float:
    """What a step would gain if the model were linear."""
    left_over = damping / (singular**2 + damping)
    return along**2 @ (1 - left_over**2)
