"""The columns of `Constraint.paths`, and the ways between its rows and lists of vertices."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from skpsdd.base.wording import abridge, listed
from skpsdd.logic.arguments import checked_names
from skpsdd.logic.paths import SOURCE, TARGET, Mark, simple_paths
from skpsdd.logic.rules import RuleSet


@dataclass(frozen=True)
class Routes:
    """A graph, and the ends of its paths. Edges and ends hold places in `vertices`.

    An end is one place if it is fixed, and a list of places if it is free.
    """

    vertices: list
    edges: np.ndarray
    source: int | list[int]
    target: int | list[int]
    directed: bool

    @classmethod
    def of(cls, edges: Iterable, source: Any, target: Any, directed: bool) -> Self:
        """From the arguments of `Constraint.paths`."""
        pairs = list(map(_pair, _plain(edges)))
        if not pairs:
            raise ValueError("A path needs edges, but there is none.")
        numbers = {vertex: n for n, vertex in enumerate(dict.fromkeys(chain.from_iterable(pairs)))}
        ends = _end(source, "source", numbers), _end(target, "target", numbers)
        if len(np.union1d(*ends)) < 2:
            raise ValueError("The source and the target must differ: a path meets no vertex twice.")
        numbered = np.array([[numbers[a], numbers[b]] for a, b in pairs])
        return cls(list(numbers), numbered, *ends, bool(directed))

    @cached_property
    def _blocks(self) -> dict[str, dict[int, int]]:
        """For each block of vertices' columns: its prefix, and the kind of each possible end."""
        ends = {"from": (self.source, SOURCE), "to": (self.target, TARGET)}
        blocks = {
            prefix: dict.fromkeys(end, kind)
            for prefix, (end, kind) in ends.items()
            if isinstance(end, list)
        }
        if self.directed or len(blocks) < 2:
            return blocks
        sources, targets = blocks.values()
        return {"end": sources | targets | dict.fromkeys(sources.keys() & targets.keys(), 0)}

    def rules(self) -> RuleSet:
        ends = (self.source, SOURCE), (self.target, TARGET)
        fixed = [Mark(end, kind) for end, kind in ends if not isinstance(end, list)]
        marks = [
            Mark(vertex, kinds[vertex]) if vertex in kinds else None
            for kinds in self._blocks.values()
            for vertex in range(len(self.vertices))
        ]
        names = self._names()
        diagram = simple_paths(self.edges, fixed, marks, self.directed)
        return RuleSet(diagram, names, [f"the edges are a path {self._words()}"])

    def _names(self) -> list[str]:
        names = []
        seen = Counter[str]()
        for a, b in self.edges.tolist():
            name = f"{self.vertices[a]}{'->' if self.directed else '-'}{self.vertices[b]}"
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
        names += [f"{prefix}:{vertex}" for prefix in self._blocks for vertex in self.vertices]
        return checked_names(names)

    def _words(self) -> str:
        def words(end: int | list[int]) -> str:
            if not isinstance(end, list):
                return str(self.vertices[end])
            some = f"one of {abridge(str(self.vertices[place]) for place in end)}"
            return "any vertex" if len(end) == len(self.vertices) else some

        return f"from {words(self.source)} to {words(self.target)}"

    def to_rows(self, routes: Iterable) -> np.ndarray:
        numbers = {vertex: n for n, vertex in enumerate(self.vertices)}
        columns: dict[tuple, int] = {}
        for column, (a, b) in enumerate(self.edges.tolist()):
            for step in [(a, b)] if self.directed else [(a, b), (b, a)]:
                columns.setdefault(step, column)
        routes = list(_plain(routes))
        n_columns = len(self.edges) + len(self._blocks) * len(self.vertices)
        rows = np.zeros((len(routes), n_columns), np.int64)
        for number, (row, route) in enumerate(zip(rows, routes, strict=True)):
            try:
                row[self._ones(route, numbers, columns)] = 1
            except ValueError as fault:
                raise ValueError(f"Route {number} (by position, from 0) {fault}") from None
        return rows

    def _ones(self, given: Any, numbers: dict, columns: dict[tuple, int]) -> list[int]:
        route = list(_plain(given)) if np.iterable(given) and not isinstance(given, str) else []
        if len(route) < 2:
            raise ValueError(f"must be a list of two or more vertices, not {given!r}.")
        for vertex in route:
            if not isinstance(vertex, Hashable) or vertex not in numbers:
                raise ValueError(f"has {vertex!r}, which is in no edge.")
        if len(set(route)) < len(route):
            raise ValueError(f"meets {Counter(route).most_common(1)[0][0]!r} twice.")
        ones = []
        for a, b in pairwise(route):
            if (numbers[a], numbers[b]) not in columns:
                raise ValueError(f"goes from {a!r} to {b!r}, and no edge does.")
            ones.append(columns[numbers[a], numbers[b]])
        first, last = numbers[route[0]], numbers[route[-1]]
        if not self.directed and not self._may_join(first, last):
            first, last = last, first
        if not self._may_join(first, last):
            raise ValueError(f"goes from {route[0]!r} to {route[-1]!r}, and not {self._words()}.")
        marked = {"from": [first], "to": [last], "end": [first, last]}
        for block, prefix in enumerate(self._blocks):
            ones += [len(self.edges) + block * len(self.vertices) + end for end in marked[prefix]]
        return ones

    def _may_join(self, first: int, last: int) -> bool:
        return first in np.ravel(self.source) and last in np.ravel(self.target)

    def to_route(self, row: np.ndarray) -> list:
        """The vertices of a complete and valid row."""
        following = defaultdict(list)
        taken = self.edges[row[: len(self.edges)] == 1]
        for a, b in taken.tolist():
            following[a].append(b)
            following[b].append(a)
        first, last = sorted(vertex for vertex, others in following.items() if len(others) == 1)
        is_forward = first in taken[:, 0] if self.directed else self._may_join(first, last)
        route = [first if is_forward else last]
        for _ in taken:
            route += [vertex for vertex in following[route[-1]] if vertex not in route[-2:]]
        return [self.vertices[vertex] for vertex in route]


def _plain(items: Any) -> Any:
    return items.tolist() if isinstance(items, np.ndarray) else items


def _pair(edge: Any) -> tuple:
    if not np.iterable(edge) or len(pair := tuple(edge)) != 2:
        raise ValueError(f"An edge must be a pair of vertices, not {edge!r}.")
    return pair


def _end(given: Any, argument: str, numbers: dict) -> int | list[int]:
    if given is None:
        return list(numbers.values())
    if isinstance(given, Hashable) and given in numbers:
        return numbers[given]
    # A tuple is a vertex, as in a grid.
    is_choice = np.iterable(given) and not isinstance(given, str | tuple)
    choice = list(_plain(given)) if is_choice else [given]
    for vertex in choice or [given]:
        if not isinstance(vertex, Hashable) or vertex not in numbers:
            raise ValueError(
                f"The {argument} {vertex!r} is in no edge: they have {listed(numbers)}."
            )
    return sorted({numbers[vertex] for vertex in choice})
