"""
Looking inside a circuit
========================

:mod:`skpsdd.plot` draws a small circuit and its vtree with Graphviz. In a notebook the result
of ``plot_circuit`` shows by itself; here it is placed in a figure.
"""

import io
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skpsdd import SamplePSDDEnsemble
from skpsdd.plot import plot_circuit, plot_vtree

orders = pd.DataFrame(
    [[1, 0, 0, 0], [1, 0, 0, 1], [0, 1, 0, 0], [0, 1, 0, 1], [0, 1, 1, 0], [0, 1, 1, 1]],
    columns=["tea", "coffee", "milk", "sugar"],
)
counts = [300, 100, 250, 50, 100, 200]
rules = ["exactly(1, tea, coffee)", "milk -> coffee"]
model = SamplePSDDEnsemble(n_estimators=1, constraint=rules, random_state=0)
circuit = model.fit(orders, sample_weight=counts).circuits_[0]
print(circuit)

# %%
# Each order that obeys the rules has one path from the top. Its probability is the product of
# the weights on that path and of the chances at its leaves.

figure, axes = plt.subplots(1, 3, figsize=(11, 4), width_ratios=[3, 4, 2], layout="constrained")
names = [" + ".join(orders.columns[row == 1]) for row in orders.to_numpy()]
axes[0].barh(names, np.exp(model.score_samples(orders)))
axes[0].set(title="Distribution", xlabel="probability")
pictures = {"Circuit": plot_circuit(circuit), "Vtree": plot_vtree(circuit)}
for ax, (title, picture) in zip(axes[1:], pictures.items(), strict=True):
    ax.set_title(title)
    ax.axis("off")
    if shutil.which("dot"):
        picture.attr(dpi="200")
        ax.imshow(plt.imread(io.BytesIO(picture.pipe("png"))))
    else:
        ax.text(0.5, 0.5, "Install Graphviz\nto see this.", ha="center")
plt.show()
