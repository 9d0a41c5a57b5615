"""
Careers in a panel
==================

A made-up panel follows 400 people for up to ten years. Each has a level of pay of their own, which
grows with the years and jumps at a promotion. A model of whole groups keeps that. The same rows,
sampled one by one, would be strangers.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skpsdd import GroupedTableDensity

rng = np.random.default_rng(0)
people = pd.DataFrame({"person": range(400), "degree": rng.random(400) < 0.4})
panel = people.loc[people.index.repeat(rng.integers(5, 11, 400))].reset_index(drop=True)
panel["year"] = 2010 + panel.groupby("person").cumcount()
promotions = pd.Series(rng.random(len(panel)) < 0.08).groupby(panel.person).cumsum()
panel["grade"] = 1 + promotions
level = rng.normal(30, 5, 400)[panel.person] + 10 * panel.degree
panel["pay"] = (level + (panel.year - 2010) + 8 * promotions + rng.normal(0, 1, len(panel))).round(
    1
)

rules = ["year == previous(year) + 1", "grade >= previous(grade)"]
model = GroupedTableDensity(by="person", order="year", constraint=rules, random_state=0)
sampled = model.fit(panel).sample(400, random_state=0)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for ax, (title, rows) in zip(axes, {"Real": panel, "Sampled": sampled}.items(), strict=True):
    for _, career in list(rows.groupby("person"))[:30]:
        color = "tab:orange" if career.degree.iloc[0] else "tab:blue"
        ax.plot(career.year, career.pay, color=color, linewidth=1)
    lasting = rows.pay.corr(rows.groupby("person").pay.shift(5))
    ax.set(title=f"{title}: correlation over five years {lasting:.2f}", xlabel="Year")
axes[0].set_ylabel("Pay; orange with a degree")
plt.show()
