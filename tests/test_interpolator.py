import pickle

import numpy as np
import pytest
import xarray as xr
from scipy.interpolate import griddata
from sklearn.pipeline import make_pipeline

from sklearn_bno import DMDForecaster, GridInterpolator, WindowTransformer, forecast


def scattered(dimensions, count=400):
    return np.random.default_rng(0).random((count, dimensions))


def annulus():
    radii, angles = np.meshgrid(np.geomspace(0.3, 1, 12), np.arange(40) * np.pi / 20)
    return np.c_[(radii * np.cos(angles)).ravel(), (radii * np.sin(angles)).ravel()]


def positions(grid):
    return np.stack(np.meshgrid(*grid.axes_, indexing="ij"), -1)


@pytest.mark.parametrize("shape", [(9,), (7, 15), (4, 5, 6)])
def test_equals_scipy_and_returns_to_the_points(shape):
    points = scattered(len(shape))
    slopes = np.arange(1.0, len(shape) + 1)
    values = np.stack([np.sin(points @ slopes), points @ slopes])
    grid = GridInterpolator(points, shape=shape, bounds=[(0.2, 0.8)] * len(shape))
    fields = grid.fit_transform(values)
    np.testing.assert_allclose(fields[0], griddata(points, values[0], positions(grid)).squeeze())
    within = ((points >= 0.2) & (points <= 0.8)).all(1)
    np.testing.assert_allclose(
        grid.inverse_transform(fields)[1], np.where(within, values[1], np.nan)
    )


def test_masks_a_body_and_the_outside():
    grid = GridInterpolator(annulus(), shape=(41, 41)).fit()
    radii = np.linalg.norm(positions(grid), axis=-1)
    assert grid.mask_[(radii < 0.29) | (radii > 1.001)].all()
    assert not grid.mask_[(radii > 0.301) & (radii < 0.99)].any()
    back = grid.inverse_transform(grid.transform(np.ones((1, 480))))
    np.testing.assert_allclose(back, 1)


def test_random_points_have_no_holes():
    grid = GridInterpolator(scattered(2, 3000), shape=(80, 80), bounds=[(0.03, 0.97)] * 2)
    assert not grid.fit().mask_.any()


def test_body_is_masked_as_given():
    body = np.eye(5, dtype=bool)
    grid = GridInterpolator(scattered(2), shape=(5, 5), bounds=[(0.2, 0.8)] * 2, body=body)
    np.testing.assert_array_equal(grid.fit().mask_, body)


def test_pipeline_forecasts_labelled_channels_at_the_points():
    points = annulus()
    phase = 2 * points[:, 0] - 0.3 * np.arange(40)[:, None]
    record = xr.DataArray(
        np.stack([np.cos(phase), 5 + np.sin(phase)], -1),
        dims=("time", "node", "component"),
        coords={"time": np.arange(40), "x": ("node", points[:, 0]), "component": ["u", "v"]},
    )
    model = make_pipeline(
        GridInterpolator(points, shape=(60, 60), dims=("x", "y")),
        WindowTransformer(8, channel_axis="component"),
        DMDForecaster(),
    ).fit(record[:35])
    assert model[0].transform(record).dims == ("time", "x", "y", "component")
    model = pickle.loads(pickle.dumps(model))
    future = forecast(model, record[:35], 5)
    # At the wall, where the grid errs most, the last frame's error is added to the forecast's.
    xr.testing.assert_allclose(future, record[35:], atol=0.12)
    assert (future - record[35:]).std() < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (4,)}, "each need 2 entries"),
        ({"shape": (4, 4), "bounds": [(5, 6), (5, 6)]}, "order of the columns"),
        ({"shape": (4, 4), "points": np.c_[np.arange(9), np.zeros(9)]}, "constant"),
        ({"shape": (4, 4), "points": scattered(2, 30)}, r"Expected frames of shape \(30,\)"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        GridInterpolator(**{"points": scattered(2)} | options).fit_transform(np.ones((3, 400)))
