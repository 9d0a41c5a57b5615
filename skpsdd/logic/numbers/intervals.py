"""Interval arithmetic for ties that are not linear: HC4 of Benhamou and others (1999).

A pass up an expression bounds each part by its arguments, and a pass down bounds each argument by
its part and the other arguments. An interval is a pair of arrays. NaN is no bound.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from skpsdd.data.typed.cells import zone_of
from skpsdd.data.typed.clocks import CYCLES, new_year, to_wall
from skpsdd.logic.language.syntax import Node
from skpsdd.logic.numbers.expressions import FUNCTIONS, columns_of, evaluate, round_half

_Interval = tuple[Any, Any]
_ANY: _Interval = (-np.inf, np.inf)
# The errors of a bound: in steps of a rounding, and as a share of a root and of a sum.
_OF_A_STEP = 1e-6
_OF_A_ROOT = 1e-9
_OF_A_SUM = 1e-14


def column_bounds(
    expression: Node, target: _Interval, low: np.ndarray, high: np.ndarray
) -> list[tuple[int, _Interval]]:
    """Bounds on columns that follow if `expression` lies in `target`, and they in (low, high)."""
    spans: dict[Node, _Interval] = {}
    with np.errstate(all="ignore"):
        _up(expression, low, high, spans)
        return list(_down(expression, target, spans))


def _up(node: Node, low: np.ndarray, high: np.ndarray, spans: dict[Node, _Interval]) -> _Interval:
    """The interval of `node`, which is also noted in `spans`, as are those of its parts."""
    args = [_up(arg, low, high, spans) for arg in node.args]
    if node.op == "column":
        span: _Interval = low[:, node.value], high[:, node.value]
    elif node.op == "number":
        span = (np.float64(node.value),) * 2
    elif node.op == "add":
        span = _sum(args)
    elif node.op == "neg":
        span = -args[0][1], -args[0][0]
    elif node.op == "mul":
        span = reduce(_product, args)
    elif node.op == "inv":
        span = _inverse(args[0])
    elif node.op == "pow":
        span = _power(args[0], _constant(node.args[1]))
    elif node.op == "wall" or node.value in (*CYCLES, "%"):
        span = _periodic(node, args)
    else:
        span = _call(node, args)
    spans[node] = np.fmax(span[0], -np.inf), np.fmin(span[1], np.inf)
    return spans[node]


def _down(
    node: Node, target: _Interval, spans: dict[Node, _Interval]
) -> Iterator[tuple[int, _Interval]]:
    """The columns in `node`, each with the interval that it needs for `node` to be in `target`."""
    if node.op == "column":
        yield node.value, target
    args = [spans[arg] for arg in node.args]
    for place, arg in enumerate(node.args):
        if columns_of(arg):
            others = args[:place] + args[place + 1 :]
            yield from _down(arg, _undo(node, place, target, args[place], others), spans)


def _undo(
    node: Node, place: int, target: _Interval, span: _Interval, others: list[_Interval]
) -> _Interval:
    """Where an argument must lie, which now has the interval `span`."""
    low, high = target
    name = node.value if node.op == "call" else node.op
    if name == "add":
        rest = _sum(others)
        return low - rest[1], high - rest[0]
    if name == "neg":
        return -high, -low
    if name == "mul":
        return _product(target, _inverse(reduce(_product, others)))
    if name == "inv":
        return _inverse((np.fmax(low, _inverse(span)[0]), np.fmin(high, _inverse(span)[1])))
    if name == "abs":
        return _either_sign(target, span)
    if name in ("max", "min"):
        least, most = (reduce(FUNCTIONS[name], [x[end] for x in others]) for end in (0, 1))
        if name == "max":  # It must reach the target itself where no other argument can.
            return np.where(most < low, low, -np.inf), high
        return low, np.where(least > high, high, np.inf)
    if name == "exp":
        return np.log(np.fmax(low, 0)), np.log(np.fmax(high, 0))
    if name == "log":
        return np.exp(low), np.exp(high)
    if name == "sqrt":
        return np.fmax(low, 0) ** 2, np.fmax(high, 0) ** 2
    if name == "pow":
        return _root(target, _constant(node.args[1]), span) if place == 0 else _ANY
    if place > 0 or name in (*CYCLES, "%"):
        return _ANY
    if name == "wall":
        return low - 1, high + 1
    if name == "year":
        return new_year(np.ceil(low - _OF_A_STEP)), new_year(np.floor(high + _OF_A_STEP) + 1)
    unit = 10.0 ** -_constant(node.args[1]) if len(node.args) > 1 else 1.0
    below, above = {"round": (0.5, 0.5), "floor": (0, 1), "ceil": (1, 0)}[name]
    first, last = np.ceil(low / unit - _OF_A_STEP), np.floor(high / unit + _OF_A_STEP)
    return (first - below) * unit, (last + above) * unit


def _constant(node: Node) -> float:
    """The value of an expression without columns, and else NaN."""
    return np.nan if columns_of(node) else float(evaluate(node, np.zeros((1, 0)))[0])


def _sum(terms: list[_Interval]) -> _Interval:
    return sum(term[0] for term in terms), sum(term[1] for term in terms)


def _product(a: _Interval, b: _Interval) -> _Interval:
    # 0 times infinity may be anything, since infinity is how division by 0 is written.
    corners = np.broadcast_arrays(*(x * y for x in a for y in b))
    return np.fmax(np.min(corners, axis=0), -np.inf), np.fmin(np.max(corners, axis=0), np.inf)


def _inverse(span: _Interval) -> _Interval:
    low, high = np.asarray(span[0], np.float64), np.asarray(span[1], np.float64)
    crosses = ((low < 0) & (high > 0)) | ((low == 0) & (high == 0))
    return np.where(crosses | (high == 0), -np.inf, 1 / high), np.where(
        crosses | (low == 0), np.inf, 1 / low
    )


def _size(span: _Interval) -> _Interval:
    """The interval of the absolute value."""
    low, high = span
    return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)


def _either_sign(size: _Interval, span: _Interval) -> _Interval:
    """The part of `span` whose absolute value is in `size`."""
    least, most = np.fmax(size[0], 0), size[1]
    is_positive, is_negative = (end * (1 + _OF_A_ROOT) < least for end in (-span[0], span[1]))
    return np.where(is_positive, least, -most), np.where(is_negative & ~is_positive, -least, most)


def _power(base: _Interval, exponent: float) -> _Interval:
    if not exponent or np.isnan(exponent):
        return _ANY
    if exponent < 0:
        return _inverse(_power(base, -exponent))
    if exponent % 2 != 1:
        base = _size(base) if exponent % 2 == 0 else (np.fmax(base[0], 0), np.fmax(base[1], 0))
    return base[0] ** exponent, base[1] ** exponent


def _root(target: _Interval, exponent: float, base: _Interval) -> _Interval:
    """The part of `base` whose power is in `target`."""
    if not exponent or np.isnan(exponent):
        return _ANY
    if exponent < 0:
        return _root(_inverse(target), -exponent, base)
    low, high = (np.sign(end) * np.abs(end) ** (1 / exponent) for end in target)
    if exponent % 2 == 0:
        return _either_sign((low, high), base)
    return (low if exponent % 2 == 1 else np.fmax(low, 0)), high


def _periodic(node: Node, args: list[_Interval]) -> _Interval:
    """The interval of what does not rise with its argument: a point, or all that it can be."""
    if node.op == "wall":
        span: _Interval = args[0][0] - 1, args[0][1] + 1
        value = to_wall(np.asarray(args[0][0]), zone_of(node.value))
    else:
        is_remainder = node.value == "%"
        span = (
            (np.fmin(args[1][0], 0), np.fmax(args[1][1], 0))
            if is_remainder
            else CYCLES[node.value][:2]
        )
        value = FUNCTIONS[node.value](*(arg[0] for arg in args))
    is_point = reduce(np.logical_and, (low == high for low, high in args))
    return np.where(is_point, value, span[0]), np.where(is_point, value, span[1])


def _call(node: Node, args: list[_Interval]) -> _Interval:
    """The interval of a function. All but abs rise with each argument."""
    if node.value == "abs":
        return _size(args[0])
    if node.value == "round":
        decimals = [_constant(arg) for arg in node.args[1:]]
        return round_half(-1, args[0][0], *decimals), round_half(1, args[0][1], *decimals)
    if node.value in ("log", "sqrt"):
        args = [(np.fmax(args[0][0], 0), np.fmax(args[0][1], 0))]
    if node.value in ("floor", "ceil"):  # A bound may be off by a rounding error.
        args = [
            (
                args[0][0] - _OF_A_SUM * np.abs(args[0][0]),
                args[0][1] + _OF_A_SUM * np.abs(args[0][1]),
            )
        ]
    function = FUNCTIONS[node.value]
    return function(*(arg[0] for arg in args)), function(*(arg[1] for arg in args))
