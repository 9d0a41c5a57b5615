"""Choosing the variables to integrate through their CDF."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from skpsdd.logic.backend import TooLarge
from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.core.circuit import MAX_COST
from skpsdd.wmi.core.distributions import FAMILIES
from skpsdd.wmi.core.evaluation import Block, Pass
from skpsdd.wmi.core.plan import COST_FACTOR, SMALL_COST, Plan
from skpsdd.wmi.core.query import Query

_N_DRAWS = 16  # Enough to rank the variables by their noise.
# An exact answer may cost as much as drawing would with a circuit of this size.
_COST_PER_DRAW = 128


def exact_plan(
    query: Query, n_draws: int, columns: Mapping[str, np.ndarray], rows: np.ndarray | None
) -> Plan:
    """The plan that integrates all it can, unless that costs far more than drawing.

    It does when several variables each have many atoms, since their intervals multiply.
    """
    chosen = _widest_variables(query, columns, rows)
    full = Plan(query, chosen)
    # Variables with one atom each add no intervals, so this plan is always affordable.
    plain = Plan(query, [name for name in chosen if len(query.slopes[name]) == 1])
    affordable = min(_COST_PER_DRAW * n_draws, MAX_COST) >> len(full.enumerated)
    with suppress(TooLarge):
        cheap = full.cost <= (SMALL_COST if full.drawn else max(affordable, SMALL_COST))
        if cheap or full.cost <= COST_FACTOR * plain.cost:
            return full
    return plain


def _widest_variables(
    query: Query, columns: Mapping[str, np.ndarray], rows: np.ndarray | None
) -> list[str]:
    """Variables that share no atom, preferring those that bring most noise to their atoms.

    What is left to draw is then smoothed by the widest CDF, so few draws find a rare event.
    Noise is measured on `rows`, at the parameters' starts.
    """
    atoms = [atom for slopes in query.slopes.values() for atom in slopes]
    if len(set(atoms)) == len(atoms):
        return list(query.slopes)
    plan = Plan(query, [])
    draws = plan.draw(_N_DRAWS, np.random.default_rng(0))
    run = Pass(plan, query.scope.start, Block(columns, rows, draws))
    noise: dict[Node, dict[str, float]] = {atom: {} for atom in atoms}
    for name, slopes in query.slopes.items():
        family = FAMILIES[query.scope.variables[name].distribution]
        # These quantiles lie one standard deviation either side of a normal's mean.
        low, high = (family.draw(run.arguments[name], level) for level in (0.16, 0.84))
        for atom, slope in slopes.items():
            noise[atom][name] = float(np.mean((run.value(slope) * (high - low)) ** 2))

    def share(name: str) -> float:
        return sum(noise[a][name] / (sum(noise[a].values()) or 1) for a in query.slopes[name])

    chosen: list[str] = []
    taken: set[Node] = set()
    for name in sorted(query.slopes, key=share, reverse=True):
        if taken.isdisjoint(query.slopes[name]):
            chosen.append(name)
            taken.update(query.slopes[name])
    return chosen
