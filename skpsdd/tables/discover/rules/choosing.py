"""Choosing a short list among the candidates for a table, by the spoilt rows that each catches.

A *probe* is a row with one cell from another row, and with its equations then solved again. A rule
that follows from others, or from them and the ranges, catches no probe that they do not.
"""

import heapq
import math
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from skpsdd.data.census import Census
from skpsdd.logic.numbers.expressions import is_affine_in
from skpsdd.logic.tree.pseudo_tree import primal_graph
from skpsdd.structure.network.elimination import eliminated
from skpsdd.tables.discover.bins import bins_for
from skpsdd.tables.discover.planning import plan_for
from skpsdd.tables.discover.rules.evidence import (
    EXCEPTIONS,
    EXCEPTIONS_TO_EQUATIONS,
    LAW,
    Candidate,
    Table,
    beyond_chance,
)
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.regions import hopeless
from skpsdd.tables.domain.rules.atoms import (
    FALSE,
    TRUE,
    Formula,
    Tie,
    named_in_empty,
    top_conjuncts,
)
from skpsdd.tables.domain.rules.reading import Reader
from skpsdd.tables.domain.rules.translation import thresholds
from skpsdd.tables.domain.ties.narrowing import roots

MOST_RULES = 40
_N_PROBES = 3_000  # For each column.
# A rule must catch this many probes that no other does, and this share of one column's.
_LEAST_CAUGHT, _LEAST_SHARE = 8, 0.01
# Each rule refuses about one new row in as many as it was found on. This share of them in all is
# left to rules that catch few probes.
_REFUSED, _CATCHES_MANY = 0.005, 0.15
_EXCESS = 1.0  # In tolerances: the exceptions that all rules may have beyond the usual errors.
_FOR_BREVITY = 0.02  # The power of its length by which a rule's catch is divided.
_N_ROUNDS = 5  # Of choosing again without the trends.
_MOST_STATES = 3_000  # Of the rules at one column of a circuit, by a rough count.


class _Rule(NamedTuple):
    formula: Formula
    caught: int  # A bit for each probe.
    covered: int  # Also those that it might catch, but for a hole.
    impurity: float  # Its exceptions, for each row that shuffling would break.
    expected: float  # The share of such rows.
    trust: float
    is_list: bool


def chosen(
    table: Table, schema: Schema, laws: list[Candidate], candidates: Iterable[Candidate]
) -> list[str]:
    """The texts of the best rules: equations, and then the others by the probes that they add.

    The `laws` are independent, though one wrong cell may break several of them.
    """
    reader = Reader(schema)
    probes = _Probes(table)
    read = {each: reader.formula(each.text) for each in [*laws, *candidates]}
    solved: list[_Rule] = []
    for candidate, formula in read.items():
        is_law = candidate in laws
        if not (is_law or candidate.solves is not None) or not (
            rule := probes.judged(formula, candidate)
        ):
            continue
        n_new = (rule.caught & ~probes.covered_by([old.formula for old in solved])).bit_count()
        if (is_law or n_new >= _CATCHES_MANY * probes.n_rows) and _may_add(table, [], formula):
            solved.append(rule)
            if candidate.solves is not None:
                probes.solve(formula, candidate.solves)
    equations = [rule.formula for rule in solved]
    caught = probes.covered_by(equations)
    judged = (probes.judged(formula, each) for each, formula in read.items() if each.solves is None)
    rules = list(filter(None, judged))
    for _ in range(_N_ROUNDS):
        picked = _greedy(table, rules, caught, equations, probes.n_rows)
        if not (trends := {id(rule) for rule in _trends(table, picked, solved)}):
            break
        rules, picked = (
            [rule for rule in each if id(rule) not in trends] for each in (rules, picked)
        )
    for rule in picked[::-1]:
        others = reduce(or_, (other.covered for other in picked if other is not rule), caught)
        if (rule.caught & ~others).bit_count() < _LEAST_CAUGHT / 2:
            picked.remove(rule)
    formulas = _with_links(table, [*solved, *picked], rules)
    return [formula.text for formula in _completable(table, schema, formulas)]


