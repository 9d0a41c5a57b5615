"""Tables as people hold them give the result of a clean one, or a message that names the cause."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skpsdd import CircuitClassifier, CircuitImputer, Constraint, FullyFactorized

CLEAN = np.array([[1, np.nan], [0, 1], [np.nan, 0], [1, 0], [1, 0]])
MASKED = np.ma.array(np.nan_to_num(CLEAN, nan=1).astype(int), mask=np.isnan(CLEAN))
NULLABLE = pd.DataFrame(CLEAN).astype("Int64")
HOLED = {
    "NA in a list": NULLABLE.astype(object).to_numpy().tolist(),
    "NA in an array": NULLABLE.astype(object).to_numpy(),
    "NA among bools": pd.DataFrame(CLEAN).astype("boolean").to_numpy(),
    "masked": MASKED,
    "masked bools": MASKED.astype(bool),
    "masked rows": list(MASKED),
    "sparse NaN": pd.DataFrame(CLEAN).astype(pd.SparseDtype(float)),
    "sparse ones": pd.DataFrame(CLEAN).astype(pd.SparseDtype(float, 1.0)),
    "sparse zeros": pd.DataFrame(CLEAN).astype(pd.SparseDtype(float, 0.0)),
    "partly sparse": pd.DataFrame(CLEAN).astype({0: pd.SparseDtype(float)}),
}


@pytest.mark.parametrize("form", HOLED)
@pytest.mark.filterwarnings("error")
def test_every_kind_of_hole_is_not_observed(form):
    X, expected = HOLED[form], FullyFactorized().fit(CLEAN).score_samples(CLEAN)
    assert (FullyFactorized().fit(X).score_samples(X) == expected).all()
    assert Constraint.from_formula("~x1", 2).check(X).tolist() == [True, False, True, True, True]


def test_the_value_under_a_mask_is_not_read():
    assert CircuitImputer(FullyFactorized()).fit_transform(MASKED)[0].tolist() == [1, 0]
    model = FullyFactorized().fit(CLEAN)
    for row in (MASKED[0], [1, pd.NA], NULLABLE.iloc[0], {0: 1, 1: pd.NA}):
        assert model.probability("x1", given=row) == pytest.approx(model.probability("x1"))


def fitted(X):
    """A method that reads a table, of each kind of estimator."""
    density = FullyFactorized()
    yield density.fit(X).score_samples
    yield CircuitImputer(density).fit(X).transform
    yield CircuitClassifier(density).fit(X, [0, 1, 0, 1, 0]).predict


@pytest.mark.parametrize("labels", [[101, 205], [0, 1], [("a", 1), ("a", 2)]])
def test_labels_that_are_not_strings_must_keep_their_order(labels):
    X = pd.DataFrame(CLEAN, columns=pd.Index(labels))
    for method in fitted(X):
        with pytest.raises(ValueError, match="same order"):
            pickle.loads(pickle.dumps(method))(X.iloc[:, ::-1])
        with pytest.warns(UserWarning, match="new: 7, 8.*by position"):
            assert (method(X.set_axis([7, 8], axis=1)) == method(CLEAN)).all()


def test_a_refit_forgets_the_labels():
    X = pd.DataFrame(CLEAN, columns=[101, 205])
    model = FullyFactorized().fit(X).fit(CLEAN[:, ::-1])
    assert (model.score_samples(X[[205, 101]]) == model.score_samples(CLEAN[:, ::-1])).all()


@pytest.mark.filterwarnings("error")
def test_polars_keeps_its_names():
    X = pl.DataFrame(CLEAN, schema=["a", "b"], orient="row")
    for method in fitted(X):
        assert method.__self__.feature_names_in_.tolist() == ["a", "b"]
        assert (method(X) == method(pd.DataFrame(CLEAN, columns=["a", "b"]))).all()
        with pytest.raises(ValueError, match="same order"):
            method(X[["b", "a"]])
        with pytest.raises(ValueError, match="missing: b"):
            method(X[["a"]])


DAY = datetime.datetime(2020, 1, 1)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("value", [DAY, DAY.date(), DAY - DAY, DAY.time()])
def test_dates_are_refused_with_their_column_and_the_cure(library, value):
    for table in ({"paid": [0, 1], "when": [value] * 2}, {"when": [value, None]}):
        with pytest.raises(ValueError, match="(?s)in 'when'.*TableDensity"):
            FullyFactorized().fit(library.DataFrame(table))


def test_other_columns_that_are_not_bits_point_to_table_density():
    for X in ([[0, 3]], [["a", "b"]], np.array([[DAY]], "datetime64[D]")):
        with pytest.raises(ValueError, match="TableDensity"):
            FullyFactorized(binarize=None).fit(X)


@pytest.mark.filterwarnings("error")
def test_weights_that_are_shares_give_the_model_of_the_plain_rows():
    X = np.arange(200)[:, None] < 10
    model = FullyFactorized().fit(X)
    for total in (1, 10):
        shared = FullyFactorized().fit(X, sample_weight=np.full(200, total / 200))
        assert shared.score_samples(X) == pytest.approx(model.score_samples(X))
    assert model.score(X, sample_weight=np.full(200, 1 / 200)) == pytest.approx(model.score(X))
