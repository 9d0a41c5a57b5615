"""The loader for PrefLib's files of rankings."""

import re
from collections import Counter
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skpsdd.base.fitting import new_generator
from skpsdd.base.warning import warn
from skpsdd.data.columns import default_names
from skpsdd.estimators.encoder import RankingEncoder, first_places
from skpsdd.exceptions import DataWarning
from skpsdd.io.text import MAX_VARIABLES, UNDECODED, FilePath, integer, read_lines

MAX_CELLS = 200_000_000
_HEADER = re.compile(r"#\s*(NUMBER ALTERNATIVES|NUMBER VOTERS|ALTERNATIVE NAME)([^:]*):(.*)", re.I)
_Order = list[list[int]]


def load_preflib(
    path: FilePath,
    *,
    top: int | None = None,
    places: int | None = None,
    partial: bool = True,
    unranked: str = "warn",
    random_state: Any = 0,
) -> Bunch:
    """Load the ballots of a PrefLib file: ``.soc``, ``.soi``, ``.toc`` or ``.toi``.

    There is a row for each voter, as :class:`skpsdd.RankingEncoder` encodes it, with the items
    in the order of the file. The rows are shuffled, since PrefLib sorts them by frequency.
    PrefLib's format from before 2022, which has no ``#`` header, is not read.

    Parameters
    ----------
    path : str or path-like
        The file. A name that ends in ``.gz`` is unpacked.
    top : int, default=None
        Encode only which items are among the first `top`.
    places : int, default=None
        Encode only the first `places`, in order.
    partial : bool, default=True
        Whether to keep the ballots that leave out items or hold ties (with `places`, among
        those). They have NaN for the bits that they leave open.
    unranked : {"warn", "below", "unknown"}, default="warn"
        Where the items stand that a ballot leaves out; the file does not say. "below" is right
        for an election, in which a ballot lists the first places. Choose "unknown" where each
        voter was shown only some items: the bits then rule out only the places that the ballot's
        order does, which keeps little of a short one. "warn" is "below", with a warning if all
        ballots leave out the same number of items.
    random_state : int, RandomState instance or None, default=0
        Decides the order of the rows.

    Returns
    -------
    Bunch
        ``data`` of shape (n_voters, m * m) for m items, (n_voters, m * places), or
        (n_voters, m) with `top`; the formula ``constraint``; and the fitted ``encoder``, which
        names the columns and turns rows back into rankings.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skpsdd.datasets import load_preflib
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "vote.toi")
    ...     _ = path.write_text("# NUMBER ALTERNATIVES: 3\\n2: 3,{1,2}\\n")
    ...     vote = load_preflib(path, top=2)
    >>> vote.data
    array([[nan, nan,  1.],
           [nan, nan,  1.]])
    >>> vote.constraint
    'exactly(2, x0..x2)'
    """
    if unranked not in ("warn", "below", "unknown"):
        raise ValueError(f"unranked must be 'warn', 'below' or 'unknown', not {unranked!r}.")
    items, counts, orders = _read_ballots(path)
    n_needed = len(items) if places is None or unranked == "unknown" else places
    ballots = [
        (count, [[items[number] for number in tied] for tied in order])
        for count, order in zip(counts, orders, strict=True)
        if count and (partial or [*map(len, order[:n_needed])] == [1] * n_needed)
    ]
    if not ballots:
        advice = "" if partial else " that ranks every item without ties. Set partial=True"
        raise ValueError(f"{path} has no ballot{advice}.")
    repeats, rankings = zip(*ballots, strict=True)
    encoder = RankingEncoder(top, items=list(items.values()), places=places).fit(rankings[:1])
    width = len(encoder.get_feature_names_out())
    if sum(repeats) * width > MAX_CELLS:
        raise ValueError(
            f"{sum(repeats):,} ballots of {width:,} bits each are past the limit of "
            f"{MAX_CELLS:,} cells. Setting places or top gives fewer bits."
        )
    lengths = {sum(map(len, ranking)) for ranking in rankings}
    if unranked == "warn" and len(lengths) == 1 and (length := min(lengths)) < len(items) - 1:
        warn(
            f"Every ballot of {path} ranks {length} of the {len(items)} items, and these are read "
            "as the voter's first places. If they are, set unranked='below'. If each voter was "
            "shown only some items, set unranked='unknown'.",
            DataWarning,
        )
    bits = (
        _in_any_places(rankings, encoder) if unranked == "unknown" else encoder.transform(rankings)
    )
    bits = np.asarray(bits, np.float64 if partial else np.uint8)
    rows = new_generator(random_state).permutation(np.repeat(np.arange(len(bits)), repeats))
    columns = f"x0..x{width - 1}"
    if places is not None:
        constraint = first_places(default_names(width), places)
    else:
        constraint = f"permutation({columns})" if top is None else f"exactly({top}, {columns})"
    return Bunch(data=bits[rows], constraint=constraint, encoder=encoder)


