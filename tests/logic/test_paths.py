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


def all_routes(edges, directed):
    """Every simple path of one edge or more, as a list of vertices, in each direction it has."""
    steps = {*edges, *([] if directed else [edge[::-1] for edge in edges])}
    routes = [[a, b] for a, b in sorted(steps)]
    for route in routes:
        routes += [[*route, b] for a, b in sorted(steps) if a == route[-1] and b not in route]
    return routes


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_free_ends_give_each_path_once(seed, directed):
    rng = np.random.default_rng(seed)
    pairs = rng.permutation([(a, b) for a in range(6) for b in range(a)])[:8]
    edges = [tuple(rng.permutation(pair).tolist()) for pair in pairs]
    vertices = sorted({vertex for edge in edges for vertex in edge})
    choices = [
        None,
        edges[0][0],
        *(rng.choice(vertices, 3, replace=False).tolist() for _ in range(2)),
    ]
    source, target = choices[seed % 3], choices[[0, 3, 2, 3][seed // 3]]
    sources, targets = (vertices if end is None else np.ravel(end) for end in (source, target))
    routes = [x for x in all_routes(edges, directed) if x[0] in sources and x[-1] in targets]
    rule = pickle.loads(pickle.dumps(Constraint.paths(edges, source, target, directed)))
    rows = rule.to_rows(routes)
    assert rule.check(rows).all()
    assert rule.count() == len(np.unique(rows, axis=0))
    for route, back in zip(routes, rule.to_routes(rows), strict=True):
        assert back in routes
        assert back == route or (not directed and back == route[::-1])


def test_a_directed_path_tells_its_ends_apart():
    rule = Constraint.paths([("a", "b"), ("b", "a")], directed=True)
    assert rule.features == ["a->b", "b->a", "from:a", "from:b", "to:a", "to:b"]
    assert rule.to_routes(rule.sample(given={"from:b": 1})) == [["b", "a"]]


@pytest.mark.parametrize(
    ("route", "message"),
    [("ab", "list of two"), ([0, 7], "in no edge"), ([0, 1, 0], "twice"), ([0, 2], "no edge does")],
)
def test_a_route_that_is_no_path_is_named(route, message):
    with pytest.raises(ValueError, match=f"Route 1 .*{message}"):
        Constraint.paths([(0, 1), (1, 2)]).to_rows([[0, 1], route])


def test_only_whole_paths_are_routes():
    rule = Constraint.paths([(0, 1), (1, 2)], 0, 2)
    with pytest.raises(ValueError, match="and not from 0 to 2"):
        rule.to_rows([[0, 1]])
    with pytest.raises(ValueError, match="Row 1 is not one whole path"):
        rule.to_routes([[1, 1], [1, None]])
    with pytest.raises(ValueError, match="knows no vertices"):
        Constraint.from_formula("x0", 1).to_routes([[1]])
