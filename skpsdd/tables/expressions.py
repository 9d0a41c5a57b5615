"""Arithmetic on columns. A name has been bound: its node has the op "column" and its place."""

from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from skpsdd.logic.language.syntax import Node

# The coefficient of each column; the constant stands under None.
Linear = dict[int | None, Fraction]


def _round(values: Any, decimals: Any = 0) -> Any:
    return np.rint(values * 10.0**decimals) / 10.0**decimals


# Each function, with the least and the most arguments that it takes.
FUNCTIONS: dict[str, tuple[Callable, int, float]] = {
    "abs": (np.abs, 1, 1),
    "ceil": (np.ceil, 1, 1),
    "exp": (np.exp, 1, 1),
    "floor": (np.floor, 1, 1),
    "log": (np.log, 1, 1),
    "max": (lambda *args: reduce(np.maximum, args), 2, np.inf),
    "min": (lambda *args: reduce(np.minimum, args), 2, np.inf),
    "round": (_round, 1, 2),
    "sqrt": (np.sqrt, 1, 1),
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
        return FUNCTIONS[node.value][0](*args)
    if node.op == "pow":
        return args[0] ** args[1]
    return -args[0] if node.op == "neg" else reduce(np.add, args)


def linear_form(node: Node) -> Linear | None:
    """The exact coefficients, or None for an expression that is not linear."""
    if node.op == "column":
        return {node.value: Fraction(1)}
    if node.op == "number":
        return {None: node.value}
    forms = [form for arg in node.args if (form := linear_form(arg)) is not None]
    if len(forms) < len(node.args):
        return None
    if node.op == "add":
        total: Linear = {}
        for form in forms:
            for term, coefficient in form.items():
                total[term] = total.get(term, Fraction(0)) + coefficient
        return total
    numbers = [form[None] for form in forms if list(form) == [None]]
    varying = [form for form in forms if list(form) != [None]]
    if node.op in ("neg", "mul") and len(varying) <= 1:
        factor = reduce(Fraction.__mul__, numbers, Fraction(-1 if node.op == "neg" else 1))
        form = varying[0] if varying else {None: Fraction(1)}
        return {term: as_finite(factor * coefficient, node) for term, coefficient in form.items()}
    if varying:
        return None
    if node.op == "inv":
        if numbers[0] == 0:
            raise node.error("Division by zero.")
        return {None: 1 / numbers[0]}
    return {None: as_finite(evaluate(node, np.zeros((1, 0)))[0], node)}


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
