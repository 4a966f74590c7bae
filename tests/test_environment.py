"""The caller's files, settings and machine."""

import io
import pickle

import h5py
import matplotlib.pyplot as plt
import numpy as np
import pytest
import sklearn
import torch
import xarray as xr
from conftest import fitted, noisy_waves
from sklearn.metrics import r2_score

from sklearn_bno import (
    BNORegressor,
    DMDForecaster,
    PoolingTransformer,
    _memory,
    forecast,
    make_windows,
    reports,
)
from sklearn_bno.training import _environment

RECORD = noisy_waves(60)
X, Y = make_windows(RECORD, length=6)


@pytest.fixture
def _small_memory(monkeypatch):
    monkeypatch.setattr(_memory, "RESIDENT_BYTES", 1000)
    monkeypatch.setattr(_memory, "CHUNK_BYTES", 1000)


@pytest.mark.usefixtures("_small_memory")
def test_a_file_replaced_under_a_memory_map(tmp_path):
    path = tmp_path / "u.npy"
    np.save(path, RECORD)
    windows = make_windows(np.load(path, mmap_mode="r"), length=6)[0]
    before = pickle.dumps(windows)
    path.unlink()
    np.save(path, -RECORD)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(windows)), X)
    with pytest.raises(ValueError, match="has changed"):
        pickle.loads(before)


@pytest.mark.usefixtures("_small_memory")
@pytest.mark.parametrize("in_memory", [False, True])
def test_an_hdf5_file_that_no_worker_could_open(in_memory, tmp_path):
    with h5py.File(io.BytesIO() if in_memory else tmp_path / "u.h5", "w") as file:
        file["u"] = RECORD
        saved = pickle.dumps(make_windows(file["u"], length=6)[0])
    (tmp_path / "u.h5").unlink(missing_ok=True)
    np.testing.assert_array_equal(pickle.loads(saved), X)


@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_torchs_settings_change_nothing(estimator, context):
    expected = estimator.fit(X, Y).predict(X)
    torch.set_default_dtype(torch.float64)
    try:
        with context():
            loaded = pickle.loads(pickle.dumps(estimator.fit(X, Y)))
            np.testing.assert_array_equal(loaded.predict(X), expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_scikit_learns_settings_change_nothing(estimator):
    expected = fitted(estimator, RECORD, 6, PoolingTransformer(2)).score(RECORD)
    with sklearn.config_context(enable_metadata_routing=True, transform_output="pandas"):
        model = fitted(estimator, RECORD, 6, PoolingTransformer(2)).set_output(transform="pandas")
        assert model.score(RECORD) == expected


def test_sample_weight():
    model, weights = DMDForecaster().fit(X, Y), np.random.default_rng(0).random(len(X))
    expected = r2_score(Y, model.predict(X), sample_weight=weights, multioutput="variance_weighted")
    assert model.score(X[::-1], Y[::-1], weights[::-1]) == pytest.approx(expected)


def test_an_array_of_windows_goes_through_a_pipeline():
    model = fitted(DMDForecaster(), RECORD, 6, PoolingTransformer(2))
    np.testing.assert_allclose(forecast(model, np.asarray(X), 2), forecast(model, X, 2))
    np.testing.assert_allclose(model.predict(np.asarray(X)), model.predict(X))


def test_plots_take_a_dataset_and_any_name():
    dims = ("time", r"$\frac$", "x")
    truth = xr.Dataset({"u": (dims, RECORD[:3]), "v": (dims, 5 + RECORD[:3])})
    axes = reports.plot_forecasts(truth, truth, field="v")
    axes[0, 0].figure.canvas.draw()
    np.testing.assert_array_equal(axes[0, 1].collections[0].get_array(), truth.v[0])
    plt.close("all")


@pytest.mark.parametrize("params", [{"n_layers": 100_000}, {"kernel_size": 100_001}])
def test_a_network_that_cannot_be_built_is_refused(params):
    with pytest.raises(ValueError, match="from 1 to"):
        BNORegressor(**params).fit(X, Y)


def test_a_card_that_torch_has_no_kernels_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(_environment, "_runs_kernels", lambda device: False)
    assert _environment.choose_device("auto").type == "cpu"
    with pytest.raises(ValueError, match="does not support"):
        _environment.choose_device("cuda")


def test_cuda_runs_repeatably_and_without_tf32():
    def flags():
        cudnn = torch.backends.cudnn
        return cudnn.deterministic, cudnn.conv.fp32_precision

    before = flags()
    with _environment.own_settings(torch.device("cuda")):
        assert flags() == (True, "ieee")
    assert flags() == before


@pytest.mark.parametrize("controller", ["", "memory"])
def test_the_limit_of_a_batch_job_counts(controller, tmp_path):
    limit, used, cache = _memory._GROUP_FILES[controller]
    job = tmp_path / "sys/fs/cgroup" / controller / "job"
    for folder in (job, tmp_path / "proc/self"):
        folder.mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"3:cpu:/\n0:{controller}:/job/step\n")
    for name, text in {limit: "1000", used: "700", "memory.stat": f"{cache} 200"}.items():
        (job / name).write_text(text)
    assert list(_memory._group_room(tmp_path)) == [500]
