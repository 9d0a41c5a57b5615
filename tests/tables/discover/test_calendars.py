"""Weekdays, times of day and remainders: learnt from the rows, and named in rules."""

import pickle

import numpy as np
import pandas as pd
import pytest

from skpsdd import CircuitImputer, TableDensity

WORKING_DAYS = pd.bdate_range("2021", "2023")


def fit(table, rules=None):
    return TableDensity(constraint=rules, random_state=0).fit(table)


def office_hours(rng, days):
    return pd.Series(days) + pd.to_timedelta(rng.integers(9 * 60, 17 * 60, len(days)), "min")


def is_at_work(times):
    return (times.dt.day_of_week < 5) & times.dt.hour.between(9, 16)


def assert_one_distribution(model, rows, step=1):
    """Over nearly all valid `rows`, the scores sum to 1 and agree with the samples."""
    chances, drawn = np.exp(model.score_samples(rows)) * step, model.sample(20_000, random_state=0)
    shares = drawn.value_counts(normalize=True).reindex(
        pd.MultiIndex.from_frame(rows), fill_value=0
    )
    assert chances.sum() == pytest.approx(1, abs=0.02)
    assert np.abs(np.cumsum(chances) - np.cumsum(shares.to_numpy())).max() < 0.025
    return chances


@pytest.mark.parametrize("zone", [None, "America/New_York", "Asia/Kolkata"])
def test_office_hours_stay_office_hours(zone):
    rng = np.random.default_rng(0)
    at = office_hours(rng, rng.choice(WORKING_DAYS, 600)).dt.tz_localize(zone)
    table = pd.DataFrame({"at": at, "n": rng.integers(5, size=600)})
    model = pickle.loads(pickle.dumps(fit(table)))
    rows = model.sample(2000, random_state=0)
    assert is_at_work(rows["at"]).all() and rows.dtypes.equals(table.dtypes)
    assert model.probability("weekday(at) == 0") == pytest.approx(0.2, abs=0.04)
    assert set(model.sample(50, 0, given="hour(at) == 9")["at"].dt.hour) == {9}
    holes = table.assign(at=at.mask(table.index < 30))
    for strategy in ("sample", "mean", "most_probable"):
        imputer = CircuitImputer(TableDensity(n_estimators=2), strategy=strategy, random_state=0)
        assert is_at_work(imputer.fit_transform(holes)["at"]).all()


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris"])
def test_scores_and_samples_of_times_agree(zone):
    rng = np.random.default_rng(0)
    hours = pd.date_range("2021-01-01", "2022-06-01", freq="h", tz="UTC").tz_convert(zone)
    middle = pd.Series(hours[4000:8500])
    model = fit(pd.DataFrame({"at": rng.choice(middle[is_at_work(middle)], 300)}))
    chances = assert_one_distribution(model, pd.DataFrame({"at": hours}), step=1 / 24)
    assert chances[is_at_work(pd.Series(hours))].sum() > 0.97 and chances.min() > 0


def test_other_columns_depend_on_the_weekday():
    rng, days = np.random.default_rng(0), pd.date_range("2021", "2024")
    sales = rng.poisson(np.where(days.day_of_week >= 5, 60, 20))
    model = fit(pd.DataFrame({"day": days, "sales": sales}))
    rows = model.sample(3000, random_state=0)
    assert rows.sales[rows.day.dt.day_of_week >= 5].mean() == pytest.approx(60, abs=3)
    assert model.expectation("sales", given={"day": "2022-06-07"}) == pytest.approx(20, abs=3)


def test_dates_without_a_rhythm_stay_exact():
    seconds = np.random.default_rng(0).integers(10**8, size=1000)
    model = fit(pd.DataFrame({"at": pd.to_datetime(seconds, unit="s")}))
    assert model.probability('at < "1971-01-01"', return_std=True)[1] == 0


@pytest.mark.parametrize("longest", [4, 40])
def test_both_ends_of_a_stay_are_at_work(longest):
    rng = np.random.default_rng(0)
    first, lag = rng.integers(450, size=1000), rng.integers(1, longest, 1000)
    ends = (office_hours(rng, WORKING_DAYS[days]) for days in (first, first + lag))
    table = pd.DataFrame(dict(zip(["start", "end"], ends, strict=True)))
    model = fit(table, "start <= end")
    rows = model.sample(3000, random_state=0)
    assert is_at_work(rows.start).all() and is_at_work(rows.end).all()
    lags = [(t.end - t.start).mean() / pd.Timedelta(1, "D") for t in (rows, table)]
    assert lags[0] == pytest.approx(lags[1], rel=0.12)
    holes = table[:40].assign(start=table.start.mask(table.index < 20), end=table.end[:20])
    filled = model.sample(given=holes, random_state=0)
    assert is_at_work(filled.start).all() and is_at_work(filled.end).all()


