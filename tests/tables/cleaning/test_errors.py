"""The model of errors, against closed forms and known rates."""

import numpy as np
import pandas as pd
import pytest

from skpsdd import CircuitOutlierDetector, TableDensity
from skpsdd.data.typos import Speller
from skpsdd.tables.cleaning.errors import FACTORS, SWAP, slipped_from


def test_a_slip_has_the_mass_of_all_values_that_round_to_it():
    cells = np.random.default_rng(0).integers(100, 1000, (3000, 1))
    (bins,) = TableDensity(1, 1).fit(cells)._model().domain.bins
    sources, logs = slipped_from(bins, np.array([52.0, 5200.0]), 100, 999)
    shrunk, grown = FACTORS.tolist().index(0.1), FACTORS.tolist().index(10)
    assert np.argwhere(logs > -np.inf).tolist() == [[0, shrunk], [1, grown]]
    assert sources[0, shrunk] == sources[1, grown] == 520
    near = np.arange(515.0, 526)
    near = near[bins.codes(near) == bins.codes(520.0)]
    assert np.exp(logs[0, shrunk]) == pytest.approx(np.exp(bins.log_mass(near)).sum())
    assert logs[1, grown] == pytest.approx(bins.log_mass(np.array([520.0]))[0])


def test_a_typo_comes_from_the_nearest_commoner_category():
    speller = Speller(["Lyon", "Lyons", "Bern"], np.array([50, 1, 40]))
    typos = speller.typos(np.array(["Lyno", "Graz"], object), np.zeros(2), speller.stray_letters())
    assert typos.sources[0, typos.chances[0].argmax()] == 0
    assert not typos.chances[1].any()


def test_the_rate_of_swaps_is_found_in_the_column_that_has_them():
    rng = np.random.default_rng(0)
    kind = rng.integers(8, size=3000)
    table = pd.DataFrame(dict.fromkeys("abcd", kind))
    table["a"] = np.where(rng.random(3000) < 0.08, rng.permutation(kind), kind)
    detector = CircuitOutlierDetector(TableDensity(categorical=list("abcd")), random_state=0)
    rates = detector.fit(table)._rates[:, SWAP]
    assert rates[0] > 2 * rates[1:].max()
    assert detector.cell_errors(table).a[table.a != kind].mean() > 10 * rates[1:].max()
