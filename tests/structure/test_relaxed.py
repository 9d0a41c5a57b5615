import numpy as np
import pytest

from skpsdd import Constraint, Vtree
from skpsdd.circuit.vtree import spans
from skpsdd.logic.diagram import Diagram
from skpsdd.structure.relaxed import sample_partial_partition, sample_psdd
from skpsdd.structure.vtrees import random_vtree

from oracle import all_rows, assert_well_formed, compiled, joint, node_values, random_task


def test_figure_2_of_the_paper():
    phi = compiled("A & ~B & ~D | B & ~C & D", list("ABCDE"))
    space = phi.workspace(10**6)
    elements = list(sample_partial_partition(space, space.root, [0, 1, 2], frozenset(range(3)), 3))
    table = Diagram(space.order, *space.nodes[: space.counters[0]].T.copy(), np.array([0]))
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
        rules = compiled(formula, n)
        circuit, cut_short = sample_psdd(rules, random_vtree(n, bias, rng), k, 10**5, rng)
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
    circuit, _ = sample_psdd(compiled(constraint, 9), vtree, 8, max_elements, rng)
    assert_well_formed(circuit)
    assert circuit.n_elements <= max_elements
    assert (joint(circuit)[constraint.check(all_rows(9))] > 0).all()


@pytest.mark.parametrize("bias", [0.2, 0.7])
def test_bias_is_the_share_that_goes_right(bias):
    vtree = random_vtree(2000, bias, np.random.default_rng(0))
    assert spans(vtree)[1][vtree.right[-1]] / 2000 == pytest.approx(bias, abs=0.04)


def root_elements(formula, seed):
    """The elements at the root of Algorithm 2's circuit, on the vtree ((0 1) (2 3))."""
    vtree, rng = Vtree([[0, 1], [2, 3], [4, 5]]), np.random.default_rng(seed)
    graph, _ = sample_psdd(compiled(formula, 4), vtree, 4, 10**5, rng)
    values, root = node_values(graph, all_rows(4)) > 0, slice(graph.start[-2], None)
    return graph.sub[root], values[graph.prime[root]], values[graph.sub[root]]


def test_equal_subs_are_compressed_or_merged_or_left_apart():
    """Two of the four conjunctions over x0 and x1 leave x2, and the other two leave x3."""
    x0, x1, x2, x3 = all_rows(4).T == 1
    outcomes = set()
    for seed in range(100):
        nodes, primes, subs = root_elements("((x0 ^ x1) & x2) | ((x0 <-> x1) & x3)", seed)
        leaves_x2 = (subs == x2).all(axis=1)
        assert (subs[~leaves_x2] == x3).all()
        assert (primes[leaves_x2].sum(axis=0) == x0 ^ x1).all()
        outcomes.add((int(leaves_x2.sum()), len(set(nodes[leaves_x2]))))
    # (elements, distinct nodes): compression joins the primes, and a merge shares the sub.
    assert outcomes == {(1, 1), (2, 1), (2, 2)}
