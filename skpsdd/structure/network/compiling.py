"""From a network and the rules to a circuit over the bins.

A context of a column is a block of bins for each column that it needs, together with what is
left of the rules below. Contexts are listed from the roots down. Nodes are then made from the
leaves up, and a bin after which the rules cannot be kept gets no element.
"""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from skpsdd.circuit.graph import Graph
from skpsdd.circuit.weighted import WeightedGraph
from skpsdd.structure.network.bins import Layout
from skpsdd.structure.network.conditions import NEVER, Condition, outcomes, share
from skpsdd.structure.network.contexts import Needs, labels_of, meet, partition_of
from skpsdd.structure.network.growing import Network, Problem
from skpsdd.structure.network.lookups import Lookup

# Of the rules at a column, times its classes. They bound time and memory.
MAX_STATES, MAX_PLAIN_STATES = 300_000, 1_100_000
_FLOOR = 1e-4  # The share of the column's own distribution in each leaf: the cost of an outlier.
_N_SCALINGS = 20
_DEAD = -1


@dataclass
class _Level:
    """The contexts of one column."""

    examples: dict[int, np.ndarray]  # For each needed column, one of its bins in each context.
    state: np.ndarray  # (n_contexts,): a place in `rests`.
    rests: list[Condition]
    of_row: np.ndarray  # (n_rows,): the context of each training row.
    # Set by `_descend`. A cell is a set of the column's bins that all lead to the same contexts.
    cell: np.ndarray = field(init=False)  # (n_bins,)
    legal: np.ndarray = field(init=False)  # (n_contexts, n_cells)
    targets: dict[int, np.ndarray] = field(default_factory=dict)  # By child, in the same shape.


class TooManyStates(ValueError):
    """The rules cannot be compiled. `columns` are those that were open when that showed."""

    def __init__(self, columns: frozenset[int] = frozenset()) -> None:
        super().__init__(columns)
        self.columns = columns

    def __str__(self) -> str:
        return (
            f"The rules connect too many columns or categories: they have more than {MAX_STATES:,} "
            f"states in all, or {MAX_PLAIN_STATES:,} at a column that ends them. Leave out some."
        )


class _Budget:
    def __init__(self) -> None:
        self.n_states = 0

    def spend(self, column: int, rests: list[Condition], n_classes: int, n_plain: int) -> None:
        """Count a column's states. The plain ones are about no other, and take little time."""
        self.n_states += (len(rests) - n_plain) * n_classes
        if self.n_states > MAX_STATES or n_plain * n_classes > MAX_PLAIN_STATES:
            raise TooManyStates(frozenset([column]).union(*(rest.columns for rest in rests)))


def compile_network(
    problem: Problem, network: Network, codes: np.ndarray, weights: np.ndarray
) -> WeightedGraph | None:
    """The circuit of a network that was grown on these rows; None if no row obeys the rules."""
    if problem.rules == NEVER:
        return None
    order, needs = network.order.tolist(), network.contexts.needs
    children: dict[int | None, list[int]] = {column: [] for column in [None, *order]}
    below: dict[int, set[int]] = {}
    for column in reversed(order):
        children[network.contexts.above(column)].append(column)
        below[column] = {column}.union(*(below[child] for child in children[column]))

    levels, budget = {}, _Budget()
    for root in children[None]:
        rests = [share(problem.rules, below[root])]
        levels[root] = _Level({}, np.zeros(1, np.int64), rests, np.zeros(len(codes), np.int64))
    for column in order:
        subtrees = {child: (needs[child], below[child]) for child in children[column]}
        levels |= _descend(levels[column], column, problem, budget, subtrees, codes[:, column])

    nodes = _Nodes(problem.layout)
    made: dict[int, np.ndarray] = {}  # The node of each context of a column.
    for column in reversed(order):
        level = levels.pop(column)
        rest = np.where(level.legal, nodes.unit, _DEAD)
        # Products of the children with few contexts are shared the most, so they come first.
        for child in sorted(children[column], key=lambda child: len(made[child])):
            rest = nodes.products(made[child][level.targets[child]], rest)
        if lookup := problem.lookups.get(column):
            leaf, prior = (
                lookup.leaf[level.examples[lookup.key]],
                problem.prior[problem.layout.bits(column)],
            )
            inside, masses = nodes.looked_up(column, level.cell, prior, lookup)
        else:
            leaf, probabilities = _leaves(problem, network, column, level)
            masses = _cell_masses(level, leaf, probabilities, rest >= 0, codes[:, column], weights)
            inside = nodes.within_cells(column, level.cell, probabilities)
        made[column] = nodes.choices(leaf, inside, masses, rest)
    root = reduce(nodes.products, (made[column] for column in children[None]))[0]
    return None if root == _DEAD else nodes.build(root)


