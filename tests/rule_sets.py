"""Seeded lists of rules that branch, with their truth worked out without the package."""

import functools

import numpy as np

from skpsdd import Constraint

from oracle import all_rows

N = 12
ROWS = all_rows(N)


def _rule(columns, rng):
    signs = rng.integers(2, size=len(columns))
    texts = [f"{'' if sign else '~'}x{column}" for column, sign in zip(columns, signs, strict=True)]
    bits, listed = ROWS[:, columns] == signs, ", ".join(texts)
    total, weights = bits.sum(axis=1), rng.integers(-3, 4, len(columns))
    weighted = " + ".join(f"{w} * ({text})" for w, text in zip(weights, texts, strict=True))
    kinds = [
        *[(" | ".join(texts), total > 0)] * 4,
        (f"{texts[0]} -> {' & '.join(texts[1:])}", ~bits[:, 0] | bits[:, 1:].all(axis=1)),
        (" ^ ".join(texts), total % 2 == 1),
        (f"exactly(1, {listed})", total == 1),
        (f"~atleast(2, {listed})", total < 2),
        (f"atmost(2, {listed})", total <= 2),
        (f"{texts[0]} <-> ({' | '.join(texts[1:])})", bits[:, 0] == bits[:, 1:].any(axis=1)),
        (f"{weighted} + 4 * x{columns[0]} <= 2", bits @ weights + 4 * ROWS[:, columns[0]] <= 2),
    ]
    return kinds[rng.integers(len(kinds))]


@functools.cache
def branching(seed):
    """A constraint whose rules lie along a hidden tree, and each rule's truth on `ROWS`."""
    rng = np.random.default_rng(seed)
    columns, paths, rules = rng.permutation(N), [[]], []
    for column in columns[: rng.integers(N - 2, N + 1)]:
        above = paths[rng.integers(len(paths) > 1, len(paths))]
        paths.append([*above, column])
        for _ in range(rng.choice([1, 1, 1, 2]) if above else 0):
            rules.append(_rule(paths[-1][-rng.integers(2, 6) :], rng))
    if seed % 10:  # Most sets are made to allow at least the row that breaks the fewest rules.
        best = np.sum([truth for _, truth in rules], axis=0).argmax()
        rules = [(text, truth) for text, truth in rules if truth[best]]
    texts, truths = zip(*rules, strict=True)
    return Constraint.from_formula(texts, N), np.transpose(truths)
