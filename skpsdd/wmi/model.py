"""Probabilities, expectations and gradients in a model without data."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import autograd.numpy as anp
import numpy as np
from sklearn.utils._param_validation import Interval, validate_parameter_constraints

from skpsdd.base.arguments import POSITIVE
from skpsdd.base.fitting import new_generator
from skpsdd.base.saving import Saved, public
from skpsdd.base.warning import warn
from skpsdd.exceptions import EstimateWarning
from skpsdd.logic.language.names import quote
from skpsdd.wmi.core.evaluation import Block, Pass, Relaxation, differentiate, evaluate
from skpsdd.wmi.core.language import Scope
from skpsdd.wmi.core.plan import Plan
from skpsdd.wmi.core.query import Query
from skpsdd.wmi.core.selection import exact_plan
from skpsdd.wmi.rare.draws import ENOUGH_DRAWS, RARE, Draws

INTEGRATION: dict[str, Any] = {
    "exact": ["boolean"],
    "temperature": POSITIVE,
    "n_draws": [Interval(Integral, 2, 2**24, closed="both")],
    "random_state": ["random_state"],
}
# Whoever asks for few draws is not warned while at least this share of them carry the answer.
_FAIR_SHARE = 1 / 32
# Only the draws near a threshold carry a gradient, and wider sigmoids would bias it. So rounds of
# draws are added until its relative error is this small. To bound the time, there are at most
# this many, and fewer if each needs a subset simulation.
_GRADIENT_ERROR, _MAX_ROUNDS, _MAX_RARE_ROUNDS = 0.005, 16, 4


class _Estimate(NamedTuple):
    """An answer, followed by its derivatives if they were asked for."""

    values: np.ndarray
    errors: np.ndarray
    n_effective: float


@public
class WeightedModel(Saved):
    """Random variables, and the weighted model integrals of formulas over them.

    An answer is exact when every variable can be summed out or integrated through its CDF.
    Other variables are drawn, and ``return_std=True`` gives the standard error. The draws adapt
    to rare events, and a warning says when few of them, or none, carry an answer.

    Parameters
    ----------
    variables : dict of str to str
        The distribution of each random variable: ``normal(mean, sd)``, ``lognormal(mean, sd)``,
        ``logistic(location, scale)``, ``uniform(low, high)``, ``exponential(rate)``,
        ``gumbel(location, scale)``, ``weibull(shape, scale)``, ``gamma(shape, scale)``,
        ``beta(a, b)`` or ``bernoulli(p)``. Arguments may use parameters and other variables.
        A variable may also be defined by an expression, such as ``"load - strength"``.
    parameters : dict of str to float, default=None
        The value of each parameter, such as the ``parameters_`` of a fitted estimator.
    exact : bool, default=True
        Whether to integrate through a CDF where that applies, or draw every real variable.
    temperature : float, default=0.02
        In `gradient`, the width of the sigmoid that replaces a comparison of drawn values, in
        standard deviations of what is compared, or in its local spread where that is far
        smaller. Lower is less biased and more noisy.
    n_draws : int, default=2**18
        The number of scrambled Sobol draws, rounded up to a power of two. While a derivative's
        standard error is above 0.5% of it, `gradient` adds more, up to 16 times as many.
    random_state : int, RandomState instance or None, default=None
        Seeds the draws. One model gives the same answer each time it is asked.

    Examples
    --------
    >>> from skpsdd import WeightedModel
    >>> model = WeightedModel({"t": "normal(mu, 5)", "no_cool": "bernoulli(0.01)"}, {"mu": 20})
    >>> broken = "(no_cool and t > 20) or t > 30"
    >>> model.probability(broken)
    0.0275226306...
    >>> model.probability("no_cool", given=broken)
    0.1816686808...
    >>> model.gradient(broken)
    {'mu': 0.0114880959...}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = INTEGRATION

    def __init__(
        self,
        variables: Mapping[str, str],
        parameters: Mapping[str, Any] | None = None,
        *,
        exact: bool = True,
        temperature: float = 0.02,
        n_draws: int = 2**18,
        random_state: Any = None,
    ) -> None:
        self.variables, self.parameters = variables, parameters
        self.exact, self.temperature = exact, temperature
        self.n_draws, self.random_state = n_draws, random_state
        scope = self._scope()
        self._seed = int(new_generator(random_state).integers(2**63))
        if scope.variables:  # Invalid arguments show as soon as everything is drawn.
            plan = Plan(Query(scope, " + ".join(map(quote, scope.variables))), [])
            with np.errstate(all="ignore"):
                draws = plan.draw(64, np.random.default_rng(self._seed))
                Pass(plan, scope.start, Block({}, None, draws))

    def __repr__(self) -> str:
        return f"WeightedModel({self.variables!r}, {self.parameters!r})"

    def probability(
        self, formula: str, given: str | None = None, *, return_std: bool = False
    ) -> Any:
        """Compute the probability of a Boolean formula.

        Parameters
        ----------
        formula : str
            The event.
        given : str, default=None
            An event to condition on. It must have a positive probability.
        return_std : bool, default=False
            Whether to return the standard error too.

        Returns
        -------
        probability : float
        std : float
            Only with ``return_std=True``. It is 0 for an exact answer.
        """
        (value,), (std,) = self._answer(formula, given, boolean=True)
        return (value, std) if return_std else value

    def expectation(
        self, expression: str, given: str | None = None, *, return_std: bool = False
    ) -> Any:
        """Compute the mean of an expression, in which a Boolean counts as 0 or 1.

        Parameters
        ----------
        expression : str
            The quantity to average.
        given : str, default=None
            An event to condition on. It must have a positive probability.
        return_std : bool, default=False
            Whether to return the standard error too.

        Returns
        -------
        mean : float
        std : float
            Only with ``return_std=True``. It is 0 for an exact answer.
        """
        (mean,), (std,) = self._answer(expression, given)
        return (mean, std) if return_std else mean

    def gradient(self, formula: str, given: str | None = None, *, return_std: bool = False) -> Any:
        """Differentiate a probability or an expectation with respect to each parameter.

        Parameters
        ----------
        formula : str
            An event, or a quantity to average.
        given : str, default=None
            An event to condition on. It must have a positive probability.
        return_std : bool, default=False
            Whether to return the standard errors too.

        Returns
        -------
        gradient : dict of str to float
        std : dict of str to float
            Only with ``return_std=True``. It leaves out the bias due to `temperature`.
        """
        values, errors = self._answer(formula, given, with_gradient=True)
        names = self._scope().parameters
        gradient, std = (dict(zip(names, row[1:], strict=True)) for row in (values, errors))
        return (gradient, std) if return_std else gradient

    def _scope(self) -> Scope:
        validate_parameter_constraints(self._parameter_constraints, vars(self), "WeightedModel")
        return Scope([], self.variables, self.parameters)

    def _answer(
        self, formula: str, given: str | None, boolean: bool = False, with_gradient: bool = False
    ) -> tuple[list[float], list[float]]:
        """The value followed by any derivatives, and their standard errors."""
        scope = self._scope()
        query = Query(scope, formula, given, boolean=boolean)
        values, errors, n_effective = self._estimate(query, with_gradient)
        if query.is_event and np.isfinite(n_effective) and values[0] > 1 - RARE:
            # What is uncertain about an event this likely is its failure, which is rare.
            failure = Query(scope, formula, given, boolean=True, negated=True)
            values, errors, n_effective = self._estimate(failure, with_gradient)
            values = np.r_[1.0, np.zeros(len(values) - 1)] - values
        if query.is_event:
            values[0] = np.clip(values[0], 0, 1)

        if n_effective == 0:
            message = (
                f"No draw changes this answer from {values[0]:g}, so its standard error of 0 says "
                "nothing. It is right unless there is an exception that the search for rare "
                "events could not reach."
            )
            warn(message, EstimateWarning)
        elif n_effective < min(ENOUGH_DRAWS, _FAIR_SHARE * self.n_draws):
            message = (
                f"Few draws carry this answer, in effect {n_effective:.0f}, so it and its standard "
                "error may be far off. Raise n_draws."
            )
            warn(message, EstimateWarning)
        return values.tolist(), errors.tolist()

    def _plan(self, query: Query) -> Plan:
        return exact_plan(query, int(self.n_draws), {}, None) if self.exact else Plan(query, [])

    @np.errstate(all="ignore")
    def _estimate(self, query: Query, with_gradient: bool) -> _Estimate:
        plan = self._plan(query)
        draws = Draws(plan, int(self.n_draws), self._seed)
        has_condition = len(query.outputs) == 2
        # A sigmoid would give some weight to an impossible condition, so that is tried without.
        if has_condition or not with_gradient:
            replicates = _replicates(draws, None)
            if has_condition and replicates[:, 1, 0].mean() <= 0:
                reason = "it is impossible" + (", or too rare to be found" if plan.drawn else "")
                raise ValueError(f"The event in given has probability 0: {reason}.")
        if with_gradient:
            replicates = self._gradient_replicates(draws)
        return _Estimate(*_jackknife(replicates), draws.n_effective())

    def _gradient_replicates(self, draws: Draws) -> np.ndarray:
        """The relaxed replicates of `draws`, and of further rounds while the gradient is noisy."""
        replicates = _replicates(draws, draws.relax(self.temperature))
        for turn in range(1, _MAX_RARE_ROUNDS if draws.has_particles else _MAX_ROUNDS):
            values, errors = _jackknife(replicates)
            # An event that is all but certain is about to be answered through its failure.
            is_certain = draws.plan.query.is_event and values[0] > 1 - RARE
            if is_certain or np.all(errors[1:] <= _GRADIENT_ERROR * np.abs(values[1:])):
                break
            more = Draws(draws.plan, int(self.n_draws), self._seed + turn)
            replicates = np.vstack([replicates, _replicates(more, more.relax(self.temperature))])
        return replicates


