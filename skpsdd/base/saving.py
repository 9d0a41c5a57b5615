"""What makes saved models outlive a release: stable import paths, and a versioned state."""

import inspect
from typing import Any, TypeVar

from skpsdd.base import formats

_KEY = "_skpsdd_format"
_T = TypeVar("_T")


def public(definition: _T) -> _T:
    """Have pickles name a class or function as ``skpsdd.<name>``, wherever its file is."""
    definition.__module__ = "skpsdd"
    return definition


class Saved:
    """Pickles in the form that `formats` states, and loads every earlier format."""

    def _to_state(self) -> dict[str, Any]:
        """By default the attributes, but for those named ``_cached...``, which are derived."""
        state: Any = super().__getstate__()
        return {name: value for name, value in state.items() if not name.startswith("_cached")}

    def _from_state(self, state: dict[str, Any]) -> None:
        if hasattr(self, "get_params"):  # An argument that is newer than the model has its default.
            arguments = inspect.signature(type(self)).parameters.values()
            state = {a.name: a.default for a in arguments if a.default is not a.empty} | state
        getattr(super(), "__setstate__", self.__dict__.update)(state)

    def __getstate__(self) -> dict[str, Any]:
        return {**self._to_state(), _KEY: formats.VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_KEY, formats.VERSION)
        self._from_state(formats.migrate(type(self), state, version))
