"""Reading what a model declares: parameters, distributions, and names for expressions."""

import graphlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from numbers import Real
from typing import Any

from skpsdd.logic.language.arithmetic import LOGICAL_FUNCTIONS
from skpsdd.logic.language.names import quote, suggest
from skpsdd.logic.language.parser import MAX_DEPTH, parse
from skpsdd.logic.language.resolve import Resolver
from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.core.distributions import ARGUMENTS

MAX_SIZE = 50_000
FUNCTIONS = ("abs", "exp", "log", "sqrt", "sin", "cos", "min", "max", "where")
_USAGES = {name: f"{name}({', '.join(arguments)})" for name, arguments in ARGUMENTS.items()}


def names_in(*nodes: Node) -> set[str]:
    """The names that the nodes mention."""
    return {part.value for node in nodes for part in node.walk() if part.op == "name"}


def read_mapping(what: str, given: Any) -> Mapping:
    """The argument `what`, checked to be a dict by name."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise ValueError(f"{what} must be a dict whose keys are names, not {given!r:.80}.")
    return given


def read_parameter(name: str, given: Any) -> tuple[float, float, float]:
    """The start and the bounds."""
    parts = tuple(given) if isinstance(given, tuple | list) else (given, None, None)
    if len(parts) == 3:
        start = parts[0]
        low = -math.inf if parts[1] is None else parts[1]
        high = math.inf if parts[2] is None else parts[2]
        if all(isinstance(part, Real) for part in (start, low, high)) and math.isfinite(start):
            if low <= start <= high:
                return start, low, high
            raise ValueError(
                f"The parameter {quote(name)} starts at {start}, outside its bounds {low} and "
                f"{high}. The order is (start, low, high)."
            )
    raise ValueError(
        f"The parameter {quote(name)} must be a finite number or (start, low, high), "
        f"not {given!r:.80}."
    )


def read_variable(name: str, text: Any) -> Node:
    """The syntax tree of a variable's distribution, or of the expression that defines it."""
    if not isinstance(text, str):
        raise ValueError(
            f"The variable {quote(name)} must be a string such as 'normal(0, 1)' or 'x + y', "
            f"not {text!r:.80}."
        )
    tree = _small(parse(text))
    if is_distribution(tree):
        if len(tree.args) != len(ARGUMENTS[tree.value]):
            raise tree.error(
                f"The variable {quote(name)} has the wrong number of arguments: "
                f"write {_USAGES[tree.value]}."
            )
    elif tree.op == "call" and tree.value not in (*FUNCTIONS, *LOGICAL_FUNCTIONS):
        hint = suggest(tree.value, [*ARGUMENTS, *FUNCTIONS, *LOGICAL_FUNCTIONS])
        raise tree.error(
            f"The variable {quote(name)} has no known distribution or function.{hint} "
            f"The distributions are {', '.join(_USAGES.values())}."
        )
    return tree


def is_distribution(tree: Node) -> bool:
    return tree.op == "call" and tree.value in ARGUMENTS


def parents_first(mentions: Mapping[str, set[str]]) -> list[str]:
    """The variables, each after those of them that it mentions."""
    graph = {name: sorted(others & mentions.keys()) for name, others in mentions.items()}
    try:
        return list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        cycle = " -> ".join(map(quote, error.args[1]))
        raise ValueError(f"The variables are defined in a cycle: {cycle}.") from None


class Definitions:
    """Variables that are defined by an expression, among all `names`, and the constant pi.

    Each is replaced by its expression wherever it is used, so naming a part of a formula never
    changes what can be integrated exactly.
    """

    def __init__(self, trees: Mapping[str, Node], names: Sequence[str]) -> None:
        self._names, self._defined = list(names), set(trees)
        self._resolver = Resolver(self._names)
        self.meanings: dict[str, Node] = {}
        if "pi" not in names:
            self.meanings["pi"] = Node("number", value=Fraction(math.pi))
        trees = {name: self._spelled_out(tree) for name, tree in trees.items()}
        for name in parents_first({name: names_in(tree) for name, tree in trees.items()}):
            self.meanings[name] = self.expand(trees[name])

    def read(self, formula: str) -> Node:
        """The syntax tree of a formula, with no defined name left in it."""
        return self.expand(_small(parse(formula)))

    def expand(self, tree: Node) -> Node:
        """`tree` with each defined name replaced."""
        return _small(self._substituted(self._spelled_out(tree)))

    def _substituted(self, node: Node) -> Node:
        if node.op == "name" and node.value in self.meanings:
            meaning = self.meanings[node.value]
            # An error must point into some text, and pi has none of its own.
            return meaning if meaning.source else replace(node, op="number", value=meaning.value)
        if not node.args:
            return node
        args = tuple(map(self._substituted, node.args))
        depth = 1 + max(arg.depth for arg in args)
        if depth > MAX_DEPTH:
            raise node.error(
                f"With its variables written out, this is nested more than {MAX_DEPTH} levels "
                "deep. Flatten it."
            )
        return replace(node, args=args, depth=depth)

    def _spelled_out(self, node: Node) -> Node:
        """`node` with names in place of patterns and ranges, which may take in a defined one."""
        if not (self._defined and node.args):
            return node
        args = [self._spelled_out(arg) for arg in node.args]
        if node.op == "call" and node.value in LOGICAL_FUNCTIONS:
            args = [member for arg in args for member in self._members(arg)]
        return replace(node, args=tuple(args))

    def _members(self, node: Node) -> list[Node]:
        names = []
        if node.op == "text":
            names = self._resolver.matches(node)
        elif node.op == "range" and names_in(node) <= set(self._names):
            first, last = (self._names.index(end.value) for end in node.args)
            names = self._names[first : last + 1]
        # A faulty range stays, for the resolver to report.
        return [replace(node, op="name", args=(), value=name) for name in names] or [node]


def _small(tree: Node) -> Node:
    """`tree`, unless it is too large to evaluate. Its branches may be shared."""
    sizes: dict[int, int] = {}

    def size(node: Node) -> int:
        if id(node) not in sizes:
            # The sides of an equality, and the condition of a where, may each be copied once.
            copied: tuple[Node, ...] = ()
            if node.op in ("==", "!="):
                copied = node.args
            elif node.op == "call" and node.value == "where":
                copied = node.args[:1]
            sizes[id(node)] = 1 + sum(map(size, node.args + copied))
        return sizes[id(node)]

    if size(tree) > MAX_SIZE:
        raise ValueError(f"The formula passes the limit of {MAX_SIZE:,} operators and operands.")
    return tree
