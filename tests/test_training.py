"""The training options."""

import signal
import subprocess
import sys
from itertools import count

import joblib
import numpy as np
import pytest
import torch
from conftest import QUICK, noisy_waves, rms
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from skorch.callbacks import Callback, EarlyStopping, LRScheduler

from sklearn_bno import BNORegressor, CNNForecaster, forecast, forecast_interval, make_windows
from sklearn_bno.training import PaperArchitecture
from sklearn_bno.training._budget import Budget
from sklearn_bno.training._effort import Costs
from sklearn_bno.training._muon import orthogonalisers

X, Y = make_windows(noisy_waves(60), length=6)
ARCHITECTURES = pytest.mark.parametrize("architecture", ["grid", "paper"])


def bno(**options):
    return BNORegressor(**QUICK | options)


class Hook(Callback):
    def __init__(self, batch_end=None, epoch_end=None):
        self.batch_end, self.epoch_end = batch_end, epoch_end

    def on_batch_end(self, net, training, **_):
        if self.batch_end and training:
            self.batch_end(net)

    def on_epoch_end(self, net, **_):
        if self.epoch_end:
            self.epoch_end(net)


@ARCHITECTURES
def test_a_seed_fixes_the_fit_and_leaves_global_state_alone(architecture):
    state = torch.get_rng_state()
    first, again, other = (
        bno(architecture=architecture, random_state=seed).fit(X, Y).to_cnn().predict(X)
        for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


@ARCHITECTURES
def test_validation_is_the_chronological_tail(architecture):
    record = noisy_waves(60)
    record[-10:] *= 50
    shuffled = make_windows(record, length=6, horizon=3)[0][
        np.random.default_rng(0).permutation(52)
    ]
    options = {"architecture": architecture, "validation_fraction": 0.25, **QUICK}
    spoiled = CNNForecaster(**options).fit(shuffled)
    clean = CNNForecaster(**options).fit(make_windows(noisy_waves(60), length=6, horizon=3)[0])
    assert spoiled.train_loss_ == clean.train_loss_
    assert spoiled.validation_loss_ > 100 * clean.validation_loss_


def test_without_validation_all_rows_train():
    model = bno(validation_fraction=0, batch_size=1, architecture="paper").fit(X, Y)
    assert list(model.history_["train_batch_count"]) == [len(X)]
    assert np.isnan(model.validation_loss_)
    network = bno(validation_fraction=0, max_epochs=5).fit(X, Y).to_cnn()
    assert rms(network.predict(X) - Y) < 0.5 * rms(X[:, -1].reshape(Y.shape) - Y)


def test_the_best_weights_are_kept():
    def ruin_after_two(net):
        if len(net.history) > 2:
            net.module_.stack.layers[0].head.layer.bias.data += 1

    weights = []
    hook = Hook(
        ruin_after_two,
        lambda net: weights.append(
            torch.cat([w.detach().flatten() for w in net.module_.parameters()])
        ),
    )
    model = bno(max_epochs=4, callbacks=[hook]).fit(X, Y)
    best = model.history_["valid_loss"].argmin()
    assert best < 2
    assert torch.equal(
        torch.cat([w.flatten() for w in model.net_.module_.parameters()]), weights[best]
    )


@ARCHITECTURES
def test_max_time_ends_the_fit_with_a_decayed_rate(architecture, monkeypatch):
    ticks, rates = count(), []
    monkeypatch.setattr("time.perf_counter", lambda: next(ticks) / 100)
    hook = Hook(lambda net: rates.append(net.optimizer_.param_groups[0]["lr"]))
    bno(architecture=architecture, max_epochs=1000, max_time=1, callbacks=[hook]).fit(X, Y)
    assert 50 < next(ticks) < 110
    assert rates[-1] < 0.1 * max(rates)


def test_the_papers_learning_rates():
    steps = (0, 1499, 1500, 2499, 2500, 9999)
    rates = [PaperArchitecture.rate(1e-3, Budget(steps=step)) for step in steps]
    np.testing.assert_allclose(rates, [1e-3, 1e-3, 1e-4, 1e-4, 1e-5, 1e-5])


@pytest.mark.parametrize("when", ["batch_end", "epoch_end"])
def test_ctrl_c_interrupts(when):
    model = bno(callbacks=[Hook(**{when: lambda net: signal.raise_signal(signal.SIGINT)})])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, Y)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not hasattr(model, "net_")


def test_early_stopping_is_no_interrupt():
    model = bno(max_epochs=50, callbacks=[EarlyStopping(patience=2, threshold=0.99)]).fit(X, Y)
    assert len(model.history_) == 3


