import numpy as np
import pytest

from skpsdd.circuit.kernels.flows import propagate
from skpsdd.data.rows import Rows
from skpsdd.parameters.counts import element_counts
from skpsdd.parameters.maxent import MaxEnt
from skpsdd.structure.relaxed import sample_psdd
from skpsdd.structure.vtrees import random_vtree

from oracle import all_rows, as_weighted, compiled, joint, node_values, random_task


def random_circuit(seed):
    rng = np.random.default_rng(seed)
    formula, _, X = random_task(7, 1500, rng)
    graph, _ = sample_psdd(compiled(formula, 7), random_vtree(7, None, rng), 4, 10**4, rng)
    return as_weighted(graph), X, rng


@pytest.mark.parametrize("seed", range(10))
def test_counts_follow_each_row_down_the_circuit(seed):
    circuit, X, rng = random_circuit(seed)
    graph, weights, true = circuit.graph, rng.random(len(X)), node_values(circuit, X) > 0
    reached, expected = np.zeros_like(true), np.zeros(len(graph.prime))
    reached[-1] = True
    for e in reversed(range(len(expected))):
        taken = reached[graph.owner[e]] & true[graph.prime[e]]
        reached[[graph.prime[e], graph.sub[e]]] |= taken
        expected[e] = weights @ taken
    cells = X.astype(np.int8)
    assert element_counts(circuit, Rows.from_cells(cells, weights)) == pytest.approx(expected)
    flows = propagate(circuit, cells, row_weights=weights)
    assert flows.counts == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_maxent_is_log_linear_and_matches_the_means(seed):
    circuit, X, _ = random_circuit(seed)
    valid = all_rows(7)[joint(circuit) > 0]
    model = MaxEnt(circuit.graph)
    assert model.uniform_means() == pytest.approx(valid.mean(axis=0))
    means = 0.8 * X.mean(axis=0) + 0.2 * valid.mean(axis=0)
    p = joint(model.distribution(model.fit(means)))[joint(circuit) > 0]
    assert p @ valid == pytest.approx(means, abs=0.01)
    design = np.c_[valid, np.ones(len(valid))]
    assert design @ np.linalg.lstsq(design, np.log(p), rcond=None)[0] == pytest.approx(np.log(p))


@pytest.mark.parametrize("weights", [[1, 1], [3, 0.5], [5000, 2]])
def test_folds_divide_each_count(weights):
    rows = Rows.from_cells(np.array([[0, 1], [1, 1]], np.int8), np.array(weights, float))
    folds = rows.folds(5, np.random.default_rng(0))
    assert all(train.total + held.total == pytest.approx(rows.total) for train, held in folds)
    assert Rows.concatenate([held for _, held in folds]).merged().weights == pytest.approx(weights)
