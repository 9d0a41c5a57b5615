"""Signs that a table is not what it seems: keys, numbers or dates as text, a title, or totals."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import abridge, listed
from skpsdd.exceptions import DataWarning

_FEW_CATEGORIES = 25  # So few are never taken for ids, even if each occurs once.
_COLLISIONS = 10  # Pairs of rows that chance would make equal, where a key has none.
_WHOLE = re.compile(r"\s*[+-]?\d+\s*")
_NUMERAL = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]\d+)?\s*")
_AMOUNT = re.compile(
    r"\s*[(+-]?([$€£¥]|[A-Z]{3} )?\s*[+-]?\d+([,.' \xa0]\d{3})*([,.]\d+)?"
    r"\s*([$€£¥%)]| [A-Z]{3})?\s*"
)
_DATE = re.compile(
    r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d{4}|\d\d)"
    r"|\d\d?[- ][A-Z][a-z]{2,8}[- ]\d{4}|[A-Z][a-z]{2,8} \d\d?, \d{4})([ T]\d\d?:\d\d.*)?\s*"
)
# What pandas, polars and Arrow call a column whose header is blank.
_UNNAMED = re.compile(r"|Unnamed: \d+|_duplicated_\d+|__UNNAMED__\d+")
# Among numbers, so many different words or such a share of them may mark missing cells.
_FEW_WORDS, _SHARE_OF_WORDS, _ENOUGH_NUMBERS = 3, 0.05, 10
_N_SUMMED = 5  # Other cells that are not 0. The sum of fewer often equals a cell by chance.
AS_CATEGORIES = "If they are categories, list the column in the categorical of TableDensity."
SKIP_TITLE = "If a title stands above the header, skip it, as skiprows does in read_csv."


def looks_like_ids(counts: np.ndarray) -> bool:
    """Whether most rows of a column of text have a value of their own."""
    return len(counts) > _FEW_CATEGORIES and np.count_nonzero(counts == 1) > counts.sum() / 2


def misread_text(labels: Iterable, name: str) -> str:
    """What a column of text seems to hold instead, and how to convert it; or nothing."""
    texts = [label for label in labels if isinstance(label, str)]
    start = f"Column {name!r} is text"
    if len(dates := list(filter(_DATE.fullmatch, texts))) > len(texts) / 2:
        return (
            f"{start}, but seems to hold dates, such as {listed(dates[:2])}. Parse them, as "
            "pandas.to_datetime does."
        )
    others = [text for text in texts if not _NUMERAL.fullmatch(text)]
    amounts = [text for text in others if _AMOUNT.fullmatch(text)]
    words = [text for text in others if not _AMOUNT.fullmatch(text)]
    if len(words) > max(min(_FEW_WORDS, len(texts) // 4), _SHARE_OF_WORDS * len(texts)):
        return ""
    if amounts:
        return (
            f"{start}, but seems to hold numbers, such as {listed(amounts[:2])}. Convert them: "
            "take away signs of currency, and see decimal and thousands in read_csv."
        )
    if words and len(texts) >= _ENOUGH_NUMBERS + len(words):
        return (
            f"{start}, though all its values but {listed(words)} are numbers. If that marks a "
            "missing cell, make it empty and the column numeric."
        )
    # Whole numbers as text are often codes.
    if not words and (fractions := [text for text in texts if not _WHOLE.fullmatch(text)]):
        return (
            f"{start}, but seems to hold numbers, such as {listed(fractions[:2])}. Convert them, "
            "as pandas.to_numeric does."
        )
    return ""


def describe_ids(labels: list, name: str) -> str:
    are_numerals = all(isinstance(label, str) and _WHOLE.fullmatch(label) for label in labels)
    return (
        f"Column {name!r} looks like ids or free text: it has {len(labels):,} different values, "
        f"such as {listed(labels[:2])}, and most rows have one of their own. List it in the "
        "identifiers of TableDensity, to keep it out of the model."
    ) + (" If they are numbers, convert them, as pandas.to_numeric does." if are_numerals else "")


def title_row(labels: Sequence) -> str:
    """A sentence about the title that seems to have been taken for the header; or nothing."""
    if len(labels) > 1 and all(isinstance(x, str) and _UNNAMED.fullmatch(x) for x in labels[1:]):
        return f"The columns of X have no names, but for the first, {labels[0]!r}. {SKIP_TITLE}"
    return ""


def check_totals(values: np.ndarray, names: Sequence[str]) -> None:
    """Warn of a row that holds the sums of the others, in these columns of numbers."""
    sums: dict[int, list[str]] = defaultdict(list)
    for name, cells in zip(names, np.nan_to_num(values).T, strict=True):
        if np.count_nonzero(cells) > _N_SUMMED and (total := cells.sum() / 2):
            row = int(np.abs(cells - total).argmin())
            if abs(cells[row] - total) <= 1e-6 * abs(total) and np.sum(cells == cells[row]) == 1:
                sums[row].append(name)
    filled = np.flatnonzero(~np.isnan(values).all(axis=1))
    for row, summed in sums.items():
        if len(summed) > 1 or row in (filled[0], filled[-1]):
            warn(
                f"Row {row} (by position, from 0) looks like a row of totals: it has the sum of "
                f"the other rows in {listed(summed)}. Drop it if it is no record.",
                DataWarning,
            )


def check_spellings(labels: Iterable, name: str, new: Iterable | None = None) -> None:
    """Warn of categories that differ only in case, padding or width: any, or `new` ones."""
    spellings = defaultdict(list)
    for label in (label for label in [*labels, *(new or ())] if isinstance(label, str)):
        spellings[folded(label)].append(label)
    chosen = None if new is None else set(new)
    alike = [
        " and ".join(map(repr, each[:4]))
        for each in spellings.values()
        if len(each) > 1 and (chosen is None or not chosen.isdisjoint(each))
    ]
    if alike:
        warn(
            f"Column {name!r} has categories that differ only in case, padding or width: "
            f"{abridge(alike, 3)}. The model and the rules tell them apart. If they mean the "
            "same, make them equal with str.strip, str.lower or str.normalize.",
            DataWarning,
        )


def folded(text: str) -> str:
    """What is left of a text without its case, its padding and the widths of its letters."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def looks_like_row_numbers(distinct: np.ndarray, n_rows: float, name: str) -> bool:
    """Whether no two rows agree in a column of integers, though chance would have many."""
    if len(distinct) < max(n_rows, 2):
        return False
    is_dense = n_rows * (n_rows - 1) / 2 >= _COLLISIONS * (np.ptp(distinct) + 1)
    return bool(is_dense or re.fullmatch(r"Unnamed: \d+", name))


def check_row_numbers(distinct: np.ndarray, n_rows: float, name: str) -> None:
    if looks_like_row_numbers(distinct, n_rows, name):
        warn(
            f"Column {name!r} looks like a row number or a key: every row has its own value. "
            "Samples will repeat those. List it in the identifiers of TableDensity, or drop it.",
            DataWarning,
        )
