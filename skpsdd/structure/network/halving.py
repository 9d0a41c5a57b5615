"""A distribution over bins as nested halves: for telling distributions apart, and smoothing them.

The bins stand in a `line`: in their own order, or by probability if they have none. The line is
cut at its median, and so is each half, down to single bins.
"""

import math

import numpy as np

from skpsdd.base.arrays import empty, zeros
from skpsdd.base.jit import helper, kernel
from skpsdd.base.numbering import sort_descending

# A leaf may divide a span between its halves as its parent does, or differ. These are the odds
# that it differs, by depth, and the prior strengths that are averaged if it does. Higher odds
# follow sharp dependences faster, and noise too.
_ODDS = (2.0, 1.0, 0.5, 0.25)
_STRENGTHS = (1.0, 4.0, 16.0)
_STIFFNESS = 15.0  # The rows that the prior counts as, when it is shifted and narrowed as a whole.
_N_NEWTON_STEPS = 5
_LEAST = 1e-12  # Keeps logarithms finite, however often a bin is shrunk.


@helper
def _line(mass: np.ndarray, ordered: bool) -> np.ndarray:
    line = zeros(len(mass), np.int64)
    for b in range(len(mass)):
        line[b] = b
    sort_descending(line, 0 if ordered else len(line), mass)
    return line


@helper
def _running(values: np.ndarray, line: np.ndarray, extra: float) -> np.ndarray:
    total = zeros(len(line) + 1, np.float64)
    for place in range(len(line)):
        total[place + 1] = total[place] + values[line[place]] + extra
    return total


@helper
def _spans(running: np.ndarray, last_apart: bool) -> np.ndarray:
    """The (first, middle, end, depth) of each span that is halved, parents first.

    With `last_apart` the last bin is cut off before any median is looked for, at depth -1.
    """
    n = len(running) - 1
    spans = zeros((n, 4), np.int64)
    spans[0, 2] = n
    spans[0, 3] = -1 if last_apart else 0
    n_spans = 1
    for i in range(n - 1):
        first = spans[i, 0]
        end = spans[i, 2]
        depth = spans[i, 3]
        median = (running[first] + running[end]) / 2
        middle = end - 1 if depth < 0 else first + 1
        while middle < end - 1 and running[middle + 1] - median < median - running[middle]:
            middle += 1
        spans[i, 1] = middle
        for low, high in ((first, middle), (middle, end)):
            if high - low > 1:
                spans[n_spans, 0] = low
                spans[n_spans, 2] = high
                spans[n_spans, 3] = depth + 1
                n_spans += 1
    return spans


@kernel
def coarse_groups(counts: np.ndarray, ordered: bool, has_empty: bool, depth: int) -> np.ndarray:
    """The group of each bin after `depth` halvings. Every group has some of the `counts`."""
    line = _line(counts, ordered)
    spans = _spans(_running(counts, line, 1e-9), ordered and has_empty)
    seen = _running(counts, line, 0.0)
    opens = zeros(len(line), np.int64)
    for i in range(len(line) - 1):
        if spans[i, 3] < depth and seen[spans[i, 0]] < seen[spans[i, 1]] < seen[spans[i, 2]]:
            opens[spans[i, 1]] = 1
    groups = zeros(len(line), np.int64)
    group = 0
    for place in range(len(line)):
        group += opens[place]
        groups[line[place]] = group
    return groups


@helper
def shrink(counts: np.ndarray, prior: np.ndarray, ordered: bool, has_empty: bool) -> np.ndarray:
    """The posterior mean given `counts`, under a Pólya tree that is centred on `prior`.

    A few rows can move the coarse halves while the fine ones keep the shape of the prior.
    """
    if ordered:
        prior = _shifted(counts, prior, len(prior) - has_empty)
    line = _line(prior, ordered)
    expected = _running(prior, line, 0.0)
    seen = _running(counts, line, 0.0)
    spans = _spans(expected, ordered and has_empty)
    result = empty(len(line), np.float64)
    for place in range(len(line)):
        result[place] = 1.0
    for i in range(len(line) - 1):
        first = spans[i, 0]
        middle = spans[i, 1]
        end = spans[i, 2]
        p = (expected[middle] - expected[first]) / (expected[end] - expected[first])
        p = min(max(p, _LEAST), 1 - _LEAST)
        left, right = seen[middle] - seen[first], seen[end] - seen[middle]
        share = p
        total = 1.0
        if left + right > 0:
            odds = _ODDS[min(max(spans[i, 3], 0), len(_ODDS) - 1)] / len(_STRENGTHS)
            same = left * math.log(p) + right * math.log1p(-p)
            for strength in _STRENGTHS:
                a, b = strength * p, strength * (1 - p)
                differs = math.lgamma(a + left) + math.lgamma(b + right) + math.lgamma(strength)
                differs -= math.lgamma(a) + math.lgamma(b) + math.lgamma(strength + left + right)
                weight = odds * math.exp(min(differs - same, 300.0))
                share += weight * (left + a) / (left + right + strength)
                total += weight
        for place in range(first, end):
            result[line[place]] *= share / total if place < middle else 1 - share / total
    for place in range(len(line)):
        result[place] = max(result[place], _LEAST)
    return result


@helper
def _shifted(counts: np.ndarray, prior: np.ndarray, n_filled: int) -> np.ndarray:
    """`prior` with its first `n_filled` bins shifted and narrowed towards `counts`.

    They are multiplied by ``exp(a * z + b * z**2)``, where z is the normal score of a bin under
    the prior. That takes two parameters where halving takes one for each span, and stays smooth.
    """
    total = 0.0
    n = 0.0
    below = 0.0
    z = zeros(n_filled, np.float64)
    for i in range(n_filled):
        total = total + prior[i]
        n = n + counts[i]
    first = second = 0.0
    for i in range(n_filled):
        rank = min(max((below + prior[i] / 2) / total, 1e-3), 1 - 1e-3)
        z[i] = 4.91 * (rank**0.14 - (1 - rank) ** 0.14)  # Tukey's stand-in for the normal quantile.
        below += prior[i]
        weight = (counts[i] + _STIFFNESS * prior[i] / total) / (n + _STIFFNESS)
        first, second = first + weight * z[i], second + weight * z[i] * z[i]
    result = empty(len(prior), np.float64)
    a = 0.0
    b = 0.0
    result[-1] = prior[-1]  # That of empty cells, if there is one.
    for step in range(_N_NEWTON_STEPS + 1):
        mass = m1 = m2 = m3 = m4 = 0.0
        for i in range(n_filled):
            square = z[i] * z[i]
            result[i] = p = prior[i] * math.exp(a * z[i] + b * square)
            mass = mass + p
            m1 = m1 + p * z[i]
            m2 = m2 + p * square
            m3 = m3 + p * square * z[i]
            m4 = m4 + p * square * square
        m1 = m1 / mass
        m2 = m2 / mass
        m3 = m3 / mass
        m4 = m4 / mass
        if step == _N_NEWTON_STEPS:
            for i in range(n_filled):
                result[i] = max(result[i] * total / mass, _LEAST)
            break
        # The ridge and the cap on a step keep it in hand where few bins have any mass.
        v11 = m2 - m1 * m1 + 0.01
        v12 = m3 - m1 * m2
        v22 = m4 - m2 * m2 + 0.01
        da = (v22 * (first - m1) - v12 * (second - m2)) / (v11 * v22 - v12 * v12)
        db = (v11 * (second - m2) - v12 * (first - m1)) / (v11 * v22 - v12 * v12)
        length = max(1.0, abs(da), 2 * abs(db))
        a, b = a + da / length, b + db / length
    return result
