import itertools
import math
import pickle

import numpy as np
import pytest

from skpsdd import Constraint, FullyFactorized, SamplePSDDEnsemble
from skpsdd.data.columns import default_names
from skpsdd.logic import rules as rule_module
from skpsdd.logic.compiler import compile_rules
from skpsdd.logic.constraint import compile_event, rules_of
from skpsdd.logic.diagram import Diagram
from skpsdd.logic.layers import to_automaton
from skpsdd.logic.tree import pseudo_tree
from skpsdd.logic.tree.sifting import sifted

from rule_sets import ROWS, N, branching

pytestmark = pytest.mark.filterwarnings("ignore:.*whatever the bits")
seeds = pytest.mark.parametrize("seed", range(24))


def run(automaton, rows):
    """The state of each level for each row, -1 below a break; and whether it is accepted."""
    states, accepted = np.zeros((len(rows), len(automaton.order)), int), np.ones(len(rows), bool)
    values = rows[:, automaton.order]
    for level, above in enumerate(automaton.parent):
        if above >= 0:
            target = automaton.target[automaton.entry[level] + states[:, above], values[:, above]]
            states[:, level] = np.where(states[:, above] < 0, -1, target)
        accepted &= automaton.allowed[automaton.start[level] + states[:, level], values[:, level]]
    return states, accepted


def truth_of(space):
    nodes = space.nodes[: space.counters[0]].T.copy()
    return Diagram(space.order, *nodes, np.array([space.root])).allows(ROWS.astype(np.int8))


def test_most_random_rules_branch_and_can_be_obeyed():
    diagrams = [rules_of(branching(seed)[0]).diagram for seed in range(24)]
    assert sum((d.level < 0).any() and d.root > 1 for d in diagrams) >= 16


@seeds
def test_a_tree_means_what_its_rules_do(seed):
    constraint, truths = branching(seed)
    for same in (constraint, pickle.loads(pickle.dumps(constraint))):
        assert (same.check(ROWS) == truths.all(axis=1)).all()
        assert same.count() == truths.all(axis=1).sum()


@seeds
def test_the_automaton_is_exact_and_minimal(seed):
    constraint, truths = branching(seed)
    valid, automaton = truths.all(axis=1), rules_of(constraint).automaton()
    if not valid.any():
        assert automaton is None
        return
    states, accepted = run(automaton, ROWS)
    assert (accepted == valid).all()
    for level, end in enumerate(automaton.end):
        below = ROWS[valid][:, automaton.order[level:end]] @ 2 ** np.arange(end - level)
        width = automaton.start[level + 1] - automaton.start[level]
        languages = {frozenset(below[states[valid, level] == state]) for state in range(width)}
        assert len(languages - {frozenset()}) == width


@seeds
def test_a_tree_unfolds_to_a_chain_in_any_order(seed):
    constraint, truths = branching(seed)
    order = np.random.default_rng(seed).permutation(N)
    for rules in (rules_of(constraint), compile_event(constraint.rules, constraint.features)):
        assert (truth_of(rules.workspace(100)) == truths.all(axis=1)).all()
        space = rules.workspace(100, order)
        assert (space.order == order).all() and (truth_of(space) == truths.all(axis=1)).all()


def test_an_order_that_does_not_suit_is_not_followed():
    rules = compile_event(
        [f"x{2 * i} <-> x{2 * i + 1}" for i in range(30)], [*map("x{}".format, range(60))]
    )
    apart = np.r_[0:60:2, 1:60:2]
    assert rules.workspace(100, apart).order.tolist() == list(range(60))


@seeds
def test_a_tree_moves_to_other_columns_and_joins_other_rules(seed):
    constraint, truths = branching(seed)
    places = np.random.default_rng(seed).permutation(N + 2)
    names = np.array([*constraint.features, "u", "v"])[places].tolist()
    rows = np.c_[ROWS, ROWS[:, :2]][:, places]
    valid, moved = truths.all(axis=1), rules_of(constraint).over(names)
    assert (moved.allows(rows.astype(np.int8, order="C")) == valid).all()
    assert not valid.any() or (run(moved.automaton(), rows)[1] == valid).all()
    joined = Constraint.from_formula([constraint, "u | x5"], names)
    assert (joined.check(rows) == valid & (ROWS[:, [0, 5]].any(axis=1))).all()
    assert joined.rules == [*constraint.rules, "u | x5"]


