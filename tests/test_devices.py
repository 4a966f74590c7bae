"""Accelerators. Each test skips where its device is absent."""

import pickle

import numpy as np
import pytest
import torch
from conftest import QUICK, noisy_waves

from sklearn_bno import BNORegressor, forecast, make_windows
from sklearn_bno.nn import Koopman

DEVICES = pytest.mark.parametrize(
    "device",
    [
        pytest.param(
            name, marks=pytest.mark.skipif(not backend.is_available(), reason=f"No {name}.")
        )
        for name, backend in (("cuda", torch.cuda), ("mps", torch.mps))
    ],
)
RECORD = noisy_waves(80, (16, 24)).astype(np.float32)
RECORD[:, 3:5, 3:5] = np.nan


@DEVICES
@pytest.mark.parametrize("anchor", ["first", "last"])
def test_koopman_and_its_gradient_equal_the_cpus(device, anchor):
    results = []
    for place in ("cpu", device):
        windows = torch.tensor(RECORD[None, :20, 8:], device=place, requires_grad=True)
        future = Koopman(6, anchor=anchor)(windows, steps=3)
        future.square().sum().backward()
        results.append((future.cpu(), windows.grad.cpu()))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@DEVICES
@pytest.mark.parametrize(
    "options", [{}, {"n_layers": 2, "train_pool": 2}, {"architecture": "paper"}], ids=str
)
def test_a_model_fitted_on_a_device_loads_on_a_cpu(device, options, monkeypatch):
    X, y = make_windows(RECORD, length=12)
    model = BNORegressor(**QUICK | options | {"device": device, "max_epochs": 5}).fit(X, y)
    assert model.score(X, y) > 0.5
    expected, saved = forecast(model, RECORD, 3), pickle.dumps(model)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    loaded = pickle.loads(saved)
    assert next(loaded.net_.module_.parameters()).device.type == "cpu"
    np.testing.assert_allclose(forecast(loaded, RECORD, 3), expected, atol=0.02)


def test_auto_takes_cuda_where_there_is_one():
    model = BNORegressor(**QUICK | {"device": "auto"}).fit(*make_windows(RECORD[:30]))
    assert next(model.net_.module_.parameters()).is_cuda == torch.cuda.is_available()


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA is present.")
def test_an_absent_device_is_refused():
    with pytest.raises(ValueError, match="not available here"):
        BNORegressor(device="cuda").fit(*make_windows(RECORD))
