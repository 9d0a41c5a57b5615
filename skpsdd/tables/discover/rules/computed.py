"""Columns that are computed from others and rounded: multiples, products, ratios and means."""

import math
import sys
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from skpsdd.base.floats import ALIKE
from skpsdd.data.typed.cells import NUMBER
from skpsdd.tables.discover.planes import close_planes
from skpsdd.tables.discover.rules.equations import SPARE_ROWS, simplest_fraction
from skpsdd.tables.discover.rules.evidence import Candidate, Table, number, total

_N_SCREENED, _N_TRIED = 40, 8  # Rows on which all products are screened; those tried for a column.
_COARSE = 0.03  # A column whose rounding is a larger share of its values would fit many products.
_POWERS = (1, -1, 2, -2)  # Of the second factor.
_MOST_DIGITS = 7
_SLACK = ALIKE**0.5  # In steps of a grid.


def products(table: Table) -> Iterator[Candidate]:
    """Equations ``y == round(c * a)``, and likewise with ``a * b``, ``a / b`` or ``a / b**2``."""
    places = [j for j in table.quantities if table.columns[j].kind == NUMBER]
    found = []
    for target in places:
        cells = table.sample[:, target]
        column = table.columns[target]
        rows = np.flatnonzero(np.abs(cells) > 0)[:_N_SCREENED]
        errors = (1 / column.scale if column.scale else 0) / np.abs(cells[rows]) + 1e-6
        if len(rows) < SPARE_ROWS or np.median(errors) > 2 * _COARSE:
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
    for power in _POWERS:
        misses = np.abs(target[:, None, None] - logs[:, :, None] - power * logs[:, None])
        n_known = np.sum(~np.isnan(misses), axis=0)
        shares = np.sum(misses <= errors[:, None, None], axis=0) / np.maximum(n_known, 1)
        for a, b in np.argwhere((shares >= 0.6) & (n_known >= SPARE_ROWS / 2)).tolist():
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
    powers = ((power > 0, table.names[j] + "**2" * (abs(power) == 2)) for j, power in factors)
    term = " ".join(f"{'*' if is_factor else '/'} {text}" for is_factor, text in powers)[2:]
    forms = [
        ("{}", 0.0, 0.0),
        (_rounded(scale), 0.0, step / 2),
    ]
    forms += [("floor({})", 0.5, 0.5), ("ceil({})", -0.5, 0.5)] * (scale == 1)
    for digits in range(1, _MOST_DIGITS + 1):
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


def rounded_planes(table: Table) -> Iterator[Candidate]:
    """Equations such as ``mean == round((a + b + c) / 3, 1)`` and ``f == round(1.8 * c + 32)``."""
    places = [j for j in table.quantities if table.columns[j].kind == NUMBER]
    targets = [i for i, j in enumerate(places) if table.columns[j].scale][::-1]
    for target, slopes in close_planes(table.sample[:, places], targets):
        if text := _rounded_plane(
            table, places[target], [places[j] for j in slopes], [*slopes.values()]
        ):
            yield Candidate(text, places[target])


def _rounded_plane(table: Table, target: int, terms: list[int], rough: list[float]) -> str | None:
    """That with the simplest slopes near the `rough` ones which holds."""
    cells = table.sample[:, [*terms, target]]
    cells = cells[~np.isnan(cells).any(axis=1)]
    X = cells[:, :-1]
    y = cells[:, -1]
    scale = table.columns[target].scale
    # In a column of few values, rounding would hide any trend.
    if len(table.distinct(target)) < 2 * SPARE_ROWS:
        return None
    near = np.abs((errors := y - X @ rough) - np.median(errors)) <= 1 / scale
    if np.sum(~near) > table.allowed(len(table.sample)) or near.sum() < 2 * SPARE_ROWS:
        return None
    centred = np.c_[X - X.mean(axis=0), np.ones(len(X))]
    fitted = np.linalg.lstsq(centred[near], y[near], rcond=None)[0]
    for digits in range(1, _MOST_DIGITS + 1):
        slopes = [simplest_fraction(c, abs(c) * 10.0**-digits) for c in fitted[:-1].tolist()]
        errors = y - X @ np.array(slopes, float)
        steps = (errors[near] - errors[near][0]) * scale
        if np.abs(steps - np.rint(steps)).max() < _SLACK:  # Nothing is left to round.
            continue
        middle = float(errors[near].max() + errors[near].min()) / 2
        for constant in (0.0, *(round(middle, n) for n in range(_MOST_DIGITS))):
            n_wrong = np.sum(np.abs(errors - constant) * scale > 0.5 + _SLACK)
            if n_wrong <= table.allowed(len(table.sample)):
                plane = _written([table.names[j] for j in terms], slopes, constant)
                return f"{table.names[target]} == {_rounded(scale).format(plane)}"
    return None


def _written(names: list[str], slopes: list[Fraction], constant: float) -> str:
    """The text of a plane, over a denominator if it is a mean, or decimals cannot hold it."""
    divisor = math.lcm(*(each.denominator for each in slopes))
    is_mean = len(slopes) > 1 and set(slopes) == {Fraction(1, divisor)}
    if not is_mean and not 100**_MOST_DIGITS % divisor:
        divisor = 1
    terms = [(float(c * divisor), name) for c, name in zip(slopes, names, strict=True)]
    text = total(term for term in terms if term[0] > 0)
    text = " - ".join([text, *(total([(-c, name)]) for c, name in terms if c < 0)])
    if divisor > 1:
        text = f"({text}) / {divisor}" if len(terms) > 1 else f"{text} / {divisor}"
    return f"{text} {'+' if constant > 0 else '-'} {number(abs(constant))}" if constant else text


def _rounded(scale: float) -> str:
    """The pattern of a call that rounds to a grid."""
    return f"round({{}}, {round(math.log10(scale or 1))})".replace(", 0)", ")")
