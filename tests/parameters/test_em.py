import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.data.rows import Rows
from skpsdd.parameters import em
from skpsdd.parameters.combiners import combine, held_out_scores
from skpsdd.parameters.counts import element_counts, estimate, laplace
from skpsdd.parameters.joint import JointEM, Member
from skpsdd.parameters.teams import Team
from skpsdd.structure.chow_liu import chow_liu
from skpsdd.structure.factorized import factorized

from oracle import all_rows, joint

MEANS = np.array([[0.9, 0.8, 0.9, 0.1, 0.2], [0.1, 0.3, 0.2, 0.8, 0.9]])


def two_clusters(n, rng):
    X = rng.random((n, 5)) < MEANS[(rng.random(n) < 0.7).astype(int)]
    return Rows.from_cells(X.astype(np.int8)).merged()


def bernoulli_scores(means, X):
    return np.log(means) @ X.T + np.log(1 - means) @ (1 - X.T)


@pytest.mark.parametrize(
    ("scores", "tol", "expected"),
    [
        ([1, 2, 3], 0.5, (3, 3)),
        ([1, 2, 2.1, 9], 0.5, (3, 3)),
        ([1, 2, 0, 9], 0.5, (2, 3)),
        ([3, 1], None, (2, 2)),
    ],
)
def test_the_loop_stops_when_a_step_gains_too_little(scores, tol, expected):
    assert em.iterate(lambda state: (state + 1, scores[state]), 0, scores, tol) == expected


def test_weights_are_those_of_greatest_likelihood():
    rng = np.random.default_rng(0)
    likelihoods, counts = rng.gamma(1, size=(4, 30)), rng.integers(1, 9, 30)
    best = minimize(lambda z: -np.log(softmax(z) @ likelihoods) @ counts, np.zeros(4)).x
    found = em.best_weights(np.log(likelihoods), counts, 10_000, 1e-9)[0]
    assert found == pytest.approx(softmax(best), abs=1e-3)


def joint_em(fold, n_steps, rng):
    start, half = factorized(5), np.full(5, 0.5)
    sides = [em.Division(rows, rng.dirichlet([9, 9], len(rows)).T) for rows in fold]
    members = [Member(0, place, start, laplace(start.graph), half) for place in range(2)]
    team = Team(*sides, half, half[None])
    return sides, JointEM(1.0).fit([team], members, half, range(n_steps), -np.inf)[0]


def test_two_steps_of_the_joint_em_are_the_textbook_ones():
    rng = np.random.default_rng(0)
    fold = two_clusters(300, rng).folds(3, rng)[0]
    (training, _), fit = joint_em(fold, 2, rng)
    X, counts = training.rows.cells(), training.responsibilities * training.rows.weights
    means = (counts @ X + 0.5) / (counts.sum(axis=1, keepdims=True) + 1)
    weights = (counts.sum(axis=1) + 1) / (counts.sum() + 2)
    # The last M step takes in the held-out rows too.
    X, both = np.vstack([rows.cells() for rows in fold]), np.concatenate([r.weights for r in fold])
    counts = softmax(bernoulli_scores(means, X) + np.log(weights)[:, None], axis=0) * both
    means = (counts @ X + 0.5) / (counts.sum(axis=1, keepdims=True) + 1)
    assert np.array([joint(member) @ all_rows(5) for member in fit.members]) == pytest.approx(means)
    assert fit.weights == pytest.approx((counts.sum(axis=1) + 1) / (counts.sum() + 2))


def test_the_joint_em_recovers_a_mixture():
    rng = np.random.default_rng(0)
    _, fit = joint_em(two_clusters(50_000, rng).folds(10, rng)[0], 40, rng)
    truth = [0.3, 0.7] @ np.exp(bernoulli_scores(MEANS, all_rows(5)))
    found = np.exp(log_likelihood(fit.mixture, all_rows(5).astype(np.int8)))
    assert found == pytest.approx(truth, abs=0.004)


def test_stacking_scores_each_fold_with_the_counts_of_the_others():
    rng, product = np.random.default_rng(0), factorized(5)
    folds = two_clusters(60, rng).folds(3, rng)
    expected = [
        bernoulli_scores((seen.weights @ seen.cells() + 1) / (seen.total + 2), held.cells())
        for seen, held in folds
    ]
    found = held_out_scores(em.Fit.single(product, 2 * laplace(product.graph)), folds)
    assert found[0] == pytest.approx(np.concatenate(expected))


def test_stacking_distrusts_a_member_that_only_fits_its_training_rows():
    rng = np.random.default_rng(0)
    rows = Rows.from_cells(rng.integers(2, size=(20, 40), dtype=np.int8)).merged()
    members = [factorized(40), chow_liu(rows, 1.0, rng)[0]]
    priors = [0.01 * laplace(member.graph) for member in members]
    pairs = zip(members, priors, strict=True)
    members = [estimate(m.graph, element_counts(m, rows) + prior) for m, prior in pairs]
    fit = em.Fit(members, np.full(2, 0.5), priors, np.arange(2))
    stacking, plain = (combine(name, fit, rows, 100, 1e-4, rng)[0] for name in ("stacking", "em"))
    assert stacking[1] < plain[1] - 0.05
