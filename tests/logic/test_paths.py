"""Constraint.paths, against a depth-first search and the known counts of grids."""

import pickle

import numpy as np
import pytest

from skpsdd import Constraint, SamplePSDDEnsemble

from oracle import all_rows


def grid(n):
    cells = [(i, j) for i in range(n) for j in range(n)]
    edges = [((i, j), b) for i, j in cells for b in ((i + 1, j), (i, j + 1)) if max(b) < n]
    return [edges[k] for k in np.random.default_rng(0).permutation(len(edges))]


def searched(edges, at, target, directed, met):
    if at == target:
        yield frozenset()
        return
    for number, edge in enumerate(edges):
        for a, b in [edge] if directed else [edge, edge[::-1]]:
            if a == at and b not in met:
                yield from (
                    rest | {number} for rest in searched(edges, b, target, directed, met | {b})
                )


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_the_rows_are_the_simple_paths(seed, directed):
    rng = np.random.default_rng(seed)
    edges = [*map(tuple, rng.integers(6, size=(10, 2)).tolist()), (0, 3), (4, 1)]
    constraint, rows = Constraint.paths(edges, 0, 1, directed), all_rows(12)
    found = {frozenset(np.flatnonzero(row).tolist()) for row in rows[constraint.check(rows)]}
    assert found == set(searched(edges, 0, 1, directed, {0})) and constraint.count() == len(found)


@pytest.mark.parametrize(
    "n, count", [(4, 184), (5, 8512), (7, 575_780_564), (9, 3_266_598_486_981_642)]
)
def test_grids_from_corner_to_corner(n, count):
    assert Constraint.paths(grid(n), (0, 0), (n - 1, n - 1)).count() == count


def test_a_model_of_routes_keeps_to_them():
    routes = pickle.loads(pickle.dumps(Constraint.paths(grid(4), (0, 0), (3, 3))))
    model = SamplePSDDEnsemble(n_estimators=4, constraint=routes, random_state=0)
    model.fit(routes.sample(80, random_state=0))
    assert np.exp(model.score_samples(model.top(500))).sum() == pytest.approx(1)
    assert len(model.top(500)) == 184 and routes.check(model.sample(200, random_state=0)).all()


@pytest.mark.parametrize(
    "edges, source, message",
    [
        (grid(16), (15, 15), "too wide"),
        (grid(80), (15, 15), "too wide"),
        (grid(3), "home", "The source 'home' is in no edge"),
        (grid(3), (0, 0), "must differ"),
        ([(1, (0, 0), {"weight": 2})], 1, "must be a pair"),
    ],
    ids=range(5),
)
def test_refusals(edges, source, message):
    with pytest.raises(ValueError, match=message):
        Constraint.paths(edges, source, (0, 0))
