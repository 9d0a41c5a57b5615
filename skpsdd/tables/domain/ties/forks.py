"""Equations that have several solutions far apart, such as ``max(a, b) == 500`` or ``x**2 == 4``.

An interval cannot hold just those. So a particle first takes one *branch*: a tie that leaves one.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import columns_of, replaced
from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.rules.atoms import Tie
from skpsdd.tables.domain.rules.comparisons import as_tie

_MOST_FORKS = 4  # In one equation. Each is one more narrowing for each of its branches.


class Fork(NamedTuple):
    tie: int  # The number of the equation in its group.
    branches: list[int]  # And those of its branches. A row is in the first that holds.
    inside: list[int]  # The columns of the call that forks.


def branches_of(tie: Tie, columns: Sequence[Column]) -> Iterator[tuple[list[Tie], list[int]]]:
    """For each call in an equation that forks: its branches, and its columns."""
    nodes = dict.fromkeys(tie.difference.walk() if tie.op == "==" else ())
    calls = [node for node in nodes if columns_of(node) and _forks(node)]
    for call in calls[:_MOST_FORKS]:
        if call.value in ("max", "min"):
            sides = [
                [replaced(side, call, arg) for side in (tie.left, tie.right)] for arg in call.args
            ]
            cases = [
                (left, "==", right)
                for left, right in sides
                if columns_of(left) or columns_of(right)
            ]
            # What is left if all those fail is the branch of a constant, as in max(a, 0) == 0.
            cases += [(tie.left, "==", tie.right)] * (len(cases) < len(sides))
        else:
            zero = Node("number", value=Fraction())
            cases = [(zero, "<=", call.args[0]), (call.args[0], "<=", zero)]
        yield [as_tie(*case, columns) for case in cases], columns_of(call)


def _forks(node: Node) -> bool:
    if node.op == "pow":
        return node.args[1].op == "number" and node.args[1].value % 2 == 0
    return node.op == "call" and node.value in ("max", "min", "abs")