def _n_broken(formula: Formula, values: np.ndarray) -> int:
    return int(np.sum(formula.truth(values) == FALSE))


def _greedy(
    table: Table, rules: list[_Rule], caught: int, equations: list[Formula], n_probes: int
) -> list[_Rule]:
    def priority(rule: _Rule) -> float:
        """Of two that catch nearly the same, the shorter and the purer wins."""
        n_new = (rule.caught & ~caught).bit_count()
        return (
            -n_new * rule.trust * (1 - 2 * rule.impurity) / len(rule.formula.text) ** _FOR_BREVITY
        )

    picked: list[_Rule] = []
    n_weak = 0
    queue = sorted((priority(rule), number) for number, rule in enumerate(rules))
    while queue and len(picked) + len(equations) < max(MOST_RULES, len(equations) + 10):
        rule = rules[number := heapq.heappop(queue)[1]]
        if queue and priority(rule) > queue[0][0]:
            heapq.heappush(queue, (priority(rule), number))
            continue
        n_new = (rule.caught & ~caught).bit_count()
        # A rule about empty cells also tells a model what they mean, however few it catches.
        explains = rule.trust == LAW and named_in_empty([rule.formula])
        is_weak = not explains and n_new * rule.trust < _CATCHES_MANY * n_probes
        if n_new < max(_LEAST_CAUGHT, _LEAST_SHARE * n_probes / rule.trust**2 * (not explains)):
            continue
        if is_weak and n_weak >= max(_REFUSED * len(table.values), 5):
            continue
        if _may_add(table, [*equations, *(each.formula for each in picked)], rule.formula):
            picked.append(rule)
            caught = caught | rule.covered
            n_weak = n_weak + is_weak
    return picked


def _with_links(table: Table, picked: list[_Rule], rules: list[_Rule]) -> list[Formula]:
    """The formulas, and after them the lists of pairs that join what they leave apart.

    One wrong cell breaks other lists too, so no probe shows that a name must suit an address.
    """
    formulas = [rule.formula for rule in picked]
    parts = DisjointSet(range(len(table.columns)))
    for rule in (rule for rule in picked if rule.trust == LAW):
        for pair in pairwise(rule.formula.columns):
            parts.merge(*pair)
    for rule in (rule for rule in rules if rule.is_list and len(formulas) < MOST_RULES):
        if not parts.connected(*rule.formula.columns) and _may_add(table, formulas, rule.formula):
            parts.merge(*rule.formula.columns)
            formulas.append(rule.formula)
    return formulas


def _may_add(table: Table, formulas: list[Formula], new: Formula) -> bool:
    """Whether all rows obey it, and the rules then still compile."""
    is_obeyed = _n_broken(new, table.values) <= table.allowed(len(table.values))
    return is_obeyed and _would_compile([*formulas, new])


def _trends(table: Table, picked: list[_Rule], equations: list[_Rule]) -> list[_Rule]:
    """The rules whose exceptions are too many to be errors, though each is within the tolerance.

    Errors break all rules about alike. What rules have beyond that shares one allowance.
    """
    if not table.tolerance or not picked:
        return []
    usual = np.quantile([rule.impurity for rule in [*picked, *equations]], 0.25)
    ordered = sorted(picked, key=lambda rule: rule.impurity / rule.trust**4)
    excess = np.cumsum([max(rule.impurity - usual, 0) * rule.expected for rule in ordered])
    return ordered[np.searchsorted(excess, _EXCESS * table.tolerance, "right") :]


