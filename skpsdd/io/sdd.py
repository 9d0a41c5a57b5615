"""The .sdd format."""

from pathlib import Path

from skpsdd.circuit.vtree import Vtree, spans
from skpsdd.data.columns import default_names
from skpsdd.io.dimacs import literal
from skpsdd.io.text import FilePath, Ids, elements, integer, read_lines, warn_cut_short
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
        With the line number, if a file is broken or cut short; or if the BDD is too large.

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
        (declared,) = lines.header("sdd N")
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
        used = {node.value for gate in gates for node in gate.walk() if node.op == "gate"}
        unused = [key for key, node in ids.items() if node.value not in used][:-1]
        # Headers are often wrong, but only the root of an SDD can span its whole vtree.
        is_short = len(gates) < declared and not _spans_vtree(gates, vtree)
        sign = f"declares {declared:,} nodes, but has {len(gates):,}"
        if is_short and unused:
            raise ValueError(
                f"The file {sign}, and node {unused[0]} is not under the last. Is it cut short? "
                "If not, correct the header."
            )
        last = lines.line.split()[-1]
        if lines.ends_in_a_field and gates[-1].op == "or":
            for longer in (key for key in unused if str(key).startswith(last)):
                raise ValueError(
                    f"The file ends in {last}, and nothing uses node {longer}. Is it cut short? "
                    "If not, end it with a line break."
                )
    if is_short:
        warn_cut_short(path, sign)
    diagram = compile_rules([Node("gates", tuple(gates))], vtree.n_features, vtree.order)
    texts = [f"the SDD in {Path(path).name}"]
    return Constraint(RuleSet(diagram, default_names(vtree.n_features), texts))


def _spans_vtree(gates: list[Node], vtree: Vtree) -> bool:
    """Whether the last gate has variables on both sides of the vtree's root."""
    on_left = set(vtree.order[: spans(vtree)[1][vtree.left[-1]]].tolist())
    sides: list[set[bool]] = []
    for gate in gates:
        of_variables = {node.value in on_left for node in gate.walk() if node.op == "variable"}
        sides.append(
            of_variables.union(*(sides[node.value] for node in gate.walk() if node.op == "gate"))
        )
    return len(sides[-1]) == 2
