"""
Anomaly scores
==============

A row with a low log-probability is unusual. The anomalies here are digits whose bottom half
comes from another digit. Each pixel is ordinary by itself, so only a model of the dependence
between pixels can find them.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import RocCurveDisplay
from sklearn.model_selection import train_test_split

from skpsdd import ChowLiuTree, FullyFactorized, SamplePSDDEnsemble

pixels, digits = load_digits(return_X_y=True)
train, test, _, labels = train_test_split(pixels > 7, digits, random_state=0)
others = np.random.default_rng(0).permutation(len(test))
spliced = np.hstack([test[:, :32], test[others, 32:]])[labels != labels[others]]
X = np.vstack([test, spliced])
is_anomaly = np.arange(len(X)) >= len(test)

models = [FullyFactorized(), ChowLiuTree(), SamplePSDDEnsemble(random_state=0)]
scores = {type(model).__name__: model.fit(train).score_samples(X) for model in models}

# %%
# The models have seen no anomaly.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
ensemble = scores["SamplePSDDEnsemble"]
bins = np.histogram_bin_edges(ensemble, 30)
left.hist(ensemble[~is_anomaly], bins, alpha=0.6, color="gray", label="held-out digits")
left.hist(ensemble[is_anomaly], bins, alpha=0.6, color="crimson", label="spliced digits")
left.set(title="SamplePSDDEnsemble", xlabel="log-probability", ylabel="rows")
left.legend()
for name, score in scores.items():
    RocCurveDisplay.from_predictions(is_anomaly, -score, name=name, ax=right)
right.set(xlabel="share of digits flagged", ylabel="share of anomalies flagged", aspect="auto")
plt.show()
