"""How kernels are compiled, and the bit instructions that they use."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event
from numba.extending import intrinsic

# No fastmath, which makes tests for -inf and NaN false, and no parallel, which breaks under fork.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable) -> Any:
    """Compile on first use, serial and free of the GIL; cache on disk where that is possible."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable.
        return numba.njit(**_OPTIONS)(function)


def inline(function: Callable) -> Any:
    """Compile a small helper that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: Any) -> None:
        if not self.announced:
            self.announced = True
            print("Compiling kernels, once after installing (up to 30 s).", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


def announce_compiling(verbose: bool) -> contextlib.AbstractContextManager:
    """A context that explains the pause, if a kernel has to be compiled in it."""
    if not verbose:
        return contextlib.nullcontext()
    return event.install_listener("numba:compile", _Announcer())


@intrinsic
def popcount(context: Any, word: Any) -> tuple:
    """The number of set bits in a uint64."""
    return numba.int64(numba.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(context: Any, word: Any) -> tuple:
    """The position of the lowest set bit in a uint64 that is not zero."""

    def generate(context: Any, builder: Any, _: Any, args: tuple) -> Any:
        return builder.cttz(args[0], context.get_constant(numba.boolean, True))

    return numba.int64(numba.uint64), generate
