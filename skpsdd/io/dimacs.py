"""The DIMACS format for formulas in conjunctive normal form."""

import warnings
from itertools import takewhile

from skpsdd.data.columns import default_names
from skpsdd.io.text import MAX_VARIABLES, FilePath, column, integer, read_lines
from skpsdd.logic.compiler import compile_rules
from skpsdd.logic.constraint import Constraint
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.rules import RuleSet

MAX_LITERALS = 500_000
_SHOWN_LITERALS = 12


def read_dimacs(path: FilePath) -> Constraint:
    """Read a constraint from a DIMACS CNF file.

    Variable 1 of the file is column 0, named ``x0``. Each clause is a rule, so that an error
    about a row names the clause that it breaks.

    Parameters
    ----------
    path : str or path-like
        The file. A name that ends in ``.gz`` is unpacked.

    Returns
    -------
    Constraint
        Over all the variables that the header declares.

    Raises
    ------
    ValueError
        With the line number, if the file is broken; or if the BDD is too large.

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
    clauses: list[list[int]] = [[]]
    literals: dict[int, Node] = {}
    with read_lines(path, ("c",)) as lines:
        n_variables, n_clauses = lines.header("p cnf VARIABLES CLAUSES")
        if not 0 < n_variables <= MAX_VARIABLES:
            raise ValueError(f"There must be from 1 to {MAX_VARIABLES:,} variables.")
        size = 0
        for line in takewhile(lambda line: not line.startswith("%"), lines):
            for number in map(integer, line.split()):
                if number == 0:
                    clauses.append([])
                    continue
                if number not in literals:
                    literals[number] = literal(number, n_variables)
                clauses[-1].append(number)
                size += 1
            if max(size, len(clauses) - 1) > MAX_LITERALS:
                raise ValueError(f"The formula is past the limit of {MAX_LITERALS:,} literals.")
    # The last clause may lack its 0, and a spare 0 may follow the declared clauses.
    if not clauses[-1]:
        clauses.pop()
    if len(clauses) == n_clauses + 1 and clauses[-1:] == [[]]:
        clauses.pop()
    if len(clauses) < n_clauses:
        message = f"{path} declares {n_clauses:,} clauses, but has {len(clauses):,}."
        warnings.warn(f"{message} Is it cut short?", UserWarning, stacklevel=2)
    rules = [
        Node("or", tuple(map(literals.__getitem__, clause)))
        if clause
        else Node("constant", value=False)
        for clause in clauses
    ]
    diagram = compile_rules(rules, n_variables)
    return Constraint(RuleSet(diagram, default_names(n_variables), list(map(_describe, clauses))))


def literal(number: int, n_variables: int) -> Node:
    """The tree of a signed variable number."""
    variable = Node("variable", value=column(abs(number), n_variables))
    return variable if number > 0 else Node("not", (variable,))


def _describe(clause: list[int]) -> str:
    names = [f"{'~' * (number < 0)}x{abs(number) - 1}" for number in clause[:_SHOWN_LITERALS]]
    return f"({' | '.join(names + ['...'] * (len(clause) > len(names))) or 'false'})"
