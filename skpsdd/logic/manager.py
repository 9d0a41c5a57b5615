"""Building BDDs from Boolean trees, with the work counted in steps."""

import bisect
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, groupby

import numpy as np

from skpsdd.base.jit import kernel
from skpsdd.base.numbering import scatter
from skpsdd.logic.backend import TooLarge
from skpsdd.logic.diagram import FALSE, TRUE, Diagram
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.ordering import matrix_lines
from skpsdd.logic.workspace import FULL, Workspace, make_node

STEPS_PER_CALL = 30  # A call from Python takes as long as so many steps inside a kernel.
_MAX_GARBAGE = 3_000_000  # Collecting more often would leave more room, at the cost of the cache.
# The places of a workspace's counters, and the columns of its nodes and of its cache.
_N_NODES, _STEPS, _LAST_STEP = range(3)
_LEVEL, _LOW, _HIGH = range(3)
_IF, _THEN, _ELSE, _RESULT = range(4)
# A frame of `_ite` holds its operands, their top level, the next side to try, and the low result.
_TOP, _SIDE, _LOW_RESULT = range(3, 6)


class Manager(Workspace):
    """A workspace with one variable order. Raises TooLarge past `max_steps`, or when it is full.

    Only `ite` may be used on it, which has the cache to itself.
    """

    def __init__(self, order: np.ndarray, max_steps: int) -> None:
        super().__init__(Diagram.empty(order)._replace(roots=np.array([FALSE])), max_steps)
        self._frames = np.empty((len(order) + 1, 6), np.int64)
        self._variables: dict[int, int] = {}
        self._gates: list[int] = []

    @property
    def steps(self) -> int:
        return self.counters.item(_STEPS)

    def diagram(self, roots: Sequence[int]) -> Diagram:
        """A frozen copy of the BDDs at `roots`."""
        level, low, high = self.nodes[: self.counters[_N_NODES]].T.copy()
        diagram = Diagram(self.order.astype(np.int32), level, low, high, np.array(roots, np.int32))
        return diagram.pruned()

    def ite(self, condition: int, then: int, otherwise: int) -> int:
        """If-then-else, of which every other operation is a case."""
        self.counters[_STEPS] += STEPS_PER_CALL
        if self.steps >= self.max_steps:
            raise TooLarge
        return self.run(_ite, self._frames, condition, then, otherwise)

    def negate(self, function: int) -> int:
        return self.ite(function, FALSE, TRUE)

    def variable(self, number: int) -> int:
        if number not in self._variables:
            # An operand below 0 stands for the variable of a level.
            self._variables[number] = self.ite(~self.levels.item(number), TRUE, FALSE)
        return self._variables[number]

    def top(self, function: int) -> int:
        """The first level that `function` tests."""
        return self.nodes.item(function, _LEVEL)

    def compile(self, node: Node) -> int:
        """The BDD of a resolved tree."""
        if node.op == "variable":
            return self.variable(node.value)
        if node.op == "constant":
            return TRUE if node.value else FALSE
        if node.op == "diagram":
            return self.load(node.value)
        if node.op == "gate":
            return self._gates[node.value]
        if node.op == "gates":  # A DAG: each arg may use earlier ones through gate nodes.
            for gate in node.args:
                self._gates.append(self.compile(gate))
            return self._gates[-1]
        args = [self.compile(arg) for arg in node.args]
        if node.op == "not":
            return self.negate(args[0])
        if node.op == "linear":
            return self._at_most(args, *node.value)
        if node.op == "permutation":
            return self._permutation(args)
        return self.join(node.op, args)

    def load(self, diagram: Diagram) -> int:
        """The first root of `diagram`, whatever its order and whether or not it branches."""
        functions = [FALSE, TRUE]
        order = diagram.order.tolist()
        nodes = np.c_[diagram.level, diagram.low, diagram.high][2 : diagram.root + 1]
        for level, low, high in nodes.tolist():
            if level < 0:
                functions.append(self.apply("and", functions[low], functions[high]))
            else:
                test = self.variable(order[level])
                functions.append(self.ite(test, functions[high], functions[low]))
        return functions[diagram.root]

    def apply(self, op: str, left: int, right: int) -> int:
        """``left op right``, where `op` is "and", "or" or "xor"."""
        if op == "and":
            return self.ite(left, right, FALSE)
        return self.ite(left, TRUE if op == "or" else self.negate(right), right)

    def _buckets(self, functions: Sequence[int]) -> list[list[int]]:
        """The places of `functions` by their first level, from the deepest up.

        Combined in this order, a step touches only the top of the result so far.
        """
        tops = [self.top(function) for function in functions]
        deepest_first = sorted(range(len(functions)), key=tops.__getitem__, reverse=True)
        return [list(bucket) for _, bucket in groupby(deepest_first, tops.__getitem__)]

    def join(self, op: str, functions: Sequence[int]) -> int:
        """Combine any number of functions by "and", "or" or "xor"."""

        def combine(earlier: int, new: int) -> int:
            return self.apply(op, new, earlier)

        if not functions:
            return TRUE if op == "and" else FALSE
        buckets = self._buckets(functions)
        return reduce(combine, (reduce(combine, (functions[i] for i in b)) for b in buckets))

    def conjoin(self, functions: Sequence[int], costs: np.ndarray) -> Diagram:
        """The diagram of the conjunction and of each function. All other numbers become void.

        The steps that each function causes are added to its place in `costs`.
        """
        whole, part, *functions = TRUE, TRUE, *functions
        n_live = 0
        for bucket in self._buckets(functions):
            before = self.steps
            try:
                for index in bucket:
                    if self.counters[_N_NODES] > n_live + _MAX_GARBAGE:
                        whole, part, *functions = self._collect([whole, part, *functions])
                        n_live = self.counters[_N_NODES]
                    part = self.apply("and", functions[index], part)
                whole = self.apply("and", part, whole)
                part = TRUE
            finally:
                costs[bucket] += (self.steps - before) / len(bucket)
        return self.diagram([whole, *functions])

    def _collect(self, roots: list[int]) -> list[int]:
        """Free all nodes that `roots` do not need, and give their new numbers."""
        kept = self.diagram(roots)
        self.counters[_N_NODES] = len(kept.level)
        self.nodes[: len(kept.level)] = np.c_[kept.level, kept.low, kept.high]
        self._variables.clear()
        self._grow(len(self.nodes))
        return kept.roots.tolist()

    def _permutation(self, cells: list[int]) -> int:
        """The lines that run along the order go first: then no step outgrows the result much."""
        lines = [
            self.apply("and", self._at_most(line, [1] * len(line), 1), self.join("or", line))
            for line in matrix_lines(cells)
        ]
        m = len(lines) // 2
        across, along = sorted([lines[:m], lines[m:]], key=lambda half: max(map(self.top, half)))
        result = self.join("and", along)
        for line in across:
            result = self.apply("and", result, line)
        return result

    def _count(self, terms: list[int], bound: int) -> int:
        """At most `bound` of `terms`, which are sorted by level. Counts need no intervals."""
        if not 0 <= bound < len(terms):
            return FALSE if bound < 0 else TRUE
        # Place r + 1 says that at most r of the terms from `index` on hold.
        at_most = [FALSE] + [TRUE] * (bound + 1)
        for index in reversed(range(len(terms))):
            for room in range(min(bound, len(terms) - index - 1), max(bound - index, 0) - 1, -1):
                at_most[room + 1] = self.ite(terms[index], at_most[room], at_most[room + 1])
        return at_most[-1]

    def _at_most(self, terms: list[int], coefficients: Sequence[int], bound: int) -> int:
        """``sum(coefficient * term) <= bound``, by the intervals of Abío et al. (2012).

        Each node stands for a whole interval of bounds, so the work follows the size of the
        BDD however large the coefficients are.
        """
        bound -= sum(c for c in coefficients if c < 0)
        pairs = [
            (term if c > 0 else self.negate(term), abs(c))
            for term, c in zip(terms, coefficients, strict=True)
        ]
        pairs.sort(key=lambda pair: self.top(pair[0]))
        if len(weights := {c for _, c in pairs}) == 1 and 0 not in weights:
            return self._count([term for term, _ in pairs], bound // weights.pop())
        rest = list(accumulate((c for _, c in reversed(pairs)), initial=0))[::-1]
        far = rest[0] + abs(bound) + 1
        # For the terms from each index on: (least bound, greatest bound, their BDD), in order.
        known = [[(-far, -1, FALSE), (total, 2 * far, TRUE)] for total in rest]

        def find(index: int, bound: int) -> tuple[int, int, int] | None:
            found = known[index][bisect.bisect(known[index], (bound + 1,)) - 1]
            return found if bound <= found[1] else None

        stack = [(0, bound)]
        while (result := find(0, bound)) is None:
            index, room = stack[-1]
            term, c = pairs[index]
            low, high = find(index + 1, room), find(index + 1, room - c)
            if low is None or high is None:
                stack.append((index + 1, room if low is None else room - c))
                continue
            # Finding an interval takes about as long as four more calls.
            self.counters[_STEPS] += 4 * STEPS_PER_CALL
            function = self.ite(term, high[2], low[2])
            interval = max(low[0], high[0] + c), min(low[1], high[1] + c), function
            bisect.insort(known[index], interval)
            stack.pop()
        return result[2]


@kernel
def _ite(
    nodes: np.ndarray,
    unique: np.ndarray,
    cache: np.ndarray,
    counters: np.ndarray,
    frames: np.ndarray,
    f: int,
    g: int,
    h: int,
) -> int:
    """``g if f else h``, or FULL. The recursion is on `frames`, with a row for each level."""
    if f < 0:
        return make_node(nodes, unique, counters, ~f, h, g)
    depth = result = 0
    frames[0, _IF] = f
    frames[0, _THEN] = g
    frames[0, _ELSE] = h
    frames[0, _SIDE] = _LOW
    while depth >= 0:
        f = frames[depth, _IF]
        g = frames[depth, _THEN]
        h = frames[depth, _ELSE]
        side = frames[depth, _SIDE]
        slot = scatter(f, g, h, len(cache))
        if side == _LOW:
            result = FULL
            if f <= TRUE or g == h:
                result = g if f == TRUE else h
            elif (g == TRUE) | (g == f) and (h == FALSE) | (h == f):
                result = f
            elif cache[slot, _IF] == f and cache[slot, _THEN] == g and cache[slot, _ELSE] == h:
                result = cache[slot, _RESULT]
            if result != FULL:
                depth -= 1
                continue
            counters[_STEPS] += 1
            if counters[_STEPS] >= counters[_LAST_STEP]:
                return FULL
            frames[depth, _TOP] = min(nodes[f, _LEVEL], nodes[g, _LEVEL], nodes[h, _LEVEL])
        top = frames[depth, _TOP]
        if side <= _HIGH:
            frames[depth, _SIDE] = side + 1
            frames[depth, _LOW_RESULT] = result
            for operand in range(3):
                node = frames[depth, operand]
                frames[depth + 1, operand] = (
                    nodes[node, side] if nodes[node, _LEVEL] == top else node
                )
            depth += 1
            frames[depth, _SIDE] = _LOW
            continue
        result = make_node(nodes, unique, counters, top, frames[depth, _LOW_RESULT], result)
        if result == FULL:
            return FULL
        for operand in range(3):
            cache[slot, operand] = frames[depth, operand]
        cache[slot, _RESULT] = result
        depth -= 1
    return result
