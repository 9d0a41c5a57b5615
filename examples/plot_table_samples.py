"""
Synthetic rows that obey the rules
==================================

A made-up table of invoices has categories, money and dates, and rules that tie them together.
Every sampled row obeys them, to the cent and to the day.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skpsdd import TableDensity
from skpsdd.plot import plot_samples

rng, n = np.random.default_rng(0), 3000
kind = rng.choice(["food", "tools", "export"], n, p=[0.5, 0.3, 0.2])
net = (rng.gamma(6, 10, n) * np.where(kind == "food", 1, 2)).round(2)
tax = (net * pd.Series(kind).map({"food": 0.07, "tools": 0.19, "export": 0})).round(2)
opened = pd.Timestamp("2024-01-01") + pd.to_timedelta((365 * rng.beta(2, 1.5, n)).round(), "D")
closed = opened + pd.to_timedelta(rng.exponential(np.where(kind == "export", 60, 15)).round(), "D")
paid = closed < "2025-01-01"
invoices = pd.DataFrame({"kind": kind, "net": net, "tax": tax, "gross": (net + tax).round(2)})
invoices = invoices.assign(paid=paid, opened=opened, closed=closed.where(paid))

rules = [
    "net + tax == gross",
    'kind == "export" <-> tax == 0',
    "paid <-> not empty(closed)",
    "opened <= closed",
]
model = TableDensity(constraint=rules, random_state=0).fit(invoices)
sampled = model.sample(n, random_state=0)
print(sampled.head())
print("Rules broken:", model.violations(sampled).to_numpy().sum())

# %%
# The model has also learnt what no rule says, such as the two rates of tax.

plot_samples(invoices, sampled, ["net", "tax", "opened", "closed"])
plt.show()

# %%
# It answers questions about the table, too.

exports = invoices[invoices.kind == "export"]
unpaid = model.probability("not paid", given={"kind": "export"})
print(f"Exports unpaid: {unpaid:.1%} in the model, {1 - exports.paid.mean():.1%} in the table")
