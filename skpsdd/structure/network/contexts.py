"""What each column of a network must be told about those above it, and what that costs.

Columns are eliminated from the last to the first. A column hangs under the latest one that it
needs, and hands that one its other needs. The result is a pseudo-tree. A need is a partition of
a column's bins, so a column has as many contexts as the product of its partitions' sizes.
"""

import math
from functools import lru_cache

import numpy as np

# Each block is a set of bins, as the bits of an int.
Partition = frozenset[int]
Needs = dict[int, Partition]


def partition_of(labels: np.ndarray) -> Partition:
    """The partition in which bins with equal `labels` share a block."""
    blocks: dict[int, int] = {}
    for code, label in enumerate(labels.tolist()):
        blocks[label] = blocks.get(label, 0) | 1 << code
    return frozenset(blocks.values())


@lru_cache(maxsize=1024)
def labels_of(partition: Partition) -> np.ndarray:
    """The block of each bin. Blocks are numbered in the order of their first bins."""
    labels = np.zeros(max(partition).bit_length(), np.int64)
    for label, block in enumerate(sorted(partition, key=lambda block: block & -block)):
        while block:
            lowest = block & -block
            labels[lowest.bit_length() - 1], block = label, block ^ lowest
    return labels


@lru_cache(maxsize=4096)
def meet(a: Partition, b: Partition) -> Partition:
    """The coarsest partition that tells apart whatever `a` or `b` does."""
    return a if a == b else frozenset(x & y for x in a for y in b if x & y)


def n_contexts(needs: Needs) -> int:
    return math.prod(map(len, needs.values()))


class Contexts:
    """The needs of each column, for its own tree and for all that hangs under it."""

    def __init__(self, order: np.ndarray) -> None:
        self.rank: list[int] = np.argsort(order).tolist()
        self.needs: dict[int, Needs] = {column: {} for column in order.tolist()}

    def above(self, column: int) -> int | None:
        """The column that `column` hangs under, or None for a root."""
        return max(self.needs[column], key=self.rank.__getitem__, default=None)

    def changes(self, column: int, extra: Needs) -> dict[int, Needs]:
        """The new needs of each column that would change, if `column` needed `extra` too."""
        changed = {}
        while extra:
            needs = dict(self.needs[column])
            for other, partition in extra.items():
                needs[other] = meet(needs[other], partition) if other in needs else partition
            if needs == self.needs[column]:
                break
            changed[column] = needs
            column = max(needs, key=self.rank.__getitem__)
            extra = {other: partition for other, partition in needs.items() if other != column}
        return changed

    def cost(self, changes: dict[int, Needs], k: int) -> float:
        """How many contexts `changes` add; infinite if they take a column past `k`."""
        sizes = [
            (n_contexts(self.needs[column]), n_contexts(changes[column])) for column in changes
        ]
        if any(new > max(k, old) for old, new in sizes):
            return math.inf
        return sum(new - old for old, new in sizes)

    def apply(self, changes: dict[int, Needs]) -> None:
        self.needs.update(changes)