def test_zoned_midnights_stay_whole_days_beside_time_stamps():
    rng, start = np.random.default_rng(0), pd.Timestamp("2021-01-01")
    days = (start + pd.to_timedelta(rng.integers(900, size=150), "D")).tz_localize("Europe/Paris")
    table = pd.DataFrame(
        {"day": days, "at": days + pd.to_timedelta(rng.integers(10**7, size=150), "s")}
    )
    rows = fit(table, "day <= at").sample(1000, random_state=0)
    assert (rows.day == rows.day.dt.normalize()).all() and (rows.day <= rows["at"]).all()


@pytest.mark.parametrize(
    "rule, holds",
    [
        ("weekday(d) >= 5 <-> flag", lambda d: d.day_of_week >= 5),
        ("month(d) in [6, 7, 8] <-> flag", lambda d: d.month.isin([6, 7, 8])),
        (
            "(day(d) <= 7 and weekday(d) == 0) <-> flag",
            lambda d: (d.day <= 7) & (d.day_of_week == 0),
        ),
        ("year(d) == 2022 <-> flag", lambda d: d.year == 2022),
    ],
)
def test_rules_about_the_calendar(rule, holds):
    days = pd.DatetimeIndex(np.random.default_rng(0).choice(pd.date_range("2021", "2024"), 600))
    model, every = (
        fit(pd.DataFrame({"d": days, "flag": holds(days)}), rule),
        pd.date_range("2018", "2027"),
    )
    assert_one_distribution(model, pd.DataFrame({"d": every, "flag": holds(every)}))
    rows = model.sample(4000, random_state=0)
    assert (rows.flag == holds(pd.DatetimeIndex(rows.d))).all()
    assert rows.flag.mean() == pytest.approx(holds(days).mean(), abs=0.035)


def test_columns_that_repeat_a_part_of_a_date():
    seconds = np.random.default_rng(0).integers(10**8, size=500)
    at = pd.to_datetime(seconds, unit="s", utc=True).tz_convert("Asia/Tokyo")
    table = pd.DataFrame({"at": at, "y": at.year, "m": at.month, "h": at.hour})
    model = fit(table, ["year(at) == y", "m == month(at)", "hour(at) == h"])
    for rows in (model.sample(500, 0), model.sample(100, 0, given={"y": 1971, "m": 2, "h": 3})):
        parts = rows["at"].dt
        assert np.array_equal(rows[["y", "m", "h"]].T, [parts.year, parts.month, parts.hour])
    assert np.isfinite(model.score_samples(table)).all()


@pytest.mark.parametrize("n_values", [12, 600])
def test_remainders(n_values):
    n = np.random.default_rng(0).integers(n_values, size=400)
    model = fit(pd.DataFrame({"n": n, "boxed": n % 6 == 0}), "n % 6 == 0 <-> boxed")
    every = np.arange(-2 * n_values, 3 * n_values)
    assert_one_distribution(model, pd.DataFrame({"n": every, "boxed": every % 6 == 0}))
    assert model.probability("boxed") == pytest.approx(np.mean(n % 6 == 0), abs=0.03)


def test_a_remainder_of_decimals_is_exact():
    table = pd.DataFrame(
        {"price": (np.random.default_rng(0).integers(900, size=300) * 0.05).round(2)}
    )
    model = fit(table, "price % 0.05 == 0")
    assert ((model.sample(500, random_state=0).price * 100).round() % 5 == 0).all()
    assert model.violations(pd.DataFrame({"price": [0.15, 0.16]})).iloc[:, 0].tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize("frequency, n", [("ME", 3000), ("QS", 600), ("MS", 500)])
def test_the_ends_of_months_and_quarters(frequency, n):
    days = pd.date_range("2005", "2024", freq=frequency)
    table = pd.DataFrame({"d": np.random.default_rng(0).choice(days, n)})
    assert fit(table).sample(1000, random_state=0).d.isin(days).mean() > 0.98


def test_given_may_ask_for_a_weekday_that_training_lacks():
    rng = np.random.default_rng(0)
    model = fit(pd.DataFrame({"at": office_hours(rng, rng.choice(WORKING_DAYS, 600))}))
    at = model.sample(50, random_state=0, given="weekday(at) == 5 and hour(at) == 3")["at"]
    assert set(zip(at.dt.day_of_week, at.dt.hour, strict=True)) == {(5, 3)}
    drawn = model.sample(40_000, random_state=0)["at"].dt
    expected = np.mean(drawn.hour[(drawn.day_of_week == 1) & (drawn.hour <= 11)] == 9)
    found = model.probability("hour(at) == 9", given="weekday(at) == 1 and hour(at) <= 11")
    assert found == pytest.approx(expected, abs=0.035)
