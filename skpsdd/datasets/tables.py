"""Loaders for the data that come as comma-separated tables."""

import io
import lzma
import zipfile
import zlib
from itertools import accumulate, pairwise
from pathlib import Path, PurePosixPath

import numpy as np
from sklearn.utils import Bunch

from skpsdd.base.warning import warn
from skpsdd.exceptions import DataWarning
from skpsdd.io.text import FilePath, Lines, excerpt, lines_of, read_lines

_N_HEROES, _N_MATCH_FIELDS = 113, 4
_DOTA_FILES = {"train": "dota2Train.csv", "test": "dota2Test.csv"}
# zipfile has no one exception for a damaged archive.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)
# The number of values of each attribute, in the benchmark's one-hot encoding.
_MUSHROOM_VALUES = (6, 4, 10, 2, 9, 2, 2, 2, 12, 2, 4, 4, 9, 9, 1, 4, 3, 5, 9, 6, 7)


def load_dota2(path: FilePath, subset: str = "train", *, disjoint: bool = False) -> Bunch:
    """Load the teams of the UCI "Dota2 Games Results" data, by Stephen Tridgell.

    Columns 0 to 112 tell which heroes the first team picked, and columns 113 to 225 the second.

    Parameters
    ----------
    path : str or path-like
        The zip file that holds ``dota2Train.csv`` and ``dota2Test.csv``.
    subset : {"train", "test"}, default="train"
        Which of the two to read.
    disjoint : bool, default=False
        Besides five heroes in each team, also require that none plays for both.

    Returns
    -------
    Bunch
        ``data`` of shape (n_matches, 226), and the formula ``constraint``.

    Examples
    --------
    >>> from skpsdd.datasets import load_dota2
    >>> load_dota2("dota2Dataset.zip").data.shape  # doctest: +SKIP
    (92650, 226)
    """
    if subset not in tuple(_DOTA_FILES):
        raise ValueError(f"subset must be 'train' or 'test', not {subset!r}.")
    with open(path, "rb") as file:
        try:
            picks = _read_picks(zipfile.ZipFile(file), _DOTA_FILES[subset])
        except _ZIP_ERRORS as error:
            raise ValueError(f"{path} cannot be read as a zip file: {error}") from None
    n = _N_HEROES
    rules = [f"exactly(5, x0..x{n - 1})", f"exactly(5, x{n}..x{2 * n - 1})"]
    rules += [f"~(x{hero} & x{n + hero})" for hero in range(n) if disjoint]
    data = np.hstack([picks == 1, picks == 2]).view(np.uint8)
    return Bunch(data=data, constraint=" & ".join(rules))


def _read_picks(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    members = [member for member in archive.namelist() if PurePosixPath(member).name == name]
    if not members:
        raise ValueError(f"{archive.filename} holds no file {name}.")
    with (
        io.TextIOWrapper(archive.open(members[0]), "utf-8-sig", "replace") as file,
        lines_of(file, f"{name} in {archive.filename}") as lines,
    ):
        return _read_codes(lines, ("0", "1", "-1"), _N_MATCH_FIELDS + _N_HEROES, _N_MATCH_FIELDS)


def load_debd(path: FilePath) -> Bunch:
    """Load one file of the density-estimation benchmarks, such as ``nltcs.train.data``.

    Parameters
    ----------
    path : str or path-like
        Rows of 0 and 1, separated by commas. A name that ends in ``.gz`` is unpacked.

    Returns
    -------
    Bunch
        ``data`` of shape (n_samples, n_features), and ``constraint``. That is None, except
        for the files of ``mushrooms``, whose columns encode 21 attributes of one value each.

    Examples
    --------
    >>> from skpsdd.datasets import load_debd
    >>> load_debd("nltcs.train.data").data.shape  # doctest: +SKIP
    (16181, 16)
    """
    with read_lines(path) as lines:
        data = _read_codes(lines, ("0", "1"))
    constraint = None
    if Path(path).name.startswith("mushrooms.") and data.shape[1] == sum(_MUSHROOM_VALUES):
        bounds = pairwise(accumulate(_MUSHROOM_VALUES, initial=0))
        constraint = " & ".join(f"exactly(1, x{first}..x{end - 1})" for first, end in bounds)
    return Bunch(data=data, constraint=constraint)


def _read_codes(lines: Lines, values: tuple[str, ...], width: int = 0, skip: int = 0) -> np.ndarray:
    """The index in `values` of each field after the first `skip`, for rows of one `width`."""
    codes, cells = {value: code for code, value in enumerate(values)}, bytearray()
    has_empty_column = not width  # A width that is known leaves no doubt about trailing commas.
    for line in lines:
        text = line.replace(" ", "").replace('"', "")
        fields = text.rstrip(",").split(",")
        if fields == [""]:  # A spreadsheet's empty row.
            continue
        has_empty_column &= text.endswith(",")
        if len(fields) != (width := width or len(fields)):
            raise ValueError(f"Expected {width} fields separated by commas, not {len(fields)}.")
        try:
            cells += bytes(map(codes.__getitem__, fields[skip:]))
        except KeyError as error:
            field = error.args[0]
            raise ValueError(
                f"Field {fields.index(field, skip) + 1} is {excerpt(field)}. Expected "
                f"{' or '.join(values)}, separated by commas and without a header."
            ) from None
    if not cells:
        raise ValueError("The file has no rows.")
    if has_empty_column:
        warn(
            f"Every row ends in a comma, so the file's last column is empty. It is left out, and "
            f"{width} columns are read. If it should hold values, they were lost.",
            DataWarning,
        )
    return np.frombuffer(cells, np.uint8).reshape(-1, width - skip)
