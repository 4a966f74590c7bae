"""skorch's own callbacks."""

import numpy as np
import pytest
import torch
from conftest import QUICK, noisy_waves
from skorch.callbacks import (
    BatchScoring,
    Callback,
    Checkpoint,
    EarlyStopping,
    EpochScoring,
    Freezer,
    GradientNormClipping,
    LRScheduler,
    ProgressBar,
)

from sklearn_bno import CNNForecaster, make_windows

RECORD = noisy_waves(60)
RECORD[:, 2, 2] = RECORD[-3, 0, 0] = np.nan
X, Y = make_windows(RECORD, length=6, horizon=2)
ARCHITECTURES = pytest.mark.parametrize("architecture", ["grid", "paper"])


def cnn(*callbacks, **options):
    return CNNForecaster(**QUICK | {"max_epochs": 4} | options, callbacks=list(callbacks))


class Spy(Callback):
    def __init__(self, stop_in=None):
        self.stop_in, self.rates = stop_in, []

    def on_batch_begin(self, net, training, **_):
        if len(net.history) == self.stop_in:
            raise KeyboardInterrupt
        self.max_epochs = net.max_epochs
        self.rates += [net.optimizer_.param_groups[0]["lr"]] * training


@ARCHITECTURES
@pytest.mark.parametrize("caching", [True, False])
def test_a_named_scorer_judges_the_next_frame(architecture, caching):
    record = noisy_waves(46)
    windows, y = make_windows(record, length=6)
    scoring = EpochScoring("neg_mean_squared_error", False, name="score", use_caching=caching)
    model = cnn(scoring, architecture=architecture, validation_fraction=0.25).fit(windows)
    history = model.history_
    expected = np.mean((model.predict(windows) - y)[30:35] ** 2) / record[:36].var()
    assert -history["score"][history["valid_loss"].idxmin()] == pytest.approx(expected, rel=1e-4)


@ARCHITECTURES
@pytest.mark.parametrize("scoring", ["r2", None])
def test_scorers_take_a_record_with_missing_values(architecture, scoring):
    callback = EpochScoring(scoring, False, on_train=True, name="score")
    scores = cnn(callback, architecture=architecture).fit(X, Y).history_["score"]
    assert scores[4] > scores[1]


def test_other_stock_callbacks():
    callbacks = [
        BatchScoring("r2", False),
        GradientNormClipping(1.0),
        ProgressBar(),
        Freezer("*.stem.*"),
    ]
    model = cnn(*callbacks).fit(X, Y)
    assert model.history_["r2"][4] > model.history_["r2"][1]
    assert not model.net_.module_.stack.layers[0].stem.layer.bias.any()


def test_skorchs_checkpoint_follows_the_training_loss(tmp_path):
    callback = Checkpoint(monitor="train_loss_best", dirname=tmp_path, f_pickle="net.pkl")
    model = cnn(callback).fit(X, Y)
    assert model.history_["event_cp"].equals(model.history_["train_loss_best"])
    assert torch.load(tmp_path / "params.pt").keys() == model.net_.module_.state_dict().keys()


@ARCHITECTURES
def test_one_cycle(architecture):
    steps = int(cnn(architecture=architecture).fit(X, Y).history_["train_batch_count"].sum())
    spy, cycle = (
        Spy(),
        LRScheduler(
            torch.optim.lr_scheduler.OneCycleLR, max_lr=0.01, total_steps=steps, step_every="batch"
        ),
    )
    cnn(cycle, spy, architecture=architecture).fit(X, Y)
    assert max(spy.rates) == pytest.approx(0.01, rel=0.05)
    assert (spy.rates[0], spy.rates[-1]) == pytest.approx((0.01 / 25, 0.01 / 25e4))


@ARCHITECTURES
def test_a_scheduler_starts_again_in_a_warm_fit(architecture):
    options = {"architecture": architecture, "max_epochs": 2, "learning_rate": 0.01}
    model = cnn(LRScheduler("StepLR", step_size=1), warm_start=True, **options)
    np.testing.assert_allclose(model.fit(X, Y).fit(X, Y).history_["event_lr"], [1e-2, 1e-3] * 2)


@ARCHITECTURES
@pytest.mark.parametrize(
    "callback",
    [
        LRScheduler("CosineAnnealingLR", T_max=5),
        LRScheduler("CosineAnnealingLR", T_max=50, step_every="batch"),
        LRScheduler("ReduceLROnPlateau", patience=1, threshold=0.9),
        LRScheduler(max_lr=0.01),
        EarlyStopping(patience=3, threshold=0.99),
    ],
)
def test_resuming_changes_nothing(architecture, callback, tmp_path, monkeypatch):
    monkeypatch.setattr("sklearn_bno.training._checkpoint._TIME_SHARE", np.inf)
    options, spy = {"architecture": architecture, "max_epochs": 5}, Spy()
    with pytest.raises(KeyboardInterrupt):
        cnn(callback, Spy(stop_in=3), checkpoint_dir=tmp_path, **options).fit(X, Y)
    resumed = cnn(callback, spy, checkpoint_dir=tmp_path, **options).fit(X, Y)
    whole = cnn(callback, **options).fit(X, Y)
    np.testing.assert_array_equal(resumed.predict(X), whole.predict(X))
    assert len(spy.rates) == whole.history_["train_batch_count"][2:].sum()


@pytest.mark.parametrize("max_epochs", [3, "auto"])
def test_callbacks_see_the_true_number_of_epochs(max_epochs):
    spy = Spy()
    assert len(cnn(spy, max_epochs=max_epochs).fit(X[:12]).history_) == spy.max_epochs


@pytest.mark.parametrize(
    "call",
    [
        lambda net: net.fit(np.asarray(X), Y),
        lambda net: net.partial_fit(X),
        lambda net: net.predict(np.asarray(X)),
        lambda net: net.set_params(module__rank=3),
    ],
)
def test_what_the_net_does_not_support_says_so(call):
    with pytest.raises(TypeError, match="the estimator"):
        call(cnn(max_epochs=1).fit(X, Y).net_)
