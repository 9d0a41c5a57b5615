"""The .sdd format."""

from pathlib import Path

from skpsdd.data.columns import default_names
from skpsdd.io.dimacs import literal
from skpsdd.io.text import FilePath, Ids, elements, integer, read_lines
from skpsdd.io.vtree import read_vtree
from skpsdd.logic.compiler import compile_rules
from skpsdd.logic.constraint import Constraint
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.rules import RuleSet


def read_sdd(path: FilePath, vtree_path: FilePath) -> Constraint:
    """Read a constraint from an ``.sdd`` file and its ``.vtree``.

    Variable 1 of the files is column 0, named ``x0``. The SDD is compiled to a BDD in the
    order of the vtree's leaves.

    Parameters
    ----------
    path : str or path-like
        The SDD. A name that ends in ``.gz`` is unpacked.
    vtree_path : str or path-like
        Its vtree, which declares the variables.

    Returns
    -------
    Constraint

    Raises
    ------
    ValueError
        With the line number, if a file is broken; or if the BDD is too large.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skpsdd.io import read_sdd
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sdd, vtree = pathlib.Path(folder, "a.sdd"), pathlib.Path(folder, "a.vtree")
    ...     _ = sdd.write_text("sdd 1\\nL 0 0 -1")
    ...     _ = vtree.write_text("vtree 3\\nL 0 1\\nL 2 2\\nI 1 0 2")
    ...     rule = read_sdd(sdd, vtree)
    >>> rule.check([[0, 1], [1, 1]])
    array([ True, False])
    """
    vtree = read_vtree(vtree_path)
    ids: Ids[Node] = Ids()
    gates: list[Node] = []
    with read_lines(path, ("c",)) as lines:
        lines.header("sdd N")
        for line in lines:
            match line.split():
                case ["F" | "T" as kind, name]:
                    gate = Node("constant", value=kind == "T")
                case ["L", name, _, field]:
                    gate = literal(integer(field), vtree.n_features)
                case ["D", name, _, count, *rest]:
                    pairs = (tuple(map(ids.find, pair)) for pair in elements(count, rest, 2))
                    gate = Node("or", tuple(Node("and", pair) for pair in pairs))
                case _:
                    raise ValueError(
                        "Expected 'F id', 'T id', 'L id vtree literal' or "
                        "'D id vtree count {prime sub}*'."
                    )
            ids.define(name, Node("gate", value=len(gates)))
            gates.append(gate)
        if not gates:
            raise ValueError("No node follows the header.")
    diagram = compile_rules([Node("gates", tuple(gates))], vtree.n_features, vtree.order)
    texts = [f"the SDD in {Path(path).name}"]
    return Constraint(RuleSet(diagram, default_names(vtree.n_features), texts))
