"""Finding the at-most-one groups that clauses spell out pair by pair."""

from collections.abc import Iterator, Sequence

from skpsdd.logic.tree.propagation import Clause

_MIN_GROUP = 8  # Smaller groups are no burden as pairs.


def split_groups(
    clauses: Sequence[Clause], n_variables: int
) -> tuple[list[list[int]], list[Clause], list[Clause]]:
    """Large groups of literals of which any two are a clause; those clauses; and the others."""
    # For each literal, the bits of those that it is paired with, outside the groups found so far.
    uncovered = [0] * (2 * n_variables)
    for first, second in (clause for clause in clauses if len(clause) == 2):
        uncovered[first] |= 1 << second
        uncovered[second] |= 1 << first
    groups = []
    for literal in range(2 * n_variables):
        while (candidates := uncovered[literal]).bit_count() >= _MIN_GROUP - 1:
            shared = {
                other: (uncovered[other] & candidates).bit_count() for other in _members(candidates)
            }
            group = [literal]
            for other in sorted(shared, key=shared.__getitem__, reverse=True):
                if candidates >> other & 1:
                    group.append(other)
                    candidates &= uncovered[other]
            if len(group) < _MIN_GROUP:
                break
            groups.append(group)
            outside = ~sum(1 << member for member in group)
            for member in group:
                uncovered[member] &= outside
    pairs: list[Clause] = []
    others: list[Clause] = []
    for clause in clauses:
        is_covered = len(clause) == 2 and not uncovered[clause[0]] >> clause[1] & 1
        (pairs if is_covered else others).append(clause)
    return groups, pairs, others


def _members(bits: int) -> Iterator[int]:
    while bits:
        member = bits.bit_length() - 1
        yield member
        bits ^= 1 << member
