"""The public search for rules."""

from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skpsdd.base.saving import public
from skpsdd.base.warning import warn
from skpsdd.base.wording import listed
from skpsdd.data.typed.suspicions import looks_like_ids
from skpsdd.exceptions import ModelChoiceWarning
from skpsdd.tables.discover.checking import read_plainly
from skpsdd.tables.discover.rules.bits import MOST_REGRESSED, as_bits, bit_rules, count_rules
from skpsdd.tables.discover.rules.choosing import chosen
from skpsdd.tables.discover.rules.computed import products, rounded_planes
from skpsdd.tables.discover.rules.equations import linear_equations
from skpsdd.tables.discover.rules.evidence import Candidate, Table, shuffled_alike
from skpsdd.tables.discover.rules.implications import implications
from skpsdd.tables.discover.rules.keys import pair_lists
from skpsdd.tables.discover.rules.orders import orders

_MOST_COLUMNS, _MOST_BITS = 120, 1_500  # The work grows with their square, and for some the cube.


@public
def find_rules(X: Any, *, tolerance: float = 0.0) -> list[str]:
    """Find rules that the rows obey, and that shuffled columns would break.

    In a table these are equations, orders, implications, the conditions under which a cell is
    empty, and columns that determine others. In rows of bits they are counts, implications and
    exclusions. Each is a guess about future rows: read them, and strike out what is not a law.

    Parameters
    ----------
    X : {DataFrame, array-like, sparse matrix} of shape (n_samples, n_features)
        Cells may be empty. A column of ids or free text is passed over.
    tolerance : float, default=0.0
        The share of the rows that may break each rule, below 0.5.

    Returns
    -------
    list of str
        Formulas for `constraint` and `check_rules`, the most informative first. None follows from
        the others. The same rows give the same list, in any order.

    See Also
    --------
    check_rules : Tell which rows break them.

    Examples
    --------
    >>> import numpy as np
    >>> from skpsdd import find_rules
    >>> a, b = np.random.default_rng(0).integers(100, size=(2, 200))
    >>> find_rules(np.c_[a, b, a + b])
    ['x2 == x0 + x1']
    """
    check_scalar(tolerance, "tolerance", Real, min_val=0, max_val=0.5, include_boundaries="left")
    if np.isnan(tolerance):
        raise ValueError("tolerance must be a share of the rows, not NaN.")
    schema, values = read_plainly(X)
    values = shuffled_alike(values[~np.isnan(values).all(axis=1)])
    pairs = list(zip(schema.columns, values.T, strict=True))
    places = [j for j, pair in enumerate(pairs) if _is_worth_searching(*pair)]
    is_binary = all(schema.columns[j].is_flag for j in places)
    most = _MOST_BITS if is_binary else _MOST_COLUMNS
    if skipped := [schema.labels[j] for j in places[most:]]:
        _warn_of_limit(f"only the first {most:,} columns that vary, and not {listed(skipped)}")
    if len(places) < 2:
        return []
    table = Table(schema.columns, values, float(tolerance), places[:most])
    if is_binary:
        if len(places) > MOST_REGRESSED:
            _warn_of_limit(f"counts above 1 among neighbours only, past {MOST_REGRESSED} columns")
        return bit_rules(as_bits(table))
    laws = [*linear_equations(table), *map(Candidate, count_rules(as_bits(table)))]
    finders = products, rounded_planes, orders, pair_lists, implications
    return chosen(table, schema, laws, chain.from_iterable(finder(table) for finder in finders))


def _is_worth_searching(column: Any, cells: np.ndarray) -> bool:
    counts = np.unique(cells, return_counts=True)[1]
    return len(counts) > 1 and (column.is_ordered or not looks_like_ids(counts))


def _warn_of_limit(what: str) -> None:
    warn(f"find_rules searched {what}. Call it on fewer columns at a time.", ModelChoiceWarning)
