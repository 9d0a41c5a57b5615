"""The public Constraint, and what the `constraint` argument of an estimator may be."""

from collections import Counter
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

from skpsdd.base.saving import Saved, public
from skpsdd.base.wording import abridge, counted, shorten
from skpsdd.data.cells import cell_blocks
from skpsdd.data.columns import default_names
from skpsdd.data.validation import select_columns
from skpsdd.logic import backend
from skpsdd.logic.compiler import compile_rules, contradiction
from skpsdd.logic.diagram import FALSE, Diagram
from skpsdd.logic.language.names import quote
from skpsdd.logic.language.parser import parse
from skpsdd.logic.language.resolve import Resolver
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.rules import RuleSet

_ARRAYS = ("order", "level", "low", "high", "roots")


@public
class Constraint(Saved):
    """A logical rule over named binary columns, compiled to a BDD and frozen.

    Estimators make one from their `constraint` argument. Make one yourself, with
    :meth:`from_formula` or :meth:`from_bdd`, to check or count rows, or to compile a large
    formula once for many fits.

    Attributes
    ----------
    features : list of str
        The names of the columns.

    Examples
    --------
    >>> from skpsdd import Constraint
    >>> rule = Constraint.from_formula("exactly(1, tea, coffee) & (milk -> coffee)",
    ...                                ["tea", "coffee", "milk"])
    >>> rule.count()
    3
    >>> rule.check([[1, 0, 0], [1, 0, 1]])
    array([ True, False])
    """

    def __init__(self, rule_set: RuleSet) -> None:
        self._rule_set = rule_set

    def _to_state(self) -> dict[str, Any]:
        rules = self._rule_set
        return {name: getattr(rules.diagram, name) for name in _ARRAYS} | {
            "features": list(rules.features),
            "rules": list(rules.texts),
            "by_name_only": rules.by_name_only,
        }

    def _from_state(self, state: dict[str, Any]) -> None:
        diagram = Diagram(**{name: state[name] for name in _ARRAYS})
        self._rule_set = RuleSet(diagram, state["features"], state["rules"], state["by_name_only"])

    @classmethod
    def from_formula(cls, formula: str | Sequence[str], features: int | Sequence[str]) -> Self:
        """Compile a formula.

        Parameters
        ----------
        formula : str or list of str
            A list means that all its formulas hold.
        features : int or list of str
            The names of the columns, or their number for ``x0``, ``x1``, ...

        Returns
        -------
        Constraint
        """
        return cls(compile_formula(formula, _names(features)))

    @classmethod
    def from_bdd(cls, function: Any, features: int | Sequence[str]) -> Self:
        """Copy a BDD of either dd back end, with its variable order. Its manager is not changed.

        Parameters
        ----------
        function : dd.cudd.Function or dd.autoref.Function
            Its variables are matched to the columns by name.
        features : int or list of str
            The names of the columns, or their number for ``x0``, ``x1``, ...

        Returns
        -------
        Constraint
        """
        if not isinstance(function, backend.FUNCTION_TYPES):
            raise ValueError(f"Expected a dd function, not {type(function).__name__}.")
        return cls(_frozen(function).over(_names(features)))

    @property
    def features(self) -> list[str]:
        return list(self._rule_set.features)

    @property
    def n_nodes(self) -> int:
        """The number of decision nodes in the BDD."""
        return self._rule_set.n_nodes

    def check(self, X: Any) -> np.ndarray:
        """Tell which rows obey the constraint.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            A row with NaN obeys it when some completion of the row does.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
        """
        blocks = cell_blocks(select_columns(X, self.features), self.features)
        return np.concatenate([self._rule_set.allows(cells) for cells in blocks])

    def count(self) -> int:
        """Count the rows that obey the constraint.

        Returns
        -------
        int
            The exact number, however large.
        """
        return self._rule_set.diagram.n_models()

    def __repr__(self) -> str:
        size = f"{counted(len(self.features), 'feature')}, {counted(self.n_nodes, 'BDD node')}"
        return f"<Constraint {self._rule_set.summary}: {size}>"


def rules_of(constraint: Constraint) -> RuleSet:
    """The data behind the public face."""
    return constraint._rule_set


def is_formula(given: Any) -> bool:
    """Whether `given` is a formula in any of its forms, or a list of such."""
    parts = given if isinstance(given, list | tuple) else [given]
    kinds = (str, Constraint, *backend.FUNCTION_TYPES)
    return len(parts) > 0 and all(isinstance(part, kinds) for part in parts)


def compile_formula(formula: Any, features: Sequence[str]) -> RuleSet:
    """Compile a formula in any of its forms, or a list of such."""
    rules = list(_rules(formula, Resolver(features)))
    diagram = compile_rules([rule for rule, _ in rules], len(features))
    return RuleSet(diagram, features, [text for _, text in rules])


def as_rules(given: Any, features: Sequence[str]) -> RuleSet:
    """What an estimator's `constraint` argument means for these columns; never unsatisfiable."""
    features = _names(features)
    if isinstance(given, (Constraint, *backend.FUNCTION_TYPES)):
        rules = rules_of(without_managers(given)).over(features)
    else:
        rules = compile_formula([] if given is None else given, features)
    if rules.diagram.root == FALSE:
        shown = [rules.texts[number] for number in contradiction(rules.diagram)] or [rules.summary]
        if len(shown) > 10:
            shown[10:] = ["..."]
        head = "The constraint is unsatisfiable: no row can obey all of these rules."
        raise ValueError("\n  ".join([head, *shown]))
    return rules


def without_managers(given: Any) -> Any:
    """A `constraint` argument of the same meaning, with each dd function frozen."""
    if isinstance(given, list | tuple):
        return type(given)(map(without_managers, given))
    return Constraint(_frozen(given)) if isinstance(given, backend.FUNCTION_TYPES) else given


def _frozen(function: Any) -> RuleSet:
    """A dd function, over the variables that it depends on."""
    used = backend.support(function) or ["x0"]
    levels = {name: level for level, name in enumerate(used)}
    diagram = backend.freeze([function, function], levels, np.arange(len(used)))
    return RuleSet(diagram, used, ["the given BDD"], by_name_only=True)


def _names(features: int | Sequence[str]) -> list[str]:
    names = default_names(int(features)) if isinstance(features, Integral) else features
    if not np.iterable(names) or isinstance(names, str) or not len(names):  # type: ignore[arg-type]
        raise ValueError(f"features must be a positive count or a list of names, not {features!r}.")
    counts = Counter(map(str, names))
    if repeated := [quote(name) for name, count in counts.items() if count > 1]:
        raise ValueError(f"Column names must differ, but these repeat: {abridge(repeated)}.")
    return list(counts)


def _rules(given: Any, resolver: Resolver) -> Iterator[tuple[Node, str]]:
    """Each conjunct as a resolved tree, with the words that name it in a message."""
    if isinstance(given, list | tuple):
        for part in given:
            yield from _rules(part, resolver)
    elif isinstance(given, (Constraint, *backend.FUNCTION_TYPES)):
        rules = rules_of(without_managers(given)).over(resolver.features)
        yield Node("diagram", value=rules.diagram), rules.summary
    else:
        for node in _conjuncts(parse(given)):
            rule = resolver.resolve(node)
            notes = [
                f", where {part.text} matches {abridge(map(quote, resolver.matches(part)), 20)}"
                for part in node.walk()
                if part.op == "text"
            ]
            yield rule, shorten(node.text, 200) + "".join(notes[:4])


def _conjuncts(node: Node) -> list[Node]:
    return [part for arg in node.args for part in _conjuncts(arg)] if node.op == "and" else [node]
