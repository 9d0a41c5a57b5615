"""The public Constraint."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import check_scalar

from skpsdd.base.fitting import new_generator
from skpsdd.base.saving import Saved, public
from skpsdd.base.wording import counted
from skpsdd.data.cells import MISSING, cell_blocks
from skpsdd.data.columns import column_labels, column_names
from skpsdd.data.typed.writing import library_of
from skpsdd.data.validation import select_columns
from skpsdd.logic import backend, queries
from skpsdd.logic.arguments import (
    Compiled,
    as_formulas,
    checked_names,
    compile_event,
    compile_formula,
    is_formula,
    rules_of,
    stated,
    unsatisfiable,
)
from skpsdd.logic.diagram import FALSE, Diagram
from skpsdd.logic.language.names import quote, unknown_name
from skpsdd.logic.routes import Routes
from skpsdd.logic.rules import RuleSet

_ARRAYS = ("order", "level", "low", "high", "roots", "parent")


class Conflict(NamedTuple):
    """Choices that clash, and the rules that make them."""

    choices: dict[str, int]
    rules: list[str]


@public
class Constraint(Compiled, Saved):
    """A logical rule over named binary columns, compiled to a decision diagram and frozen.

    Estimators make one from their `constraint` argument. Make one yourself, with
    :meth:`from_formula`, :meth:`from_bdd` or :meth:`paths`, to check, count, draw or complete
    rows, or to compile a large formula once for many fits.

    Attributes
    ----------
    features : list of str
        The names of the columns.
    rules : list of str
        The rules as text: each formula of a list, each part of a conjunction, each clause of a
        file. A long one is cut short.

    Examples
    --------
    >>> from skpsdd import Constraint
    >>> rule = Constraint.from_formula("exactly(1, tea, coffee) & (milk -> coffee)",
    ...                                ["tea", "coffee", "milk"])
    >>> rule.count()
    3
    >>> rule.check([[1, 0, 0], [1, 0, 1]])
    array([ True, False])
    >>> rule.deduce([[None, None, 1]])
    array([[0., 1., 1.]])
    """

    _routes: Routes | None = None

    def _to_state(self) -> dict[str, Any]:
        rules = self._rule_set
        return {name: getattr(rules.diagram, name) for name in _ARRAYS} | {
            "features": list(rules.features),
            "rules": list(rules.texts),
            "by_name_only": rules.by_name_only,
            "aliases": list(rules.aliases),
            "soft": {number: Constraint(rule) for number, rule in rules.soft.items()},
            "routes": self._routes and asdict(self._routes),
        }

    def _from_state(self, state: dict[str, Any]) -> None:
        diagram = Diagram(**{name: state[name] for name in _ARRAYS})
        names = state["features"], state["rules"], state["by_name_only"], state["aliases"]
        soft = {number: rules_of(rule) for number, rule in state["soft"].items()}
        self._rule_set = RuleSet(diagram, *names, soft=soft)
        self._routes = state["routes"] and Routes(**state["routes"])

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
        return cls(stated(formula, checked_names(features)).compiled())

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
        return cls(rules_of(function).over(checked_names(features)))

    @classmethod
    def paths(
        cls, edges: Iterable, source: Any = None, target: Any = None, directed: bool = False
    ) -> Self:
        """Make the rule that the chosen edges are a path, which meets no vertex twice.

        Parameters
        ----------
        edges : iterable of pairs
            Of any hashable vertices. Each is a column, in this order, named ``a-b``; or ``a->b``
            if `directed`. A pair that comes again is another edge, whose name ends in ``#2``.
        source, target : hashable, list or None, default=None
            Where the path starts and ends: at a vertex, at one of a list, or anywhere. An end that
            is free adds a column for each vertex, in the order in which `edges` meet them. It is
            named ``from:a`` or ``to:a``, and is 1 at that end. Two free ends of a path that is not
            `directed` share the columns ``end:a``.
        directed : bool, default=False
            Whether an edge can only be taken from its first vertex to its second.

        Returns
        -------
        Constraint

        Examples
        --------
        >>> from skpsdd import Constraint
        >>> routes = Constraint.paths([("a", "b"), ("b", "c"), ("a", "c")], "a")
        >>> routes.features, routes.count()
        (['a-b', 'b-c', 'a-c', 'to:a', 'to:b', 'to:c'], 4)
        >>> routes.to_rows([["a", "c", "b"]])
        array([[0, 1, 1, 0, 1, 0]])
        """
        routes = Routes.of(edges, source, target, directed)
        constraint = cls(routes.rules())
        constraint._routes = routes
        return constraint

    def to_rows(self, routes: Iterable) -> np.ndarray:
        """Turn lists of vertices into rows, for a constraint from :meth:`paths`.

        Parameters
        ----------
        routes : iterable of lists
            The vertices of each path, in turn. Of several edges between two, it takes the first.

        Returns
        -------
        ndarray of int, of shape (n_routes, n_features)
            The columns follow `features`.
        """
        return self._graph().to_rows(routes)

    def to_routes(self, X: Any) -> list[list]:
        """Turn rows into lists of vertices, for a constraint from :meth:`paths`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features), or dict
            Valid rows, with no missing cell.

        Returns
        -------
        list of lists
            The vertices of each path, from its source. Where either end could be that, it is the
            one that the edges meet first.
        """
        graph = self._graph()
        routes: list[list] = []
        for cells in self._blocks(X):
            is_path = self._rule_set.allows(cells) & (cells != MISSING).all(axis=1)
            if not is_path.all():
                raise ValueError(
                    f"Row {len(routes) + is_path.argmin()} is not one whole path: it has missing "
                    "cells, or breaks the constraint."
                )
            routes += map(graph.to_route, cells)
        return routes

    def _graph(self) -> Routes:
        if self._routes is None:
            raise ValueError(
                "This constraint knows no vertices. Use the one that Constraint.paths gave."
            )
        return self._routes

    @property
    def features(self) -> list[str]:
        return list(self._rule_set.features)

    @property
    def rules(self) -> list[str]:
        return list(self._rule_set.texts)

    @property
    def n_nodes(self) -> int:
        """The number of nodes in the diagram."""
        return self._rule_set.n_nodes

    def check(self, X: Any) -> np.ndarray:
        """Tell which rows obey the constraint.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features), or dict
            A row with NaN obeys it when some completion of the row does. An exception to a soft
            rule obeys it too.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
        """
        return np.concatenate([self._rule_set.allows(cells) for cells in self._blocks(X)])

    def violations(self, X: Any) -> np.ndarray:
        """Tell which rules each row breaks.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features), or dict
            A row with NaN breaks a rule when all its completions do. Such a row may break no
            single rule, and still fail :meth:`check` on the rules taken together.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_rules)
            The columns follow `rules`.
        """
        return np.concatenate([self._rule_set.violations(cells) for cells in self._blocks(X)])

    def deduce(self, X: Any) -> Any:
        """Fill in each missing cell that has the same value in all valid completions of its row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features), or dict
            With NaN where nothing is chosen yet. A row with no valid completion is a ValueError.

        Returns
        -------
        ndarray or DataFrame of float, of shape (n_samples, n_features)
            With NaN where both values remain possible. A frame with named columns comes back as
            a frame, with its own order of columns.
        """
        rules = self._rule_set.firm()
        blocks = []
        n_done = 0
        for cells in self._blocks(X):
            for index in np.flatnonzero(~rules.allows(cells))[:1]:
                raise ValueError(
                    f"Row {n_done + index} has no valid completion: it breaks "
                    f"{rules.broken_rule(cells[index])}\nConstraint.check tells which rows have."
                )
            blocks.append(queries.deduce(rules.diagram, cells))
            n_done += len(cells)
        filled = np.concatenate(blocks).astype(np.float64)
        filled[filled == MISSING] = np.nan
        if not (columns := column_names(X)):
            return filled
        names = list(rules.names_among(columns))
        return _with_columns(X, names if set(names) <= set(columns) else columns, filled)

    def explain(self, given: Any) -> Conflict | None:
        """Tell why no valid row has some choices.

        Parameters
        ----------
        given : dict, array-like of shape (n_features,) or str
            Bits by column name, a row with NaN, or a formula. A formula that does more than set
            columns counts as one of the rules.

        Returns
        -------
        named tuple (choices, rules), or None
            None if a valid row has them. Else `choices` is a dict of some that clash, and `rules`
            a list of the texts that make them, in an order that leads from the first choice to the
            last. Neither has an item to spare.

        Examples
        --------
        >>> from skpsdd import Constraint
        >>> rules = Constraint.from_formula(["b -> c", "a -> b", "d -> a"], list("abcd"))
        >>> rules.explain({"a": 1, "c": 0, "d": 0})
        Conflict(choices={'a': 1, 'c': 0}, rules=['a -> b', 'b -> c'])
        """
        rules, row = self._given(given)
        if rules.allows(row[None])[0]:
            return None
        choices, texts = rules.conflict(row)
        keys = given.keys() if isinstance(given, Mapping) else column_names(given)
        is_alias = rules.aliases and not set(keys) <= set(rules.features)
        named = {(rules.aliases if is_alias else rules.features)[j]: x for j, x in choices.items()}
        if texts is None:
            raise backend.TooLarge(
                f"These choices clash, but the rules at fault are too hard to find: {named}."
            )
        return Conflict(named, texts)

    def count(self, given: Any = None) -> int:
        """Count the rows that obey the constraint.

        Parameters
        ----------
        given : str, array-like of shape (n_features,) or dict, default=None
            A condition: a formula, a row with NaN, or bits by column name.

        Returns
        -------
        int
            The exact number, however large.
        """
        rules, row = self._given(given)
        return queries.count(rules.diagram, row)

    def sample(self, n_samples: int = 1, random_state: Any = None, given: Any = None) -> np.ndarray:
        """Draw rows that obey the constraint, each such row with the same probability.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState instance or None, default=None
            Pass an int for the same rows every time.
        given : str, array-like of shape (n_features,) or dict, default=None
            A condition: a formula, a row with NaN, or bits by column name.

        Returns
        -------
        ndarray of int, of shape (n_samples, n_features)
            The columns follow `features`.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        rules, row = self._given(given)
        if rules.diagram.root == FALSE:
            raise unsatisfiable(rules)
        if not rules.allows(row[None])[0]:
            raise ValueError(f"No valid row agrees with given: it breaks {rules.broken_rule(row)}")
        drawn = queries.sample(rules.diagram, row, new_generator(random_state), n_samples)
        return drawn.astype(np.int64)

    def _blocks(self, X: Any) -> Iterator[np.ndarray]:
        X = _as_table(X, self._rule_set) if isinstance(X, Mapping) else X
        names = self._rule_set.names_among(column_names(X))
        return cell_blocks(select_columns(X, names), names)

    def _given(self, given: Any) -> tuple[RuleSet, np.ndarray]:
        """A condition as rules, which include the constraint's own, and one row of cells."""
        rules = self._rule_set.firm()
        row = np.full(len(self.features), MISSING, np.int8)
        if given is None:
            return rules, row
        if isinstance(given, list | tuple):
            given = as_formulas(given, self._literals) or given
        if not is_formula(given):
            cells, *more = self._blocks(_as_table(given, rules))
            if more or len(cells) != 1:
                raise ValueError("given must be one row or a formula, not several rows.")
            return rules, cells[0]
        # Most conditions just set some columns, and then nothing needs compiling again.
        event = compile_event(given, rules.features).diagram
        if event.root != FALSE and event.parent is None:
            low, high = event.low[2 : event.root + 1], event.high[2 : event.root + 1]
            if ((low == FALSE) | (high == FALSE)).all():
                row[event.order[event.level[2 : event.root + 1]]] = low == FALSE
                return rules, row
        return compile_formula([self, given], rules.features), row

    def _literals(self, bits: Mapping) -> list[str]:
        row = next(self._blocks(bits))[0]
        return [
            "true",
            *(f"{quote(self.features[j])} == {row[j]}" for j in np.flatnonzero(row >= 0)),
        ]

    def __repr__(self) -> str:
        unit = "BDD node" if self._rule_set.diagram.parent is None else "node"
        size = f"{counted(len(self.features), 'feature')}, {counted(self.n_nodes, unit)}"
        return f"<Constraint {self._rule_set.summary}: {size}>"