def _in_any_places(rankings: tuple, encoder: RankingEncoder) -> np.ndarray:
    """The bits of rankings among whose items all the others may stand anywhere."""
    m, numbers = len(encoder.items_), {item: i for i, item in enumerate(encoder.items)}
    best, worst = np.zeros((len(rankings), m, 1), int), np.full((len(rankings), m, 1), m - 1)
    for row, ranking in enumerate(rankings):
        n_above, n_below = 0, sum(map(len, ranking))
        for tied in ranking:
            level, n_below = [numbers[item] for item in tied], n_below - len(tied)
            best[row, level], worst[row, level] = n_above, m - 1 - n_below
            n_above += len(tied)
    if encoder.top is None:
        place = np.arange(encoder.places or m)
        may_be_one, may_be_zero = (best <= place) & (place <= worst), best < worst
    else:
        may_be_one, may_be_zero = best < encoder.top, worst >= encoder.top
    return np.where(may_be_one & may_be_zero, np.nan, may_be_one).reshape(len(rankings), -1)


def _read_ballots(path: FilePath) -> tuple[dict[int, Any], list[int], list[_Order]]:
    """The item of each alternative's number, and the count and the order on each line."""
    totals: dict[str, int] = {}
    names: dict[int, str] = {}
    items: dict[int, Any] = {}
    counts, orders = [], []
    with read_lines(path) as lines:
        for line in lines:
            if not line.startswith("#"):
                items = items or _items(totals.get("NUMBER ALTERNATIVES"), names)
                count, colon, order = line.partition(":")
                if not colon or integer(count.strip()) < 0:
                    raise ValueError("Expected a count of voters and an order, as in '7: 2,{1,3}'.")
                counts.append(int(count))
                orders.append(_order(order, items))
            elif header := _HEADER.fullmatch(" ".join(line.split())):
                key, number, value = (part.strip() for part in header.groups())
                if key.upper() != "ALTERNATIVE NAME":
                    totals[key.upper()] = integer(value)
                elif UNDECODED in value:
                    raise ValueError("This name cannot be read.")
                else:
                    names[integer(number)] = value
    if sum(counts) < (declared := totals.get("NUMBER VOTERS", 0)):
        message = f"{path} declares {declared:,} voters, but has {sum(counts):,}."
        warn(f"{message} Is it cut short?", DataWarning)
    return items, counts, orders


def _items(n_items: int | None, names: dict[int, str]) -> dict[int, Any]:
    """An alternative goes by its name, or by its number where that is needed to tell it apart."""
    if n_items is None and not names:
        raise ValueError(
            "Expected a PrefLib header above, with '# NUMBER ALTERNATIVES: N'. The format from "
            "before 2022 has none and is not read: get the file again from PrefLib."
        )
    n_items = len(names) if n_items is None else n_items
    if not 0 < n_items <= MAX_VARIABLES:
        raise ValueError(f"The header must declare from 1 to {MAX_VARIABLES:,} alternatives.")
    first = 0 if 0 in names else 1
    numbers = range(first, first + n_items)
    if extra := names.keys() - numbers:
        raise ValueError(f"The header names alternative {max(extra)}, but declares {n_items}.")
    uses = Counter(names.values())
    return {
        number: number if not name else name if uses[name] == 1 else f"{name} ({number})"
        for number, name in zip(numbers, map(names.get, numbers), strict=True)
    }


def _order(text: str, items: dict[int, Any]) -> _Order:
    """The alternatives tied at each place."""
    order: _Order = []
    seen, in_tie = set(), False
    for field in map(str.strip, text.rstrip(", ").split(",") if text.strip(", ") else []):
        opens, closes = field.startswith("{"), field.endswith("}")
        if (opens and in_tie) or (closes and not (opens or in_tie)):
            raise ValueError("The braces do not match.")
        number = integer(field.removeprefix("{").removesuffix("}").strip())
        if number not in items:
            raise ValueError(f"Alternative {number} is not among the {len(items)} declared.")
        if number in seen:
            raise ValueError(f"Alternative {number} is ranked twice.")
        seen.add(number)
        if not in_tie:
            order.append([])
        order[-1].append(number)
        in_tie = (in_tie or opens) and not closes
    if in_tie:
        raise ValueError("The braces do not match.")
    return order
