"""Errors name their cause and remedy, and come before any training."""

import numpy as np
import pytest
from conftest import noisy_waves
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from sklearn_bno import (
    BNORegressor,
    DMDForecaster,
    PoolingTransformer,
    WindowTransformer,
    forecast,
    make_windows,
)
from sklearn_bno.training import ForecastNet

U = noisy_waves()
X, Y = make_windows(U, length=6)


@pytest.fixture(autouse=True)
def _no_training(monkeypatch):
    monkeypatch.setattr(ForecastNet, "train_on", lambda *_, **__: pytest.fail("It began to train."))


def spoiled(array, value):
    array = np.array(array)
    array[7, ...].flat[0] = value
    return array


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (U[:20], "Too few snapshots.*need 21 in a row.*has 20"),
        (U[:0], "0 samples"),
        (spoiled(U, np.inf), "Frame 7 contains infinity"),
        (U * 1j, "Complex data.*as channels"),
        (U.astype(str), "must hold numbers"),
        (U * np.nan, "NaN or masked everywhere"),
        (np.stack([U, U], -1), "channel_axis=-1"),
        ([U, U[:, :3]], "Runs must share"),
    ],
)
def test_records(record, message):
    with pytest.raises(ValueError, match=message):
        make_windows(record)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((U,), "WindowTransformer.*make_windows"),
        ((U[:-1], U[1:]), r"fit\(u\[:-1\], u\[1:\]\)"),
        ((U[:-1].reshape(49, -1), U[1:].reshape(49, -1)), "make_windows"),
        ((U[:-1], U[1:].reshape(49, -1)), "make_windows"),
        ((X, Y[:-1]), "X has 44 rows"),
        ((X, spoiled(Y, np.inf)), "y contains infinity"),
        ((X, Y * 1j), "Complex data"),
        ((PoolingTransformer(2).transform(X), Y), "train_pool"),
        ((np.asarray(PoolingTransformer(2).transform(X)), Y), "train_pool"),
        ((X[:0],), "0 samples"),
        ((spoiled(U[:, :, 0], np.nan), U[:, 0, 0]), "Row 7.*NaN"),
    ],
)
def test_fit(estimator, data, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*data)


@pytest.mark.parametrize(
    "params",
    [
        {"rank": 0},
        {"rank": 2.5},
        {"rank": True},
        {"rank": np.timedelta64(2, "s")},
        {"n_layers": 0},
        {"kernel_size": 4},
        {"architecture": "fno"},
        {"train_pool": 1.5},
        {"periodic": [True]},
        {"max_epochs": 0},
        {"max_time": -1},
        {"learning_rate": float("nan")},
        {"validation_fraction": 1},
        {"device": "abacus"},
        {"callbacks": print},
    ],
    ids=str,
)
def test_parameters(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        BNORegressor(**params).fit(X, Y)


@pytest.mark.parametrize(
    ("pool", "record", "message"),
    [
        (PoolingTransformer(0), U, "'factor' parameter"),
        (PoolingTransformer((2, 2, 2)), U, "one entry for each axis"),
        (PoolingTransformer(7), U, "larger than the grid"),
        (PoolingTransformer(2), np.stack([U, U], -1), "channel_axis=-1"),
        (PoolingTransformer(2, channel_axis=0), U, "other than time"),
        (PoolingTransformer(2), spoiled(U, np.inf), "infinity"),
    ],
)
def test_pooling(pool, record, message):
    with pytest.raises(ValueError, match=message):
        pool.fit_transform(record)


@pytest.mark.parametrize(
    ("windows", "message"),
    [
        (make_windows(U, length=6, stride=2)[0], "stride=1, and X has stride=2"),
        (make_windows(U, length=7)[0], "length=6"),
        (make_windows(U[:, 0], length=6)[0], "same axes"),
        (make_windows(U[:, :4], length=6)[0], 'scope="window"'),
    ],
)
def test_predict(windows, message):
    with pytest.raises(ValueError, match=message):
        DMDForecaster(scope="global").fit(X, Y).predict(windows)


def test_a_record_with_no_targets():
    with pytest.raises(ValueError, match="Too few snapshots"):
        make_pipeline(WindowTransformer(), BNORegressor()).fit(U[:20])


def test_forecast():
    with pytest.raises(NotFittedError):
        forecast(DMDForecaster(), U, 1)
    with pytest.raises(TypeError, match="got Ridge"):
        forecast(Ridge(), U, 1)
    with pytest.raises(ValueError, match="n_steps"):
        forecast(DMDForecaster().fit(X), U, 0)
