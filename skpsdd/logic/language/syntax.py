"""The syntax tree of a formula, and errors that point at a place in its text."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

_CONTEXT = 40


@dataclass(frozen=True, slots=True)
class Node:
    """One operator of a formula. Nodes are equal when they differ only in their place.

    ==================================  ===============  =================================
    op                                  value            args
    ==================================  ===============  =================================
    name, text                          the text
    number                              a Fraction
    constant                            a bool
    range                                                the first and the last name
    call                                its name, or %   its arguments
    add, mul                                             two or more; ``a - b`` adds a
                                                         neg, ``a / b`` multiplies by an inv
    neg, inv, not                                        one
    pow, <, <=, >, >=, ==, !=                            two
    and, or, xor                                         two or more
    ==================================  ===============  =================================

    A text is a pattern where a function counts columns. Implications, equivalences and
    ``in [...]`` are parsed into the last row. `resolve` adds the ops
    variable, linear and permutation, `Constraint` adds diagram, and a soft rule is a mostly.
    """

    op: str
    args: tuple["Node", ...] = ()
    value: Any = None
    source: str = field(default="", compare=False, repr=False)
    start: int = field(default=0, compare=False, repr=False)
    end: int = field(default=0, compare=False, repr=False)
    depth: int = field(default=0, compare=False, repr=False)

    @property
    def text(self) -> str:
        """The part of the formula that this node was parsed from."""
        return self.source[self.start : self.end]

    def error(self, message: str) -> ValueError:
        """An error that points at this node."""
        return error_at(message, self.source, self.start, self.end)

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, in reading order."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.args))


def error_at(message: str, source: str, start: int, end: int) -> ValueError:
    """An error that quotes the line around ``source[start:end]`` and underlines that part."""
    line_start = source.rfind("\n", 0, start) + 1
    first = max(line_start, start - _CONTEXT)
    excerpt = source[first : start + 2 * _CONTEXT].partition("\n")[0].replace("\t", " ")
    marks = " " * (start - first) + "^" * max(1, min(end, first + len(excerpt)) - start)
    line = source.count("\n", 0, start) + 1
    place = f"line {line}, character {start - line_start + 1}"
    return ValueError(f"{message}\nAt {place} of the formula:\n    {excerpt}\n    {marks}")
