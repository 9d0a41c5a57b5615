"""Reading a model: its names, its random variables, and the types of its expressions."""

import graphlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from skpsdd.base.wording import abridge
from skpsdd.logic.language.names import quote, suggest, unknown_name
from skpsdd.logic.language.parser import parse
from skpsdd.logic.language.resolve import COMPARISONS, LOGICAL_FUNCTIONS, Resolver
from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.distributions import ARGUMENTS

MAX_SIZE = 50_000
ARITHMETIC = ("add", "neg", "mul", "inv", "pow")
_ARITY = {"where": 3, "abs": 1, "exp": 1, "log": 1, "sqrt": 1, "min": None, "max": None}
_CONNECTIVES = ("constant", "not", "and", "or", "xor")


@dataclass(frozen=True, eq=False)
class Rule:
    """A Boolean formula: `abstraction` is its tree over variables that number its `atoms`."""

    abstraction: Node
    atoms: tuple[Node, ...]
    source: Node


class Variable(NamedTuple):
    """A random variable, with the syntax tree of its definition."""

    distribution: str
    arguments: tuple[Node, ...]
    source: Node


def names_in(*nodes: Node) -> set[str]:
    """The names that the nodes mention."""
    return {part.value for node in nodes for part in node.walk() if part.op == "name"}


def read(formula: str) -> Node:
    """The syntax tree of a formula that is not too large to evaluate."""
    tree = parse(formula)
    sizes: dict[int, int] = {}

    def size(node: Node) -> int:
        """An equality and the condition of a where may each be expanded into two copies."""
        if id(node) not in sizes:
            twice = node.args[: 2 if node.op in ("==", "!=") else node.value == "where"]
            sizes[id(node)] = 1 + sum(map(size, node.args + twice))
        return sizes[id(node)]

    if size(tree) > MAX_SIZE:
        raise ValueError(f"The formula passes the limit of {MAX_SIZE:,} operators and operands.")
    return tree


class Scope:
    """The columns, parameters and random variables that formulas may name.

    Attributes
    ----------
    parameters : list of str
    start, low, high : ndarray of shape (n_parameters,)
    variables : dict of Variable
        Each comes after those that its arguments use.
    """

    def __init__(
        self, columns: Sequence[str], variables: Mapping | None, parameters: Mapping | None
    ) -> None:
        variables, parameters = _mapping("variables", variables), _mapping("parameters", parameters)
        self.columns, self.parameters = list(columns), list(parameters)
        self.kinds = dict.fromkeys(columns, "column")
        for kind, names in (("random variable", variables), ("parameter", parameters)):
            for name in names:
                if name in self.kinds:
                    raise ValueError(
                        f"The name {quote(name)} is defined twice: as a {self.kinds[name]} and "
                        f"as a {kind}. Rename one of them."
                    )
                self.kinds[name] = kind
        ranges = [_parameter(name, value) for name, value in parameters.items()]
        self.start, self.low, self.high = np.array(ranges, np.float64).reshape(-1, 3).T
        calls = {name: _definition(name, text) for name, text in variables.items()}
        self.booleans = {name for name, call in calls.items() if call.value == "bernoulli"}
        self._rules: dict[Node, Rule] = {}
        self.variables = _parents_first(
            {
                name: Variable(call.value, tuple(map(self.number, call.args)), call)
                for name, call in calls.items()
            }
        )

    def is_truth(self, node: Node) -> bool:
        """Whether a syntax tree is Boolean wherever it stands."""
        if node.op == "name":
            return node.value in self.booleans
        if node.op == "call":
            return node.value in LOGICAL_FUNCTIONS
        return node.op in _CONNECTIVES or node.op in COMPARISONS

    def rule(self, node: Node) -> Rule:
        """The Boolean abstraction of a syntax tree that stands for a truth value."""
        if node not in self._rules:
            abstractor = _Abstractor(self)
            self._rules[node] = Rule(abstractor.resolve(node), tuple(abstractor.atoms), node)
        return self._rules[node]

    def number(self, node: Node) -> Node:
        """The checked tree of a syntax tree that stands for a number.

        Each truth value in it becomes a choice, whose value is a `Rule` and whose args are the
        number if true, the number if false, and the rule's atoms.
        """
        if node.op == "name":
            self.kind(node)
            return node
        if node.op == "number":
            return constant(node.value)
        if self.is_truth(node):
            return self._choice(node, node, constant(1), constant(0))
        if node.op == "call":
            _check_call(node)
            if node.value == "where":
                return self._choice(node, node.args[0], *map(self.number, node.args[1:]))
        elif node.op not in ARITHMETIC:
            raise node.error(
                f"A range or a pattern of columns only fits in {abridge(LOGICAL_FUNCTIONS)}."
            )
        return replace(node, args=tuple(map(self.number, node.args)))

    def _choice(self, node: Node, condition: Node, *branches: Node) -> Node:
        rule = self.rule(condition)
        return replace(node, op="choice", args=(*branches, *rule.atoms), value=rule)

    def kind(self, name: Node) -> str:
        """Whether a name is a column, a random variable or a parameter."""
        if name.value in self.kinds:
            return self.kinds[name.value]
        hint = suggest(name.value, self.kinds)
        message = f"Unknown name {quote(name.value)}.{hint}"
        if self.columns and not hint:
            message = unknown_name(name.value, self.columns)
        raise name.error(f"{message} Declare any other name in variables or in parameters.")


