"""Pictures of circuits and vtrees, through Graphviz.

Each function returns a ``graphviz.Digraph``. A notebook shows it inline, and its ``render``
method saves it to a file; both run the Graphviz program ``dot``.
"""

import html
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skpsdd.circuit.circuit import Circuit, weighted_of
from skpsdd.circuit.graph import Graph
from skpsdd.circuit.vtree import Vtree
from skpsdd.data.columns import default_names

_MAX_NAME = 60
_FONT = {"fontname": "Helvetica", "fontsize": "11"}
_PRIME_COLOR, _SUB_COLOR, _SUM_COLOR = "#d6e6f5", "#ffffff", "#fde3c0"


def plot_circuit(
    circuit: Circuit, *, feature_names: Sequence[str] | None = None, max_elements: int = 300
) -> Any:
    """Draw a circuit.

    A circle is a sum, with the weight of each element on its edge. A pair of boxes is an
    element: the product of its prime, shaded, and its sub. A box holds a literal, a column
    with its chance of being 1, or the start of an arrow to another node.

    Parameters
    ----------
    circuit : Circuit
        One of the ``circuits_`` of a fitted estimator, say.
    feature_names : list of str, default=None
        The names of the columns, in place of the circuit's own.
    max_elements : int, default=300
        A larger circuit is refused, since its layout is slow and its picture unreadable.

    Returns
    -------
    graphviz.Digraph

    Examples
    --------
    >>> from skpsdd import FullyFactorized
    >>> from skpsdd.plot import plot_circuit
    >>> circuit = FullyFactorized(alpha=2).fit([[0, 1], [1, 1]]).circuits_[0]
    >>> "milk: 0.75" in plot_circuit(circuit, feature_names=["tea", "milk"]).source
    True
    """
    if not isinstance(circuit, Circuit):
        raise ValueError(
            f"Expected a Circuit, not a {type(circuit).__name__}. Pass one of a fitted "
            "estimator's circuits_."
        )
    _check_size("circuit", circuit.n_elements, "elements", max_elements)
    names = _labels(feature_names, circuit.features)
    picture, weighted = _new_picture(), weighted_of(circuit)
    graph, weights = weighted.graph, np.exp(weighted.log_weight)
    leaves = _leaf_labels(graph, weights, names)
    if (root := graph.n_nodes - 1) in leaves:
        picture.node(f"n{root}", _boxes([leaves[root]]))
    for node in range(root, graph.unit, -1):
        if node in leaves:
            continue
        elements = range(graph.start[node], graph.start[node + 1])
        if is_sum := len(elements) > 1:
            picture.node(f"n{node}", "+", shape="circle", style="filled", fillcolor=_SUM_COLOR)
        for element in elements:
            name = f"e{element}" if is_sum else f"n{node}"
            children = [c for c in (graph.prime[element], graph.sub[element]) if c != graph.unit]
            picture.node(name, _boxes([leaves.get(child, " ") for child in children]))
            if is_sum:
                picture.edge(f"n{node}", name, f" {weights[element]:.3g}", arrowhead="none")
            for box, child in enumerate(children):
                if child not in leaves:
                    picture.edge(f"{name}:b{box}:s", f"n{child}", dir="both", arrowtail="dot")
    return picture


