"""What the two architectures compute."""

import pickle

import numpy as np
import pytest
import torch
from conftest import QUICK, noisy_waves, rms
from torch.nn.functional import conv2d, relu

from sklearn_bno import (
    BNORegressor,
    CNNForecaster,
    DMDForecaster,
    PoolingTransformer,
    forecast,
    make_windows,
    reports,
)
from sklearn_bno.datasets import make_waves
from sklearn_bno.nn import Batch, Tuning, _convolution
from sklearn_bno.nn._detail import detail_by_analogy
from sklearn_bno.nn._fusion import Fusion
from sklearn_bno.nn._resample import resample
from sklearn_bno.nn._unet import Convolution


def table_1(window, layer, shift, rank):
    """The paper's layer, written out, for a (length, cells) window of z-scores."""
    hidden = torch.tensor(window.T[None, None], dtype=torch.float32)
    for convolution in layer.branch:
        hidden = relu(conv2d(hidden, convolution.weight, convolution.bias, padding="same"))
    if rank:
        u, s, vt = np.linalg.svd(window[:-1].T, full_matrices=False)
        lifted = window[1:].T @ vt[:rank].T / s[:rank]
        eigenvalues, vectors = np.linalg.eig(u[:, :rank].T @ lifted)
        modes = lifted @ vectors
        dynamics = eigenvalues[:, None] ** (shift + np.arange(len(window)))
        koopman = (modes * (np.linalg.pinv(modes) @ window[0])) @ dynamics
        hidden = relu(hidden + torch.tensor(koopman.real, dtype=torch.float32))
    output = conv2d(hidden, layer.projection.weight, layer.projection.bias, padding="same")
    return output[0, 0].T.detach().double().numpy()


@pytest.mark.parametrize("rank", [None, 4])
@pytest.mark.parametrize(
    ("n_layers", "shared", "horizon"), [(1, False, 1), (2, False, 3), (3, True, 1)]
)
def test_paper_architecture_is_table_1(rank, n_layers, shared, horizon):
    X, y = make_windows(3 + noisy_waves(30, (10, 40)), length=8, horizon=horizon)
    options = {"architecture": "paper", "n_layers": n_layers, "share_weights": shared, **QUICK}
    model = (BNORegressor(rank, **options) if rank else CNNForecaster(**options)).fit(X, y)
    module = model.net_.module_
    assert sum(w.numel() for w in module.parameters()) == 26_465 * (1 if shared else n_layers)
    window = (X[0].reshape(8, -1) - module.mean.item()) / module.scale.item()
    for depth in range(n_layers):
        window = table_1(
            window, module.stack.layers[0 if shared else depth], 0 if depth else horizon, rank
        )
    expected = window[-horizon:].ravel() * module.scale.item() + module.mean.item()
    np.testing.assert_allclose(model.predict(X[:1])[0], expected, atol=1e-4)


def test_the_papers_cnn_chains_one_step_forecasts():
    record = noisy_waves()
    model = CNNForecaster(architecture="paper", **QUICK).fit(*make_windows(record, length=6))
    chained = record
    for _ in range(3):
        chained = np.concatenate([chained, forecast(model, chained, 1)])
    np.testing.assert_allclose(forecast(model, record, 3), chained[-3:], atol=1e-5)


def test_the_bno_is_as_good_as_its_best_part_on_a_chaotic_wake(airfoil):
    record = PoolingTransformer(2).fit_transform(airfoil)
    X, _ = make_windows(record[:600], stride=2, horizon=9)
    options = QUICK | {"max_epochs": 2}
    models = {
        "window": DMDForecaster(),
        "global": DMDForecaster(32, scope="global"),
        "cnn": CNNForecaster(**options),
        "bno": BNORegressor(**options),
    }
    report = reports.error_report(
        {name: model.fit(X) for name, model in models.items()}, record[600:]
    )
    errors = report["nrmse"].groupby("model").mean()
    # The CNN is the same network, and after two epochs the DMDs have little to add to it.
    assert errors["bno"] < 1.02 * errors.drop("bno").min()
    assert errors["cnn"] < 0.5 * errors["persistence"]
    assert np.abs(forecast(models["bno"], record, 300)).max() < 3 * np.abs(record).max()


