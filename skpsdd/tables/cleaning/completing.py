"""Drawing the rest of each row of a frame that has some of the columns."""

from typing import Any

import numpy as np

from skpsdd.base.wording import listed
from skpsdd.data.columns import column_labels
from skpsdd.data.typed.writing import library_of
from skpsdd.data.validation import check_table
from skpsdd.tables.cleaning.batches import Cleaner
from skpsdd.tables.domain.validity import broken_rows, describe_broken, settle_blanks
from skpsdd.tables.inference.conditional import ANYTHING
from skpsdd.tables.inference.masking import released
from skpsdd.tables.inference.model import Model


def completed(model: Model, frame: Any, rng: np.random.Generator, n_jobs: int | None) -> Any:
    """A table with all the columns, whose rows have the cells and the index of `frame`."""
    domain = model.domain
    schema = model.domain.schema
    library = library_of(frame)
    if library.name != schema.library:
        raise ValueError(
            f"given is a {library.name} frame, but the model was fitted on a {schema.library} "
            "table. Use the same library for both."
        )
    frame, labels = check_table(frame, typed=True), column_labels(frame)
    places = [schema.place(label, "given") for label in labels]
    if len(set(places)) < len(places):
        raise ValueError(f"given has a column twice, among {listed(labels)}.")
    given = settle_blanks(domain, schema.read_part(frame, places))
    broken = broken_rows(domain, given)
    written = given.holes

    def draw(rows: np.ndarray) -> np.ndarray:
        cleaner = Cleaner(model, "sample", None, True, [int(rng.integers(2**63))])
        filled, _, failed = cleaner.clean(given.take(rows), broken[rows], n_jobs)
        if failed.any():
            message = describe_broken(
                domain.rules, given, np.isin(range(len(broken)), rows[failed])
            )
            raise ValueError(f"Some rows of given have no valid completion. {message}")
        return filled

    filled = released(domain, draw, ~written, ANYTHING, rng)
    frame = schema.part(places).overwrite(frame, filled[:, places], written[:, places])
    columns = [
        library.native(frame, places.index(j)) if j in places else schema.write_column(j, cells)
        for j, cells in enumerate(filled.T)
    ]
    return library.indexed_like(library.table(columns, schema.labels), frame)
