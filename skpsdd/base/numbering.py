"""Numbering and sorting things, inside kernels."""

import numpy as np

from skpsdd.base.arrays import empty, zeros
from skpsdd.base.jit import helper, inline


@inline
def scatter(a: int, b: int, c: int, size: int) -> int:
    """A hash of three numbers, below `size`, which is a power of two."""
    mixed = (a * 0x9E3779B1 + b) * 0x2545F4914F6CDD1D + c * 0x5851F42D4C957F2D
    return mixed >> 32 & size - 1


@helper
def number_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct pairs from 0, or -1 where `first` is negative.

    Also returns the place at which each number first occurs.
    """
    size = 4
    while size < 2 * len(first):
        size *= 2
    table = zeros(size, np.int32)  # A slot holds a place plus 1.
    n_distinct = 0
    numbers = empty(len(first), np.int32)
    places = empty(len(first), np.int32)
    for i in range(len(first)):
        numbers[i] = -1
        if first[i] < 0:
            continue
        slot = scatter(np.int64(first[i]), np.int64(second[i]), np.int64(0), size)
        while table[slot]:
            j = table[slot] - 1
            if first[j] == first[i] and second[j] == second[i]:
                break
            slot = slot + 1 & size - 1
        if table[slot]:
            numbers[i] = numbers[table[slot] - 1]
        else:
            table[slot] = i + 1
            numbers[i] = n_distinct
            places[n_distinct] = i
            n_distinct += 1
    return numbers, places[:n_distinct]


@helper
def sort_descending(line: np.ndarray, n: int, keys: np.ndarray) -> None:
    """Shell-sort ``line[:n]`` by ``keys[line]``, and equal ones by their numbers.

    NumPy's sort takes numba over a second to compile.
    """
    gap = n
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for i in range(gap, n):
            item = line[i]
            j = i
            while j >= gap:
                other = line[j - gap]
                if keys[other] > keys[item] or (keys[other] == keys[item] and other < item):
                    break
                line[j] = other
                j = j - gap
            line[j] = item
