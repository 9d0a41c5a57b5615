"""The syntax tree of a formula, and errors that point at a place in its text."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

_CONTEXT = 40


@dataclass(frozen=True, slots=True)
class Node:
    """One operator of a formula. Nodes are equal when they differ only in their place.

    ==================================  ===============  =================================
    op                                  value            args
    ==================================  ===============  =================================
    name, pattern                       the text
    number                              a Fraction
    constant                            a bool
    range                                                the first and the last name
    call                                function's name  its arguments
    add, mul                                             two or more; ``a - b`` adds a
                                                         neg, ``a / b`` multiplies by an inv
    neg, inv, not                                        one
    pow, <, <=, >, >=, ==, !=                            two
    and, or, xor                                         two or more
    ==================================  ===============  =================================

    Implications and equivalences are parsed into the last row. `resolve` adds the ops
    variable, linear and permutation, and `Constraint` adds table.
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


def quote(name: str) -> str:
    """A name as it is written in a formula."""
    plain = name.isascii() and name.isidentifier()
    if plain and name not in ("and", "or", "xor", "not", "true", "false"):
        return name
    return "`" + name.replace("`", "``") + "`"


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or nothing."""
    by_lowercase = {other.lower(): other for other in known}
    nearest = difflib.get_close_matches(name.lower()[:200], by_lowercase, n=1, cutoff=0.5)
    return f" Did you mean {quote(by_lowercase[nearest[0]])}?" if nearest else ""


def abridge(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    rest = f", ... ({len(texts)} in all)" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def listed(items: Iterable[object]) -> str:
    return abridge(map(repr, items))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
