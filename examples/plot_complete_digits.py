"""
Completing digits
=================

One model of the pixels and the label together can fill in any part of a row. Here it sees only
the top half of a digit, and supplies the bottom half and the label. The constraint says that
an image has exactly one label.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skpsdd import CircuitImputer, SamplePSDDEnsemble

pixels, digits = load_digits(return_X_y=True)
X = np.hstack([pixels > 7, np.eye(10)[digits]])
train, test = train_test_split(X, random_state=0)

density = SamplePSDDEnsemble(constraint="exactly(1, x64..x73)")
imputer = CircuitImputer(density, random_state=0).fit(train)

# %%
# NaN marks the cells to fill in. The strategy can change without fitting again.

hidden = test.copy()
hidden[:, 32:] = np.nan
filled = {
    strategy: imputer.set_params(strategy=strategy).transform(hidden)
    for strategy in ("marginal", "most_probable", "sample")
}
right = filled["marginal"][:, 64:].argmax(axis=1) == test[:, 64:].argmax(axis=1)
print(f"Labels right from the top half alone: {right.mean():.0%}")

# %%
# The number by each image is its label.

panels = {"true": test, "given": hidden, **filled}
colors = plt.get_cmap("gray_r").with_extremes(bad="lightsteelblue")
figure, grid = plt.subplots(len(panels), 10, figsize=(9, 5), layout="constrained")
for axes, (name, rows) in zip(grid, panels.items(), strict=True):
    axes[0].set_ylabel(name, rotation=0, ha="right", va="center")
    for ax, row in zip(axes, rows, strict=False):
        ax.imshow(row[:64].reshape(8, 8), cmap=colors, vmin=0, vmax=1)
        ax.set_title("?" if name == "given" else row[64:].argmax(), fontsize=10, pad=2)
        ax.set(xticks=[], yticks=[])
plt.show()
