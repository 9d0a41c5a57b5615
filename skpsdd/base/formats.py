"""The form of saved models, and the migrations from earlier forms.

A state is a dict of plain values, NumPy arrays and public objects, so no internal class appears
in a pickle. An estimator's state has its arguments and its public fitted attributes. All else
that a class saves is listed in `FIELDS`, but for `_column_labels`, which an estimator has only
after a frame whose labels are not strings. To change any of it, raise `VERSION`, add a migration,
and save a new folder of models in ``tests/saved``.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

VERSION = 4
_State = dict[str, Any]

# By class; a subclass saves those of its bases too.
FIELDS = {
    "Circuit": "n_features start prime sub log_weight vtree deterministic by_subs features",
    "Constraint": (
        "order level low high roots parent features rules by_name_only aliases soft routes"
    ),
    "Vtree": "left right",
    "CircuitDensity": "_frame",
    "TableDensity": "_members _table _reweighting _valid_share",  # See tables/migrations.py.
    "GroupedTableDensity": "_design _densities _log_change",
    "CircuitOutlierDetector": "_tallies _rates",
    "CircuitClassifier": "_binarize _label_dtype _places _codes",
    "CircuitRegressor": "_places",
    "ConstrainedClassifier": "_labels",
    "WeightedModel": "variables parameters exact temperature n_draws random_state _seed",
    "WMIEstimator": "_formula _variables _integrated _draws",
}


_Migration = Callable[[_State], _State]
_MIGRATIONS: dict[tuple[int, str, bool], _Migration] = {}


def migration(version: int, kind: str, last: bool = False) -> Callable[[_Migration], _Migration]:
    """Register a function from a state of the class `kind` in that format to one of the next.

    One that runs `last` gets the state in the present format, and so can build on today's classes.
    """
    return lambda function: _MIGRATIONS.setdefault((version, kind, last), function)


@migration(1, "Circuit")
def _flatten_1(state: _State) -> _State:
    """Format 1 held private attributes, with the arrays in a dict of their own."""
    arrays = state.pop("_arrays")
    names = {"_names": "features"}
    return {names.get(name, name.lstrip("_")): value for name, value in state.items()} | arrays


@migration(1, "Constraint")
def _chain_1(state: _State) -> _State:
    """Format 1 had only chains, and one name for each column."""
    return {"parent": None, "aliases": []} | _flatten_1(state)


@migration(1, "WMIEstimator")
def _without_standard_errors_1(state: _State) -> _State:
    """Format 1 had none, and they cannot be computed without the training rows."""
    if "parameters_" not in state:
        return state
    return state | {"standard_errors_": dict.fromkeys(state["parameters_"], float("nan"))}


@migration(3, "Constraint")
def _all_hard_3(state: _State) -> _State:
    """Format 3 had no soft rules, and did not keep the graph of its paths."""
    return state | {"soft": {}, "routes": None}


@migration(3, "Density")
def _no_exceptions_3(state: _State) -> _State:
    return state | {"exceptions_": {}} if "weights_" in state else state


@migration(3, "CircuitImputer")
def _no_calls_3(state: _State) -> _State:
    """Format 3 counted its calls on small tables."""
    return {name: value for name, value in state.items() if name != "_n_small_calls"}


@migration(3, "CircuitClassifier")
def _one_for_each_class_3(state: _State) -> _State:
    """Format 3 had a density for each class of a table, as there still is on bits."""
    return state | {"_places": None, "_codes": None} if "estimators_" in state else state


@migration(3, "CircuitOutlierDetector")
def _no_blanks_3(state: _State) -> _State:
    """Format 3 kept nothing of a table's holes, of bins that imply others, or of round numbers."""
    tallies = state.get("_tallies")
    nothing: tuple = {}, np.zeros((0, 2), np.int64), {}
    return state | {"_tallies": [(*tally, *nothing) for tally in tallies]} if tallies else state


@migration(2, "ConstrainedClassifier")
def _any_size_2(state: _State) -> _State:
    """Format 2 did not keep how many labels its training rows had."""
    return (
        state | {"_labels": state["_labels"] | {"sizes": None}} if state.get("_labels") else state
    )


def migrate(kind: type, state: _State, version: int) -> _State:
    """The state in the present format, given one of the class `kind` in the format `version`."""
    if version > VERSION:
        raise ValueError(
            f"This {kind.__name__} was saved in format {version}, and this release of "
            f"skpsdd reads formats up to {VERSION}. Upgrade skpsdd to load it."
        )
    for last, step, base in product((False, True), range(version, VERSION), kind.__mro__):
        state = _MIGRATIONS.get((step, base.__name__, last), dict)(state)
    return state
