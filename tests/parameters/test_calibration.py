import numpy as np
import pytest
from scipy.special import softmax

from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.weighted import Mixture
from skpsdd.parameters.calibration import Fold, refine, temper
from skpsdd.structure.empirical import empirical_member

from oracle import all_rows

SETS = all_rows(3).astype(np.int8)
PRIOR = np.array([8, 1, 2, 4, 1, 3, 2, 9]) / 30


@pytest.mark.parametrize("n", [1, 2, 7])
def test_an_empirical_member_gives_each_row_its_share(n):
    rows, rng = all_rows(n).astype(np.int8), np.random.default_rng(0)
    counts = rng.integers(3, size=len(rows)) + (np.arange(len(rows)) == 0)
    member = empirical_member(rows[counts > 0], counts[counts > 0])
    assert np.exp(log_likelihood(Mixture.of(member), rows)) == pytest.approx(counts / counts.sum())


def exact_fold(matrix, offset):
    """Every set of labels for each of some rows, weighted by its true probability."""
    suggested = np.random.default_rng(0).normal(1, 2, size=(40, 3))
    log_odds = suggested @ matrix + offset
    p = softmax(np.log(PRIOR) + log_odds @ SETS.T, axis=1)
    density = Mixture.of(empirical_member(SETS, PRIOR))
    rows = suggested.repeat(8, axis=0), np.tile(SETS, (40, 1)), 1e4 * p.ravel()
    return Fold(density, *rows), log_odds.repeat(8, axis=0), 1e4 * (p * np.log(p)).sum()


def test_temper_finds_the_scale_the_offset_and_the_likelihood():
    fold, log_odds, likelihood = exact_fold(0.3 * np.eye(3), -0.4)
    calibration, reached = temper([fold])
    assert calibration.apply(fold.suggested) == pytest.approx(log_odds, abs=0.03)
    assert reached == pytest.approx(likelihood, rel=1e-3)


def test_refine_finds_terms_for_each_label_and_pair():
    fold, log_odds, _ = exact_fold(np.array([[1, -0.4, 0], [0, 0.2, 0], [0.3, 0, 0.6]]), [1, 0, -1])
    calibration = refine([fold], temper([fold])[0])
    assert calibration.apply(fold.suggested) == pytest.approx(log_odds, abs=0.15)
