"""The .psdd format."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from skpsdd.circuit.builder import Builder
from skpsdd.circuit.circuit import Circuit, weighted_of
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.io.properties import infer_vtree, is_deterministic, node_elements
from skpsdd.io.text import (
    FilePath,
    Ids,
    column,
    elements,
    integer,
    read_lines,
    real,
    warn_cut_short,
    write_whole,
)
from skpsdd.io.vtree import file_ids, vtree_lines

MAX_SIZE = 4_000_000_000
_TOLERANCE = 1e-3
_FORMS = (
    "L id vtree literal",
    "T id vtree variable log-probability",
    "D id vtree count {prime sub log-weight}*",
)


def read_psdd(path: FilePath) -> Circuit:
    """Read a circuit from a ``.psdd`` file.

    Variable 1 of the file is column 0, named ``x0``. No vtree file is needed: the vtree is
    inferred from the circuit, and is None where the circuit respects none.

    Parameters
    ----------
    path : str or path-like
        The file. A name that ends in ``.gz`` is unpacked.

    Returns
    -------
    Circuit
        It is marked ``deterministic`` where that can be proved.

    Raises
    ------
    ValueError
        With the line number, if the file is broken or past a limit of size.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skpsdd.io import read_psdd
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "coin.psdd")
    ...     _ = path.write_text("psdd 3\\nL 0 0 1\\nT 1 2 2 -0.693147\\nD 2 1 1 0 1 0.0")
    ...     circuit = read_psdd(path)
    >>> circuit.marginals([[None, None]]).round(3)
    array([[1. , 0.5]])
    """
    parser = _Parser()
    with read_lines(path, ("c",)) as lines:
        (declared,) = lines.header("psdd N")
        for line in lines:
            parser.add(line.split())
        weighted = parser.finish()
    # Tools declare nodes, or elements, or both, so only a count far beyond those means anything.
    if declared > 4 * len(parser.nodes) + 2 * weighted.graph.n_elements:
        warn_cut_short(path, f"declares {declared:,} nodes, but has {len(parser.nodes):,}")
    vtree = infer_vtree(weighted.graph)
    deterministic = is_deterministic(weighted.graph, vtree is not None)
    # Some files need the subs, too, to tell a node's elements apart.
    graph = replace(weighted.graph, vtree=vtree, deterministic=deterministic, by_subs=True)
    return Circuit(WeightedGraph(graph, weighted.log_weight))


class _Parser:
    """Nodes are kept in file order until the number of variables is known.

    A scope has a bit for each column under a node.
    """

    def __init__(self) -> None:
        self.ids: Ids[int] = Ids()
        self.nodes: list[tuple[int | list[tuple[int, int]], list[float]]] = []
        self.scopes: list[int] = []
        self.n_features = 0

    def add(self, fields: list[str]) -> None:
        match fields:
            case ["L", name, _, literal]:
                value = integer(literal)
                self._leaf(abs(value), [-math.inf, 0.0] if value > 0 else [0.0, -math.inf])
            case ["T", name, _, variable, one]:
                log_one = min(_log_probability(one), 0.0)
                log_zero = math.log(-math.expm1(log_one)) if log_one else -math.inf
                self._leaf(integer(variable), [log_zero, log_one])
            case ["T", name, _, variable, zero, one]:
                self._leaf(integer(variable), _normalized([zero, one]))
            case ["D", name, _, count, *rest]:
                primes, subs, weights = zip(*elements(count, rest, 3), strict=True)
                pairs = zip(map(self.ids.find, primes), map(self.ids.find, subs), strict=True)
                self._decision(list(pairs), _normalized(weights))
            case _:
                raise ValueError("Expected '{}', '{}' or '{}'.".format(*_FORMS))
        self.ids.define(name, len(self.nodes) - 1)
        if len(self.nodes) * self.n_features > MAX_SIZE:
            raise ValueError(f"Nodes times variables is past the limit of {MAX_SIZE:,}.")

    def _leaf(self, variable: int, log_weights: list[float]) -> None:
        self.nodes.append((column(variable), log_weights))
        self.scopes.append(1 << variable - 1)
        self.n_features = max(self.n_features, variable)

    def _decision(self, pairs: list[tuple[int, int]], log_weights: list[float]) -> None:
        scopes = self.scopes
        scope = scopes[pairs[0][0]] | scopes[pairs[0][1]]
        for prime, sub in pairs:
            if both := scopes[prime] & scopes[sub]:
                raise ValueError(f"A prime and its sub share variable {both.bit_length()}.")
            if odd := (scopes[prime] | scopes[sub]) ^ scope:
                raise ValueError(f"Variable {odd.bit_length()} is under only some of the elements.")
        self.nodes.append((pairs, log_weights))
        scopes.append(scope)

    def finish(self) -> WeightedGraph:
        if not self.nodes:
            raise ValueError("No node follows the header.")
        if absent := self.scopes[-1] ^ (1 << self.n_features) - 1:
            raise ValueError(
                f"The last node is the root, but variable {absent.bit_length()} is not under it. "
                "Is the file cut short?"
            )
        builder, built = Builder(self.n_features), list[int]()
        for content, log_weights in self.nodes:
            if isinstance(content, int):
                pairs = [(builder.literal(content, value), builder.unit) for value in (0, 1)]
            else:
                pairs = [(built[prime], built[sub]) for prime, sub in content]
            pairs = [pair for pair, w in zip(pairs, log_weights, strict=True) if w > -math.inf]
            if isinstance(content, int) and len(pairs) == 1:
                built.append(pairs[0][0])
            else:
                built.append(builder.node(pairs, [w for w in log_weights if w > -math.inf]))
        return builder.build(built[-1])


def _log_probability(field: str) -> float:
    if not (value := real(field)) <= _TOLERANCE:
        raise ValueError(f"{value:g} is not the logarithm of a probability.")
    return value if value > -1e300 else -math.inf


def _normalized(fields: Sequence[str]) -> list[float]:
    """Log-weights that sum to 1 exactly, where the file has rounded them."""
    log_weights = [_log_probability(field) for field in fields]
    total = sum(map(math.exp, log_weights))
    if abs(total - 1) > _TOLERANCE:
        raise ValueError(f"The probabilities of this node sum to {total:.6g}, not 1.")
    return [log_weight - math.log(total) for log_weight in log_weights]


def write_psdd(circuit: Circuit, path: FilePath, vtree_path: FilePath | None = None) -> None:
    """Write a circuit to a ``.psdd`` file, and its vtree to another.

    Column 0 becomes variable 1; the format has no place for names. If writing fails, files
    that were there stay as they were.

    Parameters
    ----------
    circuit : Circuit
        One of the ``circuits_`` of a fitted estimator, say. It must respect a vtree, which
        the circuits of :class:`skpsdd.LearnSPN` seldom do.
    path : str or path-like
        The file for the circuit. A name that ends in ``.gz`` is packed.
    vtree_path : str or path-like, default=None
        The file for the vtree, which most other tools need.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skpsdd import FullyFactorized
    >>> from skpsdd.io import read_psdd, write_psdd
    >>> model = FullyFactorized().fit([[0, 1], [1, 1]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_psdd(model.circuits_[0], pathlib.Path(folder, "model.psdd"))
    ...     read_psdd(pathlib.Path(folder, "model.psdd"))
    <Circuit: deterministic, 2 features, 1 element>
    """
    if not isinstance(circuit, Circuit):
        raise ValueError(
            f"A .psdd file holds one Circuit, not a {type(circuit).__name__}. "
            "Write each of a fitted estimator's circuits_ to a file of its own."
        )
    weighted = weighted_of(circuit)
    if (vtree := infer_vtree(weighted.graph)) is None:
        raise ValueError(
            "This circuit respects no vtree, so it is not a PSDD and a .psdd file cannot hold "
            "it. Save it with pickle, joblib or skops."
        )
    ids, vnodes = file_ids(vtree), replace(weighted.graph, vtree=vtree).vnodes
    files = {Path(path).resolve(): _psdd_lines(weighted, [ids[vnode] for vnode in vnodes])}
    if vtree_path is not None:
        if Path(vtree_path).resolve() in files:
            raise ValueError("The circuit and its vtree need different paths.")
        files[Path(vtree_path).resolve()] = vtree_lines(vtree)
    write_whole(files)


def _psdd_lines(weighted: WeightedGraph, vtree_ids: list[int]) -> Iterator[str]:
    graph, unit = weighted.graph, weighted.graph.unit
    pairs, starts = node_elements(graph), graph.start.tolist()
    log_weights = weighted.log_weight.tolist()
    # A sum over one column becomes a single line, however many nodes it is made of.
    leaves = {
        node: (node // 2, np.where(np.arange(2) == node % 2, 0.0, -np.inf)) for node in range(unit)
    }
    needed = {graph.n_nodes - 1}
    for node in range(unit + 1, graph.n_nodes):
        if pairs[node][0][1] == unit:
            terms = [
                leaves[p][1] + log_weights[e] for e, (p, _) in enumerate(pairs[node], starts[node])
            ]
            leaves[node] = leaves[pairs[node][0][0]][0], np.logaddexp.reduce(terms)
        else:
            needed.update(*pairs[node])
    ids = {node: number for number, node in enumerate(sorted(needed))}
    yield from (f"c {form}" for form in _FORMS)
    yield f"psdd {len(ids)}"
    for node, number in ids.items():
        head = f"{number} {vtree_ids[node]}"
        if node in leaves:
            yield _leaf_line(head, leaves[node][0] + 1, *leaves[node][1].tolist())
        else:
            numbered = enumerate(pairs[node], starts[node])
            body = " ".join(f"{ids[p]} {ids[s]} {log_weights[e]!r}" for e, (p, s) in numbered)
            yield f"D {head} {len(pairs[node])} {body}"


def _leaf_line(head: str, variable: int, log_zero: float, log_one: float) -> str:
    if -math.inf in (log_zero, log_one):
        return f"L {head} {variable if log_one > log_zero else -variable}"
    if log_zero < log_one:  # The chance of 0 must be recovered from this, however small it is.
        log_one = math.log1p(-math.exp(log_zero))
    return f"T {head} {variable} {log_one!r}"