def test_a_scheduler_callback_replaces_the_schedule():
    model = bno(max_epochs=3, learning_rate=0.01, callbacks=[LRScheduler("StepLR", step_size=1)])
    np.testing.assert_allclose(model.fit(X, Y).history_["event_lr"], [1e-2, 1e-3, 1e-4])


@ARCHITECTURES
def test_a_loss_that_is_not_finite_raises(architecture):
    with pytest.raises(FloatingPointError, match="Lower learning_rate"):
        bno(architecture=architecture, n_layers=2, learning_rate=1e20, max_epochs=3).fit(X, Y)


@ARCHITECTURES
def test_warm_start_goes_on(architecture):
    model = bno(architecture=architecture, warm_start=True, max_epochs=2).fit(X, Y)
    losses = model.fit(X, Y).history_["train_loss"]
    assert list(losses.index) == [1, 2, 3, 4]
    assert losses[3] < 0.7 * losses[1]
    with pytest.raises(ValueError, match="n_layers from 1 to 2"):
        model.set_params(n_layers=2).fit(X, Y)


@pytest.mark.parametrize(
    ("verbose", "out", "err"), [(0, "", ""), (1, "", "100%"), (2, "valid_loss", "")]
)
def test_verbose(verbose, out, err, capsys):
    bno(verbose=verbose).fit(X, Y)
    for text, expected in zip(capsys.readouterr(), (out, err), strict=True):
        assert expected in text
        assert bool(text) == bool(expected)


KILLED_FIT = """
import os, signal, sys, joblib, torch
from skorch.callbacks import Callback

class Kill(Callback):
    def on_batch_end(self, net, **_):
        if len(net.history) == 3:
            os.kill(os.getpid(), signal.SIGKILL)

torch.set_num_threads(1)
model, X = joblib.load(sys.argv[1])
model.set_params(callbacks=[Kill()]).fit(X)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL.")
@ARCHITECTURES
def test_a_killed_fit_resumes_to_the_same_result(architecture, tmp_path):
    folder, epochs = tmp_path / "checkpoints", []
    model = bno(architecture=architecture, max_epochs=5, checkpoint_dir=folder)
    joblib.dump((model, X), tmp_path / "job")
    killed = subprocess.run([sys.executable, "-c", KILLED_FIT, tmp_path / "job"], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert len(list(folder.iterdir())) == 1

    model.set_params(callbacks=[Hook(epoch_end=lambda net: epochs.append(len(net.history)))]).fit(X)
    whole = clone(model).set_params(checkpoint_dir=None, callbacks=None).fit(X)
    assert epochs[0] > 1
    np.testing.assert_array_equal(model.predict(X), whole.predict(X))
    assert list(model.history_["valid_loss"]) == list(whole.history_["valid_loss"])
    assert not list(folder.iterdir())


def test_clones_never_share_a_checkpoint(tmp_path):
    files = []
    model = bno(
        checkpoint_dir=tmp_path,
        callbacks=[Hook(epoch_end=lambda _: files.extend(tmp_path.iterdir()))],
    )
    GridSearchCV(model, {"rank": [2, 4]}, cv=TimeSeriesSplit(2), error_score="raise").fit(X, Y)
    assert len(files) == len(set(files)) == 5


@pytest.mark.parametrize("shape", [(32, 288), (48, 48), (32, 9)])
def test_muon_applies_its_quintic_to_each_singular_value(shape):
    u, _, vt = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    values = np.geomspace(1, 1e-4, min(shape))
    matrix = torch.tensor(1e-3 * (u * values) @ vt, dtype=torch.float32)
    values /= np.linalg.norm(values)
    for _ in range(4):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    update = orthogonalisers((matrix @ matrix.T)[None])[0] @ matrix
    np.testing.assert_allclose(update, (u * values) @ vt, atol=2e-3)


@given(st.floats(1e-5, 1), st.floats(0.1, 1e4), st.integers(1, 40))
def test_measuring_takes_a_bounded_share_of_any_time_limit(step, seconds, horizon):
    costs = Costs(3 * step, step, horizon)
    effort = costs.affordable(seconds)
    assert costs.of(effort) <= 0.2 * seconds or effort == costs.affordable(0)
    assert costs.affordable(2 * seconds) >= effort


def test_a_fit_without_time_to_measure_still_forecasts_and_says_that_its_band_is_raw():
    record = noisy_waves(100, noise=0.3)
    model = BNORegressor(max_time=1e-3, verbose=0).fit(*make_windows(record))
    assert model.history_["train_batch_count"].sum() == 1
    assert np.isfinite([model.train_loss_, model.validation_loss_]).all()
    assert forecast(model, record, 2, n_members=3).std(0).min() > 0
    with pytest.warns(UserWarning, match="no time to calibrate"):
        low, high = forecast_interval(model, record, 2)
    assert (low < high).all()
