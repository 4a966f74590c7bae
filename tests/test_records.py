"""Grids, channels, masks, lost frames and drop-outs, through every estimator."""

import numpy as np
import pytest
import torch
from conftest import ESTIMATORS, QUICK, noisy_waves, rms
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

from sklearn_bno import (
    BNORegressor,
    CNNForecaster,
    DMDForecaster,
    PoolingTransformer,
    WindowTransformer,
    forecast,
    make_windows,
)
from sklearn_bno.datasets import make_waves

pytestmark = pytest.mark.usefixtures("rough_measures")


def rollout(estimator, record, n_steps=2, length=6, **options):
    model = make_pipeline(WindowTransformer(length, **options), clone(estimator))
    return forecast(model.fit(record), record, n_steps)


@pytest.mark.parametrize("shape", [(), (1,), (17,), (7, 15), (1, 9), (5, 6, 7)], ids=str)
def test_any_grid(estimator, shape):
    future = rollout(estimator, noisy_waves(24, shape or (1,)).reshape(24, *shape))
    assert future.shape == (2, *shape)
    assert np.isfinite(future).all()


@pytest.mark.parametrize("name", ["dmd", "global", "cnn", "bno"])
def test_nothing_is_transposed(name):
    blob = np.zeros((8, 12))
    blob[2, 9] = 1
    future = rollout(ESTIMATORS[name](), blob * (3 + np.cos(0.3 * np.arange(40)))[:, None, None])
    np.testing.assert_array_equal(np.abs(future) > 1e-5, [blob > 0] * 2)

    levels = np.arange(105.0).reshape(5, 7, 3)
    record = levels + 0.01 * np.cos(0.3 * np.arange(31))[:, None, None, None]
    np.testing.assert_allclose(
        rollout(ESTIMATORS[name](), record, channel_axis=-1), [levels] * 2, atol=0.1
    )


@pytest.mark.parametrize("name", ["dmd", "global", "cnn", "bno"])
@pytest.mark.parametrize(
    "field", [0.0, 7.3, np.arange(24.0).reshape(4, 6)], ids=["zero", "constant", "steady"]
)
def test_a_field_that_never_changes_stays(name, field):
    record = np.broadcast_to(field, (30, 4, 6))
    np.testing.assert_allclose(rollout(ESTIMATORS[name](), record, 20), record[:20], atol=1e-6)


@pytest.mark.parametrize("name", ["dmd", "global", "cnn", "bno"])
def test_a_cell_that_never_changes_stays(name):
    record = noisy_waves()
    record[:, 2, 3] = 1.5
    np.testing.assert_allclose(rollout(ESTIMATORS[name](), record, 5)[:, 2, 3], 1.5, atol=1e-5)


@settings(max_examples=3)
@pytest.mark.parametrize("name", ESTIMATORS)
@given(powers=st.tuples(st.floats(-4, 5), st.floats(-4, 5)), offset=st.floats(-1e3, 1e3))
def test_units_commute_with_forecasting(name, powers, offset):
    record = np.stack([noisy_waves(30), noisy_waves(30)[::-1] ** 2], -1)
    scale = 10.0 ** np.array(powers)
    future = rollout(ESTIMATORS[name](), scale * (record + offset), channel_axis=-1)
    expected = rollout(ESTIMATORS[name](), record, channel_axis=-1)
    np.testing.assert_allclose(future / scale - offset, expected, atol=2e-3)


def read_only(values):
    values.flags.writeable = False
    return values


