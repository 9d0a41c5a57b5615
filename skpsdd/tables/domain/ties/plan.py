"""A table's ties in groups, and the order in which their columns are fixed.

A tie that need not always hold has a *switch*: a column of the circuits whose three bins say that
the tie is false, true or unknown. A soft rule has such a column too, its *flag*, which is false in
the exceptions and true in all other rows.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skpsdd.logic.language.soft import SOFT, hardened
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import powers_in
from skpsdd.logic.tree.pseudo_tree import components
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.hidden import Hidden, Phase
from skpsdd.tables.domain.rules.atoms import Tie, is_tie, ties_in
from skpsdd.tables.domain.ties.linear import relaxation
from skpsdd.tables.domain.ties.narrowing import FIRM, Group, Tuning
from skpsdd.tables.domain.ties.steps import Steps


class Plan(NamedTuple):
    """What was decided about the ties in `fit`."""

    compiled: list[Tie]  # Those of which the circuits know which combinations of bins they allow.
    order: list[int]  # In which the tied columns are fixed.
    runs: list[np.ndarray]  # For each column, the run of each bin; see `Steps`.
    tuning: Tuning


class Ties:
    """Those in the `conjuncts` of the rules, and the equations of the `hidden` columns."""

    def __init__(
        self, conjuncts: list[Node], bins: list[Bins], hidden: list[Hidden], plan: Plan
    ) -> None:
        self.conjuncts = conjuncts
        self.bins = bins
        self.hidden = hidden
        self.compiled, self.order, self.runs, self.tuning = plan
        self.columns = sorted(self.order)
        self.phases = [each for each in hidden if isinstance(each, Phase)]
        self.equations = {each: each.equation([b.column for b in bins]) for each in hidden}
        self.of_phases = [self.equations[phase] for phase in self.phases]
        self.firm = ties_in(filter(is_tie, conjuncts))  # They hold wherever no cell is empty.
        loose = ties_in(part for part in conjuncts if not is_tie(part))
        self.switches = {tie: len(bins) + number for number, tie in enumerate(loose)}
        soft = dict.fromkeys(hardened(part) for part in conjuncts if part.op == SOFT)
        self.flags = {tree: place for place, tree in enumerate(soft, len(bins) + len(loose))}

    def groups_with(self, extra: Sequence[Tie]) -> list[Group]:
        """The ties and the `extra` ones, divided so that no two groups share a column."""
        firm = [*self.firm, *self.equations.values(), *extra]
        pairs = [*((tie, FIRM) for tie in firm), *self.switches.items()]
        labels = components([tie.columns for tie, _ in pairs], len(self.bins))
        parts = defaultdict(list)
        for tie, switch in pairs:
            parts[labels[tie.columns[0]]].append((tie, switch))
        return [Group(part, self.bins, self.phases, self.tuning) for part in parts.values()]

    @cached_property
    def groups(self) -> list[Group]:
        return self.groups_with([])

    @cached_property
    def alone(self) -> dict[Tie, Group]:
        """Each tie of the rules as a group of its own."""
        ties = [*self.firm, *self.switches]
        return {tie: Group([(tie, FIRM)], self.bins, [], self.tuning) for tie in ties}

    def is_exact(self, group: Group) -> bool:
        """Whether the circuits know all that the group's ties say."""
        return set(group.ties) <= set(self.compiled)

    @cached_property
    def inexact_columns(self) -> set[int]:
        """The columns whose values may leave their bins, so that the circuits do not tell."""
        return {j for group in self.groups if not self.is_exact(group) for j in group.columns}

    @cached_property
    def solved(self) -> dict[int, Tie]:
        """The columns that a rule computes from others, each after those that it needs."""
        return solved_columns([tie for tie in self.firm if tie.op == "=="], self.order)

    @cached_property
    def steps(self) -> list[Steps]:
        """How the model gives values to each group."""
        return [Steps(group, self.order, self.runs) for group in self.groups]

    @cached_property
    def backward_steps(self) -> list[Steps]:
        return self.steps_with([])

    def steps_with(self, extra: Sequence[Tie]) -> list[Steps]:
        """Steps that meet evidence on any column, and `extra` ties: the widest are fixed last."""
        steps = []
        for group in self.groups_with(extra) if extra else self.groups:
            ties = [tie for tie in group.ties if tie not in self.of_phases]
            order = narrow_first(ties, self.bins, results_of(ties, self.bins))
            group = group if self.is_exact(group) else group.forked()
            steps.append(Steps(group, with_phases(order, self.phases), self.runs))
        return steps


