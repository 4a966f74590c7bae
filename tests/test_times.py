"""A forecast's times are, to the bit, those that the record would have had."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import fitted
from hypothesis import given
from hypothesis import strategies as st

from sklearn_bno import (
    DMDForecaster,
    forecast,
    make_windows,
)
from sklearn_bno.datasets import make_waves

K = np.arange(300)
TIMES = {
    "over a rate": K / 2000,
    "times a step": K * 0.1,
    "from a start": 3.7 + K * 0.013,
    "arange": np.arange(0.3, 40, 0.07)[:300],
    "linspace": np.linspace(0, 7, 301)[:-1],
    "summed": np.cumsum(np.full(300, 0.01)),
    "float32": (K / 30).astype("f4"),
    "rounded": np.round(K / 960, 3),
    "rounded from a start": np.round(0.302 + 0.002 * K, 3),
    "business days": pd.bdate_range("2022-01-03", periods=300),
    "business month ends": pd.date_range("1990", periods=300, freq="BME"),
    "month ends in a zone": pd.date_range("2000", periods=300, freq="ME", tz="Europe/Berlin"),
    "hours in a zone": pd.date_range("2021-03-20", periods=300, freq="h", tz="Europe/Berlin"),
    "the year 2300": pd.date_range("2300", periods=300, freq="D", unit="s"),
    "months of 1500": pd.date_range("1500", periods=300, freq="MS", unit="s"),
    "30 frames a second": pd.to_timedelta(np.round(K * 1000 / 30), "ms"),
}
DMD = DMDForecaster(cycles=None)


def series(times, dim="time"):
    return xr.DataArray(make_waves(len(times), shape=(3,)), {dim: times}, (dim, "x"))


@pytest.mark.parametrize("name", TIMES)
def test_no_frame_is_lost_between_a_forecast_and_the_truth(name):
    record = series(TIMES[name], "t")
    assert len(make_windows(record)[0]) == 280
    future = forecast(fitted(DMD, record[:150]), record[:150], 150)
    assert (future - record).sizes["t"] == 150


@given(rate=st.integers(3, 50_000), first=st.integers(0, 1000), stride=st.integers(1, 3))
def test_any_rate_from_any_frame(rate, first, stride):
    record = series(np.arange(first, first + 90) / rate)
    future = forecast(fitted(DMD, record[:60], stride=stride), record[:60], 10)
    np.testing.assert_array_equal(future.time, record.time[59 + stride :: stride][:10])


@pytest.mark.parametrize("name", ["rounded from a start", "business days", "over a rate"])
def test_one_missing_frame_is_still_a_gap(name):
    assert (
        len(
            make_windows(
                series(
                    TIMES[name].delete(100)
                    if name == "business days"
                    else np.delete(TIMES[name], 100)
                )
            )[0]
        )
        == 259
    )


def test_gribs_steps_and_valid_times():
    steps = pd.to_timedelta(6 * np.arange(40), "h")
    start = np.datetime64("2020-01-01", "ns")
    record = series(steps, "step").assign_coords(time=start, valid_time=("step", start + steps))
    future = forecast(fitted(DMD, record[:30]), record[:30], 10)
    xr.testing.assert_allclose(future, record[30:])


@pytest.mark.parametrize("name", ["over a rate", "month ends in a zone", "the year 2300"])
def test_one_snapshot_goes_on_by_the_fitted_step(name):
    record = series(TIMES[name])
    future = forecast(fitted(DMD, record, 1), record[:1], 3)
    assert (future - record).sizes["time"] == 3


def test_uneven_steps_do_not_pass_for_rounded_ones():
    with pytest.raises(ValueError, match="uneven"):
        make_windows(series(np.cumsum(np.tile([0.2, 0.1, 0.2, 0.3], 20)).round(1)))
