"""Error localisation: the cheapest sets of cells that a row must change to obey the rules.

This is Fellegi and Holt's problem (1976), solved by implicit hitting sets. A *conflict* is a set of
cells that cannot all keep their values, so a repair changes a cell of each. The cheapest sets that
hit the known conflicts are tried, and one that fails shows another conflict. The rules are only
ever asked whether a row with some cells left open can be completed.

The search for one row is a generator that yields its questions, so that those of many rows can be
answered together.
"""

import math
from collections.abc import Callable, Generator, Sequence
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np

MAX_CONFLICTS = 200  # For one row.
MAX_STEPS = 200_000  # Of the search for hitting sets, for one row.
MAX_EQUALS = 256  # Equally cheap sets that are compared in full. More are compared part by part.
EQUAL_COSTS = 1e-9  # The share by which sums of the same costs may differ.
_BATCH = 256  # Rows that are searched together.
_Cells = frozenset[int]
# Given rows, and for each a flag on the cells that are left open: a truth or a score for each.
Oracle = Callable[[np.ndarray, np.ndarray], np.ndarray]


class RowFailure(ValueError):
    """A row that cannot be repaired."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(row, reason)
        self.row = row
        self.reason = reason

    def __str__(self) -> str:
        return f"Row {self.row} {self.reason} With on_failure='keep', it is left as it is."


class _Question(NamedTuple):
    wants_scores: bool
    sets: Sequence[_Cells]


def cheapest_changes(
    rows: np.ndarray,
    changeable: np.ndarray,
    costs: np.ndarray,
    is_possible: Oracle,
    score: Oracle,
    keeps_failures: bool,
    conflicts: dict[int, list[np.ndarray]] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `rows`, a flag on the cells to change: the cheapest set with the best `score`.

    `changeable` (len(rows), n_columns) flags the cells to choose from. `conflicts` has, for a
    row, flags on the cells of those that are known already. They need not be minimal. A row that
    has no such set is an error, or with `keeps_failures` is flagged in the second result.
    """
    changes = np.zeros(changeable.shape, np.bool_)
    failed = np.zeros(len(rows), np.bool_)
    for first in range(0, len(rows), _BATCH):
        searches = {}
        for i in range(first, min(first + _BATCH, len(rows))):
            may_change = changeable[i] & np.isfinite(costs)
            known = [_cells(may_change & flags) for flags in (conflicts or {}).get(rows[i], ())]
            searches[i] = _Search(int(rows[i]), _cells(may_change), costs.tolist(), known).run()
        answers: dict[int, Any] = dict.fromkeys(searches)
        while answers:
            questions = {}
            for i, answer in answers.items():
                try:
                    questions[i] = searches[i].send(answer)
                except StopIteration as finished:
                    changes[i, sorted(finished.value)] = True
                except RowFailure:
                    if not keeps_failures:
                        raise
                    failed[i] = True
            answers = {}
            for wants_scores, oracle in ((False, is_possible), (True, score)):
                sets = {i: q.sets for i, q in questions.items() if q.wants_scores == wants_scores}
                answers |= _ask(oracle, rows, sets, len(costs))
    return changes, failed


def _cells(flags: np.ndarray) -> _Cells:
    return frozenset(np.flatnonzero(flags).tolist())


def _ask(oracle: Oracle, rows: np.ndarray, sets: dict[int, Sequence[_Cells]], width: int) -> dict:
    if not sets:
        return {}
    sizes = [len(asked) for asked in sets.values()]
    flags = np.zeros((sum(sizes), width), np.bool_)
    for place, cells in enumerate(chain(*sets.values())):
        flags[place, list(cells)] = True
    answers = oracle(np.repeat(rows[list(sets)], sizes), flags)
    return dict(zip(sets, np.split(answers, np.cumsum(sizes)[:-1]), strict=True))


