import numpy as np
import pytest

from skpsdd.data.rows import Rows
from skpsdd.structure.dependence import best_parents


@pytest.mark.parametrize(("n", "density"), [(20, 0.5), (300, 0.05), (300, 0.5)])
def test_pair_counts_are_a_matrix_product(n, density):
    rng = np.random.default_rng(0)
    X, weights = (rng.random((200, n)) < density).astype(np.int8), rng.exponential(size=200)
    np.testing.assert_allclose(Rows.from_cells(X, weights).pair_counts(), X.T * weights @ X)


def parents_of_the_last(X, n_parents):
    rows, last = Rows.from_cells(X.astype(np.int8)), X.shape[1] - 1
    pairs, _ = best_parents(rows.pair_counts(), rows.total, np.arange(last + 1), n_parents, 8.0)
    return sorted(pairs[pairs[:, 1] == last, 0])


def test_parents_complete_a_one_hot_group_and_skip_noise():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=(2000, 2)), np.eye(5)[rng.integers(5, size=2000)]]
    assert parents_of_the_last(X, 10) == [2, 3, 4, 5]


def test_a_parent_that_repeats_another_is_skipped():
    a, b = np.random.default_rng(0).random((2, 2000)) < [[0.5], [0.2]]
    assert parents_of_the_last(np.c_[a, a, b, a | b], 2) == [0, 2]
