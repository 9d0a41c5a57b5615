"""A member as a few compressed arrays, from which it comes back bit for bit."""

import zlib
from typing import Any

import numpy as np

from skpsdd.circuit.graph import Graph
from skpsdd.circuit.weighted import WeightedGraph


def packed(member: WeightedGraph) -> dict[str, Any]:
    """For a member with no vtree. Neighbouring elements have near children, so steps are kept."""
    graph = member.graph
    steps = {
        name: np.diff(getattr(graph, name), prepend=np.int32(0))
        for name in ("start", "prime", "sub")
    }
    # Many nodes have the same weights, which compression finds while their bytes stay together.
    return {
        name: _deflated(array.astype("<i4").view(np.uint8).reshape(-1, 4).T)
        for name, array in steps.items()
    } | {
        "log_weight": _deflated(member.log_weight.astype("<f8")),
        "n_features": graph.n_features,
        "deterministic": graph.deterministic,
    }


def unpacked(state: dict[str, Any]) -> WeightedGraph:
    """The inverse of `packed`."""
    steps = (
        _inflated(state[name]).reshape(4, -1).T.copy().view("<i4")
        for name in ("start", "prime", "sub")
    )
    start, prime, sub = (np.cumsum(each, dtype=np.int32) for each in steps)
    graph = Graph(state["n_features"], start, prime, sub, deterministic=state["deterministic"])
    return WeightedGraph(graph, _inflated(state["log_weight"]).view("<f8").astype(np.float64))


def _deflated(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(zlib.compress(array.tobytes(), 1), np.uint8)


def _inflated(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(zlib.decompress(array.tobytes()), np.uint8)
