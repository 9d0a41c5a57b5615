"""The values of tied columns as weights on bins, and the weights of draws."""

from collections.abc import Sequence

import numpy as np

from skpsdd.base.floats import TINY
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.ties.narrowing import Box
from skpsdd.tables.domain.ties.steps import Steps

FEW_PARTICLES = 8  # Effective ones, below which an estimate is not to be trusted.


def write_weights(
    domain: Domain,
    weights: np.ndarray,
    values: np.ndarray,
    steps: Sequence[Steps],
    columns: Sequence[int],
    leeway: float,
    within: Box | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Set the `weights` of `columns` to the probability of their `values`, given each bin.

    The greatest of a column is 1. Returns the log of the factor that this leaves out, a flag on
    the cells that `steps` solve for, and one on those that they draw.
    """
    layout = domain.layout
    codes = domain.codes(values)
    log_factor = np.zeros(len(values))
    solved, free = np.zeros((2, *values.shape), np.bool_)
    tied = {column for each in steps for column in each.columns}
    switches = [switch for each in steps for switch in each.group.switches if switch >= 0]
    for column in [*(column for column in columns if column not in tied), *switches]:
        weights[:, layout.bits(column)] = codes[:, [column]] == np.arange(layout.sizes[column])
        if column < domain.n_columns:
            free[:, column] = filled = ~np.isnan(values[:, column])
            log_factor[filled] += domain.bins[column].log_mass(values[filled, column])
    for each in steps:
        box = within or _unbounded(domain, values, each.columns)
        for column, chances, is_solved, is_free in each.weigh(values, codes, box, leeway):
            solved[:, column] = is_solved
            free[:, column] = is_free
            largest = np.maximum(chances.max(axis=1), TINY)
            weights[:, layout.bits(column)] = chances / largest[:, None]
            log_factor += np.log(largest)
    return log_factor, solved, free


def _unbounded(domain: Domain, values: np.ndarray, columns: Sequence[int]) -> Box:
    """A box that says nothing, but for whether a value in `columns` is off its grid."""
    box = Box.everything(domain.bins, len(values))
    for column in (j for j in columns if domain.columns[j].scale):
        cells = values[:, column]
        box.off_grid[np.abs(domain.columns[column].nearest(cells) - cells) > 0] = True
    return box


def continuous(domain: Domain, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Those of the flagged `cells` that have a density and no probability."""
    result = np.zeros(cells.shape, np.bool_)
    for place in np.flatnonzero(cells.any(axis=0)):
        bins = domain.bins[place]
        points = values[cells[:, place], place]
        if not bins.column.scale:
            result[cells[:, place], place] = bins.mass(bins.codes(points), points, points) == 0
    return result


def normalised(log_weights: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 along the last axis, or are all 0."""
    weights = np.exp(log_weights - np.maximum(log_weights.max(axis=-1, keepdims=True), -1 / TINY))
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1)


def effective_size(log_weights: np.ndarray) -> np.ndarray:
    """How many draws without weights are worth as much, along the last axis (Kish)."""
    squares = (normalised(log_weights) ** 2).sum(axis=-1)
    return np.divide(1, squares, out=np.zeros(squares.shape), where=squares > 0)
