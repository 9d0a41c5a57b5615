"""Text columns, unused columns and holes, in every kind of table."""

import pickle

import numpy as np
import pytest

from skpsdd import WMIClassifier, WMIRegressor

pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
pytestmark = pytest.mark.filterwarnings("error")

X = np.arange(12.0)
KIND = np.array(["before", "after", "it's"] * 4)
Y = 1 + 2 * X + 5 * (KIND == "after")
FRAME = pd.DataFrame(
    {
        "x": X,
        "kind": KIND,
        "other": np.where(KIND == "after", "after", "never"),
        "day": pd.date_range("2020-01-01", periods=12, tz="UTC"),
        "tags": [["a"], None, {}] * 4,
    }
)
TRUTH = pytest.approx({"a": 1, "b": 2, "d": 5})


def model(test='kind == "after"', x="x"):
    return WMIRegressor(f"a + b * {x} + where({test}, d, 0)", parameters=dict.fromkeys("abd", 0))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_in_pandas(dtype):
    frame = FRAME.astype({"kind": dtype})
    fitted = pickle.loads(pickle.dumps(model().fit(frame, Y)))
    assert fitted.parameters_ == TRUTH
    assert fitted.predict(frame[:2].assign(kind=["new", "after"])) == pytest.approx([1, 8])


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_text_in_polars(dtype):
    frame = pl.DataFrame({"x": X, "kind": KIND.tolist(), "tags": [[1], None] * 6})
    assert model().fit(frame.cast({"kind": dtype}), Y).parameters_ == TRUTH


def test_text_in_arrays_and_lists():
    rows = FRAME[["x", "kind"]].to_numpy()
    for table in (rows, rows.tolist(), rows.astype(str)):
        assert model("x1 == 'after'", "x0").fit(table, Y).parameters_ == TRUTH


@pytest.mark.parametrize(
    "test",
    ['"after" == kind', 'not kind != "after"', 'kind not in ["before", "it\'s"]', "kind == other"],
)
def test_every_way_to_compare_text(test):
    assert model(test).fit(FRAME, Y).parameters_ == TRUTH


def test_categories_that_are_numbers_stay_numbers():
    frame = FRAME.assign(kind=pd.Categorical([4, 6, 8] * 4))
    assert model("kind in [6]").fit(frame, Y).parameters_ == TRUTH


def test_text_that_no_row_has_is_reported():
    with pytest.warns(UserWarning, match="No row has 'After' .* holds 'after', 'before'") as caught:
        model('kind in ["After", "after"]').fit(FRAME, Y)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("kind > 0", "text in 'kind'.*Compare such a column with text"),
        ('kind > "after"', "Text can only be compared"),
        ('x == "3"', "column x with text, but row 0 holds 0.0"),
        ('a == "after"', "Text can only be compared with a column"),
        ('kind == "after" and kind > 1', "cannot be a number here"),
        ("day > 0", "dates or durations in 'day'"),
    ],
)
def test_columns_of_the_wrong_type(test, message):
    with pytest.raises(ValueError, match=message):
        model(test).fit(FRAME, Y)


def test_holes_in_used_columns_are_named():
    holed = FRAME.astype({"x": "Float64", "kind": "string"})
    holed.loc[3, "x"] = holed.loc[5, "kind"] = pd.NA
    with pytest.raises(ValueError, match="column kind with text, but row 5 holds"):
        model().fit(holed, Y)
    numbers = np.ma.masked_equal(np.c_[X, X], 3)
    objects = holed[["x", "kind"]].to_numpy()
    for table, x in [(holed, "x"), (objects, "x0"), (objects.tolist(), "x0"), (numbers, "x0")]:
        with pytest.raises(ValueError, match=f"NaN in row 3 of the column {x}"):
            model(f"{x} > 5", x).fit(table, Y)


@pytest.mark.parametrize("estimator", [WMIRegressor(), WMIClassifier()])
def test_holes_in_the_target_are_refused(estimator):
    values = [0, 1] * 5 + [1, pd.NA]
    for y in (
        values,
        pd.Series(values, dtype="Int64"),
        pd.Series(values, dtype="boolean"),
        pd.Series(values, dtype="string"),
        np.ma.masked_array([0, 1] * 6, X == 11),
    ):
        with pytest.raises(ValueError, match="contains NaN"):
            estimator.fit(X[:, None], y)


def test_the_columns_of_the_fit_are_checked():
    fitted = model().fit(FRAME, Y)
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(FRAME.iloc[:, ::-1])
    labelled = FRAME[["x", "kind"]].set_axis([101, 205], axis=1)
    fitted = model("x1 == 'after'", "x0").fit(labelled, Y)
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(labelled[[205, 101]])
    with pytest.raises(ValueError, match="has 3 features"):
        fitted.predict([[1, "after", 2]])