class _Probes:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.n_rows = min(_N_PROBES, max(10 * len(table.sample), 300))
        rng = np.random.default_rng(0)
        self.values = np.array(table.sample[np.arange(self.n_rows) % len(table.sample)], order="F")
        donors = table.sample[rng.integers(len(table.sample), size=self.n_rows)]
        # For each column that is spoilt, the new cells of all that change with it.
        self.changes = {j: {j: donors[:, j]} for j in table.places}
        self.shuffled = np.column_stack([rng.permutation(cells) for cells in table.sample.T])

    def _on(self, change: dict[int, np.ndarray]) -> np.ndarray:
        """Swap a change with the cells that it replaces. A second call undoes that."""
        for place, cells in change.items():
            change[place] = self.values[:, place].copy()
            self.values[:, place] = cells
        return self.values

    def solve(self, equation: Formula, column: int) -> None:
        """Let `column` follow the others of an equation, in every probe."""
        tie = equation.tree.value
        if not isinstance(tie, Tie) or not is_affine_in(tie.difference, column):
            return
        for change in self.changes.values():
            if column not in change and not change.keys().isdisjoint(tie.columns):
                values = self._on(change).copy()
                self._on(change)
                change[column] = self.table.columns[column].nearest(roots(tie, column, values))

    def caught_by(self, formula: Formula) -> tuple[int, int]:
        """See `_Rule`."""
        caught = covered = 0
        columns = set(formula.columns)
        is_valid = formula.truth(self.values) != FALSE
        for number, change in enumerate(self.changes.values()):
            if not columns.isdisjoint(change):
                truth = formula.truth(self._on(change))
                shift = number * (self.n_rows + 8)
                self._on(change)
                caught |= (
                    int.from_bytes(np.packbits((truth == FALSE) & is_valid).tobytes()) << shift
                )
                covered |= int.from_bytes(np.packbits(truth != TRUE).tobytes()) << shift
        return caught, covered

    def covered_by(self, formulas: list[Formula]) -> int:
        return reduce(or_, (self.caught_by(formula)[1] for formula in formulas), 0)

    def judged(self, formula: Formula, candidate: Candidate) -> _Rule | None:
        """None if the rows do not obey it, or if chance could have made them."""
        table = self.table
        n_broken, expected = (_n_broken(formula, rows) for rows in (table.sample, self.shuffled))
        share = EXCEPTIONS if candidate.solves is None else EXCEPTIONS_TO_EQUATIONS
        is_obeyed = n_broken <= table.allowed(len(table.sample))
        if not is_obeyed or not beyond_chance(n_broken, expected, 10, share):
            return None
        return _Rule(
            formula,
            *self.caught_by(formula),
            n_broken / expected,
            expected / len(table.sample),
            candidate.trust,
            candidate.is_list,
        )


def _would_compile(formulas: list[Formula]) -> bool:
    """Whether no column needs too many cases of others, where each atom adds a case to its own."""
    atoms = (atom for formula in formulas for atom in formula.atoms if not isinstance(atom, Tie))
    used = sorted({j for formula in formulas for j in formula.columns})
    places = np.searchsorted(used, [j for atom in atoms for j in atom.columns])
    logs = np.log1p(np.bincount(places, None, len(used)))
    if logs.sum() <= math.log(_MOST_STATES):
        return True
    graph = primal_graph([np.searchsorted(used, x.columns) for x in formulas], len(used))
    found = eliminated(graph, logs, np.zeros(len(used), np.bool_), np.random.default_rng(0))
    return bool(np.max(found.n_cases / np.exp(logs[found.order])) <= _MOST_STATES)


def _completable(table: Table, schema: Schema, formulas: list[Formula]) -> list[Formula]:
    """Without those that leave no value for a hole of a row which breaks none of them."""
    plain = replace(schema, columns=[replace(x, may_be_empty=False) for x in schema.columns])
    census = Census.public(np.ones(len(table.sample)))
    while formulas and not table.tolerance:
        schema = plain.emptiable_in(named_in_empty(formulas))
        ruled = sorted({j for formula in formulas for j in formula.columns})
        rows = schema.observed(table.values)
        rows = rows.take(rows.has_holes_in(ruled))
        if not len(rows.values):
            break
        atoms = [atom for formula in formulas for atom in formula.atoms]
        bins = [
            bins_for(column, table.sample[:, j], census, thresholds(atoms, j))
            for j, column in enumerate(schema.columns)
        ]
        parts = [part for formula in formulas for part in top_conjuncts(formula.tree)]
        domain = Domain(schema, formulas, parts, bins, [], plan_for(parts, bins, []), [], False)
        if not (stuck := hopeless(domain, rows)).any():
            break
        holes = rows.holes[stuck.argmax()]
        formulas.remove([formula for formula in formulas if holes[formula.columns].any()][-1])
    return formulas
