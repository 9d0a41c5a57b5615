"""Text files: reading them with line numbers in every error, and writing them whole."""

import gzip
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

from skpsdd.base.warning import warn
from skpsdd.exceptions import DataWarning

FilePath = str | os.PathLike
MAX_CHARACTERS = 100_000_000
MAX_VARIABLES = 20_000
UNDECODED = "\N{REPLACEMENT CHARACTER}"
_T = TypeVar("_T")


class Lines:
    """The stripped lines of a file that are not blank.

    Remembers the last one that it gave, and the `comments` that it has passed over.
    """

    def __init__(self, text: str, marks: tuple[str, ...]) -> None:
        self._lines, self._marks = enumerate(text.split("\n"), 1), marks
        self.comments: list[str] = []
        self.number, self.line = 1, ""
        self.ends_in_a_field = not text[-1:].isspace()

    def __iter__(self) -> Iterator[str]:
        for number, line in self._lines:
            if (line := line.strip()).startswith(self._marks):
                self.comments.append(line)
            elif line:
                self.number, self.line = number, line
                yield line

    def header(self, form: str) -> list[int]:
        """The numbers in the first line, which must have a `form` such as ``"p cnf N M"``."""
        fields, parts = next(iter(self), "").split(), form.split()
        words = [part for part in parts if part.islower()]
        if fields[: len(words)] != words or len(fields) != len(parts):
            raise ValueError(f"Expected the header '{form}'.")
        return [integer(field) for field in fields[len(words) :]]


@contextmanager
def read_lines(path: FilePath, comments: tuple[str, ...] = ()) -> Iterator[Lines]:
    """The lines of a file, which may be gzipped. A ValueError gets the place added."""
    with (
        _open(path, "rt", "utf-8-sig", Path(path).suffix) as file,
        lines_of(file, os.fspath(path), comments) as lines,
    ):
        yield lines


@contextmanager
def lines_of(file: IO[str], name: str, comments: tuple[str, ...] = ()) -> Iterator[Lines]:
    """`read_lines` for a file that is open."""
    try:
        text = file.read(MAX_CHARACTERS + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{name} cannot be unpacked: {error}") from None
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{name} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    lines = Lines(text, comments)
    try:
        yield lines
    except ValueError as error:
        shown = f"\n    {excerpt(lines.line, 80)}" if lines.line else ""
        garbled = "\0" in lines.line or UNDECODED in lines.line
        advice = "\nThe file is not UTF-8 text: save it as that." * garbled
        raise ValueError(f"{name}, line {lines.number}: {error}{shown}{advice}") from None


def _open(path: FilePath, mode: str, encoding: str, suffix: str) -> IO:
    # Comments may be in any encoding, and a stray byte elsewhere fails with its line number.
    opener: Any = gzip.open if suffix.lower() == ".gz" else open
    return opener(path, mode, encoding=encoding, errors="replace")


def warn_cut_short(path: FilePath, sign: str) -> None:
    """For a file that makes sense as it is, but shows a `sign` of having lost its end."""
    warn(f"{os.fspath(path)} {sign}. Is it cut short?", DataWarning)


def excerpt(text: str, limit: int = 30) -> str:
    return repr(text[:limit]) + "..." * (len(text) > limit)


def integer(field: str) -> int:
    if len(field) > 18 or not (field.isascii() and field.removeprefix("-").isdigit()):
        raise ValueError(f"Expected a whole number, not {excerpt(field)}.")
    return int(field)


def real(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        raise ValueError(f"Expected a number, not {excerpt(field)}.") from None


def column(variable: int, n_variables: int | None = None) -> int:
    """The column of a variable. Files count from 1."""
    if variable < 1:
        raise ValueError(f"Variables are numbered from 1, so there is no variable {variable}.")
    if n_variables is not None and variable > n_variables:
        raise ValueError(f"Variable {variable} is not among the {n_variables} declared.")
    if variable > MAX_VARIABLES:
        raise ValueError(f"Variable {variable} is past the limit of {MAX_VARIABLES:,} variables.")
    return variable - 1


class Ids(dict[int, _T]):
    """What each node id of a file stands for."""

    def define(self, field: str, value: _T) -> None:
        if (key := integer(field)) in self:
            raise ValueError(f"Node {key} is defined twice.")
        self[key] = value

    def find(self, field: str) -> _T:
        if (key := integer(field)) not in self:
            raise ValueError(f"Node {key} is not defined above. Children must come first.")
        return self[key]


def elements(count: str, fields: list[str], width: int) -> Iterator[tuple[str, ...]]:
    """The `fields` of a decision node, `width` at a time."""
    if integer(count) < 1:
        raise ValueError("A decision node needs at least one element.")
    if len(fields) != width * int(count):
        raise ValueError(
            f"{count} elements take {width * int(count)} numbers, but {len(fields)} follow."
        )
    return zip(*[iter(fields)] * width, strict=True)


def write_whole(files: Mapping[Path, Iterable[str]]) -> None:
    """Write the lines of each file. None is replaced until all are written in full."""
    drafts = {path: path.with_name(f".{uuid.uuid4().hex}.tmp") for path in files}
    try:
        for path, draft in drafts.items():
            if path.exists() and not path.is_file():
                raise ValueError(f"{path} is not a regular file, so it is not replaced.")
            if not path.parent.is_dir():
                raise FileNotFoundError(f"The folder {path.parent} does not exist.")
            with _open(draft, "xt", "ascii", path.suffix) as file:
                file.writelines(line + "\n" for line in files[path])
            if path.exists():
                shutil.copymode(path, draft)
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in filter(Path.exists, drafts.values()):
            draft.unlink()
