"""Rewriting clauses to equivalent ones that connect fewer variables."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skpsdd.logic.tree.groups import split_groups
from skpsdd.logic.tree.propagation import Clause, Propagator

# Later rounds seldom find anything, and all of them give up after about half a second.
_MAX_ROUNDS = 3
_MAX_VISITS = 24_000_000


class Contradiction(Exception):
    """No assignment satisfies the clauses."""


def simplify(clauses: Sequence[Clause], n_variables: int) -> tuple[list[int], list[Clause]]:
    """The literals that are forced, and clauses over the other variables that say the rest.

    Of a set of equivalent literals only one stays in the clauses. Each of the others is linked to
    it by two clauses, and so can be a leaf of the tree.
    """
    literals = np.arange(2 * n_variables)
    stands_for, forced = literals, np.zeros(2 * n_variables, np.bool_)
    clauses = _rewritten(clauses, stands_for, forced)
    visits_left = _MAX_VISITS
    for _ in range(_MAX_ROUNDS):
        first = _equivalents(clauses, n_variables)
        if (first != literals).any():
            stands_for, clauses = first[stands_for], _rewritten(clauses, first, forced)
        # The pairs of a large group are many, and seldom redundant. Of the other clauses the long
        # ones are the first to be dropped, as they connect the most.
        _, pairs, others = split_groups(clauses, n_variables)
        others.sort(key=len, reverse=True)
        propagator = Propagator(others + pairs, n_variables)
        _probe(propagator, others, visits_left // 3)
        needed = _vivified(propagator, others, visits_left)
        visits_left -= propagator.visits
        forced |= propagator.holds
        clauses = needed + pairs
        if propagator.n_set:
            clauses = _rewritten(clauses, literals, forced)
        elif set(needed) <= set(others):  # No clause got shorter, so another round finds no more.
            break
    forced = forced[stands_for]
    merged = np.flatnonzero((stands_for != literals) & ~forced & ~forced[literals ^ 1])
    equivalences = zip((merged ^ 1).tolist(), stands_for[merged].tolist(), strict=True)
    return np.flatnonzero(forced).tolist(), [*clauses, *equivalences]


def _rewritten(
    clauses: Iterable[Clause], stands_for: np.ndarray, forced: np.ndarray
) -> list[Clause]:
    """Distinct clauses over the literals that stand for others, with those `forced` put in."""
    new, holds = stands_for.tolist(), forced.tolist()
    distinct: dict[Clause, None] = {}
    for clause in clauses:
        literals = {new[literal] for literal in clause if not holds[literal ^ 1]}
        if not literals:
            raise Contradiction
        for literal in literals:
            if holds[literal] or literal ^ 1 in literals:
                break
        else:
            distinct[tuple(sorted(literals))] = None
    return list(distinct)


def _equivalents(clauses: Sequence[Clause], n_variables: int) -> np.ndarray:
    """For each literal, the first of those that lie on a cycle of implications with it."""
    a, b = np.array([clause for clause in clauses if len(clause) == 2], np.int32).reshape(-1, 2).T
    edges = np.ones(2 * len(a)), (np.r_[a ^ 1, b ^ 1], np.r_[b, a])
    graph = sparse.csr_array(edges, (2 * n_variables, 2 * n_variables))
    cycle = connected_components(graph, connection="strong")[1]
    if (cycle[::2] == cycle[1::2]).any():
        raise Contradiction
    return np.unique(cycle, return_index=True)[1][cycle]


def _probe(propagator: Propagator, clauses: Sequence[Clause], max_visits: int) -> None:
    """Set the unit clauses, and the negation of each literal that leads to a conflict."""
    if not all(propagator.assume(clause[0]) for clause in clauses if len(clause) == 1):
        raise Contradiction
    for literal in np.unique(propagator.literals ^ 1).tolist():
        n_forced = propagator.n_set
        fails = not propagator.assume(literal)
        propagator.retract(n_forced)
        if fails and not propagator.assume(literal ^ 1):
            raise Contradiction
        if propagator.visits > max_visits:
            break


def _vivified(propagator: Propagator, clauses: Sequence[Clause], max_visits: int) -> list[Clause]:
    """Refute each clause, literal by literal, under the others (vivification).

    A conflict shows that they imply it, and a literal that they refute is not needed in it.
    """
    n_forced, kept = propagator.n_set, []
    for clause, first in zip(clauses, propagator.start.tolist(), strict=False):
        if len(clause) == 1 or propagator.visits > max_visits:
            kept.append(clause)
            continue
        # A literal beside its negation switches the clause off.
        propagator.literals[first : first + 2] = clause[0], clause[0] ^ 1
        needed = []
        for literal in clause:
            if not propagator.holds[literal ^ 1]:
                needed.append(literal)
                if not propagator.assume(literal ^ 1):
                    break
        else:
            kept.append(tuple(needed))
            propagator.literals[first : first + len(clause)] = clause
        propagator.retract(n_forced)
    return kept
