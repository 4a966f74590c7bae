"""No score is flattered by frames that the fit has seen."""

import numpy as np
import pytest
from conftest import ESTIMATORS, noisy_waves
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score

from sklearn_bno import (
    DMDForecaster,
    make_windows,
)

NOISE = np.random.default_rng(0).normal(size=(150, 8, 16))
BY_HEART = DMDForecaster(100, scope="global")


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(3)], ids=str)
@pytest.mark.parametrize("horizon", [1, 5])
def test_folds_find_no_skill_in_white_noise(cv, horizon):
    X, y = make_windows(NOISE, length=10, horizon=horizon)
    assert cross_val_score(BY_HEART, X, y, cv=cv, error_score="raise").max() < 0.05


@pytest.mark.parametrize("name", ["global", "cnn", "bno"])
def test_a_fit_does_not_depend_on_the_targets_of_the_rows_left_out(name):
    record, results = noisy_waves(100), []
    other = record.copy()
    other[46:64] *= 2
    for snapshots in (record, other):
        X = make_windows(snapshots, length=6, horizon=4)[0]
        results.append(ESTIMATORS[name]().fit(X[np.r_[:40, 55 : len(X)]]).predict(X[:5]))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_a_shuffled_split_is_refused(scoring):
    X, y = make_windows(NOISE)
    options = {
        "cv": KFold(shuffle=True, random_state=0),
        "scoring": scoring,
        "error_score": "raise",
    }
    with pytest.raises(ValueError, match="TimeSeriesSplit"):
        cross_val_score(BY_HEART, X, y, **options)
    # A window's own DMD learns nothing, so any split is honest.
    assert cross_val_score(DMDForecaster(), X, y, **options).max() < 0


def test_training_rows_and_later_rows_can_be_scored_after_a_sample():
    X, _ = make_windows(noisy_waves(150))
    model = ESTIMATORS["global"]().fit(X[:90:3])
    assert min(model.score(rows) for rows in (X[:90:3], X, X[100:])) > 0.95
