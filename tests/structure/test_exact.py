import numpy as np
import pytest

from skpsdd import Constraint
from skpsdd.circuit.rows import Rows
from skpsdd.logic.layers import Layers
from skpsdd.logic.symmetry import interchangeable
from skpsdd.structure.exact import sample_exact
from skpsdd.structure.memory import remember
from skpsdd.structure.order import reorder

from oracle import assert_well_formed, joint, random_task


def as_rows(X):
    return Rows.from_cells(np.asarray(X, np.int8)).merged()


@pytest.mark.parametrize("bias", [None, 0, 0.5, 1])
@pytest.mark.parametrize("k", [2, 3, 8])
def test_support_is_the_formula_within_every_limit(k, bias):
    rng = np.random.default_rng(k)
    for n in range(1, 10):
        formula, truth, X = random_task(n, 300, rng)
        layers, rows = Layers.from_table(Constraint.from_formula(formula, n)._table), as_rows(X)
        limit = layers.n_edges + rng.integers(80)
        layers = remember(reorder(layers, interchangeable(layers), rows, rng), rows, k, limit)
        circuit = sample_exact(layers, k, bias, limit, rng)
        assert_well_formed(circuit)
        assert ((joint(circuit) > 0) == truth).all()
        assert circuit.n_elements <= limit
        assert np.diff(circuit._graph.start).max() <= k


def test_copies_go_only_to_dependence_that_the_rows_show():
    X = np.random.default_rng(0).integers(2, size=(3000, 4))
    assert np.diff(remember(Layers.free(4), as_rows(X), 8, 1000).start).tolist() == [1, 1, 1, 1]
    X[:, 3] = X[:, 1]
    assert np.diff(remember(Layers.free(4), as_rows(X), 8, 1000).start).tolist() == [1, 1, 2, 2]


def test_dependent_columns_become_neighbours():
    rng = np.random.default_rng(0)
    X = np.tile(rng.integers(2, size=(500, 5)), 2)
    place = np.argsort(reorder(Layers.free(10), [], as_rows(X), rng).order)
    assert np.median(abs(place[:5] - place[5:])) == 1
