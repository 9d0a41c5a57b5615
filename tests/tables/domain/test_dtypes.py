"""Every dtype of every library is sampled, imputed and repaired in its own type."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io

from skpsdd import CircuitImputer, Constraint, FullyFactorized, SamplePSDDEnsemble, TableDensity

N = 120
rng = np.random.default_rng(0)
SMALL, WORDS = rng.integers(1, 90, N), rng.choice(["low", "mid", "high"], N)
DAYS = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(300, size=N), "D")
TIMES = DAYS + pd.to_timedelta(rng.integers(86_400, size=N), "s")
CENTS = [Decimal(int(x)).scaleb(-2) for x in rng.integers(10**5, size=N)]


def density(**options):
    return TableDensity(n_estimators=1, random_state=0, **options)


def arrow_table():
    rng = np.random.default_rng(1)
    columns = {
        "text": pa.array(WORDS),
        "large": pa.array(WORDS).cast(pa.large_string()),
        "dictionary": pa.array(rng.permutation(WORDS)).dictionary_encode(),
        "ranked": pa.array(pd.Categorical(WORDS, ["low", "mid", "high", "top"], ordered=True)),
        "bool": pa.array(SMALL > 40),
        "int8": pa.array(SMALL, pa.int8()),
        "float32": pa.array(rng.random(N), pa.float32()),
        "decimal": pa.array(CENTS, pa.decimal128(7, 2)),
        "date": pa.array(DAYS.date),
        "at": pa.array(TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo").as_unit("ms")),
        "duration": pa.array((TIMES - DAYS).as_unit("s")),
    }
    holes = rng.random((len(columns), N)) < 0.1
    kept = (pa.array(np.arange(N), mask=mask) for mask in holes)
    return pa.table(
        {name: x.take(rows) for (name, x), rows in zip(columns.items(), kept, strict=True)}
    )


def test_an_arrow_table_keeps_its_names_and_types():
    table = arrow_table()
    imputer = CircuitImputer(density(constraint='ranked >= "mid" <-> text != "low"')).fit(table)
    filled, rows = imputer.transform(table), imputer.estimator_.sample(50, random_state=0)
    assert filled.schema == rows.schema == table.schema
    assert imputer.estimator_.violations(rows).column(0).to_pylist() == [False] * 50
    for old, new in zip(table.to_pylist(), filled.to_pylist(), strict=True):
        assert all(new[name] is not None and old[name] in (None, new[name]) for name in old)


def test_an_arrow_table_of_bits_keeps_its_names():
    table = pa.table({"a": [0, 1, 1], "b": [0, 0, 1]})
    rows = (
        SamplePSDDEnsemble(n_estimators=2, constraint="b -> a")
        .fit(table)
        .sample(20, random_state=0)
    )
    assert rows.column_names == ["a", "b"]
    constraint = Constraint.from_formula("b -> a", ["b", "a"])
    assert constraint.check(rows).all()
    assert constraint.deduce(pa.table({"a": [None], "b": [1]})).to_pylist() == [{"a": 1, "b": 1}]


def test_parquet_read_into_arrow_types():
    file = io.BytesIO()
    pl.from_arrow(arrow_table()).write_parquet(file)
    frame = pd.read_parquet(file, dtype_backend="pyarrow")
    imputer = CircuitImputer(density()).fit(frame)
    filled, rows = imputer.transform(frame), imputer.estimator_.sample(50, random_state=0)
    assert filled.dtypes.equals(frame.dtypes) and rows.dtypes.equals(frame.dtypes)
    assert filled.notna().all(axis=None) and filled.decimal[frame.decimal.notna()].equals(
        frame.decimal.dropna()
    )


def test_sparse_columns_strings_and_decimal_objects():
    rng = np.random.default_rng(1)
    holes = rng.random(N) < 0.1
    frame = pd.DataFrame(
        {
            "counts": pd.arrays.SparseArray(SMALL * (SMALL > 60), fill_value=0),
            "flags": pd.arrays.SparseArray(SMALL > 80),
            "rare": pd.arrays.SparseArray(np.where(holes, np.nan, SMALL / 2)),
            "python": pd.Series(WORDS, dtype="string[python]").mask(holes),
            "arrow": pd.Series(WORDS, dtype="string[pyarrow]").mask(holes),
            "money": pd.Series(CENTS).mask(holes, None),
        }
    )
    imputer = CircuitImputer(density()).fit(frame)
    for rows in (imputer.transform(frame), imputer.estimator_.sample(50, random_state=0)):
        assert rows.dtypes.equals(frame.dtypes) and not any(rows[x].isna().any() for x in rows)
        assert {(type(x), x.as_tuple().exponent) for x in rows.money} == {(Decimal, -2)}


def test_wide_integers_and_names_like_patterns_in_polars():
    cells = [None, *SMALL[1:].tolist()]
    frame = pl.DataFrame({"^a.*$": cells, "ab": pl.Series(cells[::-1], dtype=pl.Int128)})
    imputer = CircuitImputer(density(constraint="`^a.*$` > 0")).fit(frame)
    filled = imputer.transform(frame)
    assert filled.schema == imputer.estimator_.sample().schema == frame.schema
    assert filled.rows()[1:-1] == frame.rows()[1:-1] and None not in filled.row(0)


@pytest.mark.parametrize("estimator", [TableDensity(), FullyFactorized(), CircuitImputer()])
def test_a_lazy_frame_is_told_to_collect(estimator):
    with pytest.raises(TypeError, match=r"Pass X.collect\(\)"):
        estimator.fit(pl.LazyFrame({"a": [0, 1]}))


@pytest.mark.parametrize("estimator", [TableDensity(), CircuitImputer()])
def test_a_huge_integer_is_named(estimator):
    with pytest.raises(ValueError, match="'a' has an integer that is too large"):
        estimator.fit(pd.DataFrame({"a": pd.Series([1, 10**400], dtype=object)}))


def test_skops_loads_categories_of_times():
    rng = np.random.default_rng(1)
    some = DAYS[:4][rng.integers(4, size=N)]
    columns = some, some.tz_localize("Europe/Paris"), some - DAYS[0], pd.cut(DAYS, 3)
    frame = pd.DataFrame({name: pd.Categorical(x) for name, x in zip("abcd", columns, strict=True)})
    model = density().fit(frame)
    data = skops.io.dumps(model)
    twin = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    assert twin.sample(20, random_state=0).equals(model.sample(20, random_state=0))
    assert twin.sample().dtypes.equals(frame.dtypes)
    assert twin.probability(f'a == "{DAYS[0].date()}"') > 0.1


def test_polars_dates_reach_the_year_9999():
    ends = [datetime.date.max if x > 45 else day for x, day in zip(SMALL, DAYS.date, strict=True)]
    rows = density().fit(pl.DataFrame({"end": ends})).sample(1000, random_state=0)
    assert (rows["end"] == datetime.date.max).mean() == pytest.approx(np.mean(SMALL > 45), abs=0.06)


def test_sums_of_time_stamps_and_of_large_decimals_are_exact():
    rng = np.random.default_rng(1)
    ticks = pd.to_timedelta(rng.integers(10**11, size=(2, N)).ravel(), "us")
    times = pd.DataFrame({"a": DAYS + ticks[:N], "d": ticks[N:]}).assign(b=lambda t: t.a + t.d)
    money = pd.DataFrame(
        {x: [Decimal(int(n)).scaleb(-2) for n in rng.integers(10**14, size=N)] for x in "ad"}
    )
    for frame in (times, money.assign(b=money.a + money.d)):
        rows = density(constraint="a + d == b").fit(frame).sample(500, random_state=0)
        assert (rows.a + rows.d == rows.b).all()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_repair_widens_a_narrow_integer(library):
    rng = np.random.default_rng(1)
    a, b = rng.integers(200, size=(2, N))
    imputer = CircuitImputer(density(constraint="a + b == t"), repair={"a": np.inf, "b": np.inf})
    imputer.fit(library({"a": a, "b": b, "t": a + b}))
    cells = {"a": np.array([150]), "b": np.array([151]), "t": np.array([7], np.uint8)}
    assert np.asarray(imputer.transform(library(cells))["t"]).tolist() == [301]


def test_an_unrounded_cell_leaves_the_others_their_cents():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": np.r_[1 / 3, rng.gamma(2, 50, N).round(2)]})
    model = density().fit(frame)
    rows = model.sample(500, random_state=0)
    assert rows.equals(rows.round(2)) and np.isfinite(model.score_samples(frame)).all()
    listed = density(constraint="combinations(x, y)", min_count=1).fit(frame.assign(y=frame.x > 1))
    assert set(listed.sample(2000, random_state=0).x) == set(frame.x)


@pytest.mark.parametrize("n", [5, N])
def test_a_tiny_value_is_not_zero_but_a_residue_is(n):
    frame = pd.DataFrame({"a": np.r_[2e-9, SMALL[:n]]})
    imputer = CircuitImputer(density(constraint="a > 0"), repair=True).fit(frame)
    assert imputer.transform(frame).equals(frame)
    assert np.isfinite(density(constraint="a > 0").fit(frame).score_samples(frame)).all()
    frame.loc[0, "a"] = 0.3 - 0.2 - 0.1
    assert not density(constraint="a >= 0").fit(frame).violations(frame).any(axis=None)


def test_arrow_dictionaries_of_times_and_long_keys():
    days = pa.array([None, *DAYS.date[:3].tolist() * 20]).dictionary_encode()
    table = pa.table({"day": days, "key": 2**60 + np.arange(61), "n": SMALL[:61]})
    filled = CircuitImputer(density(identifiers=["key"])).fit_transform(table)
    assert filled.to_pylist()[1:] == table.to_pylist()[1:] and not filled["day"].null_count
    with pytest.raises(TypeError, match="'cut' holds lists or dicts"):
        density().fit(pa.table(pd.DataFrame({"cut": pd.cut(SMALL, 3)})))
