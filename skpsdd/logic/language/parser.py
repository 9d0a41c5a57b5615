"""From the text of a formula to its syntax tree."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache
from importlib import resources
from itertools import pairwise
from typing import Any

import lark
from lark import Token

from skpsdd.logic.language.syntax import Node, error_at

MAX_DEPTH = 100
MAX_LENGTH = 5_000_000
_MAX_EXPONENT = 300
_TOO_DEEP = f"The formula is nested more than {MAX_DEPTH} levels deep. Flatten it."
_HINTS = {
    "=": " Write == to compare, and put backticks around a name that holds other signs.",
    ".": " Put backticks around a name that holds a dot, as in `Sepal.Length`.",
    "←": " An arrow points forward: write b -> a.",
    "`": " The backtick is not closed.",
    '"': " The quote is not closed.",
    "'": " The quote is not closed.",
}


def parse(formula: str) -> Node:
    """The syntax tree of `formula`; a ValueError points at any mistake."""
    if not isinstance(formula, str):
        raise ValueError(f"A formula must be a string, not {type(formula).__name__}.")
    if len(formula) > MAX_LENGTH:
        raise ValueError(f"The formula is longer than the limit of {MAX_LENGTH:,} characters.")
    try:
        parser = _grammar().parse_interactive(formula)
        _refuse_deep_nesting(parser.iter_parse(), formula)
        tree = parser.feed_eof()
        return _Builder(formula).transform(tree)
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    except lark.UnexpectedCharacters as error:
        message = f"Syntax error: unexpected {error.char!r}.{_HINTS.get(error.char, '')}"
        place = error.pos_in_stream or 0
        raise error_at(message, formula, place, place + 1) from None
    except lark.UnexpectedToken as error:
        raise _unexpected(error.token, formula) from None


@cache
def _grammar() -> lark.Lark:
    text = (
        resources.files("skpsdd.logic.language")
        .joinpath("grammar.lark")
        .read_text(encoding="utf-8")
    )
    return lark.Lark(text, parser="lalr", lexer="basic")


def _refuse_deep_nesting(tokens: Iterator[Token], formula: str) -> None:
    """Consume the tokens, and stop at the first that opens one level too many."""
    depth = prefixes = 0
    for token in tokens:
        depth += (token.type == "OPEN") - (token.type == "CLOSE")
        prefixes = prefixes + 1 if token.type in ("NOT", "PLUS", "MINUS") else 0
        if depth + prefixes > MAX_DEPTH:
            raise error_at(_TOO_DEEP, formula, *_span(token))


def _unexpected(token: Token, formula: str) -> ValueError:
    if token.type == "$END":
        end = len(formula.rstrip())
        problem = "ends too early; an operand or a ) is missing" if end else "is empty"
        return error_at(f"Syntax error: the formula {problem}.", formula, end, end)
    hint = " Put backticks around a name that is a keyword or holds spaces or signs."
    before = formula[: token.start_pos].rstrip()
    if token in ("&", "|") and before.endswith(token):
        hint = f" Write {token} once, not {token}{token}."
    elif token == "/" and before.endswith("/"):
        hint = " There is no //. In a table's rules, write floor(a / b)."
    elif before.endswith("<-"):
        hint = " An arrow points forward: write b -> a."
    elif "*" in (token, before[-1:]):
        hint = " Put quotes around a pattern, as in exactly(1, 'color_*')."
    message = f"Syntax error: unexpected {str(token)[:40]!r}.{hint}"
    return error_at(message, formula, *_span(token))


def _span(part: Any) -> tuple[int, int]:
    return (part.start, part.end) if isinstance(part, Node) else (part.start_pos, part.end_pos)


class _Builder(lark.visitors.Transformer_NonRecursive):
    """One method for each rule of the grammar; `parts` are its nodes and tokens."""

    def __init__(self, source: str) -> None:
        super().__init__(visit_tokens=False)
        self.source = source

    def _node(self, op: str, parts: Sequence, args: Sequence[Node] = (), value: Any = None) -> Node:
        depth = 1 + max((arg.depth for arg in args), default=-1)
        start, end = _span(parts[0])[0], _span(parts[-1])[1]
        node = Node(op, tuple(args), value, self.source, start, end, depth)
        if depth > MAX_DEPTH:
            raise node.error(_TOO_DEEP)
        return node

    def _unary(self, op: str, node: Node) -> Node:
        return self._node(op, [node], [node])

    def _chain(self, op: str, parts: list, sign: str, inverse: str) -> Node:
        rest = zip(parts[1::2], parts[2::2], strict=True)
        args = [self._unary(inverse, node) if token == sign else node for token, node in rest]
        return self._node(op, parts, [parts[0], *args])

    def iff(self, parts: list) -> Node:
        parity = self._node("xor", parts, parts)
        return parity if len(parts) % 2 else self._unary("not", parity)

    def implies(self, parts: list) -> Node:
        return self._node("or", parts, [*(self._unary("not", p) for p in parts[:-1]), parts[-1]])

    def disjunction(self, parts: list) -> Node:
        return self._node("or", parts, parts)

    def xor(self, parts: list) -> Node:
        return self._node("xor", parts, parts)

    def conjunction(self, parts: list) -> Node:
        return self._node("and", parts, parts)

    def prefix(self, parts: list) -> Node:
        token, node = parts
        if token.type == "PLUS":
            return node
        return self._node("not" if token.type == "NOT" else "neg", parts, [node])

    def comparison(self, parts: list) -> Node:
        links = zip(parts[1::2], pairwise(parts[::2]), strict=True)
        nodes = [self._node(str(token), sides, sides) for token, sides in links]
        return nodes[0] if len(nodes) == 1 else self.conjunction(nodes)

    def membership(self, parts: list) -> Node:
        subject, token, *choices, _ = parts
        equals = [self._equal(parts, subject, choice) for choice in choices]
        found = equals[0] if len(equals) == 1 else self._node("or", parts, equals)
        return found if token.type == "IN" else self._unary("not", found)

    def _equal(self, parts: list, subject: Node, choice: Node) -> Node:
        lefts, rights = (x.args if x.op == "several" else (x,) for x in (subject, choice))
        if len(lefts) != len(rights):
            raise choice.error(f"This must have as many values as {subject.text}.")
        pairs = [self._node("==", parts, pair) for pair in zip(lefts, rights, strict=True)]
        return pairs[0] if len(pairs) == 1 else self._node("and", parts, pairs)

    def several(self, parts: list) -> Node:
        return self._node("several", parts, parts[1:-1])

    def sum(self, parts: list) -> Node:
        return self._chain("add", parts, "-", "neg")

    def product(self, parts: list) -> Node:
        run = parts[:1]
        for token, node in zip(parts[1::2], parts[2::2], strict=True):
            if token == "%":
                run = [self._node("call", [run[0], node], [self._product(run), node], "%")]
            else:
                run += [token, node]
        return self._product(run)

    def _product(self, parts: list) -> Node:
        return parts[0] if len(parts) == 1 else self._chain("mul", parts, "/", "inv")

    def power(self, parts: list) -> Node:
        return self._node("pow", parts, parts)

    def number(self, parts: list) -> Node:
        mantissa, _, exponent = parts[0].lower().partition("e")
        if len(parts[0]) > 100 or abs(int(exponent or 0)) + len(mantissa) > _MAX_EXPONENT:
            raise error_at("This number is out of range.", self.source, *_span(parts[0]))
        return self._node("number", parts, value=Fraction(str(parts[0])))

    def constant(self, parts: list) -> Node:
        return self._node("constant", parts, value=parts[0] == "true")

    def group(self, parts: list) -> Node:
        return replace(parts[1], start=parts[0].start_pos, end=parts[2].end_pos)

    def call(self, parts: list) -> Node:
        return self._node("call", parts, parts[2:-1], str(parts[0]))

    def range(self, parts: list) -> Node:
        return self._node("range", parts, parts)

    def text(self, parts: list) -> Node:
        mark = parts[0][0]
        return self._node("text", parts, value=parts[0][1:-1].replace(2 * mark, mark))

    def name(self, parts: list) -> Node:
        token = parts[0]
        name = token[1:-1].replace("``", "`") if token.type == "QUOTED_NAME" else str(token)
        return self._node("name", parts, value=name)
