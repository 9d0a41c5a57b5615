"""A table's `Space` as plain values and arrays, so that it does not depend on the code."""

from collections.abc import Callable
from dataclasses import fields
from fractions import Fraction
from typing import Any

import numpy as np

from skpsdd.base.formats import migration
from skpsdd.data.columns import frame_library
from skpsdd.data.typed.cells import DATE, DURATION, NUMBER, Dtype
from skpsdd.logic.language.syntax import Node
from skpsdd.tables.columns.base import Bins, Column
from skpsdd.tables.columns.categories import Categories, CategoryBins
from skpsdd.tables.columns.histogram import Histogram, resolution_of
from skpsdd.tables.columns.identifiers import IdentifierBins, Identifiers
from skpsdd.tables.columns.numbers import Numbers
from skpsdd.tables.columns.schema import Schema
from skpsdd.tables.columns.times import Dates, Durations
from skpsdd.tables.masks import Mask
from skpsdd.tables.rules.atoms import (
    Among,
    Between,
    Combination,
    Empty,
    Formula,
    Same,
    Tie,
    atoms_of,
    top_conjuncts,
)
from skpsdd.tables.rules.reading import Reader
from skpsdd.tables.space import Space, emptiable
from skpsdd.tables.ties.phases import Phase

_State = dict[str, Any]
# By the names under which they are saved, which must stay if a class is renamed.
_CLASSES: dict[str, Any] = {
    "categories": Categories,
    "numbers": Numbers,
    "phase": Phase,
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
}
_NAMES = {kind: name for name, kind in _CLASSES.items()}


def to_state(space: Space) -> _State:
    """Atoms are listed once, and all else refers to them by number."""
    trees = [*(rule.tree for rule in space.rules), *space.conjuncts]
    atoms = dict.fromkeys([*(atom for tree in trees for atom in atoms_of(tree)), *space.hidden])
    numbers = {atom: number for number, atom in enumerate(atoms)}
    return {
        "library": space.schema.library,
        "labels": list(map(_plain_label, space.schema.labels)),
        "columns": [_plain(column) for column in space.columns],
        "bins": [_plain(bins) for bins in space.bins],
        "atoms": [_plain(atom) for atom in atoms],
        "rules": [[_plain_tree(rule.tree, numbers), rule.text] for rule in space.rules],
        "conjuncts": [_plain_tree(tree, numbers) for tree in space.conjuncts],
        "switches": [[numbers[tie], switch] for tie, switch in space.switches.items()],
        "compiled": [numbers[tie] for tie in space.compiled],
        "empty_by_rules": space.empty_by_rules,
        "hidden": [numbers[tie] for tie in space.hidden],
        "order": space.order,
        "runs": space.runs,
        "leeway": space.leeway,
        "masks": [vars(mask) | {"bins": mask.bins and _plain(mask.bins)} for mask in space.masks],
    }


def from_state(state: _State) -> Space:
    """The inverse of `to_state`."""
    columns, atoms = ([_built(saved) for saved in state[key]] for key in ("columns", "atoms"))
    labels = list(map(_built_label, state["labels"]))
    return Space(
        Schema(state["library"], labels, columns[: len(labels)]),
        [Formula(_built_tree(tree, atoms), text) for tree, text in state["rules"]],
        [_built_tree(tree, atoms) for tree in state["conjuncts"]],
        [_built(saved, column=c) for saved, c in zip(state["bins"], columns, strict=True)],
        {atoms[number]: switch for number, switch in state["switches"]},
        [atoms[number] for number in state["compiled"]],
        state["empty_by_rules"],
        [atoms[number] for number in state["hidden"]],
        state["order"],
        state["runs"],
        state["leeway"],
        [_built_mask(saved, columns[saved["place"]]) for saved in state["masks"]],
    )


def _built_mask(state: _State, column: Column) -> Mask:
    return Mask(**state | {"bins": state["bins"] and _built(state["bins"], column=column)})


def _plain(thing: Any) -> _State:
    """The class and the fields of a column, its bins, or an atom."""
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
    return kind(**values, **more)


def _each(function: Callable, labels: list | None) -> list | None:
    return labels and list(map(function, labels))


def _plain_label(label: Any) -> Any:
    """A label, or a dict for one of pandas' times, which skops cannot load. No label is a dict."""
    kind = type(label).__name__ if frame_library(label) == "pandas" else None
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
    return (
        pd.Timestamp(ticks, unit=unit, tz=zone)
        if kind == "Timestamp"
        else pd.Timedelta(ticks, unit)
    )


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


@migration(2, "TableDensity")
def _parse_once_2(state: _State) -> _State:
    """Format 2 had its rules as text, one class for all columns, and its tails in the code."""
    if (table := state.get("_table")) is None:
        return state
    bins = [_bins_2(*pair) for pair in zip(table["columns"], table["bins"], strict=True)]
    schema = Schema(table["library"], table["labels"], [each.column for each in bins])
    listed = {tuple(places): rows for places, rows in table["combinations"]}
    reader = Reader(schema, lambda key: Combination(key, emptiable(schema, key), listed[key]))
    rules = [reader.released_formula(text) for text in table["rules"]]
    parts = [part for rule in rules for part in top_conjuncts(rule.tree)]
    space = Space.lay_out(schema, rules, parts, bins, False, [])
    return state | {"_table": to_state(space), "_valid_share": None, "min_count": 1}


@migration(3, "TableDensity")
def _no_masks_3(state: _State) -> _State:
    """Format 3 left out the rows with rare categories, and counted new keys from the first."""
    if (table := state.get("_table")) is None or "masks" in table:
        return state
    columns, bins = ([dict(each) for each in table[key]] for key in ("columns", "bins"))
    for column, of_column in zip(columns, bins, strict=True):
        del column["min_count"]
        if column["class"] == "categories":
            of_column["unwritable"] = [*column.pop("withheld"), len(column["categories"])]
        elif column["class"] == "identifiers":
            column["reach"] = 0
    return state | {"_table": table | {"columns": columns, "bins": bins, "masks": []}}


def _bins_2(column: _State, bins: _State) -> Bins:
    """The bins of a column of format 2."""
    column, dtype = dict(column), dict(column["dtype"])
    if "of" in dtype:
        dtype["options"] = {"of": dtype.pop("of")}
    column["dtype"] = Dtype(**dtype)
    categories, on_wall_clock = column.pop("categories"), column.pop("on_wall_clock")
    if categories is not None:
        labels = Categories(**column, categories=categories)
        return CategoryBins(labels, bins["edges"], bins["seen"], [len(categories)])
    if on_wall_clock:
        column["on_wall_clock"] = True
    kind = {NUMBER: Numbers, DATE: Dates, DURATION: Durations}[column["kind"]]
    (low, high), scale = bins["span"], column["scale"]
    spread = max((high - low) / 4, 1 / scale if scale else 0) or abs(low) or 1.0
    histogram = Histogram(kind(**column), **bins, tail=3.0, spread=spread, resolution=0, stride=1)
    # Of training's values, it kept those that repeat.
    repeated = np.union1d(histogram.spikes, histogram.low[histogram.low == histogram.high])
    histogram.resolution = resolution_of(repeated, spread / histogram.n_filled)
    return histogram
