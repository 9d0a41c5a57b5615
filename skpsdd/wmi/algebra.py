"""Rearranging checked expressions: into guarded terms, and into a slope and a rest."""

from collections.abc import Iterable

from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.language import Scope, constant, names_in

ZERO, ONE = constant(0), constant(1)
# A number, and the syntax trees of the conditions under which it counts.
Guarded = tuple[Node, tuple[Node, ...]]


def guarded_terms(node: Node, scope: Scope) -> list[Guarded]:
    """`node` as a sum of numbers that each count only where their conditions hold.

    Expectation is linear, so the conditions can be integrated without being drawn. A product
    is multiplied out over one of its sums at most, which keeps the result small.
    """
    if node.op == "name" and node.value in scope.booleans:
        return [(ONE, (node,))]
    if node.op == "choice":
        test = node.value.source
        branches = zip(node.args, (test, Node("not", (test,))), strict=False)
        return [
            (number, (condition, *conditions))
            for branch, condition in branches
            for number, conditions in guarded_terms(branch, scope)
        ]
    parts = [guarded_terms(arg, scope) for arg in node.args if node.op in ("add", "neg", "mul")]
    if not any(conditions for part in parts for _, conditions in part):
        return [] if node == ZERO else [(node, ())]
    if node.op == "add":
        return [term for part in parts for term in part]
    terms: list[Guarded] = [(constant(-1) if node.op == "neg" else ONE, ())]
    for arg, part in zip(node.args, parts, strict=True):
        part = [(arg, ())] if len(part) > 1 and len(terms) > 1 else part
        terms = [(_product(a, b), left + right) for a, left in terms for b, right in part]
    return terms


def _product(left: Node, right: Node) -> Node:
    return Node("mul", (*(left.args if left.op == "mul" else [left]), right))


def margin(atom: Node) -> Node:
    """What is positive when an inequality holds with room to spare."""
    larger, smaller = atom.args if atom.op[0] == ">" else atom.args[::-1]
    return Node("add", (larger, Node("neg", (smaller,))))


def slope(node: Node, name: str) -> Node | None:
    """The coefficient of `name`, which `node` mentions; None unless `node` is linear in it."""
    if node.op == "name":
        return ONE
    if node.op not in ("add", "neg", "mul"):
        return None
    inner = {i: slope(arg, name) for i, arg in enumerate(node.args) if name in names_in(arg)}
    found = {i: part for i, part in inner.items() if part is not None}
    if len(found) < len(inner) or (node.op == "mul" and len(found) > 1):
        return None
    if node.op == "mul":
        return Node("mul", tuple(found.get(i, arg) for i, arg in enumerate(node.args)))
    return Node(node.op, tuple(found.values()))


def separate(node: Node, names: set[str]) -> tuple[Node, Node, Node]:
    """`node` as ``slope * subject + rest``, where only the subject mentions any of `names`.

    Expressions that differ by a literal factor, or in the order of a sum, get equal subjects.
    """
    terms = list(_summands(node, 1.0))
    inside = sorted((term for term in terms if names_in(term[1]) & names), key=lambda t: repr(t[1]))
    factor = next((weight for weight, _ in inside if weight), 1.0)
    subject = _sum((weight / factor, term) for weight, term in inside)
    return constant(factor), subject, _sum(t for t in terms if not names_in(t[1]) & names)


def _summands(node: Node, weight: float) -> Iterable[tuple[float, Node]]:
    others = [arg for arg in node.args if arg.op != "number"]
    if node.op in ("add", "neg"):
        for arg in node.args:
            yield from _summands(arg, -weight if node.op == "neg" else weight)
    elif node.op == "mul" and len(others) == 1:
        for arg in node.args:
            weight *= arg.value if arg.op == "number" else 1
        yield from _summands(others[0], weight)
    else:
        yield weight, node


def _sum(terms: Iterable[tuple[float, Node]]) -> Node:
    args = tuple(term if by == 1 else _product(constant(by), term) for by, term in terms)
    return Node("add", args or (ZERO,))
