"""From a syntax tree over names to a Boolean tree over numbered variables."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from fractions import Fraction

from skpsdd.base.wording import abridge
from skpsdd.logic.language.names import describe_columns, suggest, unknown_name
from skpsdd.logic.language.syntax import Node

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_COUNTS = {"exactly": "==", "atleast": ">=", "atmost": "<="}
LOGICAL_FUNCTIONS = (*_COUNTS, "permutation")
_MAX_BITS = 4096

# The coefficient of each Boolean term; the constant stands under None.
_Linear = dict[Node | None, Fraction]


class Resolver:
    """Turns formulas into trees of variable, constant, not, and, or, xor, linear, permutation.

    A variable's value is its number. A linear node with the value ``(coefficients, bound)``
    holds when the integer coefficients of its true args sum to at most the bound.

    Parameters
    ----------
    features : sequence of str
        The names, by variable number.
    atom : callable, optional
        Gives the Boolean tree for each name, comparison or other term that stands where a truth
        value is needed. By default a name is a column and a comparison is linear over bits.
    """

    def __init__(self, features: Sequence[str], atom: Callable[[Node], Node] | None = None) -> None:
        self.features = features
        self._numbers = {name: number for number, name in enumerate(features)}
        self._atom = atom or self._bit_atom

    def resolve(self, node: Node) -> Node:
        """The Boolean tree of a formula."""
        if node.op == "constant":
            return node
        if node.op in ("not", "and", "or", "xor"):
            return replace(node, args=tuple(map(self.resolve, node.args)))
        if node.op == "call" and node.value in _COUNTS:
            return self._count(node)
        if node.op == "call" and node.value == "permutation":
            return self._permutation(node)
        return self._atom(node)

    def matches(self, pattern: Node) -> list[str]:
        """The columns that a pattern stands for. Only * and ? are special in it."""
        glob = re.sub(r"\[", "[[]", pattern.value)
        names = [name for name in self.features if fnmatchcase(name, glob)]
        if not names:
            problem = f"The pattern {pattern.text} matches no column."
            raise pattern.error(problem + describe_columns(self.features))
        return names

    def _number(self, name: Node) -> int:
        if name.value not in self._numbers:
            raise name.error(unknown_name(name.value, self.features))
        return self._numbers[name.value]

    def _arguments(self, nodes: Sequence[Node]) -> list[Node]:
        expanded = []
        for node in nodes:
            if node.op == "range":
                first, last = map(self._number, node.args)
                if first > last:
                    raise node.error("This range runs backwards: its first column comes later.")
                names = self.features[first : last + 1]
            elif node.op == "text":
                names = self.matches(node)
            else:
                expanded.append(node)
                continue
            expanded += [replace(node, op="name", args=(), value=name) for name in names]
        return [self.resolve(node) for node in expanded]

    def _count(self, node: Node) -> Node:
        count = node.args[0] if len(node.args) > 1 else node
        if count.op != "number" or count.value.denominator != 1:
            usage = f"{node.value}(2, a, b, c)"
            raise count.error(f"{node.value} takes a whole number and what to count: {usage}.")
        terms = [(term, Fraction(1)) for term in self._arguments(node.args[1:])]
        return _compare(terms, _COUNTS[node.value], count.value)

    def _permutation(self, node: Node) -> Node:
        cells = self._arguments(node.args)
        if not cells or math.isqrt(len(cells)) ** 2 != len(cells):
            raise node.error(f"permutation needs a square number of cells, not {len(cells)}.")
        return Node("permutation", tuple(cells))

    def _bit_atom(self, node: Node) -> Node:
        if node.op == "name":
            return Node("variable", value=self._number(node))
        if node.op in COMPARISONS:
            left, right = node.args
            form = self._linear(Node("add", (left, Node("neg", (right,)))))
            bound = -form.pop(None, Fraction(0))
            return _compare([(term, c) for term, c in form.items() if term], node.op, bound)
        if node.op == "text":
            raise node.error(
                "Quotes are only for a pattern, as in exactly(1, 'color_*'). A name goes in"
                " backticks, and a category is a column of its own, such as color_red."
            )
        if node.op == "call":
            hint = suggest(node.value, LOGICAL_FUNCTIONS)
            known = abridge(LOGICAL_FUNCTIONS)
            raise node.error(f"Unknown function {node.value}.{hint} A constraint has {known}.")
        raise node.error(
            "This is a number, where true or false is needed. Compare it with another, "
            "or put backticks around a name that holds signs."
        )

    def _linear(self, node: Node) -> _Linear:
        if node.op == "number":
            return {None: node.value}
        if node.op not in ("add", "neg", "mul", "inv", "pow"):
            return {self.resolve(node): Fraction(1)}
        forms = [self._linear(arg) for arg in node.args]
        if node.op == "add":
            total: _Linear = {}
            for term, coefficient in (item for form in forms for item in form.items()):
                total[term] = _bounded(total.get(term, 0) + coefficient, node)
            return total
        numbers = [form[None] for form in forms if list(form) == [None]]
        varying = [form for form in forms if list(form) != [None]]
        if len(varying) > (node.op in ("neg", "mul")):
            raise node.error("A constraint must be linear: multiply columns by numbers only.")
        factor = _fold(node, numbers)
        form = varying[0] if varying else {None: Fraction(1)}
        return {term: _bounded(factor * coefficient, node) for term, coefficient in form.items()}


def _fold(node: Node, numbers: list[Fraction]) -> Fraction:
    """The constant factor of a neg, mul, inv or pow."""
    if node.op in ("inv", "pow"):
        base, exponent = numbers if node.op == "pow" else (numbers[0], Fraction(-1))
        if exponent.denominator != 1 or abs(exponent) > 256:
            raise node.error("In a constraint, a power must be a whole number up to 256.")
        if base == 0 and exponent < 0:
            raise node.error("Division by zero.")
        return base ** int(exponent)
    factor = Fraction(-1 if node.op == "neg" else 1)
    for number in numbers:
        factor = _bounded(factor * number, node)
    return factor


def _bounded(number: Fraction, node: Node) -> Fraction:
    if max(abs(number.numerator), number.denominator).bit_length() > _MAX_BITS:
        raise node.error("This number is out of range.")
    return number


def _compare(terms: list[tuple[Node, Fraction]], op: str, bound: Fraction) -> Node:
    """The tree for ``sum(coefficient * term) op bound``, in exact integers."""
    scale = math.lcm(bound.denominator, *(coefficient.denominator for _, coefficient in terms))
    args = tuple(term for term, _ in terms)

    def at_most(sign: int, strict: bool = False) -> Node:
        coefficients = tuple(int(sign * scale * coefficient) for _, coefficient in terms)
        return Node("linear", args, (coefficients, int(sign * scale * bound) - strict))

    if op in ("==", "!="):
        equal = Node("and", (at_most(1), at_most(-1)))
        return equal if op == "==" else Node("not", (equal,))
    return at_most(1 if op[0] == "<" else -1, strict=len(op) == 1)
