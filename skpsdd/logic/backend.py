"""Users' BDDs, of either of dd's two back ends, and plain diagrams made from them."""

import copyreg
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


class TooLarge(ValueError):
    """A diagram, or a circuit made from one, passed its limit."""


def freeze(function: Any) -> tuple[Diagram, list[str]]:
    """The diagram of a dd function, and the names of all its manager's variables, in order.

    Nodes are numbered by a depth-first walk, so both back ends give the same diagram.
    """
    manager = function.bdd
    names = sorted(manager.vars, key=manager.level_of_var)
    levels = {name: level for level, name in enumerate(names)}
    numbers = {int(manager.false): FALSE, int(manager.true): TRUE}
    nodes: list[tuple] = [(len(names), FALSE, FALSE), (len(names), TRUE, TRUE)]
    stack: list[tuple[Any, Any]] = [(function, None)]
    while stack:
        node, children = stack.pop()
        if children:
            numbers[int(node)] = len(nodes)
            nodes.append((levels[node.var], *(numbers[int(child)] for child in children)))
            if len(nodes) > MAX_NODES:
                raise TooLarge(f"The BDD has more than the limit of {MAX_NODES:,} nodes.")
        elif int(node) not in numbers:
            low, high = node.low, node.high
            if node.negated:  # .low and .high ignore the complement bit.
                low, high = ~low, ~high
            stack += [(node, (low, high)), (high, None), (low, None)]
    level, low, high = np.array(nodes, np.int32).T.copy()
    roots = np.array([numbers[int(function)]], np.int32)
    return Diagram(np.arange(len(names), dtype=np.int32), level, low, high, roots), names


class _Disposable(bdd.BDD):
    """autoref's store of nodes, without its audit on deletion, which is noisy at exit."""

    def __del__(self) -> None:
        pass


@public
def _rebuild_bdd(names: list[str], *arrays: np.ndarray) -> Any:
    """Pickles of dd functions call this by name, with the five arrays of a BDD over `names`."""
    order, levels, lows, highs, roots = (array.tolist() for array in arrays)
    manager: Any  # The two back ends share no concrete type.
    if cudd:
        manager = cudd.BDD(initial_cache_size=2**12)
        manager.configure(reordering=False)
    else:
        manager = autoref.BDD()
        manager._bdd.__class__ = _Disposable
    manager.declare(*names)
    functions = [manager.false, manager.true]
    for level, low, high in zip(levels[2:], lows[2:], highs[2:], strict=True):
        test = manager.var(names[order[level]])
        functions.append(manager.ite(test, functions[high], functions[low]))
    return functions[roots[0]]


def _reduce_bdd(function: Any) -> tuple:
    diagram, names = freeze(function)
    return _rebuild_bdd, (names, *diagram[:5])


# A param_grid clones its values, and n_jobs pickles them. cudd's functions can do neither.
if cudd:
    copyreg.pickle(cudd.Function, _reduce_bdd)
# autoref's can, with their manager, and that is left as it is. But a deep copy of a manager fails
# its audit when it is deleted, so a clone shares the function, which never changes.
autoref.Function.__sklearn_clone__ = lambda function: function  # type: ignore[attr-defined]