def _replicates(draws: Draws, relaxation: Relaxation | None) -> np.ndarray:
    """The means by replicate and output, each followed by its derivatives with a `relaxation`."""
    plan, theta = draws.plan, draws.plan.scope.start

    def outputs(theta: Any, block: Block) -> Any:
        return anp.concatenate(evaluate(plan, theta, block, relaxation))

    replicates = []
    for replicate in draws.replicates():
        mean = 0.0
        for block in draws.blocks(replicate):
            if relaxation is None:
                result = outputs(theta, block)[:, None]
            else:
                pull_back, values = differentiate(outputs, theta, block)
                result = np.c_[values, [pull_back(unit) for unit in np.eye(len(values))]]
            mean = mean + result * (block.draws.shape[1] / replicate.shape[1])
        replicates.append(mean)
    return np.array(replicates)


def _jackknife(replicates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The answer and its errors. Leaving each replicate out carries scatter through a ratio."""
    mean, n = replicates.mean(axis=0), len(replicates)
    partial = [_ratio(mean + (mean - replicate) / max(n - 1, 1)) for replicate in replicates]
    errors = np.sqrt((n - 1) * np.var(partial, axis=0))
    errors[np.isnan(errors)] = np.inf
    return _ratio(mean), errors


def _ratio(means: np.ndarray) -> np.ndarray:
    """The only row of `means`, or the ratio of its two rows with the derivatives of that."""
    if len(means) == 1:
        return means[0]
    joint, given = means / means[1, 0]
    return np.r_[joint[0], joint[1:] - joint[0] * given[1:]]
