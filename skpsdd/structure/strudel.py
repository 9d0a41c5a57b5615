"""Strudel (Dang, Vergari and Van den Broeck, 2020): splits by edge flow and mutual information."""

from collections.abc import Iterator

import numpy as np

from skpsdd.circuit.vtree import spans
from skpsdd.data.rows import Rows
from skpsdd.parameters import em
from skpsdd.parameters.counts import Counted
from skpsdd.parameters.joint import JointEM, Member
from skpsdd.parameters.smoothing import WEAK
from skpsdd.parameters.teams import Team
from skpsdd.structure.bisection import cluster_labels
from skpsdd.structure.dependence import mutual_information
from skpsdd.structure.growing import GrowingCircuit

_MAX_EM_STEPS = 100


def splits(growing: GrowingCircuit, depth: int) -> Iterator[None]:
    """Split the element of most flow (eFlow) on its column of most mutual information (vMI).

    Nodes down to `depth` levels below the element are copied for each value of the column.
    """
    order, (first, size) = growing.vtree.order, spans(growing.vtree)
    is_open = np.zeros(0, np.bool_)
    while True:
        is_open = np.r_[is_open, np.array(growing.sub[len(is_open) :]) != growing.unit]
        element = int(np.argmax(np.where(is_open, growing.flow, -1.0)))
        if not is_open[element] or growing.flow[element] <= 0:
            return
        is_open[element] = False
        vnode, rows = growing.vnode_of(element), growing.rows_through(element)
        scope = order[first[vnode] : first[vnode] + size[vnode]]
        cells = growing.cells[rows][:, scope]
        varies = cells.any(axis=0) & ~cells.all(axis=0)
        if varies.sum() > 1:
            flow = Rows.from_cells(cells[:, varies], growing.weights[rows])
            column = scope[varies][mutual_information(flow, 0.0).sum(axis=1).argmax()]
            growing.split(element, int(column), growing.under(vnode, depth))
            yield


def shared_mixture(
    counted: Counted,
    fold: tuple[Rows, Rows],
    n_components: int,
    alpha: float | None,
    tol: float,
    rng: np.random.Generator,
) -> tuple[em.Fit, float]:
    """Components with the structure of `counted`, by EM from a clustering; and their alpha."""
    # Both sides of the fold are clustered together, so that alpha can be judged from the start.
    clusters = np.eye(n_components)[:, cluster_labels(Rows.concatenate(fold), n_components, rng)]
    training, held = map(em.Division, fold, np.hsplit(clusters, [len(fold[0])]))
    centre = np.full(fold[0].n_features, 0.5)  # Unused, since the prior is fixed.
    start = counted.estimate(WEAK)
    members = [Member(0, place, start, counted.prior, centre) for place in range(n_components)]
    team = Team(training, held, centre, centre[None])
    return JointEM(alpha, WEAK).fit([team], members, centre, range(_MAX_EM_STEPS), tol)[:2]
