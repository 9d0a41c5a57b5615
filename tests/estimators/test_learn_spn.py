import numpy as np
import pytest
from scipy.stats import chi2_contingency

from skpsdd import ChowLiuTree, FullyFactorized, LearnSPN

from oracle import all_rows, joint


def clustered_rows(n_rows, n_features, seed):
    rng = np.random.default_rng(seed)
    means = rng.choice([0.1, 0.9], (4, n_features))
    return (rng.random((n_rows, n_features)) < means[rng.integers(4, size=n_rows)]).astype(int)


@pytest.mark.parametrize(
    "leaves, same", [("chow-liu", ChowLiuTree), ("factorized", FullyFactorized)]
)
def test_a_small_slice_is_a_leaf(leaves, same):
    X = clustered_rows(500, 5, 0)
    leaf = LearnSPN(leaves=leaves, min_rows=501, alpha=1e-9).fit(X)
    assert joint(leaf) == pytest.approx(joint(same(alpha=1e-9).fit(X)))


def test_columns_part_where_the_g_test_says():
    table = np.array([[60, 40], [45, 55]])
    p_value = chi2_contingency(table, correction=False, lambda_="log-likelihood").pvalue
    X = all_rows(2).repeat(table.ravel(), axis=0)
    for factor, independent in ((0.99, True), (1.01, False)):
        model = LearnSPN(significance=factor * p_value, min_rows=200, alpha=1, random_state=0)
        determinant = np.linalg.det(joint(model.fit(X)).reshape(2, 2))
        assert (abs(determinant) < 1e-12) == independent


def test_independent_groups_become_a_product():
    first, second = clustered_rows(60, 3, 0), clustered_rows(60, 3, 1)
    X = np.c_[first.repeat(60, axis=0), np.tile(second, (60, 1))]
    p = joint(LearnSPN(min_rows=100, alpha=1, random_state=0).fit(X)).reshape(8, 8)
    assert p == pytest.approx(np.outer(p.sum(axis=1), p.sum(axis=0)))


def test_clusters_beat_a_tree_and_set_min_rows():
    X = clustered_rows(4000, 16, 0)
    model = LearnSPN(random_state=0).fit(X[:2000])
    assert model.score(X[2000:]) > ChowLiuTree().fit(X[:2000]).score(X[2000:]) + 0.5
    assert model.min_rows_ < 1000
