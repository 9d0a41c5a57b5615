"""From typed columns, rules and values to a domain, and to the rows that are valid in it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from skpsdd.base.wording import shorten
from skpsdd.data.census import Census
from skpsdd.data.weights import Observations
from skpsdd.logic.language.syntax import Node
from skpsdd.tables.discover.bins import bins_for
from skpsdd.tables.discover.dependents import find_keys, key_cuts
from skpsdd.tables.discover.gaps import find_gaps
from skpsdd.tables.discover.phases import find_phases
from skpsdd.tables.discover.planning import finer_runs, plan_for
from skpsdd.tables.discover.rare import category_masks, number_mask, with_stand_ins
from skpsdd.tables.discover.reading import Reading, observations_in
from skpsdd.tables.domain.columns.base import Bins
from skpsdd.tables.domain.columns.numbers import Cycle
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.hidden import Hidden
from skpsdd.tables.domain.observed import Observed
from skpsdd.tables.domain.regions import hopeless
from skpsdd.tables.domain.rules.atoms import (
    TRUE,
    Formula,
    Tie,
    is_tie,
    ties_in,
    top_conjuncts,
    violations,
)
from skpsdd.tables.domain.rules.translation import thresholds
from skpsdd.tables.domain.ties.plan import Ties
from skpsdd.tables.domain.validity import describe_broken, describe_lost, settle_blanks

_AUTO_MIN_COUNT = 5  # The usual bar of statistical offices for a cell that may be published.
_MAX_BINS = 30_000  # Codes are 16 bits wide.


class Discovery(NamedTuple):
    domain: Domain
    rows: Observed
    seen: Observations  # With 0 for a row that was dropped.
    keys: dict[int, int]  # For each column that another determines, that other.


def discover(
    reading: Reading, weights: np.ndarray, report: Callable[[str, str], None]
) -> Discovery:
    """The domain of the rows that obey the rules.

    `report` gets a message about the other rows, and one about what is lost with them.
    """
    rules = reading.rules
    used = weights > 0
    rows = reading.schema.observed(reading.values)
    opened = reading.observed()
    by_rule = violations(rules, *opened)
    broken = by_rule.any(axis=1) & used
    if (broken == used).all():
        raise _contradiction(rules, by_rule[used], describe_broken(rules, opened, broken))

    seen = observations_in(reading.schema, rows.values, weights * ~broken)
    domain, keys = _domain(reading, seen)
    if domain.support.circuit is None:
        raise _contradiction(rules, by_rule[used], "")

    rows = settle_blanks(domain, rows)
    broken[used & ~broken] = hopeless(domain, rows.take(used & ~broken))
    if broken.any() and reading.arguments.softens:
        # Their holes cannot obey all the rules that they are in.
        is_open = [(rule.truth(*rows.take(broken)) < TRUE).any() for rule in rules]
        if any(is_open):
            return discover(reading.softened(np.array(is_open)), weights, report)
    if broken.any():
        message = describe_broken(rules, rows, broken)
        if (broken == used).all():
            raise _contradiction(rules, by_rule[used], message)
        report(message, describe_lost(domain.schema, rows.values, used & ~broken, broken))
    return Discovery(domain, rows, Observations(*(each * ~broken for each in seen)), keys)


def _domain(reading: Reading, seen: Observations) -> tuple[Domain, dict[int, int]]:
    """Stand-ins, look-ups, bins, hidden columns, a plan for the ties, and masks, in that order."""
    rules = reading.rules
    min_count = reading.arguments.min_count
    atoms = [atom for rule in rules for atom in rule.atoms]
    values = reading.values[seen.repeats > 0]
    census = census_of(reading, seen)
    # With no `min_count` the model knows every value, and masks hide the rare ones.
    knowing = Census.public(census.repeats) if min_count is None else census

    schema = reading.schema
    masks = list(reading.masks or ())
    if reading.masks is None:
        masks = category_masks(schema, atoms, values, census)
        schema = with_stand_ins(schema, masks, atoms)
    tied = {j for tie in atoms if isinstance(tie, Tie) for j in tie.columns}
    keys = find_keys(values, census.repeats, schema.columns, tied, reading.given)
    bins = _bins(schema, atoms, keys, values, knowing)
    conjuncts = [part for rule in rules for part in top_conjuncts(rule.tree)]
    hidden, bins, conjuncts, values = _with_hidden(
        bins, conjuncts, {*keys, *keys.values(), *reading.given}, values, knowing
    )
    plan = plan_for(conjuncts, bins, hidden)
    runs = finer_runs(Ties(conjuncts, bins, hidden, plan), values, knowing, keys.keys())
    for place, each in enumerate(bins if min_count is None else ()):
        if not isinstance(each.column, Cycle) and place not in reading.given:
            masks += filter(None, [number_mask(place, each, atoms, values[:, place], census)])
    plan = plan._replace(runs=runs)
    by_rules = reading.arguments.empty_by_rules
    return Domain(schema, rules, conjuncts, bins, hidden, plan, masks, by_rules), keys


def census_of(reading: Reading, seen: Observations) -> Census:
    """That of the rows that were seen."""
    min_count = reading.arguments.min_count
    people = seen.people if min_count is None else np.minimum(seen.people, 1)
    census = Census(seen.repeats, people, reading.keys, min_count or _AUTO_MIN_COUNT)
    return census.take(seen.repeats > 0)


def _bins(
    schema: Schema, atoms: list, keys: dict[int, int], values: np.ndarray, census: Census
) -> list[Bins]:
    """With an edge at each threshold of a rule, and around the values that are looked up."""
    bins = []
    for place, column in enumerate(schema.columns):
        cuts = np.r_[thresholds(atoms, place), key_cuts(keys, values, column, place, census)]
        bins.append(bins_for(column, values[:, place], census, cuts))
        if bins[-1].n_filled > _MAX_BINS:
            raise ValueError(
                f"The rules divide {column.name!r} into more than {_MAX_BINS:,} parts. Round "
                "it, or leave it out of combinations."
            )
    return bins


def _with_hidden(
    bins: list[Bins],
    conjuncts: list[Node],
    settled: set[int],
    values: np.ndarray,
    census: Census,
) -> tuple[list[Hidden], list[Bins], list[Node], np.ndarray]:
    """The gaps and phases; and the bins, the conjuncts and the values with those.

    No gap solves for a `settled` column.
    """
    equations = [tie for tie in ties_in(filter(is_tie, conjuncts)) if tie.op == "=="]
    settled = {*settled, *(j for tie in equations for j in tie.columns)}
    gaps = find_gaps(bins, ties_in(conjuncts), settled, values, census)
    bins, values = _appended(bins, values, gaps)
    equations += [gap.equation([each.column for each in bins]) for gap in gaps]
    linear = [tie for tie in equations if tie.coefficients]
    phases, conjuncts = find_phases(bins, conjuncts, linear, values, census)
    bins, values = _appended(bins, values, phases)
    return [*gaps, *phases], bins, conjuncts, values


def _appended(
    bins: list[Bins], values: np.ndarray, hidden: dict[Hidden, Bins]
) -> tuple[list[Bins], np.ndarray]:
    bins = [*bins, *hidden.values()]
    columns = [each.column for each in bins]
    return bins, np.column_stack([values, *(each.computed(columns, values) for each in hidden)])


def _contradiction(rules: Sequence[Formula], by_rule: np.ndarray, details: str) -> ValueError:
    """Name rules that leave no row between them, and of which none can be spared."""
    needed = np.ones(len(rules), np.bool_)
    for number in range(len(rules)):
        needed[number] = False
        needed[number] = not by_rule[:, needed].any(axis=1).all()
    head = (
        "No row is left that obeys all of these rules. They contradict each other, and so are "
        "unsatisfiable, or they contradict the table:"
    )
    texts = [shorten(rules[number].text, 200) for number in np.flatnonzero(needed).tolist()]
    return ValueError("\n".join(["\n  ".join([head, *texts]), details]).rstrip())