@pytest.mark.parametrize(
    ("rules", "n"),
    [
        (
            [
                "exactly(3, x0..x19)",
                "exactly(3, x20..x39)",
                *(f"~(x{i} & x{i + 20})" for i in range(20)),
            ],
            40,
        ),
        (
            [
                f"exactly(1, {', '.join(f'x{i}' for i in line)})"
                for grid in [np.arange(25).reshape(5, 5)]
                for line in [*grid, *grid.T]
            ],
            25,
        ),
        (["permutation(x0..x24)", "x0 -> x6"], 25),
    ],
    ids=["teams", "ranking by hand", "ranking"],
)
def test_counts_and_rankings_stay_chains_in_the_same_order(rules, n):
    constraint = Constraint.from_formula(rules, n)
    automaton = rules_of(constraint).automaton()
    assert automaton.parent.tolist() == list(range(-1, n - 1))
    assert (automaton.order == compile_event(rules, constraint.features).diagram.order).all()


def test_a_hierarchy_has_two_states_for_each_column():
    n = 2**11 - 1
    constraint = Constraint.from_formula([f"x{i} -> x{(i - 1) // 2}" for i in range(1, n)], n)
    count = 2
    for _ in range(10):
        count = count**2 + 1
    assert constraint.count() == count
    assert rules_of(constraint).automaton().start[-1] < 2 * n


@pytest.mark.parametrize(("interleaved", "lsb_first"), [(True, True), (False, False)])
def test_chained_sums_over_bits(interleaved, lsb_first):
    digits = range(14) if lsb_first else range(13, -1, -1)
    names = [f"{name}{i}" for i in digits for name in "abtcps"]
    if not interleaved:
        names.sort(key=lambda name: name[0])
    a, b, t, c, p, s = (f"({' + '.join(f'{2**i} * {x}{i}' for i in digits)})" for x in "abtcps")
    rules = [f"{a} + {b} == {t}", f"{t} - {c} == {p}", f"{s} <= {c}"]
    constraint = Constraint.from_formula(rules, names)
    assert constraint.n_nodes < 2000
    assert constraint.count() == sum((t + 1) * math.comb(t + 2, 2) for t in range(2**14))


@pytest.mark.parametrize("seed", range(1, 10))
def test_sifting_keeps_the_meaning(seed):
    constraint, truths = branching(seed)
    chain = compile_event(constraint.rules, constraint.features).automaton()
    trees, _ = sifted(chain, 100_000)
    assert sorted(np.concatenate([tree.order for tree in trees])) == list(range(N))
    verdicts = [run(to_automaton(tree), ROWS)[1] for tree in trees]
    assert (np.all(verdicts, axis=0) == truths.all(axis=1)).all()


def test_sifting_brings_together_what_an_order_keeps_apart():
    pairs = [f"x{i} <-> x{i + 8}" for i in range(8)]
    trees = [tree for text in pairs for tree in compile_event(text, default_names(16)).trees]
    apart = to_automaton(compile_rules(trees, 16, np.arange(16)))
    assert apart.start[-1] > 700
    assert sum(to_automaton(tree).start[-1] for tree in sifted(apart, 1_000_000)[0]) == 3 * 8


@pytest.mark.parametrize("seed", range(2))
def test_a_sifted_tree_agrees_with_the_chain(seed):
    rng = np.random.default_rng(seed)
    triples = [rng.choice(32, 3, replace=False) for _ in range(45)]
    rules = [f"x{a} | ~x{b} | {rng.choice(['', '~'])}x{c}" for a, b, c in triples]
    tree = Constraint.from_formula(rules, 32)
    chain = Constraint(compile_event(rules, tree.features))
    assert tree.count() == chain.count() and 1000 < tree.n_nodes < chain.n_nodes
    assert chain.check(tree.sample(2000, random_state=0)).all()
    assert run(rules_of(tree).automaton(), chain.sample(2000, random_state=0))[1].all()


