"""Probabilities, expectations and gradients in a model without data."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar

import autograd.numpy as anp
import numpy as np
from sklearn.utils._param_validation import Interval, validate_parameter_constraints

from skpsdd.base.arguments import POSITIVE
from skpsdd.base.fitting import new_generator
from skpsdd.base.saving import Saved, public
from skpsdd.logic.language.names import quote
from skpsdd.wmi.evaluation import Block, Pass, Relaxation, differentiate, evaluate
from skpsdd.wmi.language import Scope
from skpsdd.wmi.plan import Plan
from skpsdd.wmi.query import Query
from skpsdd.wmi.selection import exact_plan

INTEGRATION: dict[str, Any] = {
    "exact": ["boolean"],
    "temperature": POSITIVE,
    "n_draws": [Interval(Integral, 2, 2**24, closed="both")],
    "random_state": ["random_state"],
}
_N_REPLICATES = 8


@public
class WeightedModel(Saved):
    """Random variables, and the weighted model integrals of formulas over them.

    An answer is exact when every variable can be summed out or integrated through its CDF.
    Other variables are drawn, and ``return_std=True`` gives the standard error.

    Parameters
    ----------
    variables : dict of str to str
        The distribution of each random variable: ``normal(mean, sd)``, ``lognormal(mean, sd)``,
        ``logistic(location, scale)``, ``uniform(low, high)``, ``exponential(rate)`` or
        ``bernoulli(p)``. Arguments may use parameters and other variables.
    parameters : dict of str to float, default=None
        The value of each parameter, such as the ``parameters_`` of a fitted estimator.
    exact : bool, default=True
        Whether to integrate through a CDF where that applies, or draw every real variable.
    temperature : float, default=0.02
        In `gradient`, the width of the sigmoid that replaces a comparison of drawn values, in
        standard deviations of what is compared. Lower is less biased and more noisy.
    n_draws : int, default=2**18
        The number of scrambled Sobol draws, rounded up to a power of two.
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
                Pass(plan, scope.start, Block({}, None, plan.draw(64, self._generator())))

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
        value, std = self._estimate(Query(self._scope(), formula, given, boolean=True))[:, 0]
        probability = float(np.clip(value, 0, 1))
        return (probability, float(std)) if return_std else probability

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
        mean, std = self._estimate(Query(self._scope(), expression, given))[:, 0].tolist()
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
        scope = self._scope()
        query = Query(scope, formula, given)
        if given is not None:  # A sigmoid would give some weight to an impossible event.
            self._estimate(query)
        estimates = self._estimate(query, Relaxation(self.temperature, {}))[:, 1:].tolist()
        gradient, std = (dict(zip(scope.parameters, row, strict=True)) for row in estimates)
        return (gradient, std) if return_std else gradient

    def _scope(self) -> Scope:
        validate_parameter_constraints(self._parameter_constraints, vars(self), "WeightedModel")
        return Scope([], self.variables, self.parameters)

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    @np.errstate(all="ignore")
    def _estimate(self, query: Query, relaxation: Relaxation | None = None) -> np.ndarray:
        """The value, and with a `relaxation` its derivatives; under them, their standard errors.

        Sobol draws are not independent, so the error comes from scrambling them several times.
        """
        plan = exact_plan(query, int(self.n_draws), {}, None) if self.exact else Plan(query, [])
        rng, n_draws = self._generator(), -(-int(self.n_draws) // _N_REPLICATES)
        n = _N_REPLICATES if plan.drawn else 1
        replicates = np.array([_means(plan, plan.draw(n_draws, rng), relaxation) for _ in range(n)])
        mean = replicates.mean(axis=0)
        if len(mean) == 2 and mean[1, 0] <= 0:
            reason = "it is impossible, or too rare for n_draws" if n > 1 else "it is impossible"
            raise ValueError(f"The event in given has probability 0: {reason}.")
        # Leaving each replicate out in turn carries their scatter through the ratio.
        partial = [_answer(mean + (mean - replicate) / max(n - 1, 1)) for replicate in replicates]
        std = np.sqrt((n - 1) * np.var(partial, axis=0))
        return np.array([_answer(mean), np.where(np.isnan(std), np.inf, std)])


def _means(plan: Plan, draws: np.ndarray, relaxation: Relaxation | None) -> np.ndarray:
    """A row for each output: its mean over the draws, and with a `relaxation` its derivatives."""

    def outputs(theta: Any, part: np.ndarray) -> Any:
        return anp.concatenate(evaluate(plan, theta, Block({}, None, part), relaxation))

    theta, results = plan.scope.start, []
    size = 1 << max(plan.block_cells.bit_length() - 1, 6)
    for part in np.split(draws, max(draws.shape[1] // size, 1), axis=1):
        if relaxation is None:
            results.append(outputs(theta, part)[:, None])
        else:
            pull_back, values = differentiate(outputs, theta, part)
            results.append(np.c_[values, [pull_back(unit) for unit in np.eye(len(values))]])
    return np.mean(results, axis=0)


def _answer(means: np.ndarray) -> np.ndarray:
    """The only row of `means`, or the ratio of its two rows with the derivatives of that."""
    if len(means) == 1:
        return means[0]
    joint, given = means / means[1, 0]
    return np.r_[joint[0], joint[1:] - joint[0] * given[1:]]
