"""The log-probability of the observed cells of rows."""

import numpy as np
from scipy.special import logsumexp

from skpsdd.base.noise import CommonNoise
from skpsdd.base.warning import warn
from skpsdd.base.wording import counted
from skpsdd.exceptions import EstimateWarning
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import Regions
from skpsdd.tables.inference.model import Model
from skpsdd.tables.inference.posterior import Posterior
from skpsdd.tables.inference.weighing import (
    FEW_PARTICLES,
    effective_size,
    normalised,
    write_weights,
)

_N_PROBES, _MOST_PROBES = 2_000, 40_000  # Draws for the share that is valid.
_SHARE_ERROR = 0.003  # The relative standard error of that share, at which they stop.
_FEW_VALID = 0.5  # Below this share, rejection shapes the distribution as much as the rows do.
_N_DRAWS = (16, 512)  # For the mean weight of a row's bins: at first, and where those disagree.
_N_RESAMPLED = 8  # Particles of a row, over which that is averaged.
_SCORE_ERROR = 0.04  # The standard error, in nats, at which a row has enough particles.


def log_densities(model: Model, rows: Observed, numbers: np.ndarray) -> np.ndarray:
    """Of valid rows. A warning knows them by their `numbers`."""
    domain = model.domain
    scores, is_rough = log_masses(model, rows)
    if is_rough.any():
        warn(
            f"The scores of {counted(is_rough.sum(), 'row')}, such as row {numbers[is_rough][0]}, "
            "are rough: few draws of the missing cells fit the other cells and the rules.",
            EstimateWarning,
        )
    # Every cell counts as one step wide, even an empty one, so that units do not change which
    # row scores lower. What a rule computes from the other cells has no width of its own.
    is_known = ~domain.extended(rows).holes
    has_width = is_known.copy()
    for column, tie in domain.ties.solved.items():
        follows = is_known[:, [j for j in tie.columns if j != column]].all(axis=1)
        has_width[:, column] &= ~follows
        is_known[:, column] |= follows
    widths = np.log([bins.step for bins in domain.bins[: len(domain.schema.columns)]])
    return scores - domain.visible(has_width) @ widths


def log_masses(
    model: Model, rows: Observed, error: float = _SCORE_ERROR
) -> tuple[np.ndarray, np.ndarray]:
    """The log-probability of one step around each observed cell; and which rows' is rough."""
    domain = model.domain
    rows = model.domain.extended(rows)
    has_holes = rows.has_holes_in([*domain.ties.columns, *domain.added.columns])
    scores = np.empty(len(has_holes))
    is_rough = np.zeros_like(has_holes)
    for block in domain.layout.batches(~has_holes):
        scores[block] = _of_tied_values(model, rows.take(block))
    for block in domain.layout.batches(has_holes):
        scores[block], is_rough[block] = _of_tied_holes(model, rows.take(block), error)
    return scores - np.log(model.valid_share), is_rough


def _of_tied_values(model: Model, rows: Observed) -> np.ndarray:
    """Rows whose tied cells are all known need no narrowing and no particles, but one pass."""
    domain = model.domain
    ties = model.domain.ties
    values = rows.values
    codes = domain.codes(*rows)
    scores = np.zeros(len(codes))
    weights = np.abs(domain.layout.cells(codes))
    if ties.steps:
        weights = weights.astype(np.float64)
        scores += write_weights(
            domain, weights, values, ties.steps, ties.columns, ties.tuning.leeway
        )[0]
        scores += model.log_mass(weights)
    else:
        scores += model.log_mass_of_codes(codes)
    if model.reweighting:
        is_fixed = np.add.reduceat(weights > 0, domain.layout.start[:-1], 1, np.int64) == 1
        is_fixed = np.asarray(is_fixed[:, model.reweighting.matters(domain.layout)].all(axis=1))
        scores[is_fixed] += model.log_weights(codes[is_fixed].clip(0))
        is_open = ~is_fixed & (scores > -np.inf)
        scores[is_open] += log_mean_weights(model, weights[is_open])
    for place in sorted(set(range(domain.n_columns)) - set(ties.columns)):
        filled = ~np.isnan(values[:, place])
        scores[filled] += domain.bins[place].log_mass(values[filled, place])
    return scores


