"""Real and sampled rows side by side, through Matplotlib."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skpsdd.base.wording import shorten
from skpsdd.data.columns import column_labels, column_names, default_names
from skpsdd.data.typed.cells import DATE
from skpsdd.data.typed.writing import library_of
from skpsdd.data.validation import check_table
from skpsdd.tables.discover.typing import Typing, infer_schema
from skpsdd.tables.domain.columns.base import Column
from skpsdd.tables.domain.columns.categories import Categories
from skpsdd.tables.domain.columns.schema import find_column

_DEFAULT_COLUMNS, _MAX_COLUMNS = 5, 12
_MAX_POINTS = 1_000  # More hide each other.
_MAX_TICKS = 12
_STYLES = ({"label": "real", "color": "#1f77b4"}, {"label": "sampled", "color": "#ff7f0e"})


def plot_samples(real: Any, sampled: Any, columns: Sequence | None = None) -> Any:
    """Compare real and sampled rows: each column's histogram, and each pair's scatter plot.

    Empty cells are left out, and categories are spread a little so that points can be seen.

    Parameters
    ----------
    real, sampled : {DataFrame, array-like} of shape (n_samples, n_features)
        Tables with the same columns. Their lengths may differ.
    columns : list, default=None
        Up to 12 columns, by name or position. By default the first five.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from skpsdd import TableDensity
    >>> from skpsdd.plot import plot_samples
    >>> X = [[1, 2.5], [2, 4.0], [3, 6.5]] * 10
    >>> len(plot_samples(X, TableDensity(n_estimators=1).fit(X).sample(30)).axes)
    3
    """
    try:
        import matplotlib.pyplot as plt
    except ImportError:
        raise ImportError("plot_samples needs Matplotlib: run 'pip install matplotlib'.") from None
    types, tables = _read(check_table(real, typed=True), check_table(sampled, typed=True), columns)
    n = len(types)
    rng = np.random.default_rng(0)
    figure, axes = plt.subplots(
        n, n, figsize=(2 * n + 1, 2 * n + 0.5), sharex="col", squeeze=False, layout="constrained"
    )
    for values, style in zip(tables, _STYLES, strict=True):
        points = rng.permutation(values)[:_MAX_POINTS]
        points += rng.uniform(-0.3, 0.3, points.shape) * [not c.is_ordered for c in types]
        for i, column in enumerate(types):
            filled = values[~np.isnan(values[:, i]), i]
            edges = _edges(column, np.r_[tables[0][:, i], tables[1][:, i]])
            shares = np.histogram(filled, edges)[0] / len(values)
            axes[i, i].stairs(shares, edges, linewidth=1.5, **style)
            for j in range(i):
                axes[i, j].scatter(points[:, j], points[:, i], s=5, alpha=0.4, lw=0, **style)
    for i, column in enumerate(types):
        axes[i, i].set_yticks([])
        _label(axes[-1, i].xaxis, column, True)
        axes[-1, i].tick_params("x", labelrotation=45)
        for j in range(i):
            _label(axes[i, j].yaxis, column, j == 0)
            axes[j, i].remove()
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="upper right", frameon=False)
    return figure


def _read(real: Any, sampled: Any, keys: Sequence | None) -> tuple[list[Column], list[np.ndarray]]:
    """The types of the chosen columns, and their values in both tables."""
    names = column_names(real) or default_names(real.shape[1])
    if sampled.shape[1] != len(names) or column_names(sampled) not in ([], column_names(real)):
        raise ValueError("real and sampled must have the same columns, in the same order.")
    labels = column_labels(real) or names
    keys = labels[:_DEFAULT_COLUMNS] if keys is None else keys
    if isinstance(keys, str) or not 0 < len(keys) <= _MAX_COLUMNS:
        raise ValueError(f"columns must be a list of 1 to {_MAX_COLUMNS} columns.")
    places = [find_column(key, labels, names, "columns") for key in keys]
    tables = [library_of(table).select(table, places) for table in (real, sampled)]
    schema, _ = infer_schema(tables[0], [names[j] for j in places], Typing(), np.ones(len(real)))
    return schema.columns, [schema.read(table).values for table in tables]


def _edges(column: Column, values: np.ndarray) -> np.ndarray:
    """About 25 bars, each with equally many of the values that the column can take."""
    if np.isnan(values).all():
        return np.array([0.0, 1.0])
    low, high = np.nanmin(values), np.nanmax(values)
    if not column.scale:
        return np.histogram_bin_edges([low, high], 25)
    n_values = round((high - low) * column.scale) + 1
    width = -(-n_values // 25) if column.is_ordered else 1
    return low + (np.arange(0, n_values + width, width) - 0.5) / column.scale


def _label(axis: Any, column: Column, is_outer: bool) -> None:
    from matplotlib import dates

    if isinstance(column, Categories):
        places = range(0, len(column.categories), len(column.categories) // _MAX_TICKS + 1)
        axis.set_ticks(places, [_plain(column.categories[place], 14) for place in places])
    elif column.kind == DATE:  # Matplotlib, too, counts days from 1970.
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
        axis.set_major_formatter(dates.AutoDateFormatter(locator))
    if is_outer:
        axis.set_label_text(_plain(column.name, 30))
    else:
        axis.set_tick_params(label1On=False)


def _plain(label: Any, limit: int) -> str:
    """Between two dollar signs, Matplotlib would read a formula."""
    return shorten(str(label), limit).replace("$", r"\$")
