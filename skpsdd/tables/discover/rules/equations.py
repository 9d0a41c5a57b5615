"""Linear equations, and columns that are a rounded multiple, product or ratio of others."""

import math
import sys
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from skpsdd.data.typed.cells import DATE, NUMBER
from skpsdd.tables.discover.rules.evidence import Candidate, Table, number, total

_N_TRIMMINGS = 10  # Each drops the rows that fit worst. Slipped decimal points take a few.
_SPARE_ROWS = 10  # Distinct rows beyond twice its terms, so that an equation is no accident.
_EXACT = 1e-7  # A residual below this share of the column's spread is none.
_LEAST_SLOPE = 1e-10  # In spreads. A smaller one is the solver's noise.
_NEARLY_EXACT = 1e-3
_MAX_DENOMINATOR = 10_000
_N_SCREENED, _N_TRIED = 40, 8  # Rows on which all products are screened; those tried for a column.
_COARSE = 0.03  # A column whose rounding is a larger share of its values would fit many products.

# The coefficient of each column, with the constant under None. Their sum is 0.
Relation = dict[int | None, Fraction]


def relations(table: Table, places: Sequence[int]) -> list[Relation]:
    """Independent linear equations, in their shortest forms.

    Each column is regressed on the smaller ones that no equation has solved for.
    """
    values = table.sample
    found = []
    pool: list[int] = []
    sizes = {
        j: np.nanmean(np.abs(values[:, j])) for j in places if not np.isnan(values[:, j]).all()
    }
    for target in sorted(sizes, key=sizes.__getitem__):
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
    if len(cells) < _SPARE_ROWS or not terms:
        return None
    centres = cells.mean(axis=0)
    spreads = cells.std(axis=0)
    scaled = (cells - centres) / np.where(spreads > 0, spreads, 1)
    X = np.c_[scaled[:, :-1], np.ones(len(cells))]
    y = scaled[:, -1]
    # Exceptions are a larger share of the rows that have all these cells.
    n_allowed = min(table.allowed(len(table.sample)), len(cells) // 4)
    fits = [_trimmed_fit(X, y, n_allowed, np.zeros(0, np.int64))]
    if n_allowed and fits[0][2] > _EXACT:  # A far value draws the line to itself, and seems to fit.
        farthest = np.argsort(-np.abs(scaled).max(axis=1), kind="stable")[: 2 * n_allowed]
        fits.append(_trimmed_fit(X, y, n_allowed, farthest))
    slopes, errors, worst = fits[-1]
    precision = max(table.columns[j].precision for j in [*terms, target])
    if worst > max(_EXACT, 100 * precision) or not spreads[-1]:
        return None
    used = np.flatnonzero(np.abs(slopes[:-1]) > max(30 * worst, 100 * precision, _LEAST_SLOPE))
    exact = cells[errors <= max(worst, _EXACT)]
    if not len(used) or len(np.unique(exact[:, used], axis=0)) < len(used) + 1:
        return None
    if len(cells) < 2 * len(used) + _SPARE_ROWS:
        return None
    ratios = slopes[used] * spreads[-1] / spreads[used]
    doubts = np.maximum(worst / np.abs(slopes[used]), max(1e-6, 100 * precision)) * np.abs(ratios)
    coefficients = list(map(_fraction, ratios, doubts))
    rest = np.median(exact[:, -1] - exact[:, used] @ np.array(coefficients, float))
    constant = _fraction(rest, max(1e-9, 10 * precision) * np.abs(exact[:, -1]).mean())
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
        trimmed = gram - X[dropped].T @ X[dropped] + 1e-10 * np.eye(len(gram))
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


def _with_complete_rows(values: np.ndarray, target: int, pool: list[int]) -> list[int]:
    """The columns of `pool` that tell most about the target, as far as they leave enough rows."""
    holes = np.isnan(values[:, pool])
    n_wanted = max(len(values) // 10, 3 * _SPARE_ROWS)
    if np.sum(~holes.any(axis=1)) >= max(min(n_wanted, len(values)), 2 * len(pool)):
        return pool
    cells = np.ma.masked_invalid(values[:, [*pool, target]])
    scaled = ((cells - cells.mean(axis=0)) / cells.std(axis=0)).filled(0)
    slopes = np.linalg.lstsq(scaled[:, :-1], scaled[:, -1], rcond=1e-6)[0]
    terms: list[int] = []
    complete = np.ones(len(values), np.bool_)
    for place in np.argsort(-np.abs(slopes), kind="stable").tolist():
        left = complete & ~holes[:, place]
        if left.sum() >= max(min(n_wanted, len(values) // 2), 2 * len(terms) + _SPARE_ROWS):
            terms = [*terms, pool[place]]
            complete = left
    return terms


def _fraction(value: float, error: float) -> Fraction:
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
    for relation in relations(table, table.quantities):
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


def products(table: Table) -> Iterator[Candidate]:
    """Equations ``y == round(c * a)``, and likewise with ``a * b`` or ``a / b``."""
    places = [j for j in table.quantities if table.columns[j].kind == NUMBER]
    found = []
    for target in places:
        cells = table.sample[:, target]
        column = table.columns[target]
        rows = np.flatnonzero(np.abs(cells) > 0)[:_N_SCREENED]
        errors = (1 / column.scale if column.scale else 0) / np.abs(cells[rows]) + 1e-6
        if len(rows) < _SPARE_ROWS or np.median(errors) > 2 * _COARSE:
            continue
        others = [j for j in places if j != target]
        with np.errstate(all="ignore"):
            logs = np.diff(np.log(np.abs(table.sample[rows][:, [target, *others]])), axis=0)
        tried = _screened(logs[:, 0], logs[:, 1:], errors[1:] + errors[:-1])
        for factors in ([(others[j], power) for j, power in each] for each in tried):
            if text := _product(table, target, factors):
                found.append((max(j for j, _ in factors) > target, Candidate(text, target)))
                break
    # What is computed tends to come after what it is made of.
    return (candidate for _, candidate in sorted(found, key=lambda pair: pair[0]))


def _screened(target: np.ndarray, logs: np.ndarray, errors: np.ndarray) -> list[list[tuple]]:
    """The columns, with their powers, whose product changes from row to row as the target does."""
    found: list[tuple[float, list[tuple]]] = []
    logs = np.c_[np.where(np.isfinite(logs), logs, np.nan), np.zeros(len(logs))]
    none = logs.shape[1] - 1
    for power in (1, -1):
        misses = np.abs(target[:, None, None] - logs[:, :, None] - power * logs[:, None])
        n_known = np.sum(~np.isnan(misses), axis=0)
        shares = np.sum(misses <= errors[:, None, None], axis=0) / np.maximum(n_known, 1)
        for a, b in np.argwhere((shares >= 0.6) & (n_known >= _SPARE_ROWS / 2)).tolist():
            if a != none and (a <= b if power == 1 else b not in (a, none)):
                factors = [(a, 1)] if b == none else [(a, 1), (b, power)]
                found.append((len(factors) - shares[a, b], factors))
    return [factors for _, factors in sorted(found)[:_N_TRIED]]


@np.errstate(all="ignore")
def _product(table: Table, target: int, factors: list[tuple[int, int]]) -> str | None:
    """The equation with the fewest digits that holds, at least where the target is not 0."""
    y = table.sample[:, target]
    scale = table.columns[target].scale
    x = math.prod(table.sample[:, j] ** float(power) for j, power in factors)
    known = np.isfinite(x + y)
    x, y, n_allowed = np.asarray(x)[known], y[known], table.allowed(len(y))
    large = np.argsort(-np.abs(x) * (y != 0), kind="stable")[: max(np.count_nonzero(x * y) // 4, 1)]
    if not len(large) or not (x * y)[large].all():
        return None
    step = 1 / scale if scale else 0
    name = table.names[target]
    term = " ".join(f"{'*' if power > 0 else '/'} {table.names[j]}" for j, power in factors)[2:]
    forms = [
        ("{}", 0.0, 0.0),
        (f"round({{}}, {round(math.log10(scale or 1))})".replace(", 0)", ")"), 0.0, step / 2),
    ]
    forms += [("floor({})", 0.5, 0.5), ("ceil({})", -0.5, 0.5)] * (scale == 1)
    for digits in range(1, 8):
        for form, shift, half in forms:
            ratio = float(np.median((y + shift)[large] / x[large]))
            if not sys.float_info.min < abs(ratio) < 1 / sys.float_info.min:
                continue
            factor, divisor = (float(f"{c:.{digits}g}") for c in (ratio, 1 / ratio))
            for c, text in (
                (factor, f"{number(factor)} * {term}"),
                (1 / divisor, f"{term} / {number(divisor)}"),
            ):
                fails = np.abs(c * x - y - shift) > half + 1e-12 * np.abs(y)
                equation = f"{name} == {form.format(text.removeprefix('1 * '))}"
                if fails.sum() <= n_allowed:
                    return equation
                if np.sum(fails & (y != 0)) <= n_allowed * np.mean(y != 0):
                    return f"{name} == 0 or {equation}"
    return None
