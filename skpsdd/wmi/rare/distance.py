"""How far a draw is from an event, for subset simulation to climb by.

The distance only steers the draws. A poor one costs precision, and never biases an answer.
"""

from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.core.algebra import ZERO, difference, margin
from skpsdd.wmi.core.evaluation import Block, Pass
from skpsdd.wmi.core.language import INEQUALITIES, Rule
from skpsdd.wmi.core.plan import Plan
from skpsdd.wmi.core.query import Query, Term
from skpsdd.wmi.rare.subsets import levels

_TINY = 1e-300
# Particles that measure how unlikely an atom is. An error of a factor of two does little harm.
_N_PILOTS = 512
_MAX_CLIMBS = 48  # Rare atoms past this many are judged from plain draws alone, to bound the time.
_BLOCK = 8192  # Draws whose values all stay in the processor's cache.
_OUT_OF_REACH = 50.0  # The distance, in nats, that is added to an atom which no particle met.


class Distance:
    """From normal scores of all variables of `query` to 0 where one of `terms` is not 0.

    An atom's distance is the logarithm of how much less likely it is to hold than to come as near
    as it did. On that scale atoms in any units compare, and each way to an event keeps its true
    share of the particles. A rule's distance is that of the shortest path through its BDD.
    """

    def __init__(self, query: Query, terms: list[Term], rng: np.random.Generator) -> None:
        self._plan = Plan(query, [], draw_all=True)
        self._terms, self._rng = terms, rng
        self._scales: dict[Node, tuple[np.ndarray, np.ndarray]] = {}
        self._n_climbs = 0
        self._pilots = rng.standard_normal((len(self._plan.drawn), 4 * _N_PILOTS))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        size, parts = min(self._plan.block_cells, _BLOCK), []
        for first in range(0, scores.shape[1], size):
            run = self._pass(scores[:, first : first + size])
            distance = reduce(np.minimum, (self._to_term(run, term) for term in self._terms))
            parts.append(np.broadcast_to(distance, (1, run.block.draws.shape[1]))[0])
        return np.concatenate(parts)

    def _pass(self, scores: np.ndarray) -> Pass:
        draws = np.vstack([np.ones(scores.shape[1]), scores])
        return Pass(self._plan, self._plan.scope.start, Block({}, None, draws, as_scores=True))

    def _to_term(self, run: Pass, term: Term) -> Any:
        distance = self._to_nonzero(run, term.number)
        return distance + self._to_rule(run, term.rule, 0.0, np.inf) if term.rule else distance

    def _to_nonzero(self, run: Pass, node: Node) -> Any:
        """The distance to where a number, such as ``max(loss - cover, 0)``, is not 0."""
        function = node.value if node.op == "call" else node.op
        if node == ZERO:
            return np.inf
        if node.op == "choice":
            branches = (self._to_nonzero(run, branch) for branch in node.args[:2])
            return self._to_rule(run, node.value, *branches)
        if function in ("min", "max") and ZERO in node.args:
            op = ">" if function == "max" else "<"
            atoms = (Node(op, (arg, ZERO)) for arg in node.args if arg != ZERO)
            return reduce(np.minimum, (self._to_atom(run, atom)[1] for atom in atoms))
        if function in ("neg", "abs", "sqrt", "pow"):
            return self._to_nonzero(run, node.args[0])
        if function in ("add", "mul"):
            combine = np.minimum if function == "add" else np.add
            return reduce(combine, (self._to_nonzero(run, arg) for arg in node.args))
        if node.op == "name" and node.value in self._plan.scope.booleans:
            return self._to_atom(run, node)[1]
        return 0.0

    def _to_rule(self, run: Pass, rule: Rule, if_true: Any, if_false: Any) -> Any:
        lengths = [self._to_atom(run, atom) for atom in rule.atoms]
        return self._plan.compiled(rule)[0].shortest_path(lengths, if_true, if_false)

    def _to_atom(self, run: Pass, atom: Node) -> tuple[Any, Any]:
        """The distances to where an atom fails and to where it holds."""
        if atom not in self._scales:
            (below, to_true), (above, to_false) = self._scale(atom, True), self._scale(atom, False)
            self._scales[atom] = np.r_[-below[::-1], above], np.r_[to_true[::-1], to_false]
        gap = self._gap(run, atom)
        nats = np.fmax(np.interp(gap, *self._scales[atom]), _TINY)
        return nats * (gap > 0), nats * (gap < 0)

    def _gap(self, run: Pass, atom: Node) -> np.ndarray:
        """A number that is positive where an atom holds and negative elsewhere, by draw."""
        if atom.op == "name":
            score = run.block.draws[1 + self._plan.drawn.index(atom.value)]
            gap = np.clip(special.ndtri(run.arguments[atom.value][0]), -40, 40) - score
        elif atom.op in INEQUALITIES:
            gap = run.value(margin(atom))
        else:
            # Steering towards an equality would end in finding it true by rounding.
            are_equal = run.value(difference(*atom.args)) == 0
            gap = np.where(are_equal == (atom.op == "=="), 1.0, -1.0)
        gap = gap + np.zeros((1, run.block.draws.shape[1]))
        return np.where(gap == 0, _TINY if atom.op in ("<=", ">=") else -_TINY, gap)

    def _scale(self, atom: Node, truth: bool) -> tuple[np.ndarray, np.ndarray]:
        """A table of how far an atom falls short of `truth`, from 0 up, and of that in nats."""

        def shortfall(scores: np.ndarray) -> np.ndarray:
            gap = self._gap(self._pass(scores), atom)[0]
            return np.maximum(-gap if truth else gap, 0)

        # The distribution function of the shortfall, as values with their probabilities.
        values = shortfall(self._pilots)
        masses = np.full(len(values), 1 / len(values))
        if np.count_nonzero(values == 0) < 8 and self._n_climbs < _MAX_CLIMBS:
            self._n_climbs += 1
            found = list(levels(shortfall, (len(self._pilots), 1, _N_PILOTS), self._rng))
            values = np.concatenate([level.distances[level.stays] for level in found])
            weights = [level.probability[0] / _N_PILOTS for level in found]
            masses = np.repeat(weights, [level.stays.sum() for level in found])
        values, places = np.unique(values, return_inverse=True)
        nats = np.log(np.bincount(places, masses).cumsum())
        # A few knots keep the map smooth, and quick to apply.
        knots = np.unique(np.searchsorted(nats, np.linspace(nats[0], nats[-1], 24)))
        values, nats = values[knots], nats[knots] - nats[0]
        if values[0] > 0:
            values, nats = np.r_[0, values], np.r_[0, nats + _OUT_OF_REACH]
        return values, nats
