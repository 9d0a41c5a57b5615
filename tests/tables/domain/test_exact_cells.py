"""Cells keep their order, their hours and their digits on the way into a model and out of it."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sklearn import config_context

from skpsdd import CircuitImputer, CircuitOutlierDetector, TableDensity, check_rules, find_rules

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]


def density(**options):
    return TableDensity(n_estimators=1, random_state=0, **options)


def in_arrow_types(cells):
    return pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype)


def listed(table, name):
    return pa.table(table)[name].to_pylist()


def ranked(*dictionaries):
    chunks = [
        pa.DictionaryArray.from_arrays([*range(len(labels)), None] * 10, labels, ordered=True)
        for labels in dictionaries
    ]
    return {"rank": pa.chunked_array(chunks)}


@pytest.mark.parametrize("library", [pa.table, in_arrow_types])
def test_the_chunks_of_an_ordered_dictionary_give_one_order(library):
    table = library(ranked(["mid", "high"], ["low", "high"], ["low", "mid"]))
    is_low = [x == "low" for x in listed(table, "rank")]
    assert np.asarray(check_rules(table, 'rank >= "mid"')).ravel().tolist() == is_low
    filled = pa.table(CircuitImputer(density()).fit_transform(table))
    assert filled["rank"].chunk(0).dictionary.to_pylist() == ["low", "mid", "high"]


@pytest.mark.parametrize(
    ("second", "message"),
    [(["b", "a"], "disagree on the order of"), (["a", "c"], "leave the order of 'b', 'c' open")],
)
def test_chunks_that_give_no_one_order_are_refused(second, message):
    with pytest.raises(ValueError, match=f"'rank' is an ordered dictionary whose chunks {message}"):
        density().fit(pa.table(ranked(["a", "b"], second)))


def test_chunks_may_have_more_categories_than_their_indices_count():
    codes = pa.array([*range(100), None] * 3, pa.int8())
    chunks = [pa.DictionaryArray.from_arrays(codes, [f"{x}{i}" for i in range(100)]) for x in "ab"]
    table = pa.table({"k": pa.chunked_array(chunks)})
    filled = CircuitImputer(density()).fit_transform(table)
    assert filled.filter(table["k"].is_valid()).to_pylist() == table.drop_null().to_pylist()


def test_a_record_batch_is_a_table():
    batch = pa.record_batch({"a": [1, 2, 3, None] * 20, "b": [2, 4, 6, 4] * 20})
    filled = CircuitImputer(density(constraint="b == 2 * a")).fit_transform(batch)
    assert listed(filled, "a") == [1, 2, 3, 2] * 20
    assert find_rules(batch) == find_rules(pa.table(batch)) != []
    bits = pa.record_batch({"a": [0, 1] * 20, "b": [0, 1] * 20})
    assert CircuitOutlierDetector(random_state=0).fit(bits).correct(bits).equals(pa.table(bits))


def test_a_field_is_not_null_until_a_cell_is_emptied():
    schema = pa.schema([pa.field(name, pa.int64(), nullable=False) for name in "ab"])
    full = pa.table({"a": [0, 1] * 20, "b": [1, 1] * 20}, schema)
    assert density().fit(full).sample(5).schema == schema
    imputer = CircuitImputer(density(constraint="a == 0 <-> empty(b)"), repair={"a": np.inf})
    mended = imputer.fit(pa.table({"a": [0, 1] * 20, "b": [None, 1] * 20})).transform(full)
    assert listed(mended, "b") == [None, 1] * 20
    assert [field.nullable for field in mended.schema] == [False, True]


def test_arrow_from_polars_keeps_its_views():
    words = ["x", "x", "y", None] * 20
    types = {"text": pl.String, "kind": pl.Categorical, "rank": pl.Enum(["y", "x"])}
    table = pa.table(pl.DataFrame(dict.fromkeys(types, words), types))
    imputer = CircuitImputer(density()).fit(table)
    filled = imputer.transform(table)
    assert filled.schema.types == imputer.estimator_.sample().schema.types == table.schema.types
    assert filled.to_pydict() == dict.fromkeys(types, ["x", "x", "y", "x"] * 20)


def test_arrow_needs_no_pandas():
    code = """import sys
class NoPandas:
    def find_spec(self, name, *args):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoPandas())
import pyarrow as pa, skpsdd
table = pa.table({"n": [1, None, 3], "x": [1.5, 0.5, 2.5], "flag": [True, None, False]})
print(skpsdd.check_rules(table, "n < x").column(0).to_pylist())"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.strip() == "[False, False, True]"


@pytest.mark.parametrize("library", [*LIBRARIES, in_arrow_types])
@pytest.mark.parametrize("cell", [[1], {"a": 1}, b"a"])
def test_a_column_of_another_type_is_named(library, cell):
    with pytest.raises(TypeError, match="Column 'odd' holds (lists or dicts|binary data)"):
        density().fit(library({"n": [1, 2], "odd": [cell, None]}))


def test_complex_and_run_end_encoded_columns_are_named():
    for table in (pd.DataFrame({"odd": [1j]}), pa.table({"odd": pc.run_end_encode([1, 1])})):
        with pytest.raises(TypeError, match="Column 'odd' holds (complex|run-end)"):
            density().fit(table)


