"""Repairing rows: choosing the cells to change by cost and by likelihood, and filling them."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from skpsdd.base.floats import TINY
from skpsdd.logic.localization import EQUAL_COSTS, RowFailure, cheapest_changes
from skpsdd.tables.cleaning.errors import FIRST_RATES, SLIPS, SWAP, slipped_from
from skpsdd.tables.cleaning.programming import programmed_changes
from skpsdd.tables.domain.columns.numbers import Numbers
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import Regions, are_possible
from skpsdd.tables.domain.rules.atoms import FALSE, Formula, top_conjuncts, violations
from skpsdd.tables.domain.validity import broken_rows, settle_blanks
from skpsdd.tables.inference.beliefs import Filled
from skpsdd.tables.inference.model import Model
from skpsdd.tables.inference.scores import log_masses

MAX_FAILURES = 20  # Sets of cells that seemed enough for a row, and for which no values were found.
_SCORE_ERROR = 0.3  # In nats. The scores of equally cheap sets seldom lie closer.


class Repair:
    """Makes `rows` valid and fills their holes, by changing the cells that cost least.

    Among equally cheap changes it takes the likeliest, if cells go wrong as `errors` says.
    """

    def __init__(
        self, model: Model, rows: Observed, costs: np.ndarray, fill: Callable[[Observed], Filled]
    ) -> None:
        self.model = model
        self.domain = model.domain
        self.rows = rows
        self.costs = costs
        self.fill = fill
        self.changing = np.zeros_like(rows.holes)  # The observed cells that get new values.
        self.result = Filled(rows.values.copy(), *np.zeros((2, len(rows.values)), np.bool_))

    def run(self, keeps_failures: bool) -> Filled:
        """A row that fails is an error, unless `keeps_failures`."""
        done = self.result.done
        for rows in self._choices(keeps_failures):
            for field, found in zip(self.result, self.fill(self._opened(rows)), strict=True):
                field[rows] = found
        if not done.all() and not keeps_failures:
            raise RowFailure(
                int(done.argmin()),
                f"could not be repaired: no valid values were found for its {MAX_FAILURES} "
                "cheapest sets of cells. Make its doubtful cells missing, or drop the row.",
            )
        rows, mended = self._likelier_slips(np.flatnonzero(done & self.changing.any(axis=1)))
        filled = self.fill(mended)
        rows = rows[filled.done]
        values = mended.values[filled.done]
        for field, found in zip(self.result, filled, strict=True):
            field[rows] = found[filled.done]
        self.changing[rows] = (values != self.rows.values[rows]) & ~np.isnan(values)
        return self.result

    def _choices(self, keeps_failures: bool) -> Iterator[np.ndarray]:
        """Choose what is `changing` in rows that are not yet done, and yield those to be filled."""
        domain = self.domain
        done = self.result.done
        changing = self.changing
        changeable = np.isin(range(len(self.costs)), domain.ruled_columns) & ~self.rows.holes
        yield np.flatnonzero(~violations(domain.rules, *self.rows).any(axis=1))

        rows = np.flatnonzero(~done)
        changes, solved = programmed_changes(
            domain, self.rows.take(rows), changeable[rows], self.costs
        )
        changing[rows[solved]] = changes[solved]
        yield rows[solved]

        conflicts = self._broken_parts()
        failed = np.zeros_like(done)
        for _ in range(MAX_FAILURES):
            if not len(rows := np.flatnonzero(~done & ~failed)):
                break
            oracles = self._is_possible, self._log_chance_of_swaps
            changing[rows], failed[rows] = cheapest_changes(
                rows, changeable[rows], self.costs, *oracles, keeps_failures, conflicts
            )
            yield (rows := rows[~failed[rows]])
            for row in rows[~done[rows]].tolist():
                conflicts[row].append(~changing[row])  # Some other cell must change too.

    def _broken_parts(self) -> dict[int, list[np.ndarray]]:
        """The cells of a broken rule are a conflict, which saves most rows the search for one."""
        conflicts = defaultdict(list)
        for tree in (part for rule in self.domain.rules for part in top_conjuncts(rule.tree)):
            part = Formula(tree, "")
            cells = np.isin(range(len(self.costs)), part.columns)
            for row in np.flatnonzero(part.truth(*self.rows) == FALSE).tolist():
                conflicts[row].append(cells)
        return conflicts

    def _opened(self, rows: np.ndarray) -> Observed:
        """The rows with holes in the cells that change, which may alter what their blanks mean."""
        chosen = self.rows.take(rows)
        changing = self.changing[rows]
        if self.domain.empty_by_rules:
            chosen = settle_blanks(
                self.domain, self.domain.schema.observed(chosen.values), changing
            )
        return chosen.without(changing)

    def _is_possible(self, rows: np.ndarray, changed: np.ndarray) -> np.ndarray:
        return are_possible(self.domain, self.rows.take(rows).without(changed))

    def _log_chance_of_swaps(self, rows: np.ndarray, changed: np.ndarray) -> np.ndarray:
        """log p(the other cells) + log p(each changed cell), which came from another row."""
        domain = self.domain
        chosen = self.rows.take(rows)
        chances = self.model.chances(np.ones((1, domain.layout.n_bits)))[0]
        bits = domain.layout.start[:-1] + domain.codes(*chosen)
        logs = domain.visible(np.log(np.maximum(chances, TINY))[bits])
        for place, cells in enumerate(chosen.values.T):
            logs[~np.isnan(cells), place] += domain.bins[place].log_mass(cells[~np.isnan(cells)])
        others = log_masses(self.model, chosen.without(changed), _SCORE_ERROR)[0]
        return others + (logs * changed).sum(axis=1)

    def _likelier_slips(self, rows: np.ndarray) -> tuple[np.ndarray, Observed]:
        """Those of `rows` that a power of ten in one cell mends better; and them mended."""
        numbers = [
            j for j in self.domain.ruled_columns if isinstance(self.domain.columns[j], Numbers)
        ]
        if not numbers:
            return rows[:0], self.rows.take(rows[:0])
        origin, values, odds = map(
            np.concatenate, zip(*(self._slips(rows, j) for j in numbers), strict=True)
        )
        mended = Observed(values, self.rows.holes[origin])
        is_valid = ~broken_rows(self.domain, mended)
        origin = origin[is_valid]
        mended = mended.take(is_valid)
        scores = log_masses(self.model, mended, _SCORE_ERROR)[0] + odds[is_valid]
        order = np.lexsort([-scores, origin])
        best = order[np.unique(origin[order], return_index=True)[1]]
        best = best[
            scores[best] > self._log_chance_of_swaps(origin[best], self.changing[origin[best]])
        ]
        return origin[best], mended.take(best)

    def _slips(self, rows: np.ndarray, place: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each slip that one column may have: its row, that row mended, and the log-odds."""
        budgets = np.where(self.changing[rows], self.costs, 0).sum(axis=1)
        is_cheap = self.costs[place] <= budgets * (1 + EQUAL_COSTS)
        rows = rows[is_cheap & (np.abs(self.rows.values[rows, place]) > 0)]
        chosen = self.rows.take(rows)
        bins = self.domain.bins[place]
        regions = Regions.of_rows(self.domain, chosen.without(np.arange(len(self.costs)) == place))
        is_possible = regions.narrow()
        ends = regions.low[:, place], regions.high[:, place]
        sources, logs = slipped_from(bins, chosen.values[:, place], *ends)
        logs += np.log(FIRST_RATES[SLIPS] / FIRST_RATES[SWAP])
        at, factor = np.nonzero(is_possible[:, None] & (logs > -np.inf))
        mended = chosen.values[at]
        mended[:, place] = sources[at, factor]
        return rows[at], mended, logs[at, factor] - bins.log_mass(mended[:, place])
