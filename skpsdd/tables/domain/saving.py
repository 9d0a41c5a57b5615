"""A table's `Domain` as plain values and arrays, so that it does not depend on the code."""

from collections.abc import Callable
from dataclasses import fields, replace
from fractions import Fraction
from typing import Any

import numpy as np

from skpsdd.data.typed.cells import Dtype
from skpsdd.logic.language.syntax import Node
from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.columns.categories import Categories, CategoryBins
from skpsdd.tables.domain.columns.histogram import Histogram
from skpsdd.tables.domain.columns.identifiers import IdentifierBins, Identifiers
from skpsdd.tables.domain.columns.numbers import Cycle, Numbers, Sums
from skpsdd.tables.domain.columns.schema import Schema
from skpsdd.tables.domain.columns.times import Dates, Durations
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.hidden import Gap, Hidden, Phase, Residual
from skpsdd.tables.domain.masks import Mask
from skpsdd.tables.domain.rules.atoms import (
    Among,
    Between,
    Combination,
    Empty,
    Formula,
    Same,
    Tie,
    atoms_of,
)
from skpsdd.tables.domain.ties.narrowing import Tuning
from skpsdd.tables.domain.ties.plan import Plan

_State = dict[str, Any]
# By the names under which they are saved, which must stay if a class is renamed.
_CLASSES: dict[str, Any] = {
    "categories": Categories,
    "numbers": Numbers,
    "cycle": Cycle,
    "sums": Sums,
    "dates": Dates,
    "durations": Durations,
    "identifiers": Identifiers,
    "identifier bins": IdentifierBins,
    "category bins": CategoryBins,
    "histogram": Histogram,
    "empty": Empty,
    "between": Between,
    "among": Among,
    "same": Same,
    "combination": Combination,
    "tie": Tie,
    "gap": Gap,
    "residual": Residual,
    "phase": Phase,
}
_NAMES = {kind: name for name, kind in _CLASSES.items()}


def to_state(domain: Domain) -> _State:
    """Atoms are listed once, and all else refers to them by number."""
    numbers = _numbered([*(rule.tree for rule in domain.rules), *domain.conjuncts, *domain.later])
    return formulas_to_state(
        replace(domain.schema, columns=domain.columns), domain.rules, numbers
    ) | {
        "bins": [_plain(bins) for bins in domain.bins],
        "conjuncts": [_plain_tree(tree, numbers) for tree in domain.conjuncts],
        "later": [_plain_tree(tree, numbers) for tree in domain.later],
        "hidden": [_plain(hidden) for hidden in domain.hidden],
        "compiled": [numbers[tie] for tie in domain.plan.compiled],
        "order": domain.plan.order,
        "runs": domain.plan.runs,
        "tuning": domain.plan.tuning._asdict(),
        "empty_by_rules": domain.empty_by_rules,
        "masks": [vars(mask) | {"bins": mask.bins and _plain(mask.bins)} for mask in domain.masks],
    }


def from_state(state: _State) -> Domain:
    """The inverse of `to_state`."""
    atoms = list(map(_built, state["atoms"]))
    schema, rules = formulas_from_state(state, atoms)
    columns = schema.columns
    compiled = [atoms[number] for number in state["compiled"]]
    return Domain(
        replace(schema, columns=columns[: len(schema.labels)]),
        rules,
        [_built_tree(tree, atoms) for tree in state["conjuncts"]],
        [_built(saved, column=c) for saved, c in zip(state["bins"], columns, strict=True)],
        [_built(saved) for saved in state["hidden"]],
        Plan(compiled, state["order"], state["runs"], Tuning(**state["tuning"])),
        [_built_mask(saved, columns[saved["place"]]) for saved in state["masks"]],
        state["empty_by_rules"],
        [_built_tree(tree, atoms) for tree in state["later"]],
    )


def formulas_to_state(
    schema: Schema, formulas: list[Formula], numbers: dict | None = None
) -> _State:
    """`numbers` has that of each atom."""
    numbers = numbers or _numbered([formula.tree for formula in formulas])
    return {
        "library": schema.library,
        "labels": list(map(_plain_label, schema.labels)),
        "columns": [_plain(column) for column in schema.columns],
        "atoms": [_plain(atom) for atom in numbers],
        "rules": [[_plain_tree(formula.tree, numbers), formula.text] for formula in formulas],
    }


