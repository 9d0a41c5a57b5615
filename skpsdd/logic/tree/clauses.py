"""From Boolean trees to clauses, where a few clauses say the same without new variables."""

import math
from itertools import combinations, product

from skpsdd.logic.diagram import TRUE, Diagram
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.tree.propagation import Clause

# Clauses propagate and can be simplified, but past these sizes a rule is cheaper as a BDD.
_MAX_PRODUCT = 64
_MAX_PAIRWISE = 128
_MAX_PARITY = 3


def to_clauses(node: Node, value: bool = True) -> list[Clause] | None:
    """Clauses that hold just where `node` has the `value`, or None if they would be many."""
    if node.op == "variable":
        return [(2 * node.value + value,)]
    if node.op == "constant":
        return [] if node.value == value else [()]
    if node.op == "not":
        return to_clauses(node.args[0], not value)
    if node.op in ("and", "or"):
        parts = [to_clauses(arg, value) for arg in node.args]
        return _all(parts) if (node.op == "and") == value else _any(parts)
    if node.op == "xor" and len(node.args) <= _MAX_PARITY:
        sides = [(to_clauses(arg, True), to_clauses(arg, False)) for arg in node.args]
        wrong = [bits for bits in product((0, 1), repeat=len(sides)) if sum(bits) % 2 != value]
        return _all(
            [_any([side[bit] for side, bit in zip(sides, bits, strict=True)]) for bits in wrong]
        )
    if node.op == "linear":
        coefficients, bound = node.value
        if not value:
            coefficients, bound = [-c for c in coefficients], -bound - 1
        return _at_most(node.args, coefficients, bound)
    return None


def to_tree(bdd: Diagram) -> Node:
    """A compiled rule as a tree again. A clause is written out, so that it can be simplified."""
    is_positive = bdd.high[2:] == TRUE
    if bdd.root <= TRUE or not (is_positive | (bdd.low[2:] == TRUE)).all():
        return Node("diagram", value=bdd)
    variables = [Node("variable", value=number) for number in bdd.order[bdd.level[2:]].tolist()]
    pairs = zip(variables, is_positive.tolist(), strict=True)
    return Node("or", tuple(v if positive else Node("not", (v,)) for v, positive in pairs))


def _all(parts: list) -> list[Clause] | None:
    return None if None in parts else [clause for part in parts for clause in part]


def _any(parts: list) -> list[Clause] | None:
    if None in parts or math.prod(map(len, parts)) > max([_MAX_PRODUCT, *map(len, parts)]):
        return None
    return [tuple(literal for clause in choice for literal in clause) for choice in product(*parts)]


def _at_most(terms: tuple[Node, ...], coefficients: list[int], bound: int) -> list[Clause] | None:
    """The sums that say "not all of these" or "at most one of these"."""
    bound -= sum(c for c in coefficients if c < 0)
    weights = sorted(abs(c) for c in coefficients if c)
    if bound < 0 or sum(weights) <= bound:
        return [()] if bound < 0 else []
    not_all = sum(weights[1:]) <= bound
    at_most_one = sum(weights[:2]) > bound and len(weights) <= _MAX_PAIRWISE
    if not (not_all or at_most_one):
        return None
    # For each term, the clauses which say that it adds nothing to the sum.
    pairs = [(to_clauses(t, c < 0), abs(c)) for t, c in zip(terms, coefficients, strict=True) if c]
    if not_all:
        return _any([absent for absent, _ in pairs])
    too_heavy = [absent for absent, weight in pairs if weight > bound]
    light = [absent for absent, weight in pairs if weight <= bound]
    if any(absent is None or len(absent) > 1 for absent in light):
        return None
    singles = [absent[0] for absent in light if absent]
    return _all([*too_heavy, [a + b for a, b in combinations(singles, 2)]])
