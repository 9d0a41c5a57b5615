"""Running a plan on a block of rows and draws, in operations that autograd can follow.

Every value is a scalar, or broadcasts to the shape (n_rows, n_draws).
"""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import autograd
import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive
from autograd.numpy.numpy_vjps import unbroadcast_f
from autograd.tracer import getval

from skpsdd.base.wording import composed
from skpsdd.logic.language.names import quote
from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.core.distributions import (
    ARGUMENTS,
    FAMILIES,
    FAR,
    LOGISTIC,
    above,
    below,
    between,
    to_uniforms,
    validity,
)
from skpsdd.wmi.core.language import Rule
from skpsdd.wmi.core.plan import Cut, Group, Plan
from skpsdd.wmi.core.query import Term

_COMPARE = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
_LOGISTIC_SD = np.pi / np.sqrt(3)


class Undefined(ValueError):
    """The model has no value at these parameters. A solver steps back from them."""


class Block(NamedTuple):
    """Some `rows` of the `columns`, or None where there is no table, and their draws.

    A rule of the outputs counts as `outcome` where it holds, and as one minus that elsewhere.
    With `as_scores`, the draws are normal scores, in place of levels between 0 and 1.
    """

    columns: Mapping[str, np.ndarray]
    rows: np.ndarray | None
    draws: np.ndarray
    outcome: Any = 1.0
    as_scores: bool = False


class Relaxation(NamedTuple):
    """A sigmoid's width is `temperature` times the spread of its subject.

    `spreads` gives that by subject if it is measured; atoms on one that it lacks stay hard. For a
    drawn subject it may give it by atom. Otherwise it is the standard deviation over the draws.
    """

    temperature: float
    spreads: Mapping[Node, float]


def evaluate(
    plan: Plan,
    theta: Any,
    block: Block,
    relaxation: Relaxation | None = None,
    sums: list[list[Term]] | None = None,
) -> list:
    """The expectation of each output, or of other `sums` over the same rules, by row.

    Without a `relaxation`, indicators are hard.
    """
    run = Pass(plan, theta, block, relaxation)
    outputs = run.outputs(sums)
    if run.undefined:
        # An undefined value, as in where(x > 0, log(x), 0), is harmless if any other would do.
        first, *others = (
            np.array(Pass(plan, getval(theta), block, None, stand_in).outputs(sums))
            for stand_in in (0.0, 1e9, -1e9)
        )
        same: Any = np.isclose(others, first, rtol=1e-9, atol=0).all(axis=(0, 1))
        run.refuse_undefined(~same[:, None])
    finite: Any = np.isfinite([getval(output) for output in outputs]).all(axis=0)
    if not finite.all():
        raise Undefined(f"The formula overflows{run.place(~finite[:, None])}.")
    return outputs


def differentiate(function: Callable, theta: np.ndarray, *args: Any) -> tuple[Callable, Any]:
    """The map from weights on the function's values to their gradient, and those values."""
    # The added zero stops autograd from warning when no parameter has an effect.
    return autograd.make_vjp(lambda x: function(x, *args) + 0 * anp.sum(x))(theta)


