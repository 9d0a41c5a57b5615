"""Predicting one column of a table from the others, by one density over them all."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats.contingency import chi2_contingency, crosstab
from sklearn.utils.parallel import Parallel, delayed

from skpsdd.base.fitting import n_threads
from skpsdd.base.warning import warn
from skpsdd.base.wording import counted, listed
from skpsdd.data.columns import feature_names
from skpsdd.data.typed.reading import read_column
from skpsdd.data.typed.writing import library_of
from skpsdd.data.validation import check_table
from skpsdd.estimators.table_density import TableDensity
from skpsdd.estimators.wrapping import DROP_ADVICE
from skpsdd.exceptions import EstimateWarning
from skpsdd.tables.cleaning.surprises import warn_of_far_evidence
from skpsdd.tables.domain.validity import settle_blanks

_FEW_BLANKS = 20
_N_PARTS = 4  # Into which a number is cut, to test whether blanks depend on it.
_BY_CHANCE = 0.001  # How often a table's blanks are taken to tell something, though they do not.


def _target_name(predictor: Any, y: Any) -> str:
    """What rules call the target: the name of a series, or else ``y``, unless a feature has it."""
    name = getattr(y, "name", None)
    name = name if name and isinstance(name, str) else "y"
    while name in feature_names(predictor):
        name += "_"
    return name


def fit_jointly(
    predictor: Any,
    density: TableDensity,
    table: Any,
    y: Any,
    target: np.ndarray,
    weights: Any,
    are_classes: bool,
) -> np.ndarray:
    """Fit `density` with the numbers `target` for a last column. Gives a flag on the rows kept."""
    names = [*feature_names(predictor), _target_name(predictor, y)]
    if are_classes:
        given = () if density.categorical is None else density.categorical
        density.set_params(categorical=[*given, names[-1]])
    if predictor.estimator is None:
        density.set_params(empty=_telling_blanks(table, target, are_classes))
    classes = table.shape[1] if are_classes else None
    return density._fit_named(_with_target(table, target, names), names, weights, classes=classes)


def _with_target(table: Any, target: np.ndarray, names: list[str]) -> Any:
    """A checked table with the numbers `target` for a last column."""
    library, target = library_of(table), target.astype(np.float64)
    if isinstance(table, np.ndarray):
        return np.column_stack(
            [table if table.dtype.kind in "biuf" else table.astype(object), target]
        )
    columns = [library.native(table, place) for place in range(table.shape[1])]
    return library.table([*columns, library.column(target, library.floats)], names)


def _telling_blanks(table: Any, target: np.ndarray, are_classes: bool) -> list[int]:
    """The columns whose being empty tells about the target, as an income that is withheld may."""
    if not are_classes:
        target = np.searchsorted(np.quantile(target, np.arange(1, _N_PARTS) / _N_PARTS), target)
    places = []
    for place in range(table.shape[1]):
        is_blank = np.isnan(read_column(table, place, str(place)).values)
        if min(is_blank.sum(), (~is_blank).sum()) >= _FEW_BLANKS:
            chance = chi2_contingency(crosstab(is_blank, target).count).pvalue
            places += [place] if chance * table.shape[1] < _BY_CHANCE else []
    return places


def frozen_places(predictor: Any, density: TableDensity, y: Any) -> list[int]:
    """The column of a fitted density for each feature, and last for the target."""
    schema = density._model().domain.schema
    n_features, n_columns = predictor.n_features_in_, len(schema.columns)
    if hasattr(predictor, "feature_names_in_"):
        places = [schema.place(name, "X") for name in feature_names(predictor)]
    else:
        places = list(range(n_features if n_features + 1 == n_columns else 0))
    left = [place for place in range(n_columns) if place not in places]
    if len(left) > 1:
        left = [place for place in left if schema.names[place] == getattr(y, "name", None)]
    if len(left) != 1 or not places:
        raise ValueError(
            f"The frozen density has the columns {listed(schema.labels)}. X must have all but the "
            "target, or else X and y must name those that they have."
        )
    return [*places, *left]


def predicted(
    predictor: Any, density: TableDensity, places: list[int], query: Callable, X: Any
) -> np.ndarray:
    """The answers of a `query` for the rows of `X`. `places` are as from `frozen_places`."""
    model = density._model()
    rows = model.domain.schema.read_part(check_table(X, predictor, typed=True), places[:-1])
    rows = settle_blanks(model.domain, rows)
    rows = rows.without(density._ignored(rows, DROP_ADVICE)[:, None])
    warn_of_far_evidence(model.domain, rows.values)
    blocks = model.domain.layout.batches(np.arange(len(rows.values)))
    run = Parallel(n_threads(getattr(predictor, "n_jobs", None)), backend="threading")
    parts = run(delayed(query)(rows.take(block)) for block in blocks)
    answers, is_rough = map(np.concatenate, zip(*parts, strict=True))
    if is_rough.any():
        warn(
            f"The predictions for {counted(is_rough.sum(), 'row')}, such as row "
            f"{is_rough.argmax()}, are rough: few draws fit the other cells and the rules.",
            EstimateWarning,
        )
    return answers
