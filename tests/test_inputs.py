"""Parameters, controls, fixed fields and forcing fields."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import ESTIMATORS, QUICK, fitted, nrmse, rms
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_bno import (
    BNORegressor,
    CNNForecaster,
    DMDForecaster,
    PoolingTransformer,
    _memory,
    forecast,
    forecast_interval,
    make_windows,
    reports,
)
from sklearn_bno.datasets import make_waves

X_AXIS = np.linspace(0, 1, 12)
NETWORKS = {"cnn": CNNForecaster, "bno": BNORegressor}


def driven(n=200, seed=0, gain=1.0):
    """A damped rotation of two shapes, pushed by a control at both ends of each step."""
    control, states = np.random.default_rng(seed).normal(size=n), np.zeros(n, complex)
    for t in range(1, n):
        states[t] = 0.9 * np.exp(0.5j) * states[t - 1] + gain * control[t - 1] + 0.5j * control[t]
    u = (states[:, None] * np.exp(4j * X_AXIS)).real
    fields = {"u": (("time", "x"), u), "push": ("time", control, {"units": "N"}), "gain": gain}
    return xr.Dataset(fields, {"time": 0.1 * np.arange(n), "x": X_AXIS})


def cut(record, end=150):
    return record.isel(time=slice(end)), record.isel(time=slice(end, None))


PAST, AHEAD = cut(driven())
DMDC = fitted(DMDForecaster(), PAST, 4, inputs=["push"])


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("anchor", ["last", "first"])
def test_dmd_with_control_is_exact(stride, anchor):
    model = fitted(DMDForecaster(anchor=anchor), PAST, 4, inputs="push", stride=stride)
    past, ahead = cut(driven(seed=1))
    future = forecast(
        pickle.loads(pickle.dumps(model)), past, 9, inputs={"push": ahead.push.values}
    )
    xr.testing.assert_allclose(future.u, ahead.u[stride - 1 :: stride][:9], atol=1e-6)
    assert "push" not in future


def test_dmd_with_control_equals_pydmds():
    from pydmd import DMDc

    rng = np.random.default_rng(0)
    step, gains, controls = (
        0.3 * rng.normal(size=(4, 4)),
        rng.normal(size=(4, 2)),
        rng.normal(size=(60, 2)),
    )
    states = [rng.normal(size=4)]
    for control in controls[:-1]:
        states.append(step @ states[-1] + gains @ control)
    table = pd.DataFrame(np.c_[states, controls], columns=list("abcdpq"))
    theirs = DMDc(svd_rank=-1).fit(np.transpose(states[:50]), controls[:49].T)
    model = fitted(DMDForecaster(delays=1, scope="global"), table[:50], 1, inputs=["p", "q"])
    ours = forecast(model, table[:1], 49, inputs=table)
    np.testing.assert_allclose(ours, theirs.reconstructed_data().real.T[1:], atol=1e-7)


@pytest.mark.parametrize(
    "inputs",
    [
        AHEAD,
        driven(),
        {"push": list(AHEAD.push.values)},
        {"push": driven().push.to_series()},
        {"push": AHEAD.push.assign_coords(time=AHEAD.time + 1e-9)},
        pd.DataFrame({"push": AHEAD.push.values}),
    ],
)
def test_each_way_to_give_a_plan(inputs):
    np.testing.assert_allclose(forecast(DMDC, PAST, 5, inputs=inputs).u, AHEAD.u[:5], atol=1e-7)


def test_a_number_holds_a_series():
    xr.testing.assert_allclose(*(forecast(DMDC, PAST, 5, inputs={"push": v}) for v in (9, [9] * 5)))


@pytest.mark.parametrize(
    ("past", "inputs", "message"),
    [
        (PAST, None, "'push' is missing"),
        (PAST.drop_vars("push"), AHEAD, "needs the input 'push'"),
        (PAST, {"push": np.ones(4)}, "'push' is too short"),
        (PAST, AHEAD.isel(time=slice(1, None)), "'push' is too short"),
        (PAST, {"push": AHEAD.push.assign_attrs(units="kN")}, "'push' is in 'N'"),
        (PAST.assign(push=PAST.push.assign_attrs(units="kN")), AHEAD, "'push' is in 'N'"),
        (PAST, {"push": [np.nan] * 5}, "'push' holds NaN"),
        (PAST, {"push": 0, "pull": 1}, "no input 'pull'"),
    ],
)
def test_a_wrong_input_is_refused_by_name(past, inputs, message):
    with pytest.raises(ValueError, match=message):
        forecast(DMDC, past, 5, inputs=inputs)


def test_what_cannot_use_inputs_says_so():
    with pytest.raises(ValueError, match="'pull' is not in the record"):
        make_windows(PAST, inputs=["pull"])
    for estimator in (DMDForecaster(scope="window"), ESTIMATORS["paper"]()):
        with pytest.raises(ValueError, match="input"):
            fitted(estimator, PAST, inputs=["push"])
    with pytest.raises(ValueError, match="cannot follow a change"):
        forecast(fitted(DMDForecaster(), PAST, inputs=["gain"]), PAST, 1, inputs={"gain": 2})


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_follows_a_new_control_and_never_looks_ahead(name):
    model = fitted(NETWORKS[name](**QUICK | {"max_epochs": 12}), PAST, 8, inputs=["push"])
    past, ahead = cut(driven(seed=1))
    future = forecast(model, past, 9, inputs=ahead).u
    assert nrmse(future, ahead.u[:9], past.u) < 0.15
    other = forecast(model, past, 9, inputs={"push": np.r_[ahead.push[:4], np.zeros(5)]}).u
    np.testing.assert_allclose(other[:4], future[:4], atol=1e-5)


def sweep(speeds):
    runs = [make_waves(60, shape=(12,), frequencies=[speed]) for speed in speeds]
    return xr.Dataset({"u": (("case", "time", "x"), runs), "speed": ("case", speeds)})


def test_a_parameter_sets_the_flow_from_one_snapshot_and_widens_the_band_beyond_its_range():
    runs = sweep([0.04, 0.06, 0.08, 0.1])
    model = fitted(BNORegressor(**QUICK | {"max_epochs": 25}), runs, 1, inputs=["speed"])
    new = sweep([0.05, 0.09])
    start = new.isel(time=[0])
    future = forecast(model, start, 5)
    assert future.u.dims == ("case", "time", "x")
    assert nrmse(future.u, new.u[:, 1:6], new.u[0]) < 0.15
    swapped = forecast(model, start.drop_vars("speed").isel(case=0), 5, inputs={"speed": 0.09})
    np.testing.assert_allclose(swapped.u, future.u[1], atol=1e-5)
    within, beyond = (
        np.subtract(
            *forecast_interval(model, start.isel(case=0), 3, inputs={"speed": speed})[::-1]
        ).u.mean()
        for speed in (0.07, 0.13)
    )
    assert beyond > 2 * within
    with pytest.raises(ValueError, match="has been pooled"):
        fitted(DMDForecaster(), runs, 4, PoolingTransformer(2), inputs=["speed"])


def heated(seed, n=80):
    rng = np.random.default_rng(seed)
    shapes = make_waves(3, shape=(6, 8), frequencies=[0.3])
    heat, source = np.tensordot(rng.normal(size=(n, 3)), shapes, 1), rng.normal() * shapes[0] ** 2
    u = np.zeros_like(heat)
    for t in range(1, n):
        u[t] = 0.7 * u[t - 1] + heat[t] + source
    dims = ("time", "y", "x")
    return xr.Dataset({"u": (dims, u), "heat": (dims, heat), "source": (dims[1:], source)})


@pytest.mark.parametrize("pool", ["passthrough", PoolingTransformer(2)])
@pytest.mark.parametrize("name", ["global", "bno"])
def test_fixed_and_changing_fields(name, pool):
    runs = xr.concat([heated(seed) for seed in range(3)], "run")
    model = fitted(ESTIMATORS[name](), runs, 4, pool, inputs=["heat", "source"])
    past, ahead = cut(heated(9), 60)
    future = forecast(model, past.transpose("x", "time", "y"), 5, inputs=ahead[["heat"]])
    truth = (ahead if pool == "passthrough" else pool.fit_transform(ahead)).u[:5]
    assert list(future) == ["u"]
    assert nrmse(future.u.transpose(*truth.dims), truth, past.u) < 0.01


def test_inputs_on_disk(tmp_path, monkeypatch):
    record = heated(0)
    expected = fitted(ESTIMATORS["global"](), record, 4, inputs=["heat"]).predict(record)
    record.to_netcdf(tmp_path / "u.nc", engine="h5netcdf")
    monkeypatch.setattr(_memory, "RESIDENT_BYTES", 1000)
    with xr.open_dataset(tmp_path / "u.nc", engine="h5netcdf") as opened:
        X = pickle.loads(pickle.dumps(make_windows(opened, length=4, inputs=["heat"])[0]))
        np.testing.assert_allclose(ESTIMATORS["global"]().fit(X).predict(X), expected, atol=1e-8)


def test_windows_carry_inputs_through_searches_and_reports():
    runs = xr.concat([driven(80, seed) for seed in range(3)], "run")
    X, y = make_windows(runs, length=4, inputs=["push", "gain"])
    assert y.shape == (228, 12)
    assert len(pickle.dumps(X)) < 1.6 * runs.u.nbytes + 20_000
    search = GridSearchCV(
        DMDForecaster(), {"rank": [1, 2]}, cv=LeaveOneGroupOut(), error_score="raise"
    )
    assert search.fit(X, y, groups=X.groups).best_score_ == pytest.approx(1)
    assert reports.error_report({"DMDc": search}, runs)["nrmse"]["DMDc"].max() < 1e-6
    future = forecast(search, runs.isel(time=slice(70)), 3, inputs=runs)
    np.testing.assert_allclose(future.u, runs.u[:, 70:73], atol=1e-6)


@pytest.mark.parametrize("name", ["dmd", "global", "cnn", "bno"])
def test_runs_with_different_bodies(name):
    def around(column):
        run = make_waves(60, shape=(8, 16), frequencies=[0.05], noise=0.01, random_state=column)
        run[:, 3:5, column : column + 2] = np.nan
        return run

    estimator = ESTIMATORS[name]()
    estimator.set_params(**{"max_epochs": 6} if name in NETWORKS else {})
    X, y = make_windows([around(column) for column in (2, 6, 12)], length=8)
    assert rms(estimator.fit(X, y).predict(X) - y) < 0.1
    for run in (around(6), around(9)):
        future = forecast(estimator, run[:57], 3)
        np.testing.assert_array_equal(np.isnan(future), np.isnan(run[57:]))
        assert rms(future - run[57:]) < 0.2


def test_a_plan_goes_through_the_scaler_that_the_inputs_went_through():
    table = (
        driven()
        .u.to_pandas()
        .iloc[:, ::4]
        .rename(columns=str)
        .assign(push=7 + 30 * driven().push.values)
    )
    model = fitted(
        DMDForecaster(),
        table.iloc[:150],
        4,
        StandardScaler().set_output(transform="pandas"),
        inputs="push",
    )
    future = forecast(model, table.iloc[:150], 5, inputs=table)
    np.testing.assert_allclose(future, table.iloc[150:155, :3], atol=1e-6)
    cubed = FunctionTransformer(lambda t: t**3, np.cbrt, check_inverse=False)
    with pytest.raises(ValueError, match="changes the input 'push'"):
        forecast(
            fitted(DMDForecaster(), table, 4, cubed, inputs="push"),
            table.iloc[:150],
            5,
            inputs=table,
        )


def test_bare_values_for_each_run_and_a_parameter_that_labels_the_runs():
    runs = xr.concat([driven(80, seed, gain) for seed, gain in enumerate([1.0, 1.1])], "run")
    runs = runs.set_coords("gain").swap_dims(run="gain")
    model, past = (
        fitted(DMDForecaster(), runs, 4, inputs=["push", "gain"]),
        runs.isel(time=slice(70)),
    )
    future = forecast(model, past, 2, inputs={"push": runs.push.values[:, 70:], "gain": [1.0, 1.2]})
    assert future.gain.values.tolist() == [1.0, 1.2]
    xr.testing.assert_allclose(future.u[0], forecast(model, past, 2, inputs=runs).u[0])
