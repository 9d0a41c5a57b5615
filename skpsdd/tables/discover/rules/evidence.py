"""The rows that are searched, what counts as evidence for a rule, and how rules are written."""

import datetime
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import stats
from scipy.special import gammaln

from skpsdd.data.repeats import row_hashes
from skpsdd.data.typed.cells import as_times
from skpsdd.data.typed.clocks import to_wall
from skpsdd.logic.language.names import quote, quote_text
from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.columns.categories import Categories
from skpsdd.tables.domain.columns.times import Dates

N_SEARCHED = 5_000  # Rows. Constants come from all rows, and every rule is checked on all.
_BEYOND_CHANCE = 7.0  # In nats: a search of independent columns finds something once in 1,000.
# A rule has at most this share of the exceptions that shuffled columns would give it.
EXCEPTIONS = 0.25
EXCEPTIONS_TO_EQUATIONS = 0.5  # No mere trend makes most rows equal to the last digit.
_WRITABLE = 1e-280, 1e280  # The sizes of the numbers that a formula takes with all their digits.

# How far a rule's form speaks for it. A trend often passes for an implication or an offset, and
# most of all for one threshold that implies another. It seldom does for an equivalence.
LAW, CLAIM, GUESS = 1.0, 0.9, 0.4


class Candidate(NamedTuple):
    text: str
    solves: int | None = None  # For an equation, the column that is alone on its left.
    trust: float = LAW
    is_list: bool = False  # Of pairs.


@dataclass
class Table:
    """The rows, in an order that does not depend on the user's."""

    columns: Sequence[Column]
    values: np.ndarray
    tolerance: float
    places: list[int]  # The columns to search.
    _distinct: dict[int, np.ndarray] = field(default_factory=dict)

    @cached_property
    def sample(self) -> np.ndarray:
        return np.array(self.values[:N_SEARCHED], order="F")

    @property
    def in_turn(self) -> list[np.ndarray]:
        """The sample, on which most guesses fail at little cost; and then all rows, if more."""
        return [self.sample, self.values] if len(self.values) > N_SEARCHED else [self.sample]

    @cached_property
    def names(self) -> list[str]:
        return [quote(column.name) for column in self.columns]

    @cached_property
    def quantities(self) -> list[int]:
        return [place for place in self.places if self.columns[place].is_ordered]

    def axis(self, place: int) -> tuple[bool, bool]:
        """What two columns must share to be compared: being dates, and having a time zone."""
        return isinstance(self.columns[place], Dates), bool(self.columns[place].dtype.zone)

    def distinct(self, place: int) -> np.ndarray:
        if place not in self._distinct:
            cells = self.values[:, place]
            self._distinct[place] = np.unique(cells[~np.isnan(cells)])
        return self._distinct[place]

    def allowed(self, n_rows: int) -> int:
        """How many of so many rows may break a rule. A sample may have more than its share."""
        expected = self.tolerance * n_rows
        return int(expected + 1e-9 + 3 * math.sqrt(expected) * (n_rows < len(self.values)))

    def literal(self, place: int, value: float) -> str:
        """A value of a column, as a formula writes it."""
        column = self.columns[place]
        if isinstance(column, Categories):
            label = column.categories[int(value)]
            is_number = isinstance(label, int | float) and math.isfinite(label)
            return number(label) if is_number else quote_text(str(label))
        if not isinstance(column, Dates):
            return number(value)
        is_shifted = column.dtype.zone and not column.on_wall_clock
        wall = to_wall(np.array([value]), column.zone) if is_shifted else np.array([value])
        time: datetime.datetime = as_times(wall, column.kind)[0].item()
        return quote_text(str(time).removesuffix(" 00:00:00"))


def shuffled_alike(values: np.ndarray) -> np.ndarray:
    """The rows in an order that looks random, and is the same however they were ordered."""
    order = np.argsort(row_hashes(values))[np.random.default_rng(0).permutation(len(values))]
    return np.asfortranarray(values[order])


def beyond_chance(n_broken: Any, expected: Any, n_tests: Any, share: float = EXCEPTIONS) -> Any:
    """Whether so few exceptions, where independent columns give `expected`, are no accident."""
    bar = np.log(np.maximum(n_tests, 1)) + _BEYOND_CHANCE
    n_broken, expected, bar = np.broadcast_arrays(np.atleast_1d(n_broken), expected, bar)
    result = (n_broken <= share * expected) & (expected >= bar)
    doubtful = result & (n_broken > 0) & (expected < 5 * bar)
    result[doubtful] = (
        -stats.poisson.logcdf(n_broken[doubtful], expected[doubtful]) >= bar[doubtful]
    )
    return result


class Pairs(NamedTuple):
    """For each pair of some literals, the second half of which are the opposites of the first."""

    together: np.ndarray  # The rows in which both are true.
    expected: np.ndarray  # That number if the columns were independent.
    strength: np.ndarray  # In place of `expected`, for `beyond_chance`.

    @classmethod
    def of(cls, truths: np.ndarray) -> Self:
        """From flags (n_literals, n_rows). A literal and its opposite are false at a hole."""
        n = len(truths) // 2
        flags = truths.astype(np.float32)
        together = (flags @ flags.T).astype(np.float64)
        sizes = np.tile(together[:, :n] + together[:, n:], 2)  # Where the other is known.
        known = np.tile(sizes[:n] + sizes[n:], (2, 1))
        expected = sizes * sizes.T / np.maximum(known, 1)
        # The chance that two sets of rows miss each other is far below Poisson's if one is large.
        strength = expected.copy()
        never = np.nonzero(together == 0)
        a = sizes[never]
        b = sizes.T[never]
        rest = known[never] + 1
        strength[never] = (
            gammaln(rest) + gammaln(rest - a - b) - gammaln(rest - a) - gammaln(rest - b)
        )
        return cls(together, expected, strength)


def number(value: Any) -> str:
    """The text of the nearest number that a formula takes. Rules are judged by their text."""
    if abs(value) < 1e16 and value == int(value):
        return str(int(value))
    return repr(math.copysign(np.clip(abs(value), *_WRITABLE), value))


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` to `high`; of several, the greatest."""
    if low <= 0 <= high:
        return 0.0
    for decimals in range(-math.ceil(math.log10(max(-low, high))), 300):
        found = round(math.floor(high * 10.0**decimals + 1e-9) / 10.0**decimals, decimals)
        if low <= found <= high:
            return found
        if 10.0**-decimals < 1e-16 * abs(high):
            break
    return high


def total(terms: Iterable[tuple[float, str]]) -> str:
    """The text of a sum of positive multiples of names. That of "" is a constant."""
    texts = (
        name if c == 1 and name else f"{number(c)} * {name}".removesuffix(" * ")
        for c, name in terms
    )
    return " + ".join(texts) or "0"
