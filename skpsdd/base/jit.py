"""How kernels are compiled, and the bit instruction that they use."""

import contextlib
import functools
import gc
import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, codegen, compiler
from numba.extending import intrinsic

# No fastmath, which makes tests for -inf and NaN false, and no parallel, which breaks under fork.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}
_optimising = type(numba.config.OPT)  # From a level. The highest, 3, gains next to nothing.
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


@contextlib.contextmanager
def _changed(owner: Any, **values: Any) -> Iterator[None]:
    """Other attributes for a part of numba, while its compiler's lock is held."""
    old = {name: getattr(owner, name) for name in values}
    vars(owner).update(values)
    try:
        yield
    finally:
        vars(owner).update(old)


class _Library(codegen.JITCodeLibrary):
    """The code of one function, with all that it calls.

    numba optimises each and makes machine code of it, and does both again within every caller.
    Here that is done once, for a function that Python calls.
    """

    def _is_helper(self) -> bool:
        names = [function.name for function in self.get_defined_functions()]
        is_called = any(name.startswith(("_ZN7cpython", "cfunc.")) for name in names)
        return not is_called and any(name.startswith("_ZN") for name in names)

    def _optimize_final_module(self) -> None:
        if not self._is_helper():
            with _changed(numba.config, OPT=_optimising(2)):
                super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        functions = list(self.get_defined_functions()) if self._is_helper() else []
        linkages = [function.linkage for function in functions]
        for function in functions:
            function.linkage = "available_externally"
        super()._finalize_final_module()
        for function, linkage in zip(functions, linkages, strict=True):
            function.linkage = linkage


class _Compiler(compiler.Compiler):
    """numba's own, but sparing: a first fit spends most of its time here."""

    def compile_extra(self, function: Callable) -> Any:
        _announce()
        collects = gc.isenabled()
        gc.disable()  # Compiling makes millions of objects, and a sweep visits all that Python has.
        try:
            with (
                _changed(self.state.targetctx.codegen(), _library_class=_Library),
                _changed(numba.config, OPT=_optimising(0)),
            ):
                return super().compile_extra(function)
        finally:
            if collects:
                gc.enable()


def kernel(function: Callable) -> Any:
    """Compile on first use, serial and free of the GIL; cache on disk where that is possible."""
    compiled = numba.njit(pipeline_class=_Compiler, **_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        with contextlib.suppress(RuntimeError, OSError):  # No writable folder, or no source.
            compiled._cache = _Cache(function)
    return compiled


def helper(function: Callable) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable) -> Any:
    """The same, for one that is copied into each place that calls it."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


@functools.cache
def _announce() -> None:
    """Explain the pause, once, to someone who is waiting at a terminal or a notebook."""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    if is_terminal or hasattr(sys, "ps1") or "ipykernel" in sys.modules:
        print("skpsdd is compiling the kernels that it has not cached yet.", file=sys.stderr)


@intrinsic
def lowest_bit(context: Any, word: Any) -> tuple:
    """The position of the lowest set bit in a uint64 that is not zero."""

    def generate(context: Any, builder: Any, _: Any, args: tuple) -> Any:
        return builder.cttz(args[0], context.get_constant(numba.boolean, True))

    return numba.int64(numba.uint64), generate
