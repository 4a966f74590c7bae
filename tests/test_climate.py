"""Cycles, cell weights, hindcasts and short starts."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import ESTIMATORS, fitted, noisy_waves, nrmse, rms
from sklearn.base import BaseEstimator, TransformerMixin

from sklearn_bno import (
    DMDForecaster,
    PoolingTransformer,
    forecast,
    forecast_interval,
    hindcast,
    make_windows,
    reports,
)
from sklearn_bno.datasets import make_waves

LAT = np.array([0.0, 20, 40, 60, 80])


def seasonal(times, period):
    """A cycle, and weather that is forgotten within a few steps."""
    rng, n = np.random.default_rng(0), len(times)
    weather = rng.normal(size=(n, 5, 4))
    for t in range(1, n):
        weather[t] = 0.6 * weather[t - 1] + 0.8 * weather[t]
    angle = 2 * np.pi * np.arange(n)[:, None, None] / period + np.arange(4)
    cycle = 285 + 5 * np.sin(angle) + np.cos(2 * angle) + np.zeros((5, 1))
    coords = {"time": times, "lat": LAT, "lon": 10.0 * np.arange(4)}
    return xr.DataArray(cycle + weather, coords, tuple(coords), "t2m"), cycle


MONTHLY, _ = seasonal(pd.date_range("1990", periods=240, freq="MS"), 12)


@pytest.mark.parametrize("name", ["global", "cnn", "bno"])
@pytest.mark.parametrize(
    ("times", "period", "cycles"),
    [
        (pd.date_range("1990", periods=240, freq="MS"), 12, "auto"),
        (xr.date_range("1990", periods=240, freq="MS", calendar="360_day"), 12, "auto"),
        (pd.date_range("2020", periods=240, freq="h", tz="Asia/Tokyo"), 24, "auto"),
        (pd.date_range("2020", periods=240, freq="h"), 12.42, "12.42h"),
        (0.5 * np.arange(240), 17, 8.5),
    ],
    ids=["year", "360 days", "day", "tide", "number"],
)
def test_far_ahead_the_forecast_is_the_cycle(name, times, period, cycles):
    record, cycle = seasonal(times, period)
    model = fitted(ESTIMATORS[name]().set_params(cycles=cycles), record[:180], 4)
    future = forecast(pickle.loads(pickle.dumps(model)), record[:190], 50)
    assert rms(future[10:] - cycle[200:]) < 0.6


def test_cycles_are_left_out_if_off_too_short_or_useless():
    noise = MONTHLY.copy(data=np.random.default_rng(1).normal(size=MONTHLY.shape))
    for record, cycles in ((MONTHLY, None), (MONTHLY[:22], "auto"), (noise, "auto")):
        assert (
            fitted(DMDForecaster(cycles=cycles), record, 4)[-1].fitted_.module.traits.cycles is None
        )
    with pytest.raises(ValueError, match="needs the dates"):
        forecast(fitted(DMDForecaster(), MONTHLY), MONTHLY.values, 1)


def test_a_report_is_not_flattered_by_the_seasons():
    model = fitted(ESTIMATORS["global"](), MONTHLY[:160], 4)
    report = reports.error_report({"DMD": model}, MONTHLY[160:], n_steps=12, train=MONTHLY[:160])
    assert report["correlation"]["persistence", 0, 1] < 0.4 < report["correlation"]["DMD", 0, 1]
    assert report["correlation"]["DMD", 0, 12] < 0.2
    assert report["nrmse"]["DMD", 0, 12] == pytest.approx(
        report["nrmse"]["climatology", 0, 12], 0.05
    )
    assert reports.skill_horizon(report)["DMD"].item() == 1


@pytest.mark.parametrize("cycles", ["auto", "365.25D"])
def test_a_short_test_record_gets_the_models_climatology(cycles):
    model = fitted(DMDForecaster(scope="global", cycles=cycles), MONTHLY[:200], 4)
    errors = reports.error_report(model, MONTHLY[200:218], n_steps=2)["nrmse"]
    assert errors["climatology"].max() < 0.4 * errors["mean flow"].min()


class Anomalies(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.usual_ = X.groupby("time.month").mean()
        return self

    def transform(self, X):
        return (X.groupby("time.month") - self.usual_).drop_vars("month")

    def inverse_transform(self, X):
        return (X.groupby("time.month") + self.usual_).drop_vars("month")


def test_a_users_own_transformer_works_everywhere():
    train, steps = MONTHLY[:200], Anomalies().fit(MONTHLY[:200])
    model = fitted(ESTIMATORS["global"](), train, 4, Anomalies())
    inner, anomalies = model[1:], steps.transform(MONTHLY)
    future = forecast(model, train, 3)
    xr.testing.assert_allclose(future, steps.inverse_transform(forecast(inner, anomalies[:200], 3)))
    np.testing.assert_allclose(hindcast(model, MONTHLY, 3, start=199)[0], future)
    low, high = forecast_interval(model, train, 3)
    np.testing.assert_allclose((low + high) / 2, future)
    past = hindcast(model, MONTHLY[200:], 1)[:-1, 0]
    missed = ((past.values - MONTHLY[204:]) ** 2).weighted(np.cos(np.radians(MONTHLY.lat))).mean()
    unit = MONTHLY[200:].var("time").weighted(np.cos(np.radians(MONTHLY.lat))).mean()
    report = reports.error_report({"own": model}, MONTHLY[200:], n_steps=1, n_windows=None)
    assert report["nrmse"]["own"].item() == pytest.approx(float(missed / unit) ** 0.5)


@pytest.mark.parametrize(
    ("dim", "ticks", "sizes"),
    [("lat", LAT, np.cos(np.radians(LAT))), ("y", [0.0, 1, 3, 7, 15], [1, 1.5, 3, 6, 8])],
)
def test_cells_count_by_their_size(dim, ticks, sizes):
    values = (
        noisy_waves(60, (5, 4))
        + np.random.default_rng(0).normal(size=(60, 5, 4)) * np.linspace(0, 1, 5)[:, None]
    )
    record = xr.DataArray(values, {dim: ticks}, ("time", dim, "x"))
    X, y = make_windows(record, length=12)
    model, weights = DMDForecaster().fit(X, y), np.repeat(sizes, 4)
    missed = ((model.predict(X) - y) ** 2).mean(0) @ weights
    assert model.score(X, y) == pytest.approx(1 - missed / (y.var(0) @ weights))
    pooled = PoolingTransformer((5, 1)).fit_transform(record)
    np.testing.assert_allclose(pooled[:, 0], np.average(values, 1, sizes))
    network = ESTIMATORS["cnn"]().fit(X)
    unit = network.net_.criterion_.unit.flatten()[::4]
    np.testing.assert_allclose((unit[0] / unit) ** 2, np.divide(sizes, sizes[0]), rtol=1e-5)


@pytest.mark.parametrize("name", ["dmd", "global", "bno"])
def test_a_hindcast_is_a_forecast_from_each_start(name):
    model = fitted(ESTIMATORS[name](), MONTHLY[:200], stride=2)
    past = hindcast(model, MONTHLY, 3, start="2008-01", step=11)
    assert past.dims == ("init", "lead", "lat", "lon")
    np.testing.assert_array_equal(past.init, MONTHLY.time[216::11])
    for init in past.init.values:
        future = forecast(model, MONTHLY.sel(time=slice(init)), 3)
        np.testing.assert_allclose(past.sel(init=init), future, atol=1e-3)
        np.testing.assert_array_equal(past.valid_time.sel(init=init), future.time)


def test_a_hindcast_of_other_kinds_of_record():
    waves = make_waves(40, shape=(4,))
    model = fitted(DMDForecaster(), waves)
    np.testing.assert_allclose(hindcast(model, waves, 2)[:-2, 1], waves[13:], atol=1e-6)
    assert hindcast(model, pd.DataFrame(waves), 2, start=-3).dims == ("init", "lead", "sensor")
    assert hindcast(fitted(DMDForecaster(), MONTHLY), MONTHLY, 1).lead.units == "months"
    with pytest.raises(ValueError, match="from snapshot 11"):
        hindcast(model, waves, 2, start=3)


@pytest.mark.parametrize("name", ["global", "cnn", "bno"])
def test_a_short_start(name):
    record = noisy_waves(123, (8, 16), 0.02)
    estimator = ESTIMATORS[name]()
    model = fitted(
        estimator.set_params(**{} if name == "global" else {"max_epochs": 5}), record[:120], 20
    )
    fewest = model[-1].min_length_
    assert fewest <= 4
    assert nrmse(forecast(model, record[120 - fewest : 120], 3), record[120:], record) < 0.2
    with pytest.raises(ValueError, match=f"from {fewest} or more"):
        forecast(model, record[: fewest - 1], 3)
