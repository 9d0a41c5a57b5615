"""What a configurator asks of a diagram: how many rows, a random one, and what is forced.

Cells are 0, 1, or -1 for unknown. The *density* of a node is the share of all completions of a
row that satisfy it. Unlike a count, it does not depend on the levels that an edge skips.
"""

import numpy as np

from skpsdd.base.arrays import empty, zeros
from skpsdd.base.jit import kernel
from skpsdd.data.cells import block_size
from skpsdd.logic.diagram import FALSE, TRUE, Diagram, ends_of_subtrees


def count(diagram: Diagram, row: np.ndarray) -> int:
    """The exact number of completions of a row of cells that satisfy the first root."""
    cells = row[diagram.order].tolist()
    # The density of a node is numerator / 2**exponent.
    numerator, exponent = [0, 1], [0, 0]
    for level, low, high in np.c_[diagram.level, diagram.low, diagram.high][
        2 : diagram.root + 1
    ].tolist():
        if level < 0:
            numerator.append(numerator[low] * numerator[high])
            exponent.append(exponent[low] + exponent[high])
        elif cells[level] >= 0:
            numerator.append(numerator[high if cells[level] else low])
            exponent.append(exponent[high if cells[level] else low])
        else:
            common = max(exponent[low], exponent[high])
            total = numerator[low] << (common - exponent[low])
            numerator.append(total + (numerator[high] << (common - exponent[high])))
            exponent.append(common + 1)
    return numerator[diagram.root] << (cells.count(-1) - exponent[diagram.root])


def sample(diagram: Diagram, row: np.ndarray, rng: np.random.Generator, n: int) -> np.ndarray:
    """`n` uniform draws from those completions, of which there must be one."""
    arrays = diagram.order, diagram.level, diagram.low, diagram.high, diagram.root
    log_density = np.empty(max(diagram.root, TRUE) + 1)
    _log_densities(*arrays, row, log_density)
    blocks, size = [], block_size(len(row))
    for first in range(0, n, size):
        uniform = rng.random((min(size, n - first), len(row)))
        # A variable that the path skips keeps this toss of a coin.
        blocks.append(np.where(row < 0, uniform < 0.5, row).astype(np.int8))
        _draw(*arrays, row, log_density, uniform, blocks[-1])
    return np.concatenate(blocks)


def deduce(diagram: Diagram, cells: np.ndarray) -> np.ndarray:
    """`cells` with the values that all valid completions share. Each row must have one."""
    filled, end = cells.copy(), ends_of_subtrees(diagram.parents)
    arrays = diagram.order, diagram.level, diagram.low, diagram.high, diagram.root
    # Kernels cannot be interrupted, so each call gets a fraction of a second.
    size = max(2**24 // (diagram.root + len(end)), 1)
    for first in range(0, len(cells), size):
        _deduce(*arrays, end, filled[first : first + size])
    return filled


@kernel
def _log_densities(
    order: np.ndarray,
    level: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    root: int,
    row: np.ndarray,
    log_density: np.ndarray,
) -> None:
    log_density[FALSE] = -np.inf
    log_density[TRUE] = 0.0
    for node in range(2, root + 1):
        if_0, if_1 = log_density[low[node]], log_density[high[node]]
        if level[node] < 0:
            log_density[node] = if_0 + if_1
        elif row[order[level[node]]] < 0:
            log_density[node] = np.logaddexp(if_0, if_1) - np.log(2.0)
        else:
            log_density[node] = if_1 if row[order[level[node]]] else if_0


@kernel
def _draw(
    order: np.ndarray,
    level: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    root: int,
    row: np.ndarray,
    log_density: np.ndarray,
    uniform: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """Set the decisions of each row of `drawn`. `uniform` has a number for each of its cells."""
    waiting = empty(len(order) + 1, np.int64)
    for i in range(len(drawn)):
        waiting[0], depth = root, 1
        while depth:
            depth -= 1
            node = waiting[depth]
            while node > TRUE:
                if level[node] < 0:
                    waiting[depth] = high[node]
                    depth += 1
                    node = low[node]
                    continue
                column = order[level[node]]
                if row[column] < 0:
                    odds_of_0 = np.exp(log_density[low[node]] - log_density[high[node]])
                    drawn[i, column] = uniform[i, column] < 1 / (1 + odds_of_0)
                node = high[node] if drawn[i, column] else low[node]


@kernel
def _deduce(
    order: np.ndarray,
    level: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    root: int,
    end: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Fill in `cells`. An edge is *live* if some valid completion takes it.

    A variable can take a value if a live edge has it, or if a live edge skips the variable. Each
    edge opens the levels under its decision, and closes the subtrees of the decisions that it
    arrives at, directly or through forks. So the levels left open by any edge are the skipped ones.
    """
    n = len(order)
    satisfiable = empty(root + 2, np.bool_)
    satisfiable[FALSE] = False
    satisfiable[TRUE] = True
    for row in cells:
        for node in range(2, root + 1):
            if_0, if_1 = satisfiable[low[node]], satisfiable[high[node]]
            if level[node] < 0:
                satisfiable[node] = if_0 and if_1
            else:
                cell = row[order[level[node]]]
                satisfiable[node] = (if_0 and cell != 1) or (if_1 and cell != 0)
        arrivals = zeros(root + 2, np.int64)
        opened = zeros(n + 1, np.int64)  # Differences from one level to the next.
        values = zeros(n, np.int64)  # A bit for each value on a live edge.
        arrivals[root] = opened[0] = 1
        for node in range(root, TRUE, -1):
            at = level[node]
            if at < 0:
                arrivals[low[node]] += arrivals[node]
                arrivals[high[node]] += arrivals[node]
            elif arrivals[node]:
                opened[at] -= arrivals[node]
                opened[end[at]] += arrivals[node]
                for value in range(2):
                    child = high[node] if value else low[node]
                    if satisfiable[child] and row[order[at]] != 1 - value:
                        arrivals[child] += 1
                        values[at] |= 1 << value
                        opened[at + 1] += 1
                        opened[end[at]] -= 1
        n_open = 0
        for at in range(n):
            n_open += opened[at]
            if n_open == 0 and values[at] != 3:
                row[order[at]] = values[at] >> 1
