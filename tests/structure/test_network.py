"""Networks over binned columns, against enumeration."""

import itertools

import numpy as np
import pytest

from skpsdd.circuit.queries.likelihood import log_likelihood
from skpsdd.circuit.weighted import Mixture
from skpsdd.structure.network import conditions
from skpsdd.structure.network.bins import Layout
from skpsdd.structure.network.chained import Columns, completions
from skpsdd.structure.network.growing import Problem
from skpsdd.structure.network.information import Coarse, mutual_information
from skpsdd.structure.network.teams import BinnedRows, learn_team, rules_alone

SIZES = np.array([3, 4, 2, 5])
LAYOUT = Layout(SIZES, np.array([False, True, False, True]), np.zeros(4, bool))
EVERY = np.array(list(itertools.product(*map(range, SIZES))), np.int16)


def random_condition(rng, depth=2):
    """A condition, and its truth in each of EVERY."""
    if depth == 0:
        column = rng.integers(4)
        flags = rng.random(SIZES[column]) < 0.7
        return conditions.among(int(column), flags), flags[EVERY[:, column]]
    if (shape := rng.integers(4)) == 0:
        listed = EVERY[rng.random(len(EVERY)) < 0.1][:, [3, 0]].tolist()
        truth = np.array([row in listed for row in EVERY[:, [3, 0]].tolist()])
        return conditions.table([3, 0], listed, True), truth
    parts, truths = zip(*(random_condition(rng, depth - 1) for _ in range(3)), strict=True)
    if shape == 1:
        weighted = zip(parts, (1, 2, 3), strict=True)
        return conditions.at_least(weighted, 3), np.dot((1, 2, 3), truths) >= 3
    if shape == 2:
        return conditions.any_of(parts), np.any(truths, axis=0)
    return conditions.all_of(parts), np.all(truths, axis=0)


def problem_of(rules):
    classes = [conditions.classes(rules, j, size) for j, size in enumerate(SIZES)]
    n_bits, related = LAYOUT.n_bits, np.ones((4, 4), bool)
    prior, centres = 1 / SIZES[LAYOUT.owner], np.full(n_bits, np.nan)
    return Problem(
        LAYOUT,
        prior,
        np.ones(n_bits, bool),
        centres,
        rules,
        classes,
        related,
        np.zeros(len(related), bool),
        entangled=[],
        outcomes={},
    )


def joint(mixture):
    return np.exp(log_likelihood(mixture, LAYOUT.cells(EVERY)))


@pytest.mark.parametrize("seed", range(20))
def test_the_rules_alone_allow_just_the_valid_rows(seed):
    rules, truth = random_condition(np.random.default_rng(seed))
    circuit = rules_alone(problem_of(rules))
    assert (circuit is None) == (not truth.any())
    if circuit is not None:
        chances = joint(Mixture.of(circuit))
        assert np.array_equal(chances > 0, truth) and chances.sum() == pytest.approx(1)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("n_members", [1, 3])
def test_a_team_learns_a_known_distribution_within_its_rules(seed, n_members):
    rng = np.random.default_rng(seed)
    rules, truth = random_condition(rng)
    rules, truth = (rules, truth) if truth.any() else (conditions.ALWAYS, ~truth)
    wanted = truth * np.exp(1.5 * (EVERY[:, 0] == EVERY[:, 1]) + EVERY[:, 2] * EVERY[:, 3] / 2)
    counts = rng.multinomial(50_000, wanted / wanted.sum()).astype(float)
    team = learn_team(
        problem_of(rules), BinnedRows(EVERY, counts, counts, counts).merged(), n_members, 64, rng
    )
    chances = joint(team)
    assert np.array_equal(chances > 0, truth) and chances.sum() == pytest.approx(1)
    assert np.abs(chances - wanted / wanted.sum()).sum() < 0.06


def test_mutual_information_equals_its_closed_form():
    codes, weights = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.int16), np.array([4, 1, 1, 4])
    coarse = Coarse.of(Layout.of_bits(2), codes, 1e6 * weights)
    expected = 0.8 * np.log(1.6) + 0.2 * np.log(0.4)
    assert mutual_information(coarse, coarse, 1e6 * weights)[0, 1] == pytest.approx(expected, 1e-4)


def test_chained_trees_keep_observed_cells_and_the_conditional():
    rng = np.random.default_rng(0)
    first = rng.random(6000) < 0.5
    codes = np.c_[first, rng.random(6000) < np.where(first, 0.9, 0.2)].astype(np.int16)
    codes[first & (rng.random(6000) < 0.8), 1] = -1
    (drawn,) = completions(Columns.of_bits(2), codes, np.ones(6000), np.ones(6000), 1, rng)
    assert np.array_equal(drawn[codes >= 0], codes[codes >= 0])
    assert drawn[codes[:, 1] < 0, 1].mean() == pytest.approx(0.9, abs=0.04)
