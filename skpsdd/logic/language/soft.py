"""``mostly(rule)``: a whole rule that may have exceptions. Its resolved tree has the op SOFT."""

from skpsdd.logic.language.syntax import Node

SOFT = "mostly"
ONLY_WHOLE = (
    "mostly can stand only around a whole rule of a constraint. Give each soft rule a place of "
    "its own in the list, and in an event or in given, write the rule itself."
)


def softened(tree: Node) -> Node:
    return tree if tree.op == SOFT else Node(SOFT, (tree,))


def hardened(tree: Node) -> Node:
    return tree.args[0] if tree.op == SOFT else tree


def inside_mostly(syntax: Node) -> Node | None:
    """The rule, if a parsed formula is ``mostly(rule)``."""
    if (syntax.op, syntax.value) != ("call", SOFT):
        return None
    if len(syntax.args) != 1:
        raise syntax.error("mostly takes one rule, as in mostly(a -> b).")
    return syntax.args[0]
