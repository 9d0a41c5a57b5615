"""A variable order that keeps dependent columns close, at no cost to the constraint's size."""

from collections.abc import Sequence

import numpy as np

from skpsdd.circuit.rows import Rows
from skpsdd.logic.layers import Layers
from skpsdd.logic.symmetry import Run
from skpsdd.structure.dependence import mutual_information, spanning_tree

_MAX_COLUMNS = 1024


def reorder(layers: Layers, runs: Sequence[Run], rows: Rows, rng: np.random.Generator) -> Layers:
    """Arrange the groups of each run, and then the independent blocks, along Chow-Liu trees."""
    order = layers.order.copy()
    for levels, is_ranking in runs:
        groups = order[levels].T if is_ranking and rng.random() < 0.5 else order[levels]
        order[levels] = groups[_arrange(list(groups), rows, rng)]
    blocks = np.split(np.arange(len(order)), layers.cuts[1:-1])
    arranged = _arrange([order[block] for block in blocks], rows, rng)
    return layers._replace(order=order).take(np.concatenate([blocks[i] for i in arranged]))


def _arrange(groups: list[np.ndarray], rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """Depth-first order from a random root, over groups of columns.

    Comparing all pairs is quadratic, so a wide table is arranged a stretch at a time.
    """
    sizes = np.array([len(group) for group in groups])
    stretch = (np.cumsum(sizes) - 1) // _MAX_COLUMNS
    arranged = np.arange(len(groups))
    for part in np.split(arranged, np.flatnonzero(np.diff(stretch)) + 1):
        if len(part) > 2 and sizes[part].sum() <= 2 * _MAX_COLUMNS:
            strength = mutual_information(rows.select(np.concatenate([groups[i] for i in part])))
            firsts = np.cumsum(sizes[part]) - sizes[part]
            strength = np.add.reduceat(np.add.reduceat(strength, firsts), firsts, axis=1)
            part[:] = part[spanning_tree(strength, int(rng.integers(len(part))))[1]]
        else:
            rng.shuffle(part)
    return arranged
