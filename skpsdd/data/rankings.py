"""Reading rankings in the forms in which users hold them."""

from collections.abc import Iterator, Mapping, Set
from itertools import accumulate
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from skpsdd.base.wording import listed

_LIST = (tuple, list, np.ndarray)
UNPLACED = -1


def read_rows(X: Any) -> Any:
    """The rankings in a list or a table, each still in the user's form."""
    if sparse.issparse(X):
        raise ValueError("Rankings cannot be sparse: each row must list items, best first.")
    rows = np.asanyarray(X, object) if hasattr(X, "__array__") else X
    rows = rows.tolist() if np.ma.isMaskedArray(rows) else rows  # A masked cell becomes None.
    if not _is_sequence(rows) or not len(rows):
        raise ValueError("X must be a list or a table that holds at least one ranking.")
    if isinstance(rows, np.ndarray) and rows.shape[1:] == (1,):
        # A lone column of lists holds whole rankings, not ties for the first place.
        return [cell if isinstance(cell, (*_LIST, Mapping)) else [cell] for cell in rows[:, 0]]
    return rows


def items_of(ranking: Any, row: int) -> Iterator[Any]:
    """The items that a ranking places."""
    return (item for _, tied in _ties(ranking, row, 0) for item in tied)


def tie_groups(ranking: Any, row: int, numbers: dict[Any, int]) -> np.ndarray:
    """A label for each item, and one for each place. An item holds a place that has its label.

    The items that the ranking leaves out share the label UNPLACED with the places left over.
    """
    groups = np.full((2, len(numbers)), UNPLACED, np.int32)
    of_item, of_place = groups
    for first, tied in _ties(ranking, row, len(numbers)):
        for place, item in enumerate(tied, first):
            if item not in numbers:
                raise ValueError(
                    f"Row {row} has the unknown item {item!r}, not one of {listed(numbers)}."
                )
            if of_item[numbers[item]] != UNPLACED:
                raise ValueError(f"Row {row} ranks {item!r} twice.")
            if place >= len(numbers):
                raise ValueError(
                    f"Row {row} has {item!r} at place {place + 1}, but there are only "
                    f"{len(numbers)} items. List them all in items."
                )
            of_item[numbers[item]] = of_place[place] = first
    return groups


def _ties(ranking: Any, row: int, n_items: int) -> Iterator[tuple[int, list]]:
    """Each set of tied items, or single item, with the first place that it holds, from 0."""
    if isinstance(ranking, Mapping):
        yield from _by_rank(ranking, row, n_items)
        return
    if not _is_sequence(ranking):
        raise ValueError(
            f"Row {row} must be a list of items, best first, not {ranking!r:.60}. "
            "Put a single ranking in a list of its own."
        )
    place = 0
    for entry in [ranking] if isinstance(ranking, Set) else ranking:
        values = entry if isinstance(entry, (Set, *_LIST)) else [entry]
        cells = [_item_in_row(value, row) for value in values]
        tied = [item for item in cells if item is not None]
        yield place, tied
        place += 1 if cells == [None] else len(tied)


def _by_rank(ranks: Mapping, row: int, n_items: int) -> Iterator[tuple[int, list]]:
    """`_ties` for a dict of ranks, in which equal ranks are a tie and a skipped one is not known.

    Three items tied for the lead and a fourth may have the ranks 1, 1, 1, 4 or 1, 1, 1, 2, or the
    mean of their places, 2, 2, 2, 4, or the last of them, 3, 3, 3, 4.
    """
    by_rank: dict[float, list] = {}
    for item, value in ranks.items():
        if (rank := _item_in_row(value, row)) is None:
            continue
        if isinstance(rank, str) or not 1 <= rank < np.inf:
            raise ValueError(
                f"Row {row} gives {item!r} the rank {value!r}, but ranks count from 1."
            )
        if (name := _item_in_row(item, row)) is not None:
            by_rank.setdefault(rank, []).append(name)
    given = sorted(by_rank)
    ties = [by_rank[rank] for rank in given]
    bounds = list(accumulate(map(len, ties), initial=0))  # The places, if none is skipped.
    firsts = [rank - (len(by_rank[rank]) + 1) / 2 for rank in given]  # If ranks are mean places.
    are_means = firsts == bounds[:-1] or any(rank % 1 for rank in given)
    if given == bounds[1:] and bounds[-1] == n_items:  # Otherwise a first place may be skipped.
        firsts = list(bounds[:-1])
    elif not are_means:
        firsts = [rank - 1 for rank in given]
    place = 0
    for rank, first, tied in zip(given, firsts, ties, strict=True):
        if are_means and (first % 1 or first < place):
            raise ValueError(
                f"Row {row} gives {tied[0]!r} the rank {rank}, which is neither a place nor the "
                "mean of the places of a tie. Turn scores into ranks first."
            )
        place = max(place, int(first))
        yield place, tied
        place += len(tied)


def _is_sequence(value: Any) -> bool:
    return np.iterable(value) and hasattr(value, "__len__") and not isinstance(value, str | Mapping)


def _item_in_row(value: Any, row: int) -> Any:
    try:
        return as_item(value)
    except ValueError as error:
        raise ValueError(f"Row {row}: {error}") from None


def as_item(value: Any) -> Any:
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
