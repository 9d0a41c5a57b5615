"""A model given more rules; see `Added`."""

from dataclasses import replace

import numpy as np

from skpsdd.base.floats import ALIKE
from skpsdd.circuit.queries.conditioning import conjoin, normalised
from skpsdd.circuit.weighted import Mixture, WeightedGraph
from skpsdd.data.broken import as_lines
from skpsdd.data.columns import default_names
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.rules import RuleSet
from skpsdd.structure.network.bins import Layout
from skpsdd.structure.network.conditions import Condition
from skpsdd.tables.domain.domain import Domain
from skpsdd.tables.domain.hidden import in_phases
from skpsdd.tables.domain.regions import Regions
from skpsdd.tables.domain.rules.atoms import Formula, top_conjuncts
from skpsdd.tables.inference.conditional import ANYTHING, Conditional
from skpsdd.tables.inference.events import n_draws_of
from skpsdd.tables.inference.model import Model


def conditioned(model: Model, rules: list[Formula]) -> Model:
    """The distribution of the model's rows that break none of the hard `rules`."""
    domain = _with_rules(model.domain, rules)
    if not _is_possible(domain):
        raise _impossible(model.domain, rules)
    layout = domain.layout
    tree = _over_bits(domain.added.condition, layout)
    event = RuleSet.compile([tree], ["the new rules"], default_names(layout.n_bits), branch=False)
    members, weights = normalised(conjoin(model.mixture, event))
    # A saved member of a table does not keep by which side its elements differ.
    members = [WeightedGraph(replace(x.graph, deterministic=False), x.log_weight) for x in members]
    selecting = Model(domain, Mixture(members, weights), model.reweighting, 1.0)
    conditional = Conditional(selecting, ANYTHING, reluctant=False)
    if conditional.has_no_width:
        raise ValueError(
            "The rules have probability 0: they equate numbers that have no fixed decimals, which "
            "the model never draws alike. Allow a margin, or fit again with them"
            + as_lines([rule.text for rule in rules])
        )
    if not conditional.is_possible or not (draws := conditional.try_draws(n_draws_of(conditional))):
        raise ValueError(
            "The rules have probability 0, or too little to be found by drawing rows that obey"
            + as_lines([*dict.fromkeys([*(rule.text for rule in rules), *selecting.tied_rules])])
        )
    selecting.cache[False] = draws  # Queries would make the same.
    share = float(np.exp(draws.log_mass))
    return replace(selecting, valid_share=1.0 if abs(share - 1) < ALIKE else share)


def _with_rules(domain: Domain, rules: list[Formula]) -> Domain:
    trees = (in_phases(rule.tree, domain.ties.phases, domain.columns) for rule in rules)
    later = [*domain.later, *(part for tree in trees for part in top_conjuncts(tree))]
    return replace(domain, rules=[*domain.rules, *rules], later=later)


def _is_possible(domain: Domain) -> bool:
    regions = Regions.everything(domain, 1)
    if domain.support.circuit is None or not regions.narrow()[0]:
        return False
    is_left = (regions.low <= regions.high)[0] | domain.layout.has_empty[: domain.n_columns]
    return bool(is_left.all())


def _impossible(domain: Domain, rules: list[Formula]) -> ValueError:
    """Name new rules of which none can be spared, and the old ones on their columns."""
    for rule in list(rules):
        others = [other for other in rules if other is not rule]
        rules = rules if _is_possible(_with_rules(domain, others)) else others
    columns = {column for rule in rules for column in rule.columns}
    old = [x for x in domain.rules if not x.is_soft and columns.intersection(x.columns)]
    return ValueError(
        "The rules have probability 0: no row can obey all of these"
        + as_lines([rule.text for rule in [*rules, *old]])
    )


def _over_bits(condition: Condition, layout: Layout) -> Node:
    """The resolved tree of a condition, over the circuits' bit for each bin."""

    def bit(column: int, code: int) -> Node:
        return Node("variable", value=int(layout.start[column] + code))

    columns = sorted(condition.columns)
    if condition.op == "in":
        return Node("or", tuple(bit(columns[0], code) for code in sorted(condition.parts)))
    if condition.op == "table":
        rows = (Node("and", tuple(map(bit, columns, row))) for row in sorted(condition.parts))
        listed = Node("or", tuple(rows))
        return listed if condition.detail else Node("not", (listed,))
    if condition.op == "atleast":
        terms = tuple(_over_bits(term, layout) for term, _ in condition.parts)
        return Node("linear", terms, (tuple(-w for _, w in condition.parts), -condition.detail))
    parts = sorted((_over_bits(part, layout) for part in condition.parts), key=repr)
    return Node("and" if condition.op == "all" else "or", tuple(parts))
