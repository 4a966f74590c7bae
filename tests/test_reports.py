import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import ESTIMATORS, QUICK, noisy_waves, rms
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from sklearn_bno import (
    BNORegressor,
    DMDForecaster,
    PoolingTransformer,
    WindowTransformer,
    forecast,
    make_windows,
    reports,
)
from sklearn_bno.datasets import make_waves


@pytest.mark.parametrize("name", ["cnn", "bno", "paper"])
def test_gap_report_measures_the_kept_weights(name):
    record = noisy_waves(46)
    X, y = make_windows(record, length=6)
    model = ESTIMATORS[name]().set_params(validation_fraction=0.25, max_epochs=2).fit(X, y)
    [row] = reports.gap_report({name: model}).itertuples()
    assert (row.grid, row.gap) == ("6 x 8", row.validation_loss - row.train_loss)
    squares = (model.predict(X) - y) ** 2 / record[:36].var()
    assert (row.train_loss, row.validation_loss) == pytest.approx(
        (squares[:30].mean(), squares[35:].mean()), rel=1e-4
    )


@pytest.mark.parametrize(("scoring", "best"), [(None, 1), ("neg_mean_squared_error", 0)])
def test_gap_report_of_a_search(scoring, best):
    X, y = make_windows(noisy_waves(60), length=12)
    search = GridSearchCV(DMDForecaster(), {"rank": [2, 6]}, cv=TimeSeriesSplit(2), scoring=scoring)
    with pytest.raises(ValueError, match="return_train_score=True"):
        reports.gap_report(search.fit(X, y))
    report = reports.gap_report(search.set_params(return_train_score=True).fit(X, y))
    assert list(report["rank"]) == [2, 6]
    np.testing.assert_allclose(report["train_loss"], best - search.cv_results_["mean_train_score"])
    assert report["validation_loss"].idxmin() == search.best_index_


def test_errors_of_persistence_on_a_wave_are_known():
    wave = make_waves(100, shape=(4, 16), frequencies=[0.04])
    record = np.stack([3 + wave, 1e5 * wave], -1)
    model = make_pipeline(
        PoolingTransformer(2, channel_axis=-1),
        WindowTransformer(8, channel_axis=-1),
        DMDForecaster(),
    )
    report = reports.error_report({"DMD": model.fit(record)}, record, n_steps=5)
    angles = np.tile(2 * np.pi * 0.04 * np.arange(1, 6), 2)
    np.testing.assert_allclose(report["nrmse"]["persistence"], 2 * np.sin(angles / 2))
    np.testing.assert_allclose(report["correlation"]["persistence"], np.cos(angles))
    np.testing.assert_allclose(report["nrmse"]["mean flow"], 1)
    np.testing.assert_allclose(report["nrmse"]["DMD"], 0, atol=1e-8)
    assert list(reports.skill_horizon(report)) == [3, 3, 1, 1, np.inf, np.inf]


def test_wavenumber_report_finds_the_scale_that_is_missed():
    x = (np.arange(32) + 0.5) / 32
    slow = np.cos(0.3 * np.arange(200))[:, None] * np.cos(2 * np.pi * x)
    noise = 0.1 * np.random.default_rng(0).normal(size=(200, 1)) * np.cos(24 * np.pi * x)
    model = DMDForecaster(scope="global").fit(*make_windows(slow + noise))
    report = reports.wavenumber_report({"DMD": model}, slow + noise, n_steps=1).loc["DMD", 0, 1]
    assert report["nrmse"].iloc[0] < 0.01
    assert report["nrmse"].iloc[-1] == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(report["share"], [0.99, 0, 0, 0.01], atol=0.01)


@pytest.mark.parametrize(
    "times", [0.01 * np.arange(100), pd.date_range("2020", periods=100, freq="10ms")]
)
@pytest.mark.parametrize("standing", [False, True])
def test_spectrum_is_in_physical_units(times, standing):
    wave = make_waves(100, shape=(16,), frequencies=[5], growth_rates=-2, dt=0.01)
    wave = wave[:, :1] * wave[:1] if standing else wave
    table = reports.spectrum(xr.DataArray(wave, {"time": times}, ("time", "x")), rank=2)
    np.testing.assert_allclose(table[["frequency", "growth_rate"]], [[5, -2], [-5, -2]])
    np.testing.assert_allclose(table["eigenvalue"][0], np.exp((-2 + 10j * np.pi) * 0.01))


def test_modes_sum_to_the_first_frame_and_are_ranked():
    record = 7 + make_waves(80, shape=(6, 8), amplitudes=[1, 3, 2])
    table, modes = reports.spectrum(record, rank=12), reports.modes(record, rank=12)
    np.testing.assert_allclose(table["amplitude"], [7, 1.5, 1.5, 1, 1, 0.5, 0.5])
    np.testing.assert_allclose(
        table["frequency"][[0, 1, 3, 5]], [0, 0.073, 0.113, 0.031], atol=1e-9
    )
    np.testing.assert_allclose(modes.sum(0), record[0], atol=1e-8)


def test_spectrum_equals_pydmd(airfoil):
    from pydmd import DMD

    record = airfoil[:150].astype(float)
    theirs = DMD(svd_rank=9).fit(record.values.reshape(150, -1).T).eigs
    ours = reports.spectrum(record, rank=9, delays=1)["eigenvalue"]
    np.testing.assert_allclose(np.sort_complex(ours), np.sort_complex(theirs), atol=1e-3)


@pytest.mark.parametrize(("noise", "trusted"), [(0, True), (0.3, False)])
def test_parts_add_up_and_show_the_trust(noise, trusted):
    record = noisy_waves(80, noise=noise)
    X, y = make_windows(record, length=12)
    model = BNORegressor(**QUICK).fit(X, y)
    koopman, corrector, trust = reports.forecast_parts(model, record, 3)
    np.testing.assert_allclose(koopman, forecast(DMDForecaster().fit(X, y), record, 3))
    np.testing.assert_allclose(koopman + corrector, forecast(model, record, 3))
    np.testing.assert_allclose(trust[["window_dmd", "global_dmd", "network"]].sum(axis=1), 1)
    assert (trust["window_dmd"] > 0.99).all() == (rms(corrector) < 1e-6) == trusted