def _descend(
    level: _Level,
    column: int,
    problem: Problem,
    budget: "_Budget",
    children: dict[int, tuple[Needs, set[int]]],
    codes: np.ndarray,
) -> dict[int, _Level]:
    """The level of each child, and the ways from `level` to them."""
    classes = problem.classes[column]
    cuts = (needs[column] for needs, _ in children.values())
    level.cell = labels_of(reduce(meet, cuts, partition_of(classes)))
    bin_of_cell, bin_of_class = (np.unique(x, return_index=True)[1] for x in (level.cell, classes))
    n_plain = sum(rest.columns <= {column} for rest in level.rests)
    budget.spend(column, level.rests, len(bin_of_class), n_plain)
    distinct: dict[Condition, int] = {}
    outcome = np.empty((len(level.rests), len(bin_of_class)), np.int32)
    for state, rest in enumerate(level.rests):
        if (rest, column) not in problem.outcomes:
            problem.outcomes[rest, column] = outcomes(rest, column, bin_of_class)
        results, places = problem.outcomes[rest, column]
        outcome[state] = np.array([distinct.setdefault(x, len(distinct)) for x in results])[places]
    rests, outcome = list(distinct), outcome[level.state][:, classes[bin_of_cell]]
    level.legal = np.array([rest != NEVER for rest in rests])[outcome]
    context, cell = np.nonzero(level.legal)

    result = {}
    for child, (needs, columns) in children.items():
        numbers: dict[Condition, int] = {}
        shares = [numbers.setdefault(share(rest, columns), len(numbers)) for rest in rests]
        state = np.array(shares)[outcome[context, cell]]
        examples = {
            other: bin_of_cell[cell] if other == column else level.examples[other][context]
            for other in needs
        }
        key = state
        for other, partition in needs.items():
            key = key * len(partition) + labels_of(partition)[examples[other]]
        _, first, target = np.unique(key, return_index=True, return_inverse=True)
        targets = level.targets[child] = np.full(level.legal.shape, _DEAD)
        targets[context, cell] = target
        examples = {other: bins[first] for other, bins in examples.items()}
        of_row = targets[level.of_row, level.cell[codes]]
        result[child] = _Level(examples, state[first], list(numbers), of_row)
    return result


def _leaves(
    problem: Problem, network: Network, column: int, level: _Level
) -> tuple[np.ndarray, np.ndarray]:
    """The leaf of each context, and the probabilities (n_leaves, n_bins)."""
    leaf = np.zeros(len(level.state), np.int64)
    found: list[np.ndarray] = []
    for probabilities, contexts in network.trees[column].leaves(level.examples, len(leaf)):
        leaf[contexts] = len(found)
        found.append(probabilities / probabilities.sum())
    prior = problem.prior[problem.layout.bits(column)]
    return leaf, (1 - _FLOOR) * np.reshape(found, (-1, len(prior))) + _FLOOR * prior


