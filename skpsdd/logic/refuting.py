"""A search for the rules and the choices that lead to a conflict.

A diagram of all the rules tells that there is a conflict, but not why. This search propagates rule
by rule, and notes the reasons. It starts from a valid row and changes only what it must, so it
keeps to the neighbourhood of the choices.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from skpsdd.data.cells import MISSING
from skpsdd.logic import queries
from skpsdd.logic.backend import TooLarge
from skpsdd.logic.diagram import FALSE, TRUE, Diagram

_MAX_STEPS = 600_000  # Visits of a rule. An explanation is not worth more than a second or two.
_STEPS_OF_A_DIAGRAM = 20  # What a rule that is no clause costs beyond its nodes.

# The numbers of rules, and ``~variable`` for each guess.
_Reasons = frozenset[int]


class Rule(NamedTuple):
    scope: list[int]
    clause: list[int] | None  # If it is one: for each variable, the value that satisfies it.
    diagram: Diagram | None  # Else, over its own variables.


def local_rules(diagram: Diagram) -> list[Rule]:
    """The rules of `diagram`, each of which is one of its later roots."""
    return [_rule(diagram, root) for root in diagram.roots[1:].tolist()]


def refutation(rules: list[Rule], choices: dict[int, int], start: list[int]) -> list[int] | None:
    """Rules that leave no row with the `choices`, of which none can be spared.

    Where no rule forces it, a variable is first guessed to be as in the row `start`. The result is
    None if the search gives up.
    """
    search = _Search(rules, start)
    try:
        core, needed = search.conflict(range(len(rules)), choices) or set(), set[int]()
        while untried := core - needed:
            if (smaller := search.conflict(core - {max(untried)}, choices)) is None:
                needed |= search.rotated(core, max(untried), choices)
            else:
                core = smaller
    except TooLarge:
        return None
    return sorted(core)


class _Search:
    def __init__(self, rules: list[Rule], start: list[int]) -> None:
        self.rules, self.start, self.steps = rules, start, 0
        self.about: dict[int, list[int]] = {}
        self.unmet: list[int] = []  # The rules that `start` breaks.
        self.found: dict = {}  # Where the last row that was found differs from `start`.

    def conflict(self, numbers: Collection[int], choices: dict[int, int]) -> set[int] | None:
        """Those of some rules by which the choices lead to a conflict; None if they do not."""
        self.about = _by_variable(self.rules, numbers)
        self.unmet = [n for n in numbers if not self._holds(self.rules[n], {})]
        known = self.found = {variable: (value, _Reasons()) for variable, value in choices.items()}
        # Each with the size of `known` before it, and the conflict of its first value.
        guesses: list[tuple[int, int, _Reasons | None]] = []
        waiting: Iterable[int] = sorted(numbers)
        while self.steps < _MAX_STEPS:
            if (conflict := self.propagate(known, waiting)) is None:
                if (variable := self.open_variable(known)) is None:
                    return None
                guesses.append((variable, len(known), None))
                known[variable] = 1 - self.start[variable], _Reasons([~variable])
            else:
                # Go back to the last guess that mattered, and of which one value is still to try.
                while guesses:
                    variable, size, first = guesses.pop()
                    while len(known) > size:
                        known.popitem()
                    if ~variable in conflict:
                        if first is None:
                            break
                        conflict = (conflict | first) - {~variable}
                else:
                    return set(conflict)
                guesses.append((variable, size, conflict))
                known[variable] = self.start[variable], _Reasons([~variable])
            waiting = self.about[variable]
        raise TooLarge

    def rotated(self, core: set[int], number: int, choices: dict[int, int]) -> set[int]:
        """Rules of `core` that are needed, given that the last row found breaks only `number`.

        Flipping a variable of that rule often breaks just one other, which is then needed too.
        This is the model rotation of Marques-Silva and Lynce (2011).
        """
        about, needed, stack = _by_variable(self.rules, core), {number}, [(number, self.found)]
        while stack:
            number, known = stack.pop()
            for variable in (j for j in self.rules[number].scope if j not in choices):
                value = known[variable][0] if variable in known else self.start[variable]
                flipped = known | {variable: (1 - value, None)}
                broken = [n for n in about[variable] if not self._holds(self.rules[n], flipped)]
                if len(broken) == 1 and broken[0] not in needed:
                    needed.add(broken[0])
                    stack.append((broken[0], flipped))
        return needed

    def propagate(self, known: dict, numbers: Iterable[int]) -> _Reasons | None:
        """Add to `known` what the rules force, from `numbers` on. The reasons of any conflict."""
        waiting = deque(numbers)
        while waiting:
            rule = self.rules[number := waiting.popleft()]
            if (forced := self._forced(rule, known)) == []:
                continue
            reasons = _Reasons([number]).union(*(known[j][1] for j in rule.scope if j in known))
            if forced is None:
                return reasons
            for variable, value in forced:
                known[variable] = value, reasons
                waiting += self.about[variable]
        return None

    def _forced(self, rule: Rule, known: dict) -> list[tuple[int, int]] | None:
        """The values that a rule forces; None if it is broken."""
        self.steps += 1
        if rule.diagram is None:
            pairs = list(zip(rule.scope, rule.clause or (), strict=True))
            left = [(j, value) for j, value in pairs if j not in known or known[j][0] == value]
            if not left:
                return None
            return left if len(left) == 1 and left[0][0] not in known else []
        self.steps += _STEPS_OF_A_DIAGRAM + rule.diagram.root // 200
        cells = np.array([[known[j][0] if j in known else MISSING for j in rule.scope]], np.int8)
        if not rule.diagram.allows(cells)[0]:
            return None
        filled = queries.deduce(rule.diagram, cells)[0]
        return [
            (rule.scope[j], int(filled[j])) for j in np.flatnonzero(filled != cells[0]).tolist()
        ]

    def _holds(self, rule: Rule, known: dict) -> bool:
        cells = [known[j][0] if j in known else self.start[j] for j in rule.scope]
        if rule.diagram is None:
            return any(map(int.__eq__, cells, rule.clause or ()))
        return bool(rule.diagram.allows(np.array([cells], np.int8))[0])

    def open_variable(self, known: dict) -> int | None:
        """One of a rule that breaks if all else stays as at the start, and that has the fewest."""
        changed = (j for j, (value, _) in known.items() if value != self.start[j])
        numbers = {*self.unmet, *(number for j in changed for number in self.about[j])}
        self.steps += len(numbers)
        broken = (self.rules[n] for n in sorted(numbers) if not self._holds(self.rules[n], known))
        options = min(
            ([j for j in rule.scope if j not in known] for rule in broken), key=len, default=[]
        )
        return options[0] if options else None


def _by_variable(rules: list[Rule], numbers: Iterable[int]) -> dict[int, list[int]]:
    about = defaultdict(list)
    for number in numbers:
        for variable in rules[number].scope:
            about[variable].append(number)
    return about


def _rule(diagram: Diagram, root: int) -> Rule:
    scope, values, node = [], [], root
    while node > TRUE and TRUE in (children := (diagram.low.item(node), diagram.high.item(node))):
        scope.append(diagram.order.item(diagram.level.item(node)))
        values.append(children.index(TRUE))
        node = children[1 - values[-1]]
    if node == FALSE:
        return Rule(scope, values, None)
    own = diagram.bdd(root)
    levels = np.unique(own.level[2:]) if root > TRUE else np.zeros(1, np.int32)
    order, level = np.arange(len(levels), dtype=np.int32), np.searchsorted(levels, own.level)
    return Rule(
        diagram.order[levels].tolist(),
        None,
        own._replace(order=order, level=level.astype(np.int32)),
    )