def formulas_from_state(state: _State, atoms: list | None = None) -> tuple[Schema, list[Formula]]:
    atoms = atoms or list(map(_built, state["atoms"]))
    labels = list(map(_built_label, state["labels"]))
    schema = Schema(state["library"], labels, list(map(_built, state["columns"])))
    return schema, [Formula(_built_tree(tree, atoms), text) for tree, text in state["rules"]]


def _numbered(trees: list[Node]) -> dict[Any, int]:
    atoms = dict.fromkeys(atom for tree in trees for atom in atoms_of(tree))
    return {atom: number for number, atom in enumerate(atoms)}


def _built_mask(state: _State, column: Column) -> Mask:
    return Mask(**state | {"bins": state["bins"] and _built(state["bins"], column=column)})


def _plain(thing: Any) -> _State:
    """The class and the fields of a column, its bins, an atom, or a hidden column."""
    state: _State = {"class": _NAMES[type(thing)]}
    for field in fields(thing):
        value = getattr(thing, field.name)
        if isinstance(value, Node):
            value = _plain_tree(value, {})
        elif isinstance(value, Dtype):
            value = vars(value) | {"declared": _each(_plain_label, value.declared)}
        elif field.name == "categories" and isinstance(value, list):
            value = _each(_plain_label, value)
        elif isinstance(value, frozenset):
            value = sorted(value)
        if not isinstance(value, Column):
            state[field.name] = value
    return state


def _built(state: _State, **more: Any) -> Any:
    """The inverse of `_plain`."""
    values = dict(state)
    kind = _CLASSES[values.pop("class")]
    if "dtype" in values:
        declared = _each(_built_label, values["dtype"]["declared"])
        values["dtype"] = Dtype(**values["dtype"] | {"declared": declared})
        if kind is Categories:
            values["categories"] = _each(_built_label, values["categories"])
    elif kind is Among:
        values["categories"] = frozenset(values["categories"])
    elif kind is Tie:
        values |= {side: _built_tree(values[side], []) for side in ("left", "right")}
    elif issubclass(kind, Hidden):
        values["expression"] = _built_tree(values["expression"], [])
    return kind(**values, **more)


def _each(function: Callable, labels: list | None) -> list | None:
    return labels and list(map(function, labels))


def _plain_label(label: Any) -> Any:
    """A label, or a dict for one of pandas' times, which skops cannot load. No label is a dict."""
    kind = type(label).__name__ if type(label).__module__.startswith("pandas") else None
    if kind == "Interval":
        return {kind: [_plain_label(label.left), _plain_label(label.right), label.closed]}
    if kind in ("Timestamp", "Timedelta"):
        zone = getattr(label, "tz", None)
        return {kind: [int(label.asm8.view(np.int64)), label.unit, zone and str(zone)]}
    return label


def _built_label(saved: Any) -> Any:
    """The inverse of `_plain_label`."""
    if not isinstance(saved, dict):
        return saved
    import pandas as pd

    ((kind, parts),) = saved.items()
    if kind == "Interval":
        return pd.Interval(*map(_built_label, parts))
    ticks, unit, zone = parts
    if kind == "Timedelta":
        return pd.Timedelta(ticks, unit)
    return pd.Timestamp(ticks, unit=unit, tz=zone)


def _plain_tree(node: Node, numbers: dict) -> list:
    """The op, the value, and then the args."""
    value = numbers[node.value] if node.op == "variable" else node.value
    args = (_plain_tree(arg, numbers) for arg in node.args)
    return [node.op, str(value) if node.op == "number" else value, *args]


def _built_tree(tree: list, atoms: list) -> Node:
    """The inverse of `_plain_tree`."""
    op, value, *args = tree
    value = atoms[value] if op == "variable" else Fraction(value) if op == "number" else value
    return Node(op, tuple(_built_tree(arg, atoms) for arg in args), value)
