"""SamplePSDD as Geh and Mauá (2021) published it: a random vtree, and a relaxed formula."""

import random
from collections import deque
from collections.abc import Iterator

import numpy as np

from skpsdd.circuit.graph import Graph
from skpsdd.circuit.vtree import Vtree, spans
from skpsdd.logic.backend import TooLarge
from skpsdd.logic.diagram import FALSE, TRUE
from skpsdd.logic.rules import RuleSet
from skpsdd.logic.workspace import Workspace

# The BDD work that a member may spend before it relaxes the rest: time against faithfulness.
_STEPS_PER_ELEMENT, _MIN_STEPS = 50, 10**6


def sample_partial_partition(
    space: Workspace, phi: int, ordering: list[int], left: frozenset[int], k: float
) -> Iterator[tuple[int, int]]:
    """Algorithm 1: at most `k` (prime, sub) pairs whose disjunction follows from `phi`.

    The primes are conjunctions over a start of `ordering`, and the subs forget all of `left`.
    """
    queue: deque[tuple[int, int, tuple]] = deque([(phi, 0, ())])
    j = 1
    while queue:
        psi, i, prime = queue.popleft()
        if j >= k or i == len(ordering) or psi == TRUE:
            yield space.cube(prime), (psi if i == len(ordering) else space.forget(psi, left))
            continue
        alpha, beta = (space.restrict(psi, ordering[i], value) for value in (1, 0))
        if alpha == beta:
            queue.append((psi, i + 1, prime))
            continue
        for value, cofactor in ((1, alpha), (0, beta)):
            if cofactor != FALSE:
                queue.append((cofactor, i + 1, (*prime, (ordering[i], value))))
        j += 1


def sample_psdd(
    rules: RuleSet, vtree: Vtree, k: int, max_elements: int, rng: np.random.Generator
) -> tuple[Graph, bool]:
    """Algorithm 2: a PSDD that relaxes `rules`, and whether `max_elements` cut it short.

    Only subs along the vtree's right spine are relaxed, so those are taken level by level. Past
    a quarter of the budget, equal formulas share one node. Past all, subs relax to true.
    """
    sampler = _Sampler(rules, vtree, max_elements, rng)
    subs, cut_short = [sampler.request(len(vtree.left) - 1, sampler.space.root)], False
    while subs:
        waiting, subs = subs, []
        for sub in waiting:
            if not cut_short:
                try:
                    subs += sampler.expand_with_primes(sub, k)
                    continue
                except TooLarge:
                    cut_short = True
            sampler.relax_to_true(sub)
    return sampler.graph(), cut_short


