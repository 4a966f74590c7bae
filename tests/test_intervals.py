import numpy as np
import pytest
from conftest import ESTIMATORS, fitted, noisy_waves, red_noise
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_bno import (
    DMDForecaster,
    PoolingTransformer,
    WindowTransformer,
    forecast,
    forecast_interval,
    make_windows,
)
from sklearn_bno.training import _grid

SIGMA = np.where(np.arange(16) < 8, 0.02, 0.2)


def record(n):
    return noisy_waves(n, (4, 16), noise=0) + SIGMA * np.random.default_rng(0).normal(
        size=(n, 4, 16)
    )


@pytest.mark.parametrize("coverage", [0.5, 0.9])
@pytest.mark.parametrize("name", ["dmd", "global", "cnn", "bno"])
def test_coverage_on_unseen_frames(name, coverage):
    estimator = ESTIMATORS[name]()
    train, test = np.split(record(450), [350])
    estimator.fit(*make_windows(train, length=10))
    X, y = make_windows(test, length=10, horizon=9, step=2)
    low, high = forecast_interval(estimator, X, 9, coverage=coverage)
    truth = y.reshape(low.shape)
    np.testing.assert_allclose(
        ((low < truth) & (truth < high)).mean((0, 2, 3)),
        coverage,
        atol=0.07 if coverage > 0.5 else 0.1,
    )


def test_width_is_that_of_the_noise_in_each_cell():
    model = DMDForecaster(6, delays=6, scope="global").fit(*make_windows(record(2000)))
    low, high = forecast_interval(model, record(30), 1)
    width = (high - low).mean((0, 1))
    np.testing.assert_allclose(width[10:], 2 * 1.645 * 0.2, rtol=0.15)
    assert width[:6].max() < 0.25 * width[10:].min()


def test_bands_keep_labels_and_runs(airfoil):
    table = airfoil[:200, 15, 30:40].to_pandas().rename(columns=str)
    model = make_pipeline(StandardScaler(), WindowTransformer(), DMDForecaster()).fit(table)
    runs = [table.iloc[:50], table.iloc[50:]]
    for low, high, middle in zip(
        *forecast_interval(model, runs, 2), forecast(model, runs, 2), strict=True
    ):
        assert (low < high).all(axis=None)
        assert low.index.equals(middle.index)
        np.testing.assert_allclose((low + high) / 2, middle, atol=1e-4)


def test_refusals():
    model = DMDForecaster().fit(*make_windows(record(200)))
    with pytest.raises(ValueError, match="coverage"):
        forecast_interval(model, record(30), 1, coverage=1)
    mixing = make_pipeline(PCA(3), WindowTransformer(), DMDForecaster()).fit(record(200)[:, 0])
    with pytest.raises(ValueError, match="PCA mixes cells"):
        forecast_interval(mixing, record(30)[:, 0], 1)


@pytest.mark.parametrize("name", ["global", "cnn", "bno"])
def test_coverage_far_beyond_the_calibrated_leads(name):
    flow = red_noise(1500, (8, 12))
    model = fitted(ESTIMATORS[name](), flow[:900], 6)
    X, y = make_windows(flow[900:], length=6, horizon=60, step=20)
    low, high = forecast_interval(model, X, 60)
    inside = (low < y.reshape(low.shape)) & (y.reshape(low.shape) < high)
    np.testing.assert_allclose(inside.reshape(len(X), 6, -1).mean((0, 2)), 0.9, atol=0.05)
    single = forecast(model, X, 60)
    assert ((low <= single) & (single <= high)).all()


@pytest.mark.parametrize("name", ["dmd", "cnn", "bno"])
def test_a_band_on_a_finer_grid_allows_for_the_detail(name):
    fine = red_noise(700, (12, 16))
    model = fitted(ESTIMATORS[name](), PoolingTransformer(2).fit_transform(fine[:500]), 8)
    X, y = make_windows(fine[500:], length=8, horizon=4, step=8)
    low, high = forecast_interval(model[-1], X, 4)
    assert 0.8 < ((low < y.reshape(low.shape)) & (y.reshape(low.shape) < high)).mean() < 0.96


def test_a_band_depends_on_its_window_alone():
    flow = red_noise(300)
    model = fitted(ESTIMATORS["global"](), flow, 6)
    rows = make_windows(flow, length=6)[0][[50, 80]]
    np.testing.assert_allclose(
        np.array(forecast_interval(model, rows, 12))[:, 1, :4],
        forecast_interval(model, flow[:86], 4),
        atol=1e-5,
    )


@pytest.mark.parametrize("name", ["cnn", "bno"])
@pytest.mark.parametrize("max_epochs", [2, "auto"])
def test_the_reserve_changes_the_band_and_nothing_that_forecasts(name, max_epochs, monkeypatch):
    monkeypatch.setattr(_grid, "_EXAMPLES", 300)
    flow = red_noise(600)
    other = np.concatenate([flow[:-20], 2 * flow[-20:]])
    estimator = ESTIMATORS[name]().set_params(max_epochs=max_epochs, trend=False)
    models = [fitted(estimator, record, 6) for record in (flow, other)]
    np.testing.assert_array_equal(*(forecast(model, flow[:100], 5) for model in models))
    narrow, wide = (np.ptp(forecast_interval(model, flow[:100], 1), 0).mean() for model in models)
    assert wide > 1.3 * narrow
    assert models[1][-1].validation_loss_ > 2 * models[0][-1].validation_loss_
