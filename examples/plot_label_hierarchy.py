"""
Labels in a hierarchy
=====================

Each handwritten digit is tagged as even or odd, and with its value. Logistic regression, fitted
for each tag, may call a digit a 4 but not even, or give it no value at all. ConstrainedClassifier
takes the same classifier, keeps the rules, and gets more rows wholly right.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier

from skpsdd import ConstrainedClassifier

X, digit = load_digits(return_X_y=True)
parents = {f"is_{value}": "odd" if value % 2 else "even" for value in range(10)}
tags = pd.DataFrame({f"is_{value}": digit == value for value in range(10)})
tags = tags.assign(even=digit % 2 == 0, odd=digit % 2 == 1).astype(int)
X_train, X_test, Y_train, Y_test = train_test_split(X / 16, tags, train_size=600, random_state=0)

# %%
# The rules name the columns of the labels. With ``dependence=False`` they are all that is added.
# The default also learns from the labels what no rule says here: that a digit has one value.
rules = [f"{child} -> {parent}" for child, parent in parents.items()]
classifier = LogisticRegression()
models = {
    "Each tag alone": OneVsRestClassifier(classifier),
    "With the rules": ConstrainedClassifier(classifier, constraint=rules, dependence=False),
    "With rules and dependence": ConstrainedClassifier(
        classifier, constraint=rules, random_state=0
    ),
}
predictions = {name: model.fit(X_train, Y_train).predict(X_test) for name, model in models.items()}

# %%
hierarchy = models["With the rules"].constraint_
shares = pd.DataFrame(
    {
        name: {
            "Break a rule": 1 - hierarchy.check(predicted).mean(),
            "Have a wrong tag": (predicted != Y_test).any(axis=1).mean(),
        }
        for name, predicted in predictions.items()
    }
)
print(shares.round(3))
shares.plot.bar(rot=0, ylabel="Share of test rows")
plt.show()
