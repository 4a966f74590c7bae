"""What the corrector sees, and how a fit spends its budget."""

import pickle

import numpy as np
import pytest
import torch
from conftest import ESTIMATORS, QUICK, fitted, noisy_waves, rms

from sklearn_bno import (
    BNORegressor,
    CNNForecaster,
    forecast,
)
from sklearn_bno.datasets import make_waves
from sklearn_bno.nn import inverse_gradient
from sklearn_bno.nn._unet import UNet
from sklearn_bno.training._callbacks import Spend

pytestmark = pytest.mark.usefixtures("rough_measures")


def settings_of(record, length=6, **options):
    model = fitted(CNNForecaster(**QUICK | options), record, length)
    return model[-1].net_.get_params_for("module")


def test_the_inverse_gradient_of_a_wave():
    y, x = 2 * np.pi * np.indices((8, 12)) / np.reshape([8, 12], (2, 1, 1))
    field = torch.tensor(np.cos(y + 2 * x), dtype=torch.float32)[None, None]
    k = np.array([1 / 8, 2 / 12])
    expected = -k[:, None, None] * np.sin(y + 2 * x) / (k @ k)
    np.testing.assert_allclose(inverse_gradient(field, (True, True))[0, :, 0], expected, atol=1e-5)


@pytest.mark.parametrize("periodic", [(True, True), (False, True), (False, False)])
def test_an_offset_moves_the_patches_and_not_the_result(periodic):
    plan = {"strides": [[2, 2], [2, 2]], "widths": [8, 8], "blocks": [1, 1]}
    net = UNet(1, 1, 1, (8, 12), 3, periodic, overview=True, shifts=True, **plan).eval()
    for weight in net.parameters():
        torch.nn.init.zeros_(weight)
    # Each cell of a patch is copied to a feature, and back.
    for cell in range(4):
        net.stem.layer.weight.data[cell, 0, 1 + cell // 2, 1 + cell % 2] = 1
        net.head.layer.weight.data[cell, cell, 1, 1] = 1
    fields = torch.randn(2, 1, 8, 12, generator=torch.Generator().manual_seed(0))
    offsets = {net.offset(turn) for turn in range(16)}
    assert len(offsets) >= 4
    for offset in offsets:
        torch.testing.assert_close(
            net(fields, net.encode(fields[:1], offset), None, offset)[0], fields
        )


def test_the_corrector_learns_what_only_the_whole_grid_shows():
    starts = (
        np.random.default_rng(0).normal(size=(200, 1, 256)) * 0.3
        + np.linspace(-1, 1, 200)[:, None, None]
    )
    starts[..., :192] *= 0
    runs = list(np.concatenate([starts, starts + 4 * starts.mean(2, keepdims=True)], 1))
    model = fitted(CNNForecaster(**QUICK | {"max_epochs": 10, "periodic": False}), runs, 1)
    far = forecast(model, starts[::20], 1)[:, 0, 64:128].mean(1)
    assert rms(far - 4 * starts[::20].mean((1, 2))) < 0.15


def test_the_record_chooses_the_form(airfoil):
    wake = settings_of(airfoil[:700:, ::2, ::2], 6, batch_size=128)
    assert (wake["local"], wake["unet"]["shifts"], wake["induction"]) == (True, False, False)
    waves = settings_of(make_waves(200, shape=(16, 16), frequencies=[0.031, 0.043]))
    assert (waves["local"], waves["unet"]["shifts"], waves["memory"]) == (False, True, 2)


def test_a_conserved_mean_stays():
    record = 3 + make_waves(60, shape=(8, 16))
    future = forecast(fitted(ESTIMATORS["cnn"](), record), record + 0.1, 30)
    np.testing.assert_allclose(future.mean((1, 2)), 3.1, atol=1e-3)


def test_rank_bounds_every_dmd():
    record = noisy_waves(120, (8, 16))
    for rank in (2, 6):
        module = fitted(BNORegressor(rank, **QUICK), record, 20)[-1].net_.module_
        assert len(module.record_koopman.modes) == module.koopman.rank == rank
    many = make_waves(120, shape=(8, 32), frequencies=np.linspace(0.03, 0.4, 8), amplitudes=1)
    assert fitted(BNORegressor(**QUICK), many, 20)[-1].net_.module_.koopman.rank == 18


NOISY = noisy_waves(60, noise=0.5)


def test_once_the_tail_stalls_further_networks_are_trained_and_saved():
    model = fitted(CNNForecaster(**QUICK | {"max_epochs": "auto"}), NOISY)
    stack = model[-1].net_.module_.stack
    assert len(stack.spares) >= 1
    heads = [layers[0].head.layer.weight for layers in (stack.layers, *stack.spares)]
    assert all(head.any() and not torch.equal(head, heads[0]) for head in heads[1:])
    np.testing.assert_array_equal(
        forecast(pickle.loads(pickle.dumps(model)), NOISY, 3), forecast(model, NOISY, 3)
    )


def test_a_fit_that_is_stopped_in_a_later_network_resumes(tmp_path, monkeypatch):
    options, stages = QUICK | {"max_epochs": "auto"}, []
    expected = forecast(fitted(CNNForecaster(**options), NOISY), NOISY, 3)

    def stop(self, net, **_):
        stages.append(net.valid_rows_ is None)
        if sum(stages) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Spend, "on_epoch_begin", stop)
        with pytest.raises(KeyboardInterrupt):
            fitted(CNNForecaster(**options, checkpoint_dir=tmp_path), NOISY)
    resumed = fitted(CNNForecaster(**options, checkpoint_dir=tmp_path), NOISY)
    np.testing.assert_array_equal(forecast(resumed, NOISY, 3), expected)
