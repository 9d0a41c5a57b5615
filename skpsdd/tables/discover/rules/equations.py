"""Linear equations that hold exactly."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import compress

import numpy as np

from skpsdd.data.typed.cells import DATE
from skpsdd.tables.discover.rules.evidence import Candidate, Table, total
from skpsdd.tables.discover.rules.sums import sums

_N_TRIMMINGS = 10  # Each drops the rows that fit worst. Slipped decimal points take a few.
_MOST_EXCEPTIONS = 0.4  # Of the rows of a regression. Twice as many are left out of it.
_N_FOR_MEDIAN, _N_MEDIAN_STEPS = 400, 20  # Rows, and steps of reweighted least squares.
SPARE_ROWS = 10  # Distinct rows beyond twice its terms, so that an equation is no accident.
_EXACT = 1e-7  # A residual below this share of the column's spread is none.
_LEAST_SLOPE = 1e-10  # In spreads. A smaller one is the solver's noise.
_RIDGE = 1e-10  # It only keeps the normal equations solvable.
_NEARLY_EXACT = 1e-3
_FEW_VALUES = 4  # Sums of columns with so few are often equal by chance.
_MAX_DENOMINATOR = 10_000

# The coefficient of each column, with the constant under None. Their sum is 0.
Relation = dict[int | None, Fraction]


def relations(
    table: Table, places: Sequence[int], known: Sequence[Relation] = ()
) -> list[Relation]:
    """Independent linear equations, in their shortest forms.

    Each column is regressed on the smaller ones that no equation has solved for. The
    `known` ones come first.
    """
    values = table.sample
    found = list(known)
    pool: list[int] = []
    sizes = {
        j: np.nanmean(np.abs(values[:, j])) for j in places if not np.isnan(values[:, j]).all()
    }
    order = sorted(sizes, key=sizes.__getitem__)
    # A column is solved for if it adds to the rank of the known equations in the larger ones.
    matrix = np.array([[float(each.get(j, 0)) for j in order] for each in known])
    ranks = [np.linalg.matrix_rank(matrix[:, j:]) if known else 0 for j in range(len(order))]
    for target in compress(order, np.diff([*ranks, 0]) == 0):
        if relation := pool and _regressed(table, target, pool):
            found.append(relation)
        else:
            pool.append(target)
    return _shortened(found)


def _regressed(table: Table, target: int, pool: list[int]) -> Relation | None:
    values = table.sample[~np.isnan(table.sample[:, target])]
    terms = _with_complete_rows(values, target, pool)
    cells = values[:, [*terms, target]]
    cells = cells[~np.isnan(cells).any(axis=1)]
    if len(cells) < SPARE_ROWS or not terms:
        return None
    centres = cells.mean(axis=0)
    spreads = cells.std(axis=0)
    scaled = (cells - centres) / np.where(spreads > 0, spreads, 1)
    X = np.c_[scaled[:, :-1], np.ones(len(cells))]
    y = scaled[:, -1]
    # Exceptions are a larger share of the rows that have all these cells.
    n_allowed = min(table.allowed(len(table.sample)), int(len(cells) * _MOST_EXCEPTIONS))
    fits = [_trimmed_fit(X, y, n_allowed, np.zeros(0, np.int64))]
    if n_allowed and fits[0][2] > _EXACT:  # A far value draws the line to itself, and seems to fit.
        farthest = np.argsort(-np.abs(scaled).max(axis=1), kind="stable")[: 2 * n_allowed]
        fits.append(_trimmed_fit(X, y, n_allowed, farthest))
    if n_allowed and fits[-1][2] > _EXACT:
        fits.append(_trimmed_fit(X, y, n_allowed, _worst_by_median(X, y)[: 2 * n_allowed]))
    slopes, errors, worst = fits[-1]
    precision = max(table.columns[j].precision for j in [*terms, target])
    if worst > max(_EXACT, 100 * precision) or not spreads[-1]:
        return None
    used = np.flatnonzero(np.abs(slopes[:-1]) > max(30 * worst, 100 * precision, _LEAST_SLOPE))
    exact = cells[errors <= max(worst, _EXACT)]
    if not len(used) or len(np.unique(exact[:, used], axis=0)) < len(used) + 1:
        return None
    if len(cells) < 2 * len(used) + SPARE_ROWS:
        return None
    ratios = slopes[used] * spreads[-1] / spreads[used]
    doubts = np.maximum(worst / np.abs(slopes[used]), max(1e-6, 100 * precision)) * np.abs(ratios)
    coefficients = list(map(simplest_fraction, ratios, doubts))
    rest = np.median(exact[:, -1] - exact[:, used] @ np.array(coefficients, float))
    constant = simplest_fraction(rest, max(1e-9, 10 * precision) * np.abs(exact[:, -1]).mean())
    relation: Relation = {terms[j]: c for j, c in zip(used, coefficients, strict=True)}
    return relation | {target: Fraction(-1), None: constant}


def _trimmed_fit(
    X: np.ndarray, y: np.ndarray, n_allowed: int, dropped: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Slopes, errors, and the worst error but for `n_allowed`. It starts without `dropped` rows."""
    gram = X.T @ X
    moments = X.T @ y
    last = np.inf
    for _ in range(_N_TRIMMINGS if n_allowed else 1):
        trimmed = gram - X[dropped].T @ X[dropped] + _RIDGE * np.eye(len(gram))
        slopes = np.linalg.solve(trimmed, moments - X[dropped].T @ y[dropped])
        errors = np.abs(y - X @ slopes)
        order = np.argsort(-errors, kind="stable")
        dropped = order[: 2 * n_allowed]
        kept = order[n_allowed:]
        if not _EXACT <= errors[kept[0]] <= 0.9 * last:
            break
        last = errors[kept[0]]
    if errors[kept[0]] < _NEARLY_EXACT:  # The normal equations lose digits that this keeps.
        slopes = np.linalg.lstsq(X[kept], y[kept], rcond=1e-9)[0]
        errors = np.abs(y - X @ slopes)
    return slopes, errors, float(errors[kept].max())