def without_managers(given: Any) -> Any:
    """A `constraint` argument of the same meaning, with each dd function frozen."""
    if isinstance(given, list | tuple):
        return type(given)(map(without_managers, given))
    return Constraint(rules_of(given)) if isinstance(given, backend.FUNCTION_TYPES) else given


def _as_table(row: Any, rules: RuleSet) -> Any:
    """One row, given as a sequence or as bits by name, as a table."""
    if hasattr(row, "columns"):
        return row
    # A Series whose labels are not names counts as a sequence.
    if isinstance(row, Mapping) or any(
        isinstance(key, str) for key in getattr(row, "keys", list)()
    ):
        values = dict(row)
        names = rules.features
        if rules.aliases and not values.keys() <= set(names):
            names = rules.aliases
        for name in sorted(map(str, values.keys() - set(names))):
            raise ValueError(unknown_name(name, names))
        row = [values.get(name) for name in names]
    return [list(row)] if np.ndim(row) == 1 else row


def _with_columns(frame: Any, names: list[str], values: np.ndarray) -> Any:
    """A copy of a frame, with new `values` in the columns `names`."""
    library = library_of(frame)
    new = dict(zip(names, values.T, strict=True))
    labels = column_labels(frame)
    columns = [
        library.column(new[x], library.floats) if x in new else library.native(frame, place)
        for place, x in enumerate(labels)
    ]
    return library.indexed_like(library.table(columns, labels), frame)