def constant(value: Any) -> Node:
    """The checked tree of a number."""
    return Node("number", value=float(value))


class _Abstractor(Resolver):
    """Gives each distinct atom of one formula a number, so no name of ours can meet a user's."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(list(scope.kinds), self._abstract)
        self.scope = scope
        self.atoms: dict[Node, int] = {}

    def _abstract(self, node: Node) -> Node:
        if node.op in COMPARISONS:
            if all(map(self._is_count, node.args)):
                return self._bit_atom(node)
            node = replace(node, args=tuple(map(self.scope.number, node.args)))
        elif node.op == "call" and node.value == "where":
            _check_call(node)
            test, then, otherwise = map(self.resolve, node.args)
            cases = Node("and", (test, then)), Node("and", (Node("not", (test,)), otherwise))
            return Node("or", cases)
        elif node.op != "name" or not (
            self.scope.kind(node) == "column" or node.value in self.scope.booleans
        ):
            self.scope.number(node)
            raise node.error(
                "This is a number, where a Boolean (true or false) is needed. "
                "Compare it with another, as in x > 0."
            )
        return Node("variable", value=self.atoms.setdefault(node, len(self.atoms)))

    def _is_count(self, node: Node) -> bool:
        """Whether `node` is a sum of truth values with literal weights, which a BDD can hold."""
        if node.op not in ("add", "neg", "mul"):
            return _is_literal(node) or self.scope.is_truth(node)
        varying = [arg for arg in node.args if not _is_literal(arg)]
        return (node.op != "mul" or len(varying) <= 1) and all(map(self._is_count, varying))


def _is_literal(node: Node) -> bool:
    return all(part.op in ("number", "add", "neg", "mul", "inv") for part in node.walk())


def _check_call(node: Node) -> None:
    name = node.value
    if name in ARGUMENTS:
        raise node.error(f"{name} is a distribution: give it a name in variables, and use that.")
    if name not in _ARITY:
        known = [*_ARITY, *LOGICAL_FUNCTIONS]
        hint = f"{suggest(name, known)} The functions are {', '.join(known)}."
        raise node.error(f"Unknown function {name}.{hint}")
    arity = _ARITY[name]
    if len(node.args) != (arity or max(len(node.args), 2)):
        count = {1: "one argument", 3: "a condition and two values", None: "two or more arguments"}
        raise node.error(f"{name} takes {count[arity]}, but has {len(node.args)}.")


def _mapping(what: str, given: Any) -> Mapping:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise ValueError(f"{what} must be a dict whose keys are names, not {given!r:.80}.")
    return given


def _parameter(name: str, given: Any) -> tuple[float, float, float]:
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


def _definition(name: str, text: Any) -> Node:
    if not isinstance(text, str):
        raise ValueError(
            f"The variable {quote(name)} must be a string such as 'normal(0, 1)', not {text!r:.80}."
        )
    call = read(text)
    usages = {other: f"{other}({', '.join(names)})" for other, names in ARGUMENTS.items()}
    if call.op != "call" or call.value not in usages:
        hint = suggest(call.value, usages) if call.op == "call" else ""
        raise call.error(
            f"The variable {quote(name)} has no known distribution.{hint} "
            f"The distributions are {', '.join(usages.values())}."
        )
    if len(call.args) != len(ARGUMENTS[call.value]):
        raise call.error(
            f"The variable {quote(name)} has the wrong number of arguments: "
            f"write {usages[call.value]}."
        )
    return call


def _parents_first(variables: dict[str, Variable]) -> dict[str, Variable]:
    graph = {
        name: sorted(other for other in names_in(*variable.arguments) if other in variables)
        for name, variable in variables.items()
    }
    try:
        return {name: variables[name] for name in graphlib.TopologicalSorter(graph).static_order()}
    except graphlib.CycleError as error:
        cycle = " -> ".join(map(quote, error.args[1]))
        raise ValueError(f"The variables are defined in a cycle: {cycle}.") from None
