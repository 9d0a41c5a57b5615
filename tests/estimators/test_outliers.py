"""CircuitOutlierDetector, on rows whose errors are known."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

from skpsdd import (
    ChowLiuTree,
    CircuitImputer,
    CircuitOutlierDetector,
    SamplePSDDEnsemble,
    TableDensity,
    check_rules,
)

from conformance import assert_passes_checks

TOWNS = {"Lyon": "France", "Nantes": "France", "Bern": "Switzerland", "Graz": "Austria"}
RULES = ["net + freight == gross", "freight <= net"]


def orders(n=900, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"key": [f"k{seed}-{k}" for k in range(n)], "town": rng.choice(list(TOWNS), n)}
    )
    table["land"], table["n"] = table.town.map(TOWNS).astype("category"), rng.integers(1, 9, n)
    table["kilos"] = (table.n * rng.normal(2, 0.1, n)).round(1)
    table["net"] = (table.n * rng.normal(20, 2, n)).round(2)
    table["freight"] = rng.uniform(4, 9, n).round(2)
    return table.assign(gross=(table.net + table.freight).round(2)).set_axis(range(10, 10 + n))


def detector(rules=None, **options):
    density = rules and TableDensity(constraint=rules, identifiers=["key"])
    return CircuitOutlierDetector(density, random_state=0, **options)


@pytest.fixture(scope="module")
def fitted():
    return detector().fit(orders())


@pytest.mark.parametrize("rules", [None, RULES])
def test_each_kind_of_error_is_found_and_corrected(rules):
    clean = orders()
    dirty, heavy = clean.copy(), clean.index[clean.n > 4]
    dirty.loc[10, "town"] = clean.town[10] + "e"
    dirty.loc[11, "town"] = clean.town[11].upper()
    dirty.loc[clean.index[clean.n == 2][20], "n"] = 8
    dirty.loc[heavy[10:12], "kilos"] *= [1000, 10]
    dirty.loc[heavy[12], "net"] /= 100
    dirty.loc[heavy[13], "gross"] *= 10
    model, is_wrong = detector(rules).fit(dirty), (dirty != clean).to_numpy()
    errors = model.cell_errors(dirty)
    assert errors.index.equals(dirty.index) and errors.columns.equals(dirty.columns)
    assert (
        errors.to_numpy()[is_wrong].min() > 0.2 > np.quantile(errors.to_numpy()[~is_wrong], 0.999)
    )
    corrected = model.correct(dirty)
    assert corrected.dtypes.equals(dirty.dtypes) and corrected.key.equals(dirty.key)
    assert (corrected != clean).sum(axis=None) <= (1 if rules else 2)
    assert (model.predict(dirty)[is_wrong.any(axis=1)] == -1).all()


def test_a_clean_table_is_left_alone(fitted):
    for table in (orders(), orders(seed=1)):
        assert (fitted.correct(table) != table).sum(axis=None) <= 2
        assert np.mean(fitted.predict(table) == -1) < 0.03


def test_no_row_vouches_for_itself(fitted):
    scores = fitted.score_samples(orders()), fitted.score_samples(orders(seed=1))
    assert roc_auc_score([1] * 900 + [0] * 900, np.concatenate(scores)) == pytest.approx(
        0.5, abs=0.04
    )


def test_holes_make_a_row_neither_ordinary_nor_odd(fitted):
    table = orders(seed=1)
    holes = table.mask(np.random.default_rng(0).random(table.shape) < 0.4)
    scores = fitted.score_samples(table), fitted.score_samples(holes)
    assert scores[1].mean() == pytest.approx(scores[0].mean(), abs=0.35 * scores[0].std())
    assert not fitted.cell_errors(holes).to_numpy()[holes.isna()].any()
    filled = fitted.correct(holes)
    known = holes.land.isna() & holes.town.notna()
    assert filled.land[known].equals(table.land[known]) and filled.freight.isna().equals(
        holes.freight.isna()
    )


def test_the_chances_rank_the_cells_and_do_not_overstate():
    rng = np.random.default_rng(0)
    cause = rng.integers(5, size=(4000, 1))
    clean = np.where(rng.random((4000, 6)) < 0.995, cause, (cause + 1) % 5)
    dirty = np.where(rng.random(clean.shape) < 0.04, rng.permuted(clean, axis=0), clean)
    errors, is_wrong = detector().fit(dirty).cell_errors(dirty), dirty != clean
    assert all(is_wrong[errors > level].mean() > level for level in (0.05, 0.1, 0.2))
    assert roc_auc_score(is_wrong.ravel(), errors.ravel()) > 0.97 and errors.sum() < is_wrong.sum()


def test_a_row_that_breaks_a_rule_is_an_outlier_and_valid_rows_stay_valid():
    table = orders()
    table.loc[10, "gross"] += 0.01
    table.loc[11, "freight"] = np.nan
    table.loc[12, ["net", "gross"]] = 1000 * table.net[12], 1000 * table.net[12] + table.freight[12]
    model = detector(RULES, contamination=0.05).fit(table)
    scores = model.score_samples(table)
    assert scores.argmin() == 0 and np.isfinite(scores).all()
    assert np.mean(model.predict(table) == -1) == pytest.approx(0.05, abs=0.003)
    assert model.cell_errors(table).iloc[0][["net", "freight", "gross"]].sum() == pytest.approx(
        1, abs=0.02
    )
    corrected = model.correct(table, threshold=0.05)
    assert not check_rules(corrected[1:], RULES).any(axis=None)
    assert corrected.freight[11] == orders().freight[11]


def test_copies_of_a_row_vouch_for_each_other():
    table = pd.DataFrame([*TOWNS.items()] * 50 + [("Lyon", "Austria")])
    assert np.flatnonzero(detector().fit(table).predict(table) == -1).tolist() == [200]


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "density", [None, ChowLiuTree(), SamplePSDDEnsemble(n_estimators=4, constraint="x0 <-> x1")]
)
def test_flipped_bits(kind, density):
    clean = np.repeat(np.random.default_rng(0).integers(2, size=(500, 3)), 4, axis=1)
    dirty = clean.copy()
    dirty[[0, 1, 2], [1, 5, 9]] ^= 1
    X = pl.DataFrame(dirty, [f"x{j}" for j in range(12)]) if kind is pl.DataFrame else kind(dirty)
    model = CircuitOutlierDetector(density, random_state=0).fit(X)
    assert np.flatnonzero(model.predict(X) == -1).tolist() == [0, 1, 2]
    errors, corrected = np.asarray(model.cell_errors(X)), model.correct(X)
    assert type(corrected) is type(X) and errors[3:].max() < 0.05
    corrected = np.asarray(corrected.toarray() if sparse.issparse(X) else corrected)
    assert np.array_equal(corrected, np.where(errors >= 0.5, 1 - dirty, dirty))
    if not isinstance(density, ChowLiuTree):  # One neighbour cannot tell which of the two is wrong.
        assert errors[:3].argmax(axis=1).tolist() == [1, 5, 9] and corrected[0, 1] == clean[0, 1]


def test_saving_and_n_jobs_change_nothing(fitted):
    table = orders(200, seed=2)
    for twin in (
        pickle.loads(pickle.dumps(fitted)),
        pickle.loads(pickle.dumps(fitted)).set_params(n_jobs=2),
    ):
        assert twin.cell_errors(table).equals(fitted.cell_errors(table))
        assert np.array_equal(twin.score_samples(table), fitted.score_samples(table))


@pytest.mark.parametrize("rule", ["turnover == costs + profit", "turnover >= costs"])
def test_a_repair_scales_what_was_given_in_thousands(rule):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"costs": rng.lognormal(13, 1, 600).round(), "margin": rng.uniform(0, 0.3, 600)}
    )
    table = table.assign(profit=(table.costs * table.pop("margin")).round()).eval(
        "turnover = costs + profit"
    )
    dirty = table[:30].assign(turnover=(table.turnover / 1000).round())
    mended = (
        CircuitImputer(TableDensity(constraint=rule), repair=True, random_state=0)
        .fit(table)
        .transform(dirty)
    )
    assert np.mean((mended - table[:30]).abs().max(axis=1) <= 500) > 0.9


@pytest.mark.parametrize("density", [TableDensity(n_estimators=1), None])
def test_check_estimator(density):
    assert_passes_checks(CircuitOutlierDetector(density), at_least=38)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("far", [1e9, 999_999, None])
def test_the_ends_of_a_range_are_left_alone(seed, far):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"n": rng.integers(1, 9, 400), "net": rng.integers(20, 2000, 400)})
    table = table.assign(
        kilos=(table.n * rng.normal(2, 0.1, 400)).round(1), gross=table.net * 6 // 5
    )
    table.loc[3, "kilos"] = far or table.kilos[3]
    assert detector().fit(table).correct(table).drop(3).equals(table.drop(3))


def test_a_few_cells_make_it_sure_of_nothing():
    notes = pd.DataFrame({"x": np.arange(400) % 9, "note": ["refund"] * 2 + [None] * 398})
    for table in (notes, pd.DataFrame({"a": [2, 8], "b": [4.0, 14.9]})):
        assert detector().fit(table).correct(table).equals(table)
