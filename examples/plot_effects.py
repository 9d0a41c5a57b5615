"""
A regression on synthetic rows
==============================

Eight columns each add to a ninth. A regression on sampled rows should find what one on the real
rows does. The circuits alone flatten the effects, and the weight on rows restores them.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skpsdd import TableDensity

rng = np.random.default_rng(0)
real = pd.DataFrame(rng.normal(size=(3000, 8))).add_prefix("x")
real["y"] = real @ np.linspace(-0.7, 0.7, 8) + rng.normal(size=len(real))


def regress(rows):
    """The slopes, and their standard errors."""
    X = rows.drop(columns="y").assign(intercept=1).to_numpy()
    slopes, squares = np.linalg.lstsq(X, rows.y, rcond=None)[:2]
    errors = np.sqrt(squares / (len(X) - 9) * np.diag(np.linalg.inv(X.T @ X)))
    return slopes[:8], errors[:8]


slopes, errors = regress(real)
figure, axes = plt.subplots(figsize=(6, 3.5), layout="constrained")
axes.errorbar(real.columns[:8], slopes, 1.96 * errors, fmt="k_", capsize=6, label="real, ± 95%")
for reweight, marker in (("auto", "o"), (False, "x")):
    model = TableDensity(reweight=reweight, random_state=0).fit(real)
    found, _ = regress(model.sample(30_000, random_state=0))
    axes.plot(found, marker, label=f"sampled, reweight={reweight!r}")
    print(f"reweight={reweight!r} keeps {found @ slopes / (slopes @ slopes):.2f} of the effects")
axes.axhline(0, color="grey", linewidth=0.5)
axes.set_ylabel("Slope")
axes.legend()
plt.show()
