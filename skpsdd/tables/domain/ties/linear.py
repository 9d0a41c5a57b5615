"""The half-spaces that ties give or imply, and narrowing intervals by them."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from skpsdd.base.arrays import empty, zeros
from skpsdd.base.floats import ALIKE
from skpsdd.base.jit import inline, kernel
from skpsdd.logic.language.arithmetic import Linear, linear_form
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import linear_in_columns
from skpsdd.tables.domain.rules.atoms import FALSE, TRUE, Tie

FILLED, MAYBE_EMPTY, EMPTY = 0, 1, 2
_OF_RADIUS = 1e-9  # The share by which a radius is widened, so that an exact half is inside.
_OF_ELIMINATION = 1e-14  # The relative error that an implied equation adds.


class _Band(NamedTuple):
    """``abs(row @ [values, 1]) <= radius``, while the ties with the numbers `sources` hold."""

    row: np.ndarray
    radius: float
    sources: frozenset[int]


class HalfSpaces:
    """Each is ``row @ [values, 1] <= 0``, while the ties that are its sources have its truth."""

    def __init__(self, ties: Sequence[Tie], n_columns: int, n_sweeps: int, n_implied: int) -> None:
        self.n_sweeps = n_sweeps
        halves: list[tuple[np.ndarray, bool, list[int], float]] = []
        bands = []
        for number, tie in enumerate(ties):
            if (relaxed := relaxation(tie, n_columns)) is None:
                continue
            row, radius = relaxed
            if tie.is_banded:  # Each computes a column of its own, so they imply nothing of use.
                halves += [(_shifted(s * row, radius), False, [number], TRUE) for s in (1, -1)]
            elif tie.op == "==":
                bands.append(_Band(row, radius, frozenset([number])))
            else:
                halves.append((_shifted(row, radius), tie.op == "<" and not radius, [number], TRUE))
                is_strict = tie.op == "<=" and not radius
                halves.append((_shifted(-row, radius), is_strict, [number], FALSE))
        for row, radius, sources in _with_implied(bands, n_implied):
            halves += [(_shifted(s * row, radius), False, sorted(sources), TRUE) for s in (1, -1)]
        self.rows = np.array([half[0] for half in halves]).reshape(-1, n_columns + 1)
        self.is_strict = np.array([half[1] for half in halves], np.bool_)
        self._sources = [(half[2], half[3]) for half in halves]
        terms = csr_array(self.rows[:, :-1])
        uses = csr_array(self.rows[:, :-1].T)
        self._by_half = terms.indptr.astype(np.int64), terms.indices.astype(np.int64), terms.data
        self._by_column = uses.indptr.astype(np.int64), uses.indices.astype(np.int64)
        of_each = [[ties[number] for number in sources] for sources, _ in self._sources]
        self._needed = [sorted({j for tie in some for j in tie.columns}) for some in of_each]
        self._tolerances = np.array(
            [max(t.tolerance for t in some) + _OF_ELIMINATION * (len(some) > 1) for some in of_each]
        )

    def active(self, emptiness: np.ndarray, truths: np.ndarray) -> np.ndarray:
        """Whether each half-space holds in each row, if its cells are filled."""
        active = np.zeros((len(truths), len(self.rows)), np.bool_)
        for half, (sources, truth) in enumerate(self._sources):
            active[:, half] = (truths[:, sources] == truth).all(axis=1)
            if len(sources) > 1:  # The columns that were eliminated must be filled as well.
                active[:, half] &= ~emptiness[:, self._needed[half]].any(axis=1)
        return active

    def narrow(
        self,
        active: np.ndarray,
        scales: np.ndarray,
        box: tuple,
        changed: int | None = None,
    ) -> np.ndarray:
        """Narrow a `Box` in place, on grids of `scales`. False for a hopeless row.

        If it was narrow before one column `changed`, that saves looking at the others.
        """
        low, high, emptiness, _ = box
        first_use, uses = self._by_column
        waiting = (
            np.arange(len(self.rows))
            if changed is None
            else uses[first_use[changed] : first_use[changed + 1]]
        )
        halves = self.rows[:, -1].copy(), self.is_strict, self._tolerances, active
        possible = np.ones(len(low), np.bool_)
        cells = scales, emptiness, low, high
        _narrow(*self._by_half, first_use, uses, *halves, *cells, possible, waiting, self.n_sweeps)
        return possible


def _shifted(row: np.ndarray, radius: float) -> np.ndarray:
    return np.r_[row[:-1], row[-1] - radius]


def relaxation(tie: Tie, n_columns: int) -> tuple[np.ndarray, float] | None:
    """A row for which ``row @ [values, 1]`` is within a radius of ``left - right``, if any is.

    The radius is 0 for a linear tie, and comes from the roundings in any other.
    """
    row = np.zeros(n_columns + 1)
    if tie.coefficients is not None:
        row[[*tie.columns, -1]] = [*tie.coefficients, tie.constant]
        return row, 0.0
    if (form := linear_form(tie.difference, _rounded_form)) is None:
        return None
    radius = 0.0
    for term, coefficient in form.items():
        if isinstance(term, Node):
            radius += abs(float(coefficient))
        else:
            row[term if isinstance(term, int) else -1] = coefficient
    return (row, radius * (1 + _OF_RADIUS)) if row[:-1].any() else None


def _rounded_form(node: Node) -> Linear | None:
    """The form of a term that is no arithmetic. A rounding adds its error, from -1 to 1."""
    if node.op != "call" or node.value not in ("round", "floor", "ceil"):
        return linear_in_columns(node) if node.op in ("column", "call") else None
    decimals = linear_in_columns(node.args[1]) if len(node.args) > 1 else {None: Fraction()}
    form = linear_form(node.args[0], _rounded_form)
    if form is None or decimals is None or list(decimals) != [None] or abs(decimals[None]) > 99:
        return None
    half = Fraction(10.0 ** -float(decimals[None])) / 2
    shift = {"round": 0 * half, "floor": -half, "ceil": half}[node.value]
    return form | {None: form.get(None, Fraction()) + shift, node: half}


def _with_implied(bands: list[_Band], most: int) -> list[_Band]:
    """The bands, and those that follow by eliminating a column between two.

    Narrowing looks at one at a time. That is enough unless they form a cycle, as the row and
    column totals of a table do.
    """
    if len(bands) < 2:
        return bands
    touches = np.array([band.row[:-1] != 0 for band in bands])
    n_parts = connected_components(touches @ touches.T, directed=False)[0]
    if touches.sum() <= len(touches) + touches.any(axis=0).sum() - n_parts:
        return bands

    def key(band: _Band) -> tuple[frozenset, frozenset]:
        return frozenset(np.flatnonzero(band.row[:-1]).tolist()), band.sources

    found = {key(band): band for band in bands}
    for _ in bands:
        for ((first, _), a), ((second, _), b) in combinations(list(found.items()), 2):
            if len(found) >= len(bands) + most:
                break
            for column in sorted(first & second) if a.sources.isdisjoint(b.sources) else ():
                factor = a.row[column] / b.row[column]
                row = a.row - b.row * factor
                row[np.abs(row) <= ALIKE * np.abs(a.row)] = 0
                new = _Band(row, a.radius + abs(factor) * b.radius, a.sources | b.sources)
                if row[:-1].any():
                    found.setdefault(key(new), new)
    return list(found.values())


@kernel
def _narrow(
    start: np.ndarray,
    columns: np.ndarray,
    coefficients: np.ndarray,
    first_use: np.ndarray,
    uses: np.ndarray,
    constants: np.ndarray,
    strict: np.ndarray,
    tolerances: np.ndarray,
    active: np.ndarray,
    scales: np.ndarray,
    emptiness: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    possible: np.ndarray,
    changed: np.ndarray,
    n_sweeps: int,
) -> None:
    """Narrow `low` and `high` (n_rows, n_columns) by the `active` (n_rows, n_halves) half-spaces.

    The terms of a half-space lie between two entries of `start`, and the half-spaces of a column
    between two of `first_use`. Only those wait their turn of which a column has `changed`.

    A half-space says nothing once a cell of it is empty. So it narrows a column only if all its
    others are filled, and a crossed interval is hopeless only if the column is filled too.
    """
    n_halves = len(constants)
    queue = empty(n_halves + 1, np.int64)
    waits = zeros(n_halves, np.bool_)
    # The least sum of the terms from each on, and its size.
    later = empty((low.shape[1] + 1, 2), np.float64)
    for row in range(len(low)):
        head = tail = 0
        for half in changed:
            if active[row, half]:
                queue[tail] = half
                waits[half] = True
                tail += 1
        n_left = n_sweeps * n_halves
        while head != tail:
            half = queue[head]
            head = (head + 1) % len(queue)
            waits[half] = False
            n_left = n_left - 1
            if n_left < 0 or not possible[row]:
                continue
            first = start[half]
            n_terms = start[half + 1] - start[half]
            n_unfilled = 0
            later[n_terms] = 0.0
            for term in range(n_terms - 1, -1, -1):
                j = columns[first + term]
                c = coefficients[first + term]
                part = c * (low[row, j] if c > 0 else high[row, j])
                later[term, 0] = later[term + 1, 0] + part
                later[term, 1] = later[term + 1, 1] + abs(part)
                n_unfilled += emptiness[row, j] != FILLED
            earlier = constants[half]
            size = abs(constants[half])
            for term in range(n_terms):
                j = columns[first + term]
                c = coefficients[first + term]
                # With a negative coefficient, the mirror image of the interval is narrowed.
                least, most = low[row, j], high[row, j]
                if c < 0:
                    least, most = -most, -least
                if emptiness[row, j] != EMPTY and n_unfilled == (emptiness[row, j] != FILLED):
                    rest = earlier + later[term + 1, 0]
                    slack = tolerances[half] * (size + later[term + 1, 1] + abs(rest)) / abs(c)
                    scale = scales[row, j] if least < most else 0.0
                    bound = _greatest(-rest / abs(c), slack, strict[half], scale, least)
                    if bound < least and emptiness[row, j] == FILLED:
                        possible[row] = False
                    elif bound < most:
                        if c > 0:
                            high[row, j] = bound
                        else:
                            low[row, j] = 0.0 - bound
                        for other in uses[first_use[j] : first_use[j + 1]]:
                            if other != half and active[row, other] and not waits[other]:
                                queue[tail] = other
                                waits[other] = True
                                tail = (tail + 1) % len(queue)
                earlier += abs(c) * least
                size += abs(c * least)


@inline
def _greatest(bound: float, slack: float, strict: bool, scale: float, least: float) -> float:
    """The greatest value of the grid up to `bound`, which may be off by `slack`."""
    if scale > 0 and slack * scale > 0.5:  # The grid is nearly as fine as floats are.
        return (np.rint(bound * scale) - strict) / scale
    if strict:
        bound = np.nextafter(bound - slack, -np.inf)
    elif scale > 0:
        bound += slack
    elif bound < least <= bound + slack:
        bound = least
    if scale == 0:
        return bound
    point = np.rint(bound * scale)
    return (point - (point / scale > bound)) / scale