def test_long_rollouts_go_to_the_branch_that_lasts():
    fusion = Fusion(Tuning())
    for record_error, lasting in (0.1, 1), (0.5, 0):
        errors = torch.diag(torch.tensor([9.0, record_error, 1.0], dtype=torch.float64) ** 2)
        fusion.calibrate(
            errors.expand(5, 9, 3, 3), torch.ones(5).double(), torch.ones(5, 9).bool(), 0
        )
        window, record, _ = fusion.weights(torch.tensor([1, 1e-3, 1e-9]).double(), 900).unbind(2)
        # Independent errors are best mixed by their inverse variances.
        assert record[0, 0] == pytest.approx(1 / (1 + record_error**2), abs=1e-3)
        assert record[0, -1] == pytest.approx(lasting, abs=1e-3)
        np.testing.assert_allclose(window[:, [0, -1]], [[0, 0], [1, 0], [1, 1]], atol=0.01)


def test_a_doubted_operator_keeps_its_weight_while_its_error_does_not_grow():
    fusion = Fusion(Tuning())
    fusion.alarms.fill_(0.01)
    weights = torch.tensor([0.0, 1.0, 0.0], dtype=torch.float64).expand(2, 9, 3)
    # Both rows end on the same errors. In the second, the operator began with a third of its own.
    trials = torch.tensor([[[0.1, start, 0.1], [0.1, 0.02, 0.04]] for start in (0.02, 0.007)])
    trials[..., 0] = 0.03
    level, growing = fusion.revise(weights, trials.double())[:, -1, 1]
    assert level == pytest.approx(1 / (1 + (2 / 3) ** 6 + 0.5**6))
    assert growing < 0.01


def test_the_trial_of_a_windows_dmd_foretells_an_error_that_grows_fast():
    # A pulse travels, so that each frame holds something that the window has not seen.
    record = np.exp(8 * np.cos(np.linspace(0, 2 * np.pi, 64) - 0.06 * np.arange(90)[:, None]) - 8)
    record += 1e-4 * np.random.default_rng(0).normal(size=record.shape)
    model = BNORegressor(6, trend=False, **QUICK).fit(*make_windows(record[:60], length=20))
    module, batch = model.net_.module_, Batch(torch.tensor(record[None, 60:80, None]))
    with torch.no_grad():
        short, long = module.trials(batch, 9)[0, :, 0]
        misses = module.window_dmd(batch, 6)[0][0, :, 0].numpy() - record[80:86]
    growth = rms(misses) / rms(misses[0])
    assert growth > 10
    assert long / short == pytest.approx(growth, rel=0.5)


def test_the_bno_leaves_waves_it_has_never_seen_to_dmd():
    model = BNORegressor(**QUICK).fit(*make_windows(make_waves(60, shape=(8, 16))))
    other = 4 + make_waves(60, shape=(8, 16), frequencies=[0.2, 0.05], wavenumbers=[[3, 1], [0, 5]])
    np.testing.assert_allclose(forecast(model, other[:30], 30), other[30:], atol=1e-6)


@pytest.mark.parametrize("shape", [(32, 64), (13, 27), (4, 8), (4, 40)])
def test_waves_on_other_grids(shape):
    waves = {"wavenumbers": [[1, 1], [1, 2], [5, 11]]}
    coarse = PoolingTransformer(4).fit_transform(make_waves(60, shape=(32, 64), **waves))
    model = BNORegressor(**QUICK).fit(*make_windows(coarse))
    other = make_waves(39, shape=shape, **waves)
    assert rms(forecast(model, other[:30], 9) - other[30:]) < 1e-4


@pytest.mark.parametrize("kind", [CNNForecaster, BNORegressor])
def test_train_pool_is_training_on_the_pooled_record(kind):
    fine = noisy_waves(80, (16, 32))
    options = QUICK | {"max_epochs": 6}
    pooled = kind(**options).fit(make_windows(PoolingTransformer(2).fit_transform(fine[:77]))[0])
    direct = kind(train_pool=2, **options).fit(make_windows(fine[:77])[0])
    for model in (pooled, direct):
        assert rms(forecast(model, fine[:77], 3) - fine[77:]) < 0.15
        # The DMD branches would meet that bound alone.
        network = model.to_cnn() if kind is BNORegressor else model
        assert rms(forecast(network, fine[:77], 3) - fine[77:]) < 0.15
    assert direct.net_.module_.grid == pooled.net_.module_.grid == (8, 16)


