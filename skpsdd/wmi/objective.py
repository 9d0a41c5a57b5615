"""The loss of a plan on training rows, its gradient, and the scales that a solver needs."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np

from skpsdd.wmi.distributions import FAR
from skpsdd.wmi.evaluation import Block, Pass, Relaxation, Undefined, differentiate, evaluate
from skpsdd.wmi.plan import Plan

_PROBE_ROWS = 4096
_EDGE = 1e-9


class Scales(NamedTuple):
    """For each parameter: a natural step, its effect on the errors, and whether it moves a cut.

    The effect is one, unless that would throw a cut out of the reach of its data.
    """

    steps: np.ndarray
    effects: np.ndarray
    moves_cut: np.ndarray


def row_blocks(plan: Plan, draws: np.ndarray, n_rows: int) -> Iterator[slice]:
    """Slices of so few rows that memory does not depend on how many there are."""
    size = max(plan.block_cells // draws.shape[1], 1)
    return (slice(first, first + size) for first in range(0, n_rows, size))


def distinct_rows(table: list[np.ndarray], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One number for each distinct row of the columns in `table`, and its share of the weight.

    They are sorted by value, so a weight gives the same fit as repeating its row.
    """
    order = np.lexsort(table)
    order = order[weights[order] > 0]
    changes = np.zeros(len(order) - 1, np.bool_)
    for column in table:
        changes |= np.diff(column[order]) != 0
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
        self.low, self.high = _bounds(plan)
        self._relaxation: Relaxation | None = None
        probe = thinned(len(rows), _PROBE_ROWS)
        self._probe = rows[probe], weights[probe] / weights[probe].sum()

    def _blocks(self, rows: np.ndarray, weights: np.ndarray) -> Iterator[tuple[Block, np.ndarray]]:
        for part in row_blocks(self.plan, self.draws, len(rows)):
            outcome = self.y[rows[part], None] if self.classify else 1.0
            yield Block(self.columns, rows[part], self.draws, outcome), weights[part]

    def check(self, theta: np.ndarray) -> None:
        """Raise if the model has no value in some row."""
        for block, _ in self._blocks(self.rows, self.weights):
            evaluate(self.plan, theta, block)

    def relax(self, temperature: float, theta: np.ndarray) -> None:
        """Set the temperature, and measure the spreads that it is relative to."""
        subjects = {group.subject for group in self.plan.groups if group.kind == "measured"}
        values: dict[Any, list] = {subject: [] for subject in subjects}
        for block, weights in self._blocks(*self._probe) if subjects else ():
            run = Pass(self.plan, theta, block)
            for subject, parts in values.items():
                parts.append((run.value(subject) + np.zeros((len(weights), 1))).mean(axis=1))
        spreads = {key: _spread(np.concatenate(v), self._probe[1]) for key, v in values.items()}
        self._relaxation = Relaxation(temperature, spreads)

    def _errors(self, theta: Any, block: Block) -> Any:
        """By row, the negative log-likelihood or the standardised residual."""
        (output,) = evaluate(self.plan, theta, block, self._relaxation)
        if self.classify:
            return -anp.log(output + 1 / FAR)
        return (output - self.y[block.rows]) / np.sqrt(self.unit)

    def __call__(self, theta: np.ndarray, batch: np.ndarray | None = None) -> tuple[float, Any]:
        """The loss and its gradient, on all rows or on a `batch` drawn from them by weight."""
        chosen = self.rows, self.weights
        if batch is not None:
            chosen = self.rows[batch], np.full(len(batch), 1 / len(batch))
        loss, gradient = 0.0, np.zeros(len(theta))
        for block, weights in self._blocks(*chosen):
            pull_back, errors = differentiate(self._errors, theta, block)
            loss += weights @ (errors if self.classify else errors**2)
            gradient += pull_back(weights if self.classify else 2 * weights * errors)
        if not (np.isfinite(loss) and np.isfinite(gradient).all()):
            raise Undefined("The loss or its gradient overflows. Rescale the data or the starts.")
        return float(loss), gradient

    def scales(self, theta: np.ndarray) -> Scales:
        """Measure the parameters' effects at `theta`."""
        effects = self._sensitivity(self._errors, theta)
        shifts = self._sensitivity(self._distances, theta)
        largest = np.maximum(effects, shifts)
        steps = np.where(largest > 1 / FAR, 1 / largest, np.where(theta == 0, 1, np.abs(theta)))
        steps = np.minimum(steps, self.high - self.low)
        return Scales(steps, effects * steps, shifts > 0)

    def _sensitivity(self, function: Callable, theta: np.ndarray) -> np.ndarray:
        """The root mean square of the Jacobian over rows.

        With a copy of the parameters for each row, one backward pass yields all of it.
        """
        squares = np.zeros(len(theta))
        for block, weights in self._blocks(*self._probe):
            copies = np.tile(theta[:, None, None], (1, len(weights), 1))
            pull_back, values = differentiate(function, copies, block)
            squares += pull_back(np.ones_like(values))[..., 0] ** 2 @ weights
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


def _deviation(values: np.ndarray, weights: np.ndarray) -> float:
    shifted = values - values[0]  # Keeps a constant column exactly constant.
    return float(np.sqrt(weights @ (shifted - weights @ shifted) ** 2))


def _spread(values: np.ndarray, weights: np.ndarray) -> float:
    """The standard deviation, or the smaller one that the deciles imply despite outliers."""
    order = np.argsort(values)
    low, high = values[order[np.searchsorted(weights[order].cumsum(), [0.1, 0.9])]]
    return min(_deviation(values, weights), (high - low) / 2.563 or np.inf) or 1.0


def _bounds(plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    scope = plan.scope
    low, high = scope.low.copy(), scope.high.copy()
    for name in plan.query.variables:
        distribution, (*_, last), _ = scope.variables[name]
        if distribution != "uniform" and last.op == "name" and last.value in scope.parameters:
            i = scope.parameters.index(last.value)
            coin = distribution == "bernoulli"
            edges = (_EDGE, 1 - _EDGE) if coin else (_EDGE * scope.start[i], np.inf)
            low[i], high[i] = np.clip(edges, low[i], high[i])
    return low, high
