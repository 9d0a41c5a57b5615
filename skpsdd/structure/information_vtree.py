"""Where LearnPSDD starts: the compiled constraint, on a vtree learnt by mutual information."""

import numpy as np

from skpsdd.circuit.from_automaton import to_graph
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.rows import Rows
from skpsdd.logic.automaton import Automaton
from skpsdd.parameters.maxent import MaxEnt
from skpsdd.parameters.smoothing import WEAK, HeldOut, best_strength, column_sums, shrink
from skpsdd.structure.dependence import mutual_information


def starting_circuit(
    automaton: Automaton, rows: Rows, training: Rows, rng: np.random.Generator
) -> WeightedGraph:
    """A PSDD of the constraint, with the weights of most entropy for the rows' column means.

    Each tree of columns that the constraint connects keeps its vtree. The trees, among them
    the free columns, are paired level by level, most informative pair first. Only `training` is
    used for that, so that the other rows can judge the result.
    """
    information = mutual_information(training)[np.ix_(automaton.order, automaton.order)]
    starts, sizes = automaton.cuts[:-1], np.ones(rows.n_features)
    n_trees, blocks, pairs = len(starts), list(range(len(starts))), []
    while len(blocks) > 1:
        information = np.add.reduceat(np.add.reduceat(information, starts), starts, axis=1)
        sizes = np.add.reduceat(sizes, starts)
        order = _matching(information / np.outer(sizes, sizes))
        paired = []
        for pair in zip(order[::2], order[1::2], strict=False):
            pairs.append([blocks[i] for i in sorted(pair, key=sizes.__getitem__)])
            paired.append(n_trees + len(pairs) - 1)
        blocks = paired + [blocks[i] for i in order[2 * len(paired) :]]
        information, sizes = information[np.ix_(order, order)], sizes[order]
        starts = np.arange(0, len(order), 2)
    model = MaxEnt(to_graph(automaton, np.array(pairs, np.int64).reshape(-1, 2)))
    uniform = model.uniform_means()
    sums = [(column_sums(seen), column_sums(held)) for seen, held in rows.few_folds(rng)]
    strength = best_strength((HeldOut.of_columns(*both, uniform) for both in sums), WEAK)
    return model.distribution(model.fit(shrink(column_sums(rows), uniform, strength)[0]))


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
