import numpy as np
import pytest

from skpsdd.circuit.from_automaton import to_graph
from skpsdd.data.rows import Rows
from skpsdd.structure.exact import ExactRules, exact_member
from skpsdd.structure.memory import remember
from skpsdd.structure.pseudo_tree import member_automaton
from skpsdd.structure.reshaping import reshape

from oracle import all_rows, assert_well_formed, compiled, joint, random_task


def as_rows(X):
    return Rows.from_cells(np.asarray(X, np.int8)).merged()


def free(n):
    return compiled("true", n).automaton()


@pytest.mark.parametrize("bias", [None, 0, 0.5, 1])
@pytest.mark.parametrize("k", [2, 3, 8])
def test_support_is_the_formula_within_every_limit(k, bias):
    rng = np.random.default_rng(k)
    for n in range(1, 10):
        formula, truth, X = random_task(n, 300, rng)
        rules = ExactRules.of(compiled(formula, n).automaton())
        limit = rules.graph.n_elements + rng.integers(80)
        graph = exact_member(rules, k, bias, limit, as_rows(X), rng)
        assert_well_formed(graph)
        assert ((joint(graph) > 0) == truth).all()
        assert graph.n_elements <= limit


@pytest.mark.parametrize("seed", range(20))
def test_rules_that_branch_keep_their_support_on_any_tree(seed):
    rng, n = np.random.default_rng(seed), 10
    signs = rng.choice(["", "~"], (n, 2))
    formula = [f"{signs[j, 0]}x{j} | {signs[j, 1]}x{rng.integers(j)}" for j in range(1, n)]
    rules = compiled(formula, n)
    truth = rules.allows(all_rows(n).astype(np.int8))
    X = rng.choice(all_rows(n)[truth], 500, p=rng.dirichlet(np.full(truth.sum(), 0.1)))
    for bias in (0, 0.6, 1):
        tree = member_automaton(rules.automaton(), [], as_rows(X), bias, 10**4, rng)
        graph = to_graph(remember(tree, as_rows(X), 4, 1000))
        assert_well_formed(graph)
        assert ((joint(graph) > 0) == truth).all()
    assert (tree.parent == np.arange(n) - 1).all()


def test_copies_go_only_to_dependence_that_the_rows_show():
    X = np.random.default_rng(0).integers(2, size=(3000, 4))
    chain = reshape(free(4), np.arange(4), np.arange(4) - 1, 4)
    assert np.diff(remember(chain, as_rows(X), 8, 1000).start).tolist() == [1, 1, 1, 1]
    X[:, 3] = X[:, 1]
    assert np.diff(remember(chain, as_rows(X), 8, 1000).start).tolist() == [1, 1, 2, 2]


def test_dependent_columns_become_neighbours_in_a_chain():
    rng = np.random.default_rng(0)
    X = np.tile(rng.integers(2, size=(500, 5)), 2)
    place = np.argsort(member_automaton(free(10), [], as_rows(X), 1, 10, rng).order)
    assert np.median(abs(place[:5] - place[5:])) == 1


def test_the_most_branching_tree_is_that_of_the_dependences():
    rng, parents = np.random.default_rng(0), [0, 0, 0, 1, 1, 2]
    X = rng.integers(2, size=(5000, 7))
    for child, parent in enumerate(parents, 1):
        X[:, child] = X[:, parent] ^ (rng.random(5000) < 0.2)
    tree = member_automaton(free(7), [], as_rows(X), 0, 7, rng)
    found = {frozenset(tree.order[[level, tree.parent[level]]]) for level in range(1, 7)}
    assert found == set(map(frozenset, enumerate(parents, 1)))
