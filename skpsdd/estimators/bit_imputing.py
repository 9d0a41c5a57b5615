"""Imputing and repairing a table of bits, a block of rows at a time."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skpsdd.circuit.queries import completion
from skpsdd.circuit.queries.conditioning import conjoin
from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.queries.marginals import marginals
from skpsdd.circuit.weighted import Mixture
from skpsdd.data.cells import MISSING
from skpsdd.estimators.density import REPAIR_ADVICE, Cleaning
from skpsdd.logic.arguments import rules_of
from skpsdd.logic.localization import cheapest_changes
from skpsdd.logic.rules import RuleSet

_NO_COLUMN = -1  # Stands for the column of a row that cannot be repaired.


def clean_bits(density: Any, table: Any, how: Cleaning) -> tuple[Any, np.ndarray]:
    """A checked table as floats, with its holes filled; and a flag on the rows that failed."""
    strategy, costs, keeps_failures, seed, n_jobs = how
    query: Any = partial(_sample, seed) if strategy == "sample" else _QUERIES[strategy]
    if strategy in ("mean", "most_probable") and density.exceptions_:
        query = partial(_keeping, list(rules_of(density.constraint_).soft.values()), query)
    failed = np.zeros(table.shape[0], np.bool_)
    changes = np.zeros((0, 3), np.int64)
    if costs is not None and density.constraint_ is not None:
        search = partial(_repairs, rules_of(density.constraint_), costs, keeps_failures)
        changes = density._by_block(search, table, n_jobs)
        failed[changes[changes[:, 1] == _NO_COLUMN, 0]] = True
        changes = changes[changes[:, 1] != _NO_COLUMN]
        query = partial(_after_repairs, changes[:, 0], changes[:, 1], query)
    elif not keeps_failures:
        query = partial(ignoring, density._ignored(table, REPAIR_ADVICE), query)
    elif density._keeps_constraint():
        failed = density._broken(table)
    filled = table.astype(np.float64, copy=True)
    if sparse.issparse(filled):
        filled.sum_duplicates()
    cells = filled.data if sparse.issparse(filled) else filled
    cells[np.isnan(cells)] = density._by_block(partial(_holes, failed, query), table, n_jobs)
    if len(changes):
        filled = filled.tolil() if sparse.issparse(filled) else filled
        filled[changes[:, 0], changes[:, 1]] = changes[:, 2]
    return (filled.tocsr() if sparse.issparse(filled) else filled), failed


def _likeliest_bits(mixture: Mixture, cells: np.ndarray, first_row: int) -> np.ndarray:
    """Each cell's likelier value, or the likeliest completion where those do not go together."""
    rounded = (marginals(mixture, cells, first_row) > 0.5).astype(np.int8)
    if len(rows := np.flatnonzero(log_likelihood(mixture, rounded) == -np.inf)):
        rounded[rows] = completion.most_probable(mixture, cells[rows])
    return rounded


def _keeping(
    soft: list[RuleSet], query: Callable, mixture: Mixture, cells: np.ndarray, first_row: int
) -> np.ndarray:
    """`query`, given each `soft` rule that its answer breaks though the row likelier keeps it.

    The rows that keep a rule may be many and each unlikely, as those of a one-hot group are.
    """
    filled = query(mixture, cells, first_row)
    for number, rule in enumerate(soft):
        rows = np.flatnonzero(~rule.allows(filled) & rule.allows(cells))
        if len(rows) and (kept := conjoin(mixture, rule)).members:
            logs = log_likelihood(kept, cells[rows]) - log_likelihood(mixture, cells[rows])
            if len(rows := rows[logs >= np.log(0.5)]):
                others = soft[:number] + soft[number + 1 :]
                filled[rows] = _keeping(others, query, kept, cells[rows], first_row)
    return filled


_QUERIES = {
    "most_probable": completion.most_probable,
    "mean": _likeliest_bits,
    "marginal": marginals,
}


def _repairs(
    rules: RuleSet,
    costs: np.ndarray,
    keeps_failures: bool,
    mixture: Mixture,
    cells: np.ndarray,
    first_row: int,
) -> np.ndarray:
    """The row, the column and the new value of each bit that a block must change."""
    changed, failed = _flips(rules, mixture, costs, cells, first_row, keeps_failures)
    rows, columns = np.nonzero(changed)
    failures = np.full((failed.sum(), 3), _NO_COLUMN)
    failures[:, 0] = np.flatnonzero(failed) + first_row
    return np.r_[np.c_[rows + first_row, columns, 1 - cells[rows, columns]], failures]


def _after_repairs(
    rows: np.ndarray,
    columns: np.ndarray,
    query: Callable,
    mixture: Mixture,
    cells: np.ndarray,
    first_row: int,
) -> np.ndarray:
    """`query` on a block in which the cells at `rows` and `columns` of the table are flipped."""
    here = slice(*np.searchsorted(rows, [first_row, first_row + len(cells)]))
    cells = cells.copy()
    cells[rows[here] - first_row, columns[here]] ^= 1
    return query(mixture, cells, first_row)


def _sample(seed: int, mixture: Mixture, cells: np.ndarray, first_row: int) -> np.ndarray:
    """Each block has its own stream, which depends on its cells and not on n_jobs."""
    rng = np.random.default_rng([seed, first_row, zlib.crc32(cells.data)])
    return completion.sample(mixture, cells, rng, first_row=first_row)


def _holes(
    failed: np.ndarray, query: Callable, mixture: Mixture, cells: np.ndarray, first_row: int
) -> np.ndarray:
    """The answers for the missing cells of a block, row by row. Rows that `failed` get NaN."""
    answers = ignoring(failed, query, mixture, cells, first_row)
    return np.where(failed[first_row : first_row + len(cells), None], np.nan, answers)[cells < 0]


def ignoring(
    ignored: np.ndarray, query: Callable, mixture: Mixture, cells: np.ndarray, first_row: int
) -> np.ndarray:
    """`query` on a block, in whose `ignored` rows nothing counts as observed."""
    here = ignored[first_row : first_row + len(cells), None]
    return query(mixture, np.where(here, np.int8(MISSING), cells), first_row)


def _flips(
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

    broken = np.flatnonzero(~rules.allows(cells))
    result = np.zeros(cells.shape, np.bool_)
    changeable = cells[broken] != MISSING
    failed = np.zeros(len(cells), np.bool_)
    result[broken], failed[broken] = cheapest_changes(
        broken + first_row, changeable, costs, is_possible, score, keeps_failures
    )
    return result, failed