@pytest.mark.parametrize("shape", [(12,), (7, 16), (4, 6, 8)])
@pytest.mark.parametrize(("n_layers", "shared"), [(2, False), (3, True)])
def test_every_weight_of_a_deep_stack_is_trained(shape, n_layers, shared):
    X, _ = make_windows(noisy_waves(40, shape), length=8)
    model = BNORegressor(
        3, n_layers=n_layers, share_weights=shared, kernel_size=5, periodic=True, **QUICK
    )
    stack = model.fit(X).net_.module_.stack
    windows = torch.tensor(np.asarray(X[:2]), dtype=torch.float32)[:, :, None].requires_grad_()
    stack(Batch(windows)).square().sum().backward()
    assert len(stack.layers) == (1 if shared else n_layers)
    # These waves are alike everywhere, so they have no fixed fields.
    weights = [w for name, w in stack.named_parameters() if "static" not in name]
    assert all(weight.grad.abs().sum() > 0 for weight in weights)
    # The oldest frame reaches the output through the DMD alone.
    assert stack.memory == 8 or windows.grad[:, 1].abs().sum() > 0


def test_periodic_axes_are_found(airfoil):
    waves = noisy_waves(40, (16, 48))
    for record, expected in (
        (waves, (True, True)),
        (waves[..., :32], (True, False)),
        (airfoil[:99], (False, False)),
    ):
        model = CNNForecaster(**QUICK).fit(make_windows(record, length=2)[0][::9])
        assert model.net_.module_.periodic == expected


def test_detail_follows_the_coarse_forecast():
    generator = torch.Generator().manual_seed(0)
    pattern = 1 + 0.1 * torch.randn(2, 13, 22, generator=generator)
    departures = torch.cos(torch.arange(20.0))[None, :, None, None, None] * pattern
    coarse = resample(pattern, (4, 6))
    future = torch.tensor([1.0, -2.0])[None, :, None, None, None]
    detail = detail_by_analogy(departures, resample(departures, (4, 6)), future * coarse, (), 0.5)
    expected = future * (pattern - resample(coarse, (13, 22)))
    # The ridge shrinks a mix of 20 frames by 20 / 20.5.
    torch.testing.assert_close(detail, expected * 20 / 20.5, atol=1e-4, rtol=0)


