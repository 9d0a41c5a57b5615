"""Rules that are read but not yet compiled, and the other rules that are made from them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from skpsdd.base.batches import slices
from skpsdd.data.cells import MISSING, block_size
from skpsdd.logic.budget import Budget
from skpsdd.logic.compiler import variables_of
from skpsdd.logic.language.soft import SOFT, hardened, softened
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.rules import RuleSet
from skpsdd.logic.tree.clauses import to_clauses, to_tree

_STEPS_TO_COMPARE = 5_000_000  # A rule that takes more is taken to be new.


class Stated(NamedTuple):
    """Resolved trees, each with the text that names it in messages."""

    trees: list[Node]
    texts: list[str]
    features: Sequence[str]
    order: np.ndarray | None  # Of the variables, if one is known to suit the largest rule.

    def compiled(self, branch: bool = True) -> RuleSet:
        return RuleSet.compile(*self[:3], branch=branch, first_order=self.order)

    def softened(self, numbers: Collection[int]) -> "Stated":
        trees = [softened(x) if number in numbers else x for number, x in enumerate(self.trees)]
        return self._replace(trees=trees)

    def flagged(self) -> RuleSet:
        """Hard rules, over one more column for each soft one, which is 1 just where that fails."""
        trees = list(self.trees)
        features = list(self.features)
        order = self.order
        for number, tree in enumerate(self.trees):
            if tree.op == SOFT:
                flag = len(features)
                features.append(f"exception to {self.texts[number]}")
                trees[number] = Node("xor", (Node("variable", value=flag), hardened(tree)))
                if order is not None:
                    last = np.flatnonzero(np.isin(order, [*variables_of(tree)])).max(initial=-1)
                    order = np.insert(order, last + 1, flag)
        rules = Stated(trees, self.texts, features, order).compiled()
        return replace(rules, n_flags=len(features) - len(self.features))

    def beyond(self, known: RuleSet) -> "Stated":
        """Without the rules that `known` is seen to imply, as most of an updated rulebook is."""
        numbers = {text: number for number, text in enumerate(known.texts)}
        clauses = list(map(to_clauses, self.trees))
        is_new = _have_new(clauses, known)
        for number, (tree, text) in enumerate(zip(self.trees, self.texts, strict=True)):
            if clauses[number] is None:
                is_new[number] = text not in numbers or not _is_rule(tree, known, numbers[text])
        return self._replace(
            trees=[*compress(self.trees, is_new)], texts=[*compress(self.texts, is_new)]
        )


def trees_of(rules: RuleSet) -> list[Node]:
    """Compiled rules as trees again."""
    trees = [to_tree(rules.diagram.bdd(root)) for root in rules.diagram.roots[1:]]
    for number, rule in rules.soft.items():
        trees[number] = softened(*trees_of(rule))
    return trees


def _have_new(clauses: list, known: RuleSet) -> np.ndarray:
    """For each list of clauses, whether a row that `known` allows breaks one of them."""
    pairs = [(number, clause) for number, each in enumerate(clauses) for clause in each or ()]
    is_new = np.zeros(len(clauses), np.bool_)
    for part in (pairs[x] for x in slices(len(pairs), block_size(len(known.features)))):
        cells = np.full((len(part), len(known.features)), MISSING, np.int8)
        for row, (_, clause) in zip(cells, part, strict=True):
            literals = np.array(clause, np.int64)
            row[literals // 2] = 1 - literals % 2
        is_new[[number for number, _ in compress(part, known.allows(cells))]] = True
    return is_new


def _is_rule(tree: Node, known: RuleSet, number: int) -> bool:
    """Whether `tree` says what that one of the `known` rules does, or has it for a soft rule."""
    if tree.op == SOFT:
        return number in known.soft and _is_rule(hardened(tree), known.soft[number], 0)
    diagram = known.diagram
    with Budget(0).attempt(diagram.order, _STEPS_TO_COMPARE) as manager:
        return manager.compile(tree) == manager.load(diagram.bdd(diagram.roots[1 + number]))
    return False
