"""Scores, draws, probabilities and expectations under a circuit over a table's bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from skpsdd.base.warning import warn
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.exceptions import EstimateWarning
from skpsdd.logic.language.syntax import Node
from skpsdd.structure.network.bins import as_literals
from skpsdd.tables.queries.boxes import MAX_BOXES, boxes
from skpsdd.tables.queries.drawing import draw
from skpsdd.tables.rows.regions import Regions
from skpsdd.tables.rules.atoms import TRUE, Empty, Formula, Tie, is_tie, leaf, top_conjuncts
from skpsdd.tables.rules.expressions import columns_of, evaluate, linear_in_columns
from skpsdd.tables.rules.reading import joined
from skpsdd.tables.space import Space
from skpsdd.tables.ties.narrowing import Group

N_DRAWS = 20_000  # For what is not exact. The standard error of a probability is 0.0035 at most.
_N_GIVEN = 5_000  # The fewest draws that must obey `given`; a rarer one gets draws of its own.
_N_TRIAL = 20_000  # Draws after which a share below _LEAST_SHARE of valid ones is given up.
_LEAST_SHARE = 1e-3
_N_FIRST = 1_000  # So many, each after dozens of tries at the ties, must have one that is valid.
# The log-width of a single value that has no probability. It cancels where that value is given.
_LOG_INFINITESIMAL = -1000.0
ANYTHING = Formula(Node("constant", value=True), "true")


@dataclass
class Model:
    space: Space
    mixture: Mixture

    def scores(self, values: np.ndarray) -> np.ndarray:
        """The log-density of each row's observed cells, whatever the ties say."""
        layout, codes = self.space.layout, self.space.codes(values)
        scores = np.empty(len(values))
        for block in layout.blocks(len(values)):
            scores[block] = log_likelihood(self.mixture, layout.cells(codes[block]))
        for bins, cells in zip(self.space.bins, values.T, strict=True):
            scores[~np.isnan(cells)] += bins.log_density(cells[~np.isnan(cells)])
        return scores

    def sample(self, n: int, given: Formula, rng: np.random.Generator) -> np.ndarray:
        """`n` valid rows at which `given` is true."""
        regions = boxes(self.space, given)
        regions = Regions.everything(self.space, 1) if regions is None else regions
        values = self._sample(n, given, regions, self.space.groups, rng)
        # A tie that too few rows happen to obey, such as an equation, is solved like a rule.
        extra = [part.value for part in top_conjuncts(given.tree) if is_tie(part)]
        if values is None and extra:
            values = self._sample(n, given, regions, self.space.groups_with(extra), rng)
        if values is None:
            ties = [rule.text for rule in self.space.rules if _has_tie(rule)]
            parts = ties if given is ANYTHING else [*ties, f"given: {given.text}"]
            raise ValueError(
                f"Fewer than 1 in {1 / _LEAST_SHARE:,.0f} draws obey all of these, so they are "
                "impossible, or too rare to be found by redrawing:\n  " + "\n  ".join(parts)
            )
        return values

    def _sample(
        self,
        n: int,
        given: Formula,
        regions: Regions,
        groups: Sequence[Group],
        rng: np.random.Generator,
    ) -> np.ndarray | None:
        of_points, regions = _point_masses(regions), regions.take(slice(None))
        possible = regions.narrow(groups)
        regions, of_points = regions.take(possible), of_points[possible]
        scores = self._log_masses(regions.drawing_weights()) + of_points
        if not (scores > -np.inf).any():
            raise _impossible(given)
        chances, largest = softmax(scores), self.space.layout.blocks(_N_TRIAL)[0].stop
        parts, n_found, n_valid, n_drawn = [], 0, 0, 0
        while n_found < n:
            is_rare = n_drawn >= _N_TRIAL and n_found < _LEAST_SHARE * n_drawn
            if is_rare or (n_drawn >= _N_FIRST and not n_valid):
                return None
            size = int(np.ceil((n - n_found) * (n_drawn + 1) / (n_found + 1)))
            size = min(size, largest if n_valid else _N_FIRST)
            repeats = rng.multinomial(size, chances)
            values, valid = draw(
                self.mixture, regions.take(repeats > 0), repeats[repeats > 0], rng, groups
            )
            parts.append(rng.permutation(values[valid & (given.truth(values) == TRUE)]))
            n_found, n_drawn = n_found + len(parts[-1]), n_drawn + size
            n_valid += int(valid.sum())
        return np.concatenate(parts)[:n]

    def probability(self, event: Formula, given: Formula) -> float:
        both = joined([event, given])
        if self._is_exact(both) and (part := self._exact(both)) and (whole := self._exact(given)):
            total = logsumexp(whole[1]) if len(whole[1]) else -np.inf
            if total == -np.inf:
                raise _impossible(given)
            return min(float(np.exp(part[1] - total).sum()), 1.0)
        return float(np.mean(event.truth(self._draws_given(given)) == TRUE))

    def expectation(self, expression: Node, given: Formula) -> float:
        """The mean over the rows in which no cell of `expression` is empty."""
        places = columns_of(expression)
        filled = Node("and", tuple(Node("not", (leaf(Empty(place)),)) for place in places))
        names = ", ".join(self.space.schema.names[place] for place in places)
        given = joined([given, Formula(filled, f"a value in {names}")])
        form = linear_in_columns(expression)
        if form is None or not self._is_exact(given) or not (exact := self._exact(given)):
            results = evaluate(expression, self._draws_given(given))
            if not np.isfinite(results).all():
                raise expression.error("This has no finite value in some rows. Use given.")
            return float(results.mean())
        regions, scores = exact[0].take(exact[1] > -np.inf), exact[1][exact[1] > -np.inf]
        if not len(regions):
            raise _impossible(given)
        parts = softmax(scores) @ (
            marginals(self.mixture, as_literals(regions.weights())) * regions.means()
        )
        means = np.bincount(self.space.layout.owner, parts)
        return sum(float(c) * (1 if j is None else float(means[j])) for j, c in form.items())

    def _is_exact(self, event: Formula) -> bool:
        return not _has_tie(event) and self.space.inexact_columns.isdisjoint(event.columns)

    def _exact(self, event: Formula) -> tuple[Regions, np.ndarray] | None:
        """The regions that make up `event`, and the log-probability of each."""
        if (regions := boxes(self.space, event)) is None:
            warn(
                f"The event has more than {MAX_BOXES:,} cases, so it is estimated from draws.",
                EstimateWarning,
            )
            return None
        if self.space.groups:
            regions = regions.take(regions.take(slice(None)).narrow())
        return regions, self._log_masses(regions.weights()) + _point_masses(regions)

    def _log_masses(self, weights: np.ndarray) -> np.ndarray:
        return log_likelihood(self.mixture, as_literals(weights)) if len(weights) else np.zeros(0)

    @cached_property
    def _draws(self) -> np.ndarray:
        """Always the same, so that estimates are repeatable and agree with each other."""
        return self.sample(N_DRAWS, ANYTHING, np.random.default_rng(0))

    def _draws_given(self, given: Formula) -> np.ndarray:
        found = self._draws[given.truth(self._draws) == TRUE]
        is_enough = len(found) >= _N_GIVEN
        return found if is_enough else self.sample(_N_GIVEN, given, np.random.default_rng(0))


def _has_tie(formula: Formula) -> bool:
    return any(isinstance(atom, Tie) for atom in formula.atoms)


def _point_masses(regions: Regions) -> np.ndarray:
    """The log-probability, given their bins, of the single values that a region has."""
    total = np.zeros(len(regions))
    for place, histogram in enumerate(regions.space.bins):
        rows = np.flatnonzero(regions.low[:, place] == regions.high[:, place])
        values = regions.low[rows, place]
        mass = histogram.mass(histogram.codes(values), values, values)
        has_mass = (mass > 0) & (histogram.column.nearest(values) == values)
        of_density = histogram.log_density(values) + _LOG_INFINITESIMAL
        total[rows] += np.where(has_mass, np.log(np.maximum(mass, 1e-300)), of_density)
    return total


def _impossible(given: Formula) -> ValueError:
    text = given.text.removeprefix("true & ")
    return ValueError(
        f"given is impossible, and has probability 0: no row that obeys the rules has {text}."
    )
