"""The flags by which circuits over bits learn the exceptions to soft rules; see `Stated.flagged`.

A learner takes them for columns like any other. They are summed out of its result.
"""

from dataclasses import replace

import numpy as np

from skpsdd.base.floats import TINY
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture, WeightedGraph
from skpsdd.data.cells import MISSING
from skpsdd.data.rows import Rows
from skpsdd.logic.rules import RuleSet
from skpsdd.parameters.tilting import column_means, tilted

_JEFFREYS = 0.5  # The pseudo-rows that break a rule, and those that keep it.
_N_STEPS = 200  # Of EM for the rates alone, which crawls where holes hide most exceptions.


def with_flags(rows: Rows, rules: RuleSet) -> Rows:
    """The rows and their flags, which are missing where a hole may decide them."""
    parts = []
    for block in rows.blocks():
        columns = [cells := block.cells()]
        for rule in rules.soft.values():
            has_holes = (cells[:, rule.diagram.support()] == MISSING).any(axis=1)
            columns.append(np.where(rule.allows(cells), MISSING * has_holes, 1).astype(np.int8))
        parts.append(Rows.from_cells(np.column_stack(columns), block.weights))
    return replace(Rows.concatenate(parts), grains=rows.grains)


def seen_rates(rows: Rows, n_flags: int) -> np.ndarray:
    """The share of the rows that are seen to break each soft rule; never 0 or 1."""
    ones = rows.sums(rows.weights[:, None])[rows.n_features - n_flags :, 0]
    return (ones + _JEFFREYS) / (rows.total + 2 * _JEFFREYS)


def learnt_rates(mixture: Mixture, rows: Rows, n_flags: int) -> np.ndarray:
    """The same, with the exceptions that holes hide, as far as the mixture can tell them."""
    rates = seen = seen_rates(rows, n_flags)
    if rows.is_complete or not n_flags:
        return seen
    is_open = np.concatenate([block.cells()[:, -n_flags:] < 0 for block in rows.blocks()])
    numbers = np.flatnonzero(is_open.any(axis=1))
    if not len(some := rows.take(numbers)):
        return seen
    prior = column_means(mixture)[-n_flags:]
    chances = np.concatenate([marginals(mixture, x.cells())[:, -n_flags:] for x in some.blocks()])
    if_broken = chances * (1 - prior) * is_open[numbers]
    if_kept = (1 - chances) * prior
    for _ in range(_N_STEPS):
        broken = rates * if_broken
        hidden = some.weights @ (broken / np.maximum(broken + (1 - rates) * if_kept, TINY))
        rates = seen + hidden / (rows.total + 2 * _JEFFREYS)
    return rates


def without_flags(mixture: Mixture, rates: np.ndarray) -> tuple[Mixture, np.ndarray]:
    """The mixture, tilted so that the flags have about their `rates`; and the rates that they have.

    Smoothing spreads probability over the exceptions, which may be nearly all rows there are.
    """
    n = len(rates)
    flags = np.arange(-n, 0)
    members, weights = mixture = tilted(mixture, flags, rates)
    forgotten = [WeightedGraph(member.graph.forgetting(n), member.log_weight) for member in members]
    return Mixture(forgotten, weights), column_means(mixture)[flags]
