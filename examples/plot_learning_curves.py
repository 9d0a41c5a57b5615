"""
Learning curves against the baselines
=====================================

The rows are rankings of six items by three kinds of judge. A model that keeps the constraint
starts from the uniform distribution over the 720 rankings. The others must first learn from the
rows what a ranking is.
"""

import matplotlib.pyplot as plt
import numpy as np

from skpsdd import ChowLiuTree, LearnPSDD, LearnSPN, RankingEncoder, SamplePSDDEnsemble, Strudel

rng = np.random.default_rng(0)
tastes = rng.normal(scale=3, size=(3, 6))
orders = np.argsort(tastes[rng.integers(3, size=6000)] + rng.gumbel(size=(6000, 6)))
encoder = RankingEncoder()
train, test = np.split(encoder.fit_transform(orders), 2)
rule = encoder.constraint_

models = {
    "SamplePSDDEnsemble": SamplePSDDEnsemble(constraint=rule, random_state=0),
    "LearnPSDD": LearnPSDD(rule, random_state=0),
    "SamplePSDD as published": SamplePSDDEnsemble(
        3, 30, None, "em", constraint=rule, exact=False, prior="laplace", random_state=0
    ),
    "LearnSPN": LearnSPN(random_state=0),
    "Strudel": Strudel(random_state=0),
    "ChowLiuTree": ChowLiuTree(),
}
sizes = [10, 30, 100, 300, 1000, 3000]

figure, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
for name, model in models.items():
    ax.semilogx(sizes, [model.fit(train[:size]).score(test) for size in sizes], ".-", label=name)
ax.axhline(-np.log(rule.count()), color="gray", ls=":", label="uniform over rankings")
ax.set(xlabel="training rows", ylabel="mean test log-likelihood")
ax.legend(loc="lower right", ncols=2)
plt.show()
