"""Rankings of named items, to bits and back."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from skpsdd.base.arguments import COUNT
from skpsdd.base.fitting import atomic_fit
from skpsdd.base.saving import Saved, public
from skpsdd.base.wording import abridge, listed
from skpsdd.data.cells import cell_blocks
from skpsdd.data.validation import select_columns
from skpsdd.logic.backend import TooLarge
from skpsdd.logic.constraint import Constraint
from skpsdd.logic.language.names import quote

MAX_ITEMS = 500
_TIE = (Set, tuple, list, np.ndarray)
_UNPLACED = -1
# The items at each place of a ranking: several for a tie, and None where it is not known.
_Ranking = list[list[Any] | None]


@public
class RankingEncoder(Saved, TransformerMixin, BaseEstimator):
    """Encode rankings as bits, with the constraint that such bits obey.

    A ranking lists items, strings or numbers, from the best down. It may stop early, hold None
    or NaN at a place that is not known, and hold a set of items that are tied. Bits that it
    leaves open are NaN, which the density estimators sum out. A ranking may also be a dict from
    items to their ranks, 1 for the best. Spaces around an item's name are ignored.

    With ``m`` items, column ``item * m + place`` is 1 when the item holds that place. It is
    named like ``"tea_1"``, counting places from 1; the item ``7`` is called ``item7``.

    Parameters
    ----------
    top : int, default=None
        Encode only which items are among the first `top`, with one column for each item.
    items : array-like, default=None
        All items, in the order of their columns. By default, those seen in `fit`, sorted.

    Attributes
    ----------
    items_ : ndarray of shape (m,)
        The items, in the order of their columns.
    feature_names_in_ : ndarray of str
        The names of the places, when `X` had column names that are all strings.

    Examples
    --------
    >>> from skpsdd import RankingEncoder
    >>> encoder = RankingEncoder()
    >>> bits = encoder.fit_transform([["tea", "milk", "coffee"], ["milk"]])
    >>> bits
    array([[ 0.,  0.,  1.,  0.,  1.,  0.,  1.,  0.,  0.],
           [ 0., nan, nan,  1.,  0.,  0.,  0., nan, nan]])
    >>> encoder.inverse_transform(bits).tolist()
    [['tea', 'milk', 'coffee'], ['milk', None, None]]
    >>> encoder.constraint_.count()
    6
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "top": [*COUNT, None],
        "items": ["array-like", None],
    }

    def __init__(self, top: int | None = None, *, items: Any = None) -> None:
        self.top = top
        self.items = items

    @atomic_fit
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the items.

        Parameters
        ----------
        X : list of rankings, or array-like of shape (n_samples, n_places)
            The items of each ranking, best first.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        rankings = self._rankings(X, reset=True)
        if self.items is None:
            seen = {item for ranking in rankings for tied in ranking for item in tied or ()}
            items = sorted(seen, key=lambda item: (isinstance(item, str), item))
        else:
            items = [_item(item) for item in self.items]
        if not items or None in items:
            raise ValueError("There must be at least one item, and none may be missing.")
        counts = Counter(map(_name, items))
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"Items must differ, but these repeat: {abridge(repeated)}.")
        if self.top is not None and self.top > len(items):
            raise ValueError(f"top={self.top} is more than the {len(items)} items.")
        if self.top is None and len(items) > MAX_ITEMS:
            raise ValueError(
                f"{len(items):,} items are past the limit of {MAX_ITEMS}: {listed(items)}. "
                "Remove any column that holds no choices, or set top."
            )
        self.items_ = np.array(items, None if {type(item) for item in items} == {int} else object)
        self.__dict__.pop("_cached_constraint", None)
        numbers = {item: index for index, item in enumerate(items)}
        for row, ranking in enumerate(rankings):
            self._groups(ranking, row, numbers)
        return self

    @property
    def constraint_(self) -> Constraint:
        """The rule that encoded rankings obey, for an estimator's `constraint`.

        It is compiled on first use. In a pipeline, write it as ``'permutation("*")'``, or with
        ``top=3`` as ``'exactly(3, "*")'``.
        """
        names = self.get_feature_names_out()
        if not hasattr(self, "_cached_constraint"):
            formula = 'permutation("*")' if self.top is None else f'exactly({self.top}, "*")'
            try:
                self._cached_constraint = Constraint.from_formula(formula, list(names))
            except TooLarge as error:
                raise TooLarge(f"{error} The items are {listed(self.items_.tolist())}.") from None
        return self._cached_constraint

    def before(self, first: Any, second: Any) -> Constraint:
        """Make the event that one item is ranked above another.

        Parameters
        ----------
        first, second : str or number
            Two of ``items_``.

        Returns
        -------
        Constraint
            For a density estimator's `probability`, or as a `given`.
        """
        names, items = self.get_feature_names_out(), self.items_.tolist()
        if self.top is not None:
            raise ValueError("With top, the columns do not tell the order of the items.")

        def place(item: Any) -> str:
            if _item(item) not in items:
                raise ValueError(f"{item!r} is not one of the items {listed(items)}.")
            columns = names.reshape(len(items), -1)[items.index(_item(item))]
            return " + ".join(f"{i} * {quote(name)}" for i, name in enumerate(columns, 1))

        return Constraint.from_formula(f"{place(first)} < {place(second)}", list(names))

    def transform(self, X: Any) -> np.ndarray:
        """Encode rankings.

        Parameters
        ----------
        X : list of rankings, or array-like of shape (n_samples, n_places)
            The items of each ranking, best first.

        Returns
        -------
        ndarray of float, of shape (n_samples, m * m), or (n_samples, m) with `top`
            0, 1, and NaN for a bit that the ranking leaves open.
        """
        check_is_fitted(self, "items_")
        rankings, m = self._rankings(X, reset=False), len(self.items_)
        numbers = {item: index for index, item in enumerate(self.items_.tolist())}
        groups = [self._groups(ranking, row, numbers) for row, ranking in enumerate(rankings)]
        of_item, of_place = np.array(groups, np.int32).transpose(1, 0, 2)
        if self.top is None:
            may_hold = of_item[:, :, None] == of_place[:, None, :]
            is_open = may_hold & (may_hold.sum(axis=2, keepdims=True) > 1)
            return np.where(is_open, np.nan, may_hold).reshape(len(groups), m * m)
        inside, outside = (
            np.array(list(map(np.isin, of_item, part))) for part in np.hsplit(of_place, [self.top])
        )
        return np.where(inside & outside, np.nan, inside)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Decode bits, such as the samples or completions of a density estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, m * m), or (n_samples, m) with `top`
            Bits with NaN. A row that is no ranking is an error.

        Returns
        -------
        ndarray of shape (n_samples, m), or (n_samples, top)
            Items, best first, and None at each place that is open or tied. With `top` they
            are in the order of ``items_``.
        """
        names, m = list(self.get_feature_names_out()), len(self.items_)
        cells = np.concatenate(list(cell_blocks(select_columns(X, names), names)))
        if self.top is None:
            grid = cells.reshape(-1, m, m)
            valid = _may_sum_to(grid, 1, 1).all(axis=1) & _may_sum_to(grid, 1, 2).all(axis=1)
            indices, known = grid.argmax(axis=1), grid.max(axis=1) == 1
        else:
            valid = _may_sum_to(cells, self.top, 1)
            indices = np.argsort(-cells, axis=1, kind="stable")[:, : self.top]
            known = np.take_along_axis(cells, indices, axis=1) == 1
        if not valid.all():
            rule = f"exactly {self.top} bits" if self.top else "one bit for each item and place"
            raise ValueError(f"Row {valid.argmin()} is not a ranking: it must set {rule}.")
        items = self.items_[indices]
        return items if known.all() else np.where(known, items, np.array(None))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of bits.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self, "items_")
        names = [_name(item) for item in self.items_.tolist()]
        if self.top is None:
            names = [f"{name}_{place + 1}" for name in names for place in range(len(names))]
        return np.array(names, object)

    def _rankings(self, X: Any, reset: bool) -> list[_Ranking]:
        if sparse.issparse(X):
            raise ValueError("Rankings cannot be sparse: each row must list items, best first.")
        if reset or hasattr(X, "__array__"):  # A list has no names to compare with those of fit.
            validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)
        rows = np.asarray(X, object) if hasattr(X, "__array__") else X
        if not _is_sequence(rows) or not len(rows):
            raise ValueError("X must be a list or a table that holds at least one ranking.")
        return [list(_places(ranking, row)) for row, ranking in enumerate(rows)]

    @staticmethod
    def _groups(ranking: _Ranking, row: int, numbers: dict[Any, int]) -> tuple[list, list]:
        """A label for each item and each place. An item holds one of the places with its label."""
        of_item, of_place = [_UNPLACED] * len(numbers), [_UNPLACED] * len(numbers)
        place = 0
        for label, tied in enumerate(ranking):
            place += tied is None
            for item in tied or ():
                if item not in numbers:
                    raise ValueError(
                        f"Row {row} has the unknown item {item!r}, not one of {listed(numbers)}."
                    )
                if of_item[numbers[item]] != _UNPLACED:
                    raise ValueError(f"Row {row} ranks {item!r} twice.")
                if place >= len(numbers):
                    raise ValueError(
                        f"Row {row} has {item!r} at place {place + 1}, but there are only "
                        f"{len(numbers)} items. List them all in items."
                    )
                of_item[numbers[item]] = of_place[place] = label
                place += 1
        return of_item, of_place

    def __dir__(self) -> list[str]:
        """A notebook shows every fitted attribute listed here, which would compile the rule."""
        return [name for name in object.__dir__(self) if name != "constraint_"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # A matrix of just any numbers holds no rankings.
        tags.input_tags.string = tags.input_tags.allow_nan = tags.no_validation = True
        return tags


def _is_sequence(value: Any) -> bool:
    return np.iterable(value) and hasattr(value, "__len__") and not isinstance(value, str | Mapping)


def _places(ranking: Any, row: int) -> Iterator[list[Any] | None]:
    if isinstance(ranking, Mapping):
        ranking = _by_rank(ranking, row)
    if not _is_sequence(ranking):
        raise ValueError(
            f"Row {row} must be a list of items, best first, not {ranking!r:.60}. "
            "Put a single ranking in a list of its own."
        )
    for place in [ranking] if isinstance(ranking, Set) else ranking:
        try:
            tied = [_item(value) for value in (place if isinstance(place, _TIE) else [place])]
        except ValueError as error:
            raise ValueError(f"Row {row}: {error}") from None
        yield None if tied == [None] else [item for item in tied if item is not None]


def _by_rank(ranks: Mapping, row: int) -> list:
    """The list for a dict of ranks. Equal ranks are a tie, and a skipped one is not known."""
    tied: dict[int, list] = {}
    for item, value in ranks.items():
        if (rank := _item(value)) is None:
            continue
        if not isinstance(rank, int) or not 1 <= rank <= MAX_ITEMS:
            raise ValueError(
                f"Row {row} gives {item!r} the rank {value!r}, not one from 1 to {MAX_ITEMS}."
            )
        tied.setdefault(rank, []).append(item)
    places, n_filled = list[Any](), 0
    for rank in sorted(tied):
        places += [*[None] * (rank - 1 - n_filled), tied[rank]]
        n_filled = max(n_filled, rank - 1) + len(tied[rank])
    return places


def _item(value: Any) -> Any:
    """A plain string or number, or None for any kind of empty cell."""
    if isinstance(value, str):
        return str(value).strip() or None
    if isinstance(value, Integral):
        return int(value)
    if value is None or type(value).__name__ == "NAType":
        return None
    if isinstance(value, Real):  # Padding with NaN turns a column of ints into floats.
        number = float(value)
        return None if number != number else int(number) if number.is_integer() else number
    raise ValueError(f"An item must be a string or a number, not {value!r:.60}.")


def _name(item: Any) -> str:
    return item if isinstance(item, str) else f"item{item}"


def _may_sum_to(cells: np.ndarray, total: int, axis: int) -> np.ndarray:
    return ((cells == 1).sum(axis=axis) <= total) & ((cells != 0).sum(axis=axis) >= total)
