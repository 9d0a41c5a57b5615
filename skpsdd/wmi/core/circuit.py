"""The arithmetic circuit of a rule: its BDD, with a product on each edge and a sum at each node.

Atoms that cut the same quantity are dependent. A group of m such atoms leaves m + 1 intervals, in
each of which all of them are decided. Values carry one array axis for these intervals from the
group's last atom up to its first, where they are summed with the intervals' probabilities. So the
cost is that of the BDD times the intervals of the groups that overlap, whatever its paths.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import autograd.numpy as anp
import numpy as np

from skpsdd.logic.backend import TooLarge
from skpsdd.logic.compiler import compile_rules
from skpsdd.logic.diagram import Diagram
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.ordering import candidate_orders
from skpsdd.wmi.core.language import Rule

# Past these, one row and draw alone would take seconds, or fill the memory of a block.
MAX_NODES = 100_000
MAX_COST = 2**22
# Making a group adjacent can double the BDD for each atom moved; leaving it spread multiplies the
# cost by its intervals. Past these numbers one is not tried while the other is within its own.
_MAX_MOVED = 12
_MAX_WIDTH = 1024


class ArithmeticCircuit:
    """The compiled `rule`, in which each of `groups` lists atoms that depend on each other.

    Raises TooLarge past the limits, and unless `insist` also where compiling may take long.

    Attributes
    ----------
    cost : int
        The number of values computed for one row and draw.
    slots : list of int
        For each group, how many axes lie between that of its intervals and that of the rows.
    """

    def __init__(self, rule: Rule, groups: Sequence[Sequence[int]], insist: bool = True) -> None:
        diagrams = [
            compile_rules([rule.abstraction], len(rule.atoms), order)
            for order in _orders(rule, groups, insist)
        ]
        costs = [_widths(t.order, groups)[t.level[2 : t.root + 1]].sum() for t in diagrams]
        diagram: Diagram = diagrams[int(np.argmin(costs))]
        if diagram.root > MAX_NODES or min(costs) > MAX_COST:
            raise TooLarge(f"The rule's BDD passes the limit of {MAX_NODES:,} nodes. Simplify it.")
        self.cost, self._root = int(min(costs)), diagram.root
        # Nodes 0 and 1 are the constants, and every other comes after its children.
        levels = diagram.level[2 : diagram.root + 1]
        arrays = levels, diagram.order[levels], diagram.low[2:], diagram.high[2:]
        self._nodes = list(zip(*(array.tolist() for array in arrays), strict=False))
        self._group_of = {atom: index for index, group in enumerate(groups) for atom in group}
        self._spans = _spans(diagram.order, groups)
        self.slots = [0] * len(groups)
        # Groups whose levels do not overlap share an axis, since NumPy allows only 32 or 64.
        busy_until: dict[int, int] = {}
        for index in sorted(range(len(groups)), key=self._spans.__getitem__):
            first, last = self._spans[index]
            if first < last:
                slot = next((s for s, end in busy_until.items() if end < first), len(busy_until))
                self.slots[index], busy_until[slot] = slot, last

    def evaluate(
        self, labels: Sequence[tuple], masses: Mapping[int, Any], if_true: Any, if_false: Any
    ) -> Any:
        """The mean of `if_true` where the rule holds and `if_false` elsewhere.

        `labels` has the weights of false and of true for each atom. A group in `masses` has the
        probabilities of its intervals there, and its atoms' labels tell their truth in each.
        """
        # Each node's value, with the groups whose intervals it has not been summed over yet.
        values: list[tuple[Any, frozenset[int]]] = [(if_false, frozenset()), (if_true, frozenset())]
        summed: dict[tuple[int, frozenset[int]], Any] = {}

        def seen_from(level: int, node: int) -> tuple[Any, frozenset[int]]:
            """A node's value, summed over the groups that have no atom at or above `level`."""
            value, pending = values[node]
            closing = frozenset(group for group in pending if self._spans[group][0] > level)
            if (node, closing) not in summed:
                for group in sorted(closing):
                    axis = -3 - self.slots[group]
                    value = anp.sum(masses[group] * value, axis=axis, keepdims=True)
                summed[node, closing] = value
            return summed[node, closing], pending - closing

        for level, atom, *children in self._nodes:
            (low, low_pending), (high, high_pending) = (seen_from(level, c) for c in children)
            group = self._group_of.get(atom, -1)
            pending = low_pending | high_pending | ({group} if group in masses else set())
            values.append((_weighted_sum(labels[atom], (low, high)), pending))
        result = seen_from(-1, self._root)[0]
        return anp.reshape(result, anp.shape(result)[-2:]) if masses else result

    def shortest_path(self, lengths: Sequence[tuple], if_true: Any, if_false: Any) -> Any:
        """The least sum along a path, given the `lengths` of false and of true for each atom."""
        values = [if_false, if_true]
        for _, atom, low, high in self._nodes:
            to_low, to_high = lengths[atom]
            values.append(np.minimum(to_low + values[low], to_high + values[high]))
        return values[self._root]


def _weighted_sum(weights: tuple, values: tuple) -> Any:
    """Most edges lead to a constant, for which no array need be touched."""
    terms = [
        weight if type(value) is float and value == 1 else weight * value
        for weight, value in zip(weights, values, strict=True)
        if not (type(value) is float and value == 0)
    ]
    return sum(terms[1:], terms[0]) if terms else 0.0


def _orders(rule: Rule, groups: Sequence[Sequence[int]], insist: bool) -> list[np.ndarray | None]:
    """The orders worth compiling: the compiler's own, and that with each group adjacent."""
    if all(len(group) == 1 for group in groups):
        return [None]
    # A made-up clause for each group draws its atoms together in the compiler's order.
    links = [Node("or", tuple(Node("variable", value=atom) for atom in group)) for group in groups]
    free = candidate_orders([rule.abstraction, *links], len(rule.atoms))[0]
    level = np.argsort(free)
    key, n_moved = level.copy(), 0
    for group, (first, last) in zip(groups, _spans(free, groups), strict=True):
        key[list(group)] = first
        if last - first >= len(group):  # Other atoms lie between the group's.
            n_moved += len(group) - 1
    adjacent = np.lexsort((level, key))
    if not n_moved or _widths(free, groups).max() > _MAX_WIDTH:
        if n_moved > _MAX_MOVED and not insist:
            raise TooLarge
        return [adjacent]
    return [free] if n_moved > _MAX_MOVED else [adjacent, free]


def _spans(order: np.ndarray, groups: Sequence[Sequence[int]]) -> list[tuple[int, int]]:
    level = np.argsort(order)
    return [(int(level[list(group)].min()), int(level[list(group)].max())) for group in groups]


def _widths(order: np.ndarray, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """How many combinations of intervals a node holds, by level."""
    widths = np.ones(len(order))
    for group, (first, last) in zip(groups, _spans(order, groups), strict=True):
        if len(group) > 1:
            widths[first : last + 1] *= len(group) + 1
    return widths