def plot_vtree(
    vtree: Vtree | Circuit, *, feature_names: Sequence[str] | None = None, max_leaves: int = 300
) -> Any:
    """Draw a vtree, with the primes' side on the left.

    Parameters
    ----------
    vtree : Vtree or Circuit
        A circuit stands for its vtree, and lends it the names of its columns.
    feature_names : list of str, default=None
        The names of the columns, in place of the circuit's own or ``x0``, ``x1``, ...
    max_leaves : int, default=300
        A larger vtree is refused, since its picture is unreadable.

    Returns
    -------
    graphviz.Digraph

    Examples
    --------
    >>> from skpsdd import FullyFactorized
    >>> from skpsdd.plot import plot_vtree
    >>> circuit = FullyFactorized().fit([[0, 1, 1]]).circuits_[0]
    >>> plot_vtree(circuit).source.count("->")
    4
    """
    tree = vtree.vtree if isinstance(vtree, Circuit) else vtree
    if tree is None:
        raise ValueError("The circuit respects no vtree, so there is none to draw.")
    if not isinstance(tree, Vtree):
        raise ValueError(
            f"Expected a Vtree or a Circuit, not a {type(tree).__name__}. Pass one of a fitted "
            "estimator's circuits_."
        )
    _check_size("vtree", tree.n_features, "leaves", max_leaves)
    defaults = vtree.features if isinstance(vtree, Circuit) else default_names(tree.n_features)
    picture = _new_picture()
    for leaf, label in enumerate(_labels(feature_names, defaults)):
        picture.node(f"n{leaf}", _boxes([label]))
    for node in range(tree.n_features, len(tree.left)):
        picture.node(f"n{node}", "", shape="point", width="0.08", height="0.08")
        for child in (tree.left[node], tree.right[node]):
            picture.edge(f"n{node}", f"n{child}", arrowhead="none")
    return picture


def _check_size(kind: str, size: int, unit: str, limit: int) -> None:
    check_scalar(limit, f"max_{unit}", Integral, min_val=1)
    if size > limit:
        raise ValueError(
            f"This {kind} is too large to draw: it has {size:,} {unit}, and max_{unit} is "
            f"{limit:,}. Fit a model on fewer columns, or raise max_{unit}."
        )


def _new_picture() -> Any:
    try:
        import graphviz
    except ImportError:
        raise ImportError(
            "Drawing needs the plot extra: run 'pip install graphviz', or 'pip install "
            '".[plot]"\' in a checkout of skpsdd. It also needs the Graphviz program dot.'
        ) from None
    return graphviz.Digraph(
        graph_attr={"ordering": "out", "ranksep": "0.3", "nodesep": "0.2"},
        node_attr={**_FONT, "shape": "plain", "width": "0.3", "height": "0", "margin": "0"},
        edge_attr={**_FONT, "fontsize": "9", "arrowsize": "0.5", "color": "#555555"},
    )


def _labels(given: Sequence[str] | None, defaults: list[str]) -> list[str]:
    """The names as text for Graphviz's HTML labels, in which backslashes are special too."""
    if given is not None and (isinstance(given, str) or len(given) != len(defaults)):
        raise ValueError(f"feature_names must be a list of {len(defaults)} names.")
    labels = []
    for name in map(str, defaults if given is None else given):
        name = name if len(name) <= _MAX_NAME else name[: _MAX_NAME - 3] + "..."
        printable = "".join(char if char.isprintable() else " " for char in name)
        labels.append(html.escape(printable).replace("\\", "\\\\"))
    return labels


def _leaf_labels(graph: Graph, weights: np.ndarray, names: list[str]) -> dict[int, str]:
    """The text of each literal, and of each sum of literals."""
    labels = {node: "¬" * (1 - node % 2) + names[node // 2] for node in range(graph.unit)}
    for node in range(graph.unit + 1, graph.n_nodes):
        elements = slice(graph.start[node], graph.start[node + 1])
        primes = graph.prime[elements]
        if (primes < graph.unit).all() and (graph.sub[elements] == graph.unit).all():
            chance = f"{names[primes[0] // 2]}: {weights[elements] @ (primes % 2):.3g}"
            labels[node] = chance if len(primes) > 1 else labels[primes[0]]
    return labels


def _boxes(labels: list[str]) -> str:
    colors = [_PRIME_COLOR, _SUB_COLOR][-len(labels) :]
    cells = "".join(
        f'<td port="b{box}" width="20" height="22" bgcolor="{color}">{label}</td>'
        for box, (label, color) in enumerate(zip(labels, colors, strict=True))
    )
    return f'<<table border="0" cellborder="1" cellspacing="0"><tr>{cells}</tr></table>>'