FORMS = {
    "uint8": lambda u: u.astype(np.uint8),
    "float16": lambda u: u.astype(np.float16),
    "big-endian": lambda u: u.astype(">f4"),
    "Fortran": np.asfortranarray,
    "reversed": lambda u: u[::-1].copy()[::-1],
    "read-only": lambda u: read_only(u.copy()),
    "masked": np.ma.masked_array,
    "tensor": lambda u: torch.tensor(u, requires_grad=True),
    "bfloat16": lambda u: torch.tensor(u).bfloat16(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["dmd", "bno"])
def test_array_forms_equal_a_clean_array(name, form):
    images = np.round(128 + 50 * noisy_waves(30)).astype(np.float32)
    expected = rollout(ESTIMATORS[name](), images)
    np.testing.assert_allclose(
        rollout(ESTIMATORS[name](), FORMS[form](images)), expected, rtol=1e-5
    )


def with_body(record):
    record = record.copy()
    record[:, 2:4, 2:5] = np.nan
    return record


def test_body_is_left_out_of_y_and_nan_in_the_forecast(estimator):
    record = with_body(noisy_waves())
    X, y = make_windows(record, length=6, horizon=2)
    assert y.shape == (43, 2 * 42)
    estimator.fit(X, y)
    assert estimator.score(X) == pytest.approx(
        r2_score(y, estimator.predict(X), multioutput="variance_weighted")
    )
    future = forecast(estimator, record, 3)
    np.testing.assert_array_equal(np.isnan(future), np.isnan(record[:3]))
    masked = np.ma.masked_array(np.nan_to_num(record, nan=1e20), np.isnan(record))
    np.testing.assert_array_equal(forecast(estimator, masked, 3), future)


@pytest.mark.parametrize("kind", [CNNForecaster, BNORegressor])
def test_body_on_other_grids(kind):
    fine = with_body(noisy_waves(30, (8, 12)))
    coarse = PoolingTransformer(2).fit_transform(fine)
    for trained, given_, options in (
        (fine, coarse, {}),
        (coarse, fine, {}),
        (fine, fine, {"train_pool": 2}),
    ):
        model = kind(**QUICK, **options).fit(make_windows(trained, length=6)[0])
        np.testing.assert_array_equal(np.isnan(forecast(model, given_, 2)), np.isnan(given_[:2]))


def test_lost_frames_drop_the_rows_that_touch_them():
    record = np.arange(14.0)[:, None, None] * np.ones((4, 2))
    record[6, :, 1] = np.nan
    X, y = make_windows(record, length=2, horizon=2, channel_axis=-1)
    assert list(X[:, 0, 0, 0]) == [0, 1, 2, 7, 8, 9, 10]
    assert np.isfinite(y).all()


@pytest.mark.parametrize("lost", [[-1], [-3], [-12], [-9, -8]], ids=str)
def test_a_lost_frame_is_filled_by_the_model(lost):
    waves = make_waves(63, shape=(6, 8))
    record = waves[:60].copy()
    record[lost] = np.nan
    np.testing.assert_allclose(rollout(DMDForecaster(), record, 3, 12), waves[60:], atol=1e-6)


def test_a_window_that_is_mostly_lost_is_refused():
    record = noisy_waves()
    record[-4:] = np.nan
    with pytest.raises(ValueError, match="lost"):
        rollout(DMDForecaster(), record)


def test_drop_outs_are_filled_and_not_scored(estimator):
    clean = make_waves(50, shape=(12, 24))
    record = np.where(np.random.default_rng(0).random(clean.shape) < 0.03, np.nan, clean)
    X, y = make_windows(record, length=8)
    assert rms(np.asarray(X) - np.asarray(make_windows(clean, length=8)[0])) < 0.03
    truth, predicted = record[8:].reshape(y.shape), estimator.fit(X, y).predict(X)
    expected = 1 - np.nansum((predicted - truth) ** 2) / np.nansum(
        (truth - np.nanmean(truth, 0)) ** 2
    )
    assert np.isfinite(predicted).all()
    assert estimator.score(X, y) == pytest.approx(expected)
    assert estimator.score(X, truth) == pytest.approx(expected)


def test_drop_outs_are_not_learned():
    rows = np.random.default_rng(0).normal(size=(40, 3, 8))
    y = rows[:, -1] + 5
    y[::2, :3] = np.nan
    model = CNNForecaster(**QUICK | {"max_epochs": 30}).fit(rows, y)
    assert np.mean((model.predict(rows) - rows[:, -1])[:, :3]) == pytest.approx(5, abs=0.3)


def test_a_sensor_is_filled_from_its_own_past():
    import pandas as pd

    table = pd.DataFrame({"a": np.arange(6.0), "b": 1e5, "c": -3.0})
    table.loc[3, "a"] = np.nan
    assert list(make_windows(table, length=1)[1][:, 0]) == [1, 2, 2, 4, 5]


@settings(max_examples=4)
@pytest.mark.parametrize("name", ESTIMATORS)
@given(rows=st.integers(8, 20), stride=st.integers(1, 2), horizon=st.integers(1, 3))
def test_training_reads_no_frame_beyond_its_targets(name, rows, stride, horizon):
    record = noisy_waves(60)
    spoiled = record.copy()
    spoiled[:5] = spoiled[5 + rows + (3 + horizon) * stride :] = 1e6
    results = []
    for snapshots in (record, spoiled):
        X = make_windows(snapshots, length=4, stride=stride, horizon=horizon)[0][5 : 5 + rows]
        model = ESTIMATORS[name]().fit(X)
        results.append(np.append(model.predict(X), [model.train_loss_, model.validation_loss_]))
    np.testing.assert_array_equal(*results)


def test_runs_of_unequal_length(estimator):
    runs = [noisy_waves(40), 100 + noisy_waves(25)]
    futures = rollout(estimator, runs)
    assert [future.shape for future in futures] == [(2, 6, 8)] * 2
    if estimator.get_params().get("architecture") != "paper":
        np.testing.assert_allclose([future.mean() for future in futures], [0, 100], atol=3)


def test_the_callers_arrays_are_not_changed(estimator):
    record = with_body(noisy_waves()).astype(np.float32)
    record[7, 0, 0] = np.nan
    for snapshots in (record, np.nan_to_num(record)):
        X, y = make_windows(snapshots, length=6)
        rows = np.asarray(X)
        before = [snapshots.copy(), y.copy(), rows.copy()]
        estimator.fit(X, y).score(X, y)
        estimator.fit(rows, y).predict(rows)[...] = 0
        forecast(estimator, snapshots, 2)[...] = 0
        PoolingTransformer(1).fit_transform(snapshots)[...] = 0
        for now, then in zip((snapshots, y, rows), before, strict=True):
            np.testing.assert_array_equal(now, then)