def with_phases(order: Sequence[int], phases: Sequence[Phase]) -> list[int]:
    """The order, with each phase first if it leads, and else just before its term."""
    owners = {phase.place: phase.terms[0] for phase in phases}
    result = [phase.place for phase in phases if phase.leads]
    for column in dict.fromkeys([*(j for j in order if j not in owners), *owners.values()]):
        result += [*(j for j, owner in owners.items() if owner == column), column]
    return list(dict.fromkeys(result))


def results_of(ties: Sequence[Tie], bins: Sequence[Bins]) -> dict[Tie, int]:
    """The column to compute in each equation of products, which need not be one that stands alone.

    A quotient seldom lands on a grid, and a product does.
    """
    results = {}
    for tie in (tie for tie in ties if tie.coefficients is None and tie.op == "=="):
        powers = powers_in(Node("mul", (tie.left, Node("inv", (tie.right,))))) or {}
        sides = [[j for j in powers if powers[j] * sign > 0] for sign in (1, -1)]
        products = [side[0] for side in sides if len(side) == 1]
        named = [side.value for side in (tie.left, tie.right) if side.op == "column"]
        plain = [j for j in [*named, *products, *powers] if abs(powers.get(j, 0)) == 1]
        gridless = [j for j in plain if not bins[j].column.scale]
        if suited := gridless or [j for j in plain if j in products]:
            results[tie] = suited[0]
    return results


def narrow_first(ties: Sequence[Tie], bins: Sequence[Bins], chosen: Mapping[Tie, int]) -> list[int]:
    """The tied columns in an order to fix them. The later one is, the likelier it is solved for.

    What a non-linear equation computes from comes first. Then coarse grids precede fine ones, and
    small terms precede large ones, which take up a difference with the least harm. `chosen` is from
    `results_of`.
    """
    inputs = set()
    results: set[int] = set()
    factors: dict[int, float] = defaultdict(float)
    for tie in ties:
        if tie.coefficients is None and tie.op == "==" and not tie.is_banded:
            inputs |= set(tie.columns)
            alone = {side.value for side in (tie.left, tie.right) if side.op == "column"}
            results |= {chosen[tie]} if tie in chosen else alone
        if relaxed := relaxation(tie, len(bins)):
            sizes = np.abs(relaxed[0][list(tie.columns)])
            for column, size in zip(tie.columns, sizes / sizes.max(), strict=True):
                factors[column] = max(factors[column], size)

    def key(column: int) -> tuple:
        edges = bins[column].edges
        scale = bins[column].column.scale
        factor = factors[column] or 1
        # The edges are at quantiles, so their spread is the column's.
        spread = np.abs(edges - np.median(edges)).mean() if len(edges) else 0
        fineness = scale / factor or np.inf, -bins[column].column.precision
        return column not in inputs - results, fineness, factor * spread

    return sorted(sorted({column for tie in ties for column in tie.columns}), key=key)


def solved_columns(equations: Sequence[Tie], order: Sequence[int]) -> dict[int, Tie]:
    """The column that each equation is solved for, in `order`."""
    rank = {column: place for place, column in enumerate(order)}
    solved: dict[int, Tie] = {}
    for tie in sorted(equations, key=lambda tie: max(map(rank.__getitem__, tie.columns))):
        if free := [column for column in tie.columns if column not in solved]:
            solved[max(free, key=rank.__getitem__)] = tie
    return solved
