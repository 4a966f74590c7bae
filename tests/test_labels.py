"""xarray and pandas records."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import ESTIMATORS, noisy_waves
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from sklearn_bno import DMDForecaster, PoolingTransformer, WindowTransformer, forecast, make_windows
from sklearn_bno.datasets import make_waves


def labelled(values, times=None):
    times = 0.5 * np.arange(len(values)) if times is None else times
    y, x = ((np.arange(size) + 0.5) / size for size in values.shape[1:])
    coords = {"time": times, "y": y, "x": x, "depth": 3.0}
    return xr.DataArray(values, coords, ("time", "y", "x"), "u", {"units": "m/s"})


def dataset():
    waves = noisy_waves()
    return xr.Dataset(
        {"u": labelled(1e-3 * waves), "p": labelled(1e5 + 50 * waves[::-1])}, attrs={"case": "a"}
    )


def fitted(estimator, record, **options):
    return make_pipeline(WindowTransformer(6, **options), clone(estimator)).fit(record)


@pytest.mark.parametrize("order", [("time", "y", "x"), ("y", "x", "time")])
def test_data_array_equals_bare_array_and_keeps_labels(estimator, order):
    waves = noisy_waves()
    record = labelled(waves).transpose(*order)
    bare = forecast(fitted(estimator, waves, stride=2), waves, 3)
    expected = labelled(bare, [25.5, 26.5, 27.5]).transpose(*order)
    xr.testing.assert_identical(forecast(fitted(estimator, record, stride=2), record, 3), expected)


def test_dataset_fields_are_channels(estimator):
    record = dataset()
    record["lift"] = ("time", np.ones(50))
    record["wall"] = ("x", np.arange(8))
    future = forecast(fitted(estimator, record), record, 2)
    stacked = np.stack([record.u, record.p], -1)
    bare = forecast(fitted(estimator, stacked, channel_axis=-1), stacked, 2)
    np.testing.assert_allclose(np.stack([future.u, future.p], -1), bare, rtol=1e-5, atol=1e-8)
    assert set(future) == {"u", "p", "wall"}
    assert (future.attrs, future.u.attrs) == (record.attrs, record.u.attrs)


def test_order_of_fields_and_dimensions_does_not_matter(estimator):
    record = dataset()
    model = fitted(estimator, record)
    shuffled = forecast(model, record[["p", "u"]].transpose("x", "time", "y"), 2)
    assert shuffled.u.dims == ("x", "time", "y")
    xr.testing.assert_allclose(shuffled.transpose("time", "y", "x"), forecast(model, record, 2))


def test_data_frame_equals_bare_array_in_any_column_order(estimator):
    waves = noisy_waves(shape=(4,))
    index = pd.date_range("2020-01-01", periods=52, freq="6h", name="when", tz="UTC")
    table = pd.DataFrame(waves, index[:50], list("abcd"))
    bare = forecast(fitted(estimator, waves), waves, 2)
    future = forecast(fitted(estimator, table), table[list("cadb")], 2)
    expected = pd.DataFrame(bare, index[50:], list("abcd"))[list("cadb")]
    pd.testing.assert_frame_equal(future, expected, check_freq=False, check_index_type=False)


def test_series():
    series = pd.Series(np.cos(0.3 * np.arange(40)), name="lift")
    future = forecast(fitted(DMDForecaster(), series[:35]), series[:35], 5)
    pd.testing.assert_series_equal(future, series[35:])


def mid_months():
    starts = pd.date_range("2001-01-01", periods=41, freq="MS")
    return starts[:-1] + (starts[1:] - starts[:-1]) / 2


TIMES = {
    "integers": 6 * np.arange(40),
    "month starts": pd.date_range("2001-01-01", periods=40, freq="MS"),
    "month ends": pd.date_range("2001-01-01", periods=40, freq="ME"),
    "fifteenths": pd.date_range("2001-01-01", periods=40, freq="MS") + pd.Timedelta(days=14),
    "mid-months": mid_months(),
    "quarters": pd.date_range("2001-01-01", periods=40, freq="QS"),
    "years": pd.date_range("1970-01-01", periods=40, freq="YS"),
    "30 days": pd.date_range("2001-01-01", periods=40, freq="30D"),
    "daylight saving": pd.date_range("2021-02-22", periods=40, freq="D", tz="Europe/Paris"),
    "periods": pd.period_range("2001-01", periods=40, freq="M"),
    "durations": pd.timedelta_range(0, periods=40, freq="500us"),
    "360-day months": xr.date_range("2001-01-01", periods=40, freq="MS", calendar="360_day"),
    "no-leap months": xr.date_range("2001-01-01", periods=40, freq="MS", calendar="noleap"),
    "no-leap days": xr.date_range("2004-01-25", periods=40, freq="D", calendar="noleap"),
}


@pytest.mark.parametrize("name", TIMES)
def test_time_continues(name):
    record = labelled(make_waves(40, shape=(3, 4)), TIMES[name])
    future = forecast(fitted(DMDForecaster(), record[:30], stride=2), record[:30], 5)
    assert list(future.indexes["time"]) == list(record.indexes["time"][31::2])


def test_the_only_dated_dimension_is_time():
    record = labelled(noisy_waves(40), TIMES["years"]).rename(time="year").transpose()
    assert make_windows(record, length=6)[0].shape == (34, 6, 8, 6)


def test_cell_bounds_are_not_fields():
    record = dataset()
    record["time_bnds"] = (("time", "bnds"), np.zeros((50, 2)))
    record.time.attrs["bounds"] = "time_bnds"
    assert make_windows(record)[0].n_channels == 2


def test_labelled_windows_give_labelled_rows():
    X, y = make_windows(labelled(noisy_waves()), length=6, stride=2)
    model = DMDForecaster().fit(X, y)
    future = forecast(model, X[:2], 3)
    assert future.dims == ("window", "lead", "y", "x")
    np.testing.assert_allclose(future.time, [[6, 7, 8], [6.5, 7.5, 8.5]])
    np.testing.assert_allclose(future[:, 0].values.reshape(2, -1), model.predict(X[:2]))


def test_no_window_crosses_a_gap_in_time():
    times = np.r_[0:10, 13:22]
    X, y = make_windows(pd.Series(times, times), length=3, stride=2)
    assert list(y[:, 0]) == [6, 7, 8, 9, 19, 20, 21]
    assert (np.diff(np.hstack([X, y])) == 2).all()


def test_another_time_step_is_refused(estimator):
    record = labelled(noisy_waves())
    with pytest.raises(ValueError, match=r"time step of 0\.5, and X has 1\."):
        forecast(fitted(estimator, record), record[::2], 1)


@pytest.mark.parametrize("cut", [np.s_[:, 1:], np.s_[:, :, :4]])
def test_another_domain_is_refused(estimator, cut):
    record = labelled(noisy_waves())
    with pytest.raises(ValueError, match="another domain"):
        forecast(fitted(estimator, record), record[cut], 1)


def test_a_finer_grid_of_the_same_domain_is_taken():
    record = labelled(noisy_waves(shape=(12, 16)))
    model = fitted(ESTIMATORS["bno"](), PoolingTransformer(2).fit_transform(record))
    xr.testing.assert_identical(forecast(model, record, 1).x, record.x)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda u: u[::-1], "Times must increase"),
        (lambda u: u.assign_coords(time=np.arange(50) ** 1.5), "uneven"),
        (lambda u: u.rename(time="n"), "rename"),
        (lambda u: xr.Dataset({"u": u, "wall": u[:, 0].drop_vars("y")}), "share their dimensions"),
        (lambda u: [u, u[::2]], "one time step"),
        (lambda u: [u, u[:, :3]], "Runs must share"),
        (lambda u: u[:, 0].to_pandas().reset_index(), "set_index"),
        (lambda u: u.to_dataframe(), "to_xarray"),
    ],
)
def test_ambiguous_records_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        make_windows(change(labelled(noisy_waves())))
