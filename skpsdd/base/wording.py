"""Pieces of messages, and the one spelling of equal texts."""

import unicodedata
from collections.abc import Iterable
from typing import Any

from rapidfuzz.fuzz import ratio
from rapidfuzz.process import extractOne


def composed(label: Any) -> Any:
    """A text with each accent joined to its letter, so that equal texts are equal strings."""
    return unicodedata.normalize("NFC", label) if isinstance(label, str) else label


def abridge(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    rest = f", ... ({len(texts)} in all)" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def listed(items: Iterable[object]) -> str:
    return abridge(map(repr, items))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shorten(text: str, limit: int) -> str:
    text = " ".join(text[: 4 * limit].split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def most_alike(text: str, known: Iterable[str], likeness: float = 0.5) -> str | None:
    """The known text of which `text` may be a misspelling. A `likeness` of 1 allows only case."""
    cutoff = 100 * likeness
    found = extractOne(text, list(known), scorer=ratio, processor=str.lower, score_cutoff=cutoff)
    return found[0] if found else None