def _worst_by_median(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rows by their errors under least absolute deviations, in which each has the same say."""
    sizes = np.linalg.norm(np.c_[X, y][:_N_FOR_MEDIAN], axis=1)
    some = X[:_N_FOR_MEDIAN] / sizes[:, None]
    targets = y[:_N_FOR_MEDIAN] / sizes
    weights = np.ones(len(sizes))
    for _ in range(_N_MEDIAN_STEPS):
        weighted = some.T * weights
        gram = weighted @ some
        slopes = np.linalg.solve(gram + _RIDGE * gram.max() * np.eye(len(gram)), weighted @ targets)
        weights = 1 / np.maximum(np.abs(targets - some @ slopes), _EXACT)
    return np.argsort(-np.abs(y - X @ slopes), kind="stable")


def _with_complete_rows(values: np.ndarray, target: int, pool: list[int]) -> list[int]:
    """The columns of `pool` that tell most about the target, as far as they leave enough rows."""
    holes = np.isnan(values[:, pool])
    n_wanted = max(len(values) // 10, 3 * SPARE_ROWS)
    if np.sum(~holes.any(axis=1)) >= max(min(n_wanted, len(values)), 2 * len(pool)):
        return pool
    cells = np.ma.masked_invalid(values[:, [*pool, target]])
    scaled = ((cells - cells.mean(axis=0)) / cells.std(axis=0)).filled(0)
    slopes = np.linalg.lstsq(scaled[:, :-1], scaled[:, -1], rcond=1e-6)[0]
    terms: list[int] = []
    complete = np.ones(len(values), np.bool_)
    for place in np.argsort(-np.abs(slopes), kind="stable").tolist():
        left = complete & ~holes[:, place]
        if left.sum() >= max(min(n_wanted, len(values) // 2), 2 * len(terms) + SPARE_ROWS):
            terms = [*terms, pool[place]]
            complete = left
    return terms


def simplest_fraction(value: float, error: float) -> Fraction:
    """The simplest fraction within `error`; else the value with the digits that are sure."""
    error = max(error, math.ulp(value))
    for most in (1, 12, 100, _MAX_DENOMINATOR):
        if abs((near := Fraction(value).limit_denominator(most)) - value) <= error / most**0.5:
            return near
    return Fraction(f"{value:.{max(round(math.log10(abs(value) / error)), 1)}g}")


def _shortened(found: list[Relation]) -> list[Relation]:
    """Subtract the equations from each other, as long as that leaves fewer terms."""
    for number_ in [*range(len(found))] * 2:
        for other in found[:number_] + found[number_ + 1 :]:
            old = found[number_]
            shared = (j for j in old if j is not None and j in other)
            for factor in dict.fromkeys(old[j] / other[j] for j in shared):
                new = {j: old.get(j, Fraction()) - factor * other.get(j, 0) for j in old | other}
                new = {j: c for j, c in new.items() if c or j is None}
                if 2 < len(new) < len(found[number_]):
                    found[number_] = new
    return found


def linear_equations(table: Table) -> Iterator[Candidate]:
    amounts = [
        j
        for j in table.quantities
        if len(table.distinct(j)) > _FEW_VALUES and table.columns[j].kind != DATE
    ]
    known: list[Relation] = [
        {j: Fraction(c) for j, c in x.items()} | {None: Fraction()} for x in sums(table, amounts)
    ]
    for relation in relations(table, table.quantities, known):
        columns = [table.columns[j] for j in relation if j is not None]
        dates = [j for j in relation if j is not None and table.columns[j].kind == DATE]
        # A count of flags has a search of its own.
        is_count = len(columns) > 2 and all(c.is_flag for c in columns) and as_group(relation)
        if (
            len(set(map(table.axis, dates))) < 2
            and not sum(relation[j] for j in dates)
            and not is_count
        ):
            yield as_candidate(table, relation)


def as_group(relation: Relation) -> tuple[tuple[int, ...], int] | None:
    """The columns and their total, if the equation is a plain sum."""
    columns = sorted(j for j in relation if j is not None)
    count = -relation[None] / relation[columns[0]]
    is_count = len({relation[j] for j in columns}) == 1 and count.denominator == 1
    return (tuple(columns), int(count)) if is_count else None


def as_candidate(table: Table, relation: Relation) -> Candidate:
    """The equation with positive terms, and with the shorter side on the left."""
    terms = {j: c for j, c in relation.items() if j is not None}
    sides = [sorted(j for j in terms if sign * terms[j] > 0) for sign in (-1, 1)]
    left = min(filter(None, sides), key=len)
    unit = terms[left[0]]
    denominator = math.lcm(*((c / unit).denominator for c in relation.values()))
    if 10**20 % denominator:  # Decimals cannot write a third.
        unit /= denominator
    named = [(relation[j] / unit, table.names[j]) for j in sorted(terms)] + [
        (relation[None] / unit, "")
    ]
    first, second = (total((float(s * c), x) for c, x in named if s * c > 0) for s in (1, -1))
    return Candidate(f"{first} == {second}", left[-1])
