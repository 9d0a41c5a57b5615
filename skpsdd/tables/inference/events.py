"""Samples, probabilities and expectations, given a formula."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from skpsdd.base.warning import warn
from skpsdd.exceptions import EstimateWarning
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import columns_of, evaluate, linear_in_columns
from skpsdd.tables.domain.regions import Regions
from skpsdd.tables.domain.rules.atoms import FALSE, TRUE, Empty, Formula, leaf
from skpsdd.tables.domain.rules.reading import joined
from skpsdd.tables.domain.ties.narrowing import SWITCH_TRUTHS
from skpsdd.tables.inference.boxes import MAX_BOXES, boxes
from skpsdd.tables.inference.conditional import ANYTHING, Conditional, Draws, impossible, log_points
from skpsdd.tables.inference.model import Model
from skpsdd.tables.inference.posterior import Posterior
from skpsdd.tables.inference.weighing import effective_size, normalised

N_DRAWS = 20_000  # For what is not exact. The standard error of a probability is 0.0035 at most.
_N_GIVEN = 5_000  # The fewest draws that must obey `given`; a rarer one gets draws of its own.
_N_FOR_SHARES = 1_000  # Draws of each soft rule's exceptions. Its rate is right to a few percent.
_N_RARE = 100  # An event that fewer draws obey gets draws of its own too.


class Estimate(NamedTuple):
    value: float
    std: float = 0.0  # Its standard error.


def probability(model: Model, event: Formula, given: Formula) -> Estimate:
    both = joined([event, given])
    if _is_exact(model, both) and (part := _exact(model, both)) and (whole := _exact(model, given)):
        total = logsumexp(whole[1]) if len(whole[1]) else -np.inf
        if total == -np.inf:
            raise impossible(given)
        value = min(float(np.exp(part[1] - total).sum()), 1.0)
        if model.valid_share == 1 or value in (0, 1):
            return Estimate(value)
        draws = _draws_given(model, given)
        return _without_rejected(value, event.truth(draws.rejected) == TRUE, draws)
    draws = _draws_given(model, given)
    value, std = _average(event.truth(draws.values) == TRUE, draws.log_weights)
    size = float(effective_size(draws.log_weights))
    if value * size < _N_RARE and (rare := _rare(model, both, draws)):
        return rare
    return Estimate(value, max(std, 1 / size))  # Draws cannot tell 1 from a little less.


def expectation(model: Model, expression: Node, given: Formula) -> Estimate:
    """The mean over the rows in which no cell of `expression` is empty."""
    domain = model.domain
    places = columns_of(expression)
    filled = Node("and", tuple(Node("not", (leaf(Empty(place)),)) for place in places))
    names = ", ".join(domain.schema.names[place] for place in places)
    given = joined([given, Formula(filled, f"a value in {names}")])
    form = linear_in_columns(expression)
    if form is None or not _is_exact(model, given) or not (exact := _exact(model, given)):
        # Under the model's heavy tails, exp(x) and log(x) would have no mean.
        draws = _draws_given(model, given, reluctant=form is None)
        results = evaluate(expression, draws.values)
        if not np.isfinite(results).all():
            raise expression.error("This has no finite value in some rows. Use given.")
        return _average(results, draws.log_weights)
    regions = exact[0].take(exact[1] > -np.inf)
    scores = exact[1][exact[1] > -np.inf]
    if not len(regions):
        raise impossible(given)
    chances = model.chances(regions.weights())
    means = np.bincount(domain.layout.owner, softmax(scores) @ (chances * regions.means()))
    value = sum(float(c) * (1 if j is None else float(means[j])) for j, c in form.items())
    if model.valid_share == 1:
        return Estimate(value)
    draws = _draws_given(model, given)
    return _without_rejected(value, evaluate(expression, draws.rejected), draws)


def _is_exact(model: Model, event: Formula) -> bool:
    is_untied = not event.has_ties and model.domain.ties.inexact_columns.isdisjoint(event.columns)
    return is_untied and model.reweighting is None and model.domain.added.is_exact


def _exact(model: Model, event: Formula) -> tuple[Regions, np.ndarray] | None:
    """The regions that make up `event`, and the log-probability of each before rejection."""
    if (regions := boxes(model.domain, event)) is None:
        warn(
            f"The event has more than {MAX_BOXES:,} cases, so it is estimated from draws.",
            EstimateWarning,
        )
        return None
    if model.domain.ties.groups:
        regions = regions.take(regions.copy().narrow())
    scores = model.log_mass(regions.weights())
    return regions, scores + log_points(regions).sum(axis=1)


def _average(results: np.ndarray, log_weights: np.ndarray) -> Estimate:
    weights = normalised(log_weights)
    mean = float(np.clip(weights @ results, results.min(), results.max()))
    mean = float(results[0]) if (results == results[0]).all() else mean
    return Estimate(mean, float(np.sqrt(weights**2 @ (results - mean) ** 2)))


def _without_rejected(before: float, rejected: np.ndarray, draws: Draws) -> Estimate:
    """A mean that is exact `before` rejection, less the part of the draws that were `rejected`."""
    n_valid = len(draws.values)
    value = before - (rejected - before).sum() / n_valid
    return Estimate(float(value), float(np.sqrt(((rejected - value) ** 2).sum()) / n_valid))


def n_draws_of(conditional: Conditional) -> int:
    """Fewer where they take particles, as after `condition`, since those cost far more."""
    return N_DRAWS if conditional.posterior.is_direct else _N_GIVEN


def _draws_given(model: Model, given: Formula, reluctant: bool = False) -> Draws:
    """Always the same, so that estimates are repeatable and agree with each other."""
    if reluctant not in model.cache:
        conditional = Conditional(model, ANYTHING, reluctant)
        model.cache[reluctant] = conditional.draws(n_draws_of(conditional))
    draws = model.cache[reluctant].given(given)
    if len(draws.values) >= _N_GIVEN:
        return draws
    if model.cache.get("given", (None,))[0] != (given.tree, reluctant):
        draws = Conditional(model, given, reluctant).draws(_N_GIVEN)
        model.cache["given"] = (given.tree, reluctant), draws
    return model.cache["given"][1]


def _rare(model: Model, both: Formula, draws: Draws) -> Estimate | None:
    """The probability of `both` over that of the condition of `draws`, each from its own draws."""
    conditional = Conditional(model, both, reluctant=False)
    if not conditional.is_possible:
        return Estimate(0.0)
    if conditional.has_no_width or (rare := conditional.try_draws(_N_GIVEN)) is None:
        return None
    value = min(float(np.exp(rare.log_mass - draws.log_mass)), 1.0)
    return Estimate(value, value * float(np.hypot(rare.mass_error, draws.mass_error)))


def exception_shares(model: Model) -> dict[str, float]:
    """For each soft rule, the probability of the rows that break it."""
    domain = model.domain
    soft = [rule for rule in domain.rules if rule.is_soft]
    if not soft:
        return {}
    regions = Regions.everything(domain, len(soft))
    for row, rule in enumerate(soft):
        regions.allowed_bins(domain.flag_of(rule))[row] = SWITCH_TRUTHS == FALSE
    posterior = Posterior(model, regions)
    rows = np.flatnonzero(posterior.log_masses > -np.inf)
    rng = np.random.default_rng(0)
    if posterior.is_direct:
        repeats = np.bincount(rows, minlength=len(posterior)) * _N_FOR_SHARES
        (origin, _, log_weights), valid = posterior.draw_directly(repeats, -np.inf, rng)
        log_weights = np.where(valid, log_weights + posterior.log_masses[origin], -np.inf)
    else:
        particles = posterior.draw(rows, _N_FOR_SHARES, rng).thinned(-np.inf, rng)
        origin, _, log_weights = posterior.completed(particles, 1, rng)
    points = (log_points(posterior.regions) * ~posterior.weighed).sum(axis=1)
    totals = np.bincount(origin, np.exp(log_weights + points[origin]), len(posterior))
    shares = np.zeros(len(soft))
    shares[posterior.possible] = np.minimum(totals / _N_FOR_SHARES / model.valid_share, 1)
    return {rule.text: float(share) for rule, share in zip(soft, shares, strict=True)}