def _cell_masses(
    level: _Level,
    leaf: np.ndarray,
    probabilities: np.ndarray,
    alive: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Each leaf's weight on each cell, before a context takes away those that are not `alive`.

    A cell that the rules often forbid is rarer in the leaf than it is where they allow it.
    Iterative scaling makes up for that.
    """
    masses = np.zeros((len(probabilities), alive.shape[1]))
    np.add.at(masses.T, level.cell, probabilities.T)
    if alive.all() or not len(codes):
        return masses
    reached = np.bincount(level.of_row, weights, len(leaf))
    used = np.flatnonzero(reached)
    smoothed = masses.copy()
    totals = np.bincount(leaf, reached, len(masses))[:, None]
    ever_alive = np.zeros(masses.shape, np.bool_)
    np.logical_or.at(ever_alive, leaf[used], alive[used])
    for _ in range(_N_SCALINGS):
        allowed = masses[leaf[used]] * alive[used]
        expected = masses / masses.sum(axis=1, keepdims=True)  # One row that no rule touches.
        np.add.at(expected, leaf[used], allowed * (reached[used] / allowed.sum(axis=1))[:, None])
        masses *= np.where(ever_alive, smoothed * (totals + 1) / expected, 1)
    return masses


class _Nodes:
    """Collects the nodes of a graph, many at a time. Equal ones of a batch are made once."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.unit = layout, 2 * layout.n_bits
        self.n_nodes = self.unit + 1
        self.batches: list[tuple[np.ndarray, ...]] = []
        self.indicators = self._indicators()
        self.deterministic = True

    def _add(
        self, sizes: np.ndarray, prime: np.ndarray, sub: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        self.batches.append((sizes, prime, sub, weight))
        self.n_nodes += len(sizes)
        return np.arange(self.n_nodes - len(sizes), self.n_nodes)

    def _pairs(self, prime: np.ndarray, sub: np.ndarray) -> np.ndarray:
        return self._add(np.ones(len(prime), np.int64), prime, sub, np.ones(len(prime)))

    def products(self, prime: np.ndarray, sub: np.ndarray) -> np.ndarray:
        """The product of each pair of nodes, which is dead if either is."""
        result = np.where(sub == _DEAD, _DEAD, prime)
        new, base = (result != _DEAD) & (sub != self.unit), self.n_nodes
        pairs, inverse = np.unique(prime[new] * base + sub[new], return_inverse=True)
        result[new] = self._pairs(pairs // base, pairs % base)[inverse]
        return result

    def _indicators(self) -> np.ndarray:
        """For each bin, the product which says that its bit is the only 1 of its column."""
        zeros, owner = 2 * np.arange(self.layout.n_bits), self.layout.owner
        before, after = self._chains(zeros, owner), self._chains(zeros[::-1], owner[::-1])[::-1]
        return self.products(self.products(zeros + 1, before), after)

    def _chains(self, literals: np.ndarray, owner: np.ndarray) -> np.ndarray:
        """For each literal, the product of those before it that have the same owner."""
        follows = np.flatnonzero(owner[1:] == owner[:-1]) + 1
        chains = np.full(len(literals), self.unit)
        chains[follows] = self.n_nodes + np.arange(len(follows))
        self._pairs(literals[follows - 1], chains[follows - 1])
        return chains

    def within_cells(self, column: int, cell: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """For each leaf and cell, the leaf's distribution over the bins of that cell."""
        indicators, sizes = self.indicators[self.layout.bits(column)], np.bincount(cell)
        result = np.zeros((len(probabilities), len(sizes)), np.int64)
        result[:, cell] = indicators
        bins = np.argsort(cell, kind="stable")
        bins = bins[sizes[cell[bins]] > 1]
        sums = self._add(
            np.tile(sizes[sizes > 1], len(result)),
            np.tile(indicators[bins], len(result)),
            np.full(len(bins) * len(result), self.unit),
            probabilities[:, bins].ravel(),
        )
        result[:, sizes > 1] = sums.reshape(len(result), np.count_nonzero(sizes > 1))
        return result

    def looked_up(
        self, column: int, cell: np.ndarray, prior: np.ndarray, lookup: Lookup
    ) -> tuple[np.ndarray, np.ndarray]:
        """`within_cells` for a look-up, and its masses. All leaves share the prior's nodes."""
        of_rows, masses = lookup.masses(cell, prior)
        inside = np.repeat(self.within_cells(column, cell, prior[None]), len(masses), axis=0)
        leaves, bins = of_rows.nonzero()
        places = leaves * masses.shape[1] + cell[bins]
        mixed = np.bincount(cell)[cell[bins]] > 1
        sums, sizes = np.unique(places[mixed], return_counts=True)
        order = np.argsort(np.r_[places[mixed], sums], kind="stable")
        primes = np.r_[self.indicators[self.layout.start[column] + bins[mixed]], inside.flat[sums]]
        weights = np.r_[of_rows.data[mixed], masses.flat[sums]]
        subs = np.full(len(order), self.unit)
        self.deterministic &= not len(sums)  # The prior has those bins too.
        inside.flat[sums] = self._add(sizes + 1, primes[order], subs, weights[order])
        return inside, masses + np.bincount(places, of_rows.data, masses.size).reshape(masses.shape)

    def choices(
        self, leaf: np.ndarray, inside: np.ndarray, masses: np.ndarray, rest: np.ndarray
    ) -> np.ndarray:
        """For each context, the sum over its cells. The last entry is the node of no context."""
        keys = np.ascontiguousarray(np.c_[leaf, rest])
        keys = keys.view(f"V{keys.shape[1] * keys.itemsize}").ravel()
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        leaf, rest = leaf[first], rest[first]
        alive = rest != _DEAD
        sizes, nodes = alive.sum(axis=1), np.full(len(first), _DEAD)
        elements = inside[leaf][alive], rest[alive], masses[leaf][alive]
        nodes[sizes > 0] = self._add(sizes[sizes > 0], *elements)
        return np.r_[nodes[inverse], _DEAD]

    def build(self, root: int) -> WeightedGraph:
        sizes, prime, sub, weight = map(np.concatenate, zip(*self.batches, strict=True))
        start = np.r_[np.zeros(self.unit + 2, np.int64), np.cumsum(sizes)]
        start, prime, sub = (array.astype(np.int32) for array in (start, prime, sub))
        graph, kept = Graph(
            self.layout.n_bits, start, prime, sub, deterministic=self.deterministic
        ).pruned(root)
        return WeightedGraph(graph, np.log(weight[kept] / graph.node_sums(weight[kept])))
