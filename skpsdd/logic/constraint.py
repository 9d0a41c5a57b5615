"""The frozen Constraint, and the ways to make one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

from skpsdd._cells import cell_blocks, select_columns
from skpsdd._saving import Versioned, public
from skpsdd.logic import backend
from skpsdd.logic.compiler import compile_rules, contradiction
from skpsdd.logic.parser import parse
from skpsdd.logic.resolve import Resolver, default_names, match_by_position, unknown_name
from skpsdd.logic.syntax import Node, abridge, counted, quote
from skpsdd.logic.table import FALSE, Table


@public
class Constraint(Versioned):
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

    def __init__(self, table: Table, features: Sequence[str], rules: Sequence[str]) -> None:
        self._features, self._rules = list(features), list(rules)
        self._arrays = table._asdict()
        self._by_name_only = False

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
        names = _names(features)
        resolver = Resolver(names)
        rules = list(_rules(formula, resolver))
        table = compile_rules([rule for rule, _ in rules], len(names))
        return cls(table, names, [text for _, text in rules])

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
        names, used = _names(features), backend.support(function)
        levels = {name: level for level, name in enumerate(used)}
        table = backend.freeze([function, function], levels, np.arange(len(used)))
        return cls(_rebind(table, used, names), names, ["the given BDD"])

    @property
    def features(self) -> list[str]:
        return list(self._features)

    @property
    def n_nodes(self) -> int:
        """The number of decision nodes in the BDD."""
        return max(self._table.root - 1, 0)

    @property
    def _table(self) -> Table:
        return Table(**self._arrays)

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
        blocks = cell_blocks(select_columns(X, self._features), self._features)
        return np.concatenate([self._table.allows(cells) for cells in blocks])

    def count(self) -> int:
        """Count the rows that obey the constraint.

        Returns
        -------
        int
            The exact number, however large.
        """
        return self._table.n_models()

    def _broken_rule(self, row: np.ndarray) -> str:
        """The first rule that a row of cells breaks."""
        table = self._table
        rules = zip(table.roots[1:].tolist(), self._rules, strict=True)
        broken = (text for root, text in rules if not table.allows(row[None], root)[0])
        return next(broken, "the rules taken together")

    def _summary(self) -> str:
        return _shorten(" & ".join(self._rules[:40]) or "true", 60)

    def __repr__(self) -> str:
        size = f"{counted(len(self._features), 'feature')}, {counted(self.n_nodes, 'BDD node')}"
        return f"<Constraint {self._summary()}: {size}>"


def as_constraint(given: Any, features: Sequence[str]) -> Constraint:
    """What an estimator's `constraint` argument means for these columns; never unsatisfiable."""
    if isinstance(given, backend.FUNCTION_TYPES):
        constraint = Constraint.from_bdd(given, features)
    elif isinstance(given, Constraint):
        constraint = Constraint(_table_over(given, features), features, given._rules)
    else:
        constraint = Constraint.from_formula([] if given is None else given, features)
    if constraint._table.root == FALSE:
        rules = [constraint._rules[number] for number in contradiction(constraint._table)]
        shown = [*rules[:10], *["..."] * (len(rules) > 10)] or [constraint._summary()]
        head = "The constraint is unsatisfiable: no row can obey all of these rules."
        raise ValueError("\n  ".join([head, *shown]))
    return constraint


def without_managers(given: Any) -> Any:
    """A `constraint` argument of the same meaning, with each dd function frozen."""
    if isinstance(given, list | tuple):
        return type(given)(map(without_managers, given))
    if isinstance(given, backend.FUNCTION_TYPES):
        frozen = Constraint.from_bdd(given, backend.support(given) or ["x0"])
        frozen._by_name_only = True
        return frozen
    return given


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
        constraint = without_managers(given)
        yield Node("table", value=_table_over(constraint, resolver.features)), constraint._summary()
    else:
        for node in _conjuncts(parse(given)):
            rule = resolver.resolve(node)
            notes = [
                f", where {part.text} matches {abridge(map(quote, resolver.matches(part)), 20)}"
                for part in node.walk()
                if part.op == "pattern"
            ]
            yield rule, _shorten(node.text, 200) + "".join(notes[:4])


def _conjuncts(node: Node) -> list[Node]:
    return [part for arg in node.args for part in _conjuncts(arg)] if node.op == "and" else [node]


def _shorten(text: str, limit: int) -> str:
    text = " ".join(text[: 4 * limit].split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def _table_over(constraint: Constraint, features: Sequence[str]) -> Table:
    """Columns are matched by name, or by position when either side has only default names."""
    own = constraint._features
    by_position = not constraint._by_name_only and match_by_position(own, features)
    return constraint._table if by_position else _rebind(constraint._table, own, features)


def _rebind(table: Table, old: Sequence[str], new: Sequence[str]) -> Table:
    """The same BDDs over other columns. Those it does not test come last in its order."""
    numbers = {name: number for number, name in enumerate(new)}
    used = [old[variable] for variable in table.support()]
    for name in used:
        if name not in numbers:
            raise ValueError(unknown_name(name, new))
    order = list(dict.fromkeys([*(numbers[name] for name in used), *range(len(new))]))
    level = np.unique(table.level, return_inverse=True)[1].astype(np.int32)
    level[:2] = len(new)
    return table._replace(order=np.array(order, np.int32), level=level)
