"""Greedy structure search that stops when held-out rows no longer gain."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.rows import Rows
from skpsdd.parameters.counts import Counted
from skpsdd.parameters.smoothing import WEAK, best_strength
from skpsdd.structure.growing import GrowingCircuit

_PATIENCE = 100  # Steps without a gain before the search stops. More cross longer plateaus.


class Limits(NamedTuple):
    """The estimators' arguments of the same names; an `alpha` of None is chosen from the rows."""

    alpha: float | None
    max_iter: int
    tol: float
    max_elements: int
    verbose: int


def hold_out(rows: Rows, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """Nine tenths of the rows and the rest, which is empty only if there is a single row."""
    folds = rows.folds(10, rng)
    return folds[0] if folds else (rows, rows.take(slice(0)))


def search(
    prior: WeightedGraph,
    steps: Callable[[GrowingCircuit], Iterator[None]],
    training: Rows,
    held_out: Rows,
    limits: Limits,
) -> tuple[Counted, int]:
    """Grow `prior` by `steps`, which yields after each operation.

    Returns the structure that scored best on `held_out`, and the number of steps tried.
    """
    if prior.graph.n_elements > limits.max_elements:
        raise ValueError(
            f"The circuit to start from has {prior.graph.n_elements:,} elements, which is more "
            f"than max_elements={limits.max_elements:,}. Raise max_elements."
        )
    if not len(held_out):
        return Counted.of(prior, training, held_out), 1

    def held_out_score(counted: Counted) -> float:
        outcomes = counted.held_out()
        return outcomes.score(limits.alpha or best_strength([outcomes], WEAK)) / held_out.total

    growing = GrowingCircuit(prior, training, held_out)
    best = growing.freeze()
    best_score, best_step = held_out_score(best), 0
    operations, next_check, room = steps(growing), 1, 0
    with tqdm(desc="Growing", unit=" steps", disable=not limits.verbose) as bar:
        for step in range(1, limits.max_iter + 1):
            finished = next(operations, True) or step == limits.max_iter
            bar.update()
            # A check costs in proportion to the circuit, so checks thin out as it grows.
            if step < next_check and len(growing.owner) <= room and not finished:
                continue
            current = growing.freeze()
            spare = limits.max_elements - current.graph.n_elements
            if spare < 0:
                break
            next_check, room = step + 1 + step // 10, len(growing.owner) + spare
            if (score := held_out_score(current)) > best_score + limits.tol:
                best, best_score, best_step = current, score, step
            bar.set_postfix(elements=current.graph.n_elements, held_out=score, refresh=False)
            if finished or step > best_step + max(_PATIENCE, best_step // 3):
                break
    return best, step
