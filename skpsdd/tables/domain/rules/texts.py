"""What formulas say before there are columns to read them with."""

from typing import Any

from skpsdd.base.wording import composed
from skpsdd.logic.language.parser import parse
from skpsdd.logic.language.syntax import Node

ACROSS_ROWS = ("previous", "total")


def rule_texts(rules: Any) -> list[str]:
    """The distinct formulas of None, of one, or of lists."""
    if isinstance(rules, list | tuple):
        return list(dict.fromkeys(text for part in rules for text in rule_texts(part)))
    if rules is not None and not isinstance(rules, str):
        raise ValueError(
            "The rules of a table must be a formula or a list of formulas, not a "
            f"{type(rules).__name__}."
        )
    return [] if rules is None else [rules]


def named_as_empty(texts: list[str]) -> set[str]:
    """The names that stand in ``empty(...)``."""
    calls = (
        n for text in texts for n in parse(text).walk() if (n.op, n.value) == ("call", "empty")
    )
    return {composed(arg.value) for call in calls for arg in call.args if arg.op == "name"}


def names_in(text: str) -> set[str]:
    return {node.value for node in parse(text).walk() if node.op == "name"}


def compared_names(texts: list[str]) -> list[set[str]]:
    """The pairs of names that are said to be equal or to differ."""
    nodes = (node for text in texts for node in parse(text).walk() if node.op in ("==", "!="))
    pairs = ({composed(arg.value) for arg in node.args if arg.op == "name"} for node in nodes)
    return [pair for pair in pairs if len(pair) == 2]


def constants_in(texts: list[str]) -> set:
    """The texts and the numbers that stand in formulas."""
    nodes = [node for text in texts for node in parse(text).walk()]
    numbers = {sign * float(n.value) for n in nodes if n.op == "number" for sign in (1, -1)}
    return numbers | {composed(node.value) for node in nodes if node.op == "text"}


def name_of_call(call: Node) -> str:
    """That of the column which stands for a call of previous or total."""
    if call.value == "previous" and [arg.op for arg in call.args] != ["name"]:
        raise call.error("previous takes one column, as in previous(end).")
    if len(call.args) != 1 or call.args[0].op in ("range", "text"):
        raise call.error("total takes one number or condition, as in total(amount).")
    (argument,) = call.args
    return f"{call.value}({composed(argument.value if argument.op == 'name' else argument.text)})"
