"""What a circuit's file does not say reliably: its vtree, and whether it is deterministic."""

from collections import defaultdict
from collections.abc import Generator, Iterator
from functools import reduce
from itertools import combinations, pairwise, product
from operator import and_

from skpsdd.circuit.graph import Graph
from skpsdd.circuit.vtree import Vtree

MAX_COMPARISONS = 5_000_000
_Pair = tuple[int, int]


def node_elements(graph: Graph) -> list[list[_Pair]]:
    """The (prime, sub) pairs of each node."""
    pairs = list(zip(graph.prime.tolist(), graph.sub.tolist(), strict=True))
    return [pairs[first:last] for first, last in pairwise(graph.start.tolist())]


def infer_vtree(graph: Graph) -> Vtree | None:
    """The vtree that a pruned graph respects, if any."""
    n, unit = graph.n_features, graph.unit
    places = [literal // 2 for literal in range(unit)] + [-1]
    inner: dict[_Pair, int] = {}
    for elements in node_elements(graph)[unit + 1 :]:
        split, *others = {(places[prime], places[sub]) for prime, sub in elements}
        if others or split[0] < 0 or (split[1] < 0 and split[0] >= n):
            return None
        places.append(split[0] if split[1] < 0 else inner.setdefault(split, n + len(inner)))
    return Vtree(list(inner))


def is_deterministic(graph: Graph, has_vtree: bool) -> bool:
    """Whether the elements of every sum can be shown to exclude each other.

    With a vtree the answer is exact, unless it takes more than MAX_COMPARISONS pairs of
    elements. Without, two elements must imply opposite literals.
    """
    prover = _Prover(graph, has_vtree)
    return all(
        prover.prove(first, second)
        for elements in prover.elements
        for first, second in prover.rivals(elements)
    )


class _Prover:
    """``ones[node]`` and ``zeros[node]`` have a bit for each column whose value a node implies."""

    def __init__(self, graph: Graph, has_vtree: bool) -> None:
        self.elements, self.unit, self.has_vtree = node_elements(graph), graph.unit, has_vtree
        self.ones = [node % 2 << node // 2 for node in range(graph.unit)] + [0]
        self.zeros = [self.ones[node ^ 1] for node in range(graph.unit)] + [0]
        for elements in self.elements[graph.unit + 1 :]:
            for implied in (self.ones, self.zeros):
                implied.append(reduce(and_, (implied[p] | implied[s] for p, s in elements)))
        self.known: dict[_Pair, bool] = {}
        self.budget = MAX_COMPARISONS

    def rivals(self, elements: list[_Pair]) -> Iterator[tuple[_Pair, _Pair]]:
        """The pairs of elements that are not told apart by columns that all of them fix."""
        ones, zeros, groups = self.ones, self.zeros, [elements]
        while groups:
            if len(group := groups.pop()) < 2:
                continue
            fixed = reduce(and_, (ones[p] | ones[s] | zeros[p] | zeros[s] for p, s in group))
            parts = defaultdict(list)
            for prime, sub in group:
                parts[(ones[prime] | ones[sub]) & fixed].append((prime, sub))
            self.budget -= len(group) * (group is not elements)
            if len(parts) > 1 and self.budget > 0:
                groups += parts.values()
            else:
                yield from combinations(group, 2)

    def prove(self, first: _Pair, second: _Pair) -> bool:
        """Whether two elements exclude each other. Recurses on a list, as circuits are deep."""
        stack, answer = [self._exclude([first], [second])], None
        while stack and self.budget > 0:
            try:
                a, b = stack[-1].send(answer)  # type: ignore[arg-type]
                stack.append(self._disjoint(a, b))
                answer = None
            except StopIteration as done:
                stack.pop()
                answer = done.value
        return not stack and bool(answer)

    def _disjoint(self, a: int, b: int) -> Generator[_Pair, bool, bool]:
        if a == b or min(a, b) <= self.unit:
            return False
        if (key := (min(a, b), max(a, b))) not in self.known:
            self.known[key] = yield from self._exclude(self.elements[a], self.elements[b])
        return self.known[key]

    def _exclude(self, these: list[_Pair], those: list[_Pair]) -> Generator[_Pair, bool, bool]:
        ones, zeros = self.ones, self.zeros
        for (p, s), (q, t) in product(these, those):
            self.budget -= 1
            if self.budget < 0:
                return False
            if (ones[p] | ones[s]) & (zeros[q] | zeros[t]):
                continue
            if (zeros[p] | zeros[s]) & (ones[q] | ones[t]):
                continue
            if not (self.has_vtree and ((yield p, q) or (yield s, t))):
                return False
        return True
