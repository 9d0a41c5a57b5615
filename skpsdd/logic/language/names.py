"""Names as formulas write them, and the messages about those that are unknown."""

from collections.abc import Iterable, Sequence

from skpsdd.base.wording import abridge, most_alike
from skpsdd.data.columns import default_names


def quote(name: str) -> str:
    """A name as it is written in a formula."""
    plain = name.isascii() and name.isidentifier()
    if plain and name not in ("and", "or", "xor", "not", "true", "false"):
        return name
    return "`" + name.replace("`", "``") + "`"


def quote_text(text: str) -> str:
    """A category as it is written in a formula."""
    return '"' + text.replace('"', '""') + '"'


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or nothing."""
    nearest = most_alike(name, known)
    return "" if nearest is None else f" Did you mean {quote(nearest)}?"


def unknown_name(name: str, features: Sequence[str]) -> str:
    """The message for a name that is no column."""
    message = f"Unknown name {quote(name)}.{suggest(name, features)}"
    return message + describe_columns(features)


def describe_columns(features: Sequence[str]) -> str:
    text = f" The columns are {abridge(map(quote, features))}."
    if list(features) == default_names(len(features)):
        text += (
            " An array has no column names: pass a DataFrame, and in a Pipeline call"
            ' set_output(transform="pandas").'
        )
    return text
