"""Rearranging checked expressions: into guarded terms, and by what they are linear in."""

from collections.abc import Iterable
from dataclasses import replace

from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.core.declarations import names_in
from skpsdd.wmi.core.language import Scope, constant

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
        branches = zip(node.args[:2], (test, Node("not", (test,))), strict=True)
        return [
            (number, (condition, *conditions))
            for branch, condition in branches
            for number, conditions in guarded_terms(branch, scope)
        ]
    parts = []
    if node.op in ("add", "neg", "mul"):
        parts = [guarded_terms(arg, scope) for arg in node.args]
    if not any(conditions for part in parts for _, conditions in part):
        return [] if node == ZERO else [(node, ())]
    if node.op == "add":
        return [term for part in parts for term in part]
    terms: list[Guarded] = [(constant(-1) if node.op == "neg" else ONE, ())]
    for arg, part in zip(node.args, parts, strict=True):
        if len(part) > 1 and len(terms) > 1:  # A second sum stays whole.
            part = [(arg, ())]
        terms = [(_product(a, b), left + right) for a, left in terms for b, right in part]
    return terms


def _product(left: Node, right: Node) -> Node:
    return Node("mul", (*(left.args if left.op == "mul" else [left]), right))


def margin(atom: Node) -> Node:
    """What is positive when an inequality holds with room to spare."""
    larger, smaller = atom.args if atom.op[0] == ">" else atom.args[::-1]
    return difference(larger, smaller)


def difference(left: Node, right: Node) -> Node:
    return Node("add", (left, Node("neg", (right,))))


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


def linear_names(nodes: list[Node], candidates: set[str]) -> set[str]:
    """Those of `candidates` in which all `nodes` are linear at once.

    Of the factors of a product only one can be linear: the one with the most candidates.
    """
    names = candidates & names_in(*nodes)
    products, pending = [], list(nodes)
    while pending:
        node = pending.pop()
        if node.op in ("add", "neg", "mul"):
            pending += node.args
            if node.op == "mul":
                products.append(node)
        elif node.op == "choice":
            pending += node.args[:2]
            names -= names_in(*node.args[2:])
        elif node.op != "name":
            names -= names_in(node)
    for product in products:
        factors = [names & names_in(factor) for factor in product.args]
        factors.remove(max(factors, key=len))
        names -= set().union(*factors)
    return names


def coefficients(node: Node, names: set[str]) -> dict[str | None, Node]:
    """The coefficient of each of `names`, in which `node` is linear. The rest is under None."""
    if not names & names_in(node):
        return {None: node}
    if node.op == "name":
        return {node.value: ONE}
    if node.op == "mul":
        place = next(i for i, factor in enumerate(node.args) if names & names_in(factor))
        before, after = node.args[:place], node.args[place + 1 :]
        inner = coefficients(node.args[place], names)
        return {name: Node("mul", (*before, part, *after)) for name, part in inner.items()}
    if node.op == "choice":
        then, otherwise = (coefficients(branch, names) for branch in node.args[:2])
        atoms = node.args[2:]
        return {
            name: replace(node, args=(then.get(name, ZERO), otherwise.get(name, ZERO), *atoms))
            for name in then | otherwise
        }
    parts: dict[str | None, list[Node]] = {}
    for arg in node.args:
        for name, part in coefficients(arg, names).items():
            parts.setdefault(name, []).append(part)
    return {name: Node(node.op, tuple(args)) for name, args in parts.items()}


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
