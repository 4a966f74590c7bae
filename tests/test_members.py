"""Ensembles from forecast and hindcast."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import ESTIMATORS, fitted, noisy_waves, red_noise, rms
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

from sklearn_bno import DMDForecaster, PoolingTransformer, forecast, hindcast, make_windows
from sklearn_bno._memory import TooLargeError
from sklearn_bno.datasets import make_waves
from sklearn_bno.nn import lots
from sklearn_bno.training import _feed

FLOW = red_noise(900)
LINEAR = fitted(DMDForecaster(24, delays=1, scope="global"), FLOW, 4)


def labelled(n=200):
    u, dims = red_noise(n), ("time", "y", "x")
    fields = {"u": (dims, u, {"units": "m/s"}), "p": (dims, 1e5 + 50 * u[:, ::-1])}
    coords = {"time": pd.date_range("2000", periods=n), "y": np.arange(4.0), "x": np.arange(6.0)}
    return xr.Dataset(fields | {"depth": (dims[1:], u[0])}, coords)


def test_the_spread_of_a_linear_process_grows_as_it_must():
    flow = red_noise(3000, (6, 8))
    model = fitted(DMDForecaster(48, delays=1, scope="global"), flow, 4)
    members = forecast(model, flow, 12, n_members=400, random_state=0)
    expected = np.sqrt(1 - 0.8 ** (2 * np.arange(1, 13)))
    np.testing.assert_allclose(np.sqrt(members.var(0).mean((1, 2))), expected, rtol=0.1)
    assert rms(members.mean(0) - forecast(model, flow, 12)) < 0.1


@pytest.mark.parametrize("name", ["global", "cnn", "bno"])
def test_long_members_have_the_energy_and_the_memory_that_one_forecast_loses(name):
    model = fitted(
        ESTIMATORS[name]().set_params(**{"rank": 24} if name == "global" else {}), FLOW, 6
    )
    late = forecast(model, FLOW, 500, n_members=4, random_state=0)[:, 100:]
    assert rms(late) == pytest.approx(1, abs=0.15)
    assert np.mean(late[:, 1:] * late[:, :-1]) / np.mean(late**2) == pytest.approx(0.8, abs=0.06)
    assert forecast(model, FLOW, 500)[100:].std(0).mean() < 0.5


@pytest.mark.parametrize("rank", [2, 8])
def test_the_members_of_a_window_dmd_spread_like_its_error(rank):
    model = fitted(DMDForecaster(rank), FLOW[:600], 12)
    X, y = make_windows(FLOW[600:], length=12, horizon=6, step=6)
    members = forecast(model, X, 6, n_members=12, random_state=0)
    error = rms(members.mean(0) - y.reshape(members.shape[1:]))
    assert rms(members.std(0, ddof=1)) == pytest.approx(error, rel=0.25)


@pytest.mark.parametrize("name", ["dmd", "global", "bno"])
def test_members_of_an_exact_model_are_the_truth(name):
    waves = make_waves(400, shape=(6, 8))
    members = forecast(fitted(ESTIMATORS[name](), waves[:100]), waves[:100], 300, n_members=2)
    np.testing.assert_allclose(members, [waves[100:]] * 2, atol=5e-3)


def test_a_seed_fixes_the_members_through_saving_and_batching(estimator, monkeypatch):
    record = noisy_waves(80, noise=0.3)
    record[:, 2, 3] = np.nan
    model = fitted(estimator, record)
    members = forecast(model, record, 5, n_members=6, random_state=3)
    assert members.shape == (6, 5, 6, 8)
    np.testing.assert_array_equal(np.isnan(members), np.isnan(record[None, :5]).repeat(6, 0))
    assert len(np.unique(members[:, 0, 0, 0])) == 6
    assert not np.allclose(
        forecast(model, record, 5, n_members=6, random_state=4), members, equal_nan=True
    )
    monkeypatch.setattr(_feed, "_MEMBER_BYTES", 1)
    again = forecast(pickle.loads(pickle.dumps(model)), record, 5, n_members=6, random_state=3)
    np.testing.assert_allclose(again, members, atol=1e-4)


@given(st.integers(0, 2**31), st.integers(1, 5), st.integers(2, 30))
def test_lots_keep_the_variance_and_begin_alike(seed, members, steps):
    (places, weights), shorter = (lots(np.array([[seed]]), members, n) for n in (steps, steps // 2))
    np.testing.assert_allclose(np.square(weights).sum(3), 1, rtol=1e-6)
    np.testing.assert_array_equal(places[:, :, : steps // 2], shorter[0])


def test_members_keep_the_bounds_of_the_record(estimator):
    ice = (0.5 + noisy_waves(120, noise=0.2)).clip(0, 1)
    members = forecast(fitted(estimator, ice), ice, 30, n_members=4, random_state=0)
    assert (members.min(), members.max()) == (0, 1)


@pytest.mark.parametrize("name", ["dmd", "global", "bno"])
def test_labels_channels_and_order_are_kept(name):
    record = labelled()
    model = fitted(ESTIMATORS[name](), record, 6)
    members, single = (
        forecast(model, record, 3, n_members=30, random_state=0),
        forecast(model, record, 3),
    )
    assert (members.u.dims, members.u.units) == (("member", "time", "y", "x"), "m/s")
    xr.testing.assert_identical(members.depth, single.depth)
    assert members.indexes["time"].equals(single.indexes["time"])
    assert float(members.p.std("member").mean() / members.u.std("member").mean()) == pytest.approx(
        50, rel=0.2
    )
    turned = record[["p", "u"]].transpose("x", "time", "y").isel(y=slice(None, None, -1))
    other = forecast(model, turned, 3, n_members=30, random_state=0)
    xr.testing.assert_allclose(other.u.sortby("y").transpose(*members.u.dims), members.u, atol=1e-3)


def test_runs_tables_and_windows():
    runs = xr.concat([labelled().u] * 2, "run")
    members = forecast(LINEAR, runs, 2, n_members=3, random_state=0)
    assert members.dims == ("member", "run", "time", "y", "x")
    assert (members[:, 0] != members[:, 1]).all()
    assert [m.shape for m in forecast(LINEAR, [FLOW, FLOW], 2, n_members=3)] == [(3, 2, 4, 6)] * 2
    assert forecast(LINEAR, make_windows(FLOW[:9], length=4)[0], 2, n_members=3).shape == (
        3,
        5,
        2,
        4,
        6,
    )
    with pytest.raises(ValueError, match="Rename it first"):
        forecast(LINEAR, runs.rename(run="member"), 2, n_members=3)

    table = 10 + 100 * pd.DataFrame(FLOW[:, 0], pd.date_range("2000", periods=900), list("abcdef"))
    model = fitted(ESTIMATORS["global"](), table, 4, StandardScaler())
    members = forecast(model, table, 2, n_members=200, random_state=0)
    assert members.loc[7].index.equals(forecast(model, table, 2).index)
    assert members.groupby(level=1).std().iloc[0].mean() == pytest.approx(60, rel=0.15)


@pytest.mark.parametrize("name", ["global", "cnn", "bno"])
def test_members_follow_an_input(name):
    push = np.random.default_rng(1).normal(size=600)
    u = 0.3 * red_noise(600) + push[:, None, None]
    record = xr.Dataset({"u": (("time", "y", "x"), u), "push": ("time", push)})
    options = {} if name == "global" else {"max_epochs": 4}
    model = fitted(ESTIMATORS[name]().set_params(**options), record, 4, inputs=["push"])
    plan = np.array([1.5, -1.5, 0, 1, 1])
    members = forecast(model, record, 5, inputs={"push": plan}, n_members=8, random_state=0).u
    np.testing.assert_allclose(members.mean(["member", "y", "x"]), plan, atol=0.3)
    assert 0.15 < members.std("member").mean() < 0.45
    with pytest.raises(ValueError, match="'push' is missing"):
        forecast(model, record, 5, n_members=2)


@pytest.mark.parametrize("name", ["dmd", "cnn", "bno"])
@pytest.mark.parametrize("pool", [1, 4])
def test_members_on_other_grids_have_about_the_spread_of_their_error(name, pool):
    flow = red_noise(500, (16, 16))
    model = fitted(ESTIMATORS[name](), PoolingTransformer(2).fit_transform(flow[:400]), 8)
    X, y = make_windows(
        PoolingTransformer(pool).fit_transform(flow[400:]), length=8, horizon=2, step=6
    )
    members = forecast(model, X, 2, n_members=10, random_state=0)
    error = rms(members.mean(0) - y.reshape(members.shape[1:]))
    assert rms(members.std(0, ddof=1)) == pytest.approx(error, rel=0.35)


def test_a_channel_of_noise_and_a_sensor_that_was_down_still_spread():
    record = np.stack([noisy_waves(200), np.random.default_rng(1).normal(size=(200, 6, 8))], -1)
    record[150:197, 1, 1, 0] = np.nan
    model = fitted(DMDForecaster(), record, channel_axis=-1)
    spread = forecast(model, record, 2, n_members=50, random_state=0).std(0)
    assert spread[..., 1].mean() == pytest.approx(1, abs=0.15)
    assert spread[0, 1, 1, 0] > 0.5 * np.median(spread[0, ..., 0])


def test_hindcast_members_know_nothing_later():
    record = labelled().u
    past = hindcast(LINEAR, record, 3, start=150, step=10, n_members=4, random_state=0)
    assert past.dims == ("member", "init", "lead", "y", "x")
    assert past.valid_time.dims == ("init", "lead")
    cut = hindcast(LINEAR, record[:171], 3, start=170, n_members=4, random_state=0)
    xr.testing.assert_allclose(cut, past.isel(init=[2]))


def test_refusals():
    for bad in (0, 2.5, "many"):
        with pytest.raises(ValueError, match="n_members"):
            forecast(LINEAR, FLOW, 2, n_members=bad)
    with pytest.raises(TooLargeError, match="members"):
        forecast(LINEAR, FLOW, 1000, n_members=10**8)
    unmeasured = fitted(ESTIMATORS["cnn"]().set_params(validation_fraction=0), FLOW[:40])
    with pytest.raises(ValueError, match="validation_fraction above 0"):
        forecast(unmeasured, FLOW, 2, n_members=2)


def test_what_lies_outside_the_modes_is_not_amplified():
    flow = red_noise(900, (8, 12))
    late = forecast(
        fitted(DMDForecaster(scope="global"), flow, 6), flow, 60, n_members=8, random_state=0
    )[:, 20:]
    assert rms(late) == pytest.approx(1, abs=0.15)
