"""The .vtree format."""

from collections.abc import Iterator

import numpy as np

from skpsdd.circuit.vtree import Vtree, spans
from skpsdd.io.text import FilePath, Ids, column, integer, read_lines, warn_cut_short


def read_vtree(path: FilePath) -> Vtree:
    """The vtree in a file, whose leaves must be the variables from 1 up."""
    nodes: Ids[int] = Ids()  # Leaves are their columns, and inner nodes count down from -1.
    leaves: set[int] = set()
    orphans: set[int] = set()
    children: list[tuple[int, int]] = []
    with read_lines(path, ("c",)) as lines:
        (declared,) = lines.header("vtree N")
        for line in lines:
            match line.split():
                case ["L", name, variable]:
                    if (node := column(integer(variable))) in leaves:
                        raise ValueError(f"Variable {variable} has a leaf already.")
                    leaves.add(node)
                case ["I", name, left, right]:
                    for child in (left, right):
                        if nodes.find(child) not in orphans:
                            raise ValueError(f"Node {child} has a parent already.")
                        orphans.remove(nodes.find(child))
                    children.append((nodes.find(left), nodes.find(right)))
                    node = -len(children)
                case _:
                    raise ValueError("Expected 'L id variable' or 'I id left right'.")
            nodes.define(name, node)
            orphans.add(node)
        if len(orphans) != 1:
            raise ValueError(f"The file ends with {len(orphans)} roots, not one. Is it cut short?")
        if absent := set(range(len(leaves))) - leaves:
            raise ValueError(f"The vtree has no leaf for variable {min(absent) + 1}.")
    if len(nodes) < declared:
        warn_cut_short(path, f"declares {declared:,} nodes, but has {len(nodes):,}")
    inner = np.array(children, np.int32)
    return Vtree(np.where(inner < 0, len(leaves) - 1 - inner, inner))


def file_ids(vtree: Vtree) -> list[int]:
    """The place of each node from left to right, by which the SDD library numbers them."""
    first, size = spans(vtree)
    return (2 * first + np.where(vtree.left < 0, 0, 2 * size[vtree.left] - 1)).tolist()


def vtree_lines(vtree: Vtree) -> Iterator[str]:
    """The file of a vtree, in post-order, since some readers keep the children on a stack."""
    ids, (first, size) = file_ids(vtree), spans(vtree)
    yield "c L id variable"
    yield "c I id left right"
    yield f"vtree {len(ids)}"
    for node in np.lexsort((size, first + size)):
        if node < vtree.n_features:
            yield f"L {ids[node]} {node + 1}"
        else:
            yield f"I {ids[node]} {ids[vtree.left[node]]} {ids[vtree.right[node]]}"
