"""Vtrees: the binary trees over variables that say how a PSDD decomposes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skpsdd.base.saving import Saved, public


@public
class Vtree(Saved):
    """A full binary tree with one leaf for each column; see ``Circuit.vtree``.

    Nodes ``0`` to ``n_features - 1`` are the leaves of those columns. The inner nodes follow,
    children before parents, and the root is last.

    Attributes
    ----------
    left, right : ndarray of shape (2 * n_features - 1,)
        The children of each node, and -1 for a leaf. Primes are on the left.
    """

    def __init__(self, children: Any) -> None:
        inner = np.array(children, np.int32).reshape(-1, 2)
        self.left, self.right = np.vstack(
            [np.full((len(inner) + 1, 2), -1, np.int32), inner]
        ).T.copy()

    @property
    def n_features(self) -> int:
        """The number of leaves."""
        return (len(self.left) + 1) // 2

    @property
    def order(self) -> np.ndarray:
        """The columns of the leaves, from left to right."""
        return np.argsort(spans(self)[0][: self.n_features])

    def __repr__(self) -> str:
        if self.n_features > 12:
            return f"<Vtree over {self.n_features} features>"
        texts = [str(leaf) for leaf in range(self.n_features)]
        for node in range(self.n_features, len(self.left)):
            texts.append(f"({texts[self.left[node]]} {texts[self.right[node]]})")
        return f"<Vtree {texts[-1]}>"


def grow(variables: Sequence[int] | np.ndarray, split: Callable[[Any], tuple[Any, Any]]) -> Vtree:
    """Divide `variables` with `split` until single ones are left."""
    children: list[tuple[int, int]] = []
    finished: list[int] = []
    stack: list[Any] = [variables]
    while stack:
        part = stack.pop()
        if part is None:  # Both children are finished.
            right, left = finished.pop(), finished.pop()
            finished.append(len(variables) + len(children))
            children.append((left, right))
        elif len(part) == 1:
            finished.append(part[0])
        else:
            stack += [None, *reversed(split(part))]
    return Vtree(children)


def spans(vtree: Vtree) -> tuple[np.ndarray, np.ndarray]:
    """Node ``v`` is over the columns ``vtree.order[first[v] : first[v] + size[v]]``."""
    left, right, n = vtree.left.tolist(), vtree.right.tolist(), vtree.n_features
    first, size = [0] * len(left), [1] * len(left)
    for node in range(n, len(left)):
        size[node] = size[left[node]] + size[right[node]]
    for node in reversed(range(n, len(left))):
        first[left[node]], first[right[node]] = first[node], first[node] + size[left[node]]
    return np.array(first), np.array(size)


def parents(vtree: Vtree) -> np.ndarray:
    """The parent of each node, and -1 for the root."""
    above = np.full(len(vtree.left), -1, np.int32)
    inner = np.arange(vtree.n_features, len(vtree.left))
    above[vtree.left[inner]] = above[vtree.right[inner]] = inner
    return above
