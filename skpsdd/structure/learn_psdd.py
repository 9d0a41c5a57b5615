"""LearnPSDD (Liang, Bekker and Van den Broeck, 2017): splits and clones by gain per element."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skpsdd.structure.gains import best_ratio, copy_effects
from skpsdd.structure.growing import GrowingCircuit

_MAX_PARENTS = 4


class _Reach(NamedTuple):
    """What an operation at one vtree node may touch."""

    vnodes: np.ndarray  # Below it, parents first.
    above: np.ndarray  # For each, the place of its parent in `vnodes`; -1 at the top.
    columns: np.ndarray  # The prime's columns among them.
    leaves: np.ndarray  # -1 for a clone, then the place of each column in `vnodes`.


class _Step(NamedTuple):
    ratio: float
    parents: list[int]
    column: int  # -1 for a clone.
    region: list[int]


def splits_and_clones(growing: GrowingCircuit, depth: int) -> Iterator[None]:
    """Take the operation with the most training likelihood per added element, again and again.

    An operation copies nodes down to at most `depth` levels. Scores in the queue go stale as the
    circuit changes, so the best is worked out afresh before it is trusted.
    """
    n_features = growing.unit // 2
    reach = {v: _reach(growing, v, depth) for v in range(n_features, 2 * n_features - 1)}
    queue: list[tuple[float, int]] = []
    n_queued = 0
    while True:
        for element in range(n_queued, len(growing.owner)):
            if growing.sub[element] != growing.unit and growing.flow[element] > 0:
                heapq.heappush(queue, (-growing.flow[element], element))
        n_queued = len(growing.owner)
        if not queue:
            return
        element = heapq.heappop(queue)[1]
        step = _best_step(growing, [element], reach[growing.vnode_of(element)])
        if step.ratio < 1e-6:
            continue
        if queue and step.ratio < -0.9 * queue[0][0]:
            heapq.heappush(queue, (-step.ratio, element))
            continue
        if step.column >= 0:
            growing.split(element, step.column, step.region)
        else:
            step = _with_more_parents(growing, step, reach[growing.vnode_of(element)])
            growing.clone(step.parents, step.region)
            heapq.heappush(queue, (-step.ratio, element))
        yield


def _reach(growing: GrowingCircuit, vnode: int, depth: int) -> _Reach:
    vnodes, prime = growing.under(vnode, depth), growing.left[vnode]
    place = {below: index for index, below in enumerate(vnodes)}
    columns = [v for v in (prime, *growing.under(prime, depth - 1)) if growing.left[v] < 0]
    above = [place.get(growing.above[below], -1) for below in vnodes]
    leaves = [-1, *(place[column] for column in columns)]
    return _Reach(*(np.array(part, np.int64) for part in (vnodes, above, columns, leaves)))


def _best_step(growing: GrowingCircuit, parents: list[int], reach: _Reach) -> _Step:
    rows = np.concatenate([growing.rows_through(element) for element in parents])
    if not len(rows):
        return _Step(0.0, parents, -1, [])
    tables = map(np.asarray, (growing.owner, growing.flow, growing.node_flow, growing.width))
    gain, size = copy_effects(
        growing.path, reach.vnodes, reach.columns, rows, growing.cells, growing.weights, *tables
    )
    ratio, choice, copied = best_ratio(gain, size, reach.above, reach.leaves)
    column = int(reach.columns[choice - 1]) if choice else -1
    return _Step(ratio, parents, column, reach.vnodes[copied].tolist())


def _with_more_parents(growing: GrowingCircuit, step: _Step, reach: _Reach) -> _Step:
    """Let the busiest other parents of a cloned node share the clone, where that gains more."""
    element, clones = (
        step.parents[0],
        reach._replace(columns=reach.columns[:0], leaves=reach.leaves[:1]),
    )
    clones_sub = growing.right[growing.vnode_of(element)] in step.region
    child, flow = np.array(growing.sub if clones_sub else growing.prime), np.array(growing.flow)
    others = np.flatnonzero((child == child[element]) & (flow > 1e-9))
    others = others[others != element]
    for other in others[np.argsort(-flow[others], kind="stable")][:_MAX_PARENTS].tolist():
        wider = _best_step(growing, [*step.parents, other], clones)
        if wider.ratio > step.ratio:
            step = wider
    return step