class _Sampler:
    """Requests for a formula at a vtree node, and the nodes that answer them."""

    def __init__(
        self, rules: RuleSet, vtree: Vtree, max_elements: int, rng: np.random.Generator
    ) -> None:
        self.space = rules.workspace(max(_STEPS_PER_ELEMENT * max_elements, _MIN_STEPS))
        self.vtree, self.n = vtree, vtree.n_features
        self.left, self.right = vtree.left.tolist(), vtree.right.tolist()
        self.random = random.Random(int(rng.integers(2**63)))
        self.leaves, (self.first, self.size) = vtree.order.tolist(), spans(vtree)
        self.scopes: dict[int, frozenset[int]] = {}
        self.supports: dict[int, list[int]] = {}
        self.requests: list[tuple[int, int]] = []
        self.elements: dict[int, list[tuple[int, int]]] = {}
        self.answers: dict[int, int] = {}
        self.shared: dict[tuple[int, int], int] = {}
        # True at every vtree node is always at hand, for the subs that the budget cuts off.
        self.room, self.share_below = max_elements - (self.n - 1), max_elements * 3 // 4
        for place in range(len(self.left)):
            self.answers[place] = self.request(place, TRUE)
            self.elements[place] = [(self.left[place], self.right[place])] * (place >= self.n)

    def request(self, place: int, formula: int) -> int:
        self.requests.append((place, formula))
        return len(self.requests) - 1

    def relax_to_true(self, request: int) -> None:
        self.answers[request] = self.requests[request][0]

    def expand_with_primes(self, request: int, k: int) -> list[int]:
        """Partition a relaxed formula and all that its primes need; return the open subs."""
        elements = self.expand(request, k)
        exact = [prime for prime, _ in elements]
        while exact:
            exact += dict.fromkeys(c for pair in self.expand(exact.pop(), np.inf) for c in pair)
        return list(dict.fromkeys(sub for _, sub in elements))

    def expand(self, request: int, k: float) -> list[tuple[int, int]]:
        """Answer a request, and return the elements that this adds."""
        place, formula = self.requests[request]
        sharing = self.room < self.share_below
        known = self.shared.setdefault(
            (place, formula) if k < np.inf else (~place, formula), request
        )
        self.answers[request] = known if sharing else request
        if self.answers[request] != request or place < self.n:
            return []
        pairs = [(TRUE, TRUE)] if formula == TRUE else self.partition(place, formula, k, sharing)
        self.room -= len(pairs)
        if self.room < 0:
            raise TooLarge
        subs: dict[int, int] = {}
        elements = self.elements[request] = []
        for prime, sub in pairs:
            if sub not in subs or self.random.random() < 0.5:  # Otherwise, a merge.
                subs[sub] = self.request(self.right[place], sub)
            elements.append((self.request(self.left[place], prime), subs[sub]))
        return elements

    def partition(self, place: int, formula: int, k: float, sharing: bool) -> list[tuple[int, int]]:
        """Sample elements, and compress some of those that have the same sub."""
        if (left := self.left[place]) not in self.scopes:
            self.scopes[left] = frozenset(self.leaves[self.first[left] :][: self.size[left]])
        ordering = self.leaves[self.first[left] : self.first[left] + 1]
        if self.size[left] > 1:
            if formula not in self.supports:
                self.supports[formula] = self.space.support(formula)
            ordering = [column for column in self.supports[formula] if column in self.scopes[left]]
        self.random.shuffle(ordering)
        pairs: list[tuple[int, int]] = []
        latest: dict[int, int] = {}
        sampled = sample_partial_partition(self.space, formula, ordering, self.scopes[left], k)
        for prime, sub in sampled:
            if sub in latest and (sharing or self.random.random() < 0.5):
                pairs[latest[sub]] = self.space.disjoin(pairs[latest[sub]][0], prime), sub
            else:
                latest[sub] = len(pairs)
                pairs.append((prime, sub))
        return pairs

    def graph(self) -> Graph:
        """The nodes in the order of their vtree nodes, which puts children first."""
        unit, root = 2 * self.n, len(self.left)
        numbers = np.zeros(len(self.requests), np.int32)
        answered = sorted(
            (self.requests[r][0], r) for r, answer in self.answers.items() if answer == r
        )
        sizes, pairs = [0] * (unit + 2), []
        for place, request in answered:
            formula = self.requests[request][1]
            if place < self.n and formula != TRUE:
                numbers[request] = 2 * place + (self.space.nodes[formula, 2] == TRUE)
                continue
            numbers[request] = len(sizes) - 1
            if place < self.n:  # Literals and the unit are written as negative numbers.
                elements = [(~(2 * place + value), ~unit) for value in (0, 1)]
            else:
                elements = self.elements.get(request, [])
            sizes.append(len(elements))
            pairs += elements
        numbers[list(self.answers)] = numbers[list(self.answers.values())]
        if numbers[root] < unit:  # One literal, which cannot be a root.
            pairs.append((~numbers[root], ~unit))
            numbers[root] = len(sizes) - 1
            sizes.append(1)
        codes = np.array(pairs, np.int32).T
        prime, sub = np.where(codes < 0, ~codes, numbers[codes.clip(0)])
        start = np.cumsum(sizes, dtype=np.int32)
        return Graph(self.n, start, prime.copy(), sub.copy(), self.vtree).pruned(numbers[root])[0]
