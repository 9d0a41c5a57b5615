"""The one circuit type that every learner builds and every query reads."""

from typing import Any

import numpy as np

from skpsdd._cells import select_columns
from skpsdd._saving import Versioned, public
from skpsdd.circuit.graph import Graph, Mixture
from skpsdd.circuit.paths import Detours, detours
from skpsdd.circuit.queries import Queries
from skpsdd.circuit.vtree import Vtree
from skpsdd.logic.resolve import default_names
from skpsdd.logic.syntax import counted


@public
class Circuit(Versioned, Queries):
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

    def __init__(
        self,
        graph: Graph,
        log_weight: np.ndarray | None = None,
        vtree: Vtree | None = None,
        deterministic: bool = True,
        names: list[str] | None = None,
    ) -> None:
        if log_weight is None:
            log_weight = -np.log(np.diff(graph.start)[graph.owner])
        self._n_features = graph.n_features
        self._arrays = {"start": graph.start, "prime": graph.prime, "sub": graph.sub}
        self._log_weight, self._names = log_weight, names
        self.vtree, self.deterministic = vtree, deterministic
        self._by_subs = False  # Some files need the subs, too, to tell a node's elements apart.
        self._cached_graph = graph

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Memory-mapped arrays are read-only, for which every kernel would be compiled again.
        self._arrays = {name: np.array(array) for name, array in self._arrays.items()}
        self._log_weight = np.array(self._log_weight)
        self._cached_graph = Graph(self._n_features, **self._arrays)

    @property
    def features(self) -> list[str]:
        """The names of the columns."""
        return list(self._names or default_names(self._n_features))

    @property
    def n_elements(self) -> int:
        """The size of the circuit: its number of elements, not counting Bernoulli leaves."""
        graph = self._graph
        return int(np.count_nonzero((graph.prime >= graph.unit) | (graph.sub != graph.unit)))

    @property
    def _graph(self) -> Graph:
        return self._cached_graph

    @property
    def _detours(self) -> Detours:
        if not hasattr(self, "_cached_detours"):
            self._cached_detours = detours(self._graph, self._log_weight, self._by_subs)
        return self._cached_detours

    def _with_weights(self, log_weight: np.ndarray) -> "Circuit":
        twin = Circuit(self._graph, log_weight, self.vtree, self.deterministic, self._names)
        twin._by_subs = self._by_subs
        return twin

    def _mixture(self) -> Mixture:
        return Mixture([self], np.ones(1))

    def _check_table(self, X: Any) -> Any:
        return select_columns(X, self.features)

    def __repr__(self) -> str:
        kind = "deterministic" if self.deterministic else "not deterministic"
        sizes = counted(self._n_features, "feature"), counted(self.n_elements, "element")
        return f"<Circuit: {kind}, {', '.join(sizes)}>"
