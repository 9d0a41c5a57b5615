"""
Completing a half-made order
============================

A made-up workshop builds bicycles to order. Its rules say which bicycles can be built, and its
past orders say which ones people want. Together they suggest the rest of an order.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skpsdd import Constraint, SamplePSDDEnsemble

choices = {
    "frame": ["city", "gravel", "cargo"],
    "drive": ["chain", "belt"],
    "gears": ["hub", "derailleur"],
    "brakes": ["rim", "disc"],
    "tyres": ["slick", "knobbly"],
}
options = [f"{part}_{kind}" for part, kinds in choices.items() for kind in kinds]
options += ["motor", "big_battery", "display", "dynamo", "lights", "rack", "child_seat", "bags"]
rules = Constraint.from_formula(
    [
        *(f'exactly(1, "{part}_*")' for part in choices),
        "drive_belt -> gears_hub",
        "frame_cargo -> motor & rack",
        "tyres_knobbly -> ~frame_city",
        "motor -> brakes_disc & ~dynamo",
        "big_battery | display -> motor",
        "lights <-> motor | dynamo",
        "child_seat | bags -> rack",
    ],
    options,
)
print(f"{rules.count():,} bicycles can be built, {rules.count({'motor': 0})} with no motor.")

# %%
# Make up 300 past orders. Each kind of buyer insists on a few options, and leaves the others to
# chance.

buyers = {
    "frame_city & drive_belt & dynamo & bags & ~child_seat": 120,
    "frame_gravel & tyres_knobbly & gears_derailleur & brakes_disc & ~motor & ~rack": 90,
    "frame_cargo & child_seat & big_battery & gears_hub & tyres_slick": 60,
    "true": 30,
}
drawn = [rules.sample(n, random_state=0, given=wish) for wish, n in buyers.items()]
orders = pd.DataFrame(np.vstack(drawn), columns=options)
model = SamplePSDDEnsemble(constraint=rules, random_state=0).fit(orders)

# %%
# A new customer has ticked two boxes. The rules settle some options, and the model suggests the
# others. Its suggestion can always be built.

order = pd.DataFrame([{"child_seat": 1, "display": 1}], columns=options, dtype=float)
settled = rules.deduce(order).iloc[0]
suggested = np.asarray(model.most_probable(order))[0] == 1
print("Required:", *settled.index[settled == 1])
print("Ruled out:", *settled.index[settled == 0])
print("Suggested:", *settled.index[suggested & settled.isna()])

# %%
# An order that cannot be built is told why.

mistaken = orders[:1].assign(gears_hub=0, gears_derailleur=1)
print("Broken:", *np.array(rules.rules)[rules.violations(mistaken)[0]])

# %%
# For each open option, compare its share among the bicycles that can be built with the chance
# that this customer takes it.

known = settled.dropna().to_dict()
chances = pd.DataFrame(
    {
        "Bicycles that can be built": [
            rules.count(known | {option: 1}) / rules.count(known) for option in options
        ],
        "Learnt from past orders": np.asarray(model.marginals(order))[0],
    },
    index=options,
)
figure, ax = plt.subplots(figsize=(7, 5), layout="constrained")
chances[settled.isna()][::-1].plot.barh(ax=ax, color=["silver", "tab:blue"], legend=False)
ax.set(xlabel="probability", xlim=(0, 1), title="Given a child seat and a display")
figure.legend(loc="outside lower center", ncols=2)
plt.show()
