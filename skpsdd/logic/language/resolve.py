"""From a syntax tree over names to a Boolean tree over numbered variables."""

import bisect
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from fractions import Fraction
from functools import cached_property
from itertools import accumulate

from skpsdd.base.warning import warn
from skpsdd.base.wording import composed, shorten
from skpsdd.exceptions import FormulaWarning
from skpsdd.logic.language.arithmetic import (
    ARITHMETIC,
    COUNTS,
    LOGICAL_FUNCTIONS,
    Linear,
    after_backward_arrow,
    check_call,
    linear_form,
)
from skpsdd.logic.language.names import describe_columns, unknown_name
from skpsdd.logic.language.syntax import Node

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MAX_SUMS = 10**8  # Terms times totals, up to which an equation is checked for a solution.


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
    is_truth : callable, optional
        Whether a term is true or false, and not a number. By default all are.
    """

    def __init__(
        self,
        features: Sequence[str],
        atom: Callable[[Node], Node] | None = None,
        is_truth: Callable[[Node], bool] = bool,
    ) -> None:
        self.features = features
        self._numbers = {name: number for number, name in enumerate(features)}
        self._atom, self._is_truth = atom or self._bit_atom, is_truth

    def resolve(self, node: Node) -> Node:
        """The Boolean tree of a formula."""
        if node.op == "constant":
            return node
        if node.op in ("not", "and", "or", "xor"):
            return replace(node, args=tuple(map(self.resolve, node.args)))
        if node.op == "call" and node.value in COUNTS:
            return self._count(node)
        if node.op == "call" and node.value == "permutation":
            return self._permutation(node)
        if node.op == "<" and (operand := after_backward_arrow(node)):
            advice = "For an implication write b -> a, and for a comparison put a space in a < -b."
            if self._is_truth(operand):
                raise node.error(f"There is no arrow <-. {advice}")
            warn(f"{shorten(node.text, 80)} compares numbers. {advice}", FormulaWarning)
        return self._atom(node)

    def matches(self, pattern: Node) -> list[str]:
        """The columns that a pattern stands for. Only * and ? are special in it."""
        glob = re.sub(r"\[", "[[]", pattern.value)
        longest = max(re.split(r"[*?]", pattern.value), key=len)
        names = [name for name in self._containing(longest) if fnmatchcase(name, glob)]
        if not names:
            problem = f"The pattern {pattern.text} matches no column."
            raise pattern.error(problem + describe_columns(self.features))
        return names

    @cached_property
    def _joined(self) -> tuple[str, list[int]]:
        """All names as one text, and where each starts in it."""
        return "\n".join(self.features), [0, *accumulate(len(name) + 1 for name in self.features)]

    def _containing(self, part: str) -> Iterator[str]:
        """The names that may contain `part`. One search is far quicker than a test of each."""
        text, starts = self._joined
        number = 0
        while (place := text.find(part, starts[number])) >= 0:
            number = bisect.bisect(starts, place)
            yield self.features[number - 1]

    def find(self, name: str) -> int | None:
        """The number of the column with this name, in whichever Unicode form."""
        if name in self._numbers:
            return self._numbers[name]
        spellings = list(map(composed, self.features))
        return spellings.index(composed(name)) if composed(name) in spellings else None

    def _number(self, name: Node) -> int:
        if (number := self.find(name.value)) is None:
            raise name.error(unknown_name(name.value, self.features))
        return number

    def _arguments(self, nodes: Sequence[Node]) -> list[Node]:
        return [self.resolve(node) for node in self.expanded(nodes)]

    def expanded(self, nodes: Sequence[Node]) -> list[Node]:
        """The arguments of a call, with the names that its ranges and patterns stand for."""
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
        return expanded

    def _count(self, node: Node) -> Node:
        count = node.args[0] if len(node.args) > 1 else node
        if count.op != "number" or count.value.denominator != 1:
            usage = f"{node.value}(2, a, b, c)"
            raise count.error(f"{node.value} takes a whole number and what to count: {usage}.")
        terms = [(term, Fraction(1)) for term in self._arguments(node.args[1:])]
        return compare(terms, COUNTS[node.value], count.value)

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
            form: dict | None = linear_form(Node("add", (left, Node("neg", (right,)))), self._term)
            if form is None:
                raise node.error("A constraint must be linear: multiply columns by numbers only.")
            bound = -form.pop(None, Fraction(0))
            terms = [(term, c) for term, c in form.items() if term]
            if (truth := _fixed_truth([c for _, c in terms], node.op, bound)) is not None:
                message = (
                    f"{shorten(node.text, 80)} is {str(truth).lower()} whatever the bits are: "
                    "each column counts as 0 or 1. For columns of numbers, use TableDensity."
                )
                warn(message, FormulaWarning)
            return compare(terms, node.op, bound)
        if node.op == "text":
            raise node.error(
                "Quotes are only for a pattern, as in exactly(1, 'color_*'). A name goes in"
                " backticks, and a category is a column of its own, such as color_red."
            )
        if node.op == "call":
            check_call(node, LOGICAL_FUNCTIONS)
        raise node.error(
            "This is a number, where true or false is needed. Compare it with another, "
            "or put backticks around a name that holds signs."
        )

    def _term(self, node: Node) -> Linear:
        if node.op in ARITHMETIC:
            raise node.error("In a constraint, a power must be a whole number up to 256.")
        return {self.resolve(node): Fraction(1)}


def _fixed_truth(coefficients: list[Fraction], op: str, bound: Fraction) -> bool | None:
    """The truth of ``sum(coefficient * bit) op bound``, if no bits can change it."""
    least = sum(c for c in coefficients if c < 0)
    most = sum(c for c in coefficients if c > 0)
    if op in _ORDERINGS:
        at_least, at_most = (_ORDERINGS[op](total, bound) for total in (least, most))
        return at_least if at_least == at_most else None
    if least == most or not least <= bound <= most:
        return (least == bound) == (op == "==")
    scale = math.lcm(bound.denominator, *(c.denominator for c in coefficients))
    weights, wanted = [int(abs(c) * scale) for c in coefficients], int((bound - least) * scale)
    is_reached = wanted % math.gcd(*weights) == 0
    if is_reached and len(weights) * sum(weights) <= _MAX_SUMS:
        totals = 1  # A bit for each total that some of the weights add up to.
        for weight in weights:
            totals |= totals << weight
        is_reached = bool(totals >> wanted & 1)
    return None if is_reached else op == "!="


def compare(terms: list[tuple[Node, Fraction]], op: str, bound: Fraction) -> Node:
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
