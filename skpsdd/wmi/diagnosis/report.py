"""What can be said about fitted parameters: their covariance, and whether they mean anything."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skpsdd.base.wording import abridge, shorten
from skpsdd.exceptions import FormulaWarning
from skpsdd.logic.language.names import quote
from skpsdd.wmi.core.evaluation import Relaxation, Undefined
from skpsdd.wmi.core.plan import Plan
from skpsdd.wmi.diagnosis.knots import profile_errors
from skpsdd.wmi.gradients.linear import RANK_TOLERANCE, Point, Profile
from skpsdd.wmi.gradients.newton import GaussNewton
from skpsdd.wmi.gradients.objective import Objective
from skpsdd.wmi.thresholds.switches import Thresholds

# A parameter diverges if going this many times as far costs nothing. That is only tried where
# the curvature predicts less than this rise of the loss, and for this many parameters.
_FURTHER, _FLAT, _MAX_SUSPECTS = 10.0, 1e-2, 6
_N_REFIT_STEPS = 15
_WORSE = 1.1  # In squared errors of a constant; a little above 1 is chance.
# Noise in the derivatives of drawn atoms would pass for information, and shrink the standard
# errors. So these get more draws, and to pay for them fewer rows.
_N_DRAWS, _N_ROWS = 1024, 1024
_N_SMOOTH_DRAWS = 128


class Diagnosis:
    """The state of an objective at `theta`, computed by `plan`.

    Its drawn atoms are differentiated through sigmoids at `temperature`.
    """

    def __init__(
        self,
        fitted: Objective,
        theta: np.ndarray,
        plan: Plan,
        temperature: float,
        rng: np.random.Generator,
    ) -> None:
        self._is_noisy = is_noisy = any(group.kind == "drawn" for group in plan.groups)
        draws = fitted.draws
        if is_noisy or plan is not fitted.plan:
            draws = plan.draw(max(draws.shape[1], _N_DRAWS if is_noisy else _N_SMOOTH_DRAWS), rng)
        objective = Objective(
            plan, draws, fitted.columns, fitted.y, fitted.rows, fitted.weights, fitted.classify
        )
        self._thresholds = Thresholds(objective)
        self._jumps = self._thresholds.jumps(theta)
        self.objective = objective.sample(_N_ROWS) if is_noisy else objective
        self.theta, self._inside = theta, (objective.low < theta) & (theta < objective.high)
        self._residual_variance = fitted.hard_loss(theta)
        self._loss, self._jacobian = np.nan, np.zeros((1, len(theta)))
        with suppress(Undefined):  # Next to an invalid model, there are no errors to report.
            self._loss = self.objective.hard_loss(theta)
            self._jacobian = self.objective.linearise(theta, Relaxation(temperature, {}))[0]
        self._invert_information()
        self._diverging = self._find_diverging()

    def _invert_information(self) -> None:
        """Set `_root`, whose product with its transpose is the inverse for one row of weight."""
        lengths = np.linalg.norm(self._jacobian, axis=0)
        # A step's place is found so much faster than the rest that it counts as known to them.
        used = self._inside & ~self._jumps & (lengths > 0)
        self._root = np.full((len(used), 1), np.nan)
        self._rank = 0
        if used.any():
            columns = self._jacobian[:, used] / lengths[used]
            _, singular, right = np.linalg.svd(columns, full_matrices=False)
            kept = singular > 10 * RANK_TOLERANCE
            root = right[kept].T / singular[kept] / lengths[used, None]
            # A parameter with a part outside these directions can be traded for others.
            root[(right[kept] ** 2).sum(axis=0) < 1 - 1e-8] = np.nan
            self._rank = int(kept.sum())
            self._root = np.full((len(used), self._rank), np.nan)
            self._root[used] = root

    def covariance_root(self, n_rows: float) -> np.ndarray:
        """A matrix whose product with its transpose is the covariance of the parameters.

        `n_rows` is the sum of the weights. A parameter without a standard error has NaN.
        """
        return self._root * np.sqrt(self._variance(n_rows))

    def standard_errors(self, n_rows: float) -> np.ndarray:
        """The errors from the covariance, widened to what the profile over each knot allows."""
        root = self.covariance_root(n_rows)
        errors = np.linalg.norm(root, axis=1)
        if self._is_noisy:  # With drawn atoms, the hard loss is too coarse to be profiled.
            return errors
        # A mean cross-entropy is half a deviance, and a squared error a whole one.
        rise = self._variance(n_rows) / (2 if self.objective.classify else 1)
        profile, fit = Profile(self.objective), Point(self.theta, self._loss)
        # A hard step is sharp too, but its error is NaN.
        for knot in filter(self._thresholds.is_sharp, np.flatnonzero(errors > 0).tolist()):
            crossings = self._thresholds.crossings(knot, self.theta)
            errors = np.maximum(errors, profile_errors(profile, fit, root, rise, knot, crossings))
        return errors

    def _variance(self, n_rows: float) -> float:
        """What turns the inverse information of one row into the covariance."""
        freedom = n_rows - self._rank - np.count_nonzero(self._jumps & self._inside)
        # Where a parameter diverges, there is no optimum for the errors to be about.
        if freedom < 0.5 or self._diverging.any():
            return np.nan
        return 1 / n_rows if self.objective.classify else self._residual_variance / freedom

    def _find_diverging(self) -> np.ndarray:
        objective, theta, start = self.objective, self.theta, self.objective.start
        profile = Profile(objective)
        # The lower edge of a scale stands for 0, unless the user put it there.
        is_scale = (objective.low > objective.plan.scope.low) & ~objective.is_probability
        diverging = is_scale & (theta <= objective.low) & (theta < start)
        further = start + _FURTHER * (theta - start)
        further = np.where(is_scale & (further < theta), theta / _FURTHER, further)
        is_open = (objective.plan.scope.low < further) & (further < objective.plan.scope.high)
        is_open &= ~objective.is_probability & self._inside & (theta != start)
        rise = (further - theta) ** 2 / (self._root**2).sum(axis=1)
        suspects = is_open & ~profile.linear & ~self._jumps & ~(rise > _FLAT)

        # Separable classes let all coefficients grow together, which no one of them shows alone.
        grown = suspects & (np.abs(theta) > 3 * np.abs(start))
        if grown.any() and objective.classify:
            scaled = np.clip(
                np.where(grown, _FURTHER * theta, theta), objective.low, objective.high
            )
            if profile.over(scaled[None])[1][0] < self._loss:
                return diverging | grown
        for index in np.flatnonzero(suspects)[:_MAX_SUSPECTS]:
            # Coming from the start must have paid. If not, the parameter is merely redundant.
            gain = self._loss_at(profile, index, start[index]) - self._loss
            if gain > 1e-9:
                cost = self._loss_at(profile, index, further[index]) - self._loss
                diverging[index] = cost <= 1e-6 * min(gain, self._loss) + 1e-12
        return diverging

    def _loss_at(self, profile: Profile, index: int, value: float) -> float:
        """The loss with one parameter held at `value`, and the others fitted again."""
        theta, moving = self.theta.copy(), self.objective.free & ~self._jumps
        theta[index], moving[index] = value, False
        try:
            return GaussNewton(profile, profile.at(theta), moving, 1e-6).run(_N_REFIT_STEPS).loss
        except Undefined:
            return np.inf

    def warnings(self, converged: bool) -> list[Warning]:
        """What a user has to know before reading the parameters."""
        found: list[Warning] = []
        constant = self._thresholds.constant(self.theta)
        stuck = self._stuck({index for switch in constant for index in switch.parameters})
        if stuck:
            message = (
                "No gradient reaches these parameters, so they stay at their starts: "
                f"{self._names(stuck)}. Check that the formula uses them, that no factor that "
                "starts at 0 cancels them, and that each threshold starts within the range of "
                "its data."
            )
            found.append(FormulaWarning(message))
        if texts := [s.node.text for s in constant if not set(s.parameters) <= set(stuck)]:
            message = (
                "As learnt, these comparisons come out the same on every row, so their thresholds "
                f"mean nothing: {abridge(shorten(text, 60) for text in dict.fromkeys(texts))}. "
                "Check that the rule is the right way round, and that the data need it."
            )
            found.append(FormulaWarning(message))
        # A fit that was cut short could go further for that reason alone.
        if converged and self._diverging.any():
            message = (
                "These parameters diverge, since the loss does not rise as they go on towards "
                f"infinity or 0: {self._names(np.flatnonzero(self._diverging))}. The rule may be "
                "the wrong way round, separate the classes, or have a part that the data do not "
                "need. Change it, or bound them."
            )
            found.append(ConvergenceWarning(message))
        if converged and not found and self.objective.free.any() and self._is_worse_than_the_mean():
            message = (
                "The fitted formula predicts worse than the mean of y does. Check that it is the "
                "right way round, and that its bounds and constants suit the data."
            )
            found.append(FormulaWarning(message))
        return found

    def _is_worse_than_the_mean(self) -> bool:
        objective, loss = self.objective, self._loss
        y = objective.y[objective.rows]
        if np.ptp(y) == 0 or np.isnan(loss):
            return False
        if objective.classify:
            # Brier's score, since one exception to a hard rule would decide the cross-entropy.
            loss = 0.0
            for block, weights in objective.blocks():
                loss += weights @ np.expm1(-objective.errors(self.theta, block)) ** 2
            loss /= (objective.weights @ y) * (objective.weights @ (1 - y))
        return loss > _WORSE

    def _stuck(self, outside: set[int]) -> list[int]:
        """The parameters that never moved and have no effect, or are `outside` their data."""
        objective, stuck = self.objective, []
        has_gradient = np.linalg.norm(self._jacobian, axis=0) > 0
        for index in np.flatnonzero(objective.free & (self.theta == objective.start)).tolist():
            if index in outside or not (has_gradient[index] or self._moves_a_step(index)):
                stuck.append(index)
        return stuck

    def _moves_a_step(self, index: int) -> bool:
        crossings = self._thresholds.crossings(index, self.theta)
        for value in np.quantile(crossings, [0, 0.5, 1]) if len(crossings) else ():
            theta = self.theta.copy()
            theta[index] = value
            with suppress(Undefined):
                if abs(self.objective.hard_loss(theta) - self._loss) > 1e-12:
                    return True
        return False

    def _names(self, indices: Iterable[int]) -> str:
        return abridge(quote(self.objective.plan.scope.parameters[i]) for i in indices)
