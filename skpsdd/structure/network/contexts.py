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


def uncut(n_bins: int) -> Partition:
    return frozenset([(1 << int(n_bins)) - 1])


def cut_of(left: np.ndarray) -> Partition:
    """The partition into the bins that are flagged, and the others."""
    block = int.from_bytes(np.packbits(left, bitorder="little").tobytes(), "little")
    return frozenset([block, (1 << len(left)) - 1 - block])


@lru_cache(maxsize=1024)
def labels_of(partition: Partition) -> np.ndarray:
    """The block of each bin. Blocks are numbered in the order of their first bins."""
    blocks, n_bins = (
        sorted(partition, key=lambda block: block & -block),
        max(partition).bit_length(),
    )
    packed = b"".join(block.to_bytes(n_bins // 8 + 1, "little") for block in blocks)
    flags = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little")
    return flags.reshape(len(blocks), -1)[:, :n_bins].argmax(axis=0)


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

    def changes(self, column: int, extra: Needs, k: float) -> tuple[dict[int, Needs], float]:
        """The new needs of columns, if `column` needed `extra` too, and the contexts that adds.

        They count as infinitely many if they take a column past `k`.
        """
        changed, cost = {}, 0
        while extra:
            needs = self.needs[column]
            finer = {j: meet(needs[j], cut) if j in needs else cut for j, cut in extra.items()}
            if all(j in needs and len(cut) == len(needs[j]) for j, cut in finer.items()):
                break
            old, new = n_contexts(needs), n_contexts(needs := needs | finer)
            if new > max(k, old):
                return {}, math.inf
            changed[column], cost, above = needs, cost + new - old, self.above(column)
            column = max(needs, key=self.rank.__getitem__)
            # If it hung under that column before, only what is finer is news there.
            news = finer if column == above else needs
            extra = {other: partition for other, partition in news.items() if other != column}
        return changed, cost

    def apply(self, changes: dict[int, Needs]) -> None:
        self.needs.update(changes)
