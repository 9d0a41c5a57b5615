"""Tables come back as they went in, and TableDensity behaves as an estimator."""

import datetime
import io
import pickle
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from sklearn.base import clone

from skpsdd import TableDensity
from skpsdd.data.validation import share_not_binary

from conformance import assert_passes_checks

N = 120
rng = np.random.default_rng(0)
SMALL, WORDS = rng.integers(1, 90, N), rng.choice(["low", "mid", "high"], N)
DAYS = pd.Timestamp("2021-01-01") + pd.to_timedelta(SMALL * 3, "D")
TIMES = DAYS + pd.to_timedelta(rng.integers(86_400, size=N), "s")
HOLES = rng.random(N) < 0.2


def fit(table, **options):
    return TableDensity(n_estimators=1, random_state=0, **options).fit(table)


def pandas_table():
    return pd.DataFrame(
        {
            "text": WORDS,
            "string": pd.Series(WORDS, dtype="string").mask(HOLES),
            "object": pd.Series(WORDS, dtype=object),
            "ranked": pd.Categorical(WORDS, ["low", "mid", "high", "top"], ordered=True),
            "interval": pd.cut(SMALL, 3),
            "bool": SMALL > 40,
            "boolean": pd.Series(SMALL > 20, dtype="boolean").mask(HOLES),
            "uint8": SMALL.astype("uint8"),
            "Int64": pd.Series(SMALL, dtype="Int64").mask(HOLES),
            "year": 1950 + SMALL,
            "cents": (SMALL * 1.01).round(2),
            "float32": (SMALL / 10).astype("float32"),
            "tiny": rng.random(N) * 1e-12,
            "constant": 2.5,
            "day": DAYS.as_unit("s").where(~HOLES),
            "date": DAYS.date,
            "local day": DAYS.tz_localize("Europe/Paris"),
            "duration": TIMES - DAYS,
        }
    )


@pytest.mark.parametrize("empty", ["unknown", "value"])
def test_pandas_types_come_back(empty):
    frame = pandas_table()
    model = fit(frame, empty=empty, constraint='ranked >= "mid" <-> text != "low"')
    rows = model.sample(500, random_state=0)
    assert rows.dtypes.equals(frame.dtypes)
    assert list(rows.ranked.cat.categories) == ["low", "mid", "high", "top"]
    assert rows.isna().any().equals(frame.isna().any() & (empty == "value"))
    assert (rows.cents.round(2) == rows.cents).all() and rows.tiny.nunique() == 500
    assert set(rows.float32) <= set((np.arange(100) / 10).astype("float32"))
    assert (rows["local day"].dt.hour == 0).all() and type(rows.date[0]) is datetime.date
    assert (rows.constant == 2.5).all() and "top" not in set(rows.ranked)
    assert np.isfinite(model.score_samples(rows)).all()


def test_polars_types_come_back():
    frame = pl.DataFrame(
        {
            "text": [None if hole else str(word) for word, hole in zip(WORDS, HOLES, strict=True)],
            "enum": pl.Series(WORDS).cast(pl.Enum(["mid", "low", "high"])),
            "categorical": pl.Series(WORDS).cast(pl.Categorical),
            "bool": SMALL > 40,
            "int16": pl.Series(np.where(HOLES, np.nan, SMALL), nan_to_null=True).cast(pl.Int16),
            "float": SMALL / 4,
            "decimal": [Decimal(int(x)).scaleb(-2) for x in SMALL],
            "date": DAYS.date.tolist(),
            "time": pl.Series(TIMES.to_numpy()).dt.replace_time_zone("Asia/Tokyo"),
            "duration": (TIMES - DAYS).to_numpy().astype("m8[ms]"),
        }
    )
    model = fit(frame, empty="value", constraint=['time >= "2021-01-04"', "text == enum"])
    rows = model.sample(300, random_state=0, given={"enum": "low"})
    assert rows.schema == frame.schema and set(rows["text"]) == {"low", None}
    assert frame["time"].min() <= rows["time"].min() and rows["int16"].null_count() > 0
    assert model.violations(rows).sum().row(0) == (0, 0)
    assert np.isfinite(model.score_samples(rows)).all()


def test_arrays_and_lists_keep_their_types():
    numbers = np.c_[SMALL, SMALL % 3].astype(np.int32)
    rows = fit(numbers, categorical=[0], min_count=1).sample(200, random_state=0)
    assert rows.dtype == np.int32 and set(rows[:, 0]) <= set(SMALL)
    mixed = [[str(word), int(x), x / 2] for word, x in zip(WORDS, SMALL, strict=True)]
    model = fit(mixed, constraint="x2 < x1")
    assert [type(x) for x in model.sample(random_state=0)[0]] == [str, int, float]
    assert model.violations([["low", 1, 2.0]]).tolist() == [[True]]


