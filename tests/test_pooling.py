import numpy as np
import xarray as xr
from conftest import rms
from hypothesis import given
from hypothesis import strategies as st

from sklearn_bno import PoolingTransformer, make_windows
from sklearn_bno.datasets import make_waves

grids = st.lists(st.tuples(st.integers(4, 11), st.integers(1, 4)), min_size=1, max_size=3)


def masked_record(shape, seed):
    rng = np.random.default_rng(seed)
    record = rng.normal(size=(3, *shape))
    record[:, rng.random(shape) < 0.3] = np.nan
    return record


@given(grid=grids, seed=st.integers(0, 99))
def test_equals_xarray_coarsen(grid, seed):
    shape, factors = zip(*grid, strict=True)
    record = xr.DataArray(masked_record(shape, seed))
    expected = record.coarsen(dict(zip(record.dims[1:], factors, strict=True)), "pad").mean()
    np.testing.assert_allclose(PoolingTransformer(factors).fit_transform(record.values), expected)


@given(grid=grids, seed=st.integers(0, 99))
def test_pooling_undoes_upsampling(grid, seed):
    shape, factors = zip(*grid, strict=True)
    pool = PoolingTransformer(factors)
    coarse = pool.fit_transform(masked_record(shape, seed))
    fine = pool.inverse_transform(coarse)
    assert fine.shape == (3, *shape)
    np.testing.assert_allclose(pool.transform(fine), coarse, atol=1e-10)


def test_upsampling_is_smooth():
    waves = make_waves(2, shape=(32, 64))
    pool = PoolingTransformer(4)
    coarse = pool.fit_transform(waves)
    blocky = coarse.repeat(4, 1).repeat(4, 2)
    assert rms(pool.inverse_transform(coarse) - waves) < 0.25 * rms(blocky - waves)


def test_windows_pool_like_their_record():
    record = np.random.default_rng(0).normal(size=(12, 2, 7, 15))
    pooled = PoolingTransformer((2, 3), channel_axis=1).fit_transform(record)
    X, _ = make_windows(record, length=3, stride=2, channel_axis=1)
    expected, _ = make_windows(pooled, length=3, stride=2, channel_axis=1)
    assert pooled.shape == (12, 2, 4, 5)
    np.testing.assert_array_equal(PoolingTransformer((2, 3)).fit_transform(X[1:]), expected[1:])


def test_coordinates_are_pooled_and_restored(airfoil):
    record = airfoil[:3].transpose("y", "time", "x")
    pool = PoolingTransformer(2)
    coarse = pool.fit_transform(record)
    xr.testing.assert_allclose(coarse, record.coarsen(y=2, x=2).mean(), atol=1e-5)
    assert coarse.attrs == record.attrs
    xr.testing.assert_allclose(pool.inverse_transform(coarse).x, record.x)
