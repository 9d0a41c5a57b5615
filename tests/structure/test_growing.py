import itertools

import numpy as np
import pytest
from scipy.special import xlogy

from skpsdd.circuit.kernels.flows import propagate
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.rows import Rows
from skpsdd.structure import learn_psdd
from skpsdd.structure.gains import best_ratio, copy_effects
from skpsdd.structure.growing import GrowingCircuit
from skpsdd.structure.information_vtree import starting_circuit
from skpsdd.structure.strudel import splits

from oracle import assert_well_formed, compiled, joint, random_task


def start(seed):
    rng = np.random.default_rng(seed)
    formula, _, X = random_task(8, 400, rng)
    rows = Rows.from_cells(X, rng.exponential(size=len(X))).merged()
    rules = compiled(formula if seed % 2 else "true", 8)
    circuit, fold = (
        starting_circuit(rules.automaton(), rows, rows, rng),
        rows.folds(3, rng)[0],
    )
    return circuit, fold, GrowingCircuit(circuit, *fold)


def training_likelihood(growing):
    graph, _, counts, _ = growing.freeze()
    return (xlogy(counts, counts) - xlogy(counts, graph.node_sums(counts))).sum()


@pytest.mark.parametrize("steps", [splits, learn_psdd.splits_and_clones])
@pytest.mark.parametrize("seed", range(12))
def test_operations_keep_the_distribution_and_track_the_flows(steps, seed):
    prior, fold, growing = start(seed)
    for _ in itertools.islice(steps(growing, 1 + seed % 5), 40):
        pass
    graph, weights, *flows = growing.freeze()
    circuit = WeightedGraph(graph, np.log(weights))
    assert_well_formed(circuit)
    assert joint(circuit) == pytest.approx(joint(prior))
    for flow, rows in zip(flows, fold, strict=True):
        expected = propagate(circuit, rows.cells(), row_weights=rows.weights).counts
        assert flow == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_predicted_gains_are_the_real_ones(seed):
    growing, rng, n_checked = start(seed)[2], np.random.default_rng(seed), 0
    for _ in range(30):
        vnode = rng.integers(8, 15)
        element = int(rng.choice(growing.path[vnode, : growing.n_training]))
        reach, rows = learn_psdd._reach(growing, vnode, 8), growing.rows_through(element)
        tables = map(np.array, (growing.owner, growing.flow, growing.node_flow, growing.width))
        gain, size = copy_effects(
            growing.path, reach.vnodes, reach.columns, rows, growing.cells, growing.weights, *tables
        )
        _, choice, copied = best_ratio(gain, size, reach.above, reach.leaves)
        if not copied.any():
            continue
        before, region = training_likelihood(growing), reach.vnodes[copied].tolist()
        if choice:
            growing.split(element, int(reach.columns[choice - 1]), region)
        else:
            growing.clone([element], region)
        predicted = gain[np.r_[copied, True], choice].sum()
        assert training_likelihood(growing) - before == pytest.approx(predicted, abs=1e-8)
        n_checked += 1
    assert n_checked


@pytest.mark.parametrize("seed", range(10))
def test_the_best_ratio_is_that_of_brute_force(seed):
    rng, above, leaves = np.random.default_rng(seed), [-1, -1, 0, 0, 1, 1], [-1, 2, 3]
    gain, size = rng.exponential(size=(7, 3)) ** 2, rng.integers(1, 6, (7, 3)).astype(float)
    gain[-1, 0] = size[-1, 0] = 0
    ratios = [
        gain[copied, j].sum() / max(size[copied, j].sum(), 1)
        for copied in (np.r_[flags, True] for flags in itertools.product([False, True], repeat=6))
        for j, leaf in enumerate(leaves)
        if copied[leaf] and (copied[above] >= copied[:-1]).all()
    ]
    ratio = best_ratio(gain, size, np.array(above), np.array(leaves))[0]
    assert ratio == pytest.approx(max(ratios), rel=0.02)
