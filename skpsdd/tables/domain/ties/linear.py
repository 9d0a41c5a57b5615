"""The half-spaces that ties give or imply, and narrowing intervals by them."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from skpsdd.base.floats import ALIKE
from skpsdd.base.jit import kernel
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
            if tie.op == "==":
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
        self._terms = csr_array(self.rows[:, :-1])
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
        emptiness: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
    ) -> np.ndarray:
        """Narrow `low` and `high` in place, on grids of `scales`. False for a hopeless row."""
        possible = np.ones(len(low), np.bool_)
        terms = self._terms
        sparse = terms.indptr.astype(np.int64), terms.indices.astype(np.int64), terms.data
        halves = self.rows[:, -1].copy(), self.is_strict, self._tolerances
        _narrow(*sparse, *halves, active, scales, emptiness, low, high, possible, self.n_sweeps)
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
    constants: np.ndarray,
    strict: np.ndarray,
    tolerances: np.ndarray,
    active: np.ndarray,
    scales: np.ndarray,
    emptiness: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    possible: np.ndarray,
    n_sweeps: int,
) -> None:
    """Narrow `low` and `high` (n_rows, n_columns) by the `active` (n_rows, n_halves) half-spaces.

    The terms of a half-space lie between two entries of `start`. It says nothing once a cell of it
    is empty. So it narrows a column only if all its others are filled, and a crossed interval is
    hopeless only if the column is filled too.
    """
    for row in range(len(low)):
        for _ in range(n_sweeps):
            changed = False
            for half in range(len(constants)):
                for term in range(start[half], start[half + 1] if active[row, half] else 0):
                    j = columns[term]
                    c = coefficients[term]
                    if emptiness[row, j] == EMPTY:
                        continue
                    rest = constants[half]
                    size = abs(constants[half])
                    applies = True
                    for other in range(start[half], start[half + 1]):
                        if other != term:
                            k = columns[other]
                            a = coefficients[other]
                            part = a * (low[row, k] if a > 0 else high[row, k])
                            rest = rest + part
                            size = size + abs(part)
                            applies &= emptiness[row, k] == FILLED
                    if not applies:
                        continue
                    # With a negative coefficient, the mirror image of the interval is narrowed.
                    least, most = low[row, j], high[row, j]
                    if c < 0:
                        least, most = -most, -least
                    slack = tolerances[half] * (size + abs(rest)) / abs(c)
                    scale = scales[row, j] if least < most else 0.0
                    bound = _greatest(-rest / abs(c), slack, strict[half], scale, least)
                    if bound < least and emptiness[row, j] == FILLED:
                        possible[row] = False
                    elif bound < most:
                        changed = True
                        if c > 0:
                            high[row, j] = bound
                        else:
                            low[row, j] = 0.0 - bound
            if not changed or not possible[row]:
                break


@kernel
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