def log_mean_weights(
    model: Model, weights: np.ndarray, n_draws: tuple[int, int] = _N_DRAWS
) -> np.ndarray:
    """What the reweighting adds to the log-probability of each row of evidence."""
    result, rows = np.zeros(len(weights)), np.arange(len(weights))
    for n in n_draws:
        _, result[rows], errors = model.reweighted(weights[rows], n, CommonNoise(n))
        rows = rows[errors > _SCORE_ERROR]
    return result


def _of_tied_holes(model: Model, rows: Observed, error: float) -> tuple[np.ndarray, np.ndarray]:
    regions = Regions.of_rows(model.domain, rows, to_fill=False)
    posterior = Posterior(
        model, regions, sums_out=model.valid_share == 1 and not model.domain.later
    )
    found = posterior.log_masses.copy()
    sizes = np.full(len(posterior), np.inf)

    def are_enough(log_weights: np.ndarray) -> np.ndarray:
        size = effective_size(log_weights)
        return (size > 0) & (1 - size / log_weights.shape[1] <= error**2 * size)

    is_open = np.flatnonzero(posterior.is_open)
    for some, particles in posterior.rounds(is_open, are_enough, roughly=error > _SCORE_ERROR):
        log_weights = particles.log_weights.reshape(len(some), -1)
        sizes[some] = effective_size(log_weights)
        log_n = np.log(log_weights.shape[1])
        # A row that no particle fits may yet be possible, and gets less than one would give.
        totals = np.where(sizes[some] > 0, logsumexp(log_weights, axis=1), found[some] - log_n)
        found[some] = totals - log_n
        if model.reweighting and (fits := sizes[some] > 0).any():
            quantiles = (np.arange(_N_RESAMPLED)[None] + 0.5) / _N_RESAMPLED
            particles = particles.take(np.repeat(fits, log_weights.shape[1]))
            particles = particles.resampled(normalised(log_weights[fits]), quantiles)
            n = _N_DRAWS[-1] // _N_RESAMPLED
            logs = model.reweighted(
                posterior.model_weights(particles), n, CommonNoise(n * _N_RESAMPLED)
            ).log_means
            found[some[fits]] += np.log(np.exp(logs).reshape(-1, _N_RESAMPLED).mean(axis=1))
    if model.reweighting:
        is_known = ~posterior.is_open & (found > -np.inf)
        found[is_known] += log_mean_weights(model, posterior.weights[is_known])
    scores = np.full(len(regions), -np.inf)
    is_rough = np.zeros(len(regions), np.bool_)
    points = posterior.regions.log_points() * ~posterior.weighed
    scores[posterior.possible] = found + points.sum(axis=1)
    is_rough[posterior.possible] = sizes < FEW_PARTICLES
    return scores, is_rough


def valid_share(model: Model) -> float:
    """The share of draws that obey the ties, with a warning if it is small."""
    if not model.domain.ties.steps:
        return 1.0
    posterior = Posterior(model, Regions.everything(model.domain, 1))
    log_bar = -np.log(model.reweighting.mean) if model.reweighting else 0.0
    rng = np.random.default_rng(0)
    n_valid = n_drawn = 0
    while n_drawn < _MOST_PROBES:
        is_valid = posterior.draw_directly(
            np.array([round(_N_PROBES * np.exp(log_bar))]), log_bar, rng
        )[1]
        n_valid += int(is_valid.sum())
        n_drawn += len(is_valid)
        if n_drawn - n_valid < _SHARE_ERROR**2 * n_valid * n_drawn:
            break
    if n_valid < _FEW_VALID * n_drawn:
        warn(
            f"Only {n_valid / n_drawn:.2%} of the model's draws obey these rules, and the rest "
            "are rejected. That favours the values at which they are easily met:\n  "
            + "\n  ".join(model.tied_rules),
            EstimateWarning,
        )
    return max(n_valid, 0.5) / n_drawn
