"""From a diagram to its minimal automaton, which skips no level."""

import numpy as np

from skpsdd.logic.automaton import Automaton
from skpsdd.logic.diagram import FALSE, TRUE, Diagram, ends_of_subtrees


def to_automaton(diagram: Diagram, max_edges: float = np.inf) -> Automaton | None:
    """The states of a level are the distinct nodes that say what its subtree must obey.

    None if the first root is false, or if more than `max_edges` edges leave those states.
    """
    if diagram.root == FALSE:
        return None
    n, parent = len(diagram.order), diagram.parents.astype(np.int64)
    end = ends_of_subtrees(parent).tolist()
    # For each open level, by (state, value): what its children that are still to come must obey.
    pending = {-1: np.array([[diagram.root]])}
    allowed, targets, n_edges, tree_end = [], [], 0, 0
    for level, above in enumerate(parent.tolist()):
        nodes = pending.pop(above)
        if end[level] < (end[above] if above >= 0 else n):
            nodes, pending[above] = _split(diagram, nodes, level, end[level])
        states = np.unique(nodes[nodes != FALSE])
        # With one state a subtree needs nothing from above, and is a tree if it comes last.
        if above < 0 or (len(states) == 1 and end[level] == tree_end):
            parent[level], tree_end = -1, end[level]
        else:
            targets.append(np.where(nodes == FALSE, -1, np.searchsorted(states, nodes)))
        children = np.stack([diagram.low[states], diagram.high[states]], axis=1)
        children = np.where((diagram.level[states] == level)[:, None], children, states[:, None])
        if end[level] > level + 1:
            pending[level] = children
        allowed.append(children != FALSE)
        # Two values that lead to the same states are one edge.
        n_edges += int(np.sum(allowed[-1]) - np.sum(children[:, 0] == children[:, 1]))
        if n_edges > max_edges:
            return None
    start = np.cumsum([0, *map(len, allowed)])
    target = np.concatenate([np.zeros((0, 2), np.int32), *targets]).astype(np.int32)
    return Automaton(diagram.order.astype(np.int64), parent, start, np.concatenate(allowed), target)


def _split(diagram: Diagram, nodes: np.ndarray, level: int, end: int) -> tuple[np.ndarray, ...]:
    """What `nodes` ask of the subtree ``level:end``, and what of its later siblings."""
    tested = diagram.level[nodes]
    is_fork = tested == ~level
    is_inside = np.where(tested < 0, ~tested, tested) < end
    nothing = np.minimum(nodes, TRUE)  # False stays false.
    inside = np.where(is_fork, diagram.low[nodes], np.where(is_inside, nodes, nothing))
    rest = np.where(is_fork, diagram.high[nodes], np.where(is_inside, nothing, nodes))
    return inside, rest
