"""Conditions on binned columns, which are simplified as the columns get their bins.

What is left of the rules, once the columns above a node are known, is that node's state. The
same simplification divides an event into boxes. A condition has no negation, and equal ones
compare equal, so they serve as keys.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np


class Condition(NamedTuple):
    """One operator, with the `columns` that it depends on.

    ========  =====================================  ====================================
    op        parts                                  detail
    ========  =====================================  ====================================
    in        the bins that the one column may have
    all, any  a set of conditions
    atleast   pairs of a condition and its weight    the weight of those that must hold
    table     tuples of bins, in the columns' order  True: one of them; False: none
    ========  =====================================  ====================================
    """

    op: str
    columns: frozenset[int]
    parts: Any
    detail: Any = None


ALWAYS = Condition("all", frozenset(), frozenset())
NEVER = Condition("any", frozenset(), frozenset())


def among(column: int, allowed: np.ndarray) -> Condition:
    """That `column` is in one of the bins which are flagged as `allowed`."""
    return ALWAYS if allowed.all() else _in(column, frozenset(np.flatnonzero(allowed).tolist()))


def _in(column: int, bins: frozenset[int]) -> Condition:
    return Condition("in", frozenset([column]), bins) if bins else NEVER


def all_of(parts: Iterable[Condition]) -> Condition:
    return _joined(parts, ALWAYS, NEVER)


def any_of(parts: Iterable[Condition]) -> Condition:
    return _joined(parts, NEVER, ALWAYS)


def _joined(parts: Iterable[Condition], neutral: Condition, decisive: Condition) -> Condition:
    """A flat conjunction or disjunction, in which each column has one set of bins."""
    combine = frozenset.intersection if neutral is ALWAYS else frozenset.union
    kept: set[Condition] = set()
    bins: dict[int, frozenset[int]] = {}
    for outer in parts:
        for part in outer.parts if outer.op == neutral.op else [outer]:
            if part.op == "in":
                (column,) = part.columns
                bins[column] = combine(bins[column], part.parts) if column in bins else part.parts
            else:
                kept.add(part)
    kept.update(_in(column, allowed) for column, allowed in bins.items())
    if decisive in kept:
        return decisive
    if len(kept) == 1:
        return kept.pop()
    return Condition(neutral.op, _columns(kept), frozenset(kept))


def at_least(terms: Iterable[tuple[Condition, int]], need: int) -> Condition:
    """That the positive weights of the conditions which hold sum to `need` or more."""
    kept = []
    for term, weight in terms:
        if term == ALWAYS:
            need -= weight
        elif term != NEVER:
            kept.append((term, weight))
    if need <= 0:
        return ALWAYS
    if need > sum(weight for _, weight in kept):
        return NEVER
    return Condition("atleast", _columns(term for term, _ in kept), tuple(kept), need)


def table(columns: Sequence[int], tuples: Iterable[Sequence[int]], listed: bool) -> Condition:
    """That the bins of `columns` are one of `tuples` if `listed`, and else none of them."""
    order = np.argsort(columns).tolist()
    rows = frozenset(tuple(row[place] for place in order) for row in tuples)
    return _table(frozenset(columns), rows, listed)


def _table(columns: frozenset[int], rows: frozenset[tuple], listed: bool) -> Condition:
    if not rows or not columns:
        return ALWAYS if bool(rows) == listed else NEVER
    if listed and len(columns) == 1:
        return _in(min(columns), frozenset(row[0] for row in rows))
    return Condition("table", columns, rows, listed)


def _columns(parts: Iterable[Condition]) -> frozenset[int]:
    return frozenset().union(*(part.columns for part in parts))


def conjuncts(condition: Condition) -> frozenset[Condition]:
    return condition.parts if condition.op == "all" else frozenset([condition])


def share(condition: Condition, columns: set[int]) -> Condition:
    """The conjuncts about `columns`. None of them may be about others too."""
    if condition.columns <= columns:
        return condition
    parts = [part for part in conjuncts(condition) if not part.columns.isdisjoint(columns)]
    return (
        parts[0]
        if len(parts) == 1
        else Condition("all", condition.columns & columns, frozenset(parts))
    )


def restrict(condition: Condition, column: int, code: int) -> Condition:
    """What is left of `condition` when `column` is in the bin `code`."""
    if column not in condition.columns:
        return condition
    if condition.op == "in":
        return ALWAYS if code in condition.parts else NEVER
    if condition.op == "table":
        rest = _indexed(condition, column).get(code, frozenset())
        return _table(condition.columns - {column}, rest, condition.detail)
    if condition.op == "atleast":
        terms = ((restrict(term, column, code), weight) for term, weight in condition.parts)
        return at_least(terms, condition.detail)
    parts = (
        restrict(part, column, code) if column in part.columns else part for part in condition.parts
    )
    return all_of(parts) if condition.op == "all" else any_of(parts)


def outcomes(
    condition: Condition, column: int, codes: np.ndarray
) -> tuple[list[Condition], np.ndarray]:
    """What is left of `condition` in the bins `codes`: the distinct results, and that of each."""
    if column not in condition.columns:
        return [condition], np.zeros(len(codes), np.int32)
    if condition.columns == {column} and condition.op in ("in", "table"):
        is_table = condition.op == "table"
        is_listed = np.isin(
            codes, [row[0] for row in condition.parts] if is_table else list(condition.parts)
        )
        return [NEVER, ALWAYS], (is_listed == (not is_table or condition.detail)).astype(np.int32)
    if condition.op == "all" and (
        others := [x for x in condition.parts if column not in x.columns]
    ):
        results, places = outcomes(all_of(condition.parts.difference(others)), column, codes)
        return [_with_units(others, result) for result in results], places
    numbers: dict[Condition, int] = {}
    rests = (restrict(condition, column, code) for code in codes.tolist())
    found = np.array([numbers.setdefault(rest, len(numbers)) for rest in rests], np.int32)
    return list(numbers), found


def _with_units(parts: list[Condition], new: Condition) -> Condition:
    """Their conjunction, without the clauses that a condition of `new` on one column settles.

    States that differ only in such clauses are then one.
    """
    units = {min(part.columns): part.parts for part in conjuncts(new) if part.op == "in"}
    if new == NEVER or not units:
        return all_of([new, *parts])

    def is_settled(part: Condition) -> bool:
        cases = (x for x in part.parts if x.op == "in") if part.op == "any" else ()
        return any(min(x.columns) in units and units[min(x.columns)] <= x.parts for x in cases)

    return all_of([new, *(x for x in parts if x.columns.isdisjoint(units) or not is_settled(x))])


@lru_cache(maxsize=64)
def _indexed(condition: Condition, column: int) -> dict[int, frozenset[tuple]]:
    """The tuples of a table without `column`, by their bin in it."""
    place, index = sorted(condition.columns).index(column), defaultdict(set)
    for row in condition.parts:
        index[row[place]].add(row[:place] + row[place + 1 :])
    return {code: frozenset(rows) for code, rows in index.items()}


def classes(condition: Condition, column: int, n_bins: int) -> np.ndarray:
    """A number for each bin of `column`, which is shared by bins that `condition` treats alike."""
    relevant = all_of(part for part in conjuncts(condition) if column in part.columns)
    numbers: dict[Condition, int] = {}
    rests = (restrict(relevant, column, code) for code in range(n_bins))
    return np.array([numbers.setdefault(rest, len(numbers)) for rest in rests])
