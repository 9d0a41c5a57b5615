"""The names of columns, and how two lists of them are matched."""

from collections.abc import Sequence
from typing import Any


def default_names(n_features: int) -> list[str]:
    """The names of the columns of an array."""
    return [f"x{i}" for i in range(n_features)]


def match_by_position(own: Sequence[str], other: Sequence[str]) -> bool:
    """Whether to pair two lists of columns in order, because one has only default names."""
    if len(own) != len(other) or set(own) == set(other):
        return False
    if default_names(len(own)) not in (list(own), list(other)):
        return False
    places = {name: place for place, name in enumerate(other)}
    for place, name in enumerate(own):
        if places.get(name, place) != place:
            raise ValueError(
                f"The columns cannot be matched: {name} is column {place} on one side and column "
                f"{places[name]} on the other. Use the same names, or an array to go by position."
            )
    return True


def column_names(X: Any) -> list[str]:
    """The names of a frame's columns, or none unless they are all strings."""
    names = list(getattr(X, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []


def feature_names(estimator: Any) -> list[str]:
    """What formulas call the columns that `estimator` saw in `fit`."""
    names = getattr(estimator, "feature_names_in_", None)
    return default_names(estimator.n_features_in_) if names is None else [*map(str, names)]
