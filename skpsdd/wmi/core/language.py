"""The names of a model, and the types of its expressions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skpsdd.base.wording import abridge
from skpsdd.logic.language.arithmetic import ARITHMETIC, LOGICAL_FUNCTIONS, check_call
from skpsdd.logic.language.names import quote, suggest, unknown_name
from skpsdd.logic.language.resolve import COMPARISONS, Resolver
from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.core.declarations import (
    FUNCTIONS,
    Definitions,
    is_distribution,
    names_in,
    parents_first,
    read_mapping,
    read_parameter,
    read_variable,
)
from skpsdd.wmi.core.distributions import ARGUMENTS

EQUALITIES = ("==", "!=")
INEQUALITIES = ("<", "<=", ">", ">=")
_CONNECTIVES = ("constant", "not", "and", "or", "xor")
_TEXT_USES = (
    "Text can only be compared with a column, by ==, != or in, or be a pattern of names in "
    f"{abridge(LOGICAL_FUNCTIONS)}. A name goes in backticks."
)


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


class Scope:
    """The columns, parameters and random variables that formulas may name.

    Attributes
    ----------
    parameters : list of str
    start, low, high : ndarray of shape (n_parameters,)
    variables : dict of Variable
        Those with a distribution. Each comes after those that its arguments use.
    definitions : Definitions
        The other variables. It reads formulas, and writes these out in them.
    """

    def __init__(
        self, columns: Sequence[str], variables: Mapping | None, parameters: Mapping | None
    ) -> None:
        variables = read_mapping("variables", variables)
        parameters = read_mapping("parameters", parameters)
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
        ranges = [read_parameter(name, value) for name, value in parameters.items()]
        self.start, self.low, self.high = np.array(ranges, np.float64).reshape(-1, 3).T

        trees = {name: read_variable(name, text) for name, text in variables.items()}
        defined = {name: tree for name, tree in trees.items() if not is_distribution(tree)}
        self.definitions = Definitions(defined, list(self.kinds))
        calls = {n: self.definitions.expand(tree) for n, tree in trees.items() if n not in defined}
        self.booleans = {name for name, call in calls.items() if call.value == "bernoulli"}
        self._rules: dict[Node, Rule] = {}
        checked = {
            name: Variable(call.value, tuple(map(self.number, call.args)), call)
            for name, call in calls.items()
        }
        order = parents_first({name: names_in(*v.arguments) for name, v in checked.items()})
        self.variables = {name: checked[name] for name in order}
        for name in defined:  # A mistake is reported even in a definition that nothing uses.
            if self.definitions.meanings[name].op != "text":
                self.number(self.definitions.meanings[name])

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
        if node.op == "text":
            raise node.error(_TEXT_USES)
        if self.is_truth(node):
            return self._choice(node, node, constant(1), constant(0))
        if node.op == "call":
            _check_call(node)
            if node.value == "where":
                return self._choice(node, node.args[0], *map(self.number, node.args[1:]))
        elif node.op not in ARITHMETIC:
            raise node.error(f"A range of columns only fits in {abridge(LOGICAL_FUNCTIONS)}.")
        return replace(node, args=tuple(map(self.number, node.args)))

    def _choice(self, node: Node, condition: Node, *branches: Node) -> Node:
        rule = self.rule(condition)
        return replace(node, op="choice", args=(*branches, *rule.atoms), value=rule)

    def ancestors(self, *nodes: Node) -> set[str]:
        """The names that checked nodes depend on, also through the arguments of variables."""
        names = names_in(*nodes)
        pending = list(names & self.variables.keys())
        while pending:
            parents = names_in(*self.variables[pending.pop()].arguments) - names
            names |= parents
            pending += parents & self.variables.keys()
        return names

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
        super().__init__(list(scope.kinds), self._abstract, scope.is_truth)
        self.scope = scope
        self.atoms: dict[Node, int] = {}

    def _abstract(self, node: Node) -> Node:
        if node.op in EQUALITIES and any(side.op == "text" for side in node.args):
            # With the column first, both ways to write the comparison are one atom.
            column, text = sorted(node.args, key=lambda side: side.op == "text")
            if column.op != "name" or self.scope.kind(column) != "column":
                raise node.error(_TEXT_USES)
            node = replace(node, args=(column, text))
        elif node.op in COMPARISONS:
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
    check_call(node, [*FUNCTIONS, *LOGICAL_FUNCTIONS])
