"""
A table of categories with business rules
=========================================

A ``OneHotEncoder`` turns a DataFrame of strings into named bits. Patterns such as
``"color_*"`` are matched when the model is fitted, so the constraint need not list them.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skpsdd import SamplePSDDEnsemble

rng = np.random.default_rng(0)


def order():
    body = rng.choice(["city", "estate", "sports"], p=[0.5, 0.3, 0.2])
    engine = rng.choice(["electric", "petrol", "diesel"][: 3 if body == "estate" else 2])
    gears = "auto" if engine == "electric" else rng.choice(["auto", "manual"], p=[0.3, 0.7])
    shares = [0.7, 0.2, 0.1] if body == "sports" else [0.1, 0.4, 0.5]
    color = rng.choice(["red", "black", "white"], p=shares)
    return {"body": body, "engine": engine, "gears": gears, "color": color}


orders = pd.DataFrame([order() for _ in range(1000)])
print(orders.head())

# %%
# ``set_output`` lets the column names reach the model.

rules = [f'exactly(1, "{column}_*")' for column in orders]
rules += ["engine_electric -> gears_auto", "engine_diesel -> body_estate"]
pipeline = make_pipeline(
    OneHotEncoder(sparse_output=False), SamplePSDDEnsemble(constraint=rules, random_state=0)
).set_output(transform="pandas")
pipeline.fit(orders)
print(np.exp(pipeline.score_samples(orders.head())).round(3))

# %%
# A pipeline has no ``sample`` or ``probability``, so ask its last step. Every sample obeys the
# rules, and so can be decoded.

encoder, model = pipeline
samples = model.sample(5, random_state=0, given="color_red & ~engine_petrol")
print(pd.DataFrame(encoder.inverse_transform(samples), columns=orders.columns))

chances = pd.DataFrame(
    {
        given: {name: model.probability(name, given) for name in model.feature_names_in_}
        for given in ("true", "color_red", "gears_manual")
    }
)
chances.columns = ["any order", "given red", "given manual gears"]
ax = chances.plot.barh(width=0.8, figsize=(7, 5), xlabel="probability")
ax.invert_yaxis()
plt.tight_layout()
plt.show()
