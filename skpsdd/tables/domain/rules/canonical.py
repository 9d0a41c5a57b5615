"""One form for the different spellings of a rule, so that they give one model."""

from collections import Counter
from dataclasses import replace
from fractions import Fraction

from skpsdd.logic.language.resolve import compare
from skpsdd.logic.language.syntax import Node
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.rules.atoms import Between, Tie, is_tie, leaf

_MAX_NESTED = 6  # Calls in one comparison. Each abs doubles the cases of those inside it.


def without_abs(comparison: Node) -> Node | None:
    """An order with abs for a side, as "and" or "or" of two orders without it."""
    n_calls = sum(node.op == "call" and node.value == "abs" for node in comparison.walk())
    if comparison.op == "==" or n_calls > _MAX_NESTED:
        return None
    op = comparison.op.replace(">", "<")
    (less, more) = comparison.args
    if comparison.op[0] == ">":
        less, more = more, less

    def order(left: Node, right: Node) -> Node:
        return replace(comparison, op=op, args=(left, right))

    def negated(node: Node) -> Node:
        return replace(node, op="neg", args=(node,), value=None)

    if (less.op, less.value) == ("call", "abs"):
        return Node("and", (order(negated(more), less.args[0]), order(less.args[0], more)))
    if (more.op, more.value) == ("call", "abs"):
        return Node("or", (order(more.args[0], negated(less)), order(less, more.args[0])))
    return None


def canonical(tree: Node, schema: Schema, is_rule: bool) -> Node:
    """The tree with no negated order, and in a rule with sums of flags as counts."""
    tree = _rewritten(tree, schema, is_rule)
    if not is_rule:
        return tree
    # A count takes any number but 0 for true, and a 2 must not slip past its upper bound.
    bounds = [leaf(Between(place, 0.0, 1.0)) for place in _counted_flags(tree, schema)]
    return Node("and", (tree, *bounds)) if bounds else tree


def _rewritten(node: Node, schema: Schema, is_rule: bool) -> Node:
    if node.op == "not" and is_tie(node.args[0]):
        tie = node.args[0].value
        if tie.op != "==" and tie.coefficients is not None:
            node = leaf(_opposite(tie))
    if is_tie(node) and node.value.coefficients is None:
        tie = node.value
        node = leaf(replace(tie, left=_with_powers(tie.left), right=_with_powers(tie.right)))
    if is_tie(node) and is_rule:
        return _as_count(node.value, schema) or node
    return replace(node, args=tuple(_rewritten(arg, schema, is_rule) for arg in node.args))


def _with_powers(node: Node) -> Node:
    """With ``x ** 2`` for ``x * x``, whose factors narrowing would take for unrelated."""
    args = tuple(map(_with_powers, node.args))
    counts = Counter(args)
    if node.op == "mul" and len(counts) < len(args) and all(x.op != "inv" for x in args):
        powers = {x: Node("pow", (x, Node("number", value=Fraction(n)))) for x, n in counts.items()}
        args = tuple(x if n == 1 else powers[x] for x, n in counts.items())
        return args[0] if len(args) == 1 else replace(node, args=args)
    return replace(node, args=args)


def _opposite(tie: Tie) -> Tie:
    """The linear order that holds where `tie` does not."""
    assert tie.coefficients is not None
    return replace(
        tie,
        left=tie.right,
        op="<" if tie.op == "<=" else "<=",
        right=tie.left,
        coefficients=tuple(-c for c in tie.coefficients),
        constant=-tie.constant,
    )


def _as_count(tie: Tie, schema: Schema) -> Node | None:
    """The count that a plain sum of flags is, if its bound is one that a count could have."""
    if tie.coefficients is None or not all(schema.columns[j].is_flag for j in tie.columns):
        return None
    sign = tie.coefficients[0]
    bound = -tie.constant / tie.coefficients[0]
    if set(tie.coefficients) != {sign} or not 0 <= bound < len(tie.columns):
        return None
    terms = [(Node("not", (leaf(Between(j, 0.0, 0.0)),)), Fraction(1)) for j in tie.columns]
    return compare(terms, tie.op if sign > 0 else tie.op.replace("<", ">"), Fraction(bound))


def _counted_flags(tree: Node, schema: Schema) -> list[int]:
    """The flags among the numbers that add to a count with an upper bound."""
    places = set()
    for count in (node for node in tree.walk() if node.op == "linear"):
        for term, coefficient in zip(count.args, count.value[0], strict=True):
            atom = term.args[0].value if term.op == "not" else None
            if coefficient > 0 and isinstance(atom, Between) and atom.low == atom.high == 0:
                places.add(atom.column)
    return sorted(place for place in places if schema.columns[place].is_flag)
