"""Compiled rules: the one interface by which other rooms learn what a constraint allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skpsdd.base.wording import shorten
from skpsdd.data.columns import match_by_position
from skpsdd.logic.automaton import Automaton
from skpsdd.logic.diagram import FALSE, Diagram
from skpsdd.logic.language.names import unknown_name
from skpsdd.logic.workspace import Workspace


@dataclass(frozen=True)
class RuleSet:
    """Rules over named columns. The diagram's roots are their conjunction, and then each one.

    `by_name_only` marks the variables of a dd function, which are never matched by position.
    """

    diagram: Diagram
    features: Sequence[str]
    texts: Sequence[str]
    by_name_only: bool = False

    @property
    def n_nodes(self) -> int:
        return max(self.diagram.root - 1, 0)

    @property
    def summary(self) -> str:
        return shorten(" & ".join(self.texts[:40]) or "true", 60)

    def allows(self, cells: np.ndarray) -> np.ndarray:
        """Whether each row of `cells` has a completion that obeys all rules."""
        return self.diagram.allows(cells)

    def broken_rule(self, row: np.ndarray) -> str:
        """The first rule that a row of cells breaks."""
        rules = zip(self.diagram.roots[1:].tolist(), self.texts, strict=True)
        broken = (text for root, text in rules if not self.diagram.allows(row[None], root)[0])
        return next(broken, "the rules taken together")

    def automaton(self, max_edges: float = np.inf) -> Automaton | None:
        """The rules as exact learners read them; None if that takes more than `max_edges`."""
        diagram = self.diagram
        nodes, targets, n_edges = np.array([diagram.root]), [], 0
        for level in range(len(diagram.order)):  # A level's states are the distinct cofactors.
            children = np.stack([diagram.low[nodes], diagram.high[nodes]], axis=1)
            children = np.where((diagram.level[nodes] == level)[:, None], children, nodes[:, None])
            nodes = np.unique(children[children != FALSE])
            targets.append(np.where(children == FALSE, -1, np.searchsorted(nodes, children)))
            n_edges += np.sum(children != FALSE) - np.sum(children[:, 0] == children[:, 1])
            if n_edges > max_edges:
                return None
        return Automaton.from_chain(diagram.order, targets)

    def workspace(self, max_steps: int) -> Workspace:
        """The rules as a BDD that can be restricted and forgotten, within `max_steps`."""
        return Workspace(self.diagram, max_steps)

    def renamed(self, features: Sequence[str]) -> "RuleSet":
        """The same rules, with other names for the same columns."""
        return replace(self, features=features, by_name_only=False)

    def over(self, features: Sequence[str]) -> "RuleSet":
        """Match columns by name, or by position when either side has only default names."""
        if not self.by_name_only and match_by_position(self.features, features):
            return self.renamed(features)
        numbers = {name: number for number, name in enumerate(features)}
        used = [self.features[variable] for variable in self.diagram.support()]
        for name in used:
            if name not in numbers:
                raise ValueError(unknown_name(name, features))
        # Columns that no rule tests come last in the order.
        order = list(dict.fromkeys([*(numbers[name] for name in used), *range(len(features))]))
        level = np.unique(self.diagram.level, return_inverse=True)[1].astype(np.int32)
        level[:2] = len(features)
        diagram = self.diagram._replace(order=np.array(order, np.int32), level=level)
        return RuleSet(diagram, features, self.texts)
