"""The other cells of rows, given cells that came before them, as those of an earlier row do.

A `Posterior` would ask how likely the model is to have drawn the given values, which takes
particles. Here they are simply fixed. Their bins and the rules select the other bins, and the steps
go on from there. That is a distribution for each row, which one pass draws from or scores.
"""

import numpy as np

from skpsdd.structure.network.bins import RELUCTANCE
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import Regions
from skpsdd.tables.domain.rules.atoms import violations
from skpsdd.tables.inference.conditional import ANYTHING
from skpsdd.tables.inference.drawing import draw_values
from skpsdd.tables.inference.masking import masked
from skpsdd.tables.inference.model import Model
from skpsdd.tables.inference.scores import log_masses, log_mean_weights
from skpsdd.tables.inference.weighing import write_weights

_N_CANDIDATES = 32  # Rows of bins, among which the reweighting chooses.
_N_DRAWS = (16, 192)  # For a mean weight. Every row needs one, so they are fewer than for a hole.
_N_TRIES = 12  # For a row whose values break a tie, or cannot be masked.


def next_rows(
    model: Model, given: Observed, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Masked values for the holes of `given`; and whether any were found for each row."""
    domain = model.domain
    values = given.values.copy()
    done = np.zeros(len(values), np.bool_)
    for block in domain.layout.batches(np.arange(len(values))):
        regions = Regions.of_rows(domain, given.take(block))
        left = np.flatnonzero(regions.narrow())
        weights = regions.drawing_weights()
        # What follows from the given cells is no more secret than they are.
        is_given = ~domain.visible(regions.known().holes)
        for _ in range(_N_TRIES):
            if not len(left):
                break
            codes = model.reweighted(weights[left], _N_CANDIDATES, rng).codes
            drawn, valid = draw_values(regions, left, codes, domain.ties.steps, RELUCTANCE, rng)
            valid &= ~violations(domain.rules, drawn).any(axis=1)
            if len(rows := left[valid]):
                values[block[rows]], done[block[rows]] = masked(
                    domain, domain.visible(drawn[valid]), is_given[rows], ANYTHING, rng
                )
            left = left[~done[block[left]]]
    return values, done


def log_transitions(model: Model, rows: Observed, is_given: np.ndarray) -> np.ndarray:
    """As `log_masses` of valid rows, given their cells in the flagged columns."""
    domain = model.domain
    context = rows.without(~is_given)
    scores = np.empty(len(rows.values))
    has_holes = rows.has_holes_in([j for j in domain.ties.columns if j < len(is_given)])
    for block in domain.layout.batches(~has_holes):
        scores[block] = _of_tied_values(model, rows.take(block), context.take(block))
    if has_holes.any():  # Only the joint distribution tells what a hole in the context may be.
        whole, part = (log_masses(model, each.take(has_holes))[0] for each in (rows, context))
        scores[has_holes] = whole - part
    return scores


def _of_tied_values(model: Model, rows: Observed, context: Observed) -> np.ndarray:
    domain = model.domain
    ties = domain.ties
    regions = Regions.of_rows(domain, context, to_fill=False)
    regions.narrow()
    before = regions.weights()
    rows = domain.extended(rows)
    after = np.abs(domain.layout.cells(domain.codes(*rows))).astype(np.float64)
    box = regions.box(np.arange(len(regions)))
    box.off_grid[:] = Regions.of_rows(domain, rows).off_grid
    leeway = ties.tuning.leeway
    scores = write_weights(domain, after, rows.values, ties.steps, ties.columns, leeway, box)[0]
    for place in sorted(set(range(len(domain.schema.columns))) - set(ties.columns)):
        is_new = context.holes[:, place] & ~np.isnan(rows.values[:, place])
        scores[is_new] += domain.bins[place].log_mass(rows.values[is_new, place])
    for weights, sign in ((before * after, 1), (before, -1)):
        logs = model.log_mass(weights)
        if model.reweighting:
            logs[logs > -np.inf] += log_mean_weights(model, weights[logs > -np.inf], _N_DRAWS)
        scores += np.where(logs > -np.inf, sign * logs, -np.inf)
    return scores
