"""Standard errors from the profile of the loss over a knot.

The loss has a kink wherever a knot crosses a row, so its curvature at the fit says little about
how far the knot could lie. Intervals from the Fisher information alone are then too narrow, for
the knot and for the parameters that would move with it.
"""

import numpy as np

from skpsdd.wmi.gradients.linear import Point, Profile

_Z = 1.96  # The errors are made for 95% intervals.
# Trial distances from the fit, in the knot's Fisher errors: close together where the interval
# usually ends, and then far out, for a second minimum. Each costs two passes over the rows.
_DISTANCES = np.r_[np.arange(0, 4, 0.5), np.geomspace(4, 64, 13)]


def profile_errors(
    profile: Profile, fit: Point, root: np.ndarray, rise: float, knot: int, crossings: np.ndarray
) -> np.ndarray:
    """For each parameter, its greatest distance from `fit` in the 95% region, over 1.96.

    The region is traced along the parameter `knot`, which meets the rows at the sorted `crossings`.
    `root` times its transpose is the Fisher covariance. If the loss were quadratic, it would go up
    by `rise` at a distance of one error.
    """
    objective, root = profile.objective, np.nan_to_num(root)
    # How the parameters move with one error of the knot, and their errors if it were known.
    direction = root[knot] / np.linalg.norm(root[knot])
    step = root @ direction
    errors_given_knot = np.linalg.norm(root - np.outer(step, direction), axis=1)

    # With a single row beyond the knot, the slope there can grow without bound at no cost.
    inner = np.r_[crossings[1:-1], fit.theta[knot]]
    reaches = []
    for sign, end in ((-1, inner.min()), (1, inner.max())):
        distances = np.unique(np.minimum(_DISTANCES, abs(end - fit.theta[knot]) / step[knot]))
        trials = fit.theta + sign * np.outer(distances, step)
        thetas, losses = profile.over(np.clip(trials, objective.low, objective.high))
        scores = np.sqrt(np.maximum(losses - fit.loss, 0) / rise)
        thetas, scores = _within_region(thetas, scores)
        # What the knot leaves of the allowed rise, the other parameters may use.
        slack = np.outer(np.sqrt(_Z**2 - scores**2), errors_given_knot)
        reaches.append(np.abs(thetas - fit.theta) + slack)
    return np.vstack(reaches).max(axis=0, initial=0) / _Z


def _within_region(thetas: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The trials whose scores are at most 1.96, and the points at which their path leaves those."""
    inside = scores <= _Z
    last = np.flatnonzero(inside[:-1] & ~inside[1:])
    shares = (_Z - scores[last]) / (scores[last + 1] - scores[last])
    edges = thetas[last] + shares[:, None] * (thetas[last + 1] - thetas[last])
    return np.vstack([thetas[inside], edges]), np.r_[scores[inside], np.full(len(edges), _Z)]
