"""Records on disk, with the memory limits scaled down to their size."""

import pickle

import dask.array
import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from conftest import ESTIMATORS, noisy_waves
from sklearn.pipeline import make_pipeline

from sklearn_bno import (
    DMDForecaster,
    PoolingTransformer,
    WindowTransformer,
    _memory,
    forecast,
    make_windows,
)
from sklearn_bno.data import _reordered

pytestmark = pytest.mark.usefixtures("rough_measures")
RECORD = noisy_waves(60, (8, 12)).astype(np.float32)


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(_memory, "RESIDENT_BYTES", 1000)
    monkeypatch.setattr(_memory, "CHUNK_BYTES", 1000)
    assert len(list(_memory.chunks(len(RECORD), RECORD[0].nbytes))) == 30


@pytest.fixture(params=["memmap", "h5py", "zarr", "dask", "netcdf", "xarray-zarr"])
def on_disk(request, tmp_path):
    path, labelled = tmp_path / "record", xr.DataArray(RECORD, dims=("time", "y", "x"), name="u")
    if request.param == "memmap":
        np.save(path, np.concatenate([RECORD[:3], RECORD]))
        yield np.load(tmp_path / "record.npy", mmap_mode="r")[3:]
    elif request.param == "h5py":
        with h5py.File(path, "w") as file:
            file["u"] = RECORD
        with h5py.File(path) as file:
            yield file["u"]
    elif request.param == "zarr":
        yield zarr.create_array(path, data=RECORD)
    elif request.param == "dask":
        yield dask.array.from_array(RECORD, chunks=(25, -1, -1))
    elif request.param == "netcdf":
        labelled.to_netcdf(path, engine="h5netcdf")
        with xr.open_dataarray(path, engine="h5netcdf") as opened:
            yield opened
    else:
        labelled.to_zarr(path, consolidated=False)
        yield xr.open_zarr(path, consolidated=False).u


@pytest.mark.parametrize("pool", ["passthrough", PoolingTransformer(2)])
def test_a_record_on_disk_equals_one_in_memory(on_disk, pool, request):
    model = make_pipeline(pool, WindowTransformer(6, stride=2), ESTIMATORS["bno"]())
    expected = forecast(model.fit(RECORD), RECORD, 2)
    np.testing.assert_allclose(forecast(model.fit(on_disk), on_disk, 2), expected, atol=1e-5)
    request.getfixturevalue("small_memory")
    np.testing.assert_allclose(forecast(model.fit(on_disk), on_disk, 2), expected, atol=1e-5)


@pytest.mark.usefixtures("small_memory")
def test_a_record_on_disk_pickles_by_path(on_disk):
    X, _ = make_windows(on_disk, length=6)
    saved = pickle.dumps(X)
    if not isinstance(on_disk, dask.array.Array):
        assert len(saved) < RECORD.nbytes / 2
    np.testing.assert_array_equal(pickle.loads(saved), make_windows(RECORD, length=6)[0])


@pytest.mark.parametrize("options", [{"stride": 2, "step": 3}, {"horizon": 4, "step": 2}])
def test_targets_of_a_memory_map_are_a_view(tmp_path, options):
    np.save(tmp_path / "u.npy", RECORD)
    mapped = np.load(tmp_path / "u.npy", mmap_mode="r")
    _, y = make_windows(mapped, length=6, **options)
    assert np.shares_memory(y, mapped)
    np.testing.assert_array_equal(y, make_windows(RECORD, length=6, **options)[1])


@pytest.mark.parametrize("record", [RECORD, RECORD[:, 0, 0]], ids=["grid", "scalar"])
def test_a_rollout_that_cannot_fit_is_refused(record):
    model = DMDForecaster().fit(*make_windows(record))
    with pytest.raises(MemoryError, match=r"would need [\d,.]+ GB"):
        forecast(model, record, 10**12)


class Counted:
    """An array that notes which frames are read."""

    def __init__(self, values):
        self.values, self.shape, self.dtype, self.read = values, values.shape, values.dtype, set()

    def __getitem__(self, frames):
        self.read.update(np.arange(len(self.values))[frames].ravel().tolist())
        return self.values[frames]


@pytest.mark.parametrize("pool", ["passthrough", PoolingTransformer(2)])
def test_a_forecast_reads_only_its_window(pool):
    model = make_pipeline(pool, WindowTransformer(6, stride=2), DMDForecaster()).fit(RECORD)
    record = Counted(RECORD)
    np.testing.assert_array_equal(forecast(model, record, 2), forecast(model, RECORD, 2))
    assert min(record.read) == 49


@pytest.mark.parametrize("order", [("y", "x", "time"), ("x", "time", "y"), ("time", "x", "y")])
@pytest.mark.parametrize("resident", [1000, 10**6])
def test_a_file_in_any_order_is_read_once_and_pickles_by_path(
    order, resident, tmp_path, monkeypatch
):
    monkeypatch.setattr(_memory, "RESIDENT_BYTES", resident)
    monkeypatch.setattr(_reordered, "_SLAB_BYTES", 2000)
    u = xr.DataArray(noisy_waves(200), dims=("time", "y", "x"))
    xr.Dataset({"u": u.transpose(*order), "v": -u}).to_netcdf(
        tmp_path / "flow.nc", engine="h5netcdf"
    )
    expected = np.asarray(make_windows(xr.load_dataset(tmp_path / "flow.nc"), length=3)[0])
    reads, read = [], _reordered.Reordered.__getitem__
    monkeypatch.setattr(
        _reordered.Reordered, "__getitem__", lambda *given: reads.append(read(*given)) or reads[-1]
    )
    with xr.open_dataset(tmp_path / "flow.nc") as lazy:
        X, _ = make_windows(lazy[["u"]], length=3)
        np.testing.assert_array_equal(np.asarray(X)[..., 0], expected[..., 0])
        assert sum(part.size for part in reads) == u.size * (order[0] != "time")
        np.testing.assert_array_equal(make_windows(lazy, length=3)[0], expected)
        if resident < u.nbytes:
            assert len(pickle.dumps(X)) < u.nbytes / 2
            np.testing.assert_array_equal(pickle.loads(pickle.dumps(X)), X)
