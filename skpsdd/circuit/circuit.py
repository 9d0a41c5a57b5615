"""The public face of a weighted graph."""

from typing import Any

import numpy as np

from skpsdd.base.saving import Saved, public
from skpsdd.base.wording import counted
from skpsdd.circuit.graph import Graph
from skpsdd.circuit.interface import Queries
from skpsdd.circuit.vtree import Vtree
from skpsdd.circuit.weighted import Mixture, WeightedGraph
from skpsdd.data.columns import default_names
from skpsdd.data.validation import select_columns

_ARRAYS = ("start", "prime", "sub")
_PROPERTIES = ("n_features", "vtree", "deterministic", "by_subs")


@public
class Circuit(Saved, Queries):
    """A probabilistic circuit over binary columns, frozen in flat arrays.

    Circuits come from the ``circuits_`` of a fitted estimator and from
    :func:`skpsdd.io.read_psdd`. One answers the same queries as an estimator.

    Attributes
    ----------
    vtree : Vtree or None
        The vtree that every product respects, where there is one.
    deterministic : bool
        Whether the elements of each sum exclude each other, as in a PSDD.

    Examples
    --------
    >>> from skpsdd import FullyFactorized
    >>> circuit = FullyFactorized(alpha=2).fit([[0, 1], [1, 1]]).circuits_[0]
    >>> circuit
    <Circuit: deterministic, 2 features, 1 element>
    >>> round(circuit.probability("x0 & x1"), 3)
    0.375
    """

    def __init__(self, weighted: WeightedGraph, features: list[str] | None = None) -> None:
        self._weighted, self._names = weighted, features

    def _to_state(self) -> dict[str, Any]:
        graph = {name: getattr(self._weighted.graph, name) for name in _ARRAYS + _PROPERTIES}
        return graph | {"log_weight": self._weighted.log_weight, "features": self._names}

    def _from_state(self, state: dict[str, Any]) -> None:
        # Memory-mapped arrays are read-only, for which every kernel would be compiled again.
        arrays: dict[str, Any] = {name: np.array(state[name]) for name in _ARRAYS}
        graph = Graph(**arrays, **{name: state[name] for name in _PROPERTIES})
        self._weighted = WeightedGraph(graph, np.array(state["log_weight"]))
        self._names = state["features"]

    @property
    def vtree(self) -> Vtree | None:
        return self._weighted.graph.vtree

    @property
    def deterministic(self) -> bool:
        return self._weighted.graph.deterministic

    @property
    def features(self) -> list[str]:
        """The names of the columns."""
        return list(self._names or default_names(self._weighted.graph.n_features))

    @property
    def n_elements(self) -> int:
        """The size of the circuit: its number of elements, not counting Bernoulli leaves."""
        return self._weighted.graph.n_elements

    def _mixture(self) -> Mixture:
        return Mixture.of(self._weighted)

    def _features(self) -> list[str]:
        return self.features

    def _check_table(self, X: Any) -> Any:
        return select_columns(X, self.features)

    def __repr__(self) -> str:
        kind = "deterministic" if self.deterministic else "not deterministic"
        sizes = counted(len(self.features), "feature"), counted(self.n_elements, "element")
        return f"<Circuit: {kind}, {', '.join(sizes)}>"


def weighted_of(circuit: Circuit) -> WeightedGraph:
    """The data behind the public face."""
    return circuit._weighted
