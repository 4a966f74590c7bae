"""Stock scikit-learn: its checks, searches and pipelines."""

import numpy as np
import pandas as pd
import pytest
from conftest import ESTIMATORS, QUICK, noisy_waves
from sklearn.decomposition import PCA
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

from sklearn_bno import (
    BNORegressor,
    DMDForecaster,
    PoolingTransformer,
    WindowTransformer,
    forecast,
    make_windows,
)
from sklearn_bno.datasets import make_waves

CHECKED = [*(make() for make in ESTIMATORS.values()), WindowTransformer(2), PoolingTransformer(2)]

_ROWS_ARE_TIME = "Rows are snapshots, so a window depends on their order and on its neighbours."
_ANY_GRID = "A transformer takes records on any grid, whatever it was fitted on."
_FEWER_ROWS = "A record of n snapshots has fewer than n windows, and they are not an array."
EXPECTED_FAILURES = {
    WindowTransformer: {
        "check_methods_sample_order_invariance": _ROWS_ARE_TIME,
        "check_methods_subset_invariance": _ROWS_ARE_TIME,
        "check_transformers_unfitted_stateless": _FEWER_ROWS,
        "check_transformer_general": _FEWER_ROWS,
        "check_transformer_data_not_an_array": _FEWER_ROWS,
        "check_n_features_in_after_fitting": _ANY_GRID,
        "check_fit1d": "A 1-D array is a scalar series.",
        "check_fit2d_predict1d": "A 1-D array is a scalar series.",
    },
    PoolingTransformer: {
        "check_n_features_in_after_fitting": _ANY_GRID,
    },
}


@parametrize_with_checks(
    CHECKED,
    expected_failed_checks=lambda checked: EXPECTED_FAILURES.get(type(checked), {}),
)
@pytest.mark.usefixtures("rough_measures")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("checked", CHECKED, ids=repr)
def test_the_checks_are_not_switched_off(checked):
    assert len(list(estimator_checks_generator(checked))) >= 44


def test_search_in_parallel_with_and_without_y():
    X, y = make_windows(noisy_waves(80), length=10)
    grid = {"rank": [1, 6]}
    options = {"cv": TimeSeriesSplit(2), "error_score": "raise"}
    scores = [
        GridSearchCV(BNORegressor(**QUICK), grid, n_jobs=jobs, **options)
        .fit(*data)
        .cv_results_["mean_test_score"]
        for jobs, data in ((1, (X, y)), (2, (X, y)), (2, (X,)))
    ]
    np.testing.assert_allclose(scores[1:], [scores[0]] * 2, atol=1e-6)


def test_search_finds_the_rank_and_length_of_the_waves():
    waves = make_waves(85, shape=(6, 8))
    search = GridSearchCV(
        make_pipeline(WindowTransformer(), DMDForecaster()),
        {"dmdforecaster__rank": [2, 6], "windowtransformer__length": [4, 12]},
        cv=TimeSeriesSplit(2),
        scoring="neg_mean_squared_error",
        error_score="raise",
    ).fit(*make_windows(waves[:80], length=12))
    assert search.best_params_ == {"dmdforecaster__rank": 6, "windowtransformer__length": 12}
    np.testing.assert_allclose(forecast(search, waves[:80], 5), waves[80:], atol=1e-7)


def test_a_pipeline_with_a_default_transformer_keeps_the_fitted_stride():
    waves = make_waves(70, shape=(6, 8))
    model = make_pipeline(WindowTransformer(), DMDForecaster())
    model.fit(*make_windows(waves[:60], length=12, stride=2))
    np.testing.assert_allclose(forecast(model, waves[:60], 5), waves[61::2], atol=1e-7)


def test_search_over_labelled_snapshots(airfoil):
    search = GridSearchCV(
        make_pipeline(PoolingTransformer(4), WindowTransformer(8), DMDForecaster()),
        {"dmdforecaster__rank": [1, 6]},
        cv=TimeSeriesSplit(2),
        error_score="raise",
    )
    assert search.fit(airfoil[:90]).best_params_ == {"dmdforecaster__rank": 6}
    with pytest.raises(ValueError, match="another domain"):
        search.fit(airfoil[:90].transpose())


def test_cross_validation_by_run():
    runs = [make_waves(n, shape=(6, 8)) + n for n in (30, 40, 35)]
    X, y = make_windows(runs, length=12)
    scores = cross_val_score(DMDForecaster(), X, y, groups=X.groups, cv=LeaveOneGroupOut())
    np.testing.assert_allclose(scores, [1, 1, 1])


def test_score_averages_channels():
    record = np.stack([1e-3 * noisy_waves(noise=0.5), 1e5 * noisy_waves()], -1)
    X, y = make_windows(record, length=10, horizon=2, channel_axis=-1)
    model = DMDForecaster().fit(X, y)
    predicted = model.predict(X)
    each = [
        r2_score(y[:, c::2], predicted[:, c::2], multioutput="variance_weighted") for c in (0, 1)
    ]
    assert model.score(X, y) == pytest.approx(np.mean(each))


@pytest.mark.parametrize("horizon", [1, 3, 8])
def test_predict_is_laid_out_like_y_and_starts_the_forecast(estimator, horizon):
    X, y = make_windows(noisy_waves(), length=6, horizon=horizon)
    rows, frames = np.asarray(X), y.reshape(len(X), horizon, 6, 8)
    for data in (X, y), (rows, frames):
        predicted = estimator.fit(*data).predict(data[0])
        assert predicted.shape == data[1].shape
        future = forecast(estimator, data[0], horizon + 2)
        np.testing.assert_allclose(future[:, :horizon], predicted.reshape(frames.shape), atol=1e-5)


def test_a_y_of_other_frames_is_what_is_learned():
    X, y = make_windows(noisy_waves(), length=6)
    model = DMDForecaster(scope="global", max_growth=None).fit(X[::-1], y[::-1] + 0.0)
    assert model.score(X, y) > 0.9
    assert model.score(X, -y) < 0
    network = ESTIMATORS["cnn"]().set_params(max_epochs=15).fit(X[::-1], -y[::-1])
    assert r2_score(-y, network.predict(X)) > 0.8


@pytest.mark.parametrize(
    "step", [StandardScaler(), PCA(6), FunctionTransformer(lambda u: 2 * u, lambda u: u / 2)]
)
def test_earlier_steps_are_inverted(step):
    table = pd.DataFrame(5 + 3 * make_waves(45, shape=(8,)), columns=list("abcdefgh"))
    model = make_pipeline(make_pipeline(step, WindowTransformer(12)), DMDForecaster()).fit(
        table[:40]
    )
    pd.testing.assert_frame_equal(forecast(model, table[:40], 5), table[40:])


@pytest.mark.parametrize(
    "steps",
    [[Normalizer()], [FunctionTransformer(np.exp)], [StandardScaler(), PoolingTransformer(2)]],
)
def test_steps_that_cannot_be_inverted_are_refused(steps):
    waves = noisy_waves(shape=(8,))
    model = make_pipeline(*steps, WindowTransformer(), DMDForecaster()).fit(waves)
    with pytest.raises(ValueError, match=type(steps[0]).__name__):
        forecast(model, waves, 2)
