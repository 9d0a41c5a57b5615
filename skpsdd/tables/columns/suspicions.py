"""Columns that are probably not what their dtype says: keys, and numbers or dates as text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from skpsdd.base.warning import warn
from skpsdd.base.wording import listed
from skpsdd.exceptions import DataWarning

_FEW_CATEGORIES = 25  # So few are never taken for ids, even if each occurs once.
_COLLISIONS = 10  # Pairs of rows that chance would make equal, where a key has none.
_NUMERAL = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)\s*")
_AMOUNT = re.compile(r"\s*[+-]?[$€£¥]?\s*[+-]?\d+([,.' \xa0]\d{3})*([,.]\d+)?\s*[$€£¥%]?\s*")
_DATE = re.compile(
    r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d{4}|\d\d)"
    r"|\d\d?[- ][A-Z][a-z]{2,8}[- ]\d{4}|[A-Z][a-z]{2,8} \d\d?, \d{4})([ T]\d\d?:\d\d.*)?\s*"
)
_AS_CATEGORIES = "If they are categories, list the column in categorical."


def holds_text_dates(labels: Iterable) -> bool:
    texts = [label for label in labels if isinstance(label, str)]
    return sum(bool(_DATE.fullmatch(text)) for text in texts) > len(texts) / 2


def looks_like_ids(counts: np.ndarray) -> bool:
    """Whether most rows of a column of text have a value of their own."""
    return len(counts) > _FEW_CATEGORIES and np.count_nonzero(counts == 1) > counts.sum() / 2


def check_text(labels: list, counts: np.ndarray, name: str) -> None:
    """Refuse ids and free text, and point out numbers and dates that were read as text."""
    hint = _conversion(labels, name)
    if looks_like_ids(counts):
        problem = hint or (
            f"Column {name!r} looks like ids or free text: it has {len(labels):,} different "
            f"values, such as {listed(labels[:2])}, and most rows have one of their own. List it "
            "in the identifiers of TableDensity, to keep it out of the model."
        )
        raise ValueError(f"{problem} {_AS_CATEGORIES}")
    if hint:
        warn(f"{hint} {_AS_CATEGORIES}", DataWarning)


def _conversion(labels: list, name: str) -> str:
    """Advice, if the text seems to hold something else."""
    texts = [label for label in labels if isinstance(label, str)]
    if holds_text_dates(texts):
        return (
            f"Column {name!r} is text, but seems to hold dates, such as {listed(texts[:2])}. Parse "
            "them, as pandas.to_datetime does."
        )
    words = [text for text in texts if not _NUMERAL.fullmatch(text)]
    amounts = [word for word in words if _AMOUNT.fullmatch(word)]
    if amounts and len(words) - len(amounts) <= min(3, len(texts) // 4):
        return (
            f"Column {name!r} is text, but seems to hold numbers, such as {listed(amounts[:2])}. "
            "Convert them: take away signs of currency, and see decimal and thousands in read_csv."
        )
    if 0 < len(words) <= 3 and len(texts) >= 10 + len(words):
        return (
            f"Column {name!r} is text, though all its values but {listed(words)} are numbers. If "
            "that marks a missing cell, make it empty and the column numeric."
        )
    return ""


def check_spellings(labels: Iterable, name: str, new: Iterable | None = None) -> None:
    """Warn of categories that differ only in case, padding or Unicode form: any, or `new` ones."""
    spellings = defaultdict(list)
    for label in (label for label in [*labels, *(new or ())] if isinstance(label, str)):
        spellings[" ".join(unicodedata.normalize("NFKC", label).casefold().split())].append(label)
    chosen = None if new is None else set(new)
    alike = [
        " and ".join(map(ascii if len(set(map(_composed, each))) < len(each) else repr, each[:4]))
        for each in spellings.values()
        if len(each) > 1 and (chosen is None or not chosen.isdisjoint(each))
    ]
    if alike:
        warn(
            f"Column {name!r} has categories that differ only in case, padding or Unicode form: "
            f"{'; '.join(alike[:3])}. The model and the rules tell them apart. If they mean the "
            "same, make them equal with str.strip, str.lower or str.normalize.",
            DataWarning,
        )


def _composed(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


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
