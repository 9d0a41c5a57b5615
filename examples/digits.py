"""Learn scikit-learn's digits, pixels and label together, under the rule of one label each."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skpsdd import ChowLiuTree, FullyFactorized, SamplePSDDEnsemble

pixels, digits = load_digits(return_X_y=True)
X = np.hstack([pixels > 7, np.eye(10)[digits]])
train, test = train_test_split(X, random_state=0)

model = SamplePSDDEnsemble(constraint="exactly(1, x64..x73)", random_state=0, verbose=1).fit(train)

print(f"\n{'':20}{'test log-likelihood':>20}{'valid samples':>15}")
for each in (FullyFactorized().fit(train), ChowLiuTree().fit(train), model):
    valid = model.constraint_.check(each.sample(1000, random_state=0)).mean()
    print(f"{type(each).__name__:20}{each.score(test):20.2f}{valid:15.0%}")

unlabelled = test.copy()
unlabelled[:, 64:] = np.nan
guesses = model.marginals(unlabelled)[:, 64:].argmax(axis=1)
print(f"\nTest labels inferred from the pixels: {(guesses == test[:, 64:].argmax(1)).mean():.0%}")

print("\nOne sample given each label:\n")
images = [model.sample(random_state=0, given=f"x{64 + d}")[0, :64].reshape(8, 8) for d in range(10)]
for line in np.hstack(images):
    print("".join(np.where(line, "#", " ")))
