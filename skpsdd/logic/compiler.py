"""Compiling Boolean trees to a BDD through dd, within limits of size and time."""

import bisect
import math
import time
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from skpsdd.logic import backend
from skpsdd.logic.backend import MAX_NODES, TooLarge
from skpsdd.logic.diagram import Diagram
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.ordering import candidate_orders, matrix_lines

MAX_SECONDS = 45
MAX_VARIABLES = 15_000  # cudd takes 7 kB for each, out of the memory that it is allowed.
_SECONDS_TO_EXPLAIN = 2
_MAX_ORDERS = 3
_MAX_PERMUTATION = 15
_WAYS_OUT = "Drop or loosen a rule, or model fewer columns together."


def compile_rules(
    rules: Sequence[Node], n_variables: int, order: np.ndarray | None = None
) -> Diagram:
    """The diagram whose roots are the conjunction of the resolved `rules` and then each of them.

    Without an `order`, the most promising ones are tried until one fits.
    """
    for node in (node for rule in rules for node in rule.walk() if node.op == "permutation"):
        m = math.isqrt(len(set(node.args)))
        if m > _MAX_PERMUTATION:
            raise TooLarge(
                f"A {m}x{m} permutation needs a BDD past the node limit of {MAX_NODES:,} in any "
                f"order; {_MAX_PERMUTATION}x{_MAX_PERMUTATION} is the largest that fits. "
                "Rank fewer items, or model only the first few places."
            )
    used = _variables(rules)
    if len(used) > MAX_VARIABLES:
        raise TooLarge(
            f"The formula names {len(used):,} columns, which is past the limit of "
            f"{MAX_VARIABLES:,}. {_WAYS_OUT}"
        )
    orders = [order] if order is not None else _orders(rules, n_variables)
    deadline = time.thread_time() + MAX_SECONDS
    for candidate in orders:
        if diagram := _attempt(_Compiler.diagram, rules, candidate, used, deadline):
            return diagram
        if time.thread_time() > deadline:
            raise TooLarge(
                f"The formula's BDD is too large: it was not compiled in {MAX_SECONDS} s under "
                f"the node limit of {MAX_NODES:,}. {_WAYS_OUT}"
            )
    raise TooLarge(
        f"The formula's BDD is too large: it passes the node limit of {MAX_NODES:,} in every "
        f"variable order tried. {_WAYS_OUT}"
    )


def contradiction(diagram: Diagram) -> list[int]:
    """The numbers of a few rules that no row can obey together; none if that is hard to find."""
    used, deadline = set(diagram.support().tolist()), time.thread_time() + _SECONDS_TO_EXPLAIN
    return _attempt(_Compiler.contradiction, diagram, diagram.order, used, deadline) or []


def _attempt(job: Callable, subject: Any, order: np.ndarray, used: set[int], end: float) -> Any:
    """What `job` makes of `subject` in a new compiler, or None if that passes a limit."""
    try:
        with backend.room_to_recurse(len(order)):
            return job(_Compiler(order, used, end), subject)
    except (ValueError, RuntimeError) as error:
        if not isinstance(error, TooLarge) and not backend.is_exhausted(error):
            raise
        # Frames of a kept traceback would let nodes outlive their manager.
        error.__traceback__ = None
    return None


def _variables(rules: Sequence[Node]) -> set[int]:
    used = set()
    for node in (node for rule in rules for node in rule.walk()):
        if node.op == "variable":
            used.add(node.value)
        elif node.op == "diagram":
            used.update(node.value.support().tolist())
    return used


def _orders(rules: Sequence[Node], n_variables: int) -> list[np.ndarray]:
    """The order of the largest BDD among the rules, if any, is known to suit that one."""
    orders = candidate_orders(rules, n_variables)[:_MAX_ORDERS]
    diagrams = [rule.value for rule in rules if rule.op == "diagram"]
    return [max(diagrams, key=lambda diagram: diagram.root).order, *orders] if diagrams else orders


