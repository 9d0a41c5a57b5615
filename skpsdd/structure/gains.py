"""What a split or a clone would gain in likelihood and add in size, without carrying it out."""

import numpy as np

from skpsdd.base.arrays import empty, zeros
from skpsdd.base.jit import inline, kernel

# An operation also takes the copies that are nearly as good as its best, which would else be
# left to many later clones.
_DISCOUNT = 0.7


@inline
def _xlogx(x: float) -> float:
    return x * np.log(x) if x > 0 else 0.0


@kernel
def copy_effects(
    path: np.ndarray,
    vnodes: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    owner: np.ndarray,
    flow: np.ndarray,
    node_flow: np.ndarray,
    width: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood and the elements added by copying for `rows` at each of `vnodes`.

    Both have shape (len(vnodes) + 1, len(columns) + 1). Column 0 is for a clone, which makes one
    copy, and the others for the splits, which make one for each value. The last row is for the
    split element itself, and its size is 0 where the rows have only one value.
    """
    m = len(columns) + 1
    # A row's weight, and then that weight where a cell is 1.
    marks = empty((len(rows), m), np.float64)
    for i in range(len(rows)):
        marks[i, 0] = weights[rows[i]]
        for j in range(1, m):
            marks[i, j] = marks[i, 0] * cells[rows[i], columns[j - 1]]
    gain, size = zeros((len(vnodes) + 1, m), np.float64), zeros((len(vnodes) + 1, m), np.float64)
    slot, node_slot = zeros(len(owner), np.int32), zeros(len(width), np.int32)
    counts = empty((len(rows) + 1, m), np.float64)
    node_counts = empty((len(rows) + 1, m), np.float64)
    elements, nodes = empty(len(rows) + 1, np.int64), empty(len(rows) + 1, np.int64)
    for v in range(len(vnodes)):
        n_elements = n_nodes = 0
        for i in range(len(rows)):
            e = path[vnodes[v], rows[i]]
            if not slot[e]:
                slot[e] = n_elements = n_elements + 1
                elements[n_elements] = e
                counts[n_elements] = 0.0
            place = np.uint32(slot[e])
            for j in range(m):
                counts[place, j] += marks[i, j]
        for s in range(1, n_elements + 1):
            node = owner[elements[s]]
            if not node_slot[node]:
                node_slot[node] = n_nodes = n_nodes + 1
                nodes[n_nodes] = node
                node_counts[n_nodes] = 0.0
            for j in range(m):
                node_counts[node_slot[node], j] += counts[s, j]
            if width[node] > 1:
                _add_parting(gain[v], counts[s], flow[elements[s]], 1.0)
        for s in range(1, n_nodes + 1):
            node, moved = nodes[s], node_counts[s, 0]
            if width[node] > 1:
                _add_parting(gain[v], node_counts[s], node_flow[node], -1.0)
            if node > 2 * cells.shape[1]:
                stays = node_flow[node] > moved * (1 + 1e-9)
                for j in range(m):
                    size[v, j] += width[node] * (int(stays) + int(0 < node_counts[s, j] < moved))
    counts[0] = 0.0
    for i in range(len(rows)):
        for j in range(m):
            counts[0, j] += marks[i, j]
    _add_parting(gain[-1], counts[0], counts[0, 0], 1.0)
    for j in range(m):
        size[-1, j] = 0 < counts[0, j] < counts[0, 0]
    return gain, size


@inline
def _add_parting(gain: np.ndarray, counts: np.ndarray, before: float, sign: float) -> None:
    """The change in the sum of c log c as ``counts[0]`` leaves a count and is divided in two."""
    moved = counts[0]
    rest = _xlogx(before - moved) - _xlogx(before)
    undivided = rest + _xlogx(moved)
    for j in range(len(gain)):
        ones = counts[j]
        gain[j] += sign * (
            rest + _xlogx(ones) + _xlogx(moved - ones) if 0 < ones < moved else undivided
        )


@kernel
def best_ratio(
    gain: np.ndarray, size: np.ndarray, above: np.ndarray, leaves: np.ndarray
) -> tuple[float, int, np.ndarray]:
    """The best gain per element, its column of `gain`, and a flag for each vtree node to copy.

    At a given price for an element, one pass up the vtree finds the most profitable copies. Their
    ratio is the next price, until it stops rising (Dinkelbach's method). `above` has the row of
    each vtree node's parent, -1 being the last, and `leaves` that of the leaf which each split
    must reach.
    """
    n = len(above)
    ratio, choice, chosen = 0.0, 0, zeros(n, np.bool_)
    copied, gains, sizes = empty(n, np.bool_), empty(n + 1, np.float64), empty(n + 1, np.float64)
    last = False
    while True:
        price = ratio * _DISCOUNT if last else ratio
        profit, reached = 0.0, 0.0
        for j in range(len(leaves)):
            if j and not size[n, j]:
                continue
            copied[:] = False
            v = leaves[j]
            while v >= 0:
                copied[v], v = True, above[v]
            for v in range(n + 1):
                gains[v], sizes[v] = gain[v, j], size[v, j]
            for v in range(n - 1, -1, -1):
                copied[v] |= gains[v] > price * sizes[v] + 1e-7
                if copied[v]:
                    gains[above[v]] += gains[v]
                    sizes[above[v]] += sizes[v]
            if gains[n] - price * sizes[n] > profit:
                profit, reached, choice = (
                    gains[n] - price * sizes[n],
                    gains[n] / max(sizes[n], 1),
                    j,
                )
                for v in range(n):
                    chosen[v] = copied[v] and (above[v] < 0 or chosen[above[v]])
        if last:
            return ratio, choice, chosen
        last = reached <= ratio * 1.01
        ratio = max(ratio, reached)
