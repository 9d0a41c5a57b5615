"""Clauses as arrays, and unit propagation over them.

A literal is ``2 * variable + value``, so ``literal ^ 1`` is its negation.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from skpsdd.base.jit import kernel

Clause = tuple[int, ...]
# The places of `tally`: the length of the trail, and the literals visited so far.
N_SET, VISITS = 0, 1


class Propagator:
    """Clauses under a partial assignment.

    Clause ``c`` is ``literals[start[c]:start[c + 1]]``, which propagation may permute. Those that
    hold literal ``l`` are ``occurs[occurs_start[l]:occurs_start[l + 1]]``. The literals that
    `holds` marks are ``trail[:n_set]``, the latest last.
    """

    def __init__(self, clauses: Sequence[Clause], n_variables: int) -> None:
        lengths = np.fromiter(map(len, clauses), np.int64, len(clauses))
        self.start = np.r_[0, np.cumsum(lengths)]
        self.literals = np.fromiter(chain.from_iterable(clauses), np.int64)
        owners = np.repeat(np.arange(len(clauses)), lengths)
        occurs_start, occurs = grouped(self.literals, owners, 2 * n_variables)
        self.holds = np.zeros(2 * n_variables, np.bool_)
        self.trail = np.zeros(n_variables, np.int64)
        self.tally = np.zeros(2, np.int64)
        self.arrays = (
            *(self.start, self.literals, occurs_start, occurs),
            *(self.holds, self.trail, self.tally),
        )

    @property
    def n_set(self) -> int:
        return self.tally.item(N_SET)

    @property
    def visits(self) -> int:
        return self.tally.item(VISITS)

    def assume(self, literal: int) -> bool:
        """Set `literal` and all that unit propagation draws from it. False on a conflict."""
        return assume(*self.arrays, literal)

    def retract(self, n_kept: int) -> None:
        """Undo all but the first `n_kept` literals."""
        self.holds[self.trail[n_kept : self.n_set]] = False
        self.tally[N_SET] = n_kept


def grouped(keys: np.ndarray, values: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """Bounds for each key, and the `values` sorted by their `keys`."""
    start = np.zeros(n_keys + 1, np.int64)
    start[1:] = np.cumsum(np.bincount(keys, minlength=n_keys))
    return start, values[np.argsort(keys, kind="stable")]


@kernel
def assume(
    start: np.ndarray,
    literals: np.ndarray,
    occurs_start: np.ndarray,
    occurs: np.ndarray,
    holds: np.ndarray,
    trail: np.ndarray,
    tally: np.ndarray,
    literal: int,
) -> bool:
    """`Propagator.assume`, on its `arrays`."""
    if holds[literal] or holds[literal ^ 1]:
        return holds[literal]
    done = tally[N_SET]
    holds[literal] = True
    trail[done] = literal
    tally[N_SET] += 1
    while done < tally[N_SET]:
        refuted = trail[done] ^ 1
        done += 1
        visits = 2
        for i in range(occurs_start[refuted], occurs_start[refuted + 1]):
            first = start[occurs[i]]
            n_open = 0  # A literal that holds counts as two, which settles the clause.
            for j in range(first, start[occurs[i] + 1]):
                other = literals[j]
                visits += 1
                if not holds[other ^ 1]:
                    # What is not refuted moves to the front, where the next visit finds it at once.
                    front = first if holds[other] else first + n_open
                    literals[j] = literals[front]
                    literals[front] = other
                    n_open += 1 + holds[other]
                    if n_open >= 2:
                        break
            if n_open == 0:
                tally[VISITS] += visits
                return False
            if n_open == 1:
                holds[literals[first]] = True
                trail[tally[N_SET]] = literals[first]
                tally[N_SET] += 1
        tally[VISITS] += visits
    return True
