import numpy as np
import pytest

from skpsdd import Strudel
from skpsdd.io import read_psdd, write_psdd

from oracle import all_rows, as_weighted, joint


def test_converges_to_a_distribution_beyond_any_tree():
    p = np.random.default_rng(0).dirichlet(np.ones(32))
    model = Strudel(random_state=0).fit(all_rows(5), sample_weight=1e6 * p)
    assert joint(model) == pytest.approx(p, abs=2e-3)


def test_components_share_a_structure_and_find_clusters():
    rng = np.random.default_rng(0)
    means = rng.choice([0.2, 0.8], (3, 30))
    X = rng.random((6000, 30)) < means[rng.choice(3, 6000, p=[0.2, 0.3, 0.5])]
    single, mixed = (Strudel(n, max_iter=5, random_state=0).fit(X[:3000]) for n in (1, 3))
    assert mixed.score(X[3000:]) > single.score(X[3000:]) + 0.5
    assert np.sort(mixed.weights_) == pytest.approx([0.2, 0.3, 0.5], abs=0.04)
    assert all(
        as_weighted(c).graph is as_weighted(mixed.circuits_[0]).graph for c in mixed.circuits_
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_few_familiar_held_out_rows_do_not_end_the_smoothing(seed):
    X = np.repeat(np.eye(6)[:3], 20, axis=0)
    assert Strudel(5, random_state=seed).fit(X).alpha_ > 0.1


def test_the_circuit_is_deterministic_as_its_file_is(tmp_path):
    p = np.random.default_rng(0).dirichlet(np.ones(32))
    circuit = Strudel(random_state=0).fit(all_rows(5), sample_weight=1e4 * p).circuits_[0]
    write_psdd(circuit, tmp_path / "a.psdd")
    assert circuit.deterministic and read_psdd(tmp_path / "a.psdd").deterministic
    assert np.exp(circuit.score_samples(all_rows(5))) == pytest.approx(joint(circuit))