class Pass:
    """The values of all names and expressions on one block; `theta` holds the parameters.

    A parameter is a number, or a column with a value for each row.

    Attributes
    ----------
    arguments : dict
        The values of each variable's arguments.
    weight : ndarray
        The weight of each draw, in each case of the enumerated variables.
    undefined : list
        Each operation that left its domain and gave `stand_in`, with a mask of where.
    distances : list
        How far each cut lies from its subject, in units of the subject's noise or spread.
    """

    def __init__(
        self,
        plan: Plan,
        theta: Any,
        block: Block,
        relaxation: Relaxation | None = None,
        stand_in: float = 0.0,
    ) -> None:
        self.plan, self.block, self.relaxation, self.stand_in = plan, block, relaxation, stand_in
        self.n_rows = 1 if block.rows is None else len(block.rows)
        self.arguments: dict[str, list] = {}
        self.undefined: list[tuple[Node, np.ndarray]] = []
        self.distances: list[Any] = []
        self._chances: dict[Rule, Any] = {}
        self._values = {name: column[block.rows, None] for name, column in block.columns.items()}
        self._values.update({name: theta[i] for i, name in enumerate(plan.scope.parameters)})
        n_cases = 2 ** len(plan.enumerated)
        # The draws are repeated, whole, for each case of the enumerated variables.
        self.weight, *uniforms = np.tile(block.draws, n_cases)[:, None]
        cases = np.arange(n_cases).repeat(block.draws.shape[1])[None]
        self._define_variables(dict(zip(plan.drawn, uniforms, strict=True)), cases)

    def _define_variables(self, draws: dict[str, np.ndarray], cases: np.ndarray) -> None:
        """Bit i of `cases` is the value of the i-th enumerated variable."""
        plan = self.plan
        for name in plan.query.variables:
            distribution = plan.scope.variables[name].distribution
            arguments = self.arguments[name] = self._checked_arguments(name)
            if name in plan.enumerated:
                value = (cases >> plan.enumerated.index(name) & 1).astype(np.float64)
                chance = value * arguments[0] + (1 - value) * (1 - arguments[0])
                self.weight = self.weight * 2 * chance  # The mean over cases halves it again.
            elif name not in draws:
                # A Boolean is its own label. An integrated variable is 0: see `Plan._groups`.
                value = arguments[0] if distribution == "bernoulli" else np.float64(0)
            elif distribution == "bernoulli":
                levels = to_uniforms(draws[name]) if self.block.as_scores else draws[name]
                value = self._toss(arguments[0], levels)
            elif self.block.as_scores:
                value = FAMILIES[distribution].draw_at_scores(arguments, draws[name])
            else:
                value = FAMILIES[distribution].draw(arguments, draws[name])
            self._values[name] = value

    def _toss(self, p: Any, uniforms: np.ndarray) -> Any:
        if self.relaxation is None:
            return 1.0 * (uniforms < getval(p))
        # The Concrete relaxation: compare the log-odds with logistic noise, through a sigmoid.
        log_odds = anp.log(p + 1 / FAR) - anp.log(1 - p + 1 / FAR)
        width = self.relaxation.temperature * _LOGISTIC_SD
        return below((log_odds - LOGISTIC.quantile(uniforms)) / width, LOGISTIC)

    def _checked_arguments(self, name: str) -> list:
        distribution, nodes, source = self.plan.scope.variables[name]
        arguments = [self.value(node) for node in nodes]
        values = dict(zip(ARGUMENTS[distribution], map(getval, arguments), strict=True))
        for argument, written in zip(values, source.args, strict=True):
            valid, demand = validity(argument, values)
            if not np.all(valid):
                wrong = ~np.asarray(valid)
                self.refuse_undefined(wrong)
                found = np.broadcast_to(values[argument], wrong.shape)[wrong][0]
                message = (
                    f"Invalid {distribution} for the variable {quote(name)}: its {argument} must "
                    f"be {demand}, but is {found:g}{self.place(wrong)}."
                )
                raise Undefined(*written.error(message).args)
        return arguments

    def place(self, mask: np.ndarray) -> str:
        """Words for the first row in which `mask` is set, if there is a table."""
        if self.block.rows is None or np.ndim(mask) < 2:
            return ""
        return f" in row {self.block.rows[mask.any(axis=1).argmax()]}"

    def refuse_undefined(self, mask: np.ndarray) -> None:
        """Raise if an operation left its domain where `mask` is set."""
        for node, undefined in self.undefined:
            if (undefined & mask).any():
                message = (
                    f"This has no finite value{self.place(undefined & mask)}. Guard it with "
                    "where(...), or change the parameters' starts or bounds."
                )
                raise Undefined(*node.error(message).args)

    def outputs(self, sums: list[list[Term]] | None = None) -> list:
        """The mean over draws of each output, or of each of `sums`, of shape (n_rows,)."""
        means = []
        for terms in self.plan.query.outputs if sums is None else sums:
            total: Any = np.zeros((1, 1))
            for term in terms:
                total = total + self.term(term)
            means.append(anp.mean(total * self.weight, axis=1) + np.zeros(self.n_rows))
        return means

    def term(self, term: Term) -> Any:
        """The expectation of a term, given the row and the draw."""
        value = self.value(term.number)
        return value if term.rule is None else value * self.chance(term.rule)

    def chance(self, rule: Rule) -> Any:
        """The probability that a rule has the block's outcome, given the row and the draw."""
        if rule not in self._chances:
            self._chances[rule] = self._choose(rule, self.block.outcome, 1 - self.block.outcome)
        return self._chances[rule]

    def by_draw(self, value: Any) -> np.ndarray:
        """For a block without rows: `value` times the weight of each draw, over all cases."""
        weighted = getval(value * self.weight)
        return weighted.reshape(-1, self.block.draws.shape[1]).mean(axis=0)

    def value(self, node: Node) -> Any:
        """The value of a checked expression."""
        if node.op == "number":
            return np.float64(node.value)
        if node.op == "text":
            return np.str_(composed(node.value))
        if node.op == "name":
            return self._values[node.value]
        if node.op == "choice":
            return self._choose(node.value, *map(self.value, node.args[:2]))
        if node.op == "mul":
            return reduce(self._times, node.args[1:], self.value(node.args[0]))
        if node.op == "inv":
            return self._times(np.float64(1), node)
        args = [self.value(arg) for arg in node.args]
        name = node.value if node.op == "call" else node.op
        if name in _PARTIAL:
            return self._partial(node, _PARTIAL[name], *args)
        return _UNARY[name](*args) if name in _UNARY else reduce(_FOLDED[name], args)

    def _times(self, product: Any, factor: Node) -> Any:
        if factor.op == "inv":  # 3 * (1 / 10) is not 3 / 10, which matters in a comparison.
            return self._partial(factor, operator.truediv, product, self.value(factor.args[0]))
        return product * self.value(factor)

    def _partial(self, node: Node, function: Callable, *args: Any) -> Any:
        """Values stay finite, so that a weight of zero removes them and their gradients."""
        result = function(*args)
        defined = np.isfinite(getval(result))
        if defined.all():
            return result
        self.undefined.append((node, ~defined))
        result = function(*(arg * defined + ~defined for arg in args))
        return result * defined + self.stand_in * ~defined

    def _choose(self, rule: Rule, if_true: Any, if_false: Any) -> Any:
        circuit, groups = self.plan.compiled(rule)
        labels: dict[int, tuple] = {}
        masses = {}
        for index, group in enumerate(groups):
            if self._is_smooth(group):
                sides, mass = self._label(group, rule, circuit.slots[index])
                labels.update(zip((cut.atom for cut in group.cuts), sides, strict=True))
                if mass is not None:
                    masses[index] = mass
        ordered = [labels.get(i) or self._hard_label(atom) for i, atom in enumerate(rule.atoms)]
        return circuit.evaluate(ordered, masses, if_true, if_false)

    def _is_smooth(self, group: Group) -> bool:
        if group.kind == "integrated":
            return True
        if self.relaxation is None:
            return False
        return group.kind == "drawn" or group.subject in self.relaxation.spreads

    def _hard_label(self, atom: Node) -> tuple:
        if atom.op != "name":
            truth = _COMPARE[atom.op](*(getval(self.value(side)) for side in atom.args))
            return 1.0 - truth, 1.0 * truth
        value = self._values[atom.value]
        if atom.value in self.block.columns and (other := (value != 0) & (value != 1)).any():
            raise atom.error(
                f"The column {quote(atom.value)} stands for a Boolean, so it must hold 0 and 1, "
                f"but has {value[other][0]:g}{self.place(other)}. Compare it, as in x > 0."
            )
        return 1 - value, value

    def _label(self, group: Group, rule: Rule, slot: int) -> tuple[list[tuple], Any]:
        """The labels of a group's atoms and, if it has several, the masses of its intervals.

        To relax an indicator to a sigmoid is to add logistic noise and integrate it out, so
        both kinds of group are cuts through a distribution.
        """
        atoms = [rule.atoms[cut.atom] for cut in group.cuts]
        thresholds, directions = zip(*map(self.solve, group.cuts, atoms), strict=True)
        if group.kind == "integrated":
            name, unit = group.subject.value, 1.0
            family = FAMILIES[self.plan.scope.variables[name].distribution]
            shapes = family.shapes(self.arguments[name])
            cuts = [family.standardise(self.arguments[name], value) for value in thresholds]
        else:
            assert self.relaxation is not None
            family, shapes, unit = LOGISTIC, [], self.relaxation.temperature
            cuts = self._relaxed_cuts(group, atoms, thresholds, self.relaxation)
        if len(cuts) == 1:
            (z,), (rising,) = cuts, directions
            self.distances.append((z, unit))
            return [_orient(rising, below(z, family, *shapes), above(z, family, *shapes))], None

        # The cuts are stacked, and then sorted, on the axis that the circuit keeps for the group.
        shape = np.broadcast_shapes((1, 1), *map(anp.shape, cuts))
        zeros = np.zeros((1,) * (1 + slot) + shape)
        stacked = anp.concatenate([z + zeros for z in cuts])
        order = np.argsort(getval(stacked), axis=0, kind="stable")
        ranks = np.argsort(order, axis=0)
        z = _permute(stacked, order, ranks)
        self.distances.append((z, unit))
        # Interval i lies above the i lowest cuts.
        intervals = np.arange(len(cuts) + 1).reshape(-1, *[1] * (slot + 2))
        truths = [(intervals > ranks[i]) == rising for i, rising in enumerate(directions)]
        return [(1.0 - truth, 1.0 * truth) for truth in truths], between(z, family, *shapes)

    def _relaxed_cuts(
        self, group: Group, atoms: list[Node], thresholds: tuple, relaxation: Relaxation
    ) -> list:
        """How far each threshold lies above the subject, in widths of its sigmoid."""
        centre = self.value(group.subject)
        if group.kind == "measured":
            spreads = [relaxation.spreads[group.subject]] * len(atoms)
        elif all(atom in relaxation.spreads for atom in atoms):
            spreads = [relaxation.spreads[atom] for atom in atoms]
        else:
            spreads = [_noise(centre, self.weight)] * len(atoms)
        return [
            (threshold - centre) / (relaxation.temperature * spread)
            for threshold, spread in zip(thresholds, spreads, strict=True)
        ]

    def solve(self, cut: Cut, atom: Node) -> tuple[Any, Any]:
        """The subject's value at which an atom flips, and whether it holds above that."""
        slope, rest = self.value(cut.slope), self.value(cut.rest)
        flat, rising = np.equal(getval(slope), 0), np.greater_equal(getval(slope), 0)
        if not flat.any():
            return -rest / slope, rising
        # An atom whose slope is 0 is decided, as it would be by an infinite threshold.
        holds = getval(rest) >= 0 if "=" in atom.op else getval(rest) > 0
        return -rest / (slope + flat) * ~flat + flat * np.where(holds, -FAR, FAR), rising


