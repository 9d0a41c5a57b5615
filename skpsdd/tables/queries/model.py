"""A table's distribution, and its scores.

Bins come from the circuits, and values from the bins, by `Steps` where they are tied. The few rows
that still break a tie are rejected. Scores, draws and conditions all follow from that.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import logsumexp

from skpsdd.base.warning import warn
from skpsdd.base.wording import counted
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.weighted import Mixture
from skpsdd.exceptions import EstimateWarning
from skpsdd.structure.network.bins import as_literals
from skpsdd.tables.queries.weighing import Evidence, effective_size, write_weights
from skpsdd.tables.rows.regions import Regions
from skpsdd.tables.rules.atoms import Tie
from skpsdd.tables.space import Space

_N_PROBES, _MOST_PROBES = 2_000, 40_000  # Draws for the share that is valid.
_SHARE_ERROR = 0.003  # The relative standard error of that share, at which they stop.
_FEW_VALID = 0.5  # Below this share, rejection shapes the distribution as much as the rows do.
_SCORE_ERROR = 0.04  # The standard error, in nats, at which a row has enough particles.
FEW_PARTICLES = 8  # Effective ones, below which an estimate is not to be trusted.


@dataclass
class Model:
    space: Space
    mixture: Mixture
    valid_share: float  # Of the draws, before rejection.
    cache: dict[Any, Any] = field(default_factory=dict)

    def scores(self, values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The log-density of each valid row's observed cells. Warnings use the rows' `numbers`."""
        space, (scores, is_weak) = self.space, self.log_masses(values)
        if is_weak.any():
            warn(
                f"The scores of {counted(is_weak.sum(), 'row')}, such as row "
                f"{numbers[is_weak][0]}, are rough: few draws of the missing cells fit the other "
                "cells and the rules.",
                EstimateWarning,
            )
        # Every cell counts as one step wide, even an empty one, so that units do not change which
        # row scores lower. What a rule computes from the other cells has no width of its own.
        is_known = ~space.unobserved(space.extended(values))
        has_width = is_known.copy()
        for column, tie in space.solved.items():
            follows = is_known[:, [j for j in tie.columns if j != column]].all(axis=1)
            has_width[:, column] &= ~follows
            is_known[:, column] |= follows
        widths = np.log([bins.step for bins in space.bins[: values.shape[1]]])
        return scores - space.visible(has_width) @ widths

    def log_masses(
        self, values: np.ndarray, error: float = _SCORE_ERROR
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log-probability of one step around each observed cell; and which rows' is rough."""
        space, values = self.space, self.space.extended(values)
        scores, is_weak = np.empty(len(values)), np.zeros(len(values), np.bool_)
        has_holes = space.unobserved(values)[:, space.tied_columns].any(axis=1)
        complete, incomplete = np.flatnonzero(~has_holes), np.flatnonzero(has_holes)
        for rows in (complete[block] for block in space.layout.blocks(len(complete))):
            scores[rows] = self._of_tied_values(values[rows])
        for rows in (incomplete[block] for block in space.layout.blocks(len(incomplete))):
            scores[rows], is_weak[rows] = self._of_tied_holes(values[rows], error)
        return scores - np.log(self.valid_share), is_weak

    def _of_tied_values(self, values: np.ndarray) -> np.ndarray:
        """`log_masses` of rows whose tied cells are all known."""
        space, cells = self.space, self.space.layout.cells(self.space.codes(values))
        if space.steps:
            weights, tied = np.abs(cells).astype(np.float64), space.tied_columns
            scores = write_weights(space, weights, values, space.steps, tied, space.leeway)[0]
            scores += log_likelihood(self.mixture, as_literals(weights))
        else:
            scores = log_likelihood(self.mixture, cells)
        for place in sorted(set(range(space.n_columns)) - set(space.tied_columns)):
            filled = ~np.isnan(values[:, place])
            scores[filled] += space.bins[place].log_mass(values[filled, place])
        return scores

    def _of_tied_holes(self, values: np.ndarray, error: float) -> tuple[np.ndarray, np.ndarray]:
        """`log_masses` of other rows."""
        regions = Regions.of_rows(self.space, values, to_fill=False)
        evidence = Evidence(self.mixture, regions, sums_out=self.valid_share == 1)
        found, sizes = evidence.log_masses.copy(), np.full(len(evidence), np.inf)

        def are_enough(log_weights: np.ndarray) -> np.ndarray:
            size = effective_size(log_weights)
            return (size > 0) & (1 - size / log_weights.shape[1] <= error**2 * size)

        is_open, roughly = np.flatnonzero(evidence.is_open), error > _SCORE_ERROR
        for rows, particles in evidence.rounds(is_open, are_enough, roughly=roughly):
            log_weights = particles.log_weights.reshape(len(rows), -1)
            sizes[rows], n = effective_size(log_weights), log_weights.shape[1]
            # A row that no particle fits may yet be possible, and gets less than one would give.
            total = np.where(
                sizes[rows] > 0, logsumexp(log_weights, axis=1), found[rows] - np.log(n)
            )
            found[rows] = total - np.log(n)
        scores, is_weak = np.full(len(values), -np.inf), np.zeros(len(values), np.bool_)
        points = evidence.regions.log_points() * ~evidence.weighed
        scores[evidence.possible] = found + points.sum(axis=1)
        is_weak[evidence.possible] = sizes < FEW_PARTICLES
        return scores, is_weak


def valid_share(space: Space, mixture: Mixture) -> float:
    """The share of draws that obey the ties, with a warning if it is small."""
    if not space.steps:
        return 1.0
    evidence, rng = Evidence(mixture, Regions.everything(space, 1)), np.random.default_rng(0)
    n_valid = n_drawn = 0
    while n_drawn < _MOST_PROBES:
        n_valid += int(evidence.draw_directly(np.array([_N_PROBES]), rng)[1].sum())
        n_drawn += _N_PROBES
        if n_drawn - n_valid < _SHARE_ERROR**2 * n_valid * n_drawn:
            break
    if n_valid < _FEW_VALID * n_drawn:
        warn(
            f"Only {n_valid / n_drawn:.2%} of the model's draws obey these rules, and the rest "
            "are rejected. That favours the values at which they are easily met:\n  "
            + "\n  ".join(tied_rules(space)),
            EstimateWarning,
        )
    return max(n_valid, 0.5) / n_drawn


def tied_rules(space: Space) -> list[str]:
    """The texts of the rules that have ties."""
    return [rule.text for rule in space.rules if any(isinstance(a, Tie) for a in rule.atoms)]
