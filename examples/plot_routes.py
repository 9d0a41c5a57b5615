"""
Routes
======

A route is a set of streets that forms a path. Made-up drivers cross a grid from corner to corner.
Some like the ring road, and the others the centre. A model of whole routes learns that the start of
a trip tells how it will go on, which a Markov chain over junctions forgets.
"""

from collections import Counter
from itertools import pairwise, product

import matplotlib.pyplot as plt
import numpy as np
from scipy.sparse.csgraph import shortest_path

from skpsdd import Constraint, SamplePSDDEnsemble

N = 6
junctions = list(product(range(N), repeat=2))
streets = [
    (a, b)
    for a, b in product(junctions, repeat=2)
    if np.subtract(b, a).tolist() in ([0, 1], [1, 0])
]
routes = Constraint.paths(streets, junctions[0], junctions[-1])
print(f"{routes.count():,} routes")

rng, middles = np.random.default_rng(0), np.mean(streets, axis=1)
ends = np.array([[junctions.index(a), junctions.index(b)] for a, b in streets])


def trip():
    """The junctions of the quickest route for one driver, on one day."""
    is_ring = np.abs(middles - (N - 1) / 2).max(axis=1) == (N - 1) / 2
    is_north = middles[:, 1] > middles[:, 0]
    liked = [
        is_ring & is_north,
        ~is_ring & (middles[:, 0] % 2 == 1),
        ~is_ring & (middles[:, 1] % 2 == 0),
    ]
    minutes = np.zeros((N * N, N * N))
    minutes[tuple(ends.T)] = rng.lognormal(0, 0.3, len(streets)) / (1 + 2 * liked[rng.integers(3)])
    before = shortest_path(minutes, directed=False, indices=0, return_predecessors=True)[1]
    path = [N * N - 1]
    while path[-1]:
        path.append(before[path[-1]])
    return path[::-1]


def as_row(path):
    steps = {frozenset(step) for step in pairwise(path)}
    return [int(frozenset(pair) in steps) for pair in ends.tolist()]


train, test = [trip() for _ in range(500)], [trip() for _ in range(500)]
model = SamplePSDDEnsemble(constraint=routes, random_state=0).fit(list(map(as_row, train)))

# %%
# The chain takes each turn as often as the drivers did at that junction.

turns = Counter(step for path in train for step in pairwise(path))
visits, exits = Counter(a for a, _ in turns.elements()), np.bincount(ends.ravel())
logs = [
    sum(np.log((turns[a, b] + 0.5) / (visits[a] + 0.5 * exits[a])) for a, b in pairwise(path))
    for path in test
]
score = model.score(list(map(as_row, test)))
print(f"Log-likelihood of a trip: {score:.2f}, and {np.mean(logs):.2f} by the Markov chain")

# %%
# The three likeliest ways to finish a trip that is half driven.

driven = as_row(next(path for path in test if path[4] == 2 * N + 2 or path[3] == N + 2)[:5])
best = model.top(3, given=np.where(driven, 1, np.nan))
chances = np.exp(model.score_samples(best) - model.score_samples([np.where(driven, 1, np.nan)]))

figure, panels = plt.subplots(1, 4, figsize=(12, 3.3), layout="constrained")
traffic = np.mean(list(map(as_row, train)), axis=0)
titles = ["All trips", *(f"{chance:.0%}" for chance in chances)]
for axes, widths, title in zip(panels, [traffic, *best], titles, strict=True):
    for street, width, is_driven in zip(streets, widths, driven, strict=True):
        color = "black" if is_driven and axes is not panels[0] else "tab:blue"
        axes.plot(*np.transpose(street), color="lightgray", linewidth=0.7, zorder=0)
        axes.plot(*np.transpose(street), color=color, linewidth=5 * width)
    axes.set(title=title, aspect="equal")
    axes.axis("off")
plt.show()
