"""
A segmented regression with its intervals
=========================================

Two straight lines meet at a knot whose place is unknown. :class:`~skpsdd.WMIRegressor` finds the
knot from any start, and ``standard_errors_`` gives an interval for it and for each slope.

The data are simulated: a building's daily gas use falls as the weather warms, until its heating
goes off at 15 degrees. Insulation, a text column, lowers the use on cold days.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skpsdd import WMIRegressor

rng = np.random.default_rng(0)
days = pd.DataFrame(
    {"temp": rng.uniform(-5, 28, 240), "walls": rng.choice(["bare", "insulated"], 240)}
)
truth = {"base": 8.0, "bare": 3.0, "insulated": 1.8, "knot": 15.0}
gas = rng.normal(8 + days["walls"].map(truth) * np.maximum(15 - days["temp"], 0), 4)

# %%
# Only the knot has to be searched for. The other parameters enter linearly and are solved for,
# so their starts do not matter.
model = WMIRegressor(
    'base + where(walls == "bare", bare, insulated) * cold',
    variables={"cold": "max(knot - temp, 0)"},
    parameters={"base": 0, "bare": 0, "insulated": 0, "knot": 0},
).fit(days, gas)

table = pd.DataFrame({"truth": truth, "estimate": model.parameters_})
margin = 1.96 * pd.Series(model.standard_errors_)
table["low"], table["high"] = table["estimate"] - margin, table["estimate"] + margin
print(table.round(2))

# %%
# The fitted lines, and the 95% interval of the knot.
figure, ax = plt.subplots(layout="constrained")
for walls, rows in days.groupby("walls"):
    line = pd.DataFrame({"temp": np.linspace(-5, 28, 300), "walls": walls})
    ax.scatter(rows["temp"], gas[rows.index], s=10, alpha=0.6, label=walls)
    ax.plot(line["temp"], model.predict(line))
ax.axvspan(*table.loc["knot", ["low", "high"]], color="0.85", zorder=0, label="knot, 95% interval")
ax.set(xlabel="outside temperature (°C)", ylabel="gas use (kWh a day)")
ax.legend()
plt.show()
