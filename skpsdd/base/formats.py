"""The form of saved models, and the migrations from earlier forms.

A state is a dict of plain values, NumPy arrays and public objects, so no internal class appears
in a pickle. An estimator's state has its arguments and its public fitted attributes. All else
that a class saves is listed in `FIELDS`, but for `_column_labels`, which an estimator has only
after a frame whose labels are not strings. To change any of it, raise `VERSION`, add a migration,
and save a new folder of models in ``tests/saved``.
"""

from collections.abc import Callable
from typing import Any

VERSION = 4
_State = dict[str, Any]

# By class; a subclass saves those of its bases too.
FIELDS = {
    "Circuit": "n_features start prime sub log_weight vtree deterministic by_subs features",
    "Constraint": "order level low high roots parent features rules by_name_only aliases",
    "Vtree": "left right",
    "CircuitDensity": "_frame",
    "TableDensity": "_members _table _valid_share",  # Their migrations are in tables/saving.py.
    "CircuitImputer": "_n_small_calls",
    "CircuitOutlierDetector": "_tallies _rates",
    "CircuitClassifier": "_binarize _label_dtype",
    "ConstrainedClassifier": "_labels",
    "WeightedModel": "variables parameters exact temperature n_draws random_state _seed",
    "WMIEstimator": "_formula _variables _integrated _draws",
}


_Migration = Callable[[_State], _State]
_MIGRATIONS: dict[tuple[int, str], _Migration] = {}


def migration(version: int, kind: str) -> Callable[[_Migration], _Migration]:
    """Register a function from a state of the class `kind` in that format to one of the next."""
    return lambda function: _MIGRATIONS.setdefault((version, kind), function)


@migration(1, "Circuit")
@migration(1, "Constraint")
def _flatten_1(state: _State) -> _State:
    """Format 1 held private attributes, with the arrays in a dict of their own."""
    arrays = state.pop("_arrays")
    names = {"_names": "features"}
    return {names.get(name, name.lstrip("_")): value for name, value in state.items()} | arrays


@migration(1, "WMIEstimator")
def _without_standard_errors_1(state: _State) -> _State:
    """Format 1 had none, and they cannot be computed without the training rows."""
    if "parameters_" not in state:
        return state
    return state | {"standard_errors_": dict.fromkeys(state["parameters_"], float("nan"))}


@migration(2, "CircuitImputer")
def _no_calls_2(state: _State) -> _State:
    """Format 2 gave a small table the same draws at every call, and so counted none."""
    return state | {"_n_small_calls": 0} if "estimator_" in state else state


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
    for step in range(version, VERSION):
        for base in kind.__mro__:
            state = _MIGRATIONS.get((step, base.__name__), dict)(state)
    return state
