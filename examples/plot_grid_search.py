"""
A grid search over k and vtree_bias
===================================

``score`` is the mean log-likelihood, so ``GridSearchCV`` needs no scorer. The rows are digits
with their labels, of which each image has exactly one.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, KFold

from skpsdd import SamplePSDDEnsemble

pixels, digits = load_digits(return_X_y=True)
X = np.hstack([pixels > 7, np.eye(10)[digits]])

grid = {"k": [1, 2, 4, 16], "vtree_bias": [0.25, 0.5, 0.75, 1.0]}
model = SamplePSDDEnsemble(n_estimators=16, constraint="exactly(1, x64..x73)", random_state=0)
search = GridSearchCV(model, grid, cv=KFold(3, shuffle=True, random_state=0), n_jobs=2).fit(X)
print(search.best_params_)

# %%
# ``k`` matters most, since it limits how much a member remembers of the columns so far.

scores = search.cv_results_["mean_test_score"].reshape(len(grid["k"]), -1)
figure, ax = plt.subplots(figsize=(6, 4.2), layout="constrained")
figure.colorbar(ax.imshow(scores, aspect="auto"), label="mean held-out log-likelihood")
for (row, column), score in np.ndenumerate(scores):
    color = "black" if score > (scores.min() + scores.max()) / 2 else "white"
    ax.text(column, row, f"{score:.2f}", ha="center", va="center", color=color)
ax.set_xticks(range(len(grid["vtree_bias"])), grid["vtree_bias"])
ax.set_yticks(range(len(grid["k"])), grid["k"])
ax.set(xlabel="vtree_bias", ylabel="k")
plt.show()
