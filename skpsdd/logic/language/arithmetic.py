"""What the languages of bits, tables and integration share: linear forms, functions and guards."""

import math
from collections.abc import Callable, Collection, Hashable
from fractions import Fraction

from skpsdd.logic.language.names import suggest
from skpsdd.logic.language.soft import ONLY_WHOLE, SOFT
from skpsdd.logic.language.syntax import Node

ARITHMETIC = ("add", "neg", "mul", "inv", "pow")
COUNTS = {"exactly": "==", "atleast": ">=", "atmost": "<="}
LOGICAL_FUNCTIONS = (*COUNTS, "permutation")
# The least and the most arguments of each function of numbers, and the words for that.
_ARGUMENTS = {
    **dict.fromkeys(
        ["abs", "ceil", "cos", "exp", "floor", "log", "sin", "sqrt"], (1, 1, "one argument")
    ),
    **dict.fromkeys(["max", "min"], (2, math.inf, "two or more arguments")),
    **dict.fromkeys(["year", "month", "day", "weekday", "hour"], (1, 1, "a column of dates")),
    "sum": (1, math.inf, "what to add up"),
    "round": (1, 2, "a value and at most a number of decimals"),
    "where": (3, 3, "a condition and two values"),
}
_MAX_BITS, _MAX_POWER = 4096, 256

Linear = dict[Hashable, Fraction]  # The coefficient of each term; the constant stands under None.


def check_call(call: Node, known: Collection[str]) -> None:
    """Refuse a function that is not `known` in this language, or has the wrong arguments."""
    name, n_given = call.value, len(call.args)
    if name == SOFT:
        raise call.error(ONLY_WHOLE)
    if name == "%" and name not in known:
        raise call.error("% is only for the rules of a table.")
    if name not in known:
        hint = f"{suggest(name, known)} The functions are {', '.join(filter(str.isalpha, known))}."
        raise call.error(f"Unknown function {name}.{hint}")
    least, most, words = _ARGUMENTS.get(name, (0, math.inf, ""))
    if not least <= n_given <= most:
        raise call.error(f"{name} takes {words}, but has {n_given}.")


def after_backward_arrow(comparison: Node) -> Node | None:
    """What follows the arrow, if the comparison is written ``a <- b`` and b is no arithmetic."""
    left, right = comparison.args
    is_written_so = comparison.source[left.end : right.start + 1].strip() == "<-"
    while right.op == "neg":
        right = right.args[0]
    return right if is_written_so and right.op not in (*ARITHMETIC, "number") else None


def linear_form(node: Node, other: Callable[[Node], Linear | None]) -> Linear | None:
    """The exact coefficients of a piece of arithmetic, or None if it is not linear.

    `other` gives the form of a term that is no arithmetic, or of a power that is no fraction.
    """
    if node.op == "number":
        return {None: node.value}
    if node.op not in ARITHMETIC:
        return other(node)
    forms = [form for arg in node.args if (form := linear_form(arg, other)) is not None]
    if len(forms) < len(node.args):
        return None
    if node.op == "add":
        total: Linear = {}
        for term, coefficient in (item for form in forms for item in form.items()):
            total[term] = _bounded(total.get(term, 0) + coefficient, node)
        return total
    numbers = [form[None] for form in forms if list(form) == [None]]
    varying = [form for form in forms if list(form) != [None]]
    if len(varying) > (node.op in ("neg", "mul")):
        return None
    if node.op in ("inv", "pow"):
        base, exponent = numbers if node.op == "pow" else (numbers[0], Fraction(-1))
        if base == 0 and exponent < 0:
            raise node.error("Division by zero.")
        is_fraction = exponent.denominator == 1 and abs(exponent) <= _MAX_POWER
        return {None: _bounded(base ** int(exponent), node)} if is_fraction else other(node)
    factor = Fraction(-1 if node.op == "neg" else 1)
    for number in numbers:
        factor = _bounded(factor * number, node)
    form = varying[0] if varying else {None: Fraction(1)}
    return {term: _bounded(factor * coefficient, node) for term, coefficient in form.items()}


def _bounded(number: Fraction, node: Node) -> Fraction:
    if max(abs(number.numerator), number.denominator).bit_length() > _MAX_BITS:
        raise node.error("This number is out of range.")
    return number
