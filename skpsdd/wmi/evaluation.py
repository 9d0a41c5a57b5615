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

from skpsdd.logic.language.names import quote
from skpsdd.logic.language.syntax import Node
from skpsdd.wmi.distributions import (
    ARGUMENTS,
    FAMILIES,
    FAR,
    LOGISTIC,
    above,
    below,
    between,
    validity,
)
from skpsdd.wmi.language import Rule
from skpsdd.wmi.plan import Cut, Group, Plan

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
    """

    columns: Mapping[str, np.ndarray]
    rows: np.ndarray | None
    draws: np.ndarray
    outcome: Any = 1.0


class Relaxation(NamedTuple):
    """The sigmoids' width: `temperature` times the subject's noise, or its spread over rows."""

    temperature: float
    spreads: Mapping[Node, float]


def evaluate(plan: Plan, theta: Any, block: Block, relaxation: Relaxation | None = None) -> list:
    """The expectation of each output, by row. Without a `relaxation`, indicators are hard."""
    run = Pass(plan, theta, block, relaxation)
    outputs = run.outputs()
    if run.undefined:
        # An undefined value, as in where(x > 0, log(x), 0), is harmless if any other would do.
        first, *others = (
            np.array(Pass(plan, getval(theta), block, None, stand_in).outputs())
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

    Attributes
    ----------
    arguments : dict
        The values of each variable's arguments.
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
        self._values = {name: column[block.rows, None] for name, column in block.columns.items()}
        self._values.update({name: theta[i] for i, name in enumerate(plan.scope.parameters)})
        n_cases = 2 ** len(plan.enumerated)
        self._weight, *uniforms = np.tile(block.draws, n_cases)[:, None]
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
                self._weight = self._weight * 2 * chance
            elif name not in draws:  # A Boolean is its own label.
                value = arguments[0] if distribution == "bernoulli" else np.float64(0)
            elif distribution == "bernoulli":
                value = self._toss(arguments[0], draws[name])
            else:
                value = FAMILIES[distribution].draw(arguments, draws[name])
            self._values[name] = value

    def _toss(self, p: Any, uniforms: np.ndarray) -> Any:
        if self.relaxation is None:
            return 1.0 * (uniforms < getval(p))
        log_odds = anp.log(p + 1 / FAR) - anp.log(1 - p + 1 / FAR)
        width = self.relaxation.temperature * _LOGISTIC_SD
        return below((log_odds - LOGISTIC.quantile(uniforms)) / width, LOGISTIC)

    def _checked_arguments(self, name: str) -> list:
        distribution, nodes, source = self.plan.scope.variables[name]
        arguments = [self.value(node) for node in nodes]
        valid, demand = validity(distribution, [getval(argument) for argument in arguments])
        if not np.all(valid):
            wrong = ~np.asarray(valid)
            self.refuse_undefined(wrong)
            found = np.broadcast_to(getval(arguments[-1]), wrong.shape)[wrong][0]
            message = (
                f"Invalid {distribution} for the variable {quote(name)}: its "
                f"{ARGUMENTS[distribution][-1]} must be {demand}, but is {found:g}"
            )
            raise Undefined(*source.args[-1].error(f"{message}{self.place(wrong)}.").args)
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

    def outputs(self) -> list:
        """The mean over draws of each output, of shape (n_rows,)."""
        means = []
        for terms in self.plan.query.outputs:
            total: Any = np.zeros((1, 1))
            for number, rule in terms:
                value = self.value(number)
                if rule:
                    outcome = self.block.outcome
                    value = value * self._choose(rule, outcome, 1 - outcome)
                total = total + value
            means.append(anp.mean(total * self._weight, axis=1) + np.zeros(self.n_rows))
        return means

    def value(self, node: Node) -> Any:
        """The value of a checked expression."""
        if node.op == "number":
            return np.float64(node.value)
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
            if group.kind == "integrated" or self.relaxation:
                sides, mass = self._label(group, rule, circuit.slots[index])
                labels.update(zip((cut.atom for cut in group.cuts), sides, strict=True))
                if mass is not None:
                    masses[index] = mass
        ordered = [labels.get(i) or self._hard_label(atom) for i, atom in enumerate(rule.atoms)]
        return circuit.evaluate(ordered, masses, if_true, if_false)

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
        if group.kind == "integrated":
            name, unit = group.subject.value, 1.0
            family = FAMILIES[self.plan.scope.variables[name].distribution]
            arguments = self.arguments[name]
        else:
            assert self.relaxation is not None
            centre, unit = self.value(group.subject), self.relaxation.temperature
            if group.kind == "drawn":
                spread = _noise(centre, self._weight)
            else:
                spread = self.relaxation.spreads[group.subject]
            family, arguments = LOGISTIC, [centre, unit * spread]
        solved = [self._solve(cut, rule.atoms[cut.atom]) for cut in group.cuts]
        if len(solved) == 1:
            ((threshold, rising),) = solved
            z = family.standardise(arguments, threshold)
            self.distances.append((z, unit))
            return [_orient(rising, below(z, family), above(z, family))], None

        shape = np.broadcast_shapes((1, 1), *(anp.shape(threshold) for threshold, _ in solved))
        zeros = np.zeros((1,) * (1 + slot) + shape)
        thresholds = anp.concatenate([threshold + zeros for threshold, _ in solved])
        order = np.argsort(getval(thresholds), axis=0, kind="stable")
        ranks = np.argsort(order, axis=0)
        z = family.standardise(arguments, _permute(thresholds, order, ranks))
        self.distances.append((z, unit))
        intervals = np.arange(len(solved) + 1).reshape(-1, *[1] * (slot + 2))
        truths = [(intervals > ranks[i]) == rising for i, (_, rising) in enumerate(solved)]
        return [(1.0 - truth, 1.0 * truth) for truth in truths], between(z, family)

    def _solve(self, cut: Cut, atom: Node) -> tuple[Any, Any]:
        """The subject's value at which an atom flips, and whether it holds above that."""
        slope, rest = self.value(cut.slope), self.value(cut.rest)
        flat, rising = np.equal(getval(slope), 0), np.greater_equal(getval(slope), 0)
        if not flat.any():
            return -rest / slope, rising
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

_UNARY: dict[str, Callable] = {"neg": operator.neg, "abs": anp.abs}
_FOLDED: dict[str, Callable] = {"add": operator.add, "min": anp.minimum, "max": anp.maximum}
_PARTIAL: dict[str, Callable] = {
    "exp": anp.exp,
    "log": anp.log,
    "pow": _power,
    "sqrt": lambda x: _power(x, 0.5),
}