@pytest.mark.parametrize("seed", range(5))
def test_min_fill_takes_the_least_fill_at_every_step(seed):
    rng = np.random.default_rng(seed)
    graph = pseudo_tree.primal_graph(
        [rng.choice(20, rng.integers(2, 5), False) for _ in range(20)], 20
    )
    chordal, left = graph.copy(), np.ones(20, bool)
    order, _ = pseudo_tree.min_fill(chordal, np.ones(20), False, 10**6)
    for vertex in order[::-1]:
        near = graph & left
        fills = [(~graph[np.ix_(row, row)]).sum() - row.sum() for row in near]
        assert fills[vertex] == np.array(fills)[left].min()
        graph[np.ix_(near[vertex], near[vertex])] = True
        np.fill_diagonal(graph, False)
        left[vertex] = False
    assert (graph == chordal).all()


def test_a_long_clause_over_a_hierarchy_stays_small():
    rng = np.random.default_rng(0)
    names = [f"x{i}" for i in rng.permutation(511)]
    rules = [f"{names[i]} -> {names[(i - 1) // 2]}" for i in range(1, 511)]
    constraint = Constraint.from_formula([*rules, " | ".join(rng.permutation(names[255:]))], 511)
    with_any, with_no_leaf = 2, 1
    for _ in range(8):
        with_any, with_no_leaf = with_any**2 + 1, with_no_leaf**2 + 1
    assert constraint.count() == with_any - with_no_leaf
    assert constraint.n_nodes < 10_000


def test_a_large_group_written_pair_by_pair_stays_small():
    vendor = np.random.default_rng(0).permutation(np.arange(120) % 12) + 120
    rules = [f"x{board} -> x{vendor[board]}" for board in range(120)]
    for group in (range(120), range(120, 132)):
        rules += [f"~x{a} | ~x{b}" for a, b in itertools.combinations(group, 2)]
    constraint = Constraint.from_formula(rules, 132)
    assert constraint.count() == 120 + 12 + 1
    assert constraint.n_nodes < 1000


def test_a_contradiction_is_named_among_rules_that_fit_no_chain():
    rng = np.random.default_rng(0)
    rules = [f"x{a} | ~x{b} | x{c}" for a, b, c in rng.integers(5, 200, size=(300, 3))]
    culprits = ["x0", "x0 -> x1", "x1 -> ~x2", "x2 | ~x0"]
    with pytest.raises(ValueError, match="unsatisfiable") as error:
        Constraint.from_formula([*rules, "x0 -> x3", *culprits], 200).sample()
    assert str(error.value).split("\n  ")[1:] == culprits


def test_a_tree_that_fits_no_chain_says_so(monkeypatch):
    monkeypatch.setattr(rule_module, "MAX_NODES", 30)
    constraint = Constraint.from_formula([f"x{i} -> x{(i - 1) // 2}" for i in range(1, 31)], 31)
    X = constraint.sample(20, random_state=0)
    with pytest.raises(ValueError, match="fit only as a tree"):
        SamplePSDDEnsemble(n_estimators=1, exact=False, constraint=constraint).fit(X)
    with pytest.raises(ValueError, match="too complex|fit only as a tree"):
        FullyFactorized().fit(X).probability(constraint)


def test_a_ranking_beside_a_hierarchy_is_still_a_chain_in_its_order():
    rules = ["permutation(x0..x15)", *(f"x{16 + i} -> x{16 + (i - 1) // 2}" for i in range(1, 31))]
    automaton = rules_of(Constraint.from_formula(rules, 47)).automaton()
    assert automaton.order[:16].tolist() == list(range(16))
    assert automaton.parent[:17].tolist() == [*range(-1, 15), -1]
