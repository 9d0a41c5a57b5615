"""Slow and plain answers to compare with, and the seeded cases to compare on."""

import contextlib
import importlib
import itertools
from pathlib import Path

import numpy as np
import pytest

from skpsdd import Circuit, Constraint
from skpsdd.circuit.circuit import weighted_of
from skpsdd.circuit.graph import Graph
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.logic.arguments import rules_of

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared data are absent")
BACK_ENDS = [importlib.import_module("dd.autoref")]
with contextlib.suppress(ImportError):
    BACK_ENDS.append(importlib.import_module("dd.cudd"))


def all_rows(n):
    return np.array(list(itertools.product([0, 1], repeat=n)))


def agrees(rows, partial):
    """Which of the complete `rows` extend a row with NaN."""
    return ((rows == partial) | np.isnan(partial)).all(axis=1)


def hide(X, share, rng):
    return np.where(rng.random(np.shape(X)) < share, np.nan, X)


def random_formula(n, rng, depth=3):
    """A formula over x0 ... and its truth on `all_rows(n)`, worked out without the package."""
    if depth == 0:
        column, value = rng.integers(n), rng.integers(2)
        return f"{'' if value else '~'}x{column}", all_rows(n)[:, column] == value
    kind = rng.choice(["&", "|", "|", "^", "->", "<->", "exactly", "atleast", "atmost", "linear"])
    if kind == "linear":
        weights, bound = rng.integers(-4, 5, n), rng.integers(-2, 4)
        terms = " + ".join(f"{weight} * x{j}" for j, weight in enumerate(weights))
        return f"({terms} <= {bound})", all_rows(n) @ weights <= bound
    parts = [random_formula(n, rng, rng.integers(depth)) for _ in range(2 + kind.isalpha() * 2)]
    texts, truths = zip(*parts, strict=True)
    if kind.isalpha():
        k = rng.integers(1, 4)
        compare = {"exactly": np.equal, "atleast": np.greater_equal, "atmost": np.less_equal}[kind]
        return f"{kind}({k}, {', '.join(texts)})", compare(np.sum(truths, axis=0), k)
    a, b = truths
    truth = {"&": a & b, "|": a | b, "^": a ^ b, "->": ~a | b, "<->": a == b}[kind]
    return f"({texts[0]} {kind} {texts[1]})", truth


def random_task(n, n_rows, rng):
    """A satisfiable formula, its truth on `all_rows(n)`, and skewed rows that obey it."""
    while True:
        (first, a), (second, b) = random_formula(n, rng), random_formula(n, rng)
        if (truth := a & b).any():
            p = rng.dirichlet(np.full(truth.sum(), 0.3))
            return f"{first} & {second}", truth, rng.choice(all_rows(n)[truth], n_rows, p=p)


def compiled(formula, features):
    return rules_of(Constraint.from_formula(formula, features))


def as_weighted(circuit):
    """A Circuit, a Graph or a WeightedGraph as the last."""
    if isinstance(circuit, Graph):
        return WeightedGraph.uniform(circuit)
    return weighted_of(circuit) if isinstance(circuit, Circuit) else circuit


def node_values(circuit, X):
    """The value of every node on complete rows, straight from the definition."""
    graph, weights = as_weighted(circuit).graph, np.exp(as_weighted(circuit).log_weight)
    values = [(X[:, node // 2] == node % 2) * 1.0 for node in range(graph.unit)] + [np.ones(len(X))]
    for node in range(graph.unit + 1, graph.n_nodes):
        elements = range(graph.start[node], graph.start[node + 1])
        values.append(
            sum(weights[e] * values[graph.prime[e]] * values[graph.sub[e]] for e in elements)
        )
    return np.array(values)


def joint(model):
    """The probability of each of `all_rows` under a circuit or a fitted estimator."""
    circuits, weights = getattr(model, "circuits_", [model]), getattr(model, "weights_", np.ones(1))
    X = all_rows(as_weighted(circuits[0]).graph.n_features)
    return weights @ np.array([node_values(circuit, X)[-1] for circuit in circuits])


def assert_well_formed(circuit):
    """Smooth, decomposable and normalised; deterministic and on its vtree where it says so."""
    graph = as_weighted(circuit).graph
    n, vtree = graph.n_features, graph.vtree
    values = node_values(circuit, all_rows(n))
    assert values[-1].sum() == pytest.approx(1)
    scopes = [frozenset([node // 2]) for node in range(graph.unit)] + [frozenset()]
    if vtree is not None:
        under = [frozenset([leaf]) for leaf in range(n)]
        splits = {(scope, frozenset()) for scope in under}
        for left, right in zip(vtree.left[n:], vtree.right[n:], strict=True):
            splits.add((under[left], under[right]))
            under.append(under[left] | under[right])
    for node in range(graph.unit + 1, graph.n_nodes):
        elements = slice(graph.start[node], graph.start[node + 1])
        pairs = {
            (scopes[p], scopes[s])
            for p, s in zip(graph.prime[elements], graph.sub[elements], strict=True)
        }
        assert not any(left & right for left, right in pairs)
        (scope,) = {left | right for left, right in pairs}
        scopes.append(scope)
        assert vtree is None or pairs <= splits
        if graph.deterministic:
            subs = values[graph.sub[elements]] if graph.by_subs else 1
            assert (values[graph.prime[elements]] * subs > 0).sum(axis=0).max() <= 1
    assert scopes[-1] == frozenset(range(n))
