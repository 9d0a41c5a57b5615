"""What makes saved models outlive a release: stable import paths and a format version."""

from typing import Any, TypeVar

FORMAT_VERSION = 1
_KEY = "_skpsdd_format"
_T = TypeVar("_T")


def public(definition: _T) -> _T:
    """Have pickles name a class or function as ``skpsdd.<name>``, wherever its file is."""
    definition.__module__ = "skpsdd"
    return definition


class Versioned:
    """Saves its attributes with the format version, and refuses a newer format.

    Attributes whose names start with ``_cached`` are derived from the others and not saved.
    """

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        kept = {name: value for name, value in state.items() if not name.startswith("_cached")}
        return {**kept, _KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_KEY, FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this release of "
                f"skpsdd reads formats up to {FORMAT_VERSION}. Upgrade skpsdd to load it."
            )
        getattr(super(), "__setstate__", self.__dict__.update)(state)
