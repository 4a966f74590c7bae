"""Labels that say two records are, or are not, the same thing in another order."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import ESTIMATORS, fitted, noisy_waves
from sklearn.preprocessing import StandardScaler

from sklearn_bno import (
    DMDForecaster,
    GridInterpolator,
    PoolingTransformer,
    forecast,
    make_windows,
    reports,
)

GLOBAL = ESTIMATORS["global"]()
ORDER = [3, 0, 5, 1, 4, 2]


def grid(n=60, **coords):
    coords = {"y": np.linspace(0, 1, 6), "x": np.linspace(0, 2, 8)} | coords
    values = noisy_waves(n) + np.arange(6)[:, None]
    return xr.DataArray(values, coords, ("time", "y", "x"), "u", {"units": "m/s"})


@pytest.mark.parametrize(
    "coords",
    [
        {"station": list("abcdef")},
        {"station": [3, 17, 250, 251, 400, 999]},
        {"name": ("station", list("abcdef"))},
        {"x": ("station", np.arange(6.0) ** 2), "y": ("station", np.ones(6))},
    ],
    ids=["names", "numbers", "another coordinate", "positions"],
)
def test_stations_in_another_order(coords):
    record = xr.DataArray(grid().values[..., 0], coords, ("time", "station"))
    model = fitted(GLOBAL, record)
    xr.testing.assert_allclose(
        forecast(model, record[:, ORDER], 3), forecast(model, record, 3)[:, ORDER]
    )
    with pytest.raises(ValueError, match="station"):
        forecast(
            model,
            record.assign_coords(
                {
                    k: record[k] * 2 if record[k].dtype.kind != "U" else record[k].str.upper()
                    for k in coords
                }
            ),
            3,
        )


def test_the_nodes_of_a_mesh_in_another_order():
    points = np.random.default_rng(0).random((6, 2))
    record = xr.DataArray(grid().values[..., 0], {"node": np.arange(6)}, ("time", "node"))
    model = fitted(GLOBAL, record, 12, GridInterpolator(points, shape=(6, 6), max_gap=None))
    xr.testing.assert_allclose(
        forecast(model, record[:, ORDER], 3), forecast(model, record, 3)[:, ORDER]
    )


@pytest.mark.parametrize("turn", [lambda u: u[:, ::-1], lambda u: u.transpose("x", "time", "y")])
def test_every_record_is_put_in_the_order_of_the_first(turn):
    first, second = grid()[:30], grid()[30:]
    model = fitted(GLOBAL, [first, second])
    assert fitted(GLOBAL, [first, turn(second)]).score(turn(first)) == pytest.approx(
        model.score(first)
    )
    xr.testing.assert_allclose(forecast(model, turn(first), 2), turn(forecast(model, first, 2)))
    pd.testing.assert_frame_equal(
        *(reports.error_report(model, second, train=u) for u in (first, turn(first)))
    )


def test_longitudes_cut_at_another_meridian():
    record = grid(x=np.arange(0.0, 360, 45)).rename(x="lon")
    shifted = record.assign_coords(lon=(record.lon + 180) % 360 - 180).sortby("lon")
    model = fitted(GLOBAL, record)
    np.testing.assert_allclose(forecast(model, shifted, 2), forecast(model, record, 2).roll(lon=4))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (grid().assign_attrs(units="mm/s"), "'m/s' .* 'mm/s'"),
        (grid(x=2 * np.r_[0, 1, 1.5, 2, 2.5, 3, 6, 7] / 7), "spaced differently"),
        (grid(time=pd.to_timedelta(2 * np.arange(60), "s")), "time step"),
        (grid(time=("time", 0.5 * np.arange(60), {"units": "ms"})), "time step"),
    ],
)
def test_what_differs_is_refused_everywhere(other, message):
    record = grid(time=("time", 0.5 * np.arange(60), {"units": "s"}))
    model = fitted(GLOBAL, record)
    for call in (model.score, lambda u: forecast(model, u, 1), lambda u: make_windows([record, u])):
        with pytest.raises(ValueError, match=message):
            call(other)


def test_other_spellings_of_a_unit_or_a_step_are_taken():
    record = grid(time=0.5 * np.arange(60))
    other = grid(time=pd.to_timedelta(500 * np.arange(60), "ms")).assign_attrs(units="m s**-1")
    model = fitted(GLOBAL, record)
    assert model.score(other) == model.score(record)


def test_a_scaler_hides_no_gap():
    table = pd.DataFrame(noisy_waves(80, (6,)), pd.date_range("2020", periods=80, freq="h"))
    with pytest.raises(ValueError, match="gap in time"):
        forecast(
            fitted(DMDForecaster(), table, 12, StandardScaler()), table.drop(table.index[70:77]), 1
        )


def test_the_columns_of_a_table_of_lags():
    X, y = make_windows(noisy_waves(60, (1,))[:, 0], length=6)
    lags = pd.DataFrame(np.asarray(X), columns=list("abcdef"))
    model = DMDForecaster(scope="global").fit(lags, y)
    np.testing.assert_array_equal(model.predict(lags.iloc[:, ORDER]), model.predict(lags))


@pytest.mark.parametrize("dim", ["member", "run", "realization"])
def test_members_are_runs(dim):
    runs = [grid(30), grid(30) * 2]
    record = xr.concat(runs, pd.Index(["a", "b"], name=dim)).transpose("time", dim, ...)
    pooled = PoolingTransformer(2)
    future = forecast(fitted(GLOBAL, record, 12, pooled), record, 2)
    assert (future.dims, list(future[dim])) == (record.dims, ["a", "b"])
    np.testing.assert_allclose(future[:, 1], forecast(fitted(GLOBAL, runs, 12, pooled), runs[1], 2))


def test_pooling_keeps_longitudes_bounds_and_codes_meaningful():
    lon = np.array([355.0, 0, 5, 10, 15, 20])
    record = xr.Dataset(
        {
            "u": (("time", "lon"), np.zeros((3, 6))),
            "lon_bnds": (("lon", "nv"), lon[:, None] + [-2.5, 2.5]),
            "region": ("lon", [1, 7, 7, 2, 9, 2]),
        },
        {"lon": lon},
    )
    pooled = PoolingTransformer(3).fit_transform(record)
    assert pooled.lon.values.tolist() == [0, 15]
    assert pooled.lon_bnds.values.tolist() == [[352.5, 7.5], [7.5, 22.5]]
    assert pooled.region.values.tolist() == [7, 2]
