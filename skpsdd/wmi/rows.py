"""The probability of an event in a WeightedModel, under other parameters in each of many rows."""

import copy
from typing import Any

import numpy as np

from skpsdd.logic.language.names import quote, suggest
from skpsdd.wmi.core.evaluation import Block, Relaxation, differentiate, evaluate
from skpsdd.wmi.core.plan import Plan
from skpsdd.wmi.core.query import Query
from skpsdd.wmi.model import WeightedModel
from skpsdd.wmi.rare.draws import FEWEST_HITS, RARE, sobol_replicates


@np.errstate(all="ignore")
def probabilities(
    model: WeightedModel, event: str, names: list[str], values: np.ndarray, with_gradient: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `values` (n_rows, len(names)): the answer, and its derivatives if asked.

    All rows share the model's own draws, where it needs any.
    """
    scope = model._scope()
    for name in (name for name in names if name not in scope.parameters):
        known = ", ".join(map(quote, scope.parameters)) or "none"
        raise ValueError(
            f"The model has no parameter {quote(name)}.{suggest(name, scope.parameters)} "
            f"It has {known}."
        )
    for row, place in np.argwhere(~np.isfinite(values))[:1]:
        raise ValueError(f"The parameter {quote(names[place])} is not finite in row {row}.")
    places = [list(scope.parameters).index(name) for name in names]
    theta = np.tile(scope.start, (len(values), 1))
    theta[:, places] = values
    plan = model._plan(Query(scope, event, boolean=True))
    replicates = list(sobol_replicates(plan, int(model.n_draws), model._seed))
    draws = np.hstack(replicates)
    relaxation = Relaxation(model.temperature, {}) if plan.drawn else None
    chances, slopes = _means(plan, theta, draws, None, with_gradient and not relaxation)
    if with_gradient and relaxation:
        slopes = _means(plan, theta, draws, relaxation, True)[1]

    # The draws must adapt to an event that is rare, and so to one row.
    rare = max(RARE, FEWEST_HITS / replicates[0].shape[1]) if plan.drawn else -1
    for row in np.flatnonzero(np.minimum(chances, 1 - chances) < rare):
        alone = copy.copy(model)
        alone.parameters = dict(zip(scope.parameters, theta[row].tolist(), strict=True))
        chances[row] = alone.probability(event)
        slopes[row] = list(alone.gradient(event).values()) if with_gradient else 0
    return chances.clip(0, 1), slopes[:, places]


def _means(
    plan: Plan, theta: np.ndarray, draws: np.ndarray, relaxation: Relaxation | None, slopes: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The event's mean over the `draws` for each row of `theta`; and its `slopes`, or zeros."""

    def chance(own: Any, block: Block) -> Any:
        return evaluate(plan, own, block, relaxation)[0]

    means = np.zeros(len(theta))
    derivatives = np.zeros(theta.shape)
    for part in np.array_split(draws, -(-draws.shape[1] // plan.block_cells), axis=1):
        share = part.shape[1] / draws.shape[1]
        for rows in plan.row_blocks(part, len(theta)):
            own = theta[rows].T[:, :, None]
            block = Block({}, np.arange(len(theta))[rows], part)
            if slopes:
                pull_back, values = differentiate(chance, own, block)
                derivatives[rows] += share * pull_back(np.ones(len(values)))[:, :, 0].T
            means[rows] += share * (values if slopes else chance(own, block))
    return means, derivatives
