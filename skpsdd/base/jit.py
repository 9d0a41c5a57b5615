"""How kernels are compiled, and the bit instruction that they use."""

import contextlib
import functools
import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event
from numba.extending import intrinsic

# No fastmath, which makes tests for -inf and NaN false, and no parallel, which breaks under fork.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(rb"^from (skpsdd[\w.]*) import", re.MULTILINE)
_DAMAGED = (EOFError, OSError, pickle.UnpicklingError)


@functools.cache
def _source(module: str) -> bytes:
    path = Path(__file__).parents[2].joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()


@functools.cache
def _stamp(module: str) -> bytes:
    """A digest of a module and of all that it imports names from, however indirectly.

    A compiled kernel holds the code and the constants of other files, but numba stamps it with
    its own file alone. It would go on running the old code after an upgrade.
    """
    imported = [name.decode() for name in _IMPORT.findall(_source(module))]
    return hashlib.sha256(b"".join([_source(module), *map(_stamp, imported)])).digest()


class _Files(caching.IndexDataCacheFile):
    def save(self, key: Any, data: Any) -> None:
        """Write the code first. numba starts with the index, which may then point at old code."""
        overloads = self._load_index()
        overloads.setdefault(key, self._data_name(len(overloads) + 1))
        self._save_data(overloads[key], data)
        self._save_index(overloads)


class _Cache(caching.FunctionCache):
    """numba's cache on disk, with a full stamp. Where it fails, the kernel is compiled."""

    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        stamp = _stamp(function.__module__)
        self._cache_file = _Files(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, *args: Any) -> Any:
        try:
            return super().load_overload(*args)
        except _DAMAGED:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *args: Any) -> None:
        with contextlib.suppress(*_DAMAGED):
            super().save_overload(*args)


def kernel(function: Callable) -> Any:
    """Compile on first use, serial and free of the GIL; cache on disk where that is possible."""
    compiled = numba.njit(**_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        with contextlib.suppress(RuntimeError, OSError):  # No writable folder, or no source.
            compiled._cache = _Cache(function)
    return compiled


def inline(function: Callable) -> Any:
    """Compile a small helper that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: Any) -> None:
        if not self.announced:
            self.announced = True
            print("Compiling kernels, once after installing (up to a minute).", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


def announce_compiling(verbose: bool) -> contextlib.AbstractContextManager:
    """A context that explains the pause, if a kernel has to be compiled in it."""
    if not verbose:
        return contextlib.nullcontext()
    return event.install_listener("numba:compile", _Announcer())


@intrinsic
def lowest_bit(context: Any, word: Any) -> tuple:
    """The position of the lowest set bit in a uint64 that is not zero."""

    def generate(context: Any, builder: Any, _: Any, args: tuple) -> Any:
        return builder.cttz(args[0], context.get_constant(numba.boolean, True))

    return numba.int64(numba.uint64), generate
