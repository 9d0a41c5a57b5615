"""The loss of a plan on training rows, its derivatives, and the scales that a solver needs."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import autograd.numpy as anp
import numpy as np

from skpsdd.wmi.core.distributions import ARGUMENTS, FAR, POSITIVE_ARGUMENTS
from skpsdd.wmi.core.evaluation import Block, Pass, Relaxation, Undefined, differentiate, evaluate
from skpsdd.wmi.core.plan import Plan

_PROBE_ROWS = 4096  # Spreads and steps need not be precise, so they are measured on few rows.
_EDGE = 1e-9  # How close a probability may come to 0 or 1, or a scale to 0 relative to its start.
_OVERFLOW = "The loss or its gradient overflows. Rescale the data or the starts."


class Scales(NamedTuple):
    """For each parameter: a natural step, and whether it moves a cut.

    The step changes the errors by one, unless that would throw a cut out of reach of its data.
    """

    steps: np.ndarray
    moves_cut: np.ndarray


def distinct_rows(table: list[np.ndarray], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One number for each distinct row of the columns in `table`, and its share of the weight.

    They are sorted by value, so a weight gives the same fit as repeating its row.
    """
    order = np.lexsort(table)
    order = order[weights[order] > 0]
    changes = np.zeros(len(order) - 1, np.bool_)
    for column in table:
        ordered = column[order]
        changes |= ordered[1:] != ordered[:-1]
    starts = np.flatnonzero(np.r_[True, changes])
    return order[starts], np.add.reduceat(weights[order], starts) / weights.sum()


