"""Moving BDDs between dd's two back ends and plain diagrams."""

import copyreg
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from dd import autoref, bdd

from skpsdd.base.saving import public
from skpsdd.logic.diagram import FALSE, TRUE, Diagram

try:
    from dd import cudd
except ImportError:  # dd has no compiled wheel for macOS, Windows or ARM.
    cudd = None

FUNCTION_TYPES = tuple(module.Function for module in (autoref, cudd) if module)
MAX_NODES = 1_000_000
_CUDD_BYTES = 128 * MAX_NODES
_recursion_lock = threading.RLock()


class TooLarge(ValueError):
    """A BDD, or a circuit made from one, passed its limit."""


class _Disposable(bdd.BDD):
    """autoref's store of nodes, without the audit on deletion, which a full one fails noisily."""

    def __del__(self) -> None:
        pass


def new_manager(names: Sequence[str]) -> Any:
    """A manager of our own, with `names` in a fixed order and a cap on its memory."""
    manager: Any  # The two back ends share no concrete type.
    if cudd:
        manager = cudd.BDD(memory_estimate=_CUDD_BYTES, initial_cache_size=2**12)
        manager.configure(reordering=False, max_memory=_CUDD_BYTES)
    else:
        manager = autoref.BDD()
        manager._bdd.__class__ = _Disposable
        manager._bdd.max_nodes = 2 * MAX_NODES
    manager.declare(*names)
    return manager


def collect_garbage(manager: Any) -> None:
    """Free dead nodes when room is short. cudd does that by itself."""
    if not cudd and len(manager) > MAX_NODES:
        manager.collect_garbage()


def is_exhausted(error: Exception) -> bool:
    """Whether `error` is a manager's way to say that it reached its cap."""
    return any(sign in str(error) for sign in ("NULL", "out of memory", "max_nodes"))


@contextmanager
def room_to_recurse(n_variables: int) -> Iterator[None]:
    """Lift Python's recursion limit for autoref, which recurses once for each variable."""
    with _recursion_lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + 2 * n_variables)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


def support(function: Any) -> list[str]:
    """The variables of a dd function, in its manager's present order."""
    with room_to_recurse(len(function.bdd.vars)):
        return sorted(function.support, key=function.bdd.level_of_var)


def freeze(functions: Sequence[Any], levels: Mapping[str, int], order: np.ndarray) -> Diagram:
    """The diagram of functions of one manager, whose order `levels` must agree with.

    Nodes are numbered by a depth-first walk, so both back ends give the same diagram.
    """
    manager = functions[0].bdd
    numbers = {int(manager.false): FALSE, int(manager.true): TRUE}
    nodes: list[tuple] = [(len(order), FALSE, FALSE), (len(order), TRUE, TRUE)]
    stack: list[tuple[Any, Any]] = [(function, None) for function in reversed(functions)]
    while stack:
        function, children = stack.pop()
        if children:
            numbers[int(function)] = len(nodes)
            nodes.append((levels[function.var], *(numbers[int(child)] for child in children)))
            if len(nodes) > MAX_NODES:
                raise TooLarge(f"The BDD has more than the limit of {MAX_NODES:,} nodes.")
        elif int(function) not in numbers:
            low, high = function.low, function.high
            if function.negated:  # .low and .high ignore the complement bit.
                low, high = ~low, ~high
            stack += [(function, (low, high)), (high, None), (low, None)]
    level, low, high = np.array(nodes, np.int32).T.copy()
    roots = np.array([numbers[int(function)] for function in functions], np.int32)
    return Diagram(np.array(order, np.int32), level, low, high, roots)


def thaw(diagram: Diagram, manager: Any, variables: Sequence[Any], n_roots: int = 1) -> list[Any]:
    """The first roots of `diagram` in `manager`; `variables` holds a function for each variable."""
    functions, roots = [manager.false, manager.true], diagram.roots[:n_roots].tolist()
    for node in range(2, max(roots) + 1):
        test = variables[diagram.order[diagram.level[node]]]
        functions.append(
            manager.ite(test, functions[diagram.high[node]], functions[diagram.low[node]])
        )
    return [functions[root] for root in roots]


@public
def _rebuild_bdd(names: list[str], *arrays: np.ndarray) -> Any:
    """Pickles of dd functions call this by name, with a diagram over `names`."""
    manager = new_manager(names)
    return thaw(Diagram(*arrays), manager, [manager.var(name) for name in names])[0]


def _reduce_bdd(function: Any) -> tuple:
    manager = function.bdd
    names = sorted(manager.vars, key=manager.level_of_var)
    levels = {name: level for level, name in enumerate(names)}
    return _rebuild_bdd, (names, *freeze([function], levels, np.arange(len(names))))


# dd's functions cannot be copied or pickled, which a param_grid and n_jobs both need.
for _function_type in FUNCTION_TYPES:
    copyreg.pickle(_function_type, _reduce_bdd)
