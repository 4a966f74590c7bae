"""Unlike variables, and values that are not what they seem."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import ESTIMATORS, fitted, noisy_waves, nrmse

from sklearn_bno import (
    DMDForecaster,
    PoolingTransformer,
    forecast,
    forecast_interval,
    make_windows,
)
from sklearn_bno.datasets import make_waves

DIMS = ("time", "y", "x")


def unlike(n=125, shape=(8,)):
    waves = [
        make_waves(n, shape=shape, frequencies=[f], noise=0.02, random_state=0)
        for f in (0.03, 0.07, 0.11)
    ]
    return np.stack([waves[0], 1e-3 * waves[1], 1e5 + 500 * waves[2]], 1)


HOLDERS = {
    "table": lambda: pd.DataFrame(unlike()[..., 0], columns=list("uvp")),
    "bare table": lambda: unlike()[..., 0],
    "channels first": lambda: unlike(shape=(6, 8)),
    "variable": lambda: xr.DataArray(unlike(), dims=("time", "variable", "x")),
}


@pytest.mark.parametrize("name", ["dmd", "global", "bno"])
@pytest.mark.parametrize("holder", HOLDERS)
def test_each_variable_has_its_own_scale(name, holder):
    record = HOLDERS[holder]()
    model = fitted(ESTIMATORS[name](), record[:120], 20)
    future, values = np.asarray(forecast(model, record[:120], 5)), np.asarray(record)
    like = np.moveaxis(np.moveaxis(values, 1, -1) / [1, 1e-3, 500] - [0, 0, 200], -1, 1)
    expected = forecast(fitted(ESTIMATORS[name](), like[:120], 20), like[:120], 5)
    for k in range(3):
        error = nrmse(future[:, k], values[120:, k], values[:, k])
        assert error < 1.2 * nrmse(expected[:, k], like[120:, k], like[:, k]) + 0.05


@pytest.mark.parametrize("bare", [False, True])
def test_the_rows_of_a_coarse_grid_are_one_variable(airfoil, bare):
    for factor in (4, 8):
        record = PoolingTransformer(factor).fit_transform(airfoil[:100])
        model = fitted(DMDForecaster(), record.values if bare else record)
        assert model[-1].net_.module_.scale.size == 1


def test_labelled_nodes_of_a_mesh_are_one_variable(airfoil):
    nodes = airfoil[:60].values.reshape(60, -1)
    for record in (
        pd.DataFrame(nodes),
        xr.DataArray(nodes, {"node": np.arange(2048)}, ("time", "node")),
    ):
        score = fitted(DMDForecaster(), record).score(record)
        assert score == pytest.approx(fitted(DMDForecaster(), nodes).score(nodes))
    assert fitted(DMDForecaster(), nodes)[-1].net_.module_.scale.size == 1


def test_a_small_variable_counts_in_the_score():
    table = HOLDERS["table"]()
    table["v"] = 1e-3 * np.random.default_rng(0).normal(size=len(table))
    assert fitted(DMDForecaster(), table, 20).score(table) == pytest.approx(2 / 3, abs=0.07)


@pytest.mark.parametrize(
    ("name", "values"),
    [("Time [s]", np.arange(125) + 0.1 * np.sin(np.arange(125))), ("n", 10.0 * np.arange(125))],
)
def test_a_time_column_is_no_sensor(name, values):
    table = HOLDERS["table"]()
    table.insert(0, name, values)
    with pytest.raises(ValueError, match="set_index"):
        make_windows(table)
    with pytest.raises(ValueError, match="first column"):
        make_windows(np.c_[np.arange(125.0), table[["u"]]])


@pytest.mark.parametrize("name", ["dmd", "global", "bno"])
@pytest.mark.parametrize("kind", ["flags", "lasting flags", "round-off"])
def test_a_channel_that_is_no_flow_spoils_nothing(name, kind):
    waves, chance = make_waves(63, shape=(8, 16)), np.random.default_rng(0).random((63, 8, 16))
    other = {"flags": chance < 0.05, "lasting flags": chance.repeat(4, 0)[:63] < 0.1}
    record = xr.Dataset({"u": (DIMS, waves), "w": (DIMS, other.get(kind, 1e-17 * chance))})
    seen = record.isel(time=slice(60))
    assert nrmse(forecast(fitted(ESTIMATORS[name](), seen), seen, 3).u, waves[60:], waves) < 0.01


def test_noise_that_drives_the_flow_is_kept():
    forcing = np.random.default_rng(0).normal(size=(400, 4))
    flow = np.zeros_like(forcing)
    for t in range(1, 400):
        flow[t] = 0.8 * flow[t - 1] + forcing[t - 1]
    record = np.stack([flow, forcing], -1)
    model = fitted(ESTIMATORS["global"](), record[:-1], channel_axis=-1)
    assert nrmse(forecast(model, record[:-1], 1)[0, :, 0], flow[-1], flow) < 0.1


@pytest.mark.parametrize("fill", [9.969209968386869e36, 1e20, -1e30, -9999, -999.9, -32767])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_undecoded_fill_value_is_refused(fill, dtype):
    record = 280 + noisy_waves().astype(dtype)
    record[7, 2, 3] = fill
    for call in (make_windows, PoolingTransformer(2).fit_transform):
        with pytest.raises(ValueError, match=r"Frame 7 .* fill value"):
            call(record)


def test_an_ordinary_999_is_data():
    record = np.round(900 + 99 * make_waves(40, shape=(8,), frequencies=[0.05]))
    assert make_windows(record)[1].max() == 999


@pytest.mark.parametrize("attribute", ["_FillValue", "missing_value"])
def test_a_declared_fill_value_is_missing(attribute):
    clean = xr.DataArray(noisy_waves().astype("f4"), dims=DIMS)
    clean[:, 2, 3] = clean[7, 0, 0] = np.nan
    raw = clean.fillna(-7.7).assign_attrs({attribute: -7.7})
    np.testing.assert_array_equal(make_windows(raw)[0], make_windows(clean)[0])


@pytest.mark.parametrize("name", ["global", "cnn", "bno"])
def test_cells_masked_only_at_forecast_time_spare_their_neighbours(name):
    record = 5 * np.linspace(-1, 1, 24) + make_waves(103, shape=(12, 24), frequencies=[0.05])
    record += 0.02 * np.random.default_rng(0).normal(size=record.shape)
    masked = record[:100].copy()
    masked[:, 5:7, 2:4] = np.nan
    model = fitted(ESTIMATORS[name](), record[:100])
    future = forecast(model, masked, 3)
    np.testing.assert_array_equal(np.isnan(future), np.isnan(masked[:3]))
    assert np.nanmax(np.abs(future - forecast(model, record[:100], 3))) < 0.3


def test_a_sensor_that_was_down_in_the_tail_has_a_band():
    table = pd.DataFrame(noisy_waves(300, (6,), 0.2))
    down = table[:200].copy()
    down.iloc[150:, 2] = np.nan
    low, high = forecast_interval(fitted(DMDForecaster(), down, 20), table, 3)
    assert (high - low)[2].min() > 0.5 * (high - low)[0].min()


@pytest.mark.parametrize("months", [1, 5])
def test_seasonal_ice_over_most_of_the_grid_drops_no_row(months):
    record = noisy_waves(60)
    record[np.arange(60) % 12 < months, :5] = np.nan
    assert len(make_windows(record, length=12)[0]) == 48
    record[30, 1:] = np.nan
    assert len(make_windows(record, length=12)[0]) == 48 - 13


def test_a_field_with_an_unparsed_value_is_refused_and_text_is_skipped():
    broken = noisy_waves().astype(object)
    broken[7, 0, 0] = "-nan(ind)"
    record = xr.Dataset({"v": (DIMS, noisy_waves()), "note": ("time", ["calm"] * 50)})
    assert make_windows(record)[0].n_channels == 1
    with pytest.raises(ValueError, match=r"'u' holds .*-nan\(ind\)"):
        make_windows(record.assign(u=(DIMS, broken)))
