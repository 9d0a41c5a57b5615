"""Draws from a table's distribution, given a formula."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from skpsdd.base.floats import TINY
from skpsdd.base.warning import warn
from skpsdd.data.cells import block_size
from skpsdd.exceptions import EstimateWarning
from skpsdd.logic.language.syntax import Node
from skpsdd.tables.domain.hidden import in_phases
from skpsdd.tables.domain.regions import Regions
from skpsdd.tables.domain.rules.atoms import TRUE, Formula, is_tie, leaf, top_conjuncts
from skpsdd.tables.domain.ties.narrowing import SWITCH_TRUTHS
from skpsdd.tables.inference.boxes import boxes
from skpsdd.tables.inference.model import Model
from skpsdd.tables.inference.posterior import Particles, Posterior
from skpsdd.tables.inference.weighing import effective_size, normalised

ANYTHING = Formula(Node("constant", value=True), "true")
_N_TRIAL = 20_000  # Draws after which a share below _LEAST_SHARE of valid ones is given up.
_LEAST_SHARE = 1e-3
_BYTES_OF_WEIGHTS = 16  # For each bin.
_MOST_TIMES = 12  # Valid particles for each effective one that is wanted, however unequal they are.
_LEAST_BATCH = 100
_N_COMPLETIONS = (
    16  # Of a particle, among which the reweighting chooses. They cost far less than it.
)
_N_PILOT = 500  # Effective particles whose weights set the bar for a sample.
_FEW_DRAWS = 100  # Effective ones, below which not even the standard error is to be trusted.
# A sample keeps a particle by its weight over a bar. Weights above the bar lose their excess: this
# share of the total, or more where fewer than _LEAST_KEPT of the particles would be kept.
_LOST, _MUCH_LOST, _LEAST_KEPT = 0.003, 0.05, 0.02
# The log-width of a single value that has no probability. It cancels where that value is given.
_LOG_INFINITESIMAL = -1000.0


class Draws(NamedTuple):
    """Valid rows with weights, and the rows that the ties rejected on the way."""

    values: np.ndarray
    log_weights: np.ndarray  # Their sum over `n_drawn` estimates the condition's probability.
    rejected: np.ndarray
    n_drawn: int

    @property
    def log_mass(self) -> float:
        return float(logsumexp(self.log_weights) - np.log(self.n_drawn))

    @property
    def mass_error(self) -> float:
        """The standard error of `log_mass`."""
        return float(np.sqrt(max(1 / effective_size(self.log_weights) - 1 / self.n_drawn, 0)))

    def given(self, formula: Formula) -> "Draws":
        kept, rejected = (formula.truth(rows) == TRUE for rows in (self.values, self.rejected))
        return Draws(
            self.values[kept], self.log_weights[kept], self.rejected[rejected], self.n_drawn
        )


class Conditional:
    """The regions that make up `given`, and the chance with which each is drawn from."""

    def __init__(self, model: Model, given: Formula, reluctant: bool) -> None:
        self.model = model
        self.domain = domain = model.domain
        self.given = given
        inner = Formula(in_phases(given.tree, domain.ties.phases, domain.columns), given.text)
        # A part that has a switch or a flag is one bin of the circuits, which needs no particles.
        known = {leaf(tie): switch for tie, switch in domain.ties.switches.items()}
        parts = top_conjuncts(inner.tree)
        columns = [known[part] for part in parts if part in known]
        for tree, flag in domain.ties.flags.items():
            if set(top_conjuncts(tree)) <= set(parts):
                columns.append(flag)
                known |= dict.fromkeys(top_conjuncts(tree), flag)
        parts = [part for part in parts if part not in known]
        regions = boxes(domain, Formula(Node("and", tuple(parts)), given.text))
        regions = Regions.everything(domain, 1) if regions is None else regions
        for column in columns:
            regions.allowed_bins(column)[:, SWITCH_TRUTHS != TRUE] = False
        ties = [part.value for part in parts if is_tie(part)]
        self.posterior = posterior = Posterior(model, regions, ties, reluctant)
        points = log_points(posterior.regions)
        if reluctant:  # A region beyond the range of training must yield to those within it.
            points = points + posterior.regions.log_reluctances()
        self._log_points = (points * ~posterior.weighed).sum(axis=1)
        # A guess will do here, but a region of no width must stay out if another has some.
        no_width = np.where(points < _LOG_INFINITESIMAL / 2, _LOG_INFINITESIMAL, 0)
        of_weighed = np.where(posterior.is_open[:, None], points, no_width) * posterior.weighed
        self._log_guesses = posterior.log_masses + self._log_points + of_weighed.sum(axis=1)
        self.is_possible = bool((self._log_guesses > -np.inf).any())
        equated = (
            domain.columns[j] for tie in posterior.extra if tie.op == "==" for j in tie.columns
        )
        self.has_no_width = bool(no_width.any()) or not all(column.scale for column in equated)
        self._log_heaviest = -np.log(model.reweighting.mean) if model.reweighting else 0.0
        self._log_light = 0.0 if given is ANYTHING else -np.inf
        # Without particles a draw takes a byte for each bin, and not some floats.
        n_bytes = domain.layout.n_bits // (_BYTES_OF_WEIGHTS if posterior.is_direct else 1)
        self._largest = block_size(n_bytes + 1)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """`n` rows."""
        if not self.is_possible:
            raise impossible(self.given)
        log_bar = self._log_bar(rng)
        parts = []
        n_found = 0
        n_drawn = 0
        while n_found < n:
            if n_drawn >= _N_TRIAL and n_found < _LEAST_SHARE * n_drawn:
                raise self._too_rare()
            size = min(int(np.ceil((n - n_found) * (n_drawn + 1) / (n_found + 1))), self._largest)
            parts.append(rng.permutation(self._batch(size, rng, log_bar).values))
            n_found = n_found + len(parts[-1])
            n_drawn = n_drawn + size
        return self.domain.visible(np.concatenate(parts)[:n])

    def draws(self, n: int) -> Draws:
        """Always the same rows, which are worth `n` without weights if that can be had."""
        if not self.is_possible:
            raise impossible(self.given)
        if (draws := self.try_draws(n)) is None:
            raise self._too_rare()
        if (size := effective_size(draws.log_weights)) < _FEW_DRAWS:
            self._warn(f"are worth only {size:.0f}")
        return draws

    def try_draws(self, n: int, rng: np.random.Generator | None = None) -> Draws | None:
        """None if too few are valid."""
        rng = rng or np.random.default_rng(0)
        parts = []
        n_drawn = 0
        log_weights = np.zeros(0)
        while len(log_weights) < _MOST_TIMES * n:
            size = effective_size(log_weights) if len(log_weights) else 0
            if size > n - 1:
                break
            if n_drawn >= _N_TRIAL and len(log_weights) < _LEAST_SHARE * n_drawn:
                return None
            wanted = int(np.ceil((n - size) * (n_drawn + 1) / (size + 1)))
            parts.append(self._batch(min(max(wanted, _LEAST_BATCH), self._largest), rng, None))
            log_weights = np.r_[log_weights, parts[-1].log_weights]
            n_drawn += parts[-1].n_drawn
        values, rejected = (np.concatenate([part[i] for part in parts]) for i in (0, 2))
        return Draws(values, log_weights, rejected, n_drawn)

    def _batch(self, size: int, rng: np.random.Generator, log_bar: float | None) -> Draws:
        """What `size` tries give. With a bar, they are thinned so that they need no weights."""
        posterior = self.posterior
        chances = softmax(self._log_guesses)
        repeats = rng.multinomial(size, chances)
        if posterior.is_direct:
            total = logsumexp(self._log_guesses)
            # Even for an estimate, a light row is not worth the time that its values take.
            bar = self._log_light if log_bar is None else log_bar - total
            (_, values, log_weights), valid = posterior.draw_directly(repeats, bar, rng)
            draws = Draws(values[valid], log_weights[valid] + total, values[~valid], size)
            return draws.given(self.given)
        rows = np.flatnonzero(repeats)
        origin, values, log_weights = posterior.draw(rows, repeats[rows], rng)
        log_weights = log_weights + self._log_points[origin] - np.log(chances[origin])
        # One that would be dropped with the greatest weight on rows need not be completed.
        least = -np.inf if log_bar is None else log_bar - self._log_heaviest
        particles = Particles(origin, values, log_weights).thinned(least, rng)
        particles = posterior.completed(particles, _N_COMPLETIONS, rng)
        if self.model.reweighting and log_bar is not None:
            particles = particles.thinned(log_bar, rng)
        particles = particles.take(particles.log_weights > -np.inf)
        return Draws(particles.values, particles.log_weights, values[:0], size).given(self.given)

    def _log_bar(self, rng: np.random.Generator) -> float:
        """The weight from which on a sample keeps every particle."""
        if self.posterior.is_direct and (self.given is ANYTHING or not self.model.reweighting):
            return float(logsumexp(self._log_guesses) + self._log_heaviest)
        if (pilot := self.try_draws(_N_PILOT, rng)) is None:
            raise self._too_rare()
        log_weights = np.sort(pilot.log_weights)
        weights = normalised(log_weights)
        kept = np.cumsum(weights) + weights * np.arange(len(weights))[::-1]  # With each as the bar.
        least_kept = min(
            max(_LEAST_KEPT * len(weights), 3 * _LEAST_SHARE * pilot.n_drawn), len(weights)
        )
        place = min(np.searchsorted(kept, 1 - _LOST), np.sum(kept >= least_kept * weights) - 1)
        if kept[place := max(place, 0)] < 1 - _MUCH_LOST:
            self._warn(f"miss {1 - kept[place]:.0%} of the probability")
        return float(log_weights[place])

    def _warn(self, fault: str) -> None:
        warn(
            f"The answer may be far off: its draws {fault}, for few of them fit all of these:\n  "
            + self._demands(),
            EstimateWarning,
        )

    def _too_rare(self) -> ValueError:
        return ValueError(
            f"Fewer than 1 in {1 / _LEAST_SHARE:,.0f} draws obey all of these, so they are "
            f"impossible, or too rare to be found by redrawing:\n  {self._demands()}"
        )

    def _demands(self) -> str:
        given = [] if self.given is ANYTHING else [f"given: {self.given.text}"]
        return "\n  ".join([*self.model.tied_rules, *given])


def log_points(regions: Regions) -> np.ndarray:
    """`Regions.log_points`, but next to nothing for a value that has only a density."""
    logs = regions.log_points()
    for place, bins in enumerate(regions.domain.bins):
        rows = np.flatnonzero(regions.low[:, place] == regions.high[:, place])
        values = regions.low[rows, place]
        mass = bins.mass(bins.codes(values), values, values)
        has_mass = (mass > 0) & (bins.column.nearest(values) == values)
        of_density = logs[rows, place] + _LOG_INFINITESIMAL
        logs[rows, place] = np.where(has_mass, np.log(np.maximum(mass, TINY)), of_density)
    return logs


def impossible(given: Formula) -> ValueError:
    text = given.text.removeprefix("true & ")
    return ValueError(
        f"given is impossible, and has probability 0: no row that obeys the rules has {text}."
    )
