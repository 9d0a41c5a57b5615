"""
Rankings and partial ballots
============================

Two kinds of diner rank six dishes, and most stop before the end of the list. The model learns
from all ballots, and gives probability only to true rankings.
"""

import matplotlib.pyplot as plt
import numpy as np

from skpsdd import RankingEncoder, SamplePSDDEnsemble

dishes = np.array(["curry", "chili", "ramen", "pizza", "salad", "soup"])
tastes = np.array([[3, 2.5, 1.5, 1, 0, 0], [-1, -1, 1, 1.5, 2.5, 2]])
rng = np.random.default_rng(0)
appeal = tastes[rng.choice(2, 2000, p=[0.6, 0.4])] + rng.gumbel(size=(2000, 6))
ballots = [dishes[order][: rng.integers(2, 7)].tolist() for order in np.argsort(-appeal)]
print(*ballots[:3], sep="\n")

# %%
# The encoder makes a column for each dish and place, with NaN where a ballot leaves it open.

encoder = RankingEncoder(items=dishes).set_output(transform="pandas")
X = encoder.fit_transform(ballots)
model = SamplePSDDEnsemble(constraint=encoder.constraint_, random_state=0).fit(X)

# %%
# Ask for the chance of an event, for the rest of a ballot, or for new ballots.

print(f"Chili is second, given that curry is first: {model.probability('chili_2', 'curry_1'):.2f}")
print(encoder.inverse_transform(model.most_probable(encoder.transform([["salad"]]))))
print(encoder.inverse_transform(model.sample(3, random_state=0, given="soup_6")))

# %%
# A diner's first choice tells much about the rest.

starts = {"Any diner": [], "Curry comes first": ["curry"], "Salad comes first": ["salad"]}
chances = model.marginals(encoder.transform(list(starts.values()))).reshape(-1, 6, 6)
figure, axes = plt.subplots(1, 3, figsize=(9, 3.2), sharey=True, layout="constrained")
for ax, title, grid in zip(axes, starts, chances, strict=True):
    image = ax.imshow(grid, cmap="Blues", vmin=0, vmax=0.6)
    ax.set(title=title, xlabel="place")
    ax.set_xticks(range(6), range(1, 7))
    ax.set_yticks(range(6), dishes)
figure.colorbar(image, ax=axes, label="probability", extend="max", shrink=0.8)
plt.show()
