"""Solving integer programs to the optimum."""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

# The greatest ratio of costs that one solve settles. More strains the solver's arithmetic.
_COST_RATIO = 2.0**20
_OPTIONS = {
    "mip_rel_gap": 0,
    # These solve smaller programs, in which HiGHS 1.12 prints a line that no option silences.
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


def cheapest_solution(
    costs: np.ndarray,
    constraints: list[LinearConstraint],
    integrality: np.ndarray,
    bounds: Bounds,
    **options: Any,
) -> np.ndarray | None:
    """The unknowns of an integer program, or None if none were found. No cost is negative.

    The solver's tolerances are absolute, so it overlooks a cost far below 1. Each solve settles
    the total of the dearest costs, and leaves the others to the next, in a smaller unit.
    """
    solution = None
    while costs.any():
        scaled = costs / max(costs.max() / _COST_RATIO, costs[costs > 0].min())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Unrecognized options")  # SciPy passes them on.
            result = milp(
                scaled,
                constraints=constraints,
                integrality=integrality,
                bounds=bounds,
                options=_OPTIONS | options,
            )
        if result.x is None:
            break
        solution = np.where(integrality, np.rint(result.x), result.x)
        is_dear = scaled >= 1
        settled = is_dear * costs / costs[is_dear].min()
        constraints = [*constraints, LinearConstraint(settled, ub=settled @ solution)]
        costs = np.where(is_dear, 0, costs)
    return solution
