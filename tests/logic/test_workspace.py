import numpy as np
import pytest

from skpsdd.logic.diagram import Diagram

from oracle import all_rows, compiled, random_formula


def truth(space, formula):
    table = Diagram(space.order, *space.nodes[: space.counters[0]].T.copy(), np.array([formula]))
    return table.allows(all_rows(len(space.order)).astype(np.int8)).reshape([2] * len(space.order))


@pytest.mark.parametrize("seed", range(25))
def test_operations_agree_with_truth_tables(seed):
    rng = np.random.default_rng(seed)
    text, expected = random_formula(7, rng, depth=4)
    expected = expected.reshape([2] * 7)
    space = compiled(text, 7).workspace(10**6)
    some = rng.permutation(7)[: rng.integers(1, 5)].tolist()
    forgotten = space.forget(space.root, frozenset(some))
    assert (truth(space, forgotten) == expected.any(axis=tuple(some), keepdims=True)).all()
    halves = [space.restrict(space.root, some[0], value) for value in (0, 1)]
    assert (truth(space, halves[1]) == expected.take([1], axis=some[0])).all()
    assert space.disjoin(*halves) == space.forget(space.root, frozenset(some[:1]))
    assert sorted(space.support(space.root)) == [
        j for j in range(7) if (expected.take(0, j) != expected.take(1, j)).any()
    ]


def test_work_past_the_limit_is_refused():
    space = compiled("permutation(x0..x35)", 36).workspace(100)
    with pytest.raises(ValueError):
        space.forget(space.root, frozenset(range(1, 36, 2)))
