import numpy as np
import pytest

from skpsdd import Constraint
from skpsdd.logic.table import Table
from skpsdd.logic.workspace import Workspace
from skpsdd.structure.relaxed import sample_partial_partition, sample_psdd
from skpsdd.structure.vtrees import prefix_vtree, random_vtree

from oracle import all_rows, assert_well_formed, joint, random_task


def test_figure_2_of_the_paper():
    phi = Constraint.from_formula("A & ~B & ~D | B & ~C & D", list("ABCDE"))
    space = Workspace(phi._table, 10**6)
    elements = list(sample_partial_partition(space, space.root, [0, 1, 2], frozenset(range(3)), 3))
    table = Table(space.order, *space.nodes[: space.counters[0]].T.copy(), np.array([0]))
    cells = all_rows(5).astype(np.int8)
    found = {tuple(table.allows(cells, f).tobytes() for f in element) for element in elements}
    A, B, _, D, _ = cells.T.astype(bool)
    expected = [(A & B, D), (A & ~B, ~D), (~A, D)]
    assert found == {(prime.tobytes(), sub.tobytes()) for prime, sub in expected}


@pytest.mark.parametrize("bias", [None, 0, 0.5, 1])
@pytest.mark.parametrize("k", [1, 2, 3, 256])
def test_circuits_relax_the_formula(k, bias):
    rng = np.random.default_rng(k)
    for n in range(1, 9):
        formula, truth, _ = random_task(n, 1, rng)
        table = Constraint.from_formula(formula, n)._table
        circuit, cut_short = sample_psdd(table, random_vtree(n, bias, rng), k, 10**5, rng)
        assert_well_formed(circuit)
        support = joint(circuit) > 0
        assert circuit.deterministic and not cut_short
        assert support[truth].all()
        if k == 256 or (bias == 1 and k > 1):
            assert (support == truth).all()


@pytest.mark.parametrize("max_elements", [9, 20, 40, 80])
def test_a_small_budget_is_kept_by_relaxing_further(max_elements):
    rng = np.random.default_rng(0)
    constraint = Constraint.from_formula("exactly(4, x0..x8)", 9)
    vtree = random_vtree(9, 0.7, rng)
    circuit, _ = sample_psdd(constraint._table, vtree, 8, max_elements, rng)
    assert_well_formed(circuit)
    assert circuit.n_elements <= max_elements
    assert (joint(circuit)[constraint.check(all_rows(9))] > 0).all()


@pytest.mark.parametrize("bias", [0.2, 0.7])
def test_bias_is_the_share_that_goes_right(bias):
    vtree = prefix_vtree(2000, bias, np.random.default_rng(0))
    assert vtree._spans()[1][vtree.right[-1]] / 2000 == pytest.approx(bias, abs=0.04)
