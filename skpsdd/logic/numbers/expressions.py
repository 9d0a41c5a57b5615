"""Arithmetic on columns. A name has been bound: its node has the op "column" and its place.

The op "wall" turns a time in UTC into that on the clocks of the zone which is its value.
"""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from skpsdd.data.typed.cells import zone_of
from skpsdd.data.typed.clocks import CALENDAR, time_of_day, to_wall
from skpsdd.logic.language.arithmetic import Linear, linear_form
from skpsdd.logic.language.syntax import Node

_MAX_FREE_ROUNDINGS = 4  # In one comparison. More of them take their halves all the same way.
_NEAR_HALF = 4e-15  # The relative error of a product or a short sum that is an exact half.


def round_half(way: int, values: Any, decimals: Any = 0) -> Any:
    """Round, with an exact half going up if `way` is 1, and down if it is -1."""
    points = values * 10.0**decimals
    return np.rint(points + way * np.minimum(_NEAR_HALF * np.abs(points), 0.1)) / 10.0**decimals


def _round(values: Any, decimals: Any = 0) -> Any:
    return np.rint(values * 10.0**decimals) / 10.0**decimals


def _remainder(values: Any, modulus: Any) -> Any:
    """As Python's %, but 0.15 % 0.05 is 0 and not nearly 0.05."""
    ratio = values / modulus
    is_whole = np.abs(ratio - np.rint(ratio)) <= 4e-16 * np.abs(ratio)
    return np.where(is_whole, 0.0, values % modulus)


FUNCTIONS: dict[str, Callable] = {
    **CALENDAR,
    "%": _remainder,
    "time": time_of_day,  # Not for users. It stands for the hour where that is a phase.
    "abs": np.abs,
    "ceil": np.ceil,
    "exp": np.exp,
    "floor": np.floor,
    "log": np.log,
    "max": lambda *args: reduce(np.maximum, args),
    "min": lambda *args: reduce(np.minimum, args),
    "round": _round,
    "sqrt": np.sqrt,
}


def columns_of(node: Node) -> list[int]:
    return sorted({part.value for part in node.walk() if part.op == "column"})


def renumbered(node: Node, places: dict[int, int]) -> Node:
    """With other places for its columns. Those whose terms cancel need none."""
    if node.op == "column":
        return replace(node, value=places.get(node.value, 0))
    return replace(node, args=tuple(renumbered(arg, places) for arg in node.args))


def evaluate(node: Node, values: np.ndarray, halves: dict[Node, int] | None = None) -> np.ndarray:
    """The value for each row, in floating point and in the order in which it is written.

    `halves` has, for calls of round, the way that they take an exact half: 1 up, and -1 down.
    """
    with np.errstate(all="ignore"):
        return np.broadcast_to(_evaluate(node, values, halves or {}), len(values))


def _evaluate(node: Node, values: np.ndarray, halves: dict[Node, int]) -> Any:
    if node.op == "column":
        return values[:, node.value]
    if node.op == "number":
        return np.float64(node.value)
    if node.op == "mul":
        result = np.float64(1)
        for arg in node.args:
            if arg.op == "inv":
                result = result / _evaluate(arg.args[0], values, halves)
            else:
                result = result * _evaluate(arg, values, halves)
        return result
    args = [_evaluate(arg, values, halves) for arg in node.args]
    if halves and node in halves:
        return round_half(halves[node], *args)
    if node.op == "call":
        return FUNCTIONS[node.value](*args)
    if node.op == "wall":
        return to_wall(args[0], zone_of(node.value))
    if node.op == "pow":
        return args[0] ** args[1]
    return -args[0] if node.op == "neg" else reduce(np.add, args)


def magnitude(node: Node, values: np.ndarray) -> np.ndarray:
    """The size of what is added up on the way to the value, which bounds its rounding error."""
    if node.op in ("add", "neg") or (
        node.op == "call" and node.value in ("abs", "max", "min", "%")
    ):
        return reduce(np.add, (magnitude(arg, values) for arg in node.args))
    if node.op == "mul":
        sizes = (
            1 / np.abs(evaluate(arg.args[0], values)) if arg.op == "inv" else magnitude(arg, values)
            for arg in node.args
        )
        return reduce(np.multiply, sizes)
    return np.abs(evaluate(node, values))


def roundings(*sides: Node) -> list[dict[Node, int]]:
    """The ways in which the calls of round may take exact halves; see `evaluate`."""
    calls = [n for side in sides for n in side.walk() if (n.op, n.value) == ("call", "round")]
    calls = list(dict.fromkeys(calls))
    if len(calls) > _MAX_FREE_ROUNDINGS:
        return [dict.fromkeys(calls, way) for way in (1, -1)]
    ways = product((1, -1), repeat=len(calls)) if calls else ()
    return [dict(zip(calls, way, strict=True)) for way in ways]


def linear_in_columns(node: Node) -> dict | None:
    """The exact coefficient of each column, with the constant under None; None if not linear."""

    def other(term: Node) -> Linear | None:
        if term.op == "column":
            return {term.value: Fraction(1)}
        if columns_of(term):
            return None
        return {None: as_finite(evaluate(term, np.zeros((1, 0)))[0], term)}

    form = linear_form(node, other)
    return form and {term: as_finite(coefficient, node) for term, coefficient in form.items()}


def as_finite(number: Any, node: Node) -> Fraction:
    if not abs(number) < 1e300:
        raise node.error("This number is out of range.")
    return Fraction(number)


def is_affine_in(node: Node, column: int) -> bool:
    """Whether the expression is a straight line in `column` when the others are held."""
    involved = [arg for arg in node.args if column in columns_of(arg)]
    if not involved:
        return True
    straight = node.op in ("add", "neg") or (node.op == "mul" and len(involved) == 1)
    return straight and all(is_affine_in(arg, column) for arg in involved)


def powers_in(node: Node) -> dict[int, float] | None:
    """The power of each column, if the expression is a product of such and of numbers."""
    if node.op == "column":
        return {node.value: 1.0}
    if not columns_of(node):
        return {}
    if node.op == "pow" and node.args[1].op == "number":
        factors, exponent = node.args[:1], float(node.args[1].value)
    elif node.op in ("mul", "inv", "neg"):
        factors, exponent = node.args, -1.0 if node.op == "inv" else 1.0
    else:
        return None
    total: dict[int, float] = {}
    for powers in map(powers_in, factors):
        if powers is None:
            return None
        total |= {j: total.get(j, 0) + exponent * power for j, power in powers.items()}
    return total


def replaced(node: Node, old: Node, new: Node) -> Node:
    if node == old:
        return new
    return replace(node, args=tuple(replaced(arg, old, new) for arg in node.args))
