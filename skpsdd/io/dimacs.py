"""The DIMACS format for formulas in conjunctive normal form."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from skpsdd.data.columns import default_names
from skpsdd.io.text import (
    MAX_VARIABLES,
    UNDECODED,
    FilePath,
    Lines,
    column,
    integer,
    read_lines,
    warn_cut_short,
)
from skpsdd.logic.constraint import Constraint
from skpsdd.logic.language.names import quote
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.rules import RuleSet

MAX_LITERALS = 500_000
_SHOWN_LITERALS = 12
# Some tools mark the variables that they have added with a $.
_NAME = re.compile(r"c\s+([0-9]{1,9})\$?\s+(.+)")


def read_dimacs(path: FilePath, names: bool = False) -> Constraint:
    """Read a constraint from a DIMACS CNF file.

    Variable 1 of the file is column 0. Each clause is a rule, so that an error about a row
    names the clause that it breaks.

    Parameters
    ----------
    path : str or path-like
        The file. A name that ends in ``.gz`` is unpacked.
    names : bool, default=False
        Whether to name the columns as the comments of the form ``c 12 name`` do. Other columns
        are ``x0``, ``x1``, ... Either way, a frame with the file's names is matched by them.

    Returns
    -------
    Constraint
        Over all the variables that the header declares.

    Raises
    ------
    ValueError
        With the line number, if the file is broken; or if the rules are too large.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skpsdd.io import read_dimacs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "rules.cnf")
    ...     _ = path.write_text("p cnf 3 2\\n1 -2 0\\n2 3 0\\n")
    ...     rule = read_dimacs(path)
    >>> rule
    <Constraint (x0 | ~x1) & (x1 | x2): 3 features, 4 BDD nodes>
    >>> rule.count()
    4
    """
    with read_lines(path, ("c",)) as lines:
        n_variables, n_clauses = lines.header("p cnf VARIABLES CLAUSES")
        if not 0 < n_variables <= MAX_VARIABLES:
            raise ValueError(f"There must be from 1 to {MAX_VARIABLES:,} variables.")
        *clauses, unended = _clauses(lines, n_variables)
    doubt = None
    if unended:
        clauses.append(unended)
        doubt = "does not end its last clause with 0"
    elif len(clauses) == n_clauses + 1 and not clauses[-1]:
        clauses.pop()  # A spare 0 may follow the declared clauses.
    if len(clauses) < n_clauses:
        doubt = f"declares {n_clauses:,} clauses, but has {len(clauses):,}"
    if doubt:
        warn_cut_short(path, doubt)

    features, aliases = default_names(n_variables), []
    named = _named(lines.comments, n_variables)
    in_file = [named.get(number, default) for number, default in enumerate(features, 1)]
    if names:
        _check_names(path, named, in_file)
        features = in_file
    elif len(named) > n_variables / 2 and len(set(in_file)) == n_variables:
        aliases = in_file  # Fewer would be remarks, such as "c 7 inputs".
    numbers = {number for clause in clauses for number in clause}
    literals = {number: literal(number, n_variables) for number in numbers}
    trees = [Node("or", tuple(literals[number] for number in clause)) for clause in clauses]
    quoted = [quote(name) for name in features]
    rules = RuleSet.compile(trees, [_describe(clause, quoted) for clause in clauses], features)
    return Constraint(replace(rules, aliases=aliases))


def _clauses(lines: Lines, n_variables: int) -> list[list[int]]:
    """The clauses, and then what follows the last 0."""
    clauses: list[list[int]] = [[]]
    size = 0
    for line in takewhile(lambda line: not line.startswith("%"), lines):
        for number in map(integer, line.split()):
            if number == 0:
                clauses.append([])
            else:
                column(abs(number), n_variables)
                clauses[-1].append(number)
                size += 1
        if max(size, len(clauses) - 1) > MAX_LITERALS:
            raise ValueError(f"The formula is past the limit of {MAX_LITERALS:,} literals.")
    return clauses


def _named(comments: Sequence[str], n_variables: int) -> dict[int, str]:
    """The names in the comments, by variable. Of two the later counts, as remarks come first."""
    matches = filter(None, map(_NAME.fullmatch, comments))
    return {int(match[1]): match[2] for match in matches if 0 < int(match[1]) <= n_variables}


def _check_names(path: FilePath, named: dict[int, str], features: Sequence[str]) -> None:
    if not named:
        raise ValueError(f"{path} has no names: no line is like 'c 12 name'. Use names=False.")
    counts = Counter(features)
    for number, name in enumerate(features, 1):
        if UNDECODED in name:
            raise ValueError(
                f"{path}: the name of variable {number} is not UTF-8. Save it as that."
            )
        if counts[name] > 1:
            raise ValueError(
                f"{path} gives the variables {number} and {features.index(name, number) + 1} the "
                f"same name, {quote(name)}. Rename one, or use names=False."
            )


def literal(number: int, n_variables: int) -> Node:
    """The tree of a signed variable number."""
    variable = Node("variable", value=column(abs(number), n_variables))
    return variable if number > 0 else Node("not", (variable,))


def _describe(clause: list[int], names: Sequence[str]) -> str:
    shown = [("~" if number < 0 else "") + names[abs(number) - 1] for number in clause]
    if len(shown) > _SHOWN_LITERALS:
        shown[_SHOWN_LITERALS:] = ["..."]
    return f"({' | '.join(shown) or 'false'})"
