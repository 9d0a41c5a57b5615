"""From the earlier formats of a saved TableDensity to the present one.

Every number that an earlier release had in its code stands here, so that no later tuning changes
the answers of its models. For the same reason nothing here may use `discover` or `learn`.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from skpsdd.base.formats import migration
from skpsdd.circuit.circuit import weighted_of
from skpsdd.circuit.packing import packed, unpacked
from skpsdd.circuit.weighted import Mixture
from skpsdd.logic.language.parser import parse
from skpsdd.logic.language.syntax import Node
from skpsdd.tables.domain.rules.atoms import Combination, Formula, ties_in, top_conjuncts
from skpsdd.tables.domain.rules.reading import Reader
from skpsdd.tables.domain.saving import from_state, to_state
from skpsdd.tables.domain.support import runs_of
from skpsdd.tables.domain.ties.plan import Ties, narrow_first
from skpsdd.tables.inference.model import Model
from skpsdd.tables.inference.scores import valid_share

_State = dict[str, Any]
_CLASSES_2 = {"number": "numbers", "date": "dates", "duration": "durations"}


@migration(2, "TableDensity")
def _one_class_for_each_kind_2(state: _State) -> _State:
    """Format 2 had one class for all columns, its tails in the code, and its rules as text."""
    if (table := state.get("_table")) is None:
        return state
    pairs = [_column_2(*pair) for pair in zip(table["columns"], table["bins"], strict=True)]
    columns, bins = zip(*pairs, strict=True)
    nothing: dict = {
        key: [] for key in ["atoms", "rules", "conjuncts", "switches", "compiled", "hidden"]
    }
    plan = {"order": [], "runs": [], "leeway": 0.02, "empty_by_rules": False}
    new = {"columns": columns, "bins": bins, **nothing, **plan}
    members = [packed(weighted_of(circuit)) for circuit in state.pop("circuits_")]
    return state | {
        "_table": table | new,
        "_members": members,
        "min_count": 1,
        "_texts": table["rules"],
    }


def _column_2(column: _State, bins: _State) -> tuple[_State, _State]:
    dtype = dict(column["dtype"])
    if "of" in dtype:
        dtype["options"] = {"of": dtype.pop("of")}
    column = column | {"dtype": {"declared": None} | dtype, "min_count": 1}
    categories = column.pop("categories")
    if categories is not None or column["kind"] != "date":
        del column["on_wall_clock"]
    if categories is not None:
        column |= {"class": "categories", "categories": categories, "withheld": []}
        return column, {"class": "category bins", "edges": bins["edges"], "seen": bins["seen"]}
    (low, high) = bins["span"]
    scale = column["scale"]
    spread = max((high - low) / 4, 1 / scale if scale else 0) or abs(low) or 1.0
    # Of training's values it kept those that repeat: as spikes, or in bins of their own.
    edges = bins["edges"]
    repeated = np.union1d(bins["spikes"], edges[:-1][np.nextafter(edges[:-1], np.inf) == edges[1:]])
    resolution = np.median(np.diff(repeated)) if len(repeated) > 1 else spread / (len(edges) + 1)
    tails = {"tail": 3.0, "spread": spread, "resolution": float(resolution), "stride": 1}
    return column | {"class": _CLASSES_2[column["kind"]]}, bins | tails | {"class": "histogram"}


@migration(3, "TableDensity")
def _hidden_columns_3(state: _State) -> _State:
    """Format 3 kept hidden columns as ties, and had no masks: it left rare categories out."""
    if (table := state.get("_table")) is None:
        return state
    columns, bins = ([dict(each) for each in table[key]] for key in ("columns", "bins"))
    hidden = [_hidden_3(table["atoms"][number], columns) for number in table["hidden"]]
    for column, of_column in zip(columns, bins, strict=True):
        del column["min_count"]
        if column["class"] == "categories":
            of_column["unwritable"] = [*column.pop("withheld"), len(column["categories"])]
        elif column["class"] == "identifiers":
            column["reach"] = 0  # New keys were counted from the first.
        else:
            of_column["off_stride"] = 1e-3
    tuning = {"n_stand_ins": 3, "n_passes": 3, "n_sweeps": 50, "n_implied": 60}
    tuning |= {"leeway": table["leeway"]}
    new = {"columns": columns, "bins": bins, "hidden": hidden, "tuning": tuning, "masks": []}
    kept = {key: table[key] for key in table.keys() - {"switches", "leeway"}}
    return state | {"_table": kept | new | {"later": []}, "_reweighting": None}


def _hidden_3(tie: _State, columns: list[_State]) -> _State:
    """The hidden column that a tie stood for. That among the `columns` gets its present form."""
    *terms, place = tie["columns"]
    hidden = {"place": place, "terms": tuple(terms), "expression": tie["left"]}
    if columns[place]["class"] == "phase":
        columns[place]["class"] = "cycle"
        return hidden | {"class": "phase", "leads": columns[place].pop("leads")}
    coefficients = tie["coefficients"] and tie["coefficients"][:-1]
    return hidden | {"class": "gap", "coefficients": coefficients}


class _Reader2(Reader):
    """Reads rules as release 1.1 did: its circuits have a switch for each tie as it was written."""

    _canonical_comparison = Reader._comparison

    def formula(self, given: Any) -> Formula:
        return Formula(self.resolved(self._unspelt(parse(given))), given)

    def _unspelt(self, node: Node) -> Node:
        """The tree without its text, so that ``a <- b`` is not refused."""
        args = tuple(map(self._unspelt, node.args))
        return replace(node, args=args, source="" if node.op == "<" else node.source)


@migration(2, "TableDensity", last=True)
def _parse_once_2(state: _State) -> _State:
    """Format 2's rules are read once its columns have their present form."""
    if "_table" not in state:
        return state
    bare = from_state(state["_table"])
    listed = {tuple(places): rows for places, rows in state["_table"]["combinations"]}
    reader = _Reader2(
        bare.schema, lambda key: Combination(key, bare.schema.may_be_empty[list(key)], listed[key])
    )
    rules = [reader.formula(text) for text in state.pop("_texts")]
    conjuncts = [part for rule in rules for part in top_conjuncts(rule.tree)]
    ties = ties_in(conjuncts)
    bins = bare.bins
    compiled = [
        tie
        for tie in ties
        if math.prod(bins[j].n_filled for j in tie.columns) <= 20_000
        and all(bins[j].is_discrete for j in tie.columns)
    ]
    plan = bare.plan._replace(compiled=compiled, order=narrow_first(ties, bins, {}))
    plan = plan._replace(runs=runs_of(Ties(conjuncts, bins, [], plan)))
    domain = replace(bare, rules=rules, conjuncts=conjuncts, plan=plan)
    mixture = Mixture(list(map(unpacked, state["_members"])), state["weights_"])
    return state | {
        "_table": to_state(domain),
        "_valid_share": valid_share(Model(domain, mixture, None, 1.0)),
    }
