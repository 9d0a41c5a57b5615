"""The cheapest cells to change in a row that breaks many linear ties, by integer programming.

Hitting sets take one conflict at a time, and a table with its margins has thousands of them.
"""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint

from skpsdd.base.programs import cheapest_solution
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import Regions, are_possible
from skpsdd.tables.domain.rules.atoms import FALSE, Tie

_MANY_BROKEN = 5  # Linear ties that share cells. Fewer are left to the search, which is likelier.
_SHARED = 1.5  # The mean number of ties for a cell, from which they are taken to share them.
_MAX_NODES = 5_000  # After these, the solver's best repair so far is taken.
_ROOM = 1.0  # How far a cell may move, in totals of the ties' errors.
_STEPS = 100.0  # That total in the program's units, which keeps its numbers moderate.


def programmed_changes(
    domain: Domain, observed: Observed, changeable: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A flag on the cells to change, and one on the rows for which that is a cheapest repair."""
    values = observed.values
    changes = np.zeros(values.shape, np.bool_)
    solved = np.zeros(len(values), np.bool_)
    ties = [t for t in domain.ties.firm if t.coefficients and max(t.columns) < values.shape[1]]
    n_broken = sum((tie.truth(values) == FALSE for tie in ties), np.zeros(len(values)))
    cells = [j for tie in ties for j in tie.columns]
    is_shared = len(cells) > _SHARED * len(set(cells))
    rows = np.flatnonzero((n_broken >= _MANY_BROKEN) & is_shared)
    if not len(rows):
        return changes, solved
    changeable = changeable[rows] & np.isfinite(costs)
    bounds = Regions.of_rows(domain, observed.take(rows).without(changeable))
    for at in np.flatnonzero(bounds.narrow()).tolist():
        ends = domain.visible(bounds.low)[at], domain.visible(bounds.high)[at]
        changes[rows[at]] = _cheapest(domain, ties, values[rows[at]], changeable[at], costs, ends)
    # The program knows only the linear ties. Where its cells mend all rules, none are cheaper.
    solved[rows] = are_possible(domain, observed.take(rows).without(changes[rows]))
    return changes, solved & changes.any(axis=1)


def _cheapest(
    domain: Domain,
    ties: list[Tie],
    row: np.ndarray,
    changeable: np.ndarray,
    costs: np.ndarray,
    ends: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """The unknowns are each cell's move, and whether it moves."""
    ties = [tie for tie in ties if not np.isnan(row[list(tie.columns)]).any()]
    matrix = np.zeros((len(ties), len(row)))
    n = len(row)
    cells = np.nan_to_num(row)
    for line, tie in zip(matrix, ties, strict=True):
        line[list(tie.columns)] = tie.coefficients
    errors = matrix @ cells + [tie.constant for tie in ties]
    is_equation = np.array([tie.op == "==" for tie in ties])
    total = np.where(is_equation, np.abs(errors), np.maximum(errors, 0)).sum()
    unit = total / _STEPS
    room = _ROOM * _STEPS / np.where(matrix != 0, np.abs(matrix), np.inf).min(axis=0)
    low, high = (np.clip((end - cells) / unit, -room, room) * changeable for end in ends)
    is_broken = np.array([tie.truth(row[None])[0] == FALSE for tie in ties])
    identity = np.eye(n)
    targets = -errors / unit
    none = np.zeros(matrix.shape)
    solution = cheapest_solution(
        np.r_[np.zeros(n), np.where(changeable, costs, 0)],
        constraints=[
            LinearConstraint(np.c_[matrix, none], np.where(is_equation, targets, -np.inf), targets),
            LinearConstraint(
                np.block([[identity, -np.diag(high)], [-identity, np.diag(low)]]), ub=0
            ),
            LinearConstraint(np.c_[none, matrix != 0][is_broken], lb=1),  # It only saves time.
        ],
        integrality=np.repeat([0, 1], n),
        bounds=Bounds(np.r_[low, np.zeros(n)], np.r_[high, changeable]),
        node_limit=_MAX_NODES,
        presolve=False,
    )
    return np.zeros(n, np.bool_) if solution is None else solution[n:] > 0.5
