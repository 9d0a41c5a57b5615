"""From what users pass as rules or conditions to a `RuleSet`."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from skpsdd.base.wording import abridge, shorten
from skpsdd.data.cells import MISSING
from skpsdd.data.columns import default_names
from skpsdd.logic import backend
from skpsdd.logic.diagram import FALSE
from skpsdd.logic.language.names import quote
from skpsdd.logic.language.parser import parse
from skpsdd.logic.language.resolve import Resolver
from skpsdd.logic.language.soft import ONLY_WHOLE, SOFT, inside_mostly, softened
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.rules import RuleSet
from skpsdd.logic.stated import Stated, trees_of


class Compiled:
    """Rules that need no compiling. `Constraint` is their public face."""

    def __init__(self, rule_set: RuleSet) -> None:
        self._rule_set = rule_set


_DIAGRAMS = (Compiled, *backend.FUNCTION_TYPES)


def rules_of(given: Any) -> RuleSet:
    """Those of a Constraint, or of a dd function over the variables that it depends on."""
    if isinstance(given, Compiled):
        return given._rule_set
    diagram, names = backend.freeze(given)
    diagram = diagram._replace(roots=diagram.roots.repeat(2))
    rules = RuleSet(diagram, names, ["the given BDD"], by_name_only=True)
    used = [names[variable] for variable in diagram.support()] or ["x0"]
    return replace(rules.over(used), by_name_only=True)


def is_formula(given: Any) -> bool:
    """Whether `given` is a formula in any of its forms, or a list of such."""
    parts = given if isinstance(given, list | tuple) else [given]
    kinds = (str, *_DIAGRAMS)
    return len(parts) > 0 and all(isinstance(part, kinds) for part in parts)


def as_formulas(given: Any, of_bits: Callable[[Mapping], list[str]]) -> list:
    """Formulas for a dict of bits, or for a list that has such dicts; and else none."""
    parts = list(_flattened(given))
    if not any(hasattr(part, "keys") for part in parts):
        return []
    return [x for part in parts for x in (of_bits(dict(part)) if hasattr(part, "keys") else [part])]


def stated(formula: Any, features: Sequence[str]) -> Stated:
    """Read a formula in any of its forms, or a list of such."""
    resolver = Resolver(features)
    rules: list[tuple[Node, str]] = []
    diagrams = []
    for part in _flattened(formula):
        if isinstance(part, _DIAGRAMS):
            compiled = rules_of(part).over(features)
            diagrams += [each.diagram for each in (compiled, *compiled.soft.values())]
            rules += zip(trees_of(compiled), compiled.texts, strict=True)
        else:
            rules += _parsed(part, resolver)
    order = max(diagrams, key=lambda diagram: diagram.root).order if diagrams else None
    return Stated([tree for tree, _ in rules], [text for _, text in rules], features, order)


def compile_formula(formula: Any, features: Sequence[str]) -> RuleSet:
    """One that is compiled already stays as it is."""
    if isinstance(formula, _DIAGRAMS):
        return rules_of(formula).over(features)
    return stated(formula, features).compiled()


def compile_event(formula: Any, features: Sequence[str], known: RuleSet | None = None) -> RuleSet:
    """A formula for `RuleSet.workspace`, among rows that obey the `known` rules.

    It becomes a chain, unless it is compiled already and all of it is news.
    """
    whole = stated(formula, features)
    if any(tree.op == SOFT for tree in whole.trees):
        raise ValueError(ONLY_WHOLE)
    new = whole.beyond(known) if known and len(whole.trees) > 1 else whole
    if isinstance(formula, _DIAGRAMS) and len(new.trees) == len(whole.trees):
        return rules_of(formula).over(features)
    return new.compiled(branch=False)


def as_rules(given: Any, features: Sequence[str]) -> RuleSet:
    """What an estimator's `constraint` argument means for these columns; never unsatisfiable."""
    return satisfiable(compile_formula([] if given is None else given, checked_names(features)))


def satisfiable(rules: RuleSet) -> RuleSet:
    if rules.diagram.root == FALSE:
        raise unsatisfiable(rules)
    return rules


def unsatisfiable(rules: RuleSet) -> ValueError:
    shown = rules.conflict(np.full(len(rules.features), MISSING, np.int8))[1] or [rules.summary]
    if len(shown) > 10:
        shown[10:] = ["..."]
    head = "The constraint is unsatisfiable: no row can obey all of these rules."
    return ValueError("\n  ".join([head, *shown]))


def checked_names(features: int | Sequence[str]) -> list[str]:
    names = default_names(int(features)) if isinstance(features, Integral) else features
    if not np.iterable(names) or isinstance(names, str) or not len(names):  # type: ignore[arg-type]
        raise ValueError(f"features must be a positive count or a list of names, not {features!r}.")
    counts = Counter(map(str, names))
    if repeated := [quote(name) for name, count in counts.items() if count > 1]:
        raise ValueError(f"Column names must differ, but these repeat: {abridge(repeated)}.")
    return list(counts)


def _flattened(given: Any) -> Iterator[Any]:
    if isinstance(given, list | tuple):
        for part in given:
            yield from _flattened(part)
    else:
        yield given


def _parsed(formula: str, resolver: Resolver) -> Iterator[tuple[Node, str]]:
    """Each conjunct as a resolved tree, with the words that name it in a message."""
    syntax = parse(formula)
    soft = inside_mostly(syntax)
    for node in _conjuncts(syntax):
        rule = softened(resolver.resolve(soft)) if soft else resolver.resolve(node)
        notes = [
            f", where {part.text} matches {abridge(map(quote, resolver.matches(part)), 20)}"
            for part in node.walk()
            if part.op == "text"
        ]
        yield rule, shorten(node.text, 200) + "".join(notes[:4])


def _conjuncts(node: Node) -> list[Node]:
    return [part for arg in node.args for part in _conjuncts(arg)] if node.op == "and" else [node]
