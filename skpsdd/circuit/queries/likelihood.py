"""The log-probability of evidence."""

from collections.abc import Sequence

import numpy as np

from skpsdd.circuit.kernels.flows import propagate
from skpsdd.circuit.kernels.paths import path_scores
from skpsdd.circuit.weighted import Mixture, WeightedGraph
from skpsdd.data.rows import Rows


def row_scores(member: WeightedGraph, rows: Rows) -> np.ndarray:
    """The log-probability of each row: by its path where it has one, and else in floating point."""
    graph = member.graph
    if graph.deterministic and not rows.missing.size:
        return path_scores(member, rows)
    scores = np.empty(len(rows))
    pathless = np.asarray(rows.missing.any(axis=1) | (not graph.deterministic))
    if not pathless.all():
        scores[~pathless] = path_scores(member, rows.take(~pathless))
    if pathless.any():
        blocks = (block.cells() for block in rows.take(pathless).blocks())
        scores[pathless] = np.concatenate([propagate(member, cells).scores for cells in blocks])
    return scores


def member_scores(members: Sequence[WeightedGraph], evidence: Rows | np.ndarray) -> np.ndarray:
    """The log-probability of each row under each member, of shape (n_members, n_rows)."""
    if isinstance(evidence, np.ndarray) and evidence.ndim == 3:
        return np.array([propagate(member, evidence).scores for member in members])
    rows = evidence if isinstance(evidence, Rows) else Rows.from_cells(evidence)
    return np.array([row_scores(member, rows) for member in members])


def posterior(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mixture's score for each row, and its members' responsibilities, from `member_scores`."""
    with np.errstate(divide="ignore"):
        joint = scores + np.log(weights)[:, None]
        top = np.maximum(joint.max(axis=0), -1e300)  # Finite, also for a row that is ruled out.
        np.exp(np.subtract(joint, top, out=joint), out=joint)
        total = joint.sum(axis=0)
        return np.log(total) + top, np.divide(joint, np.maximum(total, 1), out=joint)


def log_likelihood(mixture: Mixture, evidence: np.ndarray) -> np.ndarray:
    """log p(evidence) for each row."""
    scores = member_scores(mixture.members, evidence)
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
