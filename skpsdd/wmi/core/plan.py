"""How a query is computed: what is drawn, which atoms go together, and in what blocks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import qmc

from skpsdd.logic.backend import TooLarge
from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.core.algebra import margin, separate
from skpsdd.wmi.core.circuit import ArithmeticCircuit
from skpsdd.wmi.core.declarations import names_in
from skpsdd.wmi.core.language import INEQUALITIES, Rule
from skpsdd.wmi.core.query import Query

MAX_ENUMERATED = 6  # Each doubles the work, and removes the noise of one coin.
# Dependence between atoms is worth this cost of a circuit, or this factor on a larger one.
SMALL_COST, COST_FACTOR = 1024, 4
_FEWEST_DRAWS = 64  # However many cases are enumerated, real variables keep this many.
_MAX_WARPED = 2  # See `Plan.draw`.
# One array of a block should fit the processor's cache, and all that autograd keeps 32 MiB.
_BLOCK_CELLS = 2**15
_BLOCK_VALUES = 2**22


class Cut(NamedTuple):
    """An atom that holds where ``slope * subject + rest`` is positive."""

    atom: int
    slope: Node
    rest: Node


class Group(NamedTuple):
    """Atoms with one subject: an integrated variable, or a drawn or a measured expression."""

    kind: Literal["integrated", "drawn", "measured"]
    subject: Node
    cuts: list[Cut]


class Plan:
    """Computes `query` with the variables `integrated` through their CDF; no two share an atom.

    With `draw_all`, Bernoulli variables are drawn like the others.

    Attributes
    ----------
    enumerated : list of str
        Bernoulli variables that are needed as numbers. Each draw is repeated for both values.
    drawn : list of str
        The variables that are left, by dimension of the Sobol sequence.
    """

    def __init__(self, query: Query, integrated: Sequence[str], draw_all: bool = False) -> None:
        self.query, self.scope, self.integrated = query, query.scope, list(integrated)
        done = set() if draw_all else query.labelled.union(integrated)
        rest = [name for name in query.variables if name not in done]
        coins = [name for name in rest if name in self.scope.booleans]
        self.enumerated = [] if draw_all else coins[:MAX_ENUMERATED]
        self.drawn = [name for name in rest if name not in self.enumerated]
        self._drawn, self._columns = set(self.drawn), set(query.columns)
        self._owners = {atom: name for name in integrated for atom in query.slopes[name]}
        # What a gradient has to pass through: the parameters, and the draws that they shift.
        self._moving = set(self.scope.parameters)
        for name in self.drawn:
            if names_in(*self.scope.variables[name].arguments) & self._moving:
                self._moving.add(name)
        self._compiled: dict[Rule, tuple[ArithmeticCircuit, list[Group]]] = {}

    def compiled(self, rule: Rule) -> tuple[ArithmeticCircuit, list[Group]]:
        """The circuit of a rule, and its groups. Any other atom is a Boolean or stays hard."""
        if rule not in self._compiled:
            self._compiled[rule] = self._compile(rule)
        return self._compiled[rule]

    def _compile(self, rule: Rule) -> tuple[ArithmeticCircuit, list[Group]]:
        """Relaxed atoms are taken as independent where grouping them costs too much.

        That error is confined to cuts within a sigmoid's width of each other, so it anneals away.
        """
        groups, apart = self._groups(rule), []
        for group in groups:
            singles = [group._replace(cuts=[cut]) for cut in group.cuts]
            apart += [group] if group.kind == "integrated" else singles
        plain = ArithmeticCircuit(rule, _members(apart))
        if len(apart) > len(groups):
            with suppress(TooLarge):
                circuit = ArithmeticCircuit(rule, _members(groups), insist=False)
                if circuit.cost <= max(SMALL_COST, COST_FACTOR * plain.cost):
                    return circuit, groups
        return plain, apart

    def _groups(self, rule: Rule) -> list[Group]:
        groups: dict[Node, Group] = {}
        for index, atom in enumerate(rule.atoms):
            if atom.op not in INEQUALITIES:
                continue
            names = names_in(atom)
            if name := self._owners.get(atom):
                group = Group("integrated", Node("name", value=name), [])
                # An integrated variable evaluates to zero, which leaves the rest of the margin.
                slope, rest = self.query.slopes[name][atom], margin(atom)
            elif names & self._drawn:
                slope, subject, rest = separate(margin(atom), self._drawn)
                group = Group("drawn", subject, [])
            elif names & self._columns and names & self._moving:
                slope, subject, rest = separate(margin(atom), self._columns)
                group = Group("measured", subject, [])
            else:
                continue
            groups.setdefault(group.subject, group).cuts.append(Cut(index, slope, rest))
        return [
            group
            for group in groups.values()
            if group.kind == "integrated"
            or any(names_in(rule.atoms[cut.atom]) & self._moving for cut in group.cuts)
        ]

    @cached_property
    def _rules(self) -> list[Rule]:
        rules = [term.rule for terms in self.query.outputs for term in terms if term.rule]
        nodes = (node for root in self.query.roots for node in root.walk())
        return rules + [node.value for node in nodes if node.op == "choice"]

    @property
    def groups(self) -> list[Group]:
        """The groups of all rules."""
        return [group for rule in self._rules for group in self.compiled(rule)[1]]

    @cached_property
    def cuts(self) -> list[tuple[Group, Cut, Node]]:
        """Each cut of all rules, between its group and its atom."""
        return [
            (group, cut, rule.atoms[cut.atom])
            for rule in dict.fromkeys(self._rules)
            for group in self.compiled(rule)[1]
            for cut in group.cuts
        ]

    @property
    def is_relaxed(self) -> bool:
        """Whether the gradient passes through any sigmoid."""
        coins = self._drawn & self.scope.booleans & self._moving
        return bool(coins) or any(group.kind != "integrated" for group in self.groups)

    @property
    def is_warped(self) -> bool:
        """Whether `draw` crowds its points into the tails."""
        return len(self.drawn) <= _MAX_WARPED

    @property
    def cost(self) -> int:
        """The number of values that all circuits compute for one row and draw."""
        return sum(self.compiled(rule)[0].cost for rule in self._rules)

    @cached_property
    def size(self) -> int:
        """The same, with the arithmetic outside the circuits."""
        return max(self.cost + sum(1 for root in self.query.roots for _ in root.walk()), 1)

    @property
    def block_cells(self) -> int:
        """How many pairs of a row and a draw fit the cache and a fixed amount of memory."""
        return max(min(_BLOCK_VALUES // self.size, _BLOCK_CELLS) >> len(self.enumerated), 1)

    def row_blocks(self, draws: np.ndarray, n_rows: int) -> Iterator[slice]:
        """Slices of so few rows that memory does not depend on how many there are."""
        size = max(self.block_cells // draws.shape[1], 1)
        return (slice(first, first + size) for first in range(0, n_rows, size))

    def draw(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Scrambled Sobol points inside the unit cube, of shape (1 + len(drawn), n).

        The first row holds their weights, whose mean is one. n is a power of two, and smaller
        than `n_draws` when enumeration repeats each point.
        """
        if not self.drawn:
            return np.ones((1, 1))
        n = max(n_draws >> len(self.enumerated), min(n_draws, _FEWEST_DRAWS), 2)
        sobol = qmc.Sobol(len(self.drawn), bits=30, seed=rng)
        points = sobol.random_base2((n - 1).bit_length()).T + 2.0**-31
        weights = np.ones(points.shape[1])
        if self.is_warped:
            # Crowding the points into the tails finds events as rare as 1 / n**2. The weights
            # that undo it add variance with each dimension, so it only pays in a few.
            weights = np.prod(points * (1 - points), axis=0)
            points = np.minimum(points**2 * (3 - 2 * points), 1 - 2.0**-53)
        return np.vstack([weights / weights.mean(), points])


def _members(groups: list[Group]) -> list[list[int]]:
    return [[cut.atom for cut in group.cuts] for group in groups]
