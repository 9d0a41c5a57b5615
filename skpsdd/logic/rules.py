"""Compiled rules: the one interface by which other packages learn what a constraint allows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from skpsdd.base.wording import abridge, shorten
from skpsdd.data.broken import TOGETHER, as_lines
from skpsdd.data.columns import default_names, match_by_position
from skpsdd.logic.automaton import Automaton
from skpsdd.logic.backend import MAX_NODES, TooLarge
from skpsdd.logic.budget import Budget
from skpsdd.logic.compiler import compile_rules
from skpsdd.logic.diagram import Diagram
from skpsdd.logic.explaining import clashing_choices, clashing_rules
from skpsdd.logic.language.names import quote, unknown_name
from skpsdd.logic.language.soft import SOFT, hardened
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.layers import to_automaton
from skpsdd.logic.refuting import Rule, local_rules
from skpsdd.logic.tree.pseudo_tree import small_subtrees_first
from skpsdd.logic.workspace import Workspace

# A BDD follows another order only while it grows no more than this, and takes no more steps than
# this for each node of its own. Past that, its own order is the cheaper one to work with.
_MAX_GROWTH, _STEPS_PER_NODE, _FEW_NODES = 16, 400, 500
_STEPS_TO_UNFOLD = 30_000_000


@dataclass(frozen=True)
class RuleSet:
    """Rules over named columns. The diagram's roots are their conjunction, and then each one.

    `by_name_only` marks the variables of a dd function, which are never matched by position.
    `aliases` are a file's names for columns whose `features` are x0, x1, ... An event keeps the
    `trees` that it was compiled from, as they are the quickest way to another order.

    A rule with exceptions is true in the diagram, and stands in `soft` under its number. A learner
    gets other rules instead, whose last `n_flags` columns are 1 in the exceptions to those.
    """

    diagram: Diagram
    features: Sequence[str]
    texts: Sequence[str]
    by_name_only: bool = False
    aliases: Sequence[str] = ()
    trees: Sequence[Node] = ()
    soft: Mapping[int, "RuleSet"] = field(default_factory=dict)
    n_flags: int = 0

    @classmethod
    def compile(
        cls,
        trees: Sequence[Node],
        texts: Sequence[str],
        features: Sequence[str],
        *,
        branch: bool = True,
        first_order: np.ndarray | None = None,
    ) -> Self:
        """From resolved trees, each with the text that names it in messages."""
        soft = {
            number: cls.compile(
                [hardened(tree)], [texts[number]], features, branch=False, first_order=first_order
            )
            for number, tree in enumerate(trees)
            if tree.op == SOFT
        }
        trees = [Node("constant", value=True) if tree.op == SOFT else tree for tree in trees]
        diagram = compile_rules(
            trees, len(features), texts=texts, branch=branch, first_order=first_order
        )
        return cls(diagram, features, texts, trees=() if branch else trees, soft=soft)

    def firm(self) -> Self:
        """These rules, for a use in which none may be soft."""
        if self.soft:
            raise ValueError(
                "Only a fitted density knows how often a soft rule is broken, so this takes none. "
                "Write the rule itself, or leave it out"
                + as_lines([self.texts[number] for number in self.soft])
            )
        return self

    @property
    def n_nodes(self) -> int:
        return max(self.diagram.root - 1, 0)

    @property
    def summary(self) -> str:
        return shorten(" & ".join(self.texts[:40]) or "true", 60)

    def allows(self, cells: np.ndarray) -> np.ndarray:
        """Whether each row of `cells` has a completion that obeys all hard rules."""
        return self.diagram.allows(cells)

    def violations(self, cells: np.ndarray) -> np.ndarray:
        """For each row of `cells` and each rule, whether no completion obeys that rule."""
        broken = self.hard_violations(cells)
        for number, rule in self.soft.items():
            broken[:, number] = ~rule.allows(cells)
        return broken

    def hard_violations(self, cells: np.ndarray) -> np.ndarray:
        """The same, with no exception counted."""
        return ~self.diagram.each_allows(cells, self.diagram.roots[1:])

    def clashing(self, row: np.ndarray) -> list[int] | None:
        """The numbers of the rules that leave a row no completion; None if too hard to find."""
        return clashing_rules(self.diagram, self._local_rules, clashing_choices(self.diagram, row))

    def conflict(self, row: np.ndarray) -> tuple[dict[int, int], list[str] | None]:
        """The cells and the rules that leave a row no completion; None if too hard to find."""
        choices = clashing_choices(self.diagram, row)
        numbers = clashing_rules(self.diagram, self._local_rules, choices)
        return choices, None if numbers is None else [self.texts[number] for number in numbers]

    @cached_property
    def _local_rules(self) -> list[Rule]:
        return local_rules(self.diagram)

    def broken_rule(self, row: np.ndarray) -> str:
        """The first rule that a row of cells breaks, or else the rules that it breaks together."""
        if len(broken := np.flatnonzero(self.hard_violations(row[None]))):
            return self.texts[broken[0]]
        choices, texts = self.conflict(row)
        cells = abridge(f"{quote(self.features[j])} = {value}" for j, value in choices.items())
        return f"{TOGETHER}, with {cells}{as_lines(texts or [])}"

    def automaton(self, max_edges: float = np.inf) -> Automaton | None:
        """Satisfiable rules as exact learners read them; None past `max_edges`."""
        return to_automaton(self.diagram, max_edges)

    def workspace(self, max_steps: int, order: np.ndarray | None = None) -> Workspace:
        """The rules as a BDD that can be restricted and forgotten, within `max_steps`.

        It reads the columns in `order` if it stays small that way, and else in its own order.
        Raises TooLarge if the rules branch and fit no single chain.
        """
        bdd = None if order is None else self._reordered(np.asarray(order))
        return Workspace(bdd or self._chain, max_steps)

    def _reordered(self, order: np.ndarray) -> Diagram | None:
        support = self.diagram.support()
        if self.diagram.parent is None and np.array_equal(order[np.isin(order, support)], support):
            level = np.r_[np.argsort(order)[self.diagram.order], len(order)][self.diagram.level]
            return self.diagram._replace(order=order.astype(np.int32), level=level.astype(np.int32))
        size = len(self.diagram.level) + _FEW_NODES
        with Budget(0).attempt(order, min(_STEPS_PER_NODE * size, _STEPS_TO_UNFOLD)) as manager:
            if self.trees:
                root = manager.join("and", [manager.compile(tree) for tree in self.trees])
            else:
                root = manager.load(self.diagram)
            if (bdd := manager.diagram([root])).root <= _MAX_GROWTH * size:
                return bdd
        return None

    @cached_property
    def _chain(self) -> Diagram:
        """The conjunction as a BDD, which reads one subtree after another."""
        if self.diagram.parent is None:
            return self.diagram
        order = small_subtrees_first(self.diagram.order, self.diagram.parent)
        with Budget(0).attempt(order, _STEPS_TO_UNFOLD) as manager:
            if (bdd := manager.diagram([manager.load(self.diagram)])).root <= MAX_NODES:
                return bdd
        raise TooLarge(
            "These rules fit only as a tree. Relaxed members (exact=False) and events need them "
            f"as a single BDD, which passes the node limit of {MAX_NODES:,}. Use them as the "
            "constraint of exact members."
        )

    def renamed(self, features: Sequence[str]) -> "RuleSet":
        """The same rules, with other names for the same columns."""
        aliases = self.aliases if list(features) == list(self.features) else ()
        soft = {number: rule.renamed(features) for number, rule in self.soft.items()}
        return replace(self, features=features, by_name_only=False, aliases=aliases, soft=soft)

    def names_among(self, columns: Sequence[str]) -> Sequence[str]:
        """The names by which to find the features in `columns`: their own, or the aliases."""
        places = {name: place for place, name in enumerate(columns)}
        if not self.aliases or all(name in places for name in self.features):
            return self.features
        absent = [name for name in self.aliases if name not in places]
        if not absent:
            return self.aliases
        pairs = zip(self.aliases, default_names(len(self.aliases)), strict=True)
        for place, (alias, default) in enumerate(pairs):
            if alias != default and places.get(alias, place) != place:
                raise ValueError(
                    f"The columns cannot be matched by position, as {quote(alias)} is column "
                    f"{place} in the file and {places[alias]} in the table; nor by name, as the "
                    f"table lacks {quote(absent[0])}. Use the file's names, or pass an array."
                )
        return self.features

    def over(self, features: Sequence[str]) -> "RuleSet":
        """Match columns by name, or by position when either side has only default names."""
        names = self.names_among(features)
        if list(names) == list(features):
            return self.renamed(features)
        if not self.by_name_only and match_by_position(names, features):
            return self.renamed(features)
        diagram, numbers = self.diagram, {name: number for number, name in enumerate(features)}
        kept = np.isin(diagram.order, diagram.support())
        if diagram.parent is not None:  # Forks rely on the shape of their trees.
            has_parent = diagram.parent >= 0
            kept[has_parent] = kept[diagram.parent[has_parent]] = True
        used = [names[variable] for variable in diagram.order[kept]]
        for name in used:
            if name not in numbers:
                raise ValueError(unknown_name(name, features))
        # Columns that no rule tests come last in the order.
        order = list(dict.fromkeys([*(numbers[name] for name in used), *range(len(features))]))
        diagram = _on_levels(diagram, kept, np.array(order, np.int32))
        soft = {number: rule.over(features) for number, rule in self.soft.items()}
        return RuleSet(diagram, features, self.texts, soft=soft)


def _on_levels(diagram: Diagram, kept: np.ndarray, order: np.ndarray) -> Diagram:
    """`diagram` with only its `kept` levels, which become the first ones of `order`."""
    new = np.r_[np.cumsum(kept) - 1, len(order)].astype(np.int32)
    is_fork = diagram.level < 0
    level = new[np.where(is_fork, ~diagram.level, diagram.level)]
    level[is_fork] = ~level[is_fork]
    parent = None
    if diagram.parent is not None:
        above = diagram.parent[kept]
        parent = np.full(len(order), -1, np.int32)
        parent[: len(above)] = np.where(above < 0, -1, new[above])
    return diagram._replace(order=order, level=level, parent=parent)
