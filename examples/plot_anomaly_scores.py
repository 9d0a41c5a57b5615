"""
Cleaning a dirty table
======================

Nobody wrote the rules of these made-up orders, and a few cells are wrong. The job has five steps:
find the rules, check them, detect what breaks none, correct it, and fill the holes that are left.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skpsdd import CircuitImputer, CircuitOutlierDetector, TableDensity, check_rules, find_rules
from skpsdd.plot import plot_cell_errors

rng, n = np.random.default_rng(0), 900
towns = {"Lyon": "France", "Nantes": "France", "Bern": "Switzerland", "Graz": "Austria"}
clean = pd.DataFrame({"order": [f"A-{k}" for k in range(n)], "town": rng.choice(list(towns), n)})
clean["country"], clean["items"] = clean.town.map(towns), rng.integers(1, 9, n)
clean["kilos"] = (clean["items"] * rng.normal(2, 0.15, n)).round(1)
clean["net"] = (clean["items"] * rng.normal(20, 2, n)).round(2)
clean["freight"] = rng.uniform(4, 9, n).round(2)
clean["gross"] = (clean.net + clean.freight).round(2)

dirty = clean.copy()
dirty.loc[[1, 2], "town"] = [clean.town[1].replace("n", "m"), clean.town[2].lower()]
dirty.loc[3, "country"] = "Austria" if clean.country[3] == "France" else "France"
dirty.loc[[4, 5], "kilos"] *= [1000, 10]
dirty.loc[6, "net"] *= 100
dirty.loc[7, "freight"] = dirty.loc[8, "kilos"] = np.nan

# %%
# Find the rules, and see how many rows break each.

rules = find_rules(dirty, tolerance=0.01)
print(check_rules(dirty, rules).sum())

# %%
# Keep those that are laws. A detector finds the errors that break them, and those that do not.

density = TableDensity(constraint="gross == net + freight", identifiers=["order"])
detector = CircuitOutlierDetector(density, random_state=0).fit(dirty)
print("Odd rows:", np.flatnonzero(detector.predict(dirty) == -1))
plot_cell_errors(dirty, detector.cell_errors(dirty), n_rows=10)
plt.show()

# %%
# It corrects the cells that it is sure of. An imputer guesses at the rest.

corrected = detector.correct(dirty)
filled = CircuitImputer(density, repair=True, random_state=0).fit_transform(corrected)
print(dirty.compare(filled, result_names=("was", "now")))
