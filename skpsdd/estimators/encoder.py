"""Rankings of named items, to bits and back."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skpsdd.base.arguments import COUNT
from skpsdd.base.fitting import atomic_fit
from skpsdd.base.saving import Saved, public
from skpsdd.base.wording import abridge, listed
from skpsdd.data.cells import cell_blocks
from skpsdd.data.columns import check_columns
from skpsdd.data.rankings import UNPLACED, as_item, items_of, read_rows, tie_groups
from skpsdd.data.validation import select_columns
from skpsdd.logic.backend import TooLarge
from skpsdd.logic.constraint import Constraint
from skpsdd.logic.language.names import quote

MAX_ITEMS = 500


@public
class RankingEncoder(Saved, TransformerMixin, BaseEstimator):
    """Encode rankings as bits, with the constraint that such bits obey.

    A ranking lists items, strings or numbers, from the best down. It may stop early, hold None
    or NaN at a place that is not known, and hold a set of items that are tied. Bits that it
    leaves open are NaN, which the density estimators sum out. A ranking may also be a dict from
    items to their ranks, 1 for the best, with ties numbered in any of pandas' ways. Spaces
    around an item's name are ignored.

    With ``m`` items, column ``item * m + place`` is 1 when the item holds that place. It is
    named like ``"tea_1"``, counting places from 1; the item ``7`` is called ``item7``.

    Parameters
    ----------
    top : int, default=None
        Encode only which items are among the first `top`, with one column for each item.
    items : array-like, default=None
        All items, in the order of their columns. By default, those seen in `fit`, sorted.
    places : int, default=None
        Encode only the first `places`, in order, in the columns ``item * places + place``. This
        takes hundreds of items.

    Attributes
    ----------
    items_ : ndarray of shape (m,)
        The items, in the order of their columns.
    n_features_in_ : int
        The number of columns seen in `fit`, or the length of its longest ranking. Later rankings
        may have any length.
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
        "places": [*COUNT, None],
    }

    def __init__(
        self, top: int | None = None, *, items: Any = None, places: int | None = None
    ) -> None:
        self.top = top
        self.items = items
        self.places = places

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
        if self.top is not None and self.places is not None:
            raise ValueError(
                "Set top, which forgets the order, or places, which keeps it: not both."
            )
        rankings = read_rows(X)
        check_columns(self, X, reset=True)
        if self.items is None:
            seen = {item for row, ranking in enumerate(rankings) for item in items_of(ranking, row)}
            items = sorted(seen, key=lambda item: (isinstance(item, str), item))
        else:
            items = [as_item(item) for item in self.items]
        if not items or None in items:
            raise ValueError("There must be at least one item, and none may be missing.")
        counts = Counter(map(_name, items))
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"Items must differ, but these repeat: {abridge(repeated)}.")
        for name, value in (("top", self.top), ("places", self.places)):
            if value is not None and value > len(items):
                raise ValueError(f"{name}={value} is more than the {len(items)} items.")
        if self.top is None and self.places is None and len(items) > MAX_ITEMS:
            raise ValueError(
                f"{len(items):,} items are past the limit of {MAX_ITEMS}: {listed(items)}. "
                "Remove any column that holds no choices, or set places or top."
            )
        self.items_ = np.array(items, None if {type(item) for item in items} == {int} else object)
        self.__dict__.pop("_cached_constraint", None)
        self._groups(rankings)  # Refuse now what transform would.
        is_table = len(getattr(X, "shape", ())) == 2
        self.n_features_in_ = X.shape[1] if is_table else max(map(len, rankings))
        return self

    @property
    def constraint_(self) -> Constraint:
        """The rule that encoded rankings obey, for an estimator's `constraint`.

        It is compiled on first use. In a pipeline, write it as ``'permutation("*")'``, or with
        ``top=3`` as ``'exactly(3, "*")'``. With `places`, take it from an encoder that has the
        same `items`.
        """
        names = self.get_feature_names_out()
        if not hasattr(self, "_cached_constraint"):
            if self.places is not None:
                formula = first_places([quote(name) for name in names], self.places)
            else:
                formula = 'permutation("*")' if self.top is None else f'exactly({self.top}, "*")'
            try:
                self._cached_constraint = Constraint.from_formula(formula, list(names))
            except TooLarge as error:
                raise TooLarge(f"{error} The items are {listed(self.items_.tolist())}.") from None
        return self._cached_constraint

    def before(self, first: Any, second: Any) -> Constraint:
        """Make the event that one item is ranked above another.

        With `places`, `first` must hold one of them, and `second` a later one or none.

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

        def columns(item: Any) -> list[str]:
            if as_item(item) not in items:
                raise ValueError(f"{item!r} is not one of the items {listed(items)}.")
            return [*map(quote, names.reshape(len(items), -1)[items.index(as_item(item))])]

        # In any order of the columns, a BDD of this need only remember each item's best place.
        leading, other = columns(first), columns(second)
        cases = (
            f"{name} & ~({' | '.join(other[: place + 1])})" for place, name in enumerate(leading)
        )
        return Constraint.from_formula(" | ".join(cases), list(names))

    def transform(self, X: Any) -> np.ndarray:
        """Encode rankings.

        Parameters
        ----------
        X : list of rankings, or array-like of shape (n_samples, n_places)
            The items of each ranking, best first.

        Returns
        -------
        ndarray of float, of shape (n_samples, n_bits)
            0, 1, and NaN for a bit that the ranking leaves open. There are ``m * m`` bits, or
            ``m * places``, or ``m`` with `top`.
        """
        check_is_fitted(self, "items_")
        rankings = read_rows(X)
        if hasattr(X, "__array__"):  # A list has no names to compare with those of fit.
            check_columns(self, X, reset=False)
        of_item, of_place = self._groups(rankings)
        if self.top is None:
            may_hold = of_item[:, :, None] == of_place[:, None, : self.places]
            labels = of_item - UNPLACED
            is_tied = np.array([np.bincount(row)[row] > 1 for row in labels])
            bits = np.where(may_hold & is_tied[:, :, None], np.nan, may_hold)
            return bits.reshape(len(rankings), -1)
        inside, outside = (
            np.array(list(map(np.isin, of_item, part))) for part in np.hsplit(of_place, [self.top])
        )
        return np.where(inside & outside, np.nan, inside)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Decode bits, such as the samples or completions of a density estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_bits)
            Bits with NaN. A row that is no ranking is an error.

        Returns
        -------
        ndarray of shape (n_samples, m), (n_samples, places) or (n_samples, top)
            Items, best first, and None at each place that is open or tied. With `top` they
            are in the order of ``items_``.
        """
        names, m = list(self.get_feature_names_out()), len(self.items_)
        cells = np.concatenate(list(cell_blocks(select_columns(X, names), names)))
        if self.top is None:
            grid = cells.reshape(len(cells), m, -1)
            valid = _may_sum_to(grid, 1, 1).all(axis=1) & ((grid == 1).sum(axis=2) <= 1).all(axis=1)
            valid &= (grid != 0).any(axis=2).sum(axis=1) >= grid.shape[2]
            indices, known = grid.argmax(axis=1), grid.max(axis=1) == 1
        else:
            valid = _may_sum_to(cells, self.top, 1)
            indices = np.argsort(-cells, axis=1, kind="stable")[:, : self.top]
            known = np.take_along_axis(cells, indices, axis=1) == 1
        if not valid.all():
            rule = f"exactly {self.top} bits" if self.top else "a different item at each place"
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
            places = range(1, (self.places or len(names)) + 1)
            names = [f"{name}_{place}" for name in names for place in places]
        return np.array(names, object)

    def _groups(self, rankings: Any) -> np.ndarray:
        """`tie_groups` for all rankings, of shape (2, n_samples, m)."""
        numbers = {item: index for index, item in enumerate(self.items_.tolist())}
        groups = [tie_groups(ranking, row, numbers) for row, ranking in enumerate(rankings)]
        return np.stack(groups, axis=1)

    def __dir__(self) -> list[str]:
        """A notebook shows every fitted attribute listed here, which would compile the rule."""
        return [name for name in object.__dir__(self) if name != "constraint_"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # A matrix of just any numbers holds no rankings.
        tags.input_tags.string = tags.input_tags.allow_nan = tags.no_validation = True
        return tags


def first_places(columns: Sequence[str], places: int) -> str:
    """The rule for `columns` in the order item by place: each place has an item of its own."""
    by_place = (", ".join(columns[place::places]) for place in range(places))
    by_item = (", ".join(columns[i : i + places]) for i in range(0, len(columns), places))
    rules = [f"exactly(1, {line})" for line in by_place] + [
        f"atmost(1, {line})" for line in by_item
    ]
    return " & ".join(rules)


def _name(item: Any) -> str:
    return item if isinstance(item, str) else f"item{item}"


def _may_sum_to(cells: np.ndarray, total: int, axis: int) -> np.ndarray:
    return ((cells == 1).sum(axis=axis) <= total) & ((cells != 0).sum(axis=axis) >= total)
