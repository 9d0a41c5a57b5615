"""Drawing and scoring groups, row after row."""

from dataclasses import dataclass

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import listed
from skpsdd.data.broken import as_lines
from skpsdd.exceptions import DataWarning, EstimateWarning
from skpsdd.logic.numbers.expressions import columns_of
from skpsdd.tables.domain.columns.identifiers import Identifiers
from skpsdd.tables.domain.groups import AFTER, BEFORE, NUMBER_TERM, TOTAL, TURN, Groups
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.rules.atoms import Formula, violations
from skpsdd.tables.domain.ties.plan import solved_columns
from skpsdd.tables.domain.validity import broken_rows, settle_blanks
from skpsdd.tables.groups.design import Design
from skpsdd.tables.inference.masking import drawn_rows, warn_of_masks
from skpsdd.tables.inference.model import Model
from skpsdd.tables.inference.scores import log_densities
from skpsdd.tables.inference.transition import log_transitions, next_rows

_N_ROUNDS = 30  # Of drawing again the groups that came to a dead end.
_MANY_DEAD = 0.1  # Of the groups. Fewer bend the others little.


@dataclass(frozen=True)
class GroupModel:
    """There is no `later` density if training had no later rows, or nothing that varies."""

    design: Design
    first: Model
    later: Model | None
    log_change: float  # Of the chance that a later row changes a fixed column, which none did.

    def sample(self, n_groups: int, given: Formula, rng: np.random.Generator) -> np.ndarray:
        """The values of the table's own columns, by group and in turn."""
        parts = []
        n_found = 0
        for number in range(_N_ROUNDS):
            values, groups = self._some(n_groups - n_found, given, rng)
            parts.append(np.c_[values, groups + n_found])
            n_found += len(np.unique(groups))
            if number == 0 and (n_dead := n_groups - n_found) > _MANY_DEAD * n_groups + 2:
                warn(
                    f"{n_dead / n_groups:.0%} of the groups came to a row that no values let obey "
                    "the rules. They are drawn again, which favours short ones.",
                    EstimateWarning,
                )
            if n_found == n_groups:
                return self._with_keys(np.concatenate(parts), rng)
        raise ValueError(
            "Hardly any group could be drawn to its end. Its early rows seldom leave the later "
            f"ones a way to obey these rules{as_lines([rule.text for rule in self.design.rules])}"
        )

    def _some(
        self, n: int, given: Formula, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those of `n` groups that obey the rules to their end; and the group of each row."""
        design = self.design
        wide = design.wide
        values = np.full((n, len(wide.schema.columns)), np.nan)
        values[:, design.first] = drawn_rows(self.first, n, design.in_first(given), rng)
        values[:, wide.places(TURN)] = 0
        for total in wide.places(TOTAL):
            values[:, total] = values[:, wide.place(BEFORE, wide.derived[total].source)]
        rows_after = wide.place(AFTER, wide.derived[design.rows_left].source)
        numbers = np.arange(n)
        is_dead = np.zeros(n, np.bool_)
        turns = [(values, numbers)]
        while (goes_on := values[:, design.rows_left] > 1).any():
            values[:, rows_after] = values[:, design.rows_left] - 1
            numbers = numbers[goes_on]
            earlier = Observed(values[goes_on], np.zeros((len(numbers), values.shape[1]), np.bool_))
            values, holes = wide.following(earlier, design.fixed)
            if self.later:
                context = Observed(values[:, design.later], holes[:, design.later])
                values[:, design.later], found = next_rows(self.later, context, rng)
                is_dead[numbers[~found]] = True
                values = values[found]
                numbers = numbers[found]
            turns.append((values, numbers))
        values, numbers = (np.concatenate(each) for each in zip(*turns, strict=True))
        groups = Groups.of(numbers, np.arange(len(numbers)))
        own = values[:, : wide.n_own]
        rows = wide.extended(Observed(own, np.zeros(own.shape, np.bool_)), groups)
        is_dead[numbers[violations(design.rules, *rows).any(axis=1)]] = True
        kept = groups.ranking[~is_dead[numbers[groups.ranking]]]
        return own[kept], np.unique(numbers[kept], return_inverse=True)[1]

    def _with_keys(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """`rows` have their group for a last column."""
        values = rows[:, :-1]
        groups = rows[:, -1].astype(np.int64)
        for place, column in enumerate(self.design.wide.schema.columns):
            if isinstance(column, Identifiers) and place < values.shape[1]:
                owners = groups if place in self.design.fixed else np.arange(len(values))
                values[:, place] = column.new(owners[-1] + 1, rng)[owners]
        if self.later:
            warn_of_masks(self.later.domain, 0)
        return values

    def scores(self, rows: Observed, groups: Groups, is_valid: np.ndarray) -> np.ndarray:
        """The log-density of each of the wide `rows`, given the earlier ones of its group."""
        design = self.design
        scores = np.where(is_valid, 0, -np.inf)
        is_first = groups.previous < 0
        numbers, own = _valid(self.first, rows, design.first, is_valid & is_first, scores)
        scores[numbers] = log_densities(self.first, own, numbers)
        if self.later:
            numbers, own = _valid(self.later, rows, design.later, is_valid & ~is_first, scores)
            scores[numbers] = log_transitions(
                self.later, own, design.is_context
            ) - self._log_widths(own)
        return scores + self._of_changes(rows, groups)

    def _log_widths(self, rows: Observed) -> np.ndarray:
        """Of the later cells that no rule computes; see `log_densities`."""
        assert self.later
        design = self.design
        domain = self.later.domain
        varying = [design.later.index(place) for place in design.varying]
        order = sorted(
            range(domain.n_columns), key=lambda j: (j not in np.flatnonzero(design.is_context), j)
        )
        has_width = ~rows.holes & np.isin(range(len(design.later)), varying)
        for place in solved_columns([x for x in domain.ties.firm if x.op == "=="], order):
            has_width[:, place] = False
        is_last = rows.values[:, design.later.index(design.rows_left)] == 1
        for term in (
            term for term in design.terms if design.wide.derived[term].kind == NUMBER_TERM
        ):
            last = max(set(columns_of(design.term_of(term).tree)) & set(design.varying))
            has_width[is_last, design.later.index(last)] = False
        return has_width @ np.log([bins.step for bins in domain.bins[: len(design.later)]])

    def _of_changes(self, rows: Observed, groups: Groups) -> np.ndarray:
        """What a row loses by another value in a fixed column than the row before has."""
        design = self.design
        places = [place for place in design.fixed if place in design.first]
        cells = np.nan_to_num(rows.values[:, places], nan=np.inf)
        changes = (cells != cells[groups.previous]) & (groups.previous >= 0)[:, None]
        if changes.any():
            names = listed(
                design.wide.schema.names[j] for j in np.compress(changes.any(axis=0), places)
            )
            warn(
                f"Some groups change in {names}, which no group did in training. Such rows score "
                f"very low, such as row {changes.any(axis=1).argmax()}.",
                DataWarning,
            )
        logs = np.zeros(len(cells))
        for place, has_changed in zip(places, changes.T, strict=True):
            bins = self.first.domain.bins[design.first.index(place)]
            new = rows.values[has_changed, place]
            inside = np.where(np.isnan(new), 0, bins.log_density(np.nan_to_num(new)))
            logs[has_changed] += self.log_change - np.log(len(bins.seen)) + inside
        return logs


def _valid(
    model: Model, rows: Observed, places: list[int], chosen: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, Observed]:
    """The `chosen` rows that a density's rules allow, in its columns. The others score -inf."""
    numbers = np.flatnonzero(chosen)
    own = settle_blanks(model.domain, Observed(*(each[numbers][:, places] for each in rows)))
    broken = broken_rows(model.domain, own)
    scores[numbers[broken]] = -np.inf
    return numbers[~broken], own.take(~broken)
