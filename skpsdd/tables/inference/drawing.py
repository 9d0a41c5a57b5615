"""Drawing values for rows of bins."""

from collections.abc import Sequence

import numpy as np

from skpsdd.base.noise import Noise
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.regions import Regions
from skpsdd.tables.domain.ties.steps import Steps


def draw_values(
    regions: Regions,
    origin: np.ndarray,
    codes: np.ndarray,
    steps: Sequence[Steps],
    leeway: float,
    noise: Noise,
) -> tuple[np.ndarray, np.ndarray]:
    """Values for `codes`, inside the regions at `origin`; and whether they obey the `steps`."""
    box = regions.box(origin)
    valid = np.ones(len(origin), np.bool_)
    values = np.empty(box.low.shape, order="F")
    tied = {column for each in steps for column in each.columns}
    for place, bins in enumerate(regions.domain.bins):
        if place not in tied:
            ends = box.low[:, place], box.high[:, place]
            values[:, place] = _inside(bins, codes[:, place], *ends, noise.random(len(codes)))
    for each in steps:
        values[:, each.columns], is_valid = each.draw(codes, box, leeway, noise)
        valid &= is_valid
    return values, valid


def _inside(
    bins: Bins, codes: np.ndarray, low: np.ndarray, high: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """A value from each bin between `low` and `high`, or the end nearest to the bin."""
    is_empty = codes == bins.n_filled
    codes = np.where(is_empty, 0, codes)
    if (low == bins.low[0]).all() and (high == bins.high[-1]).all():
        first, last = bins.low[codes], bins.high[codes]
    else:
        first, last = bins.clipped(codes, low, high)
    values = np.where(first == last, first, np.clip(bins.low[codes], low, high))
    if len(rows := np.flatnonzero(first < last)):
        values[rows] = bins.draw(codes[rows], first[rows], last[rows], uniforms[rows])
    return np.where(is_empty, np.nan, values)
