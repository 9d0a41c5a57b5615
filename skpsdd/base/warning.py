"""Warnings that point at the user's own line."""

import inspect
import warnings

_PLUMBING = ("skpsdd", "sklearn", "joblib", "numpy")


def warn(message: str, category: type[Warning]) -> None:
    """Warn on behalf of the nearest caller outside this package and those that wrap its calls."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _PLUMBING:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
