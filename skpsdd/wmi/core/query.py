"""What an expectation depends on, and which of its variables need not be drawn."""

from typing import NamedTuple

from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.core.algebra import ONE, Guarded, guarded_terms, margin, slope
from skpsdd.wmi.core.declarations import names_in
from skpsdd.wmi.core.language import INEQUALITIES, Rule, Scope


class Term(NamedTuple):
    """A number that counts where a rule holds, or everywhere."""

    number: Node
    rule: Rule | None


class Query:
    """The expectation of a formula, which must be Boolean if `boolean`.

    With `negated`, it is the probability that such a formula fails.

    Attributes
    ----------
    outputs : list of list of Term
        The sums to average: the formula, or with `given` their product and then `given`.
    roots : list of Node
        Every checked expression that is evaluated: numbers, atoms and variables' arguments.
    variables, columns : list of str
        Those that the answer depends on, in the order of the scope.
    labelled : set of str
        Bernoulli variables that are only ever atoms of the outputs' rules. The circuit sums
        them out.
    slopes : dict
        For each variable that could be integrated through its CDF, its coefficient by atom.
    """

    def __init__(
        self,
        scope: Scope,
        formula: str,
        given: str | None = None,
        *,
        boolean: bool = False,
        negated: bool = False,
    ) -> None:
        self.scope = scope
        tree = scope.definitions.read(formula)
        self.is_event = boolean or scope.is_truth(tree)
        summands: list[Guarded]
        if self.is_event:
            summands = [(ONE, (Node("not", (tree,)) if negated else tree,))]
        else:
            summands = guarded_terms(scope.number(tree), scope)
        sums = [summands]
        if given is not None:
            event = scope.definitions.read(given)
            sums = [[(number, (*tests, event)) for number, tests in summands], [(ONE, (event,))]]
        self.outputs = [[self._term(term) for term in terms] for terms in sums]

        terms = [term for output in self.outputs for term in output]
        atoms = list(dict.fromkeys(a for term in terms if term.rule for a in term.rule.atoms))
        self.roots = [*(term.number for term in terms), *atoms]
        needed = names_in(*self.roots)
        # A name whose value is needed, and not just an atom's probability, has to be drawn.
        elsewhere = names_in(*(term.number for term in terms))
        for name, variable in reversed(scope.variables.items()):
            if name in needed:
                self.roots += variable.arguments
                needed |= (parents := names_in(*variable.arguments))
                elsewhere |= parents
        self.variables = [name for name in scope.variables if name in needed]
        self.columns = [name for name in scope.columns if name in needed]

        self.slopes: dict[str, dict[Node, Node]] = {}
        for atom in (atom for atom in atoms if atom.op != "name"):
            for name in (name for name in names_in(atom) if name in scope.variables):
                linear = atom.op in INEQUALITIES and name not in scope.booleans
                if linear and (coefficient := slope(margin(atom), name)):
                    self.slopes.setdefault(name, {})[atom] = coefficient
                else:
                    elsewhere.add(name)
        self.labelled = (scope.booleans & needed) - elsewhere
        kept = [name for name in self.variables if name in self.slopes and name not in elsewhere]
        self.slopes = {name: self.slopes[name] for name in kept}

    def _term(self, guarded: Guarded) -> Term:
        number, tests = guarded
        if not tests:
            return Term(number, None)
        return Term(number, self.scope.rule(tests[0] if len(tests) == 1 else Node("and", tests)))
