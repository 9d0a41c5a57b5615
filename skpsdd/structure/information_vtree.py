"""Where LearnPSDD starts: the compiled constraint, on a vtree learnt by mutual information."""

from itertools import pairwise

import numpy as np

from skpsdd.circuit.builder import Builder
from skpsdd.circuit.circuit import Circuit
from skpsdd.circuit.maxent import MaxEnt, fit_maxent
from skpsdd.circuit.rows import Rows
from skpsdd.circuit.vtree import Vtree
from skpsdd.logic.layers import Layers
from skpsdd.structure.dependence import mutual_information
from skpsdd.structure.factorized import factorized
from skpsdd.structure.smoothing import Counted, best_alpha, few_folds


def starting_circuit(
    layers: Layers, rows: Rows, training: Rows, rng: np.random.Generator
) -> Circuit:
    """A PSDD of the constraint, with the weights of most entropy for the rows' column means.

    Each block of columns that the constraint ties together keeps its right-linear vtree. The
    blocks, among them the free columns, are paired level by level, most informative pair first.
    Only `training` is used for that, so that the other rows can judge the result.
    """
    n, builder = rows.n_features, Builder(rows.n_features)
    joins: list[tuple[int, int]] = []
    blocks = [_add_block(builder, joins, layers, *bounds) for bounds in pairwise(layers.cuts)]
    information = mutual_information(training)[np.ix_(layers.order, layers.order)]
    starts, sizes = layers.cuts[:-1], np.ones(n)
    while len(blocks) > 1:
        information = np.add.reduceat(np.add.reduceat(information, starts), starts, axis=1)
        sizes = np.add.reduceat(sizes, starts)
        order = _matching(information / np.outer(sizes, sizes))
        paired = []
        for pair in zip(order[::2], order[1::2], strict=False):
            (prime, left), (sub, right) = (blocks[i] for i in sorted(pair, key=sizes.__getitem__))
            joins.append((left, right))
            paired.append((builder.node([(prime, sub)]), n + len(joins) - 1))
        blocks = paired + [blocks[i] for i in order[2 * len(paired) :]]
        information, sizes = information[np.ix_(order, order)], sizes[order]
        starts = np.arange(0, len(order), 2)
    circuit = builder.build(blocks[0][0], Vtree(joins))
    return fit_maxent(circuit, _smoothed_means(rows, MaxEnt(circuit).uniform_means(), rng))


def _add_block(
    builder: Builder, joins: list[tuple[int, int]], layers: Layers, first: int, stop: int
) -> tuple[int, int]:
    """Add the levels from `first` to `stop`, and return their root and its vtree node."""
    below, vnode = [builder.unit], -1
    for level in reversed(range(first, stop)):
        column, nodes = int(layers.order[level]), []
        free = builder.bernoulli(column)
        for low, high in layers.target[layers.start[level] : layers.start[level + 1]].tolist():
            edges = [(free, low)] if low == high else [(2 * column, low), (2 * column + 1, high)]
            elements = [(prime, below[end]) for prime, end in edges if end >= 0]
            nodes.append(builder.node(elements) if vnode >= 0 else elements[0][0])
        if vnode >= 0:
            joins.append((column, vnode))
        below, vnode = nodes, builder.n_features + len(joins) - 1 if vnode >= 0 else column
    return below[0], vnode


def _matching(strength: np.ndarray) -> list[int]:
    """An order in which neighbours are paired greedily, strongest first; an odd one comes last."""
    first, second = np.triu_indices(len(strength), 1)
    ranks = np.argsort(-strength[first, second], kind="stable")
    order, is_free = [], np.ones(len(strength), np.bool_)
    for chunk in np.array_split(ranks, len(strength)):
        chunk = chunk[is_free[first[chunk]] & is_free[second[chunk]]]
        for a, b in zip(first[chunk].tolist(), second[chunk].tolist(), strict=True):
            if is_free[a] and is_free[b]:
                order += [a, b]
                is_free[a] = is_free[b] = False
    return order + np.flatnonzero(is_free).tolist()


def _smoothed_means(rows: Rows, uniform: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The column means, shrunk toward `uniform`: those of all valid rows."""
    independent = fit_maxent(factorized(rows.n_features), uniform)
    strength = best_alpha(Counted.of(independent, *fold) for fold in few_folds(rows, rng))
    ones = rows.sums(rows.weights[:, None])[:, 0]
    return (ones + strength * uniform) / (rows.total + strength)
