"""Repairing rows: choosing the cells to change by cost and by likelihood, and filling them."""

from collections import defaultdict
from functools import partial

import numpy as np

from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import MISSING
from skpsdd.logic.rules import RuleSet
from skpsdd.tables.columns.base import UNANSWERED
from skpsdd.tables.columns.numbers import Numbers
from skpsdd.tables.queries.imputing import Filled, impute
from skpsdd.tables.queries.localization import RowFailure, cheapest_changes
from skpsdd.tables.queries.model import Model
from skpsdd.tables.queries.programming import programmed_changes
from skpsdd.tables.queries.slips import slipped_from
from skpsdd.tables.rows.regions import Regions
from skpsdd.tables.rows.validity import broken_rows, settle_blanks
from skpsdd.tables.rules.atoms import FALSE, Formula, top_conjuncts
from skpsdd.tables.space import violations

MAX_FAILURES = 20  # Sets of cells that seemed enough for a row, and for which no values were found.
_SLIP_ODDS = 0.02  # Of each power of ten, against a value from another row.
_SCORE_ERROR = 0.3  # In nats. The scores of equally cheap sets seldom lie closer.


def flips(
    rules: RuleSet,
    mixture: Mixture,
    costs: np.ndarray,
    cells: np.ndarray,
    first_row: int,
    keeps_failures: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """A flag on the bits that make each row valid most cheaply, and then most probable.

    The second result flags the rows that have none, which is an error unless `keeps_failures`.
    """

    def is_possible(rows: np.ndarray, is_open: np.ndarray) -> np.ndarray:
        return rules.allows(np.where(is_open, np.int8(MISSING), cells[rows - first_row]))

    def score(rows: np.ndarray, changed: np.ndarray) -> np.ndarray:
        # No cell of a cheapest set can keep its value, and a switch has only one other.
        return log_likelihood(mixture, cells[rows - first_row] ^ changed.view(np.int8))

    broken, result = np.flatnonzero(~rules.allows(cells)), np.zeros(cells.shape, np.bool_)
    changeable, failed = cells[broken] != MISSING, np.zeros(len(cells), np.bool_)
    result[broken], failed[broken] = cheapest_changes(
        broken + first_row, changeable, costs, is_possible, score, keeps_failures
    )
    return result, failed


def repair(
    model: Model,
    values: np.ndarray,
    costs: np.ndarray,
    strategy: str,
    rng: np.random.Generator,
    keeps_failures: bool,
) -> tuple[Filled, np.ndarray]:
    """Valid rows without holes, and a flag on the observed cells that were changed for that.

    A row that fails is an error, unless `keeps_failures`.
    """
    space, changing = model.space, np.zeros(values.shape, np.bool_)
    is_ruled = np.isin(np.arange(values.shape[1]), space.ruled_columns)
    changeable = is_ruled & ~space.unobserved(values)
    filled, done = values.copy(), np.asarray(~violations(space.rules, values).any(axis=1))
    is_rough, rows = np.zeros(len(values), np.bool_), np.flatnonzero(done)
    filled[rows], done[rows], is_rough[rows] = impute(
        model, values[rows], changing[rows], strategy, rng
    )
    oracles = partial(_is_possible, model, values), partial(_score, model, values)
    # The cells of a broken rule are a conflict, which saves most rows the search for one.
    conflicts: dict[int, list[np.ndarray]] = defaultdict(list)
    for part in (Formula(tree, "") for rule in space.rules for tree in top_conjuncts(rule.tree)):
        cells = np.isin(np.arange(values.shape[1]), part.columns)
        for row in np.flatnonzero(part.truth(values) == FALSE).tolist():
            conflicts[row].append(cells)
    rows = np.flatnonzero(~done)
    changes, solved = programmed_changes(space, values[rows], changeable[rows], costs)
    rows = rows[solved]
    changing[rows] = changes[solved]
    filled[rows], done[rows], is_rough[rows] = impute(
        model, settle_blanks(space, values[rows], changing[rows]), changing[rows], strategy, rng
    )
    failed = np.zeros(len(values), np.bool_)
    for _ in range(MAX_FAILURES):
        if not len(rows := np.flatnonzero(~done & ~failed)):
            break
        changing[rows], failed[rows] = cheapest_changes(
            rows, changeable[rows], costs, *oracles, keeps_failures, conflicts
        )
        rows = rows[~failed[rows]]
        settled = settle_blanks(space, values[rows], changing[rows])
        filled[rows], done[rows], is_rough[rows] = impute(
            model, settled, changing[rows], strategy, rng
        )
        for row in rows[~done[rows]].tolist():
            conflicts[row].append(~changing[row])  # Some other cell must change too.
    if not done.all() and not keeps_failures:
        raise RowFailure(
            int(done.argmin()),
            f"could not be repaired: no valid values were found for its {MAX_FAILURES} cheapest "
            "sets of cells. Make its doubtful cells missing, or drop the row.",
        )
    rows = np.flatnonzero(done & changing.any(axis=1))
    at, scaled = _likelier_slips(model, values[rows], changing[rows], costs)
    found = impute(model, scaled, np.zeros(scaled.shape, np.bool_), strategy, rng)
    rows, scaled = rows[at[found.done]], scaled[found.done]
    filled[rows], is_rough[rows] = found.values[found.done], found.is_rough[found.done]
    changing[rows] = (scaled != values[rows]) & ~np.isnan(scaled)
    return Filled(filled, done, is_rough), changing


def _likelier_slips(
    model: Model, values: np.ndarray, changing: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that a power of ten in one cell mends better than `changing`; and them mended."""
    space, origins, candidates, logs = model.space, [], [], []
    budgets = np.where(changing, costs, 0).sum(axis=1)
    for place in (j for j in space.ruled_columns if isinstance(space.columns[j], Numbers)):
        is_cheap = (costs[place] <= budgets * (1 + 1e-9)) & (np.abs(values[:, place]) > 0)
        if not len(rows := np.flatnonzero(is_cheap)):
            continue
        alone = np.tile(np.arange(values.shape[1]) == place, (len(rows), 1))
        regions, bins = Regions.of_rows(space, values[rows], alone), space.bins[place]
        is_possible, ends = regions.narrow(), (regions.low[:, place], regions.high[:, place])
        sources, log_masses = slipped_from(bins, values[rows, place], *ends)
        at, factor = np.nonzero(is_possible[:, None] & (log_masses > -np.inf))
        candidates.append(values[rows[at]])
        candidates[-1][:, place] = sources[at, factor]
        origins.append(rows[at])
        logs.append(log_masses[at, factor] - bins.log_mass(sources[at, factor]))
    origin, mended = (
        np.concatenate([[], *origins]).astype(np.int64),
        np.vstack([values[:0], *candidates]),
    )
    is_valid = ~broken_rows(space, mended)
    if not is_valid.any():
        return origin[:0], mended[:0]
    origin, mended = origin[is_valid], mended[is_valid]
    scores = model.log_masses(mended, _SCORE_ERROR)[0] + np.concatenate(logs)[is_valid]
    order = np.lexsort([-scores, origin])
    best = order[np.unique(origin[order], return_index=True)[1]]
    rows = origin[best]
    is_likelier = scores[best] + np.log(_SLIP_ODDS) > _score(model, values, rows, changing[rows])
    return rows[is_likelier], mended[best[is_likelier]]


def _is_possible(
    model: Model, values: np.ndarray, rows: np.ndarray, is_open: np.ndarray
) -> np.ndarray:
    space = model.space
    blocks = space.layout.blocks(len(rows))
    return np.concatenate(
        [Regions.of_rows(space, values[rows[block]], is_open[block]).narrow() for block in blocks]
    )


def _score(model: Model, values: np.ndarray, rows: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """log p(the other cells) + log p(each changed cell), as if that came from another row."""
    space, layout, values = model.space, model.space.layout, values[rows]
    nothing = np.full((1, layout.n_bits), MISSING, np.int8)
    chances = np.maximum(marginals(model.mixture, nothing)[0], 1e-300)
    logs = np.log(chances)[layout.start[:-1] + space.codes(values)][:, : values.shape[1]]
    for place, cells in enumerate(values.T):
        logs[~np.isnan(cells), place] += space.bins[place].log_mass(cells[~np.isnan(cells)])
    others = model.log_masses(np.where(changed, UNANSWERED, values), _SCORE_ERROR)[0]
    return others + (logs * changed).sum(axis=1)