def _noise(value: Any, weight: Any) -> Any:
    """The standard deviation over draws; where there is none, the indicator is all but hard."""
    share = weight / anp.sum(weight, axis=1, keepdims=True)
    deviation = value - anp.sum(share * value, axis=1, keepdims=True)
    return anp.sqrt(anp.sum(share * deviation * deviation, axis=1, keepdims=True) + 1 / FAR)


def _orient(rising: np.ndarray, lower: Any, upper: Any) -> tuple:
    if rising.all() or not rising.any():
        return (lower, upper) if rising.all() else (upper, lower)
    return rising * lower + ~rising * upper, rising * upper + ~rising * lower


@primitive
def _permute(values: np.ndarray, order: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, order, axis=0)


@primitive
def _power(base: Any, exponent: Any) -> Any:
    """A power whose derivatives are zero where they would be infinite, as for sqrt(0)."""
    return base**exponent


def _finite(derivative: Any) -> Any:
    return np.where(np.isfinite(derivative), derivative, 0)


defvjp(_permute, lambda _, values, order, inverse: lambda g: _permute(g, inverse, order))
defvjp(
    _power,
    lambda _, x, y: unbroadcast_f(x, lambda g: g * _finite(y * x ** (y - 1))),
    lambda result, x, y: unbroadcast_f(y, lambda g: g * _finite(result * np.log(x))),
)

_UNARY: dict[str, Callable] = {"neg": operator.neg, "abs": anp.abs, "sin": anp.sin, "cos": anp.cos}
_FOLDED: dict[str, Callable] = {"add": operator.add, "min": anp.minimum, "max": anp.maximum}
_PARTIAL: dict[str, Callable] = {
    "exp": anp.exp,
    "log": anp.log,
    "pow": _power,
    "sqrt": lambda x: _power(x, 0.5),
}