def thinned(n_rows: int, limit: int) -> slice:
    """At most `limit` evenly spaced rows."""
    return slice(None, None, -(-n_rows // limit))


class Objective:
    """The mean cross-entropy if `classify`, or else the squared error over the variance of `y`.

    `rows` are numbers into `columns` and `y`, and their `weights` sum to one.

    Attributes
    ----------
    unit : float
        What to multiply the loss by to report it.
    low, high : ndarray of shape (n_parameters,)
        The user's bounds, narrowed for a parameter that is itself a scale or a probability.
    start : ndarray of shape (n_parameters,)
        The user's starts, within those bounds.
    free, is_probability : ndarray of bool
    """

    def __init__(
        self,
        plan: Plan,
        draws: np.ndarray,
        columns: Mapping[str, np.ndarray],
        y: np.ndarray,
        rows: np.ndarray,
        weights: np.ndarray,
        classify: bool,
    ) -> None:
        self.plan, self.draws, self.columns, self.y = plan, draws, columns, y
        self.rows, self.weights, self.classify = rows, weights, classify
        self.unit = 1.0 if classify else _deviation(y[rows], weights) ** 2 or 1.0
        self.low, self.high, self.is_probability = _bounds(plan)
        self.start = np.clip(plan.scope.start, self.low, self.high)
        self.free = self.low < self.high
        self._relaxation: Relaxation | None = None
        # Where hard atoms are drawn, a probability of 0 only means that no draw met the event.
        is_coarse = any(group.kind == "drawn" for group in plan.groups)
        self._least_hard_probability = 0.1 / draws.shape[1] if is_coarse else 1 / FAR

    def sample(self, n_rows: int) -> Self:
        """The same on at most `n_rows`, reweighted to stand for all; itself if it has no more.

        The rows of a rare class, or with an outlying target, are the likeliest to be kept.
        """
        if len(self.rows) <= n_rows:
            return self
        y = self.y[self.rows]
        # Over its variance, the distance of a class from the mean is one over the class's share.
        scale = _deviation(y, self.weights) ** (2 if self.classify else 1)
        importance = 1 + np.abs(y - self.weights @ y) / (scale or 1.0)
        cumulative = (self.weights * importance).cumsum()
        # The rows are sorted, so evenly spaced picks are a stratified sample.
        picks = np.searchsorted(cumulative, (np.arange(n_rows) + 0.5) / n_rows * cumulative[-1])
        picks, counts = np.unique(picks, return_counts=True)
        sample, weights = copy.copy(self), counts / importance[picks]
        sample.rows, sample.weights = self.rows[picks], weights / weights.sum()
        return sample

    def block(self, rows: np.ndarray) -> Block:
        """These rows, each with its own class as the outcome if there are classes."""
        return Block(self.columns, rows, self.draws, self.y[rows, None] if self.classify else 1.0)

    def blocks(self, *chosen: np.ndarray) -> Iterator[tuple[Block, np.ndarray]]:
        """Blocks with their weights: of all rows, or of the `chosen` rows and weights."""
        rows, weights = chosen or (self.rows, self.weights)
        for part in self.plan.row_blocks(self.draws, len(rows)):
            yield self.block(rows[part]), weights[part]

    def _probe(self) -> tuple[np.ndarray, np.ndarray]:
        probe = thinned(len(self.rows), _PROBE_ROWS)
        return self.rows[probe], self.weights[probe] / self.weights[probe].sum()

    def errors(self, theta: Any, block: Block, relaxation: Relaxation | None = None) -> Any:
        """By row, the negative log-likelihood or the standardised residual."""
        (output,) = evaluate(self.plan, theta, block, relaxation)
        if self.classify:
            least = 1 / FAR if relaxation else self._least_hard_probability
            return -anp.log(output * (1 - least) + least)
        return (output - self.y[block.rows]) / np.sqrt(self.unit)

    def hard_loss(self, theta: np.ndarray) -> float:
        """The loss of the model as it predicts. Raises Undefined if it has no value in a row."""
        loss = 0.0
        for block, weights in self.blocks():
            errors = self.errors(theta, block)
            loss += weights @ (errors if self.classify else errors**2)
        return float(loss)

    def linearise(
        self, theta: np.ndarray, relaxation: Relaxation | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A Jacobian J and residuals r, reduced by a QR factorisation to a few rows.

        J'r is proportional to the gradient, and J'J to the Fisher information of one row.
        """
        factor: Any = np.zeros((0, len(theta) + 1))
        for block, weights in self.blocks():
            jacobian, residuals = _jacobian(self.errors, theta, block, relaxation)
            if self.classify:
                # Pearson's residuals. Dividing by them keeps the gradient right even where they
                # are clipped, for a row whose class is all but certain or all but impossible.
                residuals = np.clip(np.sqrt(np.abs(np.expm1(residuals))), 1e-8, 1e3)
                jacobian = jacobian / residuals
            rows = (np.vstack([jacobian, residuals]) * np.sqrt(weights)).T
            factor = np.linalg.qr(np.vstack([factor, rows]), mode="r")
        if not np.isfinite(factor**2).all():
            raise Undefined(_OVERFLOW)
        return factor[:, :-1], factor[:, -1]

    def relax(self, temperature: float, theta: np.ndarray) -> None:
        """Set the temperature, and measure the spreads that it is relative to."""
        subjects = {group.subject for group in self.plan.groups if group.kind == "measured"}
        values: dict[Any, list] = {subject: [] for subject in subjects}
        for block, weights in self.blocks(*self._probe()) if subjects else ():
            run = Pass(self.plan, theta, block)
            for subject, parts in values.items():
                parts.append((run.value(subject) + np.zeros((len(weights), 1))).mean(axis=1))
        spreads = {key: _spread(np.concatenate(v), self._probe()[1]) for key, v in values.items()}
        self._relaxation = Relaxation(temperature, spreads)

    def _relaxed_errors(self, theta: Any, block: Block) -> Any:
        return self.errors(theta, block, self._relaxation)

    def __call__(self, theta: np.ndarray, batch: np.ndarray | None = None) -> tuple[float, Any]:
        """The loss and its gradient, on all rows or on a `batch` drawn from them by weight."""
        chosen = self.rows, self.weights
        if batch is not None:
            chosen = self.rows[batch], np.full(len(batch), 1 / len(batch))
        loss, gradient = 0.0, np.zeros(len(theta))
        for block, weights in self.blocks(*chosen):
            pull_back, errors = differentiate(self._relaxed_errors, theta, block)
            loss += weights @ (errors if self.classify else errors**2)
            gradient += pull_back(weights if self.classify else 2 * weights * errors)
        if not (np.isfinite(loss) and np.isfinite(gradient).all()):
            raise Undefined(_OVERFLOW)
        return float(loss), gradient

    def scales(self, theta: np.ndarray) -> Scales:
        """Measure the parameters' effects at `theta`."""
        effects = self._sensitivity(self._relaxed_errors, theta)
        shifts = self._sensitivity(self._distances, theta)
        largest = np.maximum(effects, shifts)
        # A parameter without any effect yet has only its own size to go by.
        steps = np.where(largest > 1 / FAR, 1 / largest, np.where(theta == 0, 1, np.abs(theta)))
        steps = np.minimum(steps, self.high - self.low)
        return Scales(steps, shifts > 0)

    def _sensitivity(self, function: Callable, theta: np.ndarray) -> np.ndarray:
        """The root mean square of the Jacobian over rows."""
        squares = np.zeros(len(theta))
        for block, weights in self.blocks(*self._probe()):
            squares += _jacobian(function, theta, block)[0] ** 2 @ weights
        return np.sqrt(squares)

    def _distances(self, theta: Any, block: Block) -> Any:
        """A random mix of the cuts' distances. Far from its data, a cut may take long steps."""
        run = Pass(self.plan, theta, block, self._relaxation)
        run.outputs()
        rng, total = np.random.default_rng(0), 0.0
        for z, unit in run.distances:
            z = z + np.zeros((run.n_rows, 1))
            signs = rng.choice([-1.0, 1.0], (*z.shape[:-1], 1)) / z.shape[-1]
            total = total + anp.sum(signs * anp.arcsinh(z * unit))
        return total


def _jacobian(function: Callable, theta: np.ndarray, block: Block, *args: Any) -> tuple[Any, Any]:
    """The derivatives of a function's value in each row, by parameter and row, and the values.

    With a copy of the parameters for each row, one backward pass yields all of them.
    """
    assert block.rows is not None
    copies = np.tile(theta[:, None, None], (1, len(block.rows), 1))
    pull_back, values = differentiate(function, copies, block, *args)
    return pull_back(np.ones_like(values))[..., 0], values


def _deviation(values: np.ndarray, weights: np.ndarray) -> float:
    shifted = values - values[0]  # Keeps a constant column exactly constant.
    return float(np.sqrt(weights @ (shifted - weights @ shifted) ** 2))


def _spread(values: np.ndarray, weights: np.ndarray) -> float:
    """The standard deviation, or the smaller one that the deciles imply despite outliers."""
    order = np.argsort(values)
    low, high = values[order[np.searchsorted(weights[order].cumsum(), [0.1, 0.9])]]
    implied = (high - low) / 2.563  # A normal's outer deciles lie this many deviations apart.
    return min(_deviation(values, weights), implied or np.inf) or 1.0


def _bounds(plan: Plan) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lower and upper bounds, and which parameters are probabilities."""
    scope = plan.scope
    low, high = scope.low.copy(), scope.high.copy()
    is_probability = np.zeros(len(low), np.bool_)
    for name in plan.query.variables:
        distribution, nodes, _ = scope.variables[name]
        for argument, node in zip(ARGUMENTS[distribution], nodes, strict=True):
            if node.op != "name" or node.value not in scope.parameters:
                continue
            i = scope.parameters.index(node.value)
            if argument == "p":
                is_probability[i] = True
                low[i], high[i] = np.clip([_EDGE, 1 - _EDGE], low[i], high[i])
            elif argument in POSITIVE_ARGUMENTS:
                low[i] = np.clip(_EDGE * scope.start[i], low[i], high[i])
    return low, high, is_probability