class _Compiler:
    """A dd manager with one variable order, which knows only the `used` variables."""

    def __init__(self, order: np.ndarray, used: set[int], deadline: float) -> None:
        self.order, self.deadline = order, deadline
        self.levels = {f"v{v}": level for level, v in enumerate(order.tolist()) if v in used}
        self.manager = backend.new_manager(list(self.levels))
        self.variables = [v in used and self.manager.var(f"v{v}") for v in range(len(order))]
        self.gates: list[Any] = []

    def diagram(self, rules: Sequence[Node]) -> Diagram:
        functions = [self.compile(rule) for rule in rules]
        return backend.freeze([self.join("and", functions), *functions], self.levels, self.order)

    def contradiction(self, diagram: Diagram) -> list[int]:
        """Add rules in turn to those found so far: the one that leaves nothing is needed too."""
        functions = backend.thaw(diagram, self.manager, self.variables, len(diagram.roots))[1:]
        found: list[int] = []
        while (both := self.join("and", [functions[i] for i in found])) != self.manager.false:
            number = 0
            while (both := self.join("and", [both, functions[number]])) != self.manager.false:
                number += 1
            found.append(number)
        return sorted(found)

    def compile(self, node: Node) -> Any:
        if node.op == "variable":
            return self.variables[node.value]
        if node.op == "constant":
            return self.manager.true if node.value else self.manager.false
        if node.op == "diagram":
            return backend.thaw(node.value, self.manager, self.variables)[0]
        if node.op == "gate":
            return self.gates[node.value]
        if node.op == "gates":  # A DAG: each arg may use earlier ones through gate nodes.
            for gate in node.args:
                self.gates.append(self.compile(gate))
            return self.gates[-1]
        args = [self.compile(arg) for arg in node.args]
        if node.op == "not":
            return ~args[0]
        if node.op == "linear":
            return self.at_most(args, *node.value)
        if node.op == "permutation":
            return self.permutation(args)
        return self.join(node.op, args)

    def top(self, function: Any) -> int:
        return min(function.level, len(self.order))

    def join(self, op: str, functions: list[Any]) -> Any:
        """Combine from the deepest level up, so that a step touches only the top of the result."""

        def apply(left: Any, right: Any) -> Any:
            start = time.perf_counter()
            result = self.manager.apply(op, left, right)
            # Counting nodes costs as much as a large step, and far more than a small one.
            self.check(len(result) if time.perf_counter() - start > 0.05 else 0)
            return result

        deepest_first = sorted(functions, key=self.top, reverse=True)
        buckets = (reduce(apply, bucket) for _, bucket in groupby(deepest_first, self.top))
        return reduce(apply, buckets) if functions else self.manager.true

    def check(self, n_nodes: int) -> None:
        if n_nodes > MAX_NODES or time.thread_time() > self.deadline:
            raise TooLarge
        if n_nodes:
            backend.collect_garbage(self.manager)

    def permutation(self, cells: list[Any]) -> Any:
        """The lines that run along the order go first: then no step outgrows the result much."""
        lines = [
            self.at_most(line, [1] * len(line), 1) & self.join("or", line)
            for line in matrix_lines(cells)
        ]
        m = len(lines) // 2
        across, along = sorted([lines[:m], lines[m:]], key=lambda half: max(map(self.top, half)))
        result = self.join("and", along)
        for line in across:
            result = self.join("and", [result, line])
        return result

    def at_most(self, terms: list[Any], coefficients: Sequence[int], bound: int) -> Any:
        """``sum(coefficient * term) <= bound``, by the intervals of Abío et al. (2012).

        Each node stands for a whole interval of bounds, so the work follows the size of the
        BDD however large the coefficients are.
        """
        bound -= sum(c for c in coefficients if c < 0)
        pairs = [(t if c > 0 else ~t, abs(c)) for t, c in zip(terms, coefficients, strict=True)]
        pairs.sort(key=lambda pair: self.top(pair[0]))
        rest = list(accumulate((c for _, c in reversed(pairs)), initial=0))[::-1]
        far = rest[0] + abs(bound) + 1
        known = [[(-far, -1, self.manager.false), (r, 2 * far, self.manager.true)] for r in rest]

        def find(index: int, bound: int) -> tuple | None:
            intervals = known[index]
            found = intervals[bisect.bisect(intervals, bound, key=lambda item: item[0]) - 1]
            return found if bound <= found[1] else None

        stack, n_nodes = [(0, bound)], 0
        while (result := find(0, bound)) is None:
            index, room = stack[-1]
            term, c = pairs[index]
            low, high = find(index + 1, room), find(index + 1, room - c)
            if low is None or high is None:
                stack.append((index + 1, room if low is None else room - c))
                continue
            function = self.manager.ite(term, high[2], low[2])
            interval = max(low[0], high[0] + c), min(low[1], high[1] + c), function
            bisect.insort(known[index], interval, key=lambda item: item[0])
            stack.pop()
            n_nodes += 1
            if n_nodes % 1024 == 0:
                self.check(n_nodes)
        return result[2]
