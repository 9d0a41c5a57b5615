"""The places where a formula changes its form, and the parameters that move them.

The loss has a jump or a kink wherever such a place crosses a row, so those crossings are where a
search has to look.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.core.algebra import difference, margin
from skpsdd.wmi.core.evaluation import Block, Pass, Undefined
from skpsdd.wmi.core.language import INEQUALITIES
from skpsdd.wmi.core.plan import Plan
from skpsdd.wmi.gradients.objective import Objective, thinned

# A noisy comparison with more parameters than this is a linear predictor, and has no threshold.
_MAX_SHARING = 4
# A root is bracketed between two of these, and then halved to the precision of a float.
_POWERS = 10.0 ** np.arange(-16, 17)
_BRACKETS = np.concatenate([-_POWERS[::-1], [0], _POWERS])
_N_BISECTIONS = 52
# Jumps are looked for on this many rows; each is crossed by this share of the roots' range.
_N_CROSSINGS, _NUDGE = 64, 1e-7
# A comparison that noise of this many standard deviations cannot change is as good as constant.
_EXTREME = 5.0


class Switch(NamedTuple):
    """A place in a formula that depends on columns and parameters; there, `gap` is 0.

    A step is an inequality, and a kink is in min, max or abs. A centre is a sum within exp, as
    in a sigmoid or a bell.
    """

    kind: Literal["step", "kink", "centre"]
    node: Node
    gap: Node
    parameters: list[int]
    noisy: bool


class Thresholds:
    """The switches that the free parameters of `objective` move.

    Attributes
    ----------
    switches : list of Switch
    by_parameter : dict
        The switches of each parameter that is worth searching as a threshold.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective, query = objective, objective.plan.query
        self._plan = Plan(query, [])
        self._medians = np.r_[1.0, np.full(len(self._plan.drawn), 0.5)][:, None]
        self._numbers = {name: i for i, name in enumerate(query.scope.parameters)}
        self._jumps = np.zeros(len(self._numbers), np.bool_)
        self.switches: list[Switch] = []
        self.by_parameter: dict[int, list[Switch]] = {}
        for kind, node, gap in dict.fromkeys(p for root in query.roots for p in _places(root)):
            names = query.scope.ancestors(gap)
            moving = self._free(names)
            if moving and names & objective.columns.keys():
                noisy = bool(names & query.scope.variables.keys())
                self.switches.append(Switch(kind, node, gap, moving, noisy))
        for switch in self.switches:
            is_smooth = switch.noisy or switch.kind == "centre"
            if not (is_smooth and len(switch.parameters) > _MAX_SHARING):
                for index in switch.parameters:
                    self.by_parameter.setdefault(index, []).append(switch)

    def _free(self, names: set[str]) -> list[int]:
        indices = (self._numbers[name] for name in names & self._numbers.keys())
        return sorted(index for index in indices if self.objective.free[index])

    def is_sharp(self, index: int) -> bool:
        """Whether the loss has a jump or a kink at each crossing of a parameter."""
        switches = self.by_parameter.get(index, [])
        return any(switch.kind != "centre" and not switch.noisy for switch in switches)

    def crossings(self, index: int, theta: np.ndarray) -> np.ndarray:
        """The sorted values of one parameter at which a switch meets a row, noise aside."""
        rows = self.objective.rows
        roots = [self._roots(s, index, theta, rows) for s in self.by_parameter.get(index, [])]
        values = np.concatenate([[], *roots])
        return np.unique(values[np.isfinite(values)])

    def _gaps(self, gap: Node, index: int, value: Any, theta: np.ndarray, rows: Any) -> np.ndarray:
        """`gap` by row, with one parameter at `value` and each variable at its median."""
        values = list(theta)
        values[index] = np.reshape(value, (-1, 1))
        try:
            run = Pass(self._plan, values, Block(self.objective.columns, rows, self._medians))
        except Undefined:
            return np.full(len(rows), np.nan)
        gaps = run.value(gap) + np.zeros((len(rows), 1))
        for _, undefined in run.undefined:
            gaps = np.where(undefined, np.nan, gaps)
        return gaps.mean(axis=1)

    def _roots(self, switch: Switch, index: int, theta: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each row, the parameter's value at which the gap is 0, or NaN."""
        gap, value = switch.gap, theta[index]
        here = self._gaps(gap, index, value, theta, rows)
        if np.isfinite(here).all():
            # Nearly every gap is linear in its threshold, and then a secant is exact.
            step = max(abs(value), np.abs(here).mean()) or 1.0
            slopes = (self._gaps(gap, index, value + step, theta, rows) - here) / step
            if not slopes.any():  # As for the scale of a symmetric noise.
                return np.full(len(rows), np.nan)
            roots = np.where(slopes == 0, value, value - here / slopes)
            misses = np.where(slopes == 0, 0, self._gaps(gap, index, roots, theta, rows))
            if (np.abs(misses) <= 1e-10 * np.abs(slopes) * (step + np.abs(roots))).all():
                return np.where(slopes == 0, np.nan, roots - misses / slopes)
        return self._bisect(gap, index, theta, rows)

    def _bisect(self, gap: Node, index: int, theta: np.ndarray, rows: np.ndarray) -> np.ndarray:
        ends = np.unique(np.clip(_BRACKETS, self.objective.low[index], self.objective.high[index]))
        low, high, low_sign = np.full((3, len(rows)), np.nan)
        previous = np.full(len(rows), np.nan)
        for lower, upper in pairwise([np.nan, *ends]):
            sign = np.sign(self._gaps(gap, index, upper, theta, rows))
            # Of several roots the last is kept, which is the positive one of a square.
            found = (sign * previous <= 0) & (sign != previous)
            low[found], high[found], low_sign[found] = lower, upper, previous[found]
            previous = sign
        roots, found = np.full(len(rows), np.nan), np.isfinite(low)
        if found.any():
            low, high, low_sign, rows = low[found], high[found], low_sign[found], rows[found]
            for _ in range(_N_BISECTIONS):
                middle = (low + high) / 2
                is_low = np.sign(self._gaps(gap, index, middle, theta, rows)) == low_sign
                low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
            roots[found] = high
        return roots

    def jumps(self, theta: np.ndarray) -> np.ndarray:
        """The parameters that move a hard step in the prediction, which no derivative sees."""
        # A step of height 0 may grow later, but one that was seen to jump is not tested again.
        plan, jumps = self.objective.plan, self._jumps
        steps = {switch.node: switch for switch in self.switches if switch.kind == "step"}
        for group, _, atom in plan.cuts:
            if group.kind == "measured":
                moving = self._free(plan.scope.ancestors(atom))
                if not jumps[moving].all():
                    jumps[moving] |= atom not in steps or not self._is_joined(steps[atom], theta)
        return jumps.copy()

    def _is_joined(self, switch: Switch, theta: np.ndarray) -> bool:
        """Whether the two sides of a step meet, as in ``where(x > c, b * (x - c), 0)``."""
        objective, index = self.objective, switch.parameters[0]
        if switch.noisy:
            return False
        rows = objective.rows[thinned(len(objective.rows), _N_CROSSINGS)]
        roots = self._roots(switch, index, theta, rows)
        rows, roots = rows[np.isfinite(roots)], roots[np.isfinite(roots)]
        if not len(rows):
            return False
        nudge = max(_NUDGE * np.ptp(roots), 16 * np.spacing(np.abs(roots).max()))

        def change(width: float) -> float:
            sides = []
            for value in (roots - width, roots + width):
                values = [*theta[:index], value[:, None], *theta[index + 1 :]]
                sides.append(objective.errors(values, objective.block(rows)))
            return np.abs(sides[1] - sides[0]).sum()

        # Across a kink the change grows with the width, and across a jump it does not.
        with suppress(Undefined):
            return change(nudge) < 0.1 * change(100 * nudge)
        return False

    def constant(self, theta: np.ndarray) -> list[Switch]:
        """The steps and kinks that have every row on one side, whatever the noise does."""
        switches = [switch for switch in self.switches if switch.kind != "centre"]
        signs = np.random.default_rng(0).choice([-1, 1], (len(self._plan.drawn), 8))
        extremes = special.ndtr(_EXTREME * np.hstack([signs, -signs]))
        draws = np.vstack([np.ones(16), extremes]) if self._plan.drawn else self._medians
        for part in self._plan.row_blocks(draws, len(self.objective.rows)):
            block = Block(self.objective.columns, self.objective.rows[part], draws)
            try:
                run = Pass(self._plan, theta, block)
            except Undefined:  # Noise that extreme makes some distribution invalid.
                return []
            sides = [_sides(switch, run.value(switch.gap)) for switch in switches]
            if part.start == 0:
                seen = sides
            seen = [before | now for before, now in zip(seen, sides, strict=True)]
            # Most switches show both sides at once, and need no more rows.
            switches = [s for s, both in zip(switches, seen, strict=True) if len(both) < 2]
            seen = [both for both in seen if len(both) < 2]
            if not switches:
                break
        return switches


def _sides(switch: Switch, gaps: np.ndarray) -> set[float]:
    """The sides of a switch on which some of `gaps` lie. A row at a kink is on neither."""
    sides = set(np.unique(np.sign(gaps)).tolist())
    if switch.kind == "step" and 0 in sides:
        sides.add(1 if "=" in switch.node.op else -1)
    return sides - {0}


def _places(root: Node) -> Iterator[tuple[Any, Node, Node]]:
    """The kind, the node and the gap of each switch, whatever it depends on."""
    for node in root.walk():
        function = node.value if node.op == "call" else None
        if node.op in INEQUALITIES:
            yield "step", node, margin(node)
        elif function in ("min", "max"):
            for left, right in pairwise(node.args):
                yield "kink", node, difference(left, right)
        elif function == "abs":
            yield "kink", node, node.args[0]
        elif function == "exp":
            yield from (("centre", part, part) for part in node.walk() if part.op == "add")