class _Search:
    def __init__(self, row: int, cells: _Cells, costs: list[float], known: list[_Cells]) -> None:
        self.row = row
        self.cells = cells
        self.costs = costs
        self.conflicts = known
        self.n_steps = 0
        self.solved: dict[frozenset[_Cells], list[_Cells]] = {}

    def run(self) -> Generator[_Question, np.ndarray, _Cells]:
        if not all(self.conflicts) or not (yield from self._is_possible(self.cells)):
            raise RowFailure(
                self.row,
                "cannot be repaired: it breaks the rules whatever becomes of the cells that may "
                "be changed. Give a protected column a finite cost, or drop the row.",
            )
        while True:
            choices = [self._cheapest(part) for part in _connected(self.conflicts)]
            changed = frozenset().union(*(cheapest[0] for cheapest in choices))
            if (yield from self._is_possible(changed)):
                return (yield from self._likeliest(choices))
            # Conflicts that share no cell raise the cost the most.
            while True:
                kept = sorted(self.cells - changed)
                self.conflicts.append((yield from self._conflict(frozenset(), kept, False)))
                changed |= self.conflicts[-1]
                if (yield from self._is_possible(changed)):
                    break
            if len(self.conflicts) > MAX_CONFLICTS:
                raise self._too_hard()

    def _too_hard(self) -> RowFailure:
        return RowFailure(
            self.row,
            "has too many wrong cells to repair: the search passed its limit of "
            f"{MAX_CONFLICTS} conflicts or {MAX_STEPS:,} steps. Make its doubtful cells missing, "
            "or drop the row.",
        )

    def _is_possible(self, changed: _Cells) -> Generator[_Question, np.ndarray, bool]:
        return bool((yield _Question(False, [changed]))[0])

    def _conflict(
        self, held: _Cells, cells: list[int], check: bool
    ) -> Generator[_Question, np.ndarray, _Cells]:
        """A minimal set of `cells` that conflicts together with `held`: Junker's QuickXplain."""
        if check and not (yield from self._is_possible(self.cells - held)):
            return frozenset()
        if len(cells) == 1:
            return frozenset(cells)
        front = cells[: len(cells) // 2]
        back = cells[len(cells) // 2 :]
        of_back = yield from self._conflict(held.union(front), back, True)
        return of_back | (yield from self._conflict(held | of_back, front, bool(of_back)))

    def _likeliest(self, choices: list[list[_Cells]]) -> Generator[_Question, np.ndarray, _Cells]:
        """Every cheapest repair takes one of its `choices` from each part of the conflicts."""
        best = [cheapest[0] for cheapest in choices]
        if math.prod(map(len, choices)) <= MAX_EQUALS:
            rounds = [range(len(choices))]
        else:
            rounds = [range(part, part + 1) for part in range(len(choices))]
        for parts in rounds:
            options = [
                cheapest if part in parts else [best[part]] for part, cheapest in enumerate(choices)
            ]
            candidates = list(product(*options))
            if len(candidates) > 1:
                sets = [frozenset().union(*candidate) for candidate in candidates]
                kept = np.flatnonzero((yield _Question(False, sets)))
                scores = yield _Question(True, [sets[place] for place in kept.tolist()])
                best = list(candidates[kept[scores.argmax()]])
        return frozenset().union(*best)

    def _cheapest(self, conflicts: frozenset[_Cells]) -> list[_Cells]:
        """The cheapest sets that hit all `conflicts`, up to MAX_EQUALS, by branch and bound."""
        if conflicts in self.solved:
            return self.solved[conflicts]
        found: list[_Cells] = []
        least = math.inf
        stack: list[tuple[_Cells, float, list[_Cells]]] = [
            (frozenset(), 0.0, sorted(conflicts, key=sorted))
        ]
        while stack:
            chosen, cost, unhit = stack.pop()
            self.n_steps += 1
            if self.n_steps > MAX_STEPS:
                raise self._too_hard()
            unhit.sort(key=len)
            bound = cost + self._lower_bound(unhit)
            is_cheaper = bound < least * (1 - EQUAL_COSTS)
            if not is_cheaper and (bound > least * (1 + EQUAL_COSTS) or len(found) >= MAX_EQUALS):
                continue
            if not unhit:
                found, least = ([chosen], cost) if is_cheaper else ([*found, chosen], least)
                continue
            # Each branch leaves out the cells of those before it, so no set is met twice.
            branches = []
            for cell in sorted(unhit[0], key=lambda cell: (self.costs[cell], cell)):
                rest = [conflict for conflict in unhit if cell not in conflict]
                branches.append((chosen | {cell}, cost + self.costs[cell], rest))
                unhit = [conflict - {cell} for conflict in unhit]
                if not all(unhit):
                    break
            stack += reversed(branches)
        self.solved[conflicts] = found
        return found

    def _lower_bound(self, conflicts: list[_Cells]) -> float:
        """Conflicts that share no cell each cost at least their cheapest one."""
        bound = 0.0
        used = set[int]()
        for conflict in conflicts:
            if used.isdisjoint(conflict):
                bound += min(self.costs[cell] for cell in conflict)
                used |= conflict
        return bound


def _connected(conflicts: list[_Cells]) -> list[frozenset[_Cells]]:
    """The conflicts in parts that share no cell."""
    parts: list[tuple[_Cells, frozenset[_Cells]]] = []
    for conflict in conflicts:
        touched = [part for part in parts if part[0] & conflict]
        parts = [part for part in parts if not part[0] & conflict]
        cells = conflict.union(*(part[0] for part in touched))
        parts.append((cells, frozenset([conflict]).union(*(part[1] for part in touched))))
    return [part_conflicts for _, part_conflicts in parts]
