"""Forecasts away from what a model was fitted on."""

import numpy as np
import pytest
from conftest import ESTIMATORS, QUICK, fitted, noisy_waves, nrmse, rms
from scipy.ndimage import gaussian_filter

from sklearn_bno import (
    BNORegressor,
    DMDForecaster,
    GridInterpolator,
    forecast,
    forecast_interval,
    reports,
)
from sklearn_bno.datasets import make_waves

GRID = ["dmd", "global", "cnn", "bno"]


def run_at(speed, noise, n=120):
    frequencies = speed * np.array([0.031, 0.073])
    return make_waves(n, shape=(8, 16), frequencies=frequencies, noise=noise, random_state=0)


@pytest.mark.parametrize("noise", [0.001, 0.03])
def test_the_bno_is_near_its_best_branch_on_any_run(noise):
    runs = [run_at(speed, noise) for speed in (0.9, 1.1)]
    models = [
        fitted(estimator, runs, 20)
        for estimator in (BNORegressor(**QUICK | {"max_epochs": 4}), DMDForecaster())
    ]
    for speed in (0.9, 1.0, 1.5):
        run = run_at(speed, noise)
        bno, dmd = (nrmse(forecast(model, run[:80], 30), run[80:110], run) for model in models)
        assert bno < 1.5 * dmd + 0.03
    trust = reports.forecast_parts(models[0], run[:80], 9).trust
    assert trust["window_dmd"].iloc[3:].min() > 0.9


@pytest.mark.parametrize("name", ["global", "cnn", "bno"])
def test_a_band_widens_on_a_run_that_the_model_does_badly_on(name):
    model = fitted(ESTIMATORS[name](), run_at(1, 0.01, 200), 20)
    (near_low, near_high), (low, high) = (
        forecast_interval(model, run[:100], 5) for run in (run_at(1, 0.01), run_at(1.6, 0.1))
    )
    truth = run_at(1.6, 0.1)[100:105]
    assert (high - low).mean() > 1.5 * (near_high - near_low).mean()
    assert ((low < truth) & (truth < high)).mean() > 0.75


@pytest.mark.parametrize("name", GRID)
@pytest.mark.parametrize("onset", [0, 100])
def test_a_trend_is_carried_on(name, onset):
    rise = 0.03 * np.maximum(np.arange(190) - onset, 0)[:, None, None] * np.linspace(0.5, 1.5, 8)
    record = 280 + rise + 0.3 * np.random.default_rng(0).normal(size=(190, 6, 8))
    future = forecast(fitted(ESTIMATORS[name](), record[:150], 20), record[:150], 40)
    assert future[-10:].mean() == pytest.approx(record[-10:].mean(), abs=0.25)


def test_no_trend_is_found_in_a_steady_flow_or_when_it_is_off(airfoil):
    red = gaussian_filter(np.random.default_rng(0).normal(size=(300, 6, 8)), (4, 2, 2))
    for record in (airfoil[:300], red, noisy_waves(200)):
        assert fitted(DMDForecaster(), record)[-1].fitted_.module.traits.trend is None
    rising = red + 0.01 * np.arange(300)[:, None, None]
    assert fitted(DMDForecaster(trend=False), rising)[-1].fitted_.module.traits.trend is None


@pytest.mark.parametrize("name", ["global", "bno"])
def test_steady_growth_is_followed(name):
    record = make_waves(200, shape=(8, 16), growth_rates=0.025)
    record *= 1 + 0.02 * np.random.default_rng(0).normal(size=record.shape)
    future = forecast(fitted(ESTIMATORS[name](), record[:130], 20), record[:130], 70)
    assert future[-1].std() == pytest.approx(record[-1].std(), rel=0.15)


@pytest.mark.parametrize(("sign", "runs"), [(1, 1), (-1, 2)])
def test_a_rollout_keeps_the_mean_and_the_energy_of_a_stationary_record(sign, runs):
    record = noisy_waves(300, noise=0.3)
    model = fitted(ESTIMATORS["cnn"](), [record] * runs, 4)
    model[-1].net_.module_.stack.layers[0].head.layer.bias.data += 0.5 * sign
    late = forecast(model, record, 600)[200:]
    assert nrmse(late.mean(0), record.mean(0), record) < 0.2
    assert rms(late - record.mean(0)) < 1.25 * rms(record - record.mean(0))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_bound_at_which_values_pile_up_is_kept(name):
    ice = (0.5 + noisy_waves(120)).clip(0, 1)
    model = fitted(ESTIMATORS[name](), ice)
    for values in (forecast(model, ice, 20), *forecast_interval(model, ice, 3)):
        assert 0 <= values.min() < values.max() <= 1


def test_a_bound_is_dropped_where_the_window_passes_it_or_nothing_piles_up():
    waves = make_waves(63, shape=(6, 8))
    for record in (waves.clip(0, 1), waves):
        future = forecast(fitted(DMDForecaster(), record), 3 * waves[:60], 3)
        np.testing.assert_allclose(future, 3 * waves[60:], atol=1e-6)


def test_the_onset_of_rain_does_not_overshoot():
    rain = np.maximum(noisy_waves(100) - 0.7, 0)
    onset = np.concatenate([0 * rain[:10], 0.1 * rain[4:5], rain[5:6]])
    assert forecast(fitted(DMDForecaster(), rain), onset, 9).max() < 1.06 * rain.max()


def test_a_mesh_keeps_its_steady_detail_and_is_judged_on_its_nodes():
    x, y = (a.ravel() for a in np.meshgrid(np.linspace(0, 6, 24), np.linspace(0, 1, 16) ** 3))
    t = np.arange(65)[:, None]
    smooth = np.tanh(y / 0.01) + 0.1 * y * np.sin(x - 0.4 * t)
    grid = GridInterpolator(np.c_[x, y], shape=(24, 8), max_gap=None)
    future = forecast(fitted(DMDForecaster(), smooth[:60], 12, grid), smooth[:60], 5)
    assert nrmse(future, smooth[60:], smooth) < 0.05

    # The grid cannot hold a wave in the wall layer, and a score on the grid would not see it.
    fine = smooth + (y > 0) * (y < 0.05) * np.sin(0.9 * t + x)
    model = fitted(DMDForecaster(), fine, 12, grid)
    steps = np.concatenate([forecast(model, fine[:end], 1) for end in range(12, 65)])
    missed = np.sum((steps - fine[12:]) ** 2)
    assert model.score(fine) == pytest.approx(1 - missed / (53 * fine[12:].var(0).sum()))
    report = reports.error_report({"DMD": model}, fine, n_steps=1, n_windows=None)
    assert report["nrmse"]["DMD"].item() == pytest.approx(nrmse(steps, fine[12:], fine))
