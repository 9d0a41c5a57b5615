"""Why rules cannot be obeyed: the fewest choices and rules that contradict each other."""

import numpy as np

from skpsdd.data.cells import MISSING
from skpsdd.logic import queries
from skpsdd.logic.budget import Budget
from skpsdd.logic.diagram import FALSE, TRUE, Diagram
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.refuting import Rule, refutation
from skpsdd.logic.tree.clauses import to_tree

_MAX_STEPS = 8_000_000  # An error message is not worth more than a few seconds.


def clashing_choices(diagram: Diagram, row: np.ndarray) -> dict[int, int]:
    """Cells of a row without a completion that still have none, and of which none can be spared."""
    row, size = row.copy(), max(int(np.sum(row != MISSING)) // 2, 1)
    while size:  # Most cells go in a few large groups.
        chosen = np.flatnonzero(row != MISSING)
        for first in range(0, len(chosen), size):
            trial = row.copy()
            trial[chosen[first : first + size]] = MISSING
            row = row if diagram.allows(trial[None])[0] else trial
        size //= 2
    return {column: int(row[column]) for column in np.flatnonzero(row != MISSING).tolist()}


def clashing_rules(
    diagram: Diagram, rules: list[Rule], choices: dict[int, int]
) -> list[int] | None:
    """The numbers of rules that exclude the `choices`, of which none can be spared, as a chain.

    None if they are too hard to find.
    """
    start = np.full(len(diagram.order), MISSING, np.int8)
    if diagram.root == FALSE:
        start[:] = 0
    else:
        start[list(choices)[:-1]] = list(choices.values())[:-1]
        start = queries.sample(diagram, start, np.random.default_rng(0), 1)[0]
    # Where the search gives up, as it does on counts, the rules tend to be few enough for a BDD.
    found = refutation(rules, choices, start.tolist()) or _needed(diagram, choices)
    if not found or not choices:  # With no choice to start from, they stay as they were written.
        return found and sorted(found)
    return _as_chain({n: rules[n].scope for n in found}, list(choices))


def _needed(diagram: Diagram, choices: dict[int, int]) -> list[int] | None:
    """Rules are added in turn to those found so far: the one that leaves nothing is needed too."""
    literals = (Node("variable", value=column) for column in choices)
    chosen = (
        x if value else Node("not", (x,))
        for x, value in zip(literals, choices.values(), strict=True)
    )
    with Budget(0).attempt(diagram.order, _MAX_STEPS) as manager:
        functions = [
            manager.compile(to_tree(diagram.bdd(root))) for root in diagram.roots[1:].tolist()
        ]
        found, known = [], manager.compile(Node("and", tuple(chosen))) if choices else TRUE
        while known != FALSE:
            both = known
            for number, function in enumerate(functions):
                if (both := manager.apply("and", both, function)) == FALSE:
                    found.append(number)
                    known = manager.apply("and", known, function)
                    break
        return found
    return None


def _as_chain(scopes: dict[int, list[int]], choices: list[int]) -> list[int]:
    """Next comes the rule that brings in the fewest columns, and goes on from the last one."""
    reached, chain = dict.fromkeys(choices[:1], 0), list[int]()

    def key(number: int) -> tuple:
        recent = [reached[j] for j in scopes[number] if j in reached]
        n_open = sum(j not in reached and j not in choices for j in scopes[number])
        return not recent, max(n_open, 1), -max(recent, default=0), number

    while len(chain) < len(scopes):
        chain.append(min((number for number in scopes if number not in chain), key=key))
        reached |= {j: len(chain) for j in scopes[chain[-1]] if j not in reached}
    return chain
