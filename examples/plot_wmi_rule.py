"""
A readable rule with noisy thresholds
=====================================

A tumour is called malignant if it is large, or if its outline is dented and its texture is
coarse. :class:`~skpsdd.WMIClassifier` learns the three thresholds of that rule, and how sharp
each one is, from the Wisconsin breast cancer data (Wolberg, Street and Mangasarian).

A depth-2 tree and logistic regression get the same three columns. The rule reads like the tree
and gives graded probabilities like the linear model; it is not more accurate than that one.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, export_text

from skpsdd import WMIClassifier

data, benign = load_breast_cancer(return_X_y=True, as_frame=True)
X, y = data[["worst radius", "worst concave points", "worst texture"]], benign == 0

# %%
# Each quantity in the rule is its column plus logistic noise. Thresholds start at the columns'
# rough means, and the scales of the noise at about half their standard deviations.
rule = WMIClassifier(
    "size > large or (dents > dented and texture > coarse)",
    variables={
        "size": "logistic(`worst radius`, size_noise)",
        "dents": "logistic(`worst concave points`, dents_noise)",
        "texture": "logistic(`worst texture`, texture_noise)",
    },
    parameters={
        "large": 16,
        "dented": 0.1,
        "coarse": 25,
        "size_noise": 2,
        "dents_noise": 0.03,
        "texture_noise": 3,
    },
)
tree = DecisionTreeClassifier(max_depth=2, random_state=0)
models = {
    "Noisy rule": rule,
    "Depth-2 tree": tree,
    "Logistic regression": make_pipeline(StandardScaler(), LogisticRegression()),
}
folds = StratifiedKFold(5, shuffle=True, random_state=0)
summaries = {}
for name, model in models.items():
    scores = cross_validate(model, X, y, cv=folds, scoring=["accuracy", "neg_log_loss"])
    accuracy, loss = scores["test_accuracy"].mean(), -scores["test_neg_log_loss"].mean()
    summaries[name] = f"accuracy {accuracy:.3f}, log-loss {loss:.3f}"
    print(f"{name:20} {summaries[name]}")
    model.fit(X, y)

# %%
# The learnt rule, and the tree.
learnt = (
    "malignant if radius > {large:.1f} (noise {size_noise:.1f}) or "
    "(concave points > {dented:.3f} (noise {dents_noise:.3f}) and "
    "texture > {coarse:.1f} (noise {texture_noise:.1f}))"
).format(**rule.parameters_)
print(learnt)
print(export_text(tree, feature_names=list(X), class_names=["benign", "malignant"]))

# %%
# The probability of a malignant tumour, at the median texture.
radius, dents = np.meshgrid(np.linspace(7, 30, 200), np.linspace(0, 0.3, 200))
grid = pd.DataFrame(
    np.c_[radius.ravel(), dents.ravel(), np.full(radius.size, X["worst texture"].median())],
    columns=X.columns,
)
figure, axes = plt.subplots(1, 3, figsize=(12, 4.4), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    chance = model.predict_proba(grid)[:, 1].reshape(radius.shape)
    image = ax.pcolormesh(radius, dents, chance, cmap="coolwarm", vmin=0, vmax=1)
    for label, rows, color in [("benign", X[~y], "white"), ("malignant", X[y], "black")]:
        ax.scatter(*rows.to_numpy().T[:2], s=10, c=color, edgecolor="k", lw=0.3, label=label)
    ax.set(title=f"{name}\n{summaries[name]}", xlabel="worst radius", xlim=(7, 30), ylim=(0, 0.3))
axes[0].set_ylabel("worst concave points")
axes[0].legend(loc="lower right")
figure.colorbar(image, ax=axes, label="probability of malignant")
figure.suptitle(learnt)
plt.show()
