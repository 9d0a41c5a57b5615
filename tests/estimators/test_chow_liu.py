import itertools

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from skpsdd import ChowLiuTree

from oracle import all_rows


@pytest.mark.parametrize("seed", range(10))
def test_reaches_the_likelihood_of_the_best_tree(seed):
    rng, n = np.random.default_rng(seed), 6
    X = rng.choice(all_rows(n), 5000, p=rng.dirichlet(np.full(2**n, 0.3)))
    information = np.zeros((n, n))
    for i, j in itertools.combinations(range(n), 2):
        information[i, j] = mutual_info_score(X[:, i], X[:, j])
    best = -minimum_spanning_tree(-information).sum() - entropy([X.sum(0), (1 - X).sum(0)]).sum()
    model = ChowLiuTree(alpha=1e-9).fit(X)
    assert model.score(X) == pytest.approx(best, abs=1e-5)
    assert model.circuits_[0].deterministic and model.circuits_[0].vtree is not None


def test_smoothing_follows_the_rows():
    noise = np.random.default_rng(0).integers(2, size=(200, 10))
    assert ChowLiuTree().fit(noise[:, [0] * 10]).alpha_ < 1 < 10 < ChowLiuTree().fit(noise).alpha_
