"""The log-probability of the observed cells of rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from skpsdd.circuit.flows import propagate
from skpsdd.circuit.graph import Mixture
from skpsdd.circuit.paths import path_scores
from skpsdd.circuit.rows import Rows

if TYPE_CHECKING:
    from skpsdd.circuit.circuit import Circuit


def row_scores(circuit: "Circuit", rows: Rows) -> np.ndarray:
    """The log-probability of each row: by its path where it has one, and else in floating point."""
    if circuit.deterministic and not rows.missing.size:
        return path_scores(circuit._graph, circuit._detours, rows)
    scores = np.empty(len(rows))
    pathless = np.asarray(rows.missing.any(axis=1) | (not circuit.deterministic))
    if not pathless.all():
        scores[~pathless] = path_scores(circuit._graph, circuit._detours, rows.take(~pathless))
    if pathless.any():
        blocks = (block.cells() for block in rows.take(pathless).blocks())
        flows = [propagate(circuit._graph, circuit._log_weight, cells) for cells in blocks]
        scores[pathless] = np.concatenate([flow.scores for flow in flows])
    return scores


def member_scores(circuits: Sequence["Circuit"], rows: Rows) -> np.ndarray:
    """`row_scores` under each circuit, of shape (n_circuits, n_rows)."""
    return np.array([row_scores(circuit, rows) for circuit in circuits])


def posterior(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mixture's score for each row, and each member's share of it, from `member_scores`."""
    with np.errstate(divide="ignore"):
        shares = scores + np.log(weights)[:, None]
        top = np.maximum(shares.max(axis=0), -1e300)
        np.exp(np.subtract(shares, top, out=shares), out=shares)
        total = shares.sum(axis=0)
        return np.log(total) + top, np.divide(shares, np.maximum(total, 1), out=shares)


def log_likelihood(mixture: Mixture, cells: np.ndarray) -> np.ndarray:
    """log p(observed cells) for each row of `cells`."""
    scores = member_scores(mixture.circuits, Rows.from_cells(cells))
    if len(scores) == 1:
        return scores[0] + np.log(mixture.weights[0])
    return posterior(scores, mixture.weights)[0]


def require_possible(scores: np.ndarray, first_row: int) -> None:
    """Refuse to condition on evidence of probability 0."""
    if len(impossible := np.flatnonzero(scores == -np.inf)):
        raise ValueError(
            f"Row {first_row + impossible[0]} has probability 0, so nothing can be conditioned "
            "on it: its observed cells break the model's rules. Correct them or set them to NaN."
        )