def test_a_bare_date_is_midnight_in_the_zone_of_the_column():
    frame = pd.DataFrame({"at": TIMES.tz_localize("UTC").tz_convert("America/New_York")})
    rows = fit(frame).sample(200, random_state=0, given='"2021-06-01" <= at < "2021-06-02"')
    assert set(rows["at"].dt.date) == {datetime.date(2021, 6, 1)}
    assert rows.dtypes.equals(frame.dtypes)
    both = pd.DataFrame({"day": DAYS.date, "at": TIMES})
    rows = fit(both, constraint="0 <= at - day < 1").sample(200, random_state=0)
    assert (rows["at"].dt.date == rows.day).all()


def test_an_unseen_category_is_not_an_empty_cell():
    frame = pd.DataFrame({"word": pd.Series(WORDS).mask(HOLES), "n": SMALL})
    new = pd.DataFrame({"word": ["low", None, "never"], "n": 5})
    assert np.argsort(fit(frame).score_samples(new)).tolist() == [2, 0, 1]
    model = fit(frame.assign(n=SMALL * ~HOLES), constraint="empty(word) <-> n == 0")
    assert fit(frame).violations(new).shape == (3, 0)
    assert model.violations(new).iloc[:, 0].tolist() == [False, True, False]


def test_what_training_never_showed_has_a_finite_score():
    model = fit(pd.DataFrame({"word": WORDS, "n": SMALL, "x": SMALL / 10}), empty="value")
    new = pd.DataFrame({"word": ["new", None], "n": [-(10**15), None], "x": [1e100, 0.123]})
    assert np.isfinite(model.score_samples(new)).all()


@pytest.mark.parametrize(
    "column, message",
    [
        ([f"id{i}" for i in range(N)], "'odd' looks like ids or free text"),
        ([1.0, np.inf] * (N // 2), "infinity: column 'odd' has inf in row 1"),
        ([1.5, "?"] * (N // 2), "'odd' mixes text, such as '\\?'"),
        (["n/a", *map(str, range(N - 1))], "all its values but 'n/a' are numbers"),
        (2**60 + SMALL, "past the limit of 2\\*\\*53: column 'odd'"),
    ],
    ids=range(5),
)
def test_a_bad_column_is_named_and_the_earlier_model_is_kept(column, message):
    model = fit(pd.DataFrame({"n": SMALL}))
    with pytest.raises(ValueError, match=message):
        model.fit(pd.DataFrame({"n": SMALL, "odd": column}))
    assert list(model.sample()) == ["n"] and model.n_features_in_ == 1


def test_a_csv_as_people_save_it():
    text = "size (m²),kind,note\r\n" + "".join(
        f"{n},{w},\r\n" for n, w in zip(SMALL, WORDS, strict=True)
    )
    frame = pd.read_csv(io.StringIO(text + ",,\r\n"))
    with pytest.warns(UserWarning, match="No row has a value in 'note'"):
        model = fit(frame, constraint="`size (m²)` > 0")
    assert model.sample(50).isna().sum().tolist() == [0, 0, 50]
    with pytest.raises(ValueError, match="held numbers in training, and now holds text"):
        model.score(frame.assign(**{"size (m²)": "big"}))


def test_weights_equal_repeated_rows_in_any_order():
    frame, weights = pandas_table(), rng.integers(3, size=N)
    repeated = frame.loc[frame.index.repeat(weights)].sample(frac=1, random_state=0)
    model = TableDensity(n_estimators=2, random_state=0)
    expected = model.fit(repeated).score_samples(frame)
    assert model.fit(frame, sample_weight=weights).score_samples(frame) == pytest.approx(expected)


def test_saving_and_n_jobs_change_nothing():
    frame = pandas_table().drop(columns="interval")
    rules = ["combinations(text, ranked)", "bool -> uint8 + 1950 == year"]
    model = TableDensity(n_estimators=2, constraint=rules, random_state=0).fit(frame)
    expected = model.sample(20, random_state=0)
    data = skops.io.dumps(model)
    assert all(name.count(".") == 1 for name in skops.io.get_untrusted_types(data=data))
    with joblib.parallel_config("threading"):
        parallel = clone(model).set_params(n_jobs=2).fit(frame)
    for twin in (pickle.loads(pickle.dumps(model)), parallel):
        assert twin.sample(20, random_state=0).equals(expected)
        assert np.array_equal(twin.score_samples(frame), model.score_samples(frame))


def test_which_tables_are_binary():
    def is_binary(X):
        return share_not_binary(X) == 0

    assert is_binary([[0, 1], [np.nan, 1]]) and is_binary(pandas_table()[["bool", "boolean"]])
    assert not any(
        map(is_binary, ([[0, 2]], [["a", "b"]], pandas_table(), pandas_table()[["day"]]))
    )


def test_check_estimator():
    assert_passes_checks(TableDensity(n_estimators=2), at_least=40)
