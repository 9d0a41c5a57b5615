"""LearnSPN (Gens and Domingos, 2013): divide independent columns, or else cluster the rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from skpsdd.circuit.builder import Builder
from skpsdd.circuit.graph import Graph
from skpsdd.circuit.queries.likelihood import row_scores
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.rows import Rows
from skpsdd.parameters.counts import Counted, element_counts, estimate, laplace
from skpsdd.parameters.smoothing import best_strength
from skpsdd.structure.bisection import bisect
from skpsdd.structure.chow_liu import add_tree, pairwise
from skpsdd.structure.dependence import mutual_information, spanning_tree
from skpsdd.structure.search import hold_out

# The search divides min_rows by _SHRINK until _PATIENCE sizes in a row gain nothing. Finer steps
# would find a slightly better size, and score more networks.
_FEWEST_ROWS, _SHRINK, _PATIENCE = 10, 3, 2
_USUAL_ALPHA = 1.0


class Network(NamedTuple):
    weighted: WeightedGraph
    alpha: float
    min_rows: float


def learn_spn(
    rows: Rows,
    significance: float,
    tree_leaves: bool,
    min_rows: float | None,
    alpha: float | None,
    rng: np.random.Generator,
) -> Network:
    """Learn a network; a `min_rows` or `alpha` of None is chosen on a tenth of the rows.

    The network for a smaller `min_rows` extends that for a larger, so the search grows one tree
    of slices. The held-out rows then add their expected counts to the best network.
    """
    training, held_out = (rows, rows.take(slice(0))) if min_rows and alpha else hold_out(rows, rng)
    root = _Slice(training, np.arange(rows.n_features), significance, rng)
    best_score, failures, size = -np.inf, 0, min_rows or 1.5 * training.total
    while failures < _PATIENCE:
        graph, counts = _assemble(root, size, tree_leaves)
        prior = laplace(graph)
        held = element_counts(estimate(graph, counts + (alpha or _USUAL_ALPHA) * prior), held_out)
        counted = Counted(graph, prior, counts, held)
        strength = alpha or best_strength([counted.held_out()], _USUAL_ALPHA)
        score = row_scores(estimate(graph, counts + strength * prior), held_out) @ held_out.weights
        failures += 1
        if score >= best_score:
            best, best_score, failures = (
                Network(counted.estimate(strength), strength, size),
                score,
                0,
            )
        if min_rows or size < _FEWEST_ROWS:
            break
        size /= _SHRINK
    return best


class _Tree(NamedTuple):
    """A Chow-Liu tree. Each column has the G statistic and the 2 x 2 counts of its edge upward."""

    parent: np.ndarray
    order: np.ndarray
    statistic: np.ndarray
    counts: np.ndarray


class _Slice:
    """Some rows over some `columns`. Its divisions are worked out on demand, once."""

    def __init__(
        self, rows: Rows, columns: np.ndarray, significance: float, rng: np.random.Generator
    ) -> None:
        self.rows, self.columns, self.significance, self.rng = rows, columns, significance, rng

    @cached_property
    def tree(self) -> _Tree:
        rows, information = self.rows, mutual_information(self.rows, 0.0)
        parent, order = spanning_tree(information, 0)
        has_parent = parent >= 0
        ones = rows.sums(rows.weights[:, None])[:, 0]
        above, both = ones[parent] * has_parent, np.zeros(len(parent))
        for block in rows.blocks():
            cells = block.cells()
            both += np.einsum("i,ij", block.weights, cells & cells[:, parent]) * has_parent
        counts = np.c_[rows.total - above - ones + both, ones - both, above - both, both]
        statistic = 2 * rows.total * information[np.arange(len(parent)), parent] * has_parent
        return _Tree(parent, order, statistic, counts.reshape(-1, 2, 2))

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """The places of the columns, in groups with no significant dependence between them.

        The spanning tree holds the strongest edge across every cut, so its edges suffice. The
        level is shared among all pairs (Bonferroni), or chance alone would connect wide slices.
        """
        (parent, order, statistic, _), n = self.tree, len(self.columns)
        critical = chdtri(1, self.significance / (n * (n - 1) / 2))
        group = np.arange(n)
        for place in order[statistic[order] > critical].tolist():
            group[place] = group[parent[place]]
        places = np.argsort(group, kind="stable")
        return np.split(places, np.flatnonzero(np.diff(group[places])) + 1)

    @cached_property
    def parts(self) -> list["_Slice"]:
        """The `groups` of several columns, or else two clusters of rows where those are found."""
        rows = self.rows
        if len(self.groups) > 1:
            cells = rows.cells()
            pieces = [
                (Rows.from_cells(cells[:, group], rows.weights).merged(), self.columns[group])
                for group in self.groups
                if len(group) > 1
            ]
        else:
            side = bisect(rows, self.rng)
            sides = (side, ~side) if 0 < side.sum() < len(side) else ()
            pieces = [(rows.take(side), self.columns) for side in sides]
        return [_Slice(*piece, self.significance, self.rng) for piece in pieces]

    def add_leaf(self, builder: Builder, as_tree: bool) -> int:
        if not as_tree:
            return self._add_product(builder, list(range(len(self.columns))), [])
        parent, order, _, counts = self.tree
        return add_tree(builder, self.columns.tolist(), parent, order, _log(counts))[0]

    def add_division(self, builder: Builder, nodes: list[int]) -> int:
        """The product or the sum of `nodes`, which model the `parts`."""
        if len(self.groups) > 1:
            return self._add_product(builder, [g[0] for g in self.groups if len(g) == 1], nodes)
        totals = np.array([part.rows.total for part in self.parts])
        return builder.node([(node, builder.unit) for node in nodes], _log(totals).tolist())

    def _add_product(self, builder: Builder, alone: list[int], nodes: list[int]) -> int:
        columns, log_counts = self.columns.tolist(), _log(self.tree.counts.sum(axis=1)).tolist()
        factors = [builder.bernoulli(columns[place], log_counts[place]) for place in alone]
        return pairwise(lambda a, b: builder.node([(a, b)], [0.0]), factors + nodes)


def _log(counts: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(counts, 1e-300))


def _assemble(root: _Slice, min_rows: float, tree_leaves: bool) -> tuple[Graph, np.ndarray]:
    """The network whose slices of fewer than `min_rows` are leaves, and its elements' counts."""
    slices, divided = [root], set()
    for piece in slices:
        is_large = piece.rows.total >= min_rows and len(piece.columns) > 1
        if is_large and (len(piece.groups) > 1 or piece.parts):
            divided.add(piece)
            slices += piece.parts
    builder, nodes = Builder(len(root.columns)), dict[_Slice, int]()
    for piece in reversed(slices):
        if piece in divided:
            nodes[piece] = piece.add_division(builder, [nodes[part] for part in piece.parts])
        else:
            nodes[piece] = piece.add_leaf(builder, tree_leaves)
    network = builder.build(nodes[root], deterministic=False)  # Its weights are the counts.
    return network.graph, np.exp(network.log_weight)