@pytest.mark.parametrize("holder", ["dtype", "objects", "array"])
def test_a_fixed_offset_keeps_its_hours_whatever_it_is_called(holder):
    zone = dt.timezone(dt.timedelta(hours=1), "CET")
    times = [None, *(dt.datetime(2021, 7, day, 9, tzinfo=zone) for day in range(1, 30))]
    table = pd.DataFrame({"x0": times}, dtype=None if holder == "dtype" else object)
    table = table.to_numpy() if holder == "array" else table
    assert not np.asarray(check_rules(table, "hour(x0) == 9")).any()
    filled = CircuitImputer(density(constraint="hour(x0) == 9")).fit_transform(table)
    clocks = {(time.hour, time.utcoffset()) for time in np.asarray(filled, object).ravel()}
    assert clocks == {(9, dt.timedelta(hours=1))}


@pytest.mark.parametrize("other", ["2021-07-05T09:00+02:00", "2021-07-05T09:00"])
def test_mixed_offsets_are_refused(other):
    times = [dt.datetime.fromisoformat(text) for text in ("2021-01-04T09:00+01:00", other)]
    with pytest.raises(ValueError, match="Column 't' mixes time zones"):
        check_rules(pd.DataFrame({"t": times}), "hour(t) == 9")


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("output", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output_keeps_the_cells(library, output, kind):
    keys = [None, *range(2**60, 2**60 + 59)]
    day = dt.datetime(2020, 1, 1)
    cells = {"id": keys, "text": ["a", "a", None] * 20, "day": [day, None, day] * 20}
    if library is pd.DataFrame:
        cells["id"] = pd.array(keys, "Int64")
    with config_context(transform_output=output):
        filled = CircuitImputer(density(identifiers=["id"])).fit_transform(library(cells))
    assert isinstance(filled, kind)
    assert pa.table(filled).to_pydict() == {"id": keys, "text": ["a"] * 60, "day": [day] * 60}


@pytest.mark.parametrize(
    "library", [pa.table, in_arrow_types, pl.DataFrame, lambda x: pa.table(x).to_pandas()]
)
@pytest.mark.parametrize(
    "narrow", [pa.date32(), pa.timestamp("ms"), pa.timestamp("s", "Asia/Tokyo"), pa.duration("ms")]
)
def test_a_filled_time_widens_its_unit(library, narrow):
    wide = pa.timestamp("us", getattr(narrow, "tz", None))
    wide = pa.duration("us") if pa.types.is_duration(narrow) else wide
    times = pa.array([0, *np.random.default_rng(0).integers(10**12, size=50)]).cast(wide)
    imputer = CircuitImputer(density(constraint="a == b")).fit(library({"a": times, "b": times}))
    known = times.take([0, None]).cast(narrow)
    filled = imputer.transform(library({"a": times[:2], "b": known}))
    assert nw.from_native(filled)["b"].to_list()[1] == times[1].as_py()


def test_a_filled_time_widens_an_array():
    days = np.arange(60).astype("M8[D]")
    imputer = CircuitImputer(density(constraint="x0 + 0.5 == x1"))
    imputer.fit(np.c_[days, days + np.timedelta64(12, "h")])
    filled = imputer.transform(np.array([["1970-01-03", "NaT"]], "M8[D]"))
    assert filled[0, 1] == np.datetime64("1970-01-03T12")


@pytest.mark.parametrize("library", [pa.table, in_arrow_types, pl.DataFrame])
@pytest.mark.parametrize(
    ("known", "value"),
    [
        (pa.array([1, None], pa.float32()), 2**24 + 1),
        (pa.array([Decimal("1.0"), None]), 1 / 3),
        (pa.array([True, None]), 2),
    ],
)
def test_a_filled_number_widens_its_type(library, known, value):
    numbers = np.r_[1, value * np.arange(1, 40)]
    imputer = CircuitImputer(density(constraint="a == b"))
    imputer.fit(library({"a": numbers, "b": numbers}))
    assert listed(imputer.transform(library({"a": numbers[:2], "b": known})), "b") == [1, value]


@pytest.mark.parametrize("first", [np.int64(2**60), np.uint64(2**63 + 5)])
@pytest.mark.parametrize("fitted", ["categorical", "pandas", "polars", "arrow", "array"])
def test_large_integers_match_as_categories(first, fitted):
    codes = first + np.repeat([1, 2, 3], [10, 60, 30]).astype(first.dtype)
    tables = {
        "categorical": pd.DataFrame({"x0": pd.Categorical(codes)}),
        "pandas": pd.DataFrame({"x0": codes}),
        "polars": pl.DataFrame({"x0": codes}),
        "arrow": pa.table({"x0": codes}),
    }
    table = tables.get(fitted, codes[:, None])
    model = density(categorical=None if fitted == "categorical" else [0]).fit(table)
    for other in [table] if fitted == "array" else tables.values():
        chances = np.exp(model.score_samples(other))[[0, 10, 70]]
        assert chances == pytest.approx([0.1, 0.6, 0.3], abs=0.03)
    drawn = model.sample(200, random_state=0)
    drawn = drawn[:, 0].tolist() if fitted == "array" else listed(drawn, "x0")
    assert set(drawn) == set(codes.tolist())


@pytest.mark.parametrize("library", [*LIBRARIES, in_arrow_types])
def test_a_large_category_is_filled_in_exactly(library):
    codes = [2**60 + 1, 2**60 + 2, 2**60 + 2] * 20
    imputer = CircuitImputer(density()).fit(pd.DataFrame({"k": pd.Categorical(codes)}))
    holes = [2**60 + 1, None]
    table = library({"k": pd.array(holes, "Int64") if library is pd.DataFrame else holes})
    assert listed(imputer.transform(table), "k") == codes[:2]
