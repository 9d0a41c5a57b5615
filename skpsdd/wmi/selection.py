"""Choosing the variables to integrate through their CDF, when several share an atom."""

from collections.abc import Mapping

import numpy as np

from skpsdd.logic.syntax import Node
from skpsdd.wmi.distributions import FAMILIES
from skpsdd.wmi.evaluation import Block, Pass
from skpsdd.wmi.plan import Plan
from skpsdd.wmi.query import Query

_N_DRAWS = 16


def choose_integrated(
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
