import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_bno import Windows, WindowTransformer, make_windows

sizes = st.integers(1, 4)


@given(length=sizes, stride=sizes, horizon=sizes, step=sizes)
def test_rows_and_targets_equal_plain_slices(length, stride, horizon, step):
    record = np.random.default_rng(0).normal(size=(40, 2, 5))
    X, y = make_windows(record, length=length, stride=stride, horizon=horizon, step=step)
    span = (length + horizon - 1) * stride + 1
    rows = np.array([record[s : s + span : stride] for s in range(0, 41 - span, step)])
    np.testing.assert_array_equal(X, rows[:, :length])
    np.testing.assert_array_equal(y, rows[:, length:].reshape(len(rows), -1))


@given(length=sizes, stride=sizes, step=sizes)
def test_last_window_ends_on_the_last_frame(length, stride, step):
    X = WindowTransformer(length, stride=stride, step=step).fit_transform(np.arange(30.0))
    np.testing.assert_array_equal(X[-1], 29 - stride * np.arange(length)[::-1])
    assert (np.diff(X[:, -1]) == step).all()


@pytest.mark.parametrize(
    "key",
    [
        3,
        -1,
        np.s_[2:9:3],
        [4, 0, 4],
        np.arange(16) % 2 == 0,
        np.s_[[1, 2], ...],
        np.s_[:, -1],
        np.s_[2, 1:, 0],
        np.s_[..., 0],
        np.s_[[1, 2], [0, 3]],
        np.s_[:0],
    ],
    ids=str,
)
def test_indexing_follows_numpy(key):
    X, _ = make_windows(np.random.default_rng(0).normal(size=(20, 2, 5)), length=4)
    np.testing.assert_array_equal(X[key], np.asarray(X)[key], strict=True)


def test_rows_stay_lazy_and_pickle_the_record_once():
    record = np.zeros((200, 16, 16))
    X, _ = make_windows(record, stride=2, horizon=3)
    part = X[np.arange(100), ...]
    assert isinstance(part, Windows)
    assert (part.stride, part.horizon, part.shape) == (2, 3, (100, 20, 16, 16))
    assert len(pickle.dumps(part)) < 1.1 * record.nbytes


def test_shorter_length_keeps_rows_and_ends():
    X, _ = make_windows(np.arange(40.0), length=8, stride=2, horizon=2)
    cut = WindowTransformer(3).fit_transform(X)
    np.testing.assert_array_equal(cut, np.asarray(X)[:, -3:])
    assert (cut.stride, cut.horizon) == (2, 2)


@pytest.mark.parametrize("change", [{"length": 9}, {"stride": 1}, {"horizon": 1}, {"step": 2}])
def test_other_changes_to_windows_are_refused(change):
    X, _ = make_windows(np.arange(40.0), length=8, stride=2, horizon=2)
    with pytest.raises(ValueError, match="to make_windows instead"):
        WindowTransformer(**change).fit_transform(X)


def test_no_window_joins_two_runs():
    X, y = make_windows([np.arange(12.0), 100 + np.arange(9.0)], length=4, horizon=2)
    assert (np.diff(np.hstack([X, y])) == 1).all()
    assert list(X.groups) == [0] * 7 + [1] * 4


@pytest.mark.parametrize("channel_axis", [1, 2, -1])
def test_channels_stay_where_they_are(channel_axis):
    record = np.moveaxis(np.random.default_rng(0).normal(size=(9, 5, 7, 3)), -1, channel_axis)
    X, y = make_windows(record, length=4, channel_axis=channel_axis)
    assert X.n_channels == 3
    np.testing.assert_array_equal(X[0], record[:4])
    np.testing.assert_array_equal(y[0], record[4].ravel())
