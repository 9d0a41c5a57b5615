"""From valid rows to their bins, and to the statistics that all members share."""

from typing import NamedTuple

import numpy as np

from skpsdd.data.weights import Observations
from skpsdd.structure.network.growing import Problem
from skpsdd.structure.network.lookups import Lookup
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import Regions

_SWITCH_PSEUDO_COUNT = 0.1


class Counted(NamedTuple):
    domain: Domain
    problem: Problem
    codes: np.ndarray
    counts: np.ndarray  # The weight of the rows in each bin.
    guessed: np.ndarray  # For each column, the share of its cells that are to be completed.


def counted_bins(
    domain: Domain, rows: Observed, seen: Observations, keys: dict[int, int]
) -> Counted:
    """The arguments are those of a `Discovery`."""
    layout = domain.layout
    sizes = domain.layout.sizes
    codes = _deduced_codes(domain, rows, seen.weights > 0)
    by_column = [
        np.bincount(cells[cells >= 0], seen.weights[cells >= 0], size)
        for cells, size in zip(codes.T, sizes, strict=True)
    ]
    counts = np.concatenate(by_column)
    prior = counts + domain.by_bit([x.pseudo_counts for x in domain.bins], _SWITCH_PSEUDO_COUNT)
    prior /= np.bincount(layout.owner, prior)[layout.owner]
    centres = domain.by_bit([bins.centres for bins in domain.bins], np.nan)
    lookups = {
        j: Lookup.fit(key, codes[:, [key, j]], seen.weights, seen.repeats, (sizes[key], sizes[j]))
        for j, key in keys.items()
    }
    problem = domain.support.problem
    problem = problem._replace(prior=prior, centres=centres, lookups=lookups, outcomes={})
    guessed = 1 - np.array([each.sum() for each in by_column]) / seen.weights.sum()
    guessed[list(keys)] = 0  # A look-up learns from observed cells alone.
    return Counted(domain, problem, codes, counts, guessed)


def _deduced_codes(domain: Domain, rows: Observed, kept: np.ndarray) -> np.ndarray:
    """The bins of the rows, with those of holes that ties leave no choice in."""
    codes = domain.codes(*rows)
    ties = domain.ties
    for block in domain.layout.batches(kept & (codes[:, ties.columns] < 0).any(axis=1)):
        regions = Regions.of_rows(domain, rows.take(block))
        regions.narrow()
        for place in [*ties.columns, *ties.switches.values()]:
            bins = regions.allowed_bins(place)
            codes[block, place] = np.where(bins.sum(axis=1) == 1, bins.argmax(axis=1), -1)
    return codes
