import numpy as np
import pytest
from conftest import ESTIMATORS, noisy_waves
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_bno import DMDForecaster, WindowTransformer, forecast, forecast_interval, make_windows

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
        ((low < truth) & (truth < high)).mean((0, 2, 3)), coverage, atol=0.07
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
    with pytest.raises(ValueError, match="calibrated for 9 leads"):
        forecast_interval(model, record(30), 10)
    with pytest.raises(ValueError, match="calibrated on the grid"):
        forecast_interval(model, record(30)[:, :2], 1)
    with pytest.raises(ValueError, match="coverage"):
        forecast_interval(model, record(30), 1, coverage=1)
    mixing = make_pipeline(PCA(3), WindowTransformer(), DMDForecaster()).fit(record(200)[:, 0])
    with pytest.raises(ValueError, match="PCA mixes cells"):
        forecast_interval(mixing, record(30)[:, 0], 1)
