"""Members whose support is exactly the rules: the formula stays, and the vtree bends."""

from typing import NamedTuple, Self

import numpy as np

from skpsdd.circuit.from_automaton import to_graph
from skpsdd.circuit.graph import Graph
from skpsdd.data.rows import Rows
from skpsdd.logic.automaton import Automaton
from skpsdd.logic.symmetry import Run, interchangeable
from skpsdd.structure.memory import remember
from skpsdd.structure.pseudo_tree import member_automaton

# A tree that branches less than the rules' own may multiply their states by this much. More would
# let a member carry more dependence between branches, and make it larger. Small rules cost
# little at any growth, so they may always have _FEW_STATES.
_MAX_GROWTH, _FEW_STATES = 1.5, 1500


class ExactRules(NamedTuple):
    """What all members start from: the rules' automaton, its symmetries and its PSDD."""

    automaton: Automaton
    runs: list[Run]
    graph: Graph

    @classmethod
    def of(cls, automaton: Automaton) -> Self:
        return cls(automaton, interchangeable(automaton), to_graph(automaton))


def exact_member(
    rules: ExactRules,
    k: int,
    bias: float | None,
    max_elements: int,
    rows: Rows,
    rng: np.random.Generator,
) -> Graph:
    """A PSDD of the rules that can hold the dependence in `rows`. A `bias` of None is drawn."""
    bias = rng.random() if bias is None else bias
    n_states = len(rules.automaton.allowed)
    wanted = max_elements if bias == 1 else max(int(_MAX_GROWTH * n_states), _FEW_STATES)
    max_states = max(min(wanted, max_elements // 2), n_states)
    tree = member_automaton(rules.automaton, rules.runs, rows, bias, max_states, rng)
    # A copy has two elements and may split a third. Products at forks are not known in advance.
    max_copies = (max_elements - rules.graph.n_elements) // 3
    while (graph := to_graph(remember(tree, rows, k, max_copies))).n_elements > max_elements:
        if not max_copies:
            return rules.graph
        max_copies //= 4
    return graph
