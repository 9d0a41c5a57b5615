"""A distribution over bins as nested halves: for telling distributions apart, and smoothing them.

The bins stand in a `line`: in their own order, or by probability if they have none. The line is
cut at its median, and so is each half, down to single bins.
"""

import math

import numpy as np

from skpsdd.base.jit import kernel

# A leaf may divide a span between its halves as its parent does, or differ. These are the odds
# that it differs, by depth, and the prior strengths that are averaged if it does. Higher odds
# follow sharp dependences faster, and noise too.
_ODDS = (2.0, 1.0, 0.5, 0.25)
_STRENGTHS = (1.0, 4.0, 16.0)
_LEAST = 1e-12  # Keeps logarithms finite, however often a bin is shrunk.


def line_of(mass: np.ndarray, ordered: bool) -> np.ndarray:
    return np.arange(len(mass)) if ordered else np.argsort(-mass, kind="stable")


@kernel
def _running(values: np.ndarray, line: np.ndarray, extra: float) -> np.ndarray:
    total = np.zeros(len(line) + 1)
    for place in range(len(line)):
        total[place + 1] = total[place] + values[line[place]] + extra
    return total


@kernel
def _spans(running: np.ndarray, last_apart: bool) -> np.ndarray:
    """The (first, middle, end, depth) of each span that is halved, parents first.

    With `last_apart` the last bin is cut off before any median is looked for, at depth -1.
    """
    n = len(running) - 1
    spans = np.zeros((n, 4), np.int64)
    spans[0, 2], spans[0, 3], n_spans = n, -1 if last_apart else 0, 1
    for i in range(n - 1):
        first, end, depth = spans[i, 0], spans[i, 2], spans[i, 3]
        median = (running[first] + running[end]) / 2
        middle = end - 1 if depth < 0 else first + 1
        while middle < end - 1 and running[middle + 1] - median < median - running[middle]:
            middle += 1
        spans[i, 1] = middle
        for low, high in ((first, middle), (middle, end)):
            if high - low > 1:
                spans[n_spans, 0], spans[n_spans, 2], spans[n_spans, 3] = low, high, depth + 1
                n_spans += 1
    return spans


@kernel
def coarse_groups(counts: np.ndarray, line: np.ndarray, last_apart: bool, depth: int) -> np.ndarray:
    """The group of each bin after `depth` halvings. Every group has some of the `counts`."""
    spans = _spans(_running(counts, line, 1e-9), last_apart)
    seen, opens = _running(counts, line, 0.0), np.zeros(len(line), np.int64)
    for i in range(len(line) - 1):
        if spans[i, 3] < depth and seen[spans[i, 0]] < seen[spans[i, 1]] < seen[spans[i, 2]]:
            opens[spans[i, 1]] = 1
    groups, group = np.zeros(len(line), np.int64), 0
    for place in range(len(line)):
        group += opens[place]
        groups[line[place]] = group
    return groups


@kernel
def shrink(counts: np.ndarray, prior: np.ndarray, line: np.ndarray, last_apart: bool) -> np.ndarray:
    """The posterior mean given `counts`, under a Pólya tree that is centred on `prior`.

    A few rows can move the coarse halves while the fine ones keep the shape of the prior.
    """
    expected, seen = _running(prior, line, 0.0), _running(counts, line, 0.0)
    spans, result = _spans(expected, last_apart), np.ones(len(line))
    for i in range(len(line) - 1):
        first, middle, end = spans[i, 0], spans[i, 1], spans[i, 2]
        p = (expected[middle] - expected[first]) / (expected[end] - expected[first])
        p = min(max(p, _LEAST), 1 - _LEAST)
        left, right = seen[middle] - seen[first], seen[end] - seen[middle]
        share, total = p, 1.0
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
