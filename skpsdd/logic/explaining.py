"""Why rules cannot be obeyed: a few of them that contradict each other."""

from collections import defaultdict, deque
from collections.abc import Sequence

from skpsdd.logic.budget import Budget
from skpsdd.logic.diagram import FALSE, TRUE, Diagram
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.tree.clauses import to_clauses, to_tree

_MAX_STEPS = 8_000_000  # An error message is not worth more than a few seconds.


def contradiction(diagram: Diagram) -> list[int]:
    """The numbers of a few rules that no row can obey together; none if that is hard to find.

    Rules are added in turn to those found so far: the one that leaves nothing is needed too.
    """
    trees = [to_tree(diagram.bdd(root)) for root in diagram.roots[1:].tolist()]
    # All the rules of a product fit no BDD, but those that lead to a conflict do.
    suspects = _behind_a_conflict(trees) or range(len(trees))
    with Budget(0).attempt(diagram.order, _MAX_STEPS) as manager:
        functions = {number: manager.compile(trees[number]) for number in suspects}
        found, known = [], TRUE
        while known != FALSE:
            both = known
            for number, function in functions.items():
                if (both := manager.apply("and", both, function)) == FALSE:
                    found.append(number)
                    known = manager.apply("and", known, function)
                    break
        return sorted(found)
    return []


def _behind_a_conflict(trees: Sequence[Node]) -> list[int]:
    """The rules by which unit propagation comes to a conflict, if it does."""
    clauses = [(i, clause) for i, tree in enumerate(trees) for clause in to_clauses(tree) or []]
    holding = defaultdict(list)
    for entry in clauses:
        for literal in entry[1]:
            holding[literal].append(entry)
    reasons: dict[int, set[int]] = {}  # For each true literal, the rules that force it.
    waiting = deque(entry for entry in clauses if len(entry[1]) <= 1)
    while waiting:
        number, clause = waiting.popleft()
        left = [literal for literal in clause if literal ^ 1 not in reasons]
        if len(left) > 1 or (left and left[0] in reasons):
            continue
        reason = {number}.union(*(reasons.get(literal ^ 1, ()) for literal in clause))
        if not left:
            return sorted(reason)
        reasons[left[0]] = reason
        waiting += holding[left[0] ^ 1]
    return []
