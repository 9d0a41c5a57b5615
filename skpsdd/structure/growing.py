"""A circuit on a vtree that grows by splits and clones, and knows the flow of its rows.

A complete row takes one path through such a circuit, which has exactly one element at each
vtree node. So all flows are one table, and an operation only rewrites the rows that it moves.
"""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from skpsdd.base.arrays import empty, zeros
from skpsdd.base.jit import kernel, lowest_bit
from skpsdd.circuit.graph import Graph
from skpsdd.circuit.vtree import parents
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.data.rows import Rows
from skpsdd.parameters.counts import Counted

# For a node: its copy, and the probability under it of the literal that the copy is given.
_Copies = dict[int, tuple[int, float]]


class GrowingCircuit:
    """Starts as `prior`. Operations change the structure and keep that distribution.

    Nodes are numbered as in `Graph`. Element ``i < unit`` stands for literal ``i`` on its own.
    An operation appends nodes and elements; those that it cuts off are left in place.

    Attributes
    ----------
    path : ndarray of shape (n_vtree_nodes, n_rows)
        The element of each row at each vtree node. The training rows come first.
    flow, held_flow : array of float
        The weight of the training rows, and of the held-out rows, through each element.
    """

    def __init__(self, prior: WeightedGraph, training: Rows, held_out: Rows) -> None:
        graph = prior.graph
        assert graph.vtree is not None
        self.vtree, self.unit, self.by_subs = graph.vtree, graph.unit, graph.by_subs
        self.left, self.right = self.vtree.left.tolist(), self.vtree.right.tolist()
        self.above = parents(self.vtree).tolist()
        rows = Rows.concatenate([training, held_out])
        self.cells, self.weights, self.n_training = rows.cells(), rows.weights, len(training)
        self.path = _trace(graph, rows)

        literals = np.arange(self.unit)
        self.members = [[literal] for literal in range(self.unit)] + [
            list(range(self.unit + graph.start[node], self.unit + graph.start[node + 1]))
            for node in range(self.unit, graph.n_nodes)
        ]
        self.root, self.vnode = graph.n_nodes - 1, graph.vnodes.tolist()
        self.width = array("q", map(len, self.members))
        self.owner = array("q", np.r_[literals, graph.owner])
        self.prime = array("q", np.r_[literals, graph.prime])
        self.sub = array("q", np.r_[np.full(self.unit, self.unit), graph.sub])
        self.prior = array("d", np.r_[np.ones(self.unit), np.exp(prior.log_weight)])
        flows = np.zeros((2, len(self.owner)))
        for elements in self.path:
            for flow, part in zip(flows, np.s_[: len(training), len(training) :], strict=True):
                np.add.at(flow, elements[part], self.weights[part])
        self.flow, self.held_flow = (array("d", flow) for flow in flows)
        self.node_flow = array("d", np.bincount(self.owner, self.flow))

    def vnode_of(self, element: int) -> int:
        return self.vnode[self.owner[element]]

    def rows_through(self, element: int, training_only: bool = True) -> np.ndarray:
        stop = self.n_training if training_only else None
        return (self.path[self.vnode_of(element), :stop] == element).nonzero()[0]

    def under(self, vnode: int, depth: int) -> list[int]:
        """The vtree nodes from 1 to `depth` levels below `vnode`, parents first."""
        found: list[int] = []
        level = [vnode]
        while depth and level:
            level = [c for v in level for c in (self.left[v], self.right[v]) if c >= 0]
            found += level
            depth -= 1
        return found

    def split(self, element: int, column: int, region: Sequence[int]) -> None:
        """Replace `element` by one for each value of `column`, both of which must be possible.

        Each gets its own copies of the nodes that its rows reach at the vtree nodes `region`,
        which has no gap between any of them and the element.
        """
        rows, vnode = self.rows_through(element, False), self.vnode_of(element)
        chain = [column]
        while self.above[chain[-1]] != vnode:
            chain.append(self.above[chain[-1]])
        # The two elements still exclude each other, but perhaps only in their subs.
        self.by_subs |= chain[-1] != self.left[vnode]
        node, ones = self.owner[element], self.cells[rows, column] == 1
        for value, moved in enumerate((rows[~ones], rows[ones])):
            first_new = len(self.owner)
            copies, twins = self._copy(element, moved, region, chain, 2 * column + value)
            twins[element] = self._add_element(node, *self._image(element, copies))
            self._reroute(moved, vnode, {vnode, *chain, *region}, twins, first_new)
        self.members[node].remove(element)
        self.width[node] -= 1
        self.prior[element] = 0.0

    def clone(self, elements: Sequence[int], region: Sequence[int]) -> None:
        """Give the `elements`, all at one vtree node, copies as in `split` to share."""
        rows = np.concatenate([self.rows_through(element, False) for element in elements])
        first_new = len(self.owner)
        copies, twins = self._copy(elements[0], rows, region, [], -1)
        for element in elements:
            self.prime[element], self.sub[element], _ = self._image(element, copies)
        self._reroute(rows, self.vnode_of(elements[0]), region, twins, first_new)

    def _copy(
        self,
        element: int,
        rows: np.ndarray,
        region: Sequence[int],
        chain: list[int],
        literal: int,
    ) -> tuple[_Copies, dict[int, int]]:
        """Copy nodes under `element`, conjoined with `literal` along `chain`, its leaf first.

        Returns the copies of the nodes that change, and those of their elements.
        """
        training = rows[rows < self.n_training]
        reached = _distinct(self.path, np.array(region, np.int64), training, len(self.owner))
        wanted = {self.owner[e] for e in reached.tolist()}
        touched, level, vnode = set(wanted), [element], self.vnode_of(element)
        for below in reversed(chain):
            side = self.prime if below == self.left[vnode] else self.sub
            nodes = {side[e] for e in level}
            touched |= nodes
            level, vnode = [e for node in nodes for e in self.members[node]], below

        copies: _Copies = {literal ^ 1: (literal ^ 1, 0.0)}
        twins: dict[int, int] = {}
        for node in sorted(touched, key=lambda node: (self.vnode[node], node)):
            if node < self.unit:
                continue
            images = [(e, *self._image(e, copies)) for e in self.members[node]]
            possible = [image for image in images if image[3] > 0]
            mass = sum(image[3] for image in possible)
            if not possible:
                copies[node] = (node, 0.0)
            elif self.vnode[node] == literal // 2:
                copies[node], twins[possible[0][0]] = (literal, mass), literal
            elif (
                node in wanted
                or len(possible) < len(images)
                or any((p, s) != (self.prime[e], self.sub[e]) for e, p, s, _ in images)
            ):
                copies[node] = (copy := self._add_node(self.vnode[node]), mass)
                for e, prime, sub, prior in possible:
                    twins[e] = self._add_element(copy, prime, sub, prior / mass)
        return copies, twins

    def _image(self, element: int, copies: _Copies) -> tuple[int, int, float]:
        """The prime, sub and prior weight of an element over `copies`; 0 if it is impossible."""
        prime, sub = self.prime[element], self.sub[element]
        (prime, p), (sub, q) = copies.get(prime, (prime, 1.0)), copies.get(sub, (sub, 1.0))
        return prime, sub, max(self.prior[element] * p * q, 1e-200) if p and q else 0.0

    def _add_node(self, vnode: int) -> int:
        self.members.append([])
        self.vnode.append(vnode)
        self.width.append(0)
        self.node_flow.append(0.0)
        return len(self.members) - 1

    def _add_element(self, node: int, prime: int, sub: int, prior: float) -> int:
        self.members[node].append(len(self.owner))
        self.width[node] += 1
        self.owner.append(node)
        self.prime.append(prime)
        self.sub.append(sub)
        self.prior.append(prior)
        self.flow.append(0.0)
        self.held_flow.append(0.0)
        return len(self.owner) - 1

    def _reroute(
        self, rows: np.ndarray, top: int, vnodes: Iterable[int], twins: dict[int, int], first: int
    ) -> None:
        """Move `rows` to the `twins` of their elements, which are numbered from `first`."""
        twin = np.full(first, -1, np.int32)
        twin[list(twins)] = list(twins.values())
        downward = sorted(vnodes, reverse=True)
        pairs = [(v, -1 if top in (v, self.above[v]) else self.above[v]) for v in downward]
        tables = map(np.asarray, (self.owner, self.flow, self.held_flow, self.node_flow))
        _move(self.path, np.array(pairs), rows, twin, self.weights, self.n_training, *tables)

    def freeze(self) -> Counted:
        """The circuit as it stands, without what has been cut off."""
        vnode, owner, prior = np.array(self.vnode), np.array(self.owner), np.array(self.prior)
        vnode[: self.unit + 1] = -1
        number = np.argsort(np.argsort(vnode, kind="stable")).astype(np.int32)
        elements = np.flatnonzero((prior > 0) & (owner > self.unit))
        elements = elements[np.argsort(number[owner[elements]], kind="stable")]
        start = np.searchsorted(number[owner[elements]], np.arange(len(vnode) + 1))
        prime, sub = (number[np.array(side)[elements]] for side in (self.prime, self.sub))
        start = start.astype(np.int32)
        graph = Graph(self.unit // 2, start, prime, sub, self.vtree, by_subs=self.by_subs)
        graph, kept = graph.pruned(number[self.root])
        elements = elements[kept]
        flows = (np.array(flow)[elements].clip(0) for flow in (self.flow, self.held_flow))
        return Counted(graph, prior[elements], *flows)


def _trace(graph: Graph, rows: Rows) -> np.ndarray:
    """``GrowingCircuit.path`` for `rows`: a literal, or ``unit`` plus an element of `graph`."""
    path = np.empty((graph.unit - 1, len(rows)), np.int32)
    for block, columns in enumerate(rows.columns):
        _trace_block(*graph.arrays, graph.vnodes, columns, block * 64 * columns.shape[1], path)
    return path


@kernel
def _trace_block(
    start: np.ndarray,
    prime: np.ndarray,
    sub: np.ndarray,
    vnodes: np.ndarray,
    columns: np.ndarray,
    first: int,
    path: np.ndarray,
) -> None:
    """Support up and flow down, 64 rows at a time. Primes may overlap if their subs do not."""
    unit = 2 * len(columns)
    for lane in range(min(columns.shape[1], (path.shape[1] - first + 63) // 64)):
        support, flow = zeros(len(vnodes), np.uint64), zeros(len(vnodes), np.uint64)
        offset = first + 64 * lane
        support[unit] = ~np.uint64(0) >> np.uint64(max(offset + 64 - path.shape[1], 0))
        for column in range(len(columns)):
            support[2 * column + 1] = columns[column, lane]
            support[2 * column] = columns[column, lane] ^ support[unit]
            for row in range(min(64, path.shape[1] - offset)):
                bit = columns[column, lane] >> np.uint64(row) & np.uint64(1)
                path[column, offset + row] = 2 * column + np.int64(bit)
        for node in range(unit + 1, len(vnodes)):
            for e in range(start[node], start[node + 1]):
                support[node] |= support[prime[e]] & support[sub[e]]
        flow[-1] = support[-1]
        for node in range(len(vnodes) - 1, unit, -1):
            for e in range(start[node], start[node + 1]):
                taken = flow[node] & support[prime[e]] & support[sub[e]]
                flow[prime[e]] |= taken
                flow[sub[e]] |= taken
                while taken:
                    path[vnodes[node], offset + lowest_bit(taken)] = unit + e
                    taken &= taken - np.uint64(1)


@kernel
def _distinct(
    path: np.ndarray, vnodes: np.ndarray, rows: np.ndarray, n_elements: int
) -> np.ndarray:
    """The elements that `rows` take at `vnodes`."""
    seen, found = zeros(n_elements, np.bool_), empty(n_elements, np.int64)
    n_found = 0
    for vnode in vnodes:
        for row in rows:
            element = path[vnode, row]
            if not seen[element]:
                seen[element], found[n_found] = True, element
                n_found += 1
    return found[:n_found]


@kernel
def _move(
    path: np.ndarray,
    vnodes: np.ndarray,
    rows: np.ndarray,
    twin: np.ndarray,
    weights: np.ndarray,
    n_training: int,
    owner: np.ndarray,
    flow: np.ndarray,
    held_flow: np.ndarray,
    node_flow: np.ndarray,
) -> None:
    """`vnodes` has (vtree node, its parent or -1): a row moves only if it did at the parent."""
    for index in range(len(vnodes)):
        vnode, above = vnodes[index, 0], vnodes[index, 1]
        for row in rows:
            old, weight = path[vnode, row], weights[row]
            new = twin[old]
            if new < 0 or above >= 0 and path[above, row] < len(twin):
                continue
            path[vnode, row] = new
            if row < n_training:
                flow[old] -= weight
                flow[new] += weight
                node_flow[owner[old]] -= weight
                node_flow[owner[new]] += weight
            else:
                held_flow[old] -= weight
                held_flow[new] += weight
