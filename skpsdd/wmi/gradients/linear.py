"""Solving for the parameters that enter linearly: variable projection (Golub and Pereyra).

With them solved for, the loss is a function of the few other parameters: their profile.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from skpsdd.wmi.core.algebra import coefficients, linear_names
from skpsdd.wmi.core.declarations import names_in
from skpsdd.wmi.core.evaluation import Block, Undefined, evaluate
from skpsdd.wmi.core.query import Term
from skpsdd.wmi.gradients.objective import Objective

# With columns of unit length, a smaller singular value is rounding. It leaves room for a column
# such as Unix times, which differs from a constant only in its eighth digit.
RANK_TOLERANCE = 1e-12


class Point(NamedTuple):
    """Values of all parameters, and their hard loss."""

    theta: np.ndarray
    loss: float


class Profile:
    """The hard loss of `objective` with its linear parameters at their best.

    Attributes
    ----------
    linear : ndarray of bool
        The parameters that are solved for. A classifier has none.
    n_evaluations : int
        How many sets of parameters have been tried.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective, self.n_evaluations = objective, 0
        query, names = objective.plan.query, objective.plan.scope.parameters
        (terms,) = query.outputs
        linear: set[str] = set()
        if not objective.classify:
            numbers = [term.number for term in terms]
            free = {names[i] for i in np.flatnonzero(objective.free)}
            # The roots after the numbers are the atoms and the variables' arguments.
            linear = linear_names(numbers, free - names_in(*query.roots[len(numbers) :]))
        self.linear = np.array([name in linear for name in names], np.bool_)
        # One sum for each column of the design matrix, and last, under None, for all the rest.
        sums: dict[str | None, list[Term]] = {name: [] for name in names if name in linear}
        sums[None] = []
        for number, rule in terms:
            for name, coefficient in coefficients(number, linear).items():
                sums[name].append(Term(coefficient, rule))
        self._sums = list(sums.values())

    def at(self, theta: np.ndarray) -> Point:
        """`theta` with its linear parameters solved for. Raises Undefined."""
        thetas, losses = self._solve(theta[None])
        return Point(thetas[0], float(losses[0]))

    def over(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for each row of `thetas`, with an infinite loss where the model is invalid."""
        objective = self.objective
        cells = len(objective.rows) * objective.draws.shape[1]
        size = max(objective.plan.block_cells // cells, 1)
        parts = [self._try(thetas[first : first + size]) for first in range(0, len(thetas), size)]
        solved, losses = zip(*parts, strict=True)
        return np.concatenate(solved), np.concatenate(losses)

    def _try(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        try:
            return self._solve(thetas)
        except Undefined:
            if len(thetas) == 1:
                return thetas, np.array([np.inf])
        solved, losses = zip(*(self._try(theta[None]) for theta in thetas), strict=True)
        return np.concatenate(solved), np.concatenate(losses)

    def _batches(self, thetas: np.ndarray) -> Iterator[tuple[list[Any], Block, np.ndarray]]:
        """Each block of rows, repeated for every set of parameters so that one pass does all."""
        varies = (thetas != thetas[0]).any(axis=0)
        for block, weights in self.objective.blocks():
            assert block.rows is not None
            theta = [
                values.repeat(len(weights))[:, None] if differs else values[0]
                for values, differs in zip(thetas.T, varies, strict=True)
            ]
            yield theta, self.objective.block(np.tile(block.rows, len(thetas))), weights

    def _solve(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        objective = self.objective
        self.n_evaluations += len(thetas)
        if not self.linear.any():
            losses = np.zeros(len(thetas))
            for theta, block, weights in self._batches(thetas):
                errors = objective.errors(theta, block).reshape(len(thetas), -1)
                losses += (errors if objective.classify else errors**2) @ weights
        else:
            factors = self._factors(thetas)
            design, target = factors[..., :-1], factors[..., -1]
            thetas = thetas.copy()
            thetas[:, self.linear] = self._least_squares(design, target, thetas[:, self.linear])
            residuals = np.einsum("kij,kj->ki", design, thetas[:, self.linear]) - target
            losses = (residuals**2).sum(axis=1) / objective.unit
        if not np.isfinite(losses).all():
            raise Undefined(_OVERFLOW)
        return thetas, losses

    def _factors(self, thetas: np.ndarray) -> np.ndarray:
        """For each set of parameters, R of the QR factors of the design matrix and its target.

        R stands for all rows in a least-squares problem, without squaring its condition number.
        """
        factors: Any = None
        for theta, block, weights in self._batches(thetas):
            columns = evaluate(self.objective.plan, theta, block, sums=self._sums)
            columns[-1] = self.objective.y[block.rows] - columns[-1]
            matrices = np.reshape(columns, (len(columns), len(thetas), -1)) * np.sqrt(weights)
            matrices = matrices.transpose(1, 2, 0)
            if factors is not None:
                matrices = np.concatenate([factors, matrices], axis=1)
            factors = np.linalg.qr(matrices, mode="r")
        if not np.isfinite(factors**2).all():
            raise Undefined(_OVERFLOW)
        return factors

    def _least_squares(self, design: np.ndarray, target: np.ndarray, old: np.ndarray) -> np.ndarray:
        """The solutions within the bounds. A parameter with no effect keeps its `old` value."""
        low, high = self.objective.low[self.linear], self.objective.high[self.linear]
        lengths = np.linalg.norm(design, axis=1)
        idle = lengths == 0
        lengths[idle] = 1
        design = design / lengths[:, None]
        # Applying the factors one by one keeps digits that an explicit inverse would lose.
        left, singular, right = np.linalg.svd(design, full_matrices=False)
        along = np.einsum("kij,ki->kj", left, target)
        along = np.where(singular > RANK_TOLERANCE, along / singular, 0)
        solutions = np.where(idle, old, np.einsum("kji,kj->ki", right, along) / lengths)
        for k in np.flatnonzero(((solutions < low) | (solutions > high)).any(axis=1)):
            # The solver's tolerance is absolute, so the target is brought to unit length too.
            size = np.linalg.norm(target[k]) or 1.0
            scale = lengths[k] / size
            bounds = low * scale, high * scale
            result = optimize.lsq_linear(design[k], target[k] / size, bounds, method="bvls")
            inside = np.where(idle[k], old[k], np.clip(result.x / scale, low, high))
            solutions[k] = np.choose(result.active_mask.astype(int) + 1, [low, inside, high])
        return solutions


_OVERFLOW = "The loss overflows. Rescale the data or the starts."
