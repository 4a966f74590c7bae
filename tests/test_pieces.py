"""Training on pieces of a large grid, with the sizes scaled down."""

import numpy as np
import pytest
from conftest import QUICK, nrmse
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from sklearn_bno import CNNForecaster, forecast, make_windows
from sklearn_bno.training import _crops, _feed
from sklearn_bno.training._budget import Budget


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 6)), min_size=1, max_size=3))
def test_a_cut_wraps_like_an_index(spans):
    frame = np.random.default_rng(0).normal(size=(2, *[6] * len(spans)))
    region = tuple(np.arange(start, start + length) % 6 for start, length in spans)
    np.testing.assert_array_equal(_feed._cut(frame, region), frame[:, *np.ix_(*region)])


@pytest.mark.parametrize("periodic", [True, False])
def test_what_is_learned_on_pieces_holds_on_the_whole_grid(periodic, monkeypatch):
    for name, value in {
        "_FEWEST_PATCHES": 1,
        "_SECONDS_PER_PATCH": 1e9,
        "_LEAST_SAVING": 2,
    }.items():
        monkeypatch.setattr(_crops, name, value)
    monkeypatch.setattr(Budget, "progress", property(lambda budget: min(1, budget.steps / 60)))
    shapes, cut = set(), _feed._cut
    monkeypatch.setattr(_feed, "_cut", lambda *given: shapes.add(cut(*given).shape) or cut(*given))
    fields = gaussian_filter(
        np.random.default_rng(0).normal(size=(20, 64, 64)), (0, 2, 2), mode="wrap"
    )
    runs = [np.stack([np.roll(field, (t, -t), (0, 1)) for t in range(6)]) for field in fields]
    options = QUICK | {"max_epochs": "auto", "max_time": 1000, "periodic": periodic}
    model = CNNForecaster(**options).fit(make_windows(runs[1:], length=2)[0])
    assert shapes == {(1, 28, 28)}
    errors = [
        nrmse(future, runs[0][4:5], runs[0])
        for future in (forecast(model, runs[0][:4], 1), runs[0][3:4])
    ]
    assert errors[0] < 0.3 * errors[1]