def test_periodic_padding_wraps_one_axis():
    convolution = Convolution(1, 1, (1, 1), (1, 1), (False, True))
    fields = torch.randn(1, 1, 5, 6, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(convolution(fields.roll(2, 3)), convolution(fields).roll(2, 3))
    assert not torch.allclose(convolution(fields.roll(2, 2)), convolution(fields).roll(2, 2))


@pytest.mark.parametrize("grid", [(3, 7), (6, 5), (3, 4, 5)])
@pytest.mark.parametrize("halo", [1, 2])
def test_a_periodic_convolution_has_the_values_and_gradients_of_torchs_circular_one(grid, halo):
    axes = len(grid)
    ours = Convolution(2, 3, [1] * axes, [halo] * axes, [True] * axes).double()
    theirs = type(ours.layer)(2, 3, 2 * halo + 1, padding=halo, padding_mode="circular").double()
    theirs.load_state_dict(ours.layer.state_dict())
    fields = torch.randn(2, 2, *grid, generator=torch.Generator().manual_seed(0)).double()
    fields.requires_grad_()
    got, expected = (
        (result := layer(fields), *torch.autograd.grad(result.sin().sum(), fields))
        for layer in (ours, theirs)
    )
    torch.testing.assert_close(got, expected)


@pytest.mark.parametrize("grid", [(16, 32), (8, 8, 12)])
@pytest.mark.parametrize("patch", [1, 2])
def test_a_row_is_convolved_alone_as_it_is_among_others(grid, patch):
    axes = len(grid)
    convolution = Convolution(32, 64, [patch] * axes, [1] * axes, [True, False, False][:axes])
    fields = torch.randn(2, 32, *grid, generator=torch.Generator().manual_seed(0))
    convolution.eval()
    torch.testing.assert_close(convolution(fields[:1]), convolution(fields)[:1], atol=1e-4, rtol=0)


@pytest.mark.parametrize("architecture", ["grid", "paper"])
def test_bfloat16_trains_the_convolutions_and_not_the_dmd(architecture, monkeypatch):
    X, y = make_windows(noisy_waves(30, (4, 6)), length=6)
    model = BNORegressor(architecture=architecture, n_layers=2, **QUICK | {"max_epochs": 2})
    monkeypatch.setattr(_convolution, "is_fast_at_bfloat16", lambda device: False)
    expected = model.fit(X, y).history_["train_loss"]
    monkeypatch.setattr(_convolution, "is_fast_at_bfloat16", lambda device: True)
    seen = set()
    with torch.nn.modules.module.register_module_forward_hook(
        lambda module, _, out: seen.add((type(module).__name__, getattr(out, "dtype", None)))
    ):
        losses = model.fit(X, y).history_["train_loss"]
    assert ("Conv2d", torch.bfloat16) in seen
    assert {dtype for name, dtype in seen if name == "Koopman"} == {torch.float32}
    np.testing.assert_allclose(losses, expected, rtol=0.05)
    assert losses[2] < 0.95 * losses[1]


def test_paper_weights_move_between_the_bno_and_the_cnn():
    X, y = make_windows(noisy_waves(30, (10, 40)), length=8)
    bno = BNORegressor(4, architecture="paper", **QUICK).fit(X, y)
    cnn, module = bno.to_cnn(), bno.net_.module_
    window = (X[0].reshape(8, -1) - module.mean.item()) / module.scale.item()
    expected = table_1(window, module.stack.layers[0], 1, None)[-1]
    np.testing.assert_allclose(
        cnn.predict(X[:1])[0], expected * module.scale.item() + module.mean.item(), atol=1e-4
    )
    np.testing.assert_array_equal(cnn.to_bno(4).predict(X), bno.predict(X))


def test_a_grid_cnn_given_a_dmd_is_exact_on_waves_and_can_be_saved_and_trained_on():
    X, y = make_windows(make_waves(60, shape=(8, 16)))
    cnn = CNNForecaster(warm_start=True, **QUICK).fit(X, y)
    bno = pickle.loads(pickle.dumps(cnn.to_bno()))
    assert rms(bno.predict(X) - y) < 1e-4 < rms(cnn.predict(X) - y)
    np.testing.assert_array_equal(bno.to_cnn().predict(X), cnn.predict(X))
    assert np.isnan(bno.validation_loss_)
    assert bno.fit(X, y).validation_loss_ < 1e-6


def test_weights_that_the_other_network_cannot_hold_are_refused():
    model = BNORegressor(n_layers=2, **QUICK).fit(*make_windows(noisy_waves(), length=6))
    with pytest.raises(ValueError, match="n_layers=1"):
        model.to_cnn()


def test_the_window_loss_is_the_papers():
    record = noisy_waves(18, (10, 40))
    X, y = make_windows(record, length=8)
    model = CNNForecaster(architecture="paper", **QUICK).fit(X, y)
    module = model.net_.module_
    scores = (record.reshape(18, -1) - module.mean.item()) / module.scale.item()
    losses = [
        rms(table_1(scores[row : row + 8], module.stack.layers[0], 1, None) - scores[row + 1 :][:8])
        ** 2
        for row in range(10)
    ]
    train, validation = np.mean(losses[:7]), np.mean(losses[7:])
    row = reports.gap_report(model).iloc[0]
    np.testing.assert_allclose(
        row[["train_window_loss", "validation_window_loss", "window_gap"]].astype(float),
        [train, validation, validation - train],
        atol=1e-5,
    )


def test_a_thin_3d_grid_trains_in_float32(monkeypatch):
    monkeypatch.setattr(_convolution, "is_fast_at_bfloat16", lambda device: True)
    X, y = make_windows(noisy_waves(60, (2, 7, 15)), length=6)
    model, seen = CNNForecaster(**QUICK | {"max_epochs": 3}), set()
    with torch.nn.modules.module.register_module_forward_hook(
        lambda module, _, out: seen.add(getattr(out, "dtype", None))
    ):
        model.fit(X, y)
    assert torch.bfloat16 not in seen
    assert rms(model.predict(X) - y) < 0.5 * rms(X[:, -1].reshape(y.shape) - y)
