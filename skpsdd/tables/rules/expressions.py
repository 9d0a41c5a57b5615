"""Arithmetic on columns. A name has been bound: its node has the op "column" and its place."""

from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from skpsdd.logic.language.arithmetic import Linear, linear_form
from skpsdd.logic.language.syntax import Node


def _round(values: Any, decimals: Any = 0) -> Any:
    return np.rint(values * 10.0**decimals) / 10.0**decimals


FUNCTIONS: dict[str, Callable] = {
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


def evaluate(node: Node, values: np.ndarray) -> np.ndarray:
    """The value for each row, in floating point and in the order in which it is written."""
    with np.errstate(all="ignore"):
        return np.broadcast_to(_evaluate(node, values), len(values))


def _evaluate(node: Node, values: np.ndarray) -> Any:
    if node.op == "column":
        return values[:, node.value]
    if node.op == "number":
        return np.float64(node.value)
    if node.op == "mul":
        product = np.float64(1)
        for arg in node.args:
            if arg.op == "inv":
                product = product / _evaluate(arg.args[0], values)
            else:
                product = product * _evaluate(arg, values)
        return product
    args = [_evaluate(arg, values) for arg in node.args]
    if node.op == "call":
        return FUNCTIONS[node.value](*args)
    if node.op == "pow":
        return args[0] ** args[1]
    return -args[0] if node.op == "neg" else reduce(np.add, args)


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
