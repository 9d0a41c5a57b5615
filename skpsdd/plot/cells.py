"""A table with its doubtful cells marked, through Matplotlib."""

from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_scalar

from skpsdd.base.wording import shorten
from skpsdd.data.columns import column_labels, default_names
from skpsdd.data.typed.cells import is_empty
from skpsdd.data.typed.writing import library_of
from skpsdd.data.validation import check_table

_MAX_COLUMNS, _MAX_LETTERS = 10, 16


def plot_cell_errors(X: Any, errors: Any, n_rows: int = 15) -> Any:
    """Draw the most doubtful rows of a table, with each cell as red as it is likely to be wrong.

    Of more than ten columns, those with the most doubt in these rows are drawn.

    Parameters
    ----------
    X : {DataFrame, array-like} of shape (n_samples, n_features)
        The table.
    errors : {DataFrame, array-like} of shape (n_samples, n_features)
        What `CircuitOutlierDetector.cell_errors` gives for it.
    n_rows : int, default=15
        The number of rows to draw.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from skpsdd.plot import plot_cell_errors
    >>> figure = plot_cell_errors([["a", 1], ["b", 20]], [[0, 0], [0.1, 0.9]], n_rows=1)
    >>> [text.get_text() for text in figure.axes[0].texts]
    ['b', '20']
    """
    try:
        import matplotlib.pyplot as plt
    except ImportError:
        raise ImportError(
            "plot_cell_errors needs Matplotlib: run 'pip install matplotlib'."
        ) from None
    check_scalar(n_rows, "n_rows", Integral, min_val=1, max_val=200)
    table, errors = check_table(X, typed=True), check_table(errors)
    if errors.shape != table.shape:
        raise ValueError(f"errors has the shape {errors.shape}, but X has {table.shape}.")
    rows = np.argsort(-errors.max(axis=1), kind="stable")[:n_rows]
    places = np.sort(np.argsort(-errors[rows].sum(axis=0), kind="stable")[:_MAX_COLUMNS])
    size = 1.3 * len(places) + 2, 0.3 * len(rows) + 1.2
    figure, axes = plt.subplots(figsize=size, layout="constrained")
    shown = errors[rows][:, places]
    image = axes.imshow(shown, cmap="Reds", vmin=0, vmax=1, aspect="auto")
    for x, place in enumerate(places.tolist()):
        for y, cell in enumerate(_cells(table, place, rows)):
            color = "white" if shown[y, x] > 0.6 else "black"
            axes.text(x, y, _text(cell), color=color, ha="center", va="center", parse_math=False)
    labels, index = (
        column_labels(table) or default_names(table.shape[1]),
        getattr(table, "index", None),
    )
    axes.set_xticks(range(len(places)), [_text(labels[j]) for j in places], parse_math=False)
    axes.set_yticks(
        range(len(rows)), map(_text, rows if index is None else index[rows]), parse_math=False
    )
    axes.xaxis.tick_top()
    figure.colorbar(image, label="chance of being wrong")
    return figure


def _cells(table: Any, place: int, rows: np.ndarray) -> list:
    if isinstance(table, np.ndarray):
        return table[rows, place].tolist()
    return nw.from_native(library_of(table).native(table, place), series_only=True)[rows].to_list()


def _text(cell: Any) -> str:
    text = f"{cell:.8g}" if isinstance(cell, float) else str(cell).removesuffix(" 00:00:00")
    return "" if is_empty(cell) else shorten(text, _MAX_LETTERS)
